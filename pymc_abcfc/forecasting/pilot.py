"""How many particles a forecast's filter needs, and how much of the past.

A filter forgets its start, so reading a long series under every draw of the parameters is mostly
wasted. A pilot on a few draws finds how late the others can start.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pymc_abcfc.filtering import FilterRun, run_filter
from pymc_abcfc.forecasting.posterior import spread
from pymc_abcfc.processes.equations import Equations

_DRAWS = 32
_FEW_PARTICLES, _MANY_PARTICLES, _MOST_PARTICLES = 128, 512, 2048
_LEAST_ESS = 16
"""The effective number of particles wanted on 19 steps in 20, and on each of the last few."""
_ESS_STEPS, _LAST_STEPS = 256, 16
_SHORTEST_MEMORY = 32
_NOISE_RATIO = 1.6


@dataclass(frozen=True)
class Plan:
    particles: int
    memory: int | None
    """The number of last steps that the filter must read, or None for all."""


def plan_filter(
    equations: Equations,
    parameters: Mapping[str, np.ndarray],
    values: np.ndarray,
    covariates: Mapping[str, np.ndarray],
    *,
    draws: int,
    particles: int | None,
    reads_on: bool,
    seed: np.random.SeedSequence,
    cores: int | None,
) -> Plan:
    """A plan for filtering `values`, with the given number of particles if there is one.

    A filter that `reads_on` needs particles to spare, for outliers that the pilot may not look at.
    """
    fewest = _MANY_PARTICLES if reads_on or equations.log_densities is None else _FEW_PARTICLES
    count = fewest if particles is None else particles
    if equations.has_exact_likelihood and not np.isnan(values).any():
        return Plan(count, None)
    chosen = {name: x[spread(draws, _DRAWS)] for name, x in parameters.items()}

    def run(steps: int) -> FilterRun:
        steps = min(steps, len(values))
        return run_filter(
            equations,
            chosen,
            values[-steps:],
            {name: x[len(values) - steps : len(values)] for name, x in covariates.items()},
            draws=_DRAWS,
            particles=count,
            start=seed.spawn(1)[0],
            report_from=max(0, steps - _ESS_STEPS),
            cores=cores,
        )

    while particles is None and count < _MOST_PARTICLES:
        ess = run(_ESS_STEPS).ess
        if min(np.quantile(ess, 0.05), *np.median(ess[:, -_LAST_STEPS:], axis=0)) >= _LEAST_ESS:
            break
        count *= 4

    memory = _SHORTEST_MEMORY
    if len(values) <= 4 * memory:
        return Plan(count, None)
    reference = _last_means(run(len(values)))

    def distance(steps: int) -> np.ndarray:
        return np.abs(_last_means(run(steps)) - reference).mean(axis=0)

    noise = np.abs(_last_means(run(_ESS_STEPS)) - _last_means(run(_ESS_STEPS))).mean(axis=0)
    allowed = _NOISE_RATIO * noise + 1e-9 * np.abs(reference).mean(axis=0)
    while 2 * memory < len(values):
        # A state that counts the days of a cycle may agree from one start, but not from two.
        if all((distance(steps) <= allowed).all() for steps in (memory, memory + 1)):
            # What is left is at most about the particles' noise, and doubling squares it.
            return Plan(count, 2 * memory)
        memory *= 2
    return Plan(count, None)


def _last_means(run: FilterRun) -> np.ndarray:
    """The filtered mean of each entry at the last step, of shape (draws, entries)."""
    log_weights = run.end.log_weights
    weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))[:, None]
    return (np.where(weights > 0, run.end.particles, 0) * weights).sum(axis=2) / weights.sum(axis=2)
