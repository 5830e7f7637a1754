"""Completion of a table with the periods that it omits, optionally at a coarser frequency."""

import datetime
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._validation import require, require_one_of
from . import long, wide
from .aggregation import (
    Groups,
    average_columns,
    compute_stockout_shares,
    is_constant,
    select_last_values,
    select_rows,
    sum_rows,
)
from .calendar import DAY, localize_dates, to_microseconds, to_wall_clock
from .columns import Columns, Names, to_list
from .dates import DateColumn, read_dates
from .frames import Frame, from_block, wrap_frame
from .frequency import (
    MAX_SPARSE_CELL_COUNT,
    check_date_range,
    compute_cell_limit,
    infer_calendar,
    make_calendar,
    raise_range_error,
)
from .labels import (
    argsort_labels,
    check_id_types,
    find_duplicate_row,
    find_first_rows,
    find_labels,
    format_label,
    read_key,
)
from .layout import Layout, make_layout
from .omitted_keys import check_omitted_key
from .values import is_number, read_shares

_MAX_ROWS_PER_INPUT_ROW = 200  # for a large result; admits slow sellers in 15-minute periods


@dataclass(frozen=True)
class _Options:
    fill_value: float
    sums_duplicates: bool
    freq: Any
    start: Any
    end: Any
    series: Any

    @property
    def freq_argument(self) -> str:
        return "" if self.freq is None else f"freq={self.freq!r}, "


def complete_calendar(
    table: Any,
    fill_value: float = 0,
    *,
    duplicates: Literal["raise", "sum"] = "raise",
    freq: Any = None,
    start: Any = None,
    end: Any = None,
    series: Any = None,
    id_col: Names = "unique_id",
    time_col: Hashable = "ds",
    target_col: Hashable = "y",
    stockout_col: Hashable = "stockout",
    on_hand_col: Hashable = None,
) -> Any:
    """Add the absent periods of each series, from its first row to the table's last date.

    Parameters
    ----------
    table : DataFrame or Series
        A long table, or a wide one with dates, in pandas or polars.
    fill_value : float, default=0
        The sales of the new rows: 0 if nothing was sold, NaN if they are unknown.
    duplicates : {"raise", "sum"}, default="raise"
        What to do with several rows for one series and period. "sum" adds their sales and keeps the other
        columns of the first row, or of the one that records a stockout.
    freq : str or pandas offset, optional
        The periods of the result, such as "15min", "h", "D", "W-MON" (weeks from Monday) or "MS". Each
        timestamp is floored to its period. Where rows are summed, other numeric and boolean columns are
        averaged, and the stock record becomes the share of the period's usual demand that was out of stock.
        By default the frequency is inferred from the dates.
    start, end : date, str or period number, optional
        The first and last period of every series. An ``end`` without a time includes that whole day. A row
        outside this range is an error.
    series : list, Index or DataFrame, optional
        Ids that get every period, even if they have no row. A frame holds the id columns, and supplies the
        columns that are constant within a series, such as the store. It may repeat an id.
    id_col, time_col, target_col, stockout_col, on_hand_col : column names
        As for the estimators. The stock on hand of a period is that of its last row.

    Returns
    -------
    DataFrame or Series
        Sorted by series and date, with sales as floats and dates as datetimes or period numbers. A column
        that is constant within every series, such as the store, is repeated in the new rows. The other
        columns, the stock record and the stock on hand are missing there.

    Examples
    --------
    >>> import pandas as pd
    >>> receipts = pd.DataFrame({"ds": ["2024-01-01 09:05", "2024-01-01 09:40", "2024-01-01 11:15"], "y": 2})
    >>> complete_calendar(receipts, freq="h", duplicates="sum")
                       ds    y
    0 2024-01-01 09:00:00  4.0
    1 2024-01-01 10:00:00  0.0
    2 2024-01-01 11:00:00  2.0
    """
    require_one_of("duplicates", duplicates, ("raise", "sum"))
    is_valid = is_number(fill_value) and not np.isinf(float(fill_value))
    require("fill_value", fill_value, is_valid, "a finite number or np.nan")
    columns = Columns(id_col, time_col, target_col, stockout_col, on_hand_col=on_hand_col)
    frame = wrap_frame(table)
    if frame is None or (len(frame) == 0 and any(value is None for value in (start, end, series))):
        raise ValueError(
            "table must be a frame or Series with dates. Without rows it needs start, end and series."
        )
    columns.check_present(frame)
    options = _Options(float(fill_value), duplicates == "sum", freq, start, end, series)
    return (_complete_long if long.is_long(frame, columns) else _complete_wide)(frame, columns, options)


def _complete_long(frame: Frame, columns: Columns, options: _Options) -> Any:
    ids, target = long.get_id_columns(frame, columns), long.get_sales_column(frame, columns)
    period_columns = [columns.time_col, target, columns.stockout_col, columns.on_hand_col]
    table_series, codes, dates = long.read_keys(frame, columns, target)
    requested, requested_rows = _read_series(options.series, frame, ids, table_series, period_columns)
    is_new = find_labels(requested, table_series) < 0
    series = table_series.append(requested[is_new]) if is_new.any() else table_series
    order = argsort_labels(series)
    layout = _make_layout(series[order], np.argsort(order)[codes], dates, options)
    groups = _group_rows(layout, requested if options.start is None else series)
    sales = long.read_column(frame, target, layout)
    duplicate_row = find_duplicate_row(groups.codes, groups.first_rows)
    if duplicate_row is not None and not options.sums_duplicates:
        long.raise_duplicate_error(frame, columns, layout, duplicate_row, options.freq_argument)

    row_series, rows, is_added = layout.row_series, groups.first_rows, groups.first_rows < 0
    series_rows = find_first_rows(row_series, len(series))
    attributes = [name for name in frame.list_names() if name not in (*ids, *period_columns)]
    varying_columns = [n for n in attributes if not is_constant(frame.get_column(n), row_series, series_rows)]
    if to_list(columns.id_col):
        check_omitted_key(
            frame, ids, varying_columns, layout, dates, groups, is_resampled=options.freq is not None
        )

    values = {target: np.where(is_added, options.fill_value, sum_rows(sales, groups.codes, len(rows))[0])}
    if options.freq is not None:
        values |= average_columns(frame, varying_columns, groups)
    if duplicate_row is not None or options.freq is not None:
        if frame.has_name(name := columns.on_hand_col):
            values[name] = select_last_values(long.read_column(frame, name, layout), dates, groups)
        if frame.has_name(name := columns.stockout_col):
            record = long.read_column(frame, name, layout, read_shares)
            rows = select_rows(groups.codes, len(rows), record)
            if options.freq is not None and (
                source := _find_finer_layout(table_series, codes, dates, layout)
            ):
                values[name] = compute_stockout_shares(record, sales, source, layout, groups)
    values[columns.time_col] = frame.cast_dates(layout.dates[groups.periods], columns.time_col)

    # An added row starts as a copy of its series' first row. A new series has its row from `series`.
    result = frame
    if is_new.any():
        result = frame.take_rows(np.arange(len(frame)), frame.list_names()).append_rows(
            requested_rows[is_new]
        )
        series_rows[find_labels(requested[is_new], layout.series)] = np.arange(len(frame), len(result))
    result = result.take_rows(np.where(is_added, series_rows[groups.series], rows), frame.list_names())
    stock_names = list(filter(frame.has_name, (columns.stockout_col, columns.on_hand_col)))
    native = result.mask_rows(is_added, varying_columns + stock_names).assign_columns(values)
    if levels := [name for name in frame.levels if not frame.has_column(name)]:
        native = native.set_index(levels)
    return native[target].rename(frame.series_name) if frame.is_series else native


def _group_rows(layout: Layout, complete_series: pd.Index) -> Groups:
    """Assign rows to result rows. A series starts at its first row unless it is in ``complete_series``."""
    (series_count, period_count), row_series = layout.shape, layout.row_series
    first_periods = np.full(series_count + 1, period_count)  # blank rows go to the extra element
    np.minimum.at(first_periods, row_series, layout.row_period)
    first_periods[find_labels(complete_series, layout.series)] = 0
    lengths = period_count - first_periods[:-1]
    _check_size(int(lengths.sum()), layout, len(row_series))
    offsets, series = lengths.cumsum() - period_count, np.arange(series_count).repeat(lengths)
    codes = np.where(row_series < 0, -1, offsets[row_series] + layout.row_period)
    return Groups(
        codes, find_first_rows(codes, len(series)), series, np.arange(len(series)) - offsets[series]
    )


def _complete_wide(frame: Frame, columns: Columns, options: _Options) -> Any:
    if (dates := wide.read_row_dates(frame, columns)) is None:
        raise ValueError(
            f"complete_calendar found no dates: {frame.describe_columns()}. Name the columns, as in "
            "id_col='item', time_col='date', target_col='sales'."
        )
    require("series", options.series, options.series is None, "None for a wide table; use to_long(table)")
    wide.check_format(frame, columns, is_dated=True)
    layout = _make_layout(wide.get_series_labels(frame, columns), None, dates, options, frame.is_series)
    series, row_period, period_count = layout.series, layout.cells, len(layout.dates)
    _check_size(len(series) * period_count, layout, len(series) * len(frame))
    if not options.sums_duplicates:
        wide.check_unique_dates(frame, columns, layout, options.freq_argument)
    sales = sum_rows(
        wide.read_sales(frame, columns, layout).reshape(len(frame), -1), row_period, period_count
    )[0]
    sales[find_first_rows(row_period, period_count) < 0] = options.fill_value
    name, all_dates = columns.time_col, frame.cast_dates(layout.dates, columns.time_col)
    if wide.get_date_column(frame, columns):
        return from_block(sales, series, None, frame.library, (frame.names.get_loc(name), name, all_dates))
    result = from_block(sales, series, all_dates.rename(frame.native.index.name), "pandas")
    return result.iloc[:, 0].rename(frame.series_name) if frame.is_series else result


def _make_layout(
    series: pd.Index,
    series_codes: NDArray | None,
    column: DateColumn,
    options: _Options,
    is_vector: bool = True,
) -> Layout:
    """Map rows to the result's calendar, where several may share a cell. ``series_codes`` is None if wide."""
    dates, has_rows = column.distinct, len(column.distinct) > 0
    if not has_rows:  # start defines the kind of dates, and the default frequency is daily
        dates = read_dates(pd.Index([options.start]), "start", column.columns).distinct
        if getattr(column.distinct, "tz", None) and isinstance(dates, pd.DatetimeIndex) and dates.tz is None:
            dates = localize_dates(dates, column.distinct.tz)
    start, end = _parse_bound("start", options.start, dates), _parse_bound("end", options.end, dates)
    if options.freq is None:
        calendar = infer_calendar(column if has_rows else DateColumn("start", np.arange(1), dates))
        periods = calendar.find_periods(column) if has_rows else np.arange(0)
    else:
        require("freq", options.freq, isinstance(dates, pd.DatetimeIndex), "None for period numbers")
        calendar = make_calendar(options.freq, dates.min() if start is None else start[0])
        is_too_fine = calendar.unit == "time" and len(dates) > 1 and not (to_wall_clock(dates) % DAY).any()
        require("freq", options.freq, not is_too_fine, "a day or longer, since the dates have no time of day")
        periods = calendar.floor_dates(dates)[: len(column.distinct)]
    first = int(periods.min() if start is None else calendar.floor_dates(start)[0])
    last = int(periods.max() if end is None else calendar.floor_dates(end)[0])
    if (is_outside := (periods < first) | (periods > last)).any():
        bounds = f"start={format_label(options.start)}, end={format_label(options.end)}"
        column.raise_error(
            is_outside.argmax(),
            f"That is outside {bounds}. Widen the range, or drop such rows. An end that is a date or text "
            "without a time includes that whole day.",
        )
    require("end", options.end, first <= last, f"at or after start={options.start!r}")
    if last - first > MAX_SPARSE_CELL_COUNT:
        raise ValueError(
            f"The result would have {last - first + 1:,} periods. Check the dates, start and end."
        )
    if start is None or end is None:
        if options.freq is None:
            check_date_range(column, periods, calendar)
        # One mistyped year would add years of zeros to every series.
        max_gap = np.diff(distinct := np.unique(periods)).max(initial=0)
        if len(distinct) > 2 and max_gap > max(calendar.periods_per_year or np.inf, (last - first) / 2, 10):
            hint = " If the dates are right, pass both start and end."
            raise_range_error(column, periods, f"a gap of {max_gap:,} periods", hint)
    dates, is_long = calendar.get_dates(np.arange(first, last + 1)), series_codes is not None
    cells = column.compute_cells(periods - first, series_codes, len(dates))
    return Layout(series, dates, cells, is_long, is_vector, calendar, first)


def _parse_bound(name: str, value: Any, dates: pd.Index) -> pd.Index | None:
    """Return ``start`` or ``end`` as an Index of one element, with the kind and time zone of ``dates``."""
    if value is None:
        return None
    is_dated = isinstance(dates, pd.DatetimeIndex)
    allowed = "a date, such as '2024-01-31'" if is_dated else "a period number"
    try:
        bound = read_dates(pd.Index([value]), name, Columns()).distinct
    except ValueError, TypeError:
        bound = dates[:0]
    require(name, value, len(bound) == 1 and isinstance(bound, pd.DatetimeIndex) == is_dated, allowed)
    if not is_dated:
        return bound
    require(name, value, dates.tz or not bound.tz, "a date without a time zone, like the table's")
    if name == "end" and not isinstance(value, datetime.datetime) and ":" not in str(value):
        bound = pd.DatetimeIndex((to_microseconds(bound) + DAY - 1).astype("M8[us]"))
    return bound.tz_convert(dates.tz) if bound.tz else localize_dates(bound, dates.tz)


def _read_series(
    series: Any, frame: Frame, ids: list[Hashable], table_series: pd.Index, period_columns: list[Hashable]
) -> tuple[pd.Index, pd.DataFrame]:
    """Return the sorted ids in ``series``, and a row for each with the table's per-series columns."""
    if series is None:
        return table_series[:0], pd.DataFrame()
    requested = wrap_frame(series)
    if ids and (requested is None or requested.is_series) and pd.api.types.is_list_like(series):
        rows = pd.DataFrame(list(series if requested is None else requested.get_column(requested.names[0])))
        requested = Frame(rows.reindex(columns=range(len(ids)) if rows.empty else rows.columns))
        requested = (
            Frame(requested.native.set_axis(ids, axis=1)) if len(requested.names) == len(ids) else None
        )
    if not ids or requested is None or not all(map(requested.has_name, ids)):
        raise ValueError(
            f"series must be a list of ids, or a frame with the table's id columns {ids}. A compound id is a "
            "tuple, and id_col must name the id columns."
        )
    codes, labels = read_key(requested, ids)
    check_id_types(table_series, labels, "series has")
    first_rows = find_first_rows(codes, len(labels))
    shared = {
        n: requested.get_column(n)
        for n in frame.list_names()
        if requested.has_name(n) and n not in period_columns
    }
    constant = {name: column for name, column in shared.items() if is_constant(column, codes, first_rows)}
    return labels, pd.DataFrame({name: pd.Index(c.take(first_rows).tolist()) for name, c in constant.items()})


def _find_finer_layout(series: pd.Index, codes: NDArray, dates: DateColumn, target: Layout) -> Layout | None:
    """Return the table's own layout if it has regular periods that are shorter than those of ``target``."""
    try:
        layout = make_layout(series, codes, dates, None, is_vector=True) if len(codes) else None
    except ValueError:  # transaction times, which have no duration to take a share of
        return None
    assert target.calendar is not None
    return layout if layout and pd.Index(target.calendar.floor_dates(layout.dates)).has_duplicates else None


def _check_size(value_count: int, layout: Layout, input_count: int) -> None:
    series_count, period_count = layout.shape
    if value_count > (limit := compute_cell_limit(input_count, _MAX_ROWS_PER_INPUT_ROW)):
        raise ValueError(
            f"The result would have {value_count:,} values ({period_count:,} periods for {series_count:,} "
            f"series), over the limit of {limit:,}. Check the dates, start and end, use a coarser freq, or "
            "complete the table in parts."
        )
