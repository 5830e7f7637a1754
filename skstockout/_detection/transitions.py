"""The transition matrix: its Dirichlet prior, and its estimation by MAP-EM."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from .._config.detection import DetectionConfig
from .._parallel import Mapper
from .hmmlearn_backend import IN_STOCK, ConcatenatedSequences, count_transitions

# A stockout starts in the onset state, but a sequence can open in the middle of one.
_MIN_TRANSITION_PROBABILITY = 1e-14
_MAX_STEP_SIZE = 64


@dataclass(frozen=True)
class TransitionParameters:
    """The fitted matrix, with the number of EM iterations and whether they converged.

    ``restock_probability``, if given, replaces the matrix's recovery probability in each slot of a cycle.
    """

    matrix: NDArray
    iteration_count: int = 0
    has_converged: bool = True
    restock_probability: NDArray | None = None


def make_prior_counts(onset_prior: float, recovery_prior: float, *, has_onset_state: bool) -> NDArray:
    """Return the pseudo-counts of the transitions."""
    in_stock_count, stockout_count = 1 / onset_prior - 1, 1 / recovery_prior - 1
    if not has_onset_state:
        return np.array([[in_stock_count, 1], [1, stockout_count]])
    counts = np.array([[in_stock_count, 0, 1], [1, stockout_count, 0], [1, stockout_count, 0]])
    return counts * np.array(DetectionConfig.prior_event_counts)[:, None]


def normalize_transitions(counts: NDArray) -> NDArray:
    """Return the transition matrix that is proportional to ``counts``."""
    matrix = counts / counts.sum(axis=1, keepdims=True)
    matrix[IN_STOCK] = np.maximum(matrix[IN_STOCK], _MIN_TRANSITION_PROBABILITY)
    return matrix


def maximize_transitions(counts: NDArray, prior_counts: NDArray) -> NDArray:
    """Return the MAP matrix given the expected transition counts: the M step."""
    return normalize_transitions((counts.clip(0) + prior_counts) * (prior_counts > 0))


def make_prior_transitions(config: DetectionConfig) -> TransitionParameters:
    """Return the mode of the prior, from which EM starts."""
    counts = make_prior_counts(config.onset_prior, config.recovery_prior, has_onset_state=True)
    return TransitionParameters(normalize_transitions(counts))


def make_cycle_transitions(onset_rate: float, restock_probability: NDArray) -> TransitionParameters:
    """Return transitions that vary by slot, with their means in the matrix."""
    recovery_row = [restock_probability.mean(), 1 - restock_probability.mean(), 0]
    matrix = normalize_transitions(np.array([[1 - onset_rate, 0, onset_rate], recovery_row, recovery_row]))
    return TransitionParameters(matrix, restock_probability=restock_probability)


def fit_transitions(
    parts: Sequence[ConcatenatedSequences],
    consecutive_sale_count: int,
    initial_matrix: NDArray,
    config: DetectionConfig,
    mapper: Mapper = map,
) -> TransitionParameters:
    """Run over-relaxed EM from ``initial_matrix``.

    ``consecutive_sale_count`` is the number of transitions from a sale to a sale, which ``parts`` omit.
    """
    prior_counts = make_prior_counts(config.onset_prior, config.recovery_prior, has_onset_state=True)
    tolerance = config.tolerance * max(sum(len(part.likelihood) for part in parts) / 1000, 1)
    omitted_counts = np.zeros_like(prior_counts)
    omitted_counts[IN_STOCK, IN_STOCK] = consecutive_sale_count
    matrix = em_matrix = initial_matrix
    step_size, best, previous = 0.5, -np.inf, -np.inf
    for iteration in range(config.max_iteration_count):
        log_likelihoods, part_counts = zip(*mapper(count_transitions, parts, repeat(matrix)), strict=True)
        log_posterior = sum(log_likelihoods) + xlogy(prior_counts + omitted_counts, matrix).sum()
        if log_posterior < best and step_size > 1:
            step_size, matrix = 1.0, em_matrix
        else:
            best, step_size = log_posterior, min(2 * step_size, _MAX_STEP_SIZE)
            em_matrix = maximize_transitions(sum(part_counts) + omitted_counts, prior_counts)
            # EM is slow where zeros are uninformative, so its steps are lengthened while the posterior rises.
            ratio = em_matrix / matrix.clip(_MIN_TRANSITION_PROBABILITY)
            matrix = normalize_transitions(em_matrix * np.clip(ratio ** (step_size - 1), 1 / 3, 3))
        if abs(log_posterior - previous) < tolerance:
            return TransitionParameters(em_matrix, iteration + 1, has_converged=True)
        previous = log_posterior
    return TransitionParameters(em_matrix, config.max_iteration_count, has_converged=False)
