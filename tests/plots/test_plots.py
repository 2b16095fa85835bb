import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pymc_abcfc as pma
from pymc_abcfc._bridge.inference_data import groups_of, to_results

PROCESS = pma.StochasticVolatility(mu=0.0, rho=0.9, sigma=0.4)


@pytest.fixture(autouse=True)
def figures():
    plt.switch_backend("Agg")
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


@pytest.fixture(scope="module")
def returns():
    values = pma.simulate(PROCESS, 400, random_seed=0).to_numpy()[0]
    return pd.Series(values, pd.bdate_range("2020-01-01", periods=400, tz="Europe/Paris"))


@pytest.fixture(scope="module")
def model(returns):
    with pm.Model() as model:
        process = pma.StochasticVolatility(pm.Uniform("mu", -3, 3), 0.9, pm.Uniform("sigma", 0, 1))
        pma.ProcessSimulator("y", process, pma.AuxiliaryScore("garch"), observed=returns[:300])
    return model


@pytest.fixture(scope="module")
def idata(model):
    return pma.sample_smc_abc(300, model=model, random_seed=0, progressbar=False)


@pytest.fixture(scope="module")
def scores(model, idata, returns):
    return pma.score_holdout(idata, returns[300:], [1, 5], draws=50, model=model, random_seed=0)


def lines(ax):
    return {line.get_label(): line for line in ax.lines}


def test_posteriors_of_different_sizes_share_panels(idata):
    fewer = to_results({"posterior": groups_of(idata)["posterior"].isel(draw=slice(100))})
    pma.plot_posteriors({"all": idata, "fewer": fewer})
    drawn = [ax for ax in plt.gcf().axes if ax.lines]
    assert [ax.get_title() for ax in drawn] == ["mu", "sigma"]
    for ax in drawn:
        assert sum(len(line.get_xdata()) > 10 for line in ax.lines) == 2
        x, density = ax.lines[0].get_data()
        mean = idata.posterior[ax.get_title()].mean().item()
        assert np.average(x, weights=density) == pytest.approx(mean, abs=0.02)


@pytest.mark.parametrize("steps", [1, 20])
def test_the_fan_lies_on_the_dates_that_follow(model, idata, returns, steps):
    forecast = pma.sample_approximate_predictive(idata, steps, model=model, random_seed=0)
    ax = plt.subplots()[1]
    assert pma.plot_forecast(forecast, returns[300:], ax=ax) is ax
    median, outcome = lines(ax)["median"], lines(ax)["outcome"]
    np.testing.assert_array_equal(median.get_xdata(), forecast.predictions["time"])
    np.testing.assert_array_equal(outcome.get_xdata(), forecast.predictions["time"])
    np.testing.assert_array_equal(outcome.get_ydata(), returns[300 : 300 + steps])
    heights = np.vstack([path.vertices for path in ax.collections[0].get_paths()])[:, 1]
    assert heights.max() == pytest.approx(
        np.quantile(forecast.predictions["y"], 0.975, (0, 1)).max()
    )


def test_the_fan_counts_steps_where_the_calendar_is_unknown(model, idata, returns):
    uneven = returns.iloc[np.sort(np.random.default_rng(0).choice(400, 200, replace=False))]
    uneven.index += pd.to_timedelta(np.arange(200), "min")
    forecast = pma.sample_approximate_predictive(
        idata, 3, observed=uneven, model=model, random_seed=0
    )
    ax = pma.plot_forecast(forecast)
    assert lines(ax)["observed"].get_xdata()[-1] == 0
    assert lines(ax)["median"].get_xdata().tolist() == [1, 2, 3]
    future = pd.Series([0.1, 0.2, 0.3], pd.to_datetime(["2022-01-03", "2022-01-04", "2022-01-07"]))
    median = lines(pma.plot_forecast(forecast, future))["median"]
    np.testing.assert_array_equal(median.get_xdata(), future.index)


def test_densities_take_the_chosen_horizon(model, idata):
    density = pma.predictive_density(idata, np.linspace(-4, 4), [1, 9], model=model, random_seed=0)
    ax = pma.plot_predictive_densities({"abc": density}, horizon=9)
    np.testing.assert_array_equal(lines(ax)["abc"].get_ydata(), density["density"][1])
    with pytest.raises(ValueError, match=r"`horizon` is 2.*\[1, 9\]"):
        pma.plot_predictive_densities(density, horizon=2)


def test_volatility_is_a_standard_deviation(returns):
    filtered = pma.particle_filter(PROCESS, returns, 256, paths=10, random_seed=0)
    ax = pma.plot_volatility(filtered, returns)
    np.testing.assert_allclose(lines(ax)["filtered"].get_ydata() ** 2, np.exp(filtered["h"]))


def test_pit_leaves_its_band_only_if_miscalibrated(scores):
    ax = pma.plot_pit({"right": scores, "biased": scores.assign(pit=scores["pit"] ** 2)})
    reach = ax.patches[0].get_height() / 2
    assert abs(lines(ax)["right"].get_ydata()).max() < reach < lines(ax)["biased"].get_ydata().max()


def test_score_differences_add_up(scores):
    better = scores.assign(crps=scores["crps"] + 0.1)
    ax = pma.plot_score_differences({"base": scores, "better": better}, score="crps", horizon=5)
    np.testing.assert_allclose(lines(ax)["better"].get_ydata(), 0.1 * np.arange(1, 97))
    with pytest.raises(ValueError, match="different dates"):
        pma.plot_score_differences({"base": scores, "short": scores.isel(time=slice(50))})


def test_progress_and_path_end_at_the_fit(idata):
    spent, tolerance = pma.plot_smc_progress(idata)[0].lines[0].get_data()
    attrs = idata.posterior.attrs
    assert (spent[-1], tolerance[-1]) == (attrs["simulations"], attrs["tolerance"])
    axes = pma.plot_tolerance_path(pma.tolerance_path(idata), ["sigma"])
    assert axes[1, 0].lines[0].get_ydata()[0] == pytest.approx(
        idata.posterior["sigma"].std().item()
    )
    with pytest.raises(ValueError, match="needs 1 × 3"):
        pma.plot_smc_progress(idata, ax=axes)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_checks_are_drawn_from_their_own_numbers(model, idata):
    with model:
        fit = pma.check_fit(idata, random_seed=0)
        identification = pma.check_identification(idata=idata, replicates=50, random_seed=0)
        table = pma.simulate_table(5000, random_seed=0, progressbar=False)
        calibration = pma.check_calibration(table, random_seed=0)
    assert [x.get_text() for x in pma.plot_fit(fit).get_yticklabels()] == list(fit.summaries.index)
    curve = lines(pma.plot_acceptance(fit))["observed data"]
    np.testing.assert_array_equal(curve.get_xdata(), fit.acceptance["tolerance"])
    curve = pma.plot_binding(identification)[2, 1].lines[0]
    np.testing.assert_array_equal(curve.get_ydata(), identification.binding["mean"][1, :, 2])
    curve = lines(pma.plot_calibration(calibration))["mu"]
    assert curve.get_ydata()[90] == calibration.coverage.loc["mu", "90%"]


@pytest.mark.slow
def test_importing_loads_no_more_of_matplotlib_or_arch_than_pymc_does():
    code = (
        "import sys, pymc; before = set(sys.modules); import pymc_abcfc;"
        "print([x for x in set(sys.modules) - before if x.split('.')[0] in ('matplotlib', 'arch')])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
