"""Score detection and recovery on real daily, weekly and monthly sales, and print Markdown tables."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial

import data
import numpy as np
import pandas as pd
import peers
import tasks
from numpy.typing import NDArray
from plain_hmm import fit_plain_hmm
from report import print_rows, print_table
from tasks import Task
from threadpoolctl import threadpool_limits

from skstockout import StockoutCorrector, StockoutImputer

# The peers are slow, so the comparison uses a sample of each data set and one seed.
SAMPLE_SERIES_COUNT, SAMPLE_SEED = 200, 0
# The model's constants were selected on seeds 0 to 4.
HELD_OUT_SEEDS = [5, 6, 7]
ZERO_RUN_ALPHAS = (0.05, 0.005, 0.001)


def detect_stockouts(task: Task) -> tuple[NDArray, NDArray]:
    corrector = StockoutCorrector(**task.parameters).fit(task.table)
    return corrector.predict(task.table), corrector.predict_proba(task.table)


def detect_with_peer(detect_series: Callable, task: Task) -> tuple[NDArray, NDArray]:
    probability = peers.detect_per_series(detect_series, task)
    return probability > 0.5, probability


def detect_with_best_zero_run_rule(task: Task) -> tuple[NDArray, NDArray]:
    score = peers.detect_per_series(peers.apply_zero_run_rule, task)
    results = [(score > 1 - alpha, score) for alpha in ZERO_RUN_ALPHAS]
    return max(results, key=partial(tasks.compute_detection_scores, task))


def recover_demand(estimator_class: type, task: Task) -> NDArray:
    return estimator_class(**task.parameters).fit_transform(task.table).y


# HMMStockoutDetector has no row, because its probabilities equal the corrector's.
DETECTORS = {"`StockoutCorrector`": detect_stockouts}
PEER_DETECTORS = {
    "`greybox.aid`": partial(detect_with_peer, peers.run_greybox_aid),
    "Plain HMM": partial(detect_with_peer, fit_plain_hmm),
    "Zero-run rule": detect_with_best_zero_run_rule,
    "Every zero": partial(detect_with_peer, peers.flag_every_zero),
}
IMPUTERS = {
    "`StockoutCorrector`": partial(recover_demand, StockoutCorrector),
    "`StockoutImputer`": partial(recover_demand, StockoutImputer),
}
PEER_IMPUTERS = {"Kalman smoother": peers.recover_with_kalman, "LightGBM": peers.recover_with_lightgbm}
KINDS = ("detection", "recovery", "sell-outs")


def make_tasks(kind: str, panels: dict[str, pd.DataFrame], seeds: list[int]) -> dict[str, list[Task]]:
    """Return the tasks of each table column, one for each seed."""
    columns: dict[str, list[Task]] = {}
    for name, panel in panels.items():
        is_deterministic = kind == "detection" and "stockout" in panel
        for seed in seeds[:1] if is_deterministic else seeds:
            for label, task in tasks.iterate_tasks(kind, name, panel, seed):
                columns.setdefault(label, []).append(task)
    return columns


def iterate_rows(
    kind: str, methods: dict[str, Callable], columns: dict[str, list[Task]]
) -> Iterator[list[str]]:
    if kind == "detection":
        compute_scores, template = tasks.compute_detection_scores, "{:.3f} ({:.3f})"
    else:
        compute_scores, template = tasks.compute_recovery_scores, "{:.3f} ({:+z.1%})"
    for name, method in methods.items():
        scores = ([compute_scores(task, method(task)) for task in column] for column in columns.values())
        yield [name, *(template.format(*np.mean(column, axis=0)) for column in scores)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", metavar="DIRECTORY", help="parquet files that replace the packaged sets")
    parser.add_argument("--sets", nargs="+", help="the names of the data sets; all by default")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--peers", action="store_true", help="print the peers' rows in place of skstockout's")
    args = parser.parse_args()
    available = [name for name in data.list_datasets(args.data) if not name.endswith("_hourly")]
    if not available or not set(args.sets or []) <= set(available):
        parser.error(f"--data {args.data} provides the data sets {available}, but --sets is {args.sets}.")

    panels = {
        name: data.subsample_series(data.load_dataset(name, args.data), None)
        for name in args.sets or available
    }
    samples = {name: data.subsample_series(panel, SAMPLE_SERIES_COUNT) for name, panel in panels.items()}
    for kind in args.kinds:
        methods, peer_methods = (
            (DETECTORS, PEER_DETECTORS) if kind == "detection" else (IMPUTERS, PEER_IMPUTERS)
        )
        if not (columns := make_tasks(kind, samples, [SAMPLE_SEED])):
            continue
        print_table(
            kind, ["Method", *columns], iterate_rows(kind, peer_methods if args.peers else methods, columns)
        )
        if not args.peers:
            methods = {"`StockoutCorrector`, all series": methods["`StockoutCorrector`"]}
            print_rows(iterate_rows(kind, methods, make_tasks(kind, panels, HELD_OUT_SEEDS)))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
