"""Measure false positives and recall on simulated sales with known demand, and print Markdown tables."""

import argparse
from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from report import print_table
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from skstockout import HMMStockoutDetector, StockoutCorrector, StockoutImputer
from skstockout.datasets import HOURLY_PROFILE, HOURS, START_DATE, WEEKDAY_LOG_EFFECTS, make_sales

ESTIMATORS = {
    "`StockoutCorrector`": StockoutCorrector(),
    "Detector and imputer": make_pipeline(HMMStockoutDetector(), StockoutImputer()),
}
# label: the pandas frequency and the period count
FREQUENCIES = {
    "15 minutes": ("15min", 21 * 96),
    "Hourly": ("h", 56 * 24),
    "Daily": ("D", 365),
    "Weekly": ("W", 156),
    "Monthly": ("MS", 60),
}
# Each function converts numbers of purchases to sales.
UNITS: dict[str, Callable[[np.random.Generator, NDArray], NDArray]] = {
    "One piece per purchase": lambda rng, counts: counts,
    "Packs of 12": lambda rng, counts: 12 * counts,
    "Several pieces per purchase": lambda rng, counts: counts + rng.negative_binomial(counts + 1e-9, 0.4),
    "Weight": lambda rng, counts: rng.gamma(2 * counts, 0.15),
    "Revenue, with discounts": lambda rng, counts: (
        counts * rng.choice([4.99, 2.49], counts.shape, p=[0.9, 0.1])
    ),
}
# Each mean has its own panel, because fast series would hide the gain of slow ones in a common total.
PANEL_MEANS, PANEL_SERIES_COUNT = (0.3, 1, 3, 30), 30
NEGATIVE_BINOMIAL_SIZE, LOG_LEVEL_DRIFT = 10, 0.3
RECALL_MEANS, RECALL_SERIES_COUNT = (0.5, 1, 2, 5, 20), 200
RECALL_LENGTHS = {"1 day": 1, "2 days": 2, "3 to 4": 3, "5 to 7": 5, "8 to 14": 8, "15 or more": 15}


def sample_purchases(rng: np.random.Generator, dates: pd.DatetimeIndex, mean: float) -> NDArray:
    """Sample counts with a drifting level, a weekly cycle and opening hours, and no stockouts."""
    season = np.exp(WEEKDAY_LOG_EFFECTS)[dates.day_of_week] if dates.freqstr != "MS" else np.ones(len(dates))
    if dates.hour.any():
        season *= (HOURLY_PROFILE * ((HOURS >= 7) & (HOURS < 22)))[dates.hour]
    steps = rng.normal(0, LOG_LEVEL_DRIFT / np.sqrt(len(dates)), (len(dates), PANEL_SERIES_COUNT))
    levels = mean * rng.uniform(0.6, 1.4, PANEL_SERIES_COUNT) * np.exp(steps.cumsum(axis=0))
    means = levels * season[:, None] / season[season > 0].mean()
    return rng.negative_binomial(NEGATIVE_BINOMIAL_SIZE, 1 / (1 + means / NEGATIVE_BINOMIAL_SIZE))


def compute_max_gain(estimator: object, unit: str, frequency: str, seeds: list[int]) -> float:
    """Return the largest relative increase in total sales over the panels."""
    freq, period_count = FREQUENCIES[frequency]
    dates, gains = pd.date_range(START_DATE, periods=period_count, freq=freq), []
    for seed, (index, mean) in product(seeds, enumerate(PANEL_MEANS)):
        rng = np.random.default_rng([seed, index])
        sales = pd.DataFrame(UNITS[unit](rng, sample_purchases(rng, dates, mean)), dates, dtype=float)
        gains.append(estimator.fit_transform(sales).to_numpy().sum() / sales.to_numpy().sum() - 1)
    return max(gains)


def iterate_gain_rows(seeds: list[int]) -> Iterator[list[str]]:
    for unit in UNITS:
        gains = (
            [compute_max_gain(estimator, unit, frequency, seeds) for estimator in ESTIMATORS.values()]
            for frequency in FREQUENCIES
        )
        yield [unit, *("{:z.1%} ({:z.1%})".format(*pair) for pair in gains)]


def flag_simulated_sales(mean: float, seed: int) -> pd.DataFrame:
    """Return each day's true state, its flag, and the length of the stockout that contains it."""
    sales = make_sales(RECALL_SERIES_COUNT, level=mean, sell_out_rate=0, random_state=seed)
    is_stockout = sales.out_of_stock & (sales.y == 0)
    run = (~is_stockout).cumsum()  # a series starts in stock, so no run spans two series
    is_flagged = StockoutCorrector().fit(sales).predict(sales)
    length = is_stockout.groupby(run).transform("sum")
    return pd.DataFrame({"is_stockout": is_stockout, "is_flagged": is_flagged, "length": length})


def iterate_recall_rows(seeds: list[int]) -> Iterator[list[str]]:
    for mean in RECALL_MEANS:
        days = pd.concat(flag_simulated_sales(mean, seed) for seed in seeds)
        stockouts = days[days.is_stockout]
        bins = pd.cut(stockouts.length, [*RECALL_LENGTHS.values(), np.inf], right=False)
        recall = stockouts.is_flagged.groupby(bins, observed=False).mean()
        precision = days.is_stockout[days.is_flagged].mean()
        yield [f"{mean:g}", *(f"{value:.0%}" for value in [*recall, precision])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    seeds = parser.parse_args().seeds
    title = f"Largest gain without stockouts: {' ('.join(ESTIMATORS)})"
    print_table(title, ["Unit of sales", *FREQUENCIES], iterate_gain_rows(seeds))
    header = ["Mean sales per day", *RECALL_LENGTHS, "Precision"]
    print_table("Recall by length of stockout", header, iterate_recall_rows(seeds))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
