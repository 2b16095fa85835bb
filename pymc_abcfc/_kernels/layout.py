"""Several small tensors laid end to end in one row of doubles."""

import math
from collections.abc import Callable, Iterable

import numpy as np
from pytensor.graph.basic import Variable

from pymc_abcfc._kernels.lanes import Value
from pymc_abcfc._kernels.lowering import shape_of
from pymc_abcfc._kernels.tensors import Tensor, from_entries


class Layout:
    def __init__(self, variables: Iterable[Variable]) -> None:
        self.shapes = [shape_of(variable) for variable in variables]
        ends = np.cumsum([0, *map(math.prod, self.shapes)]).tolist()
        self.parts = list(map(slice, ends, ends[1:]))
        self.size: int = ends[-1]

    def pack(self, arrays: Iterable[np.ndarray], *leading: int) -> np.ndarray:
        """An array of shape (*leading, size). Each input broadcasts over the leading axes."""
        packed = np.empty((*leading, self.size))
        for part, array in zip(self.unpack(packed), arrays, strict=True):
            part[...] = array
        return packed

    def unpack(self, packed: np.ndarray) -> list[np.ndarray]:
        """Views of each tensor in an array of shape (..., size)."""
        return [
            packed[..., part].reshape(packed.shape[:-1] + shape)
            for part, shape in zip(self.parts, self.shapes, strict=True)
        ]

    def bind(
        self, variables: Iterable[Variable], read: Callable[[int], Value]
    ) -> dict[Variable, Tensor]:
        """Traced tensors for the variables, where `read` gives the entry at a place in the row."""
        return {
            variable: from_entries([read(i) for i in range(part.start, part.stop)], shape)
            for variable, part, shape in zip(variables, self.parts, self.shapes, strict=True)
        }
