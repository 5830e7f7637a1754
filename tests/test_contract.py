"""Invariants of every estimator and every table format."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from simulate import (
    STRATEGIES,
    make_drifting_sales,
    override_config,
    sample_stockouts,
    to_long_table,
    to_wide_array,
)
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from sklearn_checks import NAME_AND_OUTPUT_CHECKS

from skstockout import HMMStockoutDetector, StockoutCorrector, StockoutImputer

ESTIMATORS = [
    StockoutCorrector(),
    HMMStockoutDetector(),
    HMMStockoutDetector(decoder="viterbi"),
    *map(StockoutImputer, STRATEGIES),
]
parametrize_estimators = pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
EXPECTED_FAILED_CHECKS = dict.fromkeys(
    ["check_methods_subset_invariance", "check_methods_sample_order_invariance"], "Rows are a time series."
)
IS_STOCKOUT = sample_stockouts((120, 12), onset=0.03)
SALES = make_drifting_sales(np.geomspace(0.5, 40, 12), 120).mask(IS_STOCKOUT, 0)


def make_estimator(strategy=None, **parameters):
    if strategy == "corrector":
        return StockoutCorrector(**parameters)
    return make_pipeline(
        HMMStockoutDetector(**parameters), StockoutImputer(strategy or "model", **parameters)
    )


@estimator_checks.parametrize_with_checks(
    ESTIMATORS, expected_failed_checks=lambda _: EXPECTED_FAILED_CHECKS, xfail_strict=False
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@parametrize_estimators
@pytest.mark.parametrize("check", NAME_AND_OUTPUT_CHECKS)
def test_feature_name_and_output_checks(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, estimator)


@parametrize_estimators
@pytest.mark.parametrize("table", [SALES, SALES.to_numpy()], ids=["dated", "array"])
def test_fit_then_transform_equals_fit_transform_after_pickling(estimator, table):
    fitted = pickle.loads(pickle.dumps(clone(estimator).fit(table, stockout=IS_STOCKOUT[::-1])))
    expected = clone(estimator).fit_transform(table, stockout=IS_STOCKOUT[::-1])
    assert_array_equal(fitted.transform(table, stockout=IS_STOCKOUT[::-1]), expected)


@pytest.mark.parametrize("strategy", [*STRATEGIES, "corrector"])
def test_demand_is_invariant_to_table_format(strategy):
    expected = make_estimator(strategy).fit_transform(SALES)
    assert (expected > SALES).sum().sum() > 50
    shuffled = to_long_table(SALES).sample(frac=1, random_state=0)
    assert_array_equal(
        to_wide_array(make_estimator(strategy).fit_transform(shuffled).sort_index().y, SALES), expected
    )
    assert_array_equal(
        to_wide_array(
            make_estimator(strategy).fit_transform(pl.from_pandas(to_long_table(SALES)))["y"], SALES
        ),
        expected,
    )
    assert_allclose(
        make_estimator(strategy, season_length=7).fit_transform(SALES.to_numpy()), expected, rtol=1e-3
    )
    assert_allclose(
        make_estimator(strategy).fit_transform(SALES.iloc[::-1, ::-1]).iloc[::-1, ::-1], expected, rtol=1e-3
    )


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("id_col", ["unique_id", ["shelf", "unique_id"]])
def test_fit_and_later_batch_are_invariant_to_series_order(strategy, id_col):
    table = to_long_table(SALES.mask(IS_STOCKOUT) * 0.37, shelf=np.arange(12) % 11)
    is_training = table.ds < SALES.index[-20]
    original_order, reversed_order = (
        StockoutImputer(strategy, id_col=id_col).fit(rows)
        for rows in (table[is_training], table[is_training][::-1])
    )
    assert original_order.series_.index.is_monotonic_increasing
    assert_frame_equal(reversed_order.series_, original_order.series_, check_exact=True)
    assert_frame_equal(
        reversed_order.transform(table[~is_training]),
        original_order.transform(table[~is_training]),
        check_exact=True,
    )


def test_inferred_season_length_is_invariant_to_series_order():
    # All series have the same number of zeros and the same maximum. In half, the zeros have period 7.
    rng, is_seventh_period = np.random.default_rng(0), np.arange(70) % 7 == 6
    sales = np.column_stack(
        [rng.permutation(is_seventh_period) if i < 200 else is_seventh_period for i in range(400)]
    )
    table = to_long_table(pd.DataFrame(np.where(sales, 0.0, 5)).rename_axis("ds"))
    original_order, reversed_order = (
        StockoutImputer("mean").fit(rows).series_ for rows in (table, table[::-1])
    )
    assert_frame_equal(reversed_order, original_order)


def test_peak_memory_does_not_scale_with_season_length():
    sales = pd.Series(np.arange(30_240) % 3, pd.date_range("2024-01-01", periods=30_240, freq="min"))
    peaks = []
    for season_length in 7, 10_080:
        tracemalloc.start()
        StockoutImputer("mean", season_length=season_length).fit(sales)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 2 * peaks[0]


@pytest.mark.parametrize("strategy", ["model", "median", "exponential", "corrector"])
def test_results_are_invariant_to_n_jobs_and_block_size(strategy, monkeypatch):
    table = to_long_table(SALES, store=np.arange(12) % 2, product=np.arange(12) // 3, promo=IS_STOCKOUT[::-1])
    columns = {"store_col": "store", "group_cols": ["product"], "covariates": ["promo"]}
    single_block_result = make_estimator(strategy, **columns).fit_transform(table).y
    override_config(monkeypatch, block_cell_count=300)
    multi_block_result = make_estimator(strategy, **columns).fit_transform(table).y
    assert_allclose(multi_block_result, single_block_result, rtol=1e-3)
    assert_array_equal(
        make_estimator(strategy, **columns, n_jobs=2).fit_transform(table).y, multi_block_result
    )


def test_transmat_is_invariant_to_order_of_series_with_equal_zero_masks(monkeypatch):
    override_config(monkeypatch, "detection", sample_cell_count=3 * len(SALES))
    paired_sales = pd.concat([SALES, (SALES + 20 * (SALES > 0)).add_suffix(" more")], axis=1)
    original_order, reversed_order = (
        HMMStockoutDetector().fit(table).hmm_.transmat_
        for table in (paired_sales, paired_sales.iloc[:, ::-1])
    )
    assert_allclose(original_order, reversed_order, rtol=1e-4)


@pytest.mark.parametrize("factor", [1000, 0.001, 1 / 6, 0.37, np.geomspace(0.01, 500, 12)])
def test_demand_is_scale_equivariant(factor):
    assert_allclose(
        make_estimator().fit_transform(SALES * factor),
        make_estimator().fit_transform(SALES) * factor,
        rtol=1e-3,
    )


def test_stockout_metadata_is_routed_through_pipeline():
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_estimator().fit_transform(SALES, stockout=IS_STOCKOUT)
    assert_array_equal(
        routed,
        to_wide_array(make_estimator().fit_transform(to_long_table(SALES, stockout=IS_STOCKOUT)).y, SALES),
    )


@parametrize_estimators
def test_pickle_size_does_not_scale_with_cell_count(estimator):
    small_size, large_size = (
        len(pickle.dumps(clone(estimator).fit(make_drifting_sales(np.full(200, 3), n)))) for n in (100, 350)
    )
    assert large_size - small_size < 20_000  # a byte for each added cell would be 50,000


sales_arrays = arrays(
    float,
    array_shapes(min_dims=2, max_dims=2, max_side=25),
    elements=st.sampled_from([0, 0, 1, 3, 0.4, 50, 1e6, -2, np.nan]),
)


@pytest.mark.parametrize("strategy", STRATEGIES)
@given(sales_arrays, st.data(), st.sampled_from(["both", "past"]))
def test_imputer_increases_only_flagged_values(strategy, sales, data, direction):
    lost_share = data.draw(
        arrays(float, sales.shape, elements=st.sampled_from([0, 0, 1, 0.3]), fill=st.just(0))
    )
    original = sales.copy(), lost_share.copy()
    demand = StockoutImputer(strategy, direction=direction).fit_transform(sales, stockout=lost_share)
    is_launched, is_flagged = (
        np.logical_or.accumulate(sales > 0),
        np.isnan(sales) | ((lost_share > 0) & (sales >= 0)),
    )
    assert np.isfinite(demand[is_launched]).all()
    assert not (demand < sales).any()
    assert_array_equal(demand[~(is_flagged & is_launched)], sales[~(is_flagged & is_launched)])
    assert_array_equal((sales, lost_share), original)


@given(sales_arrays, st.sampled_from(["both", "past"]))
def test_corrector_changes_only_zeros_and_missing_values(sales, direction):
    corrector = StockoutCorrector(direction=direction).fit(sales)
    demand, bounds, samples = (
        corrector.transform(sales),
        corrector.predict_interval(sales),
        corrector.sample(sales, 2, 0),
    )
    is_fixed = ((sales != 0) & ~np.isnan(sales)) | ~np.logical_or.accumulate(sales > 0)
    for values in demand, *bounds, *samples:
        assert not (values < sales).any()
        assert_array_equal(values[is_fixed], sales[is_fixed])
        assert_array_equal(np.isfinite(values), np.isfinite(demand))


@given(sales_arrays, st.sampled_from(["both", "past"]))
def test_detector_masks_only_zeros_after_launch(sales, direction):
    original, detector = sales.copy(), HMMStockoutDetector(direction=direction).fit(sales)
    probability, flags = detector.predict_proba(sales), detector.predict(sales)
    assert ((probability >= 0) & (probability <= 1)).all()
    assert not probability[(sales != 0) | ~np.logical_or.accumulate(sales > 0)].any()
    assert_array_equal(flags, probability > 0.5)
    assert_array_equal(detector.transform(sales), np.where(flags, np.nan, sales))
    assert_array_equal(sales, original)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (HMMStockoutDetector(threshold=2), "threshold must be a number from 0 to 1; got 2"),
        (HMMStockoutDetector(decoder="map"), "one of 'posterior', 'viterbi'"),
        (HMMStockoutDetector(decoder="viterbi", direction="past"), "Viterbi looks ahead"),
        (HMMStockoutDetector(max_stockout_length=0), "max_stockout_length must be"),
        (HMMStockoutDetector(season_length="weekly"), "season_length must be"),
        (HMMStockoutDetector(season_length=[7, 0]), "season_length must be"),
        (HMMStockoutDetector(direction="future"), "one of 'both', 'past'"),
        (StockoutCorrector(max_stockout_length=0), "max_stockout_length must be"),
        (StockoutCorrector(indicator_col=1), "indicator_col must be"),
        (StockoutImputer("linear"), "one of 'model', 'mean'"),
        (StockoutImputer(window=2.5), "window must be"),
        (StockoutImputer(alpha=-1), "alpha must be"),
        (StockoutImputer(n_jobs=0), "n_jobs must be"),
        (StockoutImputer(only_increase="no"), "only_increase must be"),
        (StockoutImputer("weighted_mean", weights=[2, -1]), "weights must be"),
        (StockoutImputer("weighted_mean", weights=[2, 1], window=3), "2, the number of weights"),
    ],
)
def test_invalid_parameter_error_lists_allowed_values(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(SALES)


@pytest.mark.parametrize("verbose", [True, False])
def test_verbose_shows_progress(verbose, capsys):
    StockoutImputer(verbose=verbose).fit(pd.Series([1, 2, 3]))
    assert ("100%" in capsys.readouterr().err) == verbose


@parametrize_estimators
def test_failed_refit_keeps_the_previous_fit(estimator, monkeypatch):
    def raise_memory_error(*arguments, **options):
        raise MemoryError

    fitted = clone(estimator).fit(SALES)
    expected = fitted.transform(SALES)
    monkeypatch.setattr("skstockout._estimator.fit_model", raise_memory_error)
    with pytest.raises(MemoryError):
        fitted.fit(SALES.iloc[:, :3].add_prefix("other "))
    assert_frame_equal(fitted.transform(SALES), expected)


@pytest.mark.parametrize(
    "estimator", [HMMStockoutDetector(), *map(StockoutImputer, ["model", "window_mean"])], ids=repr
)
@pytest.mark.parametrize(
    ("name", "value"), [("window", 10**9), ("season_length", 10**8), ("season_length", [7, 10**8])]
)
def test_length_parameter_above_limit_is_rejected(estimator, name, value):
    with pytest.raises(
        ValueError, match=f"{name} must be at most 10,000 for a table of 120 periods; got .*10000"
    ):
        clone(estimator).set_params(**{name: value}).fit(SALES)


def test_season_length_accepts_an_array():
    actual, expected = (
        make_estimator(season_length=lengths).fit_transform(SALES) for lengths in (np.array([7, 14]), [7, 14])
    )
    assert_frame_equal(actual, expected)


def test_detector_stockout_argument_propagates_to_imputer():
    actual = make_estimator().fit_transform(SALES, hmmstockoutdetector__stockout=IS_STOCKOUT)
    expected = make_estimator().fit_transform(
        SALES, hmmstockoutdetector__stockout=IS_STOCKOUT, stockoutimputer__stockout=IS_STOCKOUT
    )
    assert (actual - SALES).to_numpy().sum() > 100
    assert_allclose(actual, expected, rtol=0.02)


@pytest.mark.parametrize("direction", ["both", "past"])
def test_blocks_cropped_to_lifetimes_match_single_block(direction, monkeypatch):
    table = to_long_table(SALES, store=np.arange(12) % 2)
    offsets = table.unique_id.str[1:].astype(int) * 5 % 12 // 2 * 98
    table = table.assign(ds=table.ds + pd.to_timedelta(offsets, "D"))
    estimator = make_estimator(store_col="store", direction=direction)
    expected, series = estimator.fit_transform(table).y, estimator[0].series_
    override_config(monkeypatch, max_padding=0)
    actual = estimator.fit_transform(table).y
    assert len(estimator[0]._infer(table, None)[1].blocks.items) == 6
    assert (actual - table.y).sum() == pytest.approx((expected - table.y).sum(), rel=0.03)
    assert_array_equal(estimator.transform(table).y, actual)
    assert_frame_equal(
        estimator[0].series_[["first_sale", "mean"]], series[["first_sale", "mean"]], rtol=0.05
    )
