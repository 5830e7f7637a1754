"""The heat map of the stockouts of all series."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from .._assessment import detect_stockouts
from .._validation import is_count, require
from ._common import (
    LIGHT_GREY,
    configure_time_axis,
    find_periods,
    format_id,
    get_axes,
    get_validated_steps,
)

# A heat map cell under one pixel may not be rendered.
MAX_ROWS, MAX_COLUMNS = 200, 500
MAX_ROW_LABELS = 30
# Means over series are small, so the colour scale ends at their maximum. This bound keeps noise pale.
MIN_COLOUR_LIMIT = 0.1


def plot_heatmap(
    estimator: BaseEstimator,
    X: Any,
    *,
    stockout: Any = None,
    start: Any = None,
    end: Any = None,
    max_series: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the probability of a stockout by series and date, with the most affected series at the top.

    A period with a recorded stockout is shaded by its recorded share. Beyond 200 series or 500 periods, a
    cell is the mean of several adjacent ones, and beyond 200 series the colour scale ends at the largest
    cell. Grey marks the periods that have no row in the table.

    Parameters
    ----------
    estimator : StockoutCorrector, HMMStockoutDetector or a Pipeline that starts with one
        A fitted estimator.
    X, stockout
        As in ``transform``.
    start, end : date, str or int, optional
        As in ``plot_series``. The series are ranked within this range.
    max_series : int, optional
        Show only this many of the most affected series. Up to 30 series are all labelled with their ids;
        of more, 30 evenly spaced ones are.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    is_valid = max_series is None or is_count(max_series)
    require("max_series", max_series, is_valid, "None or an integer of 1 or more")
    detector = get_validated_steps(estimator)[0]
    if not hasattr(detector, "predict_proba"):
        raise TypeError(
            f"{type(detector).__name__} gives no probabilities. Pass a StockoutCorrector or an "
            "HMMStockoutDetector, alone or as the first step of a Pipeline."
        )
    detection = detect_stockouts(detector, X, stockout)
    table = detection.table
    periods = find_periods(table.dates, start, end)
    probability = np.where(detection.has_row, detection.probability, np.nan)[:, periods]
    if (record := table.panel.stockout) is not None:
        probability = probability * np.where(record > 0, record, 1)[:, periods]
    order = np.argsort(-np.nansum(probability, axis=1), kind="stable")[:max_series]
    probability = probability[order]
    rows = _compute_bin_edges(len(order), MAX_ROWS)
    columns = _compute_bin_edges(probability.shape[1], MAX_COLUMNS)
    sums, counts = (
        np.add.reduceat(np.add.reduceat(grid, columns[:-1], axis=1, dtype=float), rows[:-1], axis=0)
        for grid in (np.nan_to_num(probability), np.isfinite(probability))
    )

    ax = get_axes(ax, (10, 5))
    _, edges = configure_time_axis(ax, table.dates[periods])
    cells = sums / np.where(counts, counts, np.nan)
    colormap = plt.get_cmap("Blues").with_extremes(bad=LIGHT_GREY)
    limit = np.nanmax(cells, initial=MIN_COLOUR_LIMIT) if len(order) > MAX_ROWS else 1
    mesh = ax.pcolormesh(
        edges[columns], rows + 0.5, cells, cmap=colormap, vmin=0, vmax=limit, rasterized=True
    )
    label = "probability of a stockout" + ("" if record is None else ", or its recorded share")
    ax.figure.colorbar(mesh, ax=ax, label=label)
    ranks = _compute_bin_edges(len(order), MAX_ROW_LABELS)[:-1]
    ax.set_yticks(ranks + 1, map(format_id, table.series[order[ranks]]), parse_math=False, fontsize=8)
    ax.set(ylim=(len(order) + 0.5, 0.5), ylabel=f"{len(order):,} series, the most affected first")
    return ax


def _compute_bin_edges(length: int, max_bins: int) -> NDArray:
    """Return the edges of at most ``max_bins`` bins, of which all but the last have the same width."""
    return np.append(np.arange(0, length, -(-length // max_bins)), length)
