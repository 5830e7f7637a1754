"""Parsing of a date column into datetimes or period numbers."""

import datetime
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .columns import Columns
from .labels import factorize_column, format_label

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_TEXT = re.compile(
    rf"""(19|20)\d\d ([-/.]\d\d?([-/.]\d\d?([ T].*)?)? | -?[WQ]\d\d? | [01]\d[0-3]\d)
    | \d\d?[-/.]\d\d?[-/.](\d\d|\d{{4}})([ T].*)? | \d\d?[-/](19|20)\d\d
    | (\d\d?[-. ]*)?{_MONTH}[-,. ]+\d[\d,: ]*""",
    re.IGNORECASE | re.VERBOSE,
)
_EIGHT_DIGITS = (10_000_000, 100_000_000)  # 20240131 is in this range, and a Unix timestamp is above it


def is_date_like(label: object) -> bool:
    """Return whether a label represents a date, even in a format that is not accepted."""
    if isinstance(label, datetime.date | np.datetime64 | pd.Period):
        return True
    return _DATE_TEXT.fullmatch(str(label).strip()) is not None


@dataclass(frozen=True)
class DateColumn:
    """The distinct dates of a table, and each row's index among them (-1 without a date).

    The other fields are for error messages. ``name`` is None for an index.
    """

    name: Hashable
    codes: NDArray
    distinct: pd.Index
    columns: Columns = field(default_factory=Columns)
    get_series: Callable[[int], object] | None = None

    @cached_property
    def blank_rows(self) -> NDArray:
        """The rows without a date."""
        return np.flatnonzero(self.codes < 0)

    @property
    def expression(self) -> str:
        """The column as source code."""
        return "table.index" if self.name is None else f"table[{self.name!r}]"

    @property
    def period_number_hint(self) -> str:
        """The hint for a calendar with periods of unequal length."""
        ranks = f"{self.expression}.rank(method='dense')"
        if self.name is None:
            ranks = f"pd.RangeIndex(len(table), name={self.columns.time_col!r})"
        return f"If the periods have unequal lengths, use period numbers: {self.expression} = {ranks}."

    def raise_error(self, code: int | np.integer, reason: str, row: int | None = None) -> NoReturn:
        """Raise an error about the date with this code, in ``row`` or else in the first row that has it."""
        row = int((self.codes == code).argmax()) if row is None else row
        column = "The index" if self.name is None else f"Column {self.name!r}"
        found = "no date" if code < 0 else format_label(self.distinct[code])
        series = f" (series {format_label(self.get_series(row))})" if self.get_series else ""
        raise ValueError(f"{column} has {found} in row {row}{series}. {reason}")

    def compute_cells(self, periods: NDArray, series_codes: NDArray | None, period_count: int) -> NDArray:
        """Return each row's flat index in the grid, or -1 if blank, from the period of each distinct date."""
        cells = np.append(periods, -1).take(self.codes)
        if series_codes is not None:
            cells += series_codes * period_count
            cells[self.blank_rows] = -1
        return cells

    def check_blank_rows(self, get_values: Callable[[], NDArray]) -> None:
        """Raise if a row has a value but no date. Rows with neither, as spreadsheets export, are ignored."""
        if len(rows := self.blank_rows):
            has_value = pd.notna(get_values()[rows]).reshape(len(rows), -1).any(axis=1)
            if has_value.any() or len(rows) == len(self.codes):
                hint = f"Fill in the date, or drop such rows with table[{self.expression}.notna()]."
                self.raise_error(-1, hint, rows[has_value.argmax()])


def read_dates(
    values: pd.Series | pd.Index, name: Hashable, columns: Columns, get_series: Callable | None = None
) -> DateColumn:
    """Parse a column's distinct values into a DatetimeIndex, or an integer Index of period numbers."""
    column = DateColumn(name, *factorize_column(values), columns, get_series)
    dates = column.distinct
    if isinstance(dates, pd.PeriodIndex):
        dates = dates.to_timestamp()
    elif dates.dtype.kind in "iuf" and len(dates):
        dates = _parse_numbers(column)
    elif not isinstance(dates, pd.DatetimeIndex):
        dates = _parse_text(column, dates.astype(str).str.strip(), "ISO8601")
    return replace(column, distinct=dates)


def _parse_numbers(column: DateColumn) -> pd.Index:
    numbers, call = column.distinct.to_numpy(), f"pd.to_datetime({column.expression}"
    if (is_invalid := ~np.isfinite(numbers) | (numbers != np.round(numbers))).any():
        column.raise_error(
            is_invalid.argmax(),
            f"Period numbers must be whole. Convert spreadsheet times with {call}, unit='D', "
            "origin='1899-12-30').dt.round('s').",
        )
    if _EIGHT_DIGITS[0] <= np.median(numbers) < _EIGHT_DIGITS[1]:
        return _parse_text(column, column.distinct.astype(np.int64).astype(str), "%Y%m%d")
    if (largest := np.abs(numbers).max()) >= _EIGHT_DIGITS[1]:
        unit = ("s", "ms", "us", "ns")[np.searchsorted([1e11, 1e14, 1e17], largest)]
        reason = f"That is too large for a period number. Convert timestamps with {call}, unit={unit!r})."
        column.raise_error(np.abs(numbers).argmax(), reason)
    year, suffix = np.divmod(numbers, 100)
    if ((year >= 1900) & (year < 2100) & (suffix >= 1) & (suffix <= 53)).all():
        column.raise_error(
            0,
            f"That may be a month or a week. Convert months with {call}.astype(int).astype(str), "
            f"format='%Y%m') and weeks with {call}.astype(int).astype(str) + '1', format='%G%V%u').",
        )
    return column.distinct.astype(np.int64)


def _parse_text(column: DateColumn, text: pd.Index, date_format: str) -> pd.DatetimeIndex:
    call = f"pd.to_datetime({column.expression}"
    try:
        dates = pd.DatetimeIndex(pd.to_datetime(text, format=date_format, errors="coerce"))
    except ValueError:
        column.raise_error(
            0,
            f"Other rows have another offset from UTC. Name the store's time zone, as in {call}, utc=True)"
            f"{'.dt' * (column.name is not None)}.tz_convert('Europe/Paris').",
        )
    if dates.hasnans:
        column.raise_error(
            dates.isna().argmax(),
            "That is not a valid date of the form 2024-01-31, and day and month are never guessed. Correct "
            f"or drop the row, or convert the column with its own format, as in {call}, format='%d/%m/%Y').",
        )
    return dates
