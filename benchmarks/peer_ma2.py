"""The MA(2) problem as the ABC peers see it: a numba simulator, and a flat prior on a box."""

import json
import time

import numpy as np
from numba import njit

BOX = {"theta1": (-2.0, 2.0), "theta2": (-1.0, 1.0)}


@njit(fastmath=True)
def summaries(rng, theta1, theta2, steps):
    """Autocovariances at lags 0 to 2, one row for each pair of parameters."""
    out = np.zeros((len(theta1), 3))
    for i in range(len(theta1)):
        old, older = rng.standard_normal(), rng.standard_normal()
        last = before = total = lag0 = lag1 = lag2 = 0.0
        for _ in range(steps):
            shock = rng.standard_normal()
            y = shock + theta1[i] * old + theta2[i] * older
            total, lag0, lag1, lag2 = total + y, lag0 + y * y, lag1 + y * last, lag2 + y * before
            before, last, older, old = last, y, old, shock
        out[i] = lag0, lag1, lag2
        out[i] = out[i] / steps - (total / steps) ** 2
    return out


def report(fit):
    """Time `fit() -> (draws, weights)` after compiling, and print its effective size and spread."""
    summaries(np.random.default_rng(0), np.zeros(1), np.zeros(1), 1)
    start = time.perf_counter()
    draws, weights = fit()
    seconds = time.perf_counter() - start
    spread = np.sqrt(np.diag(np.cov(draws.T, aweights=weights)))
    effective = weights.sum() ** 2 / (weights**2).sum()
    print("\n" + json.dumps({"seconds": seconds, "effective": effective, "sd": spread.tolist()}))
