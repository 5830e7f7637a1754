"""Wide tables, in which rows are periods and columns are series, and rejection of similar formats."""

import re
from collections.abc import Hashable
from itertools import combinations
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import check_array

from .calendar import Calendar
from .columns import Columns, diagnose_misread_file, to_list
from .dates import DateColumn, is_date_like, read_dates
from .frames import Frame, to_array
from .labels import format_label
from .layout import Layout, make_layout
from .values import read_numbers

PERIOD_HEADER = re.compile(r"(?:d|day|w|wk|week|month|period)[-_ ]?(\d+)", re.IGNORECASE)
_ID_NAME = re.compile(r"(.*_)?id|item|product|sku|store|shop", re.IGNORECASE)
_KEY_NAME = re.compile(rf"date|day|week|month|year|period|time|timestamp|{_ID_NAME.pattern}", re.IGNORECASE)
_LONG_HINT = (
    "If a row is one series on one date, name the columns, as in id_col='item', time_col='date', "
    "target_col='sales'."
)
_SHEET_HINT = "If a row is an item and the headers are periods, use skstockout.to_long(sheet, id_col=[...])."
_SAMPLE_SIZE = 12  # labels inspected at each end of an index


def get_date_column(frame: Frame, columns: Columns) -> list[Hashable]:
    """Return a list with the name of a wide frame's date column, or an empty list."""
    return [columns.time_col] if not frame.is_series and frame.has_column(columns.time_col) else []


def get_series_labels(frame: Frame, columns: Columns) -> pd.Index:
    """Return the labels of a wide frame's series."""
    return frame.names.drop(columns.time_col) if get_date_column(frame, columns) else frame.names


def read_row_dates(frame: Frame, columns: Columns) -> DateColumn | None:
    """Read a wide frame's dates. An integer index has none unless its name is ``time_col``."""
    index, date_column = frame.index, get_date_column(frame, columns)
    if date_column:
        dates = read_dates(frame.get_column(columns.time_col), columns.time_col, columns)
    elif index is None or index.nlevels > 1:
        return None
    elif isinstance(index, pd.DatetimeIndex) or index.name == columns.time_col or _sample_dates(index):
        dates = read_dates(index, None, columns)
    else:
        return None
    dates.check_blank_rows(lambda: frame.get_block(date_column))
    return dates


def has_period_headers(frame: Frame) -> bool:
    """Return whether the headers are dates, or end with numbered periods such as d_1, d_2, d_3, d_4."""
    is_numbered = len(frame.names) >= 4 and all(PERIOD_HEADER.fullmatch(str(n)) for n in frame.names[-4:])
    return not frame.is_series and (is_numbered or bool(_sample_dates(frame.names)))


def read_array(X: Any) -> tuple[NDArray, Layout]:
    """Return the sales and layout of a 2-D array."""
    if isinstance(X, np.ndarray):
        X = to_array(X)
        X = np.where(pd.isna(X), np.nan, X) if X.dtype == object else X  # float() rejects pd.NA
    cells = check_array(X, dtype=np.float64, ensure_all_finite=False, input_name="X")
    layout = Layout(pd.RangeIndex(cells.shape[1]), pd.RangeIndex(len(cells)), np.arange(len(cells)))
    return read_numbers(cells, layout.describe_cell, "the sales"), layout


def read_wide(frame: Frame, columns: Columns, calendar: Calendar | None = None) -> tuple[NDArray, Layout]:
    """Return the sales and layout of a wide frame or a Series."""
    series, dates = get_series_labels(frame, columns), read_row_dates(frame, columns)
    check_format(frame, columns, dates is not None)
    if dates is None:
        layout = Layout(series, pd.RangeIndex(len(frame)), np.arange(len(frame)), is_vector=frame.is_series)
    else:
        layout = make_layout(series, None, dates, calendar, frame.is_series)
        check_unique_dates(frame, columns, layout)
    return read_sales(frame, columns, layout), layout


def check_unique_dates(frame: Frame, columns: Columns, layout: Layout, arguments: str = "") -> None:
    """Raise if two rows have the same period."""
    if (row := layout.find_duplicate_row()) is not None:
        call = columns.format_completion(f"{arguments}duplicates='sum'")
        reason = f"{format_label(layout.dates[layout.cells[row]])} is repeated in row {row}"
        _raise_format_error(frame, reason, f"{_LONG_HINT} To sum the rows of one date, use {call}.")


def read_sales(frame: Frame, columns: Columns, layout: Layout) -> NDArray:
    """Return a wide frame's sales in the order of its rows."""
    cells = frame.get_block(get_date_column(frame, columns)).reshape(layout.sales_shape)
    if frame.is_series:
        return read_numbers(cells, layout.describe_cell, "the sales")
    if cells.dtype == object and not get_date_column(frame, columns):
        for name, cell in zip(layout.series, cells[0], strict=True):
            if is_date_like(cell):
                _raise_format_error(
                    frame, f"column {name!r} holds dates", f"Set time_col={name!r}. {_LONG_HINT}"
                )
    hint = f" Every column of a wide table but time_col={columns.time_col!r} is a series."
    sales = read_numbers(cells, layout.describe_cell, "the sales", f"{hint} {_LONG_HINT} {_SHEET_HINT}")
    if keys := _find_key_columns(layout.series, sales, layout.calendar is not None):
        hint = f"{_LONG_HINT} If they are sales, pass table.to_numpy()."
        _raise_format_error(frame, f"the columns {keys} look like keys", hint)
    return sales


def check_format(frame: Frame, columns: Columns, is_dated: bool) -> None:
    """Raise if the headers show that a frame is a long table, a sheet or a misread file."""
    if not (is_dated or frame.is_series) and (diagnosis := diagnose_misread_file(frame)):
        _raise_format_error(frame, *diagnosis)
    if frame.index is not None and frame.index.nlevels > 1 and not get_date_column(frame, columns):
        hint = _SHEET_HINT if has_period_headers(frame) else _LONG_HINT
        _raise_format_error(frame, f"its index has the levels {list(frame.index.names)}", hint)
    if frame.is_series:
        return
    if get_series_labels(frame, columns).empty:
        raise ValueError(f"The table has no column of sales: {frame.describe_columns()}.")
    if not is_dated:
        if has_period_headers(frame):
            _raise_format_error(frame, "its headers are dates or numbered periods", _SHEET_HINT)
        if frame.levels and _ID_NAME.fullmatch(str(frame.levels[0])) and frame.index.dtype.kind == "O":
            _raise_format_error(
                frame, f"its index {frame.levels[0]!r} holds ids", "Transpose it with table.T."
            )
    if frame.has_column("Unnamed: 0"):
        _raise_format_error(frame, "its first header is empty", "Read the file with index_col=0.")
    for name in filter(frame.has_name, [*to_list(columns.id_col), columns.stockout_col]):
        _raise_format_error(frame, f"it has the column {name!r}", _LONG_HINT)
    # Beside "price", "y" is the sales. Among single letters it is one more series.
    target = columns.target_col
    if frame.has_column(target) and any(len(str(name)) > 1 for name in frame.names.drop(target)):
        hint = f"{_LONG_HINT} Name an index of dates with table.rename_axis({columns.time_col!r})."
        _raise_format_error(frame, f"it has the column {target!r} beside others", hint)
    for name in frame.find_boolean_columns():
        _raise_format_error(frame, f"column {format_label(name)} holds booleans", _LONG_HINT)


def _sample_dates(labels: pd.Index) -> list:
    """Return the labels near either end that represent dates."""
    labels = labels.get_level_values(-1)
    return list(filter(is_date_like, [*labels[:_SAMPLE_SIZE], *labels[-_SAMPLE_SIZE:]]))


def _find_key_columns(names: pd.Index, sales: NDArray, is_dated: bool) -> list:
    """Find the ids and period numbers of an all-numeric long table, by their names or their values."""
    if not 1 < len(names) <= _SAMPLE_SIZE:
        return []
    has_key_name = np.array([_KEY_NAME.fullmatch(str(name)) is not None for name in names])
    if is_dated:  # the dates are unique, so an id must be constant; "store" may be a sales channel
        return names[has_key_name & (sales == sales[0]).all(axis=0) & (len(sales) > 2)].tolist()
    if has_key_name.any() or len(sales) < _SAMPLE_SIZE or len(names) < 3:
        return names[has_key_name].tolist()
    # Two key columns form a nearly complete Cartesian product without duplicates. Sales do not.
    codes = [pd.factorize(column, use_na_sentinel=False)[0] for column in sales.T]
    for i, j in combinations(range(len(names)), 2):
        left_count, right_count = codes[i].max() + 1, codes[j].max() + 1
        is_product = min(left_count, right_count) > 1 and left_count * right_count <= 1.25 * len(sales)
        if is_product and pd.Index(codes[i] * right_count + codes[j]).is_unique:
            return names[[i, j]].tolist()
    return []


def _raise_format_error(frame: Frame, reason: str, hint: str) -> NoReturn:
    raise ValueError(
        f"The table is not long, since it lacks time_col or target_col ({frame.describe_columns()}), and not "
        f"wide, since {reason}. {hint}"
    )
