import numpy as np
import pymc as pm
from arch import arch_model
from arch.data import sp500

import pymc_abcfc as pma

returns = 100 * np.log(sp500.load()["Adj Close"]).diff().dropna()
with pm.Model():
    priors = pm.Uniform("mu", -3, 3), pm.Uniform("rho", 0.5, 0.995), pm.Uniform("sigma", 0.02, 1)
    pma.ProcessSimulator("y", pma.StochasticVolatility(*priors), observed=returns)
    scores = pma.backtest("2018", window=1000, refit_every=5, random_seed=1)
rivals = {"stochastic volatility": scores, "GARCH-t": arch_model(returns, dist="t")}
print(pma.compare_forecasts(rivals, returns["2018":], random_seed=1).round(3).to_string())
