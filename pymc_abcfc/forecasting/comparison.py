"""Which of several forecasts is best, and whether the hold-out can tell."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_abcfc._bridge.seeds import RandomSeed, seed_sequence
from pymc_abcfc.forecasting.holdout import score_holdout
from pymc_abcfc.forecasting.ranking import rank_scores
from pymc_abcfc.forecasting.rivals import BASELINES, score_arch, score_baseline
from pymc_abcfc.forecasting.scores import check_score, overlap, split_scores, stack_tables
from pymc_abcfc.forecasting.target import read_target
from pymc_abcfc.series import read_series


def compare_forecasts(
    rivals: Mapping[str, Any],
    future: Any = None,
    *,
    score: str = "log_score",
    horizon: int | Sequence[int] | None = None,
    series: str | None = None,
    size: float = 0.1,
    observed: Any = None,
    covariates: Mapping[str, Any] | None = None,
    model: pm.Model | None = None,
    random_seed: RandomSeed = None,
) -> pd.DataFrame:
    """Rank forecasts by their mean score on the same dates, in the manner of `az.compare`.

    Parameters
    ----------
    rivals
        By name, any of:

        - scores from `score_holdout`, `score_forecast` or `backtest`;
        - a posterior from any sampler, or a pair of a posterior and its model;
        - an `arch` result, or its forecast made with `method="simulation"`;
        - an unfitted `arch` model, which is refitted as the first backtest among the rivals was;
        - "naive", a normal law with the mean and variance so far, or "random-walk".
    future
        The hold-out, for rivals that are not yet scores.
    score
        "log_score", "quadratic_score" or "crps".
    horizon, series
        What to compare. By default, all that the first rival with scores has.
    size
        The model confidence set holds the best rival with probability 1 − `size`.
    observed
        The values before `future`, for baselines and posteriors. By default, the model's data.
    covariates, model
        As in `score_holdout`, for rivals that are posteriors.

    Returns
    -------
    A table, best first: the mean score and its standard error `se`; the `difference` from the
    best and its standard error `dse`; the two-sided Diebold-Mariano `p_value` of that difference;
    and `mcs_p_value` and `in_mcs` for the model confidence set, which allows for the best having
    been picked from several. Standard errors allow for autocorrelation.
    """
    check_score(score)
    if not isinstance(rivals, Mapping) or isinstance(rivals, xr.Dataset) or len(rivals) < 2:
        raise ValueError("`rivals` must be a dict of two or more forecasts, by name.")
    if not 0 < size < 1:
        raise ValueError(f"`size` is {size}. Give a probability, such as 0.1.")
    rng = np.random.default_rng(seed_sequence(random_seed))
    scored = [rival for rival in rivals.values() if isinstance(rival, xr.Dataset)]
    if horizon is None:
        horizon = scored[0].coords.get("horizon", 1) if scored else 1  # type: ignore[assignment]
    horizons = np.unique(np.asarray(horizon)).tolist()
    schedule = next((scores.attrs for scores in scored if "refit_every" in scores.attrs), {})
    cumulative = any(scores.attrs.get("cumulative") for scores in scored)
    if horizons != [1] and cumulative and not all(x.attrs.get("cumulative") for x in scored):
        raise ValueError("Only some rivals are scores of sums. Give all the same `cumulative`.")
    _check_origins(rivals)

    def scores_of(name: str, rival: Any) -> xr.Dataset:
        if isinstance(rival, xr.Dataset):
            return rival
        if future is None:
            raise ValueError(
                f"Rival {name!r} is not a Dataset of scores. Give the hold-out to score it on "
                "as `future`."
            )
        idata, own_model = rival if isinstance(rival, tuple) else (rival, model)
        if hasattr(idata, "posterior"):
            return score_holdout(
                idata,
                future,
                horizons,
                cumulative=cumulative,
                observed=observed,
                covariates=covariates,
                model=own_model,
                random_seed=rng,
            )
        if cumulative and horizons != [1]:
            raise ValueError(
                f"Rival {name!r} forecasts single steps, and other rivals are scores of sums. "
                "Score them without `cumulative`, or give posteriors as rivals."
            )
        if isinstance(rival, str) and rival in BASELINES:
            if observed is None:
                past = read_target(pm.modelcontext(model)).series
            else:
                past = read_series(observed, name="`observed`", columns=_names(series))
            return score_baseline(rival, past, future, horizons, rng)
        if type(rival).__module__.startswith("arch."):
            later = read_series(
                future, name="`future`", columns=_names(series), allow_constant=True
            )
            window, every = schedule.get("window"), schedule.get("refit_every")
            return score_arch(
                rival,
                later.to_pandas(),
                horizons,
                rng,
                name=repr(name),
                window=window,
                refit_every=every,
            )
        raise TypeError(
            f"Rival {name!r} is a {type(rival).__name__}. Give whole scores, a posterior, "
            f"an `arch` model or result, or one of {BASELINES}."
        )

    tables = {name: split_scores(scores_of(name, rival)) for name, rival in rivals.items()}
    names = (
        [series] if series else list(dict.fromkeys(key[0] for key in next(iter(tables.values()))))
    )
    ranked = {}
    for key in [(column, steps) for column in names for steps in horizons]:
        picked = {name: _pick(name, table, key) for name, table in tables.items()}
        aligned, shared = _align(picked, score), max(overlap(x, key[1]) for x in picked.values())
        ranked[key] = rank_scores(aligned, name=score, horizon=shared, size=size, rng=rng)
    return stack_tables(ranked)


def _check_origins(rivals: Mapping[str, Any]) -> None:
    """A path from one origin knows less than forecasts that read on, so it would always lose."""
    coords = {name: x.coords for name, x in rivals.items() if isinstance(x, xr.Dataset)}
    paths = [name for name, x in coords.items() if "step" in x and (x["step"] > 1).any()]
    moving = [name for name in rivals if name not in coords or "horizon" in coords[name]]
    if paths and moving:
        raise ValueError(
            f"Rival {paths[0]!r} is a path from one origin, and {moving[0]!r} reads on through the "
            "hold-out, so it knows more. Score both with `score_holdout`, or both as paths."
        )


def _names(series: str | None) -> tuple[str, ...] | None:
    return None if series is None else (series,)


def _pick(
    name: str, tables: dict[tuple[str | None, int], pd.DataFrame], key: tuple[str | None, int]
) -> pd.DataFrame:
    for found in (key, (None, key[1])):
        if found in tables:
            return tables[found]
    raise ValueError(
        f"Rival {name!r} has no scores for the (series, horizon) {key}, only for {list(tables)}. "
        "Choose ones that all rivals share, with `series` and `horizon`."
    )


def _align(tables: dict[str, pd.DataFrame], score: str) -> pd.DataFrame:
    (first, reference), *others = tables.items()
    for name, table in others:
        if not table.index.equals(reference.index):
            raise ValueError(
                f"Rivals {first!r} and {name!r} were scored on different dates: "
                f"{_describe(reference.index)}, against {_describe(table.index)}. "
                "Score them on the same hold-out, or select the dates that they share."
            )
        tolerance = 1e-6 * reference["observed"].abs().max()
        if not np.allclose(table["observed"], reference["observed"], rtol=0, atol=tolerance):
            raise ValueError(
                f"Rivals {first!r} and {name!r} were scored on different values, "
                "perhaps in other units. Score them on the same hold-out."
            )
    scores = pd.DataFrame({name: table[score].to_numpy() for name, table in tables.items()})
    if scores.isna().any(axis=None):
        raise ValueError(
            f"Rival {scores.isna().any().idxmax()!r} lacks some scores. Score it again."
        )
    return scores


def _describe(index: pd.Index) -> str:
    return f"{len(index)} from {index.min()} to {index.max()}"
