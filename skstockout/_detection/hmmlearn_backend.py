"""Inference on many runs at once. This is the only module that calls hmmlearn's compiled kernels."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from hmmlearn import _hmmc
from numpy.typing import NDArray

# The states: in stock, the later periods of a stockout, and its first period.
IN_STOCK, STOCKOUT, ONSET = range(3)


@dataclass(frozen=True)
class ConcatenatedSequences:
    """Many runs as one sequence, with a row of a sale before and after each.

    A sale pins the state, so the runs are independent.

    Attributes
    ----------
    likelihood : array of shape (rows, states)
        Each row may be scaled by any factor.
    open_ends : int array
        The last rows of the runs that no real sale follows.
    open_starts : int array
        The first rows of the runs that no real sale precedes.
    initial_probabilities : array of shape (open_starts, states)
        The probabilities of the states in the period before each of those.
    exit_factors : array of shape (rows,) or None
        The factors in the likelihoods of both stockout states that belong to the transition to the next row.
    """

    likelihood: NDArray
    open_ends: NDArray = field(default_factory=lambda: np.zeros(0, int))
    open_starts: NDArray = field(default_factory=lambda: np.zeros(0, int))
    initial_probabilities: NDArray = field(default_factory=lambda: np.zeros((0, 3)))
    exit_factors: NDArray | None = None


def concatenate_sequences(parts: Sequence[ConcatenatedSequences]) -> ConcatenatedSequences:
    """Join sequences. The last row of each serves as the first row of the next."""
    offsets = np.cumsum([0, *(len(part.likelihood) - 1 for part in parts[:-1])])
    return ConcatenatedSequences(
        np.concatenate([parts[0].likelihood[:1], *(part.likelihood[1:] for part in parts)]),
        np.concatenate([part.open_ends + offset for part, offset in zip(parts, offsets, strict=True)]),
        np.concatenate([part.open_starts + offset for part, offset in zip(parts, offsets, strict=True)]),
        np.concatenate([part.initial_probabilities for part in parts]),
    )


def smooth_states(sequences: ConcatenatedSequences, transitions: NDArray) -> NDArray:
    """Return the probabilities of the states given the whole of each run."""
    start = _make_start(transitions)
    with _adjust_open_rows(sequences, transitions) as likelihood:
        _, forward, scaling = _hmmc.forward_scaling(start, transitions, likelihood)
        # Scaled by the factor of the next row, not its own, the backward pass leaves the product normalised.
        forward *= _hmmc.backward_scaling(start, transitions, likelihood, np.append(scaling[1:], 1))
    return forward


def filter_states(sequences: ConcatenatedSequences, transitions: NDArray) -> NDArray:
    """Return the probabilities of the states given each run up to the period."""
    with _adjust_open_rows(sequences, transitions, adjusts_ends=False) as likelihood:
        forward = _hmmc.forward_scaling(_make_start(transitions), transitions, likelihood)[1]
    if sequences.exit_factors is not None:
        forward[:, STOCKOUT] /= sequences.exit_factors
        forward[:, ONSET] /= sequences.exit_factors
        forward /= (forward @ np.ones(3))[:, None]
    return forward


def decode_states(sequences: ConcatenatedSequences, transitions: NDArray) -> NDArray:
    """Return the Viterbi path."""
    with _adjust_open_rows(sequences, transitions) as likelihood, np.errstate(divide="ignore"):
        log_likelihood = np.log(likelihood)
    return _hmmc.viterbi(_make_start(transitions), transitions, log_likelihood)[1]


def count_transitions(sequences: ConcatenatedSequences, transitions: NDArray) -> tuple[float, NDArray]:
    """Return the log-likelihood, and the expected number of transitions from each state to each."""
    start = compute_stationary_distribution(transitions)
    with _adjust_open_rows(sequences, transitions) as likelihood:
        log_likelihood, forward, scaling = _hmmc.forward_scaling(start, transitions, likelihood)
        backward = _hmmc.backward_scaling(start, transitions, likelihood, scaling)
        counts = _hmmc.compute_scaling_xi_sum(forward, transitions, backward, likelihood)
    final = forward[sequences.open_ends] * backward[sequences.open_ends]
    counts[:, IN_STOCK] -= (final / final.sum(axis=1, keepdims=True)).sum(axis=0)
    return log_likelihood, counts


def compute_stationary_distribution(transitions: NDArray) -> NDArray:
    """Return the long-run probability of each state."""
    return np.linalg.solve(np.eye(len(transitions)) - transitions.T + 1, np.ones(len(transitions)))


def _make_start(transitions: NDArray) -> NDArray:
    return np.eye(len(transitions))[IN_STOCK]


@contextmanager
def _adjust_open_rows(
    sequences: ConcatenatedSequences, transitions: NDArray, *, adjusts_ends: bool = True
) -> Iterator[NDArray]:
    """Yield the likelihoods with the transitions to and from the separator rows cancelled at open runs.

    To spare a copy, the rows are changed in place and then restored, so threads cannot share ``sequences``.
    """
    likelihood, rows = sequences.likelihood, np.append(sequences.open_starts, sequences.open_ends)
    original = likelihood[rows]
    likelihood[sequences.open_starts] *= sequences.initial_probabilities @ transitions / transitions[IN_STOCK]
    if adjusts_ends:
        likelihood[sequences.open_ends] /= transitions[:, IN_STOCK]
    try:
        yield likelihood
    finally:
        likelihood[rows] = original
