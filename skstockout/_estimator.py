"""The estimators' base class, with the shared parameters and the methods that fit and apply the model."""

from collections.abc import Callable
from dataclasses import replace
from inspect import cleandoc
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from ._base import TableTransformer
from ._callbacks import notify_callbacks
from ._config import SeasonLength, make_config
from ._data.panel import Panel
from ._demand.season_selection import has_yearly_seasonality, select_season_lengths
from ._drivers.fit import Stage, fit_model
from ._drivers.inference import run_inference
from ._drivers.model import FilterState, ModelParameters
from ._drivers.result import Result
from ._drivers.update import advance_state
from ._io import Table
from ._io.validation import check_batch_rows
from ._validation import is_count, require, require_one_of

_MAX_UNUSED_LENGTH = 10_000

SHARED_PARAMETERS = """id_col : str or list of str, default="unique_id"
        The column of a long table that identifies the series. A list forms a compound key.
    time_col : str, default="ds"
        The column of dates.
    target_col : str, default="y"
        The column of sales in a long table.
    stockout_col : str, default="stockout"
        The column of a long table that contains the stock record. It may be absent.
    on_hand_col : str, optional
        The column of a long table that contains the stock at the end of each period. 0 is a recorded
        stockout, and a negative or missing value is unknown.
    covariates : list of str, optional
        Long-table columns that affect demand, such as price or promotion: numeric, boolean or categorical.
    store_col : str, optional
        The column of a long table that identifies the store. The series of a store share closures and a
        common demand factor. If None, all series belong to one store.
    group_cols : list of str, optional
        Other grouping columns, such as product or category. Each group shares a common demand factor.
    closed_col : str, optional
        The column of a long table that marks known closures.
    season_length : "auto", int, list of int or None, default="auto"
        The lengths of the seasonal cycles, in periods. "auto" infers them from the frequency of the dates,
        or from the sales if there are no dates, and adds yearly seasonality if the history is long enough.
    direction : {"both", "past"}, default="both"
        With "past", given the fitted parameters, a period's result uses no later period.
    n_jobs : int, optional
        The number of threads, -1 for all. Results do not depend on it.
    verbose : bool, default=False
        Whether to show a progress bar."""


class StockoutEstimator(TableTransformer):
    """Base of the estimators. A subclass defines the stages of the fit, and writes a result as a table."""

    season_length: SeasonLength
    max_stockout_length: str | int | None
    window: int | None
    direction: str
    n_jobs: int | None
    verbose: bool

    _parameters: ModelParameters
    _state: FilterState

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.__doc__ = cls.__doc__ and cls.__doc__.replace("{shared_parameters}", cleandoc(SHARED_PARAMETERS))

    @notify_callbacks
    def fit(self, X: Any, y: Any = None, *, stockout: Any = None) -> Self:
        """Fit the model to a table of sales.

        Parameters
        ----------
        X : array, Series or data frame
            The sales, wide or long.
        y : ignored
        stockout : array, Series or data frame, optional
            The stock record, shaped like the sales: 1 for a stockout, or the share of demand lost.

        Returns
        -------
        self
        """
        self._fit(X, stockout)
        return self

    @notify_callbacks
    def partial_fit(self, X: Any, y: Any = None, *, stockout: Any = None) -> Self:
        """Advance each series over later periods, and add new series. If unfitted, call ``fit``.

        The fitted parameters stay as they are until the next ``fit``. Rows for periods that were seen before
        replace their earlier values, within the last 56 periods or 7 days, whichever is longer; older rows
        are skipped. Rows without dates follow the last ones seen.

        Parameters
        ----------
        X, y, stockout
            As in ``fit``.

        Returns
        -------
        self
        """
        if not hasattr(self, "_parameters"):
            self._fit(X, stockout)
            return self
        table = self._read(X, stockout, reset=False)
        index, series = table.panel.fitted_index.copy(), self._schema.series
        if (is_new := index < 0).any():
            index[is_new] = len(series) + np.arange(is_new.sum())
            series = series.append(table.series[is_new])
        panel = replace(table.panel, fitted_index=index)
        state = advance_state(self._parameters, panel, self._state, n_jobs=self.n_jobs, verbose=self.verbose)
        check_batch_rows(table.panel, self._state.history, self._schema.series, table.layout, table.columns)
        self._state, self._schema = state, replace(self._schema, series=series)
        return self

    def transform(self, X: Any, *, stockout: Any = None) -> Any:
        """Return the table with its sales transformed as the class describes, and other columns unchanged.

        Parameters
        ----------
        X : array, Series or data frame
            The sales. Dates that follow on from those of ``fit`` resume from where each series ended.
        stockout : array, Series or data frame, optional
            The stock record, as in ``fit``.

        Returns
        -------
        array, Series or data frame
            Of the kind of ``X``.
        """
        return self._write(*self._infer(X, stockout))

    @notify_callbacks
    def fit_transform(self, X: Any, y: Any = None, *, stockout: Any = None) -> Any:
        """Run ``fit`` and ``transform``, with their parameters, in one pass."""
        return self._write(*self._fit(X, stockout))

    @property
    def series_(self) -> pd.DataFrame:
        """A row for each series, with its status and parameters. One that ``partial_fit`` added has none."""
        check_is_fitted(self, "_parameters")
        columns = self._parameters.summary | self._get_series_columns()
        frame = pd.DataFrame(columns, self._schema.series[: len(self._parameters.parameter_rows)])
        index = columns["first_sale"]
        frame["first_sale"] = pd.Series(self._dates[index.clip(0)], frame.index).where(index >= 0)
        return frame.reindex(self._schema.series).fillna({"status": "added after fit"})

    def _get_stages(self, panel: Panel) -> list[Stage]:
        raise NotImplementedError

    def _write(self, table: Table, result: Result) -> Any:
        raise NotImplementedError

    def _get_series_columns(self) -> dict[str, NDArray]:
        """Return the columns that the estimator adds to ``series_``."""
        return {}

    def _check_parameters(self) -> None:
        seasons = self.season_length
        lengths = seasons if isinstance(seasons, list | tuple | np.ndarray) else [seasons]
        is_valid = (
            seasons == "auto" if isinstance(seasons, str) else seasons is None or all(map(is_count, lengths))
        )
        require(
            "season_length", seasons, is_valid, '"auto", None, an integer of 1 or more, or a list of them'
        )
        require(
            "window",
            self.window,
            self.window is None or is_count(self.window),
            "None or an integer of 1 or more",
        )
        length = self.max_stockout_length
        is_valid = length == "auto" if isinstance(length, str) else length is None or is_count(length)
        require("max_stockout_length", length, is_valid, '"auto", None or an integer of 1 or more')
        require_one_of("direction", self.direction, ("both", "past"))
        is_valid = self.n_jobs is None or (isinstance(self.n_jobs, Integral) and self.n_jobs != 0)
        require("n_jobs", self.n_jobs, is_valid, "None or an integer other than 0")

    def _fit(self, X: Any, stockout: Any) -> tuple[Table, Result]:
        self._check_parameters()
        table = self._read(X, stockout, reset=True)
        parameters, state, result = self._fit_panel(table.panel)
        # Assigned last, so that a failed fit leaves the previous fitted state unchanged.
        self._parameters, self._state, self._dates = parameters, state, table.dates
        self._set_schema(table.schema)
        return table, result

    def _fit_panel(self, panel: Panel) -> tuple[ModelParameters, FilterState, Result]:
        season_lengths = select_season_lengths(panel, self.season_length)
        # window and season_length allocate memory per series, and are uninformative far beyond the data.
        limit = max(_MAX_UNUSED_LENGTH, len(panel.clock))
        allowed = f"at most {limit:,} for a table of {len(panel.clock):,} periods"
        require("window", self.window, (self.window or 0) <= limit, allowed)
        require(
            "season_length",
            self.season_length,
            isinstance(self.season_length, str) or max(season_lengths, default=0) <= limit,
            allowed,
        )
        config = make_config(
            panel.periods_per_year,
            season_lengths,
            has_yearly_seasonality=has_yearly_seasonality(panel, self.season_length),
            is_causal=self.direction == "past",
            window=self.window,
            max_stockout_length=None
            if isinstance(self.max_stockout_length, str)
            else self.max_stockout_length or np.inf,
        )
        return fit_model(panel, config, self._get_stages(panel), n_jobs=self.n_jobs, verbose=self.verbose)

    def _read(self, X: Any, stockout: Any = None, *, reset: bool) -> Table:
        table = super()._read(X, stockout, reset=reset)
        if not reset and self._parameters.config.detection.is_subdaily:
            _reject_daily_totals(table, self._state.history)
        return table

    def _infer(self, X: Any, stockout: Any) -> tuple[Table, Result]:
        table = self._read(X, stockout, reset=False)
        return table, self._run_inference(table.panel)

    def _forecast(self, X: Any, stockout: Any) -> tuple[Table, Result]:
        """Like ``_infer``, but treat the trailing dates on which every value is missing as future periods."""
        table = self._read(X, stockout, reset=False)
        has_value = ~np.isnan(table.panel.sales).all(axis=0)
        horizon = int(np.append(has_value[::-1], True).argmax())
        return table, self._run_inference(replace(table.panel, horizon=horizon))

    def _run_inference(self, panel: Panel) -> Result:
        return run_inference(self._parameters, panel, self._state, n_jobs=self.n_jobs, verbose=self.verbose)

    def _predict_cells(self, X: Any, stockout: Any, function: Callable, dtype: type = float) -> NDArray:
        """Return the grid that ``function`` makes of each block, shaped like the table's sales."""
        table, result = self._infer(X, stockout)
        return table.from_grid(result.make_grid(function, dtype))


def _reject_daily_totals(table: Table, history: Panel) -> None:
    """Raise if all sales of a batch are at midnight, and far exceed those of any recent period."""
    if not isinstance(table.dates, pd.DatetimeIndex):
        return
    index, totals = table.panel.fitted_index, np.nansum(table.panel.sales, axis=0)
    dates, peak = table.dates[totals > 0], np.nansum(history.sales[index[index >= 0]], axis=0).max()
    if (dates == dates.normalize()).all() and 0 < 2 * peak < np.nansum(
        table.panel.sales[index >= 0], axis=0
    ).max():
        raise ValueError(
            "fit saw periods shorter than a day, and this table looks like daily totals: all its sales "
            "are at midnight. Call complete_calendar with the same freq as for the training data."
        )
