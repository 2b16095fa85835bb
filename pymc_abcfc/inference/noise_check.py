"""Refuse to compare independent noise value by value, which no budget could make work."""

import numpy as np

from pymc_abcfc.inference.blocks import propose
from pymc_abcfc.inference.proposals import PriorProposal
from pymc_abcfc.inference.stages import Run

_FEWEST_VALUES = 30
_POINTS = 7
_REPEATS = 24
_HOPELESS = 15.0


def refuse_raw_noise(run: Run) -> None:
    """Repeat simulations at a few prior draws, to see whether the values are more than noise.

    Noise with covariance eigenvalues λ cuts the mean of a Gaussian kernel by a factor of
    exp(−½ Σ ln(1 + λ / ε²)). Only simulations with little noise then survive, whatever the data.
    """
    problem = run.problem
    suspects = [
        (comparison, columns)
        for comparison, columns in zip(problem.comparisons, problem.columns, strict=True)
        if comparison.simulator.compares_values
        and not comparison.has_own_distance
        and len(comparison.observed) >= _FEWEST_VALUES
    ]
    if not suspects or problem.replicates > 1 or run.budget.remaining < 4 * _POINTS * _REPEATS:
        return
    rng = np.random.default_rng(0)
    position = propose(problem, PriorProposal(), _POINTS, rng)[0].repeat(_REPEATS, 0)
    summaries = problem.simulate(position, problem.space.parameters(position), rng)
    run.budget.spend(len(position))
    for comparison, columns in suspects:
        repeats = summaries[:, 0, columns].reshape(_POINTS, _REPEATS, -1)
        if _is_noise(repeats, comparison.observed, comparison.widths()):
            raise ValueError(
                f"`{comparison.name}` compares {repeats.shape[2]} values one by one, but they are "
                "mostly noise, so no simulation can come near the data and the posterior would "
                'favour too little noise. Give a summary: `sum_stat="sort"` for independent '
                'draws, or `pma.Simulator` with `sum_stat="auto"`.'
            )


def _is_noise(repeats: np.ndarray, observed: np.ndarray, widths: np.ndarray) -> bool:
    """Whether values of shape (points, repeats, d) have no pattern, and noise that matters."""
    repeats = repeats[np.isfinite(repeats).all(axis=(1, 2))]
    pattern = repeats.mean(axis=1, keepdims=True)
    noise = repeats - pattern
    # Noise that all values share, such as a random level, is easy to match.
    independent = noise.var(axis=2).mean(axis=1)
    if (pattern.var(axis=(1, 2)) < independent / 2).sum() <= _POINTS / 2:
        return False
    if not widths.all():
        return True
    variances = np.linalg.svd(noise / widths, compute_uv=False) ** 2 / (_REPEATS - 1)
    possible = 0.5 * np.log1p(variances).sum(axis=1).max()
    needed = 0.5 * np.log1p(observed.var() / widths**2).sum()
    return bool(min(possible, needed) > _HOPELESS)
