"""The order in which the detector alternates between the demand model and the hidden Markov model."""

from .._config import ModelConfig
from .._demand.backfitting import fit_common_factors, fit_fixed_effects, fit_yearly_effects, initialize_demand
from .._demand.common_factors import FixedEffects
from .._demand.dispersion import fit_dispersion
from .._demand.level import fit_level
from .._demand.new_series import fit_new_series
from .._demand.outliers import OutlierParameters
from .._parallel import Apply, Blocks
from .cycle_estimation import adapt_config_to_labels, fit_restock_cycle
from .emissions import EmissionParameters, fit_zeros
from .initialization import InitialStateParameters
from .onsets import fit_group_onsets, fit_onsets
from .restocks import find_restock_days
from .sell_outs import RestockCycle
from .states import StateParameters, fit_states, select_sample
from .subdaily_emissions import pool_volatility


def fit_detection(
    blocks: Blocks, config: ModelConfig, apply: Apply, *, uses_viterbi: bool = False
) -> FixedEffects:
    """Fit and apply the rounds of the detector. Return the last fixed effects, for ``refine_demand``."""
    config = adapt_config_to_labels(blocks, config)
    detection, demand = config.detection, config.demand
    initialize_demand(blocks, config, apply)
    apply(fit_new_series(blocks, demand))
    sample = select_sample(blocks, detection.sample_cell_count)
    cycle = fit_restock_cycle(blocks, config) if detection.is_subdaily and config.season_lengths else None
    apply(InitialStateParameters(detection, cycle.stockout_share if cycle else None))

    # Round 1. Common factors would gain nothing yet.
    effects = fit_fixed_effects(blocks, config, apply, fit_yearly_effects(blocks, config, apply))
    apply(level := fit_level(blocks, detection.half_life, demand))
    apply(fit_dispersion(blocks, demand, fits_linear_coefficient=False))
    zeros = fit_zeros(blocks, detection)
    if cycle:
        zeros = pool_volatility(zeros)
        apply(cycle)
    apply(states := fit_states(blocks, sample, EmissionParameters(zeros, level, detection), None, cycle))
    # On daily data a cycle is rare, so it is only fitted if the stockouts found tend to end on one weekday.
    if detection.is_daily and config.season_lengths:
        counts = find_restock_days(blocks, config.season_lengths[0], detection)
        cycle = None if counts is None else fit_restock_cycle(blocks, config, counts)
    # Onsets that spread between related series, and a cycle that round 1 lacked, take one more round.
    has_extra_round = blocks.grouping_count > 1 or bool(cycle and detection.is_daily)
    if has_extra_round or cycle or effects.regression:
        effects = fit_fixed_effects(blocks, config, apply, effects)
    _fit_onset_odds(blocks, config, apply, states, cycle, 1 if has_extra_round else detection.onset_step_size)

    # Round 2. A product's common factor would explain away its being out of stock everywhere.
    fit_common_factors(blocks, config, apply, effects, blocks.store_grouping_count)
    apply(OutlierParameters(demand.max_spike_deviations))
    if has_extra_round:
        apply(level := fit_level(blocks, detection.half_life, demand))
        apply(fit_dispersion(blocks, demand, fits_linear_coefficient=False))
        emissions = EmissionParameters(zeros, level, detection)
        apply(states := fit_states(blocks, sample, emissions, states, cycle))
        _fit_onset_odds(blocks, config, apply, states, cycle)
        apply(fit_dispersion(blocks, demand, fits_linear_coefficient=False))
    # Without a cycle or the factors of stores, the residuals have changed too little to refit the volatility.
    zeros = fit_zeros(blocks, detection, None if has_extra_round or cycle else zeros.volatility)
    emissions = EmissionParameters(zeros, level, detection)
    apply(fit_states(blocks, sample, emissions, states, cycle, uses_viterbi=uses_viterbi))
    return effects


def _fit_onset_odds(
    blocks: Blocks,
    config: ModelConfig,
    apply: Apply,
    states: StateParameters,
    cycle: RestockCycle | None,
    step_size: float = 1,
) -> None:
    """Fit and apply the factors in turn, each relative to those before it."""
    onset_rate = (cycle or states).onset_rate
    if cycle:
        apply(cycle)
    apply(fit_onsets(blocks, onset_rate, config, is_relative=bool(cycle), step_size=step_size))
    for grouping in range(blocks.grouping_count):
        apply(*fit_group_onsets(blocks, grouping, onset_rate, config))
