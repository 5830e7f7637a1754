import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from skstockout import HMMStockoutDetector, StockoutCorrector, StockoutImputer, to_long
from skstockout.datasets import make_sales
from skstockout.forecasting import LagForecaster

WEEK = np.array([3.0, 1, 4, 2, 5, 9, 6])


class RecordingRegressor(RegressorMixin, BaseEstimator):
    """Records its arguments. It predicts the target on the training rows, and 2 on others."""

    def fit(self, X, y):
        self.X_, self.y_, self.predict_calls_ = X, y, []
        return self

    def predict(self, X):
        if np.array_equal(X, self.X_):
            return self.y_
        self.predict_calls_.append(X)
        return np.full(len(X), 2.0)


def make_weekly_sales(day_count=84):
    """Return two series that repeat one week exactly, with scales that differ by a factor of 1e6."""
    days = np.resize(WEEK, day_count)
    return pd.DataFrame(
        {"small": days / 1000, "large": days * 1000}, pd.date_range("2024-01-01", periods=day_count)
    )


@pytest.fixture(scope="module")
def split():
    sales = make_sales(n_series=8, n_periods=200, level=(5, 40), stockout_rate=0.2)
    is_past = sales.ds < sales.ds.unique()[-21]
    return sales[is_past], sales[~is_past]


def test_linear_forecasts_match_a_reference_loop():
    sales = np.random.default_rng(0).poisson([20, 300], (40, 2)).astype(float)
    means = sales.mean(axis=0)
    scaled = [list(column) for column in (sales / means).T]
    rows = [([values[t - 5], values[t - 1]], values[t]) for values in scaled for t in range(5, 40)]
    model = Ridge().fit(*zip(*rows, strict=True))
    for values in scaled:
        for _ in range(8):
            values.append(model.predict([[values[-5], values[-1]]])[0])

    forecast = LagForecaster(Ridge(), lags=[1, 5]).fit(sales).predict(np.zeros((8, 2)))
    assert_allclose(forecast, np.array(scaled).T[40:] * means, rtol=1e-10)


FORMATS = {
    "array": (lambda wide: wide.to_numpy(), np.asarray),
    "wide": (lambda wide: wide, np.asarray),
    "newest first": (lambda wide: wide[::-1], lambda wide: wide[::-1]),
    "series": (lambda wide: wide.large, lambda wide: wide.large),
    "polars": (lambda wide: pl.from_pandas(wide.reset_index(names="ds")), np.asarray),
    "long": (to_long, lambda wide: to_long(wide).y),
    "long polars": (lambda wide: pl.from_pandas(to_long(wide)), lambda wide: to_long(wide).y),
    "shuffled": (
        lambda wide: to_long(wide).sample(frac=1, random_state=0),
        lambda wide: to_long(wide).sample(frac=1, random_state=0).y,
    ),
}


@pytest.mark.parametrize(("convert", "get_sales"), FORMATS.values(), ids=FORMATS)
def test_all_table_formats_are_forecast_at_each_scale(convert, get_sales):
    train, test = make_weekly_sales()[:66], make_weekly_sales()[66:]
    forecast = LagForecaster(LinearRegression(), lags=7).fit(convert(train)).predict(convert(test * np.nan))
    assert forecast.shape == get_sales(test).shape
    assert_allclose(forecast, get_sales(test), rtol=1e-6)


@pytest.fixture(params=["corrector", "detector and imputer"])
def steps(request):
    return (
        [StockoutCorrector()] if request.param == "corrector" else [HMMStockoutDetector(), StockoutImputer()]
    )


@pytest.mark.parametrize("sales", [np.nan, 0.0, 1e6])
def test_pipeline_ignores_the_sales_of_the_test_rows(split, steps, sales):
    train, test = split
    pipeline = make_pipeline(*steps, LagForecaster(Ridge())).fit(train)
    assert_array_equal(pipeline.predict(test.assign(y=sales)), pipeline.predict(test))


def test_pipeline_fits_the_corrected_target_and_ignores_y(split, steps):
    train, test = split
    forecaster = LagForecaster(Ridge())
    pipeline = make_pipeline(*steps, forecaster)
    corrected = pipeline.fit(train, np.zeros(len(train))).predict(test)
    assert_array_equal(corrected, pipeline.fit(train).predict(test))
    uncensored = forecaster.fit(train.assign(y=train.demand)).predict(test).sum()
    raw = forecaster.fit(train).predict(test).sum()
    assert abs(corrected.sum() - uncensored) < 0.3 * (uncensored - raw)


class SquareRegressor(RegressorMixin, BaseEstimator):
    """Predicts (1 + lag**2) / 2, which is convex and has a fixed point at 1."""

    def fit(self, X, y):
        return self

    def predict(self, X):
        return (1 + X[:, 0] ** 2) / 2


def test_forecast_is_the_mean_over_noisy_lags():
    # The mean is 1, and the early maximum of 2 leaves the simulated lags unbounded.
    sales = np.r_[2, 0, np.tile([0.5, 1, 1.5, 1], 50)][:, None]
    future = np.full((2, 1), np.nan)
    point = LagForecaster(SquareRegressor(), lags=1, n_paths=1).fit(sales).predict(future)
    mean_ratio = 1 / np.mean((1 + sales**2) / 2)
    assert_allclose(point[:, 0], [1, (1 + mean_ratio**2) / 2], atol=0.01)
    simulated = LagForecaster(SquareRegressor(), lags=1).fit(sales).predict(future)
    # The noise is the ratio of each target to its prediction, weighted by the prediction.
    ratios, weights = np.array([0.5, 1.5, 1 / 0.625, 1 / 1.625]), np.array([1, 1, 0.625, 1.625])
    second_moment = np.average(ratios**2, weights=weights) / np.average(ratios, weights=weights) ** 2
    assert_allclose(simulated[:, 0], [1, (1 + mean_ratio**2 * second_moment) / 2], atol=0.02)


@pytest.mark.parametrize("unit", [1, 0.1, 6])
def test_estimates_under_one_unit_are_rounded_as_lags_only(unit):
    sales = np.array([1, 0, 0.3, 0.31, 0.32, 1, 2, 1.4, 1, 0.2, 0]) * unit
    regressor = LagForecaster(RecordingRegressor(), lags=1).fit(pd.Series(sales)).regressor_
    assert_allclose(regressor.X_[:, 0] * sales.mean() / unit, [1, 0, 0, 1, 0, 1, 2, 1.4, 1, 0])
    assert_allclose(regressor.y_ * sales.mean(), sales[1:])


def test_lags_of_sales_by_weight_are_not_rounded():
    sales = np.random.default_rng(0).gamma(2, size=100)
    sales[20:30], sales[50:55] = sales.mean(), 0
    regressor = LagForecaster(RecordingRegressor(), lags=1).fit(pd.Series(sales)).regressor_
    assert_allclose(regressor.X_[:, 0] * sales.mean(), sales[:-1])


def test_simulated_lags_stay_within_the_training_range():
    sales = np.tile([0.5, 1, 1.5, 1], 25)[:, None]
    forecast = LagForecaster(SquareRegressor(), lags=1).fit(sales).predict(np.full((60, 1), np.nan))
    assert forecast.max() <= (1 + sales.max() ** 2) / 2


@pytest.mark.parametrize(("strategy", "seed"), [("window_mean", 0), ("model", 2)])
def test_fractional_fills_do_not_bias_a_tree_forecast_of_slow_movers(strategy, seed):
    # With n_paths=1, these forecasts are 3% to 6% too low.
    sales = make_sales(200, 228, level=(0.5, 3), size=2, drift=1, stockout_rate=0.1, random_state=seed)
    is_past = sales.ds < sales.ds.unique()[-28]
    train, test = sales[is_past], sales[~is_past]
    forecaster = LagForecaster(HistGradientBoostingRegressor(max_iter=40, early_stopping=False))
    uncensored = forecaster.fit(train.assign(y=train.demand)).predict(test).sum()
    record = train.out_of_stock if strategy == "window_mean" else None
    masked = HMMStockoutDetector().fit_transform(train) if record is None else train
    imputed = StockoutImputer(strategy).fit_transform(masked, stockout=record)
    assert forecaster.fit(imputed).predict(test).sum() == pytest.approx(uncensored, rel=0.02)


@pytest.mark.parametrize("quantile", [0.2, 0.9])
def test_quantile_forecasts_do_not_drift_with_the_horizon(quantile):
    sales = make_sales(60, 228, level=(5, 30), size=4, drift=1, stockout_rate=0, sell_out_rate=0)
    is_past = sales.ds < sales.ds.unique()[-28]
    regressor = HistGradientBoostingRegressor(
        "quantile", quantile=quantile, max_iter=40, early_stopping=False
    )
    forecast = LagForecaster(regressor).fit(sales[is_past]).predict(sales[~is_past])
    weekly_totals = forecast.reshape(60, 4, 7).sum(axis=(0, 2))
    assert weekly_totals[-1] == pytest.approx(weekly_totals[0], rel=0.1)


def test_forecast_does_not_depend_on_the_requested_rows(split):
    train, test = split
    forecaster = LagForecaster(Ridge()).fit(train)
    is_selected = (test.ds.isin(test.ds.unique()[[9, 16]]) & (test.unique_id > "item_4")).to_numpy()
    assert_allclose(forecaster.predict(test[is_selected]), forecaster.predict(test)[is_selected], rtol=1e-10)


def test_dates_inside_training_raise():
    forecaster = LagForecaster(Ridge()).fit(make_weekly_sales()[:60])
    with pytest.raises(ValueError, match="starts on 2024-02-29, and training ended on 2024-02-29"):
        forecaster.predict(make_weekly_sales()[59:])


@pytest.mark.parametrize("placeholder", [np.nan, 0.0])
def test_periods_before_launch_are_not_targets(placeholder):
    late = make_weekly_sales()
    late.iloc[:28, 1] = placeholder
    forecast = LagForecaster(LinearRegression(), lags=7).fit(late[:70]).predict(late[70:])
    assert_allclose(forecast, make_weekly_sales()[70:], rtol=1e-6)


def test_nan_is_dropped_as_target_and_mean_imputed_as_lag():
    regressor = (
        LagForecaster(RecordingRegressor(), lags=2).fit(pd.Series([2, 6, np.nan, 8, -1, 4])).regressor_
    )
    assert_array_equal(regressor.X_ * 4, [[6, 4], [4, 8], [8, 0]])
    assert_array_equal(regressor.y_ * 4, [8, 0, 4])


def test_weekdays_without_rows_are_the_same_lags_as_in_training():
    table = make_weekly_sales()[lambda wide: wide.index.day_of_week < 5]
    forecaster = LagForecaster(RecordingRegressor(), lags=1, n_paths=1).fit(table[:50])
    forecaster.predict(table[50:])  # from a Monday, across the weekend
    newest_lags = [features[0, 0] for features in forecaster.regressor_.predict_calls_[2:10]]
    assert newest_lags == pytest.approx([1, 2, 2, 2, 2, 2, 1, 1])


def test_closures_are_not_targets_and_are_forecast_as_zero():
    table = pd.DataFrame({"ds": np.arange(12), "closed": np.isin(np.arange(12), [3, 4, 9])})
    table["y"] = np.where(table.closed, 0, 5)
    forecaster = LagForecaster(RecordingRegressor(), lags=1, closed_col="closed", n_paths=1).fit(table[:8])
    assert_array_equal(forecaster.regressor_.y_, np.ones(5))
    assert forecaster.predict(table[8:]).tolist() == [10, 0, 10, 10]
    assert [features.item() for features in forecaster.regressor_.predict_calls_] == [1, 2, 1, 2]


def test_series_without_history_get_the_median_level_and_unsold_ones_zero():
    wide = pd.DataFrame({"a": 2.0, "b": 4.0, "c": 90.0, "unsold": 0.0, "blank": np.nan}, index=range(30))
    forecaster = LagForecaster(Ridge(), lags=3).fit(to_long(wide))
    future = pd.DataFrame({"unique_id": ["c", "new", "blank", "unsold"], "ds": 31, "y": np.nan})
    assert_allclose(forecaster.predict(future), [90, 3, 3, 0], rtol=1e-10)


def test_covariates_affect_the_forecast_under_any_column_names():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"shop": 1, "item": "tea", "day": np.arange(60), "offer": rng.choice(["none", "half"], 60)}
    ).assign(price=rng.uniform(1, 2, 60))
    table["sold"] = 30 - 10 * table.price + 7 * (table.offer == "half")
    names = {"id_col": ["shop", "item"], "time_col": "day", "target_col": "sold"}
    forecaster = LagForecaster(LinearRegression(), 2, covariates=["price", "offer"], **names).fit(table[:50])
    assert_allclose(forecaster.predict(table[53:]), table.sold[53:], rtol=1e-5)

    at_mean_price = table[53:].assign(price=table.price[:50].mean())
    assert_allclose(
        forecaster.predict(at_mean_price.assign(price=np.nan)), forecaster.predict(at_mean_price), rtol=1e-5
    )


@pytest.mark.parametrize(
    ("freq", "n_periods", "field"), [("h", 400, "hour"), ("D", 60, "day_of_week"), ("MS", 40, "month")]
)
def test_calendar_features_capture_cycles_longer_than_the_lags(freq, n_periods, field):
    dates = pd.date_range("2024-03-01", periods=n_periods, freq=freq)
    sales = pd.Series(np.where(getattr(dates, field) == 5, 9.0, 2.0), dates)
    held_out = {"h": 24, "D": 7, "MS": 12}[freq]
    forecaster = LagForecaster(LinearRegression(), lags=1).fit(sales[:-held_out])
    assert_allclose(forecaster.predict(sales[-held_out:]), sales[-held_out:], rtol=1e-6)


def test_forecasts_are_never_negative():
    forecaster = LagForecaster(DummyRegressor(strategy="constant", constant=-1)).fit(make_weekly_sales()[:70])
    assert_array_equal(forecaster.predict(make_weekly_sales()[70:]), np.zeros((14, 2)))


def test_regressor_is_cloned_and_forecaster_can_be_pickled():
    regressor, train, test = Ridge(), make_weekly_sales()[:70], make_weekly_sales()[70:]
    forecaster = LagForecaster(regressor).fit(train)
    assert not hasattr(regressor, "coef_")
    pd.testing.assert_frame_equal(train, make_weekly_sales()[:70])
    assert_array_equal(pickle.loads(pickle.dumps(forecaster)).predict(test), forecaster.predict(test))


@pytest.mark.parametrize("lags", [0, -1, 2.5, True, [], [0, 1], [[1]], "7", None])
def test_invalid_lags_raise(lags):
    with pytest.raises(ValueError, match="lags must be"):
        LagForecaster(Ridge(), lags).fit(make_weekly_sales())


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_weights_reach_the_regressor_and_are_not_needed_to_predict(convert):
    table = to_long(make_weekly_sales()).sample(frac=1, random_state=0)
    table["weight"] = np.where(table.ds.dt.day_of_week == 5, 2.0, 0.0)
    forecaster = LagForecaster(DummyRegressor(), lags=1, weight_col="weight").fit(convert(table))
    future = pd.DataFrame({"unique_id": ["small", "large"], "ds": pd.Timestamp("2024-03-25"), "y": np.nan})
    assert_allclose(forecaster.predict(convert(future)), [WEEK[5] / 1000, WEEK[5] * 1000])


@pytest.mark.parametrize("columns", [{}, {"weight": -1}, {"weight": np.nan}])
def test_invalid_weights_raise(columns):
    with pytest.raises(ValueError, match="weight_col must be"):
        LagForecaster(Ridge(), weight_col="weight").fit(to_long(make_weekly_sales()).assign(**columns))


def test_invalid_n_paths_raises():
    with pytest.raises(ValueError, match="n_paths must be"):
        LagForecaster(Ridge(), n_paths=0).fit(make_weekly_sales())


def test_history_shorter_than_lags_raises():
    with pytest.raises(ValueError, match="lags=14 leaves no training target"):
        LagForecaster(Ridge()).fit(make_weekly_sales(14))


def test_predict_requires_a_fit_on_the_same_columns():
    with pytest.raises(NotFittedError):
        LagForecaster(Ridge()).predict(make_weekly_sales())
    with pytest.raises(ValueError, match="feature names should match"):
        LagForecaster(Ridge()).fit(make_weekly_sales()[:70]).predict(
            make_weekly_sales()[70:][["large", "small"]]
        )


def test_feature_attributes_describe_the_last_fit():
    forecaster = LagForecaster(Ridge()).fit(to_long(make_weekly_sales()))
    assert (forecaster.n_features_in_, set(forecaster.feature_names_in_)) == (3, {"unique_id", "ds", "y"})
    assert forecaster.fit(make_weekly_sales()).feature_names_in_.tolist() == ["small", "large"]
    assert forecaster.fit(np.ones((30, 5))).n_features_in_ == 5
    assert not hasattr(forecaster, "feature_names_in_")


ROW_ORDER_CHECKS = dict.fromkeys(
    ["check_methods_sample_order_invariance", "check_methods_subset_invariance"], "Rows are periods."
)


@estimator_checks.parametrize_with_checks(
    [LagForecaster(Ridge(), lags=2)], expected_failed_checks=lambda _: ROW_ORDER_CHECKS
)
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)
