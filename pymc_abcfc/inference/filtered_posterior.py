"""The true posterior density of a model with processes, as the particle filter estimates it."""

from collections.abc import Callable

import numpy as np
import pymc as pm

from pymc_abcfc._bridge.parameters import ParameterSpace
from pymc_abcfc._kernels.lanes import LANES
from pymc_abcfc.distributions.process_op import ObservedProcess, ProcessOp
from pymc_abcfc.filtering import run_filter
from pymc_abcfc.inference.problem import find_simulators
from pymc_abcfc.processes.inputs import first_observed

_FEWEST_PARTICLES = 64
_NOISE_POINTS = 48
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

    def __call__(self, position: np.ndarray) -> np.ndarray:
        total = self.space.log_prior(position)
        possible = np.flatnonzero(np.isfinite(total))
        step = max(_PARTICLES_AT_ONCE // self.particles, 32)
        for first in range(0, len(possible), step):
            rows = possible[first : first + step]
            total[rows] += self._log_likelihood(position[rows])
        self.count(len(position) - len(possible))
        return np.where(np.isfinite(total), total, -np.inf)

    def _log_likelihood(self, position: np.ndarray) -> np.ndarray:
        factor, parameters = self.space.log_factor(position), self.space.parameters(position)
        total, rows = np.array(factor), np.flatnonzero(np.isfinite(factor))
        self.count(len(position))
        if not len(rows):
            return total
        for process, inputs in zip(self.processes, parameters, strict=True):
            start = first_observed(process.series.values)
            values = process.series.values[start:]
            total[rows] += run_filter(
                process.equations,
                {name: x[rows] for name, x in zip(process.parameters, inputs, strict=False)},
                values,
                {name: x[start:] for name, x in process.covariates.items()},
                draws=len(rows),
                particles=self.particles,
                start=np.random.SeedSequence(self.rng.integers(2**32, size=4)),
                report_from=len(values),
                cores=self.cores,
            ).total
        return total

    def tune(self, sample: np.ndarray, particles: int | None, most: int) -> None:
        """Measure the noise of ln L̂ over the sample, with `particles` or the best up to `most`.

        An effective draw costs N exp(σ²) particles, and σ² falls as 1/N, so σ² = 1 is cheapest.
        """
        points = sample[self.rng.integers(len(sample), size=_NOISE_POINTS)]
        self.particles = _whole_lanes(particles or self.particles)
        while True:
            variance = self._variance(points)
            self.noise = float(np.sqrt(variance))
            if particles or variance == 0:
                return
            # The 1/N law fails for a filter that is far too noisy, so go there in steps.
            wanted = np.clip(self.particles * min(variance, 8), _FEWEST_PARTICLES, most)
            before, self.particles = self.particles, _whole_lanes(int(wanted))
            if variance < 2 or self.particles == before:
                self.noise *= float(np.sqrt(before / self.particles))
                return

    def _variance(self, points: np.ndarray) -> float:
        first, second = self(points), self(points)
        possible = np.isfinite(first) | np.isfinite(second)
        if not possible.any():
            return np.inf
        return float(np.mean((first[possible] - second[possible]) ** 2) / 2)


def _whole_lanes(particles: int) -> int:
    return -(-particles // LANES) * LANES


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
