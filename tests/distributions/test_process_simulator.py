"""A process inside a PyMC model."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import pymc_abcfc as pma
from pymc_abcfc.distributions.process_op import observed_process

pytestmark = pytest.mark.filterwarnings("ignore:Numba will use object mode")

Y = pma.simulate(pma.MA([0.6]), 200, random_seed=0).values[0].round(2)
DATES = pd.bdate_range("2021-01-04", periods=200)


def moving_average(observed, sum_stat=None, coords=None, **options):
    with pm.Model(coords=coords) as model:
        process = pma.MA([pm.Uniform("theta", 0, 1)], pm.Uniform("sigma", 0.5, 2))
        observed = observed() if callable(observed) else observed
        pma.ProcessSimulator(
            "y", process, sum_stat or pma.Autocovariances(1), observed=observed, **options
        )
    return model


def fit(model):
    result = pma.sample_rejection_abc(
        50, chains=1, simulations=5000, model=model, random_seed=0, progressbar=False
    )
    return result.posterior["theta"].values


@pytest.mark.parametrize(
    "form",
    [
        Y.tolist(),
        Y[:, None],
        np.r_[np.nan, Y],
        pd.Series(Y, DATES)[::-1],
        pd.Series(Y, DATES.strftime("%Y-%m-%d"), dtype="Float64"),
        pd.DataFrame({"close": Y}, DATES.tz_localize("Asia/Tokyo")),
        xr.DataArray(Y, {"time": DATES}),
        lambda: pm.Data("data", Y),
    ],
)
def test_every_form_of_the_data_gives_the_same_draws(form):
    model = moving_average(form)
    assert len(model.free_RVs) == 2
    np.testing.assert_array_equal(fit(model), fit(moving_average(Y)))


def test_prior_and_posterior_predictive():
    model = moving_average(pd.Series(Y, DATES), dims="day")
    prior = pm.sample_prior_predictive(300, model=model, random_seed=0)
    variance = prior.prior["sigma"] ** 2 * (1 + prior.prior["theta"] ** 2)
    assert (prior.prior_predictive["y"].var("day") / variance).mean() == pytest.approx(1, abs=0.04)
    assert (prior.prior_predictive["day"].values == DATES).all()

    result = pma.sample_smc_abc(
        100, chains=1, simulations=50_000, model=model, random_seed=0, progressbar=False
    )
    later = pm.sample_posterior_predictive(result, model, random_seed=0, progressbar=False)
    assert later.posterior_predictive["y"].var() == pytest.approx(Y.var(), rel=0.1)


def test_summaries_follow_set_data():
    model = moving_average(
        lambda: pm.Data("data", Y[:100], dims="day"), pma.AuxiliaryScore("ar"), {"day": DATES[:100]}
    )
    fit(model)
    pm.set_data({"data": Y}, model, coords={"day": DATES})
    np.testing.assert_array_equal(fit(model), fit(moving_average(Y, pma.AuxiliaryScore("ar"))))
    assert observed_process(model).series.index.equals(DATES)


def test_simulations_lose_the_same_positions():
    class Clock(pma.Process):
        rate: pma.Parameter

        def initial(self):
            return {"t": 0}

        def transition(self, state, previous):
            return {"t": state["t"] + 1}

        def observation(self, state):
            return self.rate * state["t"]

    with pm.Model() as model:
        y = pma.ProcessSimulator(
            "y", Clock(1.0), [pma.Moments(1), np.sum], observed=[0, 1, np.nan, np.nan, 4]
        )
    simulator = y.owner.op.summary_simulator(model, y)
    np.testing.assert_allclose(
        simulator([np.ones(1), np.ones(1)], np.random.default_rng(0)), [[5 / 3, 5]]
    )


@pytest.mark.parametrize("dated", [True, False])
def test_covariates_stay_with_their_rows_when_dates_run_backwards(dated):
    x, counts = np.arange(200.0), pd.Series(np.arange(200), DATES)
    season = pd.Series(x, DATES) if dated else x[::-1]
    with pm.Model() as model:
        process = pma.NegativeBinomialCounts(0, 0.5, 0.1, 3, pm.Normal("effect"), season)
        pma.ProcessSimulator("y", process, pma.Moments(), observed=counts[::-1])
    observed = observed_process(model)
    np.testing.assert_array_equal(observed.covariates["season"], observed.series.values[:, 0])


@pytest.mark.parametrize(
    ("process", "observed", "message"),
    [
        (pma.MA(0.5), np.ones(9), "constant"),
        (pma.MA(0.5), [], "empty"),
        (pma.MA(0.5), [1, np.inf, 2], "inf"),
        (pma.INAR(0.5, 1), [1, -2, 2], "counts"),
        (pma.MA, Y, "instance"),
    ],
)
def test_bad_input_is_refused(process, observed, message):
    with pm.Model(), pytest.raises((TypeError, ValueError), match=message):
        pma.ProcessSimulator("y", process, observed=observed)
