"""Long tables, in which a row is one series on one date."""

from collections.abc import Callable, Hashable, Mapping
from typing import NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .calendar import Calendar
from .columns import Columns, to_list
from .dates import DateColumn, read_dates
from .frames import Frame, to_array
from .labels import argsort_labels, factorize_column, find_first_rows, find_labels, format_label, read_key
from .layout import Layout, make_layout
from .values import is_number, read_numbers

MAX_CATEGORY_COUNT = 50  # each needs a grid, and more are usually numbers that were read as text


def is_long(frame: Frame, columns: Columns) -> bool:
    """Return whether a frame is long. A Series is long if its index has the series and the date."""
    has_sales = len(frame.levels) > 1 if frame.is_series else frame.has_column(columns.target_col)
    return has_sales and frame.has_name(columns.time_col)


def get_id_columns(frame: Frame, columns: Columns) -> list[Hashable]:
    """Return the id columns that the frame has."""
    return [name for name in to_list(columns.id_col) if frame.has_name(name)]


def get_sales_column(frame: Frame, columns: Columns) -> Hashable:
    """Return the name of the sales column."""
    return frame.names[0] if frame.is_series else columns.target_col


def read_keys(
    frame: Frame, columns: Columns, value_col: Hashable = None
) -> tuple[pd.Index, NDArray, DateColumn]:
    """Return the sorted series labels, each row's index among them, and the dates."""
    names = get_id_columns(frame, columns)

    def get_series(row: int) -> object:
        label = tuple(frame.get_column(name).array[row] for name in names)
        return label if len(label) > 1 else label[0]

    dates = read_dates(
        frame.get_column(columns.time_col), columns.time_col, columns, get_series if names else None
    )
    dates.check_blank_rows(lambda: to_array(frame.get_column(value_col)))
    if not names:
        return pd.Index([columns.target_col]), np.zeros(len(frame), np.intp), dates
    codes, series = read_key(frame, names, dates.blank_rows)
    return series, codes, dates


def read_layout(frame: Frame, columns: Columns, calendar: Calendar | None = None) -> Layout:
    """Map a long table's rows to the grid. Duplicate rows are an error."""
    columns.check_present(frame)
    layout = make_layout(
        *read_keys(frame, columns, get_sales_column(frame, columns)), calendar, is_vector=True
    )
    if (row := layout.find_duplicate_row()) is not None:
        raise_duplicate_error(frame, columns, layout, row)
    return layout


def raise_duplicate_error(
    frame: Frame, columns: Columns, layout: Layout, row: int, arguments: str = ""
) -> NoReturn:
    """Raise an error about a duplicate row, naming a column that distinguishes it from its duplicates."""
    ids, rows = get_id_columns(frame, columns), np.flatnonzero(layout.cells == layout.cells[row])
    used = [*ids, columns.time_col, columns.target_col, columns.stockout_col, *to_list(columns.covariates)]
    unused = {name: frame.get_column(name).take(rows) for name in frame.list_names() if name not in used}
    candidates = [name for name, values in unused.items() if values.astype(str).nunique() > 1]
    candidates.sort(key=lambda name: unused[name].dtype.kind == "f")  # a price is seldom a key
    key_hint = f"If a key column is missing, name it, as in id_col={[*ids, *candidates[:1]]}. "
    raise ValueError(
        f"The table has more than one row for {layout.describe_cell(row)}, by the columns "
        f"{[*ids, columns.time_col]}. {key_hint * bool(candidates)}If the rows are copies, use "
        "table.drop_duplicates(). If they are parts of one period's sales, sum them with "
        + columns.format_completion(f"{arguments}duplicates='sum'")
        + "."
    )


def read_column(frame: Frame, name: Hashable, layout: Layout, parse: Callable = read_numbers) -> NDArray:
    """Return a column as parsed by ``read_numbers``, ``read_shares`` or ``read_flags``."""
    return parse(to_array(frame.get_column(name)), layout.describe_cell, f"column {name!r}")


def read_group(frame: Frame, name: Hashable, layout: Layout) -> NDArray:
    """Return the code of each series' store or group."""
    (codes, labels), row_series = read_key(frame, [name], layout.blank_rows), layout.row_series
    series_codes = codes[find_first_rows(row_series, len(layout.series))]
    if (has_changed := (series_codes.take(row_series) != codes) & (row_series >= 0)).any():
        row = has_changed.argmax()
        first, current = labels[[series_codes[row_series[row]], codes[row]]]
        raise ValueError(
            f"Column {name!r} changes from {format_label(first)} to {format_label(current)} for "
            f"{layout.describe_cell(row)}. A series has one store and one of each group: correct the row, or "
            f"add {name!r} to id_col."
        )
    return series_codes


def fit_categories(frame: Frame, columns: Columns) -> dict[Hashable, pd.Index]:
    """Return the sorted labels of each covariate that is not numeric."""
    categories = {}
    for name in to_list(columns.covariates):
        column = frame.get_column(name)
        if column.dtype.kind in "biuf":
            continue
        labels = factorize_column(column)[1]
        labels = labels[argsort_labels(labels)]
        if not isinstance(column.dtype, pd.CategoricalDtype) and all(map(is_number, labels)):
            continue
        if len(labels) > MAX_CATEGORY_COUNT:
            raise ValueError(
                f"Covariate {name!r} has {len(labels):,} categories, such as {format_label(labels[-1])}; "
                f"the limit is {MAX_CATEGORY_COUNT}. Merge rare labels. If they are numbers, read the file "
                f"with its decimal=, thousands= and na_values=, or use pd.to_numeric(table[{name!r}])."
            )
        categories[name] = labels
    return categories


def read_covariates(
    frame: Frame, columns: Columns, layout: Layout, categories: Mapping[Hashable, pd.Index]
) -> tuple[NDArray, ...]:
    """Return a grid for each numeric covariate and each category. An unseen category is 0 in all of them."""
    values = []
    for name in to_list(columns.covariates):
        if name not in categories:
            values.append(read_column(frame, name, layout).astype(np.float32))
            continue
        codes, labels = factorize_column(frame.get_column(name))
        fitted_index = find_labels(labels, categories[name])
        for category in range(len(categories[name])):
            values.append(np.append(fitted_index == category, np.nan).astype(np.float32)[codes])
    return tuple(map(layout.scatter, values))
