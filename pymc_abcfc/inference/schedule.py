"""How many simulations each SMC stage gets, and when to stop."""

from collections.abc import Sequence
from dataclasses import dataclass

from pymc_abcfc.inference.convergence import NEGLIGIBLE
from pymc_abcfc.inference.results import StageRecord, StopReason
from pymc_abcfc.inference.stages import Run

_SMALL_GAIN = 0.25
"""A stage that lowers the entropy by less than this, in nats, has stalled."""
_MOST_STAGES = 200
_SIMULATIONS_PER_DRAW = 50


@dataclass(frozen=True)
class Plan:
    proposed: float
    size: float
    last: bool = False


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

    def first(self, acceptance: float | None) -> Plan:
        """`acceptance` is that of an earlier fit, which spares the search for it."""
        size, affordable = self.working_size, self.run.affordable(self.chains)
        if acceptance is None:
            return self._within_budget(size * self.selection)
        selection = max(1 / acceptance, self.selection)
        size = min(size, max(affordable / selection / 5, 25 + 10 * self.run.problem.space.size))
        return Plan(min(size * selection, affordable / 5), size)

    def next(self, records: Sequence[StageRecord]) -> Plan | StopReason:
        last, affordable = records[-1], self.run.affordable(self.chains)
        if reason := self.settled(last):
            proposed = last.simulations / (self.chains * self.run.problem.replicates)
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
        selection = max(1 / last.acceptance, self.selection)
        if self.run.seeks_tolerance and last.beta == 1 and last.tolerance_effect < 1.7 * NEGLIGIBLE:
            # So near the end, a full-size stage that is a little stricter is likely to be the last.
            selection *= (last.tolerance_effect / NEGLIGIBLE) ** 1.5
            if self.draws * selection <= affordable:
                return Plan(self.draws * selection, self.draws, last=True)
            return Plan(affordable, self.final_size, last=True)
        if not (len(records) == 1 or records[-2].entropy - last.entropy > _SMALL_GAIN):
            far = last.beta < 0.5 or last.tolerance_effect > 2.5 * NEGLIGIBLE
            selection *= 3 if far else 2
        return self._within_budget(self.working_size * selection)

    def _within_budget(self, proposed: float) -> Plan:
        """A working stage, unless it would leave the last one too little to match it."""
        affordable, size = self.run.affordable(self.chains), self.working_size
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
