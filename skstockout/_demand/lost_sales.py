"""The demand of the periods that were out of stock, given what was sold in them."""

import numpy as np
from numpy.typing import NDArray

from .._config import DAYS_PER_YEAR
from .._data.observations import Availability, Observations
from .distribution import DemandDistribution


def get_estimated_mask(block: Observations) -> NDArray:
    """Return the rows to fill: missing values and recorded stockouts that are on sale.

    Declared closures are filled with 0, and so are the closures of a series that reports others as 0.
    """
    sales, record = block.panel.sales, block.panel.stockout
    mask = np.isnan(sales) if record is None else np.isnan(sales) | ((record > 0) & (sales >= 0))
    if block.panel.has_row is not None:
        mask &= block.panel.has_row
    is_filled, is_closed = block.is_on_sale, block.availability == np.uint8(Availability.CLOSED)
    if is_closed.any():
        # A daily total needs a 0 for each closed hour, so there any zero suffices.
        is_subdaily = (block.panel.periods_per_year or 0) > 1.5 * DAYS_PER_YEAR
        is_filled |= is_closed & ((sales == 0) & (is_closed | is_subdaily)).any(axis=1, keepdims=True)
    if block.panel.closed is not None:
        is_filled |= is_closed & block.panel.closed
    return mask & is_filled


def get_sales_and_lost_shares(block: Observations, cells: NDArray) -> tuple[NDArray, NDArray]:
    """Return the sales at flat indices, and the recorded shares of demand lost. 1 is an unknown share."""
    index = np.divmod(cells, block.shape[1])
    sales = block.panel.sales[index]
    record = np.zeros(len(cells)) if block.panel.stockout is None else block.panel.stockout[index]
    return np.fmax(sales, 0), np.where(record > 0, np.where(np.isnan(sales), 1, record.astype(float)), 1)


def compute_expected_demand(block: Observations, demand: DemandDistribution, cells: NDArray) -> NDArray:
    """Return the mean demand at flat indices, given any sell-out, and 0 where the item is not on sale."""
    sales, lost_share = get_sales_and_lost_shares(block, cells)
    min_demand = sales * (lost_share == 1) * block.is_censored.take(cells)
    return demand.compute_tail_mean(cells, min_demand) * block.is_on_sale.take(cells)


def add_lost_demand(
    block: Observations, cells: NDArray, demand: NDArray, *, only_increase: bool = True
) -> NDArray:
    """Return the sales at flat indices plus what a stockout loses, given each period's ``demand``."""
    sales, lost_share = get_sales_and_lost_shares(block, cells)
    whole_period = np.maximum(demand, sales) if only_increase else demand
    return np.where(lost_share < 1, sales + lost_share * demand, whole_period)


def compute_demand_quantile(
    block: Observations,
    demand: DemandDistribution,
    cells: NDArray,
    probability: NDArray | float,
    variance_margin: float,
) -> NDArray:
    """Return a quantile of demand at flat indices, given that they were out of stock."""
    sales, lost_share = get_sales_and_lost_shares(block, cells)
    min_demand = sales * (lost_share == 1)
    quantile = demand.compute_quantile(probability, cells, min_demand, lost_share, variance_margin)
    return np.maximum(quantile * block.is_on_sale.take(cells) + sales - min_demand, sales)
