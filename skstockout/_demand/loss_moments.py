"""The moments of the lost demand of groups of cells, and the interval that they give."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincinv, ndtr, ndtri

from .._stats import negative_binomial
from .._stats.sums import EPSILON
from .sampling import DemandSampler

# It keeps log(1 - probability) finite.
_MAX_PROBABILITY = 1 - 1e-6


@dataclass(frozen=True)
class LossMoments:
    """The mean and the variance of each group's loss, and the log-probability that it is 0."""

    mean: NDArray
    variance: NDArray
    log_zero_probability: NDArray

    def __add__(self, other: LossMoments) -> LossMoments:
        """Return the moments of the sum of two independent losses."""
        return LossMoments(*(values + vars(other)[name] for name, values in vars(self).items()))

    def compute_quantile(self, level: NDArray) -> NDArray:
        """Return each group's quantile at its own ``level``, under a zero-inflated gamma distribution."""
        probability, quantile = -np.expm1(self.log_zero_probability), np.zeros(len(level))
        index = np.flatnonzero((probability > 1 - level) & (self.mean > 0))
        probability = probability[index]
        mean = self.mean[index] / probability
        scale = np.maximum(self.variance[index] / self.mean[index] - mean * (1 - probability), 1e-6 * mean)
        quantile[index] = scale * gammaincinv(mean / scale, 1 - (1 - level[index]) / probability)
        return quantile


def compute_interval(low: LossMoments, high: LossMoments, coverage: float) -> tuple[NDArray, NDArray]:
    """Return an interval for a loss whose distribution is only known to lie between two cases.

    The further apart they are, the less likely a loss at one end exceeds the bound at the other, so each
    tail grows from half of 1 - coverage to all of it. This is the interval of Imbens and Manski.
    """
    distance = (high.mean - low.mean) / (np.sqrt(high.variance) + EPSILON)
    tail = 1 - coverage - ndtr(ndtri((1 - coverage) / 2) - distance)
    return low.compute_quantile(tail), high.compute_quantile(1 - tail)


def sum_stockout_moments(
    sampler: DemandSampler, scale: NDArray | float, groups: NDArray, group_count: int
) -> LossMoments:
    """Return the moments of the sampler's losses times ``scale``, given the group of each of its cells."""
    mean, size, probability = sampler.mean.copy(), sampler.size, sampler.probability
    variance, log_zero = mean + mean**2 / size, negative_binomial.compute_log_zero_probability(mean, size)
    index = np.flatnonzero(sampler.is_sell_out)
    tail = sampler.sales[index] / sampler.unit[index], mean[index], size[index]
    tail_mean = negative_binomial.compute_tail_mean(*tail)
    squared_error = negative_binomial.compute_tail_squared_error(*tail)
    variance[index] = np.maximum(squared_error - (tail_mean - mean[index]) ** 2, 0)
    mean[index] = tail_mean - tail[0]
    log_zero[index] = -np.log1p(mean[index])  # the excess over the sales is about geometric
    unit = sampler.unit * scale
    mean *= unit
    starts = np.flatnonzero(np.diff(sampler.run, prepend=-1) | np.diff(groups, prepend=-1))

    def sum_runs(values: NDArray) -> NDArray:
        return np.add.reduceat(values, starts)

    # The cells of a run share their stock state and the error of their level, so those deviations add up.
    run_variance = (
        sum_runs(probability * variance * unit**2)
        + sum_runs(mean * np.sqrt(probability * (1 - probability))) ** 2
        + sum_runs(mean * np.sqrt(probability * np.expm1(sampler.level_deviation**2))) ** 2
    )
    loss_probability = np.maximum.reduceat(probability, starts) * -np.expm1(sum_runs(log_zero))
    return _sum_groups(
        sum_runs(probability * mean), run_variance, loss_probability, groups[starts], group_count
    )


def sum_partial_moments(
    probability: NDArray, mean: NDArray, variance: NDArray, groups: NDArray, group_count: int
) -> LossMoments:
    """Return the moments of cells that, with a ``probability``, lose a uniform share of their demand."""
    loss = probability * mean / 2
    return _sum_groups(
        loss, probability * (mean**2 + variance) / 3 - loss**2, probability, groups, group_count
    )


def _sum_groups(
    mean: NDArray, variance: NDArray, probability: NDArray, groups: NDArray, group_count: int
) -> LossMoments:
    """Sum independent losses, each of which is positive with a ``probability``."""
    moments = mean, variance, np.log1p(-probability * _MAX_PROBABILITY)
    return LossMoments(*(np.bincount(groups.ravel(), values.ravel(), group_count) for values in moments))
