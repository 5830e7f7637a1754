"""The share of each series' periods that are zeros in excess of a negative binomial's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._io import Columns, Table, read_table
from ._stats.zero_inflated import fit_zero_inflated
from ._validation import require, require_one_of

FIT_COLUMNS = ["mean", "size", "excess_share", "log_likelihood"]
# Leading zeros precede the launch if their probability, at the series' later share of zeros, is under this.
LAUNCH_SIGNIFICANCE = 1e-3


def excess_zeros(
    sales: Any,
    *,
    leading_zeros: str = "auto",
    unit: float | None = None,
    id_col: str | Sequence[str] = "unique_id",
    time_col: str = "ds",
    target_col: str = "y",
    closed_col: str | None = None,
) -> pd.DataFrame:
    """Fit a zero-inflated negative binomial to each series, as a quick test for a stockout problem.

    The fit ignores the order of the periods. It therefore does not identify which zeros are stockouts, and
    the excess includes off-seasons, delistings and undeclared closures, which ``HMMStockoutDetector`` and
    ``plot_histogram`` distinguish. Below about one sale per period, the excess share and the size are only
    weakly identified, so the estimate of the share is imprecise.

    Parameters
    ----------
    sales : array, Series or data frame
        One series, or a wide or long table. Missing values and returns (negative sales) are excluded.
    leading_zeros : {"auto", "keep", "drop"}, default="auto"
        The treatment of the zeros before a series' first sale. "auto" drops them if their probability is
        under 0.1%, given the share of zeros after that sale.
    unit : float, optional
        The quantity that counts as one, such as 6 for packs of six. Sales are rounded to a whole number of
        units, and a sale is never rounded to zero. None takes the lesser of 1 and the smallest sale.
    id_col, time_col, target_col : str, default="unique_id", "ds", "y"
        The long table's series (a list is one compound key), dates and sales.
    closed_col : str, optional
        The long table's known closures, which are excluded.

    Returns
    -------
    pandas.DataFrame
        A row for each series, all NaN for one that never sold:

        - ``mean``: the mean demand of a regular period, on the scale of ``sales``.
        - ``size``: the negative binomial's, infinite where sales vary no more than Poisson's.
        - ``excess_share``: the share of all periods that are excess zeros, 0 where there are none.
        - ``log_likelihood``: of the sales counted in units.

    Examples
    --------
    >>> fit = excess_zeros([4, 6, 5, 0, 0, 0, 7, 5, 3, 6])
    >>> fit[["mean", "excess_share"]].round(2)
       mean  excess_share
    0  5.11           0.3
    """
    columns = Columns(id_col=id_col, time_col=time_col, target_col=target_col, closed_col=closed_col)
    table = read_sales_table(sales, columns)
    counts, units = compute_counts(table, leading_zeros, unit)
    has_sales = (counts > 0).any(axis=1)
    fit = pd.DataFrame(np.nan, table.series, FIT_COLUMNS)
    fit.loc[has_sales] = np.column_stack(fit_zero_inflated(counts[has_sales]))
    return fit.assign(mean=fit["mean"] * units)


def read_sales_table(sales: Any, columns: Columns) -> Table:
    """Read a table, or a one-dimensional sequence as a single series."""
    is_vector = isinstance(sales, list | tuple | np.ndarray) and np.ndim(sales) == 1
    return read_table(pd.Series(sales) if is_vector else sales, columns)


def compute_counts(table: Table, leading_zeros: str, unit: float | None) -> tuple[NDArray, NDArray]:
    """Return the sales as a grid of counts, with NaN at the excluded periods, and the unit of each series."""
    require_one_of("leading_zeros", leading_zeros, ("auto", "keep", "drop"))
    require("unit", unit, unit is None or 0 < unit < np.inf, "None or a positive number")
    sales, is_closed = table.panel.sales, table.panel.closed
    is_included = sales >= 0 if is_closed is None else (sales >= 0) & ~is_closed
    is_sale = is_included & (sales > 0)
    if leading_zeros != "keep":
        significance = LAUNCH_SIGNIFICANCE if leading_zeros == "auto" else 1
        is_included &= ~_find_prelaunch_periods(is_included, is_sale, significance)
    units = sales.min(axis=1, where=is_sale, initial=1) if unit is None else np.full(len(sales), float(unit))
    return np.where(is_included, np.maximum(np.rint(sales / units[:, None]), is_sale), np.nan), units


def _find_prelaunch_periods(is_included: NDArray, is_sale: NDArray, significance: float) -> NDArray:
    is_leading = is_included & ~np.logical_or.accumulate(is_sale, axis=1)
    leading_count = is_leading.sum(axis=1)
    later_count = is_included.sum(axis=1) - leading_count
    zero_share = (later_count - is_sale.sum(axis=1) + 1) / (later_count + 2)
    return is_leading & (leading_count * np.log(zero_share) < np.log(significance))[:, None]
