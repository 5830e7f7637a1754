"""The detector's findings as labels and as events, which are runs of flagged periods."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._data.observations import Availability, Observations
from .._stats.run_length import Runs, find_runs
from .._stats.sums import find_last_index

# The values of Availability, then two more for periods that are on sale.
LABELS = np.array(
    ["in stock", "not launched", "closed", "off-season", "delisted", "stockout", "unknown"], object
)
_STOCKOUT, _UNKNOWN = np.uint8(len(Availability)), np.uint8(len(Availability) + 1)

# The event codes. A break ends an event, and a skipped or missing period does not. The others are flagged.
BREAK, SKIPPED, MISSING, RECORDED, DETECTED, PHANTOM = np.arange(6, dtype=np.uint8)
SOURCES = np.array(["recorded", "detected", "phantom"])


def get_recorded_mask(block: Observations) -> NDArray:
    """Return the stockouts that a label verifies, and the recorded ones where the item is on sale."""
    record, label = block.panel.stockout, block.panel.stock_label
    mask = np.zeros(block.shape, bool) if record is None else (record > 0) & block.is_on_sale
    return mask if label is None else mask | (label == 1)


def compute_label_codes(block: Observations, flags: NDArray) -> NDArray:
    """Return the index in ``LABELS`` of each cell."""
    return np.where(flags, _STOCKOUT, block.availability + block.is_missing * _UNKNOWN)


def compute_event_codes(block: Observations, flags: NDArray) -> NDArray:
    """Return the event code of each cell. Closures and returns are skipped."""
    has_stock = False if block.panel.on_hand is None else block.panel.on_hand > 0
    is_missing, is_closed = block.is_missing, block.availability == np.uint8(Availability.CLOSED)
    conditions = [get_recorded_mask(block), flags & has_stock, flags]
    conditions += [is_missing & np.isnan(block.panel.sales), is_missing | is_closed]
    return np.select(conditions, [RECORDED, PHANTOM, DETECTED, MISSING, SKIPPED], BREAK)


def compute_lost_units(sales: NDArray, demand: NDArray, codes: NDArray) -> NDArray:
    """Return demand minus sales. Sales that are missing were not lost, unless a stockout is recorded."""
    lost = demand - np.where(np.isnan(sales) & (codes == RECORDED), 0, sales)
    return np.nan_to_num(lost, copy=False)


@dataclass(frozen=True)
class Events:
    """Runs of flagged periods. The arrays have a value for each run.

    Attributes
    ----------
    is_running : bool array
        Whether the run reaches the last period of the grid, but for closures and returns.
    source : array of str
        The source of the last period of a running event, and of most periods of any other.
    """

    runs: Runs
    is_running: NDArray
    source: NDArray

    def sum_cells(self, grid: NDArray) -> NDArray:
        """Sum a grid over the flagged periods of each event."""
        return np.bincount(self.runs.run_index, grid.take(self.runs.cells)).astype(float)


def find_events(codes: NDArray) -> Events:
    """Find the events in a grid of event codes."""
    runs = find_runs(codes >= RECORDED, codes == BREAK)
    is_running = runs.get_periods(runs.last) == find_last_index(codes != SKIPPED)[runs.series]
    sources = runs.gather_cells(codes) - RECORDED
    counts = [runs.sum_by_run(sources == index) for index in range(len(SOURCES))]
    return Events(
        runs, is_running, SOURCES[np.where(is_running, sources[runs.last], np.argmax(counts, axis=0))]
    )
