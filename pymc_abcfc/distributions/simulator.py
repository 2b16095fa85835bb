"""`Simulator`: a distribution defined by any function that draws data."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable

from pymc_abcfc._bridge.simulators import observed_values
from pymc_abcfc.distributions.base import Distance, SimulatorOp
from pymc_abcfc.distributions.black_box import BlackBox
from pymc_abcfc.distributions.data_summaries import bind_data_summaries
from pymc_abcfc.distributions.user_functions import UserFunction, is_jitted
from pymc_abcfc.summaries.bank import is_auto


class BlackBoxOp(SimulatorOp):
    function: Callable[..., Any]
    vectorized: bool
    core_ndim: int
    """The number of trailing axes of the data that the function's `size` leaves out."""

    def user_function(self, shape: tuple[int, ...]) -> UserFunction:
        return UserFunction(
            self.function,
            ndims=tuple(self.ndims_params),
            shape=shape,
            size=shape[: len(shape) - self.core_ndim],
            vectorized=self.vectorized,
            compiled=is_jitted(self.function),
        )

    def rng_fn(self, rng: np.random.Generator, *arguments: Any) -> np.ndarray:
        *parameters, size = arguments
        function = self.user_function(tuple(int(length) for length in size or ()))
        return function([np.asarray(p)[None] for p in parameters], rng)[0]

    def summary_simulator(self, model: pm.Model, variable: TensorVariable) -> BlackBox:
        data = observed_values(model, variable)
        summaries = bind_data_summaries(self.sum_stat, data)
        return BlackBox(self.user_function(data.shape), summaries, data)


class Simulator(pm.Distribution):
    """A distribution defined by a function that simulates data, as in `pm.Simulator`.

    Parameters
    ----------
    fn
        `fn(rng, *params, size)` returns one data set, shaped like the observed data. A function
        compiled with `numba.njit` is called from a compiled loop.
    *unnamed_params, params
        The parameters of `fn`, in order. Each arrives in its own shape.
    sum_stat
        `"auto"`, `"identity"`, `"sort"`, `"mean"`, `"median"`, a function of one data set, a
        summary such as `Autocovariances`, a list of functions and summaries, or `Learned` of such
        a list. `"auto"` learns summaries from the values themselves if there are at most 20, and
        otherwise from a bank of statistics. With a `distance` or `epsilon` it means `"identity"`.
    distance
        `"euclidean"` or `"mahalanobis"`, both rescaled at each stage, `"wasserstein"`, or a
        function `(observed, simulated) -> distance`. With `epsilon`, also PyMC's `"gaussian"`,
        `"laplace"`, or function `(epsilon, observed, simulated) -> log kernel`.
    epsilon
        Fixes the kernel, by default exp(−½ Σ ((s − s_obs) / ε)²). Without it the sampler scales
        the summaries and finds a tolerance.
    vectorized
        Whether `fn` makes n data sets in one call. It then gets `size=(n, *shape)`, and each
        parameter with a leading axis n, padded to broadcast against `size`: (n, 1) for a scalar
        parameter of a series.
    signature, ndim_supp, ndims_params
        As in `pm.Simulator`. They only take the output's core axes out of `size`.

    NaN in `observed` marks gaps, which simulated data get too before they are summarised.
    """

    rv_type = BlackBoxOp

    def __new__(cls, name: str, *args: Any, observed: Any = None, **kwargs: Any) -> TensorVariable:
        if observed is not None and not isinstance(observed, Variable):
            values: np.ndarray = np.ma.filled(np.ma.asarray(observed, dtype=float), np.nan)
            # As a constant, the data keep their gaps, which PyMC would turn into free variables.
            observed = pt.constant(values, dtype="float64") if np.isnan(values).any() else values
        return super().__new__(cls, name, *args, observed=observed, **kwargs)

    @classmethod
    def dist(
        cls,
        fn: Callable[..., Any],
        *unnamed_params: Any,
        params: Sequence[Any] | None = None,
        sum_stat: Any = "auto",
        distance: Distance = None,
        epsilon: Any = None,
        vectorized: bool = False,
        signature: str | None = None,
        ndim_supp: int | None = None,
        ndims_params: Sequence[int] | None = None,
        dtype: str = "float64",
        class_name: str = "Simulator",
        **kwargs: Any,
    ) -> TensorVariable:
        if params is not None and unnamed_params:
            raise ValueError(
                "Give the simulator's parameters by position or as `params`, not both."
            )
        parameters = [pt.as_tensor(p) for p in (unnamed_params if params is None else params)]
        if not parameters:
            raise ValueError("The simulator has no parameters. Give them after its function.")
        if signature is not None:
            ndim_supp = len(
                [axis for axis in signature.split("->")[1].strip("() ").split(",") if axis]
            )
        if is_auto(sum_stat) and not (distance is None and epsilon is None):
            sum_stat = "identity"
        axes = [
            ",".join(f"p{i}_{axis}" for axis in range(p.ndim)) for i, p in enumerate(parameters)
        ]
        op = BlackBoxOp.create(
            name=class_name,
            signature=",".join(f"({core})" for core in axes) + "->()",
            dtype=dtype,
            function=fn,
            vectorized=vectorized,
            core_ndim=ndim_supp or 0,
            sum_stat=sum_stat,
            distance=distance,
            epsilon=epsilon,
        )
        return super().dist(parameters, op=op, **kwargs)

    @classmethod
    def rv_op(cls, *parameters: TensorVariable, op: BlackBoxOp, **kwargs: Any) -> TensorVariable:
        return op(*parameters, **kwargs)
