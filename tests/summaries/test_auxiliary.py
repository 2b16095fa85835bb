"""Auxiliary fits against arch and statsmodels, and scores against finite differences."""

import importlib

import numpy as np
import pymc as pm
import pytest
from arch import arch_model
from statsmodels.tsa.arima.model import ARIMA

import pymc_abcfc as pma
from pymc_abcfc.summaries.auxiliary_library import find_auxiliary
from pymc_abcfc.summaries.binding import bind_summaries, read_any_series

ARCH = {
    "garch": {},
    "garch-t": {"dist": "t"},
    "tarch-t": {"o": 1, "dist": "t"},
    "egarch": {"vol": "EGARCH", "o": 1},
}


def returns(name="sp500"):
    table = importlib.import_module(f"arch.data.{name}").load()
    return 100 * np.log(table["DCOILWTICO" if name == "wti" else "Adj Close"].dropna()).diff()[1:]


def realized():
    process = pma.RealizedGARCH(0.05, 0.35, 0.6, -0.1, 1, -0.1, 0.08, 0.4)
    return pma.simulate(process, 4000, random_seed=0).isel(draw=0, drop=True).to_pandas(), process


@pytest.mark.parametrize("data", ["sp500", "nasdaq", "wti"])
@pytest.mark.parametrize("name", ARCH)
def test_fit_reaches_arch(name, data):
    y = returns(data)
    ours, model = pma.AuxiliaryMLE(name).fit(y), arch_model(y, mean="Zero", **ARCH[name])
    theirs = model.fit(disp="off")
    assert ours.log_likelihood > theirs.loglikelihood - 1e-4
    point = [ours.parameters[key.split("[")[0]] for key in theirs.params.index]
    assert ours.log_likelihood == pytest.approx(model.fix(point).loglikelihood, abs=1e-6)


def test_an_arch_model_gives_its_specification():
    model = arch_model(y := returns(), o=1, dist="t")
    ours, theirs = pma.AuxiliaryScore(model).fit(y), model.fit(disp="off")
    assert ours.log_likelihood == pytest.approx(theirs.loglikelihood, abs=1e-3)
    assert ours.parameters["mean"] == pytest.approx(theirs.params["mu"], abs=1e-3)
    with pytest.raises(ValueError, match="outside the supported families"):
        pma.AuxiliaryScore(arch_model(y, p=2))


@pytest.mark.parametrize("name", [*ARCH, "ar(2)", "kalman", "rgarch"])
def test_score_is_the_gradient(name):
    data = realized()[0] if name == "rgarch" else returns()[:500]
    bound = find_auxiliary(name).bind(read_any_series(data))
    point, paths = bound.estimate * 0.97 + 0.003, bound.values[None]
    steps = 1e-6 * np.eye(len(point))
    up, down = (bound.evaluate(point + sign * steps, paths)[0] for sign in (1, -1))
    score = bound.evaluate(point[None], paths)[1][0]
    np.testing.assert_allclose(score, (up - down) / 2e-6, rtol=1e-5, atol=1e-4)


def test_realized_garch_recovers_its_parameters():
    data, process = realized()
    bound = find_auxiliary("rgarch").bind(read_any_series(data))
    errors = np.sqrt(np.diag(np.linalg.inv(bound.at_estimate[2])))
    truth = [getattr(process, name) for name in bound.names]
    assert np.abs((bound.estimate - truth) / errors).max() < 4


def test_kalman_auxiliary_is_statsmodels_arma():
    """An autoregression plus noise is an ARMA(1, 1), so the two maxima agree."""
    y = returns().to_numpy()[:2000]
    theirs = ARIMA(np.log(y**2 + 0.02 * np.mean(y**2)), order=(1, 0, 1)).fit()
    assert pma.AuxiliaryMLE("kalman").fit(y).log_likelihood == pytest.approx(theirs.llf, abs=0.01)


def test_autoregression_is_least_squares():
    y = pma.simulate(pma.ARMA([0.5, 0.2], mean=3), 500, random_seed=0).values[0]
    padded = np.r_[y.mean(), y.mean(), y]
    design = np.column_stack([np.ones(500), padded[1:-1], padded[:-2]])
    phi = pma.AuxiliaryMLE("ar(2)").fit(y).parameters["phi"]
    np.testing.assert_allclose(phi, np.linalg.lstsq(design, y)[0][1:], atol=1e-5)


def test_any_exact_process_serves():
    y = pma.simulate(pma.MA([0.8, 0.6]), 500, random_seed=0).values[0]
    auxiliary = pma.Auxiliary(
        pma.MA,
        start=lambda y: {"theta": [0.1, 0.1], "sigma": y.std()},
        bounds={"sigma": (0.01, None)},
        constraint=lambda p: abs(p["theta"][1]) < 1,
    )
    theirs = ARIMA(y, order=(0, 0, 2), trend="n").fit()
    assert auxiliary.fit(y).log_likelihood == pytest.approx(theirs.llf, abs=1e-4)

    counts = pma.simulate(pma.INAR(0.6, 2), 3000, random_seed=0).values[0]
    inar = pma.Auxiliary(pma.INAR, start={"rho": 0.3, "lam": 1}, bounds={"rho": (0.01, 0.99)})
    assert inar.fit(counts).parameters["rho"] == pytest.approx(0.6, abs=0.05)


def test_a_process_with_a_random_state_is_refused():
    auxiliary = pma.Auxiliary(pma.StochasticVolatility, start={"mu": 0, "rho": 0.9, "sigma": 0.1})
    with pytest.raises(ValueError, match="random state"):
        auxiliary.fit(returns())


def test_a_process_without_state_serves():
    class Noise(pma.Process):
        mu: pma.Parameter

        def observation(self, state):
            return pm.Normal.dist(self.mu, 1)

    fit = pma.Auxiliary(Noise, start={"mu": 0.0}).fit([1.0, 2.0, 6.0])
    assert fit.parameters["mu"] == pytest.approx(3, abs=1e-4)


@pytest.mark.parametrize("name", ["garch", "tarch-t"])
def test_batched_fits_reach_arch_on_simulated_series(name):
    """At this length many maxima are on a boundary, and a few series have two."""
    paths = pma.simulate(pma.StochasticVolatility(0, 0.9, 0.3), 500, 41, random_seed=0).values
    summary = pma.AuxiliaryMLE(name)
    bound = find_auxiliary(name).bind(read_any_series(paths[0]))
    estimates = bind_summaries(summary, paths[:1].T).of_paths(paths[1:, :, None])
    ours = bound.evaluate(estimates, paths[1:, :, None])[0]
    backcast = float(bound.all_parameters(estimates)[-1])
    theirs = [
        arch_model(y, mean="Zero", **ARCH[name]).fit(disp="off", backcast=backcast).loglikelihood
        for y in paths[1:]
    ]
    assert np.mean(ours > np.array(theirs) - 0.01) >= 0.9
    assert np.all(ours > np.array(theirs) - 2)


@pytest.mark.parametrize("name", ["garch", "tarch-t", "ar"])
def test_scores_do_not_depend_on_units(name):
    y = returns().to_numpy()[:1000, None]
    paths = pma.simulate(pma.StochasticVolatility(0, 0.9, 0.3), 1000, 5, random_seed=0).values
    percent, fraction = (
        bind_summaries(pma.AuxiliaryScore(name), y * unit).of_paths(paths[..., None] * unit)
        for unit in (1, 0.01)
    )
    np.testing.assert_allclose(fraction, percent, rtol=1e-3, atol=1e-2)


def test_observed_score_is_zero_on_a_boundary():
    y = np.tile([3.0, 0.1, -3.0, 0.0], 100) * np.random.default_rng(0).uniform(0.5, 1.5, 400)
    assert pma.AuxiliaryScore("garch").fit(y).parameters["alpha"] == 0
    np.testing.assert_allclose(pma.AuxiliaryScore("garch")(y), 0, atol=1e-6)


def test_a_fixed_parameter_may_be_a_list():
    y = pma.simulate(pma.MA([0.8, 0.6], 2), 500, random_seed=0).values[0]
    fit = pma.Auxiliary(pma.MA, start={"sigma": 1.0}, fixed={"theta": [0.8, 0.6]}).fit(y)
    theirs = ARIMA(y, order=(0, 0, 2), trend="n").loglike([0.8, 0.6, fit.parameters["sigma"] ** 2])
    assert fit.log_likelihood == pytest.approx(theirs, abs=1e-4)
