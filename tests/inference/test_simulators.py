"""Simulators that fail, misbehave or can't be compared with the data."""

import os
import random
import time

import numba
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_abcfc as pma
from pymc_abcfc.inference import workers
from tests.inference.known_answers import (
    QUIET,
    assert_follows,
    both_samplers,
    draws_of,
    every_sampler,
    normal_posterior,
)

SHARED_GENERATOR = np.random.default_rng(3)


def model_of(function, simulator=pm.Simulator, observed=(1.5,), **options):
    with pm.Model() as model:
        simulator("y", function, pm.Normal("mu", 0, 2), observed=np.array(observed), **options)
    return model


@every_sampler
def test_failed_simulations_are_rejected_and_counted(sample, caplog):
    def simulator(rng, mu, size):
        return np.where(mu < 1, np.where(mu < 0, np.nan, np.inf), mu + rng.normal(size=size))

    with model_of(simulator, pma.Simulator, vectorized=True, epsilon=0.1):
        idata = sample(**QUIET)
    whole = normal_posterior(1.5, 1.01)
    assert_follows(
        idata, "mu", stats.truncnorm((1 - whole.mean()) / whole.std(), np.inf, *whole.args)
    )
    assert "simulations gave NaN or infinity" in caplog.text
    if sample is pma.sample_rejection_abc:
        report = idata.posterior.attrs
        share = report["failed_simulations"] / report["simulations"]
        assert share == pytest.approx(stats.norm.cdf(0.5), abs=2 / report["simulations"] ** 0.5)


@every_sampler
@pytest.mark.parametrize(
    ("simulator", "error", "message"),
    [
        (lambda rng, mu, size: np.full(size, np.nan), ValueError, "`y`.*gave NaN"),
        (lambda rng, mu, size: np.zeros(3), RuntimeError, r"`y`.*shape \(3,\) where \(2,\)"),
        (lambda rng, mu, size: mu, RuntimeError, r"`y`.*shape \(1,\) where \(2,\)"),
    ],
)
def test_useless_output_is_refused(sample, simulator, error, message):
    with model_of(simulator, observed=[1.0, 2.0]), pytest.raises(error, match=message):
        sample(**QUIET)


def fails_above_three(rng, mu, size):
    if np.max(np.asarray(mu).reshape(-1)) > 3:
        raise ZeroDivisionError("too large")
    return mu + rng.normal(0, 1, size)


@pytest.mark.parametrize("kind", ["plain", "vectorized", "numba"])
def test_an_exception_names_the_parameter_values(kind):
    function = numba.njit(fails_above_three) if kind == "numba" else fails_above_three
    model = model_of(function, pma.Simulator, vectorized=kind == "vectorized")
    with pytest.raises(RuntimeError, match=r"`y`, at mu=[3-9]\.\d+, raised ZeroDivisionError"):
        pma.sample_smc_abc(model=model, **QUIET | {"cores": 2})


@both_samplers
def test_changing_arguments_and_reusing_a_buffer_do_no_harm(sample):
    buffer = np.empty(1)

    def untidy(rng, mu, size):
        buffer[:] = mu + rng.normal(size=size)
        mu += 100
        return buffer

    clean, dirty = (
        draws_of(sample(200, model=model_of(function), **QUIET), "mu")
        for function in (lambda rng, mu, size: mu + rng.normal(size=size), untidy)
    )
    np.testing.assert_array_equal(clean, dirty)


@pytest.mark.parametrize(
    "simulator",
    [
        lambda rng, mu, size: np.random.normal(size=size),  # noqa: NPY002
        lambda rng, mu, size: [random.gauss()],
        lambda rng, mu, size: SHARED_GENERATOR.normal(size=size),
    ],
    ids=["numpy", "random", "generator"],
)
def test_global_generators_never_repeat_across_workers(simulator):
    def states():
        return (
            np.random.get_bit_generator().state["state"]["key"].tolist(),
            random.getstate(),
            SHARED_GENERATOR.bit_generator.state,
        )

    model = model_of(simulator)
    before = states()
    one, two = (
        pma.simulate_table(1000, model=model, **QUIET | {"cores": n}).summaries for n in (1, 2)
    )
    assert len(np.unique(two)) == 1000
    np.testing.assert_array_equal(one, two)
    assert states() == before


@pytest.mark.parametrize(
    "method", [workers.START_METHOD, pytest.param("spawn", marks=pytest.mark.slow)]
)
def test_a_closure_runs_on_every_core(method, monkeypatch):

    monkeypatch.setattr(workers, "START_METHOD", method)
    pause = 0.0002 if method == "fork" else 0.01
    model = model_of(
        lambda rng, mu, size: time.sleep(pause) or [os.getpid()], sum_stat=lambda y: float(y[0])
    )
    table = pma.simulate_table(1000, model=model, **QUIET | {"cores": 2})
    assert len(set(np.unique(table.summaries)) - {os.getpid()}) == 2


@every_sampler
@pytest.mark.parametrize("tolerance", [0, None])
def test_a_sufficient_count_gives_the_exact_posterior(sample, tolerance):
    with pm.Model():
        p = pm.Beta("p", 2, 2)
        pma.Simulator(
            "y", lambda rng, p, size: rng.binomial(12, p, size), p, vectorized=True, observed=3
        )
        idata = sample(tolerance=tolerance, **QUIET)
    assert_follows(idata, "p", stats.beta(5, 11))


@every_sampler
def test_epsilon_on_a_deterministic_simulator_is_noise(sample):
    data = np.linspace(0, 3, 40)
    with model_of(lambda rng, mu, size: np.full(size, mu), observed=data, epsilon=4):
        idata = sample(**QUIET)
    assert_follows(idata, "mu", normal_posterior(1.5, 16 / 40))


@pytest.mark.filterwarnings("ignore:The (budget|draws)")
@pytest.mark.parametrize("seed", range(4))
def test_a_deterministic_fit_that_runs_into_rounding_keeps_its_solutions(seed):
    with pm.Model():
        pma.Simulator(
            "y",
            lambda rng, x, size: x ** np.array([1, 2]),
            pm.Normal("x", shape=2),
            sum_stat="identity",
            vectorized=True,
            observed=[1.0, 1.0],
        )
        options = QUIET | {"random_seed": seed, "chains": 1, "simulations": 100_000}
        draws = pma.sample_smc_abc(400, **options).posterior["x"]
    np.testing.assert_allclose(abs(draws), 1, atol=1e-3)


@every_sampler
@pytest.mark.parametrize("simulator", [pm.Simulator, pma.Simulator])
def test_comparing_independent_draws_one_by_one_is_refused(sample, simulator):
    with pm.Model():
        mu, sigma = pm.Normal("mu", 0, 5), pm.HalfNormal("sigma", 1)
        data = np.random.default_rng(0).normal(0, 2, 1000)
        simulator(
            "y",
            lambda rng, a, b, size: rng.normal(a, b, size),
            mu,
            sigma,
            sum_stat="identity",
            observed=data,
        )
        with pytest.raises(ValueError, match=r"`y` compares 1000 values.*sum_stat"):
            sample(**QUIET)


def test_far_tails_of_the_prior_never_reach_the_simulator():
    def simulator(rng, mu, size):
        assert np.abs(mu).max() < 14
        return mu + 3 * rng.normal(size=size)

    model = model_of(simulator, pma.Simulator, vectorized=True, epsilon=0.05)
    assert_follows(pma.sample_smc_abc(model=model, **QUIET), "mu", normal_posterior(1.5, 9))


def test_data_far_in_the_tail_of_the_prior():
    model = model_of(lambda rng, mu, size: mu, observed=[20.0], epsilon=1)
    assert_follows(pma.sample_smc_abc(model=model, **QUIET), "mu", normal_posterior(20))
