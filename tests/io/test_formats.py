"""Every format of one small table gives the same panel, and the result has the input's format."""

import json
import subprocess
import sys
from dataclasses import asdict, replace
from decimal import Decimal

import dateutil.tz
import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from skstockout._io import Columns, read_table
from skstockout._io.calendar import Calendar

DAYS = pd.date_range("2024-01-30", periods=3, unit="us")
GRID = np.array([[1.0, 0.0, 3.0], [4.0, 5.0, 6.0]])
LONG = pd.DataFrame(
    {"unique_id": [2, 2, 2, 10, 10, 10], "ds": [*DAYS, *DAYS], "y": [1, 0, 3, 4, 5, 6], "note": "007"}
)
WIDE = pd.DataFrame(GRID.T, index=DAYS, columns=["b", "a"])
ARROW_DECIMAL = pd.ArrowDtype(pa.decimal128(21, 2))
SALES_TYPES = ["Int64", "Float32", "UInt8", "uint8", "float32", "int64[pyarrow]", ARROW_DECIMAL, object]

LONG_FORMATS = {
    "clean": LONG,
    "shuffled": LONG.iloc[[4, 0, 5, 2, 3, 1]],
    "newest first": LONG[::-1],
    "repeated index": LONG.set_axis([7] * 6),
    "keys in the index": LONG[::-1].set_index(["unique_id", "ds"]),
    "keys in both": LONG.set_index(["unique_id", "ds"], drop=False),
    "text ids": LONG.astype({"unique_id": str})[::-1],
    "nullable ids": LONG.astype({"unique_id": "Int32"}),
    "arrow ids": LONG.astype({"unique_id": str}).astype({"unique_id": pd.ArrowDtype(pa.string())}),
    "unused categories": LONG.astype({"unique_id": pd.CategoricalDtype([99, 10, 2])}),
    "decimal": LONG.assign(y=LONG.y.map(Decimal)),
    "date objects": LONG.assign(ds=LONG.ds.dt.date),
    "periods": LONG.assign(ds=LONG.ds.dt.to_period("D")),
    "iso text": LONG.astype({"ds": str}),
    "categorical dates": LONG.astype({"ds": "category"}),
    "arrow dates": LONG.astype({"ds": "date32[pyarrow]"}),
    "arrow timestamps": LONG.astype({"ds": "timestamp[ms][pyarrow]"}),
    "nanoseconds": LONG.astype({"ds": "M8[ns]"}),
    "20240131": LONG.assign(ds=[20240130, 20240131, 20240201] * 2),
    **{f"sales {dtype}": LONG.astype({"y": dtype}) for dtype in SALES_TYPES},
}
POLARS = pl.from_pandas(LONG)
POLARS_FORMATS = {
    "clean": POLARS,
    "reversed": POLARS.reverse(),
    "text": POLARS.cast({"unique_id": pl.String, "ds": pl.Date}).cast({"ds": pl.String}),
    "categories": POLARS.cast({"unique_id": pl.String}).cast({"unique_id": pl.Enum(["99", "10", "2"])}),
    "dates": POLARS.cast({"ds": pl.Date}),
    "decimal": POLARS.cast({"y": pl.Decimal(10, 2)}),
    "unsigned": POLARS.cast({"y": pl.UInt8}),
}
WIDE_FORMATS = {
    "clean": WIDE,
    "newest first": WIDE[::-1],
    "dates first": WIDE.reset_index(names="ds"),
    "dates between": WIDE.reset_index(names="ds")[["b", "ds", "a"]].iloc[[1, 2, 0]],
    "text index": WIDE.set_axis(DAYS.astype(str)),
    "date index": WIDE.set_axis(DAYS.date),
    "period index": WIDE.to_period("D"),
    "20240131": WIDE.set_axis([20240130, 20240131, 20240201]),
    "mixed types": WIDE.astype({"a": "Int8", "b": "float32"}),
    **{f"sales {dtype}": WIDE.astype(int).astype(dtype) for dtype in SALES_TYPES},
}


def parametrize_tables(tables):
    return pytest.mark.parametrize("X", tables.values(), ids=list(tables))


def read_input(X, schema=None, **columns):
    return read_table(X, Columns(**columns), schema=schema)


def write_half_sales(X):
    """Check the panel, and return the table with half of its sales."""
    table = read_input(X)
    assert_array_equal(table.panel.sales, GRID, strict=True)
    assert table.dates.tolist() == DAYS.tolist()
    assert table.panel.has_row is None
    return table.write(GRID / 2)


@parametrize_tables(LONG_FORMATS)
def test_long_pandas(X):
    before = X.copy()
    pd.testing.assert_frame_equal(write_half_sales(X), before.assign(y=[float(y) / 2 for y in X.y]))
    pd.testing.assert_frame_equal(X, before)


@parametrize_tables(POLARS_FORMATS)
def test_long_polars(X):
    polars.testing.assert_frame_equal(write_half_sales(X), X.with_columns(pl.col("y").cast(pl.Float64) / 2))


@parametrize_tables(WIDE_FORMATS)
def test_wide_pandas(X):
    expected = X.assign(a=[float(y) / 2 for y in X.a], b=[float(y) / 2 for y in X.b])
    pd.testing.assert_frame_equal(write_half_sales(X), expected)


@pytest.mark.parametrize("dtype", [pl.Int32, pl.Float64, pl.Decimal(10, 2)])
def test_wide_polars(dtype):
    X = pl.DataFrame({"b": [3, 0, 1], "ds": DAYS.date[::-1].tolist(), "a": [6, 5, 4]})
    expected = X.with_columns(pl.col("a", "b") / 2)
    polars.testing.assert_frame_equal(write_half_sales(X.cast({"a": dtype})), expected)


def test_series():
    pd.testing.assert_series_equal(read_input(WIDE.b).write(GRID[:1] / 2), WIDE.b / 2)
    unnamed = pd.Series([1, 0, 3], index=[5, 5, 1])
    pd.testing.assert_series_equal(read_input(unnamed).write(GRID[:1] / 2), unnamed / 2)
    keyed = LONG[::-1].set_index(["unique_id", "ds"]).y.rename("units")
    pd.testing.assert_series_equal(write_half_sales(keyed), keyed / 2)
    table = read_input(pl.Series("b", [1, None, 3]))
    assert_array_equal(table.panel.sales, [[1, np.nan, 3]])
    polars.testing.assert_series_equal(table.write(GRID[:1]), pl.Series("b", GRID[0]))


def test_float_wide_tables_are_read_and_written_without_a_copy():
    array = np.arange(6.0).reshape(3, 2)
    array.flags.writeable = False
    frame = pd.DataFrame(array, index=DAYS, columns=["a", "b"], copy=False)
    dated = frame.reset_index(drop=True).copy(deep=False)
    dated.insert(0, "ds", DAYS)
    for X, source in [(array, array), (frame, array), (dated, dated["a"].to_numpy())]:
        table = read_input(X)
        assert_array_equal(table.panel.sales, array.T)
        assert np.shares_memory(table.panel.sales, source)
        result = table.write(GRID)
        assert np.shares_memory(result if X is array else result["a"].to_numpy(), GRID)


def test_missing_values_of_every_type_are_nan():
    for y in (
        pd.array([1, None, 3], "Int64"),
        pd.array([1, None, 3], "int8[pyarrow]"),
        pd.array([1, None, 3], ARROW_DECIMAL),
        [Decimal(1), pd.NA, 3],
    ):
        assert_array_equal(read_input(LONG[:3].assign(y=y)).panel.sales, [[1, np.nan, 3]])
        assert_array_equal(read_input(WIDE.assign(b=y)).panel.sales[0], [1, np.nan, 3])
    assert_array_equal(read_input(np.array([[1], [pd.NA]])).panel.sales, [[1, np.nan]])
    assert_array_equal(read_input(np.ma.masked_equal([[1], [-9]], -9)).panel.sales, [[1, np.nan]])


def test_returns_and_outliers_are_kept():
    assert_array_equal(read_input(LONG[:3].assign(y=[-2, 10**6, 0])).panel.sales, [[-2, 10**6, 0]])


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_compound_key(library):
    X = pd.DataFrame({"shop": ["b", "a", "a"], "sku": ["007", "7", "007"], "ds": 1, "y": [1, 2, 3]})
    table = read_input(library(X), id_col=["shop", "sku"])
    assert table.series.tolist() == [("a", "007"), ("a", "7"), ("b", "007")]
    assert_array_equal(table.panel.sales, [[3], [2], [1]])
    assert_array_equal(table.from_grid(np.array([["x"], ["y"], ["z"]])), ["z", "y", "x"])


def test_later_long_table_may_add_new_series_and_other_columns():
    later = pd.DataFrame({"y": [1, 2], "unique_id": [10, 5], "ds": "2024-02-09", "other": None})
    table = read_input(later, read_input(LONG).schema)
    assert table.series.tolist() == [5, 10]
    assert table.panel.fitted_index.tolist() == [-1, 1]
    assert (table.panel.start, table.panel.clock.tolist()) == (10, [10])


def test_array_after_a_fit_on_a_frame():
    schema = read_input(WIDE.reset_index(names="day"), time_col="day").schema
    panel = read_input(GRID.T[1:], schema, time_col="day").panel
    assert (panel.start, panel.fitted_index.tolist(), panel.clock.tolist()) == (None, [0, 1], [0, 1])


def test_single_series_may_change_its_format():
    single = [WIDE.b.rename("other"), WIDE[["b"]], WIDE.b.rename_axis("ds").to_frame("y"), GRID[:1].T]
    for fitted in single:
        for X in single:
            table = read_input(X, read_input(fitted).schema)
            assert table.panel.fitted_index.tolist() == [0]
            assert_array_equal(np.ravel(table.write(GRID[1:])), GRID[1])


def test_stores_groups_closures_and_covariates():
    X = LONG.assign(
        shop=["z"] * 3 + ["k"] * 3,
        aisle=1,
        closed=["no", "YES", None, "no", "no", "no"],
        price=[Decimal(1), None, 2, 3, 3, 3],
        promo=[True, False, False] * 2,
        deal=["two for one", "coupon", None, "coupon", "coupon", "coupon"],
    )[:5]
    names = {"store_col": "shop", "group_cols": "aisle", "closed_col": "closed"}
    table = read_input(X[::-1], covariates=["price", "promo", "deal"], **names)
    panel, nan = table.panel, np.nan
    assert (panel.store.tolist(), panel.groups[0].tolist()) == ([1, 0], [0, 0])
    assert_array_equal(panel.closed, [[False, True, False], [False] * 3])
    expected = [[[1, nan, 2], [3, 3, nan]], [[1, 0, 0], [1, 0, nan]]]
    expected += [[[0, 1, nan], [1, 1, nan]], [[1, 0, nan], [0, 0, nan]]]
    assert_array_equal(np.array(panel.covariates), np.array(expected, np.float32), strict=True)

    later = X[:2].assign(deal=["two for one", "never seen"])
    covariates = read_input(later, table.schema, covariates=["price", "promo", "deal"]).panel.covariates
    assert_array_equal(covariates[2:], [[[0, 0]], [[1, 0]]])


def test_polars_needs_no_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
import polars as pl
from skstockout._io import *
wide = pl.DataFrame({"ds": ["2024-01-01", "2024-01-03"], "a": [1, None]})
long = complete_calendar(to_long(wide, stockout=wide.with_columns(a=pl.Series(["yes", "no"]))), 5)
for X in (wide, long):
    table = read_table(X, Columns())
    print(table.write(table.panel.sales).to_series(2 if table.is_long else 1).to_list())
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.splitlines() == ["[1.0, nan]", "[1.0, 5.0, nan]"], result.stderr


@pytest.mark.parametrize("offset", [0, 2**100])
def test_polars_128_bit_integers(offset):
    ids = pl.Series("unique_id", [offset + label for label in LONG.unique_id], pl.Int128)
    X = POLARS.with_columns(ids).cast({"y": pl.Int128})
    polars.testing.assert_frame_equal(write_half_sales(X), X.with_columns(POLARS["y"] / 2))
    assert read_input(X[3:], read_input(X).schema).panel.fitted_index.tolist() == [1]
    wide = pl.DataFrame({"ds": DAYS.to_numpy(), "b": [1, 0, 3], "a": [4, 5, 6]}).cast({"a": pl.Int128})
    assert write_half_sales(wide)["a"].to_list() == [2, 2.5, 3]


@pytest.mark.parametrize(
    ("zone", "expected"),
    [
        pytest.param(
            "dateutil/Asia/Tokyo",
            "Asia/Tokyo",
            marks=pytest.mark.skipif(
                pd.__version__ < "3", reason="pandas 2 cannot read the zones of dateutil 4"
            ),
        ),
        ("+02:00", "Etc/GMT-2"),
        ("-03:30", "UTC"),
        (dateutil.tz.tzoffset(None, -3600), "Etc/GMT+1"),
        (dateutil.tz.UTC, "UTC"),
    ],
)
def test_polars_output_of_any_time_zone(zone, expected):
    wide = WIDE.tz_localize(zone)
    for X in (wide, wide.reset_index(names="ds"), LONG.assign(ds=LONG.ds.dt.tz_localize(zone))):
        table = replace(read_input(X), output="polars")
        dates = table.write(GRID)["ds"]
        assert (dates.dtype.time_zone, dates[:3].to_list()) == (expected, wide.index.tolist())
        assert table.dates.tolist() == wide.index.tolist()
        assert Calendar(**json.loads(json.dumps(asdict(table.schema.calendar)))) == table.schema.calendar
