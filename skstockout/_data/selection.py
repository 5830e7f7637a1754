"""Select series and periods of a panel or of a block."""

from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .panel import Panel

# The grids of a panel, other than its covariates, each with the value that carries no information.
GRID_FILL_VALUES = {
    "sales": np.nan,
    "has_row": False,
    "stockout": 0,
    "closed": False,
    "stock_label": np.nan,
    "on_hand": np.nan,
}
PERIOD_FIELDS = ("clock", "time_of_year", "time_of_month")


def get_group_codes(panel: Panel) -> list[NDArray]:
    """Return the codes of the series in each grouping: the whole panel, the stores, each group column."""
    return [np.zeros(len(panel.sales), int), *([] if panel.store is None else [panel.store]), *panel.groups]


def select_panel(panel: Panel, series: slice | NDArray = slice(None), periods: slice = slice(None)) -> Panel:
    """Return some series and periods of a panel. Group codes keep their values."""

    def select_fields(names: Any, select: Callable[[NDArray], NDArray]) -> dict[str, Any]:
        return {name: select(values) for name in names if (values := getattr(panel, name)) is not None}

    return replace(
        panel,
        **select_fields(GRID_FILL_VALUES, lambda grid: grid[series, periods]),
        **select_fields(PERIOD_FIELDS, lambda values: values[periods]),
        **select_fields(("fitted_index", "store"), lambda values: values[series]),
        covariates=tuple(grid[series, periods] for grid in panel.covariates),
        groups=tuple(codes[series] for codes in panel.groups),
        start=(panel.start or 0) + (periods.start or 0),
        horizon=max(panel.horizon - len(panel.clock) + periods.indices(len(panel.clock))[1], 0),
    )


def select_series[B](block: B, rows: NDArray) -> B:
    """Return some rows of a dataclass whose arrays, at any depth, all have a row per series."""

    def select(value: Any) -> Any:
        if isinstance(value, Panel):
            return select_panel(value, rows)
        if is_dataclass(value) and not isinstance(value, type):
            return replace(
                value, **{field.name: select(getattr(value, field.name)) for field in fields(value)}
            )
        return value[rows] if isinstance(value, np.ndarray) else value

    return select(block)


def get_year_slots(panel: Panel, slot_count: int) -> NDArray:
    """Return the part of the year, of ``slot_count`` equal parts, in which each period lies."""
    assert panel.time_of_year is not None
    return np.minimum((panel.time_of_year * slot_count).astype(int), slot_count - 1)


def find_row_ranges(panel: Panel) -> tuple[NDArray, NDArray]:
    """Return the period of the first row of each series, and the period after its last row."""
    has_row = np.ones((1, len(panel.clock)), bool) if panel.has_row is None else panel.has_row
    return has_row.argmax(axis=1), has_row.shape[1] - has_row[:, ::-1].argmax(axis=1)


def concatenate_series[B](blocks: Sequence[B]) -> B:
    """Join results of ``select_series`` that cover the same periods."""

    def concatenate(name: str, values: Sequence[Any]) -> Any:
        first = values[0]
        if is_dataclass(first) and not isinstance(first, type):
            names = [field.name for field in fields(first)]
            return replace(
                first, **{name: concatenate(name, [getattr(item, name) for item in values]) for name in names}
            )
        if isinstance(first, tuple):
            return tuple(concatenate(name, parts) for parts in zip(*values, strict=True))
        return (
            np.concatenate(values) if isinstance(first, np.ndarray) and name not in PERIOD_FIELDS else first
        )

    return concatenate("", blocks) if len(blocks) > 1 else blocks[0]
