"""Independent random streams, side by side in the lanes.

The generator is xoshiro128++, which needs no 64-bit multiplication (AVX2 has none). A normal is a
long chain of dependent instructions, so normals are made ahead, many side by side, in a stock.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from pymc_abcfc._kernels import maths
from pymc_abcfc._kernels.lanes import (
    F32,
    F64,
    I32,
    LANES,
    Array,
    Cell,
    Value,
    call_apart,
    loop,
    shuffle,
    when,
)
from pymc_abcfc._kernels.memory import aligned_zeros

_PAIRS, _STOCK = 32, 512
# The state holds the normals' streams, the uniforms' streams, the stock, and how much is left.
_UNIFORMS_AT = 4 * _PAIRS
_STOCK_AT = _UNIFORMS_AT + 4 * LANES
_LEFT_AT = _STOCK_AT + _STOCK
STATE_SIZE = _LEFT_AT + LANES


def seed_streams(rng: np.random.Generator | None, *shape: int) -> np.ndarray:
    """Starting points drawn at random from a period of 2^128, so that streams never meet."""
    state = aligned_zeros((*shape, STATE_SIZE), np.int32)
    words = state[..., :_STOCK_AT]
    words[...] = 1 if rng is None else rng.integers(-(2**31), 2**31, words.shape, dtype=np.int32)
    return state


def _rotate(x: Value, bits: int) -> Value:
    return (x << bits) | (x >> (32 - bits))


def _bits(state: Array, width: int) -> Value:
    """32 random bits from each of `width` streams."""
    a, b, c, d = (state.load(word * width, width) for word in range(4))
    result = _rotate(a + d, 7) + a
    c, d = c ^ a, d ^ b
    for word, value in enumerate((a ^ d, b ^ c, c ^ (b << 9), _rotate(d, 11))):
        state[word * width] = value
    return result


def _cos_of_root(square: np.ndarray) -> np.ndarray:
    return np.cos(np.sqrt(square))


def _restock(state: Array) -> None:
    """The Box-Muller transform, in three short loops whose rounds the CPU can overlap."""
    stock = state + _STOCK_AT
    with loop(_STOCK, _PAIRS) as i:
        stock[i] = _bits(state, _PAIRS)
    with loop(_STOCK, 2 * _PAIRS) as i:
        u, v = stock.load(i, _PAIRS), stock.load(i + _PAIRS, _PAIRS)
        # The angle needs 24 bits. Its other 8 refine the radius where the far tail is decided.
        fine = (v & 255).to(F32) * 2.0**-39 + 2.0**-40
        uniform = (u >> 1).to(F32) * (2.0**-31 * (1 - 2.0**-23)) + fine
        stock[i] = (maths.log_of_normal(uniform) * -2).view(I32)
    with loop(_STOCK, 2 * _PAIRS) as i:
        radius, v = maths.sqrt(stock.load(i, _PAIRS).view(F32)), stock.load(i + _PAIRS, _PAIRS)
        half_angle = ((v & -256) | 128).to(F32) * (math.pi * 2.0**-32)
        square = half_angle * half_angle
        sin = half_angle * maths.polynomial(square, maths.fit(maths.sin_ratio, 0, 2.5, 5))
        cos = maths.polynomial(square, maths.fit(_cos_of_root, 0, 2.5, 5))
        twice = (radius + radius) * sin
        stock[i], stock[i + _PAIRS] = (twice * cos).view(I32), (radius - twice * sin).view(I32)


class Streams:
    """If `mirrored`, every second lane's normal is the negative of its neighbour's."""

    def __init__(self, state: Array, mirrored: bool = False) -> None:
        self._mirrored = mirrored
        self._state, self.left = state, Cell(state[_LEFT_AT], I32, None)
        self.in_step = True
        """Whether each draw takes the same random numbers, whatever the parameters are."""

    def uniform(self) -> Value:
        """On (0, 1) in steps of 2^-32, never at either end."""
        return _bits(self._state + _UNIFORMS_AT, LANES).to(F64) * 2.0**-32 + (0.5 + 2.0**-33)

    def normal(self) -> Value:
        """Standard normals, in single precision, that reach 7.4 standard deviations."""
        with when(self.left.value.equals(0), rarely=True):
            call_apart(_restock, self._state)
            self.left.value = _STOCK
        width = LANES // 2 if self._mirrored else LANES
        self.left.value -= width
        draws = (self._state + _STOCK_AT).load(self.left.value, width).view(F32)
        if self._mirrored:
            draws = shuffle(draws, -draws, [k + side for k in range(width) for side in (0, width)])
        return draws.to(F64)


@contextmanager
def open_streams(state: Array, *, mirrored: bool = False) -> Iterator[Streams]:
    """Draw from the streams whose state is at `state`, and leave it advanced."""
    streams = Streams(state, mirrored)
    yield streams
    state[_LEFT_AT] = streams.left.value
