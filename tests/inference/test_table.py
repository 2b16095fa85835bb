import numpy as np
import pymc as pm
import pytest

import pymc_abcfc as pma
from tests.inference.known_answers import (
    QUIET,
    TOLERANCE_BIAS,
    assert_follows,
    normal_mean,
    normal_posterior,
)


def test_a_table_serves_other_tolerances_summaries_and_data(tmp_path):
    calls = []

    def simulator(rng, mu, size):
        calls.append(size)
        return mu + rng.normal(size=size)

    with pm.Model():
        data = pm.Data("data", [0.5, 2.5])
        pma.Simulator("y", simulator, pm.Normal("mu", 0, 2), vectorized=True, observed=data)
        pma.simulate_table(300_000, **QUIET).save(tmp_path / "table.nc")
        calls.clear()
        table = pma.SimulationTable.load(tmp_path / "table.nc")
        both = pma.sample_rejection_abc(500, table=table, **QUIET)
        second = pma.sample_rejection_abc(
            table=table, summaries=["value[1]"], tolerance=0.05, **QUIET
        )
        pm.set_data({"data": [-1.0, -2.0]})
        newer = pma.sample_rejection_abc(table=table, quantile=0.005, **QUIET)
    assert not calls
    assert table.parameters["mu"].shape == (300_000,)
    assert table.summaries.sizes == {"simulation": 300_000, "summary": 2}
    assert_follows(both, "mu", normal_posterior(1.5, 0.5), TOLERANCE_BIAS)
    assert_follows(second, "mu", normal_posterior(2.5), TOLERANCE_BIAS)
    assert_follows(newer, "mu", normal_posterior(-1.5, 0.5), TOLERANCE_BIAS)


def test_a_table_keeps_a_stated_epsilon():
    with normal_mean(epsilon=1.0):
        idata = pma.sample_rejection_abc(table=pma.simulate_table(20_000, **QUIET), **QUIET)
    assert_follows(idata, "mu", normal_posterior(1.5, 2))


@pytest.mark.parametrize(
    "other",
    [{"observed": np.ones(5), "sum_stat": "mean"}, {"observed": np.ones(4), "sum_stat": "median"}],
)
def test_a_table_of_other_simulations_is_refused(other):
    table = pma.simulate_table(100, model=normal_mean(np.ones(4), sum_stat="mean"), **QUIET)
    with pytest.raises(ValueError, match="The `table` was made with"):
        pma.sample_rejection_abc(table=table, model=normal_mean(**other), **QUIET)


def test_unknown_summaries_and_huge_tables_are_refused():
    with normal_mean():
        with pytest.raises(ValueError, match=r"names from \['value'\]"):
            pma.sample_rejection_abc(summaries=["mean"], **QUIET)
        with pytest.raises(MemoryError, match="would need"):
            pma.simulate_table(1e13, **QUIET)
