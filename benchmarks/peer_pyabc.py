"""pyABC on MA(2), with a numba simulator and the same last threshold as ELFI."""

import json
import sys

import numpy as np
import pyabc

from benchmarks.peer_ma2 import BOX, report, summaries

given, rng = json.load(sys.stdin), np.random.default_rng(0)


def simulate(p):
    return {
        "s": summaries(rng, np.array([p["theta1"]]), np.array([p["theta2"]]), given["steps"])[0]
    }


def fit():
    prior = pyabc.Distribution(**{k: pyabc.RV("uniform", a, b - a) for k, (a, b) in BOX.items()})
    abc = pyabc.ABCSMC(
        simulate,
        prior,
        lambda x, y: np.linalg.norm(x["s"] - y["s"]),
        population_size=pyabc.populationstrategy.ListPopulationSize([200] * 4 + [1000] * 2),
        eps=pyabc.ListEpsilon([2, 0.8, 0.35, 0.18, 0.1]),
        sampler=pyabc.SingleCoreSampler(),
    )
    abc.new("sqlite://", {"s": np.array(given["observed"])})
    draws, weights = abc.run(max_nr_populations=5).get_distribution()
    return draws.to_numpy(), weights


report(fit)
