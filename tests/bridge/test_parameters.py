"""Priors run without compiling must give what PyMC's compiled functions give."""

import cloudpickle
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.distributions.transforms import ordered
from scipy import stats

from pymc_abcfc._bridge.batching import BatchedGraph
from pymc_abcfc._bridge.parameters import ParameterSpace

PRIORS = {
    "uniform": lambda s: pm.Uniform("x", -s, 3),
    "gamma": lambda s: pm.Gamma("x", 2, 2),
    "gamma by moments": lambda s: pm.Gamma("x", mu=2, sigma=s),
    "exponential": lambda s: pm.Exponential("x", 3),
    "inverse gamma": lambda s: pm.InverseGamma("x", 3, s),
    "beta": lambda s: pm.Beta("x", 2, 3 * s),
    "lognormal": lambda s: pm.LogNormal("x", 1, tau=2),
    "student": lambda s: pm.StudentT("x", 4, mu=s, sigma=2, shape=(2, 3)),
    "half student": lambda s: pm.HalfStudentT("x", 4, s),
    "half cauchy": lambda s: pm.HalfCauchy("x", 2),
    "weibull": lambda s: pm.Weibull("x", 2, s),
    "pareto": lambda s: pm.Pareto("x", 3, s),
    "skew normal": lambda s: pm.SkewNormal("x", alpha=2, sigma=s),
    "triangular": lambda s: pm.Triangular("x", lower=0, c=s, upper=3),
    "truncated normal": lambda s: pm.TruncatedNormal("x", 0, s, lower=-1, upper=2),
    "truncated": lambda s: pm.Truncated("x", pm.Exponential.dist(s), upper=2),
    "binomial": lambda s: pm.Binomial("x", 10, s / 3),
    "negative binomial": lambda s: pm.NegativeBinomial("x", mu=3, alpha=s),
    "categorical": lambda s: pm.Categorical("x", [s / 4, 0.5 - s / 4, 0.5]),
    "dirichlet": lambda s: pm.Dirichlet("x", s * np.arange(1, 4), shape=(2, 3)),
    "normal vector": lambda s: pm.MvNormal("x", [s, 0], [[2, 1], [1, 3]]),
    "random covariance": lambda s: pm.MvNormal("x", np.zeros(2), s * np.eye(2) + 0.5),
    "ordered": lambda s: pm.Normal("x", 0, s, shape=3, transform=ordered),
    "zero sum": lambda s: pm.ZeroSumNormal("x", s, shape=3),
    "mixture": lambda s: pm.NormalMixture("x", w=[0.3, 0.7], mu=[-s, s], sigma=1),
    "random walk": lambda s: pm.GaussianRandomWalk(
        "x", sigma=s, init_dist=pm.Normal.dist(), shape=4
    ),
    "cholesky": lambda s: pm.LKJCholeskyCov(
        "x", n=2, eta=2, sd_dist=pm.Exponential.dist(1), compute_corr=False
    ),
    "custom": lambda s: pm.CustomDist(
        "x", s, dist=lambda s, size: pt.exp(pm.Normal.dist(0, s, size=size))
    ),
}


@pytest.mark.parametrize(
    "prior",
    [
        pytest.param(prior, id=name, marks=[pytest.mark.slow] * (name == "cholesky"))
        for name, prior in PRIORS.items()
    ],
)
def test_density_and_draws_are_pymcs(prior):
    with pm.Model() as model:
        x = prior(pm.Uniform("s", 1, 2))
    space = cloudpickle.loads(cloudpickle.dumps(ParameterSpace(model, [])))
    assert space.has_density
    position = space.draw(400, np.random.default_rng(1))

    logp = model.compile_logp(mode=pytensor.compile.Mode("py", "fast_compile"))
    points = zip(*space.split(position[:4]), strict=True)
    expected = [logp(dict(zip(space.value_names, point, strict=True))) for point in points]
    np.testing.assert_allclose(space.log_prior(position[:4]), expected, rtol=1e-6)

    theirs = pm.draw(x, 400, random_seed=1, mode="FAST_COMPILE")
    if model.rvs_to_transforms[x] is ordered:
        theirs = np.sort(theirs)
    ours = space.values(position)["x"]
    assert (
        stats.ks_2samp(ours.reshape(400, -1)[:, -1], theirs.reshape(400, -1)[:, -1]).pvalue > 1e-4
    )


EXPRESSIONS = {
    "stack": lambda v, k: pt.stack([v[0], 1, k]),
    "join": lambda v, k: pt.concatenate([v[::-1], [0.5], v[[0, 0]]]),
    "assign": lambda v, k: pt.zeros((2, 3))[1].set(v)[0, 1].inc(k),
    "index": lambda v, k: pt.outer(v, v)[k] + pt.as_tensor([1.0, 2.0, 4.0])[k],
    "reduce": lambda v, k: pt.special.softmax(v).max() + pt.cumsum(v) @ v + pt.sort(v),
    "reshape": lambda v, k: pt.tile(v, 2).reshape((3, 2)).T / v.shape[0],
    "integers": lambda v, k: pt.reciprocal(k + 1) + (k + 1) ** -1.0 + k // 2 + (v > 0) + (v > 1),
    "clip": lambda v, k: pt.clip(v, 0, v) + pt.softplus(v) + pt.log1mexp(-abs(v)) + pt.round(v),
    "branch": lambda v, k: pytensor.ifelse(k > 0, v, -v),
    "scan": lambda v, k: pytensor.scan(lambda a, b: a + b / 2, v, v[0], return_updates=False),
    "constant": lambda v, k: pt.ones(2),
}


@pytest.mark.parametrize("expression", EXPRESSIONS.values(), ids=EXPRESSIONS)
def test_a_batch_equals_its_rows(expression):
    inputs = [pt.vector(), pt.lscalar()]
    output = expression(*inputs)
    v, k = np.random.default_rng(0).normal(size=(5, 3)), np.array([0, 2, 1, 1, 0])
    one = pytensor.function(inputs, output, mode="FAST_COMPILE", on_unused_input="ignore")
    found = BatchedGraph(inputs, [output], [v[0], k[0]]).first(v, k)
    np.testing.assert_allclose(found, [one(*row) for row in zip(v, k, strict=True)])
