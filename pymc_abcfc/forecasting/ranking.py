"""Mean scores, their standard errors, Diebold-Mariano tests and the model confidence set."""

import warnings

import numpy as np
import pandas as pd
import scipy

FEWEST_SCORES = 10


def standard_error(values: np.ndarray, horizon: int) -> float:
    """The standard error of the mean of an autocorrelated series.

    The long-run variance uses Bartlett's kernel with Newey and West's bandwidth. Errors h steps
    ahead overlap for h − 1 lags, which the kernel is made wide enough to weigh nearly in full.
    """
    from arch.covariance.kernel import Bartlett

    if not np.isfinite(values).all():
        return np.nan
    if np.ptp(values) == 0:
        return 0.0
    size = len(values)
    bandwidth = min(max(Bartlett(values).opt_bandwidth, 3 * (horizon - 1)), size / 2)
    variance = np.asarray(Bartlett(values, bandwidth=bandwidth).cov.long_run).item()
    # Centring takes about this share out of the estimate.
    return np.sqrt(variance / (size - bandwidth - 1))


def rank_scores(
    scores: pd.DataFrame, *, name: str, horizon: int, size: float, rng: np.random.Generator
) -> pd.DataFrame:
    """The comparison table for scores with one row a date and one column a rival."""
    if np.isneginf(scores).any().all():
        possible = np.isfinite(scores).all(axis=1)
        warnings.warn(
            f"Every rival scores −∞ somewhere, so {(~possible).sum()} dates are left out of the "
            'ranking. With `score="crps"` they would count.',
            stacklevel=3,
        )
        scores = scores[possible]
    if len(scores) < FEWEST_SCORES:
        raise ValueError(
            f"Only {len(scores)} values were scored, too few for a standard error. "
            f"Give a hold-out of at least {FEWEST_SCORES}."
        )
    scores = scores[scores.mean().sort_values(ascending=False, kind="stable").index]
    losses = scores.rsub(scores.iloc[:, 0], axis=0)
    table = pd.DataFrame(
        {
            "rank": np.arange(scores.shape[1]),
            name: scores.mean(),
            "se": [standard_error(values, horizon) for values in scores.to_numpy().T],
            "difference": losses.mean(),
            "dse": [standard_error(values, horizon) for values in losses.to_numpy().T],
        }
    )
    # A long-run variance rests on far fewer degrees of freedom than there are dates.
    freedom = max(1.0, min(len(scores) ** (2 / 3), len(scores) / (2 * horizon)))
    p_value = 2 * scipy.stats.t.sf(table["difference"] / table["dse"], freedom)
    table["p_value"] = np.select(
        [table["difference"] == 0, np.isinf(table["difference"])], [1, 0], p_value
    )
    table["mcs_p_value"] = _confidence_set(scores, horizon, rng)
    table["in_mcs"] = table["mcs_p_value"] > size
    return table


def _confidence_set(scores: pd.DataFrame, horizon: int, rng: np.random.Generator) -> np.ndarray:
    from arch.bootstrap import MCS

    finite = np.isfinite(scores).all().to_numpy()
    # The test divides by the variance of each difference, so identical rivals enter as one.
    distinct, copies = np.unique(scores.to_numpy()[:, finite], axis=1, return_inverse=True)
    p_values = finite.astype(float)
    if distinct.shape[1] > 1:
        block = min(max(int(np.sqrt(len(scores))), 2 * horizon), len(scores) // 2)
        test = MCS(-distinct, size=0.1, block_size=block, seed=rng)
        test.compute()
        p_values[finite] = test.pvalues["Pvalue"].sort_index().to_numpy()[copies.ravel()]
    return p_values
