"""Other detection and recovery methods. Each imports its package when it is called."""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from data import is_launched, sample_stockouts
from numpy.typing import NDArray
from scipy import stats
from tasks import Task, get_in_stock_sales, get_zero_run_length, group_by_store_day

# LightGBM trains on runs that are masked in its features, as the scored runs are. Each round masks 6%.
TRAINING_ROUNDS = 25
HALF_LIVES = (1, 4, 16, 64)


def detect_per_series(detect: Callable[[NDArray], NDArray], task: Task) -> NDArray:
    """Run a detector of one series on each, from its first sale and without the store's closures."""
    table, days = task.table, group_by_store_day(task.table)
    # In a store of one series, every zero would be classified as a closure.
    is_closed = (days.transform("sum") == 0) & (days.transform("size") > 1)
    open_rows = table[is_launched(table) & ~is_closed]
    # These models require counts, so the unit of fractional sales is the median series' smallest sale.
    unit = min(1, open_rows.y.where(open_rows.y > 0).groupby(open_rows.unique_id).min().median())
    counts = np.maximum(np.rint(open_rows.y / unit), open_rows.y > 0)
    result = counts.groupby(open_rows.unique_id).transform(lambda y: detect(y.to_numpy()))
    return result.reindex(table.index, fill_value=0).to_numpy(float)


def flag_every_zero(y: NDArray) -> NDArray:
    return (y == 0).astype(float)


def apply_zero_run_rule(y: NDArray) -> NDArray:
    """Return one minus the share of zeros to the power of the run's length."""
    return 1 - np.mean(y == 0) ** get_zero_run_length(pd.DataFrame({"unique_id": 0, "y": y}))


def run_greybox_aid(y: NDArray) -> NDArray:
    import greybox

    flags = np.zeros(len(y))
    if y.all():
        return flags
    with warnings.catch_warnings(action="ignore"):
        result = greybox.aid(y).stockouts
    for start, end in zip(result["start"], result["end"], strict=True):
        flags[start - 1 : end] = 1
    return flags


def run_kalman_smoother(y: NDArray, regressors: NDArray) -> tuple[NDArray, NDArray]:
    """Return the mean and standard deviation of each period under a local level with regressors."""
    from statsmodels.tsa.statespace.structural import UnobservedComponents

    observed = regressors[np.isfinite(y)]
    is_varying, scale = np.ptp(observed, axis=0) > 1e-9, np.nanstd(y)
    exog = (regressors - observed.mean(axis=0))[:, is_varying] / observed.std(axis=0)[is_varying]
    # With the effects among the states, the optimiser estimates only the two variances.
    model = UnobservedComponents(y / scale, "llevel", exog=exog if exog.size else None, mle_regression=False)
    with warnings.catch_warnings(action="ignore"):
        result = model.fit([0.5, 0.01], disp=False, cov_type="none").smoother_results
    variance = np.diagonal(result.smoothed_forecasts_error_cov).ravel()
    return scale * result.smoothed_forecasts[0], scale * np.sqrt(variance.clip(0))


def recover_with_kalman(task: Task) -> NDArray:
    """Recover demand series by series, with a local level, the weekday and the covariates."""
    table = task.table
    in_stock = _pivot_wide(table, get_in_stock_sales(table))
    weekdays = pd.get_dummies(in_stock.index.day_of_week, drop_first=True).to_numpy(float)
    covariates = [_pivot_wide(table, table[name]).ffill().bfill().fillna(0) for name in task.covariates]
    mean, std = in_stock.fillna(in_stock.mean()), in_stock.fillna(0) * 0
    for name, y in in_stock.items():
        regressors = np.column_stack([weekdays, *(covariate[name] for covariate in covariates)])
        if y.count() > 2 * regressors.shape[1] + 2 and y.std() > 0:
            mean[name], std[name] = run_kalman_smoother(y.to_numpy(), regressors)
    cells = _get_cell_indices(table, in_stock)
    return _compute_demand(table, mean.to_numpy()[cells], std.to_numpy()[cells])


def recover_with_lightgbm(task: Task) -> NDArray:
    """Recover demand with one model on neighbouring sales, related series and the covariates."""
    from lightgbm import LGBMRegressor

    table, ids = task.table, task.table.unique_id
    scale = get_in_stock_sales(table).groupby(ids).transform("mean").where(lambda mean: mean > 0, 1)
    target, out = get_in_stock_sales(table) / scale, table.stockout > 0
    typical_length = out.groupby((~out).cumsum()).sum().loc[lambda length: length > 0].median()
    features, rows = [], []
    for seed in range(TRAINING_ROUNDS):
        # The offset avoids the tasks' seeds, which would sample the runs that are already masked.
        is_masked = sample_stockouts(table, 1_000_000 + seed, typical_length) & target.notna()
        features.append(_make_features(task, target.mask(is_masked), scale)[is_masked])
        rows.append(table.index[is_masked])
    X, train = np.vstack(features), np.concatenate(rows)
    model = LGBMRegressor(n_estimators=400, learning_rate=0.03, colsample_bytree=0.6)
    model.set_params(n_jobs=1, verbose=-1, random_state=0).fit(X, target[train])
    squared_errors = (target[train] - model.booster_.predict(X)) ** 2
    std = scale * np.sqrt(
        ids.map(squared_errors.groupby(ids[train].to_numpy()).mean()).fillna(squared_errors.mean())
    )
    mean = table.y.to_numpy(copy=True)
    mean[out] = scale[out] * model.booster_.predict(_make_features(task, target, scale)[out])
    return _compute_demand(table, mean, std.to_numpy())


def _make_features(task: Task, observed: pd.Series, scale: pd.Series) -> NDArray:
    """Return each row's features. They leak the target unless the row is NaN in ``observed``."""
    table, wide = task.table, _pivot_wide(task.table, observed)
    weekday, cells = wide.index.day_of_week, _get_cell_indices(table, wide)
    level = _compute_local_mean(wide, 8)
    grids = [
        wide.ffill(),
        wide.bfill(),
        level,
        *(_compute_local_mean(wide, half_life) for half_life in HALF_LIVES),
    ]
    grids += [
        pd.concat(_compute_local_mean(days, half_life) for _, days in wide.groupby(weekday)).sort_index()
        for half_life in (2, 8)
    ]
    columns = [grid.to_numpy()[cells] for grid in grids]
    expected = pd.Series(level.to_numpy()[cells]).where(observed.notna())
    for group in ([], *([name] for name in table.filter(["store", "product"]))):
        keys = [table[name] for name in ("ds", *group)]
        lift = observed.groupby(keys).transform("sum") / expected.groupby(keys).transform("sum").replace(
            0, np.nan
        )
        related = observed.groupby(keys).transform("mean")
        # The local ratio of the series to its group, which common promotions do not affect.
        relative = _compute_local_mean(
            _pivot_wide(table, observed / related.replace(0, np.nan)), 8
        ).to_numpy()[cells]
        columns += [lift, lift * columns[2], related, related * relative]
    for name in task.covariates:
        values = _pivot_wide(table, table[name])
        columns += [table[name], (values - _compute_local_mean(values, 8)).to_numpy()[cells]]
        if "product" in table:
            columns.append(table[name] - table[name].groupby([table.ds, table["product"]]).transform("mean"))
    return np.column_stack([*columns, table.ds.dt.day_of_week, scale]).astype(float)


def _compute_local_mean(wide: pd.DataFrame, half_life: float) -> pd.DataFrame:
    """Return the two-sided exponentially weighted mean."""

    def compute_decayed_sums(grid: pd.DataFrame) -> pd.DataFrame:
        return grid.ewm(halflife=half_life).sum() + grid[::-1].ewm(halflife=half_life).sum()[::-1]

    return compute_decayed_sums(wide.fillna(0)) / compute_decayed_sums(wide.notna().astype(float))


def _pivot_wide(table: pd.DataFrame, values: pd.Series) -> pd.DataFrame:
    return table.assign(value=values.astype(float)).pivot(index="ds", columns="unique_id", values="value")


def _get_cell_indices(table: pd.DataFrame, wide: pd.DataFrame) -> tuple[NDArray, NDArray]:
    return wide.index.get_indexer(table.ds), wide.columns.get_indexer(table.unique_id)


def _compute_demand(table: pd.DataFrame, mean: NDArray, std: NDArray) -> NDArray:
    """Add the lost share to a part-day, and give a sell-out the mean of a normal truncated at its sales."""
    sales, share = table.y.to_numpy(), table.stockout.to_numpy(float)
    mean, std = np.fmax(mean, 0), np.fmax(std, 1e-3)
    z = (sales - mean) / std
    tail_mean = mean + std * np.exp(stats.norm.logpdf(z) - stats.norm.logsf(z))
    return np.select([share < 1, sales > 0], [sales + share * mean, tail_mean], mean)
