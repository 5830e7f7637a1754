"""Alignment of a second table, such as a stock record, with the sales: by label where it has labels."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .columns import Columns
from .dates import DateColumn
from .frames import Frame, to_array, wrap_frame
from .labels import find_duplicate_row, find_first_rows, find_labels
from .layout import Layout
from .long import get_id_columns, read_keys
from .wide import get_date_column, get_series_labels, read_row_dates


def align_values(
    values: Any, sales: Frame | None, layout: Layout, columns: Columns, name: Hashable, source: str
) -> NDArray:
    """Return the cells of ``values``, unconverted, in the shape and order of the sales.

    ``name`` is the column to read if ``values`` is a long table. ``source`` names ``values`` in errors.
    """
    other = wrap_frame(values)
    if other is None:
        return _align_by_position(to_array(values), layout, source)
    if len(other) == 0:
        raise ValueError(f"{source} has no rows.")
    has_keys = bool(get_id_columns(other, columns)) or (other.has_column(name) and not other.is_series)
    if has_keys and other.has_name(columns.time_col) and layout.calendar:
        return _align_long(other, layout, columns, name, source)
    cells, names = other.get_block(get_date_column(other, columns)), get_series_labels(other, columns)
    if sales is None:
        return _align_by_position(cells, layout, source)

    # For a long table, one column has a value for each row, and several columns have a row for each date.
    is_per_row = (
        layout.is_long and len(names) == 1 and (len(layout.series) > 1 or _has_same_index(other, sales))
    )
    dates = read_row_dates(other, columns) if layout.calendar and not is_per_row else None
    if dates is None:
        rows = _match_index(other, sales, source)
    else:
        rows = _find_unique_rows(_find_periods(dates, layout), len(layout.dates), dates, source)[
            layout.row_period
        ]
    if len(names) == 1 and (
        is_per_row or (len(layout.series) == 1 and (layout.is_vector or other.is_series))
    ):
        series = np.zeros(len(layout.series), np.intp)
    else:
        series = find_labels(layout.series, names)
    rows, series = (rows, series[layout.row_series]) if layout.is_long else (rows[:, None], series)
    _check_coverage((rows < 0) | (series < 0), layout, source)
    if layout.is_long:
        return cells[rows, series]
    is_aligned = np.array_equal(rows[:, 0], np.arange(len(cells))) and layout.series.equals(names)
    return (cells if is_aligned else cells[rows, series]).reshape(layout.sales_shape)


def _align_by_position(cells: NDArray, layout: Layout, source: str) -> NDArray:
    shape = layout.sales_shape
    column_shapes = [(shape[0],), (shape[0], 1)]
    if cells.shape != shape and not (cells.shape in column_shapes and shape in column_shapes):
        raise ValueError(f"{source} has the shape {cells.shape}, and must be shaped like the sales: {shape}.")
    return cells.reshape(shape)


def _align_long(other: Frame, layout: Layout, columns: Columns, name: Hashable, source: str) -> NDArray:
    ids = get_id_columns(other, columns)
    candidates = other.names.difference([*ids, columns.time_col], sort=False)
    if name not in candidates and len(candidates) != 1:
        raise ValueError(f"{source} needs its values in a column {name!r}: {other.describe_columns()}.")
    name = name if name in candidates else candidates[0]
    labels, codes, dates = read_keys(other, columns, name)
    series = find_labels(labels, layout.series)[codes] if ids or len(layout.series) > 1 else codes
    periods, (series_count, period_count) = _find_periods(dates, layout), layout.shape
    cells = np.where((series >= 0) & (periods >= 0), series * period_count + periods, -1)
    rows = layout.gather(
        _find_unique_rows(cells, series_count * period_count, dates, source).reshape(layout.shape)
    )
    _check_coverage(rows < 0, layout, source)
    return to_array(other.get_column(name))[rows]


def _has_same_index(other: Frame, sales: Frame) -> bool:
    return other.index is not None and sales.index is not None and other.index.equals(sales.index)


def _match_index(other: Frame, sales: Frame, source: str) -> NDArray:
    """Return the row of ``other`` for each row of the sales, or -1."""
    if other.index is None or sales.index is None or _has_same_index(other, sales):
        if len(other) != len(sales):
            raise ValueError(f"{source} has {len(other)} rows and no dates, and the sales have {len(sales)}.")
        return np.arange(len(sales))
    if not (other.index.is_unique and sales.index.is_unique):
        raise ValueError(
            f"{source} cannot be aligned with the sales: their indexes differ, and one has repeated labels. "
            "If the rows are in the same order, pass its .to_numpy()."
        )
    return find_labels(sales.index, other.index)


def _find_periods(dates: DateColumn, layout: Layout) -> NDArray:
    """Return each row's index in the dates of the sales, or -1 for any other date or a blank row."""
    assert layout.calendar is not None
    periods = layout.calendar.find_periods(dates) - layout.start
    return np.append(np.where((periods >= 0) & (periods < len(layout.dates)), periods, -1), -1)[dates.codes]


def _find_unique_rows(cells: NDArray, cell_count: int, dates: DateColumn, source: str) -> NDArray:
    """Return the row of each cell, or -1. Raise if a cell has two rows."""
    rows = find_first_rows(cells, cell_count)
    if (row := find_duplicate_row(cells, rows)) is not None:
        dates.raise_error(
            dates.codes[row], f"{source} has it twice for one series. Drop one of the rows.", row
        )
    return rows


def _check_coverage(is_missing: NDArray, layout: Layout, source: str) -> None:
    is_missing[layout.blank_rows] = False
    if is_missing.any():
        raise ValueError(
            f"{source} has nothing for {layout.describe_cell(is_missing.argmax())}. A frame or Series is "
            "aligned by its labels: add the missing ones with .reindex(...), or pass its .to_numpy() to "
            "align by position."
        )
