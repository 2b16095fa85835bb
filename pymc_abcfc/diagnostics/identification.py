"""Whether the summaries tell the parameter values apart."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pytensor.graph.traversal import ancestors

from pymc_abcfc._bridge.inference_data import Results
from pymc_abcfc._bridge.seeds import RandomSeed, seed_sequence
from pymc_abcfc.diagnostics.binding import BindingFunction
from pymc_abcfc.diagnostics.draws import parameters_at
from pymc_abcfc.diagnostics.replication import allowed, posterior_positions, replicate
from pymc_abcfc.inference.budget import check_counts
from pymc_abcfc.inference.mixtures import fit_clusters
from pymc_abcfc.inference.problem import Problem, find_simulators, read_problem
from pymc_abcfc.inference.smc import sample_smc_abc

REPLICATES = 400
SIMULATIONS_PER_REPLICATE = 250
"""About what a check of a few parameters costs."""
_ANCHORS, _STARTS = 12, 36
_SAME = 0.25
"""Summaries this many noise standard deviations apart are equal for any practical purpose."""
_DISTANT = 1.0
"""In posterior standard deviations, which move identifying summaries by about one of theirs."""
_SHARE = 1 / 3
_GRID = 15
_WITHOUT_NOISE = 20_000
"""A longer fit of a deterministic simulator would shrink the draws until only rounding is left."""

Parameters = Callable[[np.ndarray], pd.DataFrame]


@dataclass(frozen=True, eq=False)
class Identification:
    """What `check_identification` found.

    Attributes
    ----------
    identified
        The verdict.
    parameters
        The names of those that the summaries can't pin down.
    flat
        Whether values close by match too, so that a whole direction is unknown.
    twins
        Two distant parameter values with the same summaries, one a row. Empty if identified.
    share
        The share of the values examined that have such a twin.
    binding
        The summaries' `mean` and `sd` as each parameter in turn runs over its prior.
    """

    identified: bool
    parameters: tuple[str, ...]
    flat: bool
    twins: pd.DataFrame
    share: float
    binding: xr.Dataset

    def __bool__(self) -> bool:
        return self.identified

    def __repr__(self) -> str:
        if self.identified:
            return "Identified: no distant parameter values were found to have the same summaries."
        first, second = (
            ", ".join(f"{name}={value:.3g}" for name, value in row.items())
            for _, row in self.twins[list(self.parameters)].iterrows()
        )
        names = ", ".join(self.parameters)
        flat = f" They are flat along a direction in {names}." if self.flat else ""
        return f"Not identified: the summaries can't tell ({first}) from ({second}).{flat}"


def check_identification(
    model: pm.Model | None = None,
    *,
    idata: Results | None = None,
    at: Mapping[str, Any] | None = None,
    summaries: Sequence[str] | None = None,
    replicates: int = REPLICATES,
    cores: int | None = None,
    random_seed: RandomSeed = None,
) -> Identification:
    """Search for distant parameter values at which b(θ) = E[summaries | θ] is the same.

    For each of 12 posterior draws θ, it solves b(θ′) = b(θ) from several starts. A solution is a
    twin if some parameter differs by a posterior standard deviation or more, while the summaries
    differ by under a quarter of their noise in one data set. The model is not identified if a third
    of the draws have a twin. A search can miss one, so a pass is evidence and not proof.

    Parameters
    ----------
    idata
        Draws that show which values matter. By default a short fit supplies them.
    at
        A value for every free variable, to examine in place of the draws.
    summaries
        The names of the summaries to judge. By default, all of the model's.
    replicates
        Simulations behind each value of b. A check takes a few hundred times as many.
    """
    model = pm.modelcontext(model)
    check_counts(replicates=replicates)
    problem, rng = read_problem(model), np.random.default_rng(seed_sequence(random_seed))
    problem = problem if summaries is None else problem.restrict(summaries)
    given = None if at is None else _read_point(problem, at, rng)
    idata = _short_fit(model, problem, replicates, cores, rng) if idata is None else idata
    posterior, prior = posterior_positions(problem, idata, rng), _prior_positions(problem, rng)
    anchors = posterior[:_ANCHORS] if given is None else given
    repeats = max(4 * replicates // len(anchors), 40)
    binding = BindingFunction.near(problem, anchors, repeats, int(rng.integers(2**63)), cores)
    parameters = partial(parameters_at, model, problem.space, names=_judged(model))
    search = _Search(binding, parameters, posterior, replicates, rng)

    owner = np.arange(_STARTS) % len(anchors)
    starts = search.distant_draws(anchors[owner])
    starts[-_STARTS // 3 :] = prior[rng.integers(len(prior), size=_STARTS // 3)]
    found, is_twin = search.twins(anchors[owner], starts)
    share = len(set(owner[is_twin])) / len(anchors)
    named = partial(parameters_at, model, problem.space, names=problem.space.names)
    slices = _slices(problem, named, anchors[0], prior, max(replicates // 8, 4), rng, cores)
    if share < _SHARE:
        return Identification(True, (), False, named(anchors).iloc[:0], share, slices)

    first, second = anchors[owner[is_twin]], found[is_twin]
    gaps = search.separation(first, second)
    relative = gaps.div(gaps.max(axis=1), axis=0)
    involved = relative.mean() >= 0.4 * relative.mean().max()
    clearest = int(gaps.loc[:, involved].min(axis=1).argmax())
    return Identification(
        identified=False,
        parameters=tuple(gaps.columns[involved]),
        flat=search.is_flat(first[:_ANCHORS]),
        twins=named(np.vstack([first[clearest], second[clearest]])),
        share=share,
        binding=slices,
    )


class _Search:
    """Looks for twins, with the posterior's spread as the unit of distance."""

    def __init__(
        self,
        binding: BindingFunction,
        parameters: Parameters,
        posterior: np.ndarray,
        replicates: int,
        rng: np.random.Generator,
    ) -> None:
        self.binding, self.parameters, self.posterior = binding, parameters, posterior
        self.replicates, self.rng = replicates, rng
        self.sd = parameters(posterior).std().clip(lower=1e-300)
        # Discrete parameters keep the values that they start with.
        free = ~binding.problem.space.discrete
        spread = posterior.std(axis=0) + 1e-9 * np.abs(posterior).max(axis=0) + 1e-150
        # The gap between two modes is no measure of a step within either.
        clusters = fit_clusters(posterior / spread, np.ones(len(posterior)), rng)
        within = np.tensordot(clusters.shares, clusters.covariances, 1)
        variances, directions = np.linalg.eigh(within[np.ix_(free, free)])
        self.axes = (directions * np.sqrt(variances.clip(1e-12))).T @ np.diag(spread)[free]

    def separation(self, first: np.ndarray, second: np.ndarray) -> pd.DataFrame:
        return (self.parameters(first) - self.parameters(second)).abs() / self.sd

    def apart(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return self.separation(first, second).max(axis=1).to_numpy()

    def distant_draws(self, anchors: np.ndarray) -> np.ndarray:
        """For each anchor, the farthest of a few posterior draws."""
        draws = self.posterior[self.rng.integers(len(self.posterior), size=(4, len(anchors)))]
        farthest = np.argmax([self.apart(anchors, row) for row in draws], axis=0)
        return draws[farthest, np.arange(len(anchors))]

    def twins(
        self, anchors: np.ndarray, starts: np.ndarray, distant: float = _DISTANT
    ) -> tuple[np.ndarray, np.ndarray]:
        """Where each start ends, and whether that is a twin of its anchor."""
        found = self.binding.match(anchors, starts, self.axes, self.replicates, self.rng)
        is_twin = self.apart(anchors, found) >= distant
        if is_twin.any():
            gap = self.binding.gap(anchors[is_twin], found[is_twin], self.replicates, self.rng)
            is_twin[is_twin] = gap <= _SAME
        return found, is_twin

    def is_flat(self, anchors: np.ndarray) -> bool:
        """Whether many anchors have twins close by as well, as they do along a ridge."""
        draws, starts = self.posterior[:500], []
        for anchor in anchors:
            away = self.apart(np.broadcast_to(anchor, draws.shape), draws)
            starts.append(draws[np.abs(away - _DISTANT / 2).argmin()])
        return bool(self.twins(anchors, np.array(starts), _DISTANT / 3)[1].mean() >= _SHARE)


def _short_fit(
    model: pm.Model, problem: Problem, replicates: int, cores: int | None, rng: np.random.Generator
) -> Results:
    simulations = max(SIMULATIONS_PER_REPLICATE * replicates, 5000)
    one, other = replicate(problem, _prior_positions(problem, rng)[:1], 2, 0, cores)[0]
    if problem.needs_tolerance and np.array_equal(one, other):
        simulations = min(simulations, _WITHOUT_NOISE)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return sample_smc_abc(
            400,
            chains=1,
            simulations=simulations,
            cores=cores,
            random_seed=rng,
            progressbar=False,
            model=model,
        )


def _judged(model: pm.Model) -> list[str]:
    """The free variables, but for those that act only on other priors or on other likelihoods."""

    def parents(variables: list) -> set:
        inputs = [x for variable in variables for x in variable.owner.inputs]
        return set(ancestors(inputs, blockers=model.free_RVs))

    direct = parents(find_simulators(model))
    elsewhere = parents([*model.basic_RVs, *model.potentials]) - direct
    return [rv.name for rv in model.free_RVs if rv not in elsewhere] or [
        rv.name for rv in model.free_RVs
    ]


def _read_point(problem: Problem, at: Mapping[str, Any], rng: np.random.Generator) -> np.ndarray:
    space = problem.space
    examples = {name: space.values(space.example)[name] for name in space.names}
    shapes = {name: x.shape[1:] for name, x in examples.items()}
    if {name: np.shape(value) for name, value in at.items()} != shapes:
        raise ValueError(f"`at` is {at}. Give each free variable a value, of the shapes {shapes}.")
    values = {name: np.asarray(at[name], x.dtype)[None] for name, x in examples.items()}
    position = space.position_of(values, rng)
    if not allowed(problem, position).all():
        raise ValueError(f"`at` is {at}, which the priors rule out. Give values inside them.")
    return position


def _prior_positions(problem: Problem, rng: np.random.Generator) -> np.ndarray:
    position = problem.space.draw(2000, rng)
    inside = allowed(problem, position)
    if not inside.any():
        raise ValueError("None of 2,000 prior draws obeys the potentials. Narrow the priors.")
    return position[inside]


def _slices(
    problem: Problem,
    parameters: Parameters,
    centre: np.ndarray,
    prior: np.ndarray,
    repeats: int,
    rng: np.random.Generator,
    cores: int | None,
) -> xr.Dataset:
    size, seed = len(centre), int(rng.integers(2**63))
    grid = np.quantile(prior, np.linspace(0.02, 0.98, _GRID), axis=0)
    mean, sd = np.full((2, size, _GRID, len(problem.observed)), np.nan)
    names, values = [], []
    for axis in range(size):
        position = np.where(np.arange(size) == axis, grid, centre)
        inside = allowed(problem, position)
        if inside.any():
            summaries = replicate(problem, position[inside], repeats, seed, cores)
            kept = np.ma.masked_invalid(summaries)
            mean[axis, inside] = kept.mean(axis=1).filled(np.nan)
            sd[axis, inside] = kept.std(axis=1).filled(np.nan)
        table = parameters(position)
        # A simplex has more entries than positions, and then the entry that moves most is named.
        names.append(table.columns[axis] if table.shape[1] == size else table.std().idxmax())
        values.append(table[names[-1]])
    dims = ("parameter", "point", "summary")
    return xr.Dataset(
        {"mean": (dims, mean), "sd": (dims, sd), "observed": ("summary", problem.observed)},
        {"parameter": names, "summary": problem.summary_names, "value": (dims[:2], values)},
    )
