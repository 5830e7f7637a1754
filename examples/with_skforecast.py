"""skforecast, with StockoutCorrector as transformer_y and as transformer_series."""

from skforecast.recursive import ForecasterRecursive, ForecasterRecursiveMultiSeries
from sklearn.linear_model import Ridge

from skstockout import StockoutCorrector
from skstockout.datasets import make_sales

sales = make_sales(n_series=5, n_periods=300, level=(10, 40), stockout_rate=0.15)
wide = sales.pivot(index="ds", columns="unique_id", values="y").asfreq("D")
wide.iloc[-5:, -1] = 0  # item_4 is out of stock at the forecast origin.

# To predict, skforecast transforms only the last `lags` rows, as an array with no dates.
transformer = StockoutCorrector()

single = ForecasterRecursive(Ridge(), lags=14, transformer_y=transformer)
single.fit(wide["item_4"])
print(single.predict(steps=7))

# Each series gets its own clone. To pool information across series, correct the whole table first.
multiple = ForecasterRecursiveMultiSeries(Ridge(), lags=14, transformer_series=transformer)
multiple.fit(dict(wide.items()))
print(multiple.predict(steps=7))
