import numpy as np
import pymc as pm
import pytest
import xarray as xr

import pymc_abcfc as pma

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_a_sound_fit_passes_also_from_a_file(ma2_model, fit, tmp_path):
    model = ma2_model(2)
    fit(model, simulations=100_000).to_netcdf(tmp_path / "fit.nc")
    report = pma.diagnose(xr.open_datatree(tmp_path / "fit.nc"), model=model, random_seed=0)
    assert report.ok and repr(report).startswith("No problem found by the 6 checks")
    assert report["identification"].details.identified


def test_each_fault_is_found_by_its_own_check(ma2_model, normal_model, fit):
    with ma2_model(1) as model:
        assert pma.diagnose(fit(model, simulations=100_000), random_seed=0).problems == [
            "identification"
        ]
    with normal_model(variance=3) as model:
        assert "fit" in pma.diagnose(fit(model), random_seed=0).problems
    with normal_model():
        wide = pma.sample_rejection_abc(
            quantile=0.05, simulations=20_000, random_seed=0, progressbar=False
        )
        report = pma.diagnose(wide, random_seed=0)
    assert report.problems == ["tolerance"] and "Next: Use `sample_smc_abc`" in repr(report)


def test_what_cannot_run_is_skipped_with_a_reason(normal_model, fit):
    model = normal_model()
    idata = fit(model)
    assert pma.diagnose(idata)["fit"].next_step == "Give `model`."
    small = pma.diagnose(idata, simulations=1000, model=model, random_seed=0)
    assert [small[name].verdict for name in ("fit", "identification")] == ["ok", "skipped"]
    bare = xr.DataTree.from_dict({"posterior": xr.Dataset({"mu": idata.posterior["mu"]})})
    table = pma.simulate_table(100_000, model=model, random_seed=0, progressbar=False)
    report = pma.diagnose(bare, table=table, model=model, random_seed=0)
    ran = [name for name, check in report.items() if check.verdict != "skipped"]
    assert ran == ["fit", "identification", "calibration"]


def test_failures_are_reported_and_names_are_escaped(fit):
    def simulate(rng, a, size):
        return np.where(a > 0, rng.normal(size=size), np.nan)

    with pm.Model() as model:
        pma.Simulator("y", simulate, pm.Normal("<i>a"), vectorized=True, observed=[0.0])
        report = pma.diagnose(fit(model), simulations=50_000, random_seed=0)
    assert report.problems == ["failures", "identification"]
    assert "&lt;i&gt;a" in report._repr_html_() and "<i>" not in report._repr_html_()


def test_learned_and_refined_results_pass():
    returns = pma.simulate(pma.StochasticVolatility(0.0, 0.9, 0.5), 300, random_seed=0)[0]
    with pm.Model():
        process = pma.StochasticVolatility(pm.Uniform("mu", -3, 3), 0.9, pm.Uniform("s", 0.02, 1))
        pma.ProcessSimulator("y", process, observed=returns)
        idata = pma.sample_smc_abc(400, simulations=100_000, random_seed=0, progressbar=False)
        refined = pma.refine(idata, random_seed=0, progressbar=False)
        reports = [pma.diagnose(x, simulations=40_000, random_seed=0) for x in (idata, refined)]
        table = pma.simulate_table(30_000, random_seed=0, progressbar=False)
        calibration = pma.check_calibration(table, datasets=40, adjust=True, random_seed=0)
    assert all(report.ok and report["identification"].verdict == "ok" for report in reports)
    assert [report["adjustment"].verdict for report in reports] == ["ok", "skipped"]
    assert pma.tolerance_path(idata)["excess"][0] < 0.3
    assert calibration.calibrated and (calibration.coverage["width"] < 0.5).all()


def test_a_fit_from_a_table_is_judged_on_its_own_summaries(ma2_model):
    with ma2_model(2):
        table = pma.simulate_table(50_000, random_seed=0, progressbar=False)
        names = table.summaries["summary"].to_numpy().tolist()
        few, whole = (
            pma.sample_rejection_abc(table=table, summaries=x, random_seed=0)
            for x in (names[:1], names)
        )
        report = pma.diagnose(few, random_seed=0)
    verdicts = [report[name].verdict for name in ("failures", "fit", "identification")]
    assert verdicts[0] == "skipped" and verdicts[1] != "skipped" and verdicts[2] == "problem"
    other = pma.diagnose(whole, model=ma2_model(1), random_seed=0)
    assert "doesn't have" in other["identification"].finding


def test_draws_that_cannot_be_checked_do_not_pass(ma2_model):
    draws = xr.Dataset({"theta": (("chain", "draw", "lag"), np.full((1, 5, 2), 3.0))})
    idata = xr.DataTree.from_dict({"posterior": draws})
    assert not pma.diagnose(idata).ok
    with pytest.raises(ValueError, match="rule out every draw"):
        pma.diagnose(idata, model=ma2_model(2))
