"""Stochastic volatility forecasts with and without the particle filter, against NUTS.

Without the filter, the last state is conditioned on the summaries alone. Writes
volatility_posteriors.png, volatility_predictives.png and volatility_filtered.png. `--quick` runs a
small version.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy.stats import norm

import pymc_abcfc as pma

TRUTH = {"mu": 0.0, "rho": 0.95, "sigma": 0.3}
GRID = np.sinh(np.linspace(-4.5, 4.5, 1201)) / 2


def build_model(data, sum_stat):
    with pm.Model() as model:
        rho, sigma = pm.Uniform("rho", 0.5, 0.995), pm.Uniform("sigma", 0.02, 1)
        process = pma.StochasticVolatility(mu=0.0, rho=rho, sigma=sigma)
        pma.ProcessSimulator("y", process, sum_stat, observed=data)
    return model


def from_states(h):
    """The average of N(0, exp(h)) over draws of the next log variance."""
    law = norm(0, np.exp(np.ravel(h) / 2)[:, None])
    parts = {"density": law.pdf(GRID), "cdf": law.cdf(GRID)}
    return xr.Dataset({k: ("value", x.mean(axis=0)) for k, x in parts.items()}, {"value": GRID})


def nuts_predictive(idata, rng):
    """From NUTS's own draws of the last state, so that it owes nothing to the filter."""
    draws = idata.posterior
    return from_states(rng.normal(draws["rho"] * draws["y_h"][..., -1], draws["sigma"]))


def unfiltered_predictive(idata, model, draws, rng):
    """A density for draws of the next return: the log-normal scale mixture with their moments."""
    forecast = pma.sample_approximate_predictive(
        idata, joint=True, draws=draws, model=model, random_seed=rng
    )
    values = forecast.predictions["y"].values.ravel()
    # If h is normal, ln y² = h + ln ε² has its mean less 1.27, and its variance plus π²/2.
    logs = np.log(values**2)
    spread = np.sqrt(max(logs.var() - np.pi**2 / 2, 0))
    return from_states(logs.mean() + 1.2704 + spread * norm.ppf(np.linspace(0.001, 0.999, 500)))


def compare(data, summaries, draws, rng):
    model = build_model(data, summaries["GARCH score"])
    exact = pm.sample(
        draws,
        tune=min(draws, 1000),
        chains=2,
        cores=1,
        model=pma.exact_model(model),
        random_seed=rng,
        progressbar=False,
        compute_convergence_checks=False,
    )
    fits, densities = {"NUTS": exact}, {"NUTS": nuts_predictive(exact, rng)}
    for name, sum_stat in summaries.items():
        with build_model(data, sum_stat):
            fits[name] = pma.sample_smc_abc(draws, random_seed=rng, progressbar=False)
            densities[f"{name}, filter"] = pma.predictive_density(fits[name], GRID, random_seed=rng)
    densities["GARCH score, no filter"] = unfiltered_predictive(
        fits["GARCH score"], model, 10 * draws, rng
    )
    return fits, densities


def main(quick=False):
    rng = np.random.default_rng(4)
    datasets, steps, draws = (1, 200, 100) if quick else (8, 500, 1000)
    process = pma.StochasticVolatility(**TRUTH)
    summaries = {"GARCH score": pma.AuxiliaryScore("garch")} | (
        {} if quick else {"learned": "auto"}
    )
    rows = []
    for data in pma.simulate(process, steps, datasets, random_seed=rng).values:
        fits, densities = compare(data, summaries, draws, rng)
        exact = densities["NUTS"]
        rows.append(
            {
                name: pma.predictive_distances(density, exact)["total_variation"].item()
                for name, density in densities.items()
                if name != "NUTS"
            }
        )

    pma.plot_posteriors(fits)
    plt.savefig("volatility_posteriors.png")
    pma.plot_predictive_densities(densities).set_xlim(-5, 5)
    plt.savefig("volatility_predictives.png")
    means = {k: fits["GARCH score"].posterior[k].mean().item() for k in ("rho", "sigma")}
    filtered = pma.particle_filter(pma.StochasticVolatility(0.0, **means), data, random_seed=rng)
    pma.plot_volatility(filtered, data)
    plt.savefig("volatility_filtered.png")
    return pd.DataFrame(rows)


if __name__ == "__main__":
    print("Total variation from the NUTS predictive, over the data sets")
    print(main("--quick" in sys.argv).agg(["mean", "sem", "max"]).T.round(3).to_string())
