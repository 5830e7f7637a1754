"""The factors that the series of a panel, a store or a group share on each date."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._config.demand import DemandConfig
from .._data.observations import PerSeries, State
from .._parallel import Blocks, compute_leave_one_out_sums
from .._stats.shrinkage import (
    Statistics,
    compute_shrunk_ratio,
)
from .cross_validation import tune_prior_strengths
from .distribution import DemandBlock
from .regression import RegressionParameters, compute_covariate_effect
from .seasonality import SeasonalityParameters, compute_seasonal_effect


@dataclass(frozen=True)
class CommonFactorParameters:
    """The prior strength of one grouping's factors.

    The factors themselves come from the batch, so a fitted model does not grow with the number of periods.
    """

    grouping: int
    prior_strength: PerSeries


def sum_group_statistics(blocks: Blocks[DemandBlock], grouping: int) -> NDArray:
    """Return the sufficient statistics of each group on each date."""
    return blocks.sum_by_group(grouping, DemandBlock.compute_sufficient_statistics)


def fit_common_factor(
    blocks: Blocks[DemandBlock], grouping: int, totals: NDArray, config: DemandConfig
) -> CommonFactorParameters:
    """Estimate how well the other series of its group predict each series."""

    def split(block: DemandBlock) -> tuple[Statistics, Statistics]:
        own = block.compute_sufficient_statistics()
        return compute_leave_one_out_sums(totals, block, grouping, own), own

    return CommonFactorParameters(grouping, tune_prior_strengths(blocks, split, config))


def aggregate_common_factor(
    parameters: CommonFactorParameters, blocks: Blocks[DemandBlock], states: Sequence[State]
) -> NDArray:
    """Return the totals that ``compute_common_factor`` needs."""
    return sum_group_statistics(blocks, parameters.grouping)


def compute_common_factor(
    parameters: CommonFactorParameters, block: DemandBlock, state: State, totals: NDArray
) -> tuple[DemandBlock, State]:
    """Multiply the demand by the ratio of observed to expected counts in the other series of the group."""
    others = compute_leave_one_out_sums(
        totals, block, parameters.grouping, block.compute_sufficient_statistics()
    )
    factor = compute_shrunk_ratio(others, parameters.prior_strength[block.parameter_index])
    return block.replace_demand(multiplier=block.demand.multiplier * factor), {}


@dataclass(frozen=True)
class FixedEffects:
    """The factors of the multiplier other than the common ones."""

    seasonalities: tuple[SeasonalityParameters, ...]
    regression: RegressionParameters | None


def compute_fixed_effects(
    parameters: FixedEffects, block: DemandBlock, state: State
) -> tuple[DemandBlock, State]:
    """Rebuild the multiplier without common factors, so that the next round estimates those afresh."""
    multiplier = np.ones(block.shape, np.float32)
    for seasonality in parameters.seasonalities:
        multiplier *= compute_seasonal_effect(seasonality, block)
    if regression := parameters.regression:
        multiplier *= compute_covariate_effect(regression.slopes, block, regression.max_log_effect)
    return block.replace_demand(multiplier=multiplier), {}
