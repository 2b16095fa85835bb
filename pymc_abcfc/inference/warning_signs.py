"""Signs of a bad fit that can be read from a finished run, at no cost."""

import math

import numpy as np
import pymc as pm

from pymc_abcfc._bridge.simulators import observed_values
from pymc_abcfc.inference.problem import Problem, find_simulators

TOO_WIDE = 0.3
"""A tolerance that causes this share of the variance makes a standard deviation 20% too large."""
_FAR = 5.0
_FEWEST_DISTINCT = 20


def enough_draws(draws: int) -> float:
    """The least effective sample that this many draws should have."""
    return min(draws / 4, 400)


def rate_quantile(model: pm.Model, parameters: int) -> float:
    """T^(−k/2) / ln T for T observations and k parameters.

    Credible intervals have the right coverage in large samples if the share of the simulations that
    is accepted is o(T^(−k/2)). The logarithm is the slow factor that makes it so.
    """
    rows = max(len(np.atleast_1d(observed_values(model, rv))) for rv in find_simulators(model))
    return rows ** (-parameters / 2) / max(math.log(rows), 1)


def unreached_summaries(problem: Problem, accepted: np.ndarray) -> list[str]:
    """The summaries whose observed value lies far beyond all the accepted ones, worst first."""
    if len(np.unique(accepted[:, 0] + accepted[:, -1])) < _FEWEST_DISTINCT:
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
    names = problem.summary_names
    return [names[i] for i in np.argsort(-scores) if scores[i] > _FAR]


def price_advice(model: pm.Model) -> str:
    """For a model that doesn't fit: a sentence if its data are positive and wander, else ""."""
    for variable in find_simulators(model):
        data = np.atleast_1d(observed_values(model, variable)).astype(float)
        for column in data.reshape(len(data), -1).T:
            values = column[np.isfinite(column)]
            steps = np.diff(values)
            wanders = len(values) >= 30 and steps.var() < 0.25 * values.var() and (steps < 0).any()
            if wanders and (values > 0).all():
                return (
                    f"The data of `{variable.name}` look like prices or levels. If the model is of "
                    "returns, give it `100 * np.diff(np.log(prices))`."
                )
    return ""
