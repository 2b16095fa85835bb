"""What a run may spend, and the progress bar that shows it."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn


class Budget:
    """Counts simulations against a limit, and against a deadline at the speed seen so far."""

    def __init__(self, simulations: float | None, seconds: float | None, default: float) -> None:
        for name, value in {"simulations": simulations, "seconds": seconds}.items():
            if value is not None and not 0 < value < math.inf:
                raise ValueError(f"`{name}` is {value}. Give a positive number.")
        self.simulations = simulations or (math.inf if seconds else default)
        self.seconds = seconds
        self.spent = 0
        self.status = ""
        self._started = time.perf_counter()
        self._timed = 0
        self._bar: Progress | None = None

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._started

    @property
    def remaining(self) -> float:
        left = self.simulations - self.spent
        if self.seconds is None or not self._timed:
            return left
        return min(left, max(self.seconds / self.elapsed - 1, 0) * self._timed)

    def spend(self, simulations: int) -> None:
        self.spent += simulations
        self._timed += simulations
        if self._bar is not None:
            used = max(self.spent / self.simulations, self.elapsed / (self.seconds or math.inf))
            self._show(self._bar, used, refresh=self.elapsed > self._shown + 0.1)

    @contextmanager
    def shown(self, progressbar: bool) -> Iterator[None]:
        if not progressbar:
            yield
            return
        text = TextColumn("{task.description}", markup=False)
        # A refresh thread would be unsafe when workers are forked.
        with Progress(
            BarColumn(20),
            TimeElapsedColumn(),
            text,
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
        ) as bar:
            bar.add_task("", total=1)
            self._bar, self._shown = bar, 0.0
            yield
            self._show(bar, 1, refresh=True)

    def _show(self, bar: Progress, used: float, refresh: bool) -> None:
        text = f"{self.spent:,} simulations{self.status}"
        bar.update(bar.task_ids[0], completed=used, description=text, refresh=refresh)
        if refresh:
            self._shown = self.elapsed


def check_counts(**counts: int) -> None:
    for name, count in counts.items():
        if not isinstance(count, Integral) or count < 1:
            raise ValueError(f"`{name}` is {count!r}. Give a whole number, 1 or more.")
