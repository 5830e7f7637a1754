"""Advancing a fitted estimator night by night."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from simulate import make_drifting_sales, make_poisson_sales, sample_stockouts, to_long_table
from sklearn.base import clone

from skstockout import (
    HMMStockoutDetector,
    StockoutCorrector,
    StockoutImputer,
    complete_calendar,
    load_model,
    save_model,
)
from skstockout.datasets import make_sales
from skstockout.reporting import list_ongoing_stockouts

FIT_LENGTH, NIGHT_COUNT = 150, 66
PARAMETERS = {"store_col": "store", "group_cols": ["product"], "covariates": ["promo"], "direction": "past"}
ESTIMATORS = [
    StockoutCorrector(max_stockout_length=25, **PARAMETERS),
    HMMStockoutDetector(**PARAMETERS),
    StockoutImputer(**PARAMETERS),
    StockoutImputer("weighted_mean", **PARAMETERS),
]
each_estimator = pytest.mark.parametrize(
    "estimator", ESTIMATORS, ids=["corrector", "detector", "imputer", "baseline"]
)


def make_table():
    """Return five stores with stockouts, a record, closures, launches, a delisting and feeds that stop."""
    rng, sales = (
        np.random.default_rng(0),
        make_drifting_sales(np.resize([30, 1, 8, 3], 20), FIT_LENGTH + NIGHT_COUNT),
    )
    sales = sales.mask(sample_stockouts(sales.shape, onset=0.03), 0).mask(rng.random(sales.shape) < 0.02)
    sales.iloc[6::7, 4:8] = sales.iloc[[70, 160], :4] = sales.iloc[145:, 2] = sales.iloc[:155, 6] = 0
    record = rng.choice([0, 0.4, 1], sales.shape, p=[0.94, 0.03, 0.03])
    first_day, stop_day = np.zeros(20), np.full(20, np.inf)
    first_day[[0, 10]], first_day[16:], stop_day[[3, 8]] = (153, 170), 157, (140, 165)
    days, index = np.arange(len(sales))[:, None], np.arange(20)
    columns = {"stockout": record, "promo": rng.random(sales.shape) < 0.1, "day": days}
    # The new store has the lowest id, so that its arrival changes the codes of the others.
    table = to_long_table(sales, **columns, store=(index // 4 + 1) % 5, product=index % 4)
    return table[((days >= first_day) & (days < stop_day)).T.ravel()]


TABLE = make_table()
HISTORY = TABLE[TABLE.day < FIT_LENGTH]


def compute_output(estimator, table):
    if isinstance(estimator, HMMStockoutDetector):
        return pd.Series(estimator.predict_proba(table), table.index)
    return estimator.transform(table).y


def make_nightly_batches():
    """Yield each night's rows, and whether all rows so far are final.

    Every tenth night has wrong values and lacks some rows. The batch of two nights later corrects it.
    """
    for day in range(FIT_LENGTH, FIT_LENGTH + NIGHT_COUNT):
        rows = TABLE[TABLE.day == day]
        if day % 10 == 2:
            rows = rows.assign(y=rows.y[::-1].to_numpy(), stockout=0)[:-3]
        elif day % 10 == 4:
            rows = TABLE[TABLE.day.isin([day - 2, day])]
        yield day, rows, day % 10 not in (2, 3)


@each_estimator
def test_nightly_results_equal_one_batch(estimator, tmp_path):
    fitted, path = clone(estimator).fit(HISTORY), tmp_path / "model.skstockout"
    expected = compute_output(fitted, TABLE)
    for day, rows, is_final in make_nightly_batches():
        fitted.partial_fit(rows)
        if day % 7 == 0:
            save_model(fitted, path)
            fitted = load_model(path)
        if is_final:
            night = rows[rows.day == day]
            assert_allclose(
                compute_output(fitted, night), expected[night.index], 1e-4, 1e-4, err_msg=str(day)
            )


@each_estimator
def test_stores_may_arrive_in_separate_batches(estimator):
    fitted = clone(estimator).fit(HISTORY)
    # A new series joins a group only through a batch that has a known member of it, so none is new here.
    table = TABLE[TABLE.unique_id.isin(HISTORY.unique_id)]
    expected, last_night = compute_output(fitted, table), table[table.day == table.day.max()]
    later = table[(table.day >= FIT_LENGTH) & (table.day < table.day.max())]
    for _, rows in later.groupby([(later.day - FIT_LENGTH) // 33, "store"]):
        fitted.partial_fit(rows)
    assert_allclose(compute_output(fitted, last_night), expected[last_night.index], 1e-4, 1e-4)


def test_night_equals_one_batch_after_most_feeds_have_stopped():
    traffic = np.random.default_rng(0).lognormal(0, 0.5, (140, 1))
    sales = make_poisson_sales(20 * traffic, 140, 12)
    sales.iloc[-1, 0] = 0
    table = to_long_table(sales)
    table = table[(table.unique_id < "s004") | (table.ds < sales.index[-3])]
    corrector = StockoutCorrector(direction="past").fit(table[table.ds < sales.index[-1]])
    night = table[table.ds == sales.index[-1]]
    expected = corrector.transform(table).y[night.index]
    assert_allclose(corrector.partial_fit(night).transform(night).y, expected, 1e-4)


@pytest.mark.parametrize("freq", ["h", "W", "MS"])
def test_batches_of_other_frequencies_equal_one_batch(freq):
    if freq == "h":
        table, step = make_sales(6, 40 * 24, level=(10, 60), freq="h")[["unique_id", "ds", "y"]], 30
        table["ds"] = (table.ds + pd.Timedelta(56, "D")).dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
    else:
        sales, step = make_drifting_sales(np.geomspace(1, 30, 6), 200).mask(sample_stockouts((200, 6)), 0), 8
        table = to_long_table(sales.set_axis(pd.date_range("2010", periods=200, freq=freq, name="ds")))
    batch_index = (table.groupby("unique_id").cumcount(ascending=False) // step).clip(upper=10)
    corrector = StockoutCorrector(direction="past").fit(table[batch_index == 10])
    expected = corrector.transform(table).y
    for index in range(9, -1, -1):
        rows = table[batch_index == index]
        assert_allclose(corrector.partial_fit(rows).transform(rows).y, expected[rows.index], 1e-4, 1e-4)


@each_estimator
@pytest.mark.parametrize("direction", ["both", "past"])
def test_repeating_a_night_changes_nothing(estimator, direction):
    fitted = clone(estimator).set_params(direction=direction).fit(HISTORY)
    fitted.partial_fit(TABLE[TABLE.day.between(150, 157)])
    later = TABLE[TABLE.day.between(157, 165)]
    expected = compute_output(fitted, later)
    for day in 157, 157, 152:
        fitted.partial_fit(TABLE[TABLE.day == day])
    assert_array_equal(compute_output(fitted, later), expected)


@pytest.mark.parametrize("estimator_type", [StockoutCorrector, HMMStockoutDetector, StockoutImputer])
def test_state_size_is_constant(estimator_type):
    sales = make_poisson_sales(5, 2100, 10)
    fitted = estimator_type().fit(sales[:100]).partial_fit(sales[100:101])
    size = len(pickle.dumps(fitted))
    fitted.partial_fit(sales[101:-1]).partial_fit(sales[-1:])
    assert_allclose(len(pickle.dumps(fitted)), size, atol=50)


@pytest.mark.parametrize("direction", ["both", "past"])
@pytest.mark.parametrize(
    ("level", "scale", "zero_count"), [(20, 1, 2), (4, 1, 4), (20, 0.13, 2), (300, 1, 2)]
)
def test_item_launched_after_fit_is_alerted(direction, level, scale, zero_count):
    sales = make_poisson_sales(10, 114 + zero_count, 20)
    sales["new"] = make_poisson_sales(level, len(sales), seed=1).iloc[:, 0] * scale
    sales.iloc[114:, -1] = 0
    table = to_long_table(sales).query("unique_id != 'new' or ds >= @sales.index[100]")
    corrector = StockoutCorrector(direction=direction).fit(table[table.ds < sales.index[100]])
    for date in sales.index[100:]:
        corrector.partial_fit(night := table[table.ds == date])
    alerts = list_ongoing_stockouts(corrector, night)
    assert alerts[["unique_id", "period_count"]].values.tolist() == [["new", zero_count]]
    assert_allclose(alerts.lost_units_per_period, level * scale, rtol=0.4)


def test_series_lists_those_added_after_fit():
    corrector = StockoutCorrector().fit(HISTORY)
    before = corrector.series_
    after = corrector.partial_fit(TABLE[TABLE.day.between(150, 155)]).series_
    assert_frame_equal(after[:-1], before)
    assert (after.index[-1], after.status.iloc[-1]) == ("s000", "added after fit")


def test_unfitted_estimator_is_fitted():
    assert_frame_equal(
        *(
            method(HISTORY).transform(TABLE)
            for method in (StockoutCorrector().fit, StockoutCorrector().partial_fit)
        )
    )


def test_undated_rows_follow_the_last_ones():
    sales = make_poisson_sales(2, 130, 3).to_numpy(copy=True)
    sales[-12:, 0] = 0
    detector = HMMStockoutDetector(direction="past", season_length=None).fit(sales[:100])
    expected = detector.predict_proba(sales)[-1:]
    for row in sales[100:-1]:
        detector.partial_fit(row[None])
    assert expected[0, 0] > 0.9
    assert_allclose(detector.predict_proba(sales[-1:]), expected, atol=1e-4)


@pytest.mark.parametrize(("day", "message"), [(10, "revises only the last 56"), (699, "spans at most 400")])
def test_distant_batch_is_rejected_and_changes_nothing(day, message):
    sales = make_poisson_sales(5, 700, 3)
    imputer = StockoutImputer("window_mean").fit(to_long_table(sales[:100]))
    before = pickle.dumps(imputer)
    with pytest.raises(ValueError, match=message):
        imputer.partial_fit(to_long_table(sales[day : day + 1]).replace({"s000": "new"}))
    assert pickle.dumps(imputer) == before


def test_nightly_example_alerts_the_planted_stockouts(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["nightly_job.py", str(tmp_path)])
    example = runpy.run_path(
        str(Path(__file__).parents[1] / "examples" / "nightly_job.py"), run_name="__main__"
    )
    paths = [max(tmp_path.glob(f"{name}_*.csv")) for name in ("alerts", "demand")]
    alerts, demand = (pd.read_csv(path, index_col="unique_id") for path in paths)
    assert alerts.period_count[["item_29", "item_36"]].tolist() == [4, 4]
    assert alerts.lost_revenue_per_period.is_monotonic_decreasing
    assert (demand.y[["item_29", "item_36"]] > 5).all()

    contents = [path.read_text() for path in paths]
    example["run_night"](tmp_path, demand.ds.iloc[0])
    assert [path.read_text() for path in paths] == contents


def test_hourly_model_rejects_daily_totals():
    sales = make_sales(10, 24 * 30, freq="h", level=(20, 80))[["unique_id", "ds", "y"]]
    is_last_day = sales.ds >= sales.ds.max().normalize()
    corrector = StockoutCorrector().fit(sales[~is_last_day])
    with pytest.raises(ValueError, match="daily totals"):
        corrector.partial_fit(complete_calendar(sales[is_last_day], freq="D", duplicates="sum"))
    assert len(corrector.transform(sales[is_last_day & (sales.ds.dt.hour == 0)])) == 10
