"""The default posterior beside the exact one, on series simulated from the priors.

`python -m benchmarks.coverage [series for each model]` prints, for each parameter, how often the
90% interval held the truth, and the median ratio of the standard deviation to that of `refine`.
"""

import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

import pymc_abcfc as pma

STEPS, DRAWS, REFINED = 500, 400, 20
Bounds = dict[str, tuple[float, float]]
MODELS: dict[str, tuple[Callable[..., pma.Process], Bounds]] = {
    "INAR": (pma.INAR, {"rho": (0.05, 0.9), "lam": (0.5, 5)}),
    "MA(2)": (lambda a, b: pma.MA([a, b]), {"a": (-0.8, 0.8), "b": (-0.1, 0.6)}),
    "volatility": (
        pma.StochasticVolatility,
        {"mu": (-1, 1), "rho": (0.8, 0.98), "sigma": (0.1, 0.6)},
    ),
}


def study(name: str, series: int, refined: int = REFINED) -> pd.DataFrame:
    (family, bounds), rng, records = MODELS[name], np.random.default_rng(0), []
    with pm.Model() as model:
        process = family(**{k: pm.Uniform(k, *x) for k, x in bounds.items()})
        pma.ProcessSimulator("y", process, observed=pm.Data("data", np.arange(STEPS) % 3.0))
    options: dict[str, Any] = {"model": model, "random_seed": rng, "progressbar": False}
    for number in range(series):
        truth = {k: rng.uniform(*x) for k, x in bounds.items()}
        values = pma.simulate(family(**truth), STEPS, random_seed=rng)[0].to_numpy()
        pm.set_data({"data": values.astype(float)}, model=model)
        fit = pma.sample_smc_abc(DRAWS, chains=1, **options)
        exact = pma.refine(fit, effective_draws=DRAWS, **options) if number < refined else None
        for k, value in truth.items():
            draws = fit.posterior[k].to_numpy()
            low, high = np.quantile(draws, [0.05, 0.95])
            ratio = np.nan if exact is None else draws.std() / float(exact.posterior[k].std())
            records.append({"parameter": k, "coverage": low < value < high, "sd ratio": ratio})
    table = pd.DataFrame(records).groupby("parameter", sort=False)
    return table.agg({"coverage": "mean", "sd ratio": "median"})


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in MODELS:
        print(name, study(name, int(sys.argv[1]) if sys.argv[1:] else 200).round(3), flush=True)
