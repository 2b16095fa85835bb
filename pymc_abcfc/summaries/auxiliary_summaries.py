"""Summaries from an auxiliary model: its score, or its estimates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pymc_abcfc.series import Series
from pymc_abcfc.summaries.auxiliary import AuxiliaryFit
from pymc_abcfc.summaries.auxiliary_library import find_auxiliary
from pymc_abcfc.summaries.likelihood_fold import LikelihoodFold
from pymc_abcfc.summaries.statistic import Statistic, Summary

# A fit that can gain less log-likelihood than this is within 0.03 standard errors of its maximum.
_CLOSE_ENOUGH = 1e-3


@dataclass(frozen=True, eq=False)
class _FromAuxiliary(Summary):
    auxiliary: Any
    series: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        find_auxiliary(self.auxiliary)

    def fit(self, data: Any) -> AuxiliaryFit:
        """The auxiliary model's fit to one data set."""
        return find_auxiliary(self.auxiliary, self.series).fit(data)


class AuxiliaryScore(_FromAuxiliary):
    """The auxiliary model's score at its fit to the observed data: one pass for a simulation.

    η(z) = V^(−1/2) (S(z; β̂) − S(y; β̂)), where V is the outer product of the observed data's
    scores. S(y; β̂) is not zero when β̂ is on a boundary.

    Parameters
    ----------
    auxiliary
        "garch", "tarch" or "egarch", each with or without "-t"; "rgarch"; "ar" or "ar(p)";
        "kalman"; a model of the `arch` package; or an `Auxiliary`.
    series
        The columns that it reads, in place of the auxiliary model's own choice.
    """

    def bind(self, data: Series) -> list[Statistic]:
        bound = find_auxiliary(self.auxiliary, self.series).bind(data)
        _, observed, outer = bound.at_estimate
        whitening = _inverse_root(outer)
        return [
            Statistic(
                [f"score {name}" for name in bound.names],
                bound.columns,
                lambda scores: (scores - observed) @ whitening,
                LikelihoodFold(bound.equations, bound.free),
                bound.all_parameters(bound.estimate),
            )
        ]


class AuxiliaryMLE(_FromAuxiliary):
    """The auxiliary model's maximum-likelihood estimates, η = β̂, fitted for many series at once.

    Each search starts from the fit to the observed data. The arguments are `AuxiliaryScore`'s.
    """

    def bind(self, data: Series) -> list[Statistic]:
        bound = find_auxiliary(self.auxiliary, self.series).bind(data)
        start = bound.estimate

        def finish(paths: np.ndarray) -> np.ndarray:
            return bound.maximise(np.tile(start, (len(paths), 1)), paths, _CLOSE_ENOUGH)[0]

        return [Statistic([f"estimate {name}" for name in bound.names], bound.columns, finish)]


def _inverse_root(covariance: np.ndarray) -> np.ndarray:
    """Taken through the correlations, so that it has no units and each entry keeps its name.

    Where the data don't identify a parameter, two scores are nearly one. The floor on the
    eigenvalues keeps their tiny difference from outweighing the rest.
    """
    scale = np.sqrt(np.diag(covariance))
    scale = np.where(scale > 0, scale, 1)
    values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    return (vectors / np.sqrt(np.maximum(values, 1e-6))) @ vectors.T / scale[:, None]
