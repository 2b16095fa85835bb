"""Independent random streams, side by side in the lanes.

The generator is xoshiro128++, which needs no 64-bit multiplication (AVX2 has none). There is one
stream for every two lanes, since the Box-Muller transform makes normals in pairs.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from pymc_abcfc._kernels import maths
from pymc_abcfc._kernels.lanes import F32, F64, I32, LANES, Array, Cell, Value, shuffle

_STREAMS = LANES // 2
STATE_SIZE = 4 * _STREAMS


def seed_streams(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Starting points drawn at random from a period of 2^128, so that streams never meet."""
    return rng.integers(-(2**31), 2**31, (*shape, STATE_SIZE), dtype=np.int32)


def _rotate(x: Value, bits: int) -> Value:
    return (x << bits) | (x >> (32 - bits))


def _join(first: Value, second: Value) -> Value:
    return shuffle(first, second, range(LANES))


def _cos_of_root(square: np.ndarray) -> np.ndarray:
    return np.cos(np.sqrt(square))


class Streams:
    def __init__(self, words: list[Value]) -> None:
        self.words = [Cell(word, I32, _STREAMS) for word in words]

    def _bits(self) -> Value:
        a, b, c, d = (word.value for word in self.words)
        result = _rotate(a + d, 7) + a
        c, d = c ^ a, d ^ b
        for word, value in zip(
            self.words, (a ^ d, b ^ c, c ^ (b << 9), _rotate(d, 11)), strict=True
        ):
            word.value = value
        return result

    def uniform(self) -> Value:
        """On (0, 1) in steps of 2^-32, never at either end."""
        return _join(self._bits(), self._bits()).to(F64) * 2.0**-32 + (0.5 + 2.0**-33)

    def normal(self) -> Value:
        """Standard normals, in single precision, that reach 7.4 standard deviations."""
        u, v = self._bits(), self._bits()
        # The angle needs 24 bits. Its other 8 refine the radius where the far tail is decided.
        fine = (v & 255).to(F32) * 2.0**-39 + 2.0**-40
        uniform = (u >> 1).to(F32) * (2.0**-31 * (1 - 2.0**-23)) + fine
        radius = maths.sqrt(maths.log_of_normal(uniform) * -2)
        half_angle = ((v & -256) | 128).to(F32) * (math.pi * 2.0**-32)
        square = half_angle * half_angle
        sin = half_angle * maths.polynomial(square, maths.fit(maths.sin_ratio, 0, 2.5, 5))
        cos = maths.polynomial(square, maths.fit(_cos_of_root, 0, 2.5, 5))
        twice = (radius + radius) * sin
        return _join(twice * cos, radius - twice * sin).to(F64)


@contextmanager
def open_streams(state: Array) -> Iterator[Streams]:
    """Draw from the streams whose state is at `state`, and leave it advanced."""
    streams = Streams([state.load(word * _STREAMS, _STREAMS) for word in range(4)])
    yield streams
    for index, word in enumerate(streams.words):
        state[index * _STREAMS] = word.value
