"""A table that has been read, and the conversion of results back to its format."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._data.panel import Panel
from .align import align_values
from .columns import Columns
from .frames import Frame, from_block, to_library, to_series
from .layout import Layout
from .long import get_sales_column
from .schema import Schema
from .values import read_numbers
from .wide import get_date_column


@dataclass(frozen=True, eq=False)
class Table:
    """A user's table: its arrays, their labels, and the writers of results in its format.

    Attributes
    ----------
    panel : Panel
    schema : Schema
        The fitted schema, or the one inferred from this table.
    frame : Frame or None
        The input. None for an array.
    output : {"pandas", "polars"} or None
        The library that ``set_output`` selects instead of the input's.
    """

    panel: Panel
    schema: Schema
    columns: Columns
    layout: Layout
    frame: Frame | None
    output: str | None = None

    @property
    def is_long(self) -> bool:
        """Whether a row is one series on one date."""
        return self.layout.is_long

    @property
    def series(self) -> pd.Index:
        """The label of each series of the panel."""
        return self.layout.series

    @property
    def dates(self) -> pd.Index:
        """The label of each period of the panel, including those without rows."""
        return self.layout.dates

    def from_grid(self, grid: NDArray) -> NDArray:
        """Return a grid shaped like the sales: (periods, series) if wide, (rows,) if long or a Series."""
        return self.layout.gather(grid)

    def to_grid(self, values: Any) -> NDArray:
        """Return numbers shaped like the sales as a grid, NaN where absent. Labels, if any, align them."""
        cells = align_values(values, self.frame, self.layout, self.columns, self.columns.target_col, "y")
        return self.layout.scatter(read_numbers(cells, self.layout.describe_cell, "y"))

    def write(self, grid: NDArray, extra_columns: Mapping[Hashable, NDArray] | None = None) -> Any:
        """Return the user's table with the grid as its sales. The result may share the grid's memory.

        ``extra_columns`` maps the names of new columns of a long table to their grids.
        """
        frame, sales = self.frame, self.from_grid(grid)
        extra = {name: self.from_grid(values) for name, values in (extra_columns or {}).items()}
        for name in extra:
            if frame is None or frame.is_series or not self.is_long:
                raise ValueError(f"Only a long table can take the column {name!r}: use skstockout.to_long.")
            if frame.has_name(name):
                raise ValueError(f"The table already has a column {name!r}. Drop it or choose another name.")
        if self.output is None and (frame is None or frame.is_series):
            return sales if frame is None else to_series(sales, frame)
        if frame is None or not self.is_long:
            return self._write_wide(sales.reshape(len(sales), -1))
        values = {get_sales_column(frame, self.columns): sales, **extra}
        result = frame.assign_columns(values)
        # The values are assigned again because a conversion to polars turns NaN into null.
        return (
            result if self.output is None else Frame(to_library(result, self.output)).assign_columns(values)
        )

    def _write_wide(self, sales: NDArray) -> Any:
        frame, time_col = self.frame, self.columns.time_col
        if self.schema.names is None:
            names = make_feature_names(sales.shape[1])
        else:
            names = self.schema.series if frame is None else self.series
        if frame is None:
            return from_block(sales, names, None, str(self.output))
        library, dates = self.output or frame.library, None
        if get_date_column(frame, self.columns):
            column = frame.native[time_col] if library == frame.library else frame.get_column(time_col)
            dates = frame.names.get_loc(time_col), time_col, column
        elif library != "pandas" and self.layout.calendar:  # no index to hold the dates
            dates = 0, time_col, self.dates.take(self.layout.row_period)
        return from_block(sales, names, frame.index, library, dates)


def make_feature_names(column_count: int) -> pd.Index:
    """Return scikit-learn's names for the columns of an array."""
    return pd.Index(np.char.add("x", np.arange(column_count).astype(str)))
