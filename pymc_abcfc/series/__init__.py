"""The one place where users' pandas, xarray and NumPy input becomes a checked series."""

from pymc_abcfc.series.dates import following_index, has_dates, in_calendar_of, time_coordinate
from pymc_abcfc.series.reading import (
    Series,
    read_continuation,
    read_covariate,
    read_series,
    rows_before,
)
from pymc_abcfc.series.tables import as_table

__all__ = [
    "Series",
    "as_table",
    "following_index",
    "has_dates",
    "in_calendar_of",
    "read_continuation",
    "read_covariate",
    "read_series",
    "rows_before",
    "time_coordinate",
]
