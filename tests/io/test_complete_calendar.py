"""The parameters freq, start, end and series of complete_calendar."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skstockout import complete_calendar, to_long
from skstockout._io import Columns, read_table

KEYS = ["unique_id", "ds"]
NIGHT = pd.DataFrame(
    {"unique_id": ["b", "d"], "store": [1, 2], "ds": pd.Timestamp("2024-03-05"), "y": [4, 1], "stock": [0, 7]}
)
parametrize_library = pytest.mark.parametrize(
    "library", [pd.DataFrame, pl.from_pandas], ids=["pandas", "polars"]
)


def to_values(column):
    return [None if pd.isna(cell) else cell for cell in column]


def make_receipts(start, day_count, zone=None, row_count=600):
    rng = np.random.default_rng(0)
    seconds = rng.integers(0, day_count * 86_400, row_count)
    times = (pd.Timestamp(start, tz=zone) + pd.to_timedelta(seconds, "s")).as_unit("us")
    ids = rng.choice(["a", "b", "c"], row_count)
    return pd.DataFrame({"unique_id": ids, "ds": times, "y": rng.integers(1, 4, row_count)})


def make_hours(sales, stockout):
    dates = pd.date_range("2024-01-01", periods=np.size(sales), freq="h")
    return pd.DataFrame({"unique_id": "a", "ds": dates, "y": np.ravel(sales), "stockout": np.ravel(stockout)})


@parametrize_library
@pytest.mark.parametrize("freq", ["15min", "h", "D"])
@pytest.mark.parametrize(
    ("start", "zone"),
    [
        ("2024-03-30", None),
        ("2024-03-30", "Europe/Paris"),
        ("2024-10-26", "Europe/Paris"),
        ("2024-10-26", "Asia/Kolkata"),
    ],
)
def test_receipts_equal_pandas_resample(library, freq, start, zone):
    receipts = make_receipts(start, 3, zone)
    result = complete_calendar(library(receipts), freq=freq, duplicates="sum")
    assert result["ds"].dtype == library(receipts)["ds"].dtype
    periods_per_day = {"15min": 96, "h": 24, "D": 1}[freq]
    assert read_table(result, Columns()).panel.periods_per_year == 365.25 * periods_per_day
    result = result if library is pd.DataFrame else result.to_pandas()
    for label, rows in receipts.groupby("unique_id"):
        expected = rows.set_index("ds").y.resample(freq).sum()
        expected = expected.reindex(
            pd.date_range(expected.index[0], result.ds.max(), freq=freq), fill_value=0
        )
        actual = result[result.unique_id == label]
        assert actual.ds.tolist() == expected.index.tolist()
        assert actual.y.tolist() == expected.tolist()


@pytest.mark.parametrize("zone", ["Europe/Paris", "America/Havana"])  # the second skips a midnight
def test_hours_to_days_equals_receipts_to_days(zone):
    receipts = make_receipts("2024-03-08", 26, zone)
    hours = complete_calendar(receipts, freq="h", duplicates="sum")
    pd.testing.assert_frame_equal(
        *(complete_calendar(X, freq="D", duplicates="sum") for X in (hours, receipts))
    )


@pytest.mark.parametrize(
    ("freq", "expected"),
    [
        ("W-MON", ["2024-03-25", "2024-04-01"]),
        ("W", ["2024-03-24", "2024-03-31"]),
        ("3D", ["2024-03-30", "2024-04-02"]),
        ("MS", ["2024-03-01", "2024-04-01"]),
        ("ME", ["2024-03-31", "2024-04-30"]),
        ("QS", ["2024-01-01", "2024-04-01"]),
        ("QE", ["2024-03-31", "2024-06-30"]),
        ("YS-APR", ["2023-04-01", "2024-04-01"]),
        (pd.offsets.YearEnd(month=3), ["2024-03-31", "2025-03-31"]),
    ],
)
def test_period_labels(freq, expected):
    sales = pd.Series([1, 2], pd.to_datetime(["2024-03-30 23:00", "2024-04-02 08:00"]))
    result = complete_calendar(sales, freq=freq)
    assert (result.index.astype(str).tolist(), result.tolist()) == (expected, [1, 2])


@parametrize_library
def test_other_columns_are_aggregated(library):
    table = make_hours([1, 2, 3, np.nan] * 12, [False] * 48).drop(columns="stockout")
    table = table.assign(
        store=7,
        price=[2, 4, np.nan, 3] * 12,
        promo=[True, False, False, False] * 12,
        holiday=np.repeat([True, False], 24),
        cost=[Decimal(1), Decimal(2)] * 24,
        cashier=["x", "y"] * 24,
        stock=[*range(47, 0, -1), np.nan],
    )
    result = complete_calendar(library(table[::-1]), freq="D", duplicates="sum", on_hand_col="stock")
    assert {name: to_values(result[name]) for name in result.columns if name not in KEYS} == {
        "y": [36, 36],
        "store": [7, 7],
        "price": [3, 3],
        "cost": [1.5, 1.5],
        "promo": [0.25, 0.25],
        "holiday": [True, False],
        "cashier": ["y", "y"],
        "stock": [24, 1],
    }
    assert result["holiday"].dtype == library(table)["holiday"].dtype


@parametrize_library
def test_record_becomes_the_share_of_hours_under_constant_demand(library):
    stockout = np.arange(24) >= np.array([[24], [18], [0]])
    result = complete_calendar(library(make_hours(5 * ~stockout, stockout)), freq="D", duplicates="sum")
    assert to_values(result["stockout"]) == [0, 0.25, 1]


@pytest.mark.parametrize("omits_zeros", [False, True])
def test_record_is_weighted_by_the_usual_demand_of_each_hour(omits_zeros):
    demand, stockout = np.tile([0] * 8 + [1] * 6 + [3] * 6 + [0] * 4, (200, 1)), np.zeros((200, 24), bool)
    stockout[1, :8] = stockout[2, 14:] = stockout[3] = True
    table = make_hours(demand * ~stockout, stockout)
    table = table.query("y > 0 or stockout") if omits_zeros else table
    result = complete_calendar(table, freq="D", duplicates="sum")
    assert_allclose(result.stockout[:4], [0, 0, 0.75, 1], atol=0.003)
    doubled = complete_calendar(pd.concat([table, table]), freq="D", duplicates="sum")
    assert_allclose(doubled.stockout, result.stockout, atol=0.003)


def test_daily_record_becomes_a_weekly_share():
    stockout = np.isin(np.arange(700), [5, 13])  # a Saturday, and a Sunday, when the store is closed
    sales = np.tile([1, 1, 1, 1, 1, 5, 0], 100) * ~stockout
    table = pd.DataFrame({"ds": pd.date_range("2024-01-01", periods=700), "y": sales, "stockout": stockout})
    assert_allclose(
        complete_calendar(table, freq="W-MON", duplicates="sum").stockout[:3], [0.5, 0, 0], atol=0.005
    )


def test_flag_on_a_receipt_flags_its_period():
    receipts = make_receipts("2024-01-01", 3).sort_values("ds").assign(unique_id="a", stockout=False)
    receipts.loc[receipts.index[300], "stockout"] = True
    assert complete_calendar(receipts, freq="D", duplicates="sum").stockout.tolist() == [False, True, False]


@parametrize_library
@pytest.mark.parametrize("container", [list, np.array, pd.Index, pd.Series, pl.Series])
def test_listed_series_get_zeros(library, container):
    result = complete_calendar(library(NIGHT), series=container(["c", "b", "a", "c"]))
    assert to_values(result["unique_id"]) == ["a", "b", "c", "d"]
    assert to_values(result["y"]) == [0, 4, 0, 1]
    assert to_values(result["store"]) == [None, 1, None, 2]


@parametrize_library
@pytest.mark.parametrize("series_library", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("id_type", [str, "category"])
def test_series_frame_supplies_the_per_series_columns(library, series_library, id_type):
    history = pd.DataFrame(
        {"unique_id": list("aabb"), "store": [3, 3, 1, 1], "ds": [1, 2, 1, 2], "y": 9, "stock": 5, "extra": 0}
    )
    table = library(NIGHT.astype({"unique_id": id_type}))
    result = complete_calendar(table, series=series_library(history), end="2024-03-06", on_hand_col="stock")
    assert {name: to_values(result[name]) for name in result.columns if name != "ds"} == {
        "unique_id": list("aabbdd"),
        "store": [3, 3, 1, 1, 2, 2],
        "y": [0, 0, 4, 0, 1, 0],
        "stock": [None, None, 0, None, 7, None],
    }
    assert [str(result[name].dtype) for name in ("unique_id", "store")] == [
        str(table[name].dtype) for name in ("unique_id", "store")
    ]


def test_compound_ids_in_series():
    ids, pairs = ["store", "unique_id"], [(2, "a"), (1, "b")]
    index = pd.MultiIndex.from_tuples(pairs, names=ids)
    for series in (pairs, index, pd.DataFrame({"unit": [1, 1]}, index), index.to_frame(index=False)):
        result = complete_calendar(NIGHT, id_col=ids, series=series)
        assert result[[*ids, "y"]].to_numpy().tolist() == [[1, "b", 4], [2, "a", 0], [2, "d", 1]]


@parametrize_library
@pytest.mark.parametrize("night", ["2024-10-27", datetime.date(2024, 10, 27)])
@pytest.mark.parametrize("row_count", [0, 5])
def test_start_and_end_cover_a_whole_local_day(library, night, row_count):
    receipts = library(make_receipts("2024-10-27", 1, "Europe/Paris")[:row_count])
    result = complete_calendar(
        receipts, freq="h", duplicates="sum", start=night, end=night, series=list("abcd")
    )
    hours = pd.date_range("2024-10-27", periods=25, freq="h", tz="Europe/Paris")
    assert [date.isoformat() for date in result["ds"]] == [date.isoformat() for date in hours] * 4
    assert result["y"].sum() == receipts["y"].sum()


def test_start_and_end_of_a_wide_table_and_of_period_numbers():
    result = complete_calendar(pl.DataFrame({"ds": [3, 5], "a": [1, 2]}), start=2, end=6)
    assert result.to_dict(as_series=False) == {"ds": [2, 3, 4, 5, 6], "a": [0, 1, 0, 2, 0]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"freq": "7h"}, "freq must be a pandas frequency.*got '7h'"),
        ({"freq": "B"}, "got 'B'"),
        ({"freq": "hourly"}, "got 'hourly'"),
        ({"freq": "0D"}, "got '0D'"),
        ({"freq": "h"}, "no time of day"),
        ({"freq": "MS"}, r"more than one row.*freq='MS', duplicates='sum'"),
        ({"start": "2024-03-06"}, "2024-03-05 in row 0.*outside start='2024-03-06'"),
        ({"end": "2024-03-05"}, "2024-03-07 in row 1.*outside"),
        ({"start": "05/03/2024"}, "start must be a date"),
        ({"end": 7}, "end must be a date"),
        ({"end": pd.Timestamp("2024-04-01", tz="UTC")}, "without a time zone"),
        ({"series": [1, 2]}, "ids like 'b', and series has ids like 1"),
        ({"series": "b"}, "series must be a list of ids"),
        ({"series": pd.DataFrame({"sku": ["b"]})}, r"id columns \['unique_id'\]"),
        ({"series": list(map(str, range(2_000))), "end": "2224-01-01"}, "72,985 periods for 2,001 series"),
    ],
)
def test_invalid_options(options, message):
    table = pd.DataFrame({"unique_id": "b", "ds": ["2024-03-05", "2024-03-07"], "y": 1})
    with pytest.raises(ValueError, match=message):
        complete_calendar(table, **options)


def test_products_under_another_header_are_not_summed_together():
    receipts = make_receipts("2024-01-01", 2).rename(columns={"unique_id": "SKU"})
    with pytest.raises(ValueError, match="id_col='SKU', or id_col=None"):
        complete_calendar(receipts, freq="D", duplicates="sum")
    lengths = [
        len(complete_calendar(receipts, freq="D", duplicates="sum", id_col=name)) for name in ("SKU", None)
    ]
    assert lengths == [6, 2]


def test_hours_are_not_cast_to_polars_dates():
    table = pl.DataFrame({"ds": [datetime.date(2024, 1, 1)], "y": 1})
    assert complete_calendar(table, freq="h", end="2024-01-01")["ds"].n_unique() == 24


def test_mistyped_year_is_not_filled_with_zeros():
    table = pd.DataFrame(
        {"ds": [*pd.date_range("2024-01-01", periods=30), pd.Timestamp("2033-01-05")], "y": 1}
    )
    with pytest.raises(ValueError, match=r"2033-01-05 in row 30.*both start and end"):
        complete_calendar(table)
    assert complete_calendar(table, start="2024-01-01", end="2033-01-05").y.sum() == 31


@pytest.mark.parametrize(
    "dtype", [pl.Date, pl.Datetime("ms"), pl.Datetime("ns"), pl.Datetime("ms", "Asia/Tokyo"), pl.Int16]
)
def test_polars_results_keep_the_date_type(dtype):
    dates = pl.Series([1, 3]) if dtype == pl.Int16 else pl.Series([19_000, 19_002]).cast(pl.Date)
    wide = pl.DataFrame({"ds": dates.cast(dtype), "a": [1, 2]})
    for result in (to_long(wide), complete_calendar(wide), complete_calendar(to_long(wide))):
        assert result.schema["ds"] == dtype
        assert len(result.join(wide, on="ds")) == 2


@pytest.mark.parametrize(
    "dtype",
    ["M8[s]", "M8[ns]", "datetime64[ms, Asia/Tokyo]", "datetime64[s, +05:30]", "date32[pyarrow]"],
)
def test_pandas_results_keep_the_date_type(dtype):
    dates = pd.Series(["2024-01-01", "2024-01-03"]).astype(dtype)
    wide = pd.DataFrame({"ds": dates, "a": [1, 2]})
    for result in (to_long(wide), complete_calendar(wide), complete_calendar(to_long(wide))):
        assert result.ds.dtype == dates.dtype
        assert_array_equal(result.merge(wide, on="ds").ds, dates)


def make_two_stores(name, labels=(1, 2)):
    """Return 20 days of one item in two stores, whose column is ``name``."""
    dates = pd.date_range("2024-01-01", periods=20).repeat(2)
    return pd.DataFrame({"unique_id": "tea", "ds": dates, name: list(labels) * 20, "y": [1, 10] * 20})


@parametrize_library
@pytest.mark.parametrize("labels", [(1, 2), ("north", "south")])
@pytest.mark.parametrize(("name", "freq"), [("store", None), ("Store No", "D"), ("Filiale", "W-MON")])
def test_store_that_id_col_omits_raises(name, freq, labels, library):
    table, options = make_two_stores(name, labels), {"freq": freq, "duplicates": "sum"}
    with pytest.raises(ValueError, match=rf"id_col=\['unique_id', '{name}'\].*drop the column"):
        complete_calendar(library(table), **options)
    result = complete_calendar(table, id_col=["unique_id", name], **options)
    assert result.groupby(name).y.sum().tolist() == [20, 200]
    assert complete_calendar(table.drop(columns=name), **options).y.sum() == 220


def test_store_of_receipts_that_id_col_omits_raises():
    receipts = make_two_stores("store").assign(ds=pd.date_range("2024", periods=40, freq="97min"))
    with pytest.raises(ValueError, match="'store' looks like a part of the series' key"):
        complete_calendar(receipts, freq="D", duplicates="sum")


def test_attributes_of_receipts_are_not_keys():
    rng = np.random.default_rng(0)
    receipts = pd.concat([make_two_stores("price", (1.5, 2.5))] * 3).assign(
        id=np.arange(120), till=rng.integers(0, 4, 120), cents=rng.choice([199, 249], 120), store=7
    )
    result = complete_calendar(receipts, freq="D", duplicates="sum")
    assert (result.y.tolist(), result.price.tolist()) == ([33] * 20, [2] * 20)
