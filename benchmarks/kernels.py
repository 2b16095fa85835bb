"""Simulation, summaries and the filter on one core, through the public functions."""

from collections.abc import Iterator

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from arch import arch_model
from scipy import stats

import pymc_abcfc as pma
from benchmarks import plain_numba as plain
from benchmarks.timing import Row, best_time

RNG = np.random.default_rng(0)


class OwnVolatility(pma.Process):
    """The built-in model, as a user might write it."""

    level: pma.Parameter
    memory: pma.Parameter
    noise: pma.Parameter

    def initial(self):
        return {"x": self.noise / pt.sqrt(1 - self.memory**2) * pm.Normal.dist()}

    def transition(self, state, previous):
        return {"x": self.memory * state["x"] + self.noise * pm.Normal.dist()}

    def observation(self, state):
        return pt.exp((self.level + state["x"]) / 2) * pm.Normal.dist()


def table_time(make, value, sum_stat, draws, steps):
    """The time to draw from a prior about `value`, simulate `make(prior)` and summarise."""
    data = pma.simulate(make(value), steps, random_seed=0).isel(draw=0, drop=True)
    with pm.Model():
        process = make(pm.Uniform("a", 0.99 * value, 1.01 * value))
        pma.ProcessSimulator("y", process, sum_stat, observed=data)
        return best_time(lambda: pma.simulate_table(draws, cores=1, progressbar=False), 3)


def summary_rows() -> Iterator[Row]:
    for draws, steps in ((200_000, 500), (30_000, 5000)):
        yield Row(
            f"MA(2) with autocovariances, T = {steps:,}",
            "plain numba",
            table_time(lambda a: pma.MA([a, 0.6]), 0.8, pma.Autocovariances(2), draws, steps),
            best_time(lambda: plain.ma2_autocovariances(RNG, draws, steps, 0.8, 0.6), 3),
            6,
        )
        draws, score = draws // 3, pma.AuxiliaryScore("garch")
        ours = table_time(lambda a: pma.StochasticVolatility(0, a, 0.3), 0.9, score, draws, steps)
        peer = best_time(
            lambda: plain.volatility_garch_score(RNG, draws, steps, 0.9, 0.3, 0.1, 0.1, 0.8), 3
        )
        yield Row(f"Volatility with the GARCH score, T = {steps:,}", "plain numba", ours, peer, 6)
    own = table_time(lambda a: OwnVolatility(0, a, 0.3), 0.9, score, draws, steps)
    yield Row("The same, as a user's own process", "the built-in one", own, ours, 1 / 1.1)


def filter_rows() -> Iterator[Row]:
    process = pma.StochasticVolatility(0, 0.9, 0.3)
    for steps, particles in ((2000, 1024), (5000, 8192)):
        y = pma.simulate(process, steps, random_seed=0).values[0]
        yield Row(
            f"Particle filter, T = {steps:,}, {particles:,} particles",
            "plain numba",
            best_time(lambda: pma.particle_filter(process, y, particles, cores=1)),
            best_time(lambda: plain.volatility_filter(RNG, y, particles, 0.9, 0.3)),
            5,
        )


def process_rows() -> Iterator[Row]:
    draws, steps = 20_000, 1000
    angle = 2 * np.pi * np.arange(steps) / 12
    season = np.column_stack([np.sin(angle), np.cos(angle)])
    scale = -np.expm1(-0.1) * 0.09 / 0.4
    skewed, symmetric = plain.stable_constants(1.7, -1), plain.stable_constants(1.7, 0)

    def volatility(**options):
        return lambda a: pma.StochasticVolatility(0, a, 0.3, **options)

    cases = {
        "ARMA(2, 1)": (lambda a: pma.ARMA([a, -0.2], 0.4), plain.arma, [0.9, -0.2, 0.4]),
        "GARCH": (lambda a: pma.GARCH(0.1, 0.05, a), plain.garch, [0.1, 0.05, 0.9]),
        "INAR": (lambda a: pma.INAR(a / 1.8, 4), plain.inar, [0.5, 4]),
        "Negative binomial counts": (
            lambda a: pma.NegativeBinomialCounts(2, a, 0.1, 5, [0.5, 0.2], season),
            plain.negative_binomial,
            [2, 0.9, 0.1, 5, 0.5, 0.2, *season.ravel()],
        ),
        "Square-root volatility": (
            lambda a: pma.SquareRootVolatility(0.1, a, 0.3),
            plain.square_root,
            [scale, 4, np.exp(-0.1) / scale],
        ),
        "Student-t volatility": (volatility(nu=6), plain.student_volatility, [0.9, 0.3, 6]),
        "Volatility with leverage": (volatility(leverage=-0.6), plain.leverage, [0.9, -0.18, 0.24]),
        "Stable returns": (
            volatility(return_alpha=1.7),
            plain.stable_returns,
            [0.9, 0.3, *symmetric],
        ),
        "Stable shocks": (volatility(shock_alpha=1.7), plain.stable_shocks, [0.9, 0.3, *skewed]),
        "Jump volatility": (
            lambda a: pma.JumpStochasticVolatility(0, 1, 0.4, 0, a, 0.3, 1.7, 0.01, 0.7, 0.1, 0, 2),
            plain.jump_volatility,
            [0.9, 0.3, *skewed, 0.01, 0.7, 0.1, 2, 0.4],
        ),
    }
    for name, (make, step, constants) in cases.items():
        loop, constants = plain.mean_square(step), np.array(constants, dtype=float)
        ours = table_time(make, 0.9, pma.Moments(2), draws, steps)
        yield Row(
            name, "plain numba", ours, best_time(lambda: loop(RNG, draws, steps, constants), 3), 3
        )


def stable_rows() -> Iterator[Row]:
    draw = pm.compile([], pma.Stable.dist(1.5, 0.5, size=10**6))
    peer = best_time(lambda: stats.levy_stable.rvs(1.5, 0.5, size=10**6, random_state=RNG), 3)
    yield Row("A million stable draws", "SciPy", best_time(draw), peer, 5)


def auxiliary_rows() -> Iterator[Row]:
    draws, steps = 4000, 1000
    paths = pma.simulate(pma.StochasticVolatility(0, 0.9, 0.3), steps, 40, random_seed=1).values
    for name, options in (("garch", {}), ("tarch-t", {"o": 1, "dist": "t"})):
        ours = table_time(
            lambda a: pma.StochasticVolatility(0, a, 0.3), 0.9, pma.AuxiliaryMLE(name), draws, steps
        )
        peer = best_time(
            lambda: [arch_model(y, mean="Zero", **options).fit(disp="off") for y in paths], 2
        )
        yield Row(
            f"One {name} fit, T = {steps:,}",
            "a loop over arch",
            ours / draws,
            peer / len(paths),
            30,
        )


def rows() -> Iterator[Row]:
    for group in (summary_rows, filter_rows, process_rows, stable_rows, auxiliary_rows):
        yield from group()
