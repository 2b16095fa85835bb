import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.distributions.transforms import ordered, simplex
from scipy import stats

import pymc_abcfc as pma
from tests.inference.known_answers import (
    QUIET,
    TOLERANCE_BIAS,
    add_noise,
    assert_follows,
    both_samplers,
    by_metropolis,
    draws_of,
    every_sampler,
    normal_posterior,
    on_grid,
)


def observe(parameter, value, function=add_noise, **options):
    return pma.Simulator("y", function, parameter, vectorized=True, observed=value, **options)


@both_samplers
def test_an_initval_changes_nothing(sample):
    results = []
    for initval in (None, 7.0):
        with pm.Model():
            observe(pm.Normal("mu", 0, 2, initval=initval), 1.5)
            results.append(draws_of(sample(simulations=50_000, **QUIET), "mu"))
    np.testing.assert_array_equal(*results)


@every_sampler
def test_a_forbidden_region_never_reaches_the_simulator(sample):
    def simulator(rng, a, b, size):
        assert (a + b > 0).all()
        return rng.normal(size=size)

    with pm.Model():
        a, b = pm.Uniform("a", -1, 1), pm.Uniform("b", -1, 1)
        pm.Potential("triangle", pt.switch(a + b > 0, 0, -np.inf))
        pma.Simulator("y", simulator, a, b, vectorized=True, observed=0.0)
        idata = sample(simulations=100_000, **QUIET)
    assert_follows(idata, "a", stats.triang(1, -1, 2))


@every_sampler
def test_a_soft_potential_weights_the_prior(sample):
    with pm.Model():
        mu = pm.Normal("mu", 0, 2)
        pm.Potential("pull", -0.5 * (mu - 2.5) ** 2)
        observe(mu, 0.5)
        idata = sample(**QUIET)
    assert_follows(idata, "mu", normal_posterior(1.5, 0.5), TOLERANCE_BIAS)


@every_sampler
@pytest.mark.parametrize(
    ("prior", "law"),
    [
        (lambda: pm.Poisson("k", 3), stats.poisson(3)),
        (lambda: pm.DiscreteUniform("k", 1, 6), stats.randint(1, 7)),
        (lambda: pm.Bernoulli("k", 0.2), stats.bernoulli(0.2)),
    ],
    ids=["poisson", "uniform", "bernoulli"],
)
def test_discrete_priors_keep_to_their_support(sample, prior, law):
    def simulator(rng, k, size):
        assert k.dtype.kind == "i"
        assert (law.pmf(k) > 0).all()
        return k + rng.normal(size=size)

    with pm.Model():
        observe(prior(), 1.2, simulator, epsilon=0.2)
        idata = sample(**QUIET)
    support = np.arange(30)
    mass = law.pmf(support) * stats.norm.pdf(1.2, support, np.hypot(1, 0.2))
    assert (law.pmf(draws_of(idata, "k")) > 0).all()
    assert_follows(idata, "k", stats.rv_discrete(values=(support, mass / mass.sum())))


def test_a_discrete_variable_may_index_another():
    with pm.Model():
        k = pm.Categorical("k", [0.5, 0.3, 0.2])
        mu = pm.Normal("mu", pt.as_tensor([-3.0, 0.0, 3.0])[k], 1)
        observe(mu, 1.0, epsilon=0.1)
        idata = pma.sample_smc_abc(**QUIET)
    mass = np.array([0.5, 0.3, 0.2]) * stats.norm.pdf(1, [-3, 0, 3], 2.01**0.5)
    assert_follows(idata, "k", stats.rv_discrete(values=([0, 1, 2], mass / mass.sum())))


@every_sampler
def test_priors_that_the_simulator_ignores_stay_as_they_are(sample):
    with pm.Model():
        observe(pm.Normal("mu", 0, 2), 1.5, epsilon=0.3)
        pm.Uniform("sorted", 0, 1, shape=3, transform=ordered)
        pm.Normal("pair", [0.0, 1.0], 1, transform=ordered)
        pm.Dirichlet("shares", [2.0, 3.0, 5.0])
        pm.TruncatedNormal("cut", 0, 1, lower=1)
        pm.Normal("child", pm.Normal("parent", 1, 1), 0.5, shape=2)
        idata = sample(**QUIET)
    assert_follows(idata, draws_of(idata, "sorted")[:, 0], stats.beta(1, 3))
    gap = stats.truncnorm(-(0.5**0.5), np.inf, 1, 2**0.5)
    assert_follows(idata, np.diff(draws_of(idata, "pair"))[:, 0], gap)
    assert_follows(idata, draws_of(idata, "shares")[:, 1], stats.beta(3, 7))
    assert_follows(idata, "cut", stats.truncnorm(1, np.inf))
    assert_follows(
        idata, draws_of(idata, "child")[:, 0] - draws_of(idata, "parent"), stats.norm(0, 0.5)
    )
    assert_follows(idata, "mu", normal_posterior(1.5, 1.09))


@both_samplers
def test_priors_without_a_density_are_drawn(sample):
    with pm.Model():
        mu = pm.CustomDist("mu", 2.0, random=lambda sd, rng, size: rng.normal(0, sd, size))
        pm.Censored("capped", pm.Normal.dist(), lower=0, upper=None)
        observe(mu, 1.5, epsilon=0.5)
        idata = sample(500, **QUIET)
    assert_follows(idata, "mu", normal_posterior(1.5, 1.25))
    assert_follows(idata, 1.0 * (draws_of(idata, "capped") == 0), stats.bernoulli(0.5))


def test_an_angle_is_not_counted_once_for_each_turn():
    with pm.Model():
        angle = pm.VonMises("angle", 0, 0.5)
        observe(angle, 2.0, epsilon=0.1)
        idata = pma.sample_smc_abc(**QUIET)
    grid = np.linspace(-np.pi, np.pi, 500)
    assert_follows(
        idata, "angle", on_grid(grid, stats.vonmises.pdf(grid, 0.5) * stats.norm.pdf(2, grid))
    )


@every_sampler
@pytest.mark.parametrize("prior", [pm.Flat, pm.HalfFlat])
def test_a_flat_prior_is_refused(sample, prior):
    with pm.Model():
        observe(prior("slope"), 1.0)
        with pytest.raises(ValueError, match=r"`slope` can't be drawn from.*proper prior"):
            sample(**QUIET)


def test_a_transform_that_the_prior_does_not_obey_is_refused():
    with pm.Model():
        observe(pm.Uniform("w", 0, 1, shape=3, default_transform=simplex), np.zeros(3))
        with pytest.raises(ValueError, match=r"transform of `w`.*Dirichlet"):
            pma.sample_smc_abc(**QUIET)


def test_a_potential_that_forbids_everything_is_refused():
    with pm.Model():
        mu = pm.Uniform("mu", 0, 1)
        pm.Potential("never", pt.switch(mu > 2, 0, -np.inf))
        observe(mu, 1.0)
        with pytest.raises(ValueError, match="Only 0 of"):
            pma.sample_smc_abc(**QUIET)


@every_sampler
def test_a_posterior_against_the_edge_has_no_dip(sample):
    with pm.Model():
        observe(pm.Uniform("mu", 0, 10), -0.5)
        # A chain mixes slowly in this long tail, so it needs more draws for the same precision.
        fits = [sample(1500, **QUIET) if sample is by_metropolis else sample(**QUIET)]
        if sample is not by_metropolis:
            fits += [pma.regression_adjust(fits[0], m) for m in ("linear", "ridge", "nonlinear")]
    exact = stats.truncnorm(0.5, np.inf, -0.5)
    for idata in fits:
        mu = draws_of(idata, "mu")
        assert mu.min() > 0
        assert_follows(idata, "mu", exact, TOLERANCE_BIAS)
        assert_follows(idata, 1.0 * (mu < 0.1), stats.bernoulli(exact.cdf(0.1)))
