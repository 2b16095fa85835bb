"""Posterior probabilities of rival models, and how often that choice is right."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import scipy
from threadpoolctl import threadpool_limits

from pymc_abcfc._bridge.seeds import RandomSeed, seed_sequence
from pymc_abcfc.inference.budget import check_counts
from pymc_abcfc.inference.particles import relative_weights, resample
from pymc_abcfc.inference.problem import Problem, find_simulators, read_problem
from pymc_abcfc.inference.scales import robust_scale
from pymc_abcfc.inference.table import SimulationTable, simulate_table

_TRIALS = 300
_CLASSIFIERS = 5
_MOST_SUMMARIES = 30


@dataclass(frozen=True)
class ModelChoice:
    probabilities: pd.Series
    """Each model's posterior probability, given the summaries."""
    standard_errors: pd.Series
    """The Monte Carlo errors of the probabilities, with that of any learned summaries."""
    confusion: pd.DataFrame
    """For data from the model of each row, the share of trials that chose that of each column."""

    def __repr__(self) -> str:
        table = pd.concat([self.probabilities, self.standard_errors], axis=1)
        return f"{table.round(3)}\n\n{self.confusion.round(2)}"


def choose_model(
    models: Mapping[str, pm.Model],
    *,
    prior: Mapping[str, float] | None = None,
    simulations: float = 100_000,
    neighbours: int = 500,
    tables: Mapping[str, SimulationTable] | None = None,
    cores: int | None = None,
    executor: Executor | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
) -> ModelChoice:
    """P(model | s_obs), as each model's share of the simulations that are nearest to the data.

    The models must have the same data and the same summaries. Summaries that suffice for each
    model's parameters may still fail to tell the models apart, and the confusion table shows
    that: it repeats the choice with simulations as the data, each left out of its own neighbours.
    With learned summaries, a classifier of the models takes the place of the regression.

    Parameters
    ----------
    prior
        Each model's prior probability. By default they are equal.
    simulations
        The budget over all models that have no table.
    neighbours
        The number of simulations to accept.
    tables
        Tables from `simulate_table`, by model, to use in place of new simulations.
    """
    _check_names(models=models, prior=prior, tables=tables)
    check_counts(neighbours=neighbours)
    names = list(models)
    chances = np.array([1.0 if prior is None else prior.get(name, np.nan) for name in names])
    if len(names) < 2 or not (np.isfinite(chances) & (chances > 0)).all():
        raise ValueError(
            "Give two or more `models`, and a positive, finite `prior` for each or for none."
        )
    problems = {name: _read_rival(name, model) for name, model in models.items()}
    first = problems[names[0]]
    for name, problem in problems.items():
        if problem.observed.shape != first.observed.shape or not np.allclose(
            problem.observed, first.observed, rtol=1e-6, atol=1e-12
        ):
            raise ValueError(
                f"The observed summaries of `{name}` differ from those of `{names[0]}`. Give every "
                "model the same data and the same `sum_stat`."
            )

    rng = np.random.default_rng(seed_sequence(random_seed))
    given = dict(tables or {})
    for name, table in given.items():
        table.check_serves(problems[name])
    missing = [name for name in names if name not in given]
    for name in missing:
        given[name] = simulate_table(
            simulations // len(missing),
            cores=cores,
            executor=executor,
            random_seed=rng,
            progressbar=progressbar,
            model=models[name],
        )
    samples = [_predictive_sample(problems[name], given[name], rng) for name in names]
    votes = chances / [len(given[name]) + given[name].failed for name in names]
    observed = first.observed[None]
    if first.learned.any():
        samples, observed = _learn_contrasts(samples, observed, rng)
    return _vote(names, samples, votes, observed, neighbours, rng)


def _check_names(**by_model: Any) -> None:
    for argument, given in by_model.items():
        if given is None:
            continue
        if not hasattr(given, "keys"):
            raise TypeError(f"`{argument}` is a {type(given).__name__}. Give a dict by model name.")
        if unknown := [name for name in dict(given) if name not in by_model["models"]]:
            raise ValueError(f"`{argument}` names {unknown}, which `models` lacks. Leave them out.")


def _read_rival(name: str, model: pm.Model) -> Problem:
    problem = read_problem(model)
    plain = not any(c.has_own_distance for c in problem.comparisons)
    if not plain or len(find_simulators(model)) < len(model.observed_RVs):
        raise ValueError(
            f"The model `{name}` has an ordinary likelihood or a distance of its own. Model choice "
            "compares summaries by scaled Euclidean distance, so simulate all of the data."
        )
    if not problem.learned.any() and len(problem.observed) > _MOST_SUMMARIES:
        raise ValueError(
            f"The model `{name}` has {len(problem.observed)} summaries, and among more than "
            f"{_MOST_SUMMARIES} no simulation is near the data. Give a `sum_stat` with fewer."
        )
    return problem


def _predictive_sample(
    problem: Problem, table: SimulationTable, rng: np.random.Generator
) -> np.ndarray:
    """Equally weighted summaries, with the noise that a stated `epsilon` stands for."""
    weights = relative_weights(problem.space.log_factor(table.position))
    summaries = table.summaries.to_numpy()[resample(weights, len(table), rng)]
    for comparison, columns in zip(problem.comparisons, problem.columns, strict=True):
        noise = rng.laplace if comparison.distance == "laplace" else rng.normal
        summaries[:, columns] += comparison.widths() * noise(size=summaries[:, columns].shape)
    return summaries


def _learn_contrasts(
    samples: list[np.ndarray], observed: np.ndarray, rng: np.random.Generator
) -> tuple[list[np.ndarray], np.ndarray]:
    """Classifiers' mean log odds as the summaries. They are fitted to a share that has no vote.

    Each is fitted to its own part of that share, so the data get one row of odds from each, and
    those rows' spread shows the noise in the fit.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier

    rest = [*(sample[len(sample) // 4 :] for sample in samples), observed]
    odds = []
    # OpenMP's threads would hang a process that is forked later.
    with threadpool_limits(1, user_api="openmp"):
        for part in range(_CLASSIFIERS):
            fitted = [sample[part : len(sample) // 4 : _CLASSIFIERS] for sample in samples]
            labels = np.repeat(np.arange(len(samples)), list(map(len, fitted)))
            classifier = HistGradientBoostingClassifier(
                max_iter=60, max_leaf_nodes=8, l2_regularization=3, random_state=rng.integers(2**32)
            ).fit(np.vstack(fitted), labels)
            odds.append([classifier.decision_function(x).reshape(len(x), -1) for x in rest])
    *simulated, at_data = zip(*odds, strict=True)
    return [np.mean(each, axis=0) for each in simulated], np.vstack(at_data)


def _vote(
    names: list[str],
    samples: list[np.ndarray],
    votes: np.ndarray,
    estimates: np.ndarray,
    neighbours: int,
    rng: np.random.Generator,
) -> ModelChoice:
    """The observed summaries are the mean of the rows of `estimates`."""
    observed = estimates.mean(axis=0)
    summaries = np.vstack(samples)
    if not 10 <= neighbours <= len(summaries) / 10:
        raise ValueError(
            f"`neighbours` is {neighbours}, and there are {len(summaries)} simulations. Give "
            "between 10 and a tenth of them, or raise `simulations`."
        )
    labels = np.repeat(np.arange(len(names)), [len(sample) for sample in samples])
    scale = robust_scale(summaries, observed)
    points = (summaries - observed) / scale
    # Ties would otherwise go to the model that is listed first.
    points += 1e-9 * rng.normal(size=points.shape)
    tree = scipy.spatial.KDTree(points)

    def shares(nearest: np.ndarray) -> np.ndarray:
        counts = (labels[nearest][..., None] == np.arange(len(names))).sum(axis=-2) * votes
        return counts / counts.sum(axis=-1, keepdims=True)

    probabilities = shares(tree.query(np.zeros(len(observed)), neighbours)[1])
    confusion = []
    for label, sample in enumerate(samples):
        trials = rng.choice(
            np.flatnonzero(labels == label), min(_TRIALS, len(sample)), replace=False
        )
        chosen = shares(tree.query(points[trials], neighbours + 1)[1][:, 1:]).argmax(axis=1)
        confusion.append(np.bincount(chosen, minlength=len(names)) / len(trials))
    variances = np.maximum(probabilities * (1 - probabilities), 1 / neighbours) / neighbours
    if len(estimates) > 1:
        shifts = (estimates - observed) / scale / np.sqrt(len(estimates))
        variances += shares(tree.query(shifts, neighbours)[1]).var(axis=0, ddof=1)
    return ModelChoice(
        pd.Series(probabilities, names, name="probability"),
        pd.Series(np.sqrt(variances), names, name="standard_error"),
        pd.DataFrame(confusion, pd.Index(names, name="true"), pd.Index(names, name="chosen")),
    )
