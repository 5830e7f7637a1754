"""Time skstockout and its peers on simulated sales, as ratios within one run, and measure peak memory."""

import argparse
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
import peers
from plain_hmm import fit_plain_hmm
from report import measure_seconds, print_table
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from skstockout import HMMStockoutDetector, StockoutCorrector, StockoutImputer, to_long
from skstockout.datasets import START_DATE, make_sales

DAY_COUNT, HOUR_COUNT = 365, 90 * 24
# The series count, period count and frequency of M5, and of 100 million hourly cells.
LARGE_PANELS = {"Daily": (30_490, 1_941, "D"), "Hourly": (46_300, HOUR_COUNT, "h")}
SIMULATION_PARAMETERS = {"D": {"level": (0.2, 10), "stockout_rate": 0.08}, "h": {"level": (5, 60)}}
# A loop over series is timed on a sample, because its time per series does not depend on their number.
PLAIN_SAMPLE_SIZE, PEER_SAMPLE_SIZE = 200, 20
SIMULATION_BLOCK_SIZE = 1_000

type Rows = Iterator[list[str]]


def make_wide_table(series_count: int, period_count: int, freq: str = "D") -> pd.DataFrame:
    """Simulate in blocks, because a long table needs many times the memory of the wide one."""
    sales = np.empty((period_count, series_count))
    for start in range(0, series_count, SIMULATION_BLOCK_SIZE):
        block = sales[:, start : start + SIMULATION_BLOCK_SIZE]
        parameters = {"freq": freq, "random_state": start, **SIMULATION_PARAMETERS[freq]}
        values = make_sales(block.shape[1], period_count, **parameters).y.to_numpy()
        block[:] = np.random.default_rng(start).permutation(values.reshape(-1, period_count)).T
    dates = pd.date_range(START_DATE, periods=period_count, freq=freq, name="ds")
    return pd.DataFrame(sales, dates, [f"item_{index}" for index in range(series_count)], copy=False)


def run_corrector(sales: pd.DataFrame, n_jobs: int | None = None) -> pd.DataFrame:
    return StockoutCorrector(n_jobs=n_jobs).fit_transform(sales)


def run_pipeline(sales: pd.DataFrame, n_jobs: int | None = None) -> pd.DataFrame:
    pipeline = make_pipeline(HMMStockoutDetector(n_jobs=n_jobs), StockoutImputer(n_jobs=n_jobs))
    return pipeline.fit_transform(sales)


METHODS = {"`StockoutCorrector`": run_corrector, "Detector and imputer": run_pipeline}


def measure_seconds_per_series(function: Callable, wide: pd.DataFrame, sample_size: int) -> float:
    series = [y for y in wide.to_numpy().T[:sample_size] if np.nanstd(y) > 0]
    function(series[0])  # excludes the import from the measurement
    return measure_seconds(lambda: [function(y) for y in series]) / len(series)


def iterate_method_rows(wide: pd.DataFrame, seconds: dict[str, float], includes_peers: bool) -> Rows:
    masked = HMMStockoutDetector().fit_transform(wide)
    seconds = seconds | {
        "`HMMStockoutDetector`": measure_seconds(HMMStockoutDetector().fit_transform, wide),
        "`StockoutImputer`": measure_seconds(StockoutImputer().fit_transform, masked),
    }
    costs = {name: value / wide.shape[1] for name, value in seconds.items()}
    reference = measure_seconds_per_series(fit_plain_hmm, wide, PLAIN_SAMPLE_SIZE)
    costs["Plain HMM (detection only)"] = reference
    if includes_peers:
        weekdays = pd.get_dummies(wide.index.day_of_week, drop_first=True).to_numpy(float)
        smoother = partial(peers.run_kalman_smoother, regressors=weekdays)
        for name, function, table in [
            ("Kalman smoother (recovery only)", smoother, masked),
            ("`greybox.aid` (detection only)", peers.run_greybox_aid, wide),
        ]:
            costs[name] = measure_seconds_per_series(function, table, PEER_SAMPLE_SIZE)
    for name, cost in costs.items():
        yield [name, f"{cost * 1e3:.3g}", f"{reference / cost:.3g}"]


def iterate_scaling_rows(wide: pd.DataFrame, seconds: dict[str, float]) -> Rows:
    """Yield the time per value of other inputs, relative to that of ``wide``."""
    long, tenth = to_long(wide), wide.shape[1] // 10
    start_offsets = pd.to_timedelta(pd.factorize(long.unique_id)[0] * 7 % (9 * DAY_COUNT), unit="D")
    tables = {
        "A tenth of the series": wide.iloc[:, :tenth],
        "A tenth of the series, ten times the days": make_wide_table(tenth, 10 * DAY_COUNT),
        "A long table": long,
        "A long table whose series start over nine years": long.assign(ds=long.ds + start_offsets),
        "Hourly sales for 90 days": make_wide_table(wide.size // HOUR_COUNT, HOUR_COUNT, "h"),
    }
    for label, table in tables.items():
        relative_size = (len(table) if "y" in table else table.size) / wide.size
        ratios = (
            measure_seconds(run, table) / relative_size / seconds[name] for name, run in METHODS.items()
        )
        yield [label, *(f"{ratio:.2f}" for ratio in ratios)]
    measure_elapsed = partial(measure_seconds, clock=time.perf_counter)
    ratios = (measure_elapsed(run, wide, 2) / measure_elapsed(run, wide) for run in METHODS.values())
    yield ["`n_jobs=2` (elapsed time)", *(f"{ratio:.2f}" for ratio in ratios)]


def iterate_memory_rows(scale: float) -> Rows:
    for label, (series_count, period_count, freq) in LARGE_PANELS.items():
        wide = make_wide_table(round(scale * series_count), period_count, freq)
        tracemalloc.start()
        seconds = measure_seconds(run_corrector, wide, run_count=1)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        sizes = (f"{size:,}" for size in wide.shape[::-1])
        yield [label, *sizes, f"{seconds:.0f}", f"{peak_bytes / wide.to_numpy().nbytes:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=10_000, help="the series count, 10 or more")
    parser.add_argument("--peers", action="store_true", help="also time greybox and statsmodels")
    parser.add_argument(
        "--memory",
        type=float,
        nargs="?",
        const=1,
        metavar="SCALE",
        help="measure only the two large panels, with their series counts multiplied by SCALE (default 1)",
    )
    args = parser.parse_args()
    if args.memory is not None:
        header = ["Sales", "Series", "Periods", "Seconds", "Peak memory / input"]
        print_table("Large panels", header, iterate_memory_rows(args.memory))
        return

    wide = make_wide_table(args.series, DAY_COUNT)
    seconds = {name: measure_seconds(run, wide) for name, run in METHODS.items()}
    header = ["Method", "Milliseconds per series", "Speed-up over the plain HMM"]
    print_table(f"{args.series:,} series", header, iterate_method_rows(wide, seconds, args.peers))
    print_table("Relative time per value", ["Input", *METHODS], iterate_scaling_rows(wide, seconds))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
