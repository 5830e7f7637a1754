"""The posterior of the stock states: the E step of the detector."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._data.observations import State
from .._data.selection import concatenate_series, select_series
from .._parallel import Blocks
from . import hmmlearn_backend as backend
from .emissions import EmissionParameters, compute_emissions
from .hmmlearn_backend import IN_STOCK, ONSET, ConcatenatedSequences
from .posterior import CandidateRuns, DetectionBlock, StatePosterior, find_candidate_runs
from .restocks import compute_recoveries, find_next_cells
from .sell_outs import RestockCycle
from .sequences import fix_labelled_states, fold_recoveries, make_sequences
from .subdaily_emissions import compute_subdaily_emissions
from .transitions import TransitionParameters, fit_transitions, make_cycle_transitions, make_prior_transitions


@dataclass(frozen=True)
class StateParameters:
    """One round of the hidden Markov model.

    Attributes
    ----------
    reference_onset_rate : float
        The rate relative to which the block's onset odds were estimated.
    uses_viterbi : bool
        Whether to find the most likely path too.
    """

    emissions: EmissionParameters
    transitions: TransitionParameters
    reference_onset_rate: float
    uses_viterbi: bool

    @property
    def onset_rate(self) -> float:
        """The probability that a stockout starts in a period."""
        return float(self.transitions.matrix[IN_STOCK, ONSET])


def select_sample(
    blocks: Blocks[DetectionBlock], cell_count: int, *, prefers_labels: bool = False
) -> list[NDArray]:
    """Return the rows of each block in a sample that spans slow to fast series, whatever their order.

    Series with labels make up half of it, as they say the most. With ``prefers_labels`` they make up all
    of it, if there are enough of them.
    """
    series_count = blocks.series_count
    sample_size = max(cell_count * series_count // sum(block.has_sale.size for block in blocks.items), 1)
    is_sampled = np.full(series_count, sample_size >= series_count)
    if sample_size < series_count:
        # Unequal weights separate series with equally many sales. As integers, they sum exactly.
        weights = np.round(1e4 * np.sqrt(np.arange(1, blocks.period_count + 1)))
        keys = blocks.collect(
            lambda block: [block.demand.base_level[:, 0], block.has_sale @ weights[block.periods]]
        )
        order = np.lexsort(keys)
        strata = [order]
        if blocks.items[0].panel.stock_label is not None:
            has_label = blocks.gather(
                lambda block: ~np.isnan(np.asarray(block.panel.stock_label)).all(axis=1)
            )[order]
            strata = [stratum for stratum in (order[has_label], order[~has_label]) if len(stratum)]
            strata = strata[: 1 if prefers_labels and has_label.sum() >= sample_size else None]
        for stratum in strata:
            size = -(-sample_size // len(strata))
            is_sampled[stratum[((np.arange(size) + 0.5) * len(stratum) / size).astype(int)]] = True
    boundaries = np.cumsum([block.shape[0] for block in blocks.items[:-1]], dtype=int)
    return [np.flatnonzero(mask) for mask in np.split(is_sampled, boundaries)]


def fit_states(
    blocks: Blocks[DetectionBlock],
    sample: list[NDArray],
    emissions: EmissionParameters,
    previous: StateParameters | None,
    cycle: RestockCycle | None,
    *,
    uses_viterbi: bool = False,
) -> StateParameters:
    """Take the transitions from ``cycle``, or estimate constant ones on the ``sample`` rows of each block."""
    if cycle:
        transitions = make_cycle_transitions(cycle.onset_rate, cycle.restock_probability)
        return StateParameters(emissions, transitions, cycle.onset_rate, uses_viterbi)
    config = emissions.config
    initial = previous.transitions if previous else make_prior_transitions(config)
    parameters = StateParameters(emissions, initial, float(initial.matrix[IN_STOCK, ONSET]), uses_viterbi)

    def make_sample_sequences(parts: list[DetectionBlock]) -> tuple[ConcatenatedSequences, int]:
        block = concatenate_series(parts)
        candidates = find_candidate_runs(block, config.max_missing_run_length_in_em)
        sequences = _make_block_sequences(parameters, block, candidates, {}, np.eye(3)[IN_STOCK])[0]
        return sequences, int(np.count_nonzero(block.has_sale)) - len(candidates.runs.first)

    # The few rows of each block are joined where they can be, as Python's overhead would dominate their time.
    groups = defaultdict(list)
    for index, (block, rows) in enumerate(zip(blocks.items, sample, strict=True)):
        if len(rows):
            key = index % 2, block.periods, block.running_purchase_size is None
            groups[key].append(select_series(replace(block, posterior=None), rows))
    sequences, sale_counts = zip(*blocks.mapper(make_sample_sequences, groups.values()), strict=True)
    # Two parts for threads to share. The number is fixed, so that results do not depend on n_jobs.
    parts = [backend.concatenate_sequences(sequences[index::2]) for index in range(min(len(sequences), 2))]
    transitions = fit_transitions(parts, max(sum(sale_counts), 0), initial.matrix, config, blocks.mapper)
    return replace(parameters, transitions=transitions)


def compute_states(
    parameters: StateParameters, block: DetectionBlock, state: State
) -> tuple[DetectionBlock, State]:
    """Compute the posterior of each zero, and weight the zero by it in the demand model."""
    candidates, matrix = block.get_posterior().candidates, parameters.transitions.matrix
    stationary = backend.compute_stationary_distribution(matrix)
    sequences, rows, emission_state = _make_block_sequences(parameters, block, candidates, state, stationary)
    infer_states = backend.filter_states if block.is_causal else backend.smooth_states
    probabilities = infer_states(sequences, matrix)
    stockout, onset = (
        values.astype(np.float32).take(rows, mode="wrap") * candidates.is_zero
        for values in (1 - probabilities[:, IN_STOCK], probabilities[:, ONSET])
    )
    posterior = StatePosterior(candidates, np.maximum(stockout, 0), onset)
    if parameters.uses_viterbi:
        path = backend.decode_states(sequences, matrix)
        posterior = replace(posterior, viterbi_path=(path[rows] != IN_STOCK) & candidates.is_zero)
    runs = candidates.runs
    final = runs.make_state(probabilities[rows[runs.open_cells]], state.get("probabilities"))
    final[~final.any(axis=1) & ~runs.is_empty_before_checkpoint, IN_STOCK] = 1
    # Each round computes its own onset odds, so their grid is released.
    block = replace(block, onset_odds=np.broadcast_to(np.float32(1), block.shape))
    return block.update_posterior(posterior), {**emission_state, "probabilities": final}


def _make_block_sequences(
    parameters: StateParameters,
    block: DetectionBlock,
    candidates: CandidateRuns,
    state: State,
    default_probabilities: NDArray,
) -> tuple[ConcatenatedSequences, NDArray, State]:
    """Return the likelihoods of the runs, the row of each cell, and the state but for the probabilities."""
    runs, config, transitions = candidates.runs, parameters.emissions.config, parameters.transitions
    compute_terms = compute_subdaily_emissions if config.is_subdaily else compute_emissions
    terms, final_state = compute_terms(parameters.emissions, block, candidates, state)
    rate, restock_probability = parameters.reference_onset_rate, transitions.restock_probability
    max_odds = config.max_onset_odds if restock_probability is None else config.max_sell_out_odds / rate
    onset_odds = np.minimum(runs.gather_cells(block.onset_odds), max_odds)
    sequences, rows = make_sequences(terms, onset_odds, runs.run_index, rate)
    first = runs.first[runs.is_leading]
    initial = state.get("probabilities", np.zeros((block.shape[0], 3)))[runs.series[runs.is_leading]]
    sequences = replace(
        sequences,
        open_ends=rows[runs.last[runs.is_trailing]],
        open_starts=rows[first],
        initial_probabilities=np.where(initial.any(axis=1, keepdims=True), initial, default_probabilities),
    )
    if restock_probability is not None:
        recoveries, restock_state = compute_recoveries(restock_probability, block, runs, state)
        next_odds = np.minimum(block.onset_odds.take(find_next_cells(runs)), max_odds)
        final_state = {**final_state, **restock_state}
        sequences = fold_recoveries(
            sequences, rows, runs, recoveries, next_odds, onset_odds[first], transitions.matrix
        )
    if block.panel.stock_label is not None:
        fix_labelled_states(sequences, rows, runs.gather_cells(block.panel.stock_label))
    return sequences, rows, final_state
