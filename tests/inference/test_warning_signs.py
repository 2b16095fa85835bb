import logging
import warnings

import numpy as np
import pymc as pm
import pytest

import pymc_abcfc as pma


def normal_model(steps, prior_sd=1.0, scale=1.0, seed=0):
    data = np.random.default_rng(seed).normal(0.5, scale, steps)
    with pm.Model() as model:
        process = pma.MA(0.0, mean=pm.Normal("mu", 0, prior_sd))
        pma.ProcessSimulator("y", process, pma.Moments(2), observed=data)
    return model


def reject(model, **options):
    return pma.sample_rejection_abc(model=model, random_seed=0, progressbar=False, **options)


@pytest.fixture(scope="module")
def two_parameters():
    data = np.random.default_rng(0).normal(size=100)
    with pm.Model() as model:
        process = pma.MA(0.0, pm.Uniform("sigma", 0.5, 2), pm.Normal("mu"))
        pma.ProcessSimulator("y", process, pma.Moments(2), observed=data)
    return model


@pytest.mark.parametrize(
    ("simulations", "draws", "set_by"),
    [(400_000, 434, "rate"), (100_000, 250, "budget"), (1_000_000, 1000, "rate")],
)
def test_the_default_quantile_follows_the_rate(two_parameters, simulations, draws, set_by, caplog):
    with caplog.at_level(logging.INFO, "pymc.abcfc"):
        posterior = reject(two_parameters, simulations=simulations).posterior
    assert posterior.attrs["rate_quantile"] == pytest.approx(0.01 / np.log(100))
    assert posterior.attrs["quantile"] == pytest.approx(2 * draws / simulations, rel=0.01)
    assert (posterior.sizes["draw"], posterior.attrs["quantile_set_by"]) == (draws, set_by)
    assert ("The budget set the quantile" in caplog.text) == (set_by == "budget")


@pytest.mark.parametrize("options", [{"quantile": 0.01}, {"tolerance": 0.5}])
def test_a_posterior_that_is_five_times_too_wide_is_not_silent(options):
    with pm.Model() as model:
        process = pma.MA(0.0, mean=pm.Normal("mu", 0, 70))
        data = np.random.default_rng(0).normal(size=100)
        pma.ProcessSimulator("y", process, pma.Moments(1), observed=data)
    with pytest.warns(UserWarning, match="still widens"):
        idata = reject(model, simulations=50_000, **options)
    assert idata.posterior["mu"].std() > 4.5 * 0.1


@pytest.mark.filterwarnings("ignore:The (budget|draws)")
@pytest.mark.parametrize("sample", [pma.sample_smc_abc, pma.sample_rejection_abc])
@pytest.mark.parametrize("sum_stat", ["auto", pma.AuxiliaryScore("garch")], ids=["auto", "score"])
def test_prices_are_flagged_by_the_samplers(sample, sum_stat):
    prices = 100 * np.exp(np.random.default_rng(0).normal(0, 0.01, 200).cumsum())
    with pm.Model():
        process = pma.StochasticVolatility(pm.Uniform("mu", -3, 3), 0.9, pm.Uniform("s", 0.02, 1))
        pma.ProcessSimulator("y", process, sum_stat, observed=prices)
        with pytest.warns(UserWarning, match="look like prices"):
            sample(simulations=20_000, random_seed=0, progressbar=False)


@pytest.mark.filterwarnings("ignore:The budget")
def test_too_much_variance_is_flagged():
    with pytest.warns(UserWarning, match="No accepted simulation comes near.*variance"):
        reject(normal_model(100, scale=3**0.5), simulations=20_000)


@pytest.mark.parametrize("datasets", [5, pytest.param(100, marks=pytest.mark.slow)])
def test_a_correct_model_gets_no_warning(datasets):
    alarms = 0
    for seed in range(datasets):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            pma.sample_smc_abc(
                200,
                model=normal_model(100, seed=seed),
                random_seed=seed,
                progressbar=False,
                simulations=50_000,
            )
        alarms += any("No accepted" in str(warning.message) for warning in caught)
    print(alarms)
    assert alarms <= datasets // 100


@pytest.mark.parametrize("walks", [True, False])
def test_prices_are_fine_for_a_model_of_prices(walks):
    def simulate(rng, scale, size):
        shocks = rng.normal(0, scale, size)
        return 100 + (shocks.cumsum() if walks else shocks)

    prices = 100 + np.random.default_rng(0).normal(size=200).cumsum()
    with pm.Model() as model, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        scale = pm.Uniform("scale", 0.1, 9)
        pm.Simulator("y", simulate, scale, sum_stat=np.std, observed=prices)
        reject(model, draws=50, chains=1, cores=1)
    assert any("look like prices" in str(warning.message) for warning in caught) != walks
