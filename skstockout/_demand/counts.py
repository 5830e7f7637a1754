"""Convert sales in any unit to counts and exposures, and start from a constant mean."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._config import ModelConfig
from .._data.observations import Availability, Observations, PerSeries, State, append_default
from .._parallel import Blocks
from .._stats.sums import EPSILON, count_by_series
from .distribution import DemandBlock, DemandDistribution
from .units import estimate_units


@dataclass(frozen=True)
class CountParameters:
    """How sales become counts.

    Attributes
    ----------
    unit, max_sale : columns
        The sales that count as one, and the sale above which a value is excluded as an outlier.
    purchase_size : column
        The mean size of a purchase, in counts.
    is_slow : column
        Whether the series sells so rarely that its delisted runs count as demand of zero.
    """

    unit: PerSeries
    purchase_size: PerSeries
    max_sale: PerSeries
    is_slow: PerSeries
    was_in_stock: PerSeries


def fit_counts(blocks: Blocks, config: ModelConfig) -> CountParameters:
    """Estimate the units and the purchase sizes."""
    max_slow_rate = config.demand.max_chance_sale_count / config.availability.max_stockout_length

    def estimate(block: Observations) -> list[NDArray]:
        is_delisted = block.availability == np.uint8(Availability.DELISTED)
        masks = block.has_sale & ~block.is_censored, block.is_zero, is_delisted
        sales, zeros, delisted = (count_by_series(mask)[:, None] for mask in masks)
        is_slow = sales < (sales + zeros + delisted) * max_slow_rate
        was_in_stock = block.is_new[:, None] | (sales + zeros > 0)
        return [*estimate_units(block, config.demand), is_slow, was_in_stock, count_by_series(block.has_sale)]

    unit, purchase_size, max_sale, is_slow, was_in_stock, sale_count = blocks.collect(estimate)
    is_reliable = sale_count >= min(config.demand.min_sale_count, sale_count.max())
    default_unit = np.median(unit[is_reliable])
    shrunk_unit = np.where(is_reliable[:, None], unit, np.minimum(unit, default_unit))
    return CountParameters(
        append_default(np.where(sale_count[:, None], shrunk_unit, default_unit), default_unit),
        append_default(np.where(sale_count[:, None], purchase_size * unit / shrunk_unit, 1), 1, np.float32),
        append_default(max_sale, np.inf),
        append_default(is_slow, False),
        append_default(was_in_stock, True),
    )


def compute_counts(
    parameters: CountParameters, block: Observations, state: State
) -> tuple[DemandBlock, State]:
    """Return the block with counts and exposures."""
    index, sales = block.parameter_index, block.get_sales()
    # The first sale is all that is known to precede every period for which a new series needs a result.
    first_index = (sales > 0).argmax(axis=1) if block.is_new.any() else np.zeros(len(sales), int)
    first_sale, initial = sales[np.arange(len(sales)), first_index] * block.is_new, state.get("first_sale", 0)
    state = {"first_sale": np.where(initial, initial, first_sale * (first_index < block.checkpoint))}
    first_sale = np.where(initial, initial, first_sale)[:, None]
    unit = np.where(first_sale > 0, np.minimum(parameters.unit[index], first_sale), parameters.unit[index])

    is_usable = block.is_observed
    if parameters.is_slow[index].any():
        is_usable |= (
            (block.availability == Availability.DELISTED)
            & parameters.is_slow[index]
            & (block.panel.sales == 0)
        )
    is_usable &= sales <= parameters.max_sale[index]
    sales /= unit
    counts, exposure = np.multiply(sales, is_usable, dtype=np.float32), is_usable.astype(np.float32)
    if (lost_share := block.panel.stockout) is not None:
        exposure *= 1 - lost_share
        counts /= 1 - lost_share + (lost_share == 1)

    base_level = np.where(first_sale > 0, first_sale / unit, 1).astype(np.float32)
    demand = DemandDistribution(
        unit=unit,
        purchase_size=parameters.purchase_size[index],
        base_level=base_level,
        level=np.broadcast_to(base_level, block.shape),
        multiplier=np.broadcast_to(np.float32(1), block.shape),
        linear_coefficient=parameters.purchase_size[index],
        dispersion=np.ones_like(base_level),
    )
    values = {"counts": counts, "exposure": exposure, "was_in_stock": parameters.was_in_stock[index]}
    return block.convert(DemandBlock, demand=demand, **values), state


@dataclass(frozen=True)
class MomentParameters:
    """The starting mean and dispersion of each series, as columns."""

    mean: PerSeries
    dispersion: PerSeries


def fit_moments(blocks: Blocks[DemandBlock]) -> MomentParameters:
    """Estimate a constant mean and dispersion by the method of moments."""

    def compute_block_moments(block: DemandBlock) -> list[NDArray]:
        weighted, period_count = block.exposure * block.counts, block.exposure.sum(axis=1) + 0.5
        purchase_size = block.demand.purchase_size[:, 0]
        mean = (weighted.sum(axis=1) + 0.5 * purchase_size) / period_count
        excess = (np.vecdot(weighted, block.counts) / period_count - purchase_size * mean) / (
            mean**2 + EPSILON
        ) - 1
        # Seasonality and drift, which later components remove, make up part of this variance.
        return [mean[:, None], 0.7 * np.clip(excess, 0.02, 3)[:, None]]

    mean, dispersion = blocks.collect(compute_block_moments)
    return MomentParameters(append_default(mean, 1), append_default(dispersion, 0.3))


def compute_moments(
    parameters: MomentParameters, block: DemandBlock, state: State
) -> tuple[DemandBlock, State]:
    """Start from the constant mean. A new series starts from its first sale."""
    mean = np.where(block.is_new[:, None], block.demand.base_level, parameters.mean[block.parameter_index])
    level, dispersion = np.broadcast_to(mean, block.shape), parameters.dispersion[block.parameter_index]
    return block.replace_demand(base_level=mean, level=level, dispersion=dispersion), {}
