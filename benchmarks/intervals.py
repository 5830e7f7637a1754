"""Measure how often the 90% intervals contain the true demand, and print a Markdown table."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from data import inject_stockouts, load_dataset, subsample_series
from report import print_table

from skstockout import StockoutCorrector, StockoutImputer
from skstockout.datasets import make_sales
from skstockout.reporting import summarize_lost_sales

SERIES_PER_STORE, REAL_SERIES_COUNT = 10, 300
# label: the arguments ``by`` and ``freq`` of the report
GROUPINGS = {
    "Series": ("unique_id", None),
    "Series and month": ("unique_id", "MS"),
    "Store": ("store", None),
    "Month": (None, "MS"),
    "Total": (None, None),
}


def make_weekly_sales(random_state: int) -> pd.DataFrame:
    """Sum daily sales into weeks. The record is the share of the days that were out of stock."""
    days = make_sales(400, 728, sell_out_rate=0, random_state=random_state)
    weeks = days.groupby(["unique_id", pd.Grouper(key="ds", freq="W")])
    return weeks.agg({"y": "sum", "demand": "sum", "promo": "max", "out_of_stock": "mean"}).reset_index()


def mask_real_sales(name: str, directory: str, random_state: int) -> pd.DataFrame:
    table = load_dataset(name, directory)[["unique_id", "ds", "y"]].dropna()
    table = subsample_series(table, REAL_SERIES_COUNT)
    masked, is_stockout = inject_stockouts(table, random_state)
    return masked.assign(demand=table.y, out_of_stock=is_stockout)


make_hourly_sales = partial(make_sales, 100, 56 * 24, freq="h")
SIMULATORS: dict[str, Callable[..., pd.DataFrame]] = {
    "Daily": partial(make_sales, 400),
    "Daily, no sell-outs": partial(make_sales, 400, sell_out_rate=0),
    "Daily, slow movers": partial(make_sales, 400, level=(0.1, 2)),
    "Weekly": make_weekly_sales,
    "Hourly": make_hourly_sales,
    "Hourly, two short deliveries": partial(make_hourly_sales, stock_cover=0.9, delivery_hours=[7, 14]),
}


def measure_coverage(table: pd.DataFrame, estimator: StockoutCorrector | StockoutImputer) -> list[float]:
    """Return the coverage of the filled periods and of each grouping, then the total's bounds."""
    codes, ids = pd.factorize(table.unique_id)
    table = table.assign(store=codes % (len(ids) // SERIES_PER_STORE), lost=table.demand - table.y)
    is_filled = estimator.fit_transform(table).y != table.y
    shares = [table.demand.between(*estimator.predict_interval(table))[is_filled].mean()]
    for by, freq in GROUPINGS.values():
        report = summarize_lost_sales(estimator, table, by=by, freq=freq)
        keys = [by] * bool(by) + [pd.Grouper(key="ds", freq=freq)] * bool(freq)
        if keys:
            report = report.join(table.groupby(keys).lost.sum(), on=[by] * bool(by) + ["ds"] * bool(freq))
        else:
            report["lost"] = table.lost.sum()
        shares.append(report.lost.between(report.lost_units_lower, report.lost_units_upper).mean())
    return shares + [
        report[name].item() / table.lost.sum()
        for name in ("lost_units_lower", "lost_units", "lost_units_upper")
    ]


def format_row(name: str, has_record: bool, results: list[list[float]]) -> list[str]:
    *shares, lower, estimate, upper = np.mean(results, axis=0)
    total = f"{estimate:.2f} ({lower:.2f} to {upper:.2f})"
    return [name, "yes" if has_record else "no", *(f"{share:.0%}" for share in shares), total]


def iterate_rows(seeds: list[int], directory: str | None, names: list[str]) -> Iterator[list[str]]:
    for name, make_table in SIMULATORS.items():
        for has_record in False, True:
            columns = {"out_of_stock": "stockout"} if has_record else {}
            tables = (make_table(random_state=seed).rename(columns=columns) for seed in seeds)
            estimator = StockoutCorrector(covariates=["promo"])
            yield format_row(name, has_record, [measure_coverage(table, estimator) for table in tables])
    # Real sales have stockouts of their own, whose loss is unknown. An imputer leaves those out.
    for name in names:
        tables = (
            mask_real_sales(name, directory, seed).rename(columns={"out_of_stock": "stockout"})
            for seed in seeds
        )
        yield format_row(f"`{name}`", True, [measure_coverage(table, StockoutImputer()) for table in tables])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11, 12, 13, 14])
    parser.add_argument("--data", help="the directory of the parquet files")
    parser.add_argument("--datasets", nargs="+", default=[], help="the real sales to add")
    args = parser.parse_args()
    header = ["Sales", "Record", "Period", *GROUPINGS, "Estimate over true total"]
    print_table("Coverage", header, iterate_rows(args.seeds, args.data, args.datasets))


if __name__ == "__main__":
    main()
