"""The imputer's default strategy recovers each component of demand."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from simulate import (
    WEEKLY_PROFILE,
    compute_relative_error,
    make_drifting_sales,
    make_poisson_sales,
    make_wide_table,
    override_config,
    sample_counts,
    sample_stockouts,
    to_long_table,
    to_wide_array,
)
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from skstockout import HMMStockoutDetector, StockoutImputer

RNG_SEED = 7


def compute_imputation_error(mean, freq="D", is_stockout=None, parameters=None, **columns):
    """Return the relative error of the imputed values against the true mean."""
    is_stockout = sample_stockouts(mean.shape, onset=0.03) if is_stockout is None else is_stockout
    sales = make_wide_table(sample_counts(mean), freq).mask(is_stockout)
    filled = StockoutImputer(**parameters or {}).fit_transform(to_long_table(sales, **columns)).y
    return compute_relative_error(to_wide_array(filled, sales), mean, is_stockout)


def test_recovers_trend_and_weekly_seasonality():
    assert (
        compute_imputation_error((np.geomspace(30, 120, 364) * np.resize(WEEKLY_PROFILE, 364))[:, None])
        < 0.07
    )


def test_recovers_time_varying_weekly_seasonality():
    weekend = 1 + (np.arange(728) % 7 > 4) * np.linspace(-0.5, 1, 728)
    assert compute_imputation_error(np.tile(200 * weekend[:, None], 5)) < 0.05


def test_infers_season_length_without_dates():
    mean = 100 * np.resize([1, 1, 1, 2, 3, 2, 1, 1, 0.5, 0.5, 1, 1], 120)[:, None]
    is_stockout = sample_stockouts(mean.shape, onset=0.05)
    assert (
        compute_relative_error(
            StockoutImputer().fit_transform(np.where(is_stockout, np.nan, sample_counts(mean))),
            mean,
            is_stockout,
        )
        < 0.1
    )


@pytest.mark.parametrize(("freq", "periods_per_year"), [("D", 365.25), ("W", 365.25 / 7), ("MS", 12)])
def test_imputes_missing_yearly_peak_from_other_years(freq, periods_per_year):
    years = np.arange(int(4 * periods_per_year))[:, None] / periods_per_year
    mean = 200 * np.exp(0.7 * np.sin(2 * np.pi * years))
    assert compute_imputation_error(mean, freq, is_stockout=(years > 2.1) & (years < 2.4)) < 0.1


def test_recovers_hourly_seasonality():
    hours = np.arange(24 * 35)[:, None]
    assert (
        compute_imputation_error(
            60 * np.exp(np.sin(hours * np.pi / 12)) * WEEKLY_PROFILE[hours // 24 % 7], "h"
        )
        < 0.1
    )


def test_recovers_effects_of_mixed_covariates_with_missing_values():
    rng, shape = np.random.default_rng(RNG_SEED), (200, 6)
    price, promo, shelf = rng.uniform(1, 2, shape), rng.random(shape) < 0.2, rng.integers(3, size=shape)
    mean = 150 * price**-1.5 * (1 + promo) * np.array([1, 0.6, 1.5])[shelf]
    is_stockout = sample_stockouts(shape, onset=0.03)
    columns = {
        "price": np.where(~is_stockout & (rng.random(shape) < 0.03), np.nan, price),
        "promo": promo,
        "shelf": np.array(["eye", "floor", "end"])[shelf],
    }
    assert (
        compute_imputation_error(
            mean, is_stockout=is_stockout, parameters={"covariates": list(columns)}, **columns
        )
        < 0.05
        < compute_imputation_error(mean) / 5
    )


def make_discount_table(regular_prices):
    """Return a long table whose demand triples at a discount, its mean, and its stockout mask."""
    is_discounted = np.random.default_rng(RNG_SEED).random((200, len(regular_prices))) < 0.2
    mean, is_stockout = np.where(is_discounted, 90, 30), sample_stockouts(is_discounted.shape, onset=0.04)
    table = to_long_table(
        make_wide_table(sample_counts(mean)).mask(is_stockout),
        price=np.where(is_discounted, 0.7, 1) * regular_prices,
    )
    return table, mean.T.ravel(), is_stockout.T.ravel()


def test_zero_price_is_treated_as_missing():
    table, mean, is_stockout = make_discount_table(np.geomspace(0.5, 200, 8))
    table.loc[[np.flatnonzero(~is_stockout)[9], np.flatnonzero(is_stockout)[9]], "price"] = 0
    filled = StockoutImputer(covariates=["price"]).fit_transform(table).y
    assert compute_relative_error(filled, mean, is_stockout & (table.price > 0)) < 0.06
    assert 30 < filled[np.flatnonzero(is_stockout)[9]] < 45


@pytest.mark.parametrize("unseen_id", ["s000", "s007"])
def test_price_effect_applies_to_unseen_series_at_any_price_level(unseen_id):
    table, mean, is_stockout = make_discount_table(np.geomspace(0.5, 200, 8))
    filled = StockoutImputer(covariates=["price"]).fit(table[table.unique_id != unseen_id]).transform(table).y
    assert compute_relative_error(filled, mean, is_stockout & (table.unique_id == unseen_id)) < 0.08


def test_recovers_effect_of_large_rare_promotion():
    promo = np.random.default_rng(RNG_SEED).random((365, 10)) < 0.03
    is_stockout = promo & (np.arange(365)[:, None] > 250)
    assert (
        compute_imputation_error(
            np.where(promo, 300, 10),
            is_stockout=is_stockout,
            parameters={"covariates": ["promo"]},
            promo=promo,
        )
        < 0.1
    )


def test_recovers_panel_store_and_group_factors():
    rng, store, product = np.random.default_rng(RNG_SEED), np.arange(144) % 12, np.arange(144) // 12
    log_factors = rng.normal(0, 0.25, (3, 100, 12))
    mean = 50 * np.exp(log_factors[0][:, :1] + log_factors[1][:, store] + log_factors[2][:, product])
    settings = [{}, {"store_col": "store"}, {"store_col": "store", "group_cols": ["product"]}]
    errors = [
        compute_imputation_error(mean, parameters=parameters, store=store, product=product)
        for parameters in settings
    ]
    assert (np.array(errors) < [0.47, 0.33, 0.11]).all()
    assert errors[0] < 0.9 * compute_relative_error(
        mean.mean(axis=0), mean, sample_stockouts(mean.shape, onset=0.03)
    )


def test_short_series_uses_pooled_weekly_seasonality():
    mean = np.tile(100 * np.resize(WEEKLY_PROFILE**2, 140)[:, None], 10)
    sales = make_wide_table(sample_counts(mean))
    sales.iloc[:133, 0], sales.iloc[137:, 0] = 0, np.nan
    assert_allclose(StockoutImputer().fit_transform(sales).iloc[137:, 0], mean[137:, 0], rtol=0.15)


def test_recovers_demand_from_right_censored_sales():
    demand = make_wide_table(sample_counts(np.full((365, 20), 20), size=5))
    sales, is_stockout = demand.clip(upper=22), (demand >= 22).to_numpy()
    filled = StockoutImputer().fit_transform(sales, stockout=is_stockout).to_numpy()
    assert (filled[is_stockout] > 22).all()
    assert filled[is_stockout].sum() == pytest.approx(demand.to_numpy()[is_stockout].sum(), rel=0.035)


def test_censored_outlier_has_small_correction():
    sales = make_poisson_sales(2, 100)
    sales.iloc[50] = 5000
    assert 5000 < StockoutImputer().fit_transform(sales, stockout=sales > 100).iloc[50, 0] < 5010


def test_partial_stockout_adds_lost_share_of_estimate():
    sales, lost_share = make_poisson_sales(100, 60), np.zeros((60, 1))
    sales.iloc[30], lost_share[30] = 58, 0.4
    imputer = StockoutImputer().fit(sales, stockout=lost_share)
    estimate = imputer.predict(sales, stockout=lost_share)[30, 0]
    assert estimate == pytest.approx(100, rel=0.08)
    assert imputer.transform(sales, stockout=lost_share).iloc[30, 0] == pytest.approx(58 + 0.4 * estimate)


def test_probabilities_as_shares_have_small_bias_without_stockouts():
    sales = make_drifting_sales(np.repeat([0.2, 1, 10], 30))
    shares = HMMStockoutDetector().fit(sales).predict_proba(sales)
    assert 1 < StockoutImputer().fit_transform(sales, stockout=shares).sum().sum() / sales.sum().sum() < 1.02


@pytest.mark.parametrize("stockout_type", ["full", "censored", "partial"])
def test_intervals_have_nominal_coverage(stockout_type):
    demand = make_drifting_sales(np.repeat([10, 50], 40))
    is_stockout = sample_stockouts(demand.shape, onset=0.03)
    sales, record = {
        "full": (demand.mask(is_stockout, 0), is_stockout),
        "censored": (demand.clip(upper=demand.quantile(0.8, interpolation="lower"), axis=1), None),
        "partial": (
            demand.mask(is_stockout, np.random.default_rng(0).binomial(demand.astype(int), 0.6)),
            0.4 * is_stockout,
        ),
    }[stockout_type]
    record = (sales == sales.max()).to_numpy() if record is None else record
    lower, upper = StockoutImputer().fit(sales, stockout=record).predict_interval(sales, stockout=record)
    assert 0.88 <= ((lower <= demand) & (demand <= upper)).to_numpy()[record > 0].mean() < 0.96
    assert (lower >= sales).all(axis=None)
    assert_array_equal(upper[record == 0], sales.to_numpy()[record == 0])


def test_predict_interval_requires_model_strategy_and_valid_coverage():
    assert not hasattr(StockoutImputer("mean"), "predict_interval")
    with pytest.raises(ValueError, match="coverage must be between 0 and 1"):
        StockoutImputer().fit(make_poisson_sales(3, 9)).predict_interval(
            make_poisson_sales(3, 9), coverage=90
        )


def test_grid_search_selects_model_strategy():
    sales = make_wide_table(sample_counts(np.tile(40 * np.resize(WEEKLY_PROFILE, 280)[:, None], 8)))
    search = GridSearchCV(
        StockoutImputer(), {"strategy": ["mean", "window_mean", "model"]}, cv=TimeSeriesSplit(2)
    )
    assert search.fit(sales).best_params_ == {"strategy": "model"}


def test_score_is_invariant_to_table_format():
    sales = make_drifting_sales(np.full(6, 5), 100)
    shuffled = to_long_table(sales).sample(frac=1, random_state=0)
    imputer = StockoutImputer("mean").fit(sales)
    assert imputer.score(sales) == StockoutImputer("mean").fit(shuffled).score(shuffled)
    assert imputer.score(sales) == pytest.approx(-1, abs=0.2)  # the RMSE of the mean is 1 standard deviation
    assert imputer.score(sales) != imputer.score(sales, random_state=1)
    with pytest.raises(ValueError, match="nothing to score"):
        StockoutImputer().fit(pd.Series([0, 0, 4])).score(pd.Series([0, 0, 4]))


@pytest.mark.parametrize("swing", [0, 0.6])
def test_large_panel_skips_only_the_factors_that_change_nothing(swing, monkeypatch):
    levels = np.exp(swing * np.random.default_rng(0).normal(size=(40, 600))).repeat(5, axis=0)
    sales = make_wide_table(sample_counts(10 * levels))
    sales.iloc[2::10, ::3] = np.nan
    complete = StockoutImputer().fit(sales)
    override_config(monkeypatch, "demand", pilot_cell_count=40_000)
    sampled = StockoutImputer().fit(sales)
    assert len(sampled._parameters.components) < len(complete._parameters.components) or swing
    assert_allclose(sampled.transform(sales), complete.transform(sales), rtol=0.05)


def test_sell_outs_of_a_single_unit_are_not_overestimated():
    demand = make_wide_table(np.random.default_rng(0).poisson(0.2, (365, 40)).astype(float))
    sales = demand.clip(upper=1)
    added = StockoutImputer().fit_transform(sales, stockout=sales > 0) - sales
    assert added.to_numpy().sum() == pytest.approx((demand - sales).to_numpy().sum(), rel=0.25)


def test_gap_over_a_closed_weekday_is_filled_if_other_closures_are_zeros():
    sales = make_wide_table(np.random.default_rng(0).poisson(100, (140, 2)).astype(float))
    sales.iloc[6::7] = [0, np.nan]
    sales.iloc[68:72] = np.nan
    filled = StockoutImputer().fit_transform(sales).to_numpy()
    assert_allclose(filled[68:72], [[100, 100], [0, np.nan], [100, 100], [100, 100]], rtol=0.1)
