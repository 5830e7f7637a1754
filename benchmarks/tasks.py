"""Detection and recovery tasks on real sales: each has an input table and the expected result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from data import inject_stockouts, is_launched, sample_stockouts
from numpy.typing import ArrayLike, NDArray
from pandas.api.typing import SeriesGroupBy
from sklearn.metrics import average_precision_score, f1_score

SHARE_AFTER_15H = 0.40  # of an in-stock day's sales in fresh
COVARIATES = {
    "bakery": ["promo", "holiday"],
    "fresh": ["discount", "promo"],
    "juice": ["price", "promo", "feature"],
    "m5": ["price"],
}
# The median length of a masked run, in periods. It is 5 for the other data sets.
MASK_LENGTHS = {"carparts": 1, "fresh": 2, "juice": 2, "vn2": 2}
# The unrecorded stockouts of m5 would count as false positives, juice has no zeros, and carparts' series are
# too short for runs of five periods.
NO_DETECTION_DATASETS = ("carparts", "juice", "m5")
CENSORED_DATASETS = ("bakery", "m5")


@dataclass
class Task:
    table: pd.DataFrame  # long, sorted by series and date
    expected: NDArray  # per row: the stockout flag (detection) or the demand (recovery)
    is_scored: NDArray
    covariates: list[str] = field(default_factory=list)

    @property
    def parameters(self) -> dict:
        groups = {"store_col": "store", "group_cols": ["product"]} if "store" in self.table else {}
        return {"covariates": self.covariates or None, **groups}


def select_inputs(panel: pd.DataFrame, covariates: Sequence[str] = (), **columns: ArrayLike) -> pd.DataFrame:
    return panel.filter(["unique_id", "ds", "y", "store", "product", *covariates]).assign(**columns)


def group_by_store_day(panel: pd.DataFrame) -> SeriesGroupBy:
    return panel.groupby(["ds", *panel.filter(["store"])]).y


def get_zero_run_length(panel: pd.DataFrame) -> NDArray:
    is_zero = panel.y == 0
    run = ((is_zero != is_zero.shift()) | (panel.unique_id != panel.unique_id.shift())).cumsum()
    return (is_zero * is_zero.groupby(run).transform("size")).to_numpy()


def is_detectable(table: pd.DataFrame) -> NDArray:
    """Select the zeros after the first sale, except runs of over half a year and over 12 periods."""
    step = table.ds.drop_duplicates().sort_values().diff().median()
    length = get_zero_run_length(table)
    return is_launched(table) & (length > 0) & (length <= max(12, pd.Timedelta("182D") // step))


def get_recorded_stockouts(panel: pd.DataFrame) -> NDArray:
    """Return the panel's stock record or, if it has none, the runs of 14 or more zeros.

    Recovery tasks set these rows to zero. Real sell-outs occur on high-demand days, so a model that learned
    from them would correctly estimate more than the in-stock days on which it is scored.
    """
    for name in ("stockout_share", "stockout"):
        if name in panel:
            return panel[name].to_numpy() > 0
    return get_zero_run_length(panel) >= 14


def make_labelled_task(panel: pd.DataFrame) -> Task:
    """Detect the stockouts that the publisher recorded, from sales alone."""
    return Task(select_inputs(panel), panel.stockout.to_numpy(bool), is_detectable(panel))


def make_injected_task(panel: pd.DataFrame, seed: int) -> Task:
    """Detect simulated stockouts in real sales. A flag on a closed day is a false positive."""
    table, is_stockout = inject_stockouts(select_inputs(panel), seed)
    is_open = group_by_store_day(panel).transform("sum").to_numpy() > 0
    return Task(table, is_stockout, is_detectable(table) & (is_open | ~is_stockout))


def make_holdout_task(panel: pd.DataFrame, seed: int, mask_length: float, covariates: list[str]) -> Task:
    """Recover in-stock sales that were set to zero and flagged."""
    is_recorded = get_recorded_stockouts(panel)
    is_masked = sample_stockouts(panel, seed, mask_length) & ~is_recorded
    is_stockout = is_masked | is_recorded
    table = select_inputs(panel, covariates, y=panel.y.mask(is_stockout, 0), stockout=is_stockout)
    return Task(table, panel.y.to_numpy(), is_masked, covariates)


def make_censored_task(panel: pd.DataFrame, seed: int, covariates: list[str]) -> Task:
    """Recover demand that exceeded a stock of about 15% over the weekday's mean of the last four weeks."""
    weekday = panel.y.groupby([panel.unique_id, panel.ds.dt.day_of_week])
    margin = np.random.default_rng(seed).uniform(1.0, 1.3, len(panel))
    stock = np.ceil(margin * weekday.transform(lambda y: y.shift().rolling(4).mean())) + 1
    is_censored = (panel.y >= stock).to_numpy()
    is_stockout = is_censored | get_recorded_stockouts(panel)
    table = select_inputs(panel, covariates, y=panel.y.mask(is_censored, stock), stockout=is_stockout)
    return Task(table, panel.y.to_numpy(), is_censored, covariates)


def make_part_day_task(panel: pd.DataFrame, seed: int, covariates: list[str]) -> Task:
    """Recover a day's sales from those before 15:00, given the share of the day that was out of stock."""
    is_recorded = get_recorded_stockouts(panel)
    is_masked = sample_stockouts(panel, seed, typical_length=1) & ~is_recorded
    sales = panel.y.mask(is_masked, panel.y_before_15h).mask(is_recorded, 0)
    table = select_inputs(
        panel, covariates, y=sales, stockout=np.where(is_masked, SHARE_AFTER_15H, is_recorded)
    )
    return Task(table, panel.y.to_numpy(), is_masked, covariates)


def iterate_tasks(kind: str, name: str, panel: pd.DataFrame, seed: int) -> Iterator[tuple[str, Task]]:
    """Yield the label and task of each task of one kind that applies to the data set."""
    covariates = COVARIATES.get(name, [])
    if kind == "detection" and name not in NO_DETECTION_DATASETS:
        yield name, make_labelled_task(panel) if "stockout" in panel else make_injected_task(panel, seed)
    if kind == "recovery":
        # Long runs of zeros are normal for spare parts, so they must not substitute for a record.
        panel = panel.assign(stockout=False) if name == "carparts" else panel
        yield name, make_holdout_task(panel, seed, MASK_LENGTHS.get(name, 5), covariates)
    if kind == "sell-outs" and name in CENSORED_DATASETS:
        yield f"{name}, capped", make_censored_task(panel, seed, covariates)
    if kind == "sell-outs" and "y_before_15h" in panel:
        yield f"{name}, part-day", make_part_day_task(panel, seed, covariates)


def get_in_stock_sales(table: pd.DataFrame) -> pd.Series:
    return table.y.where((table.stockout == 0) & is_launched(table))


def compute_window_mean(task: Task) -> NDArray:
    """Return the baseline: the mean of the in-stock sales within 7 rows, or the sales if they are higher."""
    table = task.table
    in_stock = get_in_stock_sales(table).groupby(table.unique_id)
    local_mean = in_stock.transform(lambda y: y.rolling(15, center=True, min_periods=1).mean())
    return np.fmax(table.y, local_mean.fillna(in_stock.transform("mean"))).to_numpy()


def compute_detection_scores(task: Task, result: tuple[ArrayLike, ArrayLike]) -> tuple[float, float]:
    """Return the F1 of the flags and the average precision of the probabilities."""
    flags, probability = (np.ravel(values)[task.is_scored] for values in result)
    expected = task.expected[task.is_scored]
    return f1_score(expected, flags), average_precision_score(expected, probability)


def compute_recovery_scores(task: Task, demand: ArrayLike) -> tuple[float, float]:
    """Return the standardised RMSE relative to the baseline's, and the bias of the recovered total."""
    demand, is_listed = np.asarray(demand, float), is_launched(task.table)
    std = pd.Series(task.expected).where(is_listed).groupby(task.table.unique_id).transform("std").to_numpy()
    rows = task.is_scored & is_listed & (std > 0)

    def compute_rmse(estimate: NDArray) -> float:
        return np.sqrt(np.mean(((estimate - task.expected)[rows] / std[rows]) ** 2))

    error = compute_rmse(demand) / compute_rmse(compute_window_mean(task))
    return error, demand[rows].sum() / task.expected[rows].sum() - 1
