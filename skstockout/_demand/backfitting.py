"""The order in which the factors of the demand model are fitted."""

from dataclasses import replace

import numpy as np

from .._config import ModelConfig
from .._parallel import Apply, Blocks
from .._stats.sums import count_by_series
from .backorders import fit_backorders
from .censoring import CensoringParameters, SellOutParameters
from .common_factors import FixedEffects, fit_common_factor, sum_group_statistics
from .counts import fit_counts, fit_moments
from .design import fit_design
from .dispersion import fit_dispersion
from .level import fit_level, fit_level_refinement, fit_seasonal_drift
from .outliers import fit_outliers
from .peak import fit_peak
from .regression import fit_regression
from .seasonality import fit_seasonality


def initialize_demand(
    blocks: Blocks, config: ModelConfig, apply: Apply, *, uses_sell_outs: bool = False
) -> None:
    """Turn the blocks into ``DemandBlock``s with a constant mean."""
    apply(fit_counts(blocks, config))
    if uses_sell_outs:
        apply(SellOutParameters(config.demand.initial_censored_ratio))
    apply(fit_moments(blocks))
    if blocks.items[0].panel.covariates:
        apply(fit_design(blocks, config.demand))


def fit_yearly_effects(blocks: Blocks, config: ModelConfig, apply: Apply) -> FixedEffects:
    """Fit and apply the yearly seasonality, if there is one, which later rounds do not revise."""
    effects = FixedEffects((), None)
    if not config.has_yearly_seasonality:
        return effects
    effects = fit_fixed_effects(blocks, config, apply, effects)
    # A level with a half-life under half a year would absorb the season.
    apply(fit_level(blocks, config.periods_per_year / 2, config.demand, prior_strength=1))
    for slot_count in config.demand.yearly_slot_counts:
        apply(seasonality := fit_seasonality(blocks, slot_count, config.demand, is_yearly=True))
        effects = replace(effects, seasonalities=(*effects.seasonalities, seasonality))
    return effects


def fit_fixed_effects(
    blocks: Blocks, config: ModelConfig, apply: Apply, previous: FixedEffects
) -> FixedEffects:
    """Fit and apply the cycles of the clock and the covariates, in place of their ``previous`` estimates."""
    seasonalities, regression = list(previous.seasonalities), previous.regression
    for index, length in enumerate(config.season_lengths):
        replaced = previous.seasonalities[index] if previous.seasonalities else None
        apply(seasonality := fit_seasonality(blocks, length, config.demand, previous=replaced))
        seasonalities[index : index + 1] = [seasonality]
    if blocks.items[0].panel.covariates:
        for _ in range(1 if regression else config.demand.initial_newton_step_count):
            apply(regression := fit_regression(blocks, config.demand, regression))
            if regression.has_converged(config.demand.slope_tolerance):
                break
    return FixedEffects(tuple(seasonalities), regression)


def fit_common_factors(
    blocks: Blocks, config: ModelConfig, apply: Apply, effects: FixedEffects, grouping_count: int
) -> None:
    """Fit and apply the factors of the first ``grouping_count`` groupings, in place of any earlier ones."""
    if grouping_count:
        apply(effects)
    for grouping in range(grouping_count):
        totals = sum_group_statistics(blocks, grouping)
        apply(fit_common_factor(blocks, grouping, totals, config.demand), totals)


def fit_demand(blocks: Blocks, config: ModelConfig, apply: Apply) -> None:
    """Estimate demand from the periods in stock and the sell-outs."""
    initialize_demand(blocks, config, apply, uses_sell_outs=True)
    effects = _fit_multiplier(blocks, config, apply, fit_yearly_effects(blocks, config, apply))
    # The common factor of the whole panel is the only factor that one round settles.
    round_count = _count_censoring_rounds(blocks, config)
    if round_count or blocks.grouping_count > 1 or effects.regression:
        round_count += 1
    else:
        apply(fit_dispersion(blocks, config.demand, fits_linear_coefficient=True))
    _fit_final_level(blocks, config, apply, _run_rounds(blocks, config, apply, effects, round_count))


def refine_demand(blocks: Blocks, config: ModelConfig, apply: Apply, effects: FixedEffects) -> None:
    """Do what ``fit_demand`` does, starting from the detector's demand and its probabilities of stockouts."""
    apply(SellOutParameters(config.demand.initial_censored_ratio))
    # The detector has the multiplier of two rounds already, but for the common factors of the groups.
    round_count = max(
        _count_censoring_rounds(blocks, config), blocks.grouping_count > blocks.store_grouping_count
    )
    _fit_final_level(blocks, config, apply, _run_rounds(blocks, config, apply, effects, round_count))


def _run_rounds(
    blocks: Blocks, config: ModelConfig, apply: Apply, effects: FixedEffects, min_round_count: int
) -> FixedEffects:
    """Refit the variance, the sell-outs and the multiplier, with further rounds while slopes still move."""
    demand, (slow, medium, _) = config.demand, config.demand.half_lives
    for round_index in range(min_round_count + demand.max_regression_round_count):
        has_converged = not effects.regression or effects.regression.has_converged(demand.slope_tolerance)
        if round_index >= min_round_count and has_converged:
            break
        if round_index:
            apply(fit_level(blocks, slow, demand, prior_strength=demand.initial_prior_strength))
            apply(fit_level_refinement(blocks, medium, demand))
        apply(fit_dispersion(blocks, demand, fits_linear_coefficient=True))
        if blocks.items[0].panel.stockout is not None:
            apply(CensoringParameters())
        effects = _fit_multiplier(blocks, config, apply, effects)
    return effects


def _fit_final_level(blocks: Blocks, config: ModelConfig, apply: Apply, effects: FixedEffects) -> None:
    demand, (slow, medium, fast) = config.demand, config.demand.half_lives
    apply(fit_outliers(blocks, demand))
    if demand.window is None:
        apply(fit_level(blocks, slow, demand, prior_strength=demand.slow_prior_strength))
        for half_life in medium, fast:
            apply(fit_level_refinement(blocks, half_life, demand))
        for length in config.season_lengths:
            apply(fit_seasonal_drift(blocks, length, demand))
    else:
        apply(fit_level(blocks, demand.window, demand, prior_strength=demand.window_prior_strength))
    apply(fit_peak(blocks, demand, effects.regression))
    apply(fit_dispersion(blocks, demand, fits_linear_coefficient=True))
    if not config.is_causal:
        apply(fit_backorders(blocks, demand))


def _fit_multiplier(
    blocks: Blocks, config: ModelConfig, apply: Apply, previous: FixedEffects
) -> FixedEffects:
    effects, demand = fit_fixed_effects(blocks, config, apply, previous), config.demand
    apply(fit_level(blocks, demand.half_lives[0], demand, prior_strength=demand.initial_prior_strength))
    fit_common_factors(blocks, config, apply, effects, blocks.grouping_count)
    return effects


def _count_censoring_rounds(blocks: Blocks, config: ModelConfig) -> int:
    """Return the number of rounds that the sell-outs add."""
    if blocks.items[0].panel.stockout is None:
        return 0
    sell_outs, sales = blocks.collect(
        lambda block: map(count_by_series, (block.has_sale & (block.panel.stockout == 1), block.has_sale))
    )
    return int(np.ceil(config.demand.censoring_round_count * sell_outs.sum() / (sales.sum() or 1)))
