"""Regression adjustment: move each draw to where it would be had its summaries matched exactly."""

import warnings
from typing import Literal, get_args

import numpy as np
import pymc as pm

from pymc_abcfc._bridge.inference_data import Results, groups_of, labelled, to_results
from pymc_abcfc._bridge.parameters import ParameterSpace
from pymc_abcfc._bridge.seeds import RandomSeed, seed_sequence
from pymc_abcfc.inference.problem import find_simulators
from pymc_abcfc.inference.results import positions_of

Method = Literal["linear", "ridge", "nonlinear"]
_DRAWS_PER_SUMMARY = 5
_DATA_GROUPS = ("sample_stats", "observed_data", "constant_data")


def regression_adjust(
    idata: Results,
    method: Method = "linear",
    *,
    random_seed: RandomSeed = 0,
    model: pm.Model | None = None,
) -> Results:
    """New results with θ* = m(s_obs) + (θ − m(s)) σ(s_obs) / σ(s), for a regression of θ on s.

    The regression is fitted to the accepted draws, in unconstrained space, so the adjusted draws
    keep to their priors' support. Discrete variables stay as they are, and so does a draw that a
    potential would forbid. Deterministics are computed again.

    Parameters
    ----------
    idata
        Results of `sample_rejection_abc` or `sample_smc_abc`.
    method
        `"linear"`: least squares, with constant σ. `"ridge"`: the same with a cross-validated
        penalty, for many or collinear summaries. `"nonlinear"`: a small neural network for m, and
        a log-linear model for σ.
    random_seed
        Seeds the network.
    """
    if method not in get_args(Method):
        raise ValueError(f"`method` is {method!r}. Give one of {get_args(Method)}.")
    model = pm.modelcontext(model)
    groups = groups_of(idata)
    posterior, stats = groups["posterior"], groups.get("sample_stats")
    if stats is None or "summaries" not in stats or stats.attrs["replicates"] > 1:
        raise ValueError(
            "`idata` holds no accepted summaries. Give results of `sample_rejection_abc`, or of "
            "`sample_smc_abc` without synthetic likelihood."
        )
    if "adjustment" in posterior.attrs:
        raise ValueError("`idata` is adjusted already. Give the sampler's own results.")
    space = ParameterSpace(model, find_simulators(model))
    if not space.has_density:
        raise ValueError("A prior of this model has no density, so its draws can't be moved.")

    rng = np.random.default_rng(seed_sequence(random_seed))
    position = positions_of(space, posterior, rng).reshape(-1, space.size)
    if "learned_summaries" in stats:
        summaries = stats["learned_summaries"]
        observed = np.zeros(summaries.shape[2])
    else:
        summaries, observed = stats["summaries"], stats["observed_summaries"].to_numpy()
    names = summaries[summaries.dims[2]].to_numpy()
    offsets = _offsets(summaries.to_numpy().reshape(len(position), -1), observed, names)
    adjusted, free = position.copy(), ~space.discrete
    if offsets.size and free.any():
        adjusted[:, free] = _adjust(position[:, free], offsets, method, rng)
    forbidden = ~np.isfinite(space.log_prior(adjusted) + space.log_factor(adjusted))
    adjusted[forbidden] = position[forbidden]

    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    values = {
        name: np.array(x).reshape(*shape, *x.shape[1:])
        for name, x in space.values(adjusted).items()
    }
    new = labelled(model, values, ("chain", "draw")).assign_coords(
        chain=posterior["chain"], draw=posterior["draw"]
    )
    kept = {name: groups[name] for name in _DATA_GROUPS if name in groups}
    return to_results({"posterior": new.assign_attrs(posterior.attrs, adjustment=method)} | kept)


def _offsets(summaries: np.ndarray, observed: np.ndarray, names: np.ndarray) -> np.ndarray:
    """s − s_obs in standard deviations, for the summaries that vary."""
    sd = summaries.std(axis=0)
    varies = sd > 1e-12 * np.abs(observed)
    offsets = (summaries - observed)[:, varies] / sd[varies]
    if (outside := (offsets > 0).all(axis=0) | (offsets < 0).all(axis=0)).any():
        warnings.warn(
            f"No draw reaches the observed value of {names[varies][outside][:5].tolist()}, so the "
            "adjustment extrapolates and may be wrong. The model may not fit these data.",
            stacklevel=3,
        )
    return offsets


def _adjust(
    position: np.ndarray, offsets: np.ndarray, method: Method, rng: np.random.Generator
) -> np.ndarray:
    # Resampling repeats draws, which must not pass for independent ones.
    _, rows, inverse, counts = np.unique(
        position, axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    if method != "ridge" and len(rows) < _DRAWS_PER_SUMMARY * (offsets.shape[1] + 1):
        raise ValueError(
            f"{len(rows)} distinct draws are too few for a regression on {offsets.shape[1]} "
            'summaries. Use `method="ridge"`, more draws, or fewer summaries.'
        )
    centre, sd = position.mean(axis=0), position.std(axis=0).clip(1e-300)
    x, y = offsets[rows], (position[rows] - centre) / sd
    at_observed, residuals = linear_fit(x, y, counts, penalised=method == "ridge")
    if method == "nonlinear":
        correction, residuals = _nonlinear_fit(x, residuals, counts, rng)
        at_observed = at_observed + correction
    return centre + sd * (at_observed + residuals)[inverse]


def linear_fit(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, penalised: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The fit at zero, and the leave-one-out residuals, which overfitting does not shrink."""
    x_mean, y_mean = np.average(x, 0, weights), np.average(y, 0, weights)
    root = np.sqrt(weights)[:, None]
    left, singular, right = np.linalg.svd(root * (x - x_mean), full_matrices=False)
    projection = left.T @ (root * (y - y_mean))
    fits = []
    for penalty in singular[0] ** 2 * (
        np.geomspace(1e-12, 10, 27) if penalised else np.array([1e-12])
    ):
        shrink = singular**2 / (singular**2 + penalty)
        slopes = right.T @ ((singular / (singular**2 + penalty))[:, None] * projection)
        leverage = left**2 @ shrink + weights / weights.sum()
        residuals = (y - y_mean - (x - x_mean) @ slopes) / np.maximum(1 - leverage, 1e-12)[:, None]
        fits.append((y_mean - x_mean @ slopes, residuals))
    return min(fits, key=lambda fit: np.log(weights @ fit[1] ** 2 + 1e-300).sum())


def _nonlinear_fit(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The fit at zero, and the residuals rescaled to the spread that they would have there."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import GammaRegressor
    from sklearn.neural_network import MLPRegressor

    unit = y.std(axis=0).clip(1e-12)
    zero = np.zeros((1, x.shape[1]))
    network = MLPRegressor(
        hidden_layer_sizes=(16,),
        activation="tanh",
        solver="lbfgs",
        alpha=2.0,
        max_iter=300,
        random_state=rng.integers(2**32),
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit(np.repeat(x, weights, 0), np.repeat(y / unit, weights, 0).squeeze())
        residuals = y / unit - network.predict(x).reshape(y.shape)
        features = np.hstack([x, x**2])
        for column in residuals.T:
            squares = column**2 / np.mean(column**2) + 1e-6
            spread = GammaRegressor(alpha=features.shape[1] * 5 / len(x)).fit(
                features, squares, weights
            )
            column *= np.exp(-0.5 * features @ spread.coef_)
    return unit * network.predict(zero).ravel(), unit * residuals
