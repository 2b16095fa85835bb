"""The jump model on realised measures: `python -m benchmarks.jumps FILE.csv`.

The file has the columns date, close, rv5 and bv5. The last 250 days are held out.
"""

import sys
import time

import numpy as np
import pandas as pd
from arch import arch_model
from scipy import stats

import pymc_abcfc as pma
from examples.jump_volatility import build_model

HELD_OUT = 250


def rivals(series):
    past, later = series[:-HELD_OUT], series[-HELD_OUT:]
    constant = stats.norm.logpdf(later, past.mean(), past.std()).mean(axis=0)
    yield "Constant normal", *constant

    fit = arch_model(series["returns"], dist="t").fit(last_obs=len(past), disp="off")
    forecast, nu = fit.forecast(start=len(past) - 1), fit.params["nu"]
    scale = np.sqrt(forecast.variance.iloc[:-1, 0] * (nu - 2) / nu)
    garch = stats.t.logpdf(later["returns"], nu, fit.params["mu"], scale).mean()
    x = series["log_bv"].to_numpy()
    line = np.polyfit(x[: len(past) - 1], x[1 : len(past)], 1)
    errors = x[1:] - np.polyval(line, x[:-1])
    yield (
        "GARCH-t and AR(1)",
        garch,
        stats.norm.logpdf(errors[-HELD_OUT:], 0, errors[:-HELD_OUT].std()).mean(),
    )


def main(path):
    table = pd.read_csv(path, index_col="date", parse_dates=True)
    series = pma.realized_series(table["close"], table["rv5"], table["bv5"])
    print("| Forecast | Returns | ln BV | Seconds |\n" + "| --- " * 4 + "|")
    for name, returns, log_bv in rivals(series[["returns", "log_bv"]]):
        print(f"| {name} | {returns:.3f} | {log_bv:.3f} | |")
    for name in sys.argv[2:] or ("garch", "garch-t", "tarch-t", "rgarch", "auto"):
        summaries = name if name == "auto" else [pma.AuxiliaryScore(name), pma.RealizedMeasures()]
        start = time.perf_counter()
        with build_model(series[:-HELD_OUT], summaries):
            idata = pma.sample_smc_abc(random_seed=1, progressbar=False)
            scores = pma.score_holdout(idata, series[-HELD_OUT:], random_seed=1)
        returns, log_bv = scores["log_score"].mean("time").values
        print(
            f"| {name} | {returns:.3f} | {log_bv:.3f} | {time.perf_counter() - start:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1])
