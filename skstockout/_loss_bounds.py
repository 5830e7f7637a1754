"""Bounds on the true lost demand, which includes what the point estimate leaves out.

Sales identify the loss only partly, so there are two cases. In the low one, stockouts last whole periods and
are independent of demand. The high one adds stockouts in periods that sold something, and the higher demand
of the periods that sell out.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ._assessment import Assessment
from ._demand.loss_moments import compute_interval, sum_partial_moments, sum_stockout_moments
from ._detection.events import RECORDED
from ._drivers.result import ResultBlock
from ._stats.sums import EPSILON

# The factor by which the odds of a stockout at a zero may be wrong, in all series at once. At uncertain
# zeros, the odds in real stock records are about twice the model's in hourly sales, and under half in weekly.
_ODDS_RATIO = 2
# The periods in stock that each ratio below starts from, which keeps it finite in a small table.
_PRIOR_PERIOD_COUNT = 5


def compute_loss_bounds(
    assessment: Assessment, groups: NDArray, group_count: int, coverage: float
) -> tuple[NDArray, NDArray]:
    """Return an interval for the lost demand of each group, given the grid of the cells' groups."""
    sales, is_recorded = np.fmax(assessment.sales, 0), assessment.codes == RECORDED
    is_flagged = assessment.codes >= RECORDED
    # Returns, and sales that only a label marks as out of stock, pass through.
    probability = assessment.probability * ((assessment.sales == 0) | (assessment.lost_units != 0))
    # A causal model flags a stockout after a delay, and its first zeros were lost too.
    is_backdated = (assessment.make_backdated_codes() >= RECORDED) & ~is_flagged
    high_probability = np.maximum(_multiply_odds(probability, _ODDS_RATIO), is_backdated)

    sampler = assessment.filler._make_sampler(assessment.fills, high_probability)
    cells, cell_groups = sampler.cells, groups.take(sampler.cells)
    low_sampler = replace(sampler, probability=_multiply_odds(probability.take(cells), 1 / _ODDS_RATIO))
    low = sum_stockout_moments(low_sampler, 1, cell_groups, group_count)

    mean, variance, steady_mean = (
        assessment.fills.make_grid(function, np.float32)
        for function in (_compute_mean, _compute_variance, _compute_steady_mean)
    )
    # A record that includes sell-outs shows where its own stockouts start.
    unrecorded = high_probability * ~is_recorded if sales.any(where=is_recorded) else high_probability
    partial = _compute_partial_probabilities(unrecorded, sales * ~is_recorded, steady_mean)
    season_length = min(assessment.filler._parameters.config.season_lengths, default=1)
    factors = _compute_demand_factors(high_probability, partial, mean, season_length)
    # The low sales of the periods next to a stockout lower its level, but hardly the series' average.
    factors *= max(steady_mean[is_flagged].sum() / (mean[is_flagged].sum() + EPSILON), 1)
    high = sum_stockout_moments(sampler, factors[cells % len(factors)], cell_groups, group_count)
    high += sum_partial_moments(partial, mean * factors, variance * factors**2, groups, group_count)
    return compute_interval(low, high, coverage)


def _multiply_odds(probability: NDArray, ratio: float) -> NDArray:
    return np.minimum(ratio * probability / (1 + (ratio - 1) * probability), 1)


def _compute_mean(block: ResultBlock) -> NDArray:
    return block.demand.compute_mean() * block.is_on_sale * block.demand.unit.astype(np.float32)


def _compute_variance(block: ResultBlock) -> NDArray:
    mean = block.demand.compute_mean()
    return mean * block.demand.compute_variance_ratio(mean) * block.demand.unit.astype(np.float32) ** 2


def _compute_steady_mean(block: ResultBlock) -> NDArray:
    """Return the mean at the series' average level."""
    return block.demand.multiplier * (block.demand.base_level * block.demand.unit).astype(np.float32)


def _compute_partial_probabilities(stockout: NDArray, sales: NDArray, mean: NDArray) -> NDArray:
    """Return the grid of the probabilities that a period with sales was out of stock for a part of it.

    The stock ran out in the period before each stockout. It returned late in the period after one, as often
    as the sales of those periods fall short of ``mean``. Stockouts have a geometric length, so their number
    and mean length also give the number of those that ended before a whole period had passed.
    """
    has_sale, padded = sales > 0, np.pad(stockout, ((0, 0), (1, 1)))
    before, after = padded[:, 2:] * has_sale, padded[:, :-2] * has_sale
    late_share = np.clip(2 * (1 - np.sum(after * sales) / (np.sum(after * mean) + EPSILON)), 0, 1)
    onset_count = np.diff(padded).clip(0).sum()
    onset_rate = onset_count / np.float32(np.count_nonzero(has_sale) + _PRIOR_PERIOD_COUNT)
    short_rate = onset_rate * onset_count / (stockout.sum() - onset_count + _PRIOR_PERIOD_COUNT)
    before[:, -1] = onset_rate * has_sale[:, -1]
    return np.minimum(before + late_share * after + (1 + late_share) * short_rate * has_sale, 1)


def _compute_demand_factors(
    stockout: NDArray, partial: NDArray, mean: NDArray, season_length: int
) -> NDArray:
    """Return for each period the ratio of the demand of a stockout to the fitted mean.

    The fit took the ``partial`` periods for whole ones. Also, stockouts that are independent of demand fall
    evenly on the slots of a season, so an excess in one slot, such as the evening, consists of sell-outs.
    They leave only the days of low demand to estimate that slot, whose mean may be too low by their share.
    """
    slots = np.arange(mean.shape[1]) % season_length
    total, lost, hidden = (
        np.bincount(slots, grid.sum(axis=0)) for grid in (mean, stockout * mean, partial * mean / 2)
    )
    prior = _PRIOR_PERIOD_COUNT * mean.mean() + EPSILON
    in_stock_share = 1 - lost / (total + prior)
    selection = np.maximum(np.median(in_stock_share[total >= total.mean() / 2]) / in_stock_share, 1)
    return (selection / (1 - hidden / (total - lost + prior))).astype(np.float32)[slots]
