"""Other packages, each on one core: three samplers on MA(2), and `particles` on the filter."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import pymc as pm

import pymc_abcfc as pma
from benchmarks.environments import run_peer
from benchmarks.peer_ma2 import BOX, summaries
from benchmarks.timing import Row, best_time


def pymc_smc(observed: list[float], steps: int, chains: int = 2) -> dict:
    """The simulator returns the summaries. This `epsilon` has the spread of ELFI's last ball."""

    def simulate(rng, theta1, theta2, size):
        return summaries(rng, theta1.reshape(1), theta2.reshape(1), steps)[0]

    with pm.Model():
        theta = [pm.Uniform(name, *limits) for name, limits in BOX.items()]
        pm.Simulator("y", simulate, *theta, epsilon=0.1 / 5**0.5, observed=observed)
        options = {"cores": 1, "progressbar": False, "compute_convergence_checks": False}
        pm.sample_smc(50, chains=1, **options)  # To compile.
        start = time.perf_counter()
        posterior = pm.sample_smc(1000, chains=chains, random_seed=0, **options).posterior
    seconds = (time.perf_counter() - start) / chains
    # Its draws are correlated, and it gets the benefit of counting each as effective.
    return {"seconds": seconds, "effective": 1000, "sd": [float(posterior[k].std()) for k in BOX]}


def abc_rows() -> Iterator[Row]:
    """Seconds for 1,000 effective draws. The standard deviations show who is nearer the limit."""
    y, summary = (
        pma.simulate(pma.MA([0.8, 0.6]), 500, random_seed=0).values[0],
        pma.Autocovariances(2),
    )
    with pm.Model() as model:
        theta = [pm.Uniform(name, *limits) for name, limits in BOX.items()]
        pma.ProcessSimulator("y", pma.MA(theta), summary, observed=y)

    def fit(seed):
        return pma.sample_smc_abc(500, cores=1, random_seed=seed, progressbar=False, model=model)

    # The number of stages varies with the seed, so these are means.
    fits = [fit(seed).posterior for seed in range(5)]
    seconds = [best_time(lambda seed=seed: fit(seed), 2) for seed in range(5)]
    ours = 1000 * sum(seconds) / sum(x.attrs["effective_draws"] for x in fits)
    spread = ", ".join(f"{np.mean([x[name].std() for x in fits]):.3f}" for name in BOX)
    given = {"observed": summary(y).tolist(), "steps": len(y)}
    peers = {
        "ELFI": (partial(run_peer, "elfi"), 4),
        "pyABC": (partial(run_peer, "pyabc"), 20),
        "`pm.sample_smc`": (pymc_smc, 20),
    }
    for name, (run, target) in peers.items():
        theirs = run(**given)
        yield Row(
            f"MA(2), T = 500, 1,000 effective draws (sd {spread})",
            f"{name} with numba (sd {theirs['sd'][0]:.3f}, {theirs['sd'][1]:.3f})",
            ours,
            theirs["seconds"] * 1000 / theirs["effective"],
            target,
        )


def filter_rows() -> Iterator[Row]:
    process = pma.StochasticVolatility(0, 0.9, 0.3)
    y = pma.simulate(process, 2000, random_seed=0).values[0]
    for count in (1024, 16_384):
        ours = best_time(lambda: pma.particle_filter(process, y, count, cores=1))
        theirs = run_peer("particles", y=y.tolist(), particles=count)["seconds"]
        yield Row(
            f"Particle filter, T = 2,000, {count:,} particles", "`particles`", ours, theirs, 5
        )


def rows() -> Iterator[Row]:
    yield from abc_rows()
    yield from filter_rows()
