"""Folded summaries against NumPy, SciPy and statsmodels, alone and fused into a simulation."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.tsa.stattools import acovf

import pymc_abcfc as pma
from pymc_abcfc.summaries.binding import bind_summaries


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(5, 200), st.sampled_from([0, 3]), st.sampled_from([0, 1e7]), st.booleans())
def test_autocovariances_and_moments(steps, lags, level, gap):
    observed, *paths = level + np.random.default_rng(steps).exponential(size=(4, steps))
    observed[1] = np.nan if gap else observed[1]
    bound = bind_summaries([pma.Autocovariances(lags), pma.Moments(4)], observed[:, None])
    for ours, path in zip(bound.of_paths(np.array(paths)[..., None]), paths, strict=True):
        y = path[~np.isnan(observed)]
        moments = [y.mean(), y.var(), stats.skew(y), stats.kurtosis(y, fisher=False)]
        np.testing.assert_allclose(ours, [*acovf(y)[: lags + 1], *moments], rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("gaps", [[], [3, 50, 51]])
def test_fused_summaries_are_those_of_the_simulated_paths(gaps):
    process = pma.StochasticVolatility(0, 0.9, 0.3)
    observed = pma.simulate(process, 200, random_seed=0).values.T
    observed[gaps] = np.nan
    summaries = [pma.Autocovariances(2), pma.AuxiliaryScore("garch")]
    fused = bind_summaries([*summaries, lambda y: y], observed).fuse(process.equations, {})
    parameters = [np.full(20, x.data) for x in process.parameters.values()]
    results = fused(20, parameters, np.random.default_rng(0))
    unfused = bind_summaries(summaries, np.delete(observed, gaps, axis=0))
    np.testing.assert_allclose(results[:, :6], unfused.of_paths(results[:, 6:, None]), rtol=1e-6)


def test_realized_measures():
    rng = np.random.default_rng(0)
    r, x, jv = rng.normal(size=300), rng.gamma(2, size=300), rng.exponential(size=300).round(0)
    table = pd.DataFrame({"returns": r, "log_bv": x, "jump_variation": jv})
    expected = [x.mean(), x.var(), stats.skew(x), stats.kurtosis(x) + 3, acovf(x)[1] / x.var()]
    expected += [np.mean(np.sign(r) * np.sqrt(jv)), jv.var(), acovf(jv)[1] / jv.var()]
    np.testing.assert_allclose(pma.RealizedMeasures()(table), expected)
    with pytest.raises(ValueError, match="jump_variation"):
        pma.RealizedMeasures()(table[["returns", "log_bv"]])


def test_realized_series_keeps_only_significant_jumps():
    close, rv = pd.Series([100.0, 101, 99, 100]), pd.Series([1e-4, 1e-4, 2e-4, 1e-4])
    table = pma.realized_series(close, rv, pd.Series([1e-4, 0.9e-4, 1e-4, np.nan]))
    np.testing.assert_allclose(table["jump_variation"], [0, 1, np.nan])
    np.testing.assert_allclose(table.iloc[0, :2], [100 * np.log(1.01), np.log(0.9)])


@pytest.mark.parametrize("sum_stat", ["garch", [], pma.Autocovariances, 3])
def test_what_is_no_summary_is_refused(sum_stat):
    with pytest.raises(TypeError, match="sum_stat"):
        bind_summaries(sum_stat, np.arange(9.0)[:, None])
