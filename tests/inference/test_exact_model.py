"""The exact model's density against SciPy and statsmodels, and NUTS on it against a grid."""

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats
from statsmodels.tsa.arima.model import ARIMA

import pymc_abcfc as pma
from pymc_abcfc.filtering import run_filter

FAST = {"mode": "FAST_COMPILE"}


def exact(make, observed):
    with pm.Model() as model:
        pma.ProcessSimulator("y", make(pm.Uniform("a", 0, 1)), pma.Moments(), observed=observed)
    return pma.exact_model(model)


def one(process, steps):
    data = pma.simulate(process, steps, random_seed=0).isel(draw=0, drop=True)
    return data.to_pandas().astype(float)


def random_point(model):
    rng = np.random.default_rng(0)
    shapes = {x.name: x.type.shape for x in model.value_vars}
    return {name: 0.5 * rng.normal(size=shape) for name, shape in shapes.items()}


def log_density(model, point):
    return model.compile_logp(jacobian=False, **FAST)(point)


def test_moving_average_is_the_gaussian_likelihood():
    y = one(pma.MA([0.8, 0.6]), 100)
    model = exact(lambda a: pma.MA([a, 0.6]), y)
    assert [x.name for x in model.free_RVs] == ["a"]
    theirs = ARIMA(y, order=(0, 0, 2), trend="n").loglike([0.5, 0.6, 1])
    assert log_density(model, {"a_interval__": np.array(0.0)}) == pytest.approx(theirs, abs=1e-6)


def test_initial_values_carry_over():
    with pm.Model() as model:
        process = pma.MA(pm.Normal("a", initval=0.25))
        pma.ProcessSimulator("y", process, pma.Moments(), observed=[0.1, 0.5, -1])
    assert pma.exact_model(model).initial_point()["a"] == model.initial_point()["a"] == 0.25


def test_volatility_is_non_centred_and_skips_gaps():
    y = one(pma.StochasticVolatility(0, 0.9, 0.3), 50)
    y[7] = np.nan
    model = exact(lambda a: pma.StochasticVolatility(-1, a, 0.3), y)
    point = random_point(model) | {"a_interval__": np.array(0.0)}
    first, shocks = point["y_shocks_0"], point["y_shocks_1"]
    h = [-1 + 0.3 * first / np.sqrt(0.75)]
    for shock in shocks[:-1]:
        h.append(-1 + 0.5 * (h[-1] + 1) + 0.3 * shock)
    expected = np.nansum(stats.norm.logpdf(y, 0, np.exp(np.array(h) / 2)))
    expected += stats.norm.logpdf([first, *shocks]).sum()
    assert log_density(model, point) == pytest.approx(expected)


class Rough(pma.Process):
    a: pma.Parameter

    def initial(self):
        return {"level": 0.0, "scale": 1.0}

    def transition(self, state, previous):
        return {
            "level": pm.StudentT.dist(4, mu=self.a * previous, sigma=2),
            "scale": pm.Gamma.dist(3, 2 / state["scale"]),
        }

    def observation(self, state):
        return pm.Normal.dist(state["level"], state["scale"])


def test_other_shocks_get_their_own_density():
    y = np.array([0.3, -1.0])
    model = exact(Rough, y)
    point = random_point(model) | {"a_interval__": np.array(0.0)}

    def expected(t, g):
        scale = np.exp(g)
        total = stats.t.logpdf(t, 4).sum() + g.sum()
        total += stats.gamma.logpdf(scale, 3, scale=[0.5, scale[0] / 2]).sum()
        return total + stats.norm.logpdf(y, [0, 0.15 + 2 * t[0]], [1, scale[0]]).sum()

    shocks = point["y_shocks_0"], point["y_shocks_1"]
    assert min(abs(log_density(model, point) - expected(*x)) for x in (shocks, shocks[::-1])) < 1e-6


@pytest.mark.parametrize(
    ("make", "gap"),
    [
        (lambda a: pma.StochasticVolatility(0, a, 0.3, leverage=-a, nu=5 + a), True),
        (lambda a: pma.ARMA([a, -0.2], a, 1 + a), True),
        (lambda a: pma.GARCH(a, 0.1, a / 2, gamma=a / 5), False),
        (lambda a: pma.INAR(a, 2 * a), False),
        (lambda a: pma.NegativeBinomialCounts(1, a, 0.2, 3 * a, a, np.arange(8) / 8), True),
        (lambda a: pma.RealizedGARCH(0, 0.3, a / 2, 0, 1, -a, 0.1, 0.4), True),
        (Rough, False),
    ],
)
def test_gradient(make, gap):
    y = one(make(pt.constant(0.5, dtype="float64")), 8)
    if gap:
        y.iloc[3] = np.nan
    model = exact(make, y)
    point, logp = random_point(model), model.compile_logp(**FAST)
    numeric = []
    for name, value in point.items():
        for step in 1e-6 * np.eye(value.size):
            up, down = (
                logp(point | {name: np.array(value + s * step.reshape(value.shape))})
                for s in (1, -1)
            )
            numeric.append((up - down) / 2e-6)
    np.testing.assert_allclose(model.compile_dlogp(**FAST)(point), numeric, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda a: pma.StochasticVolatility(0, a, 0.3, shock_alpha=1.5),
            "stable.*`h` has no density",
        ),
        (lambda a: pma.StochasticVolatility(0, a, 0.3, return_alpha=1.5), "`y` has no density"),
        (lambda a: pma.SquareRootVolatility(a, 1, 0.3), "`variance` has no density"),
        (lambda a: pma.INAR(a, 1), "`y_missing` are unknown counts"),
    ],
)
def test_it_names_what_prevents_nuts(make, message):
    with pytest.raises(ValueError, match=message):
        exact(make, [1, 2, np.nan, 3])


@pytest.mark.slow
def test_nuts_on_volatility_agrees_with_the_filter_on_a_grid():
    process = pma.StochasticVolatility(0, 0.8, 0.6)
    y, grid = one(process, 150), np.arange(0.005, 1, 0.01)
    with exact(lambda a: pma.StochasticVolatility(0, a, 0.6), y):
        result = pm.sample(1000, tune=500, chains=2, cores=1, random_seed=0, progressbar=False)
    assert result.posterior["y_h"].shape == (2, 1000, 150)

    parameters = {"mu": 0, "rho": grid, "sigma": 0.6, "mean": 0, "return_skew": 0, "shock_skew": 0}
    seed, values = np.random.SeedSequence(0), y.to_numpy()[:, None]
    total = run_filter(
        process.equations, parameters, values, {}, draws=100, particles=8192, start=seed
    ).total
    weights = np.exp(total - total.max())
    mean = np.average(grid, weights=weights)
    sd = np.sqrt(np.average((grid - mean) ** 2, weights=weights))
    draws = result.posterior["a"].values
    assert abs(draws.mean() - mean) < 4 * az.mcse(result, var_names=["a"], method="mean")["a"]
    assert abs(draws.std() - sd) < 4 * az.mcse(result, var_names=["a"], method="sd")["a"]
