"""ABC by Markov chain Monte Carlo, as a step method for `pm.sample`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pymc as pm

from pymc_abcfc._bridge.inference_data import data_groups
from pymc_abcfc._bridge.seeds import RandomSeed, seed_sequence
from pymc_abcfc._bridge.steps import ChainStep
from pymc_abcfc.inference.blocks import simulate_at
from pymc_abcfc.inference.budget import Budget
from pymc_abcfc.inference.particles import Particles, resample
from pymc_abcfc.inference.proposals import FittedProposal
from pymc_abcfc.inference.results import report_shortfalls
from pymc_abcfc.inference.sequential import SequentialSampler
from pymc_abcfc.inference.smc import default_budget, read_smc_problem
from pymc_abcfc.inference.stages import Run
from pymc_abcfc.inference.targets import Kernel
from pymc_abcfc.inference.workers import open_workers

_PILOT_DRAWS = 500
_MOST_UPDATES = 2000
_WALK_ACCEPTANCE = 0.5
"""The random walk aims at this share of the acceptance rate that a step of zero would have."""


@dataclass(frozen=True)
class _State:
    """A position with the simulation that it was accepted on, which is never drawn again."""

    position: np.ndarray
    log_target: float
    log_proposal: float
    distance: float


class ABCMetropolis(ChainStep):
    """Metropolis-Hastings on prior(θ) K(s, s_obs), where s is simulated at each proposed θ.

    A short SMC run, made when the step is created, finds the tolerance, the distance, a proposal
    and the starting values, so all chains have one target. Each draw then makes about as many
    independent proposals as two acceptances take, and one random-walk proposal whose scale is
    tuned. It updates all free variables, discrete ones included, and ignores `initvals`.

    Parameters
    ----------
    tolerance, kernel, synthetic_likelihood
        As in `sample_smc_abc`.
    simulations
        The budget of the SMC run.
    cores, random_seed
        The workers and the seed of the SMC run. The seed is fixed by default, so that the seed of
        `pm.sample` alone makes the draws repeat.
    """

    name = "abc_metropolis"
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {
        "accepted": (bool, []),
        "distance": (float, []),
        "tolerance": (float, []),
        "beta": (float, []),
        "scaling": (float, []),
        "simulations": (int, []),
        "failed_simulations": (int, []),
    }

    def __init__(
        self,
        vars: Sequence[Any] | None = None,
        *,
        tolerance: float | None = None,
        kernel: Kernel = "indicator",
        synthetic_likelihood: bool | int = False,
        simulations: float | None = None,
        cores: int | None = None,
        random_seed: RandomSeed = 0,
        model: pm.Model | None = None,
    ) -> None:
        self.model = model = pm.modelcontext(model)
        if vars is not None and {model.rvs_to_values.get(v, v) for v in vars} != set(
            model.value_vars
        ):
            raise ValueError(
                "`ABCMetropolis` must update all free variables, since no other step method can "
                "evaluate a simulator. Leave `vars` out."
            )
        super().__init__(list(model.value_vars))
        self.data = data_groups(model)
        self.problem = problem = read_smc_problem(model, tolerance, synthetic_likelihood)
        if not problem.space.has_density:
            raise ValueError(
                "A prior of this model has no density, which `ABCMetropolis` needs. "
                "Use `sample_smc_abc`."
            )

        budget = Budget(simulations, None, default_budget(problem, tolerance, _PILOT_DRAWS))
        with open_workers(problem, cores, None) as workers:
            run = Run(problem, tolerance, kernel, seed_sequence(random_seed), budget, workers)
            pilot = SequentialSampler(run, _PILOT_DRAWS, chains=1, guided=False)
            stop_reason = pilot.sample()
        if stop_reason == "interrupted":
            raise KeyboardInterrupt
        population, (proposal,) = pilot.population, pilot.fitted
        if population is None or proposal is None:
            raise ValueError(
                "Too few simulations came near the data to start from. Raise `simulations`."
            )
        report_shortfalls(run, population, pilot.records, stop_reason)
        self.target, self.metric = population.target, population.metric
        self.proposal: FittedProposal = proposal
        self.starts = population.chains[0]
        self.acceptance = pilot.records[-1].acceptance
        self.updates = min(math.ceil(2 / self.acceptance), _MOST_UPDATES)
        self.lowest_log_prior = problem.space.log_prior(self.starts.position).min() - 20
        clusters = proposal.clusters
        self.walk = np.linalg.cholesky(np.tensordot(clusters.shares, clusters.covariances, 1))

    def begin_chain(self) -> None:
        if not all(now.equals(self.data[name]) for name, now in data_groups(self.model).items()):
            raise ValueError(
                "The data have changed since this `ABCMetropolis` was tuned to them. "
                "Create a new one."
            )
        start = self.starts[resample(self.target.weights(self.starts), 1, self.rng)]
        log_prior = self.problem.space.log_prior(start.position)
        self.state = self._states(replace(start, log_ratio=log_prior))[0]
        self.queue: list[_State | None] = []
        self.scaling = 1 / math.sqrt(self.problem.space.size)
        self.tuned = 0

    def advance(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        before, self.simulated, self.failed = self.state, 0, 0
        self._propose_independently()
        self._walk()
        values = self.problem.space.split(self.state.position[None])
        return {
            name: value[0, ...]
            for name, value in zip(self.problem.space.value_names, values, strict=True)
        }, {
            "accepted": self.state is not before,
            "distance": self.state.distance,
            "tolerance": self.target.tolerance if self.problem.needs_tolerance else np.nan,
            "beta": self.target.beta,
            "scaling": self.scaling,
            "simulations": self.simulated,
            "failed_simulations": self.failed,
        }

    def _propose_independently(self) -> None:
        # These proposals don't depend on the state, so they are simulated ahead, in batches.
        if len(self.queue) < self.updates:
            batch = max(
                self.updates, (4096 if self.problem.batched else 64) // self.problem.replicates
            )
            self.queue += self._simulate(self.proposal.mixture.draw(batch, self.rng))
        for state in filter(None, self.queue[: self.updates]):
            gain = (state.log_target - state.log_proposal) - (
                self.state.log_target - self.state.log_proposal
            )
            if gain > -self.rng.standard_exponential():
                self.state = state
        del self.queue[: self.updates]

    def _walk(self) -> None:
        jump = self.scaling * self.walk @ self.rng.standard_normal(len(self.walk))
        (state,) = self._simulate((self.state.position + jump)[None])
        accepted = False
        if state and state.log_target - self.state.log_target > -self.rng.standard_exponential():
            self.state, accepted = state, True
        if self.tune:
            self.tuned += 1
            error = accepted - _WALK_ACCEPTANCE * self.acceptance
            self.scaling = float(
                np.clip(self.scaling * math.exp(error / math.sqrt(self.tuned)), 0.05, 3)
            )

    def _simulate(self, position: np.ndarray) -> list[_State | None]:
        """A state for each position, or None where the target is zero."""
        space = self.problem.space
        states: list[_State | None] = [None] * len(position)
        log_prior = space.log_prior(position)
        # A simulator may hang or raise at values that the prior all but rules out.
        rows = np.flatnonzero(log_prior > self.lowest_log_prior)
        if len(rows) and space.has_factors:
            rows = rows[np.isfinite(space.log_factor(position[rows]))]
        if not len(rows):
            return states
        log_factor = space.log_factor(position[rows])
        # The rows' numbers ride along as the ratio, since failed simulations are dropped.
        outcome = simulate_at(self.problem, position[rows], rows, log_factor, self.metric, self.rng)
        self.simulated += len(rows) * self.problem.replicates
        self.failed += outcome.failed
        rows = outcome.particles.log_ratio
        particles = replace(
            outcome.particles,
            log_ratio=log_prior[rows],
            distance=self.metric(outcome.particles.summaries),
        )
        possible = self.target.log_weights(particles) > -np.inf
        if possible.any():
            for row, state in zip(rows[possible], self._states(particles[possible]), strict=True):
                states[row] = state
        return states

    def _states(self, particles: Particles) -> list[_State]:
        """From particles whose `log_ratio` is the log prior."""
        log_proposal = self.proposal.mixture.log_density(particles.position)
        most = log_proposal + self.proposal.log_ceiling
        particles = replace(particles, log_ratio=np.minimum(particles.log_ratio, most))
        columns = (self.target.log_weights(particles), log_proposal, particles.distance)
        return list(map(_State, particles.position, *(column.tolist() for column in columns)))
