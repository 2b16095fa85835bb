"""The Wasserstein distance between samples of equal size."""

import numpy as np

_DIRECTIONS = 32


def wasserstein(observed: np.ndarray, simulated: np.ndarray) -> np.ndarray:
    """W₁ = mean |x₍ᵢ₎ − y₍ᵢ₎| between `observed` and each sample stacked in `simulated`.

    For points with several coordinates, in rows, this is the sliced distance: the mean of W₁ over
    fixed directions, after each coordinate is divided by its observed standard deviation.
    """
    points = np.atleast_1d(observed).reshape(len(np.atleast_1d(observed)), -1)
    samples = simulated.reshape(len(simulated), *points.shape)
    directions = np.ones((1, 1))
    if points.shape[1] > 1:
        directions = np.random.default_rng(0).normal(size=(_DIRECTIONS, points.shape[1]))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        sd = points.std(axis=0)
        directions /= np.where(sd > 0, sd, 1)
    along = [np.abs(np.sort(samples @ v) - np.sort(points @ v)).mean(axis=1) for v in directions]
    return np.mean(along, axis=0)
