import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import compute_window_estimates
from simulate import STRATEGIES, make_poisson_sales, to_long_table

from skstockout import StockoutImputer

SALES, RECORD = pd.Series([2, 3, 1, 3, 4, 3, 4, 2, 2]), [0, 0, 1, 0, 0, 0, 1, 0, 0]


@pytest.mark.parametrize(("only_increase", "day_7"), [(True, 4), (False, 2.75)])
def test_documented_example(only_increase, day_7):
    imputer = StockoutImputer("window_mean", window=2, only_increase=only_increase)
    assert imputer.fit_transform(SALES, stockout=RECORD).tolist() == [2, 3, 3, 3, 4, 3, day_7, 2, 2]


@pytest.mark.parametrize(("strategy", "expected"), [("mean", 5), ("median", 3)])
def test_mean_and_median_use_the_in_stock_periods_of_fit(strategy, expected):
    imputer = StockoutImputer(strategy).fit(
        pd.Series([0, 0, 2, 90, np.nan, 0, 4, 14]), stockout=np.arange(8) == 3
    )
    assert imputer.transform(pd.Series([70, np.nan]), stockout=[0, 0]).tolist() == [70, expected]


@pytest.mark.parametrize(("strategy", "expected"), [("mean", 22 / 2.75), ("median", 8)])
def test_partial_stockout_is_weighted_by_its_in_stock_share(strategy, expected):
    filled = StockoutImputer(strategy).fit_transform(pd.Series([2, 8, 7, 5]), stockout=[0, 0, 0.5, 0.75])
    assert_allclose(filled, [2, 8, 7 + 0.5 * expected, 5 + 0.75 * expected])


@pytest.mark.parametrize(
    ("parameters", "kernel"),
    [
        ({"strategy": "window_mean"}, [1] * 7),
        ({"strategy": "window_mean", "window": 200}, [1] * 200),
        ({"strategy": "weighted_mean", "window": 3}, [3, 2, 1]),
        ({"strategy": "weighted_mean", "weights": [1, 5]}, [1, 5]),
        ({"strategy": "exponential", "window": 3, "alpha": 0.5}, [1, 0.5, 0.25]),
    ],
)
@given(st.integers(0, 10_000), st.integers(2, 30), st.sampled_from(["both", "past"]))
def test_windows_match_the_reference_loop(parameters, kernel, seed, period_count, direction):
    rng = np.random.default_rng(seed)
    sales = rng.choice([np.nan, 0, 1, 2.5, 7, 12], (period_count, 3))
    sales[:, 2], sales[0] = 4, 3  # prevents an inferred closure
    record = rng.choice([0, 0, 0, 1, 0.25], sales.shape)
    imputer = StockoutImputer(**parameters, direction=direction, season_length=None).fit(
        sales, stockout=record
    )
    expected = np.column_stack(
        [
            compute_window_estimates(*series, kernel, direction)
            for series in zip(sales.T, record.T, strict=True)
        ]
    )
    has_neighbours = ~np.isnan(expected)
    assert_allclose(imputer.predict(sales, stockout=record)[has_neighbours], expected[has_neighbours])


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_probabilities_as_shares_fill_a_long_stockout(strategy):
    sales, record = make_poisson_sales(20, 120), np.zeros((120, 1))
    sales.iloc[40:80], record[40:80] = 0, 0.999
    assert_allclose(StockoutImputer(strategy).fit_transform(sales, stockout=record)[40:80], 20, rtol=0.2)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_closed_days_are_excluded_from_windows_and_filled_with_zero(strategy):
    sales = make_poisson_sales(100, 140)
    sales.iloc[6::7], sales.iloc[68:72] = 0, np.nan
    filled = StockoutImputer(strategy).fit_transform(sales).to_numpy()[68:72, 0]
    assert_allclose(filled, [100, 0, 100, 100], rtol=0.07)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("direction", ["both", "past"])
def test_unseen_series_is_estimated_from_its_own_sales(strategy, direction):
    new = to_long_table(make_poisson_sales(300, 30)).assign(unique_id="new")
    new.loc[20, "y"] = np.nan
    imputer = StockoutImputer(strategy, direction=direction).fit(to_long_table(make_poisson_sales(5, 60, 4)))
    assert imputer.transform(new).y[20] == pytest.approx(300, rel=0.1)


def test_indicator_marks_the_estimated_rows():
    table = to_long_table(make_poisson_sales(9, 6), stockout=np.array([[0, 0, 1, 0, 0.5, 0]]).T).assign(
        y=[np.nan, 4, 0, np.nan, 2, 5]
    )
    imputer = StockoutImputer("mean", indicator_col="estimated")
    assert imputer.fit_transform(table).estimated.tolist() == [False, False, True, True, True, False]
    assert imputer.get_feature_names_out()[-1] == "estimated"
