"""Hold-out scores of forecasts that don't come from a process: `arch` models and baselines."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from pymc_abcfc.forecasting.marginal import Marginal, from_density, from_draws
from pymc_abcfc.forecasting.scores import assess, blank_scores, label_holdout, read_horizons
from pymc_abcfc.inference.particles import log_mean_exp
from pymc_abcfc.series import Series, has_dates, read_continuation, read_series, rows_before

BASELINES = ("naive", "random-walk")
_PATHS = 1000
_COINCIDENCE = 1e-6
_OTHER_UNITS = 6
"""`arch` rescales by powers of ten."""
_NO_LEVELS = np.empty(0)

Forecaster = Callable[[int, int, int], Marginal]
"""From the number of hold-out values known, the horizon and the column, to the forecast."""


def _score(
    forecaster: Forecaster, future: Series, horizons: Sequence[int], rng: np.random.Generator
) -> xr.Dataset:
    steps = read_horizons(horizons, len(future))
    rows = blank_scores((len(future), len(steps), future.values.shape[1]), _NO_LEVELS)
    for known, ahead, column in np.ndindex(rows.shape[:-1]):
        if (target := known + steps[ahead] - 1) < len(future):
            forecast = forecaster(known, steps[ahead], column)
            value = float(future.values[target, column])
            rows[known, ahead, column] = assess(forecast, value, _NO_LEVELS, rng)
    return label_holdout(rows, future, horizons, _NO_LEVELS)


def _before(data: Series, later: Any, otherwise: int | None = None) -> Series:
    """The rows before the hold-out. Without labels, it shows as the data's last values."""
    past = rows_before(data, later, name="`future`", otherwise=otherwise)
    future = read_series(later, name="`future`", columns=data.names, allow_constant=True)
    rest = len(past) - len(future)
    if rest < 1 or not np.array_equal(past.values[rest:], future.values, equal_nan=True):
        return past
    if has_dates(past.index) and has_dates(future.index):
        return past
    # Rare counts can repeat by chance.
    repeats = np.unique(future.values, return_counts=True)[1]
    by_chance = repeats @ np.log(repeats / repeats.sum()) > np.log(_COINCIDENCE)
    return past if by_chance else past[:rest]


def score_baseline(
    kind: str, past: Series, later: Any, horizons: Sequence[int], rng: np.random.Generator
) -> xr.Dataset:
    """Scores of a forecast made from all the values up to each origin.

    "naive" is normal with their mean and variance, or their frequencies if they are counts.
    "random-walk" adds a normal change to the last one, or for counts the changes seen so far.
    """
    past = _before(past, later)
    future = read_continuation(later, past, name="`future`")
    values = np.concatenate([past.values, future.values])
    counts = ~(values % 1 > 0).any(axis=0)
    normal = special.ndtri((np.arange(_PATHS) + 0.5) / _PATHS)

    def forecaster(known: int, steps: int, column: int) -> Marginal:
        seen = values[: len(past) + known, column]
        if kind == "random-walk":
            changes = seen[steps:] - seen[:-steps]
            seen = seen[~np.isnan(seen)][-1] + np.append(changes, -changes)
        seen = seen[~np.isnan(seen)]
        if counts[column]:
            return from_draws(seen, counts=True)
        mean, sigma = seen.mean(), seen.std(ddof=1)
        constant = np.log(sigma * np.sqrt(2 * np.pi))
        return from_density(
            lambda y: -0.5 * ((y - mean) / sigma) ** 2 - constant,
            mean + sigma * normal,
            counts=False,
        )

    return _score(forecaster, future, horizons, rng)


def score_arch(
    rival: Any,
    later: Any,
    horizons: Sequence[int],
    rng: np.random.Generator,
    *,
    name: str,
    window: int | None,
    refit_every: int | None,
) -> xr.Dataset:
    """Scores of an `arch` model, result or simulated forecast. Only a model is fitted here."""
    from arch.univariate.base import ARCHModel, ARCHModelForecast

    if isinstance(rival, ARCHModelForecast):
        return _score_simulations(rival, later, horizons, rng, name)
    result = None if isinstance(rival, ARCHModel) else rival
    model = rival if result is None else result.model
    data = read_series(model.y, name=f"The data of {name}")
    first, stop = getattr(result, "fit_start", 0), getattr(result, "fit_stop", None)
    past = _before(data, later, stop)
    future = read_continuation(later, past, name="`future`")
    if stop is not None and stop > len(past):
        raise ValueError(
            f"{name} was fitted up to {data.index[stop - 1]}, inside the hold-out, which flatters "
            "its scores. Fit it with `last_obs=`, or pass the model unfitted."
        )
    values = np.append(past.values, future.values)
    if np.isnan(values).any():
        raise ValueError(f"`future` has gaps, which {name} can't filter. Drop those rows.")
    every = refit_every if refit_every and result is None else len(future)
    block: dict[int, Callable[[int, int], Marginal]] = {}

    def forecaster(known: int, steps: int, _: int) -> Marginal:
        refit = known - known % every
        if refit not in block:
            end = len(past) + refit
            start = max(0, end - window) if window and result is None else first
            span = values[start : min(end + every, len(values)) - 1]
            block.clear()
            block[refit] = _run_arch(model, result, span, end - start, max(horizons), rng, name)
        return block[refit](known - refit, steps)

    return _score(forecaster, future, horizons, rng)


def _copy_arch(model: Any, values: np.ndarray, rng: np.random.Generator, name: str) -> Any:
    """The same model on other data, which `arch` has no call for."""
    from arch import univariate as arch

    if type(model) not in (arch.ConstantMean, arch.ZeroMean, arch.ARX, arch.HARX) or (
        model.x is not None or model.use_rotated
    ):
        raise ValueError(
            f"{name} has regressors or a mean that can't be carried past its data. Pass its "
            "`.forecast(start=..., method='simulation')` instead."
        )
    return arch.HARX(
        values,
        lags=model.lags,
        constant=model.constant,
        volatility=deepcopy(model.volatility),
        distribution=type(model.distribution)(seed=rng),
        rescale=False,
    )


def _run_arch(
    model: Any,
    result: Any,
    values: np.ndarray,
    fitted: int,
    horizon: int,
    rng: np.random.Generator,
    name: str,
) -> Callable[[int, int], Marginal]:
    """Forecasts from the end of `values[:fitted]` and from each later value."""
    # The optimiser stays at its starting values unless the data have a scale near one.
    scale = 1 / values[:fitted].std() if result is None else model.scale
    if result is None:
        result = _copy_arch(model, scale * values[:fitted], rng, name).fit(disp="off")
    parameters = np.asarray(result.params)
    extended = _copy_arch(model, scale * values, rng, name).fix(parameters, last_obs=fitted)
    paths = extended.forecast(
        horizon=horizon, start=fitted - 1, method="simulation", simulations=_PATHS
    ).simulations
    errors = model.distribution
    shape = parameters[len(parameters) - errors.num_params :]

    def forecast(origin: int, steps: int) -> Marginal:
        draws = paths.values[origin, :, steps - 1]
        # All paths share the first step's mean and variance.
        distinct = (origin, slice(1 if steps == 1 else None), steps - 1)
        means = (paths.values[distinct] - paths.residuals[distinct]) / scale
        variances = paths.residual_variances[distinct] / scale**2

        def log_density(points: np.ndarray) -> np.ndarray:
            residuals = points[:, None] - means
            terms = errors.loglikelihood(
                shape, residuals.ravel(), np.tile(variances, len(points)), individual=True
            )
            return log_mean_exp(terms.reshape(residuals.shape).T)

        return from_density(log_density, draws / scale, counts=False)

    return forecast


def _score_simulations(
    forecast: Any, later: Any, horizons: Sequence[int], rng: np.random.Generator, name: str
) -> xr.Dataset:
    paths = forecast.simulations
    if paths.values is None:
        raise ValueError(
            f"{name} holds means and variances, and not the law of the errors, so it has no "
            "score. Pass the result of `.fit()` itself, or forecast with method='simulation'."
        )
    positions = pd.Series(np.arange(len(paths.index)), paths.index)
    origins = read_series(positions, name=f"The origins of {name}", allow_constant=True)
    future = read_series(later, name="`future`", allow_constant=True)
    first = len(rows_before(origins, later, name="`future`", otherwise=1)) - 1
    if not origins.index[first + 1 : first + len(future)].equals(future.index[:-1]) or (
        max(horizons) > paths.values.shape[-1]
    ):
        raise ValueError(
            f"{name} must forecast {max(horizons)} steps from the row before `future` and from "
            "each of its rows, under the same labels. Forecast again with `start=` and `horizon=`."
        )
    sizes = np.abs(paths.values[first : first + len(future), :, 0])
    ratio = np.median(sizes.mean(axis=1)) / np.nanmean(np.abs(future.values))
    if not 1 / _OTHER_UNITS < ratio < _OTHER_UNITS:
        raise ValueError(
            f"The draws of {name} are {ratio:.2g} times the size of `future`, so they seem to be "
            "in other units, as after `rescale=True`. Pass the result of `.fit()` itself."
        )
    return _score(
        lambda known, steps, _: from_draws(paths.values[first + known, :, steps - 1], counts=False),
        future,
        horizons,
        rng,
    )
