"""What forecasts of counts lose to the exact ones: `python -m benchmarks.counts FILE.csv`.

The file has one column of counts, with a header. INAR is fitted to the first two thirds, and the
rest is scored. The exact posterior comes from a grid, with SciPy's laws.
"""

import logging
import sys
import warnings

import numpy as np
import pymc as pm

import pymc_abcfc as pma
from tests.processes.test_counts import exact_score

MOST_ARRIVALS, GRID, SEEDS = 10, 150, 5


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
    exact = exact_score(counts, fitted, MOST_ARRIVALS, GRID)
    print("| Summaries | Loss | Its worst seed | Refined | Its worst seed |\n" + "| --- " * 5 + "|")
    for sum_stat in ("auto", [pma.Moments(1), pma.Autocovariances(2)]):
        losses = exact - np.array([scores(counts, fitted, sum_stat, k) for k in range(SEEDS)])
        figures = (f"{x.mean():.3f} | {x.max():.3f}" for x in losses.T)
        print(f"| {sum_stat} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.getLogger("pymc").setLevel(logging.ERROR)
    main(sys.argv[1])
