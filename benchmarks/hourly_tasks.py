"""Tasks on the hourly sales of FreshRetailNet-50K (Dingdong; CC BY 4.0), which have a stock record."""

from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.signal import lfilter
from sklearn.ensemble import HistGradientBoostingRegressor

COVARIATES = ["discount", "promo", "holiday"]
PARAMETERS = {"store_col": "store", "group_cols": ["product"], "covariates": COVARIATES}
# The data set's own protocol scores 06:00 to 22:00, in windows of 30 days.
SCORED_HOURS, WINDOW_DAY_COUNT = np.s_[:, :, 6:22], 30
PROTOCOL_MASK_RATE = 0.3
REFERENCE_DECAY = 0.7  # per day
HORIZON, CONTEXT_LENGTH = 7, 28  # in days


class HourlyPanel:
    """A long table sorted by series and hour, and its columns as arrays of shape (series, days, 24)."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table, self.series_count = table, table.unique_id.nunique()
        self.sales, self.is_stockout = self.reshape(table.y), self.reshape(table.stockout)
        self.is_stocked_day = ~self.is_stockout[SCORED_HOURS].any(axis=2)
        profile = self.sales[self.is_stocked_day].sum(axis=0)
        self.profile = profile / profile.sum()
        self.in_stock_sales = (self.sales * ~self.is_stockout).sum(axis=2)
        self.in_stock_share = ~self.is_stockout @ self.profile

    def reshape(self, values: ArrayLike) -> NDArray:
        return np.asarray(values).reshape(self.series_count, -1, 24)

    def make_table(self, sales: NDArray, **columns: NDArray) -> pd.DataFrame:
        """Return the table with other sales and columns, and without the publisher's stock record."""
        columns = {name: values.ravel() for name, values in columns.items()}
        return self.table.drop(columns="stockout").assign(y=sales.ravel(), **columns)

    @cached_property
    def stocked_day_sales(self) -> NDArray:
        """The sales of the days without a recorded stockout, which equal demand, and NaN on other days."""
        return np.where(self.is_stocked_day[..., None], self.sales, np.nan)

    @cached_property
    def reference_lost_demand(self) -> NDArray:
        """Each day's recorded share out of stock times the in-stock sales rate of the nearby days."""
        rate = smooth_days(self.in_stock_sales) / smooth_days(self.in_stock_share + 1e-9)
        return rate * (self.is_stockout * self.profile)[SCORED_HOURS].sum(axis=2)


def smooth_days(values: NDArray) -> NDArray:
    """Return two-sided exponentially weighted sums."""
    denominator = [1, -REFERENCE_DECAY]
    backward = lfilter([0, REFERENCE_DECAY], denominator, values[:, ::-1], axis=1)[:, ::-1]
    return lfilter([1], denominator, values, axis=1) + backward


def sample_sell_outs(panel: HourlyPanel) -> NDArray:
    """Return the hours out of stock, if the stock at midnight is 0.8 to 1.4 times recent daily demand."""
    demand = panel.stocked_day_sales
    recent_mean = pd.DataFrame(demand.sum(axis=2).T).shift().ewm(halflife=5).mean().to_numpy().T
    stock = np.nan_to_num(
        recent_mean * np.random.default_rng(0).uniform(0.8, 1.4, recent_mean.shape), nan=np.inf
    )
    return demand.cumsum(axis=2) - demand >= np.maximum(stock, 0.01)[..., None]


def sample_protocol_mask(panel: HourlyPanel) -> NDArray:
    """Mask the start or end of 30% of the fully stocked days, and blocks of 2 to 6 such days."""
    rng, is_stocked = np.random.default_rng(0), panel.is_stocked_day.reshape(-1, WINDOW_DAY_COUNT)
    window_count = len(is_stocked)
    is_block, run_length = np.zeros_like(is_stocked), np.zeros(window_count, int)
    for day in range(WINDOW_DAY_COUNT):
        run_length = (run_length + 1) * is_stocked[:, day]
        if day > 7:
            length = rng.integers(3, 8, window_count)
            length *= (length < run_length) & (rng.random(window_count) < PROTOCOL_MASK_RATE / 10)
            for lag in range(1, 7):
                is_block[:, day - lag] |= lag < length
    hour = np.arange(16)
    cutoff = rng.integers(0, int(16 * (1 - PROTOCOL_MASK_RATE)), (*is_stocked.shape, 1))
    is_partial = np.where(rng.random(cutoff.shape) <= 0.5, hour >= cutoff, hour <= 16 - cutoff)
    is_partial &= ((rng.random(is_stocked.shape) < PROTOCOL_MASK_RATE) & is_stocked)[..., None]
    mask = np.zeros(panel.sales.shape, bool)
    mask[SCORED_HOURS] = (is_partial | is_block[..., None]).reshape(panel.series_count, -1, 16)
    return mask


def compute_protocol_scores(panel: HourlyPanel, mask: NDArray, demand: NDArray) -> tuple[float, float]:
    """Return the WAPE and the bias of the totals of the days that have a masked hour."""
    is_scored = mask.any(axis=2)
    errors = np.where(mask, demand - panel.sales, 0).sum(axis=2)[is_scored]
    total = panel.sales.sum(axis=2)[is_scored].sum()
    return np.abs(errors).sum() / total, errors.sum() / total


def forecast_week(history: NDArray, covariates: list[NDArray]) -> NDArray:
    """Forecast the days after a history of shape (series, days) with one gradient-boosting model."""

    def make_features(origin: int) -> tuple[NDArray, NDArray]:
        def compute_recent_mean(values: NDArray, day_count: int) -> NDArray:
            return values[:, origin - day_count : origin].mean(axis=1, keepdims=True)

        scale = compute_recent_mean(history, CONTEXT_LENGTH) + 0.05
        columns = [compute_recent_mean(history, day_count) / scale for day_count in (1, 3, 7, 14)]
        columns += [history[:, origin - HORIZON : origin] / scale, scale, np.arange(HORIZON)]
        columns += [values[:, origin : origin + HORIZON] for values in covariates]
        columns += [
            values[:, origin : origin + HORIZON] - compute_recent_mean(values, 7) for values in covariates
        ]
        features = np.stack(np.broadcast_arrays(*columns), axis=-1)
        return features.reshape(-1, len(columns)), np.repeat(scale, HORIZON)

    origins = range(CONTEXT_LENGTH, history.shape[1] - HORIZON + 1, 4)
    features, scale = map(np.concatenate, zip(*map(make_features, origins), strict=True))
    target = np.concatenate([history[:, origin : origin + HORIZON].ravel() for origin in origins]) / scale
    model = HistGradientBoostingRegressor(max_iter=60, early_stopping=False, random_state=0)
    model.fit(features, target, sample_weight=scale)
    features, scale = make_features(history.shape[1])
    return (model.predict(features) * scale).reshape(-1, HORIZON)


def compute_forecast_scores(panel: HourlyPanel, history: NDArray) -> tuple[float, float]:
    """Return the bias and WAPE of a forecast of the last week, on the sales of its in-stock hours."""
    covariates = [panel.reshape(panel.table[name])[:, :, 0].astype(float) for name in COVARIATES]
    actual = panel.in_stock_sales[:, -HORIZON:]
    errors = forecast_week(history, covariates) * panel.in_stock_share[:, -HORIZON:] - actual
    return errors.sum() / actual.sum(), np.abs(errors).sum() / actual.sum()
