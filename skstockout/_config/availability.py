"""The constants that decide when an item is on sale."""

from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class AvailabilityConfig:
    """The constants of ``_availability``. Evidence is a log-likelihood ratio."""

    periods_per_day: float
    # A longer run without sales is a delisting. A run that is still open needs less: most stockouts have
    # ended after a quarter of a year.
    max_stockout_length: float
    max_open_stockout_length: float
    # An item that is not on sale sells at most this share of its usual rate.
    max_stray_share: float
    # The time over which a range changes: the longest cycle of listings, and the half-life of a store's peak
    # number of sellers.
    quarter_length: int
    # An assortment changes by the week, so a shorter run without sales never separates two listings.
    min_gap_length: float

    # The evidence that an absence needs against chance, before the correction for multiple tests.
    min_chance_evidence: float = 5.0
    # The evidence that an absence needs against coinciding stockouts, of which it hides exp(-3.5).
    min_stockout_evidence: float = 3.5
    # The prior probability that a stockout covers a given day, and the number of days at which that halves.
    stockout_share: float = 0.05
    stockout_scale_days: float = 14
    # A recorded stockout or a missing value is this many times as likely as a zero to be lost demand.
    recorded_odds: float = 4
    # Its weight in the length of a run: a recorded stockout may last twice as long as a run of zeros.
    recorded_weight: float = 0.5
    # The odds that an item with chronic stockouts is out of stock, and that one sold in spells is on sale.
    chronic_stockout_odds: float = 0.25
    # The prior of the open limit is worth this many delistings.
    prior_delisting_count: float = 5
    # Fewer sales than this, where three times as many are expected, are stray.
    regular_sale_count: int = 4
    # Up to its launch, an item sells at most this share of its later rate.
    max_trial_share: float = 0.2
    # Only series whose zeros have this autocorrelation are tested for a listing cycle or an off-season.
    min_autocorrelation: float = 0.2
    # A time of year is usually absent if it sells in under half of the years.
    max_usual_sale_share: float = 0.5
    # A weekday that runs out in every second week has under 3% of its stockouts in runs of this many weeks.
    closed_week_count: int = 8
    # The beta prior of a store's closure rate: about one period in a thousand.
    prior_closure_count: float = 0.3
    prior_period_count: float = 300

    @classmethod
    def from_frequency(cls, periods_per_day: float, max_stockout_length: float | None) -> Self:
        """Resolve the durations to periods. An explicit ``max_stockout_length`` holds for open runs too."""
        quarter = 365.25 / 4 * periods_per_day
        return cls(
            periods_per_day,
            max_stockout_length or max(int(2 * quarter), 12),
            max_stockout_length or max(int(quarter), 3),
            # Within a day, a low rate is usual: trade is light, or the item has sold out.
            max_stray_share=0.03 if periods_per_day > 1 else 0.2,
            quarter_length=max(int(quarter), 6),
            min_gap_length=7 * periods_per_day,
        )
