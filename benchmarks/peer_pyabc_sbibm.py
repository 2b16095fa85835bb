"""pyABC on an sbibm task: its last population that is complete within the budget."""

import contextlib
import itertools
import json
import logging
import sys

import numpy as np
import pyabc

from benchmarks.sbibm_tasks import TASKS

logging.getLogger("ABC").setLevel(logging.ERROR)
given, rng = json.load(sys.stdin), np.random.default_rng(0)
task, budget = TASKS[given["task"]], given["budget"]
names = [f"theta{i}" for i in range(task.parameters)]
law = ("norm", 0, task.width) if task.normal else ("uniform", -task.width, 2 * task.width)
calls = itertools.count(1)


class BudgetSpentError(Exception):
    """pyABC would finish the population in hand, however far past the budget that goes."""


def simulate(parameters: dict[str, float]) -> dict[str, np.ndarray]:
    if next(calls) > budget:
        raise BudgetSpentError
    return {"x": task.simulate(rng, np.array([[parameters[name] for name in names]]), None)[0]}


abc = pyabc.ABCSMC(
    simulate,
    pyabc.Distribution(**{name: pyabc.RV(*law) for name in names}),
    pyabc.AdaptivePNormDistance(p=2),
    population_size=100 if budget <= 10_000 else 500,
    eps=pyabc.QuantileEpsilon(alpha=0.3),
    sampler=pyabc.SingleCoreSampler(),
)
abc.new("sqlite://", {"x": np.array(given["observed"])})
with contextlib.suppress(BudgetSpentError):
    abc.run()
draws, weights = abc.history.get_distribution()
picks = rng.choice(len(weights), given["count"], p=weights / weights.sum())
print(json.dumps(draws[names].to_numpy()[picks].tolist()))
