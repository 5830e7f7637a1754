"""The description of each series that a fit keeps for ``series_``."""

import numpy as np
from numpy.typing import NDArray

from .._data.observations import Availability, Observations
from .._demand.distribution import DemandBlock
from .._parallel import Blocks
from .._stats.sums import count_by_series, find_last_index

_MIN_SALE_COUNT = 5


def summarize_series(blocks: Blocks) -> dict[str, NDArray]:
    """Return columns with a row per series of the panel."""
    parts = list(blocks.map(_summarize_block))
    return {name: blocks.restore_order(np.concatenate([part[name] for part in parts])) for name in parts[0]}


def _summarize_block(block: Observations) -> dict[str, NDArray]:
    sales, zeros = count_by_series(block.has_sale & ~block.is_censored), count_by_series(block.is_zero)
    # A closure or a missing value after a delisting does not end it.
    is_delisted = block.availability == np.uint8(Availability.DELISTED)
    ends_delisted = is_delisted.any(axis=1)
    rows = np.flatnonzero(ends_delisted)
    ends_delisted[rows] = find_last_index(is_delisted[rows]) > find_last_index(block.is_observed[rows])
    conditions = {
        "never sold": block.is_new,
        "never in stock": sales == 0,
        "delisted": ends_delisted,
        "few sales": sales < _MIN_SALE_COUNT,
    }
    columns = {
        "status": np.select(list(conditions.values()), list(conditions), "ok"),
        "first_sale": np.where(block.is_new, -1, block.has_sale.argmax(axis=1) + block.periods.start),
        "zero_share": zeros / np.where(sales + zeros, sales + zeros, np.nan),
    }
    if isinstance(block, DemandBlock):
        demand, mask = block.demand, np.where(block.is_new, np.nan, 1)
        size = demand.base_level / (demand.compute_variance_ratio(demand.base_level) - 1).clip(1e-6)
        unit = demand.unit[:, 0] * mask
        columns |= {
            "unit": unit,
            "mean": demand.base_level[:, 0] * unit,
            "level": demand.level[:, -1] * unit,
            "size": size[:, 0] * mask,
        }
    return columns
