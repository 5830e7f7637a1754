"""The imputer of demand."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._availability.pipeline import fit_lifecycle
from ._baselines import BaselineBlock, BaselineParameters, estimate_baseline, fit_baseline
from ._data.masked_zero import is_masked_zero
from ._data.panel import Panel
from ._demand.backfitting import fit_demand
from ._demand.lost_sales import add_lost_demand, compute_expected_demand, get_estimated_mask
from ._drivers.fit import Stage
from ._drivers.result import ResultBlock
from ._filling_estimator import FillingEstimator
from ._validation import is_share, require, require_one_of

STRATEGIES = ("model", "mean", "median", "window_mean", "weighted_mean", "exponential")
DEFAULT_WINDOW = 7


class StockoutImputer(FillingEstimator):
    """Replace NaN and recorded stockouts with estimated demand, wherever the item is on sale.

    A period that lost a known share of its demand gets its sales plus that share of the estimate. Periods
    before a launch or after a delisting, closed periods and off-seasons have no demand to restore. They pass
    through, as do returns, which are negative sales. A zero that the detector masked there is 0 again.

    Parameters
    ----------
    strategy : str, default="model"
        - "model": the demand model's expectation, given the observed sales.
        - "mean", "median": of the series' in-stock periods in ``fit``.
        - "window_mean": the mean of the ``window`` nearest in-stock periods on each side.
        - "weighted_mean": the same periods, weighted ``window``, ..., 2, 1 from the nearest outwards.
        - "exponential": the same periods, weighted 1, (1 - alpha), (1 - alpha)**2, ...
    weights : array-like of float, optional
        The weights of "weighted_mean", from the nearest period outwards. Its length sets ``window``.
    alpha : float, default=0.3
        The decay of "exponential", from 0 to 1.
    only_increase : bool, default=True
        Whether to keep a period's sales if its estimate is lower.
    indicator_col : str, optional
        The name of a boolean column to add to a long table, which marks the estimated rows.
    max_stockout_length : "auto", int or None, default="auto"
        As in ``HMMStockoutDetector``; give both steps of a pipeline the same value. Only "model" uses it.
    window : int, optional
        The number of periods on each side that an estimate uses, 7 if None. For "model" it is the half-life
        of the level, which is selected automatically if None.
    {shared_parameters}

    Attributes
    ----------
    series_ : pandas.DataFrame
        For each series: ``status``, ``first_sale`` and ``zero_share``. With "model", also the ``unit`` of
        sales, the ``mean`` and last ``level`` of demand and the negative binomial's ``size``; otherwise the
        ``mean`` or ``median`` of its in-stock periods.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> import pandas as pd
    >>> sales, out = pd.Series([2, 3, 1, 3, 4, 3, 4, 2, 2]), [0, 0, 1, 0, 0, 0, 1, 0, 0]
    >>> StockoutImputer("window_mean", window=2).fit_transform(sales, stockout=out).tolist()
    [2.0, 3.0, 3.0, 3.0, 4.0, 3.0, 4.0, 2.0, 2.0]
    """

    def __init__(
        self,
        strategy: str = "model",
        weights: ArrayLike | None = None,
        alpha: float = 0.3,
        only_increase: bool = True,
        indicator_col: str | None = None,
        *,
        max_stockout_length: str | int | None = "auto",
        window: int | None = None,
        id_col: str | Sequence[str] = "unique_id",
        time_col: str = "ds",
        target_col: str = "y",
        stockout_col: str = "stockout",
        on_hand_col: str | None = None,
        covariates: Sequence[str] | None = None,
        store_col: str | None = None,
        group_cols: Sequence[str] | None = None,
        closed_col: str | None = None,
        season_length: str | int | Sequence[int] | None = "auto",
        direction: str = "both",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.max_stockout_length = max_stockout_length
        self.strategy, self.weights, self.alpha = strategy, weights, alpha
        self.only_increase, self.indicator_col, self.on_hand_col = only_increase, indicator_col, on_hand_col
        self.id_col, self.time_col, self.target_col = id_col, time_col, target_col
        self.stockout_col, self.closed_col, self.covariates = stockout_col, closed_col, covariates
        self.store_col, self.group_cols, self.season_length = store_col, group_cols, season_length
        self.window, self.direction, self.n_jobs, self.verbose = window, direction, n_jobs, verbose

    def predict(self, X: Any, *, stockout: Any = None) -> NDArray:
        """Return the strategy's estimate of demand for every period, which is 0 when not on sale.

        Parameters
        ----------
        X, stockout
            As in ``transform``.

        Returns
        -------
        ndarray of float
            Of shape (periods, series) for a wide table, and (rows,) for a long one or a Series.
        """

        def estimate_all(block: ResultBlock | BaselineBlock) -> NDArray:
            return _estimate_demand(block, np.arange(block.has_sale.size)).reshape(block.shape)

        table, result = self._forecast(X, stockout)
        return table.from_grid(result.make_grid(estimate_all))

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_one_of("strategy", self.strategy, STRATEGIES)
        require("alpha", self.alpha, is_share(self.alpha), "a number from 0 to 1")
        require_one_of("only_increase", self.only_increase, (True, False))
        if self.weights is not None:
            weights = np.asarray(self.weights)
            is_valid = weights.ndim == 1 and weights.dtype.kind in "iuf" and 0 < weights.sum() < np.inf
            require(
                "weights", self.weights, is_valid and weights.min() >= 0, "numbers of 0 or more, not all 0"
            )
            is_valid = self.strategy != "weighted_mean" or self.window in (None, len(weights))
            require("window", self.window, is_valid, f"None or {len(weights)}, the number of weights")

    def _get_stages(self, panel: Panel) -> list[Stage]:
        if self.strategy == "model":
            return [fit_lifecycle, fit_demand]
        distance = np.arange(self.window or DEFAULT_WINDOW, dtype=float)
        kernel = {
            "window_mean": np.ones_like(distance),
            "weighted_mean": distance[::-1] + 1 if self.weights is None else np.array(self.weights, float),
            "exponential": (1 - self.alpha) ** distance,
        }.get(self.strategy)
        if kernel is not None:
            kernel = kernel[: max(len(panel.clock), 1000)]
        statistic = "median" if self.strategy == "median" else "mean"
        return [lambda blocks, _, apply: apply(fit_baseline(blocks, statistic, kernel))]

    def _get_series_columns(self) -> dict[str, NDArray]:
        baseline = self._parameters.components[-1]
        if not isinstance(baseline, BaselineParameters):
            return {}
        return {baseline.statistic: baseline.values[self._parameters.parameter_rows]}

    def _find_filled_cells(self, block: ResultBlock | BaselineBlock) -> tuple[NDArray, NDArray]:
        # Where the item is not on sale, the estimate of 0 restores the zero that a detector masked.
        cells = np.flatnonzero(get_estimated_mask(block) | is_masked_zero(block.panel.sales))
        return cells, np.ones(len(cells))

    def _estimate_fills(self, block: ResultBlock | BaselineBlock, cells: NDArray) -> NDArray:
        return add_lost_demand(block, cells, _estimate_demand(block, cells), only_increase=self.only_increase)


def _estimate_demand(block: ResultBlock | BaselineBlock, cells: NDArray) -> NDArray:
    if isinstance(block, BaselineBlock):
        return estimate_baseline(block, cells) * block.is_on_sale.take(cells)
    return compute_expected_demand(block, block.demand, cells)
