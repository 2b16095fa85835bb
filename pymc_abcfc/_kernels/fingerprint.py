"""A key that is equal for graphs that compute the same thing in the same way."""

from collections.abc import Hashable, Sequence

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import toposort


def fingerprint(outputs: Sequence[Variable], inputs: Sequence[Variable]) -> Hashable:
    places: dict[Variable, Hashable] = {x: (place, x.type) for place, x in enumerate(inputs)}

    def describe(x: Variable) -> Hashable:
        if isinstance(x, Constant):
            return x.type, x.data.tobytes() if isinstance(x.data, np.ndarray) else repr(x.data)
        return places.get(x, x.type)  # What is left is a generator, whose state plays no part.

    steps = []
    for node in toposort(outputs, blockers=inputs):
        op = node.op
        if isinstance(op, OpFromGraph):
            op = type(op), fingerprint(op.inner_outputs, op.inner_inputs)
        steps.append((op, *map(describe, node.inputs)))
        places.update({x: (len(steps), x.index) for x in node.outputs})
    return tuple(x.type for x in inputs), tuple(steps), tuple(map(describe, outputs))
