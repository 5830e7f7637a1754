"""Causal filtering (``direction="past"``), and batches whose periods differ from those of ``fit``."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from simulate import (
    STRATEGIES,
    WEEKLY_PROFILE,
    make_drifting_sales,
    make_poisson_sales,
    make_wide_table,
    sample_counts,
    sample_stockouts,
    to_long_table,
)
from sklearn.base import clone

from skstockout import HMMStockoutDetector, StockoutCorrector, StockoutImputer

SHARED_PARAMETERS = {
    "store_col": "store",
    "group_cols": ["product"],
    "covariates": ["promo"],
    "direction": "past",
}
CAUSAL_ESTIMATORS = [
    HMMStockoutDetector(max_stockout_length=25, **SHARED_PARAMETERS),
    *(StockoutImputer(s, **SHARED_PARAMETERS) for s in STRATEGIES),
    StockoutCorrector(**SHARED_PARAMETERS),
]
parametrize_causal_estimators = pytest.mark.parametrize(
    "estimator", CAUSAL_ESTIMATORS, ids=["detector", *STRATEGIES, "corrector"]
)


def make_mixed_event_panel(seed):
    """Return a long table of 860 days with every event type. Several events span period 800."""
    rng, sales = np.random.default_rng(seed), make_drifting_sales(np.geomspace(0.3, 30, 12), 860, seed)
    sales = sales.mask(sample_stockouts(sales.shape, seed, onset=0.03), 0).mask(
        rng.random(sales.shape) < 0.02
    )
    sales.iloc[6::7, :3] = sales.iloc[::50] = sales.iloc[796:806, 8] = sales.iloc[785:830, 9] = 0
    sales.iloc[:810, 10] = 0
    sales.loc[sales.index.month.isin([2, 3]), "s011"] = 0
    record = rng.choice([0, 0.4, 1], sales.shape, p=[0.94, 0.03, 0.03])
    record[780:835, 8:] = 0
    promo = rng.random(sales.shape) < 0.1
    return to_long_table(
        sales, stockout=record, promo=promo, store=np.arange(12) // 3, product=np.arange(12) % 3
    )


TABLE = make_mixed_event_panel(0)
DATES = TABLE.ds.unique()


def compute_output(estimator, table):
    if isinstance(estimator, StockoutCorrector):
        return estimator.transform(table).y.to_numpy()
    return estimator.predict_proba(table) if hasattr(estimator, "predict_proba") else estimator.predict(table)


@parametrize_causal_estimators
@pytest.mark.parametrize("cutoff", [100, 800])
def test_past_direction_ignores_later_rows(estimator, cutoff):
    fitted, is_earlier = clone(estimator).fit(TABLE), (TABLE.ds < DATES[cutoff]).to_numpy()
    modified_table = TABLE.where(TABLE.ds < DATES[cutoff], make_mixed_event_panel(1))
    expected, actual = compute_output(fitted, TABLE), compute_output(fitted, modified_table)
    assert_array_equal(actual[is_earlier], expected[is_earlier])
    assert_allclose(compute_output(fitted, TABLE[is_earlier]), expected[is_earlier], rtol=1e-4, atol=1e-5)


def test_both_directions_use_later_rows():
    fitted, is_earlier = (
        clone(CAUSAL_ESTIMATORS[1]).set_params(direction="both").fit(TABLE),
        TABLE.ds < DATES[800],
    )
    assert not np.allclose(
        compute_output(fitted, TABLE[is_earlier]), compute_output(fitted, TABLE)[is_earlier], rtol=0.05
    )


@parametrize_causal_estimators
@pytest.mark.parametrize(("start", "stop"), [(800, 860), (800, 801), (803, 840)])
def test_later_batch_matches_full_history(estimator, start, stop):
    is_history, is_batch = TABLE.ds < DATES[800], TABLE.ds.isin(DATES[start:stop])
    fitted = clone(estimator).fit(TABLE[is_history])
    expected = compute_output(fitted, TABLE[is_history | is_batch])[is_batch[is_history | is_batch]]
    assert_allclose(compute_output(fitted, TABLE[is_batch]), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("direction", ["both", "past"])
def test_single_period_batch_continues_ongoing_stockout(direction):
    sales = make_poisson_sales(2, 301)
    sales.iloc[-10:] = 0
    detector = HMMStockoutDetector(direction=direction).fit(sales[:-1])
    assert detector.predict_proba(sales[-1:])[0, 0] > 0.9
    assert HMMStockoutDetector().fit(make_poisson_sales(2, 300)).predict_proba(sales[-1:])[0, 0] < 0.3


@pytest.mark.parametrize(
    "convert_input", [lambda rows: rows, lambda rows: rows.to_numpy()], ids=["dated", "array"]
)
@pytest.mark.parametrize("length", [9, 12])
def test_trailing_window_uses_last_level_and_correct_weekday(convert_input, length):
    mean = (np.geomspace(50, 400, 200) * np.resize(WEEKLY_PROFILE**2, 200))[:, None]
    sales = make_wide_table(sample_counts(mean))
    window = sales[-length:].copy()
    window.iloc[[0, -1]] = np.nan
    filled = np.asarray(StockoutImputer().fit(sales).transform(convert_input(window)))
    assert_allclose(filled[[0, -1]], mean[[-length, -1]], rtol=0.15)


def test_all_zero_batch_after_launch_is_flagged():
    sales = make_poisson_sales(10, 100)
    assert HMMStockoutDetector().fit(sales).predict(np.zeros((4, 1))).all()


def test_level_adapts_to_shift_after_fit():
    later_sales = make_poisson_sales(60, 400, 5)[200:]
    later_sales.iloc[150] = np.nan
    assert_allclose(
        StockoutImputer().fit(make_poisson_sales(20, 200, 5)).transform(later_sales).iloc[150], 60, rtol=0.12
    )


@pytest.mark.parametrize("direction", ["both", "past"])
def test_unseen_series_uses_fitted_parameters(direction):
    sales, unseen_sales = make_poisson_sales(10, 140, 6), make_poisson_sales(40, 28, seed=1)
    sales.iloc[6::7] = unseen_sales.iloc[6::7] = unseen_sales.iloc[15:18] = unseen_sales.iloc[:2] = 0
    detector = HMMStockoutDetector(direction=direction).fit(to_long_table(sales))
    assert np.flatnonzero(detector.predict(to_long_table(unseen_sales).assign(unique_id="new"))).tolist() == [
        15,
        16,
        17,
    ]


@pytest.mark.parametrize("window", [slice(472, 500), slice(400, 500), slice(499, 520), slice(510, 520)])
def test_delisted_label_persists_in_any_window(window):
    sales = make_poisson_sales(10, 520, 5)
    sales.iloc[200:, 0] = 0
    detector = HMMStockoutDetector().fit(sales[:500])
    assert set(detector.explain(sales[window])[:, 0]) == {"delisted"}
    assert set(detector.explain(sales[window].to_numpy())[:, 0]) == {"delisted"}


def test_overlapping_batch_uses_preceding_history():
    sales = make_poisson_sales(2, 300)
    sales.iloc[-10:] = 0
    detector = HMMStockoutDetector().fit(sales)
    assert_allclose(detector.predict_proba(sales[-2:]), detector.predict_proba(sales)[-2:], atol=0.03)
    assert detector.events(sales[-2:]).start.tolist() == [sales.index[-2]]


@pytest.mark.parametrize(
    "convert_input", [lambda rows: rows, lambda rows: rows.to_numpy()], ids=["dated", "array"]
)
def test_all_missing_batch_uses_last_fitted_window(convert_input):
    sales = make_wide_table(np.append(np.arange(1, 101), [np.nan] * 3))
    imputer = StockoutImputer("window_mean", window=3).fit(sales)
    assert_allclose(imputer.transform(convert_input(sales[-3:])), 99)


@pytest.mark.parametrize("zero_count", [0, 6])
@pytest.mark.parametrize(("missing_count", "tolerance"), [(1, 1e-4), (13, 1e-4), (59, 1e-4), (90, 0.01)])
def test_batch_after_missing_periods_matches_full_history(zero_count, missing_count, tolerance):
    sales = make_poisson_sales(2, 210, 20).mask(sample_stockouts((210, 20)), 0)
    sales.iloc[200 - missing_count - zero_count - 1] = 3
    sales.iloc[200 - missing_count - zero_count :, :10] = 0
    sales.iloc[200 - missing_count : 200, :10] = np.nan
    detector = HMMStockoutDetector(direction="past").fit(sales[:200])
    assert_allclose(detector.predict_proba(sales[200:]), detector.predict_proba(sales)[200:], atol=tolerance)


def test_past_direction_does_not_leak_final_state_into_earlier_batch():
    sales = make_wide_table(sample_counts(np.where(np.arange(400) < 385, 10, 200)))
    sales.iloc[[300, 350]] = np.nan
    imputer = StockoutImputer(direction="past").fit(sales)
    assert_allclose(imputer.transform(sales[350:360]), imputer.transform(sales)[350:360], rtol=1e-4)
    assert imputer.transform(sales[298:310]).iloc[2, 0] < 20


def test_undated_batch_uses_yearly_seasonality_of_last_periods():
    mean = 50 * (1.5 + np.cos(2 * np.pi * np.arange(1100) / 365.25))
    imputer = StockoutImputer().fit(make_wide_table(sample_counts(mean)))
    assert imputer.transform(np.full((10, 1), np.nan)).mean() == pytest.approx(mean[-1], rel=0.1)


def test_undated_batch_is_aligned_by_length():
    sales = make_poisson_sales(10, 200).to_numpy(copy=True)
    sales[:80] = 0
    detector = HMMStockoutDetector().fit(sales)
    assert detector.explain(np.zeros((59, 1)))[0, 0] == detector.explain(np.zeros((60, 1)))[0, 0]
    assert detector.explain(sales)[0, 0] == "not launched"
