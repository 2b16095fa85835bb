"""What a summary is, before and after it has seen the observed data."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from pytensor.graph.basic import Variable

from pymc_abcfc._kernels.scan import Carry
from pymc_abcfc.series import Series


@dataclass(frozen=True)
class FoldGraph:
    """Running totals. `result` is a vector, computed from the carries after the last step."""

    constants: Sequence[Variable]
    carries: Sequence[Carry]
    result: Variable


class Fold(Hashable, Protocol):
    """A one-pass computation, which is fused into the simulation so that no path is stored.

    Equal folds share compiled code, so whatever depends on the data belongs in `constants`.
    """

    def graph(self, values: Sequence[Variable], seen: Variable) -> FoldGraph:
        """One step, given the columns' values and the number of steps that came before."""


@dataclass(frozen=True)
class Statistic:
    """A summary made ready for one observed data set.

    It sees only the steps at which all its `columns` were observed. `finish` maps the fold's
    results (draws, m), or with no fold the paths (draws, steps, columns), to (draws, names).
    """

    names: Sequence[str]
    columns: tuple[int, ...]
    finish: Callable[[np.ndarray], np.ndarray]
    fold: Fold | None = None
    constants: Sequence[Any] = ()
    holds_gil: bool = False


class Summary(ABC):
    """A statistic of a series. Call it on data to see its value."""

    @abstractmethod
    def bind(self, data: Series) -> list[Statistic]:
        """Prepare for data sets like `data`, the observed one."""

    def __call__(self, data: Any) -> np.ndarray:
        from pymc_abcfc.summaries.binding import summarise  # That module builds on this one.

        return summarise(self, data)


def find_columns(data: Series, series: str | Sequence[str] | None, reader: str) -> tuple[int, ...]:
    """Where the named series are in the data. None stands for all of them."""
    if series is None:
        return tuple(range(data.values.shape[1]))
    wanted, names = [series] if isinstance(series, str) else series, data.names or ()
    if missing := [name for name in wanted if name not in names]:
        raise ValueError(
            f"{reader} reads the series {missing}, but the process and its data have "
            f"{list(names) or 'one unnamed series'} in common. Add the column, or set `series=`."
        )
    return tuple(names.index(name) for name in wanted)


def complete_rows(data: Series, columns: Sequence[int]) -> np.ndarray:
    """The columns at the steps where none of them has a gap."""
    values = data.values[:, columns]
    return values[~np.isnan(values).any(axis=1)]


def as_users_see(values: np.ndarray, names: Sequence[str] | None) -> Any:
    """(steps, columns) as a vector for one series, and as a dict of vectors for named ones."""
    if values.shape[1] == 1:
        return values[:, 0]
    return values if names is None else dict(zip(names, values.T, strict=True))


def label(data: Series, column: int, name: str) -> str:
    if data.values.shape[1] == 1:
        return name
    return f"{data.names[column] if data.names else column}: {name}"
