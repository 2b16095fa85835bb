"""With the default summaries, each process's posterior covers the truth and beats the prior."""

import numpy as np
import pymc as pm
import pytest

import pymc_abcfc as pma

STEPS, DATASETS = 400, 200
SEASON = np.column_stack([f(np.arange(STEPS) * np.pi / 6) for f in (np.sin, np.cos)])


def volatility(**options):
    return lambda u: pma.StochasticVolatility(
        u("mu", -2, 2), u("rho", 0.5, 0.98), u("sigma", 0.1, 0.8),
        **{name: u(name, *limits) for name, limits in options.items()},
    )  # fmt: skip


PROCESSES = {
    "ARMA": lambda u: pma.ARMA(u("phi", -0.9, 0.9), u("theta", -0.9, 0.9), u("sigma", 0.5, 2)),
    "GARCH": lambda u: pma.GARCH(u("omega", 0.05, 1), u("alpha", 0, 0.4), u("beta", 0, 0.55)),
    "INAR": lambda u: pma.INAR(u("rho", 0.05, 0.9), u("lam", 0.5, 6)),
    "counts": lambda u: pma.NegativeBinomialCounts(
        u("mu", 0, 3), 0.8, u("sigma", 0, 0.4), 10, [u("sine", -1, 1), u("cosine", -1, 1)], SEASON
    ),
    "square root": lambda u: pma.SquareRootVolatility(0.1, u("theta", 0.3, 3), u("sigma", 0.05, 1)),
    "Student-t": volatility(nu=(2.5, 10)),
    "leverage": volatility(leverage=(-0.9, 0.9)),
    "stable returns": volatility(return_alpha=(1.2, 2)),
    "stable shocks": volatility(shock_alpha=(1.2, 2)),
    "jumps": lambda u: pma.JumpStochasticVolatility(
        u("psi0", -1.5, 0.5), 1, u("sigma_bv", 0.1, 1), 0, u("rho", 0.5, 0.95), 0.2, 1.8,
        0.01, 0.7, 0.1, 0, u("sigma_z", 0.5, 3),
    ),
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("name", PROCESSES)
def test_coverage_and_width(name):
    with pm.Model():
        process = PROCESSES[name](pm.Uniform)
        data = pma.simulate(process, STEPS, random_seed=0).isel(draw=0, drop=True)
        pma.ProcessSimulator("y", process, observed=data)
        table = pma.simulate_table(60_000, random_seed=0, progressbar=False)
        # A table's tolerance is far wider than SMC's, and the adjustment takes that out.
        found = pma.check_calibration(table, datasets=DATASETS, adjust=True, random_seed=0).coverage
    print(f"\n{name}\n{found.round(2)}")
    assert np.abs(found["90%"] - 0.9).max() < 4 * np.sqrt(0.09 / DATASETS)
    assert found["width"].max() < 0.9
    assert found["width"].mean() < 0.65
