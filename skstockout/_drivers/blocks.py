"""Split a panel into blocks of series."""

import numpy as np
from numpy.typing import NDArray

from .._config import ModelConfig
from .._data.observations import Observations, classify_cells
from .._data.panel import Panel
from .._data.selection import find_row_ranges, select_panel
from .._parallel import Blocks, Mapper


def split_panel(
    panel: Panel,
    config: ModelConfig,
    mapper: Mapper,
    checkpoint: int,
    parameter_index: NDArray | None = None,
    *,
    has_state: bool = False,
) -> Blocks[Observations]:
    """Return the blocks. Without ``parameter_index`` (in a fit), parameter rows follow the blocks.

    Each block covers only the periods in which its series have rows, so that the cost follows the rows and
    not the calendar. A carried state holds at the first period, so with ``has_state`` blocks cover them all.
    """
    series_count, period_count = panel.sales.shape
    if panel.has_row is None or has_state:
        block_count = -(-panel.sales.size // config.block_cell_count)
        block_count += block_count % 2 if block_count > 1 else 0  # two threads share an even number equally
        height = -(-series_count // block_count)
        extents = [
            (slice(top, top + height), slice(0, period_count)) for top in range(0, series_count, height)
        ]
    else:
        extents = _group_by_lifetime(panel, config)
    order = np.argsort(np.concatenate([np.arange(series_count)[series] for series, _ in extents]))
    index = order if parameter_index is None else parameter_index

    def make_block(extent: tuple[slice | NDArray, slice]) -> Observations:
        series, periods = extent
        part = select_panel(panel, series, periods)
        return Observations(
            panel=part,
            series=series,
            periods=periods,
            parameter_index=index[series],
            checkpoint=min(max(checkpoint - periods.start, 0), len(part.clock)),
            is_causal=config.is_causal,
            is_new=index[series] < 0,
            **classify_cells(part),
        )

    return Blocks(
        list((mapper if len(extents) > 1 else map)(make_block, extents)), period_count, mapper, order
    )


def _group_by_lifetime(panel: Panel, config: ModelConfig) -> list:
    """Return the series and the periods of each block, grouping series whose rows start at similar times."""
    starts, stops = find_row_ranges(panel)
    # A series that may continue in the next batch needs its state at the end.
    stops[stops >= len(panel.clock) - config.max_gap_length] = len(panel.clock)
    order, extents = np.lexsort((stops, starts)), []
    while len(order):
        rows = order[: config.block_cell_count // (stops[order[0]] - starts[order[0]]) + 1]
        block_stops = np.maximum.accumulate(stops[rows])
        cell_counts = (block_stops - starts[rows[0]]) * np.arange(1, len(rows) + 1)
        padding = cell_counts - np.cumsum(stops[rows] - starts[rows])
        is_allowed = (cell_counts <= config.block_cell_count) & (padding <= config.max_padding)
        height = max(int(is_allowed.sum()), 1)
        extents.append((np.sort(rows[:height]), slice(int(starts[rows[0]]), int(block_stops[height - 1]))))
        order = order[height:]
    return extents
