"""The mean size of a purchase, which links the mean of a series to its probability of a zero in stock.

Demand is a negative-binomial number of purchases. The size is the one at which that distribution has as many
zeros as are plausibly chance. It scales with the sales and rests on many of them, so neither a change of unit
nor one sale matters.
"""

import numpy as np
from numpy.typing import NDArray

from .._config.demand import DemandConfig
from .._data.observations import Observations
from .._stats.order_statistics import PositiveValues
from .._stats.sums import count_by_series

# If the index of dispersion is r purchases, -log P(0) is r log(r) / (r - 1) times the mean over the index of
# dispersion. This table inverts that function.
_RATIOS = np.geomspace(1 + 1e-9, 1e4, 200)
_LOG_ZERO_FACTORS = _RATIOS * np.log(_RATIOS) / (_RATIOS - 1)


def estimate_purchase_size(
    block: Observations, sales: PositiveValues, is_discrete: NDArray, config: DemandConfig
) -> tuple[NDArray, NDArray]:
    """Return the purchase size of each series and its index of dispersion, in the unit of the sales."""
    zero_count, mean_sale = count_by_series(block.is_zero), sales.ordered.sum(axis=1) / sales.count
    overall_share = (zero_count + 0.5) / (zero_count + sales.count + 1)
    small_sale, median_sale = sales.get_quantiles(np.array([config.small_sale_quantile, 0.5])).T
    # If most sales are like the smallest ones, they may all be single purchases.
    common_sale = small_sale * (median_sale <= config.single_purchase_limit * small_sale)
    zero_share = _estimate_isolated_zero_share(block, overall_share, config)
    # The more frequent isolated zeros are, the more of them are chance whatever the small sales suggest.
    min_weight = (zero_share / config.max_stockout_zero_share) ** config.independence_exponent
    min_share = zero_share * np.maximum(zero_share / config.chance_zero_share, min_weight).clip(max=1)
    zero_share = _limit_by_lower_tail(zero_share, sales, mean_sale, common_sale, config).clip(min_share)

    mean, purchase_count = mean_sale * (1 - zero_share), -np.log(zero_share)
    index_of_dispersion = np.vecdot(sales.ordered, sales.ordered) / (mean_sale * sales.count) - mean
    ratio = np.interp(purchase_count * index_of_dispersion / mean, _LOG_ZERO_FACTORS, _RATIOS)
    size = index_of_dispersion * np.maximum(1 / ratio, config.min_unit_share)
    np.minimum(size, config.small_sale_share * small_sale, out=size, where=is_discrete)

    # Zeros that are frequent, or that do not come in runs, are chance: they give the number of purchases.
    independence = (zero_share / overall_share) ** config.independence_exponent
    independence *= zero_count / (zero_count + config.independence_zero_count)
    weight = np.max([zero_share / config.chance_zero_share, independence, min_weight], axis=0).clip(max=1)
    min_size = np.minimum(weight * mean / purchase_count, config.single_purchase_limit * index_of_dispersion)
    return np.maximum(size, min_size), index_of_dispersion


def _estimate_isolated_zero_share(
    block: Observations, overall_share: NDArray, config: DemandConfig
) -> NDArray:
    """Return the share of zeros between two sales, which excludes the stockouts of more than one period."""
    is_sale, prior_count = block.has_sale & ~block.is_censored, config.zero_share_prior_count
    is_between = is_sale[:, :-2] & is_sale[:, 2:]
    sales, zeros = (count_by_series(is_between & mask[:, 1:-1]) for mask in (is_sale, block.is_zero))
    share = (zeros + prior_count * overall_share) / (sales + zeros + prior_count)
    # A difference from the overall share that is within sampling error is no evidence of stockouts.
    period_count = count_by_series(block.is_observed) + prior_count
    variance = overall_share * (1 - overall_share) * (1 / (sales + zeros + prior_count) - 1 / period_count)
    return np.maximum(share, np.minimum(share + config.zero_share_margin * np.sqrt(variance), overall_share))


def _limit_by_lower_tail(
    zero_share: NDArray, sales: PositiveValues, mean_sale: NDArray, common_sale: NDArray, config: DemandConfig
) -> NDArray:
    """Lower the share to what the small sales support.

    With a mean of k purchases, a period with one purchase is k times as frequent as a period with none.
    """
    for _ in range(3):
        purchase_count = -np.log(zero_share)
        size = np.maximum(mean_sale * (1 - zero_share) / purchase_count, common_sale)
        # One small sale is discounted, as it may be an error.
        single_count = sales.count_up_to(config.single_purchase_limit * size) - 1
        single_share = single_count.clip(config.min_single_purchase_count) / (sales.count - 1).clip(0.1)
        zero_share = np.minimum(zero_share, single_share / (single_share + purchase_count))
    return zero_share
