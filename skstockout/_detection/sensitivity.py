"""The shortest run of zeros that the detector flags in each series."""

import numpy as np
from numpy.typing import NDArray

from . import hmmlearn_backend as backend
from .emissions import compute_level_variance, compute_zero_negative_log_likelihood, marginalize_level
from .hmmlearn_backend import IN_STOCK
from .sequences import make_sequences
from .states import StateParameters


def find_shortest_flagged_runs(
    parameters: StateParameters,
    purchase_size: NDArray,
    dispersion: NDArray,
    onset_odds: NDArray,
    *,
    max_length: int,
    threshold: float,
    is_causal: bool,
) -> NDArray:
    """Return the length for each fitted series amid sales at its mean, or NaN above ``max_length``."""
    level, zeros, config = parameters.emissions.level, parameters.emissions.zeros, parameters.emissions.config
    assert level.base_level is not None
    mean, matrix = level.base_level[:-1, 0] / purchase_size, parameters.transitions.matrix
    cell_terms = compute_zero_negative_log_likelihood(mean, dispersion, zeros.odds_ratio[:-1])
    expected_count = (2 - is_causal) * level.half_life / np.log(2) * mean / (1 + dispersion * mean)
    variance = compute_level_variance(
        expected_count, level.prior_strength[:-1, 0], zeros.volatility[:-1], config
    )

    def is_flagged(series: NDArray, length: NDArray) -> NDArray:
        terms = marginalize_level(
            cell_terms[series], cell_terms[series] * length, length, variance[series], config
        )
        run_index = np.repeat(np.arange(len(series)), length)
        odds = np.repeat(onset_odds[series], length)
        sequences, rows = make_sequences(terms[run_index], odds, run_index, parameters.onset_rate)
        if parameters.uses_viterbi:
            flags = backend.decode_states(sequences, matrix) != IN_STOCK
        else:
            infer_states = backend.filter_states if is_causal else backend.smooth_states
            flags = 1 - infer_states(sequences, matrix)[:, IN_STOCK] > threshold
        return np.logical_or.reduceat(flags[rows], np.cumsum(length) - length)

    # Double the length until a run is flagged, then bisect.
    lower, upper = np.zeros(len(mean), int), np.full(len(mean), max_length + 1)
    while len(series := np.flatnonzero(upper - lower > 1)):
        low, high = lower[series], upper[series]
        length = np.where(high > max_length, np.minimum(2 * low + 1, max_length), (low + high) // 2)
        flags = is_flagged(series, length)
        upper[series[flags]], lower[series[~flags]] = length[flags], length[~flags]
    return np.where(upper > max_length, np.nan, upper)
