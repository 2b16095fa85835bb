"""The spread of simulated summaries, unmoved by wild simulations."""

import numpy as np

_MAD_TO_SD = 1.4826


def robust_scale(summaries: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Each column's median absolute deviation, or its root mean square one if most values tie."""
    centre = np.median(summaries, axis=0)
    deviations = np.abs(summaries - centre)
    rounding = 1e-13 * np.abs(centre)
    scale = _MAD_TO_SD * np.median(deviations, axis=0)
    tied = scale <= rounding
    scale[tied] = np.sqrt((deviations[:, tied] ** 2).mean(axis=0))
    # A summary that always matched must go on matching. One that never moves or matches is dropped.
    matches = np.isclose(centre, observed, rtol=1e-9, atol=0)
    return np.where(
        scale > rounding, scale, np.where(matches, 1e-3 * np.maximum(np.abs(observed), 1), np.inf)
    )
