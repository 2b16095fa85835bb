"""The one place where users' pandas, xarray and NumPy input becomes a checked series."""

from pymc_abcfc.series.dates import following_index, has_dates, time_coordinate
from pymc_abcfc.series.reading import (
    Series,
    read_continuation,
    read_covariate,
    read_series,
    rows_before,
)

__all__ = [
    "Series",
    "following_index",
    "has_dates",
    "read_continuation",
    "read_covariate",
    "read_series",
    "rows_before",
    "time_coordinate",
]
