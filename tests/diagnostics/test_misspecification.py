import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import pymc_abcfc as pma


def exact_draws(mean, rng):
    precision = 100 + 1 / 9
    mu = rng.normal(100 * mean / precision, precision**-0.5, (1, 1000))
    return xr.DataTree.from_dict({"posterior": xr.Dataset({"mu": (("chain", "draw"), mu)})})


def test_each_summary_is_placed_among_its_known_law(normal_model):
    idata = exact_draws(1.0, np.random.default_rng(0))
    found = pma.check_fit(idata, model=normal_model(variance=1.2), random_seed=0)
    law, variance = stats.chi2(99, scale=1 / 99), found.summaries.iloc[1]
    assert found.fits
    assert variance["below"] == pytest.approx(law.cdf(1.2), abs=4 * np.sqrt(0.09 * 0.91 / 2000))
    assert variance[["lower", "upper"]].tolist() == pytest.approx(law.interval(0.95), abs=0.04)
    # The mean's squared z is 0, and the two are nearly χ² together.
    expected = stats.chi2(2).sf(stats.norm.ppf(law.cdf(1.2)) ** 2)
    assert found.distance_p_value == pytest.approx(expected, abs=0.1)


def test_too_much_variance_is_named(normal_model, fit):
    model = normal_model(variance=3)
    found = pma.check_fit(fit(model), model=model, random_seed=0)
    assert not found.fits and not found.advice
    assert f"{found.summaries.index[1]} is 3," in repr(found)
    assert (found.acceptance["tolerance"] > found.acceptance["upper"]).all()


def test_prices_are_flagged(fit):
    prices = 100 * np.exp(np.random.default_rng(0).normal(0, 0.01, 500).cumsum())
    with pm.Model() as model:
        process = pma.StochasticVolatility(pm.Uniform("mu", -3, 3), 0.9, pm.Uniform("s", 0.02, 1))
        pma.ProcessSimulator("y", process, observed=prices)
        found = pma.check_fit(fit(model), random_seed=0)
    assert not found.fits and "look like prices" in repr(found)


@pytest.mark.parametrize(("noise", "fits"), [(0.1, True), (0.3, False)])
def test_epsilon_is_the_noise_of_a_deterministic_simulator(fit, noise, fits):
    x = np.linspace(0, 1, 20)
    data = 2 * x + np.random.default_rng(0).normal(0, noise, 20)
    with pm.Model() as model:
        pm.Simulator(
            "y", lambda rng, a, size: a * x, pm.Normal("a", 0, 3), epsilon=0.1, observed=data
        )
        assert pma.check_fit(fit(model, simulations=4000), random_seed=0).fits == fits


def test_a_level_that_cannot_be_reached_is_refused(normal_model):
    with pytest.raises(ValueError, match="can't give a p-value"):
        pma.check_fit(None, simulations=100, model=normal_model())


def test_the_gap_is_that_of_least_squares(ma2_model, fit):
    model = ma2_model(2, scale=3**0.5)
    idata = fit(model)
    gaps = pma.adjustment_gap(idata)
    assert abs(gaps["gap"]).max() > 1
    offsets = (idata.sample_stats["summaries"] - idata.sample_stats["observed_summaries"])[0]
    design = np.column_stack([np.ones(len(offsets)), offsets])
    intercepts = np.linalg.lstsq(design, idata.posterior["theta"].values[0])[0][0]
    np.testing.assert_allclose(
        gaps["adjusted"] - gaps["plain"], intercepts - gaps["plain"], rtol=0.3
    )


def p_values(model, idata, seed):
    found = pma.check_fit(idata, model=model, random_seed=seed)
    return {
        "fit": found.p_value,
        "distance": found.distance_p_value,
        "acceptance": found.acceptance_p_value,
        "gap": pma.adjustment_gap(idata)["p_value"].item(),
    }


@pytest.mark.slow
@pytest.mark.parametrize(("scale", "datasets"), [(1, 100), (3, 40)])
def test_false_alarms_and_power(ma2_model, fit, scale, datasets):
    rows = []
    for seed in range(datasets):
        model = ma2_model(4, steps=200, seed=seed, scale=scale**0.5)
        rows.append(p_values(model, fit(model, seed), seed))
    table = pd.DataFrame(rows)
    alarms = {level: (table <= level).sum() for level in (0.01, 0.05)}
    print(pd.DataFrame(alarms))
    if scale == 1:
        for level, counts in alarms.items():
            assert counts.max() <= stats.binom.ppf(0.999, datasets, level)
    else:
        assert alarms[0.01]["fit"] >= 0.9 * datasets
        assert alarms[0.01]["gap"] > datasets / 2
