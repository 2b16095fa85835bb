from itertools import pairwise

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from scipy import stats
from scipy.special import logsumexp

import pymc_abcfc as pma
from pymc_abcfc._bridge.inference_data import groups_of, to_results
from pymc_abcfc.inference.refinement import pareto_k

QUIET = {"random_seed": 1, "progressbar": False}
RHO = 0.7


class NoisyLevel(pma.Process):
    level: pma.Parameter

    def initial(self):
        return {"x": pm.Normal.dist(0, 1 / np.sqrt(1 - RHO**2))}

    def transition(self, state, previous):
        return {"x": pm.Normal.dist(RHO * state["x"], 1)}

    def observation(self, state):
        return pm.Normal.dist(self.level + state["x"], 1)


def draws_of(**values):
    variables = {k: (("chain", "draw"), x.reshape(2, -1)) for k, x in values.items()}
    return to_results({"posterior": xr.Dataset(variables)})


def assert_agrees(posterior, name, mean, sd, effective=np.inf):
    error = np.sqrt(
        1 / posterior.attrs["effective_draws"] + 1 / posterior[name].size + 1 / effective
    )
    assert abs(posterior[name].mean() - mean) < 4 * error * sd
    assert abs(posterior[name].std() / sd - 1) < 4 * error


@pytest.fixture(scope="module")
def noisy_level():
    """A model with gaps, and its normal posterior and marginal likelihood in closed form."""
    values = pma.simulate(NoisyLevel(1.0), 80, random_seed=0).to_numpy()[0]
    values[[0, 30, 31]] = np.nan
    with pm.Model() as model:
        pma.ProcessSimulator("y", NoisyLevel(pm.Normal("level", 0, 3)), observed=values)
    steps = np.flatnonzero(~np.isnan(values))
    covariance = RHO ** abs(steps - steps[:, None]) / (1 - RHO**2) + np.eye(len(steps))
    weights = np.linalg.inv(covariance).sum(axis=0)
    variance = 1 / (weights.sum() + 1 / 9)
    evidence = stats.multivariate_normal(cov=covariance + 9).logpdf(values[steps])
    return model, variance * weights @ values[steps], np.sqrt(variance), evidence


@pytest.mark.parametrize(("shift", "width"), [(0, 1.2), (2, 0.3), (40, 0.5), (0, 300)])
def test_any_start_gives_the_closed_form_posterior_and_evidence(noisy_level, shift, width):
    model, mean, sd, evidence = noisy_level
    start = draws_of(level=np.random.default_rng(0).normal(mean + shift * sd, width * sd, 2000))
    posterior = groups_of(pma.refine(start, model=model, **QUIET))["posterior"]
    report = posterior.attrs
    assert_agrees(posterior, "level", mean, sd)
    error = report["log_marginal_likelihood_error"]
    assert abs(report["log_marginal_likelihood"] - evidence) < 4 * error < 0.15
    assert report["effective_draws"] >= 1000
    assert report["pareto_k"] < 0.7
    assert 0.3 < report["likelihood_noise"] < 1.4
    assert report["tempering_steps"] > 0 or shift < 40


def test_one_seed_gives_one_result_on_any_cores_and_it_saves(noisy_level, tmp_path):
    start = draws_of(level=np.random.default_rng(0).normal(1, 0.5, 400))
    one, two = (pma.refine(start, model=noisy_level[0], cores=n, **QUIET) for n in (1, 2))
    np.testing.assert_array_equal(one.posterior["level"], two.posterior["level"])
    one.to_netcdf(tmp_path / "refined.nc")
    with xr.open_dataset(tmp_path / "refined.nc", group="posterior") as saved:
        assert saved.attrs["sampler"] == "refine"


def test_too_few_evaluations_are_reported(noisy_level):
    start = draws_of(level=np.random.default_rng(0).normal(1, 0.5, 4000))
    with pytest.warns(UserWarning, match="Raise `evaluations`"):
        pma.refine(start, model=noisy_level[0], evaluations=10, **QUIET)


def test_counts_with_a_forbidden_region_agree_with_a_grid():
    counts = pma.simulate(pma.INAR(0.5, 2.0), 60, random_seed=0).to_numpy()[0]
    with pm.Model():
        rho, lam = pm.Uniform("rho", 0, 1), pm.Uniform("lam", 0, 5)
        pm.Potential("cap", pt.switch(rho < 0.5, 0, -np.inf))
        pma.ProcessSimulator("y", pma.INAR(rho, lam), observed=counts)
        fit = pma.sample_smc_abc(draws=500, **QUIET)
        posterior = groups_of(pma.refine(fit, **QUIET))["posterior"]

    middles = (np.arange(60) + 0.5) / 60
    rho, lam = (x.ravel() for x in np.meshgrid(0.5 * middles, 5 * middles))
    total = stats.poisson.logpmf(counts[0], lam / (1 - rho))
    for last, count in pairwise(counts):
        kept = np.arange(min(last, count) + 1)[:, None]
        total += np.log(
            (stats.binom.pmf(kept, last, rho) * stats.poisson.pmf(count - kept, lam)).sum(0)
        )
    weights = np.exp(total - logsumexp(total))
    for name, grid in {"rho": rho, "lam": lam}.items():
        mean = weights @ grid
        assert_agrees(posterior, name, mean, np.sqrt(weights @ (grid - mean) ** 2))
    evidence = logsumexp(total) + np.log(0.5 / len(total))
    report = posterior.attrs
    assert (
        abs(report["log_marginal_likelihood"] - evidence)
        < 4 * report["log_marginal_likelihood_error"]
    )
    assert report["particles"] == report["likelihood_noise"] == 0
    assert posterior["rho"].max() < 0.5


def test_models_without_a_likelihood_are_refused():
    start = draws_of(mu=np.linspace(-1, 1, 100))
    with pm.Model(), pytest.raises(ValueError, match="`y` is a black-box"):
        pma.Simulator(
            "y", lambda rng, mu, size: rng.normal(mu, 1, size), pm.Normal("mu"), observed=[1.0]
        )
        pma.refine(start)
    with pm.Model(), pytest.raises(ValueError, match="has no density"):
        process = pma.StochasticVolatility(pm.Normal("mu"), 0.9, 0.2, return_alpha=1.8)
        pma.ProcessSimulator("y", process, observed=np.sin(np.arange(50)))
        pma.refine(start)


@pytest.mark.parametrize("shape", [0.2, 0.9])
def test_pareto_k_finds_the_tail(shape):
    weights = stats.genpareto.rvs(shape, size=40_000, random_state=0)
    assert abs(pareto_k(weights) - shape) < 3 * (1 + shape) / np.sqrt(600)


@pytest.mark.slow
def test_volatility_agrees_with_nuts():
    import arviz as az

    returns = pma.simulate(pma.StochasticVolatility(0, 0.9, 0.4), 200, random_seed=0)[0]
    with pm.Model() as model:
        priors = pm.Normal("mu", 0, 1), pm.Beta("rho", 12, 2), pm.Gamma("sigma", 4, 10)
        pma.ProcessSimulator("y", pma.StochasticVolatility(*priors), observed=returns.to_numpy())
        posterior = groups_of(pma.refine(pma.sample_smc_abc(**QUIET), **QUIET))["posterior"]
    nuts = pm.sample(
        1500, cores=1, chains=2, target_accept=0.9, model=pma.exact_model(model), **QUIET
    )
    for name in ("mu", "rho", "sigma"):
        draws = nuts.posterior[name]
        effective = float(az.ess(nuts, var_names=[name])[name])
        assert_agrees(posterior, name, float(draws.mean()), float(draws.std()), effective)
