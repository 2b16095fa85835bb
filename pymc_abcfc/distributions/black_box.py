"""A user's function followed by its summaries, for `pm.Simulator` and for our `Simulator`."""

import zlib
from collections.abc import Sequence

import numpy as np

from pymc_abcfc.distributions.base import SimulationError, SummarySimulator
from pymc_abcfc.distributions.data_summaries import DataSummaries
from pymc_abcfc.distributions.user_functions import UserFunction

_VALUES_AT_ONCE = 2**18


class BlackBox(SummarySimulator):
    def __init__(self, function: UserFunction, summaries: DataSummaries, data: np.ndarray) -> None:
        self.function = function
        self.summaries = summaries
        self.dtype = data.dtype
        self.gaps = np.isnan(data)
        self.observed = summaries.observed.ravel()
        self.names = summaries.names
        self.compares_values, self.learns = summaries.are_values, summaries.learns
        self.releases_gil = function.compiled and not function.vectorized and not summaries.loops
        self.batched = function.compiled or function.vectorized

    @property
    def shape(self) -> tuple[int, ...]:
        return self.summaries.observed.shape

    def __call__(self, parameters: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        result = np.empty((len(parameters[0]), len(self.observed)))
        step = max(1, _VALUES_AT_ONCE // self.gaps.size)
        with self.function.seeded(rng), np.errstate(all="ignore"):
            for start in range(0, len(result), step):
                try:
                    batch = self.function([p[start : start + step] for p in parameters], rng)
                except SimulationError as error:
                    error.row = None if error.row is None else start + error.row
                    raise
                result[start : start + step] = self.summarise(batch)
        return result

    def fingerprint(self, parameters: Sequence[np.ndarray]) -> np.ndarray:
        probe = 1 + np.random.default_rng(0).random((1, *self.gaps.shape))
        definition = zlib.crc32(self.function.definition().encode())
        return np.append(self.summarise(probe), definition)

    def summarise(self, batch: np.ndarray) -> np.ndarray:
        """Rows of summaries for stacked data sets, with NaN for those that are not finite."""
        finite = np.isfinite(batch.reshape(len(batch), -1)).all(axis=1)
        summaries = np.full((len(batch), len(self.observed)), np.nan)
        if finite.any():
            valid = (batch if finite.all() else batch[finite]).astype(self.dtype, copy=False)
            if self.gaps.any():
                valid = np.where(self.gaps, np.nan, valid)
            summaries[finite] = self.summaries.of_batch(valid).reshape(len(valid), -1)
        return summaries
