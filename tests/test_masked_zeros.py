"""A pipeline returns no NaN for a zero, even where its steps disagree on availability."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from simulate import STRATEGIES, make_poisson_sales, to_long_table
from sklearn.pipeline import make_pipeline

from skstockout import HMMStockoutDetector, StockoutImputer

FORMATS = {
    "array": lambda sales: sales.to_numpy(),
    "wide": lambda sales: sales,
    "long": lambda sales: to_long_table(sales)[::-1],
    "polars wide": lambda sales: pl.from_pandas(sales.reset_index()),
    "polars long": lambda sales: pl.from_pandas(to_long_table(sales)),
}


def get_sales(table):
    names = getattr(table, "columns", [])
    if "y" in names:
        return np.asarray(table["y"])
    return np.asarray(table[[name for name in names if name != "ds"]] if "ds" in names else table)


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
@pytest.mark.parametrize("convert", FORMATS.values(), ids=FORMATS)
def test_delisting_restores_masked_zeros_and_keeps_missing_values(convert, output):
    sales = make_poisson_sales(20, 365, 4)
    sales.iloc[-120:, 0], sales.iloc[-120:, 1] = 0, np.nan
    pipeline = make_pipeline(HMMStockoutDetector(max_stockout_length=None), StockoutImputer())
    pipeline.set_output(transform=output)
    table = convert(sales)
    assert np.isnan(get_sales(pipeline[0].fit_transform(table))).sum() == 240
    assert_array_equal(get_sales(pipeline.fit_transform(table)), get_sales(table))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_closure_restores_masked_zeros_in_fit_and_in_a_later_batch(strategy):
    # In six weeks the closed weekday is found only with a weekly season, which the detector lacks.
    sales = make_poisson_sales(20, 56, 4)
    sales.iloc[6::7, 0] = 0
    pipeline = make_pipeline(HMMStockoutDetector(season_length=None), StockoutImputer(strategy))
    assert_array_equal(pipeline.fit_transform(sales[:42]), sales[:42])
    assert pipeline[0].transform(sales[42:])["s000"].isna().sum() == 2
    assert_array_equal(pipeline.transform(sales[42:]), sales[42:])


@pytest.mark.parametrize("has_record", [False, True])
def test_wide_table_whose_zeros_are_all_masked_is_not_taken_for_a_pivot(has_record):
    sales = make_poisson_sales(1, 200)
    detector = HMMStockoutDetector(threshold=0.5 * has_record)
    masked = detector.fit_transform(sales, stockout=sales == 0 if has_record else None)
    assert_array_equal(masked.isna(), sales == 0)
    assert np.isfinite(StockoutImputer().fit_transform(masked).to_numpy()).all()
