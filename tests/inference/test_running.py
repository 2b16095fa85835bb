"""Budgets, workers, seeds and results, in both samplers."""

import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_abcfc as pma
from tests.inference.known_answers import (
    QUIET,
    TOLERANCE_BIAS,
    add_noise,
    assert_follows,
    both_samplers,
    draws_of,
    every_sampler,
    normal_mean,
    normal_posterior,
)


@every_sampler
def test_a_sufficient_summary_recovers_the_closed_form(sample):
    data = np.random.default_rng(0).normal(1.5, 1, 25)
    with normal_mean(data, sum_stat="mean"):
        idata = sample(**QUIET)
    assert_follows(idata, "mu", normal_posterior(data.mean(), 1 / 25), TOLERANCE_BIAS)


@both_samplers
def test_the_results_say_that_the_tolerance_stopped_mattering(sample):
    report = sample(model=normal_mean(), **QUIET).posterior.attrs
    assert report["stop_reason"] == "converged"
    assert report["effective_draws"] >= 1900
    assert report["distinct_draws"] > 1500


@both_samplers
def test_an_unreachable_tolerance_ends_at_the_budget(sample):
    with pytest.warns(UserWarning, match=r"budget ended at tolerance 0\.\d+, short of 1e-09"):
        idata = sample(tolerance=1e-9, simulations=60_000, model=normal_mean(), **QUIET)
    report = idata.posterior.attrs
    assert report["stop_reason"] == "budget"
    assert 30_000 < report["simulations"] <= 60_000
    assert idata.sample_stats["distance"].max() <= report["tolerance"]
    assert_follows(idata, "mu", normal_posterior(), TOLERANCE_BIAS)


@both_samplers
def test_an_unreachable_epsilon_is_reported(sample):
    with pytest.warns(UserWarning, match="kernel raised to the power"):
        idata = sample(simulations=20_000, model=normal_mean(epsilon=1e-7), **QUIET)
    assert idata.posterior.attrs["beta"] < 1


@both_samplers
@pytest.mark.parametrize("budget", [300, 3000])
@pytest.mark.filterwarnings("ignore:The (budget|draws)")
def test_a_small_budget_is_never_exceeded(sample, budget):
    calls = []
    with pm.Model():
        mu = pm.Normal("mu", 0, 2)
        pma.Simulator(
            "y", lambda rng, mu, size: calls.append(mu) or mu + rng.normal(), mu, observed=1.5
        )
        idata = sample(simulations=budget, **QUIET)
    assert len(calls) == idata.posterior.attrs["simulations"] <= budget


@both_samplers
@pytest.mark.filterwarnings("ignore:The (budget|draws)")
def test_a_budget_in_seconds_ends_an_endless_run(sample, monkeypatch):
    clock = [0.0]

    def slow(rng, mu, size):
        clock[0] += 0.001 * size[0]
        return add_noise(rng, mu, size)

    monkeypatch.setattr(
        time, "perf_counter", lambda: clock[0] + 1e-9 * len(clock.append(0) or clock)
    )
    with pm.Model():
        pma.Simulator("y", slow, pm.Normal("mu", 0, 2), vectorized=True, observed=1.5)
        idata = sample(tolerance=0, seconds=60, **QUIET)
    assert 30 < clock[0] <= 60.1
    assert idata.posterior.attrs["stop_reason"] == "budget"


@both_samplers
def test_one_seed_gives_the_same_draws_on_any_workers(sample):
    def uneven(rng, mu, size):
        time.sleep(0.002 * (mu.flat[0] > 0))
        return add_noise(rng, mu, size)

    with pm.Model(), ThreadPoolExecutor(3) as threads, ProcessPoolExecutor(2) as processes:
        pma.Simulator("y", uneven, pm.Normal("mu", 0, 2), vectorized=True, observed=1.5)
        ways = [
            {"executor": processes},
            {"cores": 1},
            {"cores": 2},
            {"cores": 3},
            {"executor": threads},
        ]
        first, *others = (sample(simulations=100_000, **QUIET | way) for way in ways)
        another_seed = sample(simulations=100_000, **QUIET | {"random_seed": 2})
    for other in others:
        np.testing.assert_array_equal(draws_of(first, "mu"), draws_of(other, "mu"))
    assert not np.isin(draws_of(first, "mu"), draws_of(another_seed, "mu")).any()
    assert not np.isin(*first.posterior["mu"].values).any()
    assert_follows(first, "mu", normal_posterior(), TOLERANCE_BIAS)


@every_sampler
def test_two_modes_keep_their_shares(sample):
    with pm.Model():
        mu = pm.Normal("mu", 0.5, 2)
        pma.Simulator(
            "y",
            lambda rng, mu, size: mu**2 + 0.3 * rng.normal(size=size),
            mu,
            vectorized=True,
            observed=9.0,
        )
        idata = sample(**QUIET)
    mu = draws_of(idata, "mu")
    left, right = stats.norm.pdf([-3, 3], 0.5, 2)
    assert_follows(idata, 1.0 * (mu > 0), stats.bernoulli(right / (left + right)))
    assert_follows(idata, np.abs(mu), stats.norm(2.997, 0.05), TOLERANCE_BIAS)


@both_samplers
def test_results_save_reload_and_summarise(sample, tmp_path):
    idata = sample(500, chains=3, model=normal_mean(), **QUIET | {"progressbar": True})
    idata.to_netcdf(tmp_path / "fit.nc")
    loaded = az.from_netcdf(tmp_path / "fit.nc")
    assert type(loaded) is type(idata)
    assert loaded.posterior["mu"].shape == (3, 500)
    assert loaded.posterior.attrs["stop_reason"] == "converged"
    summary = az.summary(loaded, round_to="none")
    assert summary["r_hat"].item() < 1.02
    assert summary["ess_bulk"].item() > 900


def test_smc_beats_rejection_where_the_prior_is_vague():
    with pm.Model():
        pma.Simulator(
            "y", add_noise, pm.Normal("mu", 0, 1000, shape=3), vectorized=True, observed=[1.0, 2, 3]
        )
        idata = pma.sample_smc_abc(**QUIET)
        with pytest.warns(UserWarning, match="still widens"):
            pma.sample_rejection_abc(simulations=100_000, **QUIET)
    assert_follows(idata, draws_of(idata, "mu")[:, 2], stats.norm(3, 1), TOLERANCE_BIAS)


def test_a_warm_start_keeps_the_target_and_saves_simulations():
    with pm.Model():
        data = pm.Data("data", [0.0, 0.0])
        pma.Simulator(
            "y", add_noise, pm.Normal("mu", 0, 1e4, shape=2), vectorized=True, observed=data
        )
        cold = warm = pma.sample_smc_abc(**QUIET)
        for day in range(1, 21):
            pm.set_data({"data": [day / 2, 0.0]})
            budget = cold.posterior.attrs["simulations"] / 5
            warm = pma.sample_smc_abc(
                200, start=warm, simulations=budget, **QUIET | {"random_seed": day}
            )
    assert_follows(warm, draws_of(warm, "mu")[:, 0], stats.norm(10, 1), TOLERANCE_BIAS)


def test_a_start_far_from_the_posterior_does_not_bias_it():
    elsewhere = pma.sample_smc_abc(model=normal_mean(np.full(20, -4.0), sum_stat="mean"), **QUIET)
    idata = pma.sample_smc_abc(start=elsewhere, model=normal_mean(), **QUIET)
    assert_follows(idata, "mu", normal_posterior(), TOLERANCE_BIAS)


def test_a_quantile_keeps_that_share():
    idata = pma.sample_rejection_abc(
        quantile=0.02, simulations=100_000, model=normal_mean(), **QUIET
    )
    assert idata.posterior["mu"].shape == (2, 1000)
    kept = idata.sample_stats["summaries"].to_numpy()
    assert np.diff(stats.norm.cdf([kept.min(), kept.max()], 0, 5**0.5)) == pytest.approx(
        0.02, rel=0.12
    )


def test_set_data_with_a_longer_series_is_followed():
    with normal_mean(np.zeros(4), sum_stat="mean"):
        pm.set_data({"data": np.ones(16)})
        idata = pma.sample_smc_abc(**QUIET)
    assert_follows(idata, "mu", normal_posterior(1, 1 / 16), TOLERANCE_BIAS)


@both_samplers
@pytest.mark.parametrize(
    "option",
    [
        {"draws": 0},
        {"chains": 1.5},
        {"simulations": -1},
        {"seconds": 0},
        {"tolerance": -1},
        {"kernel": "box"},
        {"cores": 0},
    ],
)
def test_a_bad_option_is_named(sample, option):
    with pytest.raises(ValueError, match=f"`{next(iter(option))}` is"):
        sample(model=normal_mean(), **QUIET | option)


@pytest.mark.slow
def test_errors_over_many_runs_are_those_of_the_effective_size():
    model, exact = normal_mean(epsilon=0.1), normal_posterior(1.5, 1.01)
    fits = [pma.sample_smc_abc(model=model, **QUIET | {"random_seed": seed}) for seed in range(200)]
    draws = np.array([draws_of(fit, "mu") for fit in fits])
    assert draws.mean() == pytest.approx(exact.mean(), abs=4 * exact.std() / (200 * 1000) ** 0.5)
    assert draws.std() == pytest.approx(exact.std(), rel=4 / (400 * 1000) ** 0.5)
    assert exact.var() / draws.mean(axis=1).var() > 1000
