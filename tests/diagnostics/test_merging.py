import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import pymc_abcfc as pma

GRID = np.linspace(-12, 12, 2401)


def predictive(law, grid=GRID):
    density = law.pdf(grid) if hasattr(law, "pdf") else law.pmf(grid)
    return xr.Dataset(
        {"density": ("value", density), "cdf": ("value", law.cdf(grid))}, {"value": grid}
    )


@settings(derandomize=True, deadline=None, max_examples=20)
@given(shift=st.floats(0, 4), even=st.booleans())
def test_shifted_normals_have_their_closed_forms(shift, even):
    grid = GRID if even else np.sinh(GRID / 4)
    found = pma.predictive_distances(
        predictive(stats.norm(), grid), predictive(stats.norm(shift), grid)
    )
    variation = 2 * stats.norm.cdf(shift / 2) - 1
    assert found["total_variation"] == pytest.approx(variation, abs=1e-4)
    assert found["overlap"] == pytest.approx(1 - variation, abs=1e-4)
    assert found["hellinger"] == pytest.approx(np.sqrt(1 - np.exp(-(shift**2) / 8)), abs=1e-4)
    if even:  # ∫(P − Q)² is half of the energy distance.
        energy = stats.foldnorm(shift / 2**0.5, scale=2**0.5).mean() - 2 / np.sqrt(np.pi)
        assert 24.01 * found["rmse"] ** 2 == pytest.approx(energy, abs=1e-4)


def test_counts_and_horizons():
    grid = np.arange(40)
    first = xr.concat([predictive(stats.poisson(rate), grid) for rate in (1, 4)], "horizon")
    found = pma.predictive_distances(first, predictive(stats.poisson(1), grid))
    np.testing.assert_allclose(found["hellinger"], [0, np.sqrt(1 - np.exp(-0.5))], atol=1e-6)


def test_grids_that_would_mislead_are_refused():
    narrow = predictive(stats.norm(), GRID / 12)
    with pytest.raises(ValueError, match=r"integrates to 0\.68"):
        pma.predictive_distances(narrow, narrow)
    with pytest.raises(ValueError, match="differ in their grids"):
        pma.predictive_distances(predictive(stats.norm()), narrow)
    with pytest.raises(TypeError, match="`second`"):
        pma.predictive_distances(narrow, GRID)
