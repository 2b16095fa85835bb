import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pymc_abcfc as pma

CANDIDATES = {"variance": pma.Autocovariances(0), "lags": [pma.Moments(1), pma.Autocovariances(1)]}
VALUES = pma.simulate(pma.ARMA(phi=0.8), 700, random_seed=0).to_numpy()[0]


def select(future, candidates=CANDIDATES, **options):
    with pm.Model():
        process = pma.ARMA(phi=pm.Uniform("rho", -0.95, 0.95))
        pma.ProcessSimulator("y", process, observed=VALUES[:500])
        return pma.select_summaries(
            candidates, future, simulations=100_000, random_seed=0, progressbar=False, **options
        )


@pytest.mark.parametrize("sampler", ["smc", "rejection"])
def test_summaries_that_miss_the_sign_lose(sampler):
    selection = select(VALUES[500:], sampler=sampler)
    assert selection.best == "lags"
    report = pma.diagnose(selection.idata, model=selection.model, simulations=20_000, random_seed=0)
    assert report["identification"].verdict == "ok"
    assert not selection.ranking.loc["variance", "in_mcs"]
    # The variance alone leaves two equal modes, and the first lag picks one.
    assert (selection.fits["variance"].posterior["rho"] > 0).mean() == pytest.approx(0.5, abs=0.1)
    rho = selection.idata.posterior["rho"].to_numpy()
    assert rho.min() > 0
    assert abs(rho.mean() - np.corrcoef(VALUES[1:500], VALUES[:499])[0, 1]) < rho.std() < 0.06
    assert list(selection.scores["time"]) == list(range(600, 700))
    ideal = -0.5 * (np.log(2 * np.pi) + (VALUES[600:] - 0.8 * VALUES[599:-1]) ** 2).mean()
    assert selection.test.loc["log_score", "mean"] == pytest.approx(ideal, abs=0.03)


def test_the_test_period_plays_no_part_in_the_choice():
    candidates = CANDIDATES | {"learned": pma.Learned(pma.Autocovariances(2))}
    first = select(VALUES[500:600], candidates, validation=60)
    second = select(np.append(VALUES[500:560], np.tile([3, -3], 10)), candidates, validation=60)
    pd.testing.assert_frame_equal(first.ranking, second.ranking)
    assert second.test.loc["log_score", "mean"] < -5


def test_a_warning_names_its_candidate():
    candidates = {"few": pma.Autocovariances(1), "many": pma.Autocovariances(60)}
    with pytest.warns(UserWarning, match="Candidate 'many': The budget ended") as raised:
        select(VALUES[500:], candidates, sampler="rejection")
    assert {x.filename for x in raised if "Candidate" in str(x.message)} == {__file__}


def test_a_split_that_leaves_nothing_to_test_is_refused():
    with pytest.raises(ValueError, match="leaves 198 of the 200"):
        select(VALUES[500:], validation=0.99)
