"""Measure the forecast bias that stockouts cause, and how much of it each correction removes.

Stockouts are simulated in real sales. Within a run, all corrections share the stockouts, the forecast origin
and the forecaster's seed, so that the forecaster's own bias and most of its noise cancel.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from data import inject_stockouts, load_dataset
from lightgbm import LGBMRegressor
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from skstockout import HMMStockoutDetector, StockoutCorrector, StockoutImputer
from skstockout.forecasting import LagForecaster
from skstockout.model_selection import PanelTimeSeriesSplit

sys.path.append(str(Path(__file__).parents[1] / "examples"))

COLUMNS = {
    "bakery": {"covariates": ["promo", "holiday"], "store_col": "store", "group_cols": ["product"]},
    "grocery": {},
}
# A year of origins averages over the seasons. Grocery has only one year in all.
ORIGIN_COUNTS = {"bakery": 13, "grocery": 6}
LAG_COUNT, HORIZON, MAX_TRAIN_SIZE = 14, 28, 364
MAX_ROW_COUNT = 40_000  # all of bakery's year and a sample of grocery's, which keeps a run to minutes
BASELINE = "Untouched sales"


class SubsampledLightGBM(RegressorMixin, BaseEstimator):
    def __init__(self, random_state):
        self.random_state = random_state

    def fit(self, X, y):
        rows = np.random.default_rng(self.random_state).permutation(len(y))[:MAX_ROW_COUNT]
        # Without bagging, all seeds would fit the same trees to the baseline, whose noise would persist.
        bagging = {"subsample": 0.7, "subsample_freq": 1, "random_state": self.random_state}
        trees = LGBMRegressor(
            n_estimators=60, learning_rate=0.15, max_bin=63, n_jobs=1, verbose=-1, **bagging
        )
        self.regressor_ = trees.fit(np.asarray(X)[rows], y[rows])
        return self

    def predict(self, X):
        return self.regressor_.predict(np.asarray(X))


def forecast_with_lightgbm(train, future, covariates, seed):
    return (
        LagForecaster(SubsampledLightGBM(seed), LAG_COUNT, covariates=covariates).fit(train).predict(future)
    )


def forecast_with_lstm(train, future, covariates, seed):
    from with_lstm import LSTMRegressor

    regressor = LSTMRegressor(LAG_COUNT, step_count=200, random_state=seed)
    return LagForecaster(regressor, LAG_COUNT, covariates=covariates).fit(train).predict(future)


def forecast_with_mlforecast(train, future, covariates, seed, sample_lags=False):
    from mlforecast import MLForecast
    from with_mlforecast import make_lag_sampler

    if train.y.isna().any():  # mlforecast rejects a missing target
        return np.full(len(future), np.nan)
    model = make_pipeline(make_lag_sampler(seed) if sample_lags else None, SubsampledLightGBM(seed))
    lags = range(1, LAG_COUNT + 1)
    forecaster = MLForecast({"forecast": model}, freq="D", lags=lags, date_features=["day_of_week"])
    keys, covariates = ["unique_id", "ds"], covariates or []
    forecaster.fit(train[[*keys, "y", *covariates]], static_features=[])
    result = forecaster.predict(HORIZON, X_df=future[keys + covariates] if covariates else None)
    return future[keys].merge(result, how="left", on=keys).forecast.to_numpy()


FORECASTERS = {
    "LightGBM": forecast_with_lightgbm,
    "LSTM": forecast_with_lstm,
    "mlforecast": forecast_with_mlforecast,
    "mlforecast-sampled": partial(forecast_with_mlforecast, sample_lags=True),
}


def iterate_training_sets(untouched, raw, record, columns):
    """Yield the name and table of each version of one training set. None uses data after the origin."""
    yield BASELINE, untouched
    yield "Raw sales", raw
    yield "NaN at recorded stockouts", raw.assign(y=raw.y.mask(record))
    recorded = raw.assign(stockout=record)
    for strategy in "median", "window_mean", "model":
        yield f"`{strategy}`, with the record", StockoutImputer(strategy, **columns).fit_transform(recorded)
    pipeline = make_pipeline(HMMStockoutDetector(**columns), StockoutImputer(**columns))
    yield "Detector and imputer, no record", pipeline.fit_transform(raw)
    yield "`StockoutCorrector`, no record", StockoutCorrector(**columns).fit_transform(raw)


def iterate_errors(name, sales, models, seed_count):
    """Yield the errors of each run, training set and forecaster, against the untouched sales."""
    columns = COLUMNS[name]
    splitter = PanelTimeSeriesSplit(ORIGIN_COUNTS[name], test_size=HORIZON, max_train_size=MAX_TRAIN_SIZE)
    # No two origins share a seed, so that the runs are independent.
    for seed, (train, test) in enumerate(tqdm(list(splitter.split(sales)) * seed_count, name, disable=None)):
        raw, record = inject_stockouts(sales, seed)
        future, actual = sales.iloc[test].assign(y=np.nan), sales.y.to_numpy()[test]
        for label, table in iterate_training_sets(sales.iloc[train], raw.iloc[train], record[train], columns):
            for model in models:
                error = FORECASTERS[model](table, future, columns.get("covariates"), seed) - actual
                errors = {"bias": 100 * error.mean() / actual.mean(), "mse": np.mean(error**2)}
                yield {"model": model, "label": label, "seed": seed, **errors}


def summarize_errors(errors):
    """Return one forecaster's columns: the bias relative to the baseline's, and the RMSE."""
    bias = errors.pivot(index="label", columns="seed", values="bias")
    shift = bias - bias.loc[BASELINE]
    shifts = shift.mean(axis=1).map("{:+z.1f}".format) + shift.sem(axis=1).map(" ± {:.1f}".format)
    shifts[BASELINE] = f"({bias.loc[BASELINE].mean():+.1f}%)"
    rmse = np.sqrt(errors.groupby("label").mse.mean())
    summary = pd.DataFrame({"shift": shifts, "rmse": rmse.map("{:#.4g}".format)})
    return summary.where(rmse.notna(), "-", axis=0).loc[errors.label.unique()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", metavar="DIRECTORY", help="contains bakery.parquet and grocery.parquet")
    parser.add_argument("--sets", nargs="+", choices=COLUMNS, default=list(COLUMNS))
    parser.add_argument("--models", nargs="+", choices=FORECASTERS, default=["LightGBM", "LSTM"])
    parser.add_argument("--seeds", type=int, default=1, help="the number of runs per origin")
    args = parser.parse_args()

    header = ["Data", "Trained on", *(label for model in args.models for label in (f"{model} bias", "RMSE"))]
    print("| " + " | ".join(header) + " |\n|---|---|" + "--:|" * (len(header) - 2))
    for name in args.sets:
        errors = pd.DataFrame(iterate_errors(name, load_dataset(name, args.data), args.models, args.seeds))
        table = pd.concat([summarize_errors(part) for _, part in errors.groupby("model", sort=False)], axis=1)
        for row in table.itertuples():
            print("| " + " | ".join([name, *row]) + " |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
