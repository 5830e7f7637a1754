"""The unit that counts as one, in sales that may be kilograms, money or packs."""

import numpy as np
from numpy.typing import NDArray

from .._config.demand import DemandConfig
from .._data.observations import Observations
from .._stats.order_statistics import PositiveValues
from .._stats.sums import count_by_series
from .purchase_size import estimate_purchase_size

_QUANTILE_LEVELS = (np.arange(40) + 0.5) / 40


def estimate_units(block: Observations, config: DemandConfig) -> tuple[NDArray, NDArray, NDArray]:
    """Return three columns: the unit, the purchase size in that unit, and the threshold of outliers."""
    ordered = block.get_sales()
    ordered.sort(axis=1)
    ordered[:, -1] += ordered[:, -1] == 0  # a series that never sold gets the unit 1
    sales = PositiveValues(ordered, count_by_series(ordered > 0))
    rare_count = np.minimum(2 + (config.rare_share * sales.count).astype(int), sales.count // 3)
    peak, largest = ordered[np.arange(len(ordered)), -1 - rare_count], ordered[:, -1 - rare_count.max() :]
    np.minimum(largest, peak[:, None], out=largest)

    step, is_discrete = _estimate_step(sales)
    purchase_size, index_of_dispersion = estimate_purchase_size(block, sales, is_discrete, config)
    # A unit finer than this share of the index of dispersion would only make the counts large.
    unit = np.minimum(config.min_unit_share * index_of_dispersion, purchase_size)
    unit = step * np.floor(unit / step + 1e-4).clip(1)
    # Most items are bought one at a time, so a size under two steps is taken as one.
    purchase_size = np.where(purchase_size < 2 * step, step, purchase_size)
    max_sale = np.where(rare_count > 0, config.outlier_ratio * peak, np.inf)
    return unit[:, None], (purchase_size / unit)[:, None], max_sale[:, None]


def _estimate_step(sales: PositiveValues) -> tuple[NDArray, NDArray]:
    """Return the smallest difference between common values of the sales, and whether values repeat."""
    quantiles = sales.get_quantiles(_QUANTILE_LEVELS)
    tolerance = 1e-5 * quantiles[:, :1]
    is_tied = np.diff(quantiles, axis=1) <= tolerance
    is_common = np.zeros(quantiles.shape, bool)
    is_common[:, 1:] = is_tied
    is_common[:, :-1] |= is_tied
    is_common |= is_common.mean(axis=1, keepdims=True) < 0.5
    gaps = np.diff(np.maximum.accumulate(quantiles * is_common, axis=1), axis=1, prepend=0)
    value_count = len(_QUANTILE_LEVELS) - is_tied.sum(axis=1)
    is_discrete = value_count < np.minimum(sales.count, len(_QUANTILE_LEVELS)) - 1
    return gaps.min(axis=1, where=gaps > tolerance, initial=np.inf), is_discrete
