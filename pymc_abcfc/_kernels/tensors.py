"""PyTensor's operations on small tensors, unrolled over their entries.

A tensor is a NumPy array: numeric if it is known while tracing, and otherwise of objects, each a
number or a traced `Value`.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply

from pymc_abcfc._kernels import algebra
from pymc_abcfc._kernels.lanes import Number, Value, constant

Tensor = Any


class NoCompiledForm(Exception):
    """The operation has to run in Python."""


def is_traced(tensor: Tensor) -> bool:
    return isinstance(tensor, np.ndarray) and tensor.dtype == object


def from_entries(entries: Sequence[Number], shape: tuple[int, ...] = ()) -> np.ndarray:
    tensor = np.empty(len(entries), object)
    tensor[:] = entries
    return tensor.reshape(shape)


def each(function: Callable[..., Number], *tensors: Tensor) -> np.ndarray:
    """Apply a scalar function entry by entry, with broadcasting."""
    entries = np.broadcast(*tensors)
    return from_entries([function(*row) for row in entries], entries.shape)


def along(combine: Callable[..., Number], tensor: Tensor, axis: Any, first: Number) -> np.ndarray:
    """Reduce over `axis`, a tuple or None for all."""
    axes = tuple(range(tensor.ndim)) if axis is None else axis
    moved = np.moveaxis(tensor, axes, range(-len(axes), 0))
    shape = moved.shape[: tensor.ndim - len(axes)]
    results = [reduce(combine, moved[*index, ...].flat, first) for index in np.ndindex(shape)]
    return from_entries(results, shape)


def perform(node: Apply, inputs: Sequence[Any]) -> list[Any]:
    """Run the operation itself, on inputs that are all known."""
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, list(inputs), storage)
    return [result for (result,) in storage]


def linear(node: Apply, inputs: Sequence[Any], data: Sequence[int]) -> list[np.ndarray]:
    """An operation that only moves or adds up the entries of the inputs at positions `data`.

    Running it on one entry at a time shows where that entry goes, so one rule serves every kind
    of indexing, joining and reshaping. A traced index chooses among the results for each value.
    """
    for position, index in enumerate(inputs):
        if position not in data and is_traced(index):
            return _indexed_at_run_time(node, inputs, data, position)

    probe = [
        np.zeros(np.shape(value), node.inputs[position].dtype) if position in data else value
        for position, value in enumerate(inputs)
    ]
    results = [np.zeros(np.shape(result), object) for result in perform(node, probe)]
    for position in data:
        for index, entry in np.ndenumerate(inputs[position]):
            probe[position][index] = 1
            for result, weights in zip(results, perform(node, probe), strict=True):
                for target in map(tuple, np.argwhere(weights)):
                    term = algebra.multiply(entry, np.asarray(weights)[target])
                    result[target] = algebra.add(result[target], term)
            probe[position][index] = 0
    return results


def _indexed_at_run_time(
    node: Apply, inputs: Sequence[Any], data: Sequence[int], position: int
) -> list[np.ndarray]:
    index, kind = inputs[position], node.inputs[position].dtype
    if "Subtensor" not in type(node.op).__name__ or kind == "bool":
        raise NoCompiledForm
    entry = next(i for i, value in enumerate(index.flat) if isinstance(value, Value))
    chosen, longest = constant(index.flat[entry]), max(np.shape(inputs[0]))

    result = None
    for value in range(-longest, longest):
        trial = index.copy()
        trial.flat[entry] = value
        try:
            (option,) = linear(
                node, [*inputs[:position], settle(trial, kind), *inputs[position + 1 :]], data
            )
        except IndexError:
            continue
        result = np.full(option.shape, np.nan) if result is None else result
        if option.shape != result.shape:
            raise NoCompiledForm
        result = each(algebra.select, from_entries([chosen.equals(value)]), option, result)
    if result is None:
        raise NoCompiledForm
    return [result]


def settle(tensor: Tensor, dtype: str) -> Tensor:
    """A numeric array if nothing in `tensor` is traced."""
    if is_traced(tensor) and not any(isinstance(entry, Value) for entry in tensor.flat):
        return tensor.astype("float64" if dtype.startswith("float") else dtype)
    return tensor


def dot(a: Tensor, b: Tensor) -> np.ndarray:
    products = each(algebra.multiply, a[..., None] if b.ndim == 2 else a, b)
    return along(algebra.add, products, (a.ndim - 1,), 0.0)


def cholesky(matrix: Tensor) -> np.ndarray:
    """The lower factor."""
    lower = np.zeros(matrix.shape, object)
    for i, j in zip(*np.tril_indices(len(matrix)), strict=True):
        rest = algebra.subtract(matrix[i, j], dot(lower[i, :j], lower[j, :j]).item())
        lower[i, j] = algebra.sqrt(rest) if i == j else algebra.divide(rest, lower[j, j])
    return lower


def solve(matrix: Tensor, right: Tensor) -> np.ndarray:
    """Gauss-Jordan elimination, where each lane swaps its own largest pivot into place."""
    size = len(matrix)
    rows = list(np.column_stack([matrix, right]).astype(object))
    for k in range(size):
        for i in range(k + 1, size):
            if isinstance(rows[i][k], Value) or rows[i][k] != 0:
                swap = from_entries([abs(constant(rows[i][k])) > abs(constant(rows[k][k]))])
                rows[k], rows[i] = (
                    each(algebra.select, swap, rows[i], rows[k]),
                    each(algebra.select, swap, rows[k], rows[i]),
                )
        rows[k] = each(algebra.multiply, rows[k], from_entries([algebra.divide(1, rows[k][k])]))
        for i in range(size):
            if i != k:
                scaled = each(algebra.multiply, rows[k], rows[i][k : k + 1])
                rows[i] = each(algebra.subtract, rows[i], scaled)
                rows[i][k] = 0.0
    return np.array(rows)[:, size:].reshape(right.shape)


def softmax(tensor: Tensor, axis: Any) -> np.ndarray:
    axes = tuple(range(tensor.ndim)) if axis is None else tuple(np.atleast_1d(axis))
    top = np.expand_dims(along(algebra.maximum, tensor, axes, -np.inf), axes)
    weights = each(lambda x, top: algebra.exp(algebra.subtract(x, top)), tensor, top)
    return each(algebra.divide, weights, np.expand_dims(along(algebra.add, weights, axes, 0), axes))
