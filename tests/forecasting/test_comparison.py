import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from arch import arch_model
from arch.data import sp500
from scipy import signal, stats

import pymc_abcfc as pma
from pymc_abcfc.forecasting.ranking import rank_scores, standard_error
from pymc_abcfc.forecasting.rivals import score_arch, score_baseline
from pymc_abcfc.series import read_series

RETURNS = 100 * np.log(sp500.load()["Adj Close"]).diff()["2015":"2018-03"]
PAST, FUTURE = RETURNS[:"2017"], RETURNS["2018":]


def rank(scores, horizon=1):
    rng = np.random.default_rng(0)
    return rank_scores(pd.DataFrame(scores), name="log_score", horizon=horizon, size=0.1, rng=rng)


def arch_scores(rival, future=FUTURE, horizons=(1,), window=None, refit_every=None):
    rng = np.random.default_rng(0)
    return score_arch(
        rival, future, horizons, rng, name="'g'", window=window, refit_every=refit_every
    )


def test_the_standard_error_allows_for_autocorrelation():
    values = signal.lfilter([1], [1, -0.6], np.random.default_rng(0).normal(size=20_000))
    assert standard_error(values, 1) == pytest.approx(1 / 0.4 / np.sqrt(20_000), rel=0.1)
    hac = sm.OLS(values, np.ones(20_000)).fit(cov_type="HAC", cov_kwds={"maxlags": 300})
    assert standard_error(values, 101) == pytest.approx(hac.bse[0], rel=0.01)


def test_the_table_separates_worse_rivals_from_equal_ones():
    rng = np.random.default_rng(0)
    shared, noise = rng.normal(size=400), rng.normal(0, 0.1, (2, 400))
    noise -= noise.mean(axis=1, keepdims=True)
    table = rank(
        {
            "worse": shared + noise[0] - 0.05,
            "best": shared,
            "copy": shared,
            "close": shared + noise[1] - 0.001,
            "impossible": np.append(shared[1:], -np.inf),
        }
    )
    assert list(table.index) == ["best", "copy", "close", "worse", "impossible"]
    assert list(table["in_mcs"]) == list(table["p_value"] > 0.05) == [True] * 3 + [False] * 2
    assert table.loc["worse", "difference"] == pytest.approx(0.05)
    assert table.loc["worse", "dse"] == pytest.approx(0.1 / 20, rel=0.3)


@pytest.mark.slow
@pytest.mark.parametrize("horizon", [1, 5])
def test_the_tests_keep_their_level(horizon):
    rng, tables = np.random.default_rng(0), []
    for _ in range(300):
        difference = np.convolve(rng.normal(size=250), np.ones(horizon), "valid")
        tables.append(rank({"a": difference, "b": 0 * difference}, horizon).iloc[1])
    rejected = (pd.DataFrame(tables)["p_value"] < 0.1).sum()
    assert stats.binomtest(rejected, 300, 0.1).pvalue > 0.001


@pytest.mark.parametrize("options", [{}, {"mean": "AR", "lags": 2, "o": 1}])
def test_an_arch_result_is_scored_by_its_own_density_on_the_right_day(options):
    result = arch_model(RETURNS, dist="t", **options).fit(last_obs=len(PAST), disp="off")
    full = arch_model(RETURNS, dist="t", **options).fix(result.params)
    nu = result.params["nu"]
    scale = full.conditional_volatility * np.sqrt(1 - 2 / nu)
    expected = stats.t.logpdf(full.resid, nu, scale=scale)[len(PAST) :]
    on_the_past = arch_model(PAST, dist="t", **options).fit(disp="off")
    for rival in (result, on_the_past):
        scores = arch_scores(rival)
        assert list(scores.get_index("time")) == list(FUTURE.index)
        np.testing.assert_allclose(scores["log_score"][:, 0], expected, atol=1e-3)


def test_arch_models_are_scored_in_the_units_of_the_data():
    expected = arch_scores(arch_model(PAST))["log_score"] + np.log(100)
    for rival in (arch_model(RETURNS / 100), arch_model(PAST / 100, rescale=True).fit(disp="off")):
        np.testing.assert_allclose(
            arch_scores(rival, FUTURE / 100)["log_score"], expected, atol=0.02
        )


def test_an_unfitted_arch_model_is_refitted_on_each_window():
    scores = arch_scores(arch_model(RETURNS), window=500, refit_every=30)
    end = len(PAST) + 30
    forecast = arch_model(RETURNS[end - 500 : end]).fit(disp="off").forecast()
    law = stats.norm(forecast.mean.iloc[-1, 0], np.sqrt(forecast.variance.iloc[-1, 0]))
    assert scores["log_score"][30, 0] == pytest.approx(law.logpdf(RETURNS.iloc[end]), abs=2e-3)


def test_simulated_arch_forecasts_agree_with_their_result():
    result = arch_model(RETURNS).fit(last_obs=len(PAST), disp="off")
    options = {"horizon": 3, "start": len(PAST) - 4, "method": "simulation", "simulations": 4000}
    forecast = result.forecast(**options, rng=np.random.default_rng(0).standard_normal)
    expected = arch_scores(result, horizons=[1, 3])["pit"]
    np.testing.assert_allclose(arch_scores(forecast, horizons=[1, 3])["pit"], expected, atol=0.03)


def test_arch_rivals_that_would_mislead_are_refused():
    result = arch_model(RETURNS).fit(disp="off")
    with pytest.raises(ValueError, match="inside the hold-out"):
        arch_scores(result)
    with pytest.raises(ValueError, match="not the law of the errors"):
        arch_scores(result.forecast(start=len(PAST) - 1))


def test_baselines_use_only_earlier_values():
    past, rng = read_series(RETURNS, name="y"), np.random.default_rng(0)
    known = RETURNS.expanding().agg(["mean", "std"]).shift(2)
    expected = stats.norm.logpdf(RETURNS, known["mean"], known["std"])[len(PAST) + 1 :]
    naive = score_baseline("naive", past, FUTURE, [2], rng)["log_score"][:, 0]
    np.testing.assert_allclose(naive, [np.nan, *expected])
    walk = score_baseline("random-walk", past, FUTURE, [1], rng)["log_score"][0, 0]
    law = stats.norm(PAST.iloc[-1], np.sqrt((PAST.diff() ** 2).mean()))
    assert walk == pytest.approx(law.logpdf(FUTURE.iloc[0]), abs=1e-3)


@pytest.mark.parametrize("held_out", [12, 40])
def test_rivals_on_a_whole_array_do_not_see_the_holdout(held_out):
    values, rng = RETURNS.to_numpy(), np.random.default_rng(0)
    future, dated = values[-held_out:], RETURNS[-held_out:]
    for score in (
        lambda data, later: score_baseline("naive", read_series(data, name="y"), later, [1], rng),
        lambda data, later: arch_scores(arch_model(data), later),
    ):
        found = score(values, future)
        np.testing.assert_allclose(found["log_score"], score(RETURNS, dated)["log_score"])
        assert found["time"][0] == len(values) - held_out
    with pytest.raises(ValueError, match="inside the hold-out"):
        arch_scores(arch_model(values).fit(disp="off"), future)


def test_a_rescaled_arch_forecast_is_refused():
    result = arch_model(RETURNS / 100, rescale=True).fit(last_obs=len(PAST), disp="off")
    forecast = result.forecast(start=len(PAST) - 1, method="simulation", simulations=50)
    with pytest.raises(ValueError, match="other units"):
        arch_scores(forecast, FUTURE / 100)


def test_a_posterior_rival_follows_observed_and_cumulative(linear, posterior):
    values, idata = pd.Series(linear.data(80)), posterior(rho=[0.8])
    with linear.model(values[:40]):
        options = {"observed": values[:60], "random_seed": 0}
        sums = pma.score_holdout(idata, values[60:], 2, cumulative=True, **options)
        table = pma.compare_forecasts({"sums": sums, "same": idata}, values[60:], **options)
        with pytest.raises(ValueError, match="scores of sums"):
            pma.compare_forecasts({"sums": sums, "naive": "naive"}, values[60:], **options)
    assert table["difference"].max() < 0.05


def test_a_path_is_not_taken_for_one_step_forecasts(linear, posterior):
    values, idata = linear.data(80), posterior(rho=[0.8])
    with linear.model(values[:60]):
        forecast = pma.sample_approximate_predictive(idata, 20, draws=200, random_seed=0)
        path = pma.score_forecast(forecast, values[60:])
        with pytest.raises(ValueError, match="path from one origin"):
            pma.compare_forecasts({"path": path, "moving": idata}, values[60:])
