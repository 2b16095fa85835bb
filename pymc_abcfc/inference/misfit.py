"""Find the statistics that the model can't reproduce, and give each the noise that explains it.

A statistic's *surprise* is its distance from what all the others predict for it, in standard
deviations. A poor parameter value moves the statistics together, so it surprises none of them.
"""

import numpy as np

_LEAST_LIMIT = 3.5
_ROWS_PER_STATISTIC = 5
_MOST_PROBES = 2500


def misfit_noise(centred: np.ndarray, observed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variance to add to each statistic, and the share of its weight that this leaves it.

    Both arguments are in standard deviations from the simulations' mean. The worst statistic gets
    the variance that brings its surprise down to a limit, and the others are then judged again.
    So a statistic's pull on the fit falls steadily as its surprise grows beyond that limit.
    """
    rows, size = centred.shape
    noise = np.zeros(size)
    if rows < _ROWS_PER_STATISTIC * size or size < 3:
        return noise, np.ones(size)
    covariance = centred.T @ centred / (rows - size) + 1e-8 * np.eye(size)
    precision = np.linalg.inv(covariance)
    fresh = np.diag(precision).copy()
    probes = centred[:: rows // _MOST_PROBES + 1]
    rank = int(0.998 * (len(probes) - 1))
    simulated = np.partition(np.abs(precision @ probes.T), rank)[:, rank]
    # Under heavy tails, data from the model itself hold large surprises.
    limits = np.maximum(simulated / np.sqrt(np.diag(precision)), _LEAST_LIMIT)
    for _ in range(5 * size):
        surprise = np.abs(precision @ observed) / np.sqrt(np.diag(precision))
        worst = np.argmax(surprise / limits)
        if surprise[worst] <= 1.01 * limits[worst]:
            break
        column, squared = precision[worst].copy(), (surprise[worst] / limits[worst]) ** 2
        noise[worst] += (squared - 1) / column[worst]
        precision -= np.outer(column, column) * (1 - 1 / squared) / column[worst]
        if (np.diag(precision) < 1e-6 * fresh).any():  # The update has cancelled too many digits.
            units = np.outer(*[(1 + noise) ** -0.5] * 2)
            precision = units * np.linalg.inv(units * (covariance + np.diag(noise)))
            fresh = np.diag(precision).copy()
    return noise, np.clip(1 - noise * np.diag(precision), 0, 1)
