"""Fit stable volatility with self-exciting jumps to the S&P 500, and score a year of forecasts.

NUTS can't run on this model. The data that `arch` ships have no intraday prices, so Parkinson's
measure of the day's range stands in for bipower variation.
"""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from arch.data import sp500

import pymc_abcfc as pma


def load_series():
    prices = sp500.load().loc["2013":]
    variance = (100 * np.log(prices["High"] / prices["Low"])) ** 2 / (4 * np.log(2))
    returns = 100 * np.log(prices["Adj Close"]).diff()
    return pd.DataFrame({"returns": returns, "log_bv": np.log(variance)}).iloc[1:]


def build_model(data, sum_stat="auto", skew=1.0):
    """Priors that suit daily percentage returns. A skew of +1 lets volatility leap upwards."""
    with pm.Model() as model:
        beta, gamma = pm.Uniform("beta", 0.5, 0.99), pm.Uniform("gamma", 0.001, 0.2)
        pm.Potential("stationary", pt.switch(beta + gamma < 1, 0, -np.inf))
        process = pma.JumpStochasticVolatility(
            psi0=pm.Uniform("psi0", -1.5, 0.5),
            psi1=pm.Uniform("psi1", 0.5, 1.5),
            sigma_bv=pm.Uniform("sigma_bv", 0.001, 1),
            omega=pm.Uniform("omega", -1, 1),
            rho=pm.Uniform("rho", 0.5, 0.99),
            sigma_h=pm.Uniform("sigma_h", 0.001, 0.3),
            alpha=pm.Uniform("alpha", 1.5, 2),
            delta=pm.Uniform("mean_intensity", 0.001, 0.3) * (1 - beta - gamma),
            beta=beta,
            gamma=gamma,
            mu=pm.Uniform("mu", -1, 1),
            sigma_z=pm.Uniform("sigma_z", 0.5, 3),
            skew=skew,
        )
        pma.ProcessSimulator("y", process, sum_stat, observed=data)
    return model


def main():
    series = load_series()
    summaries = [pma.AuxiliaryScore("tarch-t"), pma.RealizedMeasures(jumps=False)]
    with build_model(series[:-250], summaries):
        idata = pma.sample_smc_abc(random_seed=1)
        scores = pma.score_holdout(idata, series[-250:], random_seed=1)
    # Under upward stable shocks the returns have no mean, and so no finite CRPS.
    print(scores[["log_score", "quadratic_score"]].mean("time").to_dataframe().round(3))


if __name__ == "__main__":
    main()
