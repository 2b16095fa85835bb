"""What the samplers need of a model, as graphs of its value variables."""

from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_abcfc._bridge.graphs import has_random_inputs


@dataclass(frozen=True)
class ModelGraphs:
    log_priors: list[TensorVariable]
    """Terms of the prior. Discrete ones come first, since a later term may index by them."""
    log_factor: TensorVariable
    """The potentials and the ordinary likelihoods."""
    parameters: list[list[TensorVariable]]
    """Each simulator's parameters."""
    values: dict[str, TensorVariable]
    """The free variables and the deterministics."""


_built: WeakKeyDictionary[pm.Model, tuple[tuple, ModelGraphs]] = WeakKeyDictionary()


def model_graphs(
    model: pm.Model, simulators: Sequence[TensorVariable], with_prior: bool
) -> ModelGraphs:
    """The graphs, which are kept for refits. They read `pm.Data`, so new data leave them valid."""
    key = (*model.named_vars.values(), *model.rvs_to_values.values(), *simulators, with_prior)
    if model not in _built or _built[model][0] != key:
        _built[model] = key, _build(model, simulators, model.free_RVs if with_prior else [])
    return _built[model][1]


def _build(
    model: pm.Model, simulators: Sequence[TensorVariable], priors: list[TensorVariable]
) -> ModelGraphs:
    factors = [*(rv for rv in model.observed_RVs if rv not in simulators), *model.potentials]
    terms = [*priors, *factors]
    logps = dict(zip(terms, model.logp(terms, sum=False), strict=True))

    def total(variables: Sequence[TensorVariable]) -> TensorVariable:
        return sum((logps[x].sum() for x in variables), pt.constant(0.0, dtype="float64"))

    continuous = [rv for rv in priors if "float" in rv.dtype]
    log_priors = [*(total([rv]) for rv in priors if rv not in continuous), total(continuous)]

    parameters = [
        model.replace_rvs_by_values(rv.owner.op.dist_params(rv.owner)) for rv in simulators
    ]
    if any(has_random_inputs(p) for group in parameters for p in group):
        raise ValueError(
            "A simulator's parameter depends on a random variable that is not in the model. "
            "Give that variable a name in place of `.dist()`, or draw it in the simulator."
        )
    reported = [*model.free_RVs, *model.deterministics]
    values = dict(
        zip([x.name for x in reported], model.replace_rvs_by_values(reported), strict=True)
    )
    return ModelGraphs(log_priors, total(factors), parameters, values)
