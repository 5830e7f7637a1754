"""The code that an error message suggests gives the same panel as the clean table."""

import re
from io import StringIO

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skstockout
from skstockout._io import Columns, read_table

SALES = np.random.default_rng(0).poisson(1, (40, 60)).astype(float)
SALES[:, [0, -1]] = 1
DAYS = pd.date_range("2024-03-01", periods=60)
WIDE = pd.DataFrame(SALES.T, DAYS)
LONG = skstockout.to_long(WIDE)
RENAMED = LONG.set_axis(["sku", "day", "units"], axis=1).assign(shop=LONG.unique_id % 2)
RENAMED_COLUMNS = Columns("sku", "day", "units", store_col="shop")
PARIS = LONG.ds.dt.tz_localize("Europe/Paris")


def get_hint(pattern, table, columns=None, **options):
    """Return the part of the table's error message that matches ``pattern``."""
    with pytest.raises(ValueError, match=pattern) as error:
        read_table(table, columns or Columns(), **options)
    return re.search(pattern, str(error.value))[0]


def evaluate_hint(hint, **variables):
    return eval(hint, {"pd": pd, "np": np, "skstockout": skstockout, **variables})


def assert_sales(table, expected=SALES, columns=None, **options):
    assert_allclose(read_table(table, columns or Columns(), **options).panel.sales, expected)


def make_receipts(table):
    receipts = table.loc[table.index.repeat(table.units.astype(int))].assign(units=1)
    seconds = np.random.default_rng(0).integers(0, 86_400, len(receipts))
    return receipts.assign(day=receipts.day + pd.to_timedelta(seconds, "s"))


@pytest.mark.parametrize(
    "table",
    [
        pytest.param(RENAMED[RENAMED.units > 0], id="till export"),
        pytest.param(pd.concat([RENAMED.assign(units=RENAMED.units / 2)] * 2), id="duplicates"),
        pytest.param(
            RENAMED.assign(day=RENAMED.day.mask(RENAMED.index == 70, "2024-03-11 13:00")), id="off calendar"
        ),
    ],
)
def test_complete_calendar_call_names_the_columns(table):
    hint = get_hint(r"skstockout\.complete_calendar\(.*?\)", table, RENAMED_COLUMNS)
    assert_sales(evaluate_hint(hint, table=table), columns=RENAMED_COLUMNS)


def test_transaction_times():
    table = make_receipts(RENAMED)
    hint = get_hint(r"skstockout\.complete_calendar\(.*?\)", table, RENAMED_COLUMNS)
    assert read_table(evaluate_hint(hint, table=table), RENAMED_COLUMNS).panel.periods_per_year == 8766
    assert_sales(evaluate_hint(hint.replace("'h'", "'D'"), table=table), columns=RENAMED_COLUMNS)


def test_later_batch_without_zeros():
    history, table = RENAMED[RENAMED.day < DAYS[-2]], RENAMED[(RENAMED.day == DAYS[-2]) & (RENAMED.units > 0)]
    schema = read_table(history, RENAMED_COLUMNS).schema
    hint = get_hint(r"skstockout\.complete_calendar\(.*?\)", table, RENAMED_COLUMNS, schema=schema)
    assert_sales(
        evaluate_hint(hint, table=table, history=history), SALES[:, [-2]], RENAMED_COLUMNS, schema=schema
    )


@pytest.mark.parametrize(
    ("dates", "expected"),
    [
        (LONG.ds.dt.strftime("%d/%m/%Y"), LONG.ds),
        (PARIS.astype(str), PARIS),
        ((LONG.ds - pd.Timestamp("1899-12-30")).dt.days, LONG.ds),
        ((LONG.ds - pd.Timestamp("1899-12-30")).dt.days + 0.5, LONG.ds + np.timedelta64(12, "h")),
        (LONG.ds.dt.as_unit("s").astype("int64"), LONG.ds),
        (LONG.ds.dt.as_unit("ms").astype("int64"), LONG.ds),
    ],
)
@pytest.mark.filterwarnings("ignore:.*mixed time zones:FutureWarning")
def test_date_conversion(dates, expected):
    table = LONG.assign(ds=dates)
    hint = get_hint(r"pd\.to_datetime\(.*?\)(\.dt\..*?\))?", table)
    assert evaluate_hint(hint, table=table).tolist() == expected.tolist()


@pytest.mark.parametrize(("freq", "date_format", "index"), [("MS", "%Y%m", 0), ("W-MON", "%G%V", 1)])
@pytest.mark.parametrize("dtype", [int, float])
def test_month_and_week_numbers(freq, date_format, index, dtype):
    dates = pd.date_range("2020-11-01", periods=20, freq=freq)
    table = pd.DataFrame({"ds": dates.strftime(date_format).astype(dtype), "y": 1})
    hint = re.findall(r"pd\.to_datetime.*?'\)(?= and|\.$)", get_hint("Convert months.*", table))[index]
    assert evaluate_hint(hint, table=table).tolist() == dates.tolist()


@pytest.mark.parametrize("is_long", [True, False])
@pytest.mark.parametrize(
    "dates",
    [
        pd.date_range("2020", periods=60, freq="SMS"),
        DAYS[0] + pd.to_timedelta(np.cumsum([28, 28, 35] * 20), "D"),
    ],
    ids=["twice monthly", "4-4-5"],
)
def test_period_numbers_for_unequal_periods(dates, is_long):
    table = WIDE.set_axis(dates) + 1
    table = skstockout.to_long(WIDE + 1).assign(ds=np.tile(dates, 40)) if is_long else table
    exec(get_hint(r"(?<=use period numbers: ).*(?=\.$)", table), {"pd": pd, "table": table})
    assert_sales(table, SALES + 1)


def test_time_zone_of_a_later_batch():
    schema = read_table(LONG.assign(ds=PARIS), Columns()).schema
    hint = get_hint(r"pd\.DatetimeIndex.*\)", LONG, schema=schema)
    assert_sales(LONG.assign(ds=evaluate_hint(hint, table=LONG)), schema=schema)


@pytest.mark.parametrize(
    ("cell", "keyword", "expected"),
    [
        ("1,812", "thousands", 1812),
        ("1 812", "thousands", 1812),
        ("1,5", "decimal", 1.5),
        ("-", "na_values", np.nan),
    ],
)
def test_text_in_the_sales(cell, keyword, expected):
    text = f'ds,y\n2024-01-01,912\n2024-01-02,"{cell}"\n'
    table = pd.read_csv(StringIO(text))
    assert get_hint(r"row \d", table) == "row 1"
    options = evaluate_hint("dict({})".format(get_hint(rf"{keyword}=('.'|\[.*?\])", table)))
    assert_sales(pd.read_csv(StringIO(text), **options), [[912, expected]])


def test_pivot_with_nan_for_zero():
    table = WIDE[WIDE > 0]
    assert_sales(evaluate_hint(get_hint(r"table\.fillna\(0\)", table), table=table))
    assert_sales(evaluate_hint(get_hint(r"skstockout\.to_long\(table\)", table), table=table), table.T)


@pytest.mark.parametrize("header", ["d_{}", "Week {}", "W{:02}"])
@pytest.mark.parametrize("has_index", [True, False])
def test_sheet_with_numbered_periods(header, has_index):
    sheet = pd.DataFrame(SALES, pd.Index(range(40), name="item"), [header.format(n) for n in range(1, 61)])
    sheet = sheet if has_index else sheet.reset_index()
    hint = get_hint(r"skstockout\.to_long\(.*?\)", sheet).replace("...", "'item'")
    assert_sales(evaluate_hint(hint, sheet=sheet), columns=Columns("item"))


def test_sheet_with_ids_in_its_index():
    table = pd.DataFrame(SALES, pd.Index([f"item {n}" for n in range(40)], name="sku"))
    assert_sales(evaluate_hint(get_hint(r"table\.T", table), table=table))


@pytest.mark.parametrize("header", ["Stockout", "STOCK_OUT", " stockout ", "Stock-outs"])
def test_misspelled_record_header(header):
    table = LONG.assign(**{header: LONG.index == 3})
    columns = Columns(**evaluate_hint("dict({})".format(get_hint(r"(?<=Set )\w+='.*?'", table))))
    assert read_table(table, columns).panel.stockout.sum() == 1
    assert read_table(table, Columns(stockout_col=None)).panel.stockout is None


def test_misspelled_id_header():
    table = LONG.rename(columns={"unique_id": "Unique ID"})
    assert_sales(
        table, columns=Columns(**evaluate_hint("dict({})".format(get_hint(r"(?<=Set )\w+='.*?'", table))))
    )


def test_missing_key_column():
    table = LONG.assign(unique_id=LONG.unique_id // 2, shop=LONG.unique_id % 2)
    assert_sales(table, columns=Columns(evaluate_hint(get_hint(r"(?<=id_col=)\[.*?\]", table))))


@pytest.mark.parametrize(
    ("column", "pattern"), [("ds", r"table\[table.*\]"), ("unique_id", r"table\.dropna.*\)")]
)
def test_total_row(column, pattern):
    table = pd.concat([LONG, LONG[:1].assign(y=SALES.sum(), **{column: LONG[column][:1].mask([True])})])
    assert_sales(evaluate_hint(get_hint(pattern, table), table=table))


@pytest.mark.parametrize(
    ("record", "pattern"),
    [
        (WIDE > 0, "~record"),
        ((WIDE > 0) * 1, "1 - record"),
        ((WIDE > 0).replace({True: "yes", False: "no"}), "record == 'no'"),
    ],
)
def test_inverted_record(record, pattern):
    stockout = evaluate_hint(get_hint(pattern, WIDE, stockout=record), record=record)
    assert_array_equal(read_table(WIDE, Columns(), stockout=stockout).panel.stockout, SALES == 0)
