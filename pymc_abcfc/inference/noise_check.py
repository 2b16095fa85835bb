"""Refuse to compare independent noise value by value, which no budget could make work."""

import numpy as np

from pymc_abcfc.inference.blocks import Block, propose
from pymc_abcfc.inference.proposals import PriorProposal
from pymc_abcfc.inference.stages import Run

_FEWEST_VALUES = 30
_POINTS = 5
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
    seed = np.random.SeedSequence(0)
    rng = np.random.default_rng(seed)
    position = propose(problem, Block(seed, _POINTS, PriorProposal()), rng)[0].repeat(_REPEATS, 0)
    summaries = problem.simulate(position, problem.space.evaluate(position)[1], rng)
    run.budget.spend(len(position))
    for comparison, columns in suspects:
        repeats = summaries[:, 0, columns].reshape(_POINTS, _REPEATS, -1)
        if sum(_is_noise(values, comparison.widths()) for values in repeats) > _POINTS / 2:
            raise ValueError(
                f"`{comparison.name}` compares {repeats.shape[2]} values one by one, but they are "
                "mostly noise, so no simulation can come near the data and the posterior would "
                'favour too little noise. Give a summary: `sum_stat="sort"` for independent '
                'draws, or `pma.Simulator` with `sum_stat="auto"`.'
            )


def _is_noise(values: np.ndarray, widths: np.ndarray) -> bool:
    if not np.isfinite(values).all():
        return False
    pattern = values.mean(axis=0)
    noise = values - pattern
    # Noise that all values share, such as a random level, is easy to match.
    independent = (noise - noise.mean(axis=1, keepdims=True)).var()
    if pattern.var() >= independent / 2:
        return False
    if not widths.all():
        return True
    variances = np.linalg.svd(noise / widths, compute_uv=False) ** 2 / (len(values) - 1)
    return bool(0.5 * np.log1p(variances).sum() > _HOPELESS)
