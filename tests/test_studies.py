"""Each study's quick mode reaches the study's conclusion, and writes its pictures."""

import importlib
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:The (budget|draws)")]


@pytest.fixture
def run(tmp_path, monkeypatch):
    plt.switch_backend("Agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "examples")

    def study(name, pictures):
        results = importlib.import_module(f"study_{name}").main(quick=True)
        assert [plt.imread(path).std() > 0 for path in tmp_path.glob("*.png")] == [True] * pictures
        return results

    yield study
    plt.close("all")


def test_ma2(run):
    results = run("ma2", 2)
    exact, close = results.loc["exact"], results.loc["lags 0 to 2"]
    for name, truth in {"θ1": 0.8, "θ2": 0.6, "σ": 1}.items():
        assert abs(exact[name] - truth) < 4 * exact[f"sd {name}"]
        assert abs(close[name] - truth) < 4 * close[f"sd {name}"]
    assert exact["sd θ2"] < close["sd θ2"] < results.loc["lags 0 to 1", "sd θ2"]


def test_merging(run):
    results, laplace_error = run("merging", 1)
    longest = results.xs(5000, level="T")
    assert laplace_error < 0.02
    assert (
        longest.loc["lags 0 to 2", "total_variation"]
        < longest.loc["lags 0 to 1", "total_variation"]
    )
    # No forecast beats the true one, and the exact one loses about k / 2T.
    ideal = -0.5 * np.log(2 * np.pi * np.e)
    assert (results["log_score"] < ideal).all()
    assert longest.loc["exact", "log_score"] > ideal - 10 / 5000


def test_asymptotics(run):
    results, path = run("asymptotics", 2)
    # A uniform kernel adds ε² / 3 to the exact variance, 1 / T.
    for rate in (0.25, 0.5, 0.75):
        expected = np.sqrt(1 + 10_000 * (0.6 * 1000**-rate) ** 2 / 3)
        assert results.loc[(rate, 10_000), "sd_ratio"] == pytest.approx(expected, rel=0.05)
    assert results.loc[(0.1, 10_000), "bias"] > results.loc[(0.1, 100), "bias"] > 1
    assert path["sd"].sel({"tolerance": path.enough}).item() == pytest.approx(1000**-0.5, rel=0.1)


def test_volatility(run):
    results = run("volatility", 3).mean()
    assert results["ABC, filter"] < results["ABC, no filter"]


def test_jumps(run):
    selection, means = run("jumps", 3)
    assert len(selection.ranking) == 4 and selection.best == selection.ranking["log_score"].idxmax()
    # A standard normal forecast of returns can't score above -0.919.
    assert (means["log_score", "returns"] > -0.919).all()
