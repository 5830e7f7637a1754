"""The starting point of EM: discount the runs of zeros that are improbable, before they lower the level."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._config.detection import DetectionConfig
from .._data.observations import State
from .._demand.distribution import DemandBlock
from .._stats.run_length import Runs
from .._stats.smoothing import shift_periods
from .emissions import compute_zero_negative_log_likelihood
from .posterior import DetectionBlock, StatePosterior, find_candidate_runs


@dataclass(frozen=True)
class InitialStateParameters:
    """The constants of the initialisation, and any ``RestockCycle.stockout_share``."""

    config: DetectionConfig
    stockout_share: NDArray | None = None


def compute_initial_states(
    parameters: InitialStateParameters, block: DemandBlock, state: State
) -> tuple[DetectionBlock, State]:
    """Estimate the probabilities from the length of each run and the mean of its series."""
    config, candidates = (
        parameters.config,
        find_candidate_runs(block, parameters.config.max_missing_run_length),
    )
    runs, demand = candidates.runs, block.demand
    length, open_length = runs.accumulate(candidates.is_zero, state.get("length"), block.is_causal)
    # The level may be far under the mean of the series, so it is limited by the sales beside the run.
    adjacent, final_state = _get_adjacent_counts(block, runs, state)
    mean = np.minimum(demand.base_level[:, 0].take(runs.series), np.where(adjacent > 0, adjacent, np.inf))
    dispersion = demand.dispersion[:, 0].take(runs.series)
    terms = compute_zero_negative_log_likelihood(
        mean / demand.purchase_size[:, 0].take(runs.series), dispersion
    )
    log_odds = length * runs.expand_runs(terms - config.initial_log_odds_decay) - config.initial_log_odds
    probability = (1 + np.tanh(log_odds / 2)) / 2
    if (share := parameters.stockout_share) is not None:
        by_period = share[block.panel.clock % len(share)].astype(np.float32)
        probability = np.maximum(probability, by_period.take(runs.get_periods()))
    if block.panel.stock_label is not None:
        labels = runs.gather_cells(block.panel.stock_label)
        probability = np.where(np.isnan(labels), probability, labels)
    posterior = StatePosterior(candidates, candidates.is_zero * probability)
    block = block.convert(DetectionBlock, onset_odds=np.broadcast_to(np.float32(1), block.shape))
    return block.update_posterior(posterior), {**final_state, "length": open_length}


def _get_adjacent_counts(block: DemandBlock, runs: Runs, state: State) -> tuple[NDArray, State]:
    """Return the larger count of the periods before and after each run: if causal, the one before."""
    previous, last_count = shift_periods(block.counts, state.get("last_count"), block.checkpoint)
    counts = previous[runs.series, runs.get_periods(runs.first)]
    if (initial := state.get("run_count")) is not None:
        counts = np.where((carried := runs.get_initial_values(initial)) > 0, carried - 1, counts)
    # The count is stored plus 1, as 0 stands for no open run.
    final_state = {
        "last_count": last_count,
        "run_count": runs.make_state(counts[runs.run_index[runs.open_cells]] + 1, initial),
    }
    if not block.is_causal:
        counts = np.maximum(counts, block.counts.take(runs.cells[runs.last] + ~runs.is_trailing))
    return counts, final_state
