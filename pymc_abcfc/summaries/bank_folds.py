"""The recursions behind `StatisticBank`.

A column is standardised to u, and its persistence is removed: eₜ = uₜ − φuₜ₋₁. With mₜ a moving
average of the earlier e², each step then splits into a *size* xₜ = ln(eₜ² + 2mₜ) and a bounded
*shock* bₜ = eₜ / √(eₜ² + 2mₜ). Both are tame under any tails, and blind to exact zeros. Up to a
constant, b² is the score in ln mₜ of a GARCH model with Student-t errors, so its products with the
earlier sizes are that auxiliary model's scores for more memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from pymc_abcfc._kernels.phases import handover
from pymc_abcfc._kernels.precision import single
from pymc_abcfc._kernels.scan import Carry
from pymc_abcfc.summaries.statistic import FoldGraph

LAGS = 5
LEVEL_WINDOWS = (8, 40)
SIZE_WINDOWS = (2, 6, 16, 45, 150)
SHOCK_WINDOWS = (5, 25)
_SCORES = 3
_USUAL_SQUARE = 0.27
"""About the mean of b², which centres the score."""
_SCALE_DECAY = 0.8
_USUAL_SCALE = 3.0
"""About the mean of e² + 2m on the log scale, which centres the size."""
_LEAST_SCALE, _MOST_SCALE = 1e-9, 1e12


class _Recursion:
    """Collects a fold's constants, carries and named sums."""

    def __init__(self, single: bool = False) -> None:
        self.single = single
        self.constants: list[Variable] = []
        self.carries: list[Carry] = []

    def rounded(self, x: Variable) -> Variable:
        return single(x) if self.single else x

    def constant(self) -> Variable:
        self.constants.append(pt.dscalar())
        return self.constants[-1]

    def past(self, x: Variable, decay: float = 0.0, first: float = 0.0) -> Variable:
        """Σ decayᵏ xₜ₋₁₋ₖ: with no decay, the value one step earlier."""
        total = pt.dscalar()
        update = decay * total + x if decay else x
        self.carries.append(Carry(total, pt.constant(first, dtype="float64"), update, self.single))
        return total

    def average(self, x: Variable, window: int) -> Variable:
        """The exponential moving average of x over the earlier steps."""
        average = pt.dscalar()
        update = average + (x - average) * (1 / window)
        self.carries.append(Carry(average, pt.zeros(()), update, self.single))
        return average

    def read(self, value: Variable) -> "_Column":
        """Takes the constants that `standardisation` gives."""
        centre, inverse_scale, phi = self.constant(), self.constant(), self.constant()
        # The offset keeps averages over a run of zeros from the slow, subnormal numbers.
        u = self.rounded((value - centre) * inverse_scale + _LEAST_SCALE)
        u = pt.clip(u, -_MOST_SCALE, _MOST_SCALE)
        before, gain = self.past(u), pt.dscalar()
        self.carries.append(Carry(gain, pt.sqrt(1 - phi**2), pt.ones(()), self.single))
        e = gain * u - self.rounded(phi) * before
        recent = self.past(e * e, _SCALE_DECAY, first=1 / (1 - _SCALE_DECAY))
        scale = e * e + (2 * (1 - _SCALE_DECAY) * recent + _LEAST_SCALE**2)
        size, shock = pt.log(scale * (1 / _USUAL_SCALE)), e / pt.sqrt(scale)
        return _Column(before, e, handover(size), handover(shock))

    def graph(self, terms: Sequence[Variable]) -> FoldGraph:
        sums = [self.past(term, 1.0) for term in terms]
        return FoldGraph(self.constants, self.carries, pt.stack(sums))


@dataclass(frozen=True)
class _Column:
    before: Variable
    e: Variable
    size: Variable
    shock: Variable


def standardisation(values: np.ndarray) -> list[float]:
    """A centre, an inverse scale and φ, which leave the observed e with a mean size near 1."""
    if not len(values):
        return [0.0, 1.0, 0.0]
    u = values - values.mean()
    phi = u[1:] @ u[:-1] / (u @ u) if u.any() else 0.0
    # Slight persistence may be chance, and removing it would blur each step's size.
    phi, centre = (phi, values.mean()) if abs(phi) > 0.3 else (0.0, np.median(values))
    u = values - centre
    scale = np.abs(u[1:] - phi * u[:-1]).sum() / len(u)
    return [centre, 1 / (scale or 1.0), phi]


@dataclass(frozen=True)
class OwnSums:
    """The sums of one column's terms. `own_statistics` reads them."""

    discrete: bool
    single: bool

    def graph(self, values: Sequence[Variable], seen: Variable) -> FoldGraph:
        fold = _Recursion(self.single)
        column = fold.read(values[0])
        e, x, b = column.e, column.size, column.shock
        lagged = [fold.past(e)]
        while len(lagged) < LAGS:
            lagged.append(fold.past(lagged[-1]))
        square, last = b * b, fold.past(b)
        score = square - _USUAL_SQUARE
        levels = [fold.average(e, window) for window in LEVEL_WINDOWS]
        sizes = [fold.average(x, window) for window in SIZE_WINDOWS]
        recent, lasting = (fold.average(b, window) for window in SHOCK_WINDOWS)
        terms = [
            *(e, e * e, abs(e), e * fold.rounded(seen), x, x * x),
            *(b, square, square * b, square * square, b * last, x * last, square * column.before),
            *(e * past for past in lagged),
            *((e - level) ** 2 for level in levels),
            *((x - size) ** 2 for size in sizes),
            *(square * (sizes[k] - sizes[k + 1]) for k in range(_SCORES)),
            *(score * recent, score * lasting, sizes[1] * recent, x * lasting, lasting * lasting),
            score * fold.past(score, 0.5),
        ]
        if self.discrete:
            matches = pt.eq(values[0], 0), pt.eq(values[0], fold.past(values[0]))
            terms += [fold.rounded(match.astype("float64")) for match in matches]
        return fold.graph(terms)


def own_names(discrete: bool) -> list[str]:
    return [
        *(
            "mean",
            "log variance",
            "log mean deviation",
            "trend",
            "mean size",
            "log variance of size",
        ),
        *("mean shock", "shock^2", "shock^3", "shock^4"),
        *("shock after shock", "size after shock", "spread after level"),
        *(f"autocorrelation {lag + 1}" for lag in range(LAGS)),
        *(f"variation over {window} steps" for window in LEVEL_WINDOWS),
        *(f"variation of size over {window} steps" for window in SIZE_WINDOWS),
        *("squared mean size", "log variation of size"),
        *(f"score of size over {window} steps" for window in SIZE_WINDOWS[:_SCORES]),
        *(f"score after shocks over {window} steps" for window in SHOCK_WINDOWS),
        *(f"size after shocks over {window} steps" for window in SHOCK_WINDOWS),
        "drift of shocks",
        "runs of large shocks",
        *(("zeros", "repeats") if discrete else ()),
    ]


def own_statistics(steps: int, sums: np.ndarray) -> np.ndarray:
    rows = np.divide(sums.T, steps, order="C")
    ends = np.cumsum([6, 7, LAGS, len(LEVEL_WINDOWS), len(SIZE_WINDOWS)])
    (e, ee, deviation, et, x, xx), shocks, lags, levels, sizes, rest = np.split(rows, ends)
    variance, size_variance = _variance(e, ee), _variance(x, xx)
    shocks[5] -= x * shocks[0]
    return np.vstack(
        [
            *(
                e,
                np.log(variance),
                np.log(deviation + _LEAST_SCALE),
                (et - e * (steps - 1) / 2) / steps,
            ),
            *(x, np.log(size_variance)),
            shocks,
            (lags - e * e) / variance,
            levels / variance,
            sizes / size_variance,
            # The likelihood's score is curved in the others, and a regression is not.
            *(x * x, np.log(sizes[1] + _LEAST_SCALE)),
            rest,
        ]
    ).T


def _variance(mean: np.ndarray, square: np.ndarray) -> np.ndarray:
    """Positive even for a constant path, which is a fair outcome for counts or jumps."""
    return np.maximum(square - mean**2, 1e-12 * square + _LEAST_SCALE**2)


# The correlations between two columns, as places in (e, shock, size, before) of each.
CROSS_PAIRS = {
    "correlation": (0, 0),
    "shocks": (1, 1),
    "sizes": (2, 2),
    "shock after level": (1, 3),
    "level before shock": (3, 1),
    "size after level": (2, 3),
    "level before size": (3, 2),
    "size with shock": (2, 1),
    "shock with size": (1, 2),
}


@dataclass(frozen=True)
class CrossSums:
    """The sums behind `correlations`."""

    def graph(self, values: Sequence[Variable], seen: Variable) -> FoldGraph:
        fold = _Recursion()
        a, b = ([x.e, x.shock, x.size, x.before] for x in map(fold.read, values))
        products = (a[i] * b[j] for i, j in CROSS_PAIRS.values())
        return fold.graph([*a, *b, *(x * x for x in a + b), *products])


def correlations(steps: int, sums: np.ndarray) -> np.ndarray:
    mean, square, products = np.split(sums / steps, [8, 16], axis=1)
    a, b = np.add([*CROSS_PAIRS.values()], [0, 4]).T
    sd = np.sqrt(_variance(mean, square))
    return (products - mean[:, a] * mean[:, b]) / (sd[:, a] * sd[:, b])


@dataclass(frozen=True)
class CovariateSums:
    """Products of a series with each covariate. The constants end with the covariates' means."""

    def graph(self, values: Sequence[Variable], seen: Variable) -> FoldGraph:
        fold = _Recursion()
        y, terms = fold.read(values[0]), []
        for value in values[1:]:
            z = value - fold.constant()
            terms += [y.e * z, y.shock * z, y.size * z, y.shock * fold.past(z)]
        return fold.graph(terms)


COVARIATE_NAMES = ("level with {}", "shock with {}", "size with {}", "shock after {}")
