"""Choose among four auxiliary models for the jump model, by hold-out score on the S&P 500.

It fits 2013 to 2016, ranks the candidates on 2017, and tests the winner on 2018. Writes
jumps_scores.png, jumps_pit.png and jumps_forecast.png. `--quick` runs a small version.
"""

import sys

import matplotlib.pyplot as plt
import pandas as pd
from jump_volatility import build_model, load_series

import pymc_abcfc as pma

AUXILIARIES = ("garch", "garch-t", "tarch-t", "rgarch")
# Stable shocks that leap upwards leave the returns with no finite CRPS.
SCORES = ["log_score", "quadratic_score"]


def main(quick=False):
    series = load_series()
    data, future = series.loc[:"2016"], series.loc["2017":]
    if quick:
        data, future = data[-150:], future[:60]
    candidates = {
        name: [pma.AuxiliaryScore(name), pma.RealizedMeasures(jumps=False)] for name in AUXILIARIES
    }
    effort = {"draws": 50, "particles": 128} if quick else {}
    with build_model(data, candidates["garch"]):
        selection = pma.select_summaries(
            candidates,
            future,
            validation=30 if quick else len(future.loc["2017"]),
            sampler="rejection" if quick else "smc",
            simulations=10_000 if quick else 500_000,
            random_seed=5,
            progressbar=False,
        )
        scores = {
            name: pma.score_holdout(idata, future, random_seed=5, **effort)
            for name, idata in selection.fits.items()
        }
        forecast = pma.sample_approximate_predictive(selection.idata, 20, random_seed=5)

    _, axes = plt.subplots(2, figsize=(8, 6), layout="constrained")
    for ax, name in zip(axes, series, strict=True):
        pma.plot_score_differences(scores, series=name, ax=ax).set_title(name)
    plt.savefig("jumps_scores.png")
    pma.plot_pit(scores, series="returns")
    plt.savefig("jumps_pit.png")
    pma.plot_forecast(forecast, future, series="log_bv")
    plt.savefig("jumps_forecast.png")
    means = {k: x[SCORES].groupby("time.year").mean().to_dataframe() for k, x in scores.items()}
    return selection, pd.concat(means, names=["auxiliary"])[SCORES].unstack("series")


if __name__ == "__main__":
    selection, means = main("--quick" in sys.argv)
    print(selection.ranking.round(3).to_string(), means.round(3).to_string(), sep="\n\n")
