"""One pass of a fitted estimator or pipeline over a table, with the grids that reports and plots show."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from ._availability.pipeline import fit_lifecycle
from ._data.panel import Panel, get_row_mask
from ._detecting_estimator import DetectingEstimator
from ._detection.events import (
    LABELS,
    compute_event_codes,
    compute_label_codes,
    compute_lost_units,
    get_recorded_mask,
)
from ._detector import HMMStockoutDetector
from ._drivers.fit import Stage
from ._drivers.result import Result
from ._estimator import StockoutEstimator
from ._filling_estimator import FillingEstimator
from ._io import Table
from ._pipelines import get_steps


@dataclass(frozen=True)
class Detection:
    """The result of the step that finds stockouts.

    Attributes
    ----------
    table : Table
        The input of that step. The grids have its series, and end with its periods.
    detector : DetectingEstimator or None
        None for an imputer alone, which knows only the recorded stockouts.
    """

    table: Table
    detector: DetectingEstimator | None
    detection: Result

    @property
    def has_row(self) -> NDArray:
        """The mask of the table's cells that have a row."""
        return get_row_mask(self.table.panel.has_row, self.table.panel.sales.shape)

    @cached_property
    def sales(self) -> NDArray:
        """The grid of the sales."""
        return self.detection.make_grid(lambda block: block.panel.sales)

    @cached_property
    def codes(self) -> NDArray:
        """The grid of event codes."""
        return self.detection.make_grid(
            lambda block: compute_event_codes(block, self._compute_flags(block)), np.uint8
        )

    @cached_property
    def probability(self) -> NDArray:
        """The grid of the probabilities of a stockout."""
        function = self.detector._compute_probabilities if self.detector else get_recorded_mask
        return self.detection.make_grid(function, np.float32)

    def get_labels(self, row: int) -> NDArray:
        """Return the labels of ``explain`` for one series."""
        grid = self.detection.make_grid(
            lambda block: compute_label_codes(block, self._compute_flags(block)), np.uint8
        )
        return LABELS[grid[row]]

    def make_backdated_codes(self) -> NDArray:
        """Return the event codes with each stockout extended to its likely start."""
        if self.detector is None or not self.detector._parameters.config.is_causal:
            return self.codes
        return self.detection.make_grid(self.detector._compute_backdated_codes, np.uint8)

    def _compute_flags(self, block: Any) -> NDArray:
        return self.detector._compute_flags(block) if self.detector else get_recorded_mask(block)


@dataclass(frozen=True)
class Assessment(Detection):
    """A detection with the result of the step that fills the stockouts, which may be the same step."""

    filler: FillingEstimator
    fills: Result

    @property
    def has_distribution(self) -> bool:
        """Whether the fills come from the demand model, and not from a baseline strategy."""
        return hasattr(self.filler, "predict_interval")

    @cached_property
    def demand(self) -> NDArray:
        """The grid that ``transform`` writes."""
        return self.fills.replace_sales(self.filler._compute_fills)

    @cached_property
    def lost_units(self) -> NDArray:
        """The grid of demand minus sales."""
        return compute_lost_units(self.sales, self.demand, self.codes)


class _AvailabilityEstimator(HMMStockoutDetector):
    """The stages of the detector that precede its demand model."""

    def _get_stages(self, panel: Panel) -> list[Stage]:
        return [fit_lifecycle]


def find_availability(panel: Panel, row: int) -> NDArray:
    """Return for one series the labels that a default detector gives before it looks for stockouts."""
    result = _AvailabilityEstimator()._fit_panel(panel)[2]
    return LABELS[result.make_grid(lambda block: block.availability, np.uint8)[row]]


def detect_stockouts(detector: DetectingEstimator, X: Any, stockout: Any) -> Detection:
    """Run a fitted detector or corrector."""
    table, result = detector._infer(X, stockout)
    return Detection(table, detector, result)


def assess_table(
    estimator: BaseEstimator, X: Any, stockout: Any, *, includes_history: bool = False
) -> Assessment:
    """Run the steps up to the one that fills. With ``includes_history``, the grids start earlier."""
    steps = get_steps(estimator)
    first = next((index for index, step in enumerate(steps) if isinstance(step, StockoutEstimator)), 0)
    match steps[first:]:
        case [FillingEstimator() as filler, *_]:
            first_step: StockoutEstimator = filler
        case [HMMStockoutDetector() as first_step, FillingEstimator() as filler, *_]:
            pass
        case _:
            raise TypeError(
                "estimator must be a StockoutCorrector, a StockoutImputer, or a Pipeline in which an imputer "
                f"directly follows an HMMStockoutDetector; got {estimator!r}."
            )
    for step in steps[:first]:
        X = step.transform(X)
    table, detection = first_step._infer(X, stockout)
    fills = (
        detection if first_step is filler else filler._infer(first_step._write(table, detection), stockout)[1]
    )
    if includes_history and table.panel.start is not None:
        periods = slice(-min(detection.blocks.period_count, fills.blocks.period_count), None)
        detection, fills = (
            replace(result, extent=(result.extent[0], periods)) for result in (detection, fills)
        )
    detector = first_step if isinstance(first_step, DetectingEstimator) else None
    return Assessment(table, detector, detection, filler, fills)
