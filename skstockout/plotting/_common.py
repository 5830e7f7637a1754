"""The arguments, axes and colours that the plots share."""

from collections.abc import Hashable
from typing import Any

import matplotlib.dates as mdates
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._pipelines import get_steps
from .._validation import require

# Blue and orange are from the Okabe-Ito palette, which is safe for colour-blind readers.
BLUE, ORANGE, DARK_GREY, LIGHT_GREY = "#0072B2", "#E69F00", "#333333", "#DDDDDD"
UNAVAILABLE_LABELS = ("not launched", "closed", "off-season", "delisted")


def get_validated_steps(estimator: BaseEstimator) -> list[BaseEstimator]:
    steps = get_steps(estimator)
    if not steps or not all(hasattr(step, "stockout_col") and hasattr(step, "transform") for step in steps):
        step_names = ", ".join(type(step).__name__ for step in steps) or "no step"
        raise TypeError(
            "estimator must be a StockoutCorrector, an HMMStockoutDetector, a StockoutImputer or a Pipeline "
            f"of them; got {step_names}. Remove other steps from a Pipeline by slicing, as in pipeline[:2]."
        )
    for step in steps:
        check_is_fitted(step)
    return steps


def find_series(ids: pd.Index, series: Hashable) -> int:
    labels = ids.tolist()
    if series is None and len(labels) == 1:
        return 0
    allowed = f"one of the table's {len(labels)} series, such as {labels[0]!r}"
    require("series", series, series in labels, allowed)
    return labels.index(series)


def find_periods(dates: pd.Index, start: Any, end: Any) -> slice:
    allowed = f"a range within the table's periods, {dates[0]} to {dates[-1]}"
    try:
        periods = dates.slice_indexer(start, end)
    except TypeError, ValueError, KeyError:
        periods = slice(0)
    require("(start, end)", (start, end), len(dates[periods]) > 0, allowed)
    return periods


def get_axes(ax: Axes | None, size: tuple[float, float]) -> Axes:
    return plt.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def configure_time_axis(ax: Axes, dates: pd.Index) -> tuple[NDArray, NDArray]:
    """Format the x axis, and return the coordinates of the periods and of the edges between them."""
    if isinstance(dates, pd.PeriodIndex):
        dates = dates.to_timestamp()
    if isinstance(dates, pd.DatetimeIndex):
        x, locator = mdates.date2num(dates), mdates.AutoDateLocator(dates.tz)
        ax.xaxis_date(dates.tz)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(mdates.ConciseDateFormatter(locator, dates.tz))
    else:
        x = np.asarray(dates if dates.dtype.kind in "iuf" else range(len(dates)), float)
        ax.set_xlabel("period")
    padded = np.pad(x, 1, "reflect", reflect_type="odd") if len(x) > 1 else x + np.array([-1, 0, 1])
    return x, (padded[:-1] + padded[1:]) / 2


def format_id(series: Hashable) -> str:
    return ", ".join(map(str, series)) if isinstance(series, tuple) else str(series)


def add_title_and_legend(ax: Axes, series: Hashable) -> Axes:
    # The legend is between the title and the axes, where it covers no data.
    ax.set_title(format_id(series), loc="left", pad=24, parse_math=False)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=5, frameon=False, borderaxespad=0, fontsize=9)
    ax.spines[["top", "right"]].set_visible(False)
    return ax
