"""Densities that PyMC derives from graphs of random variables."""

import warnings
from collections.abc import Mapping

from pymc.distributions.transforms import _default_transform
from pymc.logprob.basic import conditional_logp
from pymc.logprob.transforms import Transform
from pytensor.graph.basic import Variable


def derive_log_densities(values: Mapping[Variable, Variable]) -> list[Variable] | None:
    """Each variable's log density at its value, given those it depends on. None if PyMC has none.

    A term may still hold random variables that were given no value.
    """
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Random variables detected|RandomVariables")
            terms = conditional_logp(dict(values))
    except (NotImplementedError, RuntimeError):
        return None
    return [terms[value] for value in values.values()]


def default_transform(variable: Variable) -> Transform | None:
    """The map between a random variable's support and the real line."""
    return _default_transform(variable.owner.op, variable)
