"""The filter against Kalman and grid filters, arch and statsmodels."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from arch import arch_model
from scipy import special, stats
from statsmodels.tsa.arima.model import ARIMA
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

import pymc_abcfc as pma
from pymc_abcfc._kernels.kernel import SlowPathWarning
from pymc_abcfc.filtering import run_filter
from pymc_abcfc.processes.inputs import draw_parameters

SEED = np.random.SeedSequence(0)
A = np.array([[0.8, 0.2], [-0.1, 0.6]])


class Linear(pma.Process):
    """Two states seen through two series, the second of which leans on the first."""

    a: pma.Parameter

    def initial(self):
        return {"x": pm.Normal.dist(0, 1, size=2)}

    def transition(self, state, previous):
        return {"x": self.a @ state["x"] + 0.5 * pm.Normal.dist(size=2)}

    def observation(self, state):
        u = pm.Normal.dist(state["x"][0], 1)
        return {"v": pm.Normal.dist(state["x"][1] + 0.5 * (u - state["x"][0]), 0.8), "u": u}


def kalman(data):
    model = KalmanSmoother(2, 2)
    model.bind(np.ascontiguousarray(data[["u", "v"]]))
    model["design"], model["obs_cov"] = np.eye(2), np.array([[1, 0.5], [0.5, 0.89]])
    model["transition"], model["selection"], model["state_cov"] = A, np.eye(2), np.eye(2) / 4
    model.initialize_known(np.zeros(2), np.eye(2))
    return model.smooth()


def grid_filter(start, moves, densities):
    """Each step's log-likelihood, and the filtered laws, of a chain on finitely many states."""
    terms, laws, law = [], [], start
    for density in densities:
        law = law * np.nan_to_num(density, nan=1)
        terms.append(np.log(law.sum()))
        laws.append(law / law.sum())
        law = laws[-1] @ moves
    return np.array(terms), np.array(laws)


H = np.linspace(-8, 12, 801)


def volatility_grid(densities, rho=0.9, sigma=0.3):
    start = stats.norm.pdf(H, 0, sigma / np.sqrt(1 - rho**2))
    moves = stats.norm.pdf(H, rho * H[:, None], sigma)
    return grid_filter(start / start.sum(), moves / moves.sum(axis=1, keepdims=True), densities)


def one(process, steps):
    data = pma.simulate(process, steps, random_seed=1).isel(draw=0, drop=True)
    return data.to_pandas().astype(float)


def run(process, values, draws=200, particles=1024, **options):
    parameters, values = draw_parameters(process, 1, SEED), np.reshape(values, (len(values), -1))
    options.setdefault("start", SEED)
    return run_filter(
        process.equations, parameters, values, {}, draws=draws, particles=particles, **options
    )


def assert_unbiased(process, values, exact, **options):
    """The likelihood's estimate is unbiased, and precise enough for that to mean something."""
    ratios = np.exp(run(process, values, **options).total - exact)
    error = ratios.std() / np.sqrt(len(ratios))
    assert abs(ratios.mean() - 1) < 4 * error < 0.25


@pytest.mark.parametrize("gaps", [False, True])
def test_against_kalman(gaps):
    data = one(Linear(A), 60)
    if gaps:
        data.loc[[0, 10, 11, 30], "u"] = data.loc[[11, 40], "v"] = np.nan
    exact = kalman(data)
    assert_unbiased(Linear(A), data.to_numpy(), exact.llf)

    found = pma.particle_filter(Linear(A), data, 100_000, random_seed=0)
    np.testing.assert_allclose(found["log_likelihood"], exact.llf_obs, atol=0.05)
    np.testing.assert_allclose(found["x"], exact.filtered_state.T, atol=0.04)

    kept = run(Linear(A), data.to_numpy(), keep=10, report_from=50).kept.state["x"]
    spread = np.sqrt(np.einsum("iit->ti", exact.filtered_state_cov))[50:]
    np.testing.assert_allclose(kept.std(axis=(0, 2)), spread, rtol=0.08)


def test_smoothed_paths_against_kalman():
    data = one(Linear(A), 40)
    exact = kalman(data)
    paths = pma.particle_filter(Linear(A), data, 2048, paths=1000, random_seed=0)["x_smoothed"]
    spread = np.sqrt(np.einsum("iit->ti", exact.smoothed_state_cov))
    assert np.abs((paths.mean("path") - exact.smoothed_state.T) / spread).max() < 4 / np.sqrt(1000)
    np.testing.assert_allclose(paths.std("path"), spread, rtol=4 / np.sqrt(2000))


def test_volatility_against_a_grid():
    process = pma.StochasticVolatility(0, 0.9, 0.3)
    y = one(process, 300).to_numpy(copy=True)
    y[[20, 21]], y[50] = np.nan, 0
    terms, laws = volatility_grid(stats.norm.pdf(y[:, None], 0, np.exp(H / 2)))
    assert_unbiased(process, y, terms.sum())
    found = pma.particle_filter(process, y, 50_000, random_seed=0)
    np.testing.assert_allclose(found["h"], laws @ H, atol=0.05)

    reported = pma.particle_filter(process, y, 1024, replicates=200, random_seed=0)
    assert reported.attrs["log_likelihood_sd"] == pytest.approx(
        run(process, y).total.std(), rel=0.25
    )


def test_a_kernel_stands_in_for_a_missing_density():
    process = pma.StochasticVolatility(0, 0.9, 0.3, return_alpha=1.6)
    y, sizes = one(process, 200).to_numpy(), np.geomspace(1e-6, 1e5, 300)
    log_pdf = stats.levy_stable.logpdf(sizes, 1.6, 0)
    scaled = np.log(np.abs(y[:, None])) - H / 2
    terms, laws = volatility_grid(np.exp(np.interp(scaled, np.log(sizes), log_pdf) - H / 2))
    # Few draws land near an outlier, so one run is noisy there. The mean of 12 shows the bias.
    found = run(process, y, draws=12, particles=65_536, means=True)
    assert abs(found.log_likelihood.mean() - terms.mean()) < 0.01
    assert np.abs(found.means["h"].mean(axis=0) - laws @ H).mean() < 0.03


def test_regime_switching_against_the_forward_algorithm():
    class Regimes(pma.Process):
        moves: pma.Parameter
        rates: pma.Parameter

        def initial(self):
            return {"regime": pm.Categorical.dist([0.5, 0.5])}

        def transition(self, state, previous):
            return {"regime": pm.Categorical.dist(self.moves[state["regime"]])}

        def observation(self, state):
            return pm.Poisson.dist(self.rates[state["regime"]])

    process = Regimes(moves := np.array([[0.9, 0.1], [0.3, 0.7]]), [2, 6])
    y = one(process, 100).to_numpy()
    terms, _ = grid_filter(np.full(2, 0.5), moves, stats.poisson.pmf(y[:, None], [2, 6]))
    assert_unbiased(process, y, terms.sum())


def test_the_jump_proposal_is_right_and_cuts_the_noise():
    """With α = 2 and γ = 0, h is Gaussian and jumps are independent, so a grid gives the answer."""
    arguments = (0, 1, 0.6, 0, 0.9, 0.3 / np.sqrt(2), 2, 0.001, 0.5, 0, -1, 3)
    process = pma.JumpStochasticVolatility(*arguments)
    data = one(process, 80)[["returns", "log_bv"]].to_numpy(copy=True)
    data[[20, 60], 0], data[40, 1] = (-9, 8), np.nan
    r, log_bv = data.T[..., None]
    mixture = 0.998 * stats.norm.pdf(r, 0, np.exp(H / 2)) + 0.002 * stats.norm.pdf(
        r, -1, np.sqrt(np.exp(H) + 9)
    )
    terms, _ = volatility_grid(mixture * np.nan_to_num(stats.norm.pdf(log_bv, H, 0.6), nan=1))
    assert_unbiased(process, data, terms.sum())

    class Blind(pma.JumpStochasticVolatility):
        def proposal(self, state, previous, value):
            return None

    assert run(Blind(*arguments), data).total.std() > 5 * run(process, data).total.std()


def test_particles_grow_for_a_sharply_measured_series():
    process = pma.JumpStochasticVolatility(0, 1, 0.02, 0, 0.9, 0.2, 1.9, 0.01, 0.5, 0.1, 0, 2)
    found = pma.particle_filter(process, one(process, 150), random_seed=0)
    assert found.attrs["particles"] > 1024
    assert found.attrs["log_likelihood_sd"] <= 1


def test_garch_against_arch():
    y = one(pma.GARCH(0.1, 0.1, 0.85), 500)
    theirs = arch_model(y, mean="Zero")
    backcast = theirs.volatility.backcast(y.to_numpy())
    ours = pma.particle_filter(pma.GARCH(0.1, 0.1, 0.85, backcast=backcast), y)
    fixed = theirs.fix([0.1, 0.1, 0.85])
    assert ours["log_likelihood"].sum() == pytest.approx(fixed.loglikelihood, abs=1e-6)
    np.testing.assert_allclose(ours["variance"], fixed.conditional_volatility**2)


@pytest.mark.parametrize(
    ("phi", "theta"), [([], [0.8, 0.6]), ([], [1.5, 2.0]), ([0.5, 0.3], [0.4])]
)
def test_arma_against_statsmodels(phi, theta):
    process = pma.ARMA(phi, theta, 1.3) if phi else pma.MA(theta, 1.3)
    y = one(process, 300).to_numpy(copy=True)

    def theirs():
        model = ARIMA(y, order=(len(phi), 0, len(theta)), trend="n", enforce_invertibility=False)
        model.ssm.tolerance = 0
        return model.loglike([*phi, *theta, 1.3**2])

    assert pma.particle_filter(process, y)["log_likelihood"].sum() == pytest.approx(
        theirs(), abs=1e-6
    )
    y[[100, 200, 201]] = np.nan
    assert_unbiased(process, y, theirs())


def test_inar_against_a_direct_sum():
    y = one(pma.INAR(0.6, 30), 50).to_numpy()
    k = np.arange(200)[:, None]
    terms = stats.binom.logpmf(k, y[:-1], 0.6) + stats.poisson.logpmf(y[1:] - k, 30)
    expected = np.r_[stats.poisson.logpmf(y[0], 75), special.logsumexp(terms, axis=0)]
    np.testing.assert_allclose(
        pma.particle_filter(pma.INAR(0.6, 30), y)["log_likelihood"], expected
    )


def test_the_slow_path_gives_the_same_likelihood():
    class Detour(pma.StochasticVolatility):
        def observation(self, state):
            return pm.Normal.dist(
                0, pt.exp(pt.arcsinh(pt.expm1(state["h"]) / 2 - pt.expm1(-state["h"]) / 2) / 2)
            )

    y = one(plain := pma.StochasticVolatility(0, 0.9, 0.3), 30)
    with pytest.warns(SlowPathWarning, match="ArcSinh"):
        slow = pma.particle_filter(Detour(0, 0.9, 0.3), y, 256, random_seed=0)
    np.testing.assert_allclose(slow["h"], pma.particle_filter(plain, y, 256, random_seed=0)["h"])


def test_a_random_variable_left_in_the_density_is_refused():
    class Hidden(pma.Process):
        def observation(self, state):
            return pm.Normal.dist(0, pm.Gamma.dist(2, 2))

    with pytest.raises(ValueError, match=r"gamma.*part of the state"):
        pma.particle_filter(Hidden(), [0.1, 0.5])


@pytest.mark.parametrize(
    "process", [pma.StochasticVolatility(0, 0.9, 0.3), pma.GARCH(0.1, 0.1, 0.8)]
)
def test_awkward_data(process):
    y = one(process, 100).set_axis(pd.bdate_range("2020", periods=100))
    clean = pma.particle_filter(process, y[1:], random_seed=0)
    y.iloc[0] = np.nan
    leading = pma.particle_filter(process, y[::-1], random_seed=0)
    assert leading.isel(time=slice(1, None)).equals(clean)
    y.iloc[[40, 60]] = 0, 25 * y.std()
    assert np.isfinite(pma.particle_filter(process, y, 1024).to_dataarray()).all()


@pytest.mark.parametrize("process", [pma.StochasticVolatility(0, 0.9, 0.3), pma.MA([0.8, 0.6])])
def test_carrying_on_equals_one_run_on_any_cores(process):
    y = one(process, 60).to_numpy()
    whole, early = run(process, y, 20, 64, cores=2), run(process, y[:25], 20, 64, cores=1)
    late = run(process, y[25:], 20, 64, start=early.end, report_from=5)
    np.testing.assert_array_equal(whole.log_likelihood[:, 30:], late.log_likelihood)
    np.testing.assert_allclose(whole.total, early.total + late.total)


def test_invalid_parameters_are_refused():
    with pytest.raises(ValueError, match="valid range"):
        pma.particle_filter(pma.StochasticVolatility(0, 1.5, 0.3), [0.1, 0.5])
    with pytest.raises(ValueError, match="are random"):
        pma.particle_filter(pma.MA(pm.Normal.dist()), [0.1, 0.5])


class Alternating(pma.Process):
    def initial(self):
        return {"on": 0}

    def transition(self, state, previous):
        return {"on": 1 - state["on"]}


def test_a_negative_binomial_with_mean_zero_gives_zero_for_certain():
    class Outbreak(Alternating):
        def observation(self, state):
            cases = pm.NegativeBinomial.dist(mu=3.0 * state["on"], alpha=2)
            return {"cases": cases, "deaths": pm.NegativeBinomial.dist(mu=cases / 2, alpha=2)}

    data = {"cases": [0, 4, 0, 0], "deaths": [0, 1, 0, 0]}
    outbreak = stats.nbinom.logpmf(4, 2, 0.4) + stats.nbinom.logpmf(1, 2, 0.5)
    expected = [0, outbreak, 0, stats.nbinom.logpmf(0, 2, 0.4)]
    found = pma.particle_filter(Outbreak(), data)["log_likelihood"]
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_a_state_may_choose_among_stacked_distributions():
    class Chosen(Alternating):
        def observation(self, state):
            return pt.stack([pm.Normal.dist(0, 3), pm.Laplace.dist(1, 1)])[state["on"]]

    found = pma.particle_filter(Chosen(), [0.5, 2.0])["log_likelihood"]
    np.testing.assert_allclose(found, [stats.norm.logpdf(0.5, 0, 3), stats.laplace.logpdf(2, 1)])


class NoisyAutoregression(pma.Process):
    def initial(self):
        return {"x": pm.Normal.dist(0, 1 / 0.6)}

    def transition(self, state, previous):
        return {"x": pm.Normal.dist(0.8 * state["x"])}

    def observation(self, state):
        return pm.Normal.dist(state["x"])


@pytest.mark.parametrize("shares", [None, np.resize([0.25, 1, 1, 0.5, 0.1], 12)])
def test_the_likelihood_is_unbiased_however_the_particles_are_shared_out(shares):
    values = np.random.default_rng(0).normal(0, 1.5, 12)
    covariance = 0.8 ** np.abs(np.subtract.outer(*[np.arange(12)] * 2)) / 0.36 + np.eye(12)
    run = run_filter(
        NoisyAutoregression().equations,
        {},
        values[:, None],
        {},
        draws=40_000,
        particles=64,
        start=np.random.SeedSequence(0),
        shares=shares,
    )
    ratios = np.exp(run.total - stats.multivariate_normal(cov=covariance).logpdf(values))
    assert abs(ratios.mean() - 1) < 4 * stats.sem(ratios) < 0.03
