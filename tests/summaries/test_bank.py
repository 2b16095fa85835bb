import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pymc_abcfc as pma
from pymc_abcfc.distributions.description import Description
from pymc_abcfc.summaries import bind_summaries
from pymc_abcfc.summaries.bank import StatisticBank

SINGLE = 1e-5
"""The rounding in a sum of hundreds of single-precision terms."""


def bank(values):
    bound = bind_summaries(StatisticBank(), values.reshape(len(values), -1))
    return pd.Series(bound.observed, bound.names)


def earlier_average(values, weight, first):
    averages = pd.Series([first, *values]).ewm(alpha=weight, adjust=False).mean()
    return averages.to_numpy()[:-1]


def test_statistics_equal_their_definitions():
    values = pma.simulate(pma.StochasticVolatility(0, 0.95, 0.3), 500, random_seed=0).to_numpy()[0]
    e = values - np.median(values)
    e /= np.abs(e[1:]).sum() / len(e)
    scale = e**2 + 2 * earlier_average(e**2, 0.2, 1)
    size, shock = np.log(scale / 3), e / np.sqrt(scale)
    memory = earlier_average(size, 1 / 6, 0) - earlier_average(size, 1 / 16, 0)
    score = shock**2 - 0.27
    lasting = earlier_average(shock, 1 / 25, 0)
    expected = {
        "score after shocks over 25 steps": np.mean(score * lasting),
        "size after shocks over 25 steps": np.mean(size * lasting),
        "drift of shocks": np.mean(lasting**2),
        "squared mean size": size.mean() ** 2,
        "log variation of size": np.log(np.mean((size - earlier_average(size, 1 / 6, 0)) ** 2)),
        "runs of large shocks": np.mean(score * 2 * earlier_average(score, 0.5, 0)),
        "mean": e.mean(),
        "log variance": np.log(e.var()),
        "log mean deviation": np.log(np.abs(e).mean()),
        "score of size over 6 steps": np.mean(shock**2 * memory),
        "trend": np.cov(e, np.arange(500) / 500, ddof=0)[0, 1],
        "log variance of size": np.log(size.var()),
        "shock^3": np.mean(shock**3),
        "size after shock": size[1:] @ shock[:-1] / 500 - size.mean() * shock.mean(),
        "autocorrelation 3": (e[3:] @ e[:-3] / 500 - e.mean() ** 2) / e.var(),
        "variation over 8 steps": np.mean((e - earlier_average(e, 1 / 8, 0)) ** 2) / e.var(),
        "variation of size over 45 steps": np.mean((size - earlier_average(size, 1 / 45, 0)) ** 2)
        / size.var(),
    }
    np.testing.assert_allclose(bank(values)[list(expected)], list(expected.values()), atol=SINGLE)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.floats(-8, 8), st.floats(-1e6, 1e6), st.sampled_from([0.0, 0.99]))
def test_units_and_level_change_nothing(log_unit, level, phi):
    values = pma.simulate(pma.ARMA(phi), 300, draws=2, random_seed=0).to_numpy().T
    np.testing.assert_allclose(bank((values + level) * 10**log_unit), bank(values), atol=SINGLE)


@pytest.mark.parametrize("wild", [0.0, 25.0, -14_000.0, 1e100])
def test_constant_and_wild_paths_give_finite_statistics(wild):
    values = np.random.default_rng(0).normal(size=(200, 2))
    paths = np.stack([values, np.zeros_like(values)])
    paths[:, 50] = wild
    assert np.isfinite(bind_summaries(StatisticBank(), values).of_paths(paths)).all()


def test_faint_noise_on_a_wave_keeps_all_its_digits():
    noise = np.random.default_rng(0).normal(size=500)
    waves = [bank(np.sin(np.arange(500.0)) + size * noise) for size in (0, 1e-9)]
    assert 0 < abs(waves[1] - waves[0])["autocorrelation 2"] < 1e-8


def test_counts_gain_the_shares_of_zeros_and_repeats():
    found = bank(np.array([2.0, 0, 0, 1, 3, 3, 3, 0, 5, 1]))
    np.testing.assert_allclose(found[["zeros", "repeats"]], [0.3, 0.3])


@pytest.mark.parametrize("shape", [(60,), (30, 2), (5, 8), (12, 15)])
def test_a_black_box_is_described_without_its_gaps_or_the_observed_values(shape):
    rng = np.random.default_rng(0)
    data, other = rng.normal(size=(2, *shape))
    data.flat[3] = other.flat[3] = np.nan
    describe = Description(data)
    found = describe(data[None])[0]
    np.testing.assert_array_equal(Description(5 + other)(data[None])[0], found)
    assert np.isfinite(found).all() and len(set(describe.names)) == len(found)
    first = data[:, 0] if shape == (30, 2) else data
    np.testing.assert_allclose(found[:2], [np.nanmean(first), np.nanstd(first)])
