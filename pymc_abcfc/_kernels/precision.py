"""Where less than double precision is enough."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pytensor.compile.ops import ViewOp

IS_ROUGH: ContextVar[bool] = ContextVar("is_rough", default=False)


class Single(ViewOp):
    """Rounds to single precision, in which arithmetic stays until it meets a double."""


single = Single()


@contextmanager
def roughly(applies: bool = True) -> Iterator[None]:
    """Trace a graph's exponentials to eight digits, which is more than random numbers have."""
    outer = IS_ROUGH.set(applies)
    try:
        yield
    finally:
        IS_ROUGH.reset(outer)
