"""Choose summaries by how well they forecast."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from rich.progress import track

from pymc_abcfc._bridge.inference_data import Results, groups_of, to_results
from pymc_abcfc._bridge.seeds import RandomSeed, seed_sequence, substream
from pymc_abcfc.distributions.process_simulator import with_observed
from pymc_abcfc.forecasting.history import history_before
from pymc_abcfc.forecasting.holdout import score_holdout
from pymc_abcfc.forecasting.ranking import FEWEST_SCORES, rank_scores, standard_error
from pymc_abcfc.forecasting.scores import SCORES, check_score, read_horizons
from pymc_abcfc.forecasting.target import Target, read_target
from pymc_abcfc.inference.rejection import sample_rejection_abc
from pymc_abcfc.inference.smc import sample_smc_abc
from pymc_abcfc.inference.table import simulate_table
from pymc_abcfc.processes.inputs import first_observed
from pymc_abcfc.series import read_continuation
from pymc_abcfc.summaries import bind_summaries
from pymc_abcfc.summaries.bank import is_learned

_FIRST_SIMULATIONS, _FIRST_SHARE = 20_000, 0.025
_TABLE_SIMULATIONS = 500_000


@dataclass(frozen=True, eq=False)
class Selection:
    """The summaries that forecast best.

    Attributes
    ----------
    best, sum_stat
        The winner's name, and the winner.
    ranking
        The table of `compare_forecasts`, on the validation period.
    test
        The winner's mean scores and their standard errors on the test period. Unlike its place in
        the ranking, these owe nothing to its having been chosen.
    scores
        Its scores at each step of the test period.
    fits
        Each candidate's results.
    model
        A copy of the model with the winner as its summaries, for `diagnose` and `backtest`.
    """

    best: str
    sum_stat: Any
    ranking: pd.DataFrame
    test: pd.DataFrame
    scores: xr.Dataset
    fits: dict[str, Results] = field(repr=False)
    model: pm.Model = field(repr=False)

    @property
    def idata(self) -> Results:
        """The winner's results."""
        return self.fits[self.best]

    def __repr__(self) -> str:
        return f"Validation\n{self.ranking.to_string()}\n\nTest of {self.best!r}\n{self.test}"


def select_summaries(
    candidates: Mapping[str, Any],
    future: Any,
    *,
    validation: float = 0.5,
    score: str = "log_score",
    horizon: int = 1,
    series: str | None = None,
    sampler: Literal["smc", "rejection"] = "smc",
    simulations: float | None = None,
    covariates: Mapping[str, Any] | None = None,
    model: pm.Model | None = None,
    cores: int | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
) -> Selection:
    """Fit the model with each candidate, rank them on one period, and test the best on the next.

    Parameters
    ----------
    candidates
        By name, anything that `ProcessSimulator` takes as `sum_stat`.
    future
        The values after the model's data: the validation period, and then the test period.
    validation
        The share of `future` to rank on, or a number of rows.
    score, horizon, series
        What to rank by. The scores of several series are added, unless one is named.
    sampler
        All candidates share one table of prior simulations. "rejection" fits from that alone. With
        "smc" it gives each a start, from which it goes on with simulations of its own.
    simulations
        The size of the table for "rejection", and each candidate's budget for "smc".
    covariates, model, cores, random_seed, progressbar
        As in `score_holdout` and the samplers.
    """
    check_score(score)
    if not isinstance(candidates, Mapping) or len(candidates) < 2:
        raise ValueError("`candidates` must be a dict of two or more summaries, by name.")
    if sampler not in ("smc", "rejection"):
        raise ValueError(f'`sampler` is {sampler!r}. Choose "smc" or "rejection".')
    model, seed = pm.modelcontext(model), seed_sequence(random_seed)
    target, (steps,) = read_target(model), read_horizons(horizon)[-1:]
    later = read_continuation(
        future, target.series, name="`future`", counts=target.equations.counts
    )
    history_before(target, target.series, later.index, covariates)  # To refuse bad ones now.
    if series is not None and series not in (later.names or ()):
        raise ValueError(
            f"`series` is {series!r}, and the process has {later.names or 'only one'}."
        )
    split = int(validation * len(later) if validation < 1 else validation)
    if min(split - steps + 1, len(later) - split) < FEWEST_SCORES:
        raise ValueError(
            f"`validation` leaves {split} of the {len(later)} rows of `future` for the ranking. "
            f"It and the test need {FEWEST_SCORES} scores each, and hundreds to tell much."
        )

    fits, scores = {}, {}
    found = _fit_each(model, target, candidates, sampler, simulations, cores, seed)
    for name in track(candidates, "Candidates", disable=not progressbar):
        with warnings.catch_warnings(record=True) as raised:
            fits[name] = next(found)
        for warning in raised:
            warnings.warn(f"Candidate {name!r}: {warning.message}", warning.category, stacklevel=2)
        scores[name] = score_holdout(
            fits[name],
            future,
            int(steps),
            covariates=covariates,
            model=model,
            cores=cores,
            random_seed=substream(seed, 0),
        )

    def totals(name: str, rows: slice) -> pd.DataFrame:
        part = scores[name][list(SCORES)].isel(time=rows)
        if "series" in part.dims:
            part = part.sel(series=series) if series else part.sum("series", min_count=1)
        return part.to_dataframe()[list(SCORES)].dropna()

    ranked = pd.DataFrame({name: totals(name, slice(split))[score] for name in candidates})
    rng = np.random.default_rng(substream(seed, 1))
    ranking = rank_scores(ranked, name=score, horizon=steps, size=0.1, rng=rng)
    best = ranking.index[0]
    tested = totals(best, slice(split, None))
    errors = [standard_error(values, steps) for values in tested.to_numpy().T]
    test = pd.DataFrame({"mean": tested.mean(), "se": errors})
    held_back = scores[best].isel(time=slice(split, None))
    chosen = with_observed(model, target.name, target.table, target.covariates, candidates[best])
    return Selection(best, candidates[best], ranking, test, held_back, fits, chosen)


def _fit_each(
    model: pm.Model,
    target: Target,
    candidates: Mapping[str, Any],
    sampler: str,
    simulations: float | None,
    cores: int | None,
    seed: np.random.SeedSequence,
) -> Iterator[Results]:
    def model_with(sum_stat: Any) -> pm.Model:
        return with_observed(model, target.name, target.table, target.covariates, sum_stat)

    def call(function: Callable[..., Any], key: int, model: pm.Model) -> Callable[..., Any]:
        stream = substream(seed, key)
        return partial(function, model=model, cores=cores, random_seed=stream, progressbar=False)

    # Learned summaries change as the sampler runs, so they can't share the table's distance.
    shared = {
        name: list(x) if isinstance(x, list | tuple) else [x]
        for name, x in candidates.items()
        if not is_learned(x)
    }
    size = _FIRST_SIMULATIONS if sampler == "smc" else simulations or _TABLE_SIMULATIONS
    columns, data = {}, target.table[first_observed(target.series.values) :]
    if shared:
        joined = model_with([part for parts in shared.values() for part in parts])
        table = call(simulate_table, 2, joined)(size)
        labels = iter(table.summaries["summary"].to_numpy().tolist())
        # The table tells repeated names apart, so its labels may differ from a candidate's own.
        columns = {
            k: {next(labels): own for own in bind_summaries(x, data).names}
            for k, x in shared.items()
        }

    for name, sum_stat in candidates.items():
        start = None
        if name in shared:
            reject = partial(
                call(sample_rejection_abc, 3, joined), table=table, summaries=list(columns[name])
            )
            if sampler == "rejection":
                groups, own = groups_of(reject()), list(columns[name].values())
                groups["sample_stats"] = groups["sample_stats"].assign_coords(summary=own)
                yield to_results(groups)
                continue
            with warnings.catch_warnings(action="ignore"):  # Only a start: it is meant to be rough.
                start = reject(quantile=_FIRST_SHARE)
        if sampler == "rejection":
            yield call(sample_rejection_abc, 3, model_with(sum_stat))(simulations=size)
        else:
            fit = call(sample_smc_abc, 4, model_with(sum_stat))
            yield fit(simulations=simulations, start=start)
