"""Run a PyTensor graph on many values at once.

`vectorize_graph` alone would loop in Python over the stacking, indexing and parameter checks that
fill a prior's graph. One example fixes every shape, which turns those into array operations.
"""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.replace import vectorize_graph
from pytensor.raise_op import CheckAndRaise
from pytensor.scalar import Switch
from pytensor.tensor import basic, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from pymc_abcfc._bridge.graphs import (
    Function,
    Graph,
    elementwise_function,
    function_for,
    is_branch,
    shuffle_axes,
)

_UNCHANGED = (SpecifyShape, basic.ScalarFromTensor, basic.TensorFromScalar, ViewOp)
_SELECTIONS = (subtensor.Subtensor, subtensor.AdvancedSubtensor, Reshape, basic.Alloc)
_ASSIGNMENTS = (subtensor.IncSubtensor, subtensor.AdvancedIncSubtensor)


class BatchedGraph(Graph):
    """A `Graph` whose inputs and outputs have one more leading axis than their variables."""

    def __init__(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], example: Sequence[np.ndarray]
    ) -> None:
        self.example = [np.asarray(value) for value in example]
        super().__init__(inputs, outputs)

    def add(self, node: Apply, arguments: list[int]) -> None:
        self.known[: len(self.example)] = self.example
        values = [self.known[i] for i in arguments]
        results = function_for(node)(*values)
        batched = [i in self.varying for i in arguments]
        if not any(batched) or isinstance(node.op, Shape | Shape_i):
            self.known += results
        elif (taken := _fixed_branch(node, values, batched, results[0])) is not None:
            self.add_step(_first, [arguments[taken]], results)
        else:
            self.add_step(_batched_function(node, values, batched), arguments, results)

    def __call__(self, *inputs: np.ndarray, rows: int | None = None) -> list[np.ndarray]:
        rows = len(inputs[0]) if rows is None else rows
        return [
            value if slot in self.varying else np.broadcast_to(value, (rows, *np.shape(value)))
            for slot, value in zip(self.outputs, super().__call__(*inputs), strict=True)
        ]


def _fixed_branch(node: Apply, values: list[Any], batched: list[bool], result: Any) -> int | None:
    """The input that a switch always passes on as it is. A transform's graph has many such."""
    if not isinstance(getattr(node.op, "scalar_op", None), Switch) or batched[0]:
        return None
    for taken, always in ((1, np.all(values[0])), (2, not np.any(values[0]))):
        alike = np.shape(values[taken]) == result.shape and values[taken].dtype == result.dtype
        if always and batched[taken] and alike:
            return taken
    return None


def _batched_function(node: Apply, values: list[Any], batched: list[bool]) -> Function:
    op = node.op
    if function := elementwise_function(node):
        return function
    if isinstance(op, DimShuffle):
        order = [0, *(axis if axis == "x" else axis + 1 for axis in op.new_order)]
        return partial(shuffle_axes, order, [axis + 1 for axis in op.drop])
    if isinstance(op, _UNCHANGED):
        return _first
    if isinstance(op, CheckAndRaise):
        failure = -np.inf if isinstance(op, CheckParameterValue) else np.nan
        return partial(_check, failure, np.shape(values[0]))
    moved = _moved_inputs(node)
    if moved and not any(varies for i, varies in enumerate(batched) if i not in moved):
        return _Rearrangement(node, values, moved)
    if _is_fixed_triangular_solve(op, values, batched):
        return partial(_apply_matrix, np.linalg.inv(values[0].reshape(values[0].shape[-2:])).T)
    if not (isinstance(op, HasInnerGraph) or is_branch(op)) and all(
        isinstance(x.type, pt.TensorType) for x in node.inputs
    ):
        alone = Apply(op, [x.type() for x in node.inputs], [x.type() for x in node.outputs])
        inputs = [
            pt.tensor(dtype=x.dtype, shape=(None, *x.type.shape)) if varies else x
            for x, varies in zip(alone.inputs, batched, strict=True)
        ]
        return Graph(
            inputs, vectorize_graph(alone.outputs, dict(zip(alone.inputs, inputs, strict=True)))
        )
    return partial(_row_by_row, function_for(node), batched)


def _first(x: np.ndarray, *_: Any) -> list[np.ndarray]:
    return [x]


def _check(
    failure: float, core: tuple[int, ...], x: np.ndarray, *conditions: Any
) -> list[np.ndarray]:
    passed = np.asarray(reduce(np.logical_and, conditions))
    return [np.where(passed.reshape(passed.shape + (1,) * len(core)), x, failure)]


def _moved_inputs(node: Apply) -> list[int]:
    """The inputs whose elements the node copies to its output, if that is all that it does."""
    op = node.op
    if isinstance(op, _SELECTIONS):
        return [0]
    if isinstance(op, _ASSIGNMENTS) and op.set_instead_of_inc:
        return [0, 1]
    if isinstance(op, basic.MakeVector | basic.Join):
        joined = node.outputs[0].ndim if isinstance(op, basic.Join) else 0
        return [i for i, x in enumerate(node.inputs) if x.ndim == joined]
    return []


class _Rearrangement:
    """A node that only moves elements. Running it once on their positions shows where they go."""

    def __init__(self, node: Apply, values: list[Any], moved: list[int]) -> None:
        self.shapes = {i: np.shape(values[i]) for i in moved}
        self.dtype = node.outputs[0].dtype
        positions, start = list(values), 0
        for i in moved:
            size = np.size(values[i])
            positions[i] = np.arange(start, start + size).reshape(self.shapes[i])
            start += size
        if isinstance(node.op, basic.MakeVector):
            self.source = np.arange(start)
        elif isinstance(node.op, basic.Join):
            wide = Apply(
                node.op,
                [x.type() for x in node.inputs],
                [node.outputs[0].type.clone(dtype="int64")()],
            )
            self.source = function_for(wide)(*positions)[0]
        else:
            self.source = function_for(node)(*positions)[0]

    def __call__(self, *inputs: Any) -> list[np.ndarray]:
        rows = next(
            len(inputs[i]) for i, core in self.shapes.items() if np.ndim(inputs[i]) > len(core)
        )
        parts = [
            np.broadcast_to(inputs[i], (rows, *core)).reshape(rows, -1)
            for i, core in self.shapes.items()
        ]
        elements = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        return [elements[:, self.source].astype(self.dtype, copy=False)]


def _is_fixed_triangular_solve(op: Any, values: list[Any], batched: list[bool]) -> bool:
    """Whether this is the solve in a multivariate normal density with a known covariance."""
    return (
        isinstance(op, Blockwise)
        and type(op.core_op).__name__ == "SolveTriangular"
        and (op.core_op.b_ndim, op.core_op.unit_diagonal, batched) == (1, False, [False, True])
        and values[0].size == values[0].shape[-1] ** 2
        and np.array_equal(values[0], (np.tril if op.core_op.lower else np.triu)(values[0]))
    )


def _apply_matrix(matrix: np.ndarray, _: np.ndarray, x: np.ndarray) -> list[np.ndarray]:
    return [x @ matrix]


def _row_by_row(function: Function, batched: list[bool], *inputs: Any) -> list[np.ndarray]:
    results = [
        function(*(x[row] if varies else x for x, varies in zip(inputs, batched, strict=True)))
        for row in range(len(inputs[batched.index(True)]))
    ]
    return [np.stack(column) for column in zip(*results, strict=True)]
