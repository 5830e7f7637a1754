"""The part of the year in which a series is not on sale. Its ends vary from year to year."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._config.availability import AvailabilityConfig
from .._data.observations import Availability, Observations, PerSeries, State
from .._data.selection import get_year_slots, select_series
from .._parallel import Blocks
from .._stats.run_length import find_runs
from .._stats.sums import count_by_series
from .cycles import has_yearly_zero_runs
from .slot_evidence import compute_arc_evidence, count_slots, get_no_sale_mask, select_by_false_discovery_rate

IN_SEASON, USUALLY_ABSENT, ALWAYS_ABSENT = range(3)


@dataclass(frozen=True)
class OffSeasonParameters:
    """The kind of each slot of the year for each series, and the number of periods in a month."""

    slot_kinds: PerSeries
    month_length: float


def fit_off_seasons(
    blocks: Blocks, periods_per_year: float, config: AvailabilityConfig
) -> OffSeasonParameters:
    """Find the arcs of the year in which each series rarely sells, and those in which it never sells."""
    slot_count, lag = min(round(periods_per_year), 365), round(365 * config.periods_per_day)

    def test_block(block: Observations) -> list[NDArray]:
        no_evidence = np.zeros((0, slot_count), np.float32)
        if block.shape[1] <= lag:
            return [np.zeros(block.shape[0], bool), no_evidence, no_evidence]
        # The year before the launch may hold an off-season too.
        is_early = block.availability == np.uint8(Availability.NOT_LAUNCHED)
        is_early[:, :-lag] &= ~is_early[:, lag:]
        has_no_sale = get_no_sale_mask(block) | (
            is_early if block.panel.has_row is None else is_early & block.panel.has_row
        )
        is_tested = has_yearly_zero_runs(block.has_sale, has_no_sale, lag, config.min_autocorrelation)
        if not is_tested.any():
            return [is_tested, no_evidence, no_evidence]
        block, has_no_sale = select_series(block, np.flatnonzero(is_tested)), has_no_sale[is_tested]
        slots = get_year_slots(block.panel, slot_count)
        statistics, evidence = count_slots(block.has_sale, has_no_sale, slots, slot_count), []
        # Years without sales lower the rate of a slot, but not the rate in the period after a sale.
        pair_count = count_by_series(block.has_sale[:, 1:] & block.has_sale[:, :-1])
        expected, lower_bound = (
            np.maximum(
                statistics.expected,
                statistics.trials * (count / (count_by_series(block.has_sale) + 1))[:, None],
            )
            for count in (pair_count, pair_count - np.sqrt(pair_count))
        )
        statistics = replace(statistics, expected=lower_bound)
        for share in config.max_usual_sale_share, config.max_stray_share:
            is_rare = statistics.sales <= share * expected
            # A stray sale does not split an arc.
            is_in_arc = is_rare | np.roll(is_rare, 1, axis=1) & np.roll(is_rare, -1, axis=1)
            evidence.append(
                is_rare
                * compute_arc_evidence(
                    block, has_no_sale, slots, statistics, is_in_arc, config, is_yearly=True
                )
            )
        return [is_tested, *evidence]

    is_tested, *evidence = blocks.collect(test_block)
    slot_kinds = np.zeros((blocks.series_count + 1, slot_count), np.uint8)
    is_usually_absent, is_always_absent = (
        select_by_false_discovery_rate(ratios, blocks.series_count, config.min_chance_evidence)
        for ratios in evidence
    )
    slot_kinds[:-1][is_tested] = np.where(is_always_absent, ALWAYS_ABSENT, is_usually_absent)
    return OffSeasonParameters(slot_kinds, periods_per_year / 12)


def compute_off_seasons(
    parameters: OffSeasonParameters, block: Observations, state: State
) -> tuple[Observations, State]:
    """Mark the slots that never sell, and the runs of which over a third lies in absent slots."""
    kinds = parameters.slot_kinds[block.parameter_index]
    rows, run_weights = np.flatnonzero(kinds.any(axis=1)), np.zeros((block.shape[0], 2), np.float32)
    if len(rows):
        kinds = kinds[rows].take(get_year_slots(block.panel, kinds.shape[1]), axis=1)
        runs = find_runs(get_no_sale_mask(block)[rows], block.has_sale[rows], block.checkpoint)
        mask, initial = np.zeros(block.shape, bool), state.get("run_weights", run_weights)[rows]
        mask[rows] = kinds == ALWAYS_ABSENT
        # A short run in slots that sell in some years may be a stockout.
        for index, (kind, min_sum) in enumerate(
            [(USUALLY_ABSENT, 2 * parameters.month_length), (ALWAYS_ABSENT, 1)]
        ):
            weights = np.where(runs.gather_cells(kinds) >= kind, 2, -1).astype(np.float32)
            sums, run_weights[rows, index] = runs.accumulate(weights, initial[:, index], block.is_causal)
            mask[rows] |= runs.make_grid(sums >= min_sum)
        block = block.mark_unavailable(mask, Availability.OFF_SEASON)
    return block, {"run_weights": run_weights}
