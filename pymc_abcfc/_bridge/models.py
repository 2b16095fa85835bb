"""Copies of a model that lack one of its observed variables."""

import pymc as pm
from pymc.model.fgraph import clone_model
from pytensor.tensor import TensorVariable


def without_observed(model: pm.Model, name: str) -> tuple[pm.Model, TensorVariable]:
    """A copy of the model without the variable, and that variable in terms of the copy's priors."""
    copy = _clone(model)
    variable = copy.named_vars.pop(name)
    copy.observed_RVs.remove(variable)
    del copy.values_to_rvs[copy.rvs_to_values.pop(variable)], copy.rvs_to_transforms[variable]
    copy.named_vars_to_dims.pop(name, None)
    return copy, variable


def _clone(model: pm.Model) -> pm.Model:
    # `clone_model` refuses a model with initial values, so it gets a view without them.
    view = object.__new__(type(model))
    vars(view).update(vars(model), rvs_to_initial_values=dict.fromkeys(model.rvs_to_initial_values))
    copy = clone_model(view)
    for prior, start in model.rvs_to_initial_values.items():
        if start is not None and not getattr(start, "owner", None):
            copy.set_initval(copy[prior.name], start)
    return copy
