"""Our Ops under PyTensor's numba backend, which PyMC 6 and nutpie use."""

import warnings
from functools import cache
from typing import Any


@cache
def allow_python_op(op_type: type) -> None:
    """Call the Op through Python without the usual warning: its work is compiled already."""
    from pytensor.link.numba.dispatch.basic import generate_fallback_impl, numba_funcify

    @numba_funcify.register(op_type)
    def through_python(op: Any, node: Any, **_: Any) -> Any:
        with warnings.catch_warnings(action="ignore"):
            return generate_fallback_impl(op, node)
