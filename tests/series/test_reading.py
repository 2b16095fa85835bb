import io

import numpy as np
import pandas as pd
import pytensor
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from pymc_abcfc.series import read_continuation, read_covariate, read_series

VALUES = np.array([0.5, -1.0, 2.0, 0.0, 4.25])
DATES = pd.bdate_range("2024-01-04", periods=5)
DATED = pd.Series(VALUES, DATES)


def read(data, **options):
    return read_series(data, name="`observed`", **options)


@pytest.mark.parametrize(
    "data",
    [
        list(VALUES),
        tuple(VALUES),
        VALUES[:, None],
        VALUES.astype("float32"),
        pd.Series(VALUES, dtype="Float64"),
        pd.Series(VALUES.astype(str)),
        pd.DataFrame({"r": VALUES}),
        xr.DataArray(VALUES),
        xr.DataArray(VALUES[None], dims=["draw", "time"]),
        pytensor.shared(VALUES),
    ],
)
def test_every_container_gives_the_same_series(data):
    series = read(data)
    np.testing.assert_array_equal(series.values, VALUES[:, None])
    assert series.values.dtype == np.float64
    assert series.index.identical(pd.RangeIndex(5))


@pytest.mark.parametrize(
    "data",
    [
        DATED[::-1],
        DATED.set_axis(DATES.strftime("%Y-%m-%d"))[::-1],
        DATED.set_axis(DATES.date),
        DATED.rename_axis("date")[::-1].to_xarray(),
        DATED[::-1].reset_index(),
        pd.read_csv(io.StringIO(DATED[::-1].to_csv())),
    ],
)
def test_dates_are_read_in_time_order(data):
    series = read(data)
    np.testing.assert_array_equal(series.values[:, 0], VALUES)
    assert list(series.index) == list(DATES)


@given(st.permutations(range(5)))
@settings(derandomize=True, deadline=None, max_examples=20)
def test_the_order_of_dated_rows_does_not_matter(order):
    np.testing.assert_array_equal(read(DATED.iloc[list(order)]).values[:, 0], VALUES)


def test_text_dates_may_cross_a_change_of_clocks():
    dates = pd.date_range("2024-03-08", periods=5, tz="America/New_York")
    assert list(read(pd.Series(VALUES, dates.astype(str))).index) == list(dates)


def test_labels_for_bare_data_also_order_it():
    series = read(pytensor.shared(VALUES[::-1].copy()), index=DATES[::-1])
    np.testing.assert_array_equal(series.values[:, 0], VALUES)
    with pytest.raises(ValueError, match="5 rows and 4 labels"):
        read(VALUES, index=DATES[:4])


@pytest.mark.parametrize(
    "data",
    [
        [None, 1, 2],
        pd.Series([pd.NA, 1, 2], dtype="Int64"),
        np.ma.array([9, 1, 2], mask=[True, False, False]),
        pd.Series([0, 1, 3]).diff(),
    ],
)
def test_missing_values_become_gaps(data):
    np.testing.assert_array_equal(read(data, counts=[True]).values[:, 0], [np.nan, 1, 2])


def test_the_series_does_not_share_memory_with_the_input():
    assert not np.shares_memory(read(VALUES).values, VALUES)


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame({"b": -VALUES, "note": "x", "a": VALUES}),
        {"b": -VALUES, "a": VALUES},
        np.column_stack([VALUES, -VALUES]),
        xr.Dataset({"b": ("time", -VALUES), "a": ("time", VALUES)}),
    ],
)
def test_columns_are_matched_by_name(data):
    series = read(data, columns=("a", "b"))
    np.testing.assert_array_equal(series.values, np.column_stack([VALUES, -VALUES]))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (pd.Series([1, 2], ["2024-01-02", "03/01/2024"]), {}, "Row 1 .*'03/01/2024'"),
        (pd.Series([1, 2, 3], DATES[[0, 1, 1]]), {}, "Row 2 .*repeats the date 2024-01-05"),
        (pd.Series([1, 2, 3], [2020, 2019, 2018]), {}, "Row 1 .*order is unclear"),
        (pd.Series(["1", ".", "."], DATES[:3]), {}, r"row 2024-01-05.* is '\.'"),
        (["1", "2", "1,5"], {}, "row 2.* is '1,5'"),
        ([1.0, -np.inf], {}, "row 1.* is -inf"),
        ([2, 2, np.nan], {}, "constant"),
        ([], {}, "empty"),
        ([np.nan, np.nan], {}, "empty"),
        (3.0, {}, "shape"),
        (pd.Series(DATES), {}, "real numbers"),
        ([1, -1], {"counts": [True]}, "row 1.* is -1.*counts"),
        ([1, 2.5], {"counts": [True]}, "row 1.* is 2.5.*counts"),
        (np.eye(3), {}, "3 columns.*one series"),
        ({"a": VALUES, "c": VALUES}, {"columns": ("a", "b")}, r"\['a', 'b'\]"),
        ({"a": VALUES, "b": 0 * VALUES}, {"columns": ("a", "b")}, "'b'.*constant"),
    ],
)
def test_unclear_data_are_refused(data, options, message):
    with pytest.raises(ValueError, match=message):
        read(data, **options)


def test_a_continuation_without_labels_gets_the_next_ones():
    assert list(read_continuation([1, 1], read(VALUES), name="f").index) == [5, 6]
    later = read_continuation([1, 1], read(DATED), name="f")
    assert list(later.index.strftime("%d")) == ["11", "12"]


def test_a_continuation_must_follow_the_past():
    long = pd.Series(np.random.default_rng(0).normal(size=200), pd.bdate_range("2020", periods=200))
    numbered = long.reset_index(drop=True)
    for past, later, message in [
        (long[:100], long[99:], "has seen"),
        (long[:100], long[150:], "long after"),
        (long[:100], long[100:].tz_localize("UTC"), "time zone"),
        (numbered[:100], numbered[99:], "has seen"),
        (long[:100], long.to_numpy(), "first 100 rows"),
        (long[:100].to_numpy(), long[60:], "first 40 rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            read_continuation(later, read(past), name="`future`")
    assert read_continuation(long[100:], read(long[:100]), name="f").index.equals(long.index[100:])


def test_an_undated_covariate_is_sorted_with_its_series():
    series = read(DATED[::-1])
    covariate = read_covariate(VALUES[::-1], name="x", index=series.index, order=series.order)
    np.testing.assert_array_equal(covariate, VALUES)
    assert read(DATED).order is None


def test_covariates_align_by_date_or_by_position():
    def covariate(data, index=DATES[1:4]):
        return read_covariate(data, name="`x`", index=index)

    np.testing.assert_array_equal(covariate(DATED[::-1]), VALUES[1:4])
    np.testing.assert_array_equal(covariate(DATED.where(DATED != 0.5)), VALUES[1:4])
    np.testing.assert_array_equal(covariate(np.eye(3)), np.eye(3))
    months = pd.period_range("2024-01", periods=5, freq="M")
    ends = pd.date_range("2024-01", periods=5, freq="ME")
    np.testing.assert_array_equal(covariate(pd.Series(VALUES, months), ends[2:]), VALUES[2:])
    np.testing.assert_array_equal(covariate(pd.Series(VALUES, ends), months[2:]), VALUES[2:])
    for data, message in [
        (DATED[:3], "no row for 2024-01-09"),
        (VALUES, "5 rows, but 3 steps"),
        ([1, np.nan, 2], "row 1.*no gaps"),
    ]:
        with pytest.raises(ValueError, match=message):
            covariate(data)
