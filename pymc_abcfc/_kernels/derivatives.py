"""Derivatives of one step of a recursion."""

from collections.abc import Sequence

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Variable


def gradient(cost: Variable, inputs: Sequence[Variable]) -> list[Variable]:
    """The gradient, which is zero for an input that plays no part or is an integer."""
    real = [x for x in inputs if x.dtype == "float64"]
    found = pytensor.grad(cost, real, disconnected_inputs="ignore", return_disconnected="zero")
    by_input = dict(zip(real, found, strict=True))
    return [pt.specify_shape(by_input.get(x, pt.zeros(x.type.shape)), x.type.shape) for x in inputs]


def flatten(variables: Sequence[Variable]) -> Variable:
    return pt.concatenate([pt.zeros(0), *(x.ravel() for x in variables)])


def jacobian_rows(output: Variable, inputs: Sequence[Variable]) -> list[Variable]:
    """For each entry of `output`, its gradient in all the entries of `inputs`."""
    return [
        flatten(gradient(output[index].astype("float64"), inputs))
        for index in np.ndindex(output.type.shape)
    ]
