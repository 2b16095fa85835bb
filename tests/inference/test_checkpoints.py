import numpy as np
import pymc as pm
import pytest
import xarray as xr

import pymc_abcfc as pma
from tests.inference.known_answers import QUIET, draws_of


class Crash(BaseException):
    pass


class Simulator:
    """Counts its simulations, and stops the run once it has made `limit`."""

    def __init__(self, limit=np.inf, stop=Crash):
        self.count, self.limit, self.stop = 0, limit, stop

    def __call__(self, rng, mu, size):
        self.count += size[0]
        if self.count > self.limit:
            raise self.stop
        return mu + rng.normal(size=size)


def fit(simulator, observed=(1.0, 2.0), sd=100, epsilon=None, **options):
    with pm.Model():
        mu = pm.Normal("mu", 0, sd, shape=2)
        pma.Simulator("y", simulator, mu, epsilon=epsilon, vectorized=True, observed=observed)
        return pma.sample_smc_abc(300, **QUIET | options)


@pytest.mark.parametrize("epsilon", [None, 0.3])
@pytest.mark.parametrize("limit", [6000, 14_000])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, epsilon, limit):
    path, whole, rest = tmp_path / "run.nc", Simulator(), Simulator()
    unbroken = fit(whole, epsilon=epsilon)
    with pytest.raises(Crash):
        fit(Simulator(limit), epsilon=epsilon, checkpoint=path)
    resumed = fit(rest, epsilon=epsilon, checkpoint=path, random_seed=None)
    np.testing.assert_array_equal(draws_of(resumed, "mu"), draws_of(unbroken, "mu"))
    assert rest.count <= whole.count - 4000
    assert list(tmp_path.iterdir()) == [path]

    again = fit(Simulator(0), epsilon=epsilon, checkpoint=path)
    np.testing.assert_array_equal(draws_of(again, "mu"), draws_of(unbroken, "mu"))


def test_ctrl_c_returns_the_last_finished_stage():
    with pytest.warns(UserWarning, match="interrupted after 2 stages"):
        idata = fit(Simulator(12_000, KeyboardInterrupt))
    assert idata.posterior.attrs["stop_reason"] == "interrupted"
    assert 1 < draws_of(idata, "mu").std() < 30


@pytest.mark.filterwarnings("ignore:The budget")
def test_a_larger_budget_carries_on(tmp_path):
    first = fit(Simulator(), simulations=5000, checkpoint=tmp_path / "run.nc")
    second = fit(Simulator(), checkpoint=tmp_path / "run.nc")
    assert (first.posterior.attrs["stop_reason"], second.posterior.attrs["stop_reason"]) == (
        "budget",
        "converged",
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"observed": (1.0, 2.1)}, "another model or other data"),
        ({"sd": 99}, "another model or other data"),
        ({"epsilon": 1.0}, "another model or other data"),
        ({"simulator": lambda rng, mu, size: 2 * mu}, "another model or other data"),
        ({"chains": 3}, "other settings"),
        ({"random_seed": 5}, "another `random_seed`"),
    ],
)
def test_another_runs_checkpoint_is_refused_and_kept(tmp_path, change, message):
    path = tmp_path / "run.nc"
    with pytest.raises(Crash):
        fit(Simulator(6000), checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        fit(**{"simulator": Simulator(), "checkpoint": path} | change)
    assert path.read_bytes() == before


def test_other_files_are_never_overwritten(tmp_path):
    (tmp_path / "notes.nc").write_text("notes")
    xr.Dataset({"x": 1}).to_netcdf(tmp_path / "data.nc", engine="h5netcdf")
    newer = xr.Dataset(attrs={"kind": "checkpoint", "format_version": 99})
    newer.to_netcdf(tmp_path / "new.nc", engine="h5netcdf")
    for name, message in {
        "notes": "not a readable",
        "data": "not a checkpoint",
        "new": "format 99",
    }.items():
        with pytest.raises(ValueError, match=message):
            fit(Simulator(0), checkpoint=tmp_path / f"{name}.nc")
    with pytest.raises(FileNotFoundError, match="folder"):
        fit(Simulator(0), checkpoint=tmp_path / "missing" / "run.nc")
