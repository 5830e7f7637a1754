from io import StringIO

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from skstockout._io import Columns, read_table

DAYS = pd.date_range("2024-01-01", periods=3)
LONG = pd.DataFrame({"unique_id": list("aaabbb"), "ds": [*DAYS, *DAYS], "y": [1, 2, 3, 4, 5, 6]})
WIDE = pd.DataFrame({"a": [1, 2, 3], "b": [4, 5, 6]}, index=DAYS)
TILL = LONG.drop(index=4)
NUMERIC = pd.DataFrame({"p": np.repeat([7, 9], 10), "t": np.tile(np.arange(10), 2), "q": 3})


@pytest.mark.parametrize(
    ("X", "columns", "message"),
    [
        (TILL, {}, r"'b' has no row for 2024-01-02.*complete_calendar\(table, fill_value=0\)"),
        (
            WIDE.set_axis(pd.to_datetime(["2024-01-01", "2024-01-02", "2024-01-09"])),
            {},
            "no row for 2024-01-08",
        ),
        (
            LONG.assign(unique_id="a", price=np.arange(6.0), shop=list("xxxyyy")),
            {},
            r"\['unique_id', 'shop'\]",
        ),
        (pd.concat([LONG, LONG[4:]]), {}, r"series 'b' on 2024-01-02 \(row 6\).*duplicates='sum'"),
        (LONG.rename(columns={"unique_id": "item"}), {}, r"id_col=\['item'\]"),
        (LONG.rename(columns={"y": "sales"}), {}, "'unique_id'.*target_col="),
        (LONG.set_axis(["item", "date", "sales"], axis=1), {}, "time_col='date'"),
        (LONG.set_axis(["p", "ds", "q"], axis=1).assign(p=[1, 1, 1, 2, 2, 2]), {}, "repeated in row 3"),
        (LONG.set_axis(["p", "t", "q"], axis=1).set_index(["p", "t"]), {}, "index has the levels"),
        (NUMERIC, {}, r"\['p', 't'\] look like keys"),
        (pd.DataFrame({"week": [1, 2], "sales": [3, 4]}), {}, r"\['week'\] look like keys"),
        (WIDE.reset_index(names="Datum"), {}, "time_col='Datum'"),
        (WIDE.set_axis(["y", "price"], axis=1), {}, "'y' beside others"),
        (pd.DataFrame({"ds": DAYS, "item_id": 5, "sales": [1, 2, 3]}), {}, r"\['item_id'\] look like keys"),
        (WIDE.assign(promo=True), {}, "'promo' holds booleans"),
        (WIDE.T, {}, "headers are dates.*to_long"),
        (WIDE.set_axis(["01/02/2024", "02/02/2024", "03/02/2024"]).T, {}, "headers are dates"),
        (WIDE.set_axis(["Jan 2024", "Feb 2024", "Mar 2024"]).T.reset_index(), {}, "headers are dates"),
        (pl.DataFrame({"sku": [1], "2024-01-01": [2]}), {}, "headers are dates"),
        (WIDE.set_axis(["01/02/2024", "02/02/2024", "03/02/2024"]), {}, r"to_datetime\(table.index"),
        (WIDE.set_axis(["a", "a"], axis=1), {}, "more than one column 'a'"),
        (LONG.assign(y=[1, 2, 3, np.inf, 5, 6]), {}, "inf in column 'y', for series 'b' on 2024-01-01"),
        (LONG.assign(y=[1, "n/a", 3, 4, 5, 6]), {}, "'n/a' in column 'y', for series 'a' on 2024-01-02"),
        (pl.from_pandas(LONG).cast({"y": pl.String}), {}, "'1' in column 'y'.*to_numeric"),
        (WIDE.assign(b=[1, 2, "-"]), {}, "'-' in the sales, for series 'b' on 2024-01-03"),
        (np.array([[1, 2], [-np.inf, 4]]), {}, "series 0 in row 1"),
        (LONG.assign(unique_id=["a", None] * 3), {}, "'unique_id' is empty in row 1"),
        (LONG.assign(ds=[*DAYS, *DAYS[:2], pd.NaT]), {}, r"no date in row 5 \(series 'b'\)"),
        (LONG[:0], {}, "no rows"),
        (LONG, {"id_col": "item"}, "id_col names the column 'item'"),
        (LONG, {"stockout_col": "out"}, "stockout_col names the column 'out'"),
        (LONG, {"covariates": ["price"]}, "covariates names the column 'price'"),
        (WIDE, {"time_col": "date"}, "time_col names the column 'date'"),
        (WIDE, {"covariates": ["b"]}, "covariates is for a long table"),
        (WIDE.to_numpy(), {"store_col": "shop"}, "it is an array"),
        (LONG.assign(shop=[1, 1, 2, 3, 3, 3]), {"store_col": "shop"}, "1 to 2 for series 'a' on 2024-01-03"),
        (LONG.assign(closed=0.5), {"closed_col": "closed"}, "0.5 in column 'closed'"),
        (LONG.assign(price=np.inf), {"covariates": "price"}, "inf in column 'price'"),
        (
            pd.DataFrame({"ds": range(60), "y": 1, "price": [f"{n},99" for n in range(60)]}),
            {"covariates": "price"},
            "60 categories",
        ),
        (LONG, {"time_col": None}, "time_col must be a column name;"),
        (LONG, {"store_col": ["a", "b"]}, "store_col must be a column name, or None"),
        (LONG, {"covariates": ["p", "p"]}, "list of different ones"),
        (LONG, {"covariates": ["y"]}, "the sales column"),
    ],
)
def test_invalid_table_raises(X, columns, message):
    with pytest.raises(ValueError, match=message):
        read_table(X, Columns(**columns))


def test_lazy_frame_raises():
    with pytest.raises(TypeError, match="collect"):
        read_table(pl.from_pandas(LONG).lazy(), Columns())


@pytest.mark.parametrize(
    ("X", "options"),
    [
        (TILL.assign(y=[0, 2, 3, 4, 6]), {}),
        (TILL.assign(y=[np.nan, 2, 3, 4, 6]), {}),
        (TILL.assign(stockout=False), {}),
        (TILL, {"allow_gaps": True}),
        (TILL, {"schema": read_table(LONG, Columns()).schema}),
    ],
)
def test_absent_period_is_unknown(X, options):
    panel = read_table(X, Columns(), **options).panel
    assert_array_equal(panel.sales[1], [4, np.nan, 6])
    assert panel.has_row.tolist() == [[True, True, True], [True, False, True]]


def test_late_start_and_early_end_are_not_gaps():
    assert_array_equal(read_table(LONG[1:5], Columns()).panel.sales, [[np.nan, 2, 3], [4, 5, np.nan]])


@pytest.mark.parametrize("names", [["x", "y"], ["store", "online"]])
def test_series_may_be_named_like_other_columns(names):
    assert read_table(WIDE.set_axis(names, axis=1), Columns()).series.tolist() == names


def test_undated_sales_are_not_detected_as_keys():
    rng = np.random.default_rng(0)
    for rows in range(12, 60):
        sales = rng.poisson(1, (rows, 5))
        assert_array_equal(read_table(pd.DataFrame(sales), Columns()).panel.sales, sales.T)


@pytest.mark.parametrize(
    ("fitted", "later", "message"),
    [
        (WIDE.set_axis([1, 2], axis=1), WIDE.set_axis([2, 1], axis=1), "same order"),
        (WIDE.set_axis([1, 2], axis=1), WIDE.set_axis([1, 3], axis=1), "unseen at fit time:\n- 3"),
        (WIDE, WIDE.a, "1 features"),
        (WIDE, LONG, "fit saw a wide table"),
        (LONG, WIDE, "fit saw a long table"),
        (LONG, LONG[:3].drop(columns="unique_id"), r"by the columns \['unique_id'\]"),
        (LONG[:3].assign(unique_id=7), LONG[:3].assign(unique_id="7"), r"astype\(int\)"),
    ],
)
def test_later_table_must_match(fitted, later, message):
    schema = read_table(fitted, Columns()).schema
    with pytest.raises(ValueError, match=message):
        read_table(later, Columns(), schema=schema)


def test_ids_that_differ_only_by_spaces():
    table = pd.DataFrame({"unique_id": ["tea", "tea ", "007 "], "ds": [1, 2, 1], "y": [1, 0, 2]})
    with pytest.raises(ValueError, match=r"'tea ' in row 1.*str\.strip"):
        read_table(table, Columns())
    assert read_table(table[1:], Columns()).series.tolist() == ["007 ", "tea "]


@pytest.mark.parametrize("variant", ["CAFÉ", "cafe\u0301"])
def test_ids_that_differ_only_in_case_or_unicode_form(variant):
    with pytest.raises(ValueError, match=r"column\.str\.lower|normalize"):
        read_table(pd.DataFrame({"unique_id": ["café", variant, "café"], "ds": [1, 2, 3], "y": 0}), Columns())


def test_case_sensitive_ids_on_the_same_dates_are_distinct():
    assert read_table(LONG.replace({"b": "A"})[1:], Columns()).series.tolist() == ["A", "a"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Sales report,,\nunique_id,ds,y\ntea,2024-01-01,1", "skiprows="),
        (",ds,tea\n0,2024-01-01,1", "index_col=0"),
        ("ds;tea;rice\n2024-01-01;0,5;1,5", "sep=';'"),
    ],
)
def test_misread_header(text, message):
    with pytest.raises(ValueError, match=message):
        read_table(pd.read_csv(StringIO(text)), Columns())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("unique_id;ds;y;price\ntea;2024-01-01;0,5;2", "sep=';'"),
        ("Sales report,,,\nunique_id,ds,y,price\ntea,2024-01-01,1,2", "skiprows="),
        ("unique_id, ds, y, Price\ntea,2024-01-01,1,2", "case and spacing"),
    ],
)
def test_absent_covariate_names_the_misread_header(text, message):
    with pytest.raises(ValueError, match=message):
        read_table(pd.read_csv(StringIO(text)), Columns(covariates=["price"]))


@pytest.mark.parametrize("label", ["\ufeffa", "a\u200b", "a\xa0"])
def test_invisible_padding_does_not_split_a_series(label):
    with pytest.raises(ValueError, match="other whitespace"):
        read_table(LONG.assign(unique_id=[label, *"aabbb"]), Columns())


def test_wrong_separator():
    table = pd.read_csv(StringIO("unique_id;ds;y\ntea;2024-01-01;0,5\ntea;2024-01-02;1,5"))
    with pytest.raises(ValueError, match="sep=';'"):
        read_table(table, Columns())
