"""The histogram of one series' sales."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy import stats

from .._assessment import find_availability
from .._excess_zeros import compute_counts, read_sales_table
from .._io import Columns
from .._stats.zero_inflated import MAX_SIZE, fit_zero_inflated
from ._common import (
    BLUE,
    DARK_GREY,
    ORANGE,
    UNAVAILABLE_LABELS,
    add_title_and_legend,
    find_series,
    get_axes,
)

MAX_BARS = 40
TAIL_SHARE = 0.005  # of the sales, pooled in the last bar so that an outlier does not stretch the axis


def plot_histogram(
    sales: Any,
    series: Hashable = None,
    *,
    leading_zeros: str = "auto",
    unit: float | None = None,
    id_col: str | Sequence[str] = "unique_id",
    time_col: str = "ds",
    target_col: str = "y",
    closed_col: str | None = None,
    store_col: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a histogram of one series' sales with the fitted zero-inflated negative binomial.

    The fit is that of ``excess_zeros``, without the periods that ``HMMStockoutDetector`` labels as closed,
    off-season or delisted. Zero has its own bar, and the last bar includes all larger sales. The fit has a
    constant mean, so on hourly sales low-demand hours count as excess zeros: sum them to days first.

    Parameters
    ----------
    sales : array, Series or data frame
        The whole table, because closures are inferred from all series.
    series : label, optional
        As in ``plot_series``.
    leading_zeros, unit, id_col, time_col, target_col, closed_col
        As in ``excess_zeros``.
    store_col : str, optional
        The column of stores in a long table, whose series close together.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    columns = Columns(
        id_col=id_col, time_col=time_col, target_col=target_col, closed_col=closed_col, store_col=store_col
    )
    table = read_sales_table(sales, columns)
    row = find_series(table.series, series)
    grid, units = compute_counts(table, leading_zeros, unit)
    if not (grid[row] > 0).any():
        raise ValueError(
            f"Series {table.series[row]!r} never sold, so it has no distribution. Choose another."
        )
    # The zeros before launch are subject to leading_zeros instead.
    is_unavailable = np.isin(find_availability(table.panel, row), UNAVAILABLE_LABELS[1:])
    counts = grid[row][(grid[row] > 0) | ((grid[row] == 0) & ~is_unavailable)]
    mean, size, excess_share, _ = np.ravel(fit_zero_inflated(counts[None]))
    size, excess_count = min(size, MAX_SIZE), len(counts) * excess_share

    max_count = np.quantile(counts[counts > 0], 1 - TAIL_SHARE)
    width = np.ceil(max_count / MAX_BARS)
    upper_edges = width * np.arange(np.ceil(max_count / width) + 1)
    bins = np.searchsorted(upper_edges[:-1], counts)
    observed = np.bincount(bins, minlength=len(upper_edges)).astype(float)
    cdf = stats.nbinom.cdf(upper_edges[:-1], size, size / (size + mean))
    fitted = (len(counts) - excess_count) * np.diff(cdf, prepend=0, append=1)
    observed[0] -= excess_count

    ax = get_axes(ax, (7, 3.8))
    x, bar_width = (upper_edges - (width - 1) / 2) * units[row], 0.85 * width * units[row]
    ax.bar(x, observed, bar_width, color=BLUE, alpha=0.6, label="sales")
    label = f"excess zeros ({excess_share:.0%})"
    ax.bar(x[0], excess_count, bar_width, bottom=observed[0], color=ORANGE, hatch="//", label=label)
    ax.plot(x, fitted, "o-", color=DARK_GREY, linewidth=1, markersize=3, label="fitted")
    ax.xaxis.set_major_locator(MaxNLocator(integer=units[row] >= 1))
    ax.set(xlabel="units sold in a period", ylabel="periods on sale", ylim=(0, 1.05 * ax.dataLim.y1))
    return add_title_and_legend(ax, table.series[row])
