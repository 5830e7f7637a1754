"""Test whether a series is absent in some slots of a cycle, against sampling zeros and stockouts.

An arc is a maximal range of adjacent slots that rarely sell, such as the hours of the night.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from .._config.availability import AvailabilityConfig
from .._data.observations import Availability, Observations
from .._stats.run_length import find_runs
from .._stats.sums import EPSILON, count_by_series, sum_by_series, sum_by_slot
from .coincidence import ArcCounts, compute_stockout_evidence


@dataclass(frozen=True)
class SlotStatistics:
    """Counts of shape (series, slots): the periods with a sale, all periods, and the sales expected."""

    sales: NDArray
    trials: NDArray
    expected: NDArray


def get_no_sale_mask(block: Observations) -> NDArray:
    """Return the rows that are on sale and have no sale: zeros, recorded stockouts and missing values."""
    has_no_sale = block.is_on_sale & ~block.has_sale
    has_no_sale[:, max(block.shape[1] - block.panel.horizon, 0) :] = False
    return has_no_sale if block.panel.has_row is None else has_no_sale & block.panel.has_row


def compute_open_share(block: Observations, config: AvailabilityConfig) -> NDArray:
    """Return the share of a week in which each series trades. The rest is closed or has no rows."""
    is_open = block.availability != np.uint8(Availability.CLOSED)
    if block.panel.has_row is not None:
        is_open &= block.panel.has_row
    if is_open.all():
        return np.ones(block.shape[0])
    is_launched = block.availability != np.uint8(Availability.NOT_LAUNCHED)
    # The fullest week is the least affected by holidays and by gaps in the data.
    length = int(np.clip(round(7 * config.periods_per_day), 1, block.shape[1]))
    open_count, count = (
        np.einsum(
            "ijk->ij",
            mask[:, block.shape[1] % length :].reshape(len(mask), -1, length).view(np.uint8),
            dtype=np.min_scalar_type(length),
        ).max(axis=1)
        for mask in (is_open & is_launched, is_launched)
    )
    return np.where(open_count > 0, open_count / count.clip(1), 1)


def count_slots(has_sale: NDArray, has_no_sale: NDArray, slots: NDArray, slot_count: int) -> SlotStatistics:
    """Count by slot. ``slots`` has shape (periods,), or is a grid for two slots, with -1 for neither."""
    if slots.ndim == 1:
        sales, zeros = (sum_by_slot(mask, slots, slot_count) for mask in (has_sale, has_no_sale))
    else:
        sales, zeros = (
            np.column_stack([count_by_series(mask & (slots == slot)) for slot in range(slot_count)]).astype(
                float
            )
            for mask in (has_sale, has_no_sale)
        )
    trials = sales + zeros
    # The usual rate is that of the other periods in the slot of a sale, which absent slots do not lower.
    sale_count = sum_by_series(sales)
    mean_rate = sale_count / (sum_by_series(trials) + EPSILON)
    rate = (np.vecdot(sales, sales) - sale_count + mean_rate) / (np.vecdot(sales, trials) - sale_count + 1)
    return SlotStatistics(sales, trials, trials * rate[:, None])


def compute_arc_evidence(
    block: Observations,
    has_no_sale: NDArray,
    slots: NDArray,
    statistics: SlotStatistics,
    is_rare: NDArray,
    config: AvailabilityConfig,
    max_trial_count: float = np.inf,
    *,
    is_yearly: bool = False,
) -> NDArray:
    """Return for each slot the evidence of its arc against sampling zeros, or 0 if stockouts explain it.

    Stockouts are not considered for a series that has a slot with ``max_trial_count`` trials.
    """
    slot_count = is_rare.shape[1]
    evidence = np.zeros(is_rare.shape, np.float32)
    rows = np.flatnonzero(is_rare.any(axis=1))
    if not len(rows):
        return evidence
    sales, trials, expected = (
        grid[rows] for grid in (statistics.sales, statistics.trials, statistics.expected)
    )
    arcs = _label_arcs(is_rare[rows])
    series = np.zeros(arcs.max() + 1, int)
    series[arcs] = np.arange(len(rows))[:, None]
    arc_sales, arc_trials, arc_expected = (
        np.bincount(arcs.ravel(), grid.ravel()) for grid in (sales, trials, expected)
    )
    # The other slots count at the usual rate, so that one absence does not weaken the evidence of another.
    other_sales = sum_by_series(sales)[series] - arc_sales
    other_trials = (other_sales * arc_trials / (arc_expected + EPSILON)).clip(
        other_sales, sum_by_series(trials)[series] - arc_trials
    )
    ratios = compute_log_likelihood(arc_sales, arc_trials) + compute_log_likelihood(other_sales, other_trials)
    ratios -= compute_log_likelihood(arc_sales + other_sales, arc_trials + other_trials) + np.log(slot_count)
    ratios[0] = 0
    ratios[ratios <= config.min_chance_evidence] = 0
    evidence[rows] = ratios[arcs]
    is_tested = (np.bincount(series, ratios, len(rows)) > 0) & (trials.max(axis=1) < max_trial_count)
    if is_tested.any():
        other_counts = (np.vecdot(grid, arcs == 0)[series] for grid in (sales, expected))
        counts = ArcCounts(arc_sales, arc_expected, *other_counts)
        rows, arcs = rows[is_tested], arcs[is_tested]
        cell_arcs = (
            arcs[:, slots]
            if slots.ndim == 1
            else np.take_along_axis(arcs, slots[rows], axis=1) * (slots[rows] >= 0)
        )
        is_zero = (block.is_zero | ~block.is_on_sale)[rows]
        runs = find_runs(has_no_sale[rows], block.has_sale[rows])
        recurrence = compute_stockout_evidence(
            runs, is_zero, block.has_sale[rows], cell_arcs, counts, config, is_yearly
        )
        evidence[rows] *= (recurrence > config.min_stockout_evidence)[arcs]
    return evidence


def select_by_false_discovery_rate(evidence: NDArray, series_count: int, min_evidence: float) -> NDArray:
    """Apply the Benjamini-Hochberg procedure to each slot: the fewer series share it, the more each needs."""
    descending = np.sort(evidence[evidence.any(axis=1)], axis=0)[::-1]
    thresholds = min_evidence + np.log(series_count / np.arange(1, len(descending) + 1))[:, None]
    return evidence > np.where(descending > thresholds, thresholds, np.inf).min(axis=0, initial=np.inf)


def _label_arcs(is_rare: NDArray) -> NDArray:
    """Number the arcs from 1, across all series, joining those that wrap around. Other slots get 0."""
    is_start = is_rare.copy()
    is_start[:, 1:] &= ~is_rare[:, :-1]
    arcs = is_start.cumsum().reshape(is_rare.shape) * is_rare
    return np.where((arcs == arcs[:, -1:]) & is_rare & is_rare[:, :1], arcs[:, :1], arcs)


def compute_log_likelihood(sales: NDArray, trials: NDArray) -> NDArray:
    """Return the maximum Bernoulli log-likelihood."""
    share = sales / (trials + EPSILON)
    return xlogy(sales, share) + xlogy(trials - sales, 1 - share)
