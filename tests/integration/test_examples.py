"""Run each example on its real library, and check that the forecaster receives corrected sales."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import HistGradientBoostingRegressor

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(name):
    return runpy.run_path(str(EXAMPLES / f"with_{name}.py"), run_name="__main__")


def get_ground_truth(example):
    """Return the demand of item_4, whose last five days the examples put out of stock, and its stockouts."""
    item = example["sales"].query("unique_id == 'item_4'")
    is_stockout = (item.out_of_stock & (item.y == 0)).to_numpy() | (np.arange(len(item)) >= len(item) - 5)
    return item.demand.to_numpy(), is_stockout, item.y.to_numpy()


def assert_filled(example, values):
    """Check the latest values of item_4: stockouts are near demand, and other periods are unchanged."""
    demand, is_stockout, sales = (column[-len(values) :] for column in get_ground_truth(example))
    values = np.asarray(values)
    assert_array_equal(values[~is_stockout], sales[~is_stockout])
    assert_allclose(values[is_stockout].mean(), demand[is_stockout].mean(), rtol=0.2)
    assert_allclose(values[-5:].mean(), demand[-5:].mean(), rtol=0.25)


def assert_near_demand(example, forecast):
    assert len(forecast) == 7
    assert_allclose(np.mean(forecast), get_ground_truth(example)[0][-28:].mean(), rtol=0.2)


@pytest.mark.parametrize("name", ["lightgbm", "lstm"])
def test_correction_removes_most_of_a_regressors_bias(name):
    example = run_example(name)
    train, test = example["train"], example["test"]
    uncensored = example["forecaster"].fit(train.assign(y=train.demand)).predict(test).sum()
    assert abs(example["forecast"].sum() - uncensored) < 0.5 * (uncensored - example["raw_forecast"].sum())


@pytest.mark.filterwarnings("ignore:.*transformed scale")
def test_skforecast_fills_its_targets_and_its_last_window():
    example = run_example("skforecast")
    single, multiple, wide = example["single"], example["multiple"], example["wide"]
    lags = [f"lag_{lag}" for lag in range(14, 0, -1)]
    assert_filled(example, single.create_train_X_y(wide["item_4"])[1])
    assert_filled(example, single.create_predict_X(1)[lags].iloc[0])
    assert_near_demand(example, single.predict(7))

    targets = multiple.create_train_X_y(dict(wide.items()))[1]
    assert_filled(example, targets[-(len(wide) - 14) :])
    assert_filled(example, multiple.create_predict_X(1, levels="item_4")[lags].iloc[0])
    assert_near_demand(example, multiple.predict(7, levels="item_4").pred)


def test_sktime_fills_the_history_and_keeps_the_dates():
    example = run_example("sktime")
    wide, forecast = example["wide"], example["forecast"]
    filled = example["forecaster"].transform(wide)["item_4"]
    assert_filled(example, filled)
    assert forecast.index.equals(wide.index[-7:] + 7)
    assert_allclose(forecast["item_4"], filled.to_numpy()[-28:].reshape(4, 7).mean(axis=0), rtol=1e-10)


def test_statsforecast_forecasts_from_filled_sales():
    example = run_example("statsforecast")
    assert_filled(example, example["demand"].query("unique_id == 'item_4'").y)
    assert_near_demand(example, example["forecast"].query("unique_id == 'item_4'").AutoETS)


def test_mlforecast_fills_each_series_from_its_own_sales():
    example = run_example("mlforecast")
    assert_near_demand(example, example["forecast"].query("unique_id == 'item_4'").demand)
    # If the series were concatenated, item_4's last stockout would be filled from this much larger one.
    train = example["train"]
    next_series = train.query("unique_id == 'item_3'").assign(unique_id="item_5", y=lambda item: 100 * item.y)
    prepared = example["forecaster"].preprocess(pd.concat([train, next_series], ignore_index=True))
    item = prepared.query("unique_id == 'item_4'")
    assert_filled(example, item.y)
    assert_array_equal(item.lag1[1:], item.y[:-1])


def test_mlforecast_update_corrects_the_new_periods():
    example = run_example("mlforecast")
    # Two more zeros extend item_4's stockout, and would otherwise be the newest lags.
    timeseries = example["forecaster"].ts
    assert (timeseries.last_dates == example["train"].ds.max() + pd.DateOffset(days=2)).all()
    assert_allclose(timeseries.ga[4][-2:].mean(), get_ground_truth(example)[0][-28:].mean(), rtol=0.4)
    assert_near_demand(example, example["updated_forecast"].query("unique_id == 'item_4'").demand)


def test_mlforecast_lag_sampler_keeps_counts_and_the_mean_of_fractions():
    X = np.tile([3, 0, 0.4, 2.5], (5000, 1))
    sampled = run_example("mlforecast")["make_lag_sampler"]().fit_transform(X)
    assert_array_equal(sampled[:, :2], X[:, :2])
    assert_array_equal(sampled, sampled.round())
    assert_allclose(sampled.mean(axis=0), X[0], rtol=0.05)


def test_lstm_weights_the_loss_by_the_mask_of_estimated_periods():
    example = run_example("lstm")
    table = example["pipeline"][:-1].transform(example["train"])
    assert_array_equal(table.weight < 1, table.y != example["train"].y)
    X, y = np.ones((100, 14)), np.resize([1.0, 3.0], 100)
    regressor = example["LSTMRegressor"](step_count=100).fit(X, y, sample_weight=np.resize([1, 0.25], 100))
    assert_allclose(regressor.predict(X), 1.4, atol=0.05)


def test_weights_and_nan_mark_the_stockouts_and_reduce_the_bias():
    example = run_example("weights_or_nan")
    train = example["train"]
    is_masked = example["masked"].y.isna()
    assert_array_equal(example["weights"] < 1, is_masked)
    assert (is_masked == (train.out_of_stock & (train.y == 0))).mean() > 0.98
    X, X_test = example["make_features"](train.assign(y=train.demand))
    uncensored = HistGradientBoostingRegressor().fit(X, train.demand).predict(X_test).sum()
    for name in "weighted_forecast", "nan_forecast":
        assert abs(example[name].sum() - uncensored) < 0.5 * (uncensored - example["raw_forecast"].sum())
