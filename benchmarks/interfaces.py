"""Time every public call on each type of table, relative to one reference call in the same run."""

import argparse
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from matplotlib.figure import Figure
from report import measure_seconds, print_table
from sklearn.base import BaseEstimator
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_limits

from skstockout import (
    HMMStockoutDetector,
    StockoutCorrector,
    StockoutImputer,
    complete_calendar,
    excess_zeros,
    load_model,
    save_model,
    to_long,
)
from skstockout.datasets import make_sales
from skstockout.forecasting import LagForecaster
from skstockout.model_selection import PanelTimeSeriesSplit
from skstockout.plotting import plot_heatmap, plot_histogram, plot_series
from skstockout.reporting import list_ongoing_stockouts, summarize_lost_sales

TABLE_TYPES = ("Array", "pandas wide", "polars wide", "pandas long", "polars long")
COLUMN_PARAMETERS = {
    "two covariates": {"covariates": ["promo", "price"]},
    "stores and products": {"store_col": "store", "group_cols": ["product"]},
}
METHODS = (
    "transform",
    "predict",
    "predict_proba",
    "explain",
    "events",
    "predict_interval",
    "sample",
    "score",
)
STORE_COUNT = 10
# A shorter call is repeated, because garbage collection can dominate a single run.
REPEAT_THRESHOLD_SECONDS = 0.03

# A call is None for a type of table that it does not accept.
type Calls = dict[str, Callable | None]


def make_long_table(series_count: int, period_count: int, **options: Any) -> pd.DataFrame:
    sales = make_sales(series_count, period_count, **options).drop(columns=["demand", "out_of_stock"])
    product, store = np.divmod(sales.index // period_count, STORE_COUNT)
    return sales.assign(price=np.where(sales.promo, 2.4, 3.0), store=store, product=product)


def make_ragged_table(series_count: int, day_count: int) -> pd.DataFrame:
    """Keep one interval of each series, whose mean length is a tenth of the calendar."""
    sales, rng = make_long_table(series_count, day_count), np.random.default_rng(0)
    length = np.minimum(rng.geometric(10 / day_count, series_count) + 2, day_count)
    start = rng.integers(0, day_count - length + 1)
    series, day = np.divmod(sales.index, day_count)
    return sales[(day >= start[series]) & (day < (start + length)[series])].reset_index(drop=True)


INPUTS = {
    "small": partial(make_long_table, 3, 60, level=(2, 20)),
    "large": partial(make_long_table, 1_000, 365),
    "sparse": partial(make_long_table, 1_000, 365, level=(0.005, 0.1)),
    "ragged": partial(make_ragged_table, 1_000, 365),
    "hourly": partial(make_long_table, 250, 60 * 24, freq="h", level=(5, 60)),
}


@dataclass(frozen=True)
class Input:
    """Sales in one of TABLE_TYPES."""

    table_type: str
    long_table: pd.DataFrame

    @property
    def is_long(self) -> bool:
        return self.table_type.endswith("long")

    @cached_property
    def table(self) -> Any:
        return self.convert_table(self.long_table)

    @cached_property
    def stock_record(self) -> np.ndarray:
        return HMMStockoutDetector().fit(self.table).predict(self.table)

    @cached_property
    def freq(self) -> str:
        return "h" if self.long_table.ds.dt.hour.any() else "D"

    def convert_table(self, table: pd.DataFrame) -> Any:
        if not self.is_long:
            table = table.pivot(index="ds", columns="unique_id", values="y").asfreq(self.freq)
            table = table.reindex(columns=self.long_table.unique_id.unique())
        if self.table_type.startswith("polars"):
            return pl.from_pandas(table if self.is_long else table.reset_index())
        return table.to_numpy() if self.table_type == "Array" else table

    def split_last_day(self) -> tuple[Any, Any]:
        is_last_day = self.long_table.ds >= self.long_table.ds.max().normalize()
        history, last_day = self.long_table[~is_last_day], self.long_table[is_last_day]
        return self.convert_table(history), self.convert_table(last_day)


def make_estimator_calls(fitted: BaseEstimator, table: Any, source: Input) -> Calls:
    estimator_class, (history, last_day) = type(fitted), source.split_last_day()
    calls: Calls = {"`fit_transform`": partial(estimator_class().fit_transform, table)}
    for name, parameters in COLUMN_PARAMETERS.items():
        call = partial(estimator_class(**parameters).fit_transform, table)
        calls[f"`fit_transform` with {name}"] = call if source.is_long else None
    calls["`fit_transform` with a stock record"] = partial(
        estimator_class().fit_transform, source.table, stockout=source.stock_record
    )
    variants = [("direction", "past")]
    if estimator_class is HMMStockoutDetector:
        variants.append(("decoder", "viterbi"))
    if estimator_class is StockoutImputer:
        strategies = "mean", "median", "window_mean", "weighted_mean", "exponential"
        variants += [("strategy", strategy) for strategy in strategies]
    for name, value in variants:
        estimator = estimator_class(**{name: value})
        calls[f'`fit_transform` with `{name}="{value}"`'] = partial(estimator.fit_transform, table)
    calls["`fit`"] = partial(estimator_class().fit, table)
    fitted_on_history = estimator_class().fit(history)
    calls["`partial_fit` of one day"] = lambda: copy(fitted_on_history).partial_fit(last_day)
    calls |= {f"`{name}`": partial(getattr(fitted, name), table) for name in METHODS if hasattr(fitted, name)}
    return calls


def draw_plot(plot: Callable, *args: Any) -> None:
    plot(*args, ax=Figure().subplots())


def make_function_calls(fitted: StockoutCorrector, table: Any, source: Input, model_path: Path) -> Calls:
    is_dated, series = source.table_type != "Array", source.long_table.unique_id.iloc[-1]
    series = series if is_dated else source.long_table.unique_id.nunique() - 1
    export = source.long_table.loc[source.long_table.y > 0, ["unique_id", "ds", "y"]]
    offsets = np.random.default_rng(0).random(len(export)) * pd.Timedelta(1, source.freq)
    receipts = export.assign(ds=export.ds + pd.to_timedelta(offsets).floor("s"))
    save_model(fitted, model_path)
    calls: Calls = {
        "`save_model`": partial(save_model, fitted, model_path),
        "`load_model`": partial(load_model, model_path),
        "`summarize_lost_sales`": partial(summarize_lost_sales, fitted, table),
        "`list_ongoing_stockouts`": partial(list_ongoing_stockouts, fitted, table),
        "`plot_series`": partial(draw_plot, plot_series, fitted, table, series),
        "`plot_heatmap`": partial(draw_plot, plot_heatmap, fitted, table),
        "`plot_histogram`": partial(draw_plot, plot_histogram, table, series),
        "`excess_zeros`": partial(excess_zeros, table),
        "`to_long`": None if source.is_long else partial(to_long, table),
        "`PanelTimeSeriesSplit.split`": lambda: list(PanelTimeSeriesSplit().split(table)),
        "`LagForecaster(Ridge()).fit`": partial(LagForecaster(Ridge()).fit, table),
    }
    for name, rows, freq in [("of a till export", export, None), ("of receipts", receipts, source.freq)]:
        calls[f"`complete_calendar` {name}"] = (
            partial(complete_calendar, source.convert_table(rows), freq=freq, duplicates="sum")
            if source.is_long
            else None
        )
    calls["`complete_calendar` to weeks"] = (
        partial(complete_calendar, table, freq="W-MON", duplicates="sum") if is_dated else None
    )
    return calls


def make_calls(source: Input, estimator_class: type, model_path: Path) -> Calls:
    table = source.table
    if estimator_class is StockoutImputer:
        table = HMMStockoutDetector().fit_transform(table)
    fitted = estimator_class().fit(table)
    calls = make_estimator_calls(fitted, table, source)
    if estimator_class is StockoutCorrector:
        calls |= make_function_calls(fitted, table, source, model_path)
    return calls


def measure_call(call: Callable) -> float:
    seconds = measure_seconds(call, run_count=1)
    return min(seconds, measure_seconds(call)) if seconds < REPEAT_THRESHOLD_SECONDS else seconds


def iterate_rows(columns: list[Calls], reference_seconds: float) -> Iterator[list[str]]:
    for name in columns[0]:
        calls = (column[name] for column in columns)
        yield [name, *(f"{measure_call(call) / reference_seconds:.2f}" if call else "" for call in calls)]


def main() -> None:
    estimator_classes = {
        "corrector": StockoutCorrector,
        "detector": HMMStockoutDetector,
        "imputer": StockoutImputer,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=["small", "large"])
    parser.add_argument("--estimators", nargs="+", choices=estimator_classes, default=list(estimator_classes))
    args = parser.parse_args()

    for input_name in args.inputs:
        table = INPUTS[input_name]()
        sources = {table_type: Input(table_type, table) for table_type in TABLE_TYPES}
        reference = partial(StockoutCorrector().fit_transform, sources["pandas wide"].table)
        reference_seconds = measure_seconds(reference, run_count=3)
        print(
            f"\n## {input_name}: {table.unique_id.nunique():,} series, {len(table):,} rows\n\n"
            f"StockoutCorrector.fit_transform of a wide pandas table takes {1e3 * reference_seconds:.0f} ms."
        )
        for name in args.estimators:
            with TemporaryDirectory() as directory:
                columns = [
                    make_calls(source, estimator_classes[name], Path(directory, table_type))
                    for table_type, source in sources.items()
                ]
                title = f"{estimator_classes[name].__name__}, {input_name} input"
                print_table(title, ["Call", *TABLE_TYPES], iterate_rows(columns, reference_seconds))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
