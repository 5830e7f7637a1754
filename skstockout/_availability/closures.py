"""The dates on which a whole store, or the whole panel, was closed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from .._config.availability import AvailabilityConfig
from .._data.observations import Availability, Observations, PerSeries, State, append_default
from .._data.selection import get_group_codes
from .._parallel import Blocks
from .._stats.run_length import find_runs
from .._stats.sums import EPSILON, sum_by_group, sum_by_slot

# More than one series must have been expected to sell: a single one may be out of stock.
_MIN_EXPECTED_SELLER_COUNT = 1.5
_EM_ITERATION_COUNT = 10


@dataclass(frozen=True)
class DateClosures:
    """Each series' probability of a sale while open, by time of day, and the closure rate of its store."""

    grouping: int
    sale_share: PerSeries
    closure_rate: PerSeries
    config: AvailabilityConfig


@dataclass(frozen=True)
class StoreCalendar:
    """Totals across the series of each store.

    Attributes
    ----------
    is_closed : bool array of shape (stores, periods)
    cumulative_activity : array of shape (stores, periods + 1)
        The sum of ``_compute_activity`` over the earlier dates.
    state : State
        With a row per store. Each series carries a copy of its store's row.
    """

    is_closed: NDArray
    cumulative_activity: NDArray
    state: State


@dataclass(frozen=True)
class _StoreEvidence:
    """The evidence of a closure on each date, and in the run of dates that contains it."""

    by_date: NDArray
    by_run: NDArray
    cumulative_activity: NDArray
    state: State


def fit_date_closures(
    blocks: Blocks, grouping: int, config: AvailabilityConfig
) -> tuple[DateClosures, StoreCalendar]:
    """Estimate the shares, then the rate of each store by EM on a mixture of open and closed dates."""
    (seller_count,) = blocks.sum_by_group(grouping, lambda block: [block.has_sale])

    day_length = max(round(config.periods_per_day), 1)

    def count_cells(block: Observations) -> list[NDArray]:
        has_seller = (seller_count[:, block.periods] > 0)[get_group_codes(block.panel)[grouping]]
        masks = block.is_zero & has_seller, block.has_sale
        return [sum_by_slot(mask, block.panel.clock % day_length, day_length) for mask in masks]

    zeros, sales = blocks.collect(count_cells)
    mean_share = (sales.sum(axis=1, keepdims=True) + 1) / ((zeros + sales).sum(axis=1, keepdims=True) + 2)
    sale_share = (sales + 2 * mean_share) / (zeros + sales + 2)
    sale_share = sale_share.clip(max=1 - 1e-3)
    sale_share = append_default(sale_share, sale_share.mean(axis=0), np.float32)
    rate = prior_rate = config.prior_closure_count / config.prior_period_count
    parameters = DateClosures(grouping, sale_share, np.full(len(sale_share), prior_rate), config)
    states: list[State] = [{}] * len(blocks.items)
    evidence = _compute_store_evidence(parameters, blocks, states, seller_count)
    ratios = evidence.by_date[:, evidence.by_date.any(axis=0)]
    for _ in range(_EM_ITERATION_COUNT):
        closure_count = expit(ratios + logit(rate)).sum(axis=1, where=ratios > 0, keepdims=True)
        rate = (closure_count + config.prior_closure_count) / (
            blocks.period_count + config.prior_period_count
        )
    rates = append_default(np.ravel(rate)[blocks.get_group_codes(grouping)], prior_rate)
    parameters = replace(parameters, closure_rate=rates)
    return parameters, _make_calendar(parameters, blocks, evidence)


def aggregate_date_closures(
    parameters: DateClosures, blocks: Blocks, states: Sequence[State]
) -> StoreCalendar:
    """Decide which dates are closed."""
    (seller_count,) = blocks.sum_by_group(parameters.grouping, lambda block: [block.has_sale])
    evidence = _compute_store_evidence(parameters, blocks, states, seller_count)
    return _make_calendar(parameters, blocks, evidence)


def compute_date_closures(
    parameters: DateClosures, block: Observations, state: State, calendar: StoreCalendar
) -> tuple[Observations, State]:
    """Mark the closed dates, and sum the store's activity since each series' last sale."""
    stores = get_group_codes(block.panel)[parameters.grouping]
    checkpoint = np.array([block.checkpoint])
    idle_count = _count_idle_dates(block, state, calendar.cumulative_activity, stores, checkpoint)[:, 0]
    if calendar.is_closed.any():
        block = block.mark_unavailable(calendar.is_closed[stores, block.periods], Availability.CLOSED)
    return block, {"idle_count": idle_count} | {
        name: values[stores] for name, values in calendar.state.items()
    }


def _count_idle_dates(
    block: Observations, state: State, cumulative_activity: NDArray, stores: NDArray, dates: NDArray
) -> NDArray:
    """Return the activity of each series' store between its last sale and each of ``dates``."""
    positions = np.arange(1, dates[-1] + 1, dtype=np.min_scalar_type(block.shape[1]))
    after_sale = np.zeros((block.shape[0], dates[-1] + 1), positions.dtype)
    np.multiply(block.has_sale[:, : dates[-1]], positions, out=after_sale[:, 1:])
    starts = np.maximum.reduceat(after_sale, np.append(0, dates[:-1] + 1), axis=1)
    starts = np.maximum.accumulate(starts, axis=1)
    offsets = (stores * cumulative_activity.shape[1] + block.periods.start)[:, None]
    counts = cumulative_activity.take(offsets + dates) - cumulative_activity.take(offsets + starts)
    return counts + (starts == 0) * np.c_[state["idle_count"]] if state else counts


def _get_store_values(blocks: Blocks, grouping: int, series_values: NDArray | float) -> NDArray:
    stores = blocks.get_group_codes(grouping)
    values = np.zeros(stores.max() + 1)
    np.maximum.at(values, stores, series_values)  # a new series has 0
    return values


def _compute_store_evidence(
    parameters: DateClosures, blocks: Blocks, states: Sequence[State], seller_count: NDArray
) -> _StoreEvidence:
    peak, run_evidence = (
        _get_store_values(
            blocks, parameters.grouping, np.concatenate([state[name] for state in states]) if states[0] else 0
        )
        for name in ("peak_seller_count", "run_evidence")
    )
    activity, peaks = _compute_activity(seller_count, peak, parameters.config)
    is_open, cumulative_activity = activity > 0, np.cumulative_sum(activity, axis=1, include_initial=True)
    evidence = _compute_date_evidence(parameters, blocks, states, seller_count, is_open, cumulative_activity)
    # The dates of a long closure pool their evidence, which a store of slow movers needs.
    checkpoint = min(
        block.periods.start + block.checkpoint
        for block in blocks.items
        if block.periods.stop == blocks.period_count
    )
    runs = find_runs(evidence > 0, is_open, checkpoint)
    sums, run_evidence = runs.accumulate(runs.gather_cells(evidence), run_evidence, blocks.items[0].is_causal)
    state = {"peak_seller_count": peaks[:, checkpoint], "run_evidence": run_evidence}
    # Within a day, the traffic of a store varies too much for a single period to need less than a run does.
    if parameters.config.periods_per_day > 1:
        evidence = (evidence - parameters.config.min_chance_evidence).clip(0)
    return _StoreEvidence(evidence, runs.make_grid(sums), cumulative_activity, state)


def _make_calendar(parameters: DateClosures, blocks: Blocks, evidence: _StoreEvidence) -> StoreCalendar:
    rates = parameters.closure_rate[blocks.gather(lambda block: block.parameter_index)]
    threshold = -logit(_get_store_values(blocks, parameters.grouping, rates))[:, None]
    ratios = np.maximum(evidence.by_date, evidence.by_run - parameters.config.min_chance_evidence)
    return StoreCalendar(ratios > threshold, evidence.cumulative_activity, evidence.state)


def _compute_activity(
    seller_count: NDArray, initial_peak: NDArray, config: AvailabilityConfig
) -> tuple[NDArray, NDArray]:
    """Return the activity of each store, and its decaying peak number of sellers before each date.

    The activity rises from 0, with no more than stray sellers, to 1 at the peak.
    """
    log_decay = np.arange(seller_count.shape[1] + 1) / config.quarter_length
    counts = np.column_stack([initial_peak, seller_count]).astype(float)
    peaks = np.exp2(np.maximum.accumulate(np.log2(counts + EPSILON) + log_decay, axis=1) - log_decay)
    activity = (seller_count / peaks[:, :-1] - config.max_stray_share) / (1 - config.max_stray_share)
    return activity.clip(0, 1).astype(np.float32), peaks


def _compute_date_evidence(
    parameters: DateClosures,
    blocks: Blocks,
    states: Sequence[State],
    seller_count: NDArray,
    is_open: NDArray,
    cumulative_activity: NDArray,
) -> NDArray:
    """Return the log-likelihood ratio of a closure for each store and date, or 0 if that is larger."""
    config, grouping = parameters.config, parameters.grouping
    if is_open.all() or _is_one_product(blocks, grouping):
        return np.zeros(is_open.shape)
    shares = parameters.sale_share[blocks.gather(lambda block: block.parameter_index)]
    max_expected_count = sum_by_group(shares, blocks.get_group_codes(grouping))

    def is_testable(expected_count: NDArray, actual_count: NDArray) -> NDArray:
        is_stray = actual_count <= config.max_stray_share * (expected_count + actual_count)
        return is_stray & (expected_count > _MIN_EXPECTED_SELLER_COUNT)

    def sum_block(block: Observations, state: State) -> tuple[NDArray, NDArray, list[NDArray]]:
        stores, codes = np.unique(get_group_codes(block.panel)[grouping], return_inverse=True)
        slots = block.panel.clock % shares.shape[1]
        is_in_doubt = is_testable(max_expected_count[stores][:, slots], seller_count[stores, block.periods])
        is_in_doubt &= ~is_open[stores, block.periods]
        dates = np.flatnonzero(is_in_doubt.any(axis=0) & block.is_zero.any(axis=0))
        if not len(dates):
            return stores, dates, [np.zeros((len(stores), 0))] * 2
        idle_count = _count_idle_dates(block, state, cumulative_activity, stores[codes], dates)
        share = parameters.sale_share[block.parameter_index][:, slots[dates]]
        # A series that had stopped while the store was selling may be out of stock, and zero in any case.
        in_stock_likelihood = np.exp(idle_count * np.log1p(-share))
        share *= block.is_zero[:, dates] * in_stock_likelihood
        share /= in_stock_likelihood + config.stockout_share * (1 - in_stock_likelihood)
        sums = [sum_by_group(term, codes) for term in (share, -np.log1p(-share))]
        return stores, dates + block.periods.start, sums

    expected_count, evidence = totals = np.zeros((2, *is_open.shape))
    for stores, dates, sums in blocks.map(sum_block, states):
        totals[:, stores[:, None], dates] += sums
    # Stray sellers have a typical rate well under the largest.
    evidence += 2 * np.log(config.max_stray_share) * seller_count
    return evidence.clip(0) * (is_testable(expected_count, seller_count) & ~is_open)


def _is_one_product(blocks: Blocks, grouping: int) -> bool:
    """Return whether all series are one product, for which selling nowhere is a stockout, not a closure."""
    has_groups = grouping == 0 and bool(blocks.items[0].panel.groups)
    return has_groups and not any(codes.any() for block in blocks.items for codes in block.panel.groups)
