"""The base class of the imputer and the corrector, with the methods that estimate demand."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.metaestimators import available_if

from ._demand.lost_sales import compute_demand_quantile, get_estimated_mask
from ._demand.sampling import DemandSampler, describe_cells
from ._drivers.result import Result, ResultBlock
from ._estimator import StockoutEstimator
from ._holdout import compute_recovery_error, mask_random_runs
from ._io import Table
from ._validation import is_share, require


class FillingEstimator(StockoutEstimator):
    """Base of the estimators whose ``transform`` returns demand."""

    indicator_col: str | None

    @available_if(lambda self: getattr(self, "strategy", "model") == "model")
    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, stockout: Any = None
    ) -> tuple[NDArray, NDArray]:
        """Return bounds on each period's demand. An imputer has them only with ``strategy="model"``.

        Parameters
        ----------
        X, stockout
            As in ``transform``.
        coverage : float, default=0.9
            The least probability that demand is within the bounds.

        Returns
        -------
        lower, upper : ndarray of float
            Shaped as in ``predict``. Where demand is known, both are the sales. The bounds of a zero that
            may be a stockout allow for both cases, and include the result of ``transform``.
        """
        table, result = self._forecast(X, stockout)
        lower, upper = self._compute_bounds(result, coverage)
        return table.from_grid(lower), table.from_grid(upper)

    def score(self, X: Any, y: Any = None, *, stockout: Any = None, random_state: Any = 0) -> float:
        """Mask runs of in-stock periods, and return minus the error in recovering them.

        The runs depend on series, date and ``random_state`` alone, so that a grid search compares every
        candidate on the same ones. A corrector excludes the zeros that it flags. The estimate is 0 for a
        period in which the item was not on sale.

        Parameters
        ----------
        X, stockout
            As in ``transform``.
        y : ignored
        random_state : int, numpy.random.RandomState or None, default=0

        Returns
        -------
        float
            Minus the root mean squared error, in standard deviations of each series. Higher is better.
        """
        table = self._read(X, stockout, reset=False)
        panel, is_masked = mask_random_runs(known := self._mask_stockouts(table), random_state)
        filled = self._run_inference(panel).replace_sales(self._compute_fills)
        return -compute_recovery_error(known.panel.sales, filled, is_masked)

    def _estimate_fills(self, block: Any, cells: NDArray) -> NDArray:
        """Return the demand at flat indices, given that they were out of stock."""
        raise NotImplementedError

    def _find_filled_cells(self, block: Any) -> tuple[NDArray, NDArray]:
        """Return the flat indices of the cells to fill, and their probabilities of a stockout."""
        cells = np.flatnonzero(get_estimated_mask(block))
        return cells, np.ones(len(cells))

    def _mask_stockouts(self, table: Table) -> Table:
        """Return the table with NaN for the zeros that are not demand."""
        return table

    def _compute_fills(self, block: Any) -> tuple[NDArray, NDArray]:
        cells, probability = self._find_filled_cells(block)
        return cells, probability * self._estimate_fills(block, cells)

    def _compute_bounds(self, result: Result, coverage: float, series: int | None = None) -> list[NDArray]:
        """Return the grids of the lower and upper bounds. With ``series``, only that row has them."""
        require("coverage", coverage, is_share(coverage) and 0 < coverage < 1, "between 0 and 1")
        margin = self._parameters.config.demand.interval_variance_margin
        rows = np.arange(result.blocks.series_count)

        def compute_quantiles(block: ResultBlock, level: float, widen: np.ufunc) -> tuple[NDArray, NDArray]:
            cells, probability = self._find_filled_cells(block)
            if series is not None:
                is_selected = rows[block.series][cells // block.shape[1]] == series
                cells, probability = cells[is_selected], probability[is_selected]
            # Demand is 0 unless the period is out of stock, so that case takes the lowest levels.
            index, quantiles = np.flatnonzero(probability > 1 - level), np.zeros(len(cells))
            levels = 1 - (1 - level) / probability[index]
            quantiles[index] = compute_demand_quantile(block, block.demand, cells[index], levels, margin)
            index = np.flatnonzero(probability < 1)
            means = probability[index] * self._estimate_fills(block, cells[index])
            quantiles[index] = widen(quantiles[index], means)
            return cells, quantiles

        return [
            result.replace_sales(partial(compute_quantiles, level=level, widen=widen))
            for level, widen in [((1 - coverage) / 2, np.minimum), ((1 + coverage) / 2, np.maximum)]
        ]

    def _compute_fill_probabilities(self, block: Any) -> NDArray:
        grid = np.zeros(block.shape)
        grid.put(*self._find_filled_cells(block))
        return grid

    def _make_sampler(self, result: Result, probability: NDArray) -> DemandSampler:
        """Return the sampler of the cells that have a ``probability``, which is a grid of the batch."""
        padded, config = result.pad_grid(probability), self._parameters.config

        def describe_block(block: ResultBlock) -> list[NDArray]:
            cells, run, *values = describe_cells(
                block, block.demand, padded[block.series, block.periods], config
            )
            return [result.convert_cells(block, cells), result.convert_cells(block, run), *values]

        return DemandSampler(*result.collect(describe_block))

    def _check_parameters(self) -> None:
        super()._check_parameters()
        name = self.indicator_col
        require("indicator_col", name, name is None or isinstance(name, str), "None or a column name")

    def _get_added_columns(self) -> list[Hashable]:
        return [] if self.indicator_col is None else [self.indicator_col]

    def _write(self, table: Table, result: Result) -> Any:
        # As a mask of training targets, every zero with a small fill would remove too many true zeros.
        indicators = {
            name: result.make_grid(lambda block: self._compute_fill_probabilities(block) > 0.5, bool)
            for name in self._get_added_columns()
        }
        return table.write(result.replace_sales(self._compute_fills), indicators)
