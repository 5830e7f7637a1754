"""Alignment of a batch without dates to the fitted calendar."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.panel import Panel
from .._demand.season_selection import select_frequent_series
from .._stats.sums import EPSILON, sum_by_slot

_RECENT_PERIOD_COUNT = 60


@dataclass(frozen=True)
class AlignmentParameters:
    """The calendar of ``fit``, and the seasonal profile of some frequent sellers.

    Attributes
    ----------
    sample : int array
        The ``fitted_index`` of those series.
    profile : array of shape (sample, slots)
        Their mean square root of sales in each slot of the longest cycle.
    """

    period_count: int
    periods_per_year: float | None
    time_of_year: NDArray | None
    time_of_month: NDArray | None
    sample: NDArray
    profile: NDArray

    def get_calendar(self, periods: NDArray) -> dict[str, Any]:
        """Return the calendar fields of a panel at periods since the start of ``fit``, or outside it."""
        nearest = periods.clip(0, self.period_count - 1)
        years = (periods - nearest) / (self.periods_per_year or 1)
        fields = {"time_of_year": (self.time_of_year, 1), "time_of_month": (self.time_of_month, 12)}
        return {
            name: (values[nearest] + years * rate) % 1
            for name, (values, rate) in fields.items()
            if values is not None
        }


def fit_alignment(panel: Panel, season_lengths: tuple[int, ...]) -> AlignmentParameters:
    """Record the profile. A dated fit needs it too: forecasting libraries follow one with undated arrays."""
    slot_count, sample = (
        max(season_lengths, default=1),
        select_frequent_series(panel.sales[:, -_RECENT_PERIOD_COUNT:]),
    )
    roots, counts = (
        sum_by_slot(grid, panel.clock % slot_count, slot_count) for grid in _stabilize(panel.sales[sample])
    )
    calendar = panel.periods_per_year, panel.time_of_year, panel.time_of_month
    return AlignmentParameters(len(panel.clock), *calendar, sample, roots / np.maximum(counts, 1))


def align_batch(parameters: AlignmentParameters, panel: Panel, end: int, is_causal: bool) -> Panel:
    """Give an undated batch a start and a calendar. ``end`` is the period after the last one seen.

    A batch at least as long as the training data starts where that did. A shorter one is a recent window: it
    follows ``end``, at the time of year of the last periods seen. The seasonal phase comes from the sales.
    """
    if panel.start is not None:
        return panel
    period_count = len(panel.clock)
    is_window = period_count < parameters.period_count
    phase = 0 if is_causal and not is_window else _estimate_phase(parameters, panel, is_causal)
    calendar = parameters.get_calendar(np.arange(period_count) + (end - period_count) * is_window)
    return replace(
        panel,
        start=end * is_window,
        clock=panel.clock + phase,
        periods_per_year=parameters.periods_per_year,
        **calendar,
    )


def _estimate_phase(parameters: AlignmentParameters, panel: Panel, is_causal: bool) -> NDArray:
    """Return the shift that best fits the sales to the profile: if ``is_causal``, the best so far."""
    _, rows, sample_rows = np.intersect1d(panel.fitted_index, parameters.sample, return_indices=True)
    (roots, is_observed), profile = _stabilize(panel.sales[rows]), parameters.profile[sample_rows]
    weighted = profile / (profile.mean(axis=1, keepdims=True) ** 2 + EPSILON)
    gain = 2 * weighted.T @ roots - (weighted * profile).T @ is_observed  # of shape (slots, periods)
    slots = (np.arange(len(gain))[:, None] + panel.clock) % len(gain)
    phases = np.take_along_axis(gain, slots, axis=0).cumsum(axis=1).argmax(axis=0)
    return phases if is_causal else phases[-1]


def _stabilize(sales: NDArray) -> tuple[NDArray, NDArray]:
    """Return the square roots of the sales, which stabilise their variance, and where they are known."""
    return np.sqrt(np.fmax(sales, 0)), (sales >= 0).astype(float)
