"""Score detection, recovery and forecasts on real hourly sales, and print Markdown tables."""

import argparse
import time
from collections.abc import Callable, Iterator

import data
import hourly_tasks
import numpy as np
import pandas as pd
from hourly_tasks import HORIZON, PARAMETERS, SCORED_HOURS, HourlyPanel
from numpy.typing import NDArray
from report import print_table
from sklearn.metrics import average_precision_score, f1_score
from sklearn.pipeline import Pipeline, make_pipeline
from threadpoolctl import threadpool_limits

from skstockout import HMMStockoutDetector, StockoutCorrector, StockoutImputer

LABELLED_STORE_INTERVAL = 10
# TimesNet is slow on a CPU, so it is compared on the sample of whole stores that reaches this size.
TIMESNET_SERIES_COUNT = 50

type Rows = Iterator[list[str]]


def make_two_step_pipeline(**parameters: object) -> Pipeline:
    return make_pipeline(HMMStockoutDetector(**parameters), StockoutImputer(**parameters))


ESTIMATORS = {"`StockoutCorrector`": StockoutCorrector, "Detector and imputer": make_two_step_pipeline}


def estimate_demand(make_estimator: Callable, panel: HourlyPanel, table: pd.DataFrame) -> NDArray:
    return panel.reshape(make_estimator(**PARAMETERS).fit_transform(table).y)


def score_detection(panel: HourlyPanel, estimator: object, table: pd.DataFrame, series: NDArray) -> list[str]:
    added = (panel.reshape(estimator.fit_transform(table).y) - panel.sales)[series][SCORED_HOURS].sum(axis=2)
    detector = estimator[0] if isinstance(estimator, Pipeline) else estimator
    is_zero = (panel.sales == 0)[series][SCORED_HOURS]
    expected = panel.is_stockout[series][SCORED_HOURS][is_zero]
    probability = panel.reshape(detector.predict_proba(table))[series][SCORED_HOURS][is_zero]
    return [
        f"{f1_score(expected, probability > 0.5):.3f}",
        f"{average_precision_score(expected, probability):.3f}",
        f"{added.sum() / panel.reference_lost_demand[series].sum():.0%}",
    ]


def iterate_detection_rows(panel: HourlyPanel) -> Rows:
    table, all_series = panel.make_table(panel.sales), np.ones(panel.series_count, bool)
    for name, make_estimator in ESTIMATORS.items():
        yield [name, *score_detection(panel, make_estimator(**PARAMETERS), table, all_series)]
    is_labelled = panel.reshape(panel.table.store % LABELLED_STORE_INTERVAL == 0)
    table = panel.make_table(panel.sales, audit=np.where(is_labelled, panel.is_stockout, np.nan))
    corrector = StockoutCorrector(label_col="audit", **PARAMETERS)
    scores = score_detection(panel, corrector, table, ~is_labelled[:, 0, 0])
    yield ["`StockoutCorrector`, with labels for one store in ten", *scores]


def iterate_known_demand_rows(panel: HourlyPanel) -> Rows:
    demand, days = panel.stocked_day_sales, panel.is_stocked_day
    is_sold_out = hourly_tasks.sample_sell_outs(panel)
    sales = np.where(is_sold_out, 0, demand)

    def score_recovery(make_estimator: Callable, **columns: NDArray) -> str:
        estimate = estimate_demand(make_estimator, panel, panel.make_table(sales, **columns))
        return f"{(estimate - sales)[days].sum() / (demand - sales)[days].sum():.0%}"

    for name, make_estimator in ESTIMATORS.items():
        added = (estimate_demand(make_estimator, panel, panel.make_table(demand)) - demand)[SCORED_HOURS]
        yield [name, f"{added[days].sum() / demand[days].sum():.1%}", score_recovery(make_estimator)]
    yield ["`StockoutImputer`, with the record", "", score_recovery(StockoutImputer, stockout=is_sold_out)]


def iterate_forecast_rows(panel: HourlyPanel) -> Rows:
    training = panel.table[panel.table.ds <= panel.table.ds.max() - pd.Timedelta(HORIZON, "D")]
    for name, table in [
        ("Raw sales", None),
        ("`StockoutCorrector`, sales only", training.drop(columns="stockout")),
        ("`StockoutCorrector`, with the record", training),
    ]:
        hourly = (
            panel.reshape(training.y) if table is None else estimate_demand(StockoutCorrector, panel, table)
        )
        bias, wape = hourly_tasks.compute_forecast_scores(panel, hourly.sum(axis=2))
        yield [name, f"{bias:+z.1%}", f"{wape:.3f}"]


def recover_with_imputer(panel: HourlyPanel, is_masked: NDArray) -> NDArray:
    sales = np.where(is_masked, 0, panel.sales)
    return estimate_demand(
        StockoutImputer, panel, panel.make_table(sales, stockout=panel.is_stockout | is_masked)
    )


def score_protocol(name: str, recover: Callable, panel: HourlyPanel) -> list[str]:
    is_masked, start = hourly_tasks.sample_protocol_mask(panel), time.process_time()
    demand = recover(panel, is_masked)
    seconds = time.process_time() - start
    wape, bias = hourly_tasks.compute_protocol_scores(panel, is_masked, demand)
    return [name, f"{panel.series_count:,}", f"{wape:.3f}", f"{bias:+z.1%}", f"{seconds:.3g}"]


def iterate_protocol_rows(panel: HourlyPanel, uses_peers: bool = False) -> Rows:
    sample = HourlyPanel(data.subsample_series(panel.table, TIMESNET_SERIES_COUNT))
    if uses_peers:
        import timesnet

        yield score_protocol("TimesNet, sample", timesnet.recover_demand, sample)
    else:
        yield score_protocol("`StockoutImputer`, all stores", recover_with_imputer, panel)
        yield score_protocol("`StockoutImputer`, sample", recover_with_imputer, sample)


# name: the header and the function that yields the rows
TABLES = {
    "detection": (["Method", "F1", "Average precision", "Lost demand recovered"], iterate_detection_rows),
    "known-demand": (
        ["Method", "Added without stockouts", "Recovered after sell-outs"],
        iterate_known_demand_rows,
    ),
    "forecast": (["Trained on", "Bias", "WAPE"], iterate_forecast_rows),
    "protocol": (["Method", "Series", "WAPE", "Bias", "CPU seconds"], iterate_protocol_rows),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", metavar="DIRECTORY", required=True, help="contains fresh_hourly.parquet")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--series", type=int, help="sample whole stores until they have this many series")
    parser.add_argument("--peers", action="store_true", help="print TimesNet's row in place of skstockout's")
    args = parser.parse_args()
    panel = HourlyPanel(data.subsample_series(data.load_dataset("fresh_hourly", args.data), args.series))
    if args.peers:
        print_table("protocol", TABLES["protocol"][0], iterate_protocol_rows(panel, uses_peers=True))
        return
    for name in args.tables:
        header, iterate_rows = TABLES[name]
        print_table(name, header, iterate_rows(panel))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
