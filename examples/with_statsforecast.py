"""statsforecast, which uses the same long table as the estimators: correct it, then forecast."""

from statsforecast import StatsForecast
from statsforecast.models import AutoETS

from skstockout import StockoutCorrector
from skstockout.datasets import make_sales

sales = make_sales(n_series=5, n_periods=300, level=(10, 40), stockout_rate=0.15)
train = sales[["unique_id", "ds", "y"]].copy()
# item_4 is out of stock at the forecast origin.
train.loc[train.index[-5:], "y"] = 0

demand = StockoutCorrector().fit_transform(train)
forecaster = StatsForecast([AutoETS(season_length=7, model="ANA")], freq="D")
forecast = forecaster.forecast(df=demand, h=7)
print(forecast)
