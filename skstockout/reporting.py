"""Reports of lost sales and of current stockouts, from a fitted corrector or pipeline."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from ._assessment import assess_table
from ._detection.events import RECORDED, find_events
from ._io import Table
from ._io.columns import to_list
from ._io.frames import from_columns
from ._io.frequency import make_calendar
from ._io.labels import find_first_rows, read_key
from ._io.long import get_id_columns, read_column
from ._io.validation import check_batch_rows
from ._loss_bounds import compute_loss_bounds
from ._validation import require

__all__ = ["list_ongoing_stockouts", "summarize_lost_sales"]

COVERAGE = 0.9


def summarize_lost_sales(
    estimator: BaseEstimator,
    X: Any,
    *,
    by: Hashable | Sequence[Hashable] = None,
    freq: Any = None,
    price_col: Hashable = None,
    stockout: Any = None,
) -> Any:
    """Return the sales and the lost sales of each group and period.

    Parameters
    ----------
    estimator : StockoutCorrector or Pipeline
        A fitted corrector, or a fitted pipeline of a detector and an imputer.
    X : array, Series or data frame
        The sales.
    by : str or list of str, optional
        The columns of a long table that define the groups. For a wide table, the estimator's ``id_col`` makes
        a group of each series. By default the table is one group.
    freq : str or pandas offset, optional
        The periods, as in ``complete_calendar``. By default the whole table is one period.
    price_col : str, optional
        The unit price in a long table. A row without a positive price takes the series' previous price, or
        else its next one.
    stockout : array, Series or data frame, optional
        The stock record, as in ``transform``.

    Returns
    -------
    data frame
        Of the library of ``X``, sorted by the ``by`` columns and the period, which is named like the dates.

        - ``sales``: the sum of the known sales.
        - ``lost_units``: the result of ``transform`` minus the sales. A missing value is no lost sale, unless
          a stockout is recorded for it.
        - ``lost_units_lower``, ``lost_units_upper``: a 90% interval for the true loss. It allows for
          stockouts that are not filled, so it reaches further above ``lost_units`` than below. NaN unless
          ``strategy="model"``.
        - ``lost_revenue``: NaN if a lost unit has no price.
        - ``fill_rate``: sales over sales plus lost units.

    Examples
    --------
    >>> from skstockout import StockoutCorrector
    >>> sales = pd.Series([19, 21, 20, 0, 0, 0, 22, 20, 18, 20])
    >>> report = summarize_lost_sales(StockoutCorrector().fit(sales), sales)
    >>> report[["sales", "lost_units", "fill_rate"]].round({"lost_units": -1, "fill_rate": 1})
       sales  lost_units  fill_rate
    0  140.0        60.0        0.7
    """
    assessment = assess_table(estimator, X, stockout, includes_history=True)
    table, names = assessment.table, to_list(by)
    lost = assessment.lost_units[:, -len(table.dates) :]
    key_grid, key_indices = _encode_keys(table, names)
    periods, dates = _encode_periods(table, freq)
    has_row = assessment.has_row
    groups = np.full(lost.shape, -1)
    groups[has_row], pairs = pd.factorize(
        np.broadcast_to(key_grid * len(dates) + periods, lost.shape)[has_row], sort=True
    )

    def sum_groups(grid: NDArray) -> NDArray:
        return np.bincount(groups[has_row], grid[has_row])

    sales, lost_units = sum_groups(np.nan_to_num(table.panel.sales)), sum_groups(lost)
    lower, upper = np.full((2, len(pairs)), np.nan)
    if assessment.has_distribution:
        # Group 0 takes the history, which informs the bounds of a short table, and the absent rows.
        padded = np.pad(groups + 1, ((0, 0), (assessment.lost_units.shape[1] - lost.shape[1], 0)))
        lower, upper = np.array(compute_loss_bounds(assessment, padded, len(pairs) + 1, COVERAGE))[:, 1:]
    revenue = lost * _read_prices(table, price_col)
    columns = {} if freq is None else {table.columns.time_col: _cast_dates(table, dates[pairs % len(dates)])}
    columns |= {
        "sales": sales,
        "lost_units": lost_units,
        "lost_units_lower": np.minimum(lower, lost_units),
        "lost_units_upper": np.maximum(upper, lost_units),
        "lost_revenue": sum_groups(revenue if price_col is None else np.where(lost == 0, 0, revenue)),
        "fill_rate": sales / np.where(sales + lost_units > 0, sales + lost_units, np.nan),
    }
    return _make_report(table, names, key_indices[pairs // len(dates)], columns)


def list_ongoing_stockouts(
    estimator: BaseEstimator, X: Any, *, price_col: Hashable = None, stockout: Any = None
) -> Any:
    """Return the series that are out of stock on the table's last date, the costliest first.

    ``X`` may be a single night: a stockout is traced back through the history that the estimator keeps. A
    series whose sales are unknown on the last date is not listed, and one that is closed keeps its state.

    Parameters
    ----------
    estimator, X, price_col, stockout
        As in ``summarize_lost_sales``.

    Returns
    -------
    data frame
        Of the library of ``X``, with the id, store and group columns, and:

        - ``start``, ``period_count``: the first date of the stockout, and its number of open periods. With
          ``direction="past"``, it starts at the first zero, even if that zero was not flagged at the time.
        - ``probability``: that of the last open period.
        - ``source``: "recorded", "detected", or "phantom" if detected while ``on_hand_col`` shows stock.
        - ``lost_units_per_period``: the mean of ``transform`` minus the sales over the flagged periods.
        - ``lost_revenue_per_period``: at the latest price. Series without one follow, by their lost units.

    Examples
    --------
    >>> from skstockout import StockoutCorrector
    >>> sales = pd.DataFrame({"milk": [14, 16, 15, 17, 13, 0, 0], "tea": [9, 8, 11, 9, 10, 9, 8]})
    >>> alerts = list_ongoing_stockouts(StockoutCorrector().fit(sales), sales)
    >>> alerts[["unique_id", "start", "period_count", "source"]]
      unique_id  start  period_count    source
    0      milk      5             2  detected
    """
    assessment = assess_table(estimator, X, stockout, includes_history=True)
    table, step = assessment.table, assessment.detector or assessment.filler
    check_batch_rows(table.panel, step._state.history, step._schema.series, table.layout, table.columns)
    events = find_events(assessment.make_backdated_codes())
    runs, is_flagged = events.runs, assessment.codes >= RECORDED
    units = events.sum_cells(assessment.lost_units * is_flagged) / events.sum_cells(is_flagged)
    revenue = units * _read_prices(table, price_col)[runs.series, -1]
    order = np.lexsort([-units, -revenue])  # NaN sorts last
    order = order[events.is_running[order]]

    start = runs.get_periods(runs.first[order]).astype(int) - (is_flagged.shape[1] - len(table.dates))
    calendar, keys = table.layout.calendar, runs.series[order]
    dates = calendar.get_dates(table.layout.start + start) if calendar else table.dates[start]
    columns: dict[Hashable, Any] = {
        "start": _cast_dates(table, dates),
        "period_count": runs.length[order].astype(int),
        "probability": assessment.probability.take(runs.cells[runs.last[order]]).astype(float),
        "source": events.source[order],
        "lost_units_per_period": units[order],
        "lost_revenue_per_period": revenue[order],
    }
    if table.frame is None or not table.is_long:
        return _make_report(table, _get_series_name(table), keys, columns)
    names = get_id_columns(table.frame, table.columns)
    names += to_list(table.columns.store_col) + to_list(table.columns.group_cols)
    rows = find_first_rows(table.layout.row_series, len(table.series))[keys]
    return _make_report(table, list(dict.fromkeys(names)), rows, columns)


def _get_series_name(table: Table) -> list[Hashable]:
    """Return the name of the report's column for the series of a wide table."""
    return (to_list(table.columns.id_col) or ["unique_id"])[:1]


def _check_columns(table: Table, parameter: str, names: list[Hashable]) -> None:
    for name in names:
        if table.frame is None or not table.is_long:
            raise ValueError(
                f"{parameter} names the column {name!r}, which needs a long table: see skstockout.to_long. "
                f"A wide table allows only by={_get_series_name(table)[0]!r}."
            )
        if not table.frame.has_name(name):
            raise ValueError(
                f"{parameter} names the column {name!r}, which the table lacks: "
                f"{table.frame.describe_columns()}."
            )


def _encode_keys(table: Table, names: list[Hashable]) -> tuple[NDArray, NDArray]:
    """Return the code of each cell's group, and a row (in a wide table, a series) of each group."""
    if not names or (not table.is_long and names == _get_series_name(table)):
        indices = np.arange(len(table.series) if names else 1)
        return indices[:, None], indices
    require("by", names, len(set(names)) == len(names), "a column name or a list of different ones")
    _check_columns(table, "by", names)
    assert table.frame is not None
    codes, labels = read_key(table.frame, names, table.layout.blank_rows)
    codes[table.layout.blank_rows] = -1
    return table.layout.scatter(codes, absent=-1), find_first_rows(codes, len(labels))


def _encode_periods(table: Table, freq: Any) -> tuple[NDArray, pd.Index]:
    """Return the code of each date's period at ``freq``, and the dates of those periods."""
    if freq is None:
        return np.zeros(len(table.dates), int), table.dates[:1]
    require("freq", freq, isinstance(table.dates, pd.DatetimeIndex), "None for a table without dates")
    calendar = make_calendar(freq, table.dates[0])
    periods, codes = np.unique(calendar.floor_dates(table.dates), return_inverse=True)
    return codes, calendar.get_dates(periods)


def _read_prices(table: Table, price_col: Hashable) -> NDArray:
    """Return the grid of prices. A till export has none, or 0, for the periods that sold nothing."""
    if price_col is None:
        return np.broadcast_to(np.nan, table.layout.shape)
    _check_columns(table, "price_col", [price_col])
    assert table.frame is not None
    prices = table.layout.scatter(read_column(table.frame, price_col, table.layout))
    return pd.DataFrame(np.where(prices > 0, prices, np.nan).T).ffill().bfill().to_numpy().T


def _cast_dates(table: Table, dates: pd.Index) -> Any:
    return dates if table.frame is None else table.frame.cast_dates(dates, table.columns.time_col)


def _make_report(table: Table, names: list[Hashable], keys: NDArray, columns: Mapping[Hashable, Any]) -> Any:
    """Return a frame of the key columns ``names``, at the rows (or series) ``keys``, and ``columns``."""
    for name in filter(columns.__contains__, names):
        raise ValueError(f"The report has its own column {name!r}. Rename that column of the table.")
    if names and table.frame is not None and table.is_long:
        return table.frame.take_rows(keys, names).assign_columns(columns)
    labels = dict.fromkeys(names, table.series[keys].to_flat_index())
    return from_columns(labels | dict(columns), "pandas" if table.frame is None else table.frame.library)
