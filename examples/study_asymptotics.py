"""Concentration, shape, coverage and bias of the ABC posterior, for tolerances ε = c T^(−r).

The data are T exponential values with rate λ = 1, the summary is their mean, and the prior is
Gamma(2, 1). The mean is sufficient and the exact posterior is Gamma(2 + T, 1 + Σy), so the
tolerance causes every difference. Writes asymptotics.png and asymptotics_path.png. `--quick` runs a
small version.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import ndtr

import pymc_abcfc as pma

RATES = (0.1, 0.25, 0.4, 0.5, 0.6, 0.75)
PANELS = {
    "far": "P(|λ − 1| > 0.1)",
    "sd_ratio": "sd / exact sd",
    "shape": "distance from a normal shape",
    "coverage": "coverage of the 95% interval",
    "bias": "√T (mean − exact mean)",
    "accepted": "share of simulations accepted",
}


def build_model(steps, mean):
    """The mean of T exponentials is a gamma variable, so a simulation's cost is free of T."""

    def simulate_mean(rng, rate, size):
        return rng.gamma(steps, 1 / (steps * np.reshape(rate, (-1, 1))))

    with pm.Model() as model:
        rate = pm.Gamma("rate", 2, 1)
        pma.Simulator(
            "y", simulate_mean, rate, sum_stat="identity", vectorized=True, observed=[mean]
        )
    return model


def describe(draws, steps, mean):
    exact_mean, exact_sd = np.array([2 + steps, np.sqrt(2 + steps)]) / (1 + steps * mean)
    normal_cdf = ndtr((np.sort(draws) - draws.mean()) / draws.std())
    lower, upper = np.quantile(draws, [0.025, 0.975])
    return {
        "far": np.mean(np.abs(draws - 1) > 0.1),
        "sd_ratio": draws.std() / exact_sd,
        "shape": np.abs(normal_cdf - (np.arange(len(draws)) + 0.5) / len(draws)).max(),
        "coverage": float(lower <= 1 <= upper),
        "bias": np.sqrt(steps) * (draws.mean() - exact_mean),
    }


def replicate(steps, replications, simulations, rng):
    model = build_model(steps, 1.0)
    table = pma.simulate_table(simulations, model=model, random_seed=rng, progressbar=False)
    order = np.argsort(table.summaries.values[:, 0])
    means, rates = table.summaries.values[order, 0], table.parameters["rate"].values[order]
    for mean in rng.gamma(steps, 1 / steps, replications):
        for rate in RATES:
            # All the tolerances are equal at T = 10.
            tolerance = 0.6 * (steps / 10) ** -rate
            first, last = np.searchsorted(means, [mean - tolerance, mean + tolerance])
            draws = rates[rng.integers(first, last, 4000)]
            found = {"r": rate, "T": steps, "accepted": (last - first) / len(table)}
            yield found | describe(draws, steps, mean)


def main(quick=False):
    rng = np.random.default_rng(3)
    lengths = (100, 10_000) if quick else (100, 1000, 10_000, 100_000)
    replications, simulations = (30, 3e5) if quick else (1000, 1e7)
    rows = pd.DataFrame([x for T in lengths for x in replicate(T, replications, simulations, rng)])
    results = rows.groupby(["r", "T"]).mean()

    _, axes = plt.subplots(2, 3, figsize=(12, 6.5), layout="constrained")
    for ax, (name, title) in zip(axes.flat, PANELS.items(), strict=True):
        scale = {"logy": name in ("sd_ratio", "accepted"), "logx": True}
        results[name].unstack("r").plot(
            ax=ax, style="o-", title=title, legend=name == "far", **scale
        )
    axes[1, 0].axhline(0.95, color="black", linestyle=":")
    axes[1, 1].set_yscale("symlog", linthresh=0.1)
    plt.savefig("asymptotics.png")

    idata = pma.sample_rejection_abc(
        quantile=0.15,
        simulations=2e5,
        model=build_model(1000, 1.0),
        random_seed=rng,
        progressbar=False,
    )
    path = pma.tolerance_path(idata)
    pma.plot_tolerance_path(path)[1, 0].axhline(1002**0.5 / 1001, color="black", linewidth=0.8)
    plt.savefig("asymptotics_path.png")
    return results, path


if __name__ == "__main__":
    results, path = main("--quick" in sys.argv)
    print(results.round(4).to_string())
    print(path.isel(parameter=0)[["sd", "share", "excess"]].to_dataframe().round(4).to_string())
    print(f"A tolerance below {path.enough:.3g} stops helping.")
