"""The last periods of the data, which precede a later batch."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.panel import Panel
from .._data.selection import GRID_FILL_VALUES, select_panel
from .alignment import AlignmentParameters


def get_period_range(panel: Panel) -> tuple[int, int]:
    """Return the first period of a panel and the one after its last, counted from the start of ``fit``."""
    return panel.start or 0, (panel.start or 0) + len(panel.clock)


def copy_history(panel: Panel, checkpoint: int) -> Panel:
    """Return a copy of the periods from ``checkpoint`` on. The series must be sorted by ``fitted_index``."""
    return deepcopy(select_panel(panel, periods=slice(checkpoint, None)))


def merge_history(
    history: Panel, batch: Panel, alignment: AlignmentParameters, absent_series: NDArray, stop: int
) -> Panel:
    """Return the periods from the start of ``history`` to ``stop``, preferring the batch's rows.

    The result has the series of the batch, then ``absent_series`` of the history.
    """
    (start, end), (batch_start, batch_end) = get_period_range(history), get_period_range(batch)
    fitted_index = np.append(batch.fitted_index, absent_series)
    rows = np.flatnonzero((fitted_index >= 0) & (fitted_index < len(history.sales)))
    history_rows, history_periods = fitted_index[rows], slice(0, min(end, stop) - start)
    batch_periods, has_row = slice(batch_start - start, batch_end - start), batch.has_row

    def merge_grids(old: NDArray | None, new: NDArray | None, fill_value: float) -> Any:
        if (template := old if new is None else new) is None:
            return None
        grid = np.full((len(fitted_index), stop - start), fill_value, template.dtype)
        if old is not None:
            grid[rows, history_periods] = old[history_rows, history_periods]
        if new is not None:
            np.copyto(grid[: len(new), batch_periods], new, where=True if has_row is None else has_row)
        return grid

    def merge_codes(old: NDArray, new: NDArray) -> NDArray:
        """Translate the history's group codes through the series that both have."""
        mapping, shared = new.max() + 1 + np.arange(old.max() + 1), rows < len(new)
        mapping[old[history_rows[shared]]] = new[rows[shared]]
        return np.unique(np.append(new, mapping[old[absent_series]]), return_inverse=True)[1]

    history, batch = (
        replace(panel, has_row=np.ones(panel.sales.shape, bool)) if panel.has_row is None else panel
        for panel in (history, batch)
    )
    fields = {
        name: merge_grids(getattr(history, name), getattr(batch, name), value)
        for name, value in GRID_FILL_VALUES.items()
    }
    periods = np.arange(start, stop)
    for name, values in (
        alignment.get_calendar(periods) | {"clock": periods - batch_start + batch.clock[0]}
    ).items():
        values[history_periods], values[batch_periods] = (
            getattr(history, name)[history_periods],
            getattr(batch, name),
        )
        fields[name] = values
    if batch.store is not None and history.store is not None:
        fields["store"] = merge_codes(history.store, batch.store)
    return replace(
        batch,
        **fields,
        fitted_index=fitted_index,
        start=start,
        covariates=tuple(
            merge_grids(*grids, np.nan) for grids in zip(history.covariates, batch.covariates, strict=True)
        ),
        groups=tuple(map(merge_codes, history.groups, batch.groups, strict=True)),
    )
