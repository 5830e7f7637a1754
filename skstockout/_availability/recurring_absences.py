"""The slots of a cycle, such as Sundays or the days without a promotion, in which a series is not on sale."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import grey_opening

from .._config.availability import AvailabilityConfig
from .._data.observations import Availability, Observations, PerSeries, State, append_default
from .._parallel import Blocks
from .._stats.sums import sum_by_group
from .cycles import Cycle
from .slot_evidence import compute_arc_evidence, count_slots, get_no_sale_mask, select_by_false_discovery_rate


@dataclass(frozen=True)
class RecurringAbsences:
    """The mask of each series' absent slots, and the label that they get."""

    cycle: Cycle
    is_absent: PerSeries
    reason: Availability


def fit_recurring_absences(
    blocks: Blocks,
    cycle: Cycle,
    reason: Availability,
    config: AvailabilityConfig,
    is_tested: NDArray | None = None,
) -> RecurringAbsences:
    """Test the slots of each series, or of those in ``is_tested``, which is indexed as the parameters are."""

    def test_block(block: Observations) -> list[NDArray]:
        slots, has_no_sale = cycle.get_slots(block.panel), get_no_sale_mask(block)
        statistics = count_slots(block.has_sale, has_no_sale, slots, cycle.slot_count)
        is_rare = statistics.sales <= config.max_stray_share * statistics.expected
        if cycle.kind == "listing":
            is_rare = _keep_whole_days(is_rare, config)
        # Stockouts do not coincide in so many cycles, and testing that would be slow for hourly data.
        max_trial_count = config.closed_week_count if cycle.kind == "season" else np.inf
        evidence = compute_arc_evidence(
            block, has_no_sale, slots, statistics, is_rare, config, max_trial_count
        )
        return [evidence, statistics.sales, statistics.trials, statistics.expected]

    tested_blocks = blocks if is_tested is None else blocks.select(is_tested)
    evidence, *statistics = tested_blocks.collect(test_block)
    selling_count = int((~blocks.gather(lambda block: block.is_new)).sum()) or 1
    is_found = select_by_false_discovery_rate(evidence, selling_count, config.min_chance_evidence)
    is_absent = np.zeros((blocks.series_count + 1, cycle.slot_count), bool)
    if is_tested is not None:
        is_absent[:-1][is_tested] = is_found
    elif is_found.any():
        is_absent = _apply_store_hours(blocks, is_found, statistics, config)
    return RecurringAbsences(cycle, is_absent, reason)


def compute_recurring_absences(
    parameters: RecurringAbsences, block: Observations, state: State
) -> tuple[Observations, State]:
    """Mark the absent slots."""
    is_absent = parameters.is_absent[block.parameter_index]
    if not is_absent.any():
        return block, {}
    slots = parameters.cycle.get_slots(block.panel)
    if slots.ndim == 1:
        return block.mark_unavailable(is_absent.take(slots, axis=1), parameters.reason), {}
    mask = (slots == 0) & is_absent[:, :1] | (slots == 1) & is_absent[:, 1:]
    return block.mark_unavailable(mask, parameters.reason), {}


def _apply_store_hours(
    blocks: Blocks, is_found: NDArray, statistics: list[NDArray], config: AvailabilityConfig
) -> PerSeries:
    """Extend the absences of a whole store to its slow movers, and those of the whole panel to new series."""
    sales, trials, expected = statistics
    is_rare = sales <= config.max_stray_share * expected

    def find_closed_slots(stores: NDArray) -> NDArray:
        surplus = sum_by_group(sales - config.max_stray_share * expected, stores)
        return (surplus <= 0) & (sum_by_group(is_found.astype(np.float32), stores) > 0)

    stores = blocks.get_group_codes(max(blocks.store_grouping_count - 1, 0))
    is_store_closed = find_closed_slots(stores)[stores]
    if config.periods_per_day > 1:
        # In an open store, a gradual decline in sales is a sell-out. A closure is abrupt: the
        # slot before the arc sells at half the usual rate or, with the fewer trials of a week, on most days.
        reference = expected if is_rare.shape[1] <= config.periods_per_day else trials
        slots = np.arange(2 * is_rare.shape[1])
        previous = np.maximum.accumulate(np.tile(~is_rare, 2) * slots, axis=1)[:, is_rare.shape[1] :]
        is_abrupt = np.take_along_axis(2 * sales > reference, previous % is_rare.shape[1], axis=1)
        is_found = is_found & is_abrupt | _keep_whole_days(is_found, config)

    return append_default(is_found | is_store_closed & is_rare, find_closed_slots(np.zeros_like(stores)))


def _keep_whole_days(mask: NDArray, config: AvailabilityConfig) -> NDArray:
    """Drop the arcs that are shorter than a day."""
    day_length = round(config.periods_per_day)
    return grey_opening(mask, size=(1, day_length), mode="wrap") if day_length > 1 else mask
