import numpy as np
import pandas as pd
import pytest
import xarray as xr

from pymc_abcfc.series import following_index, read_series, time_coordinate
from pymc_abcfc.series.dates import check_follows

CALENDARS = [
    pd.bdate_range("2024-01-01", periods=18),
    pd.date_range("2020-01", periods=18, freq="ME"),
    pd.date_range("2020-01", periods=18, freq="MS"),
    pd.period_range("2020Q1", periods=18, freq="Q"),
    pd.date_range("2024-02-24", periods=18, tz="America/New_York"),
    pd.date_range("2024-11-02 12:00", periods=18, freq="h", tz="America/New_York"),
    pd.RangeIndex(1990, 2026, 2),
]


@pytest.mark.parametrize("index", CALENDARS)
def test_a_regular_calendar_is_continued(index):
    # A list of labels, as a file gives them, has no frequency attached.
    series = read_series(pd.Series(np.arange(15), list(index[:15])), name="y")
    assert list(following_index(series.index, 3)) == list(index[15:])


def test_an_unknown_calendar_gives_step_numbers():
    assert list(following_index(CALENDARS[0].delete(7), 2)) == [17, 18]


@pytest.mark.parametrize("index", CALENDARS)
def test_the_coordinate_survives_netcdf(index, tmp_path):
    saved = xr.Dataset(coords={"time": time_coordinate(index)})
    saved.to_netcdf(tmp_path / "time.nc")
    time = xr.load_dataset(tmp_path / "time.nc")["time"]
    labels = time.to_index()
    if "timezone" in time.attrs:
        labels = labels.tz_localize(time.attrs["timezone"])
    if "frequency" in time.attrs:
        labels = labels.to_period(time.attrs["frequency"])
    assert list(labels) == list(index)


@pytest.mark.parametrize(
    ("index", "skipped"),
    [
        (pd.period_range("2020-01", periods=40, freq="M"), 1),
        (pd.date_range("2020-01-01", periods=40, freq="MS"), 1),
        (pd.bdate_range("2020-01-01", periods=40), 6),
    ],
)
def test_a_hold_out_that_starts_late_is_refused(index, skipped):
    check_follows(index[:20], index[20:], name="future")
    with pytest.raises(ValueError, match="Include the rows between"):
        check_follows(index[:20], index[20 + skipped :], name="future")
