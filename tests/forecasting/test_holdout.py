import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import pymc_abcfc as pma


def model_of(make_process, observed):
    with pm.Model() as model:
        process = make_process(pm.Uniform("rho", 0, 1))
        pma.ProcessSimulator("y", process, sum_stat=pma.Moments(1), observed=observed)
    return model


def volatility(rho):
    return pma.StochasticVolatility(mu=0, rho=rho, sigma=0.3)


@pytest.mark.parametrize("cumulative", [False, True])
def test_every_score_matches_the_kalman_forecast(linear, posterior, cumulative):
    values = linear.data(330)
    values[[100, 310]] = np.nan
    options = {"quantiles": [0.05], "cumulative": cumulative, "random_seed": 0}
    with linear.model(values[:300]):
        scores = pma.score_holdout(posterior(rho=[0.8]), values[300:], [1, 3], **options)
    assert list(scores["time"]) == list(range(300, 330))
    assert scores["crps"].isnull().sum("time").values.tolist() == [1, 5 if cumulative else 3]
    # With lags far back, y(t) given earlier values is a plain conditional normal.
    lags = np.abs(np.subtract.outer(np.arange(330), np.arange(330)))
    covariance = 0.8**lags / 0.36 + np.eye(330)
    for horizon in (1, 3):
        for time in (302, 309, 313, 329):
            seen = np.flatnonzero(~np.isnan(values[: time - horizon + 1]))
            picked = np.arange(time - (horizon - 1) * cumulative, time + 1)
            link = covariance[np.ix_(seen, picked)].sum(axis=1)
            weights = np.linalg.solve(covariance[np.ix_(seen, seen)], link)
            sd = np.sqrt(covariance[np.ix_(picked, picked)].sum() - weights @ link)
            law, value = stats.norm(weights @ values[seen], sd), values[picked].sum()
            z, found = (value - law.mean()) / sd, scores.sel(time=time, horizon=horizon)
            crps = z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5
            # 2,000 components place the mean to 0.022 standard deviations.
            assert found["observed"] == pytest.approx(value)
            assert found["log_score"] == pytest.approx(law.logpdf(value), abs=0.1 + 0.06 * z**2)
            assert found["crps"] / sd == pytest.approx(-crps, abs=0.07)
            assert found["pit"] == pytest.approx(law.cdf(value), abs=0.03)
            quadratic = 2 * stats.norm.pdf(z) - 0.5 / np.sqrt(np.pi)
            assert found["quadratic_score"] * sd == pytest.approx(quadratic, abs=0.08)
            assert found["quantiles"].item() == pytest.approx(law.ppf(0.05), abs=0.15 * sd)


def test_draws_are_averaged_with_equal_weights_to_1e_4(posterior):
    values = np.append(np.random.default_rng(0).normal(size=60), 40)
    thetas = [0.1, 0.9]
    with model_of(lambda rho: pma.ARMA(phi=rho), values[:50]):
        scores = pma.score_holdout(posterior(rho=thetas), values[50:], random_seed=0)
        grid = np.linspace(-4, 4, 9)
        curve = pma.predictive_density(posterior(rho=thetas), grid, random_seed=0)
    means = np.outer(thetas, values[49:-1])
    expected = np.logaddexp(*stats.norm.logpdf(values[50:], means)) - np.log(2)
    squared = (stats.norm.pdf(0, 0, 2**0.5) + stats.norm.pdf(means[0], means[1], 2**0.5)) / 2
    np.testing.assert_allclose(scores["log_score"], expected, atol=1e-4)
    np.testing.assert_allclose(scores["quadratic_score"], 2 * np.exp(expected) - squared, atol=1e-4)
    np.testing.assert_allclose(scores["pit"], stats.norm.cdf(values[50:], means).mean(0), atol=1e-4)
    np.testing.assert_allclose(curve["density"], stats.norm.pdf(grid, means[:, :1]).mean(0))
    np.testing.assert_allclose(curve["cdf"], stats.norm.cdf(grid, means[:, :1]).mean(0), atol=1e-4)


def test_counts_match_the_convolution(posterior):
    counts, k = np.array([380, 410, 395, 420, 1000]), np.arange(1500)
    with model_of(lambda rho: pma.INAR(rho, 200), counts[:3]):
        scores = pma.score_holdout(posterior(rho=[0.5]), counts[3:], draws=4, random_seed=0)
        curve = pma.predictive_density(posterior(rho=[0.5]), [400, 400.5], draws=4)
    for last, value, time in zip(counts[2:], counts[3:], (3, 4), strict=False):
        masses = np.convolve(stats.binom.pmf(k, last, 0.5), stats.poisson.pmf(k, 200))[:1500]
        found = scores.sel(time=time)
        assert found["log_score"] == pytest.approx(np.log(masses[value]), abs=1e-4)
        assert found["quadratic_score"] == pytest.approx(
            2 * masses[value] - masses @ masses, abs=1e-6
        )
        assert found["crps"] == pytest.approx(
            -((masses.cumsum() - (k >= value)) ** 2).sum(), abs=1e-4
        )
    mass = stats.binom.pmf(k, 395, 0.5) @ stats.poisson.pmf(400 - k, 200)
    np.testing.assert_allclose(curve["density"], [mass, 0])


class Linked(pma.Process):
    rho: pma.Parameter

    def observation(self, state):
        first = pm.Normal.dist(0, 1)
        return {"first": first, "second": pm.Normal.dist(self.rho * first, 0.5)}


def test_each_series_is_scored_by_its_marginal(posterior):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(26, 2)), columns=["second", "first"])
    table.loc[22, "first"] = np.nan
    with model_of(Linked, table[:20]):
        scores = pma.score_holdout(posterior(rho=[0.9]), table[20:], random_seed=0)
    first, second = (scores.sel(series=name) for name in ("first", "second"))
    np.testing.assert_allclose(first["log_score"], stats.norm.logpdf(table["first"][20:]))
    expected = stats.norm.cdf(table["second"][20:], scale=np.hypot(0.9, 0.5))
    np.testing.assert_allclose(second["pit"], expected, atol=0.03)


class NoDensity(pma.Process):
    rho: pma.Parameter

    def observation(self, state):
        return self.rho * pm.Uniform.dist(-1, 1) + pm.Uniform.dist(-1, 1)


def test_an_observation_without_a_density_is_scored_from_draws(posterior):
    with model_of(NoDensity, [0.1, -0.3, 0.5]):
        scores = pma.score_holdout(posterior(rho=[1.0]), [-1.0, 0.8, 30], random_seed=0)
    law = stats.triang(0.5, -2, 4)
    np.testing.assert_allclose(scores["log_score"][:2], law.logpdf([-1, 0.8]), atol=0.15)
    np.testing.assert_allclose(scores["pit"], law.cdf([-1, 0.8, 30]), atol=0.02)
    assert np.isfinite(scores["log_score"][2])


@pytest.mark.parametrize("make", [volatility, lambda rho: pma.INAR(rho, 0.2)])
def test_the_true_model_is_calibrated(posterior, make):
    values = pma.simulate(make(0.9), 3100, random_seed=0).to_numpy()[0]
    with model_of(make, values[:100]):
        scores = pma.score_holdout(
            posterior(rho=[0.9]), values[100:], quantiles=[0.01], draws=16, random_seed=0
        )
    assert stats.kstest(scores["pit"], "uniform").pvalue > 0.001
    coverage = pma.check_coverage(scores)
    assert coverage.filter(like="p_").min(axis=None) > 0.001
    if make is volatility:
        table = pma.forecast_table(scores, quantiles=[], intervals=[], risks=[0.01])
        assert (-table["observed"] > table["VaR 1%"]).sum() == coverage.loc["VaR 1%", "misses"]


@pytest.mark.parametrize("make", [volatility, lambda rho: pma.ARMA(phi=rho)])
def test_later_values_and_cores_change_no_forecast(posterior, make):
    values = pma.simulate(make(0.9), 330, random_seed=0).to_numpy()[0]
    changed = np.concatenate([values[300:310], [25, np.nan, 0, 0]])

    def score(future, cores):
        with model_of(make, values[:300]):
            idata = posterior(rho=[0.8, 0.9])
            return pma.score_holdout(
                idata, future, [1, 2], quantiles=[0.1], cores=cores, random_seed=1
            )

    first, second = score(values[300:], 1), score(changed, 2)
    xr.testing.assert_equal(first.isel(time=slice(10)), second.isel(time=slice(10)))
    xr.testing.assert_equal(first["quantiles"][10], second["quantiles"][10])
    assert np.isfinite(second.drop_sel(time=311).isel(time=slice(1, None)).to_dataarray()).all()


def test_scores_carry_the_dates_and_save(linear, posterior, tmp_path):
    series = pd.Series(linear.data(60), pd.bdate_range("2024", periods=60, tz="Asia/Tokyo"))
    idata = posterior(rho=[0.8])
    with linear.model(series[:50]):
        scores = pma.score_holdout(idata, series[50:][::-1], random_seed=0)
        newer = pma.score_holdout(idata, series[55:], observed=series[50:55], random_seed=0)
        with pytest.raises(ValueError, match="has seen"):
            pma.score_holdout(idata, series[49:])
        with pytest.raises(ValueError, match="only 10 are held out"):
            pma.score_holdout(idata, series[50:], 11)
        with pytest.raises(ValueError, match="no draws of `rho`"):
            pma.score_holdout(posterior(other=[0.8]), series[50:])
    assert list(scores.get_index("time")) == list(series.index[50:].tz_localize(None))
    np.testing.assert_allclose(newer["log_score"], scores["log_score"][5:], atol=0.05)
    scores.to_netcdf(tmp_path / "scores.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "scores.nc"), scores)


def test_all_kinds_of_rival_meet_in_one_table(posterior):
    from arch import arch_model

    values = pma.simulate(volatility(0.97), 1400, random_seed=0).to_numpy()[0]
    series = pd.Series(values, pd.bdate_range("2015", periods=1400))
    past, future, idata = series[:1000], series[1000:], posterior(rho=[0.97])
    with model_of(volatility, past) as model:
        scores = pma.score_holdout(idata, future, draws=50, random_seed=0)
        rivals = {"naive": "naive", "scores": scores, "wrong": (posterior(rho=[0.1]), model)}
        rivals["garch"] = arch_model(past, dist="t").fit(disp="off")
        table = pma.compare_forecasts(rivals, future, random_seed=0)
    assert set(table.index[:2]) == {"scores", "garch"}
    assert table.loc["scores", "log_score"] == pytest.approx(scores["log_score"].mean())
    for other, message in [
        (scores.isel(time=slice(1, None)), "different dates"),
        (scores.assign(observed=scores["observed"] / 100), "different values"),
        (scores.assign_coords(horizon=2), "no scores for"),
        ("naive", "`future`"),
    ]:
        with pytest.raises(ValueError, match=message):
            pma.compare_forecasts({"a": scores, "b": other})
