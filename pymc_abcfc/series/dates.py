"""The labels of a series' rows: reading them, continuing them and storing them."""

import numpy as np
import pandas as pd
import xarray as xr
from pandas.api.types import infer_dtype, is_numeric_dtype

_UTC_OFFSET = r"[T ]\d\d.*(?:Z|[+-]\d\d(?::?\d\d)?)$"
# Holidays may stretch a step by this much. Anything longer is missing data.
_HOLIDAYS = pd.Timedelta(days=4)


def has_dates(index: pd.Index) -> bool:
    """Whether the rows are labelled by dates or periods, and not merely numbered."""
    return isinstance(index, pd.DatetimeIndex | pd.PeriodIndex)


def parse_dates(labels: pd.Index) -> pd.Index:
    """Labels as dates or periods, with NaT for each label that is not clearly one."""
    if has_dates(labels):
        return labels
    labels = labels.astype(object)
    if infer_dtype(labels) == "period":
        return pd.PeriodIndex(labels)
    text = labels.astype(str)
    # Offsets change with daylight saving, and only UTC holds them all.
    offsets = text.str.extract(f"({_UTC_OFFSET})", expand=False).dropna().str[-6:]
    return pd.to_datetime(text, format="ISO8601", errors="coerce", utc=offsets.nunique() > 1)


def read_index(labels: pd.Index, *, name: str) -> tuple[pd.Index, np.ndarray]:
    """Checked labels in time order, and the positions of the rows in that order."""
    if isinstance(labels, pd.MultiIndex):
        raise ValueError(
            f"{name} has an index of {labels.nlevels} levels. Select one series, "
            "and index it by its dates alone."
        )
    if is_numeric_dtype(labels) or isinstance(labels, pd.TimedeltaIndex):
        return _read_numbers(labels, name), np.arange(len(labels))
    dates = parse_dates(labels)
    if dates.hasnans:
        row = int(dates.isna().argmax())
        raise ValueError(
            f"Row {row} of {name} is labelled {labels[row]!r}, which is not an ISO date such as "
            "'2024-01-31'. Convert the index with pd.to_datetime(index, format=...), "
            "or drop it with .reset_index(drop=True) if the rows are in time order."
        )
    if dates.has_duplicates:
        row = int(dates.duplicated().argmax())
        raise ValueError(
            f"Row {row} of {name} repeats the date {dates[row]}. Keep one row for each date."
        )
    order = dates.argsort()
    return (dates if dates.is_monotonic_increasing else dates[order]), order


def _read_numbers(labels: pd.Index, name: str) -> pd.Index:
    numbers = labels.to_numpy()
    rises = numbers[1:] > numbers[:-1]
    if not rises.all():
        # Years that run backwards need sorting; the leftovers of sort_values must not be sorted.
        row = int(rises.argmin()) + 1
        raise ValueError(
            f"Row {row} of {name} is labelled {labels[row]}, after {labels[row - 1]}, so the time "
            "order is unclear. Use .sort_index() if the labels are times, "
            "or .reset_index(drop=True) if the rows are already in time order."
        )
    if numbers.dtype.kind not in "iu":
        return pd.RangeIndex(len(labels))
    strides = np.unique(np.diff(numbers))
    if len(strides) > 1:
        return pd.Index(numbers, dtype="int64")
    return pd.RangeIndex(numbers[0], numbers[-1] + 1, strides[0] if len(strides) else 1)


def following_index(index: pd.Index, steps: int) -> pd.Index:
    """The `steps` labels after `index`: dates if its calendar is regular, else step numbers."""
    if isinstance(index, pd.PeriodIndex):
        return pd.period_range(index[-1], periods=steps + 1)[1:]
    if isinstance(index, pd.DatetimeIndex):
        frequency = index.freq or pd.DatetimeIndex(index, freq="infer").freq
        if frequency is None:
            return pd.RangeIndex(len(index), len(index) + steps)
        return pd.date_range(index[-1], periods=steps + 1, freq=frequency, unit=index.unit)[1:]
    stride = index.step if isinstance(index, pd.RangeIndex) else 1
    return pd.RangeIndex(index[-1] + stride, index[-1] + stride * (steps + 1), stride)


def in_calendar_of(index: pd.Index, dates: pd.Index, *, name: str) -> pd.Index:
    """`dates` in the form that `index` has, so that the two can be compared."""
    if isinstance(index, pd.PeriodIndex):
        stamps = dates.to_timestamp() if isinstance(dates, pd.PeriodIndex) else dates
        return stamps.tz_localize(None).to_period(index.freq)
    if isinstance(dates, pd.PeriodIndex):
        dates = dates.to_timestamp()
    if (index.tz is None) != (dates.tz is None):
        raise ValueError(
            f"{name} has the time zone {dates.tz}, and the fitted data have {index.tz}. "
            "Give both a zone, or neither, with .tz_localize()."
        )
    return dates if index.tz is None else dates.tz_convert(index.tz)


def check_follows(index: pd.Index, later: pd.Index, *, name: str) -> None:
    """Refuse labels that overlap `index`, or dates that leave a stretch out after it."""
    if later[0] <= index[-1]:
        raise ValueError(
            f"{name} starts at {later[0]}, and the fitted data end at {index[-1]}. Scores of "
            f"values that the fit has seen would flatter it. Pass only the rows after {index[-1]}."
        )
    if has_dates(index) and len(index) > 1:
        both = index.append(later)
        is_period = isinstance(both, pd.PeriodIndex)
        strides = pd.Index(np.diff(both.asi8)) if is_period else both[1:] - both[:-1]
        longest = strides.delete(len(index) - 1).max()
        if strides[len(index) - 1] > longest + (0 if is_period else min(_HOLIDAYS, 4 * longest)):
            raise ValueError(
                f"{name} starts at {later[0]}, long after the fitted data end at {index[-1]}, and "
                "its first row would count as the next step. Include the rows between them, "
                "as NaN if they are unknown."
            )


def time_coordinate(index: pd.Index) -> xr.Variable:
    """`index` as a coordinate over "time" that saves to netCDF.

    netCDF has no periods or zones. A period is stored as its start, with a `frequency` attribute.
    Zoned dates are stored as the clock shows them in the zone that `timezone` names.
    """
    attrs = {}
    if isinstance(index, pd.PeriodIndex):
        attrs["frequency"] = index.freqstr
        index = index.to_timestamp()
    elif isinstance(index, pd.DatetimeIndex) and index.tz is not None:
        clock = index.tz_localize(None)
        # The clock repeats an hour when daylight saving ends.
        if not (clock.is_unique and clock.is_monotonic_increasing):
            index = index.tz_convert("UTC")
        attrs["timezone"] = str(index.tz)
        index = index.tz_localize(None)
    return xr.Variable("time", index.to_numpy(), attrs)
