"""Splitting a table by date, and scoring forecasts on the periods that were in stock."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import mean_absolute_error, mean_pinball_loss, root_mean_squared_error
from sklearn.model_selection import BaseCrossValidator

from ._io import Columns, Table, read_table
from ._io.labels import format_label
from ._validation import is_count, is_share, require

__all__ = ["PanelTimeSeriesSplit", "in_stock_scorer"]

type Loss = Callable[[NDArray, NDArray], float]


class PanelTimeSeriesSplit(BaseCrossValidator):
    """Split a wide or long table by date, whatever the order of its rows.

    It is scikit-learn's ``TimeSeriesSplit`` on the table's calendar: each fold tests all series on the same
    dates, and trains on the earlier ones. Sizes count periods, including those that have no row.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds. One is a plain hold-out.
    test_size : int, optional
        The number of periods in each test set. With None, the test sets and the first training set have
        equal sizes.
    gap : int, default=0
        The number of periods excluded before each test set. It requires a table with dates.
    max_train_size : int, optional
        The maximum number of periods in a training set.
    id_col : str or list of str, default="unique_id"
    time_col : str, default="ds"
    target_col : str, default="y"
        The table's columns, as in the estimators.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"unique_id": list("aaabbb"), "ds": [1, 2, 3, 1, 2, 3], "y": 4})
    >>> [(train.tolist(), test.tolist()) for train, test in PanelTimeSeriesSplit(2).split(table)]
    [([0, 3], [1, 4]), ([0, 1, 3, 4], [2, 5])]
    """

    def __init__(
        self,
        n_splits: int = 5,
        *,
        test_size: int | None = None,
        gap: int = 0,
        max_train_size: int | None = None,
        id_col: str | Sequence[str] = "unique_id",
        time_col: str = "ds",
        target_col: str = "y",
    ) -> None:
        self.n_splits, self.test_size = n_splits, test_size
        self.gap, self.max_train_size = gap, max_train_size
        self.id_col, self.time_col, self.target_col = id_col, time_col, target_col

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds. The arguments are ignored."""
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[NDArray, NDArray]]:
        """Yield the indices of each fold's training rows and test rows, the earliest fold first.

        Parameters
        ----------
        X : array, Series or data frame
            The sales, wide or long.
        y, groups : ignored
        """
        self._check_parameters()
        table = read_table(X, Columns(self.id_col, self.time_col, self.target_col, None), allow_gaps=True)
        if self.gap and table.layout.calendar is None:
            raise ValueError(
                f"gap={self.gap} needs dates: without them, a forecaster assumes that the test rows directly "
                "follow the training rows. Number the periods with skstockout.to_long(table)."
            )
        period_count = len(table.dates)
        test_size = self.test_size or max(period_count // (self.n_splits + 1), 1)
        first_test_start = period_count - self.n_splits * test_size
        if first_test_start <= self.gap:
            raise ValueError(
                f"The table has {period_count} periods, so {self.n_splits} test sets of {test_size} and "
                f"gap={self.gap} leave no training period. Lower n_splits, test_size or gap."
            )
        for test_start in range(first_test_start, period_count, test_size):
            train_end = test_start - self.gap
            train_start = max(train_end - (self.max_train_size or train_end), 0)
            train_rows = _find_rows(table, train_start, train_end)
            yield train_rows, _find_rows(table, test_start, test_start + test_size)

    def _check_parameters(self) -> None:
        require("n_splits", self.n_splits, is_count(self.n_splits), "an integer of 1 or more")
        require("gap", self.gap, self.gap == 0 or is_count(self.gap), "an integer of 0 or more")
        for name, size in ("test_size", self.test_size), ("max_train_size", self.max_train_size):
            require(name, size, size is None or is_count(size), "None or an integer of 1 or more")


def _find_rows(table: Table, start: int, end: int) -> NDArray:
    """Return the indices of the rows whose period is in ``range(start, end)``."""
    rows = np.flatnonzero((table.layout.row_period >= start) & (table.layout.row_period < end))
    if len(rows) == 0:
        raise ValueError(
            f"The table has no row from {format_label(table.dates[start])} to "
            f"{format_label(table.dates[end - 1])}, so a fold would be empty. Raise test_size or "
            "max_train_size, or lower n_splits."
        )
    return rows


def _compute_absolute_bias(actual: NDArray, forecast: NDArray) -> float:
    return abs(np.mean(forecast - actual))


def _compute_wape(actual: NDArray, forecast: NDArray) -> float:
    if not actual.any():
        raise ValueError(
            'metric="wape" is undefined when all actuals are 0. Use "mae" or a larger test_size.'
        )
    return np.abs(forecast - actual).sum() / np.abs(actual).sum()


METRICS: dict[str, Loss] = {
    "rmse": root_mean_squared_error,
    "mae": mean_absolute_error,
    "bias": _compute_absolute_bias,
    "wape": _compute_wape,
    "pinball": mean_pinball_loss,
}


def in_stock_scorer(
    metric: str | Loss = "rmse",
    *,
    quantile: float | None = None,
    id_col: str | Sequence[str] = "unique_id",
    time_col: str = "ds",
    target_col: str = "y",
) -> Callable[..., float]:
    """Return a scorer of forecasts against fixed actuals, which skips those that are NaN.

    Pass the actuals as ``y``: the sales with NaN at stockouts, as an array shaped like the sales, or a frame
    or Series that is aligned by its labels. A stock record in ``X`` does not affect which periods are scored.

    Parameters
    ----------
    metric : {"rmse", "mae", "bias", "wape", "pinball"} or callable, default="rmse"
        The error, pooled over all series. "bias" is the absolute value of the mean error. "wape" is the sum
        of the absolute errors divided by the sum of the actuals. "pinball" is the mean pinball loss at
        ``quantile``. A callable takes two flat arrays, the actuals and the forecasts, and returns a loss.
    quantile : float, optional
        The quantile of demand that is forecast, such as 0.9. ``metric="pinball"`` requires it.
    id_col : str or list of str, default="unique_id"
    time_col : str, default="ds"
    target_col : str, default="y"
        The table's columns, as in the estimators.

    Returns
    -------
    callable
        ``scorer(estimator, X, y)``, which returns minus the error, so that higher is better.
    """
    is_valid = callable(metric) or (isinstance(metric, str) and metric in METRICS)
    require("metric", metric, is_valid, f"one of {', '.join(map(repr, METRICS))}, or a function")
    loss = METRICS[metric] if isinstance(metric, str) else metric
    if metric == "pinball":
        require("quantile", quantile, is_share(quantile), 'a number from 0 to 1 with metric="pinball"')
        loss = partial(mean_pinball_loss, alpha=quantile)
    else:
        require("quantile", quantile, quantile is None, 'None unless metric="pinball"')
    return _InStockScorer(loss, Columns(id_col, time_col, target_col, None))


@dataclass(frozen=True)
class _InStockScorer:
    """A scorer that, unlike a closure, can be pickled with the search that contains it."""

    loss: Loss
    columns: Columns

    def __call__(self, estimator: Any, X: Any, y: Any = None) -> float:
        if y is None:
            raise ValueError(
                "in_stock_scorer has no actuals. Pass the sales with NaN at stockouts as y, as in "
                "search.fit(sales, actuals)."
            )
        table = read_table(X, self.columns, allow_gaps=True)
        actual, forecast = table.to_grid(y), table.to_grid(estimator.predict(X))
        is_known = ~np.isnan(actual)
        if not is_known.any():
            raise ValueError(
                f"The actuals (y) are all NaN from {format_label(table.dates[0])} to "
                f"{format_label(table.dates[-1])}, so there is nothing to score. Use a larger test_size."
            )
        return -float(self.loss(actual[is_known], forecast[is_known]))
