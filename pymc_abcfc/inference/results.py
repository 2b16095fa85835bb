"""From a weighted population to ArviZ results, with what a user must know about the run."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Literal

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_abcfc._bridge.inference_data import Results, data_groups, labelled, to_results
from pymc_abcfc._bridge.parameters import ParameterSpace
from pymc_abcfc.inference.particles import effective_size, join, resample
from pymc_abcfc.inference.stages import Population, Run

StopReason = Literal["converged", "target", "budget", "interrupted"]

_log = logging.getLogger("pymc.abcfc")
_TOO_WIDE = 0.3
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


def record_stage(
    run: Run, population: Population, effect: float, entropy: float = np.nan
) -> StageRecord:
    size = population.size
    return StageRecord(
        simulations=population.proposed * len(population.chains) * run.problem.replicates,
        failed=population.failed,
        tolerance=population.target.tolerance,
        beta=population.target.beta,
        acceptance=size / population.proposed,
        effective_draws=size,
        tolerance_effect=effect,
        entropy=entropy,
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
) -> Results:
    problem, chains = run.problem, len(population.chains)
    rng = np.random.default_rng(run.seed_for(_RESAMPLING_KEY))
    weights = [population.target.weights(particles) for particles in population.chains]
    rows = [resample(w, draws, rng) for w in weights]
    drawn = join([particles[r] for particles, r in zip(population.chains, rows, strict=True)])
    sizes = [effective_size(w) for w in weights]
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
            "summary_scale": ("summary", population.scale),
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
        "effective_draws": sum(sizes),
        "distinct_draws": sum(distinct),
        "sampling_time": run.budget.elapsed,
    }
    _tell_user(run, population, report, draws * chains)
    groups = {"posterior": posterior, "sample_stats": sample_stats}
    groups = {name: group.assign_attrs(report) for name, group in groups.items()}
    return to_results(groups | data_groups(model))


def _tell_user(run: Run, population: Population, report: dict, draws: int) -> None:
    if failed := report["failed_simulations"]:
        _log.warning(
            f"{failed:,} of {report['simulations']:,} simulations gave NaN or infinity, "
            "and were rejected."
        )
    for shortfall in _shortfalls(run, population, report, draws):
        warnings.warn(shortfall, stacklevel=4)


def _shortfalls(run: Run, population: Population, report: dict, draws: int) -> list[str]:
    target, found = population.target, []
    ended = (
        "The run was interrupted" if report["stop_reason"] == "interrupted" else "The budget ended"
    )
    cure = "Raise `simulations`, or use fewer or more informative summaries."
    if target.beta < 1:
        found.append(
            f"{ended} with the model's kernel raised to the power {target.beta:.3g}, as if a "
            f"Gaussian `epsilon` were {target.beta**-0.5:.3g} times larger. The posterior is too "
            f"wide. {cure}"
        )
    elif run.tolerance is not None and target.tolerance > run.tolerance:
        found.append(
            f"{ended} at tolerance {target.tolerance:.3g}, short of {run.tolerance:.3g}. {cure}"
        )
    elif report["stop_reason"] == "interrupted":
        found.append(
            f"{ended}. These are the draws of its last finished stage, "
            f"at tolerance {target.tolerance:.3g}."
        )
    elif report["stop_reason"] == "budget" and report["tolerance_effect"] > _TOO_WIDE:
        found.append(
            f"{ended} at tolerance {target.tolerance:.3g}, which still causes about "
            f"{report['tolerance_effect']:.0%} of the posterior variance. {cure}"
        )
    if report["effective_draws"] < min(draws / 4, 400):
        found.append(
            f"The {draws} draws are worth only "
            f"{report['effective_draws']:.0f} independent ones. {cure}"
        )
    if dropped := [
        name
        for name, scale in zip(run.problem.summary_names, population.scale, strict=True)
        if np.isinf(scale)
    ]:
        _log.warning(
            f"The summaries {dropped[:5]} were dropped: every simulation gave one value, "
            "which is not the observed one."
        )
    return found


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
