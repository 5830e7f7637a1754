"""mlforecast, through a target transform, so that its cross-validation corrects each training set separately.

Its GlobalSklearnTransformer is unsuitable: it concatenates the series in one column, so one item would be
filled from the next.
"""

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from mlforecast import MLForecast
from mlforecast.target_transforms import BaseTargetTransform
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skstockout import StockoutCorrector
from skstockout.datasets import make_sales


class CorrectStockouts(BaseTargetTransform):
    def fit_transform(self, df):
        columns = {"id_col": self.id_col, "time_col": self.time_col, "target_col": self.target_col}
        self.corrector_ = StockoutCorrector(**columns)
        self.history_ = df
        return self.corrector_.fit_transform(df)

    def update(self, df):
        # A run of zeros can span several updates, so the new rows are corrected together with the history.
        self.history_ = pd.concat([self.history_, df], ignore_index=True)
        return self.corrector_.transform(self.history_).tail(len(df))

    def inverse_transform(self, df):
        return df


def make_lag_sampler(random_state=0):
    """Return a transformer that replaces each fractional feature with a Poisson draw of that mean.

    Estimated demand and recursive forecasts are fractional, and sales are whole numbers. Without the draws, a
    tree model treats its own forecasts as past stockouts. All features must be counts or lags of counts.
    """
    rng = np.random.default_rng(random_state)

    def sample_lags(X):
        X = np.maximum(np.asarray(X, float), 0)
        return np.where(X % 1 > 0, rng.poisson(X), X)

    return FunctionTransformer(sample_lags)


if __name__ == "__main__":
    sales = make_sales(n_series=5, n_periods=300, level=(10, 40), stockout_rate=0.15)
    train = sales[["unique_id", "ds", "y"]].copy()
    # item_4 is out of stock at the forecast origin.
    train.loc[train.index[-5:], "y"] = 0

    models = {"demand": make_pipeline(make_lag_sampler(), LGBMRegressor(n_estimators=50, verbose=-1))}
    forecaster = MLForecast(models, freq="D", lags=range(1, 15), target_transforms=[CorrectStockouts()])
    forecast = forecaster.fit(train).predict(h=7)
    print(forecast)

    # Two more days arrive, in which item_4 is still out of stock. The model is not refitted.
    new_sales = train.groupby("unique_id").tail(2)
    forecaster.update(new_sales.assign(ds=new_sales.ds + pd.DateOffset(days=2)))
    updated_forecast = forecaster.predict(h=7)
    print(updated_forecast)
