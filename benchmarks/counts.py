"""What forecasts of counts lose to the exact ones: `python -m benchmarks.counts FILE.csv`.

The file has one column of counts, with a header. INAR is fitted to the first two thirds, and the
rest is scored. The exact posterior comes from a grid, with SciPy's laws.
"""

import logging
import sys
import warnings
from itertools import pairwise

import numpy as np
import pymc as pm
from scipy import special, stats

import pymc_abcfc as pma

MOST_ARRIVALS, GRID, SEEDS = 10, 150, 5


def exact_score(counts: np.ndarray, fitted: int) -> float:
    middles = (np.arange(GRID) + 0.5) / GRID
    rho, lam = middles[:, None, None], MOST_ARRIVALS * middles[:, None]
    terms = []
    for before, now in pairwise(counts):
        stayed = np.arange(min(before, now) + 1)
        ways = stats.binom.pmf(stayed, before, rho) * stats.poisson.pmf(now - stayed, lam)
        terms.append(ways.sum(axis=-1))
    with np.errstate(divide="ignore"):
        first = stats.poisson.logpmf(counts[0], lam / (1 - rho))[..., 0]
        weights = special.softmax(first + np.log(terms[: fitted - 1]).sum(axis=0))
    return np.log((weights * terms[fitted - 1 :]).sum(axis=(1, 2))).mean()


def scores(counts: np.ndarray, fitted: int, sum_stat: object, seed: int) -> list[float]:
    """The mean log score before and after `refine`."""
    with pm.Model():
        process = pma.INAR(pm.Uniform("rho", 0, 1), pm.Uniform("lam", 0, MOST_ARRIVALS))
        pma.ProcessSimulator("y", process, sum_stat, observed=counts[:fitted])
        fit = pma.sample_smc_abc(random_seed=seed, progressbar=False)
        return [
            pma.score_holdout(x, counts[fitted:], draws=1000, random_seed=seed)["log_score"].mean()
            for x in (fit, pma.refine(fit, random_seed=seed, progressbar=False))
        ]


def main(path: str) -> None:
    counts = np.loadtxt(path, skiprows=1, dtype=int)
    fitted = 2 * len(counts) // 3
    exact = exact_score(counts, fitted)
    print("| Summaries | Loss | Its worst seed | Refined | Its worst seed |\n" + "| --- " * 5 + "|")
    for sum_stat in ("auto", [pma.Moments(1), pma.Autocovariances(2)]):
        losses = exact - np.array([scores(counts, fitted, sum_stat, k) for k in range(SEEDS)])
        figures = (f"{x.mean():.3f} | {x.max():.3f}" for x in losses.T)
        print(f"| {sum_stat} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.getLogger("pymc").setLevel(logging.ERROR)
    main(sys.argv[1])
