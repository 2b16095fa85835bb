"""Trace a Python function over lanes into a function that runs without the GIL."""

import ctypes
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir

from pymc_abcfc._kernels.lanes import BUILDER, F32, F64, I32, I64, LANES, Array, Value, building
from pymc_abcfc._kernels.machine_code import ENTRY_POINT, entry_address

# Takes rows of inputs, one column for each lane, and returns rows of outputs.
PythonStep = Callable[[np.ndarray], np.ndarray]

_ELEMENTS = {"float64": F64, "float32": F32, "int32": I32}
_CALLBACK = ir.FunctionType(ir.VoidType(), [I64, F64.as_pointer()])
_C_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.POINTER(ctypes.c_double))
_PYTHON_STEPS: ContextVar[list[tuple[PythonStep, int, int, str | None]]] = ContextVar("steps")
# A PyTensor function keeps its working storage between calls.
_ONE_AT_A_TIME = threading.RLock()


class SlowPathWarning(UserWarning):
    """Part of a model has no compiled form, and runs in Python."""


@contextmanager
def tracing(*arguments: ir.Type) -> Iterator[ir.Function]:
    """Collect instructions in a new function, whose last argument leads back to Python."""
    signature = ir.FunctionType(ir.VoidType(), [*arguments, _CALLBACK.as_pointer()])
    function = ir.Function(ir.Module(), signature, ENTRY_POINT)
    # Otherwise LLVM turns a loop that copies into a call of memcpy, and loading that aborts Python.
    set.add(function.attributes, '"no-builtins"')
    steps = _PYTHON_STEPS.set([])
    try:
        with building(function):
            yield function
    finally:
        _PYTHON_STEPS.reset(steps)


def call_python(step: PythonStep, inputs: list[Value], outputs: int, blame: str | None) -> list:
    """Leave the kernel to run `step` on all lanes at once. `blame` names it in a warning."""
    steps, builder = _PYTHON_STEPS.get(), BUILDER.get()
    rows = Array.local(F64, LANES * max(len(inputs), outputs))
    for row, value in enumerate(inputs):
        rows[row * LANES] = value.spread()
    builder.call(builder.function.args[-1], [I64(len(steps)), rows.pointer])
    steps.append((step, len(inputs), outputs, blame))
    return [rows.load(row * LANES) for row in range(outputs)]


@cache
def _function(source: str, words: int) -> Callable[..., None]:
    return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * words, _C_CALLBACK)(entry_address(source))


class Kernel:
    """A traced function. `arguments` gives each one's array dtype, or `int` for a count.

    A kernel pickles as its source, so another machine compiles it for its own CPU.
    """

    def __init__(self, body: Callable[..., None], arguments: Mapping[str, type]) -> None:
        self._arguments = dict(arguments)
        types = [
            I64 if kind is int else _ELEMENTS[np.dtype(kind).name].as_pointer()
            for kind in arguments.values()
        ]
        with tracing(*types) as function:
            traced: dict[str, Any] = {}
            for (name, kind), argument in zip(arguments.items(), function.args, strict=False):
                if kind is int:
                    traced[name] = Value(argument)
                else:
                    argument.add_attribute("noalias")
                    traced[name] = Array(argument, _ELEMENTS[np.dtype(kind).name])
            body(**traced)
            self._python_steps = _PYTHON_STEPS.get()
        self._source = str(function.module)
        if blamed := sorted({blame for *_, blame in self._python_steps if blame}):
            warnings.warn(
                f"{', '.join(blamed)} has no compiled form, so it runs in Python on one core and "
                "is much slower. The results are the same. To regain speed, write it with other "
                "distributions or operations.",
                SlowPathWarning,
                stacklevel=2,
            )

    def __call__(self, **values: Any) -> None:
        words = []
        for name, kind in self._arguments.items():
            value = values[name]
            if kind is not int and not (value.dtype == kind and value.flags.c_contiguous):
                raise TypeError(f"`{name}` must be a contiguous array of {np.dtype(kind)}.")
            words.append(int(value) if kind is int else value.ctypes.data)

        errors: list[BaseException] = []

        def run_step(index: int, pointer: Any) -> None:
            step, inputs, outputs, _ = self._python_steps[index]
            rows = np.ctypeslib.as_array(pointer, (max(inputs, outputs), LANES))
            try:
                with _ONE_AT_A_TIME:
                    rows[:outputs] = np.nan if errors else step(rows[:inputs].copy())
            except BaseException as error:  # It can't pass through compiled code.
                errors.append(error)

        callback = _C_CALLBACK(run_step) if self._python_steps else _C_CALLBACK()
        _function(self._source, len(words))(*words, callback)
        if errors:
            raise errors[0]
