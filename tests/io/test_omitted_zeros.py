"""Tables that omit their zeros raise an error, and similar complete tables do not."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skstockout import StockoutCorrector, complete_calendar, to_long
from skstockout._io import Columns, read_table

parametrize_seed = pytest.mark.parametrize("seed", range(3))


def make_wide(mean, shape=(200, 60), seed=0, freq="D"):
    sales = np.random.default_rng(seed).poisson(mean, shape).astype(float)
    return pd.DataFrame(sales, pd.date_range("2024-01-01", periods=shape[0], freq=freq))


def split_batch(wide, period_count=1):
    """Return the schema of the history, and the last periods as a long table."""
    return read_table(to_long(wide[:-period_count]), Columns()).schema, to_long(wide[-period_count:])


@pytest.mark.parametrize("series_count", [1, 20])
@pytest.mark.parametrize("marker", [0, np.nan])
def test_a_few_explicit_values_do_not_hide_a_till_export(series_count, marker):
    export = to_long(make_wide(1.5, (365, series_count))).query("y > 0").copy()
    export.iloc[50::120, 2] = marker
    with pytest.raises(ValueError, match="till export"):
        read_table(export, Columns())


def test_hourly_till_export_of_a_few_days_raises():
    with pytest.raises(ValueError, match="till export"):
        read_table(to_long(make_wide(1, (72, 1), freq="h")).query("y > 0"), Columns())


def test_gaps_in_a_table_with_zeros_are_unknown():
    table = to_long(make_wide(2)).sample(frac=0.8, random_state=0)
    assert np.isnan(read_table(table, Columns()).panel.sales).sum() == 2_400


def test_holidays_without_rows_are_not_omitted_zeros():
    wide = make_wide(30)
    wide.iloc[5, 0] = 0
    assert read_table(to_long(wide.drop(wide.index[10::17])), Columns()).panel.has_row is not None


@parametrize_seed
@pytest.mark.parametrize("unit", [1, 2.49])
@pytest.mark.parametrize("mean", [0.3, 1, 3])
def test_pivot_with_nan_for_zero_raises(mean, unit, seed):
    wide = make_wide(mean, seed=seed) * unit
    with pytest.raises(ValueError, match=r"fillna\(0\)"):
        read_table(wide[wide > 0], Columns())


@parametrize_seed
@pytest.mark.parametrize("shape", [(10, 2_000), (400, 50), (400, 1)])
@pytest.mark.parametrize("mean", [1, 4, 7, 12, 40])
def test_missing_values_in_a_wide_table_are_accepted(mean, shape, seed):
    wide = make_wide(mean, shape, seed).mask(np.random.default_rng(9).random(shape) < 0.05)
    assert_array_equal(read_table(wide, Columns()).panel.sales, wide.T)


@parametrize_seed
@pytest.mark.parametrize(("freq", "period_count"), [("D", 1), ("D", 7), ("W", 1), ("MS", 1), ("h", 24)])
def test_later_batch_without_zeros_raises(freq, period_count, seed):
    wide = make_wide(np.resize([0.5, 1, 1, 20], 80), (400, 80), seed, freq) * 0.37
    schema, batch = split_batch(wide, period_count)
    with pytest.raises(ValueError, match=r"till export.*complete_calendar\(table, series="):
        read_table(batch[batch.y > 0], Columns(), schema=schema)
    completed = complete_calendar(batch[batch.y > 0], series=schema.series)
    assert_array_equal(read_table(completed, Columns(), schema=schema).panel.sales, wide[-period_count:].T)


@parametrize_seed
@pytest.mark.parametrize("period_count", [1, 7])
@pytest.mark.parametrize("query", ["unique_id < 40", "unique_id % 4 == 3", "unique_id == 1"])
def test_later_batch_of_some_series_is_accepted(query, period_count, seed):
    schema, batch = split_batch(make_wide(np.resize([0.5, 1, 1, 20], 80), (200, 80), seed), period_count)
    assert read_table(batch.query(query), Columns(), schema=schema).panel.has_row is None


@pytest.mark.parametrize("cause", ["weekends", "nights", "off-season", "holidays"])
def test_zeros_from_closures_are_not_expected_in_a_later_batch(cause):
    wide = make_wide(20, (24 * 21 + 12, 400), freq="h" if cause == "nights" else "D")
    is_closed = {
        "weekends": wide.index.day_of_week >= 5,
        "nights": wide.index.hour < 9,
        "off-season": wide.index.month > 7,
        "holidays": wide.index.day == 1,
    }
    wide[is_closed[cause]] = 0
    schema, batch = split_batch(wide)
    assert (read_table(batch[:300], Columns(), schema=schema).panel.sales > 0).all()


def test_later_batch_of_future_dates_is_accepted():
    schema, batch = split_batch(make_wide(1), 7)
    assert np.isnan(read_table(batch[:200].assign(y=np.nan), Columns(), schema=schema).panel.sales).all()


def fit_fast_movers(period_count=1, freq="D", **parameters):
    """Return a corrector of a store of 18 items and one of 2, and the table's last periods."""
    table = to_long(make_wide(30, (100, 20), freq=freq))
    table["store"] = table.unique_id // 18
    is_later = table.ds >= table.ds.unique()[-period_count]
    return StockoutCorrector(**parameters).fit(table[~is_later]), table[is_later]


@pytest.mark.parametrize(("freq", "period_count"), [("D", 1), ("D", 7), ("W", 1), ("h", 24)])
@pytest.mark.parametrize("store_col", [None, "store"])
def test_export_without_the_row_of_a_fast_mover_raises(store_col, freq, period_count):
    corrector, batch = fit_fast_movers(period_count, freq, store_col=store_col)
    export = batch[(batch.unique_id != 3) | (batch.ds < batch.ds.max())]
    with pytest.raises(ValueError, match=r"Series 3 was selling.*till export.*series=history"):
        corrector.partial_fit(export)
    completed = complete_calendar(export, series=batch[["unique_id", "store"]])
    assert_array_equal(corrector.partial_fit(completed).predict(completed), completed.y == 0)


@pytest.mark.parametrize("query", ["store == 0", "store == 1", "unique_id == 3", "unique_id % 2 == 0"])
def test_partial_fit_accepts_a_selection_of_fast_movers(query):
    corrector, batch = fit_fast_movers(store_col="store")
    corrector.partial_fit(batch.query(query)).partial_fit(batch.query(f"not ({query})"))
    assert_array_equal(corrector._state.history.sales[:, -1], batch.y)


def test_partial_fit_accepts_corrections_and_a_feed_that_stopped():
    corrector, batch = fit_fast_movers(3)
    first, second, third = (rows for _, rows in batch.groupby("ds"))
    corrector.partial_fit(first).partial_fit(first[1:])
    corrector.partial_fit(complete_calendar(second[1:], np.nan, series=range(20))).partial_fit(third[1:])
    assert np.isnan(corrector._state.history.sales[:, -3:]).sum(axis=0).tolist() == [0, 1, 1]
