import numba
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import pymc_abcfc as pma
from pymc_abcfc.distributions.data_summaries import bind_data_summaries
from pymc_abcfc.inference.problem import read_problem
from tests.inference.known_answers import (
    QUIET,
    TOLERANCE_BIAS,
    assert_follows,
    draws_of,
    normal_posterior,
)

DATA = np.random.default_rng(0).normal(1.5, 1, 30)


def normal(rng, mu, sigma, size):
    return rng.normal(mu, sigma, size)


def model_of(function=normal, observed=DATA, **options):
    with pm.Model() as model:
        pma.Simulator("y", function, pm.Normal("mu", 0, 2), 1.0, observed=observed, **options)
    return model


@pytest.mark.parametrize(
    ("function", "vectorized"),
    [(normal, False), (normal, True), (numba.njit(normal), False)],
    ids=["plain", "vectorized", "numba"],
)
def test_each_kind_of_function_gives_the_posterior_and_predictions(function, vectorized):
    with model_of(function, sum_stat="mean", vectorized=vectorized):
        one, two = (pma.sample_smc_abc(400, **QUIET | {"cores": cores}) for cores in (1, 2))
        predicted = pm.sample_posterior_predictive(
            one, random_seed=1, progressbar=False, compile_kwargs={"mode": "FAST_COMPILE"}
        )
    assert_follows(one, "mu", normal_posterior(DATA.mean(), 1 / 30), TOLERANCE_BIAS)
    np.testing.assert_array_equal(draws_of(one, "mu"), draws_of(two, "mu"))
    noise = predicted.posterior_predictive["y"] - one.posterior["mu"]
    assert stats.kstest(noise.values.ravel(), "norm").pvalue > 1e-4


@pytest.mark.parametrize(
    ("vectorized", "expected"), [(False, [(), (3,), (5,)]), (True, [(7, 1), (7, 3), (7, 5)])]
)
def test_the_shapes_that_a_function_gets(vectorized, expected):
    seen = []

    def function(rng, scalar, vector, size):
        seen[:] = [np.shape(scalar), np.shape(vector), size]
        return np.zeros(size)

    with pm.Model():
        parameters = [pm.Normal("a"), pm.Normal("b", shape=3)]
        pma.Simulator("y", function, params=parameters, vectorized=vectorized, observed=np.ones(5))
        pma.simulate_table(7, **QUIET)
    assert seen == expected


def test_our_summaries_and_functions_join_on_a_black_box():
    with model_of(sum_stat=[pma.Autocovariances(1), np.max], vectorized=True) as model:
        table = pma.simulate_table(2000, **QUIET)
    np.testing.assert_allclose(
        read_problem(model).observed, [*pma.Autocovariances(1)(DATA), DATA.max()]
    )
    excess = table.summaries[:, 2] - table.parameters["mu"]
    assert stats.kstest(excess, lambda x: stats.norm.cdf(x) ** 30).pvalue > 1e-4


@pytest.mark.parametrize("sum_stat", ["mean", np.mean])
def test_simulated_data_get_the_gaps_of_the_observed(sum_stat):
    data = pd.Series(DATA).mask(np.arange(30) >= 4)
    with model_of(observed=data, sum_stat=sum_stat, vectorized=True) as model:
        idata = pma.sample_smc_abc(400, **QUIET)
    assert [rv.name for rv in model.free_RVs] == ["mu"]
    assert_follows(idata, "mu", normal_posterior(data.mean(), 1 / 4), TOLERANCE_BIAS)


def test_auto_takes_short_data_as_they_are_and_describes_long_ones():
    np.testing.assert_array_equal(bind_data_summaries("auto", DATA[:3]).observed, DATA[:3])
    few = bind_data_summaries("auto", DATA[:8])
    np.testing.assert_array_equal(few.observed[:8], DATA[:8])
    correlation = few.observed[few.names.index("correlation[0::2][1::2]")]
    assert np.tanh(correlation) == pytest.approx(np.corrcoef(DATA[:8:2], DATA[1:8:2])[0, 1], 0.002)
    data = np.random.default_rng(1).normal(size=(101, 2)).cumsum(axis=0)
    summaries = bind_data_summaries("auto", data)
    found = dict(zip(summaries.names, summaries.observed, strict=True))
    assert found["0: sd"] == pytest.approx(data[:, 0].std())
    assert found["1: quantile 0.25"] == pytest.approx(np.quantile(data[:, 1], 0.25))
    assert found["1: segment 0"] == pytest.approx(data[:5, 1].mean())
    assert found["standardised 0 and 1: correlation"] == pytest.approx(np.corrcoef(data.T)[0, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"distance": "manhattan"}, "`distance` is 'manhattan'"),
        ({"distance": "mahalanobis", "epsilon": 1}, "no fixed meaning"),
        ({"sum_stat": "mode"}, "`sum_stat` is 'mode'"),
        ({"sum_stat": lambda y: y[y > 1.5]}, "same number for every data set"),
        ({"observed": [1.0, np.inf]}, "no finite value"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        pma.sample_smc_abc(model=model_of(**options), **QUIET)
