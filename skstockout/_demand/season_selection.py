"""The seasonal cycles of a panel."""

import numpy as np
from numpy.typing import NDArray

from .._config import DAYS_PER_YEAR, SeasonLength
from .._data.panel import Panel
from .._data.selection import find_row_ranges
from .._stats.sums import EPSILON, count_by_series, sum_by_slot

# Trading weeks, weeks, quarters, months, hours, half-hours, weeks of the year and hours of the week.
_COMMON_LENGTHS = (4, 5, 6, 7, 12, 24, 48, 52, 168)
_SAMPLE_SIZE = 200


def select_season_lengths(panel: Panel, season_length: SeasonLength) -> tuple[int, ...]:
    """Return the lengths of the cycles that repeat by the clock, shortest first."""
    if not isinstance(season_length, str):
        lengths = np.atleast_1d([] if season_length is None else season_length)
        return tuple(sorted({int(length) for length in lengths if length > 1}))
    if panel.periods_per_year is None:
        return _select_from_sales(panel.sales[select_frequent_series(panel.sales)])
    periods_per_day = panel.periods_per_year / DAYS_PER_YEAR
    spans = (periods_per_day, 7 * periods_per_day) if periods_per_day > 0.1 else (panel.periods_per_year,)
    return tuple(round(span) for span in spans if span > 1.5 and abs(span - round(span)) < 1e-6)


def has_yearly_seasonality(panel: Panel, season_length: SeasonLength) -> bool:
    """Return whether to add the calendar year. Months and quarters already have it as their cycle."""
    if not isinstance(season_length, str) or panel.time_of_year is None or panel.periods_per_year is None:
        return False
    starts, stops = find_row_ranges(panel)
    return (
        bool((stops - starts).max() > 1.5 * panel.periods_per_year)
        and panel.periods_per_year > 0.1 * DAYS_PER_YEAR
    )


def select_frequent_series(sales: NDArray) -> NDArray:
    """Return the series with the most periods of sales, in an order that does not depend on the table's."""
    sale_count = count_by_series(sales > 0)
    rows = np.flatnonzero(sale_count >= np.sort(sale_count)[-_SAMPLE_SIZE:][0])
    # Unequal weights separate series that sold as often and as much, but at other times.
    weighted = np.vecdot(np.fmax(sales[rows], 0), np.sqrt(np.arange(1, sales.shape[1] + 1)))
    return rows[np.lexsort((weighted, sale_count[rows]))[-_SAMPLE_SIZE:]]


def _select_from_sales(sales: NDArray) -> tuple[int, ...]:
    """Return the common length, if any, whose slots best explain whether sales rise or fall."""
    signs = np.nan_to_num(np.sign(np.diff(sales, axis=1)))
    variance = (signs**2).mean(axis=1) + EPSILON if signs.size else np.ones(len(sales))
    best: tuple[int, ...] = ()
    best_gain = 0.0
    for length in (length for length in _COMMON_LENGTHS if sales.shape[1] >= 3 * length):
        slots = np.arange(signs.shape[1]) % length
        explained = (sum_by_slot(signs, slots, length) ** 2 / np.bincount(slots)).sum(axis=1) / variance
        # Chance explains 1 per slot. The margin shrinks with the number of series.
        gain = explained.mean() - (length - 1) * 1.2 - 6 * np.sqrt(length / len(sales))
        if gain > best_gain:
            best, best_gain = (length,), gain
    return best
