"""The ready-made auxiliary models. Their starts and bounds follow the units of the data."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pymc_abcfc.processes import EGARCH, GARCH, RealizedGARCH
from pymc_abcfc.summaries.auxiliary import Auxiliary, Values
from pymc_abcfc.summaries.auxiliary_processes import Autoregression, LogSquaredReturns

_NU = (2.05, 500.0)


def _backcast(errors: np.ndarray) -> float:
    """The variance before the first step, as `arch` takes it: a decaying mean of early squares."""
    early = errors[:75] ** 2
    return float(np.average(early, weights=0.94 ** np.arange(len(early))) or np.mean(errors**2))


def _volatility(*, exponential: bool, asymmetric: bool, student: bool, centred: bool) -> Auxiliary:
    def errors(y: np.ndarray) -> np.ndarray:
        return y - y.mean() if centred else y

    def start(y: np.ndarray) -> list[Values]:
        variance = np.mean(errors(y) ** 2)
        level = np.log(variance) if exponential else variance
        return [
            {"omega": level * (1 - persistence), "alpha": alpha}
            | {"beta": persistence if exponential else persistence - alpha}
            | ({"gamma": 0.0} if asymmetric else {})
            | ({"nu": 8.0} if student else {})
            | ({"mean": y.mean()} if centred else {})
            for persistence in (0.95, 0.99, 0.8, 0.4)
            for alpha in (0.1, 0.03, 0.25)
        ]

    def bounds(y: np.ndarray) -> Values:
        variance = np.mean(errors(y) ** 2)
        if exponential:
            limits: dict[str, Any] = {"beta": (0, 0.9999)}
        else:
            limits = {"omega": (1e-8 * variance, None), "alpha": (0, 1), "beta": (0, 1)}
        return limits | ({"nu": _NU} if student else {})

    def stationary(p: Values) -> list[Any]:
        if asymmetric:
            return [1 - p["alpha"] - p["beta"] - p["gamma"] / 2, p["alpha"] + p["gamma"]]
        return [1 - p["alpha"] - p["beta"]]

    return Auxiliary(
        EGARCH if exponential else GARCH,
        start=start,
        bounds=bounds,
        fixed=lambda y: {"backcast": _backcast(errors(y))},
        constraint=None if exponential else stationary,
    )


def _realized_garch() -> Auxiliary:
    def start(data: Mapping[str, np.ndarray]) -> list[Values]:
        returns, log_bv = data.values()
        h, level, spread = np.log(np.mean(returns**2)), log_bv.mean(), log_bv.std() / 2
        return [
            {"g0": (1 - g2) * h - g1 * level, "g1": g1, "g2": g2, "g3": level - h, "g4": 1.0}
            | {"g5": 0.0, "g6": 0.0, "sigma_u": spread}
            for g1, g2 in ((0.4, 0.55), (0.1, 0.85))
        ]

    return Auxiliary(
        RealizedGARCH,
        start=start,
        bounds={"g2": (-0.999, 0.999), "sigma_u": (1e-6, None)},
        fixed=lambda data: {"backcast": _backcast(next(iter(data.values())))},
        series=("returns", "log_bv"),
    )


def _autoregression(order: int) -> Auxiliary:
    return Auxiliary(
        Autoregression,
        start=lambda y: {"mean": y.mean(), "phi": np.zeros(order), "sigma": y.std()},
        bounds=lambda y: {"sigma": (1e-8 * y.std(), None)},
        fixed=lambda y: {"before": y.mean()},
    )


def _kalman() -> Auxiliary:
    def offset(y: np.ndarray) -> float:
        return 0.02 * float(np.mean(y**2))

    def start(y: np.ndarray) -> list[Values]:
        z = np.log(y**2 + offset(y))
        return [
            {"mu": z.mean(), "rho": rho, "sigma": 0.5 * z.std() * np.sqrt(1 - rho**2)}
            | {"noise": 0.9 * z.std()}
            for rho in (0.95, 0.7)
        ]

    return Auxiliary(
        LogSquaredReturns,
        start=start,
        bounds={"rho": (-0.999, 0.999), "sigma": (1e-3, None), "noise": (1e-3, None)},
        fixed=lambda y: {"offset": offset(y)},
    )


def _from_name(name: str) -> Auxiliary:
    if match := re.fullmatch(r"(garch|tarch|egarch)(-t)?", name):
        return _volatility(
            exponential=match[1] == "egarch",
            asymmetric=match[1] != "garch",
            student=bool(match[2]),
            centred=False,
        )
    if match := re.fullmatch(r"ar(?:\(([1-9]|1\d|20)\))?", name):
        return _autoregression(int(match[1] or 1))
    if name in ("rgarch", "kalman"):
        return _realized_garch() if name == "rgarch" else _kalman()
    raise ValueError(
        f'There is no auxiliary model {name!r}. Use "garch", "tarch" or "egarch", each with or '
        'without "-t"; "rgarch"; "ar" or "ar(p)" for p up to 20; "kalman"; or an `Auxiliary`.'
    )


def _from_arch(model: Any) -> Auxiliary:
    """The same specification as a model of the `arch` package. Its own data play no part."""
    from arch import univariate

    if not isinstance(model, univariate.base.ARCHModel):
        raise TypeError(f"{model!r} is not a name, an `Auxiliary` or a model of the arch package.")
    volatility: Any = model.volatility
    law = type(model.distribution)
    if (
        type(model) not in (univariate.ZeroMean, univariate.ConstantMean)
        or type(volatility) not in (univariate.GARCH, univariate.EGARCH)
        or (volatility.p, volatility.q, getattr(volatility, "power", 2)) != (1, 1, 2)
        or volatility.o > 1
        or law not in (univariate.Normal, univariate.StudentsT)
    ):
        raise ValueError(
            f"The arch model ({model.name}, {volatility}, {model.distribution.name}) is outside "
            "the supported families: a zero or constant mean; GARCH or EGARCH with p = q = 1, "
            "o ≤ 1 and power 2; normal or Student-t errors. Write it as a `Process` instead."
        )
    return _volatility(
        exponential=type(volatility) is univariate.EGARCH,
        asymmetric=volatility.o == 1,
        student=law is univariate.StudentsT,
        centred=type(model) is univariate.ConstantMean,
    )


def find_auxiliary(auxiliary: Any, series: str | Sequence[str] | None = None) -> Auxiliary:
    """The auxiliary model for a name, an `arch` model or itself, set to read `series`."""
    if not isinstance(auxiliary, Auxiliary):
        auxiliary = _from_name(auxiliary) if isinstance(auxiliary, str) else _from_arch(auxiliary)
    return auxiliary if series is None else replace(auxiliary, series=series)
