"""The probability that a stockout ends, by slot of the restock cycle: the time of day, or the weekday.

A sell-out ends at the next restock, and a failure of supply outlasts many. The probabilities therefore have
a second row, for the runs without sales that are overdue: they have lasted a whole cycle.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import convolve1d, maximum_filter1d
from scipy.special import expit, logit

from .._config.detection import DetectionConfig
from .._data.observations import Observations, State
from .._parallel import Blocks
from .._stats.run_length import Runs
from .._stats.sums import EPSILON
from .posterior import DetectionBlock
from .sequences import Recoveries

RECENT, OVERDUE = range(2)


def find_next_cells(runs: Runs) -> NDArray:
    """Return for each cell the flat index of the next one of its run, or of the sale that ends the run.

    The last cell of a series is its own successor.
    """
    next_cells = np.roll(runs.cells, -1)
    next_cells[runs.last] = runs.ending_cells
    return next_cells


def compute_recoveries(
    restock_probability: NDArray, block: Observations, runs: Runs, state: State
) -> tuple[Recoveries, State]:
    """Return the probability of a restock between consecutive cells, and the state of the open runs.

    Runs skip closed periods, in which restocks still happen, so the hazards of those accumulate.
    """
    slot_count, checkpoint = restock_probability.shape[1], block.checkpoint
    hazard = -np.log1p(-restock_probability)[:, block.panel.clock % slot_count]
    recent, overdue = np.cumulative_sum(hazard, axis=1, include_initial=True)

    def sum_hazard(stop: NDArray | int, deadline: NDArray) -> NDArray:
        """Return the hazard of the periods before ``stop``, plus a constant for each deadline."""
        deadline = deadline.clip(0, block.shape[1])
        return recent.take(np.minimum(stop, deadline)) + overdue.take(np.maximum(stop, deadline))

    # The state holds the hazard since each open run's last cell, and the run's age. Age 0 means no run.
    initial_hazard, initial_age = state.get("restocks", np.zeros((block.shape[0], 2))).T
    initial_deadlines = slot_count - initial_age.astype(np.int32)
    deadlines = _get_deadlines(runs, slot_count)
    is_continued = runs.get_initial_values(initial_age) > 0
    deadlines[is_continued] = initial_deadlines[runs.series[is_continued]]

    totals = sum_hazard(runs.get_periods() + 1, runs.expand_runs(deadlines))
    following = np.roll(totals, -1)
    following[runs.last] = sum_hazard(runs.ending_cells % block.shape[1] + 1, deadlines)
    following = (following - totals).astype(np.float32)
    leading = initial_hazard[runs.series[runs.is_leading]] + totals[runs.first[runs.is_leading]]
    leading -= sum_hazard(0, deadlines[runs.is_leading])

    open_deadlines = deadlines[runs.run_index[runs.open_cells]]
    open_values = (
        sum_hazard(checkpoint, open_deadlines) - totals[runs.open_cells],
        checkpoint + slot_count - open_deadlines,
    )
    idle_values = (
        initial_hazard + sum_hazard(checkpoint, initial_deadlines) - sum_hazard(0, initial_deadlines),
        (initial_age + checkpoint) * (initial_age > 0),
    )
    final = runs.make_state(np.column_stack(open_values), np.column_stack(idle_values))
    return Recoveries(1 - np.exp(-following), 1 - np.exp(-leading)), {"restocks": final}


def update_restock_probability(
    restock_probability: NDArray, block: DetectionBlock, config: DetectionConfig
) -> tuple[NDArray, NDArray]:
    """Return the MAP probabilities, and the expected recent stockouts that end in each slot: the M step."""
    posterior, slot_count = block.get_posterior(), restock_probability.shape[1]
    runs, is_zero = posterior.candidates.runs, posterior.candidates.is_zero
    recovery = compute_recoveries(restock_probability, block, runs, {})[0].following
    assert posterior.onset_probability is not None
    continuing = np.roll(posterior.stockout_probability - posterior.onset_probability, -1)
    is_next_known = np.roll(is_zero, -1)
    continuing[runs.last], is_next_known[runs.last] = 0, ~runs.is_trailing
    at_risk = posterior.stockout_probability * is_next_known

    periods, deadlines = runs.get_periods() + 1, runs.expand_runs(_get_deadlines(runs, slot_count))
    bounds = periods, periods + (find_next_cells(runs) - runs.cells)
    deadlines, slots = deadlines.clip(max=block.shape[1]), block.panel.clock % slot_count
    spans = [[limit(ends, deadlines, dtype=np.intp) for ends in bounds] for limit in (np.minimum, np.maximum)]

    def sum_by_covered_slot(values: NDArray) -> NDArray:
        """Add the value of each transition to the slots of all periods that it spans."""
        changes = (
            np.subtract(*(np.bincount(ends, values, len(slots) + 1) for ends in span)) for span in spans
        )
        return np.array([np.bincount(slots, row.cumsum()[:-1], slot_count) for row in changes]).clip(0)

    counts = restock_probability * sum_by_covered_slot((at_risk - continuing).clip(0) / (recovery + EPSILON))
    strength, limits = config.restock_prior_strength, config.restock_probability_bounds
    trials = sum_by_covered_slot(at_risk) + strength
    recent = (counts[RECENT] + strength / slot_count) / trials[RECENT]
    probability = np.array([recent, (counts[OVERDUE] + strength * recent) / trials[OVERDUE]])
    # EM is slow in the slots with few sales, so its step is lengthened, within a factor of 2 on the odds.
    log_odds = logit(probability.clip(*limits))
    extension = (config.restock_step_size - 1) * (log_odds - logit(restock_probability))
    return expit(log_odds + extension.clip(-np.log(2), np.log(2))).clip(*limits), counts[RECENT]


def _get_deadlines(runs: Runs, slot_count: int) -> NDArray:
    """Return the first period in which each run is overdue."""
    return runs.get_periods(runs.first) + slot_count


def find_restock_slots(probability: NDArray, counts: NDArray, config: DetectionConfig) -> NDArray:
    """Return the mask of the slots that have a peak of restocks, and in which stockouts usually end."""
    width = config.restock_slot_width
    window_counts, hazard = (
        convolve1d(values, np.ones(width), mode="wrap") for values in (counts, -np.log1p(-probability))
    )
    is_restock = counts == maximum_filter1d(counts, 4 * width + 1, mode="wrap")
    is_restock &= (window_counts >= config.min_restock_share * counts.sum()) & (hazard > np.log(2))
    is_restock[counts.argmax()] = True
    return is_restock


def find_restock_days(
    blocks: Blocks[DetectionBlock], slot_count: int, config: DetectionConfig
) -> NDArray | None:
    """Return the number of stockouts that end in each slot, or None unless one slot stands out."""

    def count_recoveries(block: DetectionBlock) -> NDArray:
        posterior = block.get_posterior()
        runs = posterior.candidates.runs
        last = runs.last
        last = last[(posterior.stockout_probability.take(last) > 0.5) & ~runs.is_trailing]
        return np.bincount((block.panel.clock[runs.get_periods(last)] + 1) % slot_count, minlength=slot_count)

    counts = np.sum(list(blocks.map(count_recoveries)), axis=0)
    threshold = config.min_restock_day_ratio * counts.mean()
    return counts if counts.max() > threshold + 3 * np.sqrt(threshold) + 3 else None
