"""The level of demand around each run of zeros, which the run itself cannot lower."""

import numpy as np
from numpy.typing import NDArray

from .._config.detection import DetectionConfig
from .._data.observations import State
from .._demand.distribution import DemandBlock
from .._demand.level import LevelParameters
from .._stats.run_length import Runs
from .._stats.shrinkage import compute_shrunk_ratio
from .._stats.smoothing import compute_decayed_sums, compute_final_sums


def estimate_run_levels(
    parameters: LevelParameters, block: DemandBlock, runs: Runs, state: State, config: DetectionConfig
) -> tuple[NDArray, NDArray, State]:
    """Return the level at each run in purchases, the expected count that it rests on, and the state.

    The level before the run is compared with the level after it or, if ``block.is_causal``, with that of the
    last few periods. Where they differ by more than noise and drift, the level has changed.
    """
    own, series, starts = block.compute_level_statistics(), runs.series, runs.get_periods(runs.first)
    half_lives = {"sums": parameters.half_life}
    if block.is_causal:
        half_lives["recent_sums"] = parameters.half_life * config.recent_half_life_share
    rows, final = [block.get_purchase_sizes(series, starts)], {}
    for name, half_life in half_lives.items():
        rows += [
            *compute_decayed_sums(
                own, half_life, after=False, initial=state.get(name), cells=(series, starts)
            )
        ]
        final[name] = compute_final_sums(own, half_life, block.checkpoint, initial=state.get(name))
    values = np.stack(rows)
    # A run that began in an earlier batch keeps the values that it began with.
    if (initial := state.get("run_values")) is not None:
        carried = runs.get_initial_values(initial).T
        values = np.where(carried[0] > 0, carried, values)
    final["run_values"] = runs.make_state(values.T[runs.run_index[runs.open_cells]], initial)

    purchase_size, before, other = values[0], values[1:3], values[3:]
    pooled = before
    if not block.is_causal:
        ends = series, runs.get_periods(runs.last)
        other = compute_decayed_sums(own, parameters.half_life, before=False, cells=ends)
        pooled = before + other
    strength = parameters.prior_strength[block.parameter_index, 0].take(series)
    ratio = _allow_for_level_change(compute_shrunk_ratio(pooled, strength), before, other, config)
    return ratio * block.demand.base_level[:, 0].take(series) / purchase_size, pooled[1], final


def _allow_for_level_change(
    pooled: NDArray, first: NDArray, second: NDArray, config: DetectionConfig
) -> NDArray:
    """Move ``pooled`` to the lower of two estimates, by the posterior probability that they differ."""
    first_count, second_count = pooled * first[1] + 1, pooled * second[1] + 1
    first_log, second_log = np.log((first[0] + 1) / first_count), np.log((second[0] + 1) / second_count)
    variance = 1 / first_count + 1 / second_count + config.level_drift_variance
    log_odds = (first_log - second_log) ** 2 / (2 * variance) + config.level_change_log_odds
    return pooled * np.exp(np.minimum(first_log, second_log).clip(max=0) * (1 + np.tanh(log_odds / 2)) / 2)
