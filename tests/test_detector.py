from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from simulate import (
    make_drifting_sales,
    make_poisson_sales,
    make_wide_table,
    override_config,
    sample_counts,
    sample_stockouts,
    to_long_table,
)
from sklearn.exceptions import ConvergenceWarning

from skstockout import HMMStockoutDetector, ZeroNegBinHMM

MEANS = [0.2, 0.5, 1, 3, 10, 50]


def find_flagged_indices(sales, **parameters):
    return np.flatnonzero(HMMStockoutDetector(**parameters).fit(sales).predict(sales).T).tolist()


@pytest.mark.parametrize("decoder", ["posterior", "viterbi"])
def test_stockouts_are_distinguished_from_sampling_zeros(decoder):
    sales = pd.read_csv(Path(__file__).parent / "data" / "poisson_90_days.csv", index_col="day").sales
    assert find_flagged_indices(sales, decoder=decoder) == [*range(29, 36), *range(70, 80)]


def test_flag_count_decreases_with_threshold():
    sales = make_poisson_sales(2, 200)
    sales.iloc[100:104] = 0
    assert (
        len(find_flagged_indices(sales, threshold=0.01))
        > len(find_flagged_indices(sales, threshold=0.3))
        > len(find_flagged_indices(sales, threshold=1))
    )


def test_hmm_attribute_recovers_transition_rates_and_predicts_states():
    sales = make_drifting_sales(np.full(60, 10))
    hmm = HMMStockoutDetector().fit(sales.mask(sample_stockouts(sales.shape), 0)).hmm_
    assert isinstance(hmm, ZeroNegBinHMM)
    assert_allclose([1 - hmm.transmat_[0, 0], hmm.transmat_[1, 0]], [0.015, 0.2], rtol=0.2)
    assert (hmm.predict(np.array([[9, 12, 0, 0, 0, 8]]).T) > 0).tolist() == [0, 0, 1, 1, 1, 0]


def test_fit_emits_convergence_warning(monkeypatch):
    override_config(monkeypatch, "detection", tolerance=0)
    with pytest.warns(ConvergenceWarning) as warning_records:
        HMMStockoutDetector().fit(make_poisson_sales(1, 50))
    assert len(warning_records) == 1


@pytest.mark.parametrize(("level", "length"), [(10, 2), (2, 10), (1.5, 60), (3, 91)])
def test_ongoing_stockout_is_flagged(level, length):
    sales = make_poisson_sales(level, 400)
    sales.iloc[-length:] = 0
    assert set(range(400 - length, 400)) <= set(find_flagged_indices(sales))


def test_zero_run_in_constant_sales_is_flagged():
    assert find_flagged_indices(pd.Series([5] * 40 + [0] * 4 + [5] * 40)) == [40, 41, 42, 43]


def test_intermittent_bulk_sales_have_few_false_positives():
    rng = np.random.default_rng(0)
    intermittent_sales = (rng.random((700, 10)) < 0.02) * rng.integers(1, 30, (700, 10))
    assert len(find_flagged_indices(make_wide_table(intermittent_sales))) < 10


def test_declining_demand_is_not_flagged():
    assert find_flagged_indices(make_wide_table(sample_counts(np.geomspace(10, 0.05, 365))[:, None])) == []


def test_recorded_and_unrecorded_stockouts_are_flagged():
    sales, record = make_poisson_sales(10, 100), np.zeros((100, 1))
    sales.iloc[20:24] = sales.iloc[60:64] = 0
    record[20:24], record[40] = 1, 0.3
    detector = HMMStockoutDetector().fit(sales, stockout=record)
    assert (detector.predict_proba(sales, stockout=record)[record > 0] == 1).all()
    assert np.flatnonzero(detector.transform(sales, stockout=record).isna()).tolist() == [
        *range(20, 24),
        *range(60, 64),
    ]
    table = to_long_table(sales, stockout=np.reshape(record, sales.shape))
    assert np.flatnonzero(HMMStockoutDetector().fit_transform(table).y.isna()).tolist() == [60, 61, 62, 63]


def test_complete_stock_record_has_few_false_positives():
    sales = make_drifting_sales(np.full(300, 0.7))
    is_stockout = sample_stockouts(sales.shape)
    assert (
        HMMStockoutDetector()
        .fit_transform(to_long_table(sales.mask(is_stockout, 0), stockout=is_stockout))
        .y.isna()
        .sum()
        < 0.2 * sales.shape[1]
    )


def compute_probability_ratio(sales, is_stockout, condition):
    """Return the ratio of isolated zeros' mean stockout probability inside and outside ``condition``."""
    sales = sales.mask(is_stockout, 0)
    probability = HMMStockoutDetector().fit(sales).predict_proba(sales)
    is_isolated_zero = ((sales == 0) & (sales.shift() > 0) & (sales.shift(-1) > 0)).to_numpy()
    return (
        probability[is_isolated_zero & condition].mean() / probability[is_isolated_zero & ~condition].mean()
    )


@pytest.mark.parametrize("effect", ["spike", "date", "series"])
def test_onset_effect_is_learned_only_when_present(effect):
    sales = make_poisson_sales(3, 365, 200)
    condition = {
        "spike": (sales.shift() >= 6).to_numpy(),
        "date": np.broadcast_to(np.random.default_rng(1).random((365, 1)) < 0.08, sales.shape),
        "series": np.broadcast_to(np.arange(200) < 30, sales.shape),
    }[effect]
    assert (
        compute_probability_ratio(
            sales,
            sample_stockouts(sales.shape, onset=np.where(condition, 0.1, 0.008), recovery=0.3),
            condition,
        )
        > 2
    )
    assert compute_probability_ratio(
        sales, sample_stockouts(sales.shape, recovery=0.3), condition
    ) == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("seed", range(3))
def test_series_are_independent_after_fit_without_stockouts(seed):
    sales = make_poisson_sales([30, 30, 30, 30, 30, 4], 134, 6, seed)
    sales.iloc[125, 5] = 0
    detector, original_batch, modified_batch = (
        HMMStockoutDetector().fit(sales[:120]),
        sales[120:],
        sales[120:].copy(),
    )
    modified_batch.iloc[5, :3] = 0
    expected = detector.predict_proba(original_batch)[5, 5]
    assert detector.predict_proba(modified_batch)[5, 5] == pytest.approx(expected, rel=0.2)


def test_panel_without_stockouts_has_few_false_positives():
    assert len(find_flagged_indices(make_drifting_sales(np.repeat(MEANS, 30)))) / 180 < 0.2


@pytest.mark.parametrize("mean", [0.2, 0.5])
def test_low_demand_panel_has_few_false_positives(mean):
    sales = make_drifting_sales(np.full(100, mean))
    probability = HMMStockoutDetector().fit(sales).predict_proba(sales)
    assert (probability > 0.5).sum() / 100 < 0.2
    assert probability.mean() < 0.02


@pytest.mark.parametrize(
    "missing_periods", [slice(100, None), slice(60, 690)], ids=["at the end", "in the middle"]
)
@pytest.mark.parametrize("seed", range(3))
def test_onset_rate_is_recovered_with_long_missing_runs(missing_periods, seed):
    sales = make_drifting_sales(np.geomspace(1, 20, 100), 730, seed).mask(
        sample_stockouts((730, 100), seed, onset=0.01), 0
    )
    sales.iloc[::7] = 0
    sales.iloc[missing_periods, 10:] = np.nan
    assert HMMStockoutDetector().fit(sales).hmm_.transmat_[0, 2] == pytest.approx(0.01, rel=0.3)


def test_single_series_without_stockouts_has_few_false_positives():
    sales = make_drifting_sales(np.repeat(MEANS, 25))
    flag_counts = np.reshape([len(find_flagged_indices(sales[name])) for name in sales], (6, -1))
    assert flag_counts.mean() < 1
    assert flag_counts.mean(axis=1).max() < 2


def test_probabilities_are_calibrated():
    sales = make_drifting_sales(np.repeat(MEANS, 50))
    is_stockout = sample_stockouts(sales.shape)
    sales = sales.mask(is_stockout, 0)
    is_zero = ((sales == 0) & (sales > 0).cummax()).to_numpy()
    probability = HMMStockoutDetector().fit(sales).predict_proba(sales)[is_zero]
    errors = np.bincount((probability * 10).clip(max=9).astype(int), probability - is_stockout[is_zero])
    assert abs(errors).sum() / is_zero.sum() < 0.02


def test_events_has_one_row_per_stockout():
    sales, record = make_poisson_sales(20, 100, 3), np.zeros((100, 3))
    sales.iloc[10:15, 0] = sales.iloc[97:, 1] = 0
    sales.iloc[12, 0], record[50, 2] = np.nan, 0.5
    events = HMMStockoutDetector().fit(sales, stockout=record).events(sales, stockout=record)
    assert events.series.tolist() == ["s000", "s001", "s002"]
    assert_array_equal(events[["start", "end"]], sales.index.to_numpy()[[[10, 14], [97, 99], [50, 50]]])
    assert events.periods.tolist() == [4, 3, 1]
    assert events.running.tolist() == [False, True, False]
    assert_allclose(events.probability, 1, atol=0.01)
    assert_allclose(events.lost_units, [80, 60, 10], rtol=0.15)


def test_events_without_stockouts_is_empty_with_all_columns():
    events = HMMStockoutDetector().fit(make_poisson_sales(20, 30)).events(make_poisson_sales(20, 30))
    assert events.empty
    assert list(events) == [
        "series",
        "start",
        "end",
        "periods",
        "probability",
        "running",
        "lost_units",
        "source",
    ]


def test_shortest_flagged_run_matches_predictions():
    sales = make_wide_table(sample_counts(np.tile(np.repeat([0.03, 1, 2, 20], 20), (365, 1))))
    detector = HMMStockoutDetector().fit(sales.mask(sample_stockouts(sales.shape), 0))
    min_run_lengths = detector.series_.shortest_flagged_run.to_numpy()
    assert np.isnan(min_run_lengths[:20]).all()
    assert (min_run_lengths[60:] == 1).all()
    for length_offset, expected_share in (2, 1), (-2, 0):
        modified_sales = sales.copy()
        for series in range(20, 60):
            modified_sales.iloc[200 : 200 + int(min_run_lengths[series]) + length_offset, series] = 0
            modified_sales.iloc[[199, 200 + int(min_run_lengths[series]) + length_offset], series] = 1
        assert detector.predict(modified_sales)[200:212, 20:60].any(axis=0).mean() == pytest.approx(
            expected_share, abs=0.15
        )


@pytest.mark.parametrize("unit", [0.001, 250])
def test_hmm_attribute_agrees_with_the_detector_in_any_unit(unit):
    sales = make_poisson_sales(6, 200) * unit
    sales.iloc[100:106] = 0
    detector = HMMStockoutDetector().fit(sales)
    assert (
        np.flatnonzero(detector.hmm_.predict(sales)).tolist()
        == find_flagged_indices(sales)
        == list(range(100, 106))
    )


def test_chronic_monthly_stockouts_are_found():
    values = [
        22,
        12,
        12,
        10,
        8,
        13,
        0,
        0,
        4,
        11,
        13,
        9,
        21,
        14,
        17,
        10,
        9,
        0,
        0,
        0,
        9,
        6,
        9,
        12,
        9,
        22,
        11,
        15,
    ]
    values += [0, 0, 7, 6, 9, 20, 9, 7]
    sales = pd.Series(values, pd.date_range("2022-01-01", periods=36, freq="MS"))
    assert_array_equal(HMMStockoutDetector().fit(sales).predict(sales), sales == 0)
