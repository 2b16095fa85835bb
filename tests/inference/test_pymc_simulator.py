"""Unchanged `pm.Simulator` models keep the target that PyMC gives them."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest

import pymc_abcfc as pma
from pymc_abcfc.inference.problem import read_problem
from tests.inference.known_answers import (
    QUIET,
    TOLERANCE_BIAS,
    add_noise,
    assert_follows,
    both_samplers,
    draws_of,
    every_sampler,
    normal_posterior,
)

PATTERN = np.random.default_rng(0).normal(size=(4, 3))


def quartiles(data):
    return np.quantile(np.asarray(data, dtype=float), [0.25, 0.75])


def cauchy(epsilon, observed, simulated):
    return -np.log1p(np.asarray((observed - simulated) / epsilon, dtype=float) ** 2)


@pytest.mark.parametrize("pattern", [PATTERN[0], PATTERN], ids=["vector", "matrix"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"distance": "laplace", "sum_stat": "sort", "epsilon": [0.5, 1.0, 2.0]},
        {"sum_stat": "mean", "epsilon": 0.3},
        {"sum_stat": "median"},
        {"sum_stat": quartiles, "distance": cauchy, "epsilon": [1.0, 2.0]},
        {
            "sum_stat": lambda y: pt.stack([y.max(), y.std()]),
            "distance": lambda e, a, b: -((a - b) ** 4) / e,
        },
    ],
    ids=["default", "sort", "mean", "median", "numpy", "pytensor"],
)
def test_the_kernel_is_pymcs_own_logp(pattern, options):
    with pm.Model() as model:
        a = pm.Normal("a")
        y = pm.Simulator(
            "y", lambda rng, a, size: a * pattern + a**2, a, observed=pattern, **options
        )
    problem = read_problem(model)
    position = np.array([[-0.7], [0.4]])
    summaries = problem.simulate(
        position, problem.space.parameters(position), np.random.default_rng()
    )
    logp = model.compile_logp([y], mode="FAST_COMPILE")
    np.testing.assert_allclose(
        problem.log_kernel(summaries, None), [logp({"a": a}) for (a,) in position], rtol=1e-6
    )


@pytest.mark.parametrize(
    "layout",
    [
        {"observed": 1.0},
        {"observed": np.ones((4, 2))},
        {"observed": np.ones((4, 2)), "signature": "(),(k)->(k)"},
    ],
)
def test_the_function_gets_the_arguments_that_pymc_gives_it(layout):
    calls = []

    def simulator(rng, a, b, size):
        calls.append((type(a), a.shape, b.shape, None if size is None else tuple(size)))
        return np.ones(np.shape(layout["observed"]))

    with pm.Model() as model:
        b = pm.Normal("b", shape=np.shape(layout["observed"])[1:])
        y = pm.Simulator("y", simulator, pm.Normal("a"), b, **layout)
    pm.draw(y, mode="FAST_COMPILE")
    pma.simulate_table(1, model=model, **QUIET)
    assert len(calls) == 2
    assert calls[0][1:] == calls[1][1:]
    assert calls[1][0] is np.ndarray


@every_sampler
def test_two_simulators_beside_an_ordinary_likelihood(sample):
    with pm.Model():
        mu = pm.Normal("mu", 0, 2)
        pm.Simulator("first", add_noise, mu, observed=[0.5])
        pm.Simulator("second", add_noise, mu, observed=[1.0])
        pm.Normal("third", mu, 2**0.5, observed=3.0)
        idata = sample(**QUIET)
    assert_follows(idata, "mu", normal_posterior(1.5, 2 / 3))


@both_samplers
def test_one_simulator_with_epsilon_and_one_without(sample):
    with pm.Model():
        mu = pm.Normal("mu", 0, 2)
        pma.Simulator(
            "first", lambda rng, mu, size: mu, mu, epsilon=1, vectorized=True, observed=0.5
        )
        pma.Simulator("second", add_noise, mu, vectorized=True, observed=2.5)
        idata = sample(**QUIET)
    assert_follows(idata, "mu", normal_posterior(1.5, 0.5), TOLERANCE_BIAS)


@both_samplers
def test_a_tolerance_overrides_epsilon(sample):
    with pm.Model():
        pm.Simulator("y", add_noise, pm.Normal("mu", 0, 2), epsilon=10, observed=[1.5])
        idata = sample(500, tolerance=0.1, **QUIET)
    assert idata.posterior.attrs["tolerance"] == 0.1
    assert_follows(idata, "mu", normal_posterior(), bias=0.01)


@every_sampler
def test_data_dims_and_deterministics_are_carried(sample):
    with pm.Model(coords={"site": ["a", "b"]}):
        gain, data = pm.Data("gain", 1.0), pm.Data("data", np.zeros(2), dims="site")
        mu = pm.Normal("mu", 0, 2, dims="site")
        level = pm.Deterministic("level", gain * mu, dims="site")
        pm.Simulator("y", add_noise, level, observed=data, dims="site")
        pm.set_data({"gain": -1.0, "data": [1.5, -3.0]})
        idata = sample(**QUIET)
    np.testing.assert_array_equal(draws_of(idata, "level"), -draws_of(idata, "mu"))
    assert_follows(
        idata, idata.posterior["level"].sel(site="b").values.ravel(), normal_posterior(-3, 2)
    )
    assert idata.observed_data["y"].sel(site="a") == 1.5
    assert idata.constant_data["gain"] == -1


@pytest.mark.parametrize(
    "labels",
    [
        pd.date_range("2020", periods=2, tz="Asia/Tokyo"),
        pd.period_range("2020", periods=2, freq="M"),
    ],
)
def test_any_dates_save_to_netcdf(labels, tmp_path):
    with pm.Model(coords={"day": labels}):
        pm.Simulator("y", add_noise, pm.Normal("mu"), observed=[0.0, 1.0], dims="day")
        idata = pma.sample_rejection_abc(100, **QUIET)
    idata.to_netcdf(tmp_path / "fit.nc")
    assert idata.observed_data["day"][0] == np.datetime64("2020-01-01")


@pytest.mark.filterwarnings("ignore:Data in y contains missing")
def test_missing_data_are_refused():
    with pm.Model():
        pm.Simulator("y", add_noise, pm.Normal("mu"), observed=np.array([1.0, np.nan]))
        with pytest.raises(ValueError, match=r"`y` contain NaN.*pma\.Simulator"):
            pma.sample_smc_abc(**QUIET)


@pytest.mark.parametrize(
    ("epsilon", "message"),
    [
        (lambda: 0, "must be positive"),
        (lambda: [1.0, 2.0, 3.0], "has shape"),
        (lambda: pm.HalfNormal("e"), "is random"),
    ],
)
def test_an_unusable_epsilon_is_refused(epsilon, message):
    with pm.Model():
        pm.Simulator("y", add_noise, pm.Normal("mu"), epsilon=epsilon(), observed=[1.0, 2.0])
        with pytest.raises(ValueError, match=message):
            pma.sample_smc_abc(**QUIET)


def test_a_model_without_a_simulator_is_refused():
    with pm.Model():
        pm.Normal("y", pm.Normal("mu"), observed=1.0)
        with pytest.raises(ValueError, match="no observed simulator"):
            pma.sample_smc_abc(**QUIET)
