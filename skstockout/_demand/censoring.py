"""Sell-outs as right-censored observations: the E step of the demand model."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._data.observations import State
from .._stats.negative_binomial import compute_tail_mean
from .distribution import DemandBlock


@dataclass(frozen=True)
class SellOutParameters:
    """The multiple of its sales at which the demand of a sell-out starts."""

    initial_ratio: float


def compute_sell_outs(
    parameters: SellOutParameters, block: DemandBlock, state: State
) -> tuple[DemandBlock, State]:
    """Count the sell-outs at an unknown time as observations. The detector leaves them out."""
    if block.panel.stockout is None:
        return block, {}
    is_sell_out = (block.panel.stockout == 1) & (block.counts > 0)
    counts = np.where(is_sell_out, block.counts * np.float32(parameters.initial_ratio), block.counts)
    return replace(block, counts=counts, exposure=block.exposure + is_sell_out), {}


@dataclass(frozen=True)
class CensoringParameters:
    """The E step has no parameters of its own."""


def find_sell_outs(block: DemandBlock) -> tuple[NDArray, NDArray]:
    """Return the flat indices of the sell-outs at an unknown time that the fit uses, and their counts.

    A series that was never in stock is excluded: it has no upper bound, and would rise with every round.
    """
    if block.panel.stockout is None:
        return np.zeros(0, int), np.zeros(0)
    is_sell_out = block.has_sale & (block.panel.stockout == 1) & (block.exposure > 0) & block.was_in_stock
    cells = np.flatnonzero(is_sell_out)
    return cells, block.panel.sales[np.divmod(cells, block.shape[1])] / block.demand.get_units(cells)


def compute_censoring(
    parameters: CensoringParameters, block: DemandBlock, state: State
) -> tuple[DemandBlock, State]:
    """Replace the count of each sell-out with E[demand | demand >= sales]."""
    (cells, lower_bound), counts = find_sell_outs(block), block.counts.copy()
    counts.put(cells, compute_tail_mean(lower_bound, *block.demand.compute_mean_and_size(cells)))
    return replace(block, counts=counts), {}
