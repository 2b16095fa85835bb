"""A step method that is seeded and reset in the same way on every version of PyMC."""

from abc import abstractmethod
from typing import Any

import numpy as np
from pymc.step_methods.compound import BlockedStep, StepMethodState

# PyMC 5 tells tuning draws from the others by this statistic. PyMC 6 keeps track itself.
_REPORTS_TUNING = not hasattr(BlockedStep, "setup_chain")


class ChainStep(BlockedStep):
    """A subclass defines `begin_chain` and `advance`, and draws from `self.rng`."""

    _state_class = StepMethodState
    tune: bool

    def __init_subclass__(cls) -> None:
        if _REPORTS_TUNING:
            cls.stats_dtypes_shapes = {**cls.stats_dtypes_shapes, "tune": (bool, [])}

    def __init__(self, variables: list[Any]) -> None:
        self.vars = variables
        self.var_names = [variable.name for variable in variables]
        self.rng = np.random.default_rng()
        self.tune = True
        self._begun = False

    @abstractmethod
    def begin_chain(self) -> None:
        """Forget the previous chain. This runs in the process that samples the new one."""

    @abstractmethod
    def advance(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """The next values of the value variables, and the statistics of the step."""

    def set_rng(self, rng: Any) -> None:
        self.rng, self._begun = np.random.default_rng(rng), False

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        self.set_rng(rng)
        self.tune = tune > 0

    def step(
        self, point: dict[str, np.ndarray]
    ) -> tuple[dict[str, np.ndarray], list[dict[str, Any]]]:
        if not self._begun:
            self.begin_chain()
            self._begun = True
        values, stats = self.advance()
        return point | values, [stats | {"tune": self.tune} if _REPORTS_TUNING else stats]
