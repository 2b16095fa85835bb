"""A process as PyTensor graphs over placeholders: what every algorithm works from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.random.basic import NegBinomialRV

from pymc_abcfc._bridge.densities import derive_log_densities
from pymc_abcfc._kernels.fingerprint import fingerprint
from pymc_abcfc._kernels.lowering import random_variables

Graphs: TypeAlias = dict[str, Variable]


def substitute(graphs: Graphs, replacements: Mapping[Variable, Variable]) -> Graphs:
    """Replace variables in all the graphs at once, so that a shock they share stays one shock."""
    # Before PyTensor 3, `graph_replace` fails when one replaced variable is built on another.
    new = dict(replacements)
    for node in toposort(graphs.values(), blockers=replacements.keys()):
        if any(x in new for x in node.inputs):
            copy = node.clone_with_new_inputs([new.get(x, x) for x in node.inputs], strict=False)
            for old, output in zip(node.outputs, copy.outputs, strict=True):
                new.setdefault(old, output)
    return {name: new.get(graph, graph) for name, graph in graphs.items()}


def pair(placeholders: Graphs, values: Graphs) -> dict[Variable, Variable]:
    return {placeholders[name]: value for name, value in values.items()}


def fresh(placeholders: Graphs) -> Graphs:
    return {name: variable.type() for name, variable in placeholders.items()}


def _allow_zero_means(observation: Graphs) -> Graphs:
    """A negative binomial with mean 0 draws 0, so its density must not refuse that mean."""
    for draw in reversed(random_variables(observation.values())):
        if isinstance(draw.owner.op, NegBinomialRV):
            *others, p = draw.owner.inputs
            below_one = pt.switch(pt.eq(p, 1), 1 - 2.0**-53, p)
            nudged = draw.owner.op.make_node(*others, below_one).outputs[-1]
            observation = substitute(observation, {draw: nudged})
    return observation


@dataclass(frozen=True)
class Proposal:
    """A next state for the filter, and ln(transition density / proposal density) there."""

    state: Graphs
    log_ratio: Variable


@dataclass(frozen=True, eq=False)
class Equations:
    """Graphs of one step of a process. A lone series has the key "".

    Attributes
    ----------
    parameters, covariates, state, values
        Placeholders. `values` are the series at the step that `state` produced.
    next_values
        Placeholders for the series one step later, which only `proposed` reads.
    initial, transition, observation, measures, proposed
        What the methods of the process returned.
    stated_log_densities
        What `log_density` returned, if anything.
    simulation_form
        Cheaper equations with the same law for the series, if any.
    """

    name: str
    parameters: Graphs
    covariates: Graphs
    state: Graphs
    values: Graphs
    next_values: Graphs
    initial: Graphs
    transition: Graphs
    observation: Graphs
    measures: Graphs
    proposed: Graphs
    stated_log_densities: Graphs
    simulation_form: "Equations | None"

    @property
    def series(self) -> tuple[str, ...] | None:
        """The names of the series, or None for a single one."""
        return None if "" in self.values else tuple(self.values)

    @property
    def counts(self) -> tuple[bool, ...]:
        """Whether each series takes integer values."""
        return tuple(value.dtype == "int64" for value in self.values.values())

    @property
    def placeholders(self) -> list[Variable]:
        groups = (self.parameters, self.covariates, self.state, self.values, self.next_values)
        return [variable for group in groups for variable in group.values()]

    @cached_property
    def has_random_state(self) -> bool:
        return bool(random_variables([*self.initial.values(), *self.transition.values()]))

    @property
    def has_exact_likelihood(self) -> bool:
        return not self.has_random_state and self.log_densities is not None

    @cached_property
    def series_order(self) -> list[str]:
        """The series, each after those that it depends on."""
        return sorted(self.values, key=lambda x: len(list(ancestors([self.observation[x]]))))

    @cached_property
    def log_densities(self) -> Graphs | None:
        """Each series' log density at `values`, given the state and the series before it.

        None if the observation has no density.
        """
        terms: Iterable[Variable] | None = self.stated_log_densities.values()
        if not terms:
            terms = derive_log_densities(pair(_allow_zero_means(self.observation), self.values))
        if terms is None:
            return None
        densities = dict(zip(self.values, terms, strict=True))
        for series, term in densities.items():
            if left := random_variables([term]):
                raise ValueError(
                    f"The density of {f'`{series}` in ' if series else ''}{self.name} depends on "
                    f"the random variable {left[0].owner.op.name}, which is neither a series nor "
                    "a state, so the likelihood would be wrong. Draw it in `initial` and "
                    "`transition`, as part of the state."
                )
        return densities

    @cached_property
    def proposal(self) -> Proposal | None:
        inputs = self.placeholders
        changed = [
            name
            for name, graph in self.proposed.items()
            if fingerprint([graph], inputs) != fingerprint([self.transition[name]], inputs)
        ]
        if not changed:
            return None
        following = fresh(self.state)
        ratio = self._log_density_of(self.transition, changed, following)
        ratio -= self._log_density_of(self.proposed, changed, following)
        drawn = {self.transition[name]: graph for name, graph in self.proposed.items()}
        state = substitute(self.transition, drawn) | self.proposed
        return Proposal(state, substitute({"": ratio}, pair(following, state))[""])

    def _log_density_of(self, graphs: Graphs, names: list[str], following: Graphs) -> Variable:
        """The joint density of the entries `names`, given the other random entries."""
        chosen = {name: graphs[name] for name in names}
        above = set(ancestors(chosen.values()))
        given = {
            graph: following[name]
            for name, graph in graphs.items()
            if name not in names and graph in above and random_variables([graph])
        }
        shared = set(random_variables(given)) & set(ancestors(chosen.values(), blockers=given))
        chosen = substitute(chosen, given)
        terms = derive_log_densities({chosen[name]: following[name] for name in names})
        if terms is None or random_variables(terms) or shared - set(given):
            raise ValueError(
                f"The proposal of {self.name} changes {names}, but PyMC can't derive their density "
                "in both `transition` and `proposal`. Let each be one distribution, whose "
                "arguments may use the other entries of the state."
            )
        return pt.add(*(term.sum() for term in terms), 0.0)
