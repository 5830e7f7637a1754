"""Sales with no stockouts gain almost nothing, in any unit and at any frequency."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulate import (
    make_drifting_sales,
    make_poisson_sales,
    make_wide_table,
    sample_counts,
    sample_stockouts,
    to_long_table,
)
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from skstockout import HMMStockoutDetector, StockoutCorrector, StockoutImputer
from skstockout.datasets import make_sales

ESTIMATORS = {
    "pipeline": make_pipeline(HMMStockoutDetector(), StockoutImputer()),
    "corrector": StockoutCorrector(),
}
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)
# Each turns numbers of purchases into sales.
UNITS = {
    "pieces": lambda rng, counts: counts,
    "packs": lambda rng, counts: 12 * counts,
    "several pieces a purchase": lambda rng, counts: counts + rng.negative_binomial(counts + 1e-9, 0.4),
    "even weights": lambda rng, counts: rng.gamma(100 * counts, 0.002),
    "uneven weights": lambda rng, counts: rng.gamma(counts, 0.3),
    "rounded weights": lambda rng, counts: np.ceil(rng.gamma(4 * counts, 1)) / 10,
    "revenue": lambda rng, counts: counts * rng.choice([4.99, 1.25], counts.shape, p=[0.95, 0.05]),
}
PERIOD_COUNTS = {"15min": 1400, "h": 700, "D": 250, "W": 150, "MS": 60}
seeds = st.integers(0, 10**6)


def compute_gain(estimator, sales):
    return clone(estimator).fit_transform(sales).to_numpy().sum() / sales.to_numpy().sum() - 1


@each_estimator
@settings(max_examples=30)
@given(
    st.sampled_from(list(PERIOD_COUNTS)),
    st.sampled_from(list(UNITS)),
    st.sampled_from([0.3, 1, 3, 30]),
    seeds,
)
def test_panel_without_stockouts_gains_under_three_percent(estimator, frequency, unit, level, seed):
    rng = np.random.default_rng(seed)
    counts = sample_counts(
        np.tile(level * rng.uniform(0.6, 1.5, 20), (PERIOD_COUNTS[frequency], 1)), seed, size=10
    )
    assert compute_gain(estimator, make_wide_table(UNITS[unit](rng, counts), frequency)) < 0.03


@settings(max_examples=15)
@given(seeds, st.floats(1e-3, 1e4), st.sampled_from([0.01, 0.1, 0.5, 3, 1000]))
def test_rescaling_a_series_or_changing_one_sale_barely_changes_its_flags(seed, scale, new_sale):
    sales = make_drifting_sales(np.geomspace(1, 20, 10), 300, seed).mask(sample_stockouts((300, 10), seed), 0)
    column = seed % 10
    expected = HMMStockoutDetector().fit(sales).predict(sales)
    sales.iloc[np.flatnonzero(sales.iloc[:, column])[20], column] = new_sale
    sales.iloc[:, column] *= scale
    assert (HMMStockoutDetector().fit(sales).predict(sales) != expected)[:, column].mean() < 0.03


def test_single_zero_of_a_fast_mover_is_a_stockout():
    sales = make_wide_table(sample_counts(np.full((330, 20), 231), size=8) * 1.013)
    days = np.arange(20) * 15 + 10
    sales = sales.mask(np.arange(330)[:, None] == days, 0)
    assert np.median(HMMStockoutDetector().fit(sales).predict_proba(sales)[days, np.arange(20)]) > 0.9


@each_estimator
@pytest.mark.parametrize("frequency", ["D", "W"])
def test_permanent_level_drop_is_not_a_series_of_stockouts(estimator, frequency):
    sales = make_wide_table(
        sample_counts(np.tile(np.where(np.arange(300) < 150, 80, 0.7)[:, None], 5)), frequency
    )
    assert clone(estimator).fit_transform(sales)[150:].to_numpy().sum() < 1.1 * sales[150:].to_numpy().sum()


@each_estimator
@pytest.mark.parametrize(("shipped_share", "expected_share"), [(1, 0), (0, 1)])
def test_back_orders_are_not_counted_twice(estimator, shipped_share, expected_share):
    sales = make_poisson_sales(20, 150, 8)
    lost = sales.iloc[60:70, 0].sum()
    sales.iloc[60:70, 0] = 0
    sales.iloc[70, 0] += shipped_share * lost
    added = clone(estimator).fit_transform(sales).iloc[60:70, 0].sum()
    assert added / lost == pytest.approx(expected_share, abs=0.15)


@each_estimator
@pytest.mark.parametrize("unit", ["packs", "uneven weights"])
def test_new_slow_mover_does_not_take_the_unit_of_the_panel(estimator, unit):
    later = make_poisson_sales(0.4, 320, 10, seed=1)[200:].add_prefix("new ")
    later[:] = 20 * UNITS[unit](np.random.default_rng(0), later.to_numpy())
    corrected = (
        clone(estimator).fit(to_long_table(make_poisson_sales(10, 200, 10))).transform(to_long_table(later))
    )
    assert corrected.y.sum() < 1.05 * later.to_numpy().sum()


@each_estimator
def test_series_with_one_sale_in_fit_learns_from_later_sales(estimator):
    sales = make_poisson_sales(15, 260, 10)
    sales.iloc[:199, 0] = sales.iloc[235:241, 0] = 0
    corrected = clone(estimator).fit(sales[:200]).transform(sales[200:])
    assert corrected.iloc[35:41, 0].mean() == pytest.approx(15, rel=0.2)


@pytest.mark.parametrize("sale", [2, 40])
def test_slope_from_a_tiny_price_change_is_not_extrapolated(sale):
    sales, price = make_poisson_sales(15, 150), np.full((150, 1), 10.0)
    sales.iloc[20:23], price[20:23] = sale, 9.98
    sales.iloc[100:105], price[100:105] = np.nan, 12
    filled = StockoutImputer(covariates=["price"]).fit_transform(to_long_table(sales, price=price))
    assert filled.y[100:105].mean() == pytest.approx(15, rel=0.2)


def test_imputer_fills_an_open_run_up_to_its_max_stockout_length():
    sales = make_poisson_sales(10, 400, 5)
    sales.iloc[-150:, 0] = 0
    pipeline = make_pipeline(
        HMMStockoutDetector(max_stockout_length=200), StockoutImputer(max_stockout_length=200)
    )
    assert pipeline.fit_transform(sales).iloc[-150:, 0].mean(skipna=False) == pytest.approx(10, rel=0.15)


@pytest.mark.parametrize("placeholder", [0, np.nan])
def test_placeholder_price_of_periods_without_sales_does_not_explain_stockouts(placeholder):
    sales = make_poisson_sales(2, 300, 10)
    sales.iloc[100:112, 0] = 0
    table = to_long_table(sales, price=np.where(sales > 0, 3.5, placeholder))
    assert HMMStockoutDetector(covariates=["price"]).fit(table).predict(table)[100:112].all()


@pytest.mark.parametrize("direction", ["both", "past"])
@pytest.mark.parametrize("frequency", ["h", "W"])
def test_pipeline_never_turns_a_zero_into_nan(direction, frequency):
    if frequency == "h":
        table = make_sales(20, 24 * 40, freq="h", level=(5, 60), stock_cover=0.8)[["unique_id", "ds", "y"]]
        table.loc[(table.y == 0) & (np.random.default_rng(0).random(len(table)) < 0.01), "y"] = 1
    else:
        sales = make_drifting_sales(np.geomspace(0.3, 4, 150), 150)
        sales = sales.mask(sample_stockouts(sales.shape, onset=0.02, recovery=0.08), 0)
        table = to_long_table(make_wide_table(sales.to_numpy(), "W"))
    pipeline = make_pipeline(HMMStockoutDetector(direction=direction), StockoutImputer(direction=direction))
    assert pipeline[0].fit_transform(table).y.isna().any()
    assert pipeline.fit_transform(table).y.notna().all()


def test_fill_stays_near_the_largest_sale_when_the_weekly_profile_changes():
    day = np.arange(600)
    mean = np.where(day < 450, np.where(day % 7 == 6, 12, 0.5), 12)
    sales = make_wide_table(sample_counts(mean))
    sales.iloc[[503, 552]] = np.nan
    assert StockoutImputer().fit_transform(sales).max().item() < 1.6 * sales.max().item()
