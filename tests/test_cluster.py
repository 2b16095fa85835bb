"""Work on a real Dask cluster on this machine gives the local draws."""

import os

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import pymc_abcfc as pma

pytestmark = pytest.mark.slow
QUIET = {"random_seed": 0, "progressbar": False}


@pytest.fixture(scope="module")
def executor():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        yield client.get_executor()


def moving_average(sum_stat):
    y = pma.simulate(pma.MA([0.8, 0.6]), 200, random_seed=0)
    with pm.Model() as model:
        pma.ProcessSimulator("y", pma.MA(pm.Uniform("theta", 0, 1, shape=2)), sum_stat, observed=y)
    return model


@pytest.mark.parametrize("sum_stat", ["auto", pma.AuxiliaryMLE("ar(2)")])
@pytest.mark.parametrize("sample", [pma.sample_smc_abc, pma.sample_rejection_abc])
def test_samplers(executor, sample, sum_stat):
    with moving_average(sum_stat):
        local, remote = (
            sample(200, simulations=40_000, executor=x, **QUIET) for x in (None, executor)
        )
    np.testing.assert_array_equal(local.posterior["theta"], remote.posterior["theta"])


def test_backtest(executor):
    with moving_average(pma.Autocovariances(2)):
        local, remote = (
            pma.backtest(180, refit_every=10, executor=x, **QUIET) for x in (None, executor)
        )
    assert np.isfinite(local["log_score"]).all()
    xr.testing.assert_equal(local, remote)


def test_calibration(executor):
    with moving_average(pma.Autocovariances(2)):
        local, remote = (
            pma.check_calibration(datasets=30, executor=x, random_seed=0) for x in (None, executor)
        )
    np.testing.assert_array_equal(local.ranks, remote.ranks)


def test_a_worker_that_dies_changes_nothing(executor, tmp_path):
    main, marker = os.getpid(), tmp_path / "died"

    def simulate(rng, mu, size):
        # Only a later stage comes this close to the data more than rarely.
        if os.getpid() != main and abs(mu - 1) < 1e-3 and not marker.exists():
            marker.touch()
            os._exit(1)
        return rng.normal(mu, 1, size)

    with pm.Model():
        data = np.linspace(0, 2, 20)
        pma.Simulator("y", simulate, pm.Normal("mu", 0, 10), sum_stat=np.mean, observed=data)
        local = pma.sample_smc_abc(200, cores=1, **QUIET)
        remote = pma.sample_smc_abc(200, executor=executor, **QUIET)
    assert marker.exists()
    np.testing.assert_array_equal(local.posterior["mu"], remote.posterior["mu"])
