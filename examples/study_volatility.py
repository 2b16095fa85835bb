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


def build_model(data):
    with pm.Model() as model:
        rho, sigma = pm.Uniform("rho", 0.5, 0.995), pm.Uniform("sigma", 0.02, 1)
        process = pma.StochasticVolatility(mu=0.0, rho=rho, sigma=sigma)
        pma.ProcessSimulator("y", process, pma.AuxiliaryScore("garch"), observed=data)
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


def compare(data, draws, rng):
    model = build_model(data)
    exact = pm.sample(
        draws,
        tune=draws,
        chains=2,
        cores=1,
        model=pma.exact_model(model),
        random_seed=rng,
        progressbar=False,
        compute_convergence_checks=False,
    )
    idata = pma.sample_smc_abc(draws, model=model, random_seed=rng, progressbar=False)
    densities = {
        "NUTS": nuts_predictive(exact, rng),
        "ABC, filter": pma.predictive_density(idata, GRID, model=model, random_seed=rng),
        "ABC, no filter": unfiltered_predictive(idata, model, 10 * draws, rng),
    }
    return {"NUTS": exact, "ABC": idata}, densities


def main(quick=False):
    rng = np.random.default_rng(4)
    datasets, steps, draws = (1, 200, 100) if quick else (6, 500, 500)
    process, rows = pma.StochasticVolatility(**TRUTH), []
    for data in pma.simulate(process, steps, datasets, random_seed=rng).values:
        fits, densities = compare(data, draws, rng)
        distances = {
            k: pma.predictive_distances(x, densities["NUTS"]) for k, x in densities.items()
        }
        rows.append({name: x["total_variation"].item() for name, x in distances.items()})

    pma.plot_posteriors(fits)
    plt.savefig("volatility_posteriors.png")
    pma.plot_predictive_densities(densities).set_xlim(-5, 5)
    plt.savefig("volatility_predictives.png")
    means = {name: fits["ABC"].posterior[name].mean().item() for name in ("rho", "sigma")}
    filtered = pma.particle_filter(pma.StochasticVolatility(0.0, **means), data, random_seed=rng)
    pma.plot_volatility(filtered, data)
    plt.savefig("volatility_filtered.png")
    return pd.DataFrame(rows).drop(columns="NUTS")


if __name__ == "__main__":
    print("Total variation from the NUTS predictive, over the data sets")
    print(main("--quick" in sys.argv).agg(["mean", "sem", "max"]).T.round(3).to_string())
