"""Fit stochastic volatility to S&P 500 returns, score a year of forecasts, and plot a month."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from arch.data import sp500

import pymc_abcfc as pma

returns = 100 * np.log(sp500.load()["Adj Close"]).diff()
fitted, later = returns["2014":"2017"], returns["2018":]

with pm.Model():
    mu = pm.Uniform("mu", -3, 3)
    rho = pm.Uniform("rho", 0.5, 0.995)
    sigma = pm.Uniform("sigma", 0.02, 1)
    pma.ProcessSimulator("y", pma.StochasticVolatility(mu, rho, sigma), observed=fitted)

    idata = pma.sample_smc_abc(random_seed=1)
    scores = pma.score_holdout(idata, later, random_seed=1)
    # The same fit, with the filter run on through the sell-off of February 2018.
    forecast = pma.sample_approximate_predictive(
        idata, steps=20, observed=later[:"2018-02-08"], random_seed=1
    )

print(az.summary(idata))
print("\nMean scores of one-day forecasts in 2018 (higher is better):")
for name in ("log_score", "quadratic_score", "crps"):
    print(f"  {name:<16}{scores[name].mean():7.3f}")

axes = pma.plot_forecast(forecast, later["2018-02-09":][:20], history=60)
axes.set(title="S&P 500, forecast on 8 February 2018", ylabel="daily return (%)")
plt.savefig("sp500_forecast.png", dpi=120, bbox_inches="tight")
print("\nSaved sp500_forecast.png")
