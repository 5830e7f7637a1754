"""The baseline strategies: a statistic of a series' in-stock periods, or a mean of the nearest ones."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ._data.observations import Observations, PerSeries, State, append_default
from ._parallel import Blocks
from ._stats.sums import EPSILON, count_by_series, make_prefix_mask

_GATHERED_VALUE_COUNT = 1 << 17  # at a time, to stay in cache


@dataclass(frozen=True)
class BaselineParameters:
    """The mean or median of each series, and any weights of the neighbours, from the nearest outwards."""

    statistic: str
    values: PerSeries
    kernel: NDArray | None


@dataclass(frozen=True, kw_only=True)
class BaselineBlock(Observations):
    """A block with what ``estimate_baseline`` needs.

    Attributes
    ----------
    fallback : grid
        The estimate of a period that has no neighbours.
    neighbours : array of shape (series, 2, periods + 2 * kernel length) or None
        The sales and exposures of the in-stock periods, with the gaps closed, after those of earlier batches.
    is_neighbour : bool grid or None
    """

    fallback: NDArray
    kernel: NDArray | None
    neighbours: NDArray | None = None
    is_neighbour: NDArray | None = None


def fit_baseline(blocks: Blocks, statistic: str, kernel: NDArray | None) -> BaselineParameters:
    """Compute the statistic of each series."""
    (values,) = blocks.collect(
        lambda block: [_compute_statistic(statistic, block.get_sales(), _get_exposure(block))]
    )
    return BaselineParameters(statistic, append_default(values, np.nan), kernel)


def compute_baseline(
    parameters: BaselineParameters, block: Observations, state: State
) -> tuple[BaselineBlock, State]:
    """Prepare the estimates. They are evaluated later, only at the cells that need them."""
    sales, exposure = block.get_sales(), _get_exposure(block)
    fallback = np.broadcast_to(parameters.values[block.parameter_index, None], block.shape)
    if len(rows := np.flatnonzero(np.isnan(fallback[:, 0]))):
        # Series that were never in stock in fit use the batch, and its sell-outs if there is nothing else.
        in_stock, sold_out = (
            _estimate_from_batch(parameters.statistic, sales[rows], weights[rows], block.is_causal)
            for weights in (exposure, block.has_sale & block.is_censored)
        )
        fallback = fallback.copy()
        fallback[rows] = np.nan_to_num(np.where(np.isnan(in_stock), sold_out, in_stock))
    if parameters.kernel is None:
        return block.convert(BaselineBlock, fallback=fallback, kernel=None), {}

    # A zero that was mostly out of stock has little exposure, and must not displace other periods.
    is_neighbour, width = exposure > 0.5 * (block.is_censored & ~block.has_sale), len(parameters.kernel)
    neighbours = np.zeros((len(sales), 2, block.shape[1] + 2 * width))
    neighbours[..., :width] = state.get("neighbours", 0)
    is_filled = make_prefix_mask(count_by_series(is_neighbour), block.shape[1])
    for index, grid in enumerate([sales, exposure]):
        neighbours[:, index, width:-width][is_filled] = grid[is_neighbour]
    windows = sliding_window_view(neighbours, width, axis=2)
    state = {
        "neighbours": windows[np.arange(len(sales)), :, count_by_series(is_neighbour[:, : block.checkpoint])]
    }
    values = {"kernel": parameters.kernel, "neighbours": neighbours, "is_neighbour": is_neighbour}
    return block.convert(BaselineBlock, fallback=fallback, **values), state


def estimate_baseline(block: BaselineBlock, cells: NDArray) -> NDArray:
    """Return the estimates at flat indices."""
    series, periods = np.divmod(cells, block.shape[1])
    estimates = block.fallback[series, periods]
    if block.kernel is None or block.neighbours is None or block.is_neighbour is None:
        return estimates
    kernel, windows = block.kernel, sliding_window_view(block.neighbours, len(block.kernel), axis=2)
    count = np.cumsum(block.is_neighbour, axis=1, dtype=np.int32).take(cells)
    sums = np.zeros((len(cells), 2))
    for chunk in np.array_split(np.arange(len(cells)), len(cells) * len(kernel) // _GATHERED_VALUE_COUNT + 1):
        before = count[chunk] - block.is_neighbour.take(cells[chunk])
        sums[chunk] = np.vecdot(windows[series[chunk], :, before], kernel[::-1])
        if not block.is_causal:
            sums[chunk] += np.vecdot(windows[series[chunk], :, count[chunk] + len(kernel)], kernel)
    return np.divide(sums[:, 0], sums[:, 1], out=estimates, where=sums[:, 1] > 0)


def _get_exposure(block: Observations) -> NDArray:
    """Return the share of each period that was in stock."""
    record = block.panel.stockout
    return block.is_observed * (1.0 if record is None else 1 - record.astype(float))


def _compute_statistic(statistic: str, sales: NDArray, exposure: NDArray) -> NDArray:
    """Return each series' weighted mean or median of sales per whole period, or NaN without exposure."""
    if statistic == "mean":
        total = exposure.sum(axis=1)
        return (sales * (exposure > 0)).sum(axis=1) / np.where(total > 0, total, np.nan)
    rates = sales / np.where(exposure > 0, exposure, np.nan)  # NaN sorts last
    order = np.argsort(rates, axis=1)
    cumulative = np.take_along_axis(exposure, order, 1).cumsum(axis=1)
    half = cumulative[:, -1:] / 2
    # At a tie, the median is midway between two values.
    middle = np.column_stack(
        [(cumulative >= half - EPSILON).argmax(axis=1), (cumulative > half + EPSILON).argmax(axis=1)]
    )
    return np.take_along_axis(rates, np.take_along_axis(order, middle, 1), 1).mean(axis=1)


def _estimate_from_batch(statistic: str, sales: NDArray, exposure: NDArray, is_causal: bool) -> NDArray:
    if not is_causal:
        return _compute_statistic(statistic, sales, exposure)[:, None]
    rates = pd.DataFrame((sales / np.where(exposure, exposure, np.nan)).T)
    return rates.expanding().agg(statistic).to_numpy().T
