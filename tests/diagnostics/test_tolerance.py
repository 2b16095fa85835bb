import numpy as np
import pymc as pm
import pytest

import pymc_abcfc as pma

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def rejection(function, quantile, simulations, **options):
    def simulate(rng, mu, size):
        return function(mu) + 0.1 * rng.standard_normal(size)

    with pm.Model():
        mu = pm.Uniform("mu", -5, 5)
        pma.Simulator(
            "y", simulate, mu, sum_stat="identity", vectorized=True, observed=[0.0], **options
        )
        return pma.sample_rejection_abc(
            quantile=quantile, simulations=simulations, random_seed=0, progressbar=False
        )


def test_the_path_follows_the_closed_form_and_finds_its_plateau():
    idata = rejection(lambda mu: mu, 0.3, 200_000)
    path = pma.tolerance_path(idata).sel(parameter="mu")
    unit = idata.sample_stats["summary_scale"].item()
    exact = np.sqrt(0.01 + (unit * path["tolerance"]) ** 2 / 3)
    assert (abs(path["sd"] - exact) < 4 * path["sd_error"]).all()
    # The excess is 10% where ε² / 3 = 0.01 / 9, and the rungs are a factor of 1.9 apart.
    assert 0.058 / 2.2 < unit * path.enough < 0.058 * 1.2


@pytest.mark.parametrize("function", [lambda mu: mu, np.abs], ids=["linear", "even"])
def test_a_path_that_is_still_falling_has_no_end(function):
    path = pma.tolerance_path(rejection(function, 0.5, 1500))
    assert np.isnan(path.enough) and path["excess"][0] > 0.9


def test_a_fixed_kernel_is_refused():
    with pytest.raises(ValueError, match="no tolerance to lower"):
        pma.tolerance_path(rejection(lambda mu: mu, None, 5000, epsilon=1.0))
