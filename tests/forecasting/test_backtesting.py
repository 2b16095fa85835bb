import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from arch import arch_model
from scipy import stats

import pymc_abcfc as pma
from pymc_abcfc.distributions.process_op import observed_process

QUIET = {"random_seed": 1, "progressbar": False}


def volatility_model(returns, sum_stat="auto"):
    with pm.Model() as model:
        process = pma.StochasticVolatility(
            pm.Uniform("mu", -3, 3), pm.Uniform("rho", 0.5, 0.995), pm.Uniform("sigma", 0.02, 1)
        )
        pma.ProcessSimulator("y", process, sum_stat=sum_stat, observed=returns)
    return model


def level_model(series):
    with pm.Model() as model:
        process = pma.ARMA(phi=0.5, mean=pm.Normal("level"))
        pma.ProcessSimulator("y", process, sum_stat=pma.Moments(1), observed=series)
    return model


@pytest.fixture
def series():
    dates = pd.bdate_range("2024", periods=41).delete(5)
    return pd.Series(np.random.default_rng(0).normal(size=40), dates)


@pytest.fixture
def fit_mean(posterior):
    return lambda model, last, rng: posterior(level=[observed_process(model).series.values.mean()])


@pytest.mark.parametrize(("window", "every"), [(None, 1), (20, 4), (None, None)])
def test_each_origin_sees_its_own_window(series, fit_mean, window, every, tmp_path):
    with level_model(series):
        options = {"horizon": [1, 2], "window": window, "refit_every": every}
        result = pma.backtest(series.index[30], fit=fit_mean, **options, **QUIET)
    assert list(result.get_index("origin")) == list(series.index[29:-1])
    assert list(result["time"][:-1, 1].to_numpy()) == list(series.index[31:])
    assert result["time"][-1, 1].isnull() and result["log_score"][-1, 1].isnull()
    ends = 30 + np.arange(10) // (every or 10) * (every or 10)
    assert list(result["refitted"]) == list(ends == np.arange(30, 40))
    levels = np.array([series[end - (window or end) : end].mean() for end in ends])
    law = stats.norm(levels + 0.5 * (series[29:-1] - levels))
    np.testing.assert_allclose(result["log_score"][:, 0], law.logpdf(series[30:]))
    np.testing.assert_allclose(result["quantiles"][:, 0, 0], law.ppf(0.01), atol=1e-3)
    assert pma.forecast_table(result).shape[0] == 20
    assert pma.check_coverage(result).loc[(2, "VaR 1%"), "forecasts"] == 9
    result.to_netcdf(tmp_path / "backtest.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "backtest.nc"), result)


@pytest.mark.filterwarnings("ignore:The budget ended", "ignore:The .* draws are worth")
@pytest.mark.parametrize("sum_stat", ["auto", pma.AuxiliaryScore("garch")])
def test_nothing_after_an_origin_changes_its_forecast(sum_stat):
    process = pma.StochasticVolatility(0, 0.95, 0.3)
    values = pma.simulate(process, 310, random_seed=0).to_numpy()[0]
    changed = np.concatenate([values[:303], [30, np.nan]])
    options = {"horizon": [1, 2], "refit_every": 2, "simulations": 50_000, "draws": 50} | QUIET
    first = pma.backtest(300, model=volatility_model(values, sum_stat), cores=1, **options)
    second = pma.backtest(300, model=volatility_model(changed, sum_stat), cores=2, **options)
    xr.testing.assert_equal(first["quantiles"][:4], second["quantiles"][:4])
    xr.testing.assert_equal(first.isel(origin=[0, 1]), second.isel(origin=[0, 1]))
    assert (first["quantiles"][4] != second["quantiles"][4]).all()


def test_refits_by_weighting_follow_the_exact_posterior():
    """The draws are exact here, so each forecast has a closed form, until a break in the level."""
    values = np.random.default_rng(0).normal(size=520)
    values[500:] += 3.0
    with pm.Model():
        process = pma.ARMA(phi=0.0, mean=pm.Normal("level"))
        pma.ProcessSimulator("y", process, sum_stat=pma.Moments(1), observed=values)
        result = pma.backtest(500, quantiles=[0.5], draws=1000, **QUIET)
    known = np.arange(500, 520)
    means = values.cumsum()[known - 1] / (known + 1)
    # By the end the level has moved 2.5 posterior standard deviations, of 0.045 each.
    np.testing.assert_allclose(result["quantiles"][:, 0, 0], means, atol=0.01)
    exact = stats.norm.logpdf(values[500:], means, np.sqrt(1 + 1 / (known + 1)))
    np.testing.assert_allclose(result["log_score"][:, 0], exact, atol=0.04)
    # Weights are worth exp(−shift²) of the draws, which is a half after about six such values.
    simulated = np.flatnonzero(result["simulated"])
    assert result["refitted"].all() and simulated[0] == 0
    assert np.diff(simulated).min() >= 4 and np.diff(simulated).max() <= 9


def test_an_interrupt_keeps_the_finished_origins(series, fit_mean):
    def fit(model, last, rng):
        if len(observed_process(model).series) == 33:
            raise KeyboardInterrupt
        return fit_mean(model, last, rng)

    with level_model(series), pytest.warns(UserWarning, match="3 of 10 origins"):
        assert pma.backtest(-10, fit=fit, **QUIET).sizes["origin"] == 3


@pytest.mark.parametrize(
    ("start", "options", "message"),
    [
        ("2030", {}, "before and after"),
        (2024, {}, "date as text"),
        (30, {"window": 31}, "only 30 rows"),
        (30, {"refit_every": 0}, "`refit_every`"),
        (30, {"horizon": 0}, "`horizon`"),
    ],
)
def test_impossible_backtests_are_refused(series, start, options, message):
    with level_model(series), pytest.raises(ValueError, match=message):
        pma.backtest(start, **options)


def test_rivals_are_scored_on_the_dates_of_a_backtest(fit_mean):
    values = pma.simulate(pma.ARMA(phi=0.5), 400, random_seed=0).to_numpy()[0]
    series = pd.Series(values, pd.bdate_range("2024", periods=400))
    with level_model(series):
        options = {"horizon": [1, 2], "window": 200, "refit_every": 50}
        rivals = {"ours": pma.backtest(300, fit=fit_mean, **options, **QUIET), "naive": "naive"}
        rivals["arch"] = arch_model(series, mean="AR", lags=1, vol="constant")
        table = pma.compare_forecasts(rivals, series[300:], score="crps", random_seed=0)
    assert table.index.names[0] == "horizon"
    assert table.loc[(1, "naive"), "rank"] == 2
    assert table.loc[(1, "arch"), "crps"] == pytest.approx(table.loc[(1, "ours"), "crps"], abs=0.01)


def test_an_error_keeps_the_finished_origins(series, fit_mean):
    def fit(model, last, rng):
        return fit_mean(model, last, rng) if last is None else None

    with level_model(series), pytest.raises(TypeError, match="`fit` returned") as raised:
        pma.backtest(30, refit_every=4, fit=fit, **QUIET)
    assert str(series.index[33]) in raised.value.__notes__[0]
    assert list(pma.forecast_table(raised.value.finished)["time"]) == list(series.index[30:34])


@pytest.mark.parametrize("start", ["2024-13-45", 0.8])
def test_a_start_that_is_no_date_is_refused(series, start):
    with level_model(series), pytest.raises(ValueError, match="`start` is"):
        pma.backtest(start)


class HiddenWalk(pma.Process):
    rho: pma.Parameter

    def initial(self):
        return {"x": pm.Normal.dist(0, 5)}

    def transition(self, state, previous):
        return {"x": pm.Normal.dist(self.rho * state["x"], 0.2)}

    def observation(self, state):
        return pm.Normal.dist(state["x"], 0.5)


def test_a_gap_longer_than_the_filters_memory_keeps_the_data_before_it(posterior):
    values = np.random.default_rng(0).normal(6, 0.5, 350)
    values[280:349] = np.nan
    with pm.Model():
        pma.ProcessSimulator("y", HiddenWalk(pm.Uniform("rho", 0.9, 1.1)), observed=values)
        options = {"refit_every": 12, "quantiles": [0.5], "fit": lambda *_: posterior(rho=[1.0])}
        result = pma.backtest(300, **options, **QUIET)
    np.testing.assert_allclose(result["quantiles"], values[270:280].mean(), atol=0.5)


def test_a_constant_window_keeps_the_last_fit(series, fit_mean):
    series.iloc[22:] = 0.0
    with level_model(series):
        result = pma.backtest(25, window=8, fit=fit_mean, quantiles=[0.5], **QUIET)
    np.testing.assert_allclose(result["quantiles"][4:], series.iloc[21] / 16, atol=1e-4)


def test_impossible_values_warn_and_do_not_decide_a_ranking(posterior):
    class Capped(pma.Process):
        p: pma.Parameter

        def observation(self, state):
            return pm.Binomial.dist(5, self.p)

    counts = np.random.default_rng(0).binomial(5, 0.5, 80)
    counts[60] = 9
    with pm.Model(), pytest.warns(UserWarning, match="1 log scores are −∞"):
        pma.ProcessSimulator("y", Capped(pm.Uniform("p")), observed=counts[:40])
        rivals = {str(p): pma.score_holdout(posterior(p=[p]), counts[40:]) for p in (0.9, 0.5)}
    with pytest.warns(UserWarning, match="1 dates are left out"):
        assert list(pma.compare_forecasts(rivals)["in_mcs"].items()) == [("0.5", 1), ("0.9", 0)]
