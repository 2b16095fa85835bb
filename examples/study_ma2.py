"""MA(2) posteriors and predictives from four sets of autocovariances, against NUTS.

Writes ma2_posteriors.png and ma2_predictives.png. `--quick` runs a small version.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from ma2 import LAGS, build_model, draw_series, sample_exact

import pymc_abcfc as pma

STEPS = 500
SCORES = ["log_score", "quadratic_score", "crps"]


def main(quick=False):
    rng = np.random.default_rng(1)
    data, future = np.split(draw_series(STEPS + (50 if quick else 500), rng), [STEPS])
    draws = 100 if quick else 2000
    models = {f"lags 0 to {k}": build_model(data, k, known_sigma=False) for k in LAGS}
    fits = {
        name: pma.sample_smc_abc(
            draws, simulations=500 * draws, model=model, random_seed=rng, progressbar=False
        )
        for name, model in models.items()
    }
    model = models["lags 0 to 2"]
    fits["exact"] = sample_exact(model, draws, rng)

    grid = np.linspace(-9, 9, 721)
    densities = {
        name: pma.predictive_density(idata, grid, draws=2 * draws, model=model, random_seed=rng)
        for name, idata in fits.items()
    }
    rows = {}
    for name, idata in fits.items():
        scores = pma.score_holdout(idata, future, draws=draws, model=model, random_seed=rng)
        values = np.dstack([idata.posterior["theta"], idata.posterior["sigma"]]).reshape(-1, 3)
        row = {}
        for label, column in zip(["θ1", "θ2", "σ"], values.T, strict=True):
            row |= {label: column.mean(), f"sd {label}": column.std()}
        distances = pma.predictive_distances(densities[name], densities["exact"])
        row["total_variation"] = distances["total_variation"].item()
        rows[name] = row | {score: scores[score].mean().item() for score in SCORES}

    pma.plot_posteriors(fits)
    plt.savefig("ma2_posteriors.png")
    centre = grid[densities["exact"]["density"].to_numpy().argmax()]
    pma.plot_predictive_densities(densities).set_xlim(centre - 4, centre + 4)
    plt.savefig("ma2_predictives.png")
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    print(main("--quick" in sys.argv).round(3).to_string())
