"""Walk a PyTensor graph, and trace its operations on lanes."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import ARange
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType

from pymc_abcfc._kernels import algebra, ranges, tensors
from pymc_abcfc._kernels.kernel import tracing
from pymc_abcfc._kernels.lanes import F32, I32, Array, Number, Value, constant
from pymc_abcfc._kernels.slow_path import compute_in_python, draw_in_python
from pymc_abcfc._kernels.streams import STATE_SIZE, Streams
from pymc_abcfc._kernels.tensors import NoCompiledForm, Tensor, each, from_entries, is_traced
from pymc_abcfc._kernels.variates import VARIATES, categorical

_UNCHANGED = {
    *("SpecifyShape", "ScalarFromTensor", "TensorFromScalar", "ViewOp", "DeepCopyOp"),
    *("ZeroGrad", "DisconnectedGrad", "SpecifyAssumptions", "Handover"),
}
# The positions of the inputs that an operation moves or adds up. The others are indices or sizes.
_LINEAR = {
    **dict.fromkeys(("DimShuffle", "Reshape", "Alloc", "ExtractDiag", "Split"), slice(1)),
    **dict.fromkeys(("Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1"), slice(1)),
    **dict.fromkeys(("IncSubtensor", "AdvancedIncSubtensor", "AdvancedIncSubtensor1"), slice(2)),
    "MakeVector": slice(None),
}
_IDENTITIES = {"Add": 0.0, "Mul": 1.0, "AND": True, "OR": False, "XOR": False}
_IDENTITIES |= dict.fromkeys(("Maximum", "ScalarMaximum"), -math.inf)
_IDENTITIES |= dict.fromkeys(("Minimum", "ScalarMinimum"), math.inf)


def is_random(node: Apply | None) -> bool:
    return node is not None and any(isinstance(x.type, RandomType) for x in node.inputs)


def random_variables(outputs: Iterable[Variable]) -> list[Variable]:
    """The draws that `outputs` depend on, parents first."""
    return [node.outputs[-1] for node in toposort(list(outputs)) if is_random(node)]


def shape_of(variable: Variable) -> tuple[int, ...]:
    """The shape of a graph whose inputs all have fixed shapes."""
    if None not in variable.type.shape:
        return variable.type.shape
    with tracing():
        known = {
            x: from_entries([constant(0)] * math.prod(x.type.shape), x.type.shape)
            for x in graph_inputs([variable])
            if not isinstance(x, Constant) and not isinstance(x.type, RandomType)
        }
        return np.shape(Scope(known, Streams(Array.local(I32, STATE_SIZE)))[variable])


class Scope:
    """The traced value of each variable. A random variable is drawn once in a scope."""

    def __init__(self, known: Mapping[Variable, Tensor], streams: Streams) -> None:
        self.known, self.streams = dict(known), streams

    def child(self, known: Mapping[Variable, Tensor]) -> "Scope":
        """A scope for a loop's body or a branch, whose values must not be used after it."""
        return Scope({**self.known, **known}, self.streams)

    def __getitem__(self, variable: Variable) -> Tensor:
        if variable not in self.known:
            self._trace(toposort([variable], blockers=self.known.keys()))
        return self._value(variable)

    def entries(self, variables: Iterable[Variable]) -> list[Number]:
        """Every entry of every variable, in order, as doubles."""
        return [algebra.real(entry) for x in variables for entry in np.asarray(self[x]).flat]

    def hoist(self, outputs: Sequence[Variable]) -> None:
        """Trace now whatever in `outputs` is settled already, so that no loop repeats it."""
        settled, nodes = set(self.known), []
        for node in toposort(outputs, blockers=self.known.keys()):
            if all(x in settled or isinstance(x, Constant) for x in node.inputs):
                settled.update(node.outputs)
                nodes.append(node)
        self._trace(nodes)

    def _value(self, variable: Variable) -> Any:
        if variable in self.known:
            return self.known[variable]
        if isinstance(variable, Constant):
            return variable.data
        if isinstance(variable.type, RandomType):
            return None
        raise ValueError(f"The graph depends on {variable}, which was given no value.")

    def _trace(self, nodes: Iterable[Apply]) -> None:
        for node in nodes:
            results = self._apply(node, [self._value(x) for x in node.inputs])
            for output, result in zip(node.outputs, results, strict=True):
                self.known[output] = tensors.settle(result, getattr(output.type, "dtype", ""))

    def _apply_to_range(self, node: Apply, inputs: list[Any]) -> Tensor:
        op = node.op
        if isinstance(op, CAReduce) and node.inputs[0].ndim == 1:
            combine, first = _reduction(op)
            return ranges.reduce_range(combine, inputs[0], first)
        if isinstance(op, Elemwise | CheckAndRaise) or type(op).__name__ in _UNCHANGED:
            return ranges.elementwise(lambda entries: self._apply(node, entries)[0], inputs)
        raise ValueError(
            f"{op} is applied to a `pt.arange` whose length changes from step to step. Such a "
            "vector allows only elementwise maths, followed by a sum, a maximum or a logsumexp."
        )

    def _apply(self, node: Apply, inputs: list[Any]) -> list[Any]:
        op = node.op
        if isinstance(op, OpFromGraph):
            inner = Scope(dict(zip(op.inner_inputs, inputs, strict=True)), self.streams)
            return [inner[x] for x in op.inner_outputs]
        if any(isinstance(x, ranges.Ranged) for x in inputs):
            return [self._apply_to_range(node, inputs)]
        if isinstance(op, ARange) and any(map(is_traced, inputs)):
            return [ranges.arange(inputs)]
        if isinstance(op, RandomVariable):
            return [None, self._draw(node, inputs)]
        if isinstance(op, CheckAndRaise):
            failed = -math.inf if type(op).__name__ == "CheckParameterValue" else math.nan
            result = inputs[0]
            for holds in inputs[1:]:
                result = each(algebra.select, holds, result, failed)
            return [result]
        if type(op).__name__ == "IfElse":
            branches = zip(inputs[1 : 1 + op.n_outs], inputs[1 + op.n_outs :], strict=True)
            return [each(algebra.select, inputs[0], *pair) for pair in branches]
        try:
            if isinstance(op, Elemwise):
                return [each(_scalar_rule(node, any(map(is_traced, inputs))), *inputs)]
            if not any(map(is_traced, inputs)):
                return tensors.perform(node, inputs)
            if isinstance(op, Blockwise) and len(node.outputs) == 1:
                ranks = [len(core) for core in op.inputs_sig]
                return [_batched(lambda *x: _core_rule(op.core_op, x), inputs, ranks)]
            return _tensor_rule(node, inputs)
        except NoCompiledForm:
            return compute_in_python(node, inputs)

    def _draw(self, node: Apply, inputs: list[Any]) -> Tensor:
        op, name, streams = node.op, type(node.op).__name__, self.streams
        _, size, *parameters = inputs

        def draw(*core: Tensor) -> Tensor:
            values = [constant(entry) for tensor in core for entry in tensor.flat]
            if name in VARIATES:
                return from_entries([VARIATES[name](streams, *values)])
            if name == "CategoricalRV":
                return from_entries([categorical(streams, values)])
            if name == "MvNormalRV":
                mean, covariance = core
                noise = from_entries([streams.normal() for _ in mean], mean.shape)
                return each(algebra.add, mean, tensors.dot(tensors.cholesky(covariance), noise))
            if hasattr(op, "recipe"):  # Its own inputs and output, in terms of simpler draws.
                *arguments, result = op.recipe()
                return Scope(dict(zip(arguments, core, strict=True)), streams)[result]
            shape = op._supp_shape_from_params(core, param_shapes=[x.shape for x in core])
            return draw_in_python(node, core, tuple(map(int, shape)), streams)

        return _batched(draw, parameters, op.ndims_params, () if size is None else tuple(size))


def _batched(
    core: Callable[..., Tensor], inputs: Sequence[Any], ranks: Sequence[int], size: tuple = ()
) -> np.ndarray:
    """Apply `core` to the last `ranks` axes of its inputs, for each place in the leading ones."""
    arrays = [np.asarray(x) for x in inputs]
    splits = [x.ndim - rank for x, rank in zip(arrays, ranks, strict=True)]
    batch = np.broadcast_shapes(size, *(x.shape[:n] for x, n in zip(arrays, splits, strict=True)))
    full = [np.broadcast_to(x, batch + x.shape[n:]) for x, n in zip(arrays, splits, strict=True)]
    results = [np.asarray(core(*(x[*index, ...] for x in full))) for index in np.ndindex(batch)]
    return from_entries([x for result in results for x in result.flat], batch + results[0].shape)


def _scalar_rule(node: Apply, traced: bool) -> Callable[..., Number]:
    op, kinds = node.op.scalar_op, [x.dtype for x in node.inputs]
    name = type(op).__name__
    rule = (algebra.LOGIC if set(kinds) == {"bool"} else {}).get(name, algebra.OPERATIONS.get(name))
    if name == "Cast":
        rule = lambda x: algebra.cast(x, kinds[0], node.outputs[0].dtype)  # noqa: E731
    if rule is None and traced:
        raise NoCompiledForm

    def apply(*entries: Number) -> Number:
        if rule and any(isinstance(entry, Value) for entry in entries):
            return rule(*entries)
        # PyTensor would take the root of a small integer in single precision.
        exact = np.float64 if node.outputs[0].dtype.startswith("float") else None
        with np.errstate(all="ignore"):
            return op.impl(
                *(np.array(x, exact or kind)[()] for x, kind in zip(entries, kinds, strict=True))
            )

    return apply


def _reduction(op: CAReduce) -> tuple[Callable[..., Number], Number]:
    name = type(op.scalar_op).__name__
    if name not in _IDENTITIES:
        raise NoCompiledForm
    return (algebra.OPERATIONS | algebra.LOGIC)[name], _IDENTITIES[name]


def _core_rule(op: Any, inputs: Sequence[Tensor]) -> Tensor:
    match type(op).__name__:
        case "Dot":
            return tensors.dot(*inputs)
        case "Solve":
            return tensors.solve(*inputs)
        case "SolveTriangular" if not op.unit_diagonal:
            return tensors.solve((np.tril if op.lower else np.triu)(inputs[0]), inputs[1])
        case "MatrixInverse":
            return tensors.solve(inputs[0], np.eye(len(inputs[0])))
        case "Cholesky":
            return tensors.cholesky(inputs[0]) if op.lower else tensors.cholesky(inputs[0].T).T
        case "Softmax":
            return tensors.softmax(inputs[0], op.axis)
    raise NoCompiledForm


def _tensor_rule(node: Apply, inputs: list[Any]) -> list[Tensor]:
    op, name = node.op, type(node.op).__name__
    positions = range(len(inputs))
    if name in _UNCHANGED:
        return inputs[:1]
    if name == "Single":
        return [each(lambda x: constant(x, F32), inputs[0])]
    if name in ("Shape", "Shape_i"):
        return tensors.perform(node, inputs)
    if name in _LINEAR:
        return tensors.linear(node, inputs, positions[_LINEAR[name]])
    if name == "Join":
        return tensors.linear(node, inputs, [i for i in positions if node.inputs[i].ndim])
    if name == "CumOp" and op.mode == "add":
        return tensors.linear(node, inputs, [0])
    if isinstance(op, CAReduce):
        combine, first = _reduction(op)
        return [tensors.along(combine, inputs[0], op.axis, first)]
    return [_core_rule(op, inputs)]
