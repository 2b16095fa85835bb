"""Synthetic likelihood: a normal density for the summaries, fitted to repeated simulations."""

from numbers import Integral

import numpy as np

_MOST_SUMMARIES = 100


def count_replicates(synthetic_likelihood: bool | int, summaries: int) -> int:
    """The number of simulations for each parameter value."""
    if synthetic_likelihood is False:
        return 1
    if summaries > _MOST_SUMMARIES:
        raise ValueError(
            f"Synthetic likelihood would estimate the covariance of {summaries} summaries, and "
            f"its limit is {_MOST_SUMMARIES}. Give a `sum_stat` with fewer."
        )
    if synthetic_likelihood is True:
        return 30 + 10 * summaries
    if not isinstance(synthetic_likelihood, Integral) or synthetic_likelihood < 5:
        raise ValueError(
            f"`synthetic_likelihood` is {synthetic_likelihood!r}. Give True, or the whole number "
            "of simulations for each parameter value, which must be 5 or more."
        )
    return synthetic_likelihood


def synthetic_log_likelihood(
    replicates: np.ndarray, observed: np.ndarray, widths: np.ndarray
) -> np.ndarray:
    """ln N(observed; μ̂, Σ̂ + diag(widths²)), up to a constant, from replicates of shape (n, m, d).

    Correlations are shrunk towards zero by λ = Σ Var(r̂ᵢⱼ) / Σ r̂ᵢⱼ², with Var(r̂) = (1 − r̂²)² / m.
    """
    _, count, size = replicates.shape
    mean = replicates.mean(axis=1)
    centred = replicates - mean[:, None]
    covariance = centred.transpose(0, 2, 1) @ centred / (count - 1) + np.diag(widths**2)
    sd = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
    # A summary that is constant at this parameter value matches exactly or not at all.
    constant = sd <= 1e-12 * np.abs(mean)
    impossible = (constant & ~np.isclose(mean, observed, rtol=1e-9, atol=0)).any(axis=1)
    sd = np.where(constant, np.inf, sd)

    off_diagonal = 1 - np.eye(size)
    correlation = covariance / sd[:, :, None] / sd[:, None, :] * off_diagonal
    noise = ((1 - correlation**2) ** 2 * off_diagonal).sum(axis=(1, 2)) / count
    shrinkage = np.clip(noise / ((correlation**2).sum(axis=(1, 2)) + 1e-12), 1e-6, 1)
    root = np.linalg.cholesky(np.eye(size) + (1 - shrinkage)[:, None, None] * correlation)

    residual = np.linalg.solve(root, ((observed - mean) / sd)[..., None])[..., 0]
    scales = np.diagonal(root, axis1=1, axis2=2) * np.where(constant, 1, sd)
    log_density = -0.5 * (residual**2).sum(axis=1) - np.log(scales).sum(axis=1)
    return np.where(impossible, -np.inf, log_density)
