"""A step that is split into phases, against a plain loop."""

import numpy as np
import pytensor.tensor as pt
import pytest

from pymc_abcfc._kernels.phases import find_phases, handover
from pymc_abcfc._kernels.scan import Carry, Scan

rate, time, own, level, lag, total, early = pt.dscalars(7)


def graphs(mark):
    y = mark(rate * level + own)
    is_high = pt.stack([level > 0, time > 3])
    z = mark(pt.tanh(y) + lag + (y * is_high).sum())
    carries = [
        Carry(total, pt.zeros(()), 0.9 * total + z * level),
        Carry(lag, pt.ones(()), y),
        Carry(level, rate, rate * level + own),
        Carry(early, pt.zeros(()), early + z, only_if=time < 2),
    ]
    return carries, [z, level, total]


def plain_loop(rate, path):
    level, lag, total, early, rows = rate, 1, 0, 0, []
    for t, own in enumerate(path):
        y = rate * level + own
        z = np.tanh(y) + lag + y * (int(level > 0) + (t > 3))
        rows.append([z, level, total])
        total, lag, level, early = 0.9 * total + z * level, y, y, early + z * (t < 2)
    return np.transpose(rows), [total, lag, early]


def test_each_carry_runs_as_early_as_it_can():
    carries, outputs = graphs(handover)
    phases = find_phases({x.variable: x.graphs for x in carries}, outputs, [rate])
    assert [phases.of[x] for x in (level, lag, total, early)] == [0, 1, 2, 2]


@pytest.mark.parametrize("mark", [handover, pt.as_tensor], ids=["split", "whole"])
def test_any_length_gives_the_plain_loops_values(mark):
    carries, outputs = graphs(mark)
    inputs = {"parameters": [rate], "sequences": [time], "paths": [own]}
    scan = Scan(**inputs, carries=carries, outputs=outputs, results=[total, lag, early])
    rng = np.random.default_rng(0)
    for steps in (1, 2, 31, 32, 33, 64, 101):
        rates, paths = rng.uniform(-1, 1, 19), rng.normal(size=(19, steps))
        found = scan(19, steps, parameters=[rates], sequences=[np.arange(steps)], paths=[paths])
        for lane in range(19):
            each_step, at_end = plain_loop(rates[lane], paths[lane])
            np.testing.assert_allclose([x[lane] for x in found.outputs], each_step, atol=1e-10)
            np.testing.assert_allclose([x[lane] for x in found.results], at_end, atol=1e-10)


def test_a_range_of_changing_length_keeps_the_step_whole():
    terms = pt.arange(time.astype("int64") + 1) * handover(own)
    carries = [Carry(total, pt.zeros(()), total + terms.sum())]
    scan = Scan(sequences=[time], paths=[own], carries=carries, results=[total])
    (found,) = scan(1, 40, sequences=[np.arange(40)], paths=[np.full((1, 40), 2.0)]).results
    assert found[0] == sum(t * (t + 1) for t in range(40))
