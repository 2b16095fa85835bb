"""Forecasts that average over draws of the parameters, each with a filter of its own.

p(y(T+h) | y) ≈ mean over θᵢ and over states x(T+h) drawn given θᵢ and y, of p(y(T+h) | x, θᵢ).
The draws have equal weights, since the likelihood of the fitted data would count those twice.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from pymc_abcfc._bridge.seeds import substream
from pymc_abcfc._kernels.pool import thread_map_if_slow
from pymc_abcfc.filtering import Cloud, FilterRun, Particles, propagate, run_filter
from pymc_abcfc.forecasting.marginal import Marginal, from_density, from_draws
from pymc_abcfc.forecasting.mixture import mixture_density
from pymc_abcfc.forecasting.pilot import Plan, plan_filter
from pymc_abcfc.forecasting.scores import assess, blank_scores
from pymc_abcfc.forecasting.updating import BayesUpdate
from pymc_abcfc.inference.particles import log_mean_exp, resample
from pymc_abcfc.processes.equations import Equations, pair
from pymc_abcfc.processes.inputs import first_observed

Arrays = Mapping[str, np.ndarray]

DRAWS = 250
"""The default number of parameter draws behind a score."""
_COMPONENTS = 2000
_SMOOTHED_DRAWS = 8000
_CHUNK = 256
"""Steps filtered at a time, so that memory doesn't grow with the hold-out."""
_QUICK_FORECAST = 7e-4
"""Seconds. A forecast that is scored faster than this spends most of them in Python."""


def paths_per_draw(equations: Equations, draws: int) -> int:
    """Few particles for each of many draws go a long way. Smoothing draws takes more."""
    return max(4, -(-(_COMPONENTS if equations.log_densities else _SMOOTHED_DRAWS) // draws))


@dataclass(frozen=True)
class Request:
    """What to find out at each origin."""

    horizons: np.ndarray
    levels: np.ndarray
    cumulative: bool


@dataclass(frozen=True)
class _Origin:
    """The particles `kept` before a `row`, and each draw's log-likelihood of that row."""

    row: int
    kept: Particles
    terms: np.ndarray
    log_weights: np.ndarray | None


@dataclass(frozen=True)
class Forecaster:
    """A process under `draws` values of its `parameters`, with `keep` paths for each.

    Rows of `covariates` count from the first of `values`, and may run past their end.
    """

    equations: Equations
    parameters: Arrays
    values: np.ndarray
    covariates: Arrays
    draws: int
    keep: int
    cores: int | None

    @property
    def scores_by_filter(self) -> bool:
        """Whether a one-step log score is the filter's own term, which uses all the particles."""
        return self.values.shape[1] == 1 and self.equations.log_densities is not None

    def plan(
        self,
        rows: range,
        particles: int | None,
        seed: np.random.SeedSequence,
        reads_on: bool = True,
    ) -> Plan:
        """A plan for filtering these rows."""
        values, covariates = self._data(self._from_first_value(rows))
        return plan_filter(
            self.equations,
            self.parameters,
            values,
            covariates,
            draws=self.draws,
            particles=particles,
            reads_on=reads_on,
            seed=seed,
            cores=self.cores,
        )

    def filter(self, rows: range, plan: Plan, seed: np.random.SeedSequence) -> FilterRun:
        """The filter's report on the last of these rows."""
        seen = np.flatnonzero(~np.isnan(self.values[rows.start : rows.stop]).any(axis=1))
        if plan.memory and plan.memory < len(seen):  # A gap does not help the filter to forget.
            rows = rows[seen[-plan.memory] :]
        rows = self._from_first_value(rows)
        return self._run(rows, plan.particles, seed, report_from=len(rows) - 1)

    def paths_after(
        self, rows: range, steps: int, particles: int | None, seed: np.random.SeedSequence
    ) -> Particles:
        """Paths over the `steps` rows that follow these, of shape (draws × keep, steps, ...)."""
        pilot_seed, filter_seed, path_seed = seed.spawn(3)
        run = self.filter(rows, self.plan(rows, particles, pilot_seed, reads_on=False), filter_seed)
        return self._paths(run.kept[:, -1], rows.stop, steps, np.random.default_rng(path_seed))

    def _paths(self, kept: Particles, row: int, steps: int, rng: np.random.Generator) -> Particles:
        """Paths over the `steps` rows from `row`, after particles of shape (draws, keep, ...)."""
        start = Particles(
            {name: x.reshape(-1, *x.shape[2:]) for name, x in kept.state.items()},
            kept.values.reshape(-1, kept.values.shape[-1]),
        )
        # Steps past the last covariate are never scored, but must draw the same random numbers.
        ahead = np.arange(row, row + steps)
        covariates = {name: x.take(ahead, 0, mode="clip") for name, x in self.covariates.items()}
        paths = propagate(self.equations, self._repeated, start, covariates, steps=steps, rng=rng)
        if not np.isfinite(paths.values).all():
            draw = np.isfinite(paths.values).all(axis=(1, 2)).argmin() // self.keep
            at = {name: x[draw].tolist() for name, x in self.parameters.items()}
            raise ValueError(
                f"{self.equations.name} has no finite forecast at {at}: some distribution's "
                "argument is invalid, or the path explodes. Keep the priors in the valid range."
            )
        return paths

    def marginals(self, paths: Particles, row: int, horizon: int, total: bool) -> list[Marginal]:
        """Each series' forecast `horizon` steps along paths from `row`, or that of its `total`."""
        equations, step = self.equations, horizon - 1
        values = paths.values[:, step]
        shifts = paths.values[:, : step if total else 0].sum(axis=1)
        columns = zip(
            equations.values, equations.counts, (values + shifts).T, shifts.T, strict=True
        )
        if equations.log_densities is None:
            return [from_draws(draws, counts=counts) for _, counts, draws, _ in columns]
        components = (
            pair(equations.parameters, self._repeated)
            | pair(equations.covariates, {k: x[row + step] for k, x in self.covariates.items()})
            | pair(equations.state, {name: x[:, step] for name, x in paths.state.items()})
            | dict(zip(equations.values.values(), values.T, strict=True))
        )
        return [
            from_density(mixture_density(equations, name, components, shift), draws, counts=counts)
            for name, counts, draws, shift in columns
        ]

    def score(
        self,
        run: FilterRun,
        rows: range,
        request: Request,
        seed: np.random.SeedSequence,
        update_every: int | None = None,
    ) -> np.ndarray:
        """What `assess` finds, over (origin, horizon, series), for forecasts from each of `rows`.

        The first row is the one after the last that `run` read, and the filter reads on from it.
        With `update_every`, the draws are weighted so often by the likelihood of the rows read
        since the first. The scores then end before an origin whose weights are too uneven.
        """
        gaps = rows.start + np.flatnonzero(np.isnan(self.values[rows]).any(axis=1))
        # An exact filter needs particles from its first gap on, and must not see that coming.
        starts = sorted({*rows[::_CHUNK], *gaps[:1]})
        scores: list[np.ndarray] = []
        update = BayesUpdate(self.draws, update_every)
        forecasts = len(request.horizons) * self.values.shape[1]
        for chunk in map(range, starts, [*starts[1:], rows.stop]):
            before, run = run, self._run(chunk, run.particles, run.end)
            origins = [
                _Origin(row, run.kept[:, step - 1] if step else before.kept[:, -1], terms, weights)
                for step, (row, terms, weights) in enumerate(
                    zip(chunk, run.log_likelihood.T, update(run.log_likelihood), strict=False)
                )
            ]
            score = partial(self._score_origin, request, seed)
            scores += thread_map_if_slow(score, origins, self.cores, _QUICK_FORECAST * forecasts)
            if len(origins) < len(chunk):
                break
        return np.array(scores)

    def _score_origin(
        self, request: Request, seed: np.random.SeedSequence, origin: _Origin
    ) -> np.ndarray:
        row, kept, terms, horizons = origin.row, origin.kept, origin.terms, request.horizons
        series, rng, chosen = (
            self.values.shape[1],
            np.random.default_rng(substream(seed, row)),
            self,
        )
        if origin.log_weights is not None:
            picks = np.sort(resample(np.exp(origin.log_weights), self.draws, rng))
            chosen = replace(self, parameters={k: x[picks] for k, x in self.parameters.items()})
            kept, terms = kept[picks], terms + origin.log_weights
        paths = chosen._paths(kept, row, int(horizons[-1]), rng)
        scores = blank_scores((len(horizons), series), request.levels)
        reach = min((len(x) for x in self.covariates.values()), default=np.inf)
        for ahead, horizon in enumerate(horizons[horizons <= reach - row]):
            came = self.values[row if request.cumulative else row + horizon - 1 : row + horizon]
            values = came.sum(axis=0) + (np.nan if row + horizon > len(self.values) else 0)
            log_score = (
                float(log_mean_exp(terms)) if self.scores_by_filter and horizon == 1 else None
            )
            forecasts = chosen.marginals(paths, row, horizon, request.cumulative)
            scores[ahead] = [
                assess(forecast, value, request.levels, rng, log_score)
                for forecast, value in zip(forecasts, values, strict=True)
            ]
        return scores

    def _run(
        self,
        rows: range,
        particles: int,
        start: Cloud | np.random.SeedSequence,
        report_from: int = 0,
    ) -> FilterRun:
        return run_filter(
            self.equations,
            self.parameters,
            *self._data(rows),
            draws=self.draws,
            particles=particles,
            start=start,
            report_from=report_from,
            keep=self.keep,
            cores=self.cores,
        )

    def _data(self, rows: range) -> tuple[np.ndarray, Arrays]:
        span = slice(rows.start, rows.stop)
        return self.values[span], {name: x[span] for name, x in self.covariates.items()}

    def _from_first_value(self, rows: range) -> range:
        return rows[first_observed(self.values[rows.start : rows.stop]) :]

    @cached_property
    def _repeated(self) -> dict[str, np.ndarray]:
        return {name: np.repeat(x, self.keep, axis=0) for name, x in self.parameters.items()}
