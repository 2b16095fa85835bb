"""The stable law against SciPy."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_abcfc as pma
from pymc_abcfc.stable import StableRV

DRAWS = 400_000
LEVELS = np.array([0.001, 0.02, 0.25, 0.5, 0.75, 0.98, 0.999])


def draw(*parameters):
    return StableRV.rng_fn(np.random.default_rng(0), *parameters, (DRAWS,))


def assert_levels(levels):
    assert np.all(np.abs(levels - LEVELS) < 4.5 * np.sqrt(LEVELS * (1 - LEVELS) / DRAWS))


@pytest.mark.parametrize("beta", [-1, 0, 0.4, 1])
@pytest.mark.parametrize("alpha", [0.6, 0.9, 1, 1.1, 1.5, 1.9, 1.999, 2])
def test_quantiles(alpha, beta):
    """SciPy's cdf fails in the far tails, so its own draws are the reference there."""
    ours = draw(alpha, beta, 0, 1)
    middle = np.quantile(ours, LEVELS[2:5])
    np.testing.assert_allclose(stats.levy_stable.cdf(middle, alpha, beta), LEVELS[2:5], atol=0.0036)
    theirs = stats.levy_stable.rvs(alpha, beta, size=DRAWS, random_state=1)
    found = (theirs[:, None] < np.quantile(ours, LEVELS)).mean(axis=0)
    assert_levels(LEVELS + (found - LEVELS) / np.sqrt(2))


@pytest.mark.parametrize("alpha", [0.7, 1, 1 - 1e-7, 1 + 1e-7, 1.003, 2 - 1e-12])
def test_characteristic_function(alpha):
    """Near α = 1 the law runs off to infinity, and only its shape about that drift is left."""
    beta, mu, sigma, t = 0.7, 1.5, 2.5, np.array([0.1, 0.3])
    x = draw(alpha, beta, mu, sigma)
    skew = -2 / np.pi * np.log(t) if alpha == 1 else 1 / np.tan(np.pi * (1 - alpha) / 2)
    expected = np.exp(1j * mu * t - (sigma * t) ** alpha * (1 - 1j * beta * skew))
    assert np.abs(np.exp(1j * t * x[:, None]).mean(axis=0) - expected).max() < 4 / np.sqrt(DRAWS)


def test_as_a_pymc_distribution():
    with pm.Model():
        x = pma.Stable("x", 2, 0, [0, 100], 1, shape=(2000, 2))
    drawn = pm.draw(x, random_seed=0) - [0, 100]
    assert stats.kstest(drawn.ravel(), stats.norm(0, np.sqrt(2)).cdf).pvalue > 1e-3
    with pytest.raises(ValueError, match="alpha <= 2"):
        draw(2.5, 0, 0, 1)
