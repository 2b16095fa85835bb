"""Threads for work that releases the GIL."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock
from time import perf_counter
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Result = TypeVar("Result")

_SLOW_IN_A_ROW = 3
_LIMITS_LOCK = Lock()
_limits: list[Any] = []


def count_cores(cores: int | None) -> int:
    """The number of workers to use: by default, every core that this process may run on."""
    if cores is None:
        return cpu_count()
    if cores < 1:
        raise ValueError(f"`cores` is {cores}. Give 1 or more, or None for all cores.")
    return cores


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS's threads spin for a while after each call, and so take cores from ours."""
    with _LIMITS_LOCK:
        _limits.append(_libraries().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        # Calls from several threads may end in any order. The last must undo the first limit.
        with _LIMITS_LOCK:
            _limits.pop().restore_original_limits()


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def thread_map(
    function: Callable[[Task], Result], tasks: Iterable[Task], cores: int | None
) -> list[Result]:
    """Apply `function` to each task on `cores` threads, and return the results in order."""
    tasks = list(tasks)
    workers = min(count_cores(cores), len(tasks))
    if workers <= 1:
        return [function(task) for task in tasks]
    # A pool that outlived the call would hang in a process that PyMC forks for its chains.
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(function, tasks))


def thread_map_if_slow(
    function: Callable[[Task], Result], tasks: Sequence[Task], cores: int | None, seconds: float
) -> list[Result]:
    """`thread_map`, once tasks take over `seconds`. Quicker ones would only fight for the GIL."""
    results: list[Result] = []
    slow = 0
    while slow < _SLOW_IN_A_ROW and len(results) < len(tasks):
        start = perf_counter()
        results.append(function(tasks[len(results)]))
        slow = slow + 1 if perf_counter() - start > seconds else 0
    return results + thread_map(function, tasks[len(results) :], cores)
