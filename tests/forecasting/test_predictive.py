import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from scipy import signal

import pymc_abcfc as pma
from pymc_abcfc._bridge.seeds import seed_sequence
from pymc_abcfc.forecasting.pilot import plan_filter


def forecast(idata, steps=3, name="y", **options):
    options = {"random_seed": 0, "draws": 4000} | options
    return pma.sample_approximate_predictive(idata, steps, **options).predictions[name]


def assert_normal(draws, means, sds):
    """Within four standard errors, in mean and in spread."""
    draws = draws.stack(sample=("chain", "draw"))
    error = 4 * np.max(sds) / np.sqrt(draws.sizes["sample"])
    np.testing.assert_allclose(draws.mean("sample"), means, atol=error)
    np.testing.assert_allclose(draws.std("sample"), sds, atol=error / np.sqrt(2))


def test_paths_match_the_kalman_forecast_of_each_draw(linear, posterior):
    values, rhos = np.append(np.nan, linear.data(500)), np.repeat([0.95, -0.5], 2000)
    values[-3:] = 4, np.nan, 5
    with linear.model(values):
        result = pma.sample_approximate_predictive(posterior(rho=rhos), 3, random_seed=0)
    draws, states = result.predictions["y"], result.predictions["x"]
    assert draws.dims == ("chain", "draw", "time")
    assert list(draws["time"]) == [501, 502, 503]
    for half, rho in [(slice(2000), 0.95), (slice(2000, None), -0.5)]:
        assert_normal(draws.isel(draw=half), *linear.kalman(values, rho, 3))
    assert_normal(draws - states, [0] * 3, [1] * 3)


def test_newer_data_move_the_origin(linear, posterior):
    series = pd.Series(linear.data(60), pd.date_range("2020-01", periods=60, freq="MS"))
    idata = posterior(rho=[0.8] * 1000)
    with pm.Model(coords={"month": series.index[:50]}) as model:
        data = pm.Data("data", series[:50], dims="month")
        process = linear.process(rho=pm.Uniform("rho", -1, 1))
        pma.ProcessSimulator("y", process, sum_stat=pma.Moments(1), observed=data)
        whole, new = (forecast(idata, observed=x) for x in (series, series[50:]))
        pm.set_data({"data": series.to_numpy()}, coords={"month": series.index})
    xr.testing.assert_equal(whole, new)
    xr.testing.assert_equal(whole, forecast(idata, model=model, cores=1))
    assert list(whole.get_index("time").strftime("%Y-%m")) == ["2025-01", "2025-02", "2025-03"]
    assert_normal(whole, *linear.kalman(series, 0.8, 3))


def test_results_go_through_netcdf(linear, tmp_path):
    with linear.model(linear.data(100)):
        idata = pma.sample_smc_abc(200, simulations=50_000, random_seed=0, progressbar=False)
        idata.to_netcdf(tmp_path / "fit.nc")
        result = pma.sample_approximate_predictive(
            az.from_netcdf(tmp_path / "fit.nc"), 2, random_seed=0
        )
        xr.testing.assert_equal(result.predictions["y"], forecast(idata, 2, draws=None))
    assert type(result) is type(idata)
    assert result.predictions["y"].shape == (2, 200, 2)
    result.to_netcdf(tmp_path / "forecast.nc")
    table = pma.forecast_table(az.from_netcdf(tmp_path / "forecast.nc"))
    np.testing.assert_allclose(table["mean"], result.predictions["y"].mean(["chain", "draw"]))


class Regression(pma.Process):
    effects: pma.Parameter
    x: pma.Covariate

    def observation(self, state):
        return pm.Normal.dist((self.effects * self.x).sum(), 1e-3)


@pytest.mark.parametrize("holidays", [[], [7]])
def test_covariates_are_read_at_the_step_that_is_forecast(posterior, holidays):
    dates = pd.bdate_range("2024", periods=30).delete(holidays)[:25]
    x = pd.DataFrame({"a": np.arange(25.0), "b": np.arange(25.0) ** 2}, dates)
    y, idata = x @ [1, 2], posterior(effects=[[1, 2]])

    def model_with(known):
        with pm.Model() as model:
            process = Regression(pm.Normal("effects", shape=2), known)
            pma.ProcessSimulator("y", process, sum_stat=pma.Moments(1), observed=y[:20])
        return model

    with model_with(x):
        np.testing.assert_allclose(forecast(idata, draws=1)[0, 0], y[20:23], atol=0.01)
    with model_with(x[:20]):
        for later in (x[20:], x[["b", "a"]], x[20:23].to_numpy(), x[:23].to_numpy()):
            found = forecast(idata, draws=1, covariates={"x": later})
            np.testing.assert_allclose(found[0, 0], y[20:23], atol=0.01)
        found = forecast(idata, 2, draws=1, observed=y[20:22], covariates={"x": x[20:]})
        np.testing.assert_allclose(found[0, 0], y[22:24], atol=0.01)
        backwards = {"x": x[20:][::-1].to_numpy()}
        scores = pma.score_holdout(idata, y[20:][::-1], [1, 2], covariates=backwards)
        assert np.nanmax(np.abs(scores["pit"] - 0.5)) < 1e-4
        with pytest.raises(ValueError, match="Covariate `x`"):
            forecast(idata)
        with pytest.raises(ValueError, match="2 rows, but 3 steps"):
            forecast(idata, covariates={"x": x[20:22].to_numpy()})


class Clock(pma.Process):
    """A noisy state that forgets at once, beside a count of the days that never does."""

    period: pma.Parameter

    def initial(self):
        return {"day": 0.0, "noise": pm.Normal.dist()}

    def transition(self, state, previous):
        day = pt.switch(state["day"] + 1.5 > self.period, 0, state["day"] + 1)
        return {"day": day, "noise": pm.Normal.dist()}

    def observation(self, state):
        return pm.Normal.dist(state["noise"], 1)


class Sharp(pma.Process):
    sigma: pma.Parameter

    def initial(self):
        return {"x": pm.Normal.dist()}

    def transition(self, state, previous):
        return {"x": pm.Normal.dist()}

    def observation(self, state):
        return pm.Normal.dist(state["x"], self.sigma)


def plan_for(process, values):
    parameters = {name: np.array([x.data]) for name, x in process.parameters.items()}
    options = {"draws": 1, "particles": None, "seed": seed_sequence(0), "cores": 1}
    return plan_filter(
        process.equations, parameters, values[:, None], {}, reads_on=False, **options
    )


def test_the_filter_starts_late_only_where_it_forgets(linear):
    values = np.random.default_rng(0).normal(size=1024)
    assert plan_for(linear.process(0.8), values).memory <= 128
    assert plan_for(Clock(4), values).memory is None


def test_a_sharp_measurement_gets_more_particles():
    values = np.random.default_rng(0).normal(size=200)
    assert plan_for(Sharp(0.05), values).particles >= 4 * plan_for(Sharp(1), values).particles


def autoregression(rng, rho, size):
    return signal.lfilter([1], [1, -np.ravel(rho)[0]], rng.normal(size=size))


def last_value(values):
    return values[-1]


@pytest.fixture(params=[pm.Simulator, pma.Simulator], ids=["pm", "pma"])
def black_box(request):
    values = np.append(autoregression(np.random.default_rng(0), 0.8, 29), 1.5)
    with pm.Model(coords={"day": pd.date_range("2024-01-01", periods=30)}) as model:
        rho = pm.Uniform("rho", -1, 1)
        request.param("y", autoregression, rho, sum_stat=last_value, observed=values, dims="day")
    return model


def test_a_black_box_forecasts_in_three_ways(black_box, posterior):
    def predict(rng, rho, observed, steps):
        shocks = np.append(observed[-1], rng.normal(size=steps))
        return signal.lfilter([1], [1, -np.ravel(rho)[0]], shocks)[1:]

    idata, powers = posterior(rho=[0.8]), 0.8 ** np.arange(1, 4)
    # The last value is all that matters here, so even the summaries alone are enough.
    for method in (
        {"process": pma.ARMA(phi=black_box["rho"])},
        {"predict": predict},
        {"joint": True},
    ):
        draws = forecast(idata, model=black_box, draws=500, **method)
        assert list(draws.get_index("time").day) == [31, 1, 2]
        assert_normal(draws, 1.5 * powers, np.sqrt((1 - powers**2) / 0.36))


def test_predict_gets_parameters_in_their_own_shapes(posterior):
    with pm.Model():
        priors = pm.Normal("a"), pm.Normal("b", shape=2)
        pma.Simulator(
            "y", lambda rng, a, b, size: rng.normal(a, 1, size), *priors, observed=[1.0, 2, 3]
        )
        idata = posterior(a=[1], b=[[2, 3]])
        draws = forecast(idata, draws=1, predict=lambda rng, a, b, y, steps: [a, b[1], y[1]])
        np.testing.assert_array_equal(draws[0, 0], [1, 3, 2])
        with pytest.raises(RuntimeError, match=r"`predict`, at \[1.0, \[2.0, 3.0\]\], raised"):
            forecast(idata, predict=lambda *_: 1 / 0)


def test_a_black_box_needs_one_way_to_forecast(black_box, posterior):
    idata = posterior(rho=[0.8])
    for options, message in [
        ({}, "`process=`.*`predict=`.*`joint=True`"),
        ({"joint": True, "predict": print}, "only one"),
        ({"joint": True, "observed": [1, 2]}, "can't start from"),
        ({"predict": lambda *_: np.full(3, np.nan)}, "NaN"),
        ({"joint": True, "steps": 0}, "`steps`"),
    ]:
        with pytest.raises(ValueError, match=message):
            forecast(idata, model=black_box, draws=5, **options)
