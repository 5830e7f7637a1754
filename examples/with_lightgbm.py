"""LightGBM as the last step of a Pipeline, with the corrector's window tuned on in-stock days."""

from lightgbm import LGBMRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from skstockout import StockoutCorrector
from skstockout.datasets import make_sales
from skstockout.forecasting import LagForecaster
from skstockout.model_selection import PanelTimeSeriesSplit, in_stock_scorer

sales = make_sales(n_series=60, n_periods=300, level=(5, 40), stockout_rate=0.15)
train, test = sales[sales.ds < "2024-10-20"], sales[sales.ds >= "2024-10-20"]

forecaster = LagForecaster(LGBMRegressor(n_estimators=50, verbose=-1), lags=14, covariates=["promo"])
pipeline = Pipeline([("correct", StockoutCorrector(covariates=["promo"])), ("forecast", forecaster)])
search = GridSearchCV(
    pipeline,
    {"correct__window": [3, 14]},
    cv=PanelTimeSeriesSplit(2, test_size=28),
    scoring=in_stock_scorer(),
).fit(train, train.y.mask(train.out_of_stock))

forecast = search.predict(test)
raw_forecast = forecaster.fit(train).predict(test)
print(search.best_params_)
print(f"Bias from raw sales       {raw_forecast.sum() / test.demand.sum() - 1:+.1%}")
print(f"Bias from corrected sales {forecast.sum() / test.demand.sum() - 1:+.1%}")
