"""Jobs far beyond the usual size, each beside a known answer: `python -m benchmarks.large`."""

import resource
import time

import numpy as np
import pymc as pm

import pymc_abcfc as pma
from benchmarks.accuracy import volatility_model

QUIET = {"random_seed": 0, "progressbar": False}


class Regression(pma.Process):
    effects: pma.Parameter
    x: pma.Covariate

    def observation(self, state):
        return pm.Normal.dist((self.effects * self.x).sum(), 1)


def describe(idata, mean, sd=None):
    """How far the draws' means are from `mean`, in `sd`, or else in their own spread."""
    draws = np.hstack(
        [x.values.reshape(np.prod(x.shape[:2]), -1) for x in idata.posterior.values()]
    )
    own = draws.std(axis=0)
    shifts = np.abs(draws.mean(axis=0) - mean) / (own if sd is None else sd)
    text = f"means off by at most {shifts.max():.2f} sd"
    return text if sd is None else f"{text}, sd {min(own / sd):.2f} to {max(own / sd):.2f} times"


def many_simulations():
    y = pma.simulate(pma.MA([0.8, 0.6]), 500, random_seed=0).values[0]
    with pm.Model():
        process = pma.MA(pm.Uniform("theta", 0, 1, shape=2))
        pma.ProcessSimulator("y", process, pma.Autocovariances(2), observed=y)
        idata = pma.sample_rejection_abc(simulations=1e8, **QUIET)
        theta = pma.sample_smc_abc(**QUIET).posterior["theta"].values
    by_smc = theta.mean(axis=(0, 1)), theta.std(axis=(0, 1))
    yield "1e8 simulations of MA(2), T = 500, beside SMC", describe(idata, *by_smc)


def long_series():
    truth = [0, 0.95, 0.25]
    y = pma.simulate(pma.StochasticVolatility(*truth), 100_250, random_seed=0).values[0]
    with volatility_model(y[:100_000]):
        idata = pma.sample_smc_abc(**QUIET)
        yield "Volatility, T = 100,000", describe(idata, truth)
        pma.sample_approximate_predictive(idata, 10, random_seed=0)
        score = pma.score_holdout(idata, y[100_000:], random_seed=0)["log_score"].mean()
    yield "Its forecast and 250 scores", f"mean log score {score:.3f}"


def many_parameters():
    rng = np.random.default_rng(0)
    for size in (8, 50):
        x = rng.normal(size=(300, size))
        y = x @ rng.normal(size=size) + rng.normal(size=300)
        covariance = np.linalg.inv(x.T @ x + np.eye(size))
        exact = covariance @ x.T @ y, np.sqrt(np.diag(covariance))
        with pm.Model():
            pma.ProcessSimulator("y", Regression(pm.Normal("effects", shape=size), x), observed=y)
            idata = pma.sample_smc_abc(**QUIET)
            reason = idata.posterior.attrs["stop_reason"]
            yield f"Regression, {size} parameters ({reason})", describe(idata, *exact)
            yield "Refined", describe(pma.refine(idata, **QUIET), *exact)


if __name__ == "__main__":
    print("| Job | Seconds | Peak MB so far | Result |\n" + "| --- " * 4 + "|")
    start = time.perf_counter()
    for jobs in (long_series, many_simulations, many_parameters):
        for name, result in jobs():
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
            print(f"| {name} | {time.perf_counter() - start:.0f} | {peak} | {result} |", flush=True)
            start = time.perf_counter()
