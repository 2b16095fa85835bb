"""PyMC's many forms of `random_seed`, as one."""

from collections.abc import Sequence

import numpy as np

RandomSeed = int | Sequence[int] | np.random.SeedSequence | np.random.Generator | None


def seed_sequence(random_seed: RandomSeed) -> np.random.SeedSequence:
    """A root from which independent streams can be spawned. A `Generator` is advanced."""
    return np.random.SeedSequence(np.random.default_rng(random_seed).integers(2**32, size=4))
