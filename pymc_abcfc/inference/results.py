"""From a weighted population to ArviZ results, with what a user must know about the run."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Literal

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_abcfc._bridge.inference_data import Results, data_groups, labelled, to_results
from pymc_abcfc._bridge.parameters import ParameterSpace
from pymc_abcfc._bridge.seeds import substream
from pymc_abcfc.inference.particles import effective_size, join, resample
from pymc_abcfc.inference.stages import Population, Run
from pymc_abcfc.inference.warning_signs import CURE, TOO_WIDE, enough_draws, misfit_warning

StopReason = Literal["converged", "target", "budget", "interrupted"]

_log = logging.getLogger("pymc.abcfc")
_RESAMPLING_KEY = 2**31


@dataclass(frozen=True)
class StageRecord:
    simulations: int
    failed: int
    tolerance: float
    beta: float
    acceptance: float
    """Effective draws for each parameter value that was simulated."""
    effective_draws: float
    """In the chain that has the fewest."""
    tolerance_effect: float
    entropy: float
    passes: int
    """2 if each parameter value's noise was first run at an anchor, and otherwise 1."""


def record_stage(
    run: Run, population: Population, effect: float, entropy: float = np.nan
) -> StageRecord:
    size, passes = population.size, 1 if population.anchor is None else 2
    return StageRecord(
        simulations=population.proposed * len(population.chains) * run.problem.replicates * passes,
        failed=population.failed,
        tolerance=population.target.tolerance,
        beta=population.target.beta,
        acceptance=size / population.proposed,
        effective_draws=size,
        tolerance_effect=effect,
        entropy=entropy,
        passes=passes,
    )


def build_results(
    model: pm.Model,
    run: Run,
    population: Population,
    records: Sequence[StageRecord],
    *,
    draws: int,
    sampler: str,
    stop_reason: StopReason,
    notes: Mapping[str, float | str] | None = None,
) -> Results:
    problem, chains = run.problem, len(population.chains)
    rng = np.random.default_rng(substream(run.seed, _RESAMPLING_KEY))
    weights = [population.target.weights(particles) for particles in population.chains]
    rows = [resample(w, draws, rng) for w in weights]
    drawn = join([particles[r] for particles, r in zip(population.chains, rows, strict=True)])
    sizes = [effective_size(w) for w in weights]
    total_size = chains**2 / sum(1 / size for size in sizes)  # The chains weigh the same.
    distinct = [len(np.unique(r)) for r in rows]

    def by_chain(values: np.ndarray) -> np.ndarray:
        return np.array(values).reshape(chains, draws, *values.shape[1:])

    values = {name: by_chain(value) for name, value in problem.space.values(drawn.position).items()}
    posterior = labelled(model, values, ("chain", "draw"))
    history = pd.DataFrame(map(asdict, records)).drop(columns="entropy")
    sample_stats = xr.Dataset(
        {
            "distance": (("chain", "draw"), by_chain(drawn.distance)),
            "summaries": (("chain", "draw", "summary"), by_chain(drawn.summaries)),
            "observed_summaries": ("summary", problem.observed),
            "summary_scale": ("summary", population.metric.scale),
            "effective_draws": ("chain", sizes),
            "distinct_draws": ("chain", distinct),
            **{f"stage_{name}": ("stage", history[name].to_numpy()) for name in history},
        },
        coords={
            "chain": posterior["chain"],
            "draw": posterior["draw"],
            "summary": problem.summary_names,
            "stage": np.arange(len(records)),
        },
    )
    if projection := population.metric.projection:
        weight = np.ones(len(problem.observed))
        weight[problem.learned] = projection.weights
        offsets = problem.compared(np.vstack([drawn.summaries, problem.observed]), projection)
        sample_stats["summary_weight"] = "summary", weight
        sample_stats["learned_summaries"] = (
            ("chain", "draw", "learned"),
            by_chain(offsets[:-1] - offsets[-1]),
        )
    report = {
        "inference_library": "pymc_abcfc",
        "sampler": sampler,
        "stop_reason": stop_reason,
        "kernel": population.target.kernel,
        "tolerance": population.target.tolerance if problem.needs_tolerance else np.nan,
        "beta": population.target.beta,
        "tolerance_effect": records[-1].tolerance_effect,
        "simulations": run.budget.spent,
        "failed_simulations": sum(record.failed for record in records),
        "replicates": problem.replicates,
        "acceptance_rate": records[-1].acceptance,
        "effective_draws": total_size,
        "distinct_draws": sum(distinct),
        "unmatched_summaries": "; ".join(_unmatched(run, population)),
        "sampling_time": run.budget.elapsed,
    }
    report_shortfalls(run, population, records, stop_reason)
    if total_size < enough_draws(draws * chains) and stop_reason != "interrupted":
        warnings.warn(
            f"The draws are worth only {total_size:.0f} independent ones. {CURE}", stacklevel=3
        )
    if misfit := misfit_warning(model, problem, drawn):
        warnings.warn(misfit, stacklevel=3)
    groups = {"posterior": posterior, "sample_stats": sample_stats}
    groups = {name: group.assign_attrs(report, **notes or {}) for name, group in groups.items()}
    return to_results(groups | data_groups(model))


def _unmatched(run: Run, population: Population) -> list[str]:
    """The statistics whose weight was lowered, the worst first."""
    if (projection := population.metric.projection) is None:
        return []
    names = np.array(run.problem.summary_names)[run.problem.learned]
    return names[np.argsort(projection.weights)[: (projection.weights < 1).sum()]].tolist()


def report_shortfalls(
    run: Run, population: Population, records: Sequence[StageRecord], stop_reason: StopReason
) -> None:
    """Log what was left out, and warn if the target is not the one that was asked for."""
    if failed := sum(record.failed for record in records):
        _log.warning(f"{failed:,} simulations gave NaN or infinity, and were rejected.")
    if dropped := np.array(run.problem.summary_names)[np.isinf(population.metric.scale)].tolist():
        _log.warning(
            f"The summaries {dropped[:5]} are constant and miss the data, so were dropped."
        )
    if unmatched := _unmatched(run, population):
        _log.info(f"The model can't reproduce {unmatched[:5]}, so they were given less weight.")

    target, effect = population.target, records[-1].tolerance_effect
    ended = "The run was interrupted" if stop_reason == "interrupted" else "The budget ended"
    if target.beta < 1:
        shortfall = (
            f"with the model's kernel raised to the power {target.beta:.3g}, as if a Gaussian "
            f"`epsilon` were {target.beta**-0.5:.3g} times larger, so the posterior is too wide"
        )
    elif run.tolerance is not None and target.tolerance > run.tolerance:
        shortfall = f"at tolerance {target.tolerance:.3g}, short of {run.tolerance:.3g}"
    elif stop_reason == "budget" and effect > TOO_WIDE:
        shortfall = (
            f"at tolerance {target.tolerance:.3g}, which still widens or shifts the posterior"
        )
    elif stop_reason == "target" and run.tolerance and effect > TOO_WIDE:
        ended = "The run stopped"
        shortfall = (
            f"at `tolerance` {run.tolerance:.3g}, which still widens or shifts the posterior. "
            "Lower it, or leave it out"
        )
    elif stop_reason == "interrupted":
        shortfall = f"after {len(records)} stages, and these are the draws of the last"
    else:
        return
    warnings.warn(f"{ended} {shortfall}. {CURE if stop_reason == 'budget' else ''}", stacklevel=4)


def positions_of(
    space: ParameterSpace, posterior: xr.Dataset, rng: np.random.Generator
) -> np.ndarray:
    """The draws of a posterior group as positions, of shape (chain, draw, p)."""
    values = {}
    for name, example in space.values(space.example).items():
        if name not in space.names:
            continue
        if name not in posterior or posterior[name].shape[2:] != example.shape[1:]:
            raise ValueError(
                f"The results have no variable `{name}` of shape {example.shape[1:]}. Give results "
                "that were drawn from this model."
            )
        values[name] = posterior[name].to_numpy().reshape(-1, *example.shape[1:])
    return space.position_of(values, rng).reshape(posterior.sizes["chain"], -1, space.size)
