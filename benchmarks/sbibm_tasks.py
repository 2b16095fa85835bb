"""Four tasks of the sbibm benchmark, in NumPy alone, so that a peer can import them too."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Task:
    simulate: Callable[..., np.ndarray]
    parameters: int
    width: float
    """The prior's standard deviation if it is normal, or else half of its range."""
    normal: bool = False
    mode: Callable[[np.ndarray], np.ndarray] = lambda theta: np.zeros(len(theta), int)


def gaussian_linear(rng, theta, size):
    return rng.normal(theta, 0.1**0.5)


def gaussian_mixture(rng, theta, size):
    return rng.normal(theta, rng.choice([1, 0.1], (len(theta), 1)))


def two_moons(rng, theta, size):
    angle, radius = (
        rng.uniform(-np.pi / 2, np.pi / 2, len(theta)),
        rng.normal(0.1, 0.01, len(theta)),
    )
    first = radius * np.cos(angle) + 0.25 - np.abs(theta.sum(axis=1)) / 2**0.5
    second = radius * np.sin(angle) + (theta[:, 1] - theta[:, 0]) / 2**0.5
    return np.column_stack([first, second])


def slcp(rng, theta, size):
    a, b, c, d, e = theta.T[..., None]
    u, v = rng.normal(size=(2, len(theta), 4))
    pairs = np.dstack([a + c**2 * u, b + d**2 * (np.tanh(e) * u + v / np.cosh(e))])
    return pairs.reshape(len(theta), 8)


TASKS = {
    "gaussian_linear": Task(gaussian_linear, 10, 0.1**0.5, normal=True),
    "gaussian_mixture": Task(gaussian_mixture, 2, 10),
    "two_moons": Task(two_moons, 2, 1, mode=lambda theta: 1 * (theta.sum(axis=1) > 0)),
    "slcp": Task(slcp, 5, 3, mode=lambda theta: (theta[:, 2:4] > 0) @ np.array([1, 2])),
}
