"""Maximum-likelihood fit of the zero-inflated negative binomial to many series at once."""

import numpy as np
from numpy.typing import NDArray
from scipy import special
from scipy.optimize import elementwise

from .negative_binomial import compute_log_pmf, compute_log_zero_probability

MAX_SIZE = 1e8  # numerically a Poisson distribution
# The likelihood is flat at both ends of the range, so a coarse grid provides the bracket of its maximum.
LOG_SIZE_GRID = np.linspace(np.log(1e-3), np.log(MAX_SIZE), 12)
# A finite size must improve on Poisson's log-likelihood by this much, which exceeds the rounding error.
POISSON_MARGIN = 1e-3


def fit_zero_inflated(counts: NDArray) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """Return the mean, size, excess share and log-likelihood of each row, ignoring NaN.

    Each row must have a positive count. The size maximises the profile likelihood.
    """
    zero_count, positive_count = (counts == 0).sum(axis=1), (counts > 0).sum(axis=1)
    total = np.nansum(counts, axis=1)
    sample_mean, positive_mean = total / (zero_count + positive_count), total / positive_count
    # A series has few distinct counts, and the likelihood needs only those and their frequencies.
    ordered = np.sort(np.fmax(counts, 0), axis=1)
    run_ends = np.flatnonzero(np.diff(ordered, axis=1, append=np.inf))
    is_positive = ordered.take(run_ends) > 0
    frequencies, run_ends = np.diff(run_ends, prepend=-1)[is_positive], run_ends[is_positive]
    values, value_rows = ordered.take(run_ends), run_ends // counts.shape[1]

    def compute_loss(log_size: NDArray, rows: NDArray) -> NDArray:
        """Return the negative profile log-likelihood of ``rows``, which are in ascending order."""
        size = np.exp(log_size)
        mean = _solve_mean(size, sample_mean[rows], positive_mean[rows])
        is_selected = np.isin(value_rows, rows)
        index = np.searchsorted(rows, value_rows[is_selected])
        log_pmf = frequencies[is_selected] * compute_log_pmf(values[is_selected], mean[index], size[index])
        regular_share = sample_mean[rows] / mean
        zero_probability = (
            1 - regular_share + regular_share * np.exp(compute_log_zero_probability(mean, size))
        )
        return -(
            np.bincount(index, log_pmf, len(rows))
            + positive_count[rows] * np.log(regular_share)
            + special.xlogy(zero_count[rows], zero_probability)
        )

    rows = np.arange(len(counts))
    grid_loss = np.array([compute_loss(np.full(len(rows), point), rows) for point in LOG_SIZE_GRID])
    best = grid_loss.argmin(axis=0)
    log_size = LOG_SIZE_GRID[best]
    interior = rows[(best > 0) & (best < len(LOG_SIZE_GRID) - 1)]
    bracket = [LOG_SIZE_GRID[best[interior] + offset] for offset in (-1, 0, 1)]
    tolerances = {"xatol": 1e-5, "fatol": 1e-8}
    log_size[interior] = elementwise.find_minimum(
        compute_loss, bracket, args=(interior,), tolerances=tolerances
    ).x
    is_poisson = compute_loss(log_size, rows) > grid_loss[-1] - POISSON_MARGIN
    log_size[is_poisson] = LOG_SIZE_GRID[-1]
    mean = _solve_mean(np.exp(log_size), sample_mean, positive_mean)
    size = np.where(is_poisson, np.inf, np.exp(log_size))
    return mean, size, 1 - sample_mean / mean, -compute_loss(log_size, rows)


def _solve_mean(size: NDArray, sample_mean: NDArray, positive_mean: NDArray) -> NDArray:
    """Solve mean = positive_mean * P(count > 0) for the mean, which ``sample_mean`` bounds from below."""

    def compute_residual(mean: NDArray, size: NDArray, positive_mean: NDArray) -> NDArray:
        return mean + positive_mean * np.expm1(compute_log_zero_probability(mean, size))

    root = elementwise.find_root(compute_residual, (sample_mean, positive_mean), args=(size, positive_mean))
    # Without a root in the bracket, the excess share would be negative, so the constrained optimum is 0.
    return np.where(root.success, root.x, sample_mean)
