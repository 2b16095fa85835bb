"""What every simulator distribution shares, and what it offers to the samplers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from inspect import Parameter, signature
from typing import Any, NoReturn, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from pymc_abcfc._bridge.simulators import register_logp, register_support_point
from pymc_abcfc.summaries.bank import is_learned

Distance = str | Callable[..., Any] | None
DISTANCES = ("euclidean", "mahalanobis", "wasserstein", "gaussian", "laplace")


class SummarySimulator(ABC):
    """Simulates the summaries of one observed variable, for many parameter values at once."""

    observed: np.ndarray
    """The summaries of the data, of shape (d,)."""
    names: Sequence[str]
    releases_gil: bool = True
    """Whether threads can run it side by side. If not, processes do."""
    batched: bool = True
    """Whether a large batch costs less for each simulation than a small one."""
    steps: int = 1
    """The steps of a compiled simulation, by which its work is shared out."""
    repeats_noise: bool = False
    """Whether one seed gives each row of a batch the same noise, whatever the parameters are."""
    compares_values: bool = False
    """Whether the summaries are the data themselves."""
    learns: bool = False
    """Whether they are statistics from which the sampler is to learn the summaries."""

    @abstractmethod
    def __call__(self, parameters: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """Summaries of shape (n, d), with NaN in the rows of failed simulations.

        `parameters` has one array for each of the Op's `dist_params`, with an extra leading axis
        of length n. The arrays may be read-only views.
        """

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape in which `epsilon` and a user's distance see the summaries."""
        return self.observed.shape

    def fingerprint(self, parameters: Sequence[np.ndarray]) -> np.ndarray:
        """Numbers that change when the simulator or the definition of its summaries does."""
        return self(parameters, np.random.default_rng(0)).ravel()


class SimulationError(RuntimeError):
    """A simulator raised an exception, for the parameters in `row` of its batch if known."""

    def __init__(self, message: str, row: int | None = None) -> None:
        super().__init__(message)
        self.row = row


class SimulatorOp(RandomVariable):
    """A random variable that can be drawn from but has no density.

    A subclass defines `rng_fn` and `summary_simulator`, and is instantiated with `create`.
    """

    dtype = "float64"
    sum_stat: Any
    distance: Distance
    epsilon: Any

    @classmethod
    def create(cls, *, sum_stat: Any, distance: Distance, epsilon: Any, **attributes: Any) -> Self:
        """An Op with these attributes, which must include `name` and `signature`."""
        _check_comparison(sum_stat, distance, epsilon)
        attributes |= {"sum_stat": sum_stat, "distance": distance, "epsilon": epsilon}
        # PyTensor rebuilds and compares Ops by their class, so each variable needs its own.
        members = {k: staticmethod(v) if callable(v) else v for k, v in attributes.items()}
        return type(cls.__name__, (cls,), members)()

    def summary_simulator(self, model: pm.Model, variable: TensorVariable) -> SummarySimulator:
        """The simulator of summaries for the data that `variable` now has in `model`."""
        raise NotImplementedError


def is_log_kernel(distance: Distance) -> bool:
    """Whether `distance` has PyMC's form, `(epsilon, observed, simulated) -> log kernel`."""
    if not callable(distance):
        return False
    positional = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
    arguments = signature(distance).parameters.values()
    return sum(a.kind in positional and a.default is a.empty for a in arguments) == 3


def _check_comparison(sum_stat: Any, distance: Distance, epsilon: Any) -> None:
    if is_learned(sum_stat) and not (distance is None and epsilon is None):
        raise ValueError(
            "Learned summaries change as the sampler runs and bring their own distance, so "
            "`distance` and `epsilon` would have no fixed meaning. Leave them out, or name the "
            "summaries, as in `sum_stat=pma.Autocovariances(2)`."
        )
    if not (distance is None or callable(distance) or distance in DISTANCES):
        raise ValueError(f"`distance` is {distance!r}. Give a function or one of {DISTANCES}.")
    if epsilon is not None and distance == "mahalanobis":
        raise ValueError(
            "The Mahalanobis distance is rescaled as the sampler runs, so `epsilon` would have no "
            "fixed meaning. Leave it out, and give the sampler a `tolerance` if you need one."
        )


class NoDensity(Op):
    """Stands for the missing density, so that samplers which would use it stop with advice."""

    __props__ = ()

    def make_node(self, *inputs: TensorVariable) -> Apply:
        return Apply(self, list(inputs), [pt.dscalar()])

    def refuse(self, *_: Any) -> NoReturn:
        raise TypeError(
            "The model has a simulator, which has no density for this sampler to use. Call "
            "`pma.sample_smc_abc()` or `pm.sample(step=pma.ABCMetropolis())`. For a process with "
            "a likelihood, `pm.sample(model=pma.exact_model(model))` gives the exact posterior."
        )

    perform = L_op = pullback = refuse


register_logp(SimulatorOp, NoDensity())
register_support_point(SimulatorOp)
