"""Maximise many small likelihoods at once, so that one compiled pass serves them all.

Each takes BHHH steps while it is far from its maximum, and BFGS steps near it. A step solves the
quadratic model within the bounds and the linearised constraints.
"""

from collections.abc import Callable

import numpy as np

# Takes the problems' numbers and their points; gives values, gradients and outer products.
Evaluate = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]
# Takes points (n, p); gives margins (n, c) that must not be negative, and their gradients.
Constrain = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

_MOST_PASSES, _NEAR, _STIFFNESS, _SLACK = 300, 1.0, 1e9, 1e-6


def maximise(
    evaluate: Evaluate,
    start: np.ndarray,
    bounds: tuple[np.ndarray, np.ndarray],
    constrain: Constrain,
    tolerance: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The maximisers (n, p) and maxima. Each stops when it can gain less than `tolerance`.

    A problem whose start has no finite likelihood gives NaN.
    """
    x = start.copy()
    value, slope, curvature = evaluate(np.arange(len(x)), x)
    usable = np.isfinite(value) & np.isfinite(curvature).all(axis=(1, 2))
    active, reach = np.flatnonzero(usable), np.ones(len(x))

    for _ in range(_MOST_PASSES):
        # A longer reach flattens the model rather than stretches the step, to stay feasible.
        model = curvature[active] / np.maximum(reach[active], 1)[:, None, None]
        step = _constrained_step(x[active], slope[active], model, bounds, constrain)
        gain = np.einsum("np,np->n", slope[active], step)
        going = gain * np.minimum(reach[active], 1) > tolerance
        active, gain = active[going], gain[going]
        if not active.size:
            break
        shrink = np.minimum(reach[active], 1)
        trial = np.clip(x[active] + shrink[:, None] * step[going], *bounds)
        new_value, new_slope, outer = evaluate(active, trial)

        ratio = (new_value - value[active]) / (shrink * gain)
        feasible = (constrain(trial)[0] >= -_SLACK).all(axis=1)
        better = (ratio > 1e-4) & feasible & np.isfinite(outer).all(axis=(1, 2))
        near = gain < _NEAR
        grown = np.where(ratio > 0.75, 3, np.where(ratio < 0.25, 0.5, 1)) * reach[active]
        reach[active] = np.where(
            better, np.where(near, np.minimum(3 * shrink, 1), grown), reach[active] / 4
        )

        moved = active[better]
        secant = _bfgs(curvature[moved], trial[better] - x[moved], slope[moved] - new_slope[better])
        curvature[moved] = np.where(near[better, None, None], secant, outer[better])
        x[moved], value[moved], slope[moved] = trial[better], new_value[better], new_slope[better]

    return np.where(usable[:, None], x, np.nan), np.where(usable, value, np.nan)


def _bfgs(curvature: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """The update with Powell's damping, which keeps the matrix positive definite."""
    expected = np.einsum("npq,nq->np", curvature, step)
    old, new = (np.einsum("np,np->n", step, x)[:, None] for x in (expected, change))
    old = np.maximum(old, 1e-300)
    weight = 0.8 * old / np.maximum(old - new, 0.8 * old)
    change = weight * change + (1 - weight) * expected
    new = np.maximum(new, 0.2 * old)
    added = change[:, :, None] * (change / new)[:, None]
    return curvature + added - expected[:, :, None] * (expected / old)[:, None]


def _constrained_step(
    x: np.ndarray,
    slope: np.ndarray,
    curvature: np.ndarray,
    bounds: tuple[np.ndarray, np.ndarray],
    constrain: Constrain,
) -> np.ndarray:
    """An active-set method, in which a stiff spring holds each constraint that would be crossed.

    It works in units where the curvature has a unit diagonal, so the data's units don't matter.
    """
    count, size = x.shape
    identity = np.eye(size)
    scale = 1 / np.sqrt(np.maximum(np.einsum("npp->np", curvature), 1e-200))
    model = curvature * scale[:, :, None] * scale[:, None] + 1e-9 * identity
    margins, normals = constrain(x)
    normals = normals * scale[:, None]
    length = np.maximum(np.linalg.norm(normals, axis=2), 1e-200)
    box = np.broadcast_to(np.vstack([identity, -identity]), (count, 2 * size, size))
    normals = np.concatenate([box, normals / length[..., None]], axis=1)
    margins = np.hstack([(x - bounds[0]) / scale, (bounds[1] - x) / scale, margins / length])
    margins = np.clip(margins, 0, 1e100)

    step, held, open_ = np.zeros_like(x), margins <= 1e-7, np.arange(count)
    for _ in range(2 * size + 2):
        springs = (normals[open_] * (_STIFFNESS * held[open_])[..., None]).transpose(0, 2, 1)
        force = (slope * scale)[open_, :, None] - springs @ margins[open_, :, None]
        step[open_] = np.linalg.solve(model[open_] + springs @ normals[open_], force)[..., 0]
        change = (normals[open_] @ step[open_, :, None])[..., 0]
        crossed, was_held = margins[open_] + change < 0, held[open_]
        # Of the constraints newly crossed, only the first on the way is taken up.
        way = np.where(crossed & ~was_held, margins[open_] / np.maximum(-change, 1e-200), np.inf)
        held[open_] = crossed & (was_held | (way == way.min(axis=1, keepdims=True)))
        open_ = open_[(held[open_] != was_held).any(axis=1)]
        if not open_.size:
            break
    return step * scale
