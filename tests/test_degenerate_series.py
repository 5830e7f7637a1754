import logging

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from simulate import (
    STRATEGIES,
    make_drifting_sales,
    make_poisson_sales,
    make_wide_table,
    sample_counts,
    sample_stockouts,
    to_long_table,
)
from sklearn.pipeline import make_pipeline

from skstockout import HMMStockoutDetector, StockoutImputer

IS_STOCKOUT = sample_stockouts((200, 8))
REGULAR_SALES = make_drifting_sales(np.full(8, 15), 200).mask(IS_STOCKOUT, 0)
SINGLE_DAY_MASK = np.arange(200) == 100
DEGENERATE_CASES = {  # sales, record, status
    "all zero": (0, 0, "never sold"),
    "all NaN": (np.nan, 0, "never sold"),
    "all flagged": (3, 1, "never in stock"),
    "one row": (np.where(SINGLE_DAY_MASK, 4, np.nan), 0, "few sales"),
    "one sale": (SINGLE_DAY_MASK * 4, 0, "few sales"),
    "constant": (5, 0, "ok"),
    "no zeros": (np.arange(200) % 3 + 1, 0, "ok"),
    "delisted": ((np.arange(200) < 10) * 9, 0, "delisted"),
}

pytestmark = pytest.mark.filterwarnings("error")


def run_pipeline(table, strategy="model"):
    pipeline = make_pipeline(HMMStockoutDetector(), StockoutImputer(strategy))
    return pipeline.fit_transform(table).y.to_numpy(), pipeline


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("name", DEGENERATE_CASES)
def test_degenerate_series_is_finite_and_does_not_affect_other_series(name, strategy, caplog):
    sales, record, status = DEGENERATE_CASES[name]
    table = to_long_table(REGULAR_SALES.assign(t=sales), stockout=np.arange(9) // 8 * record)
    with caplog.at_level(logging.DEBUG):
        demand, pipeline = run_pipeline(table, strategy)
        single_series_demand, _ = run_pipeline(table[1600:], strategy)
    assert not caplog.records
    assert_allclose(demand[:1600], run_pipeline(to_long_table(REGULAR_SALES), strategy)[0], rtol=0.1)
    assert pipeline[0].series_.status["t"] == status
    is_launched = (table.y[1600:] > 0).cummax()
    assert np.isfinite([demand[1600:][is_launched], single_series_demand[is_launched]]).all()
    assert (demand[1600:][is_launched] <= 10).all()


@pytest.mark.parametrize("outlier_count", [1, 2])
def test_imputed_values_are_robust_to_outliers(outlier_count):
    sales, (period, series) = REGULAR_SALES.copy(), np.argwhere(IS_STOCKOUT)[5]
    sales.iloc[period : period + outlier_count, series - 1] = 1e6
    is_stockout = IS_STOCKOUT.T.ravel()
    assert_allclose(
        run_pipeline(to_long_table(sales))[0][is_stockout],
        run_pipeline(to_long_table(REGULAR_SALES))[0][is_stockout],
        rtol=0.05,
    )


@pytest.mark.parametrize("direction", ["both", "past"])
@pytest.mark.parametrize("series_count", [1, 30])
def test_bulk_order_has_bounded_effect_on_local_level(series_count, direction):
    sales = make_wide_table(sample_counts(np.full((365, series_count), 5), size=5))
    sales.iloc[[*range(20, 25), *range(200, 205)], 0] = np.nan
    baseline = StockoutImputer(direction=direction).fit_transform(sales).s000
    sales.iloc[199, 0] = 200
    ratio = StockoutImputer(direction=direction).fit_transform(sales).s000 / baseline
    assert ratio[20:25].mean() == pytest.approx(1 + 195 / (355 * 5), abs=0.03)
    assert ratio[200:205].mean() < 1.25


def test_week_of_high_sales_is_not_an_outlier():
    mean, is_stockout = np.full((365, 30), 100), np.zeros((365, 30), bool)
    for series, start in enumerate(range(20, 320, 10)):
        mean[start : start + 7, series], is_stockout[start + 3, series] = 300, True
    imputed_values = (
        StockoutImputer()
        .fit_transform(make_wide_table(sample_counts(mean)).mask(is_stockout))
        .to_numpy()[is_stockout]
    )
    assert imputed_values.mean() > 250


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_negative_sales_are_unchanged_and_excluded_from_estimates(strategy):
    sales = make_poisson_sales(10, 60)
    sales.iloc[30], sales.iloc[31:34] = -500, 0
    demand, _ = run_pipeline(to_long_table(sales, stockout=sales < 0), strategy)
    assert demand[30] == -500
    assert_allclose(demand[31:34], 10, rtol=0.25)


def test_series_attribute_contains_per_series_parameters():
    sales = make_poisson_sales(20, 300, 2) * [1, 0.5]
    sales.iloc[:10, 1] = 0
    series = StockoutImputer().fit(sales).series_
    assert series.index.tolist() == ["s000", "s001"]
    assert series.first_sale.tolist() == [pd.Timestamp("2022-01-03"), pd.Timestamp("2022-01-13")]
    assert_array_equal(series.unit, [1, 0.5])
    assert_allclose(series[["mean", "level"]], [[20, 20], [10, 10]], rtol=0.08)
    assert_allclose(StockoutImputer("median").fit(sales).series_["median"], [20, 10])
