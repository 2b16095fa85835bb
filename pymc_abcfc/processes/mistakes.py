"""Python that runs without complaint on symbols, but describes another model than was meant."""

import sys
from collections.abc import Iterable
from numbers import Real

import numpy as np
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.scalar import Invert
from pytensor.tensor.type import TensorType
from pytensor.tensor.variable import TensorVariable


class _Placeholder(TensorVariable):
    """A symbol equals only itself, so `if state["regime"] == 0` would never take its branch."""

    __hash__ = TensorVariable.__hash__

    def __eq__(self, other: object) -> bool:
        _refuse_number(other)
        return self is other

    def __ne__(self, other: object) -> bool:
        _refuse_number(other)
        return self is not other


def _refuse_number(other: object) -> None:
    if isinstance(other, Real):
        package = sys._getframe(2).f_globals.get("__name__", "").partition(".")[0]
        if package not in ("pytensor", "pymc", "numpy"):  # These do mean identity.
            raise TypeError(
                f"A process compares a symbol with {other} by `==` or `!=`, which gives the same "
                f"answer at every step. Write `pt.switch(pt.eq(x, {other}), a, b)`."
            )


def placeholder(dtype: str, shape: tuple[int, ...], name: str | None = None) -> Variable:
    """A symbol to hand to a process's methods."""
    return _Placeholder(TensorType(dtype, shape), None, name=name)


def refuse_bitwise_not(graphs: Iterable[Variable], process: str) -> None:
    """A true or false state is held as 1 or 0, and `~` makes both of those true."""
    for node in toposort(list(graphs)):
        is_invert = isinstance(getattr(node.op, "scalar_op", None), Invert)
        if is_invert and node.inputs[0].dtype != "bool":
            raise TypeError(
                f"{process} applies `~` to an integer, such as a state or a Bernoulli draw, which "
                "turns 0 and 1 into -1 and -2. Write `1 - x` or `pt.eq(x, 0)`."
            )


def refuse_outside_draws(
    first: Iterable[Variable], again: Iterable[Variable], process: str
) -> None:
    """Given the graphs of two calls of the methods, which must hold the same numbers."""
    if _numbers(first) != _numbers(again):
        raise ValueError(
            f"The methods of {process} give other numbers each time, as `np.random` does. They run "
            "once, so such a draw would be one constant for all steps. Use `pm.Normal.dist()` or "
            "another PyMC distribution."
        )


def _numbers(graphs: Iterable[Variable]) -> list[bytes]:
    constants = (x.data for x in ancestors(list(graphs)) if isinstance(x, Constant))
    return [data.tobytes() for data in constants if isinstance(data, np.ndarray)]
