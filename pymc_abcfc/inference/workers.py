"""Run blocks on threads, on processes or on a user's executor, with results in order."""

import multiprocessing
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial

import cloudpickle
from threadpoolctl import threadpool_limits

from pymc_abcfc._kernels.pool import count_cores, one_blas_thread
from pymc_abcfc.inference.blocks import Block, Outcome, simulate_block
from pymc_abcfc.inference.problem import Problem

Workers = Callable[[Sequence[Block]], Iterator[Outcome]]

# A forked worker starts at once and needs no pickle of the simulator. Elsewhere forking is unsafe.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"

_installed: list[Problem] = []


@contextmanager
def open_workers(
    problem: Problem, cores: int | None, executor: Executor | None
) -> Iterator[Workers]:
    count = count_cores(cores)
    with ExitStack() as stack:
        stack.enter_context(one_blas_thread())
        if executor is not None:
            yield partial(_map_pickled, executor, cloudpickle.dumps(problem))
        elif count == 1:
            yield partial(map, partial(simulate_block, problem))
        elif problem.releases_gil:
            threads = ThreadPoolExecutor(count)
            stack.callback(threads.shutdown, cancel_futures=True)
            yield partial(threads.map, partial(simulate_block, problem))
        else:
            shipped = problem if START_METHOD == "fork" else cloudpickle.dumps(problem)
            context = multiprocessing.get_context(START_METHOD)
            processes = ProcessPoolExecutor(count, context, _install, (shipped,))
            stack.callback(processes.shutdown, cancel_futures=True)
            yield partial(_map_pickled, processes, None)


def _map_pickled(
    executor: Executor, problem: bytes | None, blocks: Sequence[Block]
) -> Iterator[Outcome]:
    return executor.map(partial(_run_pickled, problem), [cloudpickle.dumps(x) for x in blocks])


def _run_pickled(problem: bytes | None, block: bytes) -> Outcome:
    return simulate_block(
        _installed[-1] if problem is None else _load(problem), cloudpickle.loads(block)
    )


@lru_cache(maxsize=2)
def _load(problem: bytes) -> Problem:
    return cloudpickle.loads(problem)


def _install(problem: Problem | bytes) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # On Ctrl-C, end quietly and at once.
    threadpool_limits(1, user_api="blas")
    _installed.append(_load(problem) if isinstance(problem, bytes) else problem)
