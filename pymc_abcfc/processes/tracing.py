"""Call a process's methods on placeholders, and check what they return."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType

from pymc_abcfc._kernels.fingerprint import fingerprint
from pymc_abcfc._kernels.lowering import is_random, shape_of
from pymc_abcfc.processes.equations import Equations, Graphs
from pymc_abcfc.processes.mistakes import placeholder, refuse_bitwise_not, refuse_outside_draws

# Each entry is unrolled into instructions, so compilation grows with their number.
LARGEST_STATE = 256

# Compiled kernels are kept by the identity of their equations, so equal graphs share one object.
_KNOWN: dict[Hashable, Equations] = {}


def trace(process: Any, parameters: Graphs, covariates: Graphs) -> Equations:
    """The equations of a process whose fields hold the given placeholders."""
    equations = _trace(process, parameters, covariates)
    if (key := _key(equations)) not in _KNOWN:
        again = _trace(process, parameters, covariates)
        refuse_outside_draws(_outputs(equations), _outputs(again), equations.name)
        refuse_bitwise_not(_outputs(equations), equations.name)
    return _KNOWN.setdefault(key, equations)


def _trace(process: Any, parameters: Graphs, covariates: Graphs) -> Equations:
    name = type(process).__name__
    initial = _tensors(process.initial(), f"{name}.initial")
    state = {entry: _placeholder(graph) for entry, graph in initial.items()}
    if (size := sum(np.prod(x.type.shape, dtype=int) for x in state.values())) > LARGEST_STATE:
        raise ValueError(f"The state of {name} has {size} numbers. The limit is {LARGEST_STATE}.")

    while True:
        observation = _series(process.observation(dict(state)), f"{name}.observation")
        values = {series: _placeholder(graph) for series, graph in observation.items()}
        previous = values.get("", dict(values))
        transition = _tensors(process.transition(dict(state), previous), f"{name}.transition")
        if transition.keys() != state.keys():
            raise ValueError(
                f"{name}.initial gives the states {list(state)}, but `transition` gives "
                f"{list(transition)}. Return the same entries from both."
            )
        # A state that starts at a whole number is an integer only if it stays one.
        widened = [x for x in state if "int" in state[x].dtype and "float" in transition[x].dtype]
        if not widened:
            break
        state |= {x: placeholder("float64", state[x].type.shape) for x in widened}

    next_values = {series: _placeholder(x) for series, x in values.items()}
    proposed = process.proposal(dict(state), previous, next_values.get("", dict(next_values)))
    stated = process.log_density(dict(state), previous)
    stated = {} if stated is None else _series(stated, f"{name}.log_density")
    if stated and stated.keys() != values.keys():
        raise ValueError(f"{name}.log_density must give one term for each of {list(values)}.")
    measures = _series(process.measures(dict(state)), f"{name}.measures")
    if measures and ("" in values or "" in measures or measures.keys() & values.keys()):
        raise ValueError(
            f"{name}'s `observation` and `measures` must be dicts with no key in both."
        )
    cheaper = process.simulation_form()

    equations = Equations(
        name=name,
        parameters=parameters,
        covariates=covariates,
        state=state,
        values=values,
        next_values=next_values,
        initial=_conform(initial, state, f"{name}.initial"),
        transition=_conform(transition, state, f"{name}.transition"),
        observation=_conform(observation, values, f"{name}.observation"),
        measures=measures,
        proposed=_conform(_tensors(proposed or {}, f"{name}.proposal"), state, f"{name}.proposal"),
        stated_log_densities={series: stated[series] for series in values if stated},
        simulation_form=cheaper and _trace(cheaper, parameters, covariates),
    )
    _refuse_outside_variables(equations)
    return equations


def _tensors(entries: Any, source: str) -> Graphs:
    if not isinstance(entries, Mapping):
        raise TypeError(f"{source} must return a dict, such as {{'level': pm.Normal.dist()}}.")
    # PyTensor would hold a Python float in single precision.
    return {
        name: pt.as_tensor(np.asarray(x) if isinstance(x, int | float) else x)
        for name, x in entries.items()
    }


def _series(returned: Any, source: str) -> Graphs:
    if returned is None:
        raise TypeError(f"{source} returned nothing. Add a `return`.")
    graphs = _tensors(returned if isinstance(returned, Mapping) else {"": returned}, source)
    if any(graph.ndim for graph in graphs.values()):
        raise ValueError(f"{source} gives a vector. Return a scalar, or a dict of scalar series.")
    return graphs


def _placeholder(graph: Variable) -> Variable:
    return placeholder("float64" if "float" in graph.dtype else "int64", shape_of(graph))


def _conform(graphs: Graphs, placeholders: Graphs, source: str) -> Graphs:
    """The graphs, each with the very type of its placeholder."""
    conformed = {}
    for name, graph in graphs.items():
        if name not in placeholders:
            raise ValueError(f"{source} gives `{name}`, which is not in the state.")
        wanted = placeholders[name].type
        if (shape := shape_of(graph)) != wanted.shape:
            raise ValueError(
                f"{source} gives `{name}` the shape {shape}, but it starts with {wanted.shape}. "
                "Keep one shape at every step."
            )
        graph = graph.astype(wanted.dtype)
        conformed[name] = graph if graph.type == wanted else pt.specify_shape(graph, shape)
    return {name: conformed[name] for name in placeholders if name in conformed}


def _graphs(equations: Equations) -> list[Graphs]:
    return [
        equations.initial,
        equations.transition,
        equations.observation,
        equations.measures,
        equations.proposed,
        equations.stated_log_densities,
    ]


def _outputs(equations: Equations) -> list[Variable]:
    return [graph for group in _graphs(equations) for graph in group.values()]


def _refuse_outside_variables(equations: Equations) -> None:
    """A prior that a method reached by closure would be drawn again at every step."""
    inputs = equations.placeholders
    for x in ancestors(_outputs(equations)):
        is_input = x.owner is None and not isinstance(x, Constant) and x not in inputs
        if not isinstance(x.type, RandomType) and (is_input or (x.name and is_random(x.owner))):
            raise ValueError(
                f"{equations.name} uses `{x}` from the model directly. Pass it through a field "
                "that is annotated `pma.Parameter` or `pma.Covariate`."
            )


def _key(equations: Equations) -> Hashable:
    groups = _graphs(equations)
    names = tuple(map(tuple, (equations.parameters, equations.covariates, *groups)))
    cheaper = equations.simulation_form and _key(equations.simulation_form)
    return equations.name, names, fingerprint(_outputs(equations), equations.placeholders), cheaper
