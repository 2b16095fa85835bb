"""Signs of a bad fit that can be read from a finished run, at no cost."""

import math

import numpy as np
import pymc as pm

from pymc_abcfc._bridge.simulators import observed_values
from pymc_abcfc.distributions.black_box import BlackBox
from pymc_abcfc.inference.particles import Particles
from pymc_abcfc.inference.problem import Problem, find_simulators

TOO_WIDE = 0.3
"""A tolerance that causes this share of the variance makes a standard deviation 20% too large."""
CURE = "Raise `simulations`, or use fewer or more informative summaries."
_FAR = 5.0
_FEWEST_DISTINCT = 20
_FEWEST_STEPS = 30
_PROBES = 8


def enough_draws(draws: int) -> float:
    """The least effective sample that this many draws should have."""
    return min(draws / 4, 150)


def rate_quantile(model: pm.Model, parameters: int) -> float:
    """T^(−k/2) / ln T for T observations and k parameters.

    Credible intervals have the right coverage in large samples if the share of the simulations that
    is accepted is o(T^(−k/2)). The logarithm is the slow factor that makes it so.
    """
    rows = max(len(np.atleast_1d(observed_values(model, rv))) for rv in find_simulators(model))
    return max(rows ** (-parameters / 2) / max(math.log(rows), 1), 1e-300)


def misfit_warning(model: pm.Model, problem: Problem, accepted: Particles) -> str:
    """What to tell the user if the model seems unable to produce the data, else ""."""
    if prices := price_warning(model, problem, accepted.position):
        return prices
    if not (unreached := _unreached(problem, accepted.summaries)):
        return ""
    return (
        f"No accepted simulation comes near the observed {unreached[:3]}, so the model may be "
        "unable to produce these data. Check their units and the priors, and run `pma.diagnose`."
    )


def _unreached(problem: Problem, accepted: np.ndarray) -> list[str]:
    """The summaries whose observed value lies far beyond all the accepted ones, worst first."""
    if len(np.unique(accepted.sum(axis=1))) < _FEWEST_DISTINCT:
        return []
    offsets = accepted - problem.observed
    widths = np.concatenate(
        [
            np.full(len(c.observed), np.inf) if c.has_own_distance else c.widths()
            for c in problem.comparisons
        ]
    )
    gap = np.maximum(offsets.min(axis=0), -offsets.max(axis=0))
    spread = np.hypot(offsets.std(axis=0), widths) + 1e-9 * np.abs(problem.observed) + 1e-300
    scores = np.where(gap > 0, np.abs(offsets.mean(axis=0)) / spread, 0)
    # Real data miss a few of a wide bank's statistics, which then just lose their weight.
    if (scores[problem.learned] > _FAR).sum() < problem.learned.sum() / 4:
        scores[problem.learned] = 0
    names = problem.summary_names
    return [names[i] for i in np.argsort(-scores) if scores[i] > _FAR]


def price_warning(model: pm.Model, problem: Problem, position: np.ndarray) -> str:
    """What to say if positive data wander and the model's data at `position` don't, else "".

    Summaries such as a score can match by accident here, so this reads the data themselves. Only
    data that look like prices cost any simulation.
    """
    for index, variable in enumerate(find_simulators(model)):
        data = np.atleast_1d(observed_values(model, variable)).astype(float)
        if len(data) < _FEWEST_STEPS:
            continue
        columns = data.reshape(len(data), -1)
        falls = (np.diff(columns, axis=0) < 0).any(axis=0)
        suspect = falls & ~(columns <= 0).any(axis=0) & (_roughness(columns) < 0.25)
        if not suspect.any():
            continue
        parameters = problem.space.parameters(position[:_PROBES])[index]
        simulator, rng = problem.comparisons[index].simulator, np.random.default_rng(0)
        if isinstance(simulator, BlackBox):
            with simulator.function.seeded(rng), np.errstate(all="ignore"):
                simulated = simulator.function(parameters, rng)
        else:
            simulated = variable.owner.op.rng_fn(rng, *parameters, None)
        rough = [_roughness(x.reshape(columns.shape)) > 1 for x in simulated]
        if (suspect & np.all(rough, axis=0)).any():
            return (
                f"The data of `{variable.name}` look like prices or levels, and the model's don't. "
                "If it is a model of returns, give it `100 * np.diff(np.log(prices))`."
            )
    return ""


def _roughness(columns: np.ndarray) -> np.ndarray:
    """The variance of the steps over that of the values: 2 for noise, and near 0 for a walk."""
    values = np.ma.masked_invalid(columns)
    with np.errstate(all="ignore"):
        return ((values[1:] - values[:-1]).var(axis=0) / values.var(axis=0)).filled(np.nan)
