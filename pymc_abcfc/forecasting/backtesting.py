"""Forecast through a series as it would have been done at the time, refitting along the way."""

import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from rich.progress import Progress

from pymc_abcfc._bridge.inference_data import Results
from pymc_abcfc._bridge.seeds import RandomSeed, seed_sequence, substream
from pymc_abcfc.distributions.process_simulator import with_observed
from pymc_abcfc.forecasting.forecaster import DRAWS, Request
from pymc_abcfc.forecasting.holdout import thinned_forecaster
from pymc_abcfc.forecasting.scores import label_scores, read_horizons, read_levels
from pymc_abcfc.forecasting.target import read_target
from pymc_abcfc.inference.budget import check_counts
from pymc_abcfc.inference.smc import sample_smc_abc
from pymc_abcfc.series import Series, following_index, has_dates, time_coordinate

Fit = Callable[[pm.Model, Results | None, np.random.Generator], Results]

_FIT, _PILOT, _FILTER, _PATHS = range(4)
_PILOT_EVERY = 50
_MOST_UPDATED = 0.02
"""The rows that may come in by their likelihood alone, as a share of those last simulated."""
_FEWEST_DRAWS = 100
_FEWEST_SIMULATIONS, _SIMULATIONS = 20_000, 500_000


def backtest(
    start: Any,
    *,
    horizon: int | Sequence[int] = 1,
    window: int | None = None,
    refit_every: int | None = 1,
    quantiles: Sequence[float] = (0.01, 0.05, 0.5, 0.95, 0.99),
    cumulative: bool = False,
    simulations: float | None = None,
    fit: Fit | None = None,
    draws: int = DRAWS,
    particles: int | None = None,
    model: pm.Model | None = None,
    cores: int | None = None,
    executor: Executor | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
) -> xr.Dataset:
    """Score forecasts of the model's data from `start` on, each made from earlier data alone.

    The first fit starts from the prior, and each refit from the last posterior. While the new rows
    are under 2% of the data, a refit weights the draws by the filter's likelihood of those rows,
    and a window keeps its start. After that, or once the weights are worth under half of the draws,
    it simulates again. Neither later values nor their number change a forecast.

    Parameters
    ----------
    start
        The first value to forecast: a date, or a row number, which may count from the end.
    horizon
        Steps ahead.
    window
        The number of latest rows to fit. Each window starts from the process's `initial()`, so that
        must describe the state at any row. By default the window expands.
    refit_every
        Steps between fits, or None to fit once.
    quantiles, cumulative, draws, particles
        As in `score_holdout`.
    simulations
        The budget of the first fit, as in `sample_smc_abc`. A later one gets a twenty-fifth of
        it, or at least 20,000, for each step that it may serve, up to the whole.
    fit
        `fit(model, last, rng)`, to make every refit. It gets a model with one window's
        data and the last results (None at first), and returns new results.
    model, cores, executor, random_seed, progressbar
        As in `sample_smc_abc`. After Ctrl-C, the finished origins are returned. After an error,
        they are its attribute `finished`.

    Returns
    -------
    What `score_holdout` returns, over (`origin`, `horizon`). An origin is the last time that was
    known, the coordinate `time` is the one forecast, `refitted` marks the fits, and `simulated`
    those that were not made by weighting.
    """
    model, seed = pm.modelcontext(model), seed_sequence(random_seed)
    target = read_target(model)
    series, first = target.series, _first_row(target.series.index, start)
    every = len(series) if refit_every is None else refit_every
    check_counts(refit_every=every, window=first if window is None else window)
    if window is not None and window > first:
        raise ValueError(
            f"`window` is {window}, and only {first} rows come before `start`. "
            "Give a shorter window or a later start."
        )
    horizons = read_horizons(horizon, len(series) - first)
    request = Request(horizons, read_levels(quantiles, "quantiles"), cumulative)
    updates = fit is None and target.equations.log_densities is not None
    whole = with_observed(model, target.name, target.table, target.covariates)
    row, last, planned = first, None, -np.inf
    blocks: list[np.ndarray] = []
    attrs = {"window": window or 0, "refit_every": refit_every or 0, "cumulative": int(cumulative)}

    def finished() -> xr.Dataset:
        return _label(blocks, series, first, every, request).assign_attrs(attrs)

    bar = Progress(disable=not progressbar)
    task = bar.add_task("Backtest", total=len(series) - first)
    try:
        bar.start()
        while row < len(series):
            known = range(row - window if window else 0, row)
            reach = every * max(int(_MOST_UPDATED * len(known)) // every if updates else 1, 1)
            span = slice(known.start, row)
            covariates = {name: x[span] for name, x in target.covariates.items()}
            # A constant window, as rare counts may give, can't be fitted. The last fit then stays.
            if last is None or (pd.DataFrame(series.values[span]).nunique() > 1).all():
                fitted = with_observed(whole, target.name, target.table[span], covariates)
                refit = fit or partial(_fit_by_smc, simulations, reach, draws, cores, executor)
                last = refit(fitted, last, np.random.default_rng(substream(seed, _FIT, row)))
            if not hasattr(last, "posterior"):
                raise TypeError(f"`fit` returned {type(last).__name__}. Return the fit's results.")
            if last.posterior.attrs.get("stop_reason") == "interrupted":
                raise KeyboardInterrupt
            forecaster = thinned_forecaster(
                last, model, target, series.values, target.covariates, draws, cores
            )
            if row >= planned + _PILOT_EVERY:
                plan, planned = forecaster.plan(known, particles, substream(seed, _PILOT, row)), row
            run = forecaster.filter(known, plan, substream(seed, _FILTER, row))
            ahead = range(row, min(row + reach, len(series)))
            blocks.append(forecaster.score(run, ahead, request, substream(seed, _PATHS), every))
            row += len(blocks[-1])
            bar.update(task, completed=row - first)
    except KeyboardInterrupt:
        if not blocks:
            raise
        done = sum(map(len, blocks))
        warnings.warn(f"Interrupted after {done} of {len(series) - first} origins.", stacklevel=2)
    except Exception as error:
        error.add_note(f"This came from the window that ends at {series.index[row - 1]}.")
        if blocks:
            error.finished = finished()  # type: ignore[attr-defined]
            error.add_note("The error's attribute `finished` holds the scores of earlier origins.")
        raise
    finally:
        bar.stop()
    return finished()


def _fit_by_smc(
    simulations: float | None,
    steps: int,
    draws: int,
    cores: int | None,
    executor: Executor | None,
    model: pm.Model,
    last: Results | None,
    rng: np.random.Generator,
) -> Results:
    sample = partial(
        sample_smc_abc,
        model=model,
        cores=cores,
        executor=executor,
        random_seed=rng,
        progressbar=False,
    )
    if last is None:
        return sample(simulations=simulations)
    whole = simulations or _SIMULATIONS
    budget = min(whole, steps * max(whole / 25, _FEWEST_SIMULATIONS))
    # A fit costs in proportion to its draws, and a forecast needs few of them.
    draws = min(steps * _FEWEST_DRAWS, draws)
    with _quietly():
        return sample(draws, chains=1, simulations=budget, start=last)


@contextmanager
def _quietly() -> Iterator[None]:
    """The first fit has said what there is to say, and a refit is meant to end at its budget."""
    log = logging.getLogger("pymc.abcfc")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            yield
    finally:
        log.setLevel(level)


def _first_row(index: pd.Index, start: Any) -> int:
    if isinstance(start, int | np.integer):
        row = int(start + len(index) if start < 0 else start)
    elif has_dates(index):
        try:
            row = index.slice_indexer(start, None).start
        except (TypeError, KeyError):
            row = 0  # Refused below.
    else:
        raise ValueError(f"`start` is {start!r}, but the data have no dates. Give a row number.")
    if not 2 <= row < len(index):
        raise ValueError(
            f"`start` is {start!r}, and the {len(index)} rows run from {index[0]} to {index[-1]}. "
            "Give a date as text, or a row number, with data both before and after it."
        )
    return int(row)


def _label(
    blocks: list[np.ndarray], series: Series, first: int, every: int, request: Request
) -> xr.Dataset:
    rows = np.concatenate(blocks)
    origins, beyond = first - 1 + np.arange(len(rows)), int(request.horizons[-1])
    later = following_index(series.index, beyond)
    if has_dates(later) != has_dates(series.index):
        later = pd.DatetimeIndex([pd.NaT] * beyond, dtype=series.index.dtype)
    time = time_coordinate(series.index.append(later))
    coords = {"origin": ("origin", time.values[origins], time.attrs), "horizon": request.horizons}
    return label_scores(rows, coords, series.names, request.levels).assign_coords(
        time=(("origin", "horizon"), time.values[origins[:, None] + request.horizons], time.attrs),
        refitted=("origin", np.arange(len(rows)) % every == 0),
        simulated=("origin", np.concatenate([np.arange(len(x)) == 0 for x in blocks])),
    )
