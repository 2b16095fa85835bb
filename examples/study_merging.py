"""Do the ABC and the exact predictives of an MA(2) merge as the series grows? σ is known.

One table for each length serves all replications and all four sets of summaries. A Laplace
approximation stands for the exact posterior, and is first compared with NUTS.
Writes merging.png. `--quick` runs a small version.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from ma2 import LAGS, THETA, build_model, draw_series, sample_exact
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.optimize import minimize
from scipy.spatial import KDTree
from scipy.stats import norm, qmc

import pymc_abcfc as pma

DRAWS = 256
GRID = np.linspace(-7, 7, 281)
DISTANCES = ["rmse", "total_variation", "hellinger", "overlap"]


def cost(theta, data):
    """Minus the exact log-likelihood, through the banded covariance matrix."""
    first, second = theta
    covariances = [1 + first**2 + second**2, first * (1 + second), second]
    root = cholesky_banded(np.outer(covariances, np.ones(len(data))), lower=True)
    return np.log(root[0]).sum() + data @ cho_solve_banded((root, True), data) / 2


def laplace_draws(data, rng):
    mode = minimize(lambda theta: cost(theta, data) / len(data), THETA).x
    steps = 1e-3 * np.eye(2)
    hessian = [
        [
            sum(i * j * cost(mode + i * a + j * b, data) for i in (1, -1) for j in (1, -1))
            for a in steps
        ]
        for b in steps
    ]
    covariance = np.linalg.inv(np.array(hessian) / 4e-6)
    return qmc.MultivariateNormalQMC(mode, covariance, seed=rng).random(DRAWS)


def predictive(theta, model, grid):
    posterior = xr.Dataset({"theta": (("chain", "draw", "theta_dim_0"), theta[None])})
    idata = xr.DataTree.from_dict({"posterior": posterior})
    return pma.predictive_density(idata, grid, draws=len(theta), model=model, random_seed=0)


def true_mean(data):
    """The mean of the next value at the true θ, whose variance is 1."""
    older = newer = 0.0
    for value in data:
        older, newer = newer, value - THETA[0] * newer - THETA[1] * older
    return THETA[0] * newer + THETA[1] * older


def expected_scores(forecast):
    """Each score's mean under the true predictive, which is standard normal about `GRID`."""
    density, cdf, width = forecast["density"].values, forecast["cdf"].values, GRID[1] - GRID[0]
    truth, true_cdf = norm.pdf(GRID), norm.cdf(GRID)
    return {
        "log_score": width * truth @ np.log(density),
        "quadratic_score": width * (2 * truth - density) @ density,
        "crps": -width * ((cdf - true_cdf) ** 2 + true_cdf * (1 - true_cdf)).sum(),
    }


def autocovariances(data):
    centred = data - data.mean()
    return np.array([centred[k:] @ centred[: len(data) - k] for k in range(5)]) / len(data)


def nearest_draws(table, observed, lags):
    """For each row of observed summaries, θ at the nearest simulations.

    The distance is that of Mahalanobis, under the covariance of the whole table.
    """
    simulated, theta = table.summaries.values[:, : lags + 1], table.parameters["theta"].values
    whiten = np.linalg.inv(np.linalg.cholesky(np.cov(simulated.T))).T
    tree = KDTree(simulated @ whiten, balanced_tree=False, compact_nodes=False)
    return theta[tree.query(observed[:, : lags + 1] @ whiten, DRAWS)[1]]


def replicate(steps, replications, simulations, rng):
    datasets = [draw_series(steps, rng) for _ in range(replications)]
    observed = np.array([autocovariances(data) for data in datasets])
    model = build_model(datasets[0], max(LAGS))
    table = pma.simulate_table(simulations, model=model, random_seed=rng, progressbar=False)
    draws = {f"lags 0 to {lags}": nearest_draws(table, observed, lags) for lags in LAGS}
    for row, data in enumerate(datasets):
        pm.set_data({"data": data}, model)
        grid = true_mean(data) + GRID
        exact = predictive(laplace_draws(data, rng), model, grid)
        yield {"T": steps, "fit": "exact"} | expected_scores(exact)
        for name, theta in draws.items():
            forecast = predictive(theta[row], model, grid)
            distances = pma.predictive_distances(forecast, exact)
            found = {key: distances[key].item() for key in DISTANCES}
            yield {"T": steps, "fit": name} | found | expected_scores(forecast)


def laplace_error(datasets, draws, rng):
    """The total variation between the Laplace and the NUTS predictives, at the shortest length."""
    for _ in range(datasets):
        model = build_model(data := draw_series(500, rng), max(LAGS))
        nuts = sample_exact(model, draws, rng).posterior["theta"].values.reshape(-1, 2)
        grid = true_mean(data) + GRID
        pair = (predictive(theta, model, grid) for theta in (nuts, laplace_draws(data, rng)))
        yield pma.predictive_distances(*pair)["total_variation"].item()


def main(quick=False):
    rng = np.random.default_rng(2)
    lengths = (500, 5000) if quick else (500, 2000, 4000, 5000)
    replications, simulations = (4, 150_000) if quick else (100, 2_000_000)
    errors = list(laplace_error(*((1, 100) if quick else (3, 1000)), rng))
    rows = pd.DataFrame([x for T in lengths for x in replicate(T, replications, simulations, rng)])
    groups = rows.groupby(["fit", "T"])
    results = groups.mean().assign(total_variation_se=groups["total_variation"].sem())

    _, axes = plt.subplots(1, 4, figsize=(13, 3.2), layout="constrained")
    for ax, name in zip(axes, DISTANCES, strict=True):
        table = results[name].drop("exact").unstack("fit")
        table.plot(ax=ax, style="o-", title=name.replace("_", " "), legend=ax is axes[0])
    plt.savefig("merging.png")
    return results, max(errors)


if __name__ == "__main__":
    results, error = main("--quick" in sys.argv)
    print(f"Laplace against NUTS: a total variation of at most {error:.4f}")
    print(results.round(4).to_string())
