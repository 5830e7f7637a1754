"""The order in which availability is decided. It precedes EM, which would classify absences as stockouts."""

import numpy as np
from numpy.typing import NDArray

from .._config import ModelConfig
from .._data.observations import Availability
from .._parallel import Apply, Blocks
from .closures import fit_date_closures
from .cycles import Cycle, find_listing_length
from .delisting import fit_delisting
from .launch import fit_launch
from .off_seasons import fit_off_seasons
from .recurring_absences import fit_recurring_absences
from .spells import fit_spells
from .weekday_changes import WeekdayChanges


def fit_calendar(blocks: Blocks, config: ModelConfig, apply: Apply) -> None:
    """Fit and apply launches and closures, which every strategy needs."""
    apply(fit_launch(blocks, config.availability))
    reason = Availability.CLOSED if config.periods_per_year > 36.525 else Availability.OFF_SEASON
    for length in config.season_lengths:
        apply(fit_recurring_absences(blocks, Cycle("season", length), reason, config.availability))
    for grouping in range(blocks.store_grouping_count):
        apply(*fit_date_closures(blocks, grouping, config.availability))
    if config.availability.periods_per_day == 1 and 7 in config.season_lengths:
        apply(WeekdayChanges(config.availability.closed_week_count))


def fit_lifecycle(blocks: Blocks, config: ModelConfig, apply: Apply) -> None:
    """Fit and apply the other recurring absences, then delistings, then irregular spells."""
    panel, availability = blocks.items[0].panel, config.availability

    def apply_cycle(cycle: Cycle, is_tested: NDArray | None = None) -> None:
        parameters = fit_recurring_absences(blocks, cycle, Availability.OFF_SEASON, availability, is_tested)
        if parameters.is_absent.any():
            apply(parameters)

    for index in range(len(panel.covariates)):
        if _is_indicator(blocks, index):
            apply_cycle(Cycle("covariate", 2, index))
    (lengths,) = blocks.collect(lambda block: [find_listing_length(block, availability)])
    if lengths.any() and panel.time_of_month is not None and config.periods_per_year > 24:
        apply_cycle(Cycle("month_start", 31), lengths > 0)
        apply_cycle(Cycle("month_end", 31), lengths > 0)
    for length in np.unique(lengths[lengths > 0]):
        apply_cycle(Cycle("listing", int(length)), lengths == length)
    if panel.time_of_year is not None and blocks.period_count > config.periods_per_year:
        apply(fit_off_seasons(blocks, config.periods_per_year, availability))
    apply(fit_delisting(blocks, availability))
    apply(fit_spells(blocks, availability))


def _is_indicator(blocks: Blocks, index: int) -> bool:
    """Return whether 0 is a value of a covariate, and not a placeholder, as in the price of nothing sold."""
    grids = [(block.panel.covariates[index], block.has_sale) for block in blocks.items]
    return any((has_sale & (values == 0)).any() for values, has_sale in grids) or not any(
        (values * (values - 1) != 0).any(where=~np.isnan(values)) for values, _ in grids
    )
