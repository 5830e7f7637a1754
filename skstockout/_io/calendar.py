"""The regular calendar of a table's dates."""

import datetime
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .dates import DateColumn
from .labels import format_label

# Times are microseconds since 1970, a range that includes the year 9999.
MINUTE = 60_000_000
HOUR = 60 * MINUTE
DAY = 24 * HOUR
YEAR = 365 * DAY + 6 * HOUR
LAST_DAY = 31


@dataclass(frozen=True)
class Calendar:
    """Periods ``origin + k * step`` for every integer k, in period numbers, microseconds, days or months.

    Attributes
    ----------
    zone : str or None
        The time zone's name. Microseconds are elapsed time; days and months are local.
    time_of_day : int
        The usual local time of daily and coarser dates. Daylight saving may shift it by an hour.
    day_of_month : int
        The day of monthly dates, or the last day of a shorter month. With 31, a date ends its period.
    """

    unit: Literal["number", "time", "day", "month"]
    origin: int
    step: int
    zone: str | None = None
    time_of_day: int = 0
    day_of_month: int = 1

    @property
    def periods_per_year(self) -> float | None:
        """The number of periods in a year, or None for period numbers."""
        units_per_year = {"time": YEAR, "day": YEAR / DAY, "month": 12}.get(self.unit)
        return None if units_per_year is None else units_per_year / self.step

    def floor_dates(self, dates: pd.Index) -> NDArray:
        """Return the period that contains each date."""
        ticks = self._compute_ticks(dates) - self.origin
        return -(-ticks // self.step) if self.day_of_month == LAST_DAY else ticks // self.step

    def find_periods(self, column: DateColumn) -> NDArray:
        """Return the period of each distinct date. Raise if a date is not on the calendar."""
        dates = self._convert_dates(column)
        ticks = self._compute_ticks(dates)
        periods, remainder = np.divmod(ticks - self.origin, self.step)
        is_misaligned = remainder != 0
        if self.unit in ("day", "month"):
            days, time_of_day = np.divmod(to_wall_clock(dates), DAY)
            is_misaligned |= np.abs(time_of_day - self.time_of_day) > HOUR
            is_misaligned |= self.unit == "month" and days != to_days(ticks, self.day_of_month)
        if is_misaligned.any():
            step = f"{self.step} {self.unit}{'s' * (self.step > 1)}".replace("number", "period")
            column.raise_error(
                is_misaligned.argmax(),
                "That is off the calendar, which steps by "
                f"{datetime.timedelta(microseconds=self.step) if self.unit == 'time' else step} from "
                f"{format_label(self.get_dates(np.arange(1))[0])}. Correct the date, or floor all dates with "
                + column.columns.format_completion(f"freq={self._format_frequency()!r}, duplicates='sum'")
                + f". {column.period_number_hint}",
            )
        return periods

    def get_dates(self, periods: NDArray) -> pd.Index:
        """Return the date of each period."""
        ticks = self.origin + self.step * periods
        if self.unit == "number":
            return pd.Index(ticks)
        if self.unit == "time":
            dates = pd.DatetimeIndex(ticks.astype("M8[us]"))
            return dates.tz_localize("UTC").tz_convert(self.zone) if self.zone else dates
        days = to_days(ticks, self.day_of_month) if self.unit == "month" else ticks
        return localize_dates(pd.DatetimeIndex((days * DAY + self.time_of_day).astype("M8[us]")), self.zone)

    def compute_clock(self, periods: NDArray) -> NDArray:
        """Count periods from the origin by the wall clock, which repeats or skips at daylight saving."""
        if self.unit != "time" or self.zone is None:
            return periods
        times = to_wall_clock(self.get_dates(np.append(0, periods)))
        return (times[1:] - times[0] + self.step // 2) // self.step

    def compute_phase(self, dates: pd.Index, unit: Literal["Y", "M"]) -> NDArray | None:
        """Return the share of the year or month that has passed at the middle of each period."""
        if self.periods_per_year is None:
            return None
        start, length = to_wall_clock(dates), int(YEAR / self.periods_per_year)
        if self.unit != "time":
            start = start // DAY * DAY
        if self.day_of_month == LAST_DAY:
            start = start + DAY - length
        middle = (start + length // 2).astype("M8[us]")
        floor = middle.astype(f"M8[{unit}]")
        return (middle - floor) / ((floor + np.timedelta64(1, unit)).astype("M8[us]") - floor)

    def _compute_ticks(self, dates: pd.Index) -> NDArray:
        """Return the dates in the calendar's unit."""
        if self.unit in ("number", "time"):
            return dates.to_numpy() if self.unit == "number" else to_microseconds(dates)
        days = to_wall_clock(dates) // DAY
        return to_months(days) if self.unit == "month" else days

    def _convert_dates(self, column: DateColumn) -> pd.Index:
        dates = column.distinct
        if isinstance(dates, pd.DatetimeIndex) == (self.unit == "number"):
            expected = "period numbers" if self.unit == "number" else "dates"
            column.raise_error(0, f"The calendar of the sales has {expected}. Use one form in every table.")
        if self.unit != "number" and (dates.tz is None) != (self.zone is None):
            column.raise_error(
                0,
                f"The calendar of the sales has the time zone {self.zone}. Match it with pd.DatetimeIndex("
                f"{column.expression}).tz_localize({self.zone!r}).",
            )
        return dates.tz_convert(self.zone) if self.zone else dates

    def _format_frequency(self) -> str:
        """Return the pandas frequency that is closest to this calendar."""
        if self.unit == "month":
            return {3: "Q", 12: "Y"}.get(self.step, "M") + ("E" if self.day_of_month == LAST_DAY else "S")
        if self.unit == "day" and self.step == 7:
            return f"W-{self.get_dates(np.arange(1))[0].day_name()[:3].upper()}"
        return f"{max(self.step // MINUTE, 1)}min" if self.unit == "time" else f"{self.step}D"


def localize_dates(dates: pd.DatetimeIndex, zone: str | None) -> pd.DatetimeIndex:
    """Attach a time zone. An ambiguous time is its first occurrence, and a skipped time moves forward."""
    return dates.tz_localize(zone, ambiguous=np.ones(len(dates), bool), nonexistent="shift_forward")


def to_microseconds(dates: pd.Index) -> NDArray:
    """Return microseconds since 1970 in UTC, or in local time if there is no zone."""
    return dates.to_numpy("M8[us]").view(np.int64)


def to_wall_clock(dates: pd.Index) -> NDArray:
    """Return microseconds since 1970 in local time."""
    return to_microseconds(dates.tz_localize(None) if dates.tz else dates)


def to_months(days: NDArray) -> NDArray:
    """Convert days since 1970 to months since 1970."""
    return days.astype("M8[D]").astype("M8[M]").view(np.int64)


def to_days(months: NDArray, day_of_month: int) -> NDArray:
    """Return, in days since 1970, that day of each month, or the last day of a shorter month."""
    first, following = ((months + k).astype("M8[M]").astype("M8[D]").view(np.int64) for k in (0, 1))
    return np.minimum(first + day_of_month, following) - 1
