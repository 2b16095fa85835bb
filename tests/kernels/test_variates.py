"""The generator and each distribution against SciPy."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

from pymc_abcfc._kernels.kernel import SlowPathWarning
from pymc_abcfc._kernels.scan import Carry, Scan

# About a hundred checks share this level, so all pass by chance 99 times in 100.
LEVEL = 1e-4


def draws(make, *parameters, lanes=64, steps=4000):
    inputs = [pt.dscalar() for _ in parameters]
    scan = Scan(parameters=inputs, outputs=[make(*inputs)])
    return scan(lanes, steps, parameters=parameters, rng=np.random.default_rng(0)).outputs[0]


def binomial(n, p):
    return pm.Binomial.dist(n.astype(int), p)


def student(nu):
    return pm.StudentT.dist(nu, mu=1, sigma=2)


CONTINUOUS = [
    (pm.Normal.dist, (1, 2), stats.norm(1, 2)),
    (pm.HalfNormal.dist, (2,), stats.halfnorm(0, 2)),
    (pm.LogNormal.dist, (1, 0.5), stats.lognorm(0.5, scale=np.e)),
    *[(student, (nu,), stats.t(nu, 1, 2)) for nu in (0.7, 5, 1e4)],
    (pm.Laplace.dist, (1, 2), stats.laplace(1, 2)),
    (pm.Cauchy.dist, (1, 2), stats.cauchy(1, 2)),
    (pm.Uniform.dist, (1, 3), stats.uniform(1, 2)),
    (pm.Exponential.dist, (4,), stats.expon(scale=0.25)),
    *[(pm.Gamma.dist, (a, 2), stats.gamma(a, scale=0.5)) for a in (0.05, 1, 3.5, 1e4)],
    (pm.InverseGamma.dist, (3, 2), stats.invgamma(3, scale=2)),
    *[(pm.Beta.dist, ab, stats.beta(*ab)) for ab in ((0.3, 0.6), (2, 5))],
]
DISCRETE = [
    (pm.Bernoulli.dist, (0.3,), stats.bernoulli(0.3)),
    *[(pm.Poisson.dist, (mu,), stats.poisson(mu)) for mu in (0.1, 7, 63, 65, 1e6)],
    *[(binomial, x, stats.binom(*x)) for x in ((5, 0.3), (100, 0.9), (130, 0.5), (1e6, 0.7))],
    (pm.NegativeBinomial.dist, (30, 0.8), stats.nbinom(0.8, 0.8 / 30.8)),
    (
        lambda p: pm.Categorical.dist([p, 0.5, 0.5 - p]),
        (0.1,),
        stats.rv_discrete(values=([0, 1, 2], [0.1, 0.5, 0.4])),
    ),
]


@pytest.mark.parametrize(("make", "parameters", "law"), CONTINUOUS)
def test_continuous(make, parameters, law):
    assert stats.kstest(draws(make, *parameters).ravel(), law.cdf).pvalue > LEVEL


@pytest.mark.parametrize(("make", "parameters", "law"), DISCRETE)
def test_discrete(make, parameters, law):
    x = draws(make, *parameters).ravel()
    values, index = np.unique(x, return_inverse=True)
    jitter = np.random.default_rng(1).random(x.size)
    pit = law.cdf(values - 1)[index] + jitter * law.pmf(values)[index]
    assert stats.kstest(pit, "uniform").pvalue > LEVEL
    assert stats.kstest(stats.norm.ppf(pit) ** 2, stats.chi2(1).cdf).pvalue > LEVEL


def test_lanes_on_both_sides_of_a_change_of_method():
    rates = np.tile([2.0, 500.0], 32)
    x = draws(pm.Poisson.dist, rates)
    assert np.abs((x.mean(axis=1) - rates) / np.sqrt(rates / 4000)).max() < 4.5


@pytest.mark.parametrize(
    ("make", "parameters"),
    [
        (pm.Normal.dist, (0, -1)),
        (pm.Gamma.dist, (-1, 1)),
        (pm.Gamma.dist, (np.nan, 1)),
        (pm.Poisson.dist, (-1,)),
        (pm.Poisson.dist, (np.inf,)),
        (pm.Bernoulli.dist, (1.5,)),
        (binomial, (5, np.nan)),
        (binomial, (-1, 0.5)),
    ],
)
def test_invalid_parameters_give_nan(make, parameters):
    assert np.isnan(draws(make, *parameters, steps=3)).all()


def test_mixture():
    x = draws(
        lambda w: pm.Mixture.dist([w, 1 - w], [pm.Normal.dist(3), pm.Laplace.dist(0, 2)]), 0.2
    )

    def cdf(x):
        return 0.2 * stats.norm.cdf(x, 3) + 0.8 * stats.laplace.cdf(x, 0, 2)

    assert stats.kstest(x.ravel(), cdf).pvalue > LEVEL


def test_multivariate_normal():
    x = draws(lambda c: pm.MvNormal.dist([1, 2], pt.stacklists([[1, c], [c, 4]])), 1.5)
    np.testing.assert_allclose(np.cov(x.reshape(-1, 2).T), [[1, 1.5], [1.5, 4]], atol=0.05)


def test_a_distribution_without_compiled_form_is_named_and_right():
    with pytest.warns(SlowPathWarning, match="VonMises"):
        x = draws(pm.VonMises.dist, 0.0, 2.0, steps=200)
    assert stats.kstest(x.ravel(), stats.vonmises(2).cdf).pvalue > LEVEL


def test_normal_tails():
    levels, counts = np.array([3, 4, 4.5, 5, 5.5]), pt.tensor(shape=(5,))
    beyond = Carry(counts, pt.zeros(5), counts + (abs(pm.Normal.dist()) > levels))
    scan = Scan(carries=[beyond], results=[counts])
    seen = scan(1000, 500_000, rng=np.random.default_rng(0)).results[0].sum(axis=0)
    low, high = stats.poisson(5e8 * 2 * stats.norm.sf(levels)).interval(1 - LEVEL)
    assert np.all((low <= seen) & (seen <= high))


@pytest.mark.parametrize("power", [1, 2])
def test_streams_are_independent(power):
    """Between lanes, blocks of lanes and steps, also in size: paired normals share a radius."""
    x = draws(pm.Normal.dist, 0, 1, lanes=48, steps=20_001) ** power
    correlations = np.corrcoef(np.vstack([x[:, 1:], x[:, :-1]]))[np.triu_indices(96, 1)]
    assert np.abs(correlations).max() * np.sqrt(20_000) < stats.norm.isf(LEVEL / 4560 / 2)
