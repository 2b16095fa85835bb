"""Other packages, each on one core: ELFI and pyABC on MA(2), and `particles` on the filter."""

from collections.abc import Iterator

import numpy as np
import pymc as pm

import pymc_abcfc as pma
from benchmarks.environments import run_peer
from benchmarks.peer_ma2 import BOX
from benchmarks.timing import Row, best_time


def abc_rows() -> Iterator[Row]:
    """Seconds for 1,000 effective draws. The standard deviations show who is nearer the limit."""
    y, summary = (
        pma.simulate(pma.MA([0.8, 0.6]), 500, random_seed=0).values[0],
        pma.Autocovariances(2),
    )
    with pm.Model() as model:
        theta = [pm.Uniform(name, *limits) for name, limits in BOX.items()]
        pma.ProcessSimulator("y", pma.MA(theta), summary, observed=y)

    def fit():
        return pma.sample_smc_abc(500, cores=1, random_seed=0, progressbar=False, model=model)

    posterior = fit().posterior
    ours = best_time(fit) * 1000 / np.sum(posterior.attrs["effective_draws"])
    spread = ", ".join(f"{posterior[name].std():.3f}" for name in BOX)
    for peer, name, target in (("elfi", "ELFI", 4), ("pyabc", "pyABC", 20)):
        theirs = run_peer(peer, observed=summary(y).tolist(), steps=len(y))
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
