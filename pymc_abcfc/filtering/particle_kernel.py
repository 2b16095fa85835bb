"""The particle filter's loops. The particles of one parameter draw are the lanes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from operator import add, or_

import numpy as np

from pymc_abcfc._kernels.kernel import Kernel
from pymc_abcfc._kernels.lanes import (
    F32,
    F64,
    I32,
    I64,
    LANES,
    Array,
    Cell,
    Value,
    across,
    constant,
    lane_numbers,
    loop,
    when,
    where,
)
from pymc_abcfc._kernels.layout import Layout
from pymc_abcfc._kernels.lowering import Scope
from pymc_abcfc._kernels.maths import at_least, at_most, exp, is_nan, log
from pymc_abcfc._kernels.precision import roughly
from pymc_abcfc._kernels.streams import STATE_SIZE, open_streams
from pymc_abcfc.filtering.weighting import weighting
from pymc_abcfc.processes.equations import Equations

# Resample once the effective sample size falls below this share of the particles.
_RESAMPLE_BELOW = 0.5


@dataclass(frozen=True)
class _Swarm:
    """One draw's first `count` particles, in rows of length `room`, and their working space."""

    count: Value
    room: Value
    rows: int
    particles: Array
    log_weights: Array
    weights: Array
    chosen: Array
    spare: Array

    def move(self, step: Callable, log_total: Value, highest: Cell) -> None:
        """Advance each particle, and add the step's log weight to its normalised one."""
        with loop(self.count, LANES) as i:
            entries, weight = step(lambda row: self.particles.load(row * self.room + i))
            for row, entry in enumerate(entries):
                self.particles[row * self.room + i] = constant(entry).spread()
            weight = self.log_weights.load(i) - log_total + weight
            self.log_weights[i] = weight = where(is_nan(weight), -math.inf, weight)
            highest.value = at_least(highest.value, weight)

    def weigh(self, highest: Value, averaged: int) -> tuple[Value, Value, list[Value]]:
        """The weights' sum, their effective number, and the mean of the first rows."""
        total, squares, *sums = (Cell(0) for _ in range(2 + averaged))
        with loop(self.count, LANES) as i:
            self.weights[i] = single = exp((self.log_weights.load(i) - highest).to(F32))
            weight = single.to(F64)
            total.value += weight
            squares.value += weight * weight
            for row, cell in enumerate(sums):
                entry = self.particles.load(row * self.room + i)
                cell.value += where(weight > 0, weight * entry, 0)
        whole, square, *moments = (across(add, cell.value) for cell in (total, squares, *sums))
        return whole, whole * whole / square, [moment / whole for moment in moments]

    def choose(self, wanted: Value, total: Value, offset: Value) -> None:
        """Systematic resampling without branches: mark where each run starts, then fill it."""
        with loop(wanted, LANES) as i:
            self.chosen[i] = constant(0, I32).spread()
        # The margin keeps the last slot from passing the last particle through rounding.
        running, scale = Cell(0, width=None), wanted.to(F64) / total * (1 + 1e-12)
        with loop(self.count - 1) as j:
            running.value += self.weights[j].to(F64)
            self.chosen[at_most((running.value * scale + offset).to(I64), wanted)] = j + 1
        latest = Cell(0, I32, None)
        with loop(wanted) as i:
            self.chosen[i] = latest.value = at_least(latest.value, self.chosen[i])

    def resample(self, rows: int) -> None:
        """Replace the first `rows` rows by those of the chosen particles."""
        with loop(constant(rows, I64)) as row:
            entries = self.particles + row * self.room
            with loop(self.count) as i:
                self.spare[i] = entries[self.chosen[i]]
            _copy(self.spare, entries, self.count)
        self.level()

    def level(self) -> None:
        with loop(self.count, LANES) as i:
            self.log_weights[i] = constant(0).spread()


def _copy(source: Array, target: Array, size: Value) -> None:
    with loop(size, LANES) as i:
        target[i] = source.load(i)


def particle_layout(equations: Equations) -> Layout:
    return Layout([*equations.state.values(), *equations.values.values()])


@cache
def particle_kernel(equations: Equations, *, gaps: bool, means: bool, smooth: bool) -> Kernel:
    """The filter for a run of draws. `many_draws.py` describes the arrays.

    `counts` are the particles in use at each step and after the last, of the `count` that have
    room. With `smooth`, all are in use, a last row holds each particle's place in the step before,
    `history` keeps all the rows, and one line of ancestors is traced back into `paths`.
    """
    rule, particle = weighting(equations), particle_layout(equations)
    entries = [*equations.state.values(), *equations.values.values()]
    parameters = [*equations.parameters.values(), *rule.settings.values()]
    fixed_layout, covariate_layout = Layout(parameters), Layout(equations.covariates.values())
    series, rows = len(equations.values), particle.size + smooth
    averaged = (particle.size - series) * means
    graphs = [*equations.transition.values(), *rule.terms.values()]

    def body(**given: Value | Array) -> None:
        sizes = {name: x for name, x in given.items() if isinstance(x, Value)}
        arrays = {name: x for name, x in given.items() if isinstance(x, Array)}
        count, steps, keep, start = (sizes[x] for x in ("count", "steps", "keep", "report_from"))

        with (
            loop(sizes["draws"]) as draw,
            # Siblings lie side by side, so opposite shocks spread them well, at half the cost.
            open_streams(arrays["seeds"] + draw * STATE_SIZE, mirrored=True) as streams,
        ):
            whole = _Swarm(
                count,
                count,
                rows,
                arrays["particles"] + draw * rows * count,
                arrays["log_weights"] + draw * count,
                *(arrays[name] for name in ("weights", "chosen", "spare")),
            )
            own = arrays["fixed"] + draw * fixed_layout.size
            settled = Scope(fixed_layout.bind(parameters, own.__getitem__), streams)
            settled.hoist(graphs + ([equations.proposal.log_ratio] if equations.proposal else []))

            with loop(steps) as t:
                swarm, following = (
                    replace(whole, count=arrays["counts"][t + k].to(I64)) for k in (0, 1)
                )
                observed = [arrays["values"][t * series + k] for k in range(series)]
                row = arrays["covariates"] + t * covariate_layout.size
                now = settled.child(
                    covariate_layout.bind(equations.covariates.values(), row.__getitem__)
                )
                now.hoist(graphs)

                def step(read: Callable, first: bool, gap: bool) -> tuple:
                    old = now.child(particle.bind(entries, read))
                    with roughly():
                        return rule.step(old, observed, first=first, gaps=gap, fixed=now)

                highest, is_first = Cell(-math.inf), t.equals(0) & sizes["begins"].equals(1)
                has_gap = reduce(or_, map(is_nan, observed))
                for first in (True, False):
                    for gap in (False, True)[: 1 + gaps]:
                        with when((is_first ^ (not first)) & (has_gap ^ (not gap))):
                            moved = partial(step, first=first, gap=gap)
                            swarm.move(moved, arrays["log_totals"][draw], highest)

                top = across(at_least, highest.value)
                lost = ~(abs(top) < math.inf)
                with when(lost):  # No particle can explain the value, so all carry on alike.
                    swarm.level()
                shift = where(lost, 0, top)
                total, ess, mean = swarm.weigh(shift, averaged)
                arrays["log_totals"][draw] = shift + log(total)
                arrays["totals"][draw] = arrays["totals"][draw] + top + log(total)
                offset = streams.uniform().lane(0)

                with when(t >= start):
                    place = draw * (steps - start) + t - start
                    for k, entry in enumerate([top + log(total), where(lost, 0, ess), *mean]):
                        arrays["report"][place * (2 + averaged) + k] = entry
                    with when(keep > 0):
                        swarm.choose(keep, total, offset)
                    with loop(keep) as i:
                        for k in range(particle.size):
                            entry = (swarm.particles + k * count)[swarm.chosen[i]]
                            arrays["kept"][(place * keep + i) * particle.size + k] = entry

                if smooth:
                    _remember(swarm, arrays["history"] + t * rows * count)
                    with when(t.equals(steps - 1)):
                        swarm.choose(constant(1, I64), total, offset)
                        path = arrays["paths"] + draw * steps * particle.size
                        _trace_back(swarm, arrays["history"], path, steps)
                is_spent = ess < swarm.count.to(F64) * _RESAMPLE_BELOW
                with when(is_spent | following.count.differs(swarm.count)):
                    swarm.choose(following.count, total, offset)
                    # Without gaps, all the particles hold the same values.
                    following.resample(rows if gaps or smooth else rows - series)
                    arrays["log_totals"][draw] = log(following.count.to(F64))

    doubles = "fixed values covariates particles log_weights log_totals totals report kept"
    return Kernel(
        body,
        dict.fromkeys(("draws", "count", "steps", "keep", "report_from", "begins"), int)
        | dict.fromkeys((*doubles.split(), "spare", "history", "paths"), np.float64)
        | {"seeds": np.int32, "counts": np.int32, "chosen": np.int32, "weights": np.float32},
    )


def _remember(swarm: _Swarm, record: Array) -> None:
    _copy(swarm.particles, record, swarm.count * swarm.rows)
    with loop(swarm.count, LANES) as i:
        swarm.particles[(swarm.rows - 1) * swarm.count + i] = (lane_numbers() + i).to(F64)


def _trace_back(swarm: _Swarm, history: Array, path: Array, steps: Value) -> None:
    place, size = Cell(swarm.chosen[0], I64, None), swarm.rows - 1
    with loop(steps) as back:
        t = steps - 1 - back
        record = history + (t * swarm.rows * swarm.count + place.value)
        for row in range(size):
            path[t * size + row] = record[row * swarm.count]
        place.value = record[size * swarm.count]
