"""SMC whose proposals look at the noise, against exact posteriors."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import pymc_abcfc as pma
from pymc_abcfc.inference import sequential
from pymc_abcfc.inference.problem import read_problem
from tests.inference.known_answers import (
    QUIET,
    TOLERANCE_BIAS,
    assert_follows,
    draws_of,
    on_grid,
)

VALUES = np.random.default_rng(0).normal(1, 2, 60)
LEVELS, SCALES = np.linspace(-3, 3, 1201), np.linspace(0.5, 5, 901)


class Noise(pma.Process):
    level: pma.Parameter
    scale: pma.Parameter

    def observation(self, state):
        return pm.Normal.dist(self.level, self.scale)


def normal_model(sum_stat=None, link=lambda x: x, lowest=None):
    with pm.Model() as model:
        level, scale = pm.Normal("level", 0, 3), pm.HalfNormal("scale", 5)
        if lowest is not None:
            pm.Potential("bound", pt.switch(level > lowest, 0, -np.inf))
        process = Noise(link(level), scale)
        pma.ProcessSimulator("y", process, sum_stat or pma.Moments(2), observed=VALUES)
    return model


def exact_margins(link=lambda x: x, lowest=-np.inf):
    level, scale = np.meshgrid(LEVELS, SCALES, indexing="ij")
    squares = len(VALUES) * (VALUES.var() + (VALUES.mean() - link(level)) ** 2)
    density = np.exp(-squares / (2 * scale**2) - len(VALUES) * np.log(scale)) * (level > lowest)
    density *= stats.norm.pdf(level, 0, 3) * stats.norm.pdf(scale, 0, 5)
    return on_grid(LEVELS, density.sum(axis=1)), on_grid(SCALES, density.sum(axis=0))


def passes(idata):
    return idata.sample_stats["stage_passes"].to_numpy().tolist()


@pytest.mark.parametrize(
    ("sum_stat", "shape"),
    [(None, {}), ("auto", {}), (None, {"lowest": 1.2}), (None, {"link": lambda x: x**2})],
    ids=["sufficient", "learned", "cut by a potential", "two modes"],
)
def test_guided_draws_follow_the_exact_posterior(sum_stat, shape):
    with normal_model(sum_stat, **shape):
        idata = pma.sample_smc_abc(2000, **QUIET)
    assert passes(idata)[-2:] == [2, 2]
    for name, exact in zip(("level", "scale"), exact_margins(**shape), strict=True):
        assert_follows(idata, name, exact, TOLERANCE_BIAS)


def test_a_stated_tolerance_is_not_guided():
    with normal_model():
        assert set(passes(pma.sample_smc_abc(300, tolerance=0.3, **QUIET))) == {1}


def test_a_skewed_posterior_keeps_its_tail_and_both_passes_are_counted():
    values, scales = VALUES[:15], np.geomspace(0.3, 100, 3000)
    density = np.exp(-14 * np.log(scales) - 15 * values.var() / (2 * scales**2))
    density *= stats.norm.pdf(values.mean(), 0, np.sqrt(100 + scales**2 / 15))
    levels = np.array([0.05, 0.01])
    # The grid's cells widen with the scale.
    edges = on_grid(scales, scales * density * stats.halfcauchy.pdf(scales, 0, 5)).isf(levels)
    with pm.Model():
        process = Noise(pm.Normal("level", 0, 10), pm.HalfCauchy("scale", 5))
        pma.ProcessSimulator("y", process, pma.Moments(2), observed=values)
        fits = [pma.sample_smc_abc(**QUIET | {"random_seed": seed}) for seed in range(12)]
    for idata in fits:
        assert passes(idata)[-1] == 2
        assert idata.posterior.attrs["simulations"] == idata.sample_stats["stage_simulations"].sum()
    shares = np.array([(draws_of(x, "scale")[:, None] > edges).mean(axis=0) for x in fits])
    assert (abs(shares.mean(axis=0) - levels) < 4 * stats.sem(shares)).all()


class Chaos(pma.Process):
    """The least change of a parameter gives another path from the same noise."""

    level: pma.Parameter
    scale: pma.Parameter

    def observation(self, state):
        scrambled = pm.Uniform.dist() * (1e6 + 1e3 * self.level + 1e3 * self.scale) % 1
        return self.level + self.scale * (scrambled - 0.5)


def test_a_guide_that_would_not_pay_is_given_up():
    with pm.Model():
        process = Chaos(pm.Normal("level", 0, 3), pm.HalfNormal("scale", 10))
        pma.ProcessSimulator("y", process, pma.Moments(2), observed=VALUES)
        idata = pma.sample_smc_abc(**QUIET)
    assert passes(idata).count(2) == 1 and passes(idata)[-1] == 1


@settings(derandomize=True, deadline=None, max_examples=5)
@given(st.integers(0, 1000))
def test_a_rows_noise_owes_nothing_to_the_other_rows(seed):
    problem = read_problem(normal_model())
    position = problem.space.draw(40, np.random.default_rng(seed))
    changed = np.where(np.arange(40)[:, None] % 2, position, position[::-1])
    first, second = (
        problem.simulate(x, problem.space.parameters(x), np.random.default_rng(seed))
        for x in (position, changed)
    )
    assert problem.can_be_guided
    np.testing.assert_array_equal(first[1::2], second[1::2])


def test_rejection_loops_rule_a_guide_out():
    with pm.Model() as model:
        process = pma.INAR(pm.Uniform("rho"), pm.Uniform("lam", 0, 200))
        pma.ProcessSimulator("y", process, observed=np.arange(30) % 4)
    assert not read_problem(model).can_be_guided


@pytest.mark.filterwarnings("ignore:The run was interrupted")
@pytest.mark.parametrize("sum_stat", [None, "auto"])
def test_a_run_resumed_at_any_stage_equals_an_unbroken_one(tmp_path, monkeypatch, sum_stat):
    original = sequential.run_stage
    with normal_model(sum_stat):
        unbroken = pma.sample_smc_abc(400, **QUIET | {"cores": 2})
        for stop in range(2, len(passes(unbroken)) + 1):

            def until(run, stage, stop=stop):
                if stage.number == stop:
                    raise KeyboardInterrupt
                return original(run, stage)

            monkeypatch.setattr(sequential, "run_stage", until)
            resumed = pma.sample_smc_abc(400, checkpoint=tmp_path / "run.nc", **QUIET)
    assert passes(resumed)[-2:] == [2, 2]
    np.testing.assert_array_equal(draws_of(resumed, "level"), draws_of(unbroken, "level"))
