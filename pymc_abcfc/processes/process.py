"""The base class of time-series models."""

import dataclasses
import typing
from functools import cached_property
from typing import Annotated, Any, TypeAlias, dataclass_transform

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Constant, Variable

from pymc_abcfc._bridge.graphs import evaluate
from pymc_abcfc.processes.equations import Equations
from pymc_abcfc.processes.mistakes import placeholder
from pymc_abcfc.processes.tracing import trace

Parameter: TypeAlias = Annotated[Any, "parameter"]
"""Marks a field that takes a number, a prior, or any expression of priors."""

Covariate: TypeAlias = Annotated[Any, "covariate"]
"""Marks a field that takes a series, and reads as its value at the step being generated."""

State: TypeAlias = dict[str, Any]


@dataclass_transform(frozen_default=True, eq_default=False)
class Process:
    """A time-series model, written with `.dist()` objects.

    The order is x₁ ~ `initial()`, yₜ ~ `observation(xₜ)`, xₜ₊₁ ~ `transition(xₜ, yₜ)`. One
    `.dist()` object is one shock at each step, however often it is used. A subclass is a frozen
    dataclass, whose fields are `Parameter`, `Covariate`, or fixed settings of any other type.

    Examples
    --------
    >>> class Autoregression(Process):
    ...     rho: Parameter
    ...     def initial(self):
    ...         return {"mean": 0.0}
    ...     def transition(self, state, previous):
    ...         return {"mean": self.rho * previous}
    ...     def observation(self, state):
    ...         return pm.Normal.dist(state["mean"], 1)
    """

    def __init_subclass__(cls) -> None:
        # Fields added to a model that has defaults could not follow them by position.
        extends = bool(getattr(cls, "__dataclass_fields__", ()))
        dataclasses.dataclass(frozen=True, eq=False, kw_only=extends)(cls)

    def initial(self) -> State:
        """The first state: a dict of numbers, expressions or distributions."""
        return {}

    def transition(self, state: State, previous: Any) -> State:
        """The next state, given this one and the value that it produced. It needs no density."""
        return {}

    def observation(self, state: State) -> Any:
        """The distribution of the value, or a dict of them for several series."""
        raise NotImplementedError(f"{type(self).__name__} must define `observation(self, state)`.")

    def log_density(self, state: State, value: Any) -> Any:
        """Optional: the observation's log density, where PyMC can't derive it.

        For several series, a dict with the density of each given those that it depends on.
        """

    def proposal(self, state: State, previous: Any, value: Any) -> State | None:
        """Optional: a next state for the filter that looks at the next `value`.

        Entries that differ from the transition's must have a density in both.
        """

    def measures(self, state: State) -> State:
        """Optional: series that are summarised, but never filtered or scored."""
        return {}

    def simulation_form(self) -> "Process | None":
        """Optional: a process with the same law that is cheaper to simulate."""

    def _fields(self, kind: Any) -> dict[str, Any]:
        hints = typing.get_type_hints(type(self), include_extras=True)
        return {
            name: getattr(self, name)
            for name, hint in hints.items()
            if kind in (hint, *typing.get_args(hint)) and getattr(self, name) is not None
        }

    @cached_property
    def parameters(self) -> dict[str, Variable]:
        """Each parameter's value or expression, as a tensor."""
        return {name: self._tensor(name, value) for name, value in self._fields(Parameter).items()}

    @property
    def covariates(self) -> dict[str, Any]:
        """Each covariate's series, as it was given."""
        return self._fields(Covariate)

    @cached_property
    def equations(self) -> Equations:
        """The model as graphs, the same object for all values of the parameters."""
        parameters = {
            name: placeholder("float64", _shape(value), name)
            for name, value in self.parameters.items()
        }
        covariates = {
            name: placeholder("float64", _covariate_shape(value), name)
            for name, value in self.covariates.items()
        }
        symbolic = object.__new__(type(self))
        vars(symbolic).update(vars(self) | parameters | covariates)
        return trace(symbolic, parameters, covariates)

    def _tensor(self, name: str, value: Any) -> Variable:
        try:
            if isinstance(value, Variable):
                return value
            if isinstance(value, list | tuple) and value:
                entries = [self._tensor(name, entry) for entry in value]
                if not all(isinstance(entry, Constant) for entry in entries):
                    return pt.stack(entries)
                value = [entry.data for entry in entries]
            return pt.constant(np.asarray(value, dtype=float))
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"`{name}` of {type(self).__name__} is {value!r}. Give a number, an array, a prior "
                "or an expression of priors."
            ) from error


def equations_of(process: Any) -> Equations:
    """The equations of what a user gave as `process`."""
    if not isinstance(process, Process):
        raise TypeError(f"`process` is {process!r}. Give an instance, such as `pma.MA(theta)`.")
    return process.equations


def _shape(value: Variable) -> tuple[int, ...]:
    if None not in value.type.shape:
        return value.type.shape
    return evaluate(value).shape


def _covariate_shape(series: Any) -> tuple[int, ...]:
    return (_shape(series) if isinstance(series, Variable) else np.shape(series))[1:]
