"""sktime, with StockoutCorrector as the first step of a forecasting pipeline."""

from sktime.forecasting.compose import TransformedTargetForecaster
from sktime.forecasting.naive import NaiveForecaster
from sktime.transformations.adapt import TabularToSeriesAdaptor

from skstockout import StockoutCorrector
from skstockout.datasets import make_sales

sales = make_sales(n_series=5, n_periods=300, level=(10, 40), stockout_rate=0.15)
wide = sales.pivot(index="ds", columns="unique_id", values="y").to_period("D")
wide.iloc[-5:, -1] = 0  # item_4 is out of stock at the forecast origin.

# The adaptor passes an array with no dates, so the season length is estimated from the sales.
transformer = TabularToSeriesAdaptor(StockoutCorrector())
forecaster = TransformedTargetForecaster([transformer, NaiveForecaster("mean", sp=7, window_length=28)])
forecast = forecaster.fit(wide).predict(fh=range(1, 8))
print(forecast)
