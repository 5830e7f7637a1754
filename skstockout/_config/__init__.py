"""Every tuned constant of the model, by component."""

from collections.abc import Sequence
from dataclasses import dataclass

from .availability import AvailabilityConfig
from .demand import DemandConfig
from .detection import DetectionConfig

type SeasonLength = str | int | Sequence[int] | None

DAYS_PER_YEAR = 365.25


@dataclass(frozen=True)
class ModelConfig:
    """The constants of a model. Durations are in periods: ``make_config`` resolves them once per fit.

    Attributes
    ----------
    season_lengths : tuple of int
        The cycles that repeat by the clock, shortest first.
    is_causal : bool
        Whether the result for a period must not depend on later periods.
    """

    availability: AvailabilityConfig
    demand: DemandConfig
    detection: DetectionConfig
    season_lengths: tuple[int, ...]
    is_causal: bool
    periods_per_year: float
    has_yearly_seasonality: bool
    # The last periods of the data are kept as they came. Late corrections replace them, and they are the
    # context of the few rows that forecasting libraries transform again.
    history_length: int
    # After a gap of more periods than this since the last data, the carried state says nothing.
    max_gap_length: int

    # Large enough to hide Python's overhead and to keep threads off the GIL, small enough to stay in cache.
    block_cell_count: int = 370_000
    # A block holds at most this many cells outside the lifetimes of its series. They cost as much as the
    # Python overhead of one more block.
    max_padding: int = 20_000


def make_config(
    periods_per_year: float | None,
    season_lengths: tuple[int, ...],
    *,
    has_yearly_seasonality: bool,
    is_causal: bool,
    window: int | None = None,
    max_stockout_length: float | None = None,
) -> ModelConfig:
    """Resolve the durations of the model for a frequency. Undated periods count as days.

    ``max_stockout_length`` defaults to half a year, and at least 12 periods.
    """
    periods_per_year = periods_per_year or DAYS_PER_YEAR
    periods_per_day = periods_per_year / DAYS_PER_YEAR
    return ModelConfig(
        AvailabilityConfig.from_frequency(periods_per_day, max_stockout_length),
        DemandConfig.from_frequency(periods_per_day, window),
        DetectionConfig.from_frequency(periods_per_day, window),
        season_lengths,
        is_causal,
        periods_per_year,
        has_yearly_seasonality,
        history_length=max(56, round(7 * periods_per_day)),
        max_gap_length=max(400, round(60 * periods_per_day)),
    )
