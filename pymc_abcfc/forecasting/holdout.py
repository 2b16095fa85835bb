"""Scores and densities of a fitted process's forecasts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_abcfc._bridge.seeds import RandomSeed, seed_sequence
from pymc_abcfc.forecasting.forecaster import DRAWS, Forecaster, Request, paths_per_draw
from pymc_abcfc.forecasting.history import history_before, read_history, read_past
from pymc_abcfc.forecasting.posterior import evaluate_at, read_posterior, stratify
from pymc_abcfc.forecasting.scores import label_holdout, read_horizons, read_levels
from pymc_abcfc.forecasting.target import Target, read_target
from pymc_abcfc.inference.budget import check_counts
from pymc_abcfc.processes.process import Process
from pymc_abcfc.series import Series, has_dates, read_continuation, time_coordinate


def thinned_forecaster(
    idata: Any,
    model: pm.Model,
    target: Target,
    values: np.ndarray,
    covariates: Mapping[str, np.ndarray],
    draws: int,
    cores: int | None,
) -> Forecaster:
    """A forecaster on about `draws` draws, spread evenly over the posterior."""
    check_counts(draws=draws)
    equations, posterior = target.equations, read_posterior(idata)
    total = posterior.sizes["chain"] * posterior.sizes["draw"]
    # A short posterior is repeated whole, so that its draws keep equal weights.
    draws -= draws % total if draws > total else 0
    keep = paths_per_draw(equations, draws)
    parameters = evaluate_at(model, target.parameters, posterior, np.arange(total))
    rows = stratify(parameters, total, draws)
    chosen = {name: x[rows] for name, x in parameters.items()}
    return Forecaster(equations, chosen, values, covariates, draws, keep, cores)


def score_holdout(
    idata: Any,
    future: Any,
    horizon: int | Sequence[int] = 1,
    *,
    quantiles: Sequence[float] = (),
    cumulative: bool = False,
    observed: Any = None,
    covariates: Mapping[str, Any] | None = None,
    process: Process | None = None,
    draws: int = DRAWS,
    particles: int | None = None,
    model: pm.Model | None = None,
    cores: int | None = None,
    random_seed: RandomSeed = None,
) -> xr.Dataset:
    """Score the forecast of each value in `future`, made `horizon` steps before it.

    The parameters stay as fitted, and the filter reads on through `future`. With p the predictive
    density and F its cdf, the scores are ln p(y), 2p(y) − ∫p², and −∫(F(x) − 1{x ≥ y})² dx, so
    higher is better. The PIT is F(y), randomised for counts.

    Parameters
    ----------
    idata
        Posterior draws from any sampler.
    future
        The values that come straight after the model's data. Gaps get no score.
    horizon
        Steps ahead. A list adds a `horizon` dimension. The first h − 1 values get no score at
        horizon h, since the fit has seen data after their origin.
    quantiles
        Levels at which to keep each forecast's `quantiles` and the `tail_mean` below them.
    cumulative
        Score the sum of the last `horizon` values.
    observed
        The values before `future`, if they are newer than the model's data.
    covariates
        Each covariate's values at the steps after the model's data.
    process
        For a black-box model, a process built from its priors that describes the same data.
    draws, particles
        The number of posterior draws used, and of particles in each one's filter. By default a
        pilot run chooses the particles.
    model, cores, random_seed
        One seed gives the same scores on any number of cores.

    Returns
    -------
    `log_score`, `quadratic_score`, `crps`, `pit` and `observed` over the time of `future`, and
    over `series` if there are several.
    """
    model = pm.modelcontext(model)
    target = read_target(model, process)
    past = read_past(target.series, observed, target.equations.counts)
    later = read_continuation(future, past, name="`future`", counts=target.equations.counts)
    _check_unseen(idata, target.name, later)
    request = Request(
        read_horizons(horizon, len(later)), read_levels(quantiles, "quantiles"), cumulative
    )
    forecaster = thinned_forecaster(
        idata,
        model,
        target,
        np.concatenate([past.values, later.values]),
        history_before(target, past, later.index, covariates, later.order).covariates,
        draws,
        cores,
    )
    if request.horizons[-1] == 1 and not len(request.levels) and forecaster.scores_by_filter:
        # Nothing then rests on the tails of the paths, and half of them serve the other scores.
        forecaster = replace(forecaster, keep=-(-forecaster.keep // 2))
    pilot_seed, filter_seed, path_seed = seed_sequence(random_seed).spawn(3)
    known = range(len(past))
    run = forecaster.filter(known, forecaster.plan(known, particles, pilot_seed), filter_seed)
    rows = forecaster.score(run, range(len(past), len(past) + len(later)), request, path_seed)
    scores = label_holdout(rows, later, horizon, request.levels)
    return scores.assign_attrs(cumulative=int(cumulative), particles=run.particles)


def _check_unseen(idata: Any, name: str, later: Series) -> None:
    """The model's data may have been shortened since the fit, whose dates `idata` remembers."""
    fitted = getattr(getattr(idata, "observed_data", None), "data_vars", {}).get(name)
    if fitted is None or not has_dates(later.index) or not fitted.ndim:
        return
    dates = fitted.get_index(fitted.dims[0])
    if has_dates(dates) and time_coordinate(dates).max() >= time_coordinate(later.index).min():
        raise ValueError(
            f"`future` starts at {later.index[0]}, and `idata` was fitted up to {dates.max()}. "
            "Scores of values that the fit has seen would flatter it. Fit on earlier data."
        )


def predictive_density(
    idata: Any,
    grid: Any,
    horizon: int | Sequence[int] = 1,
    *,
    cumulative: bool = False,
    observed: Any = None,
    covariates: Mapping[str, Any] | None = None,
    process: Process | None = None,
    draws: int = DRAWS,
    particles: int | None = None,
    model: pm.Model | None = None,
    cores: int | None = None,
    random_seed: RandomSeed = None,
) -> xr.Dataset:
    """The predictive `density` and `cdf` of the value `horizon` steps on, at the points of `grid`.

    The density is the average of the observation's conditional densities, so nothing is smoothed
    unless the observation has none. For counts it is the probability of each whole number. The
    other arguments are those of `score_holdout`.
    """
    points = np.atleast_1d(np.asarray(grid, dtype=float))
    if points.ndim != 1 or not points.size or not np.isfinite(points).all():
        raise ValueError("`grid` must be a list of finite values, such as np.linspace(-5, 5).")
    model, horizons = pm.modelcontext(model), read_horizons(horizon)
    target = read_target(model, process)
    history = read_history(target, observed, horizons[-1], covariates)
    forecaster = thinned_forecaster(
        idata, model, target, history.past.values, history.covariates, draws, cores
    )
    known = range(len(history.past))
    paths = forecaster.paths_after(known, int(horizons[-1]), particles, seed_sequence(random_seed))
    forecasts = [forecaster.marginals(paths, len(known), steps, cumulative) for steps in horizons]

    density = np.exp([[x.log_density(points) for x in series] for series in forecasts])
    density[:, np.outer(target.equations.counts, points % 1 > 0)] = 0
    cdf = [[x.cdf(points) for x in series] for series in forecasts]
    dims, names = ("horizon", "series", "value"), history.past.names
    coords = {"horizon": horizons, "value": points} | ({"series": list(names)} if names else {})
    result = xr.Dataset({"density": (dims, density), "cdf": (dims, cdf)}, coords)
    return result.squeeze(["series"] * (names is None) + ["horizon"] * (np.ndim(horizon) == 0))
