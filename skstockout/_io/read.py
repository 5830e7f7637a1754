"""Conversion of a user's table to a panel."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.panel import Panel
from . import long, validation, wide
from .align import align_values
from .columns import Columns, to_list
from .frames import Frame, wrap_frame
from .layout import Layout
from .schema import Schema
from .table import Table
from .values import read_flags, read_numbers, read_shares


def read_table(
    X: Any, columns: Columns, *, stockout: Any = None, schema: Schema | None = None, allow_gaps: bool = False
) -> Table:
    """Read a wide or long table.

    Parameters
    ----------
    X : array, Series or frame
    columns : Columns
    stockout : array, Series or frame, optional
        A stock record, for a table with no column that holds one.
    schema : Schema, optional
        The fitted schema. Without it, the schema is inferred from this table.
    allow_gaps : bool, default=False
        Accept a table that omits its zeros. For callers that need only the rows and dates.
    """
    frame = wrap_frame(X)
    if schema is not None and (frame is None or not frame.has_name(columns.label_col)):
        columns = replace(columns, label_col=None)
    sales, layout = _read_sales(X, frame, columns, schema)
    sales, long_frame = layout.scatter(sales), frame if layout.is_long else None
    fitted_index = np.arange(len(sales))
    if schema is not None:
        fitted_index = schema.match_series(layout.series, layout.is_long, bool(frame and not frame.is_series))
    record = _read_record(stockout, frame, layout, columns)

    if schema is None:
        if record is None and not allow_gaps:
            validation.check_omitted_zeros(sales, layout, columns)
            if not layout.is_long:
                validation.check_nan_for_zero(sales, layout)
        schema = Schema(
            is_long=layout.is_long,
            series=layout.series,
            names=None if frame is None else frame.names,
            calendar=layout.calendar,
            has_record=record is not None,
            is_series=frame is not None and frame.is_series,
            categories={} if long_frame is None else long.fit_categories(long_frame, columns),
            zero_probability=validation.estimate_zero_probability(sales, layout) if layout.is_long else None,
        )
    elif schema.zero_probability is not None and not allow_gaps:
        validation.check_batch_zeros(sales, layout, fitted_index, schema.zero_probability, columns)

    panel = Panel(sales, fitted_index, np.arange(len(layout.dates)), has_row=layout.has_row, stockout=record)
    if (calendar := layout.calendar) and schema.calendar:
        panel = replace(
            panel,
            clock=calendar.compute_clock(layout.start + panel.clock),
            start=layout.start,
            periods_per_year=calendar.periods_per_year,
            time_of_year=calendar.compute_phase(layout.dates, "Y"),
            time_of_month=calendar.compute_phase(layout.dates, "M"),
        )
    if long_frame is not None:
        panel = _add_columns(panel, long_frame, columns, layout, schema)
    if record is not None:
        validation.check_record_direction(sales, record, panel.closed, layout)
    return Table(panel, schema, columns, layout, frame)


def _read_sales(
    X: Any, frame: Frame | None, columns: Columns, schema: Schema | None
) -> tuple[NDArray, Layout]:
    calendar = None if schema is None else schema.calendar
    if frame is not None and len(frame) == 0:
        raise ValueError("The table has no rows.")
    if frame is not None and long.is_long(frame, columns):
        layout = long.read_layout(frame, columns, calendar)
        validation.check_id_case(layout)
        return long.read_column(frame, long.get_sales_column(frame, columns), layout), layout
    # After fit, an array may replace a frame, unless the estimator needs covariates.
    if schema is None or to_list(columns.covariates):
        columns.check_present(frame)
        for parameter, _ in columns.list_overrides():
            if frame is not None and parameter != "time_col":
                raise ValueError(
                    f"{parameter} is for a long table, which has the columns time_col={columns.time_col!r} "
                    f"and target_col={columns.target_col!r}. Here {frame.describe_columns()}: name those "
                    "two, and move dates out of an unnamed index with table.reset_index()."
                )
    return wide.read_array(X) if frame is None else wide.read_wide(frame, columns, calendar)


def _read_record(stockout: Any, frame: Frame | None, layout: Layout, columns: Columns) -> NDArray | None:
    name = columns.stockout_col
    if frame is not None and layout.is_long and frame.has_name(name):
        if stockout is not None:
            raise ValueError(f"There are two stock records, stockout= and the column {name!r}. Drop one.")
        return layout.scatter(long.read_column(frame, name, layout, read_shares), absent=0)
    if stockout is None:
        return None
    cells = align_values(stockout, frame, layout, columns, name, "stockout=")
    return layout.scatter(read_shares(cells, layout.describe_cell, "stockout="), absent=0)


def _add_columns(panel: Panel, frame: Frame, columns: Columns, layout: Layout, schema: Schema) -> Panel:
    def read_grid(name: Hashable, parse: Callable) -> NDArray | None:
        return None if name is None else layout.scatter(long.read_column(frame, name, layout, parse))

    closed, on_hand = read_grid(columns.closed_col, read_flags), read_grid(columns.on_hand_col, read_numbers)
    return replace(
        panel,
        closed=None if closed is None else closed == 1,
        stock_label=read_grid(columns.label_col, read_flags),
        on_hand=None if on_hand is None else np.where(on_hand < 0, np.nan, on_hand).astype(np.float32),
        covariates=long.read_covariates(frame, columns, layout, schema.categories),
        store=None if columns.store_col is None else long.read_group(frame, columns.store_col, layout),
        groups=tuple(long.read_group(frame, name, layout) for name in to_list(columns.group_cols)),
    )
