import numpy as np
import pymc as pm
import pytest
from scipy.stats import binom

import pymc_abcfc as pma


def table_of(model, simulations=30_000, seed=0):
    return pma.simulate_table(simulations, model=model, random_seed=seed, progressbar=False)


def test_a_wide_tolerance_fails_and_adjustment_mends_it(normal_model):
    with normal_model() as model:
        table = table_of(model)
        mean = [table.summaries["summary"][0].item()]
        tight = pma.check_calibration(table, summaries=mean, random_seed=0)
        wide = pma.check_calibration(table, summaries=mean, quantile=0.1, random_seed=0)
        mended = pma.check_calibration(table, quantile=0.1, adjust=True, random_seed=0)
    assert tight.calibrated and mended.calibrated and not wide.calibrated
    assert wide.coverage.loc["mu", "50%"] > 0.8
    for found in (tight, mended):
        assert found.coverage.loc["mu", "width"] == pytest.approx(0.1 / 3, rel=0.05)
        assert found.coverage.loc["mu", "90%"] == pytest.approx(0.9, abs=4 * np.sqrt(0.09 / 300))


def test_a_summary_that_says_nothing_is_calibrated_but_wide(normal_model):
    with normal_model() as model:
        table = table_of(model)
        found = pma.check_calibration(
            table, summaries=[table.summaries["summary"][1].item()], random_seed=0
        )
    assert found.calibrated and found.coverage.loc["mu", "width"] == pytest.approx(1, abs=0.05)


def test_ties_and_soft_potentials():
    with pm.Model() as model:
        count, ignored = pm.Poisson("count", 3), pm.Normal("ignored", 0, 1)
        pm.Potential("narrower", -1.5 * ignored**2)
        pma.Simulator(
            "y",
            lambda rng, n, size: rng.binomial(n, 0.7, size),
            count,
            vectorized=True,
            observed=[2],
        )
        found = pma.check_calibration(table_of(model), random_seed=0)
    assert found.calibrated and list(found.ranks) == ["count", "ignored"]


def test_a_small_table_is_refused(normal_model):
    with normal_model() as model, pytest.raises(ValueError, match="larger table"):
        pma.check_calibration(table_of(model, 1000), quantile=0.001)


@pytest.mark.slow
def test_false_alarms(normal_model):
    with normal_model() as model:
        table = table_of(model, 1_000_000)
        mean = [table.summaries["summary"][0].item()]
        parts = (table.dataset.isel(simulation=slice(i, None, 50)) for i in range(50))
        p = np.array(
            [
                pma.check_calibration(
                    pma.SimulationTable(part), summaries=mean, cores=1, random_seed=seed
                ).p_value
                for seed, part in enumerate(parts)
            ]
        )
    print((p <= 0.01).sum(), (p <= 0.05).sum())
    assert all((p <= level).sum() <= binom.ppf(0.999, 50, level) for level in (0.01, 0.05))
