"""Refuse at once a request that can't fit in memory."""

import psutil


def require_memory(size: float, purpose: str) -> None:
    """Raise unless `size` bytes fit in this machine's memory. `purpose` is a plural noun phrase."""
    total = psutil.virtual_memory().total
    if size > total:
        raise MemoryError(
            f"{purpose} would need {size / 2**30:,.1f} GiB, and this machine has "
            f"{total / 2**30:,.1f} GiB. Ask for fewer, or split the work."
        )
