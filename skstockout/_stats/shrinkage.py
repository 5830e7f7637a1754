"""Gamma-Poisson posterior means, with prior strengths chosen by empirical Bayes.

Sufficient statistics are a pair (observed, expected) that sums like Poisson counts. Under a gamma prior with
mean 1 and shape ``prior_strength``, the posterior mean of their ratio is
(observed + prior_strength) / (expected + prior_strength).
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .sums import EPSILON, sum_by_series

type Statistics = Sequence[NDArray] | NDArray


def compute_shrunk_ratio(statistics: Statistics, prior_strength: NDArray | float) -> NDArray:
    """Return the ratio of observed to expected, shrunk towards 1."""
    ratio = statistics[0] + prior_strength
    ratio /= statistics[1] + prior_strength
    return ratio


def compute_prediction_errors(
    neighbours: Statistics, own: Statistics, candidates: Sequence[float]
) -> tuple[NDArray, NDArray]:
    """Return the leave-one-out squared error of each series under each candidate prior strength.

    The second result is the mean expected count of each series' neighbours.
    """
    counts = np.vecdot(neighbours[1], own[1]) / (sum_by_series(own[1]) + EPSILON) + EPSILON
    # The ratio is 1 + surplus / (expected + strength). It is evaluated once, at a strength equal to the mean
    # expected count, and scaled to each candidate as if all cells had that count.
    shift = neighbours[0] - neighbours[1]
    shift /= neighbours[1] + counts[:, None]
    squares, products = np.vecdot(shift * own[1], shift), np.vecdot(own[0] - own[1], shift)
    scale = 2 * counts[:, None].astype(float) / (counts[:, None] + np.array(candidates))
    return scale * (scale * squares[:, None] - 2 * products[:, None]), counts


def select_prior_strengths(
    errors: NDArray, neighbour_counts: NDArray, candidates: Sequence[float], temperature: float
) -> NDArray:
    """Return a column of posterior mean strengths, under a prior on the candidates learned from all series.

    The arguments come from ``compute_prediction_errors``. The last row, for new series, is the prior mean.
    """
    errors = errors.T.copy()  # series on the last axis, as NumPy is slow along short rows
    likelihood = np.exp((errors.min(axis=0) - errors) / (2 * temperature))
    prior = np.ones(len(errors))
    for _ in range(20):
        prior = prior * (likelihood @ (1 / (prior @ likelihood))) + 0.1
    likelihood = np.column_stack([likelihood, np.ones_like(prior)])
    # Strengths span orders of magnitude, so the shrinkage weights are averaged instead.
    counts = np.append(neighbour_counts, np.median(neighbour_counts)).astype(float) + 1e-3
    weights = counts / (counts + np.array(candidates)[:, None])
    mean_weight = prior @ (likelihood * weights) / (prior @ likelihood)
    return (counts * (1 / mean_weight - 1)).astype(np.float32)[:, None]


def compute_split_half_ratio(observed: NDArray, expected: NDArray, strength_multiplier: float) -> NDArray:
    """Return ratios of shape (slots, series), shrunk by how well two halves of the data agree on them.

    The statistics have shape (2, slots, series). The covariance of the halves estimates the prior variance,
    and their difference the sampling variance.
    """
    first, second = (observed - expected) / (expected + EPSILON)
    weight = expected[0] * expected[1] / (expected[0] + expected[1] + EPSILON)
    covariance, total_weight = (weight * first * second).sum(axis=0), weight.sum(axis=0) + EPSILON
    pooled_variance = np.maximum(covariance.sum() / total_weight.sum(), 0)
    # A series' own estimate of the prior variance improves with the number of slots.
    own_share = 1 - len(weight) ** -0.5
    variance = pooled_variance * (1 - own_share) + own_share * np.maximum(covariance / total_weight, 0)
    noise = (weight * (first - second) ** 2).sum() / max(np.count_nonzero(weight > EPSILON), 1)
    prior_strength = strength_multiplier * max(noise, 1e-3) / (variance + EPSILON)
    return compute_shrunk_ratio((observed.sum(axis=0), expected.sum(axis=0)), prior_strength)
