import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pymc_abcfc.inference.projection import learn_projection

NOISE = np.linspace(1, 4, 25)


def noisy_copies(rng, rows):
    """Statistics that each measure one parameter, so their precision-weighted mean suffices."""
    position = rng.normal(size=(rows, 1))
    return position, position + NOISE * rng.normal(size=(rows, len(NOISE)))


def test_the_summary_is_the_posterior_mean_in_posterior_standard_deviations():
    rng = np.random.default_rng(0)
    projection = learn_projection(*noisy_copies(rng, 20_000), np.zeros(25))
    _, fresh = noisy_copies(rng, 2000)
    exact = fresh @ NOISE**-2 / np.sqrt(1 + (NOISE**-2).sum())
    learned = projection(fresh)[:, 0]
    assert abs(np.corrcoef(learned, exact)[0, 1]) > 0.995
    assert learned.std() == pytest.approx(exact.std(), rel=0.05)
    assert (projection.weights == 1).all()


def test_a_statistic_that_no_simulation_matches_loses_its_pull():
    position, statistics = noisy_copies(np.random.default_rng(0), 20_000)
    projection = learn_projection(position, statistics, 40.0 * (np.arange(25) == 0))
    assert np.flatnonzero(projection.weights < 1).tolist() == [0]
    # At full weight it would pull the estimate by 15 posterior standard deviations.
    assert abs(projection(np.zeros((1, 25)))[0, 0]) < 0.5


def test_a_mirrored_parameter_is_learned_through_its_square():
    rng = np.random.default_rng(0)
    position = rng.uniform(-2, 2, (5000, 1))
    statistics = np.hstack([position**2, np.zeros((5000, 5))]) + 0.2 * rng.normal(size=(5000, 6))
    squares = learn_projection(position, statistics, np.eye(6)[0]).squares(statistics)
    nearest = np.abs(position[np.argsort(squares)[:300]])
    assert abs(nearest.mean() - 1) < 0.05 and nearest.std() < 0.14


@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.integers(0, 1000), st.sampled_from([1, 3, 20, 3000]))
def test_units_constants_and_copies_do_no_harm(seed, rows):
    rng = np.random.default_rng(seed)
    position, statistics = noisy_copies(rng, rows)
    statistics = np.column_stack([statistics, statistics[:, 0], np.full(rows, 0.1)])
    observed, units = np.append(np.zeros(26), 0.1), 10 ** rng.uniform(-6, 6, 27)
    plain = learn_projection(position, statistics, observed).squares(statistics)
    scaled = learn_projection(1e6 * position, units * statistics, units * observed)
    assert np.isfinite(plain).all()
    if rows > 1:
        np.testing.assert_allclose(scaled.squares(units * statistics), plain, rtol=1e-3, atol=1e-4)
