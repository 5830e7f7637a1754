"""The partitions of time into slots in which an absence can recur."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from .._config.availability import AvailabilityConfig
from .._data.observations import Observations
from .._data.panel import Panel
from .._stats.sums import count_by_series
from .slot_evidence import get_no_sale_mask

# 28.5 gives the right day of February in every year.
_MONTH_LENGTHS = np.array([31, 28.5, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])


@dataclass(frozen=True)
class Cycle:
    """A cycle of the clock, the days of the month from either end, or a covariate being zero or not."""

    kind: Literal["season", "listing", "month_start", "month_end", "covariate"]
    slot_count: int
    covariate_index: int = 0

    def get_slots(self, panel: Panel) -> NDArray:
        """Return the slot of each period. For a covariate, return that of each cell, or -1 at its gaps."""
        if self.kind == "covariate":
            values = panel.covariates[self.covariate_index]
            return (values != 0).view(np.int8) - 2 * np.isnan(values).view(np.int8)
        if self.kind in ("season", "listing"):
            return panel.clock % self.slot_count
        assert panel.time_of_year is not None
        assert panel.time_of_month is not None
        month = np.rint(12 * panel.time_of_year - panel.time_of_month).astype(int) % 12
        share = panel.time_of_month if self.kind == "month_start" else 1 - panel.time_of_month
        return (share * _MONTH_LENGTHS[month]).astype(int).clip(max=self.slot_count - 1)


def find_listing_length(block: Observations, config: AvailabilityConfig) -> NDArray:
    """Return the lag at which the zero runs of each series repeat, or 0.

    Only a month and whole weeks are tried. Some number of weeks is a multiple of any short cycle.
    """
    step, has_no_sale = max(round(7 * config.periods_per_day), 1), get_no_sale_mask(block)
    lags = np.union1d(np.arange(0, config.quarter_length + 1, step), round(30 * config.periods_per_day))
    lags = lags[3 * lags <= block.shape[1]]
    lengths, zeros, sales = (
        np.zeros(block.shape[0], int),
        count_by_series(has_no_sale),
        count_by_series(block.has_sale),
    )
    rows = np.flatnonzero(np.minimum(zeros, sales) > 2)
    if len(lags) < 3 or not len(rows):
        return lengths
    share = (zeros[rows] / (zeros + sales)[rows]).astype(np.float32)[:, None]
    residuals = has_no_sale[rows].astype(np.float32)
    residuals -= share
    residuals *= (has_no_sale | block.has_sale)[rows]
    covariance = _compute_autocovariance(residuals, lags)
    # Stockouts and trends give a covariance that decays. Only a cycle makes it rise again, and twice.
    baseline = (
        np.minimum.accumulate(covariance, axis=1).clip(0) + config.min_autocorrelation * covariance[:, :1]
    )
    is_peak = np.append(np.diff(covariance, axis=1) <= 0, np.ones((len(rows), 1), bool), axis=1)
    is_peak &= covariance > baseline
    index = np.flatnonzero(is_peak.any(axis=1))
    if len(index):
        surplus = (
            np.minimum(covariance[index], _compute_autocovariance(residuals[index], 2 * lags))
            - baseline[index]
        )
        surplus = surplus.clip(0) * is_peak[index]
        # The multiples of a cycle score about as well as the cycle does.
        lengths[rows[index]] = lags[(2 * surplus > surplus.max(axis=1, keepdims=True)).argmax(axis=1)]
    return lengths


def has_yearly_zero_runs(
    has_sale: NDArray, has_no_sale: NDArray, lag: int, min_autocorrelation: float
) -> NDArray:
    """Return whether each series' periods, or spans of eight periods, without sales recur after ``lag``."""
    result, parts = np.zeros(len(has_sale), bool), (np.s_[:, :-lag], np.s_[:, lag:])
    spans = [
        (np.packbits(has_sale[part], axis=1) == 0) & (np.packbits(has_no_sale[part], axis=1) > 0)
        for part in parts
    ]
    for earlier, later in [has_no_sale[part] for part in parts], spans:
        earlier_count, later_count = count_by_series(earlier), count_by_series(later)
        expected = earlier_count * later_count / earlier.shape[1]
        max_surplus = np.sqrt(earlier_count * later_count) - expected
        variance = expected * (1 - earlier_count / earlier.shape[1]) * (1 - later_count / earlier.shape[1])
        min_surplus = np.maximum(min_autocorrelation * max_surplus, 1.5 * np.sqrt(variance))
        result |= count_by_series(earlier & later) - expected > min_surplus
    return result


def _compute_autocovariance(residuals: NDArray, lags: NDArray) -> NDArray:
    period_count = residuals.shape[1]
    products = [np.vecdot(residuals[:, lag:], residuals[:, : period_count - lag]) for lag in lags]
    return np.column_stack(products) / (period_count - lags)
