"""Whether the model can produce data like those observed."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm
import scipy
import xarray as xr

from pymc_abcfc._bridge.inference_data import Results
from pymc_abcfc._bridge.seeds import RandomSeed, seed_sequence
from pymc_abcfc.diagnostics.draws import read_accepted
from pymc_abcfc.diagnostics.replication import (
    Standardiser,
    Whitener,
    measurement_noise,
    posterior_positions,
    replicate,
)
from pymc_abcfc.inference.problem import read_problem
from pymc_abcfc.inference.warning_signs import price_warning

SIMULATIONS, FEWEST_SIMULATIONS = 2000, 400
_ACCEPTANCE = np.array([0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5])
_TESTED = 2
_MOST_COMPARED = 2000


@dataclass(frozen=True, eq=False)
class Fit:
    """What `check_fit` found.

    Attributes
    ----------
    fits
        Whether `p_value` is above the level, and there is no `advice`.
    p_value
        Twice the smaller of the next two.
    distance_p_value
        The share of simulated data sets that lie farther from the others' centre than the data.
    acceptance_p_value
        The share that need a wider tolerance than the data do to accept 1% of the others.
    summaries
        For each summary: its `observed` value, the simulated `median`, the `lower` and `upper`
        ends of the central 95%, the share of simulations `below` it, and its `z` score.
    acceptance
        The `tolerance` at which the data accept each share of the simulations, with the `lower`,
        `median` and `upper` tolerances that data from the model need.
    advice
        A warning, if the data look like prices and the model's like returns.
    """

    fits: bool
    p_value: float
    distance_p_value: float
    acceptance_p_value: float
    summaries: pd.DataFrame
    acceptance: pd.DataFrame
    advice: str

    def __bool__(self) -> bool:
        return self.fits

    def __repr__(self) -> str:
        if self.fits:
            return f"The model reproduces the observed summaries (p = {self.p_value:.2g})."
        if self.advice:
            return self.advice
        worst = self.summaries.iloc[np.argsort(-self.summaries["z"].abs().to_numpy())[:3]]
        outside = "; ".join(
            f"{row.Index} is {row.observed:.3g}, against {row.lower:.3g} to {row.upper:.3g}"
            for row in worst.itertuples()
            if not row.lower <= row.observed <= row.upper
        )
        cause = outside or "each is usual, but not their combination"
        return f"The model can't reproduce the summaries (p = {self.p_value:.2g}): {cause}."


def check_fit(
    idata: Results,
    *,
    simulations: int = SIMULATIONS,
    level: float = 0.01,
    model: pm.Model | None = None,
    cores: int | None = None,
    random_seed: RandomSeed = None,
) -> Fit:
    """Compare the observed summaries with ones simulated at the posterior draws.

    Half of the simulations fix a Mahalanobis distance, and the other half stand in for the data, to
    show how far off data from the model itself would lie. The posterior has seen the data, so on a
    correct model the p-values fall below `level` less often than that. Where the simulator is
    deterministic, its `epsilon` is added as normal noise.

    Parameters
    ----------
    idata
        Posterior draws from any sampler.
    simulations
        The least p-value possible is about 4 / `simulations`.
    level
        The p-value at or below which the model is said not to fit.
    """
    if not 0 < level < 1 or simulations * level < 4:
        raise ValueError(
            f"{simulations} `simulations` can't give a p-value below a `level` of {level}. "
            "Give a level in (0, 1), and at least 4 / level simulations."
        )
    model = pm.modelcontext(model)
    problem, rng = read_problem(model), np.random.default_rng(seed_sequence(random_seed))
    position = posterior_positions(problem, idata, rng)
    position = position[np.arange(int(simulations)) % len(position)]
    simulated = replicate(problem, position, 1, int(rng.integers(2**63)), cores)[:, 0]
    noise = measurement_noise(
        problem, replicate(problem, position[:20], 3, int(rng.integers(2**63)), cores)
    )
    simulated = simulated[~np.isnan(simulated).any(axis=1)]
    simulated += noise * rng.standard_normal(simulated.shape)

    standardise = Standardiser.fit(simulated[::2])
    reference = standardise(simulated[::2])
    centre = reference.mean(axis=0)
    whiten = Whitener.fit(reference - centre, 1e-4)
    # The data come first, and their stand-ins after.
    rivals = whiten(standardise(np.vstack([problem.observed, simulated[1::2]])) - centre)
    between = scipy.spatial.distance.cdist(rivals, whiten(reference[:_MOST_COMPARED] - centre))
    tolerances = np.quantile(between, _ACCEPTANCE, axis=1)
    p_values = [_tail(np.linalg.norm(rivals, axis=1)), _tail(tolerances[_TESTED])]
    p_value = min(2 * min(p_values), 1.0)

    observed = problem.observed
    summaries = {
        "observed": observed,
        **_band(simulated),
        "below": (simulated < observed).mean(axis=0) + (simulated == observed).mean(axis=0) / 2,
        "z": (observed - standardise.centre) / standardise.scale,
    }
    acceptance = {"tolerance": tolerances[:, 0], **_band(tolerances[:, 1:].T)}
    advice = price_warning(model, problem, position)
    return Fit(
        fits=p_value > level and not advice,
        p_value=p_value,
        distance_p_value=p_values[0],
        acceptance_p_value=p_values[1],
        summaries=pd.DataFrame(summaries, pd.Index(problem.summary_names, name="summary")),
        acceptance=pd.DataFrame(acceptance, pd.Index(_ACCEPTANCE, name="acceptance")),
        advice=advice,
    )


def adjustment_gap(idata: Results) -> xr.Dataset:
    """How far a linear regression adjustment would move the posterior mean.

    The accepted summaries of a correct model surround the observed ones, and the mean hardly moves.
    If they lie to one side, the regression extrapolates. No simulation is needed.

    Returns
    -------
    For each `parameter`, the `plain` and `adjusted` means, and their `gap` in posterior standard
    deviations. The `p_value` is the share of the accepted simulations that would give as large a
    gap, had they been the data.
    """
    accepted = read_accepted(idata)
    plain, adjusted = accepted.parameters.to_numpy(), accepted.adjusted()
    mean, sd = accepted.moments(plain)
    moves = (adjusted - plain) / sd
    gap, _ = accepted.moments(moves)
    as_large = np.abs(moves - gap).max(axis=1, initial=0) >= np.abs(gap).max(initial=0)
    p_value = (1 + accepted.counts @ as_large) / (1 + accepted.counts.sum())
    columns = {"plain": mean, "adjusted": mean + gap * sd, "gap": gap}
    return xr.Dataset(
        {name: ("parameter", x) for name, x in columns.items()} | {"p_value": p_value},
        {"parameter": list(accepted.parameters)},
    )


def _tail(statistic: np.ndarray) -> float:
    """The share of the values that are at least the first."""
    return float(np.mean(statistic >= statistic[0]))


def _band(values: np.ndarray) -> dict[str, np.ndarray]:
    ends = np.quantile(values, [0.025, 0.5, 0.975], axis=0)
    return dict(zip(("lower", "median", "upper"), ends, strict=True))
