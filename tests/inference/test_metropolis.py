import numpy as np
import pymc as pm
import pytest

import pymc_abcfc as pma
from tests.inference.known_answers import assert_follows, draws_of, normal_mean, normal_posterior

OPTIONS = {"tune": 50, "chains": 2, "progressbar": False, "compute_convergence_checks": False}


def test_a_seed_repeats_on_any_number_of_cores():
    with normal_mean():
        one, two, other = (
            pm.sample(
                50, step=pma.ABCMetropolis(cores=cores), cores=cores, random_seed=seed, **OPTIONS
            )
            for cores, seed in [(1, 1), (2, 1), (1, 2)]
        )
    np.testing.assert_array_equal(draws_of(one, "mu"), draws_of(two, "mu"))
    assert not np.array_equal(draws_of(one, "mu"), draws_of(other, "mu"))
    assert not np.array_equal(*one.posterior["mu"].values)
    assert one.posterior["mu"].shape == (2, 50)
    assert len(np.unique(one.sample_stats["tolerance"])) == 1
    assert (one.sample_stats["scaling"].std("draw") < 1e-12).all()


def test_the_closed_form_is_recovered():
    with normal_mean(epsilon=0.5):
        idata = pm.sample(500, step=pma.ABCMetropolis(cores=1), cores=1, random_seed=1, **OPTIONS)
    assert_follows(idata, "mu", normal_posterior(1.5, 1.25))


@pytest.mark.slow
def test_the_random_walk_alone_keeps_the_target(monkeypatch):
    monkeypatch.setattr(pma.ABCMetropolis, "_propose_independently", lambda self: None)
    with normal_mean(epsilon=1.0):
        idata = pm.sample(5000, step=pma.ABCMetropolis(cores=1), cores=1, random_seed=1, **OPTIONS)
    thinned = idata.sel(draw=slice(None, None, 20))
    assert_follows(thinned, "mu", normal_posterior(1.5, 2))


def test_a_subset_of_variables_and_changed_data_are_refused():
    with normal_mean() as model:
        step = pma.ABCMetropolis(cores=1)
        pm.set_data({"data": [4.0]})
        with pytest.raises(ValueError, match="data have changed"):
            pm.sample(5, step=step, cores=1, **OPTIONS)
        pm.Normal("other")
        with pytest.raises(ValueError, match="all free variables"):
            pma.ABCMetropolis([model["mu"]])


@pytest.mark.parametrize("sample", [pm.sample, pm.sample_smc])
@pytest.mark.parametrize("epsilon", [None, 1.0])
def test_pymcs_own_samplers_are_refused_with_the_call_to_use(sample, epsilon):
    with normal_mean(epsilon=epsilon), pytest.raises(Exception, match=r"pma\.sample_smc_abc\(\)"):
        sample(20, chains=1, cores=1, progressbar=False)


def test_a_discrete_model_is_refused_too():
    with pm.Model():
        pma.Simulator("y", lambda rng, k, size: k, pm.Poisson("k", 2), observed=1.0)
        with pytest.raises(Exception, match="ABCMetropolis"):
            pm.sample(20, chains=1, cores=1, progressbar=False)
