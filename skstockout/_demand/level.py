"""The time-varying level of each series: exponential smoothing, shrunk towards a steadier level."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .._config.demand import DemandConfig
from .._data.observations import PerSeries, State, append_default
from .._parallel import Blocks
from .._stats.shrinkage import (
    Statistics,
    compute_shrunk_ratio,
)
from .._stats.smoothing import compute_decayed_sums, compute_final_sums
from .._stats.sums import sum_by_series
from .cross_validation import is_factor_negligible, tune_prior_strengths
from .distribution import DemandBlock


@dataclass(frozen=True)
class LevelParameters:
    """One smoother of the level. In a long gap the neighbours decay, and the prior remains.

    Attributes
    ----------
    prior_strength : column
    base_level : column or None
        The prior mean. With None, the prior mean is the block's current level, which this smoother refines.
    """

    half_life: float
    prior_strength: PerSeries
    base_level: PerSeries | None


def fit_level(
    blocks: Blocks[DemandBlock],
    half_life: float,
    config: DemandConfig,
    *,
    prior_strength: float | None = None,
) -> LevelParameters:
    """Estimate the mean of each series and, unless it is given, the prior strength by cross-validation."""
    parameters = LevelParameters(half_life, np.empty(0), _fit_base_level(blocks))
    split, limit = partial(_split_statistics, parameters), config.max_level_prior_strength
    strength = (
        tune_prior_strengths(blocks, split, config, limit) if prior_strength is None else prior_strength
    )
    is_new = append_default(blocks.gather(lambda block: block.is_new), True)[:, None]
    strengths = np.where(is_new, config.new_series_prior_strength, strength)
    return replace(parameters, prior_strength=strengths.astype(np.float32))


def fit_level_refinement(
    blocks: Blocks[DemandBlock], half_life: float, config: DemandConfig
) -> LevelParameters | None:
    """Fit a smoother whose prior mean is the current level. Return None if it would change nothing."""
    parameters = LevelParameters(half_life, np.empty(0), None)
    if is_factor_negligible(blocks, split := partial(_split_statistics, parameters), config):
        return None
    return replace(parameters, prior_strength=tune_prior_strengths(blocks, split, config))


def compute_level[B: DemandBlock](parameters: LevelParameters, block: B, state: State) -> tuple[B, State]:
    """Set the level to the posterior mean given the neighbouring periods."""
    block, own = _reset_level(parameters, block)
    neighbours = _sum_neighbours(parameters, block, own, state)
    level = block.demand.level * compute_shrunk_ratio(
        neighbours, parameters.prior_strength[block.parameter_index]
    )
    sums = compute_final_sums(own, parameters.half_life, block.checkpoint, initial=state.get("sums"))
    return block.replace_demand(level=level), {"sums": sums}


def _fit_base_level(blocks: Blocks[DemandBlock]) -> PerSeries:
    def estimate(block: DemandBlock) -> list[NDArray]:
        sums = [sum_by_series(grid)[:, None] for grid in block.compute_level_statistics()]
        return [block.demand.base_level * compute_shrunk_ratio(sums, 0.5)]

    return append_default(blocks.collect(estimate)[0], 1)


def _split_statistics(parameters: LevelParameters, block: DemandBlock) -> tuple[Statistics, Statistics]:
    block, own = _reset_level(parameters, block)
    neighbours = _sum_neighbours(parameters, block, own, {})
    return neighbours, block.compute_sufficient_statistics() if parameters.base_level is None else own


def _reset_level[B: DemandBlock](parameters: LevelParameters, block: B) -> tuple[B, Statistics]:
    """Return the block with the prior mean as its level, and its statistics relative to ``base_level``."""
    if parameters.base_level is not None:
        fitted = parameters.base_level[block.parameter_index]
        base_level = np.where(block.is_new[:, None], block.demand.base_level, fitted)
        block = block.replace_demand(base_level=base_level, level=np.broadcast_to(base_level, block.shape))
    return block, block.compute_level_statistics()


def _sum_neighbours(
    parameters: LevelParameters, block: DemandBlock, own: Statistics, state: State
) -> NDArray:
    """Return the sufficient statistics of the neighbouring periods, relative to the block's level."""
    sums = compute_decayed_sums(
        own, parameters.half_life, after=not block.is_causal, initial=state.get("sums")
    )
    if parameters.base_level is None:
        sums[0] *= block.demand.base_level / block.demand.level
    return sums


@dataclass(frozen=True)
class SeasonalDriftParameters:
    """A smoother over the same slot of the nearest cycles: a store's weekly profile changes over the year."""

    season_length: int
    half_life: float
    prior_strength: PerSeries


def fit_seasonal_drift(
    blocks: Blocks[DemandBlock], season_length: int, config: DemandConfig
) -> SeasonalDriftParameters | None:
    """Estimate the prior strength of each series by cross-validation. Return None if there is no drift."""
    half_life = config.seasonal_drift_half_life

    def split(block: DemandBlock) -> tuple[Statistics, Statistics]:
        own = block.compute_sufficient_statistics()
        return compute_decayed_sums(own, half_life, after=not block.is_causal, lag=season_length), own

    if is_factor_negligible(blocks, split, config):
        return None
    return SeasonalDriftParameters(season_length, half_life, tune_prior_strengths(blocks, split, config))


def compute_seasonal_drift(
    parameters: SeasonalDriftParameters, block: DemandBlock, state: State
) -> tuple[DemandBlock, State]:
    """Multiply the level by the posterior mean of the drift."""
    own, initial = block.compute_sufficient_statistics(), state.get("sums")
    half_life, lag = parameters.half_life, parameters.season_length
    neighbours = compute_decayed_sums(own, half_life, after=not block.is_causal, lag=lag, initial=initial)
    level = block.demand.level * compute_shrunk_ratio(
        neighbours, parameters.prior_strength[block.parameter_index]
    )
    sums = compute_final_sums(own, half_life, block.checkpoint, lag=lag, initial=initial)
    return block.replace_demand(level=level), {"sums": sums}
