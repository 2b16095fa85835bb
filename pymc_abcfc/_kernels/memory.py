"""Room for arrays: whether a request fits, and where an array starts."""

import math

import numpy as np
import psutil

_CACHE_LINE = 64


def require_memory(size: float, purpose: str) -> None:
    """Raise unless `size` bytes fit in this machine's memory. `purpose` is a plural noun phrase."""
    total = psutil.virtual_memory().total
    if size > total:
        raise MemoryError(
            f"{purpose} would need {size / 2**30:,.1f} GiB, and this machine has "
            f"{total / 2**30:,.1f} GiB. Ask for fewer, or split the work."
        )


def aligned_zeros(shape: tuple[int, ...], dtype: type = np.float64) -> np.ndarray:
    """An array that starts on a cache line. A vector that straddles two costs twice as much."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)
