"""A PyTorch LSTM as the last step of a Pipeline, with a lower loss weight for the estimated periods."""

import torch
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skstockout import HMMStockoutDetector, StockoutImputer
from skstockout.datasets import make_sales
from skstockout.forecasting import LagForecaster

ESTIMATED_WEIGHT = 0.2


class LSTMRegressor(RegressorMixin, BaseEstimator):
    """An LSTM over LagForecaster's first ``lags`` features. The other features enter the output layers."""

    def __init__(self, lags=14, hidden_size=16, step_count=300, batch_size=256, random_state=0):
        self.lags, self.hidden_size, self.step_count = lags, hidden_size, step_count
        self.batch_size, self.random_state = batch_size, random_state

    def fit(self, X, y, sample_weight=None):
        torch.manual_seed(self.random_state)
        X, y = torch.tensor(X, dtype=torch.float32), torch.tensor(y, dtype=torch.float32)
        weights = torch.ones_like(y) if sample_weight is None else torch.tensor(sample_weight, dtype=y.dtype)
        self.lstm_ = torch.nn.LSTM(1, self.hidden_size, batch_first=True)
        self.head_ = torch.nn.Sequential(
            torch.nn.Linear(self.hidden_size + X.shape[1], 32), torch.nn.ReLU(), torch.nn.Linear(32, 1)
        )
        optimizer = torch.optim.Adam([*self.lstm_.parameters(), *self.head_.parameters()], lr=0.01)
        # With a constant learning rate, the last few batches would determine the level of the forecast.
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, self.step_count)
        for rows in torch.randint(len(X), (self.step_count, self.batch_size)):
            optimizer.zero_grad()
            (weights[rows] * (self._compute_output(X[rows]) - y[rows]) ** 2).mean().backward()
            optimizer.step()
            scheduler.step()
        return self

    def predict(self, X):
        with torch.no_grad():
            return self._compute_output(torch.tensor(X, dtype=torch.float32)).numpy()

    def _compute_output(self, X):
        states, _ = self.lstm_(X[:, : self.lags, None])
        return self.head_(torch.cat([states[:, -1], X], dim=1))[:, 0]


def add_weights(table):
    """Convert the mask of estimated periods to loss weights. The estimates remain in the lags."""
    return table.assign(weight=table.estimated.map({True: ESTIMATED_WEIGHT, False: 1.0}))


if __name__ == "__main__":
    sales = make_sales(n_series=60, n_periods=300, level=(5, 40), stockout_rate=0.15)
    train, test = sales[sales.ds < "2024-10-20"], sales[sales.ds >= "2024-10-20"]

    forecaster = LagForecaster(LSTMRegressor(lags=14), lags=14, covariates=["promo"])
    raw_forecast = forecaster.fit(train).predict(test)
    pipeline = make_pipeline(
        HMMStockoutDetector(covariates=["promo"]),
        StockoutImputer(covariates=["promo"], indicator_col="estimated"),
        FunctionTransformer(add_weights),
        clone(forecaster).set_params(weight_col="weight"),
    )
    forecast = pipeline.fit(train).predict(test)
    print(f"Bias from raw sales       {raw_forecast.sum() / test.demand.sum() - 1:+.1%}")
    print(f"Bias from corrected sales {forecast.sum() / test.demand.sum() - 1:+.1%}")
