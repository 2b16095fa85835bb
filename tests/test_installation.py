"""Whole fits in fresh processes, with a cache of compiled kernels that is shared or unwritable."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

FIT = """
import sys
import pymc as pm
import pymc_abcfc as pma

print("ready", flush=True)
sys.stdin.read()
counts = pma.simulate(pma.INAR(rho=0.4, lam=2), 200, random_seed=0)[0].to_numpy()
with pm.Model():
    process = pma.INAR(0.4, pm.Uniform("lam", 0, 10))
    pma.ProcessSimulator("y", process, pma.Moments(1), observed=counts)
    idata = pma.sample_smc_abc(200, cores=1, random_seed=1, progressbar=False)
print(idata.posterior["lam"].mean().item())
"""


def start_fit(cache):
    return subprocess.Popen(
        [sys.executable, "-B", "-c", FIT],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"PYMC_ABCFC_CACHE": str(cache)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


@pytest.mark.slow
def test_processes_that_compile_at_once_or_cannot_write_give_the_same_fit(tmp_path):
    shared, plain_file = tmp_path / "shared", tmp_path / "file"
    plain_file.touch()  # Permissions would not stop root, but nobody can write under a file.
    with (
        start_fit(shared) as first,
        start_fit(shared) as second,
        start_fit(plain_file / "cache") as unwritable,
    ):
        fits = first, second, unwritable
        # Imports take uneven times, so all wait for each other before they compile.
        ready = [fit.stdout.readline() for fit in fits]
        for fit in fits:
            fit.stdin.close()
        means = [fit.stdout.read() for fit in fits]

    assert ready == ["ready\n"] * 3
    assert [fit.returncode for fit in fits] == [0, 0, 0]
    assert len(set(means)) == 1
    assert float(means[0]) == pytest.approx(2, abs=0.4)  # Three standard errors of the estimate.
    assert {entry.suffix for entry in shared.iterdir()} == {".o"}
