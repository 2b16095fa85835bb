"""Elementary and special functions on lanes, free of calls to the scalar C library.

Each reduces its argument to a short range, and there evaluates a polynomial that is fitted to
NumPy's or SciPy's function. NaN and infinities pass through as they do in NumPy.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

from pymc_abcfc._kernels.lanes import (
    F32,
    F64,
    I32,
    I64,
    Cell,
    Number,
    Value,
    constant,
    intrinsic,
    when,
    where,
)

# The integer type of the same size, the bits of the mantissa, and the exponent's bias.
_FORMATS = {F64: (I64, 52, 1023), F32: (I32, 23, 127)}
_LOG_2, _LOG_2_TAIL = math.log(2), 2.3190468138462996e-17
_PI_TAIL = 1.2246467991473532e-16
_STIRLING_FROM = 8


@cache
def fit(function: Callable, low: float, high: float, terms: int) -> Sequence[float]:
    """Coefficients, lowest power first, of a near-minimax polynomial on [low, high]."""
    series = Chebyshev.interpolate(function, terms - 1, domain=[low, high])
    return [float(c.real) for c in series.convert(kind=Polynomial).coef]


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total: Number = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = x * total + coefficient
    return total


def sqrt(x: Number) -> Value:
    return intrinsic("sqrt", x)


def floor(x: Number) -> Value:
    return intrinsic("floor", x)


def is_nan(x: Value) -> Value:
    return x.differs(x)


def at_least(x: Value, low: Number) -> Value:
    """The larger of the two; NaN in `x` is kept."""
    return where(x < low, low, x)


def at_most(x: Value, high: Number) -> Value:
    return where(x > high, high, x)


def _exprel(rough: bool = False) -> Sequence[float]:
    return fit(special.exprel, -0.35, 0.35, 6 if rough else 11)


def exp(x: Value, *, rough: bool = False) -> Value:
    """e^x = 2^k e^r. Results under three times the smallest normal number become zero."""
    integer, bits, bias = _FORMATS[x.element]
    x = at_most(at_least(x, (1 - bias) * _LOG_2), (bias + 1.25) * _LOG_2)
    # Adding this rounds to an integer, and leaves the exponent of 2^(k-1) in the lowest bits.
    rounder = 1.5 * 2.0**bits + bias - 1
    rounded = x * (1 / _LOG_2) + rounder
    k = rounded - rounder
    r = x - k * _LOG_2
    rough = rough or x.element == F32
    if not rough:
        r = r - k * _LOG_2_TAIL
    doubled = polynomial(r, [2, *(2 * c for c in _exprel(rough))])
    return doubled * (rounded.view(integer) << bits).view(x.element)


def expm1(x: Value) -> Value:
    return where(abs(x) < 0.35, x * polynomial(x, _exprel()), exp(x) - 1)


def _atanh_ratio(square: np.ndarray) -> np.ndarray:
    return 2 * np.arctanh(np.sqrt(square)) / np.sqrt(square)


def log_of_normal(x: Value) -> Value:
    """ln x = k ln 2 + 2 artanh((m - 1) / (m + 1)), for x positive, finite and not subnormal."""
    integer, bits, bias = _FORMATS[x.element]
    shift = constant(1, x.element).view(integer) - constant(0.5**0.5, x.element).view(integer)
    exponent = (x.view(integer) + shift) >> bits
    m = (x.view(integer) - ((exponent - bias) << bits)).view(x.element)
    # AVX2 can't convert 64-bit integers, so the exponent is placed in a mantissa.
    k = (exponent | constant(2.0**bits, x.element).view(integer)).view(x.element) - (2**bits + bias)
    s = (m - 1) / (m + 1)
    return k * _LOG_2 + s * polynomial(s * s, fit(_atanh_ratio, 0, 0.03, 8 if bits > 23 else 4))


def log(x: Value) -> Value:
    tiny = x < 2.0**-1022
    result = log_of_normal(where(tiny, x * 2.0**64, x)) - where(tiny, 64 * _LOG_2, 0)
    edge = where(x.equals(0), -math.inf, where(x < 0, math.nan, x))
    return where((x > 0) & (x < math.inf), result, edge)


def log1p(x: Value) -> Value:
    u = 1 + x
    return log(u) + where((u > 0) & (u < 2), (x - (u - 1)) / u, 0)


def power(x: Value, y: Value) -> Value:
    size = where(y.equals(0) | abs(x).equals(1), 1, exp(y * log(abs(x))))
    signed = where(floor(y * 0.5).equals(y * 0.5), size, -size)
    return where(x < 0, where(floor(y).equals(y), signed, math.nan), size)


def sin_ratio(square: np.ndarray) -> np.ndarray:
    return np.sinc(np.sqrt(square) / np.pi)


def _sine_about(x: Value, turns: Value, sign_turns: Value) -> Value:
    """±sin(x - π turns), negative where `sign_turns` is odd."""
    r = intrinsic("fma", turns, -_PI_TAIL, intrinsic("fma", turns, -math.pi, x))
    r = where(floor(sign_turns * 0.5).equals(sign_turns * 0.5), r, -r)
    return r * polynomial(r * r, fit(sin_ratio, 0, 2.5, 9))


def sin(x: Value) -> Value:
    turns = floor(x * (1 / math.pi) + 0.5)
    return _sine_about(x, turns, turns)


def cos(x: Value) -> Value:
    turns = floor(x * (1 / math.pi))
    return _sine_about(x, turns + 0.5, turns + 1)


def _arctan_ratio(square: np.ndarray) -> np.ndarray:
    return np.arctan(np.sqrt(square)) / np.sqrt(square)


def arctan(x: Value) -> Value:
    size = abs(x)
    large, middle = size > 1 + 2**0.5, size > 2**0.5 - 1
    r = where(large, -1 / size, where(middle, (size - 1) / (size + 1), size))
    base = where(large, math.pi / 2, where(middle, math.pi / 4, 0))
    return intrinsic("copysign", base + r * polynomial(r * r, fit(_arctan_ratio, 0, 0.172, 12)), x)


def _erfcx_flattened(t: np.ndarray) -> np.ndarray:
    x = 3.75 * (1 + t) / (1 - t)
    return (1 + 2 * x) * special.erfcx(x)


def _erfcx_of_size(x: Value) -> Value:
    t = 1 - 7.5 / (abs(x) + 3.75)
    return polynomial(t, fit(_erfcx_flattened, -1, 1, 22)) / (1 + 2 * abs(x))


def erfcx(x: Value) -> Value:
    positive = _erfcx_of_size(x)
    return where(x < 0, 2 * exp(x * x) - positive, positive)


def erfc(x: Value) -> Value:
    positive = _erfcx_of_size(x) * exp(-(x * x))
    return where(x < 0, 2 - positive, positive)


def _erf_ratio(square: np.ndarray) -> np.ndarray:
    return special.erf(np.sqrt(square)) / np.sqrt(square)


def erf(x: Value) -> Value:
    return where(abs(x) < 0.5, x * polynomial(x * x, fit(_erf_ratio, 0, 0.25, 9)), 1 - erfc(x))


def _bernoulli_terms(divisor: Callable[[int], int]) -> list[float]:
    return [b / divisor(2 * k) for k, b in enumerate(special.bernoulli(14)[2::2], start=1)]


def log_gamma_of_positive(x: Value) -> Value:
    """Stirling's series, after Γ(x + 1) = x Γ(x) has raised a small argument."""
    small = x < _STIRLING_FROM
    z = where(small, x + _STIRLING_FROM, x)
    rising = x
    for k in range(1, _STIRLING_FROM):
        rising = rising * (x + k)
    inverse = 1 / z
    series = inverse * polynomial(inverse * inverse, _bernoulli_terms(lambda n: n * (n - 1)))
    stirling = (z - 0.5) * (log_of_normal(z) - 1) + (math.log(2 * math.pi) - 1) / 2 + series
    return stirling - log(where(small, rising, 1))


def _sin_pi(x: Value) -> Value:
    """sin(π (x - round x)), which is exactly zero at the integers."""
    return sin(math.pi * (x - floor(x + 0.5)))


def log_gamma(x: Value) -> Value:
    result = Cell(log_gamma_of_positive(where(x < 0, 1 - x, x)), width=x.width)
    with when(x < 0):
        result.value = where(x < 0, log(math.pi / abs(_sin_pi(x))) - result.value, result.value)
    return result.value


def digamma(x: Value) -> Value:
    z, steps = where(x < 0, 1 - x, x), constant(0)
    for k in range(_STIRLING_FROM):
        steps = steps + 1 / (z + k)
    z = z + _STIRLING_FROM
    square = 1 / (z * z)
    result = log(z) - 0.5 / z - square * polynomial(square, _bernoulli_terms(lambda n: n)) - steps
    return where(x < 0, result - math.pi * cos(math.pi * (x - floor(x + 0.5))) / _sin_pi(x), result)
