"""The purchase size of a series of which ``fit`` saw too few sales, estimated as its sales arrive."""

from dataclasses import dataclass, replace

import numpy as np

from .._config.demand import DemandConfig
from .._data.observations import PerSeries, State, append_default
from .._parallel import Blocks
from .._stats.smoothing import shift_periods
from .._stats.sums import EPSILON, count_by_series
from .distribution import DemandBlock


@dataclass(frozen=True)
class NewSeriesParameters:
    """Which series have few sales in ``fit``, and the period at which ``fit`` ended."""

    has_few_sales: PerSeries
    fit_period_count: int


def fit_new_series(blocks: Blocks[DemandBlock], config: DemandConfig) -> NewSeriesParameters:
    """Count the sales of each series."""
    (sale_count,) = blocks.collect(lambda block: [count_by_series(block.has_sale)])
    return NewSeriesParameters(append_default(sale_count < config.min_sale_count, True), blocks.period_count)


def compute_new_series(
    parameters: NewSeriesParameters, block: DemandBlock, state: State
) -> tuple[DemandBlock, State]:
    """Estimate the purchase size at each period after ``fit`` from the earlier periods, by its moments."""
    rows = np.flatnonzero(parameters.has_few_sales[block.parameter_index])
    sums = state.get("sums", np.zeros((block.shape[0], 5))).copy()
    follows_sale, ends_in_sale = shift_periods(block.has_sale, state.get("ends_in_sale"), block.checkpoint)
    if len(rows):
        counts, follows_sale = block.counts[rows].astype(float), follows_sale[rows]
        terms = (
            counts > 0,
            counts,
            counts**2,
            follows_sale & block.is_zero[rows],
            follows_sale & block.is_observed[rows],
        )
        running = np.cumulative_sum(np.stack(terms), axis=2, include_initial=True) + sums[rows].T[..., None]
        sums[rows] = running[..., block.checkpoint].T
        sale_count, total, squares, zero_count, trial_count = running[..., :-1] + EPSILON
        # Only the zeros directly after a sale count, which leaves out all but one of each stockout.
        mean_sale, zero_share = total / sale_count, (zero_count + 1) / (trial_count + 2)
        index_of_dispersion = squares / total - mean_sale * (1 - zero_share)
        is_fitted = (block.start + np.arange(block.shape[1]) < parameters.fit_period_count) & ~block.is_new[
            rows, None
        ]
        sizes = np.broadcast_to(block.demand.purchase_size, block.shape).copy()
        sizes[rows] = np.where(
            is_fitted, sizes[rows], np.minimum(index_of_dispersion, mean_sale * np.sqrt(zero_share))
        )
        block = replace(block, running_purchase_size=sizes)
    return block, {"sums": sums, "ends_in_sale": ends_in_sale}
