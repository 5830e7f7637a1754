"""The constants of the demand model."""

from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class DemandConfig:
    """The constants of ``_demand``."""

    # Level. A slow level is refined by faster ones, unless the user chose one half-life with ``window``.
    half_lives: tuple[float, ...]
    window: int | None
    # From this share of isolated zeros on, they alone give the purchase size. It is lower for long periods,
    # where a stockout is as short as a run of chance zeros, so that the detector cannot separate the two.
    chance_zero_share: float
    # Stockouts of one period do not explain this share of isolated zeros. Within a day they are rarer still.
    max_stockout_zero_share: float
    # The corrector leaves a zero at exactly 0 if its probability of a stockout is below this. A sell-out
    # within a day spreads over many improbable zeros. In longer periods those sum to invented demand.
    min_correction_probability: float
    # A window that the user chose is followed closely.
    window_prior_strength: float = 1.0
    # Early rounds only prepare the last one, so their levels need no tuning.
    initial_prior_strength: float = 3.0
    # The slowest level rests on so many periods that tuning this gains nothing.
    slow_prior_strength: float = 10.0
    # However steady a series was in fit, its level must still follow a later change.
    max_level_prior_strength: float = 30
    # Only the first sale of a new series is known in advance.
    new_series_prior_strength: float = 0.1
    # The half-life, in cycles, over which the seasonal profile of a series drifts.
    seasonal_drift_half_life: float = 12

    # Shrinkage. The candidates range from effects of several times the mean down to none.
    prior_strength_candidates: tuple[float, ...] = (0.1, 0.3, 1, 3, 10, 30, 100, 300, 1e3, 1e4, 1e6)
    # Neighbouring periods are not independent, so the Gaussian likelihood of their errors is tempered.
    likelihood_temperature: float = 2
    # A large panel skips a factor that gets less than this weight in every series of a sample of this size.
    negligible_weight: float = 0.3
    pilot_cell_count: int = 150_000
    # A fitted factor includes each period's own noise, which hides that noise from later components.
    prior_strength_multiplier: float = 2

    # Seasonality. The year is cut into months for its broad shape, then into weeks for its peaks.
    yearly_slot_counts: tuple[int, ...] = (12, 52)

    # Units. A sale this many times the peak, which is the largest sale but for ``rare_share`` of them, is an
    # error or a one-off.
    outlier_ratio: float = 50
    rare_share: float = 0.01
    # The finest unit, as a share of the index of dispersion.
    min_unit_share: float = 0.05
    # A sale of up to this many mean purchases is taken for a single one.
    single_purchase_limit: float = 1.5
    # Where sales come in steps, a purchase is at most this share of this quantile of the sales.
    small_sale_share: float = 0.35
    small_sale_quantile: float = 0.05
    # The weight, in periods, of the share of all zeros as the prior of the share of isolated ones.
    zero_share_prior_count: float = 6
    # The standard errors by which the share of isolated zeros is moved towards the share of all.
    zero_share_margin: float = 0.5
    # How quickly isolated zeros lose their weight as chance when other zeros come in runs.
    independence_exponent: float = 4
    # A few zeros cannot show a steady rate: this many give half the weight.
    independence_zero_count: float = 2
    # The single purchases presumed of a series that shows none.
    min_single_purchase_count: float = 0.1
    # With fewer sales in fit, the unit is at most the panel's and later sales revise the purchase size.
    min_sale_count: int = 10
    # A delisted run still counts as slow demand if the series would have sold in fewer of its periods.
    max_chance_sale_count: float = 5

    # Censoring. Demand at a sell-out starts at this multiple of the sales: it is a busier period than most.
    initial_censored_ratio: float = 1.2
    # EM converges more slowly as more is censored. These rounds are added if every sale is a sell-out.
    censoring_round_count: int = 12
    # The fitted variance is low: residuals were capped, and the level is less certain inside a gap.
    interval_variance_margin: float = 1.12

    # Regression. Slopes and common factors take a few rounds to agree.
    max_regression_round_count: int = 3
    # The rounds stop when the standardised slopes change by less than this.
    slope_tolerance: float = 0.01
    # From no effect to that of a large promotion.
    initial_newton_step_count: int = 4
    # Limits on the influence of one extreme price or sale.
    max_covariate_deviations: float = 8
    max_relative_residual: float = 2
    max_log_effect: float = 6
    # The least scale of a logged covariate. It limits the prior standard deviation of an elasticity to 3.3.
    min_log_covariate_scale: float = 0.3
    # A covariate is logged if it is positive but for this share of its values.
    max_nonpositive_share: float = 0.02

    # Dispersion. Residuals are capped, so that a bulk order or a missed stockout is not taken for noise.
    max_residual_deviations: float = 3
    # The weight of the pooled values: in periods, and as a share of the information in a typical series.
    dispersion_prior_period_count: float = 15
    linear_coefficient_prior_share: float = 0.3
    dispersion_bounds: tuple[float, float] = (1e-3, 10)

    # Outliers. An isolated count is capped at this many standard deviations above its mean.
    max_spike_deviations: float = 3.5
    # The mean of a period is at most this multiple of the largest count of its series.
    max_peak_ratio: float = 1.5
    # The demand of a stockout is known only within this factor, so back orders within it cover all of it.
    backorder_margin: float = 1.4

    @classmethod
    def from_frequency(cls, periods_per_day: float, window: int | None) -> Self:
        """Resolve the values that depend on the length of a period."""
        day_length = max(periods_per_day, 1)
        return cls(
            # The last level follows how busy the day itself is, so it spans a quarter of one if it can.
            half_lives=(30 * day_length, 5 * day_length, max(day_length / 4, 1)),
            window=window,
            chance_zero_share=min(max(1.5 * periods_per_day, 0.1), 1),
            max_stockout_zero_share=0.25 if periods_per_day > 1 else 0.35,
            min_correction_probability=0.05 if periods_per_day > 1 else 0.2,
        )
