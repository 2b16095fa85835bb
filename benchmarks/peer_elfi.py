"""ELFI's SMC on MA(2), with the thresholds and the batch size that suit it best."""

import json
import sys

import elfi
import numpy as np

from benchmarks.peer_ma2 import BOX, report, summaries

given = json.load(sys.stdin)


def simulate(theta1, theta2, batch_size=1, random_state=None):
    rng = np.random.default_rng(random_state.randint(2**31))
    return summaries(rng, theta1, theta2, given["steps"])


def fit():
    priors = [elfi.Prior("uniform", low, high - low, name=k) for k, (low, high) in BOX.items()]
    simulator = elfi.Simulator(simulate, *priors, observed=np.array([given["observed"]]))
    sampler = elfi.SMC(elfi.Distance("euclidean", simulator), batch_size=10_000, seed=0)
    result = sampler.sample(1000, thresholds=[2, 0.8, 0.35, 0.18, 0.1], bar=False)
    return result.samples_array, result.weights


report(fit)
