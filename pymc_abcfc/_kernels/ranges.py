"""Vectors whose length is traced: `pt.arange`, and elementwise functions of it.

Such a vector has no entries until a reduction loops over it. This is how a density sums over a
count, as a convolution does.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from pymc_abcfc._kernels.lanes import Cell, Number, Value, constant, where, while_any
from pymc_abcfc._kernels.tensors import Tensor, from_entries


@dataclass(frozen=True, eq=False)
class Ranged:
    """`at(position)` traces one entry, as a tensor of length one."""

    bounds: tuple[Value, ...]
    at: Callable[[Value], Tensor]


def arange(inputs: Sequence[Tensor]) -> Ranged:
    bounds = tuple(constant(np.asarray(bound).item()) for bound in inputs)
    return Ranged(bounds, lambda position: from_entries([position], (1,)))


def elementwise(apply: Callable[[list[Any]], Tensor], inputs: Sequence[Any]) -> Ranged:
    first, *others = (x for x in inputs if isinstance(x, Ranged))
    if any(other.bounds is not first.bounds for other in others):
        raise ValueError("A sum of varying length must run over a single `pt.arange`.")

    @cache
    def at(position: Value) -> Tensor:
        return apply([x.at(position) if isinstance(x, Ranged) else x for x in inputs])

    return Ranged(first.bounds, at)


def reduce_range(combine: Callable[..., Number], vector: Ranged, first: Number) -> Tensor:
    start, stop, step = vector.bounds
    position, total = Cell(start, width=start.width or stop.width or step.width), Cell(first)

    def inside() -> Value:
        return ((stop - position.value) * step > 0) & (abs(stop) < math.inf)

    with while_any(inside):
        (term,) = vector.at(position.value).flat
        total.value = where(inside(), constant(combine(total.value, term)), total.value)
        position.value += step
    return from_entries([total.value])
