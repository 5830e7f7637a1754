"""The runs without regular sales that last longer than a stockout plausibly does."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from .._config.availability import AvailabilityConfig
from .._data.observations import Availability, Observations, PerSeries, State, append_default
from .._parallel import Blocks
from .._stats.run_length import find_runs
from .._stats.sums import count_by_series, find_last_index, make_prefix_mask
from .slot_evidence import compute_open_share, get_no_sale_mask
from .stray_sales import compute_stray_window, find_regular_sales


@dataclass(frozen=True)
class DelistingParameters:
    """The limits on the runs of each series.

    Attributes
    ----------
    open_share : array
        See ``compute_open_share``. It converts a duration to periods on sale.
    max_chance_length : array
        The longest run that sampling variation explains, in periods on sale.
    stray_window : array
        See ``find_regular_sales``.
    last_sale : array
        The period of the last sale in ``fit``, for a batch that starts between it and ``fit_period_count``.
    max_open_zero_length : float
        The limit on an open run of zeros, which is lower in a panel with many delistings.
    """

    open_share: PerSeries
    max_chance_length: PerSeries
    stray_window: PerSeries
    last_sale: PerSeries
    fit_period_count: int
    max_open_zero_length: float
    config: AvailabilityConfig


def fit_delisting(blocks: Blocks, config: AvailabilityConfig) -> DelistingParameters:
    """Measure how often each series sells between its launch and its last sale."""

    def count_cells(block: Observations) -> list[NDArray]:
        last_sale = find_last_index(block.has_sale)
        is_listed = make_prefix_mask(last_sale + 1, block.shape[1])
        has_no_sale = get_no_sale_mask(block)
        masks = (
            block.has_sale,
            # NaN counts as zero, so that an imputer finds the limits of the detector that wrote it.
            has_no_sale if block.panel.stockout is None else has_no_sale & ~block.is_censored,
            block.availability == np.uint8(Availability.NOT_LAUNCHED),
        )
        counts = [count_by_series(mask & is_listed) for mask in masks]
        # Absent rows, missing values and closures do not show how runs of zeros end.
        counts.append(count_by_series(block.is_zero & ~is_listed) * (last_sale >= 0))
        return [last_sale, last_sale + block.start, compute_open_share(block, config), *counts]

    last_index, last_sale, open_share, sales, zeros, not_launched, final_zeros = blocks.collect(count_cells)
    # The beta-binomial probability of n more zeros is about (1 + n / scale) ** -shape. The Jeffreys prior
    # replaces the first sale, which carries no information about the rate. Alone, that prior expects
    # rates near 1 too often, so a series with a single sale has a uniform one.
    shape, prior_zero_count = sales.clip(1), np.where(sales > 1, 0.5, 1)
    scale = np.exp((gammaln(zeros + shape + prior_zero_count) - gammaln(zeros + prior_zero_count)) / shape)
    limits = np.column_stack(
        [
            open_share,
            scale * np.expm1((config.min_chance_evidence + np.log(shape)) / shape),  # each sale starts a test
            compute_stray_window(sales, last_index + 1 - not_launched, config),
        ]
    )
    has_sold = np.append(sales > 0, False)
    typical = np.median(limits[sales > 0] if sales.any() else limits, axis=0)
    open_share, max_chance_length, stray_window = np.where(
        has_sold[:, None], append_default(limits, 0), typical
    ).T
    last_sale = np.where(has_sold, append_default(last_sale, 0), np.inf)
    max_length = _fit_open_limit(
        blocks, final_zeros / open_share[:-1], max_chance_length / open_share, config
    )
    return DelistingParameters(
        open_share, max_chance_length, stray_window, last_sale, blocks.period_count, max_length, config
    )


def _fit_open_limit(
    blocks: Blocks, open_lengths: NDArray, max_chance_length: PerSeries, config: AvailabilityConfig
) -> float:
    """Return the length from which the runs of the panel more often lasted for good than ended."""
    limit, scale = config.max_open_stockout_length, config.stockout_scale_days * config.periods_per_day
    is_delisted = open_lengths > max_chance_length[:-1].clip(limit)
    if limit == config.max_stockout_length or is_delisted.sum() < config.prior_delisting_count:
        return limit

    def find_lengths(block: Observations) -> list[NDArray]:
        cells = np.flatnonzero(block.has_sale)
        index = np.flatnonzero(np.diff(cells) > 2 * scale)
        series, lengths = cells[index] // block.shape[1], cells[index + 1] - cells[index] - 1
        is_ended = (series == cells[index + 1] // block.shape[1]) & (lengths <= config.max_stockout_length)
        return [lengths[is_ended & (lengths > max_chance_length[block.parameter_index[series]])]]

    (lengths,) = blocks.collect(find_lengths)
    # A stockout of under twice the usual length is always plausible. The prior has even odds at ``limit``.
    candidates = np.arange(np.ceil(2 * scale), limit)
    stockout_counts = len(lengths) - np.searchsorted(np.sort(lengths), candidates, side="right")
    prior_counts = config.prior_delisting_count * (limit - candidates) / (scale + candidates)
    return float(candidates[stockout_counts + prior_counts < is_delisted.sum()].min(initial=limit))


def compute_delisting(
    parameters: DelistingParameters, block: Observations, state: State
) -> tuple[Observations, State]:
    """Mark the long runs. An absent or future row continues a run without adding to its length."""
    index, config = block.parameter_index, parameters.config
    open_share, window = parameters.open_share[index], parameters.stray_window[index]
    if not state:
        elapsed = (block.start - 1 - parameters.last_sale[index]).clip(0) * (
            block.start <= parameters.fit_period_count
        )
        state = dict.fromkeys(("row_count", "known_length"), (elapsed * open_share).astype(np.float32))
    limit, open_limit, zero_limit = np.ceil(
        np.outer(
            (config.max_stockout_length, config.max_open_stockout_length, parameters.max_open_zero_length),
            open_share,
        )
    )
    # A closure that lasts to the end of the data adds to the length of the open runs.
    closed_length = _measure_final_closure(block) * open_share * (not block.is_causal)
    is_selected = _select_cells(
        block, window, (zero_limit - closed_length).min(), state["row_count"] > 0, config
    )
    ages = state.get("ages", np.zeros((len(index), config.regular_sale_count - 1)))
    is_regular, ages = find_regular_sales(
        block.has_sale & is_selected, window, ages, is_causal=block.is_causal, stop=block.checkpoint
    )
    runs = find_runs(block.is_on_sale & ~block.has_sale & is_selected, is_regular, block.checkpoint)
    is_zero = runs.gather_cells(block.is_zero)
    known_weight = is_zero
    if block.panel.stockout is not None:
        known_weight = is_zero + runs.gather_cells(block.is_censored) * config.recorded_weight
    has_row = runs.gather_cells(get_no_sale_mask(block))
    row_count, final_row_count = runs.accumulate(has_row, state["row_count"], block.is_causal)
    known_length, final_known_length = runs.accumulate(known_weight, state["known_length"], block.is_causal)

    # Missing values count only while the run is open: sales that resume after them show a gap in the data.
    is_open = block.is_causal | runs.expand_runs(runs.is_trailing)
    if closed_length.any():
        row_count += is_open * runs.expand_series(closed_length)
    is_too_long = known_length > runs.expand_series(limit)
    is_delisted = is_too_long | is_open & (row_count > runs.expand_series(open_limit))
    if parameters.max_open_zero_length < config.max_open_stockout_length:
        is_delisted |= is_open & is_zero & (known_length > runs.expand_series(zero_limit))
    is_delisted &= is_too_long & is_zero | (
        row_count > runs.expand_series(parameters.max_chance_length[index])
    )
    if is_delisted.any():
        block = block.mark_unavailable(runs.make_grid(is_delisted), Availability.DELISTED)
    return block, {"row_count": final_row_count, "known_length": final_known_length, "ages": ages}


def _measure_final_closure(block: Observations) -> NDArray:
    """Return the length of the closure in which each series ends, or 0. Absent rows do not interrupt it."""
    is_closed = block.availability == np.uint8(Availability.CLOSED)
    is_open = ~is_closed if block.panel.has_row is None else ~is_closed & block.panel.has_row
    rows, lengths = np.flatnonzero(~is_open[:, -1]), np.zeros(block.shape[0])
    lengths[rows] = (find_last_index(is_closed[rows]) - find_last_index(is_open[rows])).clip(0)
    return lengths


def _select_cells(
    block: Observations, window: NDArray, limit: float, is_idle: NDArray, config: AvailabilityConfig
) -> NDArray:
    """Return the cells on which the state and the runs over ``limit`` depend. The rest are skipped."""
    (series_count, period_count), stop = block.shape, block.checkpoint
    # A long run covers a whole chunk, and ends in the next chunk that has too many sales to be stray.
    length = int(np.clip(limit / 2, 1, period_count))
    chunks = block.has_sale[:, : period_count // length * length].reshape(series_count, -1, length)
    max_stray_count = (config.regular_sale_count - 1) * np.ceil(length / window)[:, None]
    is_sparse = (
        np.einsum("ijk->ij", chunks.view(np.uint8), dtype=np.min_scalar_type(length)) <= max_stray_count
    )
    is_sparse = np.column_stack([is_idle, is_sparse, np.zeros((series_count, 2), bool)])
    is_selected = (is_sparse[:, :-2] | is_sparse[:, 1:-1] | is_sparse[:, 2:]).repeat(length, axis=1)[
        :, :period_count
    ]
    recent = slice(max(stop - min(int(window.min()), length), 0), stop)
    is_selected[:, recent] = True
    is_slow = count_by_series(block.has_sale[:, recent]) < config.regular_sale_count
    is_selected[is_slow, max(stop - 2 * length, 0) : stop] = True
    return is_selected
