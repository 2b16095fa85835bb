import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from statsmodels.tsa.statespace.sarimax import SARIMAX

import pymc_abcfc as pma


class NoisyAR(pma.Process):
    rho: pma.Parameter

    def initial(self):
        return {"x": pm.Normal.dist(0, 1 / pt.sqrt(1 - self.rho**2))}

    def transition(self, state, previous):
        return {"x": pm.Normal.dist(self.rho * state["x"], 1)}

    def observation(self, state):
        return pm.Normal.dist(state["x"], 1)


class LinearCase:
    """A model whose forecasts the Kalman filter gives exactly."""

    process = NoisyAR

    def data(self, steps, rho=0.8, seed=0):
        return pma.simulate(NoisyAR(rho=rho), steps, random_seed=seed).to_numpy()[0]

    def model(self, observed):
        with pm.Model() as model:
            process = NoisyAR(rho=pm.Uniform("rho", -0.99, 0.999))
            pma.ProcessSimulator("y", process, sum_stat=pma.Autocovariances(2), observed=observed)
        return model

    def kalman(self, values, rho, steps):
        """The means and standard deviations of the next `steps` values."""
        fit = SARIMAX(np.asarray(values), order=(1, 0, 0), measurement_error=True)
        forecast = fit.filter([rho, 1, 1]).get_forecast(steps)
        return forecast.predicted_mean, forecast.se_mean


@pytest.fixture(scope="session")
def linear():
    return LinearCase()


@pytest.fixture(scope="session")
def posterior():
    """Builds a result with the given draws, in one chain."""

    def build(**draws):
        arrays = {name: np.asarray(values, dtype=float)[None] for name, values in draws.items()}
        dataset = xr.Dataset(
            {
                name: (("chain", "draw", f"{name}_dim_0")[: values.ndim], values)
                for name, values in arrays.items()
            }
        )
        return xr.DataTree.from_dict({"posterior": dataset})

    return build
