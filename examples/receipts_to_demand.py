"""Estimate daily demand from simulated receipts, and plot one week of one item."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skstockout import StockoutCorrector, complete_calendar
from skstockout.datasets import make_sales
from skstockout.plotting import plot_series

PLOTTED_SERIES, FIRST_DAY, LAST_DAY = "item_35", "2024-02-05", "2024-02-11"


def make_receipts(truth: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each unit sold, at a random second of its hour."""
    receipts = truth.loc[truth.index.repeat(truth.y.astype(int)), ["unique_id", "ds"]].reset_index(drop=True)
    seconds = np.random.default_rng(0).integers(3600, size=len(receipts))
    return receipts.assign(ds=receipts.ds + pd.to_timedelta(seconds, unit="s"), y=1)


def sum_plotted_days(hourly: pd.DataFrame) -> pd.Series:
    daily = complete_calendar(hourly, freq="D", duplicates="sum")
    return daily[daily.unique_id == PLOTTED_SERIES].set_index("ds").y[FIRST_DAY:LAST_DAY]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image_path", type=Path, help="the output file of the plot, such as intraday.png")
    image_path = parser.parse_args().image_path

    truth = make_sales(40, 56 * 24, freq="h", level=(10, 80), stock_cover=1.0, promo_rate=0)
    hourly = complete_calendar(make_receipts(truth), freq="h", duplicates="sum")
    corrector = StockoutCorrector()
    sales, estimate = sum_plotted_days(hourly), sum_plotted_days(corrector.fit_transform(hourly))
    demand = sum_plotted_days(truth[["unique_id", "ds"]].assign(y=truth.demand))
    print(pd.DataFrame({"sales": sales, "estimate": estimate, "demand": demand}).round())

    figure, (hourly_axes, daily_axes) = plt.subplots(2, figsize=(10, 5.6), layout="constrained")
    plot_series(corrector, hourly, PLOTTED_SERIES, start=FIRST_DAY, end=LAST_DAY, ax=hourly_axes)
    hourly_axes.set_ylabel("units per hour")
    days = sales.index.strftime("%a %d %b")
    daily_axes.bar(days, sales, 0.5, color="darkgrey", label="sales")
    daily_axes.bar(days, estimate - sales, 0.5, bottom=sales, label="estimated lost demand")
    daily_axes.plot(days, demand, "D", color="black", label="true demand")
    daily_axes.set(xlim=(-0.5, len(days) - 0.5), ylabel="units per day")
    daily_axes.spines[["top", "right"]].set_visible(False)
    daily_axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False)
    image_path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(image_path, dpi=110)


if __name__ == "__main__":
    main()
