"""PyMC's many forms of `random_seed`, as one."""

from collections.abc import Sequence

import numpy as np

RandomSeed = int | Sequence[int] | np.random.SeedSequence | np.random.Generator | None


def seed_sequence(random_seed: RandomSeed) -> np.random.SeedSequence:
    """A root from which independent streams can be spawned. A `Generator` is advanced."""
    return np.random.SeedSequence(np.random.default_rng(random_seed).integers(2**32, size=4))


def substream(seed: np.random.SeedSequence, *key: int) -> np.random.SeedSequence:
    """The stream with this key, whatever other streams are or are not asked for."""
    return np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, *map(int, key)))
