"""Detection and imputation in one transformer."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from ._availability.pipeline import fit_lifecycle
from ._config import ModelConfig
from ._data.panel import Panel
from ._demand.backfitting import refine_demand
from ._demand.lost_sales import add_lost_demand, compute_expected_demand
from ._detecting_estimator import DetectingEstimator
from ._detection.expectation_maximization import fit_detection
from ._drivers.fit import Stage
from ._drivers.result import Result, ResultBlock
from ._filling_estimator import FillingEstimator
from ._io import Table
from ._parallel import Apply, Blocks
from ._validation import is_count, require


class StockoutCorrector(DetectingEstimator, FillingEstimator):
    """Find stockouts in sales, and add the demand that they lost.

    Each zero is replaced with its probability of a stockout times its expected demand. It stays exactly 0 if
    that probability is small. Missing values and recorded stockouts are filled as by ``StockoutImputer``. No
    value is lowered.

    Parameters
    ----------
    max_stockout_length : "auto", int or None, default="auto"
        As in ``HMMStockoutDetector``.
    indicator_col : str, optional
        The name of a boolean column to add to a long table. It marks the filled rows that are missing,
        recorded or more likely than not a stockout. For a wide table, that mask is
        ``(corrector.predict(X) | X.isna()) & corrector.transform(X).notna()``.
    window : int, optional
        The half-life of the level, in periods. If None, it is selected automatically.
    label_col : str, optional
        As in ``HMMStockoutDetector``.
    {shared_parameters}

    Attributes
    ----------
    hmm_, series_, n_features_in_, feature_names_in_
        As in ``HMMStockoutDetector``.

    Examples
    --------
    >>> import pandas as pd
    >>> sales = pd.Series([5, 7, 6, 4, 8, 0, 0, 0, 6, 5, 7, 6])
    >>> StockoutCorrector().fit_transform(sales).round().tolist()
    [5.0, 7.0, 6.0, 4.0, 8.0, 6.0, 6.0, 6.0, 6.0, 5.0, 7.0, 6.0]
    """

    threshold = 0.5

    def __init__(
        self,
        *,
        max_stockout_length: str | int | None = "auto",
        indicator_col: str | None = None,
        window: int | None = None,
        id_col: str | Sequence[str] = "unique_id",
        time_col: str = "ds",
        target_col: str = "y",
        stockout_col: str = "stockout",
        label_col: str | None = None,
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
        self.max_stockout_length, self.indicator_col = max_stockout_length, indicator_col
        self.id_col, self.time_col, self.target_col = id_col, time_col, target_col
        self.stockout_col, self.label_col, self.on_hand_col = stockout_col, label_col, on_hand_col
        self.closed_col, self.covariates = closed_col, covariates
        self.store_col, self.group_cols, self.season_length = store_col, group_cols, season_length
        self.window, self.direction, self.n_jobs, self.verbose = window, direction, n_jobs, verbose

    def sample(
        self, X: Any, n_samples: int = 1, random_state: Any = None, *, stockout: Any = None
    ) -> NDArray:
        """Return random draws of demand, whose mean is the result of ``transform``.

        The periods of a run of zeros are drawn together, and share the uncertainty of their level.

        Parameters
        ----------
        X, stockout
            As in ``transform``.
        n_samples : int, default=1
        random_state : int, numpy.random.Generator, numpy.random.RandomState or None, default=None

        Returns
        -------
        ndarray of float
            Of shape (n_samples, periods, series) for a wide table, and (n_samples, rows) for a long one or a
            Series. No draw is under the sales, and draws are whole numbers where the sales are.
        """
        require("n_samples", n_samples, is_count(n_samples), "an integer of 1 or more")
        if not isinstance(generator := random_state, np.random.Generator):
            generator = np.random.default_rng(check_random_state(random_state).randint(2**31, size=4))
        table, result = self._infer(X, stockout)
        sampler = self._make_sampler(result, result.make_grid(self._compute_fill_probabilities))
        grid, draws = self._estimate_demand(table, result), np.empty((n_samples, *table.layout.sales_shape))
        for draw in draws:
            grid.put(sampler.cells, sampler.sample_demand(generator))
            draw[...] = table.from_grid(grid)
        return draws

    def _get_stages(self, panel: Panel) -> list[Stage]:
        return [fit_lifecycle, _fit_correction]

    def _find_filled_cells(self, block: ResultBlock) -> tuple[NDArray, NDArray]:
        assert block.posterior is not None
        known_cells, ones = super()._find_filled_cells(block)
        probability = block.posterior.stockout_probability
        index = np.flatnonzero(probability >= self._parameters.config.demand.min_correction_probability)
        cells = np.append(known_cells, block.posterior.candidates.runs.cells[index])
        return cells, np.append(ones, probability[index])

    def _estimate_fills(self, block: ResultBlock, cells: NDArray) -> NDArray:
        return add_lost_demand(block, cells, compute_expected_demand(block, block.demand, cells))

    def _estimate_demand(self, table: Table, result: Result) -> NDArray:
        return result.replace_sales(self._compute_fills)

    def _mask_stockouts(self, table: Table) -> Table:
        sales = self._mask_flagged_zeros(self._run_inference(table.panel))
        return replace(table, panel=replace(table.panel, sales=sales))


def _fit_correction(blocks: Blocks, config: ModelConfig, apply: Apply) -> None:
    refine_demand(blocks, config, apply, fit_detection(blocks, config, apply))
