"""Compiled graphs against PyTensor's own evaluation."""

import cloudpickle
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode
from scipy.special import log_ndtr

from pymc_abcfc._kernels import kernel, machine_code
from pymc_abcfc._kernels.kernel import SlowPathWarning
from pymc_abcfc._kernels.scan import Carry, Scan

a, i = pt.dscalar(), pt.lscalar()
v, m = pt.tensor(shape=(3,)), pt.tensor(shape=(3, 3))
rng = np.random.default_rng(0)
VALUES = [rng.uniform(0.1, 0.9, 21), rng.integers(3, size=21), *rng.normal(size=(1, 21, 3))]
VALUES.append(rng.normal(size=(21, 3, 3)))
covariance = m @ m.T + pt.eye(3)

GRAPHS = {
    "products": lambda: [m @ v, v @ m, m @ m, v @ v, pt.outer(v, v), pt.linalg.kron(m, m)],
    "solves": lambda: [pt.linalg.solve(m, v), pt.linalg.inv(m), pt.linalg.cholesky(covariance)],
    "moves": lambda: [pt.roll(v, 1), pt.concatenate([[a], v[:-1]]), pt.diag(v), m.T.ravel()],
    "updates": lambda: [v[1:].set(a), m[[0, 0], [1, 1]].inc(a), v[i].set(a), v[::-1].cumsum()],
    "indices": lambda: [v[i], m[i], m[i, 2 - i], v[i - 3], pt.as_tensor([4.0, 5.0, 6.0])[i]],
    "reductions": lambda: [m.sum(0), m.max(1), v.min(), v.prod(), v.mean(), (v > 0).any()],
    "weights": lambda: [pt.special.softmax(v), pt.logsumexp(v), pt.logaddexp(a, v)],
    "logic": lambda: [pt.switch((a > 0.5) & ~(v < 0), v, a), (a > 0.5) + 1, (9 * a).astype(int)],
    "powers": lambda: [a**-1.5, v**3, a**v, v / (2 * pt.sqrt(a)), pt.log(pt.exp(v))],
    "ranges": lambda: [(a ** pt.arange(i + 2)).sum(), pt.logsumexp(a * pt.arange(1, 3 * i + 2))],
    "densities": lambda: [
        pm.logp(pm.StudentT.dist(3 + a, sigma=a), v),
        pm.logp(pm.Binomial.dist(i + 1, a), 2),
        pm.logp(pm.NegativeBinomial.dist(mu=a, alpha=2), i),
        pm.logp(pm.Categorical.dist(pt.special.softmax(v)), i),
        pm.logp(pm.NormalMixture.dist([a, 1 - a], v[:2], 1), a),
        pm.logp(pm.MvNormal.dist(v, covariance), m[0]),
        pm.logcdf(pm.Poisson.dist(a), i),
    ],
}


def assert_matches_pytensor(outputs):
    ours = Scan(parameters=[a, i, v, m], results=outputs)(21, parameters=VALUES).results
    theirs = pytensor.function(
        [a, i, v, m], outputs, mode=Mode("py", None), on_unused_input="ignore"
    )
    for lane in range(21):
        for got, expected in zip(ours, theirs(*(x[lane] for x in VALUES)), strict=True):
            np.testing.assert_allclose(got[lane], expected, rtol=1e-7, atol=1e-12)


@pytest.mark.filterwarnings("error::pymc_abcfc._kernels.kernel.SlowPathWarning")
@pytest.mark.parametrize("name", GRAPHS)
def test_compiled(name):
    assert_matches_pytensor(GRAPHS[name]())


def test_normal_log_cdf_far_into_the_tails():
    x = np.linspace(-40, 8, 97)
    scan = Scan(parameters=[a], results=[pm.logcdf(pm.Normal.dist(), a)])
    np.testing.assert_allclose(scan(97, parameters=[x]).results[0], log_ndtr(x), rtol=1e-11)


def test_an_operation_without_compiled_form_is_named_and_right():
    with pytest.warns(SlowPathWarning, match="Erfinv.*Sort"):
        assert_matches_pytensor([pt.erfinv(a) + 1, pt.sort(v) * a])


def recursion():
    total, x, y = pt.dscalars(3)
    carry = Carry(total, x, a * total + x * y)
    return Scan(
        parameters=[a], sequences=[x], paths=[y], carries=[carry], outputs=[total], results=[total]
    )


@pytest.mark.parametrize("lanes", [1, 16, 35])
def test_recursion_after_pickling(lanes):
    decay, x, y = rng.random(lanes), rng.random(7), rng.random((lanes, 7))
    scan = cloudpickle.loads(cloudpickle.dumps(recursion()))
    run = scan(lanes, 7, parameters=[decay], sequences=[x], paths=[y])
    total = np.full(lanes, x[0])
    for t in range(7):
        np.testing.assert_allclose(run.outputs[0][:, t], total)
        total = decay * total + x[t] * y[:, t]
    np.testing.assert_allclose(run.results[0], total)


def test_disk_cache_is_private_reused_and_rebuilt_when_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("PYMC_ABCFC_CACHE", str(tmp_path / "cache"))
    compiled, original = [], machine_code._compile
    monkeypatch.setattr(machine_code, "_compile", lambda *x: compiled.append(1) or original(*x))
    # Without the cache in memory, each call is like the first in a new process.
    engines, load = [], machine_code._engine.__wrapped__
    monkeypatch.setattr(machine_code, "_engine", lambda x: engines.append(load(x)) or engines[-1])
    scan = Scan(parameters=[a], results=[a + 12.5])

    def run_as_a_new_process():
        kernel._function.cache_clear()
        assert scan(1, parameters=[1.0]).results[0] == 13.5
        return len(compiled)

    assert [run_as_a_new_process(), run_as_a_new_process()] == [1, 1]
    (entry,) = (tmp_path / "cache").iterdir()
    assert entry.stat().st_mode & 0o077 == entry.parent.stat().st_mode & 0o077 == 0
    entry.write_bytes(entry.read_bytes()[:-40])
    assert [run_as_a_new_process(), run_as_a_new_process()] == [2, 2]
    monkeypatch.setenv("PYMC_ABCFC_CACHE", str(entry / "cannot be made"))
    assert run_as_a_new_process() == 3


@pytest.mark.parametrize("size", [1, 300])
def test_each_lane_gets_its_row_of_results(size):
    scan = Scan(parameters=[a], results=[a * np.arange(1.0, size + 1)])
    (found,) = scan(21, parameters=VALUES[:1]).results
    np.testing.assert_allclose(found, np.outer(VALUES[0], np.arange(1.0, size + 1)))


def test_roots_that_pair_off_keep_their_values_and_their_failures():
    root = 2 * pt.sqrt(a)
    z = 3 / root
    graphs = [z * z, (z * z - 1) / root, (z * z / root - 1 / root) / root, -z * a, z + z * z]
    values = np.array([0.3, 7.0, 1e-40, -1.0])
    with np.errstate(invalid="ignore"):
        r = 2 * np.sqrt(values)
    expected = [9 / r**2, (9 / r**2 - 1) / r, (9 / r**3 - 1 / r) / r, -3 / r * values]
    found = Scan(parameters=[a], results=graphs)(4, parameters=[values]).results
    np.testing.assert_allclose(found, [*expected, 3 / r + 9 / r**2], rtol=1e-13)


def test_a_rough_exponential_has_eight_digits():
    values = np.linspace(-700, 700, 100_001)
    scan = Scan(paths=[a], outputs=[pt.exp(a)], rough=True)
    (found,) = scan(1, len(values), paths=[values]).outputs
    np.testing.assert_allclose(found[0], np.exp(values), rtol=1e-8)
