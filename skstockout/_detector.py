"""The detector of unrecorded stockouts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._availability.pipeline import fit_lifecycle
from ._data.masked_zero import MASKED_ZERO
from ._data.panel import Panel
from ._demand.lost_sales import add_lost_demand, compute_expected_demand
from ._detecting_estimator import DetectingEstimator
from ._detection.expectation_maximization import fit_detection
from ._drivers.fit import Stage
from ._drivers.inference import prepend_history
from ._drivers.result import Result, ResultBlock
from ._imputer import StockoutImputer
from ._io import Table
from ._validation import is_share, require, require_one_of


class HMMStockoutDetector(DetectingEstimator):
    """Find the zeros in sales that are stockouts, and replace them with NaN.

    A hidden Markov model computes each zero's probability of a stockout from the expected demand. Zeros
    before launch, on closed days, in an off-season or after a delisting are not flagged. Periods with a
    recorded stockout pass through unchanged, except that a zero that ``stockout=`` records becomes NaN too.

    Parameters
    ----------
    threshold : float, default=0.5
        The probability above which a zero is flagged.
    decoder : {"posterior", "viterbi"}, default="posterior"
        Whether to flag by ``threshold`` or by the most likely path. Viterbi needs ``direction="both"``.
    max_stockout_length : "auto", int or None, default="auto"
        A longer run of zeros is a delisting. "auto" is half a year and at least 12 periods, or 182 rows
        without dates, and a quarter of a year and at least 3 periods for a run that has not ended. None sets
        no limit.
    window : int, optional
        The half-life, in periods, of the smoothed demand level. If None, it is selected automatically.
    label_col : str, optional
        The long table's verified shelf states, such as audits: true is out of stock, false is in stock and
        missing is unknown. They fix the states of those periods, and inform the parameters for all others.
    {shared_parameters}

    Attributes
    ----------
    hmm_ : ZeroNegBinHMM
        The model of the transitions, with the mean and size of a typical series.
    series_ : pandas.DataFrame
        For each series: ``status``, ``first_sale``, ``zero_share``, the ``unit`` of sales, the ``mean`` and
        last ``level`` of demand, the negative binomial's ``size``, the ``onset_rate`` of stockouts, and the
        ``shortest_flagged_run`` of zeros at its mean demand, which is NaN if demand is too low for detection.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> import pandas as pd
    >>> sales = pd.Series([4, 6, 5, 0, 0, 0, 7, 5, 3, 6])
    >>> HMMStockoutDetector().fit_transform(sales).tolist()
    [4.0, 6.0, 5.0, nan, nan, nan, 7.0, 5.0, 3.0, 6.0]
    """

    def __init__(
        self,
        threshold: float = 0.5,
        decoder: str = "posterior",
        max_stockout_length: str | int | None = "auto",
        *,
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
        label_col: str | None = None,
        season_length: str | int | Sequence[int] | None = "auto",
        direction: str = "both",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.threshold, self.decoder, self.max_stockout_length = threshold, decoder, max_stockout_length
        self.id_col, self.time_col, self.target_col = id_col, time_col, target_col
        self.stockout_col, self.label_col = stockout_col, label_col
        self.closed_col, self.covariates = closed_col, covariates
        self.store_col, self.group_cols, self.season_length = store_col, group_cols, season_length
        self.on_hand_col = on_hand_col
        self.window, self.direction, self.n_jobs, self.verbose = window, direction, n_jobs, verbose

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require("threshold", self.threshold, is_share(self.threshold), "a number from 0 to 1")
        require_one_of("decoder", self.decoder, ("posterior", "viterbi"))
        is_valid = self.decoder != "viterbi" or self.direction == "both"
        require(
            "decoder", self.decoder, is_valid, "'posterior' with direction='past', as Viterbi looks ahead"
        )

    def _get_stages(self, panel: Panel) -> list[Stage]:
        return [fit_lifecycle, partial(fit_detection, uses_viterbi=self.decoder == "viterbi")]

    def _write(self, table: Table, result: Result) -> Any:
        # A record that is not in the table does not reach the next step of a pipeline, so NaN encodes it.
        has_record = table.panel.stockout is not None and (
            table.panel.on_hand is None or table.schema.has_record
        )
        is_record_lost = has_record and not (
            table.is_long and table.frame is not None and table.frame.has_name(self.stockout_col)
        )

        def find_cells(block: ResultBlock) -> tuple[NDArray, float]:
            cells = self._find_flagged_zeros(block)
            if is_record_lost:
                cells = np.append(
                    cells, np.flatnonzero(block.is_censored & ~block.has_sale & (block.panel.stockout == 1))
                )
            return cells, MASKED_ZERO

        return table.write(result.replace_sales(find_cells))

    def _estimate_demand(self, table: Table, result: Result) -> NDArray:
        """Return the demand that a default imputer estimates, fitted on the masked batch and its history."""
        whole = replace(result, extent=(slice(None), slice(None)))
        panel = prepend_history(self._parameters, table.panel, self._state)[0]
        sales = self._mask_flagged_zeros(whole)
        imputer = StockoutImputer(
            season_length=self.season_length, direction=self.direction, n_jobs=self.n_jobs
        )
        demand = imputer._fit_panel(replace(panel, sales=sales))[2].replace_sales(imputer._compute_fills)

        # That imputer misclassifies a stockout that precedes every sale in these periods as a late launch.
        def estimate_flagged(block: ResultBlock) -> tuple[NDArray, NDArray]:
            cells = np.flatnonzero(self._compute_flags(block))
            return cells, add_lost_demand(block, cells, compute_expected_demand(block, block.demand, cells))

        has_sold = np.logical_or.accumulate(sales > 0, axis=1)
        return np.where(has_sold, demand, whole.replace_sales(estimate_flagged))[result.extent]
