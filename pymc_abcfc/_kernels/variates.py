"""Draws from the standard distributions, one for each lane.

The arguments are those of PyTensor's random variables. Invalid ones give NaN, which marks the
simulation as failed. A rejection loop repeats until every lane has accepted.
"""

import math
from collections.abc import Callable, Sequence

from pymc_abcfc._kernels.lanes import BOOL, Cell, Number, Value, constant, when, where, while_any
from pymc_abcfc._kernels.maths import (
    cos,
    exp,
    floor,
    log,
    log1p,
    log_gamma_of_positive,
    log_of_normal,
    sin,
    sqrt,
)
from pymc_abcfc._kernels.streams import Streams

# Below this mean, adding up probabilities from zero is quicker than rejection.
_SEARCH_BELOW = 64
# Above this, the difference of log factorials in the acceptance test is lost to rounding.
LARGEST_COUNT = 1e12


def _only_if(valid: Value, value: Number) -> Value:
    return where(valid, value, math.nan)


def _scale(scale: Value) -> Value:
    return _only_if(scale >= 0, scale)


def _exponential(streams: Streams) -> Value:
    return -log_of_normal(streams.uniform())


def _first_accepted(
    streams: Streams, wanted: Value, propose: Callable[[], tuple[Value, Value]]
) -> Value:
    streams.in_step = False
    result, waiting = Cell(math.nan), Cell(wanted, BOOL)
    with while_any(lambda: waiting.value):
        candidate, accepted = propose()
        result.value = where(waiting.value & accepted, candidate, result.value)
        waiting.value &= ~accepted
    return result.value


def _gamma_factors(streams: Streams, shape: Value) -> tuple[Value, Value]:
    """Marsaglia and Tsang's method. The draw is the first factor times e to the second."""
    d = where(shape < 1, shape + 1, shape) - 1 / 3
    c = 1 / sqrt(9 * d)

    def propose() -> tuple[Value, Value]:
        z = streams.normal()
        root = 1 + c * z
        v = root * root * root
        bound = 0.5 * z * z + d * (1 - v + log_of_normal(v))
        return d * v, (root > 0) & (-_exponential(streams) < bound)

    large, exponent = _first_accepted(streams, (shape > 0) & (shape < 1e300), propose), Cell(0)
    with when(shape < 1):
        exponent.value = where(shape < 1, -_exponential(streams) / shape, 0)
    return large, exponent.value


def gamma(streams: Streams, shape: Value, scale: Number = 1) -> Value:
    large, exponent = _gamma_factors(streams, shape)
    result = Cell(large)
    with when(shape < 1):
        result.value = large * exp(exponent)
    return result.value * _scale(constant(scale))


def beta(streams: Streams, a: Value, b: Value) -> Value:
    (x, x_exponent), (y, y_exponent) = _gamma_factors(streams, a), _gamma_factors(streams, b)
    return x / (x + y * exp(y_exponent - x_exponent))


def _search(streams: Streams, wanted: Value, at_zero: Value, ratio: Callable) -> Value:
    """Invert the cdf of a count, where `ratio(k)` is p(k + 1) / p(k)."""
    k, count, mass = Cell(0, width=None), Cell(0), Cell(where(wanted, at_zero, 1))
    left = Cell(streams.uniform() - mass.value)
    with while_any(lambda: left.value > 0):
        count.value += where(left.value > 0, 1, 0)
        mass.value *= where(left.value > 0, ratio(k.value), 0)
        left.value -= mass.value
        k.value += 1
    return _only_if(wanted, count.value)


def _transformed_rejection(
    streams: Streams, wanted: Value, hat: Sequence[Value], largest: Number, log_mass: Callable
) -> Value:
    """Hörmann's PTRS and BTRS, which differ only in the constants of the hat."""
    a, b, centre, height = hat

    def propose() -> tuple[Value, Value]:
        u = streams.uniform() - 0.5
        inverse = 1 / (0.5 - abs(u))
        k = floor((2 * a * inverse + b) * u + centre)
        level = log_of_normal(streams.uniform() * height / (a * inverse * inverse + b))
        return k, (k >= 0) & (k <= largest) & (level <= log_mass(k))

    return _first_accepted(streams, wanted, propose)


def poisson(streams: Streams, rate: Value) -> Value:
    small = (rate >= 0) & (rate < _SEARCH_BELOW)
    result = Cell(_search(streams, small, exp(-rate), lambda k: rate * (1 / (k + 1))))
    large = (rate >= _SEARCH_BELOW) & (rate <= LARGEST_COUNT)
    with when(large):
        b, log_rate = 0.931 + 2.53 * sqrt(rate), log_of_normal(rate)
        hat = (0.02483 * b - 0.059, b, rate + 0.43, 1.1239 + 1.1328 / (b - 3.4))
        draw = _transformed_rejection(
            streams, large, hat, math.inf, lambda k: k * log_rate - rate - _log_factorial(k)
        )
        result.value = where(large, draw, result.value)
    return result.value


def _log_factorial(k: Value) -> Value:
    return log_gamma_of_positive(k + 1)


def binomial(streams: Streams, n: Value, chance: Value) -> Value:
    p = where(chance > 0.5, 1 - chance, chance)
    valid = (p >= 0) & (n >= 0) & (n <= LARGEST_COUNT) & floor(n).equals(n)
    odds, small = p / (1 - p), n * p < _SEARCH_BELOW
    result = Cell(
        _search(
            streams, valid & small, exp(n * log1p(-p)), lambda k: (n - k) * odds * (1 / (k + 1))
        )
    )
    with when(valid & ~small):
        spread, mode, log_odds = sqrt(n * p * (1 - p)), floor((n + 1) * p), log(odds)
        b = 1.15 + 2.53 * spread
        hat = (0.0248 * b + 0.01 * p - 0.0873, b, n * p + 0.5, (2.83 + 5.1 / b) * spread)

        def log_mass(k: Value) -> Value:
            return k * log_odds - _log_factorial(k) - _log_factorial(n - k)

        peak = log_mass(mode)
        draw = _transformed_rejection(streams, valid & ~small, hat, n, lambda k: log_mass(k) - peak)
        result.value = where(small, result.value, draw)
    return where(chance > 0.5, n - result.value, result.value)


def categorical(streams: Streams, chances: Sequence[Value]) -> Value:
    u, total, index = streams.uniform(), chances[0], constant(0)
    valid = total >= 0
    for chance in chances[1:]:
        index = index + where(u > total, 1, 0)
        total, valid = total + chance, valid & (chance >= 0)
    return _only_if(valid & (abs(total - 1) < 1e-5), index)


def normal(streams: Streams, mu: Value, sigma: Value) -> Value:
    return mu + _scale(sigma) * streams.normal()


def student_t(streams: Streams, nu: Value, mu: Value, sigma: Value) -> Value:
    """Bailey's polar form, which needs no rejection: a t radius times the cosine of an angle."""
    radius = sqrt(_only_if(nu > 0, nu) * (exp(_exponential(streams) * (2 / nu)) - 1))
    return mu + _scale(sigma) * radius * cos(math.pi * streams.uniform())


def laplace(streams: Streams, mu: Value, scale: Value) -> Value:
    u = 2 * streams.uniform() - 1
    size = _scale(scale) * log_of_normal(abs(u))
    return mu + where(u < 0, size, -size)


def cauchy(streams: Streams, mu: Value, scale: Value) -> Value:
    angle = math.pi * streams.uniform()
    return mu + _scale(scale) * cos(angle) / sin(angle)


def bernoulli(streams: Streams, p: Value) -> Value:
    return where(streams.uniform() < p, 1, 0) + _only_if((p >= 0) & (p <= 1), 0)


def negative_binomial(streams: Streams, n: Value, p: Value) -> Value:
    return poisson(streams, gamma(streams, n, (1 - p) / p))


def noncentral_chi_squared(streams: Streams, freedom: Value, offset: Value) -> Value:
    """A shifted normal's square plus a central part; with little freedom, a Poisson mixture."""
    few = freedom <= 1
    shape = Cell(0.5 * (freedom - 1))
    with when(few):
        mixed = 0.5 * freedom + poisson(streams, where(few, 0.5 * offset, 0))
        shape.value = where(few, mixed, shape.value)
    shifted = streams.normal() + sqrt(offset)
    return gamma(streams, shape.value, 2) + where(few, 0, shifted * shifted)


# By the name of the random variable's class, since PyMC subclasses some to reorder arguments.
VARIATES: dict[str, Callable[..., Value]] = {
    "NormalRV": normal,
    "HalfNormalRV": lambda s, mu, sigma: mu + _scale(sigma) * abs(s.normal()),
    "LogNormalRV": lambda s, mu, sigma: exp(normal(s, mu, sigma)),
    "StudentTRV": student_t,
    "LaplaceRV": laplace,
    "CauchyRV": cauchy,
    "UniformRV": lambda s, low, high: low + _scale(high - low) * s.uniform(),
    "ExponentialRV": lambda s, scale: _scale(scale) * _exponential(s),
    "GammaRV": gamma,
    "InvGammaRV": lambda s, shape, scale: _scale(scale) / gamma(s, shape),
    "BetaRV": beta,
    "BernoulliRV": bernoulli,
    "BinomialRV": binomial,
    "PoissonRV": poisson,
    "NegBinomialRV": negative_binomial,
    "NoncentralChiSquaredRV": noncentral_chi_squared,
}
