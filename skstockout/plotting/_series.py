"""The plot of one series over time."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from .._assessment import Assessment, assess_table, detect_stockouts
from .._filling_estimator import FillingEstimator
from ._common import (
    BLUE,
    DARK_GREY,
    LIGHT_GREY,
    ORANGE,
    UNAVAILABLE_LABELS,
    add_title_and_legend,
    configure_time_axis,
    find_periods,
    find_series,
    get_axes,
    get_validated_steps,
)

STOCKOUT_OPACITY = 0.45


def plot_series(
    estimator: BaseEstimator,
    X: Any,
    series: Hashable = None,
    *,
    stockout: Any = None,
    coverage: float = 0.9,
    start: Any = None,
    end: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the sales of one series, its stockouts, and the estimated demand with its interval.

    Orange bands mark stockouts. If the stock record gives a share of the period, the band's opacity is
    proportional to it. Grey bands mark the periods in which the item was not on sale, such as closures.

    Parameters
    ----------
    estimator : StockoutCorrector, HMMStockoutDetector, StockoutImputer or a Pipeline of them
        A fitted estimator. A detector alone gives no demand, and only ``strategy="model"`` has an interval.
    X : array, Series or data frame
        The whole table, because the estimates of one series depend on the others.
    series : label, optional
        An id, a column name or, for an array, a column index. It is optional if ``X`` has one series.
    stockout : array, Series or data frame, optional
        The stock record, as in ``transform``.
    coverage : float, default=0.9
        The coverage of the interval.
    start, end : date, str or int, optional
        The first and last period to show, as in ``pandas.Series.loc``: ``end="2024-03"`` includes all of
        March. The estimates still use all of ``X``.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    steps = get_validated_steps(estimator)
    has_filler = any(isinstance(step, FillingEstimator) for step in steps)
    result = assess_table(estimator, X, stockout) if has_filler else detect_stockouts(steps[0], X, stockout)
    table, record = result.table, result.table.panel.stockout
    row, periods = find_series(table.series, series), find_periods(table.dates, start, end)
    sales, has_row = table.panel.sales[row, periods], result.has_row[row, periods]
    labels = np.where(has_row, result.get_labels(row)[periods], "")
    share = np.zeros(len(sales)) if record is None else record[row, periods]

    ax = get_axes(ax, (10, 3.4))
    x, edges = configure_time_axis(ax, table.dates[periods])
    ax.plot(x, sales, color=DARK_GREY, linewidth=0.8, marker=".", markersize=2, label="sales")
    opacity = STOCKOUT_OPACITY * np.where(share > 0, share, labels == "stockout")
    reasons = [reason for reason in UNAVAILABLE_LABELS if reason in labels]
    is_unavailable = np.isin(labels, reasons)
    _draw_bands(ax, edges, opacity * ~is_unavailable, ORANGE, "stockout")
    _draw_bands(ax, edges, is_unavailable.astype(float), LIGHT_GREY, ", ".join(reasons))
    if isinstance(result, Assessment):
        demand = result.demand[row, periods]
        indices = np.flatnonzero(has_row & np.isfinite(demand) & (demand != sales))
        ax.plot(x[indices], demand[indices], "o", color=BLUE, markersize=3, label="estimated demand")
        if result.has_distribution:
            bounds = result.filler._compute_bounds(result.fills, coverage, series=row)
            lower, upper = (bound[row, periods][indices] for bound in bounds)
            ax.vlines(x[indices], lower, upper, BLUE, alpha=0.35, label=f"{100 * coverage:g}% interval")
    first, last = np.flatnonzero(np.isfinite(sales) | (labels != "") | np.isnan(sales).all())[[0, -1]]
    ax.update_datalim([(x[0], 0)])
    ax.autoscale_view()
    ax.set(xlim=(edges[first], edges[last + 1]), ylabel="units")
    return add_title_and_legend(ax, table.series[row])


def _draw_bands(ax: Axes, edges: NDArray, opacity: NDArray, color: str, label: str) -> None:
    """Draw a vertical band over each run of periods that have the same positive opacity."""
    boundaries = np.flatnonzero(np.diff(opacity, prepend=0, append=0))
    runs = np.column_stack([boundaries[:-1], boundaries[1:]])[opacity[boundaries[:-1]] > 0]
    if len(runs):
        # The legend takes the colour of the first band, so the most opaque one comes first.
        starts, ends = runs[np.argsort(-opacity[runs[:, 0]], kind="stable")].T
        spans = list(zip(edges[starts], edges[ends] - edges[starts], strict=True))
        colors, transform = to_rgba_array([color] * len(spans), opacity[starts]), ax.get_xaxis_transform()
        ax.broken_barh(
            spans, (0, 1), facecolors=colors, transform=transform, linewidth=0, zorder=0, label=label
        )
