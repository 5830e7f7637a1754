"""Fold time-varying transition probabilities into the likelihoods, as hmmlearn has one transition matrix.

A factor on the transitions into a state can move to that state's likelihood in the same period, and a factor
on the transitions out of a state to its likelihood in the period before. With the first period of a stockout
as a state of its own, these factors express any onset and recovery probabilities exactly.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._stats.run_length import Runs
from .hmmlearn_backend import IN_STOCK, ONSET, STOCKOUT, ConcatenatedSequences


@dataclass(frozen=True)
class Recoveries:
    """The probabilities that a stockout ends.

    Attributes
    ----------
    following : array of shape (cells,)
        Between each cell and the next one of its run, or the sale that ends the run.
    leading : array of shape (leading runs,)
        Between the last cell of the previous batch and the first cell of the run.
    """

    following: NDArray
    leading: NDArray


def make_sequences(
    negative_log_likelihood: NDArray, onset_odds: NDArray, run_index: NDArray, onset_rate: float
) -> tuple[ConcatenatedSequences, NDArray]:
    """Concatenate the runs 0, 1, ..., and return the row of each cell too.

    ``onset_odds`` is the factor on the odds of an onset in each cell, relative to those of ``onset_rate``.
    """
    rows, normalizer = np.arange(1, len(run_index) + 1) + run_index, _normalize(onset_odds, onset_rate)
    likelihood = np.zeros((rows[-1] + 2 if len(rows) else 1, 3))
    in_stock, stockout, onset = likelihood.T
    in_stock[:] = 1
    in_stock[rows] = (np.exp(-negative_log_likelihood) / normalizer).astype(float)
    stockout[rows], onset[rows] = 1, (onset_odds / normalizer).astype(float)
    return ConcatenatedSequences(likelihood), rows


def fold_recoveries(
    sequences: ConcatenatedSequences,
    rows: NDArray,
    runs: Runs,
    recoveries: Recoveries,
    next_onset_odds: NDArray,
    leading_onset_odds: NDArray,
    matrix: NDArray,
) -> ConcatenatedSequences:
    """Replace the one recovery probability of ``matrix`` with ``recoveries``, in place of the likelihoods.

    The onset odds are those of the periods at which ``recoveries.following`` and ``.leading`` end.
    """
    onset_rate, rate = matrix[IN_STOCK, ONSET], np.float32(matrix[STOCKOUT, IN_STOCK])
    # A recovery enters the in-stock state, whose likelihood holds a factor that is meant for no onset.
    exits = recoveries.following / rate * _normalize(next_onset_odds, onset_rate)
    exits[runs.last[runs.is_trailing]] = 1
    entries = recoveries.leading / rate * _normalize(leading_onset_odds, onset_rate)
    stays = np.roll((1 - recoveries.following) / exits, 1)
    stays[runs.first] = 0
    stays[runs.first[runs.is_leading]] = (1 - recoveries.leading) / entries
    exit_factors, likelihood = np.ones(len(sequences.likelihood)), sequences.likelihood
    exit_factors[rows], likelihood[:, STOCKOUT][rows] = exits, (stays * exits / (1 - rate)).astype(float)
    likelihood[:, ONSET] *= exit_factors
    initial = sequences.initial_probabilities * np.column_stack([np.ones_like(entries), entries, entries])
    return replace(sequences, initial_probabilities=initial, exit_factors=exit_factors)


def fix_labelled_states(sequences: ConcatenatedSequences, rows: NDArray, labels: NDArray) -> None:
    """Exclude, in place, the states that contradict the label of a cell: 1 out of stock, 0 in stock."""
    sequences.likelihood[rows[labels == 1], IN_STOCK] = 0
    sequences.likelihood[rows[labels == 0], STOCKOUT:] = 0


def _normalize(onset_odds: NDArray, onset_rate: float) -> NDArray:
    """Return the divisor that turns odds factors into factors on the probabilities."""
    return 1 + np.float32(onset_rate) * (onset_odds - 1)
