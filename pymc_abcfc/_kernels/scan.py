"""A recursion over time, compiled to run for many lanes at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pytensor.graph.basic import Variable

from pymc_abcfc._kernels.kernel import Kernel
from pymc_abcfc._kernels.lanes import (
    BOOL,
    F32,
    F64,
    I64,
    LANES,
    Array,
    Cell,
    Number,
    Value,
    constant,
    lane_numbers,
    loop,
    when,
)
from pymc_abcfc._kernels.layout import Layout
from pymc_abcfc._kernels.lowering import Scope, random_variables
from pymc_abcfc._kernels.maths import at_most
from pymc_abcfc._kernels.phases import find_phases
from pymc_abcfc._kernels.precision import roughly
from pymc_abcfc._kernels.streams import open_streams, seed_streams
from pymc_abcfc._kernels.tensors import Tensor


@dataclass(frozen=True)
class Carry:
    """A placeholder that starts at `first`, and becomes `next` after each step."""

    variable: Variable
    first: Variable
    next: Variable
    single: bool = False
    """Whether it is held in single precision."""
    only_if: Variable | None = None
    """A rare condition on the sequences. At other steps, `next` is not even computed."""

    @property
    def graphs(self) -> list[Variable]:
        return [self.next] if self.only_if is None else [self.next, self.only_if]


@dataclass(frozen=True)
class Scanned:
    """`outputs` have shape (lanes, steps, ...) and `results` (lanes, ...). All are doubles."""

    outputs: list[np.ndarray]
    results: list[np.ndarray]


def _store_by_lane(entries: Sequence[Number], target: Array, rows: Value, count: Number) -> None:
    """Write the first `count` lanes to their `rows` of `target`.

    It loops, since hundreds of unrolled entries take minutes to compile.
    """
    size = len(entries)
    staged, row_of = Array.local(F64, size * LANES), Array.local(I64, LANES)
    row_of[0] = rows
    for i, entry in enumerate(entries):
        staged[i * LANES] = constant(entry).spread()
    with loop(count) as k, loop(constant(size, I64)) as place:
        target[row_of[k] * size + place] = staged[place * LANES + k]


def _advance(held: Sequence[tuple[Carry, Sequence[Cell]]], step: Scope) -> None:
    def store(carry: Carry, cells: Sequence[Cell], scope: Scope) -> None:
        for cell, entry in zip(cells, scope.entries([carry.next]), strict=True):
            cell.value = entry

    # The branches come last, so that they find the step's random variables drawn already.
    for carry, cells in sorted(held, key=lambda pair: pair[0].only_if is not None):
        if carry.only_if is None:
            store(carry, cells, step)
        else:
            with when(constant(*step.entries([carry.only_if])).to(BOOL), rarely=True):
                store(carry, cells, step.child({}))


class Scan:
    """Compile a loop over steps. Every placeholder must have a fixed shape.

    Parameters
    ----------
    parameters
        Placeholders that are fixed within a lane.
    sequences
        Placeholders that change at each step and are shared by all lanes. A carry's `first` sees
        their values at the first step.
    paths
        Placeholders that change at each step and differ between lanes.
    carries
        What one step hands to the next. Random variables are drawn anew at each step.
    outputs
        Graphs recorded at each step, before the carries advance.
    results
        Graphs of the parameters and carries, recorded after the last step. With no steps, a scan
        simply evaluates these for each lane.
    rough
        Whether eight digits are enough in a step's exponentials, as they are if it draws.

    Attributes
    ----------
    in_step
        Whether one seed gives each lane the same noise, whatever the parameters of any lane are.
    """

    def __init__(
        self,
        *,
        parameters: Sequence[Variable] = (),
        sequences: Sequence[Variable] = (),
        paths: Sequence[Variable] = (),
        carries: Sequence[Carry] = (),
        outputs: Sequence[Variable] = (),
        results: Sequence[Variable] = (),
        rough: bool = False,
    ) -> None:
        self._fixed, self._shared, self._own = Layout(parameters), Layout(sequences), Layout(paths)
        self._outputs, self._results = Layout(outputs), Layout(results)
        carried = [carry.variable for carry in carries]
        state, updates = Layout(carried), [carry.next for carry in carries]
        graphs = {carry.variable: carry.graphs for carry in carries}
        rough = rough or bool(random_variables([*updates, *outputs]))

        def body(
            lanes: Value,
            steps: Value,
            seeds: Array,
            fixed: Array,
            shared: Array,
            own: Array,
            each_step: Array,
            at_end: Array,
        ) -> None:
            with open_streams(seeds) as streams, loop(lanes, LANES) as start:
                # Spare lanes at the end repeat the last one, and their outputs replace its own.
                lane = at_most(lane_numbers() + start, lanes - 1)
                row = lane * self._fixed.size
                scope = Scope(self._fixed.bind(parameters, lambda i: (fixed + i)[row]), streams)
                scope.hoist([*updates, *outputs])
                phases = find_phases(graphs, outputs, [*scope.known])
                opening = scope.child(self._shared.bind(sequences, lambda i: shared[i]))
                held = [
                    [Cell(x, F32 if carry.single else F64) for x in opening.entries([carry.first])]
                    for carry in carries
                ]
                cells = [cell for group in held for cell in group]

                def advance(phase: int, t: Value, handed: dict[Variable, Tensor]) -> Scope:
                    now, row = shared + t * self._shared.size, lane * steps * self._own.size
                    step = scope.child(
                        state.bind(carried, lambda i: cells[i].value)
                        | self._shared.bind(sequences, lambda i: now[i])
                        | self._own.bind(paths, lambda i: (own + (t * self._own.size + i))[row])
                        | handed
                    )
                    row = lane * steps * self._outputs.size
                    for output, part in zip(outputs, self._outputs.parts, strict=True):
                        if phases.of.get(output, 0) == phase:
                            for i, entry in enumerate(step.entries([output]), part.start):
                                (each_step + (t * self._outputs.size + i))[row] = entry
                    pairs = zip(carries, held, strict=True)
                    _advance([x for x in pairs if phases.of[x[0].variable] == phase], step)
                    return step

                with roughly(rough):
                    phases.run(steps, advance)

                closing = scope.child(state.bind(carried, lambda i: cells[i].value))
                # A row's results must come from the same lane as its outputs.
                count = LANES if outputs else at_most(lanes - start, LANES)
                _store_by_lane(closing.entries(results), at_end, lane, count)
            self.in_step = streams.in_step

        arrays = dict.fromkeys(("fixed", "shared", "own", "each_step", "at_end"), np.float64)
        self._kernel = Kernel(body, {"lanes": int, "steps": int, "seeds": np.int32, **arrays})

    def __call__(
        self,
        lanes: int,
        steps: int = 0,
        *,
        parameters: Sequence[np.ndarray] = (),
        sequences: Sequence[np.ndarray] = (),
        paths: Sequence[np.ndarray] = (),
        rng: np.random.Generator | None = None,
    ) -> Scanned:
        """Run on this thread, without the GIL. A graph with random variables needs `rng`.

        The inputs broadcast to (lanes, ...), (steps, ...) and (lanes, steps, ...).
        """
        each_step = np.empty((lanes, steps, self._outputs.size))
        at_end = np.empty((lanes, self._results.size))
        self._kernel(
            lanes=lanes,
            steps=steps,
            seeds=seed_streams(rng),
            fixed=self._fixed.pack(parameters, lanes),
            shared=self._shared.pack(sequences, max(steps, 1)),
            own=self._own.pack(paths, lanes, steps),
            each_step=each_step,
            at_end=at_end,
        )
        return Scanned(self._outputs.unpack(each_step), self._results.unpack(at_end))
