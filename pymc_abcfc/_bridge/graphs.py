"""Run a PyTensor graph with NumPy, without compiling it.

A prior's graph is small and is run on thousands of values at once, so NumPy's speed is enough,
and compiling would take longer than most fits.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from threading import RLock
from typing import Any

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.scalar.math import Log1mexp, Softplus
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.random.type import RandomGeneratorType
from scipy import special

# Ops keep scratch space of their own, which threads would share.
_OP_LOCK = RLock()

_ELEMENTWISE: dict[type, Any] = {
    ps.Add: lambda *terms: reduce(np.add, terms),
    ps.Mul: lambda *factors: reduce(np.multiply, factors),
    ps.Cast: lambda x: x,
    ps.Identity: lambda x: x,
    ps.Second: lambda x, y: np.broadcast_arrays(x, y)[1],
    ps.Clip: lambda x, low, high: np.where(x < low, low, np.where(x > high, high, x)),
    Log1mexp: lambda x: np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
    Softplus: lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
}


Function = Callable[..., Sequence[Any]]


class Graph:
    """A function from arrays for `inputs` to arrays for `outputs`, which threads may share.

    Shared variables, such as `pm.Data`, keep the values that they have when it is made.
    """

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        slots = {variable: slot for slot, variable in enumerate(inputs)}
        self.known: list[Any] = [None] * len(inputs)
        self.varying = set(slots.values())
        self.steps: list[tuple[Function, list[int], slice]] = []
        done: dict[Any, int] = {}

        def slot_of(variable: Variable) -> int:
            if variable not in slots:
                slots[variable] = len(self.known)
                self.known.append(_fixed_value(variable))
            return slots[variable]

        with np.errstate(all="ignore"):
            for node in toposort(outputs, blockers=inputs):
                arguments = [slot_of(variable) for variable in node.inputs]
                key = (node.op, *arguments)
                if key not in done:
                    done[key] = len(self.known)
                    self.add(node, arguments)
                for offset, variable in enumerate(node.outputs):
                    slots.setdefault(variable, done[key] + offset)
        self.outputs = [slot_of(variable) for variable in outputs]
        needed, steps, self.steps = set(self.outputs), self.steps, []
        for step in reversed(steps):
            if not needed.isdisjoint(range(step[2].start, step[2].stop)):
                needed.update(step[1])
                self.steps.insert(0, step)

    def add(self, node: Apply, arguments: list[int]) -> None:
        """Evaluate `node` now if it is constant, or else at each call."""
        if self.varying.isdisjoint(arguments):
            self.known += function_for(node)(*(self.known[i] for i in arguments))
        else:
            self.add_step(function_for(node), arguments, [None] * len(node.outputs))

    def add_step(self, function: Function, arguments: list[int], results: Sequence[Any]) -> None:
        start = len(self.known)
        self.known += results
        self.steps.append((function, arguments, slice(start, len(self.known))))
        self.varying.update(range(start, len(self.known)))

    def __call__(self, *inputs: Any) -> list[np.ndarray]:
        values = [*inputs, *self.known[len(inputs) :]]
        with np.errstate(all="ignore"):
            for function, arguments, results in self.steps:
                values[results] = function(*[values[i] for i in arguments])
        return [values[i] for i in self.outputs]

    def first(self, *inputs: Any) -> np.ndarray:
        return self(*inputs)[0]


def evaluate(expression: Any) -> np.ndarray:
    """The present value of an expression of constants and data."""
    return np.asarray(Graph([], [pt.as_tensor(expression)]).first())


def has_random_inputs(expression: Any) -> bool:
    variables = ancestors([pt.as_tensor(expression)])
    return any(isinstance(variable.type, RandomGeneratorType) for variable in variables)


def _fixed_value(variable: Variable) -> Any:
    if isinstance(variable, Constant):
        return variable.data
    if isinstance(variable, SharedVariable):
        return variable.get_value()
    raise ValueError(f"`{variable}` has no value: it is neither data nor part of this model.")


def function_for(node: Apply) -> Function:
    """A function from the values of the inputs of `node` to those of its outputs."""
    op = node.op
    if isinstance(op, DimShuffle):
        return partial(shuffle_axes, op.new_order, op.drop)
    if function := elementwise_function(node):
        return function
    if is_branch(op):
        return _choose
    if isinstance(op, CheckParameterValue) and op.can_be_replaced_by_ninf:
        return _check_density
    if isinstance(op, OpFromGraph):
        return Graph(op.inner_inputs, op.inner_outputs)
    alone = Apply(op, [x.type() for x in node.inputs], [x.type() for x in node.outputs])
    if isinstance(op, HasInnerGraph):
        return partial(_locked, pytensor.function(alone.inputs, alone.outputs, mode="FAST_COMPILE"))
    return partial(_locked, _Perform(alone))


def is_branch(op: Any) -> bool:
    return type(op).__name__ == "IfElse"  # Its module differs between versions.


def elementwise_function(node: Apply) -> Function | None:
    """The NumPy form of an elementwise node, which broadcasts freely, if it has one."""
    if not isinstance(node.op, Elemwise) or len(node.outputs) > 1:
        return None
    scalar = node.op.scalar_op
    function = _ELEMENTWISE.get(type(scalar))
    if function is None and getattr(scalar, "nfunc_spec", None):
        name = scalar.nfunc_spec[0]
        function = getattr(special if "scipy" in name else np, name.split(".")[-1], None)
    if function is None:
        return None
    if isinstance(scalar, ps.Switch):
        return _switch
    return partial(_elementwise, function, np.dtype(node.outputs[0].dtype))


def shuffle_axes(order: Sequence[Any], drop: Sequence[int], x: np.ndarray) -> list[np.ndarray]:
    x = np.asarray(x)
    moved = x.transpose([*(axis for axis in order if axis != "x"), *drop])
    return [moved.reshape([1 if axis == "x" else x.shape[axis] for axis in order])]


def _check_density(logp: np.ndarray, *conditions: np.ndarray) -> list[np.ndarray]:
    return [np.where(all(conditions), logp, -np.inf)]


def _elementwise(function: Callable[..., Any], dtype: np.dtype, *inputs: Any) -> list[np.ndarray]:
    if dtype.kind != "b":
        # NumPy would keep the inputs' type: the reciprocal of the integer 2 is 0 to it.
        inputs = tuple(
            x if x.dtype == dtype else x.astype(np.promote_types(x.dtype, dtype)) for x in inputs
        )
    return [np.asarray(function(*inputs), dtype=dtype)]


def _switch(condition: np.ndarray, then: np.ndarray, otherwise: np.ndarray) -> list[np.ndarray]:
    return [np.where(condition, then, otherwise)]


def _choose(condition: np.ndarray, *branches: np.ndarray) -> Sequence[np.ndarray]:
    half = len(branches) // 2
    return branches[:half] if condition else branches[half:]


def _locked(function: Function, *inputs: Any) -> Sequence[Any]:
    with _OP_LOCK:
        return function(*inputs)


class _Perform:
    """An Op's own Python implementation."""

    def __init__(self, node: Apply) -> None:
        self.node = node
        self.prepared = False

    def __reduce__(self) -> tuple[Any, ...]:
        # What an Op prepares can't be pickled.
        return _rebuild_perform, (
            self.node.op,
            *([x.type for x in side] for side in (self.node.inputs, self.node.outputs)),
        )

    def __call__(self, *inputs: Any) -> list[Any]:
        if not self.prepared:
            self.node.op.prepare_node(self.node, None, None, "py")
            self.prepared = True
        storage: list[list[Any]] = [[None] for _ in self.node.outputs]
        self.node.op.perform(self.node, list(inputs), storage)
        return [cell[0] for cell in storage]


def _rebuild_perform(op: Any, inputs: list[Any], outputs: list[Any]) -> _Perform:
    return _Perform(Apply(op, [make() for make in inputs], [make() for make in outputs]))
