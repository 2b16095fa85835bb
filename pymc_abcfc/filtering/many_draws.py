"""Filter each draw of the parameters on its own."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pymc_abcfc._kernels.lanes import LANES
from pymc_abcfc._kernels.layout import Layout
from pymc_abcfc._kernels.memory import aligned_zeros, require_memory
from pymc_abcfc._kernels.pool import count_cores, thread_map
from pymc_abcfc._kernels.streams import seed_streams
from pymc_abcfc.filtering.exact_kernel import entering_state, exact_kernel
from pymc_abcfc.filtering.particle_kernel import particle_kernel, particle_layout
from pymc_abcfc.filtering.weighting import kernel_settings, weighting
from pymc_abcfc.processes.equations import Equations
from pymc_abcfc.processes.simulation import covariate_sequences

Arrays = Mapping[str, np.ndarray]

# Particle-steps in one task: long enough to hide Python, short enough to answer Ctrl-C.
_TASK_SIZE = 5_000_000


@dataclass(frozen=True)
class Particles:
    """States xₜ with the values yₜ that they produced, observed or else drawn. All are doubles.

    The arrays share their leading axes. `values` has the series on its last.
    """

    state: dict[str, np.ndarray]
    values: np.ndarray

    def __getitem__(self, index: Any) -> "Particles":
        return Particles({name: x[index] for name, x in self.state.items()}, self.values[index])

    @staticmethod
    def unpack(equations: Equations, packed: np.ndarray) -> "Particles":
        parts = particle_layout(equations).unpack(packed)
        state = dict(zip(equations.state, parts, strict=False))
        return Particles(state, packed[..., -len(equations.values) :])


@dataclass(frozen=True)
class Cloud:
    """All that a filter needs to carry on: `particles` is (draws, entries, particles)."""

    particles: np.ndarray
    log_weights: np.ndarray
    log_totals: np.ndarray
    seeds: np.ndarray
    kernel: np.ndarray


@dataclass(frozen=True)
class FilterRun:
    """What the filter found. The steps are those from `report_from` on.

    Attributes
    ----------
    total
        (draws,): the log-likelihood of all the values.
    log_likelihood, ess
        (draws, steps): ln p(yₜ | earlier values), and the effective number of particles.
    means
        Each state's filtered mean, (draws, steps, ...), if asked for.
    kept
        Equally weighted draws of (xₜ, yₜ) given the values up to t, (draws, steps, keep, ...).
    smoothed
        One draw of the whole path given all the values, (draws, all steps, ...), if asked for.
    is_exact
        Whether the data determined the state, so that no particles were needed.
    """

    total: np.ndarray
    log_likelihood: np.ndarray
    ess: np.ndarray
    means: dict[str, np.ndarray]
    kept: Particles
    smoothed: Particles | None
    end: Cloud
    particles: int
    is_exact: bool


def whole_lanes(particles: Any) -> np.ndarray:
    return np.ceil(np.divide(particles, LANES)).astype(int) * LANES


def run_filter(
    equations: Equations,
    parameters: Arrays,
    values: np.ndarray,
    covariates: Arrays,
    *,
    draws: int,
    particles: int,
    start: Cloud | np.random.SeedSequence,
    report_from: int = 0,
    keep: int = 0,
    means: bool = False,
    smooth: bool = False,
    shares: np.ndarray | None = None,
    cores: int | None = None,
) -> FilterRun:
    """Filter `values` (steps, series; NaN for gaps) under each of `draws` parameter values.

    `parameters` broadcast to (draws, ...) and `covariates` are (steps, ...). `start` is a seed, or
    the `end` of an earlier run to carry on from, with the same `particles`; that number is
    rounded up to whole lanes. Nothing up to a step depends on later values, except a kernel's
    bandwidth, which is set from the values of the first run. A run from a seed that gives only the
    likelihood may take `shares`: the part of the particles to use at each step.
    """
    if particles < 1:
        raise ValueError(f"`particles` is {particles}. Give 1 or more.")
    count, size, steps = int(whole_lanes(particles)), particle_layout(equations).size, len(values)
    begins = not isinstance(start, Cloud)
    if not isinstance(start, Cloud):
        needs_kernel = equations.log_densities is None
        start = Cloud(
            np.zeros((draws, size, 1)),
            np.zeros((draws, 1)),
            np.zeros(draws),
            seed_streams(np.random.default_rng(start), draws),
            kernel_settings(values, count) if needs_kernel else np.empty(0),
        )
    is_exact = (
        equations.has_exact_likelihood
        and start.particles.shape[2] == 1
        and not np.isnan(values).any()
    )
    reported = draws * (steps - report_from) * (2 + size * (means + keep + is_exact))
    working = 0 if is_exact else count * (size + 1) * (draws + smooth * steps * count_cores(cores))
    require_memory(
        8 * (reported + working + smooth * draws * steps * size),
        f"Filters of {steps:,} steps with {count:,} particles for {draws:,} draws",
    )
    counts = np.full(steps + 1, count, np.int32)
    if shares is not None:
        counts[:-1] = whole_lanes(shares * count)
        counts[-1] = counts[-2]
    job = _Job(
        equations,
        [
            np.broadcast_to(parameters[k], (draws, *x.type.shape))
            for k, x in equations.parameters.items()
        ],
        np.ascontiguousarray(values, dtype=float),
        {name: covariates[name] for name in equations.covariates},
        *(start, begins, count, counts, report_from, keep, means, smooth, cores),
    )
    return _run_exactly(job) if is_exact else _run_particles(job)


@dataclass(frozen=True)
class _Job:
    equations: Equations
    parameters: list[np.ndarray]
    values: np.ndarray
    covariates: Arrays
    start: Cloud
    begins: bool
    count: int
    counts: np.ndarray
    report_from: int
    keep: int
    means: bool
    smooth: bool
    cores: int | None


def _run_particles(job: _Job) -> FilterRun:
    equations, count, start = job.equations, job.count, job.start
    (draws, size, before), steps = start.particles.shape, len(job.values)
    kernel = particle_kernel(
        equations, gaps=bool(np.isnan(job.values).any()), means=job.means, smooth=job.smooth
    )
    state, rows = Layout(equations.state.values()), size + job.smooth
    fixed = Layout([*equations.parameters.values(), *weighting(equations).settings.values()])
    own = {
        "fixed": fixed.pack([*job.parameters, *start.kernel], draws),
        "seeds": aligned_zeros(start.seeds.shape, np.int32),
        "particles": aligned_zeros((draws, rows, count)),
        "log_weights": aligned_zeros((draws, count)),
        "log_totals": start.log_totals + np.log(job.counts[0] / before),
        "totals": np.zeros(draws),
        "report": np.empty((draws, steps - job.report_from, 2 + state.size * job.means)),
        "kept": np.empty((draws, steps - job.report_from, job.keep, size)),
        "paths": np.empty((draws, steps * job.smooth, size)),
    }
    covariates = Layout(equations.covariates.values()).pack(job.covariates.values(), steps)
    block = max(1, min(_TASK_SIZE // int(job.counts.sum()), draws // (4 * count_cores(job.cores))))

    def run(first: int) -> None:
        part = slice(first, first + block)
        own["particles"][part, :size] = start.particles[part]
        own["log_weights"][part], own["seeds"][part] = start.log_weights[part], start.seeds[part]
        kernel(
            **{name: array[part] for name, array in own.items()},
            draws=min(block, draws - first),
            count=count,
            counts=job.counts,
            steps=steps,
            keep=job.keep,
            report_from=job.report_from,
            begins=job.begins,
            values=job.values,
            covariates=covariates,
            weights=aligned_zeros((count,), np.float32),
            chosen=np.empty(max(count, job.keep) + LANES, np.int32),
            spare=np.empty(count),
            history=np.empty(steps * rows * count * job.smooth),
        )

    thread_map(run, range(0, draws, block), job.cores)
    means = state.unpack(own["report"][..., 2:]) if job.means else []
    return FilterRun(
        total=own["totals"],
        log_likelihood=own["report"][..., 0],
        ess=own["report"][..., 1],
        means=dict(zip(equations.state, means, strict=False)),
        kept=Particles.unpack(equations, own["kept"]),
        smoothed=Particles.unpack(equations, own["paths"]) if job.smooth else None,
        end=replace(
            start,
            particles=own["particles"][:, :size],
            **{name: own[name] for name in ("log_weights", "log_totals", "seeds")},
        ),
        particles=count,
        is_exact=False,
    )


def _run_exactly(job: _Job) -> FilterRun:
    equations, layout = job.equations, particle_layout(job.equations)
    draws, steps = len(job.start.particles), len(job.values)
    split = 0 if job.smooth else job.report_from
    last, total = job.start.particles[..., 0].copy(), np.zeros(draws)
    terms, path = np.empty((draws, steps - split)), np.empty((draws, steps - split, layout.size))
    block = max(LANES, min(_TASK_SIZE // 16 // steps, 256) // LANES * LANES)

    def advance(span: slice, report: bool) -> None:
        begins, values = job.begins and span.start == 0, job.values[span]
        covariates = {name: x[span] for name, x in job.covariates.items()}
        before = [] if begins else layout.unpack(last)
        entering = entering_state(equations, begins=begins)(
            draws, parameters=[*job.parameters, *(x[0] for x in covariates.values()), *before]
        )
        scan = exact_kernel(equations, report=report)
        inputs = [*job.parameters, *entering.results]
        sequences = [*values.T, *covariate_sequences(covariates)]

        def run(first: int) -> None:
            rows = slice(first, min(first + block, draws))
            lanes = rows.stop - first
            done = scan(
                lanes, len(values), parameters=[x[rows] for x in inputs], sequences=sequences
            )
            total[rows] += done.results[0]
            last[rows] = layout.pack([*done.results[1:], *values[-1]], lanes)
            if report:
                terms[rows] = done.outputs[0]
                path[rows] = layout.pack([*done.outputs[1:], *values.T], lanes, len(values))

        thread_map(run, range(0, draws, block), job.cores)

    if split > 0:
        advance(slice(0, split), report=False)
    if split < steps:
        advance(slice(split, steps), report=True)
    terms, shown = terms[:, job.report_from - split :], path[:, job.report_from - split :]
    kept = np.broadcast_to(shown[:, :, None], (*terms.shape, job.keep, layout.size))
    return FilterRun(
        total=total,
        log_likelihood=terms,
        ess=np.where(np.isfinite(terms), float(job.count), 0.0),
        means=Particles.unpack(equations, shown).state if job.means else {},
        kept=Particles.unpack(equations, kept),
        smoothed=Particles.unpack(equations, path) if job.smooth else None,
        end=replace(job.start, particles=last[..., None]),
        particles=job.count,
        is_exact=True,
    )
