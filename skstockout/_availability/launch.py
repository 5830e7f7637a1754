"""The periods before a series begins to sell."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .._config.availability import AvailabilityConfig
from .._data.observations import Availability, Observations, PerSeries, State, append_default
from .._data.selection import select_series
from .._parallel import Blocks
from .._stats.sums import count_by_series, make_prefix_mask
from .slot_evidence import compute_log_likelihood, get_no_sale_mask

NEVER = np.iinfo(np.int64).max // 2


@dataclass(frozen=True)
class LaunchParameters:
    """Each series' first sale and first regular sale, in periods from the start of ``fit``, or ``NEVER``."""

    first_sale: PerSeries
    launch: PerSeries
    config: AvailabilityConfig


def fit_launch(blocks: Blocks, config: AvailabilityConfig) -> LaunchParameters:
    """Find the launches."""

    def find_periods(block: Observations) -> list[NDArray]:
        first_sale = _find_first_sale(block)
        launch = _skip_test_sales(block, first_sale, config, is_single=blocks.series_count == 1)
        return [first_sale + block.start, launch + block.start]

    first_sale, launch = (
        append_default(periods.clip(max=NEVER), NEVER) for periods in blocks.collect(find_periods)
    )
    return LaunchParameters(first_sale, launch, config)


def compute_launch(
    parameters: LaunchParameters, block: Observations, state: State
) -> tuple[Observations, State]:
    """Mark the periods before the launch, which may lie in ``fit``, an earlier batch or this one."""
    fitted_first_sale, launch = parameters.first_sale[block.parameter_index], _find_first_sale(block)
    is_new, is_earlier = fitted_first_sale == NEVER, launch < fitted_first_sale - block.start
    if is_earlier.any() and not block.is_causal:
        launch = _skip_test_sales(block, launch, parameters.config)
    launch = np.where(is_earlier, launch, parameters.launch[block.parameter_index] - block.start)
    launch = np.where(state.get("has_launched", False), -1, launch)
    is_early = make_prefix_mask(launch, block.shape[1])
    block = block.mark_unavailable(is_early, Availability.NOT_LAUNCHED)
    if block.panel.closed is not None:
        reason = np.uint8(Availability.NOT_LAUNCHED)
        block = replace(block, availability=np.where(is_early & ~block.has_sale, reason, block.availability))
    return replace(block, is_new=is_new), {"has_launched": launch < block.checkpoint}


def _find_first_sale(block: Observations) -> NDArray:
    has_sale = block.has_sale if block.panel.closed is None else block.panel.sales > 0
    first = has_sale.argmax(axis=1)
    return np.where(has_sale[np.arange(len(first)), first], first, NEVER)


def _skip_test_sales(
    block: Observations, first_sale: NDArray, config: AvailabilityConfig, *, is_single: bool = False
) -> NDArray:
    """Return the sale up to which a series sells at a stray rate, or ``first_sale`` if there is none."""
    launch, sales = first_sale.copy(), _SaleAges.from_mask(block.has_sale)
    rows, rank = _find_change_points(sales, config)
    if not len(rows):
        return launch
    block, first, age = select_series(block, rows), first_sale[rows], sales.get_age(rows, rank)
    later_rate = sales.get_later_rate(rows, rank, age)
    # Absent rows are no evidence of a later launch. Recorded stockouts and missing values are weak evidence.
    is_gap = make_prefix_mask(first + age, block.shape[1]) & ~make_prefix_mask(first, block.shape[1])
    zeros, row_count = (count_by_series(is_gap & mask) for mask in (block.is_zero, get_no_sale_mask(block)))
    length = rank + zeros + (row_count - zeros) * config.recorded_weight
    # A series that sells from the start of the data was probably launched before it, so its early sales
    # must be scattered. The data of a single series may well start with its test sale.
    # Closures are not known yet, so a first sale within a week counts as the start, as does one by chance.
    is_at_start = first + block.start < np.maximum(config.min_gap_length, 2 / later_rate)
    is_scattered = 2 * (row_count if is_single else sales.get_age(rows, rank - 1)) > config.quarter_length
    is_later = (rank <= config.max_trial_share * later_rate * length) & (is_scattered | ~is_at_start)
    launch[rows] += age * is_later
    return launch


@dataclass(frozen=True)
class _SaleAges:
    """The periods of the sales in a flat array. A sale's rank is the number of earlier ones in its series."""

    cells: NDArray
    offsets: NDArray
    counts: NDArray

    @classmethod
    def from_mask(cls, has_sale: NDArray) -> Self:
        counts = count_by_series(has_sale)
        return cls(np.flatnonzero(has_sale), counts.cumsum() - counts, counts)

    def get_age(self, rows: NDArray, rank: NDArray) -> NDArray:
        """Return the number of periods from the first sale to that of ``rank``."""
        return self.cells[self.offsets[rows] + rank] - self.cells[self.offsets[rows]]

    def get_lifetime(self, rows: NDArray) -> NDArray:
        return self.get_age(rows, self.counts[rows] - 1) + 1

    def get_later_rate(self, rows: NDArray, rank: NDArray, age: NDArray) -> NDArray:
        return (self.counts[rows] - rank) / (self.get_lifetime(rows) - age)


def _find_change_points(sales: _SaleAges, config: AvailabilityConfig) -> tuple[NDArray, NDArray]:
    """Return the series whose rate rises significantly in the first half of their sales, and the ranks."""

    def compute_shortfall(rows: NDArray, rank: NDArray, age: NDArray) -> NDArray:
        """Return by how many ``rank`` sales in ``age`` periods fall short of the largest stray count."""
        return config.max_trial_share * sales.get_later_rate(rows, rank, age) * age - rank

    # A bound for each doubling of the rank excludes most series.
    rows = np.flatnonzero(sales.counts > 2)[:, None]
    lows = 2 ** np.arange(int(sales.counts.max() // 2).bit_length())
    highs = np.minimum(2 * lows - 1, sales.counts[rows] // 2)
    is_possible = (lows <= highs) & (compute_shortfall(rows, lows, sales.get_age(rows, highs)) >= 0)
    max_ranks = (is_possible * highs).max(axis=1, initial=0)
    rows, max_ranks = rows[max_ranks > 0], max_ranks[max_ranks > 0, None]
    ranks = np.minimum(np.arange(max_ranks.max(initial=1)) + 1, max_ranks)
    ages = sales.get_age(rows, ranks)
    gaps = np.diff(ages, prepend=0)
    # Long gaps must make up most of the time before the launch. After more than one sale, the stock may have
    # run out, so a gap must be twice as long.
    is_eligible = 2 * (gaps * (gaps > 2 * config.min_gap_length)).cumsum(axis=1) > ages
    is_eligible[:, 0] = gaps[:, 0] > config.min_gap_length
    rank = np.where(is_eligible, compute_shortfall(rows, ranks, ages), -np.inf).argmax(axis=1) + 1
    rows, rank = rows[is_eligible.any(axis=1), 0], rank[is_eligible.any(axis=1)]
    count, age, lifetime = sales.counts[rows], sales.get_age(rows, rank), sales.get_lifetime(rows)
    # The first sale carries no information about the rate.
    evidence = compute_log_likelihood(rank - 1, age - 1) + compute_log_likelihood(
        count - rank, lifetime - age
    )
    is_found = evidence - compute_log_likelihood(count - 1, lifetime - 1) > config.min_chance_evidence
    return rows[is_found], rank[is_found]
