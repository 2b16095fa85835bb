"""A copy of a model with its process's true likelihood, for `pm.sample`."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from pymc_abcfc._bridge.backends import allow_python_op
from pymc_abcfc._bridge.models import without_observed
from pymc_abcfc.distributions.process_op import ObservedProcess, ProcessOp
from pymc_abcfc.inference.exact_likelihood import ExactLikelihood, non_centre, passes
from pymc_abcfc.processes.equations import pair, substitute
from pymc_abcfc.processes.inputs import first_observed
from pymc_abcfc.processes.simulation import covariate_sequences


def exact_model(model: pm.Model | None = None) -> pm.Model:
    """A copy of the model, with the same priors and names, that NUTS can sample exactly.

    Each `ProcessSimulator` becomes a `Potential` of the same name. Where the data determine the
    state, that is the likelihood itself. A random state is non-centred: the copy gains standard
    normal `<name>_shocks_<i>`, and the path of each state as `<name>_<state>`, from the first
    observed step on. The copy holds the data as they are now.

    Raises
    ------
    ValueError
        If NUTS can't run, because a draw is discrete or has no density. It names the variable.
    """
    copy = model = pm.modelcontext(model)
    variables = [x for x in model.observed_RVs if isinstance(x.owner.op, ProcessOp)]
    if not variables:
        raise ValueError("The model has no `ProcessSimulator`, so no likelihood can be derived.")
    allow_python_op(ExactLikelihood)
    for variable in variables:
        observed = variable.owner.op.read(model, variable)
        copy, own = without_observed(copy, observed.name)
        with copy:
            _add_likelihood(observed, own.owner.op.dist_params(own.owner))
    return copy


def _add_likelihood(observed: ObservedProcess, inputs: list[Variable]) -> None:
    name, equations = observed.name, observed.equations
    if equations.log_densities is None:
        raise ValueError(
            f"NUTS can't run on {equations.name}: its observation `{name}` has no density that "
            "PyMC can derive. Define `log_density`, or fit it with `sample_smc_abc`."
        )
    start = first_observed(observed.series.values)
    values = observed.series.values[start:]
    covariates = {k: x[start:] for k, x in observed.covariates.items()}
    parameters = [x.astype("float64") for x in inputs[: len(equations.parameters)]]

    first = non_centre(equations.initial, equations.name)
    shapes = [x.type.shape for x in first.shocks]
    shapes += [(len(values), *x.type.shape) for x in passes(equations).shocks]
    shocks = [pm.Normal(f"{name}_shocks_{i}", shape=shape) for i, shape in enumerate(shapes)]
    given = dict(zip(equations.parameters.values(), parameters, strict=True))
    given |= pair(equations.covariates, {k: pt.constant(x[0]) for k, x in covariates.items()})
    given |= dict(zip(first.shocks, shocks, strict=False))
    *state, log_ratio = substitute({**first.state, "": first.log_ratio}, given).values()

    series, counted = zip(
        *(_fill_gaps(observed, k, values[:, i]) for i, k in enumerate(equations.values)),
        strict=True,
    )
    likelihood = ExactLikelihood(equations, [*counted, *covariate_sequences(covariates)])
    arguments = [*parameters, *state, *shocks[len(first.shocks) :], *series]
    total, *others = likelihood(*arguments, return_list=True)
    pm.Potential(name, total + log_ratio)
    if equations.has_random_state:
        for entry, path in zip(equations.state, others[len(arguments) :], strict=True):
            pm.Deterministic(f"{name}_{entry}", path)


def _fill_gaps(
    observed: ObservedProcess, series: str, values: np.ndarray
) -> tuple[Variable, np.ndarray]:
    """The series without NaN, and where its density counts. A gap that matters is a variable."""
    equations, gaps = observed.equations, np.isnan(values)
    assert equations.log_densities is not None
    filled = pt.constant(np.where(gaps, values[~gaps][0], values))
    others = [term for name, term in equations.log_densities.items() if name != series]
    value = equations.values[series]
    if not gaps.any() or value not in set(ancestors([*equations.transition.values(), *others])):
        return filled, ~gaps
    name = "_".join(filter(None, [observed.name, series, "missing"]))
    if value.dtype == "int64":
        raise ValueError(
            f"NUTS can't run on {equations.name}: the gaps `{name}` are unknown counts, which are "
            "discrete. Fit it with `sample_smc_abc`, and use `refine` for the exact posterior."
        )
    # Centred and scaled, so that the sampler starts among the data whatever their units.
    missing = np.nanmedian(values) + np.nanstd(values) * 0.5 * pm.Flat(name, shape=int(gaps.sum()))
    return filled[np.flatnonzero(gaps)].set(missing), np.ones(len(values))
