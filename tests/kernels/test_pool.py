from threading import get_ident

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from pymc_abcfc._kernels.pool import one_blas_thread, thread_map_if_slow


def blas_threads():
    return {x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas"}


def test_calls_that_overlap_leave_blas_as_it_was():
    with threadpool_limits(2, user_api="blas"):
        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == {2}


@pytest.mark.parametrize(("seconds", "handed_on"), [(-1, True), (1e9, False)])
def test_only_slow_tasks_go_to_threads_and_the_order_is_kept(seconds, handed_on):
    found = thread_map_if_slow(lambda k: (k, get_ident()), range(10), 2, seconds)
    assert [k for k, _ in found] == list(range(10))
    assert (found[-1][1] != get_ident()) == handed_on
