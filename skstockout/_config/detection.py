"""The constants of the hidden Markov model."""

from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class DetectionConfig:
    """The constants of ``_detection``."""

    # The half-life of the level by which zeros are judged.
    half_life: float
    # The prior probabilities that a stockout starts, and ends, in a period.
    onset_prior: float
    recovery_prior: float
    is_daily: bool = False
    is_subdaily: bool = False

    # Initialisation. A run of zeros must beat these log-odds, plus the decay for each period of its length.
    initial_log_odds: float = 7.0
    initial_log_odds_decay: float = 0.16

    # Transitions. A few pooled rates need no more cells than this.
    sample_cell_count: int = 60_000
    # The events that the prior of each state is worth. The length of stockouts needs a strong prior, or a
    # single slow series takes its one long run of zeros as proof that stockouts are long.
    prior_event_counts: tuple[float, ...] = (1, 10, 2)
    # EM stops when the log-posterior gains less than this per thousand rows, or in total if there are fewer.
    tolerance: float = 0.02
    max_iteration_count: int = 300
    # After this many missing periods the chain has reached its stationary distribution.
    max_missing_run_length: int = 60
    # Missing periods only repeat the current rates, so long runs of them would stall EM.
    max_missing_run_length_in_em: int = 5

    # Emissions. The prior standard deviation of a series' log-odds of a zero around the negative binomial's.
    zero_log_odds_deviation: float = 0.42
    # The variance of the level under a run falls with the counts around it and with the prior strength, and
    # rises with the run's length relative to ``reference_run_length``. These weights trade recall on bursty
    # sales against false positives on steady slow movers.
    count_precision_weight: float = 7
    prior_precision_weight: float = 0.3
    run_length_exponent: float = 0.75
    reference_run_length: float = 7
    volatility_half_life: float = 2.5
    # The level follows its swings only in part, so this share of its prior variance adds to the volatility.
    level_drift_share: float = 0.01
    # Undetected stockouts alone cause about this much volatility.
    stockout_volatility: float = 0.03
    # The prior log-odds of an abrupt change of level at a run, and the variance of the log ratio of the
    # levels on its two sides without one. Looking back, the second level has this share of the half-life.
    level_change_log_odds: float = -6
    level_drift_variance: float = 0.1
    recent_half_life_share: float = 0.15

    # Onsets. The features of a period: none, a spike of either size before it, or an adjacent record.
    spike_deviations: tuple[float, ...] = (1.0, 2.5)
    # The onsets observed and expected a priori, by feature. Only an adjacent record is presumed to matter.
    prior_onset_counts: tuple[float, ...] = (5, 5, 5, 1)
    prior_expected_onset_counts: tuple[float, ...] = (5, 5, 5, 0.1)
    # The stores of a product run out within a period or two of each other.
    group_onset_half_life: float = 1.0
    # The periods that count as one independent sample of a series' onset rate.
    onset_sample_length: int = 28
    max_onset_odds: float = 50
    # One step of EM falls short of a series' onset rate, so a step that is the only one is lengthened.
    onset_step_size: float = 1.4
    # The strongest prior within this of the least error is chosen, or a fit without onsets picks at random.
    negligible_error: float = 0.1

    # The restock cycle. Its few pooled parameters are learned on a sample, in more rounds than the rest.
    cycle_sample_cell_count: int = 400_000
    cycle_round_count: int = 8
    # The expected restocks per cycle from which EM starts, and the out-of-stock periods that a prior of one
    # restock per cycle is worth.
    initial_restock_count: float = 2.5
    restock_prior_strength: float = 2
    restock_probability_bounds: tuple[float, float] = (1e-4, 0.99)
    # The multiple of the step of EM that the log-odds of a restock take. From 2 on, they oscillate.
    restock_step_size: float = 1.8
    # The sales since the restock restart at a peak that has this share of the restocks within the width.
    min_restock_share: float = 0.05
    restock_slot_width: int = 1
    # Daily data has a cycle only if one weekday has significantly over this multiple of the mean
    # number of recoveries.
    min_restock_day_ratio: float = 2

    # Sell-outs. The normal prior of the intercept and slope of their log-odds on the log-depletion.
    sell_out_prior_means: tuple[float, float] = (-1, 3)
    sell_out_prior_deviation: float = 2
    # The limit on the odds of an onset. Within a day it is under 1: a high depletion may be one large
    # purchase or a large delivery, so only the zeros that follow can make a stockout likely. This many
    # periods that are labelled out of stock verify the odds, and restore the default.
    max_sell_out_odds: float = 20
    min_stockout_label_count: int = 100
    # Where zeros say too little, the hazard would only repeat its prior and invent demand. So sell-outs
    # must carry the Fisher information of this many observed ones, plus this share of their own number.
    min_sell_out_information: float = 5
    min_sell_out_information_share: float = 0.1

    @classmethod
    def from_frequency(cls, periods_per_day: float, window: int | None) -> Self:
        """Resolve the durations and the priors (daily: an onset in 500 periods, a mean length of five)."""
        scale, hour = periods_per_day**-0.5, periods_per_day / 24
        config = cls(window or 10 * max(periods_per_day, 1), 0.002 * scale, min(0.2 * scale, 0.6))
        if periods_per_day < 1.5:
            return replace(config, is_daily=periods_per_day > 0.5)
        return replace(
            config,
            is_subdaily=True,
            max_sell_out_odds=0.5,
            max_missing_run_length=max(round(60 * hour), 60),
            volatility_half_life=max(4 * hour, 1),
            group_onset_half_life=max(6 * hour, 1),
            onset_sample_length=round(7 * periods_per_day),
            restock_slot_width=max(round(hour), 1),
        )
