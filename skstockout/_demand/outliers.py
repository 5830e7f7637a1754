"""Isolated spikes, such as bulk orders, which say nothing about the periods around them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._config.demand import DemandConfig
from .._data.observations import PerSeries, State, append_default
from .._parallel import Blocks
from .._stats.smoothing import shift_periods
from .distribution import DemandBlock


@dataclass(frozen=True)
class OutlierParameters:
    """The cap in standard deviations, and the column by which the capped counts are multiplied, if any."""

    max_deviations: float
    uplift: PerSeries | None = None


def fit_outliers(blocks: Blocks[DemandBlock], config: DemandConfig) -> OutlierParameters:
    """Estimate the uplift that restores each series' total.

    Any period may bring a bulk order, so it belongs in the expected demand, though not in the probability
    of a zero.
    """

    def compute_uplift(block: DemandBlock) -> list[NDArray]:
        capped = _cap_counts(block, config.max_spike_deviations, {})[0]
        # A spike on restock may be back orders, which belong to the stockout before it.
        counts = np.where(shift_periods(block.exposure, None, 0)[0] < 0.5, capped, block.counts)
        total, capped_total = (
            np.vecdot(block.exposure, grid) + block.demand.purchase_size[:, 0] for grid in (counts, capped)
        )
        return [(total / capped_total)[:, None]]

    return OutlierParameters(
        config.max_spike_deviations, append_default(blocks.collect(compute_uplift)[0], 1)
    )


def compute_outliers(
    parameters: OutlierParameters, block: DemandBlock, state: State
) -> tuple[DemandBlock, State]:
    """Cap each count that is far above both its mean and its neighbours. A run of them is a real rise."""
    counts, state = _cap_counts(block, parameters.max_deviations, state)
    if parameters.uplift is not None:
        counts *= parameters.uplift[block.parameter_index]
    return replace(block, counts=counts), state


def _cap_counts(block: DemandBlock, max_deviations: float, state: State) -> tuple[NDArray, State]:
    multiplier, mean = block.demand.multiplier, block.demand.compute_mean()
    adjusted = block.counts / multiplier
    neighbour, previous = shift_periods(adjusted, state.get("previous"), block.checkpoint)
    if not block.is_causal:
        np.maximum(neighbour[:, :-1], adjusted[:, 1:], out=neighbour[:, :-1])
    deviation = np.sqrt(mean * block.demand.compute_variance_ratio(mean)) + 0.5 * block.demand.purchase_size
    limit = np.maximum(mean + max_deviations * deviation, neighbour * multiplier)
    return np.minimum(block.counts, limit), {"previous": previous}
