"""Launches, closures, recurring absences and delistings."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from simulate import (
    make_drifting_sales,
    make_poisson_sales,
    make_wide_table,
    override_config,
    sample_counts,
    sample_stockouts,
    to_long_table,
    to_wide_array,
)
from sklearn.pipeline import make_pipeline

from skstockout import HMMStockoutDetector, StockoutCorrector, StockoutImputer

UNAVAILABLE = ["not launched", "closed", "off-season", "delisted"]


def get_flagged_index(sales, **parameters):
    return np.flatnonzero(HMMStockoutDetector(**parameters).fit(sales).predict(sales).T).tolist()


def get_labels(sales, **parameters):
    return HMMStockoutDetector(**parameters).fit(sales).explain(sales)


def correct_sales(table, **parameters):
    return make_pipeline(HMMStockoutDetector(**parameters), StockoutImputer(**parameters)).fit_transform(
        table
    )


def make_sales(level, freq, period_count, series_count=1, seed=0):
    return make_wide_table(sample_counts(np.full((period_count, series_count), level), seed), freq)


def assert_absence_is_unchanged(sales, is_absent, encoding="zero"):
    sales = sales.mask(is_absent, np.nan if encoding == "missing" else 0)
    table = to_long_table(sales, stockout=is_absent) if encoding == "recorded" else to_long_table(sales)
    assert_array_equal(to_wide_array(correct_sales(table).y, sales)[is_absent], sales.to_numpy()[is_absent])


# Launches


@pytest.mark.parametrize("test_days", [[40], [40, 41, 120], [*range(60, 66)], [0]])
@pytest.mark.parametrize("level", [1.5, 10])
def test_sales_before_launch_do_not_start_a_stockout(test_days, level):
    sales = make_poisson_sales(level, 365)
    sales.iloc[:170], sales.iloc[test_days] = 0, 1
    labels = get_labels(sales)[:170, 0]
    assert np.flatnonzero(labels != "not launched").tolist() == test_days


@pytest.mark.parametrize("encoding", ["zero", "missing", "recorded"])
@pytest.mark.parametrize(
    ("freq", "period_count", "trial", "launch"),
    [
        ("h", 1440, [300], 960),
        ("h", 4800, range(500, 700), 3000),
        ("D", 300, range(40, 54), 210),
        ("W", 104, [33], 50),
        ("MS", 24, [3], 14),
    ],
)
def test_gap_after_a_trial_is_unchanged(freq, period_count, trial, launch, encoding):
    sales = make_sales(12, freq, period_count, 4)
    period = np.arange(period_count)
    is_absent = np.outer((period < launch) & ~np.isin(period, trial), [True, False, False, False])
    assert_absence_is_unchanged(sales, is_absent, encoding)


def test_stockout_after_the_first_days_of_the_data_is_flagged():
    sales = make_poisson_sales(10, 365)
    sales.iloc[2:30] = 0
    assert get_flagged_index(sales) == [*range(2, 30)]


@pytest.mark.parametrize(("freq", "day_length"), [("15min", 96), ("h", 24), ("D", 1)])
def test_early_stockout_is_flagged_when_the_data_starts_with_a_closure(freq, day_length):
    sales = make_sales(10, freq, 120 * day_length, 8)
    sales.iloc[: 3 * day_length] = sales.iloc[6 * day_length : 36 * day_length, 0] = 0
    assert set(get_labels(sales)[6 * day_length : 36 * day_length, 0]) == {"stockout"}


def test_stockout_two_weeks_after_launch_is_flagged():
    sales = make_poisson_sales(10, 365)
    sales.iloc[:100] = sales.iloc[114:160] = 0
    assert get_flagged_index(sales) == [*range(114, 160)]


def test_records_and_missing_values_before_launch_are_unchanged():
    sales, record = make_poisson_sales(10, 100), np.arange(100)[:, None] < 20
    sales.iloc[:20], sales.iloc[20:30] = 0, np.nan
    assert_array_equal(StockoutImputer().fit_transform(sales, stockout=record), sales)


# Delistings


def test_max_stockout_length_separates_stockouts_from_delistings():
    sales = make_poisson_sales(10, 400)
    sales.iloc[:20] = sales.iloc[50:60] = sales.iloc[100:283] = 0
    assert get_flagged_index(sales) == [*range(50, 60)]
    expected = ["not launched", "in stock", "stockout", "delisted"]
    assert get_labels(sales)[[0, 30, 55, 200], 0].tolist() == expected
    assert get_flagged_index(sales, max_stockout_length=9) == []
    assert get_flagged_index(sales, max_stockout_length=183) == [*range(50, 60), *range(100, 283)]


@pytest.mark.parametrize(
    ("freq", "period_count", "open_limit", "limit"),
    [("D", 360, 91, 182), ("W", 50, 13, 26), ("MS", 60, 3, 12)],
)
def test_default_limits_follow_the_frequency(freq, period_count, open_limit, limit):
    for stop, max_length in (period_count, open_limit), (period_count - 8, limit):
        for length, expected in (max_length, "stockout"), (max_length + 1, "delisted"):
            sales = make_sales(40, freq, period_count)
            sales.iloc[stop - length : stop] = 0
            assert set(get_labels(sales)[stop - length : stop, 0]) == {expected}


@pytest.mark.parametrize("max_stockout_length", [170, None])
def test_explicit_limit_applies_to_an_open_run(max_stockout_length):
    sales = make_poisson_sales(3, 400)
    sales.iloc[-170:] = 0
    assert set(get_labels(sales, max_stockout_length=max_stockout_length)[-170:, 0]) == {"stockout"}


@pytest.mark.parametrize("direction", ["both", "past"])
@pytest.mark.parametrize(("stockout_count", "expected"), [(0, "delisted"), (30, "stockout")])
def test_open_limit_is_lower_where_long_runs_seldom_end(stockout_count, expected, direction):
    sales = make_poisson_sales(10, 500, 60)
    for series in range(20):
        sales.iloc[100 + 12 * series :, series] = 0
    for series in range(20, 20 + stockout_count):
        sales.iloc[8 * series : 8 * series + 70, series] = 0
    sales.iloc[-50:, -1] = sales.iloc[-28:, -2] = 0
    labels = get_labels(sales, direction=direction)
    assert labels[-1, -1] == expected
    assert labels[-1, -2] == "stockout"


@pytest.mark.parametrize("ending", ["missing", "absent", "closed"])
def test_open_limit_is_not_lowered_by_series_that_end_without_zeros(ending):
    sales = make_poisson_sales(10, 400, 40)
    sales.iloc[-40:, 0], sales.iloc[200:, 30:] = 0, 0 if ending == "closed" else np.nan
    table = to_long_table(sales, store=np.arange(40) >= 30)
    labels = get_labels(table.dropna() if ending == "absent" else table, store_col="store")
    assert set(labels[360:400]) == {"stockout"}


@pytest.mark.parametrize(("day_count", "expected"), [(84, "stockout"), (98, "delisted")])
def test_limits_are_durations_when_weekends_have_no_rows(day_count, expected):
    sales = make_sales(10, "B", 300)
    sales.iloc[-day_count * 5 // 7 :] = 0
    assert get_labels(sales)[-1, 0] == expected


def test_stray_sales_do_not_end_a_delisting():
    sales = make_poisson_sales(10, 500)
    sales.iloc[300:], sales.iloc[[340, 341, 400, 470]] = 0, 1
    assert_array_equal(correct_sales(sales)[300:], sales[300:])


@pytest.mark.parametrize("series_count", [1, 5])
@pytest.mark.parametrize(("length", "is_filled"), [(28, True), (120, False)])
def test_trailing_missing_values_and_records_are_filled_unless_delisted(series_count, length, is_filled):
    sales, is_out = make_poisson_sales(10, 365, series_count), np.zeros((365, series_count), bool)
    is_out[-length:, 0] = True
    missing = StockoutImputer().fit_transform(sales.mask(is_out)).to_numpy()[is_out]
    recorded = StockoutImputer().fit_transform(sales.mask(is_out, 0), stockout=is_out).to_numpy()[is_out]
    assert_allclose(missing, 10 if is_filled else np.nan, rtol=0.2)
    assert_allclose(recorded, 10 * is_filled, rtol=0.2)


@pytest.mark.parametrize(("length", "expected"), [(52, 10), (53, 0)])
def test_recorded_stockout_that_ends_may_last_a_year(length, expected):
    sales, record = make_sales(10, "W", 100), np.zeros((100, 1), bool)
    record[20 : 20 + length] = True
    filled = StockoutImputer().fit_transform(sales.mask(record, 0), stockout=record)
    assert filled.to_numpy()[record].mean() == pytest.approx(expected, rel=0.2)


def test_long_gap_in_the_data_is_filled():
    sales = make_poisson_sales(10, 365)
    sales.iloc[50:300] = np.nan
    assert_allclose(StockoutImputer().fit_transform(sales)[50:300], 10, rtol=0.2)


@pytest.mark.parametrize("direction", ["both", "past"])
@pytest.mark.parametrize("start", [0, 1095])
def test_future_rows_keep_the_status_of_each_series(direction, start):
    sales = make_poisson_sales(10, 1095 + 365, 3)
    is_winter = sales.index.month.isin([1, 2, 11, 12])
    sales.iloc[is_winter, 1] = sales.iloc[900:, 2] = 0
    sales.iloc[1095:] = np.nan
    forecast = StockoutImputer(direction=direction).fit(sales[:1095]).predict(sales[start:])[-365:]
    assert_allclose(forecast[:, 0], 10, rtol=0.2)
    assert (np.abs(forecast[:, 1] - 10 * ~is_winter[-365:]) > 3).sum() <= 2  # a leap year shifts the ends
    assert_array_equal(forecast[:, 2], 0)


def test_absent_rows_are_not_a_delisting():
    sales = make_poisson_sales(10, 400)
    sales.iloc[350:355] = 0
    assert HMMStockoutDetector().fit(sales[:200]).predict(sales[350:355]).all()


@pytest.mark.parametrize("direction", ["both", "past"])
def test_skipping_cells_does_not_change_delistings(monkeypatch, direction):
    rng = np.random.default_rng(0)
    sales = make_drifting_sales(np.geomspace(0.05, 20, 300), 360)
    sales = sales.mask(
        sample_stockouts(sales.shape, onset=0.004, recovery=0.01) & (rng.random(sales.shape) > 0.03), 0
    )
    actual = get_labels(sales, direction=direction) == "delisted"
    monkeypatch.setattr(
        "skstockout._availability.delisting._select_cells", lambda block, *_: np.ones(block.shape, bool)
    )
    assert actual.any(axis=0).sum() > 20
    assert_array_equal(actual, get_labels(sales, direction=direction) == "delisted")


# Opening hours


@pytest.mark.parametrize("convert", [pd.DataFrame.copy, pd.DataFrame.to_numpy], ids=["dated", "undated"])
def test_closed_weekday_is_not_flagged_and_does_not_split_a_stockout(convert):
    sales = make_poisson_sales(8, 140)
    sales.iloc[6::7] = sales.iloc[60:66] = 0
    sales = convert(sales)
    assert get_flagged_index(sales) == [60, 61, 63, 64, 65]
    assert set(get_labels(sales)[6::7, 0]) == {"closed"}
    assert HMMStockoutDetector().fit(sales).events(sales).periods.tolist() == [5]


@pytest.mark.parametrize("closed_count", [0, 1, 300])
def test_no_weekday_is_closed_by_chance_in_a_large_panel(closed_count):
    sales = make_drifting_sales(np.repeat([8, 0.7], [300, 9_700]), 91)
    sales.iloc[6::7, :closed_count] = 0
    assert np.flatnonzero((get_labels(sales) == "closed").any(axis=0)).tolist() == list(range(closed_count))


def test_unsold_series_do_not_count_as_tests():
    sales = make_poisson_sales(np.repeat([8, 0], [5, 5_000]), 21, 5_005)
    sales.iloc[6::7, 0] = 0
    assert set(get_labels(sales)[6::7, 0]) == {"closed"}


def test_weekday_is_closed_despite_a_few_openings():
    sales = make_poisson_sales(30, 364)
    sales.iloc[6:340:7] = 0
    assert get_flagged_index(sales) == []


def test_slow_mover_takes_the_closed_weekday_of_its_store():
    sales = make_poisson_sales([10, 10, 0.05], 140, 3)
    sales.iloc[6::7] = np.nan
    assert StockoutImputer().fit_transform(sales)[6::7].isna().all(axis=None)


def test_nights_are_closed():
    hour = np.arange(24 * 28) % 24
    sales = make_wide_table(sample_counts(8.0 * ((hour >= 8) & (hour < 20)))[:, None], "h")
    sales.iloc[24 * 10 + 17 : 24 * 11 + 11] = 0
    assert get_flagged_index(sales) == [257, 258, 259, 272, 273, 274]


@pytest.mark.parametrize("day_count", [3, 7, 10])
def test_nights_are_not_flagged_in_a_few_days(day_count):
    hour = np.arange(24 * day_count) % 24
    assert get_flagged_index(make_wide_table(sample_counts(10.0 * ((hour >= 8) & (hour < 20))), "h")) == []


def test_series_with_a_long_stockout_keeps_the_hours_of_its_store():
    is_open = abs(np.arange(96) % 24 - 13.5) < 6
    sales = make_wide_table(sample_counts(np.outer(is_open, np.full(10, 10))), "h")
    sales.iloc[36:63, 0] = 0
    assert get_flagged_index(sales) == [*range(36, 44), *range(56, 63)]


def test_evening_is_closed_after_a_fixed_hour_but_not_after_a_sell_out():
    hour = np.arange(24 * 60) % 24
    sales = make_wide_table(sample_counts(np.outer((hour >= 8) & (hour < 22), np.full(10, 5))), "h")
    sales.iloc[hour >= 18, 0] = 0
    sales.iloc[hour >= np.random.default_rng(0).integers(12, 19, 60).repeat(24), 1] = 0
    labels = get_labels(sales)
    assert set(labels[hour >= 18, 0]) == set(labels[hour >= 22, 1]) == {"closed"}
    assert "closed" not in labels[(hour >= 8) & (hour < 22), 1]


# Closed dates


def test_date_without_a_sale_in_the_store_is_closed():
    sales = make_poisson_sales(10, 100, 9)
    sales.iloc[30] = sales.iloc[50, :4] = sales.iloc[70, 8] = 0
    labels = to_wide_array(
        get_labels(to_long_table(sales, store=np.arange(9) // 4), store_col="store"), sales
    )
    assert set(labels[30]) == set(labels[50, :4]) == {"closed"}
    assert labels[70, 8] == "stockout"  # the only series of its store


@pytest.mark.parametrize(
    ("level", "series_count", "stray_share"), [(10, 60, 0.03), (1, 200, 0.01), (0.7, 4, 0)]
)
def test_long_closure_is_found_with_stray_sales_or_few_slow_movers(level, series_count, stray_share):
    sales = make_poisson_sales(level, 365, series_count)
    sales.iloc[200:230] = 1.0 * (np.random.default_rng(0).random((30, series_count)) < stray_share)
    assert set(get_labels(sales)[200:230][sales[200:230] == 0]) == {"closed"}


def test_stockout_of_half_the_range_is_not_a_closure():
    sales = make_poisson_sales(10, 100, 40)
    sales.iloc[50:55, :20] = 0
    assert set(get_labels(sales)[50:55, :20].ravel()) == {"stockout"}


def test_store_with_a_much_smaller_range_is_open_again():
    sales = make_poisson_sales(30, 360, 40)
    sales.iloc[100:, 4:] = sales.iloc[300:305, 0] = 0
    assert get_flagged_index(sales) == [*range(300, 305)]


@pytest.mark.parametrize("product_count", [1, 4])
def test_product_without_a_sale_in_any_store_is_out_of_stock(product_count):
    sales = make_poisson_sales(10, 100, 5 * product_count)
    sales.iloc[40:45, :5] = 0
    table = to_long_table(sales, product=np.arange(sales.shape[1]) // 5, store=np.arange(sales.shape[1]) % 5)
    labels = get_labels(table, store_col="store", group_cols=["product"])
    assert set(to_wide_array(labels, sales)[40:45, :5].ravel()) == {"stockout"}


def test_chance_zeros_of_all_series_are_not_a_closure():
    sales = make_poisson_sales(0.7, 365, 4)
    assert (sales.sum(axis=1) == 0).sum() > 10
    assert "closed" not in get_labels(sales)


@pytest.mark.parametrize(
    "other_sales", [sample_counts(np.full(300, 0.1)), (np.arange(300) < 20) * 9, (np.arange(300) < 170) * 9]
)
def test_slow_or_delisted_series_is_no_evidence_of_a_closure(other_sales):
    sales = make_poisson_sales(20, 300).assign(t=other_sales)
    sales.iloc[200:228, 0] = 0
    assert set(get_labels(sales)[200:228, 0]) == {"stockout"}


def test_missing_values_and_records_are_no_evidence_of_a_closed_date():
    sales, record = make_poisson_sales(20, 100, 4), np.zeros((100, 4))
    sales.iloc[50], record[50, 2] = [0, np.nan, 0, np.nan], 1
    assert to_wide_array(get_labels(to_long_table(sales, stockout=record)), sales)[50, :2].tolist() == [
        "stockout",
        "unknown",
    ]


def test_hour_of_low_traffic_is_not_a_closure_but_an_afternoon_is():
    traffic = np.random.default_rng(0).gamma(5, 1 / 5, 24 * 60)
    sales = make_wide_table(sample_counts(np.outer(traffic, np.full(25, 0.4))), "h")
    sales.iloc[500:506] = 0
    is_closed = (get_labels(sales) == "closed").any(axis=1)
    assert is_closed[500:506].all()
    assert is_closed.sum() - 6 < 0.2 * ((sales.sum(axis=1) == 0).sum() - 6)


def test_overlapping_stockouts_are_not_a_closure():
    sales = make_poisson_sales(20, 160, 4)
    sales.iloc[60:70, 0] = sales.iloc[62:69, 1] = sales.iloc[64:72, 2] = 0
    sales.iloc[65:67, 3] = np.nan
    assert set(get_labels(sales)[65:67, :3].ravel()) == {"stockout"}


@pytest.mark.parametrize("freq", ["D", "B"])
def test_items_that_sell_out_before_the_store_closes_down_are_delisted(freq):
    sales = make_sales(12, freq, 300, 6)
    assert_absence_is_unchanged(sales, np.arange(300)[:, None] >= 140 + 8 * np.arange(6))


def test_declared_closure_is_not_flagged():
    sales, is_closed = make_poisson_sales(20, 60), np.arange(60)[:, None] == 30
    sales.iloc[30:32] = 0
    assert get_flagged_index(to_long_table(sales, closed=is_closed), closed_col="closed") == [31]


# Recurring absences


def get_period_numbers(dates):
    return np.arange(len(dates))


ABSENCES = {  # frequency, period count, mask of the absent periods
    "sundays": ("D", 140, lambda dates: dates.day_of_week == 6),
    "sundays from october": ("D", 364, lambda dates: (dates.day_of_week == 6) & (dates.month > 9)),
    "alternate sundays": ("D", 364, lambda dates: get_period_numbers(dates) % 14 == 6),
    "three weeks in four": ("D", 364, lambda dates: get_period_numbers(dates) // 7 % 4 > 0),
    "ten-day cycle": ("D", 364, lambda dates: get_period_numbers(dates) % 10 > 3),
    "after the 7th": ("D", 730, lambda dates: dates.day > 7),
    "before the last five days": ("D", 730, lambda dates: dates.days_in_month - dates.day > 4),
    "august": ("D", 1095, lambda dates: dates.month == 8),
    "august, twice": ("D", 730, lambda dates: dates.month == 8),
    "one week, twice": ("D", 730, lambda dates: (dates.month == 10) & (dates.day <= 7)),
    "weekends only from july": ("D", 364, lambda dates: (dates.day_of_week < 5) & (dates.month > 6)),
    "moving winter": ("D", 1095, lambda dates: abs(dates.day_of_year - 180 - dates.year % 3 * 15) > 120),
    "weekly, three in four": ("W", 104, lambda dates: get_period_numbers(dates) % 4 > 0),
    "weekly, winter": ("W", 156, lambda dates: abs(dates.month - 7) > 3),
    "monthly, winter": ("MS", 24, lambda dates: abs(dates.month - 7) > 2),
    "monthly, two in three": ("MS", 36, lambda dates: dates.month % 3 > 0),
    "hourly, alternate weeks": ("h", 24 * 84, lambda dates: get_period_numbers(dates) // 168 % 2 > 0),
    "quarter-hourly, sundays": ("15min", 96 * 42, lambda dates: dates.day_of_week == 6),
}


@pytest.mark.parametrize("encoding", ["zero", "missing", "recorded"])
@pytest.mark.parametrize("series_count", [1, 8])
@pytest.mark.parametrize("name", ABSENCES)
def test_recurring_absence_is_unchanged(name, series_count, encoding):
    freq, period_count, get_mask = ABSENCES[name]
    sales = 0.37 * make_sales(12, freq, period_count, series_count)
    is_absent = np.outer(get_mask(sales.index), np.arange(series_count) == 0)
    assert_absence_is_unchanged(sales, is_absent, encoding)


@pytest.mark.parametrize("absent_value", [0, 1])
def test_absence_follows_an_indicator_covariate(absent_value):
    sales, promo = make_poisson_sales(10, 364), (np.random.default_rng(0).random(52) < 0.3).repeat(7)[:, None]
    stockout_start = 7 + np.flatnonzero(promo[7:] != absent_value)[0]
    expected = [*range(stockout_start + 2, stockout_start + 5)]
    sales[promo == absent_value] = sales.iloc[expected] = 0
    assert get_flagged_index(to_long_table(sales, promo=promo), covariates=["promo"]) == expected


@pytest.mark.parametrize("placeholder", [0, np.nan])
def test_placeholder_price_of_periods_without_sales_is_not_an_absence(placeholder):
    sales = make_poisson_sales(10, 364)
    sales = sales.mask(sample_stockouts(sales.shape), 0)
    table = to_long_table(sales, price=np.where(sales > 0, 2.5, placeholder))
    assert "off-season" not in get_labels(table, covariates=["price"])


@pytest.mark.parametrize(("freq", "period_count"), [("D", 1000), ("W", 150), ("MS", 40)])
def test_stockout_is_flagged_beside_an_off_season(freq, period_count):
    sales = make_sales(12, freq, period_count)
    is_winter, is_june = sales.index.month.isin([11, 12]), sales.index.to_period("M") == "2023-06"
    sales[is_winter | is_june] = 0
    assert get_flagged_index(sales) == np.flatnonzero(is_june).tolist()
    assert set(get_labels(sales)[is_winter, 0]) == {"off-season"}


def test_off_season_tolerates_a_stray_sale_and_one_exceptional_year():
    sales = make_poisson_sales(12, 4 * 365)
    sales[sales.index.month.isin([10, 11, 12]) & (sales.index.year > 2022)] = 0
    sales.loc["2024-11-10"], sales.loc["2022-11-10":"2022-11-14"] = 1, 0
    assert sales.index[get_flagged_index(sales)].equals(pd.date_range("2022-11-10", "2022-11-14"))


def test_off_season_is_found_in_three_of_five_years():
    sales = make_poisson_sales(12, 5 * 365)
    is_absent = (sales.index.year > sales.index.year[0] + 1) & sales.index.month.isin([6, 7, 8, 9])
    assert_absence_is_unchanged(sales, is_absent[:, None])


def test_stockouts_in_two_of_four_springs_are_flagged():
    sales, expected = make_sales(50, "MS", 48), [14, 15, 16, 27, 28, 29]
    sales.iloc[expected] = 0
    assert get_flagged_index(sales) == expected


# Spells


def sample_spells(period_count, spell_length, gap_length, seed=0):
    """Return the mask of the gaps between spells. Both lengths vary by half of their mean."""
    lengths = np.random.default_rng(seed).uniform(0.5, 1.5, 1000) * np.tile([spell_length, gap_length], 500)
    return np.searchsorted(lengths.cumsum(), np.arange(period_count)) % 2 == 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("freq", "period_count", "spell_length", "gap_length"),
    [("h", 24 * 200, 24 * 5, 24 * 25), ("D", 365, 7, 35), ("D", 1461, 40, 150), ("W", 208, 5, 20)],
)
def test_gaps_between_irregular_spells_are_unchanged(freq, period_count, spell_length, gap_length, seed):
    is_gap = sample_spells(period_count, spell_length, gap_length, seed)
    assert_absence_is_unchanged(make_sales(12, freq, period_count, 4), np.outer(is_gap, np.arange(4) == 0))


@pytest.mark.parametrize("length", [1, 3, 6])
def test_short_stockout_within_a_long_spell_is_flagged(length):
    sales = make_sales(12, "D", 1461)
    sales[sample_spells(1461, 40, 150)] = sales.iloc[15 : 15 + length] = 0
    assert get_flagged_index(sales) == [*range(15, 15 + length)]


def test_week_of_the_first_monday_is_a_spell():
    sales = make_sales(12, "D", 364)
    mondays = sales.index - pd.to_timedelta(sales.index.day_of_week, "D")
    assert_absence_is_unchanged(sales, (mondays.day > 7)[:, None])


@pytest.mark.parametrize(("spell_length", "gap_length"), [(40, 20), (15, 8), (3, 4)])
def test_chronic_stockouts_are_not_gaps_between_spells(spell_length, gap_length):
    sales, is_out = make_sales(12, "D", 730), sample_spells(730, spell_length, gap_length)
    sales[is_out] = 0
    assert "off-season" not in get_labels(sales)


def test_gaps_are_found_in_a_later_batch():
    sales = make_sales(12, "D", 700)
    sales[sample_spells(700, 7, 35)] = 0
    corrected = StockoutCorrector(direction="past").fit(sales[:400]).transform(sales[400:])
    assert corrected.to_numpy().sum() < 1.03 * sales[400:].to_numpy().sum()


# Properties


@pytest.mark.parametrize(("freq", "period_count"), [("D", 365), ("D", 800), ("W", 157), ("MS", 48)])
def test_chance_zeros_and_stockouts_are_rarely_recurring_absences(freq, period_count):
    sales = make_sales(np.geomspace(0.2, 20, 300), freq, period_count, 300)
    sales = sales.mask(sample_stockouts(sales.shape, recovery=0.2 if freq == "D" else 0.5), 0)
    labels = get_labels(sales)[sales == 0]
    assert np.isin(labels, ["closed", "off-season"]).mean() < 0.003


def make_mixed_panel():
    """Return two years of two stores, with every kind of absence."""
    sales, day = make_drifting_sales(np.tile([8, 8, 8, 8, 8, 8, 30, 0.5], 2), 760), np.arange(760)
    sales = sales.mask(sample_stockouts(sales.shape), 0)
    sales.iloc[day // 7 % 4 > 0, 0] = sales.iloc[sales.index.month.isin([7, 8, 9]), 1] = sales.iloc[
        630:720, 1
    ] = 0
    sales.iloc[610:, 2] = sales.iloc[:690, 3] = sales.iloc[6::7, 4] = sales.iloc[660:735, 8:] = 0
    sales.iloc[622::7, 6], sales.iloc[625:, 5] = 0, np.nan
    sales.iloc[[650, 720], 2] = sales.iloc[[670, 725], 9] = 1
    return sales, to_long_table(sales, store=np.arange(16) // 8)


def test_availability_does_not_depend_on_the_unit():
    _, table = make_mixed_panel()
    expected, actual = (get_labels(table.assign(y=table.y * unit), store_col="store") for unit in (1, 0.013))
    assert set(UNAVAILABLE) <= set(expected)
    is_unavailable = np.isin(expected, UNAVAILABLE) | np.isin(actual, UNAVAILABLE)
    assert_array_equal(actual[is_unavailable], expected[is_unavailable])


def test_ragged_long_table_gives_the_labels_of_one_block(monkeypatch):
    sales, table = make_mixed_panel()
    series, period = np.divmod(np.arange(len(table)), len(sales))
    table = table[(period >= series % 4 * 100) & ((series != 6) | (period < 250))]
    expected = get_labels(table, store_col="store")
    override_config(monkeypatch, block_cell_count=1500)
    actual = get_labels(table, store_col="store")
    is_unavailable = np.isin(expected, UNAVAILABLE) | np.isin(actual, UNAVAILABLE)
    assert set(UNAVAILABLE) <= set(expected)
    assert_array_equal(actual[is_unavailable], expected[is_unavailable])


def test_successive_batches_equal_one_batch():
    sales, table = make_mixed_panel()
    corrector = StockoutCorrector(store_col="store", direction="past").fit(table[table.ds < sales.index[655]])
    expected, probabilities = corrector.explain(table), corrector.predict_proba(table)
    assert set(UNAVAILABLE) <= set(expected[table.ds >= sales.index[655]])
    for start in range(655, 760, 7):
        is_in_batch = table.ds.isin(sales.index[start : start + 7]).to_numpy()
        assert_array_equal(corrector.explain(table[is_in_batch]), expected[is_in_batch])
        assert_allclose(corrector.predict_proba(table[is_in_batch]), probabilities[is_in_batch], atol=1e-3)
        corrector.partial_fit(table[is_in_batch])
