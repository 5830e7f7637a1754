import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from skstockout._io import Columns, read_table, to_long

DAYS = pd.date_range("2024-01-01", periods=3)
WIDE = pd.DataFrame({"a": [1, 0, 3], "b": [4, 5, 0]}, index=DAYS)
LONG = to_long(WIDE).iloc[[4, 0, 5, 2, 3, 1]]
FLAGS = WIDE == 0
EXPECTED = np.array([[0, 1, 0], [0, 0, 1]], np.float32)
LARGER = FLAGS.reindex(pd.date_range("2023-12-30", periods=9), columns=["c", "b", "a"], fill_value=True)[::-1]
KEYED = LONG.assign(stockout=LONG.y == 0).drop(columns="y").sort_values("ds", ignore_index=True)


def read_record(X, stockout=None, **columns):
    return read_table(X, Columns(**columns), stockout=stockout).panel.stockout


@pytest.mark.parametrize(
    "flags",
    [
        [False, True, False],
        [0, 1, 0],
        [np.nan, 1, 0],
        [None, True, False],
        pd.array([None, True, False], "boolean"),
        pd.array([None, True, False], "bool[pyarrow]"),
        ["No", " YES", None],
        ["N", "Y", None],
        ["f", "t", "f"],
        ["false", "True", ""],
        pd.Categorical(["no", "yes", "no"]),
    ],
)
def test_flag_types(flags):
    long = to_long(WIDE.a).assign(stockout=flags)
    assert_array_equal(read_record(long), EXPECTED[:1], strict=True)
    assert_array_equal(read_record(pl.from_pandas(long)), EXPECTED[:1])
    assert_array_equal(read_record(WIDE, FLAGS.assign(a=flags)), EXPECTED)


def test_shares_and_absent_rows():
    long = to_long(WIDE.a).assign(stockout=[0.25, 1, 0.5]).drop(index=1)
    assert_array_equal(read_record(long), [[0.25, 0, 0.5]])


def test_record_that_is_empty_throughout():
    long = pl.from_pandas(LONG).with_columns(stockout=pl.lit(None, pl.String))
    assert_array_equal(read_record(long), np.zeros((2, 3)))


@pytest.mark.parametrize(
    ("X", "stockout"),
    [
        (WIDE, FLAGS.to_numpy()),
        (WIDE[::-1], FLAGS[::-1].to_numpy().tolist()),
        (WIDE.to_numpy(), FLAGS),
        (WIDE, LARGER),
        (WIDE[::-1], LARGER.to_period("D")),
        (WIDE, KEYED),
        (WIDE.reset_index(names="ds"), LARGER),
        (WIDE.reset_index(names="ds"), FLAGS.reset_index(drop=True)),
        (WIDE.reset_index(drop=True), FLAGS.reset_index(drop=True).iloc[::-1, ::-1]),
        (pl.from_pandas(WIDE.reset_index(names="ds")), pl.from_pandas(LARGER.reset_index(names="ds"))),
        (pl.from_pandas(WIDE), pl.from_pandas(FLAGS[["b", "a"]])),
        (LONG, (LONG.y == 0).to_numpy()),
        (LONG, (LONG.y == 0).sort_index()),
        (LONG.set_axis([0] * 6), (LONG.y == 0).set_axis([0] * 6)),
        (LONG, LARGER),
        (LONG, KEYED),
        (LONG, KEYED.set_index(["ds", "unique_id"]).stockout),
        (pl.from_pandas(LONG), pl.from_pandas(LONG.y == 0)),
        (pl.from_pandas(LONG), pl.from_pandas(KEYED)),
    ],
)
def test_alignment(X, stockout):
    assert_array_equal(read_record(X, stockout), EXPECTED)


def test_one_series_is_aligned_by_date_whatever_its_name():
    for X in (WIDE.a, WIDE[["a"]], to_long(WIDE.a)):
        assert_array_equal(read_record(X, LARGER.a.rename("out")), EXPECTED[:1])


@pytest.mark.parametrize(
    ("X", "stockout", "message"),
    [
        (WIDE, FLAGS[:2], r"nothing for series 'a' on 2024-01-03.*reindex"),
        (WIDE, FLAGS[["a"]], "nothing for series 'b'"),
        (WIDE, FLAGS.reset_index(drop=True), "nothing for series 'a' on 2024-01-01"),
        (LONG, KEYED[:-1], "nothing for series '.' on 2024-01-03"),
        (LONG, FLAGS.rename(columns={"b": "B"}), "nothing for series 'b'"),
        (WIDE, pd.concat([FLAGS, FLAGS[1:2]]), "2024-01-02.*twice"),
        (LONG, (LONG.y == 0).set_axis([0] * 6), "repeated labels"),
        (WIDE, FLAGS.to_numpy().T, r"shape \(2, 3\).*\(3, 2\)"),
        (WIDE, FLAGS.assign(b=["", "x", ""]), "'x' in stockout=, for series 'b' on 2024-01-02"),
        (WIDE, FLAGS * 2, "Found 2 "),
        (WIDE, FLAGS * -0.5, "Found -0.5 "),
        (LONG.assign(stockout="x"), None, "column 'stockout', for series 'b' on 2024-01-02"),
        (LONG.assign(stockout=0), FLAGS, "two stock records"),
    ],
)
def test_invalid_record_raises(X, stockout, message):
    with pytest.raises(ValueError, match=message):
        read_record(X, stockout)


def test_in_stock_record_raises():
    sales = np.tile([[3], [2], [4], [0], [5]], (6, 1))
    for inverted in (sales > 0, 0.9 * (sales > 0)):
        with pytest.raises(ValueError, match="invert it with ~record"):
            read_record(sales, inverted)


@pytest.mark.parametrize("first", [0, 1])
def test_inverted_record_raises_at_any_series_index(first):
    sales = np.full((20, 2_400), np.nan)
    sales[:, first::2] = np.resize([3, 4, 5, 0], (1_200, 20)).T
    with pytest.raises(ValueError, match="invert it with ~record"):
        read_record(sales, sales > 0)


@pytest.mark.parametrize(
    ("sales", "flags"),
    [
        pytest.param([[0] * 18 + [3, 4]], [[1] * 18 + [0, 0]], id="mostly out of stock"),
        pytest.param([[0] * 20], [[0.9] * 15 + [0.1] * 5], id="probabilities"),
        pytest.param([[5, 5, 0]] * 9, [[1, 1, 0]] * 9, id="short batch with a closure"),
        pytest.param([[5] * 20], [[1] * 20], id="all flagged"),
        pytest.param([[0] * 5 + [5] * 15], [[0] * 5 + [1] * 15], id="flagged from its launch"),
        pytest.param([[50] * 20] * 2 + [[1] + [0] * 19], [[1] * 20] * 2 + [[0] * 20], id="beside a slow one"),
        pytest.param([[5, 5, 5, 3] * 5], [[1, 1, 1, 0] * 5], id="sells out most days"),
    ],
)
def test_records_that_are_not_inverted(sales, flags):
    assert_array_equal(read_record(np.transpose(sales), np.transpose(flags)), np.float32(flags))


def test_actuals_become_a_grid():
    table = read_table(LONG.drop(index=3), Columns())
    actuals = LONG.y.mask(LONG.y == 0)
    expected = [[1, np.nan, 3], [np.nan, 5, np.nan]]
    for values in (actuals.sort_index(), actuals.drop(3).to_numpy(), LONG.assign(y=actuals), WIDE[~FLAGS]):
        assert_array_equal(table.to_grid(values), expected)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_labels_and_stock_on_hand_keep_unknown_values(library):
    X = library(to_long(WIDE).assign(audit=["yes", None, "no"] * 2, stock=[4, 0, -2, None, 1.5, 9])[:5])
    columns = Columns(label_col="audit", on_hand_col="stock")
    table, nan = read_table(X, columns), np.nan
    assert_array_equal(table.panel.stock_label, np.float32([[1, nan, 0], [1, nan, nan]]), strict=True)
    assert_array_equal(table.panel.on_hand, np.float32([[4, 0, nan], [nan, 1.5, nan]]), strict=True)
    assert table.write(table.panel.sales)[["audit", "stock"]].equals(X[["audit", "stock"]])
    later = read_table(X[["unique_id", "ds", "y", "stock"]], columns, schema=table.schema)
    assert later.panel.stock_label is None
    with pytest.raises(ValueError, match="on_hand_col names the column 'stock'"):
        read_table(X[["unique_id", "ds", "y"]], columns, schema=table.schema)


@pytest.mark.parametrize("is_dated", [True, False])
def test_daily_sell_outs_with_a_closed_weekday_are_not_inverted(is_dated):
    sales = pd.DataFrame({"a": np.resize([40] * 6 + [0], 28)}, pd.date_range("2024-01-01", periods=28))
    sales = sales if is_dated else sales.to_numpy()
    assert read_record(sales, sales > 0).sum() == 24
