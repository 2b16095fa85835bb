import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy.stats import binom

import pymc_abcfc as pma


def model_of(means, observed, priors=None, noise=0.05, **options):
    """Summaries that are `means(a, b)` plus noise."""

    def simulate(rng, a, b, size):
        return np.hstack(means(a, b)) + noise * rng.standard_normal(size)

    with pm.Model() as model:
        a, b = priors() if priors else (pm.Normal("a"), pm.Normal("b"))
        pma.Simulator(
            "y", simulate, a, b, sum_stat="identity", vectorized=True, observed=observed, **options
        )
    return model


def test_two_autocovariances_leave_the_known_twin(ma2_model):
    found = pma.check_identification(
        ma2_model(1, steps=2000), at={"theta": [0.8, 0.6]}, replicates=1000, random_seed=0
    )
    assert not found.identified and not found.flat
    assert found.parameters == ("theta[0]", "theta[1]")
    np.testing.assert_allclose(found.twins, [[0.8, 0.6], [0.921, 0.390]], atol=0.01)
    assert "theta[0]=0.8, theta[1]=0.6" in repr(found)


@pytest.mark.parametrize("lags", [1, 2])
def test_the_third_autocovariance_identifies_ma2(ma2_model, lags):
    assert pma.check_identification(ma2_model(lags), random_seed=0).identified == (lags == 2)


@pytest.mark.parametrize(
    ("means", "parameters", "flat"),
    [
        (lambda a, b: [a, 2 * a - 1], ("b",), True),
        (lambda a, b: [a + b, a + b], ("a", "b"), True),
        (lambda a, b: [a * b, a * b], ("a", "b"), True),
        (lambda a, b: [a, b**2], ("b",), False),
        (lambda a, b: [a + b, a * np.exp(b)], (), False),
    ],
    ids=["ignored", "sum", "product", "sign", "identified"],
)
def test_it_names_the_parameters(means, parameters, flat):
    observed = [1.0, 1.0] if parameters else [2.5, 3 * np.exp(-0.5)]
    priors = None if parameters else lambda: (pm.Uniform("a", 1.5, 5), pm.Normal("b"))
    found = pma.check_identification(model_of(means, observed, priors), random_seed=0)
    assert (found.identified, found.parameters, found.flat) == (not parameters, parameters, flat)
    if parameters:
        first, second = (means(*row) for row in found.twins.to_numpy())
        np.testing.assert_allclose(first, second, atol=0.05 * 0.5)


@pytest.mark.parametrize("epsilon", [None, 0.05])
@pytest.mark.parametrize("power", [1, 2])
def test_a_deterministic_simulator(power, epsilon):
    model = model_of(lambda a, b: [a, b**power], [1.0, 1.0], noise=0, epsilon=epsilon)
    assert pma.check_identification(model, random_seed=0).identified == (power == 1)


def test_units_and_discrete_and_hyper_parameters_raise_no_alarm():
    def priors():
        return pm.Normal("a", pm.Normal("level", 0, 1e-6), 1e-6), pm.Poisson("b", 4)

    model = model_of(lambda a, b: [1e6 * a, b], [1.0, 3.0], priors)
    assert pma.check_identification(model, random_seed=0).identified


def test_the_simulator_never_sees_a_forbidden_value():
    def priors():
        a, b = pm.Normal("a"), pm.Normal("b")
        pm.Potential("positive", pt.switch(b > 0, 0, -np.inf))
        return a, b

    def means(a, b):
        assert (b > 0).all()
        return [a, b**2]

    assert pma.check_identification(model_of(means, [1.0, 0.5], priors), random_seed=0).identified


def test_the_binding_function_is_the_known_one(ma2_model):
    found = pma.check_identification(ma2_model(2), at={"theta": [0.3, 0.5]}, random_seed=0)
    along = found.binding.sel(parameter="theta[0]").dropna("point")
    first = along["value"].to_numpy()
    expected = np.column_stack([1.25 + first**2, 1.5 * first, np.full_like(first, 0.5)])
    assert (abs(along["mean"] - expected) < 4 * along["sd"] / np.sqrt(50) + 0.02).all()


@pytest.mark.parametrize("at", [{"theta": 0.5}, {"other": [0, 0]}, {"theta": [1.9, -0.9]}])
def test_a_bad_point_is_refused(ma2_model, at):
    with pytest.raises(ValueError, match="`at` is"):
        pma.check_identification(ma2_model(2), at=at)


@pytest.mark.slow
def test_the_verdict_holds_over_data_sets(ma2_model):
    passed = {
        lags: sum(
            pma.check_identification(ma2_model(lags, seed=seed), random_seed=seed).identified
            for seed in range(20)
        )
        for lags in (1, 2)
    }
    print(passed)
    assert passed[2] >= 20 - binom.ppf(0.999, 20, 0.01)
    assert passed[1] <= binom.ppf(0.999, 20, 0.05)


def test_a_mode_that_the_fit_missed_is_found(fit):
    def means(a, b):
        return [a, b**2]

    half = model_of(means, [1.0, 1.0], lambda: (pm.Normal("a"), pm.HalfNormal("b")))
    found = pma.check_identification(model_of(means, [1.0, 1.0]), idata=fit(half), random_seed=0)
    assert found.parameters == ("b",) and found.twins["b"].sum() == pytest.approx(0, abs=0.02)


def test_raw_values_identify_their_spread():
    with pm.Model() as model:
        pma.Simulator(
            "y",
            lambda rng, mu, sigma, size: rng.normal(mu, sigma, size),
            pm.Normal("mu"),
            pm.Uniform("sigma", 0.1, 5),
            sum_stat="identity",
            vectorized=True,
            observed=np.random.default_rng(0).normal(size=8),
        )
    assert pma.check_identification(model, random_seed=0).identified
