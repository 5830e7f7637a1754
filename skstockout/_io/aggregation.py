"""Aggregation of the rows that ``complete_calendar`` merges into one period."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .calendar import DAY, to_wall_clock
from .dates import DateColumn
from .frames import Frame, to_array
from .labels import factorize_column, find_first_rows
from .layout import Layout


@dataclass(frozen=True)
class Groups:
    """The input rows of each result row.

    ``codes`` is each input row's result row, or -1 if it is blank. The other fields have an element for each
    result row: its first input row (-1 if it has none), its series and its period.
    """

    codes: NDArray
    first_rows: NDArray
    series: NDArray
    periods: NDArray


def sum_rows(values: NDArray, groups: NDArray, group_count: int) -> tuple[NDArray, NDArray]:
    """Return each group's sum (NaN if it has no number) and count of numbers. Group -1 is ignored."""
    width, shape = values[:1].size or 1, (group_count + 1, *values.shape[1:])
    indices = ((groups[:, None] + 1) * width + np.arange(width)).ravel()
    is_number = ~np.isnan(values).ravel()
    sums, counts = (
        np.bincount(indices[is_number], weights, np.prod(shape)).reshape(shape)[1:]
        for weights in (values.ravel()[is_number], None)
    )
    return np.where(counts > 0, sums, np.nan), counts


def select_rows(groups: NDArray, group_count: int, priority: NDArray) -> NDArray:
    """Return the first row with the highest priority in each group, or -1 for an empty group."""
    order = np.argsort(-priority, kind="stable")
    return np.append(order, -1)[find_first_rows(groups[order], group_count)]


def is_constant(column: pd.Series | pd.Index, groups: NDArray, first_rows: NDArray) -> bool:
    """Return whether a column has one value in each group. Group -1 is ignored."""
    try:
        codes = factorize_column(column)[0]
    except TypeError:  # unhashable cells, such as lists
        return False
    return bool(((codes == codes[first_rows[groups]]) | (groups < 0)).all())


def average_columns(frame: Frame, names: list[Hashable], groups: Groups) -> dict[Hashable, NDArray]:
    """Return the group means of the numeric and boolean columns that vary within a group."""
    means = {}
    for name in names:
        column = frame.get_column(name)
        is_numeric = pd.api.types.infer_dtype(column) in ("integer", "floating", "decimal", "boolean")
        if is_numeric and not is_constant(column, groups.codes, groups.first_rows):
            numbers = np.where(pd.isna(cells := to_array(column)), np.nan, cells).astype(float)
            sums, counts = sum_rows(numbers, groups.codes, len(groups.series))
            means[name] = sums / counts.clip(1)
    return means


def select_last_values(values: NDArray, dates: DateColumn, groups: Groups) -> NDArray:
    """Return each group's latest value that is not NaN. Among equal dates, the last row is the latest."""
    ranks = np.argsort(dates.distinct.argsort())[dates.codes] * len(values) + np.arange(len(values))
    rows = select_rows(np.where(np.isnan(values), -1, groups.codes), len(groups.series), ranks)
    return np.append(values, np.nan)[rows]


def compute_stockout_shares(
    record: NDArray, sales: NDArray, source: Layout, target: Layout, groups: Groups
) -> NDArray:
    """Return the share of each group's usual demand that fell in source periods with a recorded stockout.

    A source period's weight is the mean in-stock sales at its time of day (or week), over all series, so that
    a stockout at night counts for nothing. A period without a row counts as in stock.
    """
    assert target.calendar is not None
    is_daily = (target.calendar.periods_per_year or 0) > 365
    slots = pd.factorize(to_wall_clock(source.dates) % DAY)[0] if is_daily else source.compute_weekly_slots()
    periods = target.calendar.floor_dates(source.dates) - target.start
    is_used = groups.codes >= 0
    record, sales, row_slots = record[is_used], sales[is_used], slots[source.row_period[is_used]]
    slot_count, in_stock = slots.max() + 1, (record == 0) & ~np.isnan(sales)
    is_open = np.bincount(row_slots, minlength=slot_count) > 0
    totals = np.bincount(row_slots, np.where(in_stock, sales, 0).clip(0), slot_count)
    exposure = np.bincount(slots, np.bincount(groups.periods, minlength=len(target.dates))[periods])
    exposure = (exposure - np.bincount(row_slots, ~in_stock, slot_count)) * is_open
    # One period at the overall mean gives a weight to a slot that is never in stock.
    prior_mean = totals.sum() / exposure.sum() if totals.any() else 1
    weights = (totals + prior_mean) / (exposure + 1) * is_open
    period_weights = np.bincount(periods, weights[slots], len(target.dates))[groups.periods]
    # Duplicate rows of one source period count once.
    cells, distinct_cells = pd.factorize(source.cells[is_used])
    rows = select_rows(cells, len(distinct_cells), record)
    lost = np.bincount(groups.codes[is_used][rows], (record * weights[row_slots])[rows], len(groups.periods))
    shares = np.divide(lost, period_weights, out=np.zeros_like(lost), where=lost > 0).round(12)
    return np.where(groups.first_rows < 0, np.nan, shares)
