"""Processes as users write them."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import linalg, stats

import pymc_abcfc as pma


class Level(pma.Process):
    sigma: pma.Parameter = 1.0

    def initial(self):
        return {"x": 0}

    def transition(self, state, previous):
        return {"x": state["x"] + self.sigma * pm.Normal.dist()}

    def observation(self, state):
        return pm.Normal.dist(state["x"], 1)


def test_one_dist_is_one_shock():
    class Shared(pma.Process):
        def observation(self, state):
            e = pm.Normal.dist()
            return {"e": e, "twice": e + e, "other": pm.Normal.dist()}

    data = pma.simulate(Shared(), 5000, random_seed=0).isel(draw=0)
    np.testing.assert_array_equal(2 * data["e"], data["twice"])
    assert abs(np.corrcoef(data["e"], data["other"])[0, 1]) < 4 / np.sqrt(5000)


def test_one_seed_gives_the_same_paths_on_any_number_of_cores():
    one, two = (pma.simulate(Level(), 20, 1000, random_seed=3, cores=n) for n in (1, 2))
    np.testing.assert_array_equal(one, two)
    assert len(np.unique(one[:, 1])) > 990
    assert not np.array_equal(one, pma.simulate(Level(), 20, 1000, random_seed=4))


def test_a_state_that_starts_at_an_integer_may_become_real():
    y = pma.simulate(Level(0.1), 101, 4000, random_seed=0)[:, -1]
    assert stats.kstest(y, stats.norm(0, np.sqrt(2)).cdf).pvalue > 1e-3


def test_new_values_reuse_the_equations_and_new_code_does_not():
    assert Level(1).equations is Level(2.5).equations
    shift = 0

    class Shifted(Level):
        def observation(self, state):
            return state["x"] + shift

    first = pma.simulate(Shifted(), 1).item()
    shift = 7
    assert (first, pma.simulate(Shifted(), 1).item()) == (0, 7)


def test_priors_are_drawn_for_each_path():
    class Constant(pma.Process):
        a: pma.Parameter
        b: pma.Parameter

        def observation(self, state):
            return {"a": self.a, "b": self.b}

    a = pm.Uniform.dist(0, 1)
    data = pma.simulate(Constant(a, 2 * a), 2, 500, random_seed=0)
    np.testing.assert_allclose(data["b"][:, 1], 2 * data["a"][:, 0])
    assert stats.kstest(data["a"][:, 0], "uniform").pvalue > 1e-3


def test_a_covariate_reads_at_the_step_being_generated():
    class Echo(pma.Process):
        x: pma.Covariate

        def initial(self):
            return {"seen": self.x}

        def transition(self, state, previous):
            return {"seen": self.x}

        def observation(self, state):
            return pm.Normal.dist(state["seen"] + self.x, 1e-3)

    x = np.array([3.0, 1, 4, 1, 5])
    y = pma.simulate(Echo(x), 5, random_seed=0)[0].values
    np.testing.assert_allclose(y, 2 * x, atol=0.01)
    for data in (y, np.where([0, 0, 1, 0, 0], np.nan, y)):
        np.testing.assert_allclose(pma.particle_filter(Echo(x), data)["seen"], x)
    with pytest.raises(ValueError, match="5 rows"):
        pma.simulate(Echo(x), 6)


def test_euler_substeps_approach_the_exact_transition():
    drift, loadings = np.array([[-1.0, 0.5], [0, -0.5]]), np.array([[1.0, 0], [0.5, 0.7]])

    class Linear(pma.Process):
        def initial(self):
            return {"x": pt.ones(2)}

        def transition(self, state, previous):
            return {
                "x": pma.euler(state["x"], lambda x: drift @ x, lambda x: loadings, substeps=50)
            }

        def observation(self, state):
            return {"a": state["x"][0], "b": state["x"][1]}

    x = pma.simulate(Linear(), 2, 200_000, random_seed=0).isel(time=1).to_dataarray().values
    decay, settled = (
        linalg.expm(drift),
        linalg.solve_continuous_lyapunov(drift, -loadings @ loadings.T),
    )
    # Euler's bias at 50 steps is about 0.006, and the standard errors are 0.002.
    np.testing.assert_allclose(x.mean(axis=1), decay.sum(axis=1), atol=0.012)
    np.testing.assert_allclose(np.cov(x), settled - decay @ settled @ decay.T, atol=0.015)


def test_hostile_names_stay_text():
    name = 'x"); import os #\n%0 = '

    class Named(pma.Process):
        def initial(self):
            return {name: 2.0}

        def transition(self, state, previous):
            return state

        def observation(self, state):
            return {name: state[name]}

    assert pma.simulate(Named(), 2)[name].values.tolist() == [[2, 2]]


def test_a_prior_reached_by_closure_is_refused():
    with pm.Model():
        scale = pm.HalfNormal("scale")

    class Closed(Level):
        def observation(self, state):
            return pm.Normal.dist(0, scale)

    with pytest.raises(ValueError, match=r"`scale`.*pma.Parameter"):
        pma.simulate(Closed(), 5)


@pytest.mark.parametrize(
    ("method", "returned", "message"),
    [
        ("transition", {"z": 1.0}, "same entries"),
        ("transition", {"x": np.ones(2)}, "shape"),
        ("transition", 1.0, "must return a dict"),
        ("observation", np.ones(2), "dict of scalar series"),
        ("observation", None, "returned nothing"),
        ("initial", {"x": np.zeros(1000)}, "The limit is 256"),
    ],
)
def test_mistakes_are_named(method, returned, message):
    broken = type("Broken", (Level,), {method: lambda *_: returned})
    with pytest.raises((TypeError, ValueError), match=message):
        pma.simulate(broken(), 5)


def test_a_request_too_large_for_memory_is_refused():
    with pytest.raises(MemoryError, match="GiB"):
        pma.simulate(Level(), 10**6, 10**8)


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        (lambda _, state: pm.Normal.dist(0, 1 if state["x"] == 0 else 3), "pt.eq"),
        (lambda self, _: pm.Normal.dist(0, 1 if self.sigma != 1 else 3), "pt.eq"),
        (lambda _, state: state["x"] + np.random.default_rng().normal(), "np.random"),
        (lambda *_: pm.Normal.dist(pt.switch(~pm.Bernoulli.dist(0.5), 0, 1)), "1 - x"),
    ],
)
def test_python_that_would_silently_change_the_model_is_refused(observation, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pma.simulate(type("Broken", (Level,), {"observation": observation})(), 5)


def test_a_class_in_place_of_a_process_is_named():
    with pytest.raises(TypeError, match="Give an instance"):
        pma.simulate(Level, 5)
    with pytest.raises(TypeError, match="Give an instance"):
        pma.particle_filter(Level, [1.0, 2.0])
