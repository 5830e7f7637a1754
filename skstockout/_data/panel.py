"""The array representation of a table, which is the model's only input."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Panel:
    """Sales of several series on one regular calendar.

    Grids have shape (series, periods). They may be views of the user's data, so nothing writes to them.

    Attributes
    ----------
    sales : float64 grid
        NaN where the value is missing or the table has no row. Returns are negative.
    fitted_index : int array of shape (series,)
        Each series' index among those that ``fit`` saw, or -1 for a new one.
    clock : int array of shape (periods,)
        Periods since the first one of ``fit``, by the local wall clock, so that ``clock % 24`` is the same
        hour on both sides of a daylight-saving change. Without dates, 0, 1, 2, ...
    start : int or None
        Periods elapsed from the first one of ``fit`` to the first one here. None without dates.
    periods_per_year : float or None
        365.25 for days, 12 for months. None where the table has no dates or only period numbers.
    time_of_year : float array of shape (periods,) or None
        The share of the calendar year that has passed at the middle of each period.
    time_of_month : float array of shape (periods,) or None
        The share of the calendar month that has passed at the middle of each period.
    has_row : bool grid or None
        Where the table has a row. None if it has one everywhere.
    stockout : float32 grid or None
        The stock record, from 0 to 1, and 0 where it is missing.
    stock_label : float32 grid or None
        The verified state from ``label_col``: 1 out of stock, 0 in stock, NaN unknown.
    on_hand : float32 grid or None
        The stock at the end of each period from ``on_hand_col``. NaN where it is missing or negative.
    closed : bool grid or None
        Closures that the user declared.
    covariates : tuple of float32 grids
        One for a numeric or boolean column, one for each category that ``fit`` saw. NaN at gaps.
    store : int array of shape (series,) or None
        Codes 0, 1, ... of the stores in this table.
    groups : tuple of int arrays of shape (series,)
        Likewise, one for each group column.
    horizon : int
        The number of last periods that are to be forecast. Their missing values are no sign of an absence.
    """

    sales: NDArray
    fitted_index: NDArray
    clock: NDArray
    start: int | None = None
    periods_per_year: float | None = None
    time_of_year: NDArray | None = None
    has_row: NDArray | None = None
    stockout: NDArray | None = None
    closed: NDArray | None = None
    covariates: tuple[NDArray, ...] = ()
    store: NDArray | None = None
    groups: tuple[NDArray, ...] = ()
    time_of_month: NDArray | None = None
    stock_label: NDArray | None = None
    on_hand: NDArray | None = None
    horizon: int = 0


def get_row_mask(has_row: NDArray | None, shape: tuple[int, ...]) -> NDArray:
    """Return ``has_row`` as a read-only grid. None means that every cell has a row."""
    return np.broadcast_to(True if has_row is None else has_row, shape)
