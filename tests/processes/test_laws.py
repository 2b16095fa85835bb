"""Each built-in process against its known moments, at the first step and later."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.tsa.arima_process import arma_acovf

import pymc_abcfc as pma
from pymc_abcfc.filtering import run_filter
from pymc_abcfc.processes.simulation import simulate_paths

DRAWS = 100_000


def paths(process, steps=12):
    return pma.simulate(process, steps, DRAWS, random_seed=0)


def assert_mean(samples, expected):
    """Within 4.5 standard errors, at every step."""
    samples = np.asarray(samples, dtype=float)
    error = samples.std(axis=0) / np.sqrt(len(samples))
    assert np.all(np.abs(samples.mean(axis=0) - expected) < 4.5 * error)


@pytest.mark.parametrize(
    ("phi", "theta"), [([], [0.8, 0.6]), ([0.5, 0.3], [0.4]), ([0.9, -0.5, 0.3], []), ([-0.7], [2])]
)
def test_arma_in_both_forms(phi, theta):
    process = pma.ARMA(phi, theta, 1.5, mean=2) if phi else pma.MA(theta, 1.5, mean=2)
    expected = arma_acovf(np.r_[1, -np.array(phi)], np.r_[1, theta], 4, sigma2=1.5**2)

    class Innovations(pma.Process):
        def initial(self):
            return symbolic.initial()

        def transition(self, state, previous):
            return symbolic.transition(state, previous)

        def observation(self, state):
            return symbolic.observation(state)

    symbolic = type(process)(**process.parameters)
    for y in (paths(process).values - 2, paths(Innovations()).values - 2):
        for lag, covariance in enumerate(expected):
            assert_mean(y[:, lag:] * y[:, : 12 - lag], covariance)


def test_a_nonstationary_autoregression_is_refused():
    with pytest.raises(ValueError, match=r"NaN at.*0\.7"):
        pma.simulate(pma.ARMA([0.7, 0.6]), 5)


@pytest.mark.parametrize(
    ("options", "factor"), [({}, 1), ({"nu": 9}, 9 / 7), ({"leverage": -0.6}, 1)]
)
def test_stochastic_volatility(options, factor):
    y = paths(pma.StochasticVolatility(-1, 0.8, 0.4, mean=0.5, **options)).values - 0.5
    variance = 0.16 / 0.36
    assert_mean(y**2, factor * np.exp(-1 + variance / 2))
    z = np.log(y**2) - np.log(y**2).mean()
    assert_mean(
        np.sign(y[:, :-1]) * z[:, 1:], options.get("leverage", 0) * 0.4 * np.sqrt(2 / np.pi)
    )
    assert_mean(z[:, 2:] * z[:, :-2], 0.8**2 * variance)


def test_stable_returns():
    process = pma.StochasticVolatility(np.log(4), 0.5, 0, return_alpha=1.4, return_skew=0.5)
    assert_mean(paths(process).values < stats.levy_stable.ppf(0.1, 1.4, 0.5, scale=2), 0.1)


@pytest.mark.parametrize("rho", [0.8, -0.6])
def test_stable_shocks_start_stationary(rho):
    process = pma.StochasticVolatility(0, rho, 0.5, shock_alpha=1.5)
    y = np.abs(paths(process, 60).values)
    assert stats.ks_2samp(y[:, 0], y[:, -1]).pvalue > 1e-3


@pytest.mark.parametrize("sigma", [0.3, 1.5])
def test_square_root_volatility(sigma):
    y = paths(pma.SquareRootVolatility(0.2, 1.5, sigma)).values
    variance = 1.5 * sigma**2 / 0.4
    assert_mean(y**2, 1.5)
    assert_mean(y**4, 3 * (variance + 1.5**2))
    assert_mean(y[:, 1:] ** 2 * y[:, :-1] ** 2, 1.5**2 + variance * np.exp(-0.2))


def test_garch_family():
    assert_mean(paths(pma.GARCH(0.2, 0.05, 0.7, gamma=0.1, nu=10)).values ** 2, 1)
    log_square = np.log(paths(pma.EGARCH(0.1, 0.2, 0.8, gamma=-0.1)).values ** 2)
    assert_mean(log_square, 0.5 - np.euler_gamma - np.log(2))
    both = paths(pma.RealizedGARCH(0.1, 0.3, 0.5, -0.2, 1, -0.2, 0.1, 0.4))
    assert_mean(both["log_bv"], -0.2 + 0.04 / 0.2)
    assert_mean(np.sign(both["returns"]) * both["log_bv"], -0.2 * np.sqrt(2 / np.pi))


def test_inar():
    y = paths(pma.INAR(0.6, 2)).values
    assert y.dtype == np.int64
    assert_mean(y, 5)
    for lag in (0, 1, 2):
        assert_mean((y[:, lag:] - 5) * (y[:, : 12 - lag] - 5), 5 * 0.6**lag)


def test_negative_binomial_counts_follow_their_covariates():
    angle = 2 * np.pi * np.arange(12) / 12
    season = np.column_stack([np.sin(angle), np.cos(angle)])
    y = paths(pma.NegativeBinomialCounts(2, 0.6, 0.2, 5, [0.5, -0.3], season)).values
    variance = 0.04 / 0.64
    mean = np.exp(2 + season @ [0.5, -0.3] + variance / 2)
    assert_mean(y, mean)
    assert_mean(y**2, mean + mean**2 * np.exp(variance) * 1.2)


def test_jump_volatility():
    process = pma.JumpStochasticVolatility(-0.5, 0.9, 0.3, 0.02, 0.9, 0.1, 2, 0.02, 0.6, 0.2, -1, 2)
    data, variance = paths(process), 2 * 0.01 / 0.19
    assert_mean(data["returns"], -0.1)
    assert_mean(data["returns"] ** 2, np.exp(0.2 + variance / 2) + 0.5)
    assert_mean(data["jump_variation"], 0.5)
    assert_mean((data["log_bv"] + 0.32) ** 2, 0.81 * variance + 0.09)
    jumps = data["jump_variation"].values > 0
    assert_mean(jumps[jumps[:, 0], 1], 0.02 + 0.06 + 0.2)


def test_jump_volatility_is_finite_throughout_its_prior_box():
    box = np.array([(-1.5, 0.5), (0.5, 1.5), (0.001, 1), (-1, 1), (0.5, 0.99), (0.001, 0.3),
                    (1.5, 2), (0.001, 0.3), (0.5, 0.99), (0.001, 0.2), (-1, 1),
                    (0.5, 3)])  # fmt: skip
    rng = np.random.default_rng(0)
    points = box[:, 0] + np.vstack(
        [rng.random((2000, 12)), rng.integers(2, size=(2000, 12))]
    ) * np.ptp(box, axis=1)
    points = points[points[:, 8] + points[:, 9] < 1]
    points[:, 7] *= 1 - points[:, 8] - points[:, 9]
    process = pma.JumpStochasticVolatility(*points[0])
    parameters = dict(
        zip(process.parameters, [*points.T, rng.choice([-1.0, 1.0], len(points))], strict=True)
    )
    seed, equations = np.random.SeedSequence(0), process.equations
    simulated = simulate_paths(equations, list(parameters.values()), {}, (len(points), 1500), seed)
    assert all(np.isfinite(x).all() for x in simulated.values())

    values = np.column_stack([rng.standard_t(3, 100), rng.normal(size=100)])
    run = run_filter(equations, parameters, values, {}, draws=len(points), particles=16, start=seed)
    assert not np.isnan(run.log_likelihood).any()
