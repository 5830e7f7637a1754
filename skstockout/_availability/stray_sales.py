"""Separate regular sales from stray ones, such as a test sale or a clearance after a delisting."""

import numpy as np
from numpy.typing import NDArray

from .._config.availability import AvailabilityConfig


def compute_stray_window(sale_count: NDArray, period_count: NDArray, config: AvailabilityConfig) -> NDArray:
    """Return the number of periods with three times ``regular_sale_count`` expected purchases."""
    purchase_rate = -np.log1p(-(sale_count + 1) / (np.maximum(period_count, sale_count) + 2))
    # A shorter run without sales is an ordinary stockout.
    min_length = max(config.stockout_scale_days * config.periods_per_day, config.regular_sale_count + 2)
    return np.ceil(np.maximum(3 * config.regular_sale_count / purchase_rate, min_length))


def find_regular_sales(
    has_sale: NDArray, window: NDArray, ages: NDArray, *, is_causal: bool = False, stop: int = 0
) -> tuple[NDArray, NDArray]:
    """Return the mask of the sales that are one of k + 1 within ``window``: if ``is_causal``, the last one.

    ``ages``, of shape (series, k), counts the periods since the last k sales, with 0 for none. The second
    result holds the same at period ``stop``.
    """
    (series_count, period_count), lag = has_sale.shape, ages.shape[1]
    cells = np.flatnonzero(has_sale)
    series, row_starts = cells // period_count, np.arange(series_count) * period_count
    periods = cells - series * period_count
    # In ``times``, the sales of each series follow its k earlier ones.
    index, earlier = np.arange(len(cells)) + lag * (series + 1), np.arange(ages.size).reshape(ages.shape)
    times, is_last = np.empty(len(cells) + ages.size), np.zeros(len(cells) + ages.size + lag, bool)
    times[index] = periods
    times[earlier + np.searchsorted(cells, row_starts)[:, None]] = np.where(ages, -ages, -np.inf)
    is_last[index] = periods - times[index - lag] < window[series]
    is_regular = np.any(
        [is_last[shift : shift + len(times)] for shift in range(1 if is_causal else lag + 1)], axis=0
    )
    mask = np.zeros(has_sale.shape, bool)
    mask.put(cells, is_regular[index])
    ages = stop - times[earlier + np.searchsorted(cells, row_starts + stop)[:, None]]
    return mask, np.where(ages < np.inf, ages, 0)
