"""Copies of a model that lack one of its observed variables."""

from copy import copy as shallow_copy

import pymc as pm
from pymc.model.fgraph import clone_model
from pytensor.tensor import TensorVariable


def without_observed(
    model: pm.Model, name: str, *, share: bool = False
) -> tuple[pm.Model, TensorVariable]:
    """A copy of the model without the variable, and that variable in terms of the copy's priors.

    With `share`, the copy holds the model's own priors and data, so their graphs are built once.
    """
    copy = _view(model) if share else _clone(model)
    variable = copy.named_vars.pop(name)
    copy.observed_RVs.remove(variable)
    del copy.values_to_rvs[copy.rvs_to_values.pop(variable)], copy.rvs_to_transforms[variable]
    copy.named_vars_to_dims.pop(name, None)
    return copy, variable


def _view(model: pm.Model) -> pm.Model:
    """The same variables in containers of its own."""
    view = object.__new__(type(model))
    for name, value in vars(model).items():
        vars(view)[name] = shallow_copy(value) if isinstance(value, dict | list) else value
    return view


def _clone(model: pm.Model) -> pm.Model:
    # `clone_model` refuses a model with initial values, so it gets a view without them.
    view = _view(model)
    vars(view)["rvs_to_initial_values"] = dict.fromkeys(model.rvs_to_initial_values)
    copy = clone_model(view)
    for prior, start in model.rvs_to_initial_values.items():
        if start is not None and not getattr(start, "owner", None):
            copy.set_initval(copy[prior.name], start)
    return copy
