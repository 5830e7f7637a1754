"""The panel depends neither on the order of the rows nor on blank rows."""

from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline

from skstockout import HMMStockoutDetector, StockoutImputer, complete_calendar, to_long
from skstockout._io import Columns, read_table

DAYS = pd.date_range("2024-03-26", periods=8, unit="us")
LONG = pd.DataFrame({"unique_id": np.repeat(list("caebd"), 8), "ds": np.tile(DAYS, 5), "y": np.arange(40.0)})
WIDE = LONG.pivot(index="ds", columns="unique_id", values="y").rename_axis(columns=None)
FORMATS = {
    "plain": lambda table: table,
    "objects": lambda table: table.astype({"unique_id": object, "ds": object}),
    "nullable text": lambda table: table.astype({"unique_id": "string[python]"}),
    "arrow": lambda table: table.astype({"unique_id": pd.ArrowDtype(pa.string()), "ds": "date32[pyarrow]"}),
    "categories": lambda table: table.astype({"unique_id": "category", "ds": "category"}),
    "periods": lambda table: table.assign(ds=table.ds.dt.to_period("D")),
    "daylight saving": lambda table: table.assign(ds=table.ds.dt.tz_localize("Europe/Paris")),
    "index": lambda table: table.set_index(["unique_id", "ds"]),
    "polars": pl.from_pandas,
    "polars categories": lambda table: pl.from_pandas(table).cast({"unique_id": pl.Categorical}),
    "pyarrow": pa.Table.from_pandas,
}
parametrize_format = pytest.mark.parametrize("convert", FORMATS.values(), ids=FORMATS)
parametrize_library = pytest.mark.parametrize(
    "library", [pd.DataFrame, pl.from_pandas], ids=["pandas", "polars"]
)


def assert_equals_pivot(X, long):
    table = read_table(X, Columns(), allow_gaps=True)
    pivot = (
        long.pivot(index="ds", columns="unique_id", values="y").sort_index(axis=1).asfreq("D").to_numpy().T
    )
    assert_array_equal(table.panel.sales, pivot)
    assert_array_equal(True if table.panel.has_row is None else table.panel.has_row, ~np.isnan(pivot))
    assert_array_equal(table.from_grid(pivot), long.y)


def insert_blank_rows(table):
    """Return the table with a blank row at the start, in the middle and at the end, and the other rows."""
    result = table.reindex([-1, *table.index[:3], -2, *table.index[3:], -3])
    return result.reset_index(drop=True), np.flatnonzero(result.index >= 0)


@parametrize_format
@given(rows=st.permutations(range(40)), row_count=st.integers(1, 40), is_sorted=st.booleans())
def test_any_rows_in_any_order_equal_the_pivot(convert, rows, row_count, is_sorted):
    long = LONG.take(rows[:row_count])
    long = (long.sort_values(["unique_id", "ds"]) if is_sorted else long).reset_index(drop=True)
    if long.ds.nunique() > 2:  # two dates a week apart are a weekly calendar
        assert_equals_pivot(convert(long), long)


def test_sorted_table_is_read_without_a_copy():
    long = LONG.sort_values(["unique_id", "ds"])
    assert np.shares_memory(read_table(long, Columns()).panel.sales, long.y.to_numpy())


def test_ids_of_unusual_types():
    assert_equals_pivot(LONG.assign(unique_id=[b"\xff" + label.encode() for label in LONG.unique_id]), LONG)
    uuids = [UUID(int=ord(letter)) for letter in LONG.unique_id]
    assert_equals_pivot(pa.table(pl.from_pandas(LONG)), LONG)
    assert_equals_pivot(pl.from_pandas(LONG).with_columns(pl.Series("unique_id", uuids, pl.Object)), LONG)


@parametrize_format
@pytest.mark.parametrize(
    ("column", "message"), [("unique_id", "is empty in row 26"), ("ds", "no date in row 26")]
)
def test_missing_key_error_names_the_row(convert, column, message):
    with pytest.raises(ValueError, match=message):
        read_table(convert(LONG.assign(**{column: LONG[column].mask(LONG.index == 26)})), Columns())


@parametrize_library
def test_blank_rows_of_a_long_table_pass_through(library):
    sales = np.random.default_rng(0).poisson(9, (60, 3)).astype(float)
    sales[20:26, 0] = 0
    clean = to_long(pd.DataFrame(sales, pd.date_range("2024-01-01", periods=60)))
    clean = clean.assign(store=clean.unique_id % 2, price=np.arange(180) % 3, stockout=clean.index == 90)
    table, rows = insert_blank_rows(clean)
    parameters = {"store_col": "store", "covariates": ["price"]}
    pipeline = make_pipeline(
        HMMStockoutDetector(**parameters), StockoutImputer(**parameters, indicator_col="i")
    )
    expected, actual = pipeline.fit_transform(clean), pipeline.fit_transform(library(table))
    assert expected.i.sum() >= 7
    assert_array_equal(actual["y"], expected.y.set_axis(rows).reindex(table.index))
    assert_array_equal(actual["i"], expected.i.set_axis(rows).reindex(table.index, fill_value=False))
    assert_array_equal(complete_calendar(library(table))["y"], clean.y)


@parametrize_library
def test_blank_rows_of_a_wide_table_and_a_record_are_ignored(library):
    table, rows = insert_blank_rows(WIDE.reset_index())
    record = insert_blank_rows((WIDE > 30).astype(float).reset_index()[::-1])[0]
    result = read_table(library(table), Columns(), stockout=library(record))
    assert_array_equal(result.panel.sales, WIDE.T)
    assert_array_equal(result.panel.stockout, WIDE.T > 30)
    assert_array_equal(result.write(result.panel.sales)["a"], table.a)
    assert result.from_grid(np.full(WIDE.T.shape, "in stock", object))[:2, 0].tolist() == [
        "unknown",
        "in stock",
    ]
    assert_array_equal(to_long(library(table))["y"], to_long(WIDE).y)
    assert_array_equal(complete_calendar(library(table))["a"], table.a[rows])


@parametrize_library
def test_blank_rows_of_a_sheet_are_ignored(library):
    sheet = insert_blank_rows(WIDE.T.rename(columns=str).reset_index(names="sku"))[0]
    assert_array_equal(to_long(library(sheet), id_col="sku")["y"], to_long(WIDE).y)


def test_table_of_only_blank_rows_raises():
    with pytest.raises(ValueError, match="no date in row 0"):
        read_table(LONG.reindex([-1, -2]), Columns())
