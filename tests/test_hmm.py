import logging
import pickle

import numpy as np
import pytest
from hmmlearn.base import BaseHMM
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import enumerate_paths
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from skstockout import ZeroNegBinHMM
from skstockout._detection import hmmlearn_backend as backend
from skstockout._detection.sequences import make_sequences


def make_hmm(transmat=((0.93, 0.07), (0.3, 0.7)), mean=2.5, size=4.0):
    hmm = ZeroNegBinHMM(onset_state=len(transmat) == 3)
    hmm.transmat_, hmm.mean_, hmm.size_ = np.array(transmat), mean, size
    hmm.startprob_ = hmm.get_stationary_distribution()
    return hmm


THREE_STATE_TRANSMAT = [[0.9, 1e-14, 0.1], [0.2, 0.8, 0], [0.45, 0.55, 0]]


@pytest.mark.parametrize(
    "hmm", [make_hmm(), make_hmm(THREE_STATE_TRANSMAT)], ids=["two states", "three states"]
)
@given(st.lists(st.tuples(st.sampled_from([0, 0, 0, 1, 6]), st.floats(0.2, 3)), min_size=1, max_size=6))
def test_inference_matches_path_enumeration(hmm, rows):
    sales, demand = np.array(rows).T
    in_stock_likelihood = stats.nbinom.pmf(sales, 4, 4 / (4 + 2.5 * demand))
    likelihood = np.column_stack([in_stock_likelihood, *[sales == 0] * (hmm.n_components - 1)])
    total_likelihood, probabilities, expected_path = enumerate_paths(
        likelihood, hmm.startprob_, hmm.transmat_
    )
    assert hmm.score(rows) == pytest.approx(np.log(total_likelihood))
    assert_allclose(hmm.predict_proba(rows), probabilities, atol=1e-10)
    assert hmm.decode(rows)[1].tolist() == expected_path


@pytest.mark.parametrize("seed", range(5))
def test_concatenated_sequences_match_per_sequence_enumeration(seed):
    hmm, rng = make_hmm(THREE_STATE_TRANSMAT), np.random.default_rng(seed)
    negative_log_likelihood, odds, initial_state = (
        rng.uniform(0.3, 2.5, 12),
        rng.uniform(0.3, 4, 12),
        np.array([0.2, 0.5, 0.3]),
    )
    sequence, indices = make_sequences(
        negative_log_likelihood, odds, np.repeat([0, 1, 2], [4, 5, 3]), onset_rate=0.1
    )
    # The first run is at the start of a series, and the second is at the end of one.
    sequence = backend.ConcatenatedSequences(
        sequence.likelihood, indices[8:9], indices[:1], initial_state[None]
    )
    smoothed, filtered, path = (
        infer_states(sequence, hmm.transmat_)
        for infer_states in (backend.smooth_states, backend.filter_states, backend.decode_states)
    )
    for run, cells in enumerate(np.split(np.arange(12), [4, 9])):
        run_likelihood, start = (
            sequence.likelihood[indices[cells]],
            (initial_state if run == 0 else [1, 0, 0]) @ hmm.transmat_,
        )
        expected_filtered = [
            enumerate_paths(run_likelihood[: t + 1], start, hmm.transmat_)[1][-1] for t in range(len(cells))
        ]
        padded_likelihood = run_likelihood if run == 1 else np.vstack([run_likelihood, [1, 0, 0]])
        _, probabilities, expected_path = enumerate_paths(padded_likelihood, start, hmm.transmat_)
        assert_allclose(smoothed[indices[cells]], probabilities[: len(cells)], atol=1e-9)
        assert_allclose(filtered[indices[cells]], expected_filtered, atol=1e-9)
        assert path[indices[cells]].tolist() == expected_path[: len(cells)]


def test_odds_ratio_multiplies_onset_odds():
    sequence, indices = make_sequences(np.zeros(1), np.array([3.0]), np.array([0]), onset_rate=0.1)
    assert backend.filter_states(sequence, np.array(THREE_STATE_TRANSMAT))[indices[0], 2] == pytest.approx(
        0.3 / (0.9 + 0.3)
    )


def test_fit_recovers_parameters_from_samples():
    sales, states = make_hmm().sample(20_000, random_state=0)
    assert not sales[states == 1].any()
    fitted = ZeroNegBinHMM().fit(sales)
    assert isinstance(fitted, BaseHMM)
    assert fitted.mean_ == pytest.approx(2.5, rel=0.03)
    assert fitted.size_ == pytest.approx(4, rel=0.12)
    assert_allclose(fitted.transmat_[:, 0], [0.93, 0.3], atol=0.015)
    assert_allclose(fitted.startprob_ @ fitted.transmat_, fitted.startprob_)


@pytest.mark.parametrize("sales", [[3, 4, 5, 2], [0, 0, 0], [7], [2, 0, 1e6, 3, 0, 1], [0.5, 0, 1.25]])
def test_degenerate_series_fit_is_deterministic_and_logs_nothing(sales, caplog):
    X = np.array(sales)[:, None]
    with caplog.at_level(logging.DEBUG):
        fitted = ZeroNegBinHMM().fit(X)
    assert not caplog.records
    assert_allclose(fitted.transmat_.sum(axis=1), 1)
    assert np.isfinite(fitted.score(X))
    assert clone(fitted).fit(X).score(X) == fitted.score(X) == pickle.loads(pickle.dumps(fitted)).score(X)


def test_lengths_split_input_into_sequences():
    hmm, X = make_hmm(), np.array([[3, 0, 0, 0, 0, 2]]).T
    assert hmm.score(X, [3, 3]) == pytest.approx(hmm.score(X[:3]) + hmm.score(X[3:]))


def test_reaching_n_iter_emits_convergence_warning():
    with pytest.warns(ConvergenceWarning, match="2 iterations"):
        ZeroNegBinHMM(n_iter=2).fit(make_hmm().sample(500, random_state=0)[0])


def test_negative_sales_raise_value_error():
    with pytest.raises(ValueError, match="sales of 0 or more"):
        ZeroNegBinHMM().fit([[1], [-1]])


def test_fit_starts_from_preset_parameters_unless_they_are_in_init_params():
    sales = make_hmm().sample(300, random_state=0)[0]
    preset = make_hmm(mean=40.0).set_params(init_params="", n_iter=1)
    with pytest.warns(ConvergenceWarning):
        preset.fit(sales)
    expected = make_hmm(mean=40.0)
    assert preset.monitor_.history[0] == pytest.approx(expected._compute_lower_bound(expected.score(sales)))
    assert make_hmm(mean=40.0).fit(sales).score(sales) == ZeroNegBinHMM().fit(sales).score(sales)


def test_set_params_updates_the_number_of_states():
    assert ZeroNegBinHMM().set_params(onset_state=True).n_components == 3


def test_sample_has_the_columns_of_the_training_data():
    X = np.column_stack([make_hmm().sample(200, random_state=0)[0], np.resize([0.5, 1.5], 200)])
    fitted = ZeroNegBinHMM().fit(X)
    sample = fitted.sample(50, random_state=0)[0]
    assert sample.shape == (50, 2)
    assert np.isfinite(fitted.score(sample))
