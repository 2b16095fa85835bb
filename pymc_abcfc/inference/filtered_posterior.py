"""The true posterior density of a model with processes, as the particle filter estimates it."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
import pymc as pm

from pymc_abcfc._bridge.parameters import ParameterSpace
from pymc_abcfc.distributions.process_op import ObservedProcess, ProcessOp
from pymc_abcfc.filtering.many_draws import FilterRun, run_filter, whole_lanes
from pymc_abcfc.inference.problem import find_simulators
from pymc_abcfc.processes.inputs import first_observed

_FEWEST_PARTICLES = 64
_NOISE_POINTS = 48
_STRETCH, _LEAD, _MOST_EFFORT = 20, 4, 5.0
_PARTICLES_AT_ONCE = 2**17


class FilteredPosterior:
    """ln prior(θ) + ln L̂(θ), where L̂ is unbiased for the likelihood."""

    def __init__(
        self,
        model: pm.Model,
        rng: np.random.Generator,
        cores: int | None,
        count: Callable[[int], None],
    ) -> None:
        simulators = find_simulators(model)
        self.processes = [_read_process(model, variable) for variable in simulators]
        self.space = ParameterSpace(model, simulators)
        if not self.space.has_density:
            raise ValueError(
                "A prior of this model has no density, which `refine` needs for its weights. "
                "Give every free variable an ordinary distribution."
            )
        self.rng, self.cores, self.count = rng, cores, count
        self.particles, self.noise = 4 * _FEWEST_PARTICLES, 0.0
        self.efforts = [
            np.ones(len(x.series) - first_observed(x.series.values)) for x in self.processes
        ]
        """For each process, the particles at each step as a multiple of their mean number."""

    def __call__(self, position: np.ndarray) -> np.ndarray:
        total = self.space.log_prior(position)
        possible = np.flatnonzero(np.isfinite(total))
        step = max(_PARTICLES_AT_ONCE // self.particles, 32)
        self.count(len(position) - len(possible))
        for first in range(0, len(possible), step):
            rows = possible[first : first + step]
            total[rows] += self.space.log_factor(position[rows])
            self.count(len(rows))
            if len(rows := rows[np.isfinite(total[rows])]):
                total[rows] += sum(run.total for run in self._filter(position[rows]))
        return np.where(np.isfinite(total), total, -np.inf)

    def _filter(self, position: np.ndarray, report: bool = False) -> Iterator[FilterRun]:
        parameters = self.space.parameters(position)
        for process, inputs, effort in zip(self.processes, parameters, self.efforts, strict=True):
            start = first_observed(process.series.values)
            yield run_filter(
                process.equations,
                dict(zip(process.parameters, inputs, strict=False)),
                process.series.values[start:],
                {name: x[start:] for name, x in process.covariates.items()},
                draws=len(position),
                particles=round(self.particles * effort.max()),
                start=np.random.SeedSequence(self.rng.integers(2**32, size=4)),
                report_from=0 if report else len(effort),
                shares=effort / effort.max(),
                cores=self.cores,
            )

    def tune(self, sample: np.ndarray, particles: int | None, most: int) -> None:
        """Measure the noise of ln L̂ over the sample, with `particles` or the best up to `most`.

        An effective draw costs N exp(σ²) particles, and σ² falls as 1/N, so σ² = 1 is cheapest.
        """
        points = sample[self.rng.integers(len(sample), size=_NOISE_POINTS)]
        self.particles = int(whole_lanes(particles or self.particles))
        for attempt in itertools.count():
            variance, gaps = self._noise(points)
            self.noise = float(np.sqrt(variance))
            if particles or variance == 0:
                return
            if attempt < 2 and (variance >= 2 or not attempt):
                self.efforts = list(map(_share_out, self.efforts, gaps))
            # The 1/N law fails for a filter that is far too noisy, so go there in steps.
            wanted = np.clip(self.particles * min(variance, 8), _FEWEST_PARTICLES, most)
            before, self.particles = self.particles, int(whole_lanes(wanted))
            if attempt and (variance < 2 or self.particles == before):
                self.noise *= float(np.sqrt(before / self.particles))
                return

    def _noise(self, points: np.ndarray) -> tuple[float, list[np.ndarray]]:
        """The variance of ln L̂, and how the terms of each process differ between two runs."""
        self.count(2 * len(points))
        first, second = (list(self._filter(points, report=True)) for _ in range(2))
        one, other = (np.sum([run.total for run in runs], axis=0) for runs in (first, second))
        possible = np.isfinite(one) | np.isfinite(other)
        with np.errstate(invalid="ignore"):
            gaps = [a.log_likelihood - b.log_likelihood for a, b in zip(first, second, strict=True)]
        if not possible.any():
            return np.inf, gaps
        return float(np.mean((one[possible] - other[possible]) ** 2) / 2), gaps


def _share_out(effort: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Particles go furthest in proportion to each stretch's noise, much of which outliers cause."""
    stretch = np.arange(len(effort)) // _STRETCH
    sums = np.add.reduceat(gaps, np.arange(0, len(effort), _STRETCH), axis=1)
    if not np.isfinite(sums).all() or not sums.any():
        return effort
    noise = np.sqrt(np.mean(sums**2, axis=0) * effort[::_STRETCH] * _STRETCH / np.bincount(stretch))
    # A particle that meets an outlier must have been on its way for some steps.
    noise = np.maximum(
        noise[stretch], noise[stretch.take(np.arange(len(stretch)) + _LEAD, mode="clip")]
    )
    effort = np.clip(noise / noise.mean(), 1 / _MOST_EFFORT, _MOST_EFFORT)
    return effort / effort.mean()


def _read_process(model: pm.Model, variable: pm.Distribution) -> ObservedProcess:
    if not isinstance(variable.owner.op, ProcessOp):
        raise ValueError(
            f"`{variable.name}` is a black-box simulator, which has no likelihood for `refine`. "
            "Write it as a `Process`, or use `regression_adjust`."
        )
    process = variable.owner.op.read(model, variable)
    if process.equations.log_densities is None:
        raise ValueError(
            f"The observation of {process.equations.name} has no density, so no filter gives the "
            f"likelihood of `{variable.name}` that `refine` needs. Define `log_density`, or use "
            "`regression_adjust`."
        )
    return process
