"""From approximate draws to the exact posterior, by importance sampling with a filter."""

import math
import warnings

import numpy as np
import pymc as pm
import xarray as xr

from pymc_abcfc._bridge.inference_data import Results, data_groups, groups_of, labelled, to_results
from pymc_abcfc._bridge.seeds import RandomSeed, seed_sequence
from pymc_abcfc._kernels.pool import one_blas_thread
from pymc_abcfc.inference.budget import Budget, check_counts
from pymc_abcfc.inference.filtered_posterior import FilteredPosterior
from pymc_abcfc.inference.mixtures import StudentMixture
from pymc_abcfc.inference.particles import effective_size, log_mean_exp, resample, truncate
from pymc_abcfc.inference.results import positions_of
from pymc_abcfc.inference.tempering import Weighted, fit_mixture, temper

_MOST_PROPOSALS = 5
_MOST_PARTICLES = 2**14
_GOOD_SHARE = 0.4
"""A proposal is kept if its weights are worth this share of what a perfect one's would be."""
_EVALUATIONS_PER_DRAW = 40
_DRAWS_TO_REFIT = 50
"""For each parameter, the effective draws that make a better proposal than the first."""
_WORST_PARETO_K = 0.7


def refine(
    idata: Results,
    *,
    effective_draws: int | None = None,
    particles: int | None = None,
    evaluations: int | None = None,
    cores: int | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    model: pm.Model | None = None,
) -> Results:
    """Draws from the exact posterior of a model with a `ProcessSimulator`.

    It draws θ from a mixture q fitted to `idata`, and weights it by prior(θ) L̂(θ) / q(θ), where
    L̂ is the particle filter's unbiased likelihood. If the weights are poor, it first finds a
    better q, by tempering from q to the posterior with Metropolis moves.

    Parameters
    ----------
    idata
        Draws from any sampler. The results have as many chains and draws.
    effective_draws
        The effective sample size to reach over all chains. By default it is all the draws if the
        likelihood is exact, and half of them if it needs particles.
    particles
        For each filter. By default, as many on average as give ln L̂ a standard deviation of 1, up
        to 16,384, with more of them on the stretches that are noisiest.
    evaluations
        The most likelihoods for the final sample: by default 40 for each effective draw.
    cores
        The number of threads, which changes no draw.

    Returns
    -------
    Results as from `pm.sample`. `posterior.attrs` holds `effective_draws`, `pareto_k`,
    `particles`, `likelihood_noise`, and `log_marginal_likelihood` with its standard error,
    `log_marginal_likelihood_error`.
    """
    model, posterior = pm.modelcontext(model), groups_of(idata)["posterior"]
    options = {
        "effective_draws": effective_draws,
        "particles": particles,
        "evaluations": evaluations,
    }
    check_counts(**{name: count for name, count in options.items() if count is not None})
    chains, draws = posterior.sizes["chain"], posterior.sizes["draw"]
    rng = np.random.default_rng(seed_sequence(random_seed))
    budget = Budget(None, None, _EVALUATIONS_PER_DRAW * chains * draws / 8)
    target = FilteredPosterior(model, rng, cores, budget.spend)
    start = positions_of(target.space, posterior, rng).reshape(chains * draws, -1)
    start = start[np.isfinite(start).all(axis=1)]
    if (distinct := len(np.unique(start, axis=0))) < start.shape[1] + 4:
        raise ValueError(
            f"`idata` has {distinct} distinct draws inside the priors, too few to fit a proposal "
            "to. Give the results of a longer run of this model."
        )

    with one_blas_thread(), budget.shown(progressbar):
        proposal, sample, steps = _find_proposal(target, start, particles, rng)
        wanted = effective_draws or max(chains * draws / (2 if target.noise else 1), 200)
        most = evaluations or math.ceil(_EVALUATIONS_PER_DRAW * wanted)
        fitted_to = 0.0
        while sample.size < wanted and (count := len(sample.position)) < most:
            if sample.size > max(_DRAWS_TO_REFIT * target.space.size, 2 * fitted_to):
                fitted_to = sample.size
                proposal = fit_mixture(sample.position, truncate(sample.weights), rng)
            # The rate is uncertain, so the last of the way is left for a later look.
            needed = count * (wanted / sample.size - 1)
            more = min(max(0.8 * needed, 0.03 * count), 2 * count, most - count)
            sample += _draw(proposal, target, math.ceil(more), rng)

    report = _report(sample, target) | {
        "tempering_steps": steps,
        "evaluations": budget.spent,
        "sampling_time": budget.elapsed,
    }
    _warn_if_unreliable(report, wanted)
    return _results(model, target, sample, (chains, draws), report, rng)


def _draw(
    proposal: StudentMixture, target: FilteredPosterior, count: int, rng: np.random.Generator
) -> Weighted:
    position = proposal.draw(count, rng)
    return Weighted(position, target(position) - proposal.log_density(position))


def _find_proposal(
    target: FilteredPosterior, start: np.ndarray, particles: int | None, rng: np.random.Generator
) -> tuple[StudentMixture, Weighted, int]:
    """A proposal, a first sample from it, and the tempering steps that the search took."""
    position, weights, steps = start, np.ones(len(start)), 0
    dimension = start.shape[1]
    for attempt in range(1, _MOST_PROPOSALS + 1):
        # Far from the posterior a filter is noisy, so the first tries are not given many particles.
        most = min(4 ** (attempt + 4), _MOST_PARTICLES)
        target.tune(position[resample(weights, len(weights), rng)], particles, most)
        proposal = fit_mixture(position, weights, rng)
        sample = _draw(proposal, target, max(400 if target.noise else 2000, 60 * dimension), rng)
        if not sample.size:
            raise ValueError(
                "The data have no likelihood at any value near the draws in `idata`. The process "
                "can't give some observed value, or needs more `particles` to reach it."
            )
        possible = np.isfinite(sample.log_weights).sum()
        good = max(_GOOD_SHARE * np.exp(-(target.noise**2)) * possible, 20)
        if sample.size >= good or attempt == _MOST_PROPOSALS:
            break
        guide = sample
        if sample.size < 10 * dimension:
            guide, taken = temper(sample, proposal, target, rng)
            steps += taken
        position, weights = guide.position, truncate(guide.weights)
    return proposal, sample, steps


def pareto_k(weights: np.ndarray) -> float:
    """The shape of a generalised Pareto law fitted to the largest weights."""
    from scipy.stats import genpareto

    tail = np.sort(weights)[-int(min(len(weights) / 5, 3 * np.sqrt(len(weights)))) - 1 :]
    excess = tail[1:] - tail[0]
    return float(genpareto.fit(excess / excess.mean(), 0.3, floc=0)[0])


def _report(sample: Weighted, target: FilteredPosterior) -> dict:
    count = len(sample.position)
    return {
        "inference_library": "pymc_abcfc",
        "sampler": "refine",
        "effective_draws": sample.size,
        "pareto_k": pareto_k(sample.weights),
        "particles": target.particles if target.noise else 0,
        "likelihood_noise": target.noise,
        "log_marginal_likelihood": float(log_mean_exp(sample.log_weights)),
        "log_marginal_likelihood_error": math.sqrt(max(1 / sample.size - 1 / count, 0)),
    }


def _warn_if_unreliable(report: dict, wanted: float) -> None:
    if report["effective_draws"] >= wanted / 2 and (
        report["pareto_k"] <= _WORST_PARETO_K or report["effective_draws"] >= wanted
    ):
        return
    noise = report["likelihood_noise"]
    cure = (
        f"The log-likelihood's noise is {noise:.1f}. Raise `particles`, or give the process a "
        "`proposal`."
        if noise > 1.5
        else "Raise `evaluations`, or refine these results again."
    )
    warnings.warn(
        f"The refined draws are worth {report['effective_draws']:.0f} independent ones, with "
        f"Pareto k = {report['pareto_k']:.2f}, so they may be far from the posterior. {cure}",
        stacklevel=3,
    )


def _results(
    model: pm.Model,
    target: FilteredPosterior,
    sample: Weighted,
    shape: tuple[int, int],
    report: dict,
    rng: np.random.Generator,
) -> Results:
    """Each chain resamples its own share of the sample, so that R-hat can see poor weights."""
    (chains, draws), count = shape, len(sample.position)
    shares = np.array_split(np.flatnonzero(sample.log_weights > -np.inf), chains)
    shares = [share if len(share) else np.arange(count) for share in shares]
    weights = [Weighted(sample.position[x], sample.log_weights[x]).weights for x in shares]
    rows = [x[resample(w, draws, rng)] for x, w in zip(shares, weights, strict=True)]
    values = target.space.values(sample.position[np.concatenate(rows)])
    values = {name: np.array(x).reshape(*shape, *x.shape[1:]) for name, x in values.items()}
    posterior = labelled(model, values, ("chain", "draw"))
    distinct = [len(np.unique(x)) for x in rows]
    sample_stats = xr.Dataset(
        {
            "effective_draws": ("chain", list(map(effective_size, weights))),
            "distinct_draws": ("chain", distinct),
        },
        coords=posterior[["chain", "draw"]].coords,
    )
    groups = {"posterior": posterior, "sample_stats": sample_stats}
    groups = {k: x.assign_attrs(report, distinct_draws=sum(distinct)) for k, x in groups.items()}
    return to_results(groups | data_groups(model))
