"""Split a step into phases, each of which runs over a stretch of time before the next starts.

A whole step is one long chain of dependent instructions, with more live values than registers. The
CPU can overlap the rounds of several short loops, but not those of one long one.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import ARange

from pymc_abcfc._kernels.lanes import BUILDER, Number, Value, loop
from pymc_abcfc._kernels.lowering import Scope
from pymc_abcfc._kernels.maths import at_most
from pymc_abcfc._kernels.tensors import Tensor, each, is_traced

_LONGEST_STRETCH = 32
_MOST_HANDED = 256
"""Variables times steps, so that they stay in the fastest cache."""


class Handover(ViewOp):
    """Whatever uses this value runs in a later phase. No recursion may pass through it."""


handover = Handover()


@dataclass(frozen=True)
class Phases:
    """Each variable's phase, and for each phase what it must leave for the later ones."""

    of: Mapping[Variable, int]
    handed: Sequence[Sequence[Variable]]

    def run(self, steps: Value, advance: Callable[[int, Value, dict], Scope]) -> None:
        """Trace the loops. `advance(phase, t, handed)` traces one phase of a step."""
        if len(self.handed) == 1:
            with loop(steps) as t:
                advance(0, t, {})
            return
        stretch = min(_MOST_HANDED // (sum(map(len, self.handed)) + 1) + 1, _LONGEST_STRETCH)
        readers: dict[Variable, Callable[[Value], Tensor]] = {}
        with loop(steps, stretch) as start:
            for phase, handed in enumerate(self.handed):
                with loop(at_most(steps - start, stretch)) as k:
                    step = advance(phase, start + k, {x: read(k) for x, read in readers.items()})
                    readers |= {x: _set_aside(step[x], k, stretch) for x in handed}


def find_phases(
    updates: Mapping[Variable, Sequence[Variable]],
    outputs: Sequence[Variable],
    given: Sequence[Variable],
) -> Phases:
    """`updates` has the graphs that advance each carry. Every phase can read what is `given`."""
    nodes = list(toposort([*(x for xs in updates.values() for x in xs), *outputs], blockers=given))
    # A vector whose length changes can't be set aside.
    splits = not any(isinstance(node.op, ARange) for node in nodes)
    of, before = dict.fromkeys(updates, 0), None
    while before != of:
        before = dict(of)
        for node in nodes:
            phase = max((of.get(x, 0) for x in node.inputs), default=0)
            of |= dict.fromkeys(node.outputs, phase + (splits and isinstance(node.op, Handover)))
        of |= {carry: max(of.get(x, 0) for x in graphs) for carry, graphs in updates.items()}
    uses = [(x, of[node.outputs[0]]) for node in nodes for x in node.inputs]
    uses += [(x, of[carry]) for carry, graphs in updates.items() for x in graphs]
    crossing = dict.fromkeys(x for x, phase in uses if of.get(x, phase) < phase)
    count = max(of.values(), default=0) + 1
    return Phases(of, [[x for x in crossing if of[x] == phase] for phase in range(count)])


def _set_aside(tensor: Tensor, place: Value, stretch: int) -> Callable[[Value], Tensor]:
    """Store a tensor at its `place` in the stretch. The result reads it back in another loop."""
    builder = BUILDER.get()

    def store(entry: Number) -> Callable[[Value], Number]:
        if not isinstance(entry, Value):
            return lambda _: entry
        with builder.goto_entry_block():
            room = builder.alloca(entry.ir.type, stretch)
        builder.store(entry.ir, builder.gep(room, [place.ir]))
        return lambda at: Value(builder.load(builder.gep(room, [at.ir])))

    if not is_traced(tensor):
        return lambda _: tensor
    readers = each(store, tensor)
    return lambda at: each(lambda read: read(at), readers)
