"""Joint draws of the demand in the periods that may have been out of stock."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .._config import ModelConfig
from .._data.observations import Observations
from .._stats.negative_binomial import compute_tail_quantile
from .._stats.run_length import find_runs
from .._stats.sums import EPSILON, sum_by_series
from .distribution import DemandDistribution
from .lost_sales import get_sales_and_lost_shares

# A rejected draw costs a thirtieth of a quantile, which only the sell-outs far in the tail then need.
_REJECTION_ROUND_COUNT = 12


@dataclass(frozen=True)
class DemandSampler:
    """The distribution of demand at some cells, as arrays with a value for each cell.

    Attributes
    ----------
    cells : int array
        The flat index in the grid of the batch.
    run : int array
        A label that the cells of one run share.
    probability : float array
        The probability of a stockout.
    sales, is_sell_out : arrays
        The sales, and whether they are a lower bound on the draw. Otherwise the draw is added to them.
    is_count : bool array
        Whether all sales of the series are whole numbers.
    unit, mean, size : float arrays
        The negative binomial of the draw, in counts of ``unit``.
    level_deviation : float array
        The standard deviation of the error in the log of the mean.
    """

    cells: NDArray
    run: NDArray
    probability: NDArray
    sales: NDArray
    is_sell_out: NDArray
    is_count: NDArray
    unit: NDArray
    mean: NDArray
    size: NDArray
    level_deviation: NDArray

    def sample_demand(self, generator: np.random.Generator) -> NDArray:
        """Return one draw of the demand at each cell.

        The cells of a run share one error in the level, and one uniform variable that is compared with their
        probabilities. The run is therefore out of stock as a whole, or from some period to another.
        """
        run_count = self._run_index.max(initial=-1) + 1
        uniform, normal = generator.random(run_count), generator.standard_normal(run_count)
        index = np.flatnonzero(uniform[self._run_index] < self.probability)
        deviation, size, unit = self.level_deviation[index], self.size[index], self.unit[index]
        mean = self.mean[index] * np.exp(deviation * (normal[self._run_index[index]] - deviation / 2))
        demand, min_demand = self.sales.copy(), self.sales[index] * self.is_sell_out[index]
        counts = _sample_tail(generator, np.round(min_demand / unit, 6), mean, size)
        demand[index] += np.maximum(counts * unit - min_demand, 0)
        # A series with few sales has the unit of the panel, which may be a fraction. Round at random.
        index = index[self.is_count[index] & (unit != np.floor(unit))]
        demand[index] = np.floor(demand[index] + generator.random(len(index)))
        return demand

    @cached_property
    def _run_index(self) -> NDArray:
        return np.unique(self.run, return_inverse=True)[1]


def describe_cells(
    block: Observations, demand: DemandDistribution, probability: NDArray, config: ModelConfig
) -> list[NDArray]:
    """Return the fields of a sampler, with indices in the block, for the cells with a ``probability``."""
    is_member = (probability > 0) & block.is_on_sale
    runs = find_runs(is_member, ~is_member & block.is_observed)
    cells = runs.cells.astype(np.intp)
    sales, lost_share = get_sales_and_lost_shares(block, cells)
    mean, size = demand.compute_mean_and_size(cells)
    is_sell_out = (lost_share == 1) & (sales > 0)

    # The error in the level is that of a mean over nearby periods, plus the swings from cycle to cycle, which
    # a long run averages, plus a drift that grows with the run's length towards the variance of the level.
    half_life, cycle_length = config.demand.half_lives[0], min(config.season_lengths, default=1)
    exposure = (block.is_observed & ~block.is_censored) * (1 - probability)
    period_count = sum_by_series(exposure).clip(1, half_life)[:, None]
    error = demand.compute_variance_ratio(demand.base_level) / (demand.base_level * period_count)
    error += (config.demand.interval_variance_margin - 1) * demand.dispersion
    length = runs.get_periods(runs.last) - runs.get_periods(runs.first) + 1
    variance = error[runs.series, 0]
    variance += _estimate_swing_variance(block, demand, exposure, cycle_length)[runs.series] * np.minimum(
        cycle_length / length, 1
    )
    variance += np.var(demand.level / demand.base_level, axis=1)[runs.series] * length / (length + half_life)
    # Conditioning a sell-out on an uncertain level would move its mean away from the fill.
    deviation = runs.expand_runs(np.sqrt(np.log1p(variance))) * ~is_sell_out
    run = runs.expand_runs(cells[runs.first])
    is_count = runs.expand_series(~(block.panel.sales > np.floor(block.panel.sales)).any(axis=1))
    values = sales, is_sell_out, is_count, demand.get_units(cells), lost_share * mean, size, deviation
    return [cells, run, probability.take(cells), *values]


def _estimate_swing_variance(
    block: Observations, demand: DemandDistribution, exposure: NDArray, cycle_length: int
) -> NDArray:
    """Return each series' relative variance of the demand of a cycle around that of the two adjacent cycles.

    The level follows these swings where there are sales, so the fitted dispersion does not include them.
    """
    mean, starts = demand.base_level * demand.multiplier, np.arange(0, block.shape[1], cycle_length)
    weight = exposure / demand.compute_variance_ratio(mean)
    grids = weight * np.divide(block.get_sales(), demand.unit, dtype=np.float32), weight * mean
    sums = np.array([np.add.reduceat(grid, starts, axis=1) for grid in grids])
    (observed, expected), (other_observed, other_expected) = sums[..., 1:-1], sums[..., :-2] + sums[..., 2:]
    # The ratios of observed to expected counts differ by noise with a variance of 1 / precision.
    precision = expected * other_expected / (expected + other_expected + EPSILON)
    difference = observed / (expected + EPSILON) - other_observed / (other_expected + EPSILON)
    # The mean of two cycles has half the variance of one, so the difference has 1.5 times that variance.
    excess = sum_by_series(precision * difference**2 - (precision > 0))
    return excess.clip(0) / (1.5 * sum_by_series(precision) + EPSILON)


def _sample_tail(
    generator: np.random.Generator, lower_bound: NDArray, mean: NDArray, size: NDArray
) -> NDArray:
    """Draw a negative binomial, given that it reaches ``lower_bound``."""
    counts, index = np.zeros(len(mean)), np.arange(len(mean))
    for _ in range(_REJECTION_ROUND_COUNT):
        counts[index] = generator.poisson(generator.gamma(size[index], mean[index] / size[index]))
        if not len(index := index[counts[index] < lower_bound[index]]):
            return counts
    arguments = lower_bound[index], mean[index], size[index]
    counts[index] = compute_tail_quantile(generator.random(len(index)), *arguments)
    return counts
