"""The mapping between a table's rows and the (series, periods) grid."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .calendar import DAY, Calendar, to_wall_clock
from .dates import DateColumn
from .frequency import check_date_range, compute_cell_limit, infer_calendar, raise_range_error
from .labels import format_label

_MAX_CELLS_PER_VALUE = 20  # admits a large catalogue whose series each cover a twentieth of the calendar


@dataclass(frozen=True)
class Layout:
    """The mapping between arrays shaped like the sales and grids.

    Attributes
    ----------
    series, dates : Index
        The labels of the grid's two axes.
    cells : int array
        Each row's index in the flattened grid (long table) or in ``dates`` (wide table). -1 for a blank row.
    is_long, is_vector : bool
        Whether a row is one series on one date, and whether the sales are 1-D (a long table or a Series).
    calendar : Calendar or None
        None without dates.
    start : int
        The calendar period of the first date.
    """

    series: pd.Index
    dates: pd.Index
    cells: NDArray
    is_long: bool = False
    is_vector: bool = False
    calendar: Calendar | None = None
    start: int = 0

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of a grid."""
        return len(self.series), len(self.dates)

    @property
    def sales_shape(self) -> tuple[int, ...]:
        """The shape of the sales in the user's table."""
        return (len(self.cells),) if self.is_vector else (len(self.cells), len(self.series))

    @cached_property
    def blank_rows(self) -> NDArray:
        """The rows that have neither a date nor sales, and so no cell."""
        return np.flatnonzero(self.cells < 0)

    @cached_property
    def row_period(self) -> NDArray:
        """Each row's index in ``dates``, or -1 for a blank row."""
        return np.fmod(self.cells, len(self.dates)) if len(self.dates) > 1 else self.cells.clip(max=0)

    @property
    def row_series(self) -> NDArray:
        """Each row's index in ``series`` in a long table, or -1 for a blank row."""
        return self.cells // len(self.dates)

    @cached_property
    def has_row(self) -> NDArray | None:
        """The grid of the cells that have a row, or None if all do."""
        if self._is_identity:
            return None
        has_row = self._scatter_rows(np.ones(len(self.cells), bool), False).reshape(-1, len(self.dates))
        return None if has_row.all() else np.broadcast_to(has_row, self.shape)

    @cached_property
    def _is_identity(self) -> bool:
        """Whether row i is cell i for every cell, so that a grid can be a view of a column."""
        cells = self.cells
        return bool(len(cells) == self._cell_count and cells[0] == 0 and (cells[1:] > cells[:-1]).all())

    @property
    def _cell_count(self) -> int:
        return len(self.dates) * (len(self.series) if self.is_long else 1)

    def find_duplicate_row(self) -> int | None:
        """Return the first row that has the series and date of an earlier row."""
        count = self._cell_count
        if self.has_row is not None:
            count = int(np.count_nonzero(self.has_row if self.is_long else self.has_row[0]))
        if count == len(self.cells) - len(self.blank_rows):
            return None
        return int((pd.Index(self.cells).duplicated() & (self.cells >= 0)).argmax())

    def compute_weekly_slots(self) -> NDArray:
        """Return a code for each period's weekday and time of day. Without dates, periods count as days."""
        if self.calendar is None or self.calendar.unit == "number":
            return np.arange(len(self.dates)) % 7
        return pd.factorize(to_wall_clock(self.dates) % (7 * DAY) * (self.calendar.unit != "month"))[0]

    def scatter(self, values: NDArray, absent: Any = np.nan) -> NDArray:
        """Convert an array shaped like the sales to a grid: a view if the table is sorted and complete."""
        cells = values if self._is_identity else self._scatter_rows(values, absent)
        return cells.reshape(self.shape) if self.is_vector else cells.T

    def _scatter_rows(self, values: NDArray, absent: Any) -> NDArray:
        cells = np.full((self._cell_count + 1, *values.shape[1:]), absent, values.dtype)
        cells[self.cells] = values  # blank rows go to the extra cell
        return cells[:-1]

    def gather(self, grid: NDArray) -> NDArray:
        """Convert a grid to an array shaped like the sales. Blank rows get NaN, False or "unknown"."""
        if grid.shape != self.shape:
            raise ValueError(f"Expected a grid of shape {self.shape}, got {grid.shape}.")
        cells = grid.reshape(-1) if self.is_vector else grid.T
        if self._is_identity:
            return cells
        values = cells[self.cells]
        values[self.blank_rows] = {"f": np.nan, "O": "unknown", "U": "unknown"}.get(grid.dtype.kind, 0)
        return values

    def describe_cell(self, flat_index: int | np.integer) -> str:
        """Name the series, date and row of an element of an array shaped like the sales."""
        row, column = divmod(int(flat_index), 1 if self.is_vector else len(self.series))
        series, period = divmod(self.cells[row], len(self.dates))
        label = format_label(self.series[series if self.is_long else column])
        if self.calendar is None:
            return f"series {label} in row {row}"
        return f"series {label} on {format_label(self.dates[period])} (row {row})"


def make_layout(
    series: pd.Index,
    series_codes: NDArray | None,
    column: DateColumn,
    calendar: Calendar | None,
    is_vector: bool,
) -> Layout:
    """Map rows to the given calendar, or else to an inferred one. ``series_codes`` is None if wide."""
    calendar = calendar or infer_calendar(column)
    periods = calendar.find_periods(column)
    check_date_range(column, periods, calendar)
    start, period_count = int(periods.min()), int(np.ptp(periods)) + 1
    value_count = len(column.codes) * (len(series) if series_codes is None else 1)
    if len(series) * period_count > (limit := compute_cell_limit(value_count, _MAX_CELLS_PER_VALUE)):
        raise_range_error(
            column,
            periods,
            f"{period_count:,} periods for {len(series):,} series, over the limit of {limit:,} cells for "
            f"{value_count:,} values",
            " If the dates are right, process the table in parts, such as one store or one year at a time.",
        )
    cells = column.compute_cells(periods - start, series_codes, period_count)
    dates = calendar.get_dates(start + np.arange(period_count)).rename(column.name)
    return Layout(series, dates, cells, series_codes is not None, is_vector, calendar, start)
