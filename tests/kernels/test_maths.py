"""Compiled functions against NumPy and SciPy, over the whole range of doubles."""

import numpy as np
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from pymc_abcfc._kernels.scan import Scan

rng = np.random.default_rng(0)
SIZES = np.concatenate([10 ** rng.uniform(-320, 308, 4000), 10 ** rng.uniform(-3, 3, 8000)])
EDGES = [0.0, 0.5, 1, 2, 3, 707, 709.7, 709.8, 745.2, 5e-324, 1.7e308, np.inf, np.nan]
X = np.concatenate([SIZES, -SIZES, EDGES, np.negative(EDGES)])


def compiled(function, *arrays):
    inputs = [pt.dscalar() for _ in arrays]
    scan = Scan(parameters=inputs, results=[function(*inputs)])
    return scan(len(arrays[0]), parameters=arrays).results[0]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (pt.exp, np.exp),
        (pt.expm1, np.expm1),
        (pt.log, np.log),
        (pt.log1p, np.log1p),
        (pt.log10, np.log10),
        (pt.sqrt, np.sqrt),
        (pt.tanh, np.tanh),
        (pt.arctan, np.arctan),
        (pt.arctanh, np.arctanh),
        (pt.sigmoid, special.expit),
        (pt.softplus, lambda x: np.logaddexp(0, x)),
        (pt.erf, special.erf),
        (pt.erfc, special.erfc),
        (pt.erfcx, special.erfcx),
        (pt.sign, np.sign),
        (pt.floor, np.floor),
        (pt.round, np.round),
    ],
)
def test_whole_range(ours, theirs):
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(compiled(ours, X), theirs(X), rtol=3e-13, atol=1e-307)


@pytest.mark.parametrize(("ours", "theirs"), [(pt.sin, np.sin), (pt.cos, np.cos), (pt.tan, np.tan)])
def test_trigonometry(ours, theirs):
    x = X[~(np.abs(X) > 1e12) | np.isinf(X)]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(compiled(ours, x), theirs(x), rtol=1e-13)


def test_log_gamma_and_digamma():
    x = X[(np.abs(X) > 1e-300) & (X > -1e6) & (X < 1e300)]
    np.testing.assert_allclose(compiled(pt.gammaln, x), special.gammaln(x), rtol=1e-12, atol=1e-13)
    x = x[(x > 0) | (x % 1 != 0)]
    np.testing.assert_allclose(compiled(pt.psi, x), special.psi(x), rtol=1e-9, atol=1e-12)
    np.testing.assert_equal(compiled(pt.gammaln, [0, np.inf, np.nan]), [np.inf, np.inf, np.nan])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (pt.pow, np.power),
        (pt.maximum, np.maximum),
        (pt.minimum, np.minimum),
        (pt.neq, np.not_equal),
    ],
)
def test_two_arguments(ours, theirs):
    values = [-3, -2, -1, -0.5, 0, 0.3, 1, 2, 7.5, np.inf, np.nan]
    a, b = (grid.ravel() for grid in np.meshgrid(values, values))
    keep = ~(np.isnan(b) & (a == -1))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(compiled(ours, a, b)[keep], theirs(a, b)[keep], rtol=1e-13)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(-(10**9), 10**9), st.integers(1, 10**4))
def test_integer_division_is_exact(a, b):
    assert compiled(lambda x, y: x // y, [a], [b]) == a // b
    assert compiled(lambda x, y: x % y, [a], [b]) == a % b
    assert compiled(lambda x, y: x / y, [a * b], [b]) == a
