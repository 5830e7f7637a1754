"""Conversion of wide tables and sheets to long tables."""

from collections.abc import Hashable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from . import long, wide
from .align import align_values
from .columns import Columns, Names, to_list
from .dates import is_date_like, read_dates
from .frames import Frame, from_columns, to_array, wrap_frame
from .labels import read_key
from .layout import Layout
from .values import read_numbers, read_shares


def to_long(
    table: Any,
    *,
    stockout: Any = None,
    id_col: Names = "unique_id",
    time_col: Hashable = "ds",
    target_col: Hashable = "y",
    stockout_col: Hashable = "stockout",
) -> Any:
    """Convert a wide table, or a sheet with a row per item and periods as headers, to a long table.

    Parameters
    ----------
    table : array, Series or DataFrame
        A wide table or a sheet, in pandas or polars. A sheet's headers are dates, period numbers or
        numbered periods such as ``d_1``.
    stockout : array, Series or DataFrame, optional
        The stock record, in the form of ``table``. Labels align it, so it may cover more dates.
    id_col : column name or list of them, default="unique_id"
        The sheet's columns that identify an item. For a wide table, the name of the new column.
    time_col, target_col, stockout_col : column names
        Of the new columns. ``time_col`` is also where a wide table's dates are, if not in its index.

    Returns
    -------
    DataFrame
        A row for each value, series after series, in the library of ``table`` (pandas for an array). A
        sheet's other columns are repeated. Without dates, ``time_col`` counts from 0.

    Examples
    --------
    >>> import pandas as pd
    >>> sheet = pd.DataFrame({"sku": ["007"], "2024-01-01": [4], "2024-01-02": [0]})
    >>> to_long(sheet, id_col="sku")
       sku         ds    y
    0  007 2024-01-01  4.0
    1  007 2024-01-02  0.0
    """
    columns, frame = Columns(id_col, time_col, target_col, stockout_col), wrap_frame(table)
    if not to_list(id_col):
        raise ValueError("to_long needs an id_col.")
    if frame is None:
        return _convert_wide(*wide.read_array(table), None, stockout, columns)
    if len(frame) == 0:
        raise ValueError("The table has no rows.")
    has_ids = bool(long.get_id_columns(frame, columns))
    if has_ids and long.is_long(frame, columns):
        raise ValueError(f"The table is long already. Put its stock record in a column {stockout_col!r}.")
    if has_ids or (wide.has_period_headers(frame) and wide.read_row_dates(frame, columns) is None):
        return _convert_sheet(frame, stockout, columns)
    return _convert_wide(*wide.read_wide(frame, columns), frame, stockout, columns)


def _convert_wide(
    sales: NDArray, layout: Layout, frame: Frame | None, stockout: Any, columns: Columns
) -> Any:
    series, names = layout.series, to_list(columns.id_col)
    if series.nlevels > 1 and columns.id_col == Columns.id_col and None not in series.names:
        names = list(series.names)
    if len(names) != series.nlevels:
        raise ValueError(
            f"id_col must name the {series.nlevels} level(s) of a wide table's headers, or columns of a "
            f"sheet; got {columns.id_col!r}."
        )
    labels = {name: series.get_level_values(level) for level, name in enumerate(names)}
    ids = Frame(from_columns(labels, "pandas" if frame is None else frame.library))
    rows = np.flatnonzero(layout.cells >= 0)
    dates = layout.dates[np.tile(layout.cells[rows], len(series))]
    result = {
        columns.time_col: frame.cast_dates(dates, columns.time_col) if frame and layout.calendar else dates,
        columns.target_col: sales[rows].T.ravel(),
    }
    if stockout is not None:
        cells = align_values(stockout, frame, layout, columns, columns.stockout_col, "stockout=")
        result[columns.stockout_col] = _read_record(cells, layout)[rows].T.ravel()
    return ids.take_rows(np.arange(len(series)).repeat(len(rows)), names).assign_columns(result)


def _convert_sheet(sheet: Frame, stockout: Any, columns: Columns) -> Any:
    keys, cells = _melt_sheet(sheet, columns)
    layout = long.read_layout(keys, Columns(columns.id_col, columns.time_col, stockout_col=None))
    result = {columns.target_col: read_numbers(cells.flatten(), layout.describe_cell, "the sheet")}
    if (record := wrap_frame(stockout)) is not None:
        record_keys, flags = _melt_sheet(record, columns)
        names = [*to_list(columns.id_col), columns.time_col]
        long_record = pd.DataFrame({name: record_keys.get_column(name) for name in names})
        long_record[columns.stockout_col] = flags.ravel()
        flags = align_values(long_record, keys, layout, columns, columns.stockout_col, "stockout=")
        result[columns.stockout_col] = _read_record(flags, layout)
    elif stockout is not None:
        if (flags := to_array(stockout)).shape != cells.shape:
            raise ValueError(f"stockout= has the shape {flags.shape}, and the sheet's sales {cells.shape}.")
        result[columns.stockout_col] = _read_record(flags.ravel(), layout)
    for name in filter(keys.has_name, result):
        raise ValueError(f"The sheet already has a column {name!r}. Rename or drop it.")
    return keys.assign_columns(result)


def _melt_sheet(sheet: Frame, columns: Columns) -> tuple[Frame, NDArray]:
    """Return a sheet's long table without the values, and the values as an (items, periods) array."""
    ids = to_list(columns.id_col)
    periods = {name: _parse_header(name) for name in sheet.names if name not in ids}
    headers = [name for name, period in periods.items() if period is not None]
    attributes = sheet.names.drop(headers).tolist()
    if len(ids) == 1 and not attributes and sheet.index is not None and sheet.index.nlevels == 1:
        sheet = Frame(sheet.native.rename_axis(index=ids[0]))
    for name in ids:
        if not sheet.has_name(name):
            raise ValueError(
                f"The sheet has no column {name!r}: {sheet.describe_columns()}. Name those that identify an "
                "item, as in to_long(sheet, id_col=['store', 'item'])."
            )
    if not headers or sheet.has_name(columns.time_col):
        raise ValueError(
            f"A sheet has dates or period numbers as headers, and no column {columns.time_col!r}, but "
            f"{sheet.describe_columns()}. Rename them with sheet.rename(columns=...)."
        )
    for name in attributes:
        if name not in ids and str(name)[:1].isdigit():  # as an attribute, its sales would be lost
            raise ValueError(f"The header {name!r} starts like a date but is not one. Rename or drop it.")
    try:
        dates = read_dates(pd.Index([periods[name] for name in headers]), None, columns)
    except ValueError as error:
        raise ValueError(
            f"The headers from {headers[0]!r} on are not all valid dates of the form 2024-01-31, and day and "
            f"month are never guessed. With sheet = sheet.set_index({attributes}), convert them in their own "
            "format, as in sheet.columns = pd.to_datetime(sheet.columns, format='%d/%m/%Y')."
        ) from error
    cells = sheet.get_block(attributes)
    is_blank = pd.isna(cells).all(axis=1) & np.asarray(sheet.get_column(ids[0]).isna())
    if is_blank.all():
        raise ValueError("The sheet has only blank rows.")
    read_key(sheet, ids, np.flatnonzero(is_blank))  # reports an empty id by its row in the sheet
    rows = np.flatnonzero(~is_blank)
    keys = sheet.take_rows(rows.repeat(len(headers)), pd.Index(sheet.list_names()).drop(headers).tolist())
    return Frame(
        keys.assign_columns({columns.time_col: dates.distinct[np.tile(dates.codes, len(rows))]})
    ), cells[rows]


def _parse_header(name: Hashable) -> Hashable:
    """Return a header's date or period number, or None if it has neither."""
    if isinstance(name, Integral) or str(name).isdecimal():
        return int(str(name))
    if match := wide.PERIOD_HEADER.fullmatch(str(name)):
        return int(match[1])
    return name if is_date_like(name) else None


def _read_record(cells: NDArray, layout: Layout) -> NDArray:
    """Return a stock record as booleans, or as shares if it has any."""
    shares = read_shares(cells, layout.describe_cell, "stockout=")
    if ((shares == 0) | (shares == 1)).all():
        return shares == 1
    return cells.astype(np.float64) if cells.dtype.kind == "f" else shares
