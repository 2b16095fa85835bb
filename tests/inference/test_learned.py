"""The samplers with learned summaries, against exact posteriors."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import pymc_abcfc as pma
from pymc_abcfc._bridge.inference_data import groups_of

QUIET = {"random_seed": 1, "progressbar": False}
SAMPLE = np.random.default_rng(0).normal(1, 1, 40)
MEAN, SD = SAMPLE.sum() / 41, 41**-0.5


def normal_draws(rng, mu, size):
    return rng.normal(mu, 1, size)


def normal_model(sum_stat="auto", observed=SAMPLE):
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pma.Simulator("y", normal_draws, mu, sum_stat=sum_stat, observed=observed, vectorized=True)
    return model


def assert_near(draws, mean, sd):
    """Within what 500 effective draws and the tolerance, which adds up to 10%, would explain."""
    assert abs(float(draws.mean()) - mean) < 0.3 * sd
    assert 0.87 < float(draws.std()) / sd < 1.2


SAMPLERS = {
    "smc": lambda: pma.sample_smc_abc(500, **QUIET),
    "rejection": lambda: pma.sample_rejection_abc(400, simulations=30_000, **QUIET),
    "table": lambda: pma.sample_rejection_abc(
        400, table=pma.simulate_table(30_000, **QUIET), **QUIET
    ),
    "synthetic": lambda: pma.sample_smc_abc(400, synthetic_likelihood=True, **QUIET),
    "metropolis": lambda: pm.sample(700, tune=50, chains=1, step=pma.ABCMetropolis(), **QUIET),
    "adjusted": lambda: pma.regression_adjust(
        pma.sample_rejection_abc(simulations=10_000, quantile=0.2, **QUIET)
    ),
}


@pytest.mark.filterwarnings("ignore:The budget ended")
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_every_sampler_finds_the_mean_of_a_black_box_sample(sampler):
    with normal_model():
        assert_near(SAMPLERS[sampler]().posterior["mu"], MEAN, SD)


def test_a_users_own_list_is_learned_and_what_the_model_misses_is_named():
    def spread(values):
        return values.std()

    stretched = SAMPLE.mean() + 3 * (SAMPLE - SAMPLE.mean())
    with normal_model(pma.Learned([pma.Moments(1), spread, lambda values: values[:2]]), stretched):
        groups = groups_of(pma.sample_smc_abc(400, cores=1, **QUIET))
    assert_near(groups["posterior"]["mu"], MEAN, SD)
    assert groups["posterior"].attrs["unmatched_summaries"] == "spread"
    weights = groups["sample_stats"]["summary_weight"]
    assert weights.sel(summary="spread") < 0.1 and weights.sel(summary="mean") == 1


def test_a_finished_checkpoint_gives_the_same_results(tmp_path):
    with normal_model():
        first, again = (
            groups_of(pma.sample_smc_abc(200, checkpoint=tmp_path / "run.nc", cores=n, **QUIET))
            for n in (1, 2)
        )
    assert first["posterior"].equals(again["posterior"])
    assert first["sample_stats"].equals(again["sample_stats"])


def test_a_kernel_is_refused():
    with pm.Model(), pytest.raises(ValueError, match="no fixed meaning"):
        pma.ProcessSimulator("y", pma.MA(pm.Normal("theta")), observed=SAMPLE, epsilon=1)


class Regression(pma.Process):
    level: pma.Parameter
    effects: pma.Parameter
    x: pma.Covariate

    def observation(self, state):
        return pm.Normal.dist(self.level + (self.effects * self.x).sum(), 1e-3)


def test_covariates_gaps_and_a_level_far_from_zero():
    rng = np.random.default_rng(0)
    design = np.column_stack([np.ones(120), rng.normal(size=(120, 2))])
    values = 1e4 + 1e-3 * (design @ [0.5, 1, -0.5] + rng.normal(size=120))
    values[[0, 7, 60, 61]] = np.nan
    with pm.Model():
        beta = pm.Normal("beta", shape=3)
        process = Regression(1e4 + 1e-3 * beta[0], 1e-3 * beta[1:], design[:, 1:])
        pma.ProcessSimulator("y", process, pma.Learned(["auto", pma.Moments(1)]), observed=values)
        draws = pma.sample_smc_abc(500, **QUIET).posterior["beta"]
    rows = ~np.isnan(values)
    covariance = np.linalg.inv(design[rows].T @ design[rows] + np.eye(3))
    mean = covariance @ design[rows].T @ (values[rows] - 1e4) * 1e3
    for k in range(3):
        assert_near(draws[..., k], mean[k], covariance[k, k] ** 0.5)


class Line(pma.Process):
    slope: pma.Parameter
    scale: pma.Parameter
    x: pma.Covariate

    def observation(self, state):
        return pm.Normal.dist(self.slope * self.x, self.scale)


def test_faint_noise_beside_a_strong_covariate_is_measured():
    x, noise = np.random.default_rng(0).normal(size=(2, 300))
    with pm.Model():
        process = Line(pm.Normal("slope", 1000, 3), pm.HalfNormal("scale", 5), x)
        pma.ProcessSimulator("y", process, observed=1000 * x + noise)
        draws = pma.sample_smc_abc(500, **QUIET).posterior
    assert_near(draws["slope"], 1000 + x @ noise / (x @ x), noise.std() / (x @ x) ** 0.5)
    assert_near(draws["scale"], noise.std() * (1 + 1.25 / 300), noise.std() / 600**0.5)


def test_a_prior_a_million_times_too_wide():
    values = np.random.default_rng(0).normal(size=300)
    with pm.Model():
        process = Line(pm.Normal("level", 0, 1e6), pm.HalfNormal("scale", 5), np.ones(300))
        pma.ProcessSimulator("y", process, observed=values)
        draws = pma.sample_smc_abc(500, **QUIET).posterior
    assert_near(draws["level"], values.mean(), values.std() / 300**0.5)


def test_model_choice_learns_what_tells_the_models_apart():
    values, models = pma.simulate(pma.MA(0.8), 300, random_seed=0).to_numpy()[0], {}
    for name, family in {"moving average": pma.MA, "autoregression": pma.ARMA}.items():
        with pm.Model() as models[name]:
            pma.ProcessSimulator("y", family(pm.Uniform("a", 0.3, 0.9)), observed=values)
    choice = pma.choose_model(models, simulations=10_000, neighbours=100, **QUIET)
    assert choice.probabilities["moving average"] > 0.95
    assert np.diag(choice.confusion).min() > 0.85


def volatility():
    priors = pm.Uniform("mu", -3, 3), pm.Uniform("rho", 0.5, 0.995), pm.Uniform("sigma", 0.02, 1)
    return pma.StochasticVolatility(*priors), pma.StochasticVolatility(0, 0.9, 0.36)


def moving_average():
    a, b = pm.Uniform("a", -2, 2), pm.Uniform("b", -1, 1)
    pm.Potential("invertible", pt.switch((a + b > -1) & (a - b < 1), 0, -np.inf))
    return pma.MA([a, b]), pma.MA([0.6, 0.2])


def counts():
    return pma.INAR(pm.Uniform("rho", 0, 1), pm.Uniform("lam", 0, 10)), pma.INAR(0.4, 2)


@pytest.mark.slow
@pytest.mark.parametrize("family", [volatility, moving_average, counts])
def test_the_default_is_nearly_as_tight_as_the_exact_posterior(family):
    """What a summary loses varies with the series, by about 13% of a volatility's spread."""
    ratios, shifts = [], []
    with pm.Model():
        process, truth = family()
        series = pma.simulate(truth, 500, draws=20, random_seed=0).to_numpy().astype(float)
        pma.ProcessSimulator("y", process, observed=pm.Data("values", series[0]))
        for seed, values in enumerate(series):
            pm.set_data({"values": values})
            fit = pma.sample_smc_abc(random_seed=seed, progressbar=False)
            refined = pma.refine(fit, random_seed=seed, progressbar=False)
            ours, exact = (groups_of(x)["posterior"] for x in (fit, refined))
            ratios.append((ours.std() / exact.std()).to_array())
            shifts.append(((ours.mean() - exact.mean()) / exact.std()).to_array())
    np.testing.assert_allclose(np.mean(ratios, axis=0), 1, atol=0.2)
    # An honest posterior that is 20% wider has its mean √(1.2² − 1) from the exact one.
    assert np.sqrt(np.mean(np.square(shifts), axis=0)).max() < np.sqrt(1.2**2 - 1)
