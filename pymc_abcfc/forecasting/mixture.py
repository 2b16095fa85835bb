"""The average of an observation's conditional densities over parameters and states."""

from collections.abc import Mapping
from functools import cache

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from pymc_abcfc._kernels.phases import handover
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
    term = handover(pt.switch(term > _IMPOSSIBLE, term + log_weight, _IMPOSSIBLE))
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
        rough=True,
    )
    return scan, inputs


def mixture_density(
    equations: Equations, series: str, components: Mapping[Variable, np.ndarray], shift: np.ndarray
) -> LogDensity:
    """y ↦ ln meanᵢ p(y − shiftᵢ | componentᵢ), where `components` gives each placeholder's values.

    The other series are among the components, so averaging over them gives this one's marginal.
    """
    scan, inputs = _mixture_scan(equations, series)
    size, columns = len(shift), [shift, *(components[x] for x in inputs)]
    log_weights = np.full(size, -np.log(size))
    if not equations.has_random_state:  # A draw's components may be alike, and then one serves.
        shapes = [(size,), *((size, *x.type.shape) for x in inputs)]
        columns = list(map(np.broadcast_to, columns, shapes))
        rows = np.hstack([x.reshape(size, -1) for x in columns])
        starts = np.flatnonzero(np.append(True, (rows[1:] != rows[:-1]).any(axis=1)))
        log_weights = np.log(np.diff(starts, append=size) / size)
        columns = [x[starts] for x in columns]

    def log_density(points: np.ndarray) -> np.ndarray:
        peak, total = scan(
            len(points), len(log_weights), parameters=[points], sequences=[log_weights, *columns]
        ).results
        return np.where(peak > _IMPOSSIBLE, peak + np.log(total), -np.inf)

    return log_density
