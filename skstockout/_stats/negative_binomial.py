"""The negative binomial distribution, parametrised by mean and size. Counts need not be integers."""

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

# Below these survival probabilities the exact formulas lose precision, and the tail is taken as geometric.
_MIN_SURVIVAL_FOR_MEAN, _MIN_SURVIVAL_FOR_QUANTILE = 1e-200, 1e-12


def compute_log_zero_probability(mean: NDArray | float, size: NDArray | float) -> NDArray:
    """Return log P(D = 0)."""
    return -np.multiply(size, np.log1p(np.divide(mean, size)))


def compute_log_pmf(counts: NDArray, mean: NDArray | float, size: NDArray | float) -> NDArray:
    """Return log P(D = counts)."""
    log_binomial = -special.betaln(size, counts + 1) - np.log(size + counts)
    log_powers = compute_log_zero_probability(mean, size) + special.xlogy(counts, mean / (mean + size))
    return log_binomial + log_powers


def compute_tail_mean(lower_bound: NDArray, mean: NDArray, size: NDArray) -> NDArray:
    """Return E[D | D >= lower_bound]."""
    survival = _compute_survival_probability(lower_bound, mean, size)
    # d P(d) equals the mean times P(d - 1) under size + 1.
    partial_mean = mean * special.betainc(np.maximum(lower_bound - 1, 1e-12), size + 1, mean / (mean + size))
    exact = partial_mean / np.maximum(survival, _MIN_SURVIVAL_FOR_MEAN)
    ratio = _compute_tail_ratio(lower_bound, mean, size)
    geometric = lower_bound + ratio / (1 - ratio)
    return np.maximum(np.where(survival > _MIN_SURVIVAL_FOR_MEAN, exact, geometric), lower_bound)


def compute_tail_squared_error(lower_bound: NDArray, mean: NDArray, size: NDArray) -> NDArray:
    """Return E[(D - mean)^2 | D >= lower_bound]."""
    excess = compute_tail_mean(lower_bound, mean, size) - mean
    return mean + mean**2 / size + excess * (lower_bound - mean + mean / size)


def compute_tail_quantile(
    probability: NDArray | float, lower_bound: NDArray, mean: NDArray, size: NDArray
) -> NDArray:
    """Return the quantile of D given D >= lower_bound."""
    survival = _compute_survival_probability(lower_bound, mean, size)
    log_ratio = np.log(_compute_tail_ratio(lower_bound, mean, size))
    counts = lower_bound + np.floor(np.log1p(-probability) / log_ratio)
    # The quantile function is slow, and the quantile is often 0.
    is_zero = (lower_bound == 0) & (probability <= np.exp(compute_log_zero_probability(mean, size)))
    counts[is_zero] = 0
    is_exact = (survival > _MIN_SURVIVAL_FOR_QUANTILE) & ~is_zero
    arguments = survival * (1 - probability), size, size / (mean + size)
    counts[is_exact] = stats.nbinom.isf(*(values[is_exact] for values in arguments))
    return np.maximum(counts, lower_bound)


def _compute_survival_probability(lower_bound: NDArray, mean: NDArray, size: NDArray) -> NDArray:
    """Return P(D >= lower_bound)."""
    survival = np.ones(len(lower_bound))
    return special.betainc(lower_bound, size, mean / (mean + size), out=survival, where=lower_bound > 0)


def _compute_tail_ratio(lower_bound: NDArray, mean: NDArray, size: NDArray) -> NDArray:
    """Return P(lower_bound + 1) / P(lower_bound)."""
    return np.clip(mean / (mean + size) * (lower_bound + size) / (lower_bound + 1), 1e-300, 1 - 1e-9)
