import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from skstockout._io import complete_calendar, to_long

DAYS = pd.date_range("2024-01-01", periods=4, unit="us")
TILL = pd.DataFrame(
    {
        "unique_id": ["010", "007", "007"],
        "ds": DAYS[[2, 3, 1]],
        "y": [5, 2, 1],
        "shop": [8, 9, 9],
        "promo": [True, False, True],
    }
)
WIDE = pd.DataFrame({"b": [1, 0], "a": [3, 4]}, index=DAYS[:2])
SHEET = pd.DataFrame(
    {"shop": [1, 1], "sku": ["010", "007"], "name": ["tea", None], "2024-01-01": [1, 3], "2024-01-02": [0, 4]}
)
parametrize_library = pytest.mark.parametrize(
    "library", [pd.DataFrame, pl.from_pandas], ids=["pandas", "polars"]
)


def to_values(column):
    return [None if pd.isna(cell) else cell for cell in column]


@parametrize_library
@pytest.mark.parametrize("fill", [0, None])
def test_complete_calendar(library, fill):
    table = library(TILL)
    result = complete_calendar(table, np.nan if fill is None else fill)
    assert type(result) is type(table)
    assert list(result.columns) == list(TILL)
    assert to_values(result["unique_id"]) == ["007"] * 3 + ["010"] * 2
    assert to_values(result["ds"]) == DAYS[[1, 2, 3, 2, 3]].tolist()
    assert to_values(result["y"]) == [1, fill, 2, 5, fill]
    assert to_values(result["shop"]) == [9, 9, 9, 8, 8]
    assert to_values(result["promo"]) == [True, None, False, True, None]
    assert [result[name].dtype for name in ("unique_id", "shop")] == [
        table["unique_id"].dtype,
        table["shop"].dtype,
    ]


@parametrize_library
def test_duplicates_are_summed_and_keep_their_stockout(library):
    table = library(
        pd.DataFrame({"ds": [1, 1, 3, 3, 4], "y": [2, 3, np.nan, np.nan, -1], "stockout": [0, 1, 0, 0, 0]})
    )
    result = complete_calendar(table, duplicates="sum")
    assert to_values(result["y"]) == [5, 0, None, -1]
    assert to_values(result["stockout"]) == [1, None, 0, 0]
    with pytest.raises(ValueError, match="duplicates='sum'"):
        complete_calendar(table)


def test_a_constant_record_is_not_copied_to_new_rows():
    assert to_values(complete_calendar(TILL.assign(stockout=True)).stockout) == [True, None, True, True, None]


def test_complete_calendar_keeps_keys_in_the_index():
    keys = ["unique_id", "ds"]
    expected = complete_calendar(TILL).set_index(keys)
    pd.testing.assert_frame_equal(complete_calendar(TILL.set_index(keys)), expected)
    pd.testing.assert_series_equal(complete_calendar(TILL.set_index(keys).y), expected.y)


def test_complete_calendar_under_other_names_keeps_polars_dates():
    table = pl.from_pandas(TILL).rename({"ds": "day", "y": "units"}).cast({"day": pl.Date})
    result = complete_calendar(table, id_col=["shop", "unique_id"], time_col="day", target_col="units")
    assert result["units"].to_list() == [5, 0, 1, 0, 2]
    assert result["day"][1] == datetime.date(2024, 1, 4)


def test_complete_calendar_of_wide_tables():
    sales = pd.Series([1, 2, 3], DAYS[[0, 2, 2]], name="a")
    expected = pd.Series([1.0, 0.0, 5.0], DAYS[:3], name="a")
    pd.testing.assert_series_equal(complete_calendar(sales, duplicates="sum"), expected, check_freq=False)
    result = complete_calendar(pl.DataFrame({"a": [1, 2], "ds": [5, 7]}))
    assert result.to_dict(as_series=False) == {"a": [1, 0, 2], "ds": [5, 6, 7]}


@pytest.mark.parametrize(
    ("options", "message"),
    [({"duplicates": "mean"}, "'raise', 'sum'"), ({"fill_value": "0"}, "finite number")],
)
def test_complete_calendar_checks_its_options(options, message):
    with pytest.raises(ValueError, match=message):
        complete_calendar(TILL, **options)


@parametrize_library
def test_wide_to_long(library):
    flags = (WIDE == 0).iloc[::-1, ::-1].reset_index(names="ds")
    table = library(WIDE.reset_index(names="ds"))
    result = to_long(table, stockout=library(flags))
    assert type(result) is type(table)
    assert {name: to_values(result[name]) for name in result.columns} == {
        "unique_id": ["b", "b", "a", "a"],
        "ds": [*DAYS[:2]] * 2,
        "y": [1, 0, 3, 4],
        "stockout": [False, True, False, False],
    }


def test_array_to_long_keeps_shares():
    result = to_long(WIDE.to_numpy(), stockout=[[0, 0.1], [1, 0]])
    assert_array_equal(result, [[0, 0, 1, 0], [0, 1, 0, 1], [1, 0, 3, 0.1], [1, 1, 4, 0]])


def test_levels_of_headers_become_key_columns():
    headers = pd.MultiIndex.from_tuples([(1, "b"), (2, "a")], names=["shop", "sku"])
    result = to_long(WIDE.set_axis(headers, axis=1))
    assert result[["shop", "sku", "y"]].to_numpy().tolist() == [
        [1, "b", 1],
        [1, "b", 0],
        [2, "a", 3],
        [2, "a", 4],
    ]


@parametrize_library
def test_sheet_with_a_longer_record_in_another_order(library):
    record = pd.DataFrame(
        {
            "sku": ["007", "010"],
            "shop": 1,
            "2024-01-03": "yes",
            "2024-01-02": ["no", "yes"],
            "2024-01-01": "no",
        }
    )
    result = to_long(library(SHEET), id_col=["shop", "sku"], stockout=library(record))
    assert {name: to_values(result[name]) for name in result.columns} == {
        "shop": [1] * 4,
        "sku": ["010", "010", "007", "007"],
        "name": ["tea", "tea", None, None],
        "ds": [*DAYS[:2]] * 2,
        "y": [1, 0, 3, 4],
        "stockout": [False, True, False, False],
    }


def test_sheet_with_ids_in_its_index():
    expected = to_long(WIDE, stockout=WIDE == 0)
    for flags in (WIDE.T == 0, WIDE.T.to_numpy() == 0):
        assert to_long(WIDE.T, stockout=flags).to_dict("list") == expected.to_dict("list")


def test_sheet_of_period_numbers():
    result = to_long(pd.DataFrame({"sku": ["a"], "1": [5], "2": [6]}), id_col="sku")
    assert result.to_numpy().tolist() == [["a", 1, 5], ["a", 2, 6]]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (SHEET, {}, "no column 'unique_id'.*id_col="),
        (SHEET, {"id_col": "shop"}, r"id_col=\['shop', 'sku'\]"),
        (SHEET.rename(columns={"2024-01-02": "02/01/2024"}), {"id_col": "sku"}, "never guessed.*to_datetime"),
        (SHEET.rename(columns={"2024-01-02": "2024-01-O2"}), {"id_col": "sku"}, "'2024-01-O2'"),
        (SHEET.assign(**{"2024-01-02": [1, "-"]}), {"id_col": "sku"}, "'-'.*'007' on 2024-01-02"),
        (SHEET, {"id_col": "sku", "stockout": SHEET.iloc[:, :-1]}, "nothing for series '010' on 2024-01-02"),
        (SHEET, {"id_col": "sku", "stockout": np.zeros((2, 5))}, "shape"),
        (TILL, {}, "long already"),
    ],
)
def test_invalid_sheet_raises(table, options, message):
    with pytest.raises(ValueError, match=message):
        to_long(table, **options)
