"""A distribution held as its cdf, and everything that follows from that."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Cdf:
    """A cdf that is linear between knots. A repeated knot is a point mass."""

    knots: np.ndarray
    levels: np.ndarray
    """The cdf at each knot, rising from 0 to 1."""

    @classmethod
    def of_masses(cls, values: np.ndarray, masses: np.ndarray) -> "Cdf":
        """The distribution with weights `masses` on the sorted `values`."""
        totals = np.concatenate([[0], np.cumsum(masses)])
        return cls(np.repeat(values, 2), np.repeat(totals / totals[-1], 2)[1:-1])

    def __call__(self, values: np.ndarray | float) -> np.ndarray:
        return np.interp(values, self.knots, self.levels, left=0, right=1)

    def pit(self, value: float, uniform: float) -> float:
        """P(Y < y) + u P(Y = y), which is uniform for counts too."""
        below, at = self(np.array([np.nextafter(value, -np.inf), value]))
        return below + uniform * (at - below)

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        """The least y with F(y) ≥ level."""
        # Rounding in the sums must not push a level past the point mass that reaches it.
        return np.interp(levels * (1 - 1e-12), self.levels, self.knots)

    def tail_mean(self, levels: np.ndarray) -> np.ndarray:
        """The mean of the lowest share α of outcomes: q − ∫F / α, up to the quantile q."""
        quantiles = self.quantile(levels)
        areas = np.diff(self.knots) * (self.levels[1:] + self.levels[:-1]) / 2
        last = np.searchsorted(self.knots, quantiles, side="right") - 1
        whole = np.concatenate([[0], np.cumsum(areas)])[last]
        rest = (quantiles - self.knots[last]) * (self.levels[last] + levels) / 2
        return quantiles - (whole + rest) / levels

    def crps(self, value: float) -> float:
        """∫ (F(x) − 1{x ≥ y})² dx."""
        split = np.searchsorted(self.knots, value, side="right")
        at = self(value)
        return _integrate_square(
            np.append(self.knots[:split], value), np.append(self.levels[:split], at)
        ) + _integrate_square(
            np.append(value, self.knots[split:]), 1 - np.append(at, self.levels[split:])
        )


def _integrate_square(knots: np.ndarray, heights: np.ndarray) -> float:
    left, right = heights[:-1], heights[1:]
    return float(np.diff(knots) @ (left * (left + right) + right * right)) / 3
