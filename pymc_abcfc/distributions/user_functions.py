"""Three ways to run a user's `function(rng, *parameters, size)` for a batch of parameters."""

import inspect
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from pymc_abcfc.distributions.base import SimulationError


@dataclass(frozen=True)
class UserFunction:
    """A simulator whose parameters have `ndims` axes and whose output has `shape`."""

    function: Callable[..., Any]
    ndims: tuple[int, ...]
    shape: tuple[int, ...]
    size: tuple[int, ...] | None
    vectorized: bool = False
    compiled: bool = False
    as_arrays: bool = False
    """Whether scalar parameters arrive as arrays with no axes, as `pm.Simulator` passes them."""

    def __call__(self, parameters: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """One data set for each row of the parameters."""
        # These are copies, so the function is free to change its arguments.
        own = [
            np.array(p, order="C").reshape(len(p), *p.shape[p.ndim - ndim :])
            for p, ndim in zip(parameters, self.ndims, strict=True)
        ]
        if not (self.vectorized or self.compiled):
            return self._in_turn(own, rng)
        try:
            return self._at_once(own, rng)
        except SimulationError:
            raise
        except Exception as error:
            raise _blame(error, self._first_to_fail(own, rng)) from error

    def _in_turn(self, parameters: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        batch = np.empty((len(parameters[0]), *self.shape))
        columns = [
            [p[row, ...] for row in range(len(p))] if self.as_arrays and p.ndim == 1 else p
            for p in parameters
        ]
        for row, arguments in enumerate(zip(*columns, strict=True)):
            try:
                data = self.function(rng, *arguments, self.size)
            except Exception as error:
                raise _blame(error, row) from error
            fits = getattr(data, "shape", None) == self.shape
            batch[row] = data if fits else _reshaped(data, self.shape)
        return batch

    def _at_once(self, parameters: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        count, size = len(parameters[0]), self.size or ()
        if self.vectorized:
            padded = [
                np.expand_dims(p, tuple(range(1, 2 + len(size) - p.ndim))) for p in parameters
            ]
            data = self.function(rng, *padded, (count, *size))
            return _reshaped(data, (count, *self.shape))
        batch = np.empty((count, int(np.prod(self.shape))))
        _numba_seeder()(rng.integers(2**32))
        batch[0] = _reshaped(
            self.function(rng, *(p[0] for p in parameters), self.size), self.shape
        ).ravel()
        _compiled_loop(self.function, len(parameters))(rng, self.size, batch, *parameters)
        return batch.reshape(count, *self.shape)

    def _first_to_fail(self, parameters: list[np.ndarray], rng: np.random.Generator) -> int | None:
        for row in range(len(parameters[0])):
            try:
                self._at_once([p[row : row + 1] for p in parameters], rng)
            except Exception:
                return row
        return None

    @contextmanager
    def seeded(self, rng: np.random.Generator) -> Iterator[None]:
        """Seed every other generator that the function may use, and restore them afterwards.

        Forked workers would otherwise all repeat the draws of their parent.
        """
        if self.compiled and not self.vectorized:
            yield
            return
        seen = _visible_values(self.function)
        own = [x.bit_generator for x in seen if isinstance(x, np.random.Generator)]
        legacy: list[Any] = [np.random, *(x for x in seen if isinstance(x, np.random.RandomState))]
        bits, python_state = [generator.state for generator in own], random.getstate()
        legacy_states = [x.get_state() for x in legacy]
        for generator in own:
            generator.state = type(generator)(rng.integers(2**63)).state
        for state in legacy:
            state.seed(rng.integers(2**32, size=4))
        random.seed(int(rng.integers(2**63)))
        if any(map(is_jitted, seen)):
            _numba_seeder()(rng.integers(2**32))
        try:
            yield
        finally:
            for generator, saved in zip(own, bits, strict=True):
                generator.state = saved
            for state, saved in zip(legacy, legacy_states, strict=True):
                state.set_state(saved)
            random.setstate(python_state)

    def definition(self) -> str:
        """Text that changes with the function's code and with the real numbers that it reads."""
        function = getattr(self.function, "py_func", self.function)
        try:
            source = inspect.getsource(function)
        except (OSError, TypeError):
            source = getattr(function, "__qualname__", type(function).__name__)
        constants = [x for x in _visible_values(function) if isinstance(x, float)]
        return f"{source}{constants}{self.shape}"


def _visible_values(function: Any) -> list[Any]:
    """The function, and the globals and closure variables that it names."""
    plain = getattr(function, "py_func", function)
    if not inspect.isfunction(plain):
        return [function]
    names = inspect.getclosurevars(plain)
    scope = {**names.globals, **names.nonlocals}
    return [function, *(scope[name] for name in sorted(scope))]


def _blame(error: Exception, row: int | None) -> SimulationError:
    return SimulationError(f"raised {type(error).__name__}: {error}", row)


def _reshaped(data: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = np.asarray(data, dtype=float)
    if array.shape == () and not np.isfinite(array):
        return np.full(shape, np.nan)
    if np.squeeze(array).shape != tuple(length for length in shape if length != 1):
        raise SimulationError(
            f"returned shape {array.shape} where {shape} is needed. Make it return data shaped "
            "like the observed data, as its last argument, `size`, says"
        )
    return array.reshape(shape)


def is_jitted(function: Any) -> bool:
    from numba.extending import is_jitted  # Slow to import, and of no use to a process.

    return is_jitted(function)


@cache
def _numba_seeder() -> Callable[[Any], None]:
    import numba

    return numba.njit(lambda seed: np.random.seed(seed))  # noqa: NPY002


@cache
def _compiled_loop(function: Callable[..., Any], count: int) -> Callable[..., None]:
    """A loop that fills each row of a batch after the first, without the GIL."""
    import numba

    names = [f"p{i}" for i in range(count)]
    source = f"""
def loop(rng, size, batch, {", ".join(names)}):
    for row in range(1, len(batch)):
        data = np.asarray(function(rng, {"".join(f"{name}[row], " for name in names)}size))
        batch[row] = data.ravel()
"""
    scope: dict[str, Any] = {"function": function, "np": np}
    exec(source, scope)
    return numba.njit(nogil=True)(scope["loop"])
