"""Seasonal factors: one for each weekday, hour, month or week of the year."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._config.demand import DemandConfig
from .._data.observations import PerSeries, State, append_default
from .._data.selection import get_year_slots
from .._parallel import Blocks
from .._stats.shrinkage import compute_split_half_ratio
from .._stats.sums import EPSILON, sum_by_slot
from .distribution import DemandBlock


@dataclass(frozen=True)
class SeasonalityParameters:
    """The factors of one cycle, of shape (series + 1, slots).

    Attributes
    ----------
    previous_factors : array or None
        The earlier estimate of the same cycle, which is in the multiplier and which ``factors`` replace.
    is_yearly : bool
        Whether the slots divide the calendar year, not a cycle of the clock.
    """

    factors: PerSeries
    previous_factors: PerSeries | None
    is_yearly: bool


def fit_seasonality(
    blocks: Blocks[DemandBlock],
    slot_count: int,
    config: DemandConfig,
    *,
    is_yearly: bool = False,
    previous: SeasonalityParameters | None = None,
) -> SeasonalityParameters:
    """Estimate the factors of the panel, and those of each series shrunk towards them."""

    def sum_statistics(block: DemandBlock) -> list[NDArray]:
        slots = _get_slots(block, slot_count, is_yearly)
        # Alternate cycles form the two halves.
        cycle = np.cumsum(np.diff(slots, prepend=0) < -1) if slot_count > 2 else block.panel.clock // 2
        index = cycle % 2 * slot_count + slots
        # Single precision, as the hours of a week make these sums large.
        grids = block.compute_sufficient_statistics()
        return [sum_by_slot(grid, index, 2 * slot_count).astype(np.float32) for grid in grids]

    # Series are on the last axis, as NumPy is slow along short rows.
    observed, expected = (sums.T.copy().reshape(2, slot_count, -1) for sums in blocks.collect(sum_statistics))
    if previous:
        observed *= previous.factors[:-1].T
    # The mean of a series belongs to the level.
    observed *= (expected.sum(axis=(0, 1)) + EPSILON) / (observed.sum(axis=(0, 1)) + EPSILON)
    pooled, multiplier = np.ones((slot_count, 1), np.float32), config.prior_strength_multiplier
    if blocks.series_count > 1:
        pooled_sums = [sums.sum(axis=2, keepdims=True, dtype=float) for sums in (observed, expected)]
        pooled = compute_split_half_ratio(pooled_sums[0], pooled_sums[1], multiplier).astype(np.float32)
    own = compute_split_half_ratio(observed / pooled, expected, multiplier)
    factors = append_default((pooled * own).T, pooled.T).clip(1e-3).astype(np.float32, order="C")
    return SeasonalityParameters(factors, previous.factors if previous else None, is_yearly)


def compute_seasonality[B: DemandBlock](
    parameters: SeasonalityParameters, block: B, state: State
) -> tuple[B, State]:
    """Multiply the demand by the factors, and divide it by those that they replace."""
    factors = parameters.factors[block.parameter_index]
    if parameters.previous_factors is not None:
        factors /= parameters.previous_factors[block.parameter_index]
    effect = factors.take(_get_slots(block, factors.shape[1], parameters.is_yearly), axis=1)
    return block.replace_demand(multiplier=block.demand.multiplier * effect), {}


def compute_seasonal_effect(parameters: SeasonalityParameters, block: DemandBlock) -> NDArray:
    """Return the factor of each cell."""
    factors = parameters.factors[block.parameter_index]
    return factors.take(_get_slots(block, factors.shape[1], parameters.is_yearly), axis=1)


def _get_slots(block: DemandBlock, slot_count: int, is_yearly: bool) -> NDArray:
    return get_year_slots(block.panel, slot_count) if is_yearly else block.panel.clock % slot_count
