"""The corrector's methods, the stock on hand, and the lost sales of events."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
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
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skstockout import HMMStockoutDetector, StockoutCorrector, StockoutImputer
from skstockout.model_selection import PanelTimeSeriesSplit

DEMAND = make_drifting_sales(np.geomspace(1, 40, 40), 200)
IS_STOCKOUT = sample_stockouts(DEMAND.shape, onset=0.02)
SALES = DEMAND.mask(IS_STOCKOUT, 0)
# A record of the first ten series, with whole periods, sell-outs and shares.
RECORD = IS_STOCKOUT * (np.arange(40) < 10) * 1.0
RECORD[20::17, :5], RECORD[25::17, 5:10] = 1, 0.4
each_detecting_type = pytest.mark.parametrize("estimator_type", [StockoutCorrector, HMMStockoutDetector])


@pytest.fixture(scope="module")
def corrector():
    return StockoutCorrector().fit(SALES)


def test_transform_restores_total_demand_and_keeps_chance_zeros(corrector):
    added, probability = (corrector.transform(SALES) - SALES).to_numpy(), corrector.predict_proba(SALES)
    assert_allclose(added.sum(), (DEMAND - SALES).to_numpy().sum(), rtol=0.1)
    assert_array_equal(
        added > 0, probability >= corrector._parameters.config.demand.min_correction_probability
    )


def test_indicator_marks_flagged_and_missing_rows():
    sales = SALES.copy()
    sales.iloc[[0, 50], -1] = np.nan
    corrector = StockoutCorrector().fit(sales)
    expected = (corrector.predict(sales) | sales.isna()) & corrector.transform(sales).notna()
    result = StockoutCorrector(indicator_col="is_estimated").fit_transform(to_long_table(sales))
    assert_array_equal(to_wide_array(result.is_estimated, sales), expected)


def test_blank_row_is_unknown():
    table = to_long_table(SALES).reindex(range(SALES.size + 1))
    corrector = StockoutCorrector().fit(table)
    assert corrector.explain(table)[-1] == "unknown"
    assert np.isnan(corrector.sample(table)[0, -1])


def test_interval_covers_demand(corrector):
    (lower, upper), demand = corrector.predict_interval(SALES), corrector.transform(SALES)
    is_filled = (demand != SALES).to_numpy()
    assert 0.88 < ((lower <= DEMAND) & (upper >= DEMAND)).to_numpy()[is_filled].mean() < 0.97
    assert ((lower <= demand) & (demand <= upper)).all(axis=None)
    assert_array_equal(upper[~is_filled], SALES.to_numpy()[~is_filled])


def test_interval_of_uncertain_zero_equals_quantiles_of_draws(corrector):
    probability, draws = corrector.predict_proba(SALES), corrector.sample(SALES, 300, 0)
    is_uncertain = (probability > 0.3) & (probability < 0.7)
    lower, upper = (bound[is_uncertain] for bound in corrector.predict_interval(SALES, 0.8))
    assert not lower.any()
    assert_allclose(upper.sum(), np.quantile(draws[:, is_uncertain], 0.9, axis=0).sum(), rtol=0.05)


@pytest.mark.parametrize("scale", [1, 0.37])
def test_draws_average_to_transform(scale):
    sales = SALES * scale
    sales.iloc[50::31, -3:] = np.nan
    corrector = StockoutCorrector().fit(sales, stockout=RECORD)
    draws, demand = (
        corrector.sample(sales, 3000, 0, stockout=RECORD),
        corrector.transform(sales, stockout=RECORD),
    )
    assert draws.shape == (3000, *sales.shape)
    assert not (draws < sales.to_numpy()).any()
    assert_allclose(draws / scale, np.round(draws / scale), atol=1e-6)
    added, expected = (
        values - sales.fillna(0).to_numpy() for values in (draws.mean(axis=0), demand.to_numpy())
    )
    for mask in (RECORD == 1) & (sales > 0), RECORD == 0.4, sales.isna(), (RECORD == 0) & (sales == 0):
        assert_allclose(added[mask].sum(), expected[mask].sum(), rtol=0.03)


def test_draws_of_new_count_series_are_whole_numbers():
    later = make_poisson_sales(20, 220)[200:]
    later.iloc[10:15] = 0
    draws = (
        StockoutCorrector()
        .fit(to_long_table(SALES * 0.37))
        .sample(to_long_table(later).assign(unique_id="new"), 20, 0)
    )
    assert draws[:, 10:15].mean() > 10
    assert_array_equal(draws, draws.round())


def test_run_is_drawn_as_a_whole(corrector):
    probability, draws = corrector.predict_proba(SALES), corrector.sample(SALES, 100, 0)
    is_uncertain = (probability > 0.3) & (probability < 0.7)
    is_pair = is_uncertain[:-1] & is_uncertain[1:]
    residuals = draws - draws.mean(axis=0)
    # Independent cells would have no correlation.
    assert (
        np.corrcoef(residuals[:, :-1][:, is_pair].ravel(), residuals[:, 1:][:, is_pair].ravel())[0, 1] > 0.2
    )


def test_run_shares_the_error_of_its_level():
    sales = make_poisson_sales(30, 24)
    sales.iloc[3:22] = np.nan
    draws = StockoutCorrector().fit(sales).sample(sales, 1000, 0)[:, 3:22, 0]
    assert draws.sum(axis=1).var() > 2 * draws.var(axis=0).sum()


def test_draws_follow_seed_and_row_order():
    table = to_long_table(SALES).sample(frac=1, random_state=0)
    corrector = StockoutCorrector().fit(table)
    draws = corrector.sample(table, 2, 5)
    assert_array_equal(corrector.sample(pl.from_pandas(to_long_table(SALES)), 2, 5)[:, table.index], draws)
    assert not np.array_equal(corrector.sample(table, 2, np.random.default_rng(5)), draws)
    assert not np.array_equal(*draws)
    with pytest.raises(ValueError, match="n_samples must be an integer of 1 or more"):
        corrector.sample(table, 0)


def test_later_batch_is_sampled_at_its_own_cells(monkeypatch):
    override_config(monkeypatch, block_cell_count=900)
    corrector, batch = (
        StockoutCorrector().fit(to_long_table(SALES[:170])),
        to_long_table(SALES.iloc[170:, 5:]),
    )
    draws, demand = corrector.sample(batch, 200, 0), corrector.transform(batch).y.to_numpy()
    assert_allclose(draws.mean(axis=0), demand, rtol=0.3, atol=1)
    assert_array_equal(draws.std(axis=0) > 0, demand != batch.y)


def test_grid_search_prefers_the_true_season():
    search = GridSearchCV(StockoutCorrector(), {"season_length": [None, 7]}, cv=PanelTimeSeriesSplit(2))
    assert search.fit(to_long_table(SALES)).best_params_ == {"season_length": 7}


def test_score_excludes_flagged_zeros(corrector):
    assert_allclose(corrector.score(SALES), corrector.score(SALES.mask(corrector.predict(SALES))), rtol=1e-6)


@pytest.mark.parametrize("direction", ["both", "past"])
@each_detecting_type
def test_lost_units_equal_demand_minus_sales(estimator_type, direction):
    table = to_long_table(SALES, stockout=RECORD, promo=IS_STOCKOUT[::-1])
    estimator = estimator_type(direction=direction, covariates=["promo"])
    imputers = [StockoutImputer(direction=direction, covariates=["promo"])] * (
        estimator_type is HMMStockoutDetector
    )
    added = SALES * 0 + to_wide_array(
        make_pipeline(estimator, *imputers).fit_transform(table).y - table.y, SALES
    )
    events = estimator.events(table)
    assert len(events) > 100
    expected = [added.loc[event.start : event.end, event.series].sum() for event in events.itertuples()]
    assert_allclose(events.lost_units, expected, rtol=1e-6)


@each_detecting_type
@pytest.mark.parametrize("length", [5, 70])
def test_one_night_has_lost_units(estimator_type, length):
    sales = make_poisson_sales(20, 200, 5)
    sales.iloc[-length:, 0] = 0
    events = estimator_type().fit(sales[:-1]).events(sales[-1:])
    assert_allclose(events.lost_units, [20], rtol=0.15)


@each_detecting_type
def test_only_stockouts_that_reach_the_last_date_are_running(estimator_type):
    sales = make_poisson_sales(20, 98, 6)
    sales.iloc[6::7] = sales.iloc[90:, :4] = 0  # the last date is a closed Sunday
    sales.iloc[95:, 1], sales.iloc[96, 3] = np.nan, -1
    table = to_long_table(sales).query("unique_id != 's002' or ds < @sales.index[95]")
    events = estimator_type().fit(table).events(table)
    assert dict(zip(events.series, events.running, strict=True)) == {
        "s000": True,
        "s001": False,
        "s002": False,
        "s003": True,
    }


@each_detecting_type
def test_records_before_the_first_sale_are_not_stockouts(estimator_type):
    sales, record = make_poisson_sales(20, 60, 3), np.zeros((60, 3))
    sales.iloc[:20, 0], record[:20, 0] = 0, 1
    estimator = estimator_type().fit(sales, stockout=record)
    assert set(estimator.explain(sales, stockout=record)[:20, 0]) == {"not launched"}
    assert not estimator.predict_proba(sales, stockout=record).any()
    assert estimator.events(sales, stockout=record).empty


@pytest.mark.parametrize("estimator_type", [StockoutCorrector, HMMStockoutDetector, StockoutImputer])
def test_zero_stock_is_a_record_and_other_values_are_not(estimator_type):
    other_values = np.resize([5, -3, np.nan], RECORD.shape)
    table = to_long_table(SALES, stock=np.where(RECORD > 0, 0, other_values))
    estimator = estimator_type(on_hand_col="stock")
    expected = estimator_type().fit_transform(to_long_table(SALES, stockout=RECORD > 0)).y
    assert_array_equal(estimator.fit_transform(table).y, expected)
    # A recorded share is more exact than a stock of 0.
    expected = estimator_type().fit_transform(to_long_table(SALES, stockout=RECORD)).y
    assert_array_equal(clone(estimator).fit_transform(table.assign(stockout=RECORD.T.ravel())).y, expected)


def test_negative_stock_does_not_raise_demand():
    sales = make_poisson_sales(20, 100, 3)
    table = to_long_table(sales, stock=500.5 - sales.cumsum())
    assert_array_equal(StockoutCorrector(on_hand_col="stock").fit_transform(table).y, table.y)


@each_detecting_type
def test_events_name_their_source(estimator_type):
    sales, stock = make_poisson_sales(20, 100, 6), np.full((100, 6), 30.0)
    sales.iloc[50:56, :4] = sales.iloc[92:, 4] = 0
    stock[50:56, :4] = 0, 30, np.nan, -4
    stock[55, 0] = 30  # a delivery after closing time
    stock[98:, 4] = 0  # a count has corrected the books
    table = to_long_table(sales, stock=stock)
    events = estimator_type(on_hand_col="stock").fit(table).events(table)
    assert events.source.tolist() == ["recorded", "phantom", "detected", "detected", "recorded"]
    assert events.periods.tolist() == [6, 6, 6, 6, 8]


def sample_level_swings(kind, rng, shape):
    """Return factors on the level, of shape (periods, series), that no covariate explains."""
    if kind == "promotions":
        return np.where(rng.random(shape) < 0.15, 4, 0.5).repeat(7, axis=0)[: shape[0]]
    if kind == "steps":
        return rng.lognormal(-0.5, 1, shape).repeat(60, axis=0)[: shape[0]]
    decay = {"short swings": 0.9, "long swings": 0.98}[kind]
    return np.exp(lfilter([np.sqrt(1 - decay**2)], [1, -decay], rng.normal(size=shape), axis=0) - 0.5)


@pytest.mark.parametrize("kind", ["promotions", "steps", "short swings", "long swings"])
def test_volatile_slow_movers_gain_little(kind):
    factors = sample_level_swings(kind, np.random.default_rng(1), (730, 40))
    sales = make_wide_table(sample_counts(np.geomspace(0.2, 2, 40) * factors))
    assert StockoutCorrector().fit_transform(sales).to_numpy().sum() < 1.03 * sales.to_numpy().sum()


@pytest.mark.parametrize("kind", ["promotions", "steps", "short swings", "long swings"])
def test_stockouts_of_volatile_fast_movers_are_found(kind):
    factors = sample_level_swings(kind, np.random.default_rng(1), (365, 20))
    demand = make_wide_table(sample_counts(np.geomspace(10, 50, 20) * factors))
    is_stockout = sample_stockouts(demand.shape)
    sales = demand.mask(is_stockout, 0)
    assert StockoutCorrector().fit(sales).predict(sales)[is_stockout].mean() > 0.8


@pytest.mark.parametrize(
    ("freq", "period_count", "min_zero_share"),
    [("15min", 96 * 20, 0.35), ("h", 24 * 60, 0.35), ("D", 365, 0.4)],
)
@pytest.mark.parametrize("seed", range(2))
def test_frequent_independent_zeros_between_large_sales_are_chance(freq, period_count, min_zero_share, seed):
    rng, dates = np.random.default_rng(seed), pd.date_range("2025-01-06", periods=period_count, freq=freq)
    has_sale = rng.random((period_count, 12)) < np.linspace(0.3, 1 - min_zero_share, 12)
    is_open = (freq == "D") | (dates.hour >= 8) & (dates.hour < 21)
    sales = pd.DataFrame(has_sale * is_open[:, None] * rng.integers(20, 60, has_sale.shape), dates)
    assert StockoutCorrector().fit_transform(sales).to_numpy().sum() < 1.03 * sales.to_numpy().sum()


def test_low_sales_after_a_steep_fall_gain_little_on_average():
    def compute_gain(seed):
        means = np.where(np.arange(400) < 200, 50, 0.6)[:, None]
        sales = make_wide_table(np.random.default_rng(seed).poisson(means, (400, 4)).astype(float))
        return (
            StockoutCorrector().fit_transform(sales)[200:].to_numpy().sum() / sales[200:].to_numpy().sum() - 1
        )

    assert np.mean([compute_gain(seed) for seed in range(10)]) < 0.045
