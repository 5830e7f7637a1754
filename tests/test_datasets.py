from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from skstockout import HMMStockoutDetector
from skstockout.datasets import HOURLY_PROFILE, make_sales

NO_STOCKOUTS = {"stockout_rate": 0, "sell_out_rate": 0}


def test_returns_complete_sorted_long_table():
    sales = make_sales(12, 30)
    assert sales.groupby("unique_id").size().tolist() == [30] * 12
    assert pd.MultiIndex.from_frame(sales[["unique_id", "ds"]]).is_monotonic_increasing
    assert sales.ds.unique().tolist() == pd.date_range("2024-01-01", periods=30).tolist()
    assert len(make_sales(1, 1)) == 1


def test_random_state_determines_the_table():
    pd.testing.assert_frame_equal(make_sales(3), make_sales(3))
    assert not make_sales(3).equals(make_sales(3, random_state=1))


@pytest.mark.parametrize("freq", ["D", "h"])
def test_sales_are_below_demand_only_when_out_of_stock(freq):
    sales = make_sales(freq=freq)
    assert (sales.y <= sales.demand).all()
    assert sales.out_of_stock[sales.y < sales.demand].all()


def test_zero_rates_give_uncensored_sales_of_the_same_demand():
    uncensored = make_sales(**NO_STOCKOUTS)
    assert not uncensored.out_of_stock.any()
    np.testing.assert_array_equal(uncensored.y, make_sales().demand)
    assert not make_sales(promo_rate=0).promo.any()


def test_full_stockouts_have_the_requested_rate_and_length():
    sales = make_sales(400, stockout_rate=0.1, stockout_length=4, sell_out_rate=0)
    is_out = sales.out_of_stock
    assert (sales.y[is_out] == 0).all()
    assert is_out.mean() == pytest.approx(0.1, rel=0.05)
    assert is_out.sum() / (is_out & ~is_out.shift(fill_value=False)).sum() == pytest.approx(4, rel=0.05)


def test_sell_outs_occur_on_high_demand_days():
    sales = make_sales(200, level=20, stockout_rate=0, sell_out_rate=0.05)
    sold_out = sales[sales.out_of_stock]
    assert len(sold_out) / len(sales) == pytest.approx(0.05, rel=0.2)
    assert (sold_out.y > 0).all()
    assert sold_out.demand.mean() > 1.3 * sales.demand.mean()


def test_demand_has_the_requested_mean_and_variance():
    demand = make_sales(200, level=6, size=3, drift=0, season=0, promo_rate=0).demand
    assert demand.mean() == pytest.approx(6, rel=0.02)
    assert demand.var() == pytest.approx(6 + 6**2 / 3, rel=0.03)
    levels = make_sales(3, 5000, level=(1, 100), drift=0, promo_rate=0).groupby("unique_id").demand.mean()
    np.testing.assert_allclose(levels, [1, 10, 100], rtol=0.05)


def test_weekdays_promotions_and_drift_scale_demand():
    sales = make_sales(400, level=50, promo_lift=3, promo_rate=0.2, drift=0)
    weekday = sales.groupby(sales.ds.dt.day_name()).demand.mean()
    assert weekday["Saturday"] / weekday["Tuesday"] == pytest.approx(2, rel=0.03)
    assert sales.demand[sales.promo].mean() / sales.demand[~sales.promo].mean() == pytest.approx(3, rel=0.03)
    assert sales.promo.mean() == pytest.approx(0.2, rel=0.1)

    demand_by_series = (
        make_sales(400, level=1e4, size=1e6, drift=0.5, season=0, promo_rate=0).groupby("unique_id").demand
    )
    assert np.log(demand_by_series.last() / demand_by_series.first()).std() == pytest.approx(0.5, rel=0.1)


def test_default_table_is_stable_across_releases():
    totals = make_sales()[["y", "promo", "demand", "out_of_stock"]].sum()
    assert totals.tolist() == [132225, 749, 140842, 995]


def test_hourly_demand_sums_to_daily_demand_within_opening_hours():
    hourly = make_sales(5, 30 * 24, freq="h", opening_hours=(9, 17))
    daily = hourly.groupby(["unique_id", hourly.ds.dt.normalize()])
    np.testing.assert_array_equal(daily.demand.sum(), make_sales(5, 30).demand)
    np.testing.assert_array_equal(daily.promo.mean(), make_sales(5, 30).promo)
    for is_active in hourly.demand > 0, hourly.out_of_stock:
        assert set(hourly.ds[is_active].dt.hour) == set(range(9, 17))
    assert len(make_sales(2, 30, freq="h")) == 60


@pytest.mark.parametrize("delivery_hours", [[0], [12], [0, 12], [5, 11, 17]])
def test_hourly_sales_match_an_inventory_loop(delivery_hours):
    stationary = {"level": 48.3, "drift": 0, "season": 0, "promo_rate": 0, "stockout_rate": 0}
    hourly = {"freq": "h", "opening_hours": (0, 24), "delivery_hours": delivery_hours, "stock_cover": 0.8}
    sales = make_sales(1, 40 * 24, **stationary, **hourly)
    hourly_mean = np.tile(48.3 * HOURLY_PROFILE / HOURLY_PROFILE.sum(), 40)
    boundaries = sorted({0, *np.flatnonzero(sales.ds.dt.hour.isin(delivery_hours)), len(sales)})
    expected = []
    for start, end in pairwise(boundaries):
        stock = np.ceil(0.8 * hourly_mean[start:end].sum())
        for demand in sales.demand[start:end]:
            sold = min(demand, stock)
            stock -= sold
            expected.append([sold, stock == 0])
    assert sales[["y", "out_of_stock"]].to_numpy().tolist() == expected
    assert 0.05 < sales.out_of_stock.mean() < 0.5


def test_infinite_stock_cover_leaves_only_the_full_stockouts():
    hourly = make_sales(5, 60 * 24, freq="h", stock_cover=np.inf)
    daily = hourly.groupby(["unique_id", hourly.ds.dt.normalize()])
    np.testing.assert_array_equal(daily.y.sum(), make_sales(5, 60, sell_out_rate=0).y)


def test_detector_ignores_the_ground_truth_columns():
    sales = make_sales(5, 120)
    np.testing.assert_array_equal(
        HMMStockoutDetector().fit_transform(sales).y,
        HMMStockoutDetector().fit_transform(sales[["unique_id", "ds", "y"]]).y,
    )
    assert HMMStockoutDetector().fit(sales).predict_proba(sales)[sales.out_of_stock].min() < 1


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_series", 0),
        ("n_periods", 2.5),
        ("level", (0, 3)),
        ("size", 0),
        ("drift", -1),
        ("promo_rate", 2),
        ("stockout_rate", 0.9),
        ("stockout_length", 0.5),
        ("sell_out_rate", -0.1),
        ("freq", "W"),
        ("opening_hours", (22, 7)),
        ("opening_hours", (7.5, 22)),
        ("delivery_hours", []),
        ("delivery_hours", [24]),
        ("stock_cover", 0),
    ],
)
def test_invalid_parameter_raises_with_its_name(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        make_sales(**{name: value})
