"""A final Pipeline step that turns any regressor into a forecaster of the corrected sales."""

from collections.abc import Sequence
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.callback import CallbackSupportMixin
from sklearn.utils import Tags, gen_batches
from sklearn.utils.validation import check_is_fitted

from ._base import set_feature_attributes
from ._callbacks import notify_callbacks
from ._data.panel import Panel
from ._io import Columns, Schema, Table, read_table
from ._io.labels import format_label
from ._stats.sums import EPSILON
from ._validation import is_count, require

__all__ = ["LagForecaster"]

SCALED_MEAN = 1.0  # the mean of a scaled series, which replaces an unknown lag
MIN_YEARS_FOR_MONTH = 2  # a month that occurs once identifies a part of the history, not a season
HOURS_PER_WEEK = 7 * 24
RESIDUAL_COUNT = 64  # the most recent targets of a series, from which its noise is estimated
BATCH_SIZE = 2**14  # training rows per call of predict, which bounds the memory of a neural network
MIN_REPEAT_COUNT = 3  # a value that occurs this often is a sale rather than an estimate


class LagForecaster(CallbackSupportMixin, BaseEstimator):
    """Forecast all series recursively with one regressor, whose lags and target both come from ``X``.

    A Pipeline transforms ``X`` and never ``y``, so this step is what lets a regressor learn from corrected
    sales. Each series is divided by its mean. The regressor's features are, in order: the lags from the
    oldest to the newest, the calendar (hour, weekday and, with two years of history, month; one-hot) and the
    covariates. They contain no NaN: an unknown lag or covariate is replaced by the series' mean.

    A forecast is the mean over ``n_paths`` simulated futures, whose lags carry the series' residual noise.
    Point forecasts are smoother than sales, so as lags they resemble imputed periods and bias a nonlinear
    regressor. The simulation is deterministic, and it does not change the forecast of a least-squares linear
    regressor. The lags are simulated around the mean even if the regressor predicts a quantile. For a
    similar reason, an estimate under one unit of sales is rounded as a lag, but not as a target.

    Parameters
    ----------
    regressor : scikit-learn regressor
        It is cloned before fitting.
    lags : int or list of int, default=14
        The lags, in periods. An integer ``n`` means the lags 1 to ``n``.
    id_col : str or list of str, default="unique_id"
        The column of series ids in a long table. A list is one compound key.
    time_col : str, default="ds"
        The column of dates.
    target_col : str, default="y"
        The column of sales in a long table. Negative sales (returns) count as 0.
    covariates : list of str, optional
        Long-table columns that affect demand and are known in advance: numeric, boolean or categorical.
    closed_col : str, optional
        The column of known closures in a long table. Closed periods are not targets and are forecast as 0.
    weight_col : str, optional
        A column of non-negative weights in a long table, which only ``fit`` needs. The regressor receives
        the weight of each target as ``sample_weight``.
    n_paths : int, default=16
        The number of simulated futures per series. The time of ``predict`` is proportional to it. With 1,
        the point forecasts are the lags.

    Attributes
    ----------
    regressor_ : scikit-learn regressor
        The fitted clone.
    lags_ : ndarray of int
        The lags in the order of the features.
    n_features_in_ : int
        The number of columns of ``X`` in ``fit``.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> forecaster = LagForecaster(LinearRegression(), lags=2).fit(pd.Series([1, 5, 1, 5, 1, 5]))
    >>> forecaster.predict(pd.Series([np.nan] * 3)).round(1).tolist()
    [1.0, 5.0, 1.0]
    """

    def __init__(
        self,
        regressor: Any,
        lags: int | Sequence[int] = 14,
        *,
        id_col: str | Sequence[str] = "unique_id",
        time_col: str = "ds",
        target_col: str = "y",
        covariates: Sequence[str] | None = None,
        closed_col: str | None = None,
        weight_col: str | None = None,
        n_paths: int = 16,
    ) -> None:
        self.regressor, self.lags, self.n_paths = regressor, lags, n_paths
        self.id_col, self.time_col, self.target_col = id_col, time_col, target_col
        self.covariates, self.closed_col, self.weight_col = covariates, closed_col, weight_col

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @notify_callbacks
    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the regressor to predict each period's sales from its lags.

        Parameters
        ----------
        X : array, Series or data frame
            The sales, wide or long. A period is not a target if it is NaN, absent or closed, or if one of
            its lags precedes the series' first sale.
        y : ignored
            It can therefore pass the actuals to a scorer.

        Returns
        -------
        self
        """
        require("n_paths", self.n_paths, is_count(self.n_paths), "an integer of 1 or more")
        lags, table = _parse_lags(self.lags), self._read_table(X, None)
        panel, max_lag, period_count = table.panel, lags[0], len(table.dates)
        demand, age = _compute_demand_and_age(panel)
        series, periods = np.nonzero(~np.isnan(demand) & (age > max_lag))
        if len(series) == 0:
            raise ValueError(
                f"lags={self.lags!r} leaves no training target: in X (n_samples={period_count} periods), no "
                f"series has known sales {max_lag} or more periods after its first sale. Use shorter lags or "
                "a longer history."
            )
        # Per-series arrays have one extra last row, which the index -1 of an unseen series selects.
        scale = _compute_series_means(demand)
        covariate_means = [_compute_series_means(grid) for grid in panel.covariates]
        scaled = np.nan_to_num(demand / np.where(scale > 0, scale, 1)[:-1, None], nan=SCALED_MEAN)
        target, scaled = scaled[series, periods], _round_subunit_values(scaled, ~np.isnan(demand))
        calendar, hour_of_week = _encode_calendar(table.schema, np.arange(period_count), period_count)
        covariates = _stack_covariates(panel, covariate_means)[series, periods]
        lagged = scaled.take((series * period_count + periods)[:, None] - lags)
        features = np.hstack([lagged, calendar[periods], covariates])
        weights = self._read_weights(X, table, (series, periods))
        regressor = clone(self.regressor)
        regressor.fit(features, target, **({} if weights is None else {"sample_weight": weights}))
        batches = gen_batches(len(target), BATCH_SIZE)
        predictions = np.concatenate(
            [regressor.predict(features[rows]) for rows in batches], None, dtype=float
        )
        noise = _estimate_noise(predictions, scaled[series, periods], series, len(scale), self.n_paths)
        # It is 1 for a least-squares regressor. For a quantile regressor, it converts forecasts to lags.
        mean_target, mean_prediction = np.average([target, predictions], axis=1, weights=weights)
        mean_ratio = mean_target / mean_prediction if mean_prediction > 0 else 1.0
        is_observed: NDArray = np.zeros((len(scale), HOURS_PER_WEEK), bool)
        series, periods = np.nonzero(~np.isnan(demand))
        is_observed[series, hour_of_week[periods]] = is_observed[-1, hour_of_week[periods]] = True

        self.regressor_, self.lags_ = regressor, lags
        self._schema, self._period_count = table.schema, period_count
        self._scale, self._covariate_means = scale, covariate_means
        self._last_lags = np.vstack([scaled[:, -max_lag:], np.full(max_lag, SCALED_MEAN)])
        self._max_scaled_sales = np.append(scaled.max(axis=1), SCALED_MEAN)
        self._noise, self._mean_ratio, self._is_hour_observed = noise, mean_ratio, is_observed
        set_feature_attributes(self, table.schema)
        return self

    def predict(self, X: Any) -> NDArray:
        """Forecast the periods of ``X``, recursively from the end of the training data.

        Parameters
        ----------
        X : array, Series or data frame
            A table of the same form as in ``fit``, with later dates and their covariates. Its sales are
            ignored and may be NaN. Without dates, its rows directly follow the training data. A series with
            no history is forecast at the median level of the others.

        Returns
        -------
        ndarray of float
            Never negative. Of shape (periods, series) for a wide table, and (rows,) for a long one or a
            Series.
        """
        check_is_fitted(self, "regressor_")
        table = self._read_table(X, self._schema)
        gap = 0 if table.panel.start is None else table.panel.start - self._period_count
        if gap < 0:
            calendar = table.layout.calendar
            last_date = calendar and calendar.get_dates(np.array([self._period_count - 1]))[0]
            raise ValueError(
                f"X starts on {format_label(table.dates[0])}, and training ended on "
                f"{format_label(last_date)}: only later periods can be forecast. Drop the earlier rows, or "
                "split by date with PanelTimeSeriesSplit."
            )
        forecast = self._simulate_forecast(table.panel, gap)
        return table.from_grid(forecast * self._scale[table.panel.fitted_index, None])

    def _read_table(self, X: Any, schema: Schema | None) -> Table:
        columns = Columns(
            self.id_col, self.time_col, self.target_col, None, self.covariates, closed_col=self.closed_col
        )
        return read_table(X, columns, schema=schema, allow_gaps=True)

    def _read_weights(self, X: Any, table: Table, cells: tuple[NDArray, NDArray]) -> NDArray | None:
        """Return the values of ``weight_col`` at ``cells``, or None without that parameter."""
        if self.weight_col is None:
            return None
        names = table.schema.names
        is_valid = table.is_long and names is not None and self.weight_col in names
        require("weight_col", self.weight_col, is_valid, "None or a column of a long table")
        weights = table.to_grid(nw.from_native(X).get_column(self.weight_col).to_numpy())[cells]
        is_valid = (weights >= 0).all()
        require("weight_col", self.weight_col, is_valid, "a column with no missing or negative weight")
        return weights

    def _simulate_forecast(self, panel: Panel, gap: int) -> NDArray:
        """Return the scaled forecasts of a panel that starts ``gap`` periods after the end of training."""
        periods = self._period_count + np.arange(gap + panel.sales.shape[1])
        calendar, hour_of_week = _encode_calendar(self._schema, periods, self._period_count)
        covariates = _stack_covariates(panel, self._covariate_means, gap)
        is_open = np.ones(covariates.shape[:2], bool)
        if panel.closed is not None:
            is_open[:, gap:] = ~panel.closed
        # In training, a closure or a weekday with no rows was always an unknown lag.
        is_known_lag = is_open & self._is_hour_observed[panel.fitted_index[:, None], hour_of_week]

        noise, rng = self._noise[panel.fitted_index], np.random.default_rng(0)
        path_count, forecast = noise.shape[1], np.empty(is_open.shape)
        max_lag_value = self._max_scaled_sales[panel.fitted_index, None]
        paths = self._last_lags[panel.fitted_index].repeat(path_count, axis=0)
        for step in range(len(periods)):
            dates = np.tile(calendar[step], (len(paths), 1))
            features = np.hstack([paths[:, -self.lags_], dates, covariates[:, step].repeat(path_count, 0)])
            predictions = np.reshape(self.regressor_.predict(features), noise.shape).astype(float)
            forecast[:, step] = np.maximum(predictions.mean(axis=1), 0)
            draws = np.maximum(predictions, EPSILON) * noise[:, rng.permutation(path_count)]
            draws = _calibrate_draws(draws, self._mean_ratio * forecast[:, [step]], max_lag_value)
            draws[~is_known_lag[:, step]] = SCALED_MEAN
            paths = np.column_stack([paths[:, 1:], draws.ravel()])
        return (forecast * is_open)[:, gap:]


def _parse_lags(lags: Any) -> NDArray:
    """Return the distinct lags, from the oldest to the newest."""
    lag_list = range(1, lags + 1) if is_count(lags) else lags
    is_valid = np.ndim(lag_list) == 1 and len(lag_list) > 0 and all(map(is_count, lag_list))
    require("lags", lags, is_valid, "an integer of 1 or more, or a list of them")
    return np.unique(np.asarray(lag_list, int))[::-1]


def _compute_demand_and_age(panel: Panel) -> tuple[NDArray, NDArray]:
    """Return the sales with NaN where demand is unobserved, and the number of periods since launch."""
    age = np.logical_or.accumulate(panel.sales > 0, axis=1).cumsum(axis=1)
    # A series with no sale keeps its zeros, so that its forecast is 0.
    is_unobserved = (age == 0) & (age[:, -1:] > 0)
    if panel.closed is not None:
        is_unobserved |= panel.closed
    return np.where(is_unobserved, np.nan, np.maximum(panel.sales, 0)), age


def _compute_series_means(grid: NDArray) -> NDArray:
    """Return the mean of each row followed by their median, which also replaces an undefined mean."""
    counts = np.count_nonzero(~np.isnan(grid), axis=1)
    means = np.nansum(grid, axis=1, dtype=float) / np.maximum(counts, 1)
    median = np.median(means[counts > 0]) if counts.any() else 0.0
    return np.append(np.where(counts > 0, means, median), median)


def _round_subunit_values(grid: NDArray, is_known: NDArray) -> NDArray:
    """Round the values under one unit to 0 or one unit, carrying the remainder forward in time.

    Such a value is an estimate weighted by the probability of a stockout, so as a lag it reveals later sales.
    The unit is a series' smallest repeated value, provided that twice that value occurs too and none between
    the two is repeated. A series with no unit is unchanged.
    """
    ordered = np.sort(np.where(is_known & (grid > 0), grid, np.inf), axis=1)
    is_repeated = ordered[:, MIN_REPEAT_COUNT - 1 :] == ordered[:, : 1 - MIN_REPEAT_COUNT]
    repeated = np.where(is_repeated, ordered[:, MIN_REPEAT_COUNT - 1 :], np.inf)
    unit = repeated.min(axis=1, keepdims=True, initial=np.inf)
    has_unit = np.isfinite(unit) & np.isclose(ordered, 2 * unit).any(axis=1, keepdims=True)
    has_unit &= ~((repeated > unit) & (repeated < 1.99 * unit)).any(axis=1, keepdims=True)
    is_subunit, unit = has_unit & is_known & (grid < unit), np.where(has_unit, unit, 1)
    unit_counts = np.rint((is_subunit * grid).cumsum(axis=1) / unit)
    return np.where(is_subunit, unit * np.diff(unit_counts, prepend=0), grid)


def _encode_calendar(schema: Schema, periods: NDArray, training_length: int) -> tuple[NDArray, NDArray]:
    """Return the one-hot features and the hour of the week of ``periods`` (0 is the first of fit)."""
    calendar = schema.calendar
    if calendar is None or calendar.periods_per_year is None:
        return np.empty((len(periods), 0)), np.zeros(len(periods), int)
    dates, periods_per_year = pd.DatetimeIndex(calendar.get_dates(periods)), calendar.periods_per_year
    # The hour is informative only for periods under a day, and the weekday for periods under a week.
    hour_count, weekday_count = 24 * (periods_per_year > 366), 7 * (periods_per_year > 53)
    month_count = 12 * (training_length >= int(MIN_YEARS_FOR_MONTH * periods_per_year))
    hour, weekday, month = (field.to_numpy() for field in (dates.hour, dates.day_of_week, dates.month - 1))
    fields = (hour, hour_count), (weekday, weekday_count), (month, month_count)
    one_hot = np.hstack([values[:, None] == np.arange(count) for values, count in fields])
    return one_hot, 24 * weekday * (weekday_count > 0) + hour * (hour_count > 0)


def _stack_covariates(panel: Panel, covariate_means: list[NDArray], gap: int = 0) -> NDArray:
    """Return an array of shape (series, gap + periods, covariates), with the series' mean where unknown."""
    series_count, period_count = panel.sales.shape
    values = np.empty((series_count, gap + period_count, len(panel.covariates)))
    for index, (grid, means) in enumerate(zip(panel.covariates, covariate_means, strict=True)):
        values[:, :, index] = means[panel.fitted_index, None]
        np.copyto(values[:, gap:, index], grid, where=~np.isnan(grid))
    return values


def _estimate_noise(
    predictions: NDArray, target: NDArray, series: NDArray, series_count: int, path_count: int
) -> NDArray:
    """Return ``path_count`` evenly spaced quantiles of target / prediction for each series.

    ``series`` holds the series of each training row, in ascending order. The quantiles are weighted by the
    prediction, because the ratio is uninformative where almost no sale is expected, as at night.
    """
    recency = np.bincount(series).cumsum()[series] - np.arange(len(series)) - 1
    rows = np.flatnonzero(recency < RESIDUAL_COUNT)
    predictions = np.maximum(predictions[rows], EPSILON)
    ratios = np.ones((series_count, RESIDUAL_COUNT))
    weights = np.full_like(ratios, EPSILON)
    cells = series[rows], recency[rows]
    ratios[cells], weights[cells] = target[rows] / predictions, predictions
    levels = (np.arange(path_count) + 0.5) / path_count
    quantiles = np.quantile(ratios, levels, axis=1, weights=weights, method="inverted_cdf").T
    # If all quantiles of a slow mover are 0, one path receives the whole forecast.
    quantiles[:, -1] += EPSILON
    return quantiles


def _calibrate_draws(draws: NDArray, mean: NDArray, maximum: NDArray) -> NDArray:
    """Rescale each row to ``mean``, and shrink it towards that mean until no draw exceeds ``maximum``.

    The exact mean spares a linear regressor any sampling error. The bound keeps the lags within the range of
    the training data, beyond which a regressor with a log link diverges.
    """
    deviations = mean * (draws / draws.mean(axis=1, keepdims=True) - 1)
    shrinkage = (maximum - mean) / np.maximum(deviations.max(axis=1, keepdims=True), EPSILON)
    return mean + shrinkage.clip(0, 1) * deviations
