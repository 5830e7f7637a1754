from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import optimize, stats

from skstockout import excess_zeros

DATA_DIRECTORY = Path(__file__).parent / "data"


def sample_counts(mean, size, excess, period_count=300, seed=0):
    rng = np.random.default_rng(seed)
    counts = rng.negative_binomial(size, size / (size + mean), period_count) * (
        rng.random(period_count) >= excess
    )
    return np.r_[max(counts[0], 1), counts[1:]].astype(float)


def fit_series(sales, **options):
    return excess_zeros(sales, **options).iloc[0]


def compute_log_likelihood(counts, mean, size, excess):
    regular = stats.poisson(mean) if np.isinf(size) else stats.nbinom(size, size / (size + mean))
    return np.log((1 - excess) * regular.pmf(counts) + excess * (counts == 0) + 1e-300).sum()


# The fits of R's pscl::zeroinfl. The first likelihood is nearly flat in the size.
@pytest.mark.parametrize(
    ("name", "expected", "size_tolerance"),
    [
        ("poisson_90_days", (2.61297, 36.7, 0.16655, -169.015), 0.01),
        ("zinb_400_days", (5.62506, 2.31143, 0.20667, -1020.184), 1e-4),
    ],
)
def test_fit_matches_r_zeroinfl(name, expected, size_tolerance):
    mean, size, excess, likelihood = fit_series(pd.read_csv(DATA_DIRECTORY / f"{name}.csv").sales)
    assert (mean, excess) == pytest.approx((expected[0], expected[2]), abs=1e-4)
    assert size == pytest.approx(expected[1], rel=size_tolerance)
    assert likelihood == pytest.approx(expected[3], abs=1e-3)


@pytest.mark.parametrize("excess", [0, 0.3])
@pytest.mark.parametrize(("mean", "size"), [(0.2, 1), (1, 0.3), (3, 1000), (20, 2), (5000, 30)])
def test_general_optimizer_finds_no_higher_likelihood(mean, size, excess):
    counts = sample_counts(mean, size, excess)
    result = fit_series(counts)
    assert result.log_likelihood == pytest.approx(compute_log_likelihood(counts, *result.iloc[:3]), abs=1e-3)
    best = optimize.minimize(
        lambda p: -compute_log_likelihood(counts, *np.exp(p[:2]), p[2]),
        [np.log(mean), np.log(size), excess],
        bounds=[(-8, 12), (-6, 12), (0, 0.99)],
    )
    assert result.log_likelihood > -best.fun - 2e-3


def test_underdispersed_sales_are_poisson_with_no_excess():
    assert fit_series([3, 4, 5, 4, 4]).iloc[:3].tolist() == [4, np.inf, 0]
    assert fit_series([1, 0, 0, 1] * 50).iloc[:3].tolist() == [0.5, np.inf, 0]
    assert fit_series([7]).iloc[:3].tolist() == [7, np.inf, 0]


def test_series_without_sales_are_nan_and_do_not_affect_others():
    counts = sample_counts(4, 3, 0.2)
    result = excess_zeros(pd.DataFrame({"zeros": 0, "sold": counts, "missing": np.nan}))
    assert result.loc[["zeros", "missing"]].isna().all(axis=None)
    np.testing.assert_allclose(result.loc["sold"], fit_series(counts))
    assert fit_series([0, 0, 0]).isna().all()


def test_empty_table_raises():
    with pytest.raises(ValueError, match="no rows"):
        excess_zeros([])


def test_missing_values_returns_and_closures_are_excluded():
    counts = sample_counts(4, 3, 0.2)
    np.testing.assert_allclose(fit_series(np.r_[np.nan, counts, -2, np.nan]), fit_series(counts))
    table = pd.DataFrame(
        {"ds": range(350), "y": np.r_[counts, np.zeros(50)], "closed": np.arange(350) >= 300}
    )
    np.testing.assert_allclose(fit_series(table, closed_col="closed"), fit_series(counts))


def test_all_table_formats_give_the_same_fits():
    wide = pd.DataFrame(
        {"a": sample_counts(2, 3, 0.1), "b": sample_counts(30, 5, 0.4)}, pd.date_range("2024", periods=300)
    )
    long = wide.melt(ignore_index=False, var_name="item", value_name="sold").reset_index(names="day")
    expected = [fit_series(wide.a), fit_series(wide.b)]
    np.testing.assert_allclose(excess_zeros(wide.to_numpy()), expected, rtol=1e-4)
    for table in (long.sample(frac=1, random_state=0), pl.from_pandas(long)):
        result = excess_zeros(table, id_col="item", time_col="day", target_col="sold")
        np.testing.assert_allclose(result.loc[["a", "b"]], expected, rtol=1e-4)


def test_leading_zeros_are_dropped_when_improbable():
    counts = sample_counts(4, 3, 0.2)
    late, early = np.r_[np.zeros(100), counts], np.r_[0, counts]
    np.testing.assert_allclose(fit_series(late), fit_series(counts))
    np.testing.assert_allclose(fit_series(early, leading_zeros="drop"), fit_series(counts))
    assert fit_series(early).excess_share > fit_series(counts).excess_share + 1e-3
    assert fit_series(late, leading_zeros="keep").excess_share > 0.35


def test_fractional_sales_and_packs_are_counted_in_their_unit():
    counts = sample_counts(4, 3, 0.2)
    np.testing.assert_allclose(fit_series(counts / 10), fit_series(counts) * [0.1, 1, 1, 1])
    np.testing.assert_allclose(fit_series(counts * 6, unit=6), fit_series(counts) * [6, 1, 1, 1])
    np.testing.assert_allclose(fit_series([0.2, 3.1, 0, 4], unit=1), fit_series([1, 3, 0, 4]))


@pytest.mark.parametrize(("name", "value"), [("leading_zeros", True), ("unit", 0)])
def test_invalid_parameter_raises_with_its_name(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        excess_zeros([1, 2], **{name: value})
