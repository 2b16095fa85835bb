"""All the checks of one result, each with a verdict and a next step."""

import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from html import escape
from typing import Any, Literal

import numpy as np
import pymc as pm
import xarray as xr

from pymc_abcfc._bridge.inference_data import Results, groups_of
from pymc_abcfc._bridge.seeds import RandomSeed, seed_sequence
from pymc_abcfc.diagnostics import identification, misspecification
from pymc_abcfc.diagnostics.calibration import Calibration, check_calibration
from pymc_abcfc.diagnostics.draws import has_accepted
from pymc_abcfc.forecasting.posterior import read_posterior
from pymc_abcfc.inference.problem import read_problem
from pymc_abcfc.inference.table import SimulationTable
from pymc_abcfc.inference.warning_signs import CURE, TOO_WIDE, enough_draws

Verdict = Literal["ok", "problem", "skipped"]

_LEVEL = 0.01
_LARGE_GAP = 0.5
_MANY_FAILURES = 0.1
_FEWEST_REPLICATES = 50
_COLOURS = {"ok": "#1a7f37", "problem": "#cf222e", "skipped": "#6e7781"}


@dataclass(frozen=True)
class Check:
    """`details` is what the check's own function returned, if it has one."""

    verdict: Verdict
    finding: str
    next_step: str = "Nothing to do."
    details: Any = None


@dataclass(frozen=True, eq=False)
class Report(Mapping[str, Check]):
    """Checks by name, each with a `verdict`, a `finding`, a `next_step` and its `details`."""

    checks: dict[str, Check]

    @property
    def problems(self) -> list[str]:
        return [name for name, check in self.items() if check.verdict == "problem"]

    @property
    def ok(self) -> bool:
        """Whether some check ran, and none found a problem."""
        return not self.problems and any(check.verdict == "ok" for check in self.values())

    def __getitem__(self, name: str) -> Check:
        return self.checks[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.checks)

    def __len__(self) -> int:
        return len(self.checks)

    def _headline(self) -> str:
        if self.problems:
            return f"Don't rely on this result yet. Problems: {', '.join(self.problems)}."
        ran = sum(check.verdict == "ok" for check in self.values())
        return f"No problem found by the {ran} checks that ran." if ran else "No check could run."

    def __repr__(self) -> str:
        lines, indent = [self._headline(), ""], " " * 25
        for name, check in self.items():
            verdict = check.verdict.upper() if check.verdict == "problem" else check.verdict
            first = f"{name:16}{verdict:9}"
            lines += textwrap.wrap(
                check.finding, 88, initial_indent=first, subsequent_indent=indent
            )
            if check.verdict != "ok":
                step = f"Next: {check.next_step}"
                lines += textwrap.wrap(step, 88, initial_indent=indent, subsequent_indent=indent)
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        def row(tag: str, *cells: str) -> str:
            return "".join(
                ["<tr>", *(f'<{tag} style="text-align:left">{x}</{tag}>' for x in cells)]
            )

        rows = [row("th", "Check", "Verdict", "Finding", "Next step")]
        for name, check in self.items():
            verdict = f'<b style="color:{_COLOURS[check.verdict]}">{check.verdict}</b>'
            rows.append(row("td", name, verdict, escape(check.finding), escape(check.next_step)))
        return f"<p><b>{self._headline()}</b></p><table>{'</tr>'.join(rows)}</tr></table>"


def diagnose(
    idata: Results,
    *,
    simulations: float | None = None,
    table: SimulationTable | None = None,
    model: pm.Model | None = None,
    cores: int | None = None,
    random_seed: RandomSeed = None,
) -> Report:
    """Check a fit's tolerance, draws and failures, and its model's fit and identification.

    Parameters
    ----------
    idata
        Results of any sampler. A check that doesn't apply to them is skipped, with the reason.
    simulations
        About the most to spend. By default, as many as the fit took, or up to five times as many
        if the identification check needs that.
    table
        Simulations from `simulate_table`, on which to check calibration too.
    model
        Without one, here or as the context, only the checks that need no simulation run.
    """
    read_posterior(idata)
    attrs, rng = idata.posterior.attrs, np.random.default_rng(seed_sequence(random_seed))
    model = model or pm.Model.get_context(error_if_none=False)
    stats = groups_of(idata).get("sample_stats", xr.Dataset())
    # A fit from a table spends nothing, and its stage counts the table's rows.
    took = attrs.get("simulations", np.inf) or int(np.sum(stats.get("stage_simulations", 0)))
    least = identification.SIMULATIONS_PER_REPLICATE * _FEWEST_REPLICATES
    budget = max(took, min(least, 5 * took)) if simulations is None else simulations
    checks = {"tolerance": _tolerance(attrs)}
    if "effective_draws" in attrs:
        checks["draws"] = _draws(attrs, idata.posterior.sizes)
    if "failed_simulations" in attrs:
        checks["failures"] = _failures(attrs)
    checks["adjustment"] = _adjustment(idata)
    if model is None:
        skipped = Check("skipped", "It needs to simulate.", "Give `model`.")
        return Report(checks | dict.fromkeys(["fit", "identification", "calibration"], skipped))
    shared: dict[str, Any] = {"model": model, "cores": cores, "random_seed": rng}
    checks["fit"] = _fit(idata, budget, shared)
    known = read_problem(model).summary_names
    used = stats["summary"].to_numpy().tolist() if "summary" in stats.coords else known
    if not set(used) <= set(known):
        skipped = Check(
            "skipped",
            "The fit used summaries that this model doesn't have.",
            "Give the model that was fitted, such as a selection's `model`.",
        )
        return Report(checks | dict.fromkeys(["identification", "calibration"], skipped))
    shared["summaries"] = None if used == known else used
    checks["identification"] = _identification(idata, budget, shared)
    checks["calibration"] = (
        Check("skipped", "It needs a table.", "Give `table=pma.simulate_table()`.")
        if table is None
        else _calibration(check_calibration(table, level=_LEVEL, **shared))
    )
    return Report(checks)


def _judge(passed: bool, finding: str, cure: str, details: Any = None) -> Check:
    if passed:
        return Check("ok", finding, details=details)
    return Check("problem", finding, cure, details)


def _tolerance(attrs: Mapping[str, Any]) -> Check:
    if attrs.get("beta", 1) < 1:
        finding = f"The run ended with the model's kernel raised to the power {attrs['beta']:.2g}."
        return Check("problem", finding, CURE)
    tolerance, effect = attrs.get("tolerance", np.nan), attrs.get("tolerance_effect", np.nan)
    if np.isnan(tolerance) or np.isnan(effect) or "adjustment" in attrs:
        return Check(
            "skipped",
            "These draws don't come straight from a tolerance.",
            "If `epsilon` is not meant as noise, compare with a fit that leaves it out.",
        )
    finding = (
        f"A tolerance of {tolerance:.3g} widens or shifts the posterior by as much as "
        f"{effect:.0%} of its variance."
    )
    if attrs.get("quantile", 0) > attrs.get("rate_quantile", 1):
        finding += (
            f" The quantile is {attrs['quantile']:.2g}, and the rate for this much data asks for "
            f"{attrs['rate_quantile']:.2g}."
        )
    sampler = "Use `sample_smc_abc`. " if attrs["sampler"] == "rejection" else ""
    lower = "Lower `tolerance`, or leave it out. " if attrs["stop_reason"] == "target" else ""
    return _judge(effect <= TOO_WIDE, finding, sampler + lower + CURE)


def _draws(attrs: Mapping[str, Any], sizes: Mapping[str, int]) -> Check:
    draws, effective = sizes["chain"] * sizes["draw"], attrs["effective_draws"]
    finding = f"The {draws:,} draws are worth {min(effective, draws):,.0f} independent ones."
    cure = "Raise `evaluations`, or refine again." if attrs["sampler"] == "refine" else CURE
    return _judge(effective >= enough_draws(draws), finding, cure)


def _failures(attrs: Mapping[str, Any]) -> Check:
    failed, spent = attrs["failed_simulations"], attrs["simulations"]
    if not spent:
        return Check("skipped", "A table leaves out what failed.", "Read the table's `failed`.")
    return _judge(
        failed <= _MANY_FAILURES * spent,
        f"{failed:,} of {spent:,} simulations gave NaN or infinity.",
        "Those values were rejected, which changes the prior. If they are not invalid, mend the "
        "simulator; if they are, rule them out in the priors.",
    )


def _adjustment(idata: Results) -> Check:
    if not has_accepted(idata) or np.isnan(idata.posterior.attrs["tolerance"]):
        finding = "These draws don't come straight from a tolerance."
        return Check("skipped", finding, "Read the check of fit.")
    gaps = misspecification.adjustment_gap(idata)
    sizes = abs(gaps["gap"]).to_series()
    if sizes.empty:
        return Check("ok", "No parameter varies.", details=gaps)
    return _judge(
        gaps["p_value"].item() > _LEVEL or sizes.max() < _LARGE_GAP,
        f"Regression adjustment would move {sizes.idxmax()} the most, by {sizes.max():.2f} "
        f"standard deviations (p = {gaps['p_value'].item():.2g}).",
        "The accepted simulations lie to one side of the data. Don't use `regression_adjust`, and "
        "read the check of fit.",
        gaps,
    )


def _too_costly(needed: int) -> Check:
    finding = f"It needs about {needed:,} simulations, which is over the budget."
    return Check("skipped", finding, f"Give `simulations={needed:_}` or more.")


def _fit(idata: Results, budget: float, shared: dict[str, Any]) -> Check:
    if budget < misspecification.FEWEST_SIMULATIONS:
        return _too_costly(misspecification.FEWEST_SIMULATIONS)
    simulations = int(min(budget, misspecification.SIMULATIONS))
    fit = misspecification.check_fit(idata, simulations=simulations, level=_LEVEL, **shared)
    cure = (
        "Check the data's units, widen the priors or change the model. If the misfit doesn't "
        "matter to you, drop those summaries, and judge the model by `score_holdout`."
    )
    return _judge(fit.fits, repr(fit), cure, fit)


def _identification(idata: Results, budget: float, shared: dict[str, Any]) -> Check:
    cost = identification.SIMULATIONS_PER_REPLICATE
    replicates = int(min(budget / cost, identification.REPLICATES))
    if replicates < _FEWEST_REPLICATES:
        return _too_costly(cost * _FEWEST_REPLICATES)
    found = identification.check_identification(idata=idata, replicates=replicates, **shared)
    cure = (
        f"Add a summary that responds to {', '.join(found.parameters)}, or fix a parameter, or "
        "narrow the priors. Until then the prior decides among those values."
    )
    return _judge(found.identified, repr(found), cure, found)


def _calibration(found: Calibration) -> Check:
    worst = found.coverage["p_value"].idxmin()
    finding = (
        f"In rejection fits on the table, 90% intervals for {worst}, the worst, held the true "
        f"value {found.coverage.loc[worst, '90%']:.0%} of the time (p = {found.p_value:.2g})."
    )
    return _judge(found.calibrated, finding, "Use a larger table, or fewer summaries.", found)
