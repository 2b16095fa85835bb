"""Operations with no compiled form: the kernel hands a batch of lanes back to Python."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Apply
from pytensor.graph.replace import vectorize_graph

from pymc_abcfc._kernels.kernel import call_python
from pymc_abcfc._kernels.lanes import LANES, Value, constant
from pymc_abcfc._kernels.streams import Streams
from pymc_abcfc._kernels.tensors import Tensor, from_entries, is_traced

# Distribution functions that only scores need. SciPy's own cost hides that of the detour.
_UNREMARKABLE = {"BetaInc", "GammaInc", "GammaIncC"}


def _entries(tensors: Sequence[Tensor]) -> list[Value]:
    return [constant(entry) for tensor in tensors for entry in tensor.flat]


def _batches(rows: np.ndarray, layouts: Sequence[tuple[Any, str]]) -> list[np.ndarray]:
    """Rows of lanes as arrays whose first axis is the lane."""
    ends = np.cumsum([np.prod(shape, dtype=int) for shape, _ in layouts])
    return [
        part.T.reshape(LANES, *shape).astype(dtype)
        for part, (shape, dtype) in zip(np.split(rows, ends[:-1]), layouts, strict=True)
    ]


def compute_in_python(node: Apply, inputs: Sequence[Any]) -> list[np.ndarray]:
    traced = {
        variable: value
        for variable, value in zip(node.inputs, inputs, strict=True)
        if is_traced(value)
    }
    singles = {
        variable: pt.tensor(dtype=variable.dtype, shape=value.shape)
        for variable, value in traced.items()
    }
    outputs = node.op.make_node(
        *(
            singles[variable] if variable in singles else variable.type.make_constant(value)
            for variable, value in zip(node.inputs, inputs, strict=True)
        )
    ).outputs
    batched = {x: pt.tensor(dtype=x.dtype, shape=(LANES, *x.type.shape)) for x in singles.values()}
    function = pytensor.function(
        list(batched.values()), vectorize_graph(outputs, batched), mode=Mode("py", None)
    )
    layouts = [(x.type.shape, x.dtype) for x in batched]

    name = type(getattr(node.op, "scalar_op", getattr(node.op, "core_op", node.op))).__name__
    shapes = [output.type.shape for output in outputs]
    if any(None in shape for shape in shapes):
        trial = function(*(np.ones((LANES, *shape), dtype) for shape, dtype in layouts))
        shapes = [result.shape[1:] for result in trial]

    def step(rows: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            results = function(*_batches(rows, layouts))
        return np.concatenate([result.reshape(LANES, -1).T for result in results])

    sizes = [np.prod(shape, dtype=int) for shape in shapes]
    blame = None if name in _UNREMARKABLE else f"The operation {name}"
    results = iter(call_python(step, _entries(list(traced.values())), int(sum(sizes)), blame))
    return [
        from_entries([next(results) for _ in range(size)], shape)
        for size, shape in zip(sizes, shapes, strict=True)
    ]


def draw_in_python(
    node: Apply, parameters: Sequence[Tensor], shape: tuple[int, ...], streams: Streams
) -> np.ndarray:
    """One draw of the given core shape for each lane, from parameters without batch axes."""
    op, size, streams.in_step = node.op, int(np.prod(shape)), False
    layouts = [
        (value.shape, x.dtype) for value, x in zip(parameters, op.dist_params(node), strict=True)
    ]

    def draw(rng: np.random.Generator, batches: list[np.ndarray]) -> np.ndarray:
        lanes = len(batches[0])
        try:
            return np.reshape(op.rng_fn(rng, *batches, (lanes,)), (lanes, size))
        except ValueError:  # One lane's invalid parameters must not fail the others.
            if lanes == 1:
                return np.full((1, size), np.nan)
            return np.vstack([draw(rng, [x[[i]] for x in batches]) for i in range(lanes)])

    def step(rows: np.ndarray) -> np.ndarray:
        seed, *batches = _batches(rows, [((), "float64"), *layouts])
        with np.errstate(all="ignore"):
            return draw(np.random.default_rng((seed * 2**32).astype(np.uint32)), batches).T

    blame = f"The distribution {type(op).__name__.removesuffix('RV')}"
    return from_entries(
        call_python(step, [streams.uniform(), *_entries(parameters)], size, blame), shape
    )
