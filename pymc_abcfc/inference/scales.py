"""The spread of simulated summaries, unmoved by wild simulations."""

import numpy as np

_MAD_TO_SD = 1.4826


def median(columns: np.ndarray) -> np.ndarray:
    """NumPy sorts rows several times as fast as it finds the medians of columns."""
    rows, count = np.sort(np.ascontiguousarray(columns.T)), len(columns)
    return rows[:, (count - 1) // 2] / 2 + rows[:, count // 2] / 2


def robust_scale(summaries: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Each column's median absolute deviation, or its root mean square one if most values tie."""
    centre = median(summaries)
    deviations = np.abs(summaries - centre)
    rounding = 1e-13 * np.abs(centre)
    scale = _MAD_TO_SD * median(deviations)
    tied = scale <= rounding
    scale[tied] = np.sqrt((deviations[:, tied] ** 2).mean(axis=0))
    # A summary that always matched must go on matching. One that never moves or matches is dropped.
    matches = np.isclose(centre, observed, rtol=1e-9, atol=0)
    return np.where(
        scale > rounding, scale, np.where(matches, 1e-3 * np.maximum(np.abs(observed), 1), np.inf)
    )
