"""The average of an observation's conditional densities over parameters and states."""

from collections.abc import Mapping
from functools import cache

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from pymc_abcfc._kernels.scan import Carry, Scan
from pymc_abcfc.forecasting.quadrature import LogDensity
from pymc_abcfc.processes.equations import Equations, substitute

_IMPOSSIBLE = np.float64(-1e300)


@cache
def _mixture_scan(equations: Equations, series: str) -> tuple[Scan, list[Variable]]:
    """A scan with the points as its lanes and the components as its steps, and what it reads."""
    assert equations.log_densities is not None
    value, (point, shift, log_weight) = equations.values[series], pt.dscalars(3)
    term = equations.log_densities[series]
    term = substitute({series: term}, {value: (point - shift).astype(value.dtype)})[series]
    used = set(ancestors([term]))
    inputs = [x for x in equations.placeholders if x in used]

    # The sum is held relative to its largest term, so a value far in the tail keeps its density.
    peak, total = pt.dscalar(), pt.dscalar()
    term = pt.switch(term > _IMPOSSIBLE, term + log_weight, _IMPOSSIBLE)
    ratio = pt.exp(-abs(term - peak))
    carries = [
        Carry(peak, pt.constant(_IMPOSSIBLE), pt.maximum(peak, term)),
        Carry(total, pt.zeros(()), pt.switch(term > peak, total * ratio + 1, total + ratio)),
    ]
    scan = Scan(
        parameters=[point],
        sequences=[log_weight, shift, *inputs],
        carries=carries,
        results=[peak, total],
    )
    return scan, inputs


def mixture_density(
    equations: Equations, series: str, components: Mapping[Variable, np.ndarray], shift: np.ndarray
) -> LogDensity:
    """y ↦ ln meanᵢ p(y − shiftᵢ | componentᵢ), where `components` gives each placeholder's values.

    The other series are among the components, so averaging over them gives this one's marginal.
    """
    scan, inputs = _mixture_scan(equations, series)
    size = len(shift)
    columns = [shift, *(np.broadcast_to(components[x], (size, *x.type.shape)) for x in inputs)]
    # Where the data fix the state, a draw's components are all alike, and one serves for the run.
    differs = np.any([(x[1:] != x[:-1]).any(axis=tuple(range(1, x.ndim))) for x in columns], axis=0)
    starts = np.flatnonzero(np.append(True, differs))
    sequences = [np.log(np.diff(starts, append=size) / size), *(x[starts] for x in columns)]

    def log_density(points: np.ndarray) -> np.ndarray:
        peak, total = scan(
            len(points), len(starts), parameters=[points], sequences=sequences
        ).results
        return np.where(peak > _IMPOSSIBLE, peak + np.log(total), -np.inf)

    return log_density
