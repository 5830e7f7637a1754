"""The weekdays of daily sales that are closed for only a part of the data, such as the Sundays of winter."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._data.observations import Availability, Observations, State
from .slot_evidence import get_no_sale_mask


@dataclass(frozen=True)
class WeekdayChanges:
    """A weekday is closed if it sells in none of ``week_count`` successive weeks.

    Two others must sell in all of them, which rules out a stockout, and five weekdays in all or in none,
    which rules out chance.
    """

    week_count: int


def compute_weekday_changes(
    parameters: WeekdayChanges, block: Observations, state: State
) -> tuple[Observations, State]:
    """Mark the closed weekdays: if ``block.is_causal``, from the week that reaches ``week_count``."""
    week_count, length = parameters.week_count, 7 * parameters.week_count
    grids = {"has_sale": block.has_sale, "has_no_sale": get_no_sale_mask(block)}
    no_history = np.zeros((block.shape[0], length), bool)
    grids = {name: np.hstack([state.get(name, no_history), grid]) for name, grid in grids.items()}
    is_closed = _reduce_weeks(np.logical_and, grids["has_no_sale"], week_count)[:, 7:]
    always_sells = _reduce_weeks(np.logical_and, grids["has_sale"], week_count)
    rows = np.flatnonzero(is_closed.any(axis=1) & always_sells.any(axis=1))
    always_sells = always_sells[rows]
    never_sells = _reduce_weeks(np.logical_and, ~grids["has_sale"][rows], week_count)
    open_count, closed_count = (
        sum(mask.view(np.uint8)[:, lag : lag + block.shape[1]] for lag in range(1, 8))
        for mask in (always_sells, never_sells)
    )
    is_regular = np.logical_and(open_count >= 2, open_count + closed_count >= 5)
    if not block.is_causal:  # the counts look back, so they lag a change by up to a week
        is_regular[:, :-7] |= is_regular[:, 7:]
    is_closed = is_closed[rows] & is_regular
    if is_closed.any():
        if not block.is_causal:
            is_closed = _reduce_weeks(np.logical_or, np.hstack([is_closed, no_history[rows, 7:]]), week_count)
        mask = np.zeros(block.shape, bool)
        mask[rows] = is_closed
        block = block.mark_unavailable(mask, Availability.CLOSED)
    return block, {
        name: grid[:, block.checkpoint : block.checkpoint + length] for name, grid in grids.items()
    }


def _reduce_weeks(function: np.ufunc, grid: NDArray, week_count: int) -> NDArray:
    """Combine each day with its weekday in the following weeks, by doubling the window."""
    size = 1
    while size < week_count:
        shift = min(size, week_count - size)
        grid, size = function(grid[:, : -7 * shift], grid[:, 7 * shift :]), size + shift
    return grid
