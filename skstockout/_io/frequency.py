"""Construction of a calendar from dates or from a pandas frequency, and limits on its size."""

from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries import offsets
from pandas.tseries.frequencies import to_offset

from .calendar import (
    DAY,
    HOUR,
    LAST_DAY,
    MINUTE,
    Calendar,
    to_days,
    to_microseconds,
    to_months,
    to_wall_clock,
)
from .dates import DateColumn
from .frames import get_zone_name
from .labels import format_label

MAX_CELL_COUNT = 500_000_000  # 4 GB for one grid, and eight times M5
MAX_SPARSE_CELL_COUNT = 50_000_000  # the limit for a table that fills almost none of its cells
_MAX_GAP_YEARS = 10
_MAX_PERIODS_PER_DATE = 100  # in a calendar of more than _SMALL_CALENDAR_LENGTH periods
_SMALL_CALENDAR_LENGTH = 10_000
_MIN_REGULAR_STEP = 5 * MINUTE  # irregular dates with a finer step are transaction times
_MIN_ALIGNED_SHARE = 0.9  # if this share of the dates has one step, the others are errors
_SPREADSHEET_DAYS = (32_874, 54_789)  # the years 1990 to 2049
_MIN_DATE_COUNT = 10  # fewer dates can share a step, such as three days, by chance


def infer_calendar(column: DateColumn) -> Calendar:
    """Return the coarsest calendar that contains the dates, with the first date as its origin."""
    dates = column.distinct
    if not isinstance(dates, pd.DatetimeIndex):
        if _SPREADSHEET_DAYS[0] <= dates.min() and dates.max() < _SPREADSHEET_DAYS[1]:
            column.raise_error(
                0,
                f"That may be a spreadsheet's date. Convert dates with pd.to_datetime({column.expression}, "
                "unit='D', origin='1899-12-30'), or start period numbers nearer to 0.",
            )
        origin, step = _infer_step(np.unique(dates.to_numpy()))
        return Calendar("number", origin, step if len(dates) >= _MIN_DATE_COUNT else 1)

    times, zone = np.unique(to_microseconds(dates)), dates.tz and get_zone_name(dates.tz)
    median_gap = _compute_median(np.diff(times)) if len(times) > 1 else DAY
    if median_gap < DAY - HOUR:
        origin, step = _infer_step(times)
        if step < min(_MIN_REGULAR_STEP, median_gap):
            call = column.columns.format_completion("freq='h', duplicates='sum'")
            column.raise_error(
                np.argmax(to_microseconds(dates) % _MIN_REGULAR_STEP != 0),
                f"These look like the times of single sales. Sum them by hour with {call}, or by day with "
                "freq='D'.",
            )
        return Calendar("time", origin, step, zone)

    days, times_of_day = np.divmod(to_wall_clock(dates), DAY)
    days, time_of_day = np.unique(days), _compute_median(times_of_day)
    if day_of_month := _infer_day_of_month(days):
        return Calendar("month", *_infer_step(np.unique(to_months(days))), zone, time_of_day, day_of_month)
    origin, step = _infer_step(days)
    return Calendar(
        "day", origin, step if step % 7 == 0 or len(days) >= _MIN_DATE_COUNT else 1, zone, time_of_day
    )


def make_calendar(freq: Any, first_date: pd.Timestamp) -> Calendar:
    """Return the calendar of a pandas frequency. A multiple of days or longer counts from ``first_date``."""
    try:
        offset = to_offset(freq)
    except ValueError, TypeError:
        offset = None
    zone, day = first_date.tz and get_zone_name(first_date.tz), first_date.tz_localize(None).normalize()
    if offset is not None and offset.n > 0:
        if isinstance(offset, offsets.Tick | offsets.Day):
            step = offset.nanos // 1000
            if step and step % DAY == 0:
                return Calendar("day", _count_units(day, "D"), step // DAY, zone)
            if step and DAY % step == 0:  # the origin is in one season, so that all batches share periods
                new_year = pd.DatetimeIndex([f"{day.year}-01-01"], tz=zone)
                return Calendar("time", int(to_microseconds(new_year)[0]), step, zone)
        if isinstance(offset, offsets.Week):
            return Calendar("day", _count_units(offset.rollback(day), "D"), 7 * offset.n, zone)
        for month_count, begin, end in (
            (1, offsets.MonthBegin, offsets.MonthEnd),
            (3, offsets.QuarterBegin, offsets.QuarterEnd),
            (12, offsets.YearBegin, offsets.YearEnd),
        ):
            if isinstance(offset, begin | end):
                origin, is_end = _count_units(offset.rollback(day), "M"), isinstance(offset, end)
                return Calendar("month", origin, month_count * offset.n, zone, 0, LAST_DAY if is_end else 1)
    raise ValueError(
        "freq must be a pandas frequency that divides a day, such as '15min' or 'h', or one of days, weeks, "
        f"months, quarters or years, such as 'D', 'W-MON' or 'MS'; got {freq!r}."
    )


def check_date_range(column: DateColumn, periods: NDArray, calendar: Calendar) -> None:
    """Raise if the calendar is far longer than the dates justify, before any grid is allocated."""
    period_count, max_gap = int(np.ptp(periods)) + 1, np.diff(np.sort(periods)).max(initial=0)
    has_long_gap = max_gap > _MAX_GAP_YEARS * max(calendar.periods_per_year or np.inf, 1)
    if has_long_gap or period_count > max(_SMALL_CALENDAR_LENGTH, _MAX_PERIODS_PER_DATE * len(periods)):
        raise_range_error(column, periods, f"{period_count:,} periods for {len(periods):,} dates")


def compute_cell_limit(value_count: int, max_cells_per_value: int) -> int:
    """Return the largest grid that is allocated for a table of ``value_count`` values."""
    return max(
        value_count, min(MAX_CELL_COUNT, max(MAX_SPARSE_CELL_COUNT, max_cells_per_value * value_count))
    )


def raise_range_error(column: DateColumn, periods: NDArray, size: str, hint: str = "") -> NoReturn:
    """Raise an error about the date that is furthest from the median."""
    first, last = format_label(column.distinct.min()), format_label(column.distinct.max())
    column.raise_error(
        np.abs(periods - _compute_median(periods)).argmax(),
        f"The calendar from {first} to {last} would have {size}. Correct stray dates, or drop their "
        f"rows.{hint}",
    )


def _count_units(date: pd.Timestamp, unit: str) -> int:
    return int(date.to_numpy().astype(f"M8[{unit}]").view(np.int64))


def _infer_step(ticks: NDArray) -> tuple[int, int]:
    """Return the origin and step of sorted, distinct integers."""
    if len(ticks) == 1:
        return int(ticks[0]), 1
    gaps = np.diff(ticks)
    median_gap = _compute_median(gaps)
    is_aligned = ticks % median_gap == _compute_median(ticks % median_gap)
    if is_aligned.mean() >= _MIN_ALIGNED_SHARE:
        return int(ticks[is_aligned.argmax()]), median_gap
    return int(ticks[0]), int(np.gcd.reduce(gaps))


def _infer_day_of_month(days: NDArray) -> int | None:
    """Return the day of the month of monthly dates, or None if they are not monthly."""
    gaps = np.diff(days)
    if len(gaps) == 0 or _compute_median(gaps) < 28:
        return None
    months = to_months(days)
    median_day = _compute_median(days - to_days(months, 1)) + 1
    for day in (LAST_DAY, median_day):
        if np.mean(days == to_days(months, day)) >= _MIN_ALIGNED_SHARE:
            return day
    # About a month apart on no fixed day: a monthly calendar rejects these; a daily one misreads them.
    return median_day if len(days) >= _MIN_DATE_COUNT and 26 <= gaps.min() < gaps.max() <= 35 else None


def _compute_median(values: NDArray) -> int:
    """Return the lower median, which is always one of the values."""
    index = (len(values) - 1) // 2
    return int(np.partition(values, index)[index])
