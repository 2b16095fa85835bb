"""What every benchmark shares: a row of the report, and a way to time on a noisy machine."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """Our cost beside a peer's for the same work. `target` is the least `peer / ours` wanted."""

    work: str
    against: str
    ours: float
    peer: float
    target: float
    unit: str = "s"


def best_time(run: Callable[[], object], repeats: int = 5) -> float:
    """The shortest of several runs, after one that compiles and is not counted."""
    run()
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    return min(seconds)
