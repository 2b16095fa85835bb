import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

from pymc_abcfc.forecasting import check_coverage, forecast_table, score_forecast

DATES = pd.date_range("2024-01-01", periods=3)


def labelled(values):
    return xr.DataArray(values, {"time": DATES}, ("draw", "time"))


def test_an_ideal_normal_forecast_has_the_known_mean_scores():
    rng = np.random.default_rng(0)
    values = stats.norm.ppf((np.arange(300) + 0.5) / 300)
    scores = score_forecast(rng.normal(size=(4000, 300)), values).mean()
    assert scores["log_score"] == pytest.approx(-1.419, abs=0.01)
    assert scores["quadratic_score"] == pytest.approx(0.282, abs=0.004)
    assert scores["crps"] == pytest.approx(-0.564, abs=0.002)


def test_the_pit_of_counts_is_uniform():
    rng = np.random.default_rng(0)
    scores = score_forecast(rng.poisson(1, (500, 600)), rng.poisson(1, 600), random_seed=0)
    assert stats.kstest(scores["pit"], "uniform").pvalue > 0.001


def test_every_layout_of_draws_gives_the_same_scores():
    draws, future = np.random.default_rng(0).normal(size=(200, 3)), [0.1, np.nan, 2.0]
    expected = score_forecast(draws, future)["crps"]
    assert list(expected.isnull()) == [False, True, False]
    longer = pd.Series([9, *future], DATES.insert(0, pd.Timestamp("2023-12-31")))
    for forecast, values in [
        (draws.reshape(2, 100, 3), future),
        (labelled(draws).T[::-1].rename(time="day"), longer[::-1]),
        (pd.DataFrame(draws.T, DATES), longer),
        (xr.DataTree.from_dict({"predictions": labelled(draws).to_dataset(name="y")}), future),
    ]:
        np.testing.assert_allclose(score_forecast(forecast, values)["crps"], expected)


def test_series_are_matched_by_name():
    draws = labelled(np.random.default_rng(0).normal(size=(200, 3)))
    both = xr.Dataset({"a": draws, "b": draws + 10}).to_dataarray("series")
    scores = score_forecast(both, {"b": [10, 11, 12], "a": [0, 1, 2]})["log_score"]
    np.testing.assert_allclose(scores.sel(series="a"), scores.sel(series="b"))


@pytest.mark.parametrize(
    ("forecast", "future", "message"),
    [
        (np.eye(3, 50), [1, 2, 3], "50 steps"),
        (labelled(np.eye(3)), pd.Series([1, 2, 3], DATES.shift(1)), "no row for 2024-01-01"),
        (np.full((9, 1), np.nan), [1], "finite"),
        (np.full((9, 1), 0.5), [1], "no density"),
        (xr.Dataset({"a": labelled(np.eye(3)), "b": labelled(np.eye(3))}), [1], "var_name"),
    ],
)
def test_draws_that_cannot_be_scored_are_refused(forecast, future, message):
    with pytest.raises(ValueError, match=message):
        score_forecast(forecast, future)


def test_the_table_matches_normal_risks_for_sums():
    draws = labelled(np.random.default_rng(0).normal(size=(200_000, 3)))
    table = forecast_table(draws, cumulative=True)
    z = stats.norm.ppf([0.5, 0.05, 0.95, 0.99, 0.95])
    shortfalls = stats.norm.pdf(z[3:]) / [0.01, 0.05]
    unit = [0, *z[:4], shortfalls[0], z[4], shortfalls[1]]
    assert list(table.index) == list(DATES)
    assert list(table)[2:6] == ["lower 90%", "upper 90%", "VaR 1%", "ES 1%"]
    # The 1% expected shortfall has the largest standard error, 0.01.
    np.testing.assert_allclose(table / np.sqrt([[1], [2], [3]]), [unit] * 3, atol=0.04)


def test_the_table_reads_the_quantiles_that_scores_kept():
    draws = np.random.default_rng(0).normal(size=(500, 3))
    scores = score_forecast(draws, [1, 2, 3], quantiles=[0.01, 0.05, 0.5, 0.95])
    np.testing.assert_allclose(
        forecast_table(scores).iloc[:, 1:], forecast_table(draws).iloc[:, 1:]
    )
    with pytest.raises(ValueError, match="Score again with `quantiles"):
        forecast_table(scores, risks=[0.025])
    with pytest.raises(ValueError, match="cumulative=True"):
        forecast_table(scores, cumulative=True)


def coverage_of(errors, horizon=1):
    names = ["log_score", "quadratic_score", "crps", "pit", "observed"]
    coords = {"time": np.arange(len(errors)), "horizon": horizon}
    scores = xr.Dataset(dict.fromkeys(names, ("time", stats.norm.cdf(errors))), coords)
    return check_coverage(scores, risks=[0.05])


@pytest.mark.parametrize("horizon", [1, 4])
def test_coverage_tests_keep_their_level(horizon):
    rng, window = np.random.default_rng(0), np.full(horizon, horizon**-0.5)
    tables = [
        coverage_of(np.convolve(rng.normal(size=500), window, "valid"), horizon) for _ in range(100)
    ]
    alarms = (pd.concat(tables).filter(like="p_") < 0.05).groupby(level=0).sum()
    assert alarms.max(axis=None) <= stats.binom.ppf(0.999, 100, 0.05)


def test_coverage_tests_find_narrow_and_sluggish_forecasts():
    errors = np.random.default_rng(0).normal(size=2000)
    narrow = coverage_of(1.3 * errors)
    assert narrow.loc["VaR 5%", "misses"] == (1.3 * errors < -1.6448536).sum()
    assert narrow[["p_coverage", "p_shortfall"]].max(axis=None) < 1e-4
    assert coverage_of(errors * np.repeat([0.3, 1.5], 1000))["p_independence"].max() < 0.01


def test_one_shock_along_a_path_is_not_many_misses():
    draws = np.random.default_rng(0).normal(size=(2000, 20))
    scores = score_forecast(draws, [-9] + [0] * 19, cumulative=True)
    row = check_coverage(scores).loc["VaR 5%"]
    assert row["misses"] == 20 and row["p_coverage"] > 0.5
