"""The series that are on sale only in spells without a cycle, such as irregular promotions."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._config.availability import AvailabilityConfig
from .._data.observations import Availability, Observations, PerSeries, State, append_default
from .._data.selection import select_series
from .._parallel import Blocks
from .._stats.run_length import find_runs
from .._stats.sums import EPSILON, count_by_series, make_prefix_mask
from .slot_evidence import compute_log_likelihood, compute_open_share, get_no_sale_mask


@dataclass(frozen=True)
class SpellParameters:
    """The lengths from which an open and an ended run of zeros are gaps. Most series have infinite ones."""

    min_gap_lengths: PerSeries


def fit_spells(blocks: Blocks, config: AvailabilityConfig) -> SpellParameters | None:
    """Find the series whose gaps take more of their time than stockouts plausibly do."""

    def test_block(block: Observations) -> list[NDArray]:
        lengths = np.full((block.shape[0], 2), np.inf)
        rows = np.flatnonzero(_has_clustered_sales(block, config))
        if len(rows):
            lengths[rows] = _find_min_gap_lengths(select_series(block, rows), config)
        return [lengths]

    (lengths,) = blocks.collect(test_block)
    return SpellParameters(append_default(lengths, np.inf)) if np.isfinite(lengths).any() else None


def compute_spells(
    parameters: SpellParameters, block: Observations, state: State
) -> tuple[Observations, State]:
    """Mark the gaps."""
    lengths = parameters.min_gap_lengths[block.parameter_index]
    rows, run_length = np.flatnonzero(np.isfinite(lengths[:, 0])), np.zeros(len(lengths), np.float32)
    if len(rows):
        part, mask = select_series(block, rows), np.zeros(block.shape, bool)
        runs = find_runs(get_no_sale_mask(part), part.has_sale, block.checkpoint)
        sums, run_length[rows] = runs.accumulate(
            runs.gather_cells(part.is_zero), state.get("run_length", run_length)[rows], block.is_causal
        )
        is_open = block.is_causal | runs.is_trailing
        mask[rows] = runs.make_grid(sums > runs.expand_runs(np.where(is_open, *lengths[rows[runs.series]].T)))
        block = block.mark_unavailable(mask, Availability.OFF_SEASON)
    return block, {"run_length": run_length}


def _get_gap_mask(block: Observations) -> NDArray:
    """Return the cells after the first sale that have no sale, unless closed."""
    is_absent = ~block.is_on_sale & (block.availability != np.uint8(Availability.CLOSED))
    return (get_no_sale_mask(block) | is_absent) & ~make_prefix_mask(
        block.has_sale.argmax(axis=1), block.shape[1]
    )


def _has_clustered_sales(block: Observations, config: AvailabilityConfig) -> NDArray:
    """Return whether each series sells on under half of its days, and more often than that after a sale."""
    has_sale, day_length = block.has_sale, round(config.periods_per_day)
    if day_length > 1:
        has_sale = np.logical_or.reduceat(has_sale, np.arange(0, block.shape[1], day_length), axis=1)
    sales = count_by_series(has_sale)
    share = sales / (has_sale.shape[1] - has_sale.argmax(axis=1))
    pair_count = count_by_series(has_sale[:, 1:] & has_sale[:, :-1])
    return (share < 1 / 2) & ((day_length > 1) | (pair_count > 1.5 * share * sales + 2))


def _find_min_gap_lengths(block: Observations, config: AvailabilityConfig) -> NDArray:
    """Split the runs without sales into chance and gaps, and test the gaps against chance and stockouts."""
    is_member, sales = _get_gap_mask(block), count_by_series(block.has_sale)
    runs = find_runs(is_member, block.has_sale)
    trials = sales + runs.cell_count

    def sum_runs(values: NDArray) -> NDArray:
        return np.bincount(runs.series, values, len(sales))

    open_share = compute_open_share(block, config)
    # The share of the sales that another one follows estimates the rate within spells.
    zero_evidence = -np.log((sum_runs(np.ones(len(runs.series))) + 1) / (sales + 2)).clip(max=-EPSILON)
    is_gap = runs.length > (config.min_chance_evidence / zero_evidence)[runs.series]
    is_gap &= runs.length >= (config.min_gap_length * open_share)[runs.series]
    gap_count, gap_length = sum_runs(is_gap), sum_runs(is_gap * runs.length)
    spell_length = trials - gap_length
    chance_evidence = (
        compute_log_likelihood(sales, spell_length)
        + compute_log_likelihood(gap_count, np.maximum(sales, gap_count))
        + compute_log_likelihood(gap_count, gap_length)
        - compute_log_likelihood(sales, trials)
    )

    unexplained = is_gap * runs.sum_by_run(runs.gather_cells(block.is_zero))
    explained = is_gap * ~runs.is_trailing * runs.sum_by_run(~runs.gather_cells(block.is_on_sale))
    weighted = np.minimum(unexplained + explained, config.max_stockout_length)
    # With exponential lengths, k gaps whose odds of time are x have the likelihood (r / (r + x) ** 2) ** k
    # under the true odds r. That is ``stockout_odds`` for stockouts, and its inverse for spells.
    odds, stockout_odds = sum_runs(weighted) / (spell_length + 1), config.chronic_stockout_odds
    stockout_evidence = (
        2 * sum_runs(weighted > 0) * np.log((stockout_odds + odds) / (1 + stockout_odds * odds))
    )
    is_found = (
        (chance_evidence > config.min_chance_evidence)
        & (stockout_evidence > config.min_stockout_evidence)
        # Where a cycle explains the gaps, the others are stockouts, unless the gaps often overrun it.
        & (sum_runs(unexplained * (1 + (explained > 0))) > stockout_odds * spell_length)
    )
    zero_evidence = -np.log1p(-(sales + 1) / (spell_length + 2))
    # Within a day, a run without sales is a sell-out.
    day_length = config.periods_per_day * open_share - 1
    open_length = np.maximum(config.min_stockout_evidence / zero_evidence, day_length)
    # An open run may be the start of a gap. One that ended soon, for the length of a spell, was a stockout.
    stockout_length = np.minimum(
        stockout_odds * spell_length / (gap_count + 1), config.min_gap_length * open_share - 1
    )
    lengths = np.column_stack([open_length, np.maximum(open_length, stockout_length)])
    return np.where(is_found[:, None], lengths, np.inf)
