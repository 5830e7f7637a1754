"""Detection of well-formed tables that would be misread: split ids, omitted zeros and inverted records."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._data.masked_zero import is_masked_zero
from .._data.panel import Panel, get_row_mask
from .calendar import DAY, to_wall_clock
from .columns import Columns, to_list
from .dates import DateColumn
from .labels import NO_ROWS, format_label
from .layout import Layout

# An observed count or total under this share of its expected value counts as absent. It is above 0 because
# a sale that is returned in the same period leaves a zero in a till export.
_NEGLIGIBLE_SHARE = 0.1
_MIN_EXPECTED_ZEROS = 6  # a complete table lacks this many zeros with a probability under 0.25%
_MIN_ZERO_PROBABILITY = 0.25  # holidays and stockouts alone stay below it
_MIN_EXPLAINED_SHARE = 0.25  # of the NaN values; the estimated number of zeros is a lower bound
_MAX_ABSENT_SHARE = 0.25  # of the expected rows; a batch that lacks more is a selection of series
_MIN_PERIOD_COUNT = 10  # a shorter batch can consist of sell-outs and one closure
_MIN_EXPECTED_SALES = 3  # unflagged periods that should have sold, before a record counts as inverted


def check_id_case(layout: Layout) -> None:
    """Raise if two ids differ only in case and share no date, which suggests one series typed in two ways."""
    if layout.has_row is None:
        return
    codes = pd.factorize(pd.Index([str(label).casefold() for label in layout.series.tolist()]))[0]
    for code in np.flatnonzero(np.bincount(codes) > 1):
        if layout.has_row[codes == code].sum(axis=0).max() == 1:
            raise ValueError(
                f"The ids {layout.series[codes == code].tolist()} differ only in case and share no date. "
                "Merge them with column.str.lower(), or rename one."
            )


def check_omitted_zeros(sales: NDArray, layout: Layout, columns: Columns) -> None:
    """Raise if the series have gaps and almost no zero or NaN: periods without sales were omitted."""
    if (has_row := layout.has_row) is None:
        return
    # Most tables have plenty of zeros, which these bounds on the two counts below show more quickly.
    if np.count_nonzero(sales == 0) >= _NEGLIGIBLE_SHARE * np.count_nonzero(has_row[:, :-1] > has_row[:, 1:]):
        return
    is_reported = has_row.any(axis=0)
    explicit_count = _count_explicit_values(sales, has_row)
    is_checked = np.ones_like(is_reported)
    if layout.calendar and layout.calendar.unit in ("day", "time"):  # skip weekdays and hours with no rows
        days, times = np.divmod(to_wall_clock(layout.dates), DAY)
        is_checked = np.isin(days % 7, days[is_reported] % 7) & np.isin(times, times[is_reported])
    if explicit_count and len(sales) > 1:  # a date that all series lack is more likely a closure
        is_checked = is_reported
    has_row = has_row[:, is_checked]
    is_gap_start = has_row[:, :-1] & ~has_row[:, 1:] & _accumulate_backward(has_row)[:, 1:]
    if explicit_count < _NEGLIGIBLE_SHARE * (gap_count := np.count_nonzero(is_gap_start)):
        series, index = np.unravel_index(is_gap_start.argmax(), is_gap_start.shape)
        period = np.flatnonzero(is_checked)[index + 1]
        hint = DateColumn(layout.dates.name, NO_ROWS, layout.dates, columns).period_number_hint
        raise ValueError(
            f"Series {format_label(layout.series[series])} has no row for "
            f"{format_label(layout.dates[period])}. With {gap_count:,} such gaps, {explicit_count:,} zero "
            "or NaN values and no stock record, the table looks like a till export, which omits periods "
            f"without sales. If they sold nothing, use {columns.format_completion('fill_value=0')}. If "
            "their sales are unknown, use fill_value=np.nan." + f" {hint}" * (not is_reported[period])
        )


def check_nan_for_zero(sales: NDArray, layout: Layout) -> None:
    """Raise if a wide table has NaN in place of the zeros that its smallest sales imply, as a pivot does."""
    if not (nan_count := np.count_nonzero(np.isnan(sales))):
        return
    if (zero_count := np.count_nonzero(sales == 0)) >= _NEGLIGIBLE_SHARE * nan_count:
        return
    if is_masked_zero(sales).any():  # a detector wrote these, after it had checked the table
        return
    is_sale = sales > 0
    is_gap = np.isnan(sales) & np.logical_or.accumulate(is_sale, axis=1) & _accumulate_backward(is_sale)
    gap_counts = (is_gap if layout.has_row is None else is_gap & layout.has_row).sum(axis=1)
    # Chao's lower bound on the zeros of a Poisson mixture, from the numbers of sales of one and two units.
    unit = sales.min(axis=1, where=is_sale, initial=np.inf, keepdims=True)
    singleton_count, doubleton_count = ((sales == k * unit).sum(axis=1) for k in (1, 2))
    expected = np.minimum(
        singleton_count * (singleton_count - 1) / (2 * doubleton_count + 2) * (doubleton_count > 0),
        gap_counts,
    )
    threshold = max(
        _MIN_EXPECTED_ZEROS, _MIN_EXPLAINED_SHARE * gap_counts.sum(), zero_count / _NEGLIGIBLE_SHARE
    )
    if expected.sum() > threshold:
        raise ValueError(
            f"The table has {zero_count:,} zeros and {gap_counts.sum():,} NaN values between sales, "
            f"although series such as {format_label(layout.series[expected.argmax()])} sell slowly enough "
            f"for at least {expected.sum():,.0f} zeros: it looks like a pivot with NaN for no sale. If so, "
            "use table.fillna(0). If every NaN is unknown, pass skstockout.to_long(table)."
        )


def estimate_zero_probability(sales: NDArray, layout: Layout) -> NDArray:
    """Return each series' probability of a zero one week after a sale, over its last year.

    The condition excludes zeros that recur or persist: nights, closed weekdays and off-seasons.
    """
    lag = int(layout.compute_weekly_slots().max()) + 1
    lag = lag if 2 * lag <= sales.shape[1] else 1
    recent = sales[:, -52 * lag :]
    follows_sale = recent[:, :-lag] > 0
    zero_counts = np.count_nonzero(follows_sale & (recent[:, lag:] == 0), axis=1)
    return (zero_counts / (np.count_nonzero(follows_sale, axis=1) + 1)).astype(np.float32)


def check_batch_zeros(
    sales: NDArray, layout: Layout, fitted_index: NDArray, zero_probability: NDArray, columns: Columns
) -> None:
    """Raise if a batch after ``fit`` lacks rows, and its slow series lack their usual zeros."""
    is_fitted = (fitted_index >= 0) & (fitted_index < len(zero_probability))
    if layout.has_row is None and is_fitted.sum() == len(zero_probability):
        return
    probability = np.where(is_fitted, zero_probability.take(fitted_index, mode="clip"), 0)
    is_slow = probability > _MIN_ZERO_PROBABILITY
    has_row = get_row_mask(layout.has_row, layout.shape)[is_slow]
    expected = probability[is_slow] @ np.count_nonzero(has_row, axis=1)
    explicit_count = _count_explicit_values(sales[is_slow], has_row)
    if expected >= _MIN_EXPECTED_ZEROS and explicit_count < _NEGLIGIBLE_SHARE * expected:
        raise ValueError(
            f"The table has {explicit_count:,} zeros where the sales in fit imply about {expected:,.0f}, "
            f"for series such as {format_label(layout.series[probability.argmax()])}: "
            + _describe_till_export(layout, columns)
        )


def check_batch_rows(
    batch: Panel, history: Panel, series: pd.Index, layout: Layout, columns: Columns
) -> None:
    """Raise if a batch has no zeros, and rows for most but not all of the series that were selling.

    ``history`` has the kept periods of ``series``. A store is expected only on the dates that it reports.
    """
    if (offset := (batch.start or 0) - (history.start or 0)) <= 0:
        return
    has_row, is_fitted = get_row_mask(batch.has_row, layout.shape), batch.fitted_index >= 0
    is_present = np.zeros((len(history.sales), len(layout.dates)), bool)
    is_present[batch.fitted_index[is_fitted]] = has_row[is_fitted]

    def compute_store_maximum(values: NDArray) -> NDArray:
        stores = np.zeros(len(values)) if history.store is None else history.store
        return pd.DataFrame(values).groupby(stores).transform("max").to_numpy()

    # A series whose feed stopped before that of its store is not expected, and neither is a row seen before.
    known_length = _accumulate_backward(~np.isnan(history.sales[:, :offset])).sum(axis=1, keepdims=True)
    is_active = (known_length == compute_store_maximum(known_length)) & (history.sales > 0).any(axis=1)[
        :, None
    ]
    is_absent = is_active & compute_store_maximum(is_present) & ~is_present
    is_seen = get_row_mask(history.has_row, history.sales.shape)[:, offset : offset + len(layout.dates)]
    is_absent[:, : is_seen.shape[1]] &= ~is_seen
    absent_count, explicit_count = is_absent.sum(), _count_explicit_values(batch.sales, has_row)
    is_selection = absent_count > _MAX_ABSENT_SHARE * (absent_count + has_row.sum())
    if explicit_count < _NEGLIGIBLE_SHARE * absent_count and not is_selection:
        index, period = np.unravel_index(is_absent.argmax(), is_absent.shape)
        raise ValueError(
            f"Series {format_label(series[index])} was selling, and has no row for "
            f"{format_label(layout.dates[period])}. The table has {explicit_count:,} zeros, and lacks only "
            f"{absent_count:,} such rows: {_describe_till_export(layout, columns)} If the sales are unknown, "
            "also pass fill_value=np.nan. If stores arrive in separate tables, set store_col."
        )


def _describe_till_export(layout: Layout, columns: Columns) -> str:
    """Return the end of the error message for a batch that omits its zeros."""
    names = [*layout.series.names, *to_list(columns.store_col), *to_list(columns.group_cols)]
    argument = "fill_value=0" if None in names else f"series=history[{list(dict.fromkeys(names))}]"
    return (
        "it looks like a till export, which omits periods without sales. Add them with "
        + columns.format_completion(argument)
        + ", where history is the table given to fit" * (None not in names)
        + "."
    )


def check_record_direction(sales: NDArray, record: NDArray, closed: NDArray | None, layout: Layout) -> None:
    """Raise if most periods are flagged, and the others sell almost nothing relative to their series."""
    is_flagged: NDArray = record > 0.5
    is_observed: NDArray = sales >= 0 if closed is None else (sales >= 0) & ~closed
    is_minority = 2 * np.count_nonzero(is_flagged & is_observed) <= np.count_nonzero(is_observed)
    if is_minority or sales.shape[1] < _MIN_PERIOD_COUNT:
        return
    # Zeros before the first sale, and on a weekday or hour that never sells, are not evidence.
    is_sale, slots = is_observed & (sales > 0), layout.compute_weekly_slots()
    is_observed &= np.logical_or.accumulate(is_sale, axis=1)
    for slot in np.unique(slots):
        is_observed[:, slots == slot] &= is_sale[:, slots == slot].any(axis=1, keepdims=True)
    is_flagged, is_unflagged = is_flagged & is_observed, ~is_flagged & is_observed
    # Each series is compared with itself, so one that is always or never flagged has no weight.
    weights = is_unflagged.sum(axis=1) / np.maximum(is_flagged.sum(axis=1), 1)
    is_unflagged &= is_flagged.any(axis=1, keepdims=True)
    has_evidence = weights @ (is_sale & is_flagged).sum(axis=1) >= _MIN_EXPECTED_SALES
    expected_total = weights @ sales.sum(axis=1, where=is_flagged)
    if has_evidence and sales.sum(where=is_unflagged) < _NEGLIGIBLE_SHARE * expected_total:
        series, period = np.unravel_index(is_unflagged.argmax(), is_unflagged.shape)
        raise ValueError(
            "The stock record flags most periods, and the unflagged ones sell almost nothing, such as series "
            f"{format_label(layout.series[series])} on {format_label(layout.dates[period])}: it looks like a "
            "record of being in stock. True must mean out of stock, so invert it with ~record, with "
            "1 - record for numbers, or with record == 'no' for text."
        )


def _count_explicit_values(sales: NDArray, has_row: NDArray) -> int:
    """Count the rows with zero or NaN sales, which a till export lacks."""
    return int(np.count_nonzero(has_row & ~(np.abs(sales) > 0)))


def _accumulate_backward(mask: NDArray) -> NDArray:
    """Return whether each period or a later one is true."""
    return np.logical_or.accumulate(mask[:, ::-1], axis=1)[:, ::-1]
