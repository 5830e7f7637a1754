import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from skstockout._stats.negative_binomial import compute_tail_mean, compute_tail_quantile
from skstockout._stats.smoothing import compute_decayed_sums, compute_final_sums


@pytest.mark.parametrize("period_count", [1, 31, 32, 33, 250])
@pytest.mark.parametrize("lag", [1, 7])
@pytest.mark.parametrize("after", [True, False])
def test_decayed_sums_match_dense_weight_matrix(period_count, lag, after):
    values = np.random.default_rng(0).random((2, 3, period_count))
    sums = compute_decayed_sums(list(values), 9.5, after=after, lag=lag)
    assert_allclose(sums, reference.compute_decayed_sums(values, 9.5, lag, after), rtol=1e-5)


@pytest.mark.parametrize("stop", [0, 3, 7, 40, 249])
@pytest.mark.parametrize("lag", [1, 7])
def test_decayed_sums_resume_from_the_final_sums(stop, lag):
    values = np.random.default_rng(0).random((2, 3, 260))
    initial = compute_final_sums(values, 9.5, 10, lag=lag)
    initial = compute_final_sums(values[..., 10:], 9.5, stop, lag=lag, initial=initial)
    sums = compute_decayed_sums(values[..., 10 + stop :], 9.5, after=False, lag=lag, initial=initial)
    assert_allclose(
        sums, reference.compute_decayed_sums(values, 9.5, lag, False)[..., 10 + stop :], rtol=1e-5
    )


@pytest.mark.parametrize("lower_bound", [0, 1, 4, 30, 400, 5000])
@pytest.mark.parametrize(("mean", "size"), [(0.3, 0.5), (5, 3), (20, 1000)])
def test_tail_mean_and_quantile_match_direct_summation(lower_bound, mean, size):
    counts = np.arange(lower_bound, lower_bound + 2000)
    probabilities = special.softmax(stats.nbinom.logpmf(counts, size, size / (size + mean)))
    arguments = np.array([[lower_bound], [mean], [size]], float)
    assert compute_tail_mean(*arguments)[0] == pytest.approx(probabilities @ counts, abs=1e-3)
    assert compute_tail_quantile(0.95, *arguments)[0] == counts[np.searchsorted(probabilities.cumsum(), 0.95)]


@pytest.mark.parametrize("quantile_level", [0.001, 0.05, 0.5, 0.95, 0.9999, 1 - 2**-41])
def test_tail_quantile_matches_scipy(quantile_level):
    mean, size = np.random.default_rng(0).lognormal([[2], [1]], 2.5, (2, 2000))
    expected = stats.nbinom.isf(1 - quantile_level, size, size / (size + mean))
    assert_array_equal(compute_tail_quantile(quantile_level, np.zeros(2000), mean, size), expected)
