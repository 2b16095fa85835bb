"""PyTensor's scalar operations on lanes, with the shortcuts that densities and scores invite.

Integers are held as doubles, which is exact up to 2^53. Truth values stay as masks until they
meet arithmetic.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

from pymc_abcfc._kernels import maths
from pymc_abcfc._kernels.lanes import BOOL, Number, Value, constant, intrinsic, where


class _Exponential(Value):
    """e^x, which remembers x: a log density takes the logarithm again."""

    def __init__(self, exponent: Value) -> None:
        super().__init__(maths.exp(exponent).ir)
        self.exponent = exponent


class _Root(Value):
    """factor · (√x)^power. A normal's score divides by many of these, and one division serves."""

    def __init__(self, value: Value, root: Value, power: int, factor: float) -> None:
        super().__init__(value.ir)
        self.root, self.power, self.factor = root, power, factor


def _known(x: Number) -> bool:
    return not isinstance(x, Value)


def real(x: Number) -> Number:
    """`x` as a double. A number that is known stays a Python number."""
    return float(x) if _known(x) else constant(x)


def _truth(x: Number) -> Value:
    return constant(bool(x) if _known(x) else x, BOOL)


def add(a: Number, b: Number) -> Number:
    a, b = real(a), real(b)
    if _known(a) and a == 0:
        return b
    return a if _known(b) and b == 0 else a + b


def multiply(a: Number, b: Number) -> Number:
    a, b = (real(b), real(a)) if _known(a) else (real(a), real(b))
    if _known(b) and b in (0, 1):
        return a if b else 0.0
    if isinstance(a, _Root) and _known(b):
        return _Root(a * b, a.root, a.power, a.factor * b)
    if isinstance(a, _Root) and isinstance(b, _Root) and a.root is b.root:
        return _Root(a * b, a.root, a.power + b.power, a.factor * b.factor)
    return a * b


def negative(a: Number) -> Number:
    return -real(a)


def subtract(a: Number, b: Number) -> Number:
    return add(a, negative(b))


def divide(a: Number, b: Number) -> Number:
    if _known(a) and a == 0:
        return 0.0
    if isinstance(b, _Root):
        return multiply(multiply(a, 1 / b.factor), power(1 / b.root, b.power))
    return constant(a) / real(b)


def sqrt(x: Number) -> Value:
    root = maths.sqrt(constant(x))
    return _Root(root, root, 1, 1.0)


def exp(x: Number) -> Value:
    return _Exponential(constant(x))


def log(x: Number) -> Value:
    return x.exponent if isinstance(x, _Exponential) else maths.log(constant(x))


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
    "Abs": abs,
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
    "Clip": lambda x, low, high: where(x < low, low, maths.at_most(x, high)),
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
