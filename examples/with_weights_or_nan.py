"""Two other inputs for a regressor: a sample weight for each estimated row, or NaN at the stockouts."""

import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline

from skstockout import HMMStockoutDetector, StockoutImputer
from skstockout.datasets import make_sales

sales = make_sales(n_series=20, n_periods=300, level=(5, 40), stockout_rate=0.15)
train, test = sales[sales.ds < "2024-10-20"], sales[sales.ds >= "2024-10-20"]


def make_features(history):
    """Return the features of the history and of the following week, whose lags are all in the history."""
    table = pd.concat([history, test.assign(y=float("nan"))])
    lags = {f"lag_{lag}": table.groupby("unique_id").y.shift(lag) for lag in (7, 14, 21, 28)}
    X = pd.DataFrame({**lags, "weekday": table.ds.dt.day_of_week, "promo": table.promo})
    return X.loc[history.index], X.loc[test.index]


# Weights: an estimate is used unchanged as a lag, and has a low weight as a target.
pipeline = make_pipeline(HMMStockoutDetector(), StockoutImputer(indicator_col="estimated"))
demand = pipeline.fit_transform(train)
X, X_test = make_features(demand)
weights = 1 - 0.8 * demand.estimated
weighted_forecast = HistGradientBoostingRegressor().fit(X, demand.y, sample_weight=weights).predict(X_test)

# NaN: the detector alone masks the stockouts. They remain missing as lags, and are dropped as targets.
masked = HMMStockoutDetector().fit_transform(train)
X, X_test = make_features(masked)
is_known = masked.y.notna()
nan_forecast = HistGradientBoostingRegressor().fit(X[is_known], masked.y[is_known]).predict(X_test)

X, X_test = make_features(train)
raw_forecast = HistGradientBoostingRegressor().fit(X, train.y).predict(X_test)
for name, forecast in {"raw sales": raw_forecast, "weights": weighted_forecast, "NaN": nan_forecast}.items():
    print(f"Bias from {name:9} {forecast.sum() / test.demand.sum() - 1:+.1%}")
