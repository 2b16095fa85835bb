"""How many simulations each SMC stage gets, and when to stop."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pymc_abcfc.inference.convergence import NEGLIGIBLE
from pymc_abcfc.inference.results import StageRecord, StopReason
from pymc_abcfc.inference.stages import MOST_TO_LEARN_FROM, Run, sample_size

_SMALL_GAIN = 0.25
"""A stage that lowers the entropy by less than this, in nats, has stalled."""
_NEAR_GAIN = 0.3
"""One that lowers it by less than this for each parameter is near the posterior."""
_MOST_STAGES = 200
_MOST_GROWTH = 16
_SIMULATIONS_PER_DRAW = 50
_SHORT_SERIES = 1000


@dataclass(frozen=True)
class Plan:
    proposed: float
    size: float
    last: bool = False


def was_guided(records: Sequence[StageRecord]) -> bool:
    """Whether the last stage had a guide, which the first with an anchor lacks."""
    return [record.passes for record in records[-2:]] == [2, 2]


def _push(records: Sequence[StageRecord]) -> int:
    """How many times as selective the next stage should be: more once progress has stalled."""
    last = records[-1]
    if len(records) == 1 or records[-2].entropy - last.entropy > _SMALL_GAIN:
        return 1
    return 3 if last.beta < 0.5 or last.tolerance_effect > 2.5 * NEGLIGIBLE else 2


@dataclass(frozen=True)
class Schedule:
    """Early stages need only enough particles to fit a proposal. The last needs `draws`."""

    run: Run
    draws: int
    chains: int

    @property
    def total(self) -> float:
        """The parameter values that the whole budget buys for each chain."""
        budget = self.run.budget
        return (budget.spent + budget.remaining) / (self.chains * self.run.problem.replicates)

    @property
    def final_size(self) -> float:
        """The least to end with. On a small budget, fewer effective draws beat a wide tolerance."""
        total = self.total
        cost = _SIMULATIONS_PER_DRAW if self.run.problem.needs_tolerance else 10
        return max(min(self.draws, total / cost), min(100, total / 20), 2)

    @property
    def working_size(self) -> float:
        dimension = self.run.problem.space.size
        total = self.total
        ample = max(250, 25 * dimension, dimension**2)
        return max(
            min(ample, total / (10 * self.selection)), min(25 + 5 * dimension, total / 20), 2
        )

    @property
    def selection(self) -> int:
        """The parameter values to simulate at first for each effective draw."""
        return 10 if self.run.problem.needs_tolerance else 4

    def learning_size(self, last: bool) -> float:
        """The simulations, over all chains, to learn summaries from where a stage leaves none.

        The last regression's noise stays in the result, so it gets more for more draws.
        """
        least = min(sample_size(self.run.problem), 2 * self.working_size * self.selection)
        if not last:
            return least
        most = min(MOST_TO_LEARN_FROM, self.run.budget.remaining / 8)
        return max(least, min(6 * self.draws * self.chains, most))

    def can_afford(self, simulations: float) -> bool:
        """Whether these, over all chains, are a small part of what is left."""
        return 6 * simulations <= self.run.budget.remaining

    def should_anchor(self, records: Sequence[StageRecord], warm: bool) -> bool:
        """Once, when the proposal is near the posterior and much work is left."""
        if any(record.passes > 1 for record in records) or self.settled(records[-1]):
            return False
        gain = records[-2].entropy - records[-1].entropy if len(records) > 1 else math.inf
        near = gain < _NEAR_GAIN * self.run.problem.space.size
        near |= warm or (len(records) > 2 and records[-1].tolerance_effect < 1)
        return near and self.can_afford(2 * self.chains * self.working_size * self.selection)

    def first(self, acceptance: float | None) -> Plan:
        """`acceptance` is that of an earlier fit, which spares the search for it."""
        size, affordable = self.working_size, self.run.affordable(self.chains)
        if acceptance is None:
            return self._within_budget(size * self.selection, affordable)
        selection = max(1 / acceptance, self.selection)
        size = min(size, max(affordable / selection / 5, 25 + 10 * self.run.problem.space.size))
        return Plan(min(size * selection, affordable / 5), size)

    def next(self, records: Sequence[StageRecord], passes: int) -> Plan | StopReason:
        """For a stage that simulates each parameter value `passes` times."""
        last, affordable = records[-1], self.run.affordable(self.chains, passes)
        if reason := self.settled(last):
            proposed = last.effective_draws / last.acceptance
            if last.effective_draws >= 0.95 * self.draws or affordable < 1.2 * proposed:
                return reason
            if reason == "target":
                return Plan(affordable, self.draws, last=True)
            size = min(self.draws, affordable * last.acceptance)
            return Plan(size / last.acceptance, size, last=True)
        # A further stage must be able to beat this one, in its target or in its size.
        if affordable * last.acceptance < min(last.effective_draws, self.final_size) * 1.2:
            return "budget"
        if len(records) >= _MOST_STAGES:
            return Plan(affordable, self.final_size, last=True)
        if passes > 1:
            return self._anchored(records, affordable)
        selection = max(1 / last.acceptance, self.selection)
        if self.run.seeks_tolerance and last.beta == 1 and last.tolerance_effect < 1.7 * NEGLIGIBLE:
            # So near the end, a full-size stage that is a little stricter is likely to be the last.
            selection *= (last.tolerance_effect / NEGLIGIBLE) ** 1.5
            return self._full_size(selection, affordable)
        return self._within_budget(self.working_size * selection * _push(records), affordable)

    def _anchored(self, records: Sequence[StageRecord], affordable: float) -> Plan:
        """A guide goes further than a plain proposal, and the first one furthest."""
        last, guided = records[-1], was_guided(records)
        reach = (4 if guided else 6) * NEGLIGIBLE
        if last.passes > 1 and last.beta == 1 and last.tolerance_effect < reach:
            return self._full_size(self.selection, affordable)  # It is extended as far as it needs.
        selection = max(1 / last.acceptance, self.selection) * _push(records)
        proposed = self.working_size * (selection if guided else self.selection)
        return self._within_budget(proposed, affordable)

    def _full_size(self, selection: float, affordable: float) -> Plan:
        if self.draws * selection <= affordable:
            return Plan(self.draws * selection, self.draws, last=True)
        return Plan(affordable, self.final_size, last=True)

    def extended(self, plan: Plan, proposed: int, effect: float) -> float:
        """How many parameter values a last stage should go on to, given its tolerance's effect."""
        problem, aim = self.run.problem, NEGLIGIBLE
        if problem.learned.any():
            # These lose most on a short series, where a lower tolerance is cheap.
            aim *= min(max(problem.steps / _SHORT_SERIES, 0.6), 1)
        if effect <= aim:
            return proposed
        return min(proposed * min(max(effect / aim, 1.3), 1.7), _MOST_GROWTH * plan.proposed)

    def narrowing(self, last: StageRecord) -> float:
        """The share of the last tolerance that a guided stage should aim at."""
        reach = 0.3 ** (1 / min(self.run.problem.space.size, 3))
        return min(max(math.sqrt(NEGLIGIBLE / max(last.tolerance_effect, 1e-3)), reach), 1)

    def _within_budget(self, proposed: float, affordable: float) -> Plan:
        """A working stage, unless it would leave the last one too little to match it."""
        size = self.working_size
        if proposed * (1 + max(self.final_size / size, 2)) > affordable:
            return Plan(affordable, self.final_size, last=True)
        return Plan(proposed, size)

    def settled(self, record: StageRecord) -> StopReason | None:
        if record.beta < 1:
            return None
        if record.tolerance <= self.run.goal.tolerance:
            return "target"
        # The check of a full-size stage is a second look, which noise alone should not overturn.
        limit = NEGLIGIBLE * (
            1.4 if record.effective_draws >= 0.95 * self.draws > self.working_size else 1
        )
        return (
            "converged" if self.run.seeks_tolerance and record.tolerance_effect <= limit else None
        )
