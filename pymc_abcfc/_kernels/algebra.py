"""PyTensor's scalar operations on lanes, with the shortcuts that densities and scores invite.

Integers are held as doubles, which is exact up to 2^53. Truth values stay as masks until they
meet arithmetic.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

from pymc_abcfc._kernels import maths
from pymc_abcfc._kernels.lanes import BOOL, F32, Number, Value, constant, intrinsic, where
from pymc_abcfc._kernels.precision import IS_ROUGH


class _Exponential(Value):
    """e^x, which remembers x: a log density takes the logarithm again."""

    def __init__(self, exponent: Value) -> None:
        super().__init__(maths.exp(exponent, rough=IS_ROUGH.get()).ir)
        self.exponent = exponent


class _Root(Value):
    """factor · (√square)^power, for a known factor."""

    def __init__(self, value: Value, square: Value, power: int, factor: float) -> None:
        super().__init__(value.ir)
        self.square, self.power, self.factor = square, power, factor


class _OverRoot(Value):
    """top / (√square)^power. In a normal's score the roots pair off, and one division serves."""

    def __init__(self, top: Number, square: Value, power: int) -> None:
        inverses = [1 / maths.sqrt(square)] * power
        if power % 2 == 0:
            inverses = [1 / where(square < 0, math.nan, square)] * (power // 2)
        super().__init__(_traced(reduce(multiply, inverses, top)).ir)
        self.top, self.square, self.power = top, square, power

    def top_at(self, power: int) -> Number:
        """The top that gives this value under a power that is lower by an even number."""
        if power == self.power:
            return self.top
        return Value(_OverRoot(self.top, self.square, self.power - power).ir)


def _known(x: Number) -> bool:
    return not isinstance(x, Value)


def real(x: Number) -> Number:
    """`x` as a double, unless it is a single. A number that is known stays a Python number."""
    return float(x) if _known(x) else _traced(x)


def _traced(x: Number) -> Value:
    return x if isinstance(x, Value) and x.element == F32 else constant(x)


def _truth(x: Number) -> Value:
    return constant(bool(x) if _known(x) else x, BOOL)


def add(a: Number, b: Number) -> Number:
    a, b = real(a), real(b)
    if _known(a) and a == 0:
        return b
    if _over_one_root(a, b) and (a.power - b.power) % 2 == 0:
        least = min(a.power, b.power)
        return _OverRoot(add(a.top_at(least), b.top_at(least)), a.square, least)
    return a if _known(b) and b == 0 else a + b


def _over_one_root(a: Number, b: Number) -> bool:
    return isinstance(a, _OverRoot) and isinstance(b, _OverRoot) and a.square is b.square


def multiply(a: Number, b: Number) -> Number:
    a, b = (real(b), real(a)) if _known(a) else (real(a), real(b))
    if _known(b) and b in (0, 1):
        return a if b else 0.0
    if isinstance(a, _Root) and _known(b):
        return _Root(a * b, a.square, a.power, a.factor * b)
    if isinstance(a, _Root) and isinstance(b, _Root) and a.square is b.square:
        return _Root(a * b, a.square, a.power + b.power, a.factor * b.factor)
    if _over_one_root(a, b):
        return _OverRoot(multiply(a.top, b.top), a.square, a.power + b.power)
    for x, other in ((a, b), (b, a)):
        if isinstance(x, _OverRoot) and x.power % 2:
            return _OverRoot(multiply(x.top, other), x.square, x.power)
    return a * b


def negative(a: Number) -> Number:
    if isinstance(a, _OverRoot):
        return _OverRoot(negative(a.top), a.square, a.power)
    return -real(a)


def subtract(a: Number, b: Number) -> Number:
    return add(a, negative(b))


def divide(a: Number, b: Number) -> Number:
    if _known(a) and a == 0:
        return 0.0
    if isinstance(b, _Root):
        return multiply(a, _OverRoot(1 / b.factor, b.square, b.power))
    return real(a) / _traced(b) if _known(a) else real(a) / real(b)


def sqrt(x: Number) -> Value:
    square = _traced(x)
    root = maths.sqrt(square)
    # Singles would overflow in the products that pairing off the roots makes.
    return root if square.element == F32 else _Root(root, square, 1, 1.0)


def exp(x: Number) -> Value:
    return _Exponential(constant(x))


def log(x: Number) -> Value:
    if isinstance(x, _Exponential):
        return x.exponent
    x = _traced(x)
    # Whoever asks for singles keeps them positive and finite.
    return maths.log_of_normal(x) if x.element == F32 else maths.log(x)


def power(x: Number, y: Number) -> Number:
    if _known(y) and abs(y) <= 16 and float(2 * y).is_integer():
        if y < 0:
            return divide(1, power(x, -y))
        return reduce(multiply, [x] * int(y), sqrt(x) if y % 1 else 1.0)
    return maths.power(constant(x), constant(y))


def select(condition: Number, a: Number, b: Number) -> Number:
    if _known(condition):
        return a if condition else b
    if _known(a) and _known(b) and a == b:
        return a
    return where(_truth(condition), real(a), real(b))


def maximum(a: Number, b: Number) -> Value:
    a, b = constant(a), constant(b)
    return where(maths.is_nan(b), b, maths.at_least(a, b))


def minimum(a: Number, b: Number) -> Value:
    a, b = constant(a), constant(b)
    return where(maths.is_nan(b), b, maths.at_most(a, b))


def _clip(x: Number, low: Number, high: Number) -> Value:
    x, low, high = _traced(x), real(low), real(high)
    return where(x < low, low, maths.at_most(x, high))


def both(a: Number, b: Number) -> Value:
    return _truth(a) & _truth(b)


def either(a: Number, b: Number) -> Value:
    return _truth(a) | _truth(b)


def _tanh(x: Value) -> Value:
    gap = maths.expm1(-2 * abs(x))
    return intrinsic("copysign", gap / (gap + 2), x)


def _log1mexp(x: Value) -> Value:
    return where(x < -math.log(2), maths.log1p(-maths.exp(x)), maths.log(-maths.expm1(x)))


def _modulo(a: Value, b: Value) -> Value:
    return a - b * maths.floor(a / b)


_ON_DOUBLES: dict[str, Any] = {
    "Sign": lambda x: where(x > 0, 1, where(x < 0, -1, x)),
    "Floor": maths.floor,
    "Ceil": lambda x: intrinsic("ceil", x),
    "Trunc": lambda x: intrinsic("trunc", x),
    "RoundHalfToEven": lambda x: intrinsic("rint", x),
    "RoundHalfAwayFromZero": lambda x: intrinsic("round", x),
    "IntDiv": lambda a, b: maths.floor(a / b),
    "Mod": _modulo,
    "LT": lambda a, b: a < b,
    "LE": lambda a, b: a <= b,
    "GT": lambda a, b: a > b,
    "GE": lambda a, b: a >= b,
    "EQ": lambda a, b: a.equals(b),
    "NEQ": lambda a, b: a.differs(b),
    "IsNan": maths.is_nan,
    "IsInf": lambda x: abs(x).equals(math.inf),
    "Exp2": lambda x: exp(x * math.log(2)),
    "Expm1": maths.expm1,
    "Log1p": maths.log1p,
    "Log2": lambda x: log(x) / math.log(2),
    "Log10": lambda x: log(x) / math.log(10),
    "Log1mexp": _log1mexp,
    "Sigmoid": lambda x: 1 / (1 + maths.exp(-x)),
    "Softplus": lambda x: maths.at_least(x, 0) + maths.log1p(maths.exp(-abs(x))),
    "Sin": maths.sin,
    "Cos": maths.cos,
    "Tan": lambda x: maths.sin(x) / maths.cos(x),
    "ArcTan": maths.arctan,
    "Sinh": lambda x: (maths.expm1(x) - maths.expm1(-x)) * 0.5,
    "Cosh": lambda x: (maths.exp(x) + maths.exp(-x)) * 0.5,
    "Tanh": _tanh,
    "ArcTanh": lambda x: (maths.log1p(x) - maths.log1p(-x)) * 0.5,
    "Erf": maths.erf,
    "Erfc": maths.erfc,
    "Erfcx": maths.erfcx,
    "GammaLn": maths.log_gamma,
    "Psi": maths.digamma,
}


def _on_doubles(function: Callable[..., Number]) -> Callable[..., Number]:
    return lambda *numbers: function(*map(constant, numbers))


def _of_many(combine: Callable[..., Number]) -> Callable[..., Number]:
    return lambda *terms: reduce(combine, terms)


# By the name of the scalar operation's class.
OPERATIONS: dict[str, Any] = {
    "Add": _of_many(add),
    "Mul": _of_many(multiply),
    "Sub": subtract,
    "Neg": negative,
    "TrueDiv": divide,
    "Reciprocal": lambda x: divide(1, x),
    "Sqr": lambda x: multiply(x, x),
    "Sqrt": sqrt,
    "Abs": lambda x: abs(_traced(x)),
    "Clip": _clip,
    "Pow": power,
    "Exp": exp,
    "Log": log,
    "Switch": select,
    "Second": lambda _, x: x,
    "Identity": lambda x: x,
    "Maximum": maximum,
    "Minimum": minimum,
    "ScalarMaximum": maximum,
    "ScalarMinimum": minimum,
}
OPERATIONS |= {name: _on_doubles(function) for name, function in _ON_DOUBLES.items()}

# On integers these work bit by bit, so they apply to truth values only.
LOGIC: dict[str, Callable[..., Number]] = {
    "AND": both,
    "OR": either,
    "XOR": lambda a, b: _truth(a) ^ _truth(b),
    "Invert": lambda x: ~_truth(x),
}


def cast(x: Value, source: str, target: str) -> Value:
    if target == "bool":
        return _truth(x)
    return intrinsic("trunc", x) if source.startswith("float") and "int" in target else x
