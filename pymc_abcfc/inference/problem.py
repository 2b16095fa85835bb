"""An ABC problem: a prior, simulators of summaries, and the observed summaries."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from pymc_abcfc._bridge.parameters import ParameterSpace
from pymc_abcfc._bridge.simulators import has_missing_simulated_data, is_pymc_simulator
from pymc_abcfc._kernels.pool import one_blas_thread
from pymc_abcfc.distributions.base import SimulationError, SimulatorOp
from pymc_abcfc.inference.comparisons import Comparison, read_comparison
from pymc_abcfc.inference.projection import Projection
from pymc_abcfc.inference.synthetic import count_replicates, synthetic_log_likelihood

Parameters = Sequence[Sequence[np.ndarray]]


@dataclass(frozen=True)
class Problem:
    space: ParameterSpace
    comparisons: tuple[Comparison, ...]
    replicates: int = 1
    """Simulations for each parameter value. More than one means synthetic likelihood."""

    @cached_property
    def observed(self) -> np.ndarray:
        return np.concatenate([comparison.observed for comparison in self.comparisons])

    @cached_property
    def columns(self) -> list[slice]:
        """Where each comparison's summaries lie in a row of all summaries."""
        ends = accumulate((len(c.observed) for c in self.comparisons), initial=0)
        return [slice(start, stop) for start, stop in pairwise(ends)]

    @cached_property
    def learned(self) -> np.ndarray:
        """Which of the summaries are statistics to learn from."""
        learns = [c.simulator.learns for c in self.comparisons]
        return np.repeat(learns, [len(c.observed) for c in self.comparisons])

    @property
    def summary_names(self) -> list[str]:
        return [
            f"{c.name}: {name}" if len(self.comparisons) > 1 else str(name)
            for c in self.comparisons
            for name in c.select(np.array(c.simulator.names))
        ]

    @property
    def needs_tolerance(self) -> bool:
        return self.replicates == 1 and not all(c.fixed for c in self.comparisons)

    @property
    def batched(self) -> bool:
        return all(c.simulator.batched for c in self.comparisons)

    @property
    def steps(self) -> int:
        return sum(c.simulator.steps for c in self.comparisons)

    @property
    def can_be_guided(self) -> bool:
        """Whether a proposal may look at the noise. With one parameter that would gain nothing."""
        repeats = all(c.simulator.repeats_noise for c in self.comparisons)
        return repeats and self.needs_tolerance and self.space.has_density and self.space.size > 1

    @property
    def releases_gil(self) -> bool:
        return all(c.simulator.releases_gil and not callable(c.distance) for c in self.comparisons)

    def restrict(self, names: Sequence[str]) -> "Problem":
        """The problem with only the named summaries."""
        known = self.summary_names
        if isinstance(names, str) or not names or set(names) - set(known):
            raise ValueError(f"`summaries` is {names!r}. Give a list of names from {known}.")
        comparisons = [
            comparison.restrict([i for i, name in enumerate(known[columns]) if name in names])
            for comparison, columns in zip(self.comparisons, self.columns, strict=True)
        ]
        return replace(self, comparisons=tuple(comparisons))

    def simulate(
        self, position: np.ndarray, parameters: Parameters, rng: np.random.Generator
    ) -> np.ndarray:
        """Summaries of shape (n, replicates, d)."""
        parts = []
        for comparison, arguments in zip(self.comparisons, parameters, strict=True):
            if self.replicates > 1:
                arguments = [np.repeat(p, self.replicates, axis=0) for p in arguments]
            try:
                parts.append(comparison.select(comparison.simulator(arguments, rng)))
            except SimulationError as error:
                where = (
                    ""
                    if error.row is None
                    else f", at {self._describe(position[error.row // self.replicates])},"
                )
                message = f"The simulator of `{comparison.name}`{where} {error}"
                raise SimulationError(message) from error.__cause__
        summaries = parts[0] if len(parts) == 1 else np.hstack(parts)
        return summaries.reshape(len(position), self.replicates, -1)

    def log_kernel(self, summaries: np.ndarray, projection: Projection | None) -> np.ndarray:
        """The log of every factor that no tolerance changes, from summaries like `simulate`'s."""
        if self.replicates > 1:
            widths = np.concatenate([comparison.widths() for comparison in self.comparisons])
            if projection is None and self.learned.any():
                return np.zeros(len(summaries))  # These simulations serve only to learn from.
            compared = self.compared(summaries.reshape(-1, len(widths)), projection)
            widths = widths[~self.learned]
            return synthetic_log_likelihood(
                compared.reshape(*summaries.shape[:2], compared.shape[1]),
                self.compared(self.observed[None], projection)[0],
                np.pad(widths, (0, compared.shape[1] - len(widths))),
            )
        total = np.zeros(len(summaries))
        for comparison, columns in zip(self.comparisons, self.columns, strict=True):
            if comparison.fixed:
                total += comparison.log_kernel(summaries[:, 0, columns])
        return total

    def compared(self, summaries: np.ndarray, projection: Projection | None) -> np.ndarray:
        return compared(self.learned, projection, summaries)

    def fingerprint(self) -> np.ndarray:
        """Numbers that change with the priors, the simulators or the summaries' definitions."""
        rng = np.random.default_rng(0)
        position = np.vstack([self.space.example, self.space.draw(200, rng)])
        factor, parameters = self.space.log_factor(position), self.space.parameters(position)
        rows = np.flatnonzero(np.isfinite(factor))[:8]
        parts = [position[rows].ravel(), rows, self.space.log_prior(position[:8])]
        for comparison, arguments in zip(self.comparisons, parameters, strict=True):
            parts += [p[rows].reshape(len(rows), p[0].size).sum(axis=1) for p in arguments]
            if len(rows):
                parts.append(comparison.simulator.fingerprint([p[rows] for p in arguments]))
        return np.concatenate(parts, dtype=float)

    def _describe(self, position: np.ndarray) -> str:
        values = self.space.values(position[None])
        return ", ".join(f"{name}={values[name][0]}" for name in self.space.names)


def compared(
    learned: np.ndarray, projection: Projection | None, summaries: np.ndarray
) -> np.ndarray:
    """Rows of summaries, with the learned ones in place of the statistics behind them."""
    if projection is None:
        return summaries
    return np.hstack([summaries[:, ~learned], projection(summaries[:, learned])])


def find_simulators(model: pm.Model) -> list[TensorVariable]:
    """The model's observed simulators."""
    return [
        rv
        for rv in model.observed_RVs
        if isinstance(rv.owner.op, SimulatorOp) or is_pymc_simulator(rv.owner.op)
    ]


def read_problem(
    model: pm.Model, *, use_epsilon: bool = True, synthetic_likelihood: bool | int = False
) -> Problem:
    """The problem that `model` poses with its present data."""
    if name := has_missing_simulated_data(model):
        raise ValueError(
            f"The observed data of `{name}` contain NaN, which `pm.Simulator` turns into free "
            "variables. Drop those values, or use `pma.Simulator`, which treats them as gaps."
        )
    simulators = find_simulators(model)
    if not simulators:
        raise ValueError(
            "The model has no observed simulator. Give `observed=` to a `pm.Simulator`, "
            "`pma.Simulator` or `pma.ProcessSimulator`, or use `pm.sample()`."
        )
    with one_blas_thread():
        comparisons = tuple(read_comparison(model, rv, use_epsilon) for rv in simulators)
    space = ParameterSpace(model, simulators)
    summaries = sum(space.size if c.simulator.learns else len(c.observed) for c in comparisons)
    replicates = count_replicates(synthetic_likelihood, summaries)
    return Problem(space, comparisons, replicates)
