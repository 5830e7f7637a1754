"""Run-length encoding of a (series, periods) mask, in flat arrays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Runs:
    """Runs of member cells. Only a break cell or the end of a series ends a run: other cells are skipped.

    Attributes
    ----------
    shape : (series count, period count)
    cells, run_index : int arrays of shape (cells,)
        The flat index of each member in the grid, and its run.
    first, length, series : int arrays of shape (runs,)
        The index in ``cells`` at which each run starts, its number of cells and its row.
    ending_cells : int array of shape (runs,)
        The flat index of the break that ends each run, or of the last cell of a trailing run.
    is_leading, is_trailing : bool arrays of shape (runs,)
        Whether no break precedes, or follows, the run in its series.
    cell_count : int array of shape (series,)
    open_series, open_cells : int arrays
        The series that are within a run at the checkpoint, and the index in ``cells`` of its latest member.
    is_empty_before_checkpoint : bool array of shape (series,)
        Whether no member or break precedes the checkpoint.
    """

    shape: tuple[int, int]
    cells: NDArray
    run_index: NDArray
    first: NDArray
    length: NDArray
    series: NDArray
    ending_cells: NDArray
    is_leading: NDArray
    is_trailing: NDArray
    cell_count: NDArray
    open_series: NDArray
    open_cells: NDArray
    is_empty_before_checkpoint: NDArray

    @property
    def last(self) -> NDArray:
        """The index in ``cells`` at which each run ends."""
        return self.first + self.length - 1

    def get_periods(self, index: NDArray | slice = slice(None)) -> NDArray:
        """Return the periods of ``cells[index]``."""
        cells = self.cells[index]
        return cells - cells // self.shape[1] * self.shape[1]  # NumPy's % is several times slower

    def gather_cells(self, grid: NDArray) -> NDArray:
        """Return the values of a grid at the cells."""
        return grid.take(self.cells, mode="wrap")  # the default checks bounds, at up to twice the time

    def expand_runs(self, run_values: NDArray) -> NDArray:
        """Return the value of its run for each cell."""
        return run_values.take(self.run_index, mode="wrap")

    def expand_series(self, series_values: NDArray) -> NDArray:
        """Return the value of its series for each cell."""
        return np.repeat(series_values, self.cell_count)

    def make_grid(self, cell_values: NDArray) -> NDArray:
        """Return a grid with ``cell_values`` at the cells and 0 elsewhere."""
        grid = np.zeros(self.shape, cell_values.dtype)
        grid.reshape(-1)[self.cells.astype(np.intp)] = cell_values
        return grid

    def sum_by_run(self, cell_values: NDArray) -> NDArray:
        """Sum the values of each run."""
        if cell_values.dtype == bool:  # few are false
            false_count = np.bincount(self.run_index[~cell_values], minlength=len(self.first))
            return (self.length - false_count).astype(np.float32)
        return np.bincount(self.run_index, cell_values).astype(np.float32)

    def get_initial_values(self, initial: NDArray) -> NDArray:
        """Return the series' row of ``initial`` for each leading run, and 0 for the other runs."""
        values = np.zeros((len(self.first), *initial.shape[1:]), initial.dtype)
        values[self.is_leading] = initial[self.series[self.is_leading]]
        return values

    def make_state(self, open_values: NDArray, initial: NDArray | None) -> NDArray:
        """Return a row per series: its value at ``open_cells`` if a run is open at the checkpoint, or 0."""
        state = np.zeros((self.shape[0], *open_values.shape[1:]), open_values.dtype)
        if initial is not None:
            state[self.is_empty_before_checkpoint] = initial[self.is_empty_before_checkpoint]
        state[self.open_series] = open_values
        return state

    def accumulate(
        self, cell_values: NDArray, initial: NDArray | None, is_causal: bool
    ) -> tuple[NDArray, NDArray]:
        """Return for each cell the sum of its run (if ``is_causal``, up to the cell), and the state.

        The state, like ``initial``, is the sum of each series' open run at the checkpoint.
        """
        offset = (
            np.zeros(len(self.first), np.float32) if initial is None else self.get_initial_values(initial)
        )
        if is_causal:
            running = np.cumulative_sum(cell_values, dtype=float, include_initial=True)
            sums = (running[1:] + self.expand_runs(offset - running[self.first])).astype(np.float32)
            return sums, self.make_state(sums[self.open_cells], initial)
        open_runs = self.run_index[self.open_cells]
        lengths = self.open_cells + 1 - self.first[open_runs]
        index = np.arange(lengths.sum()) + np.repeat(self.open_cells + 1 - np.cumsum(lengths), lengths)
        open_sums = np.bincount(np.repeat(np.arange(len(lengths)), lengths), cell_values[index], len(lengths))
        state = self.make_state(open_sums.astype(np.float32) + offset[open_runs], initial)
        return self.expand_runs(offset + self.sum_by_run(cell_values)), state


def find_runs(is_member: NDArray, is_break: NDArray, checkpoint: int = 0) -> Runs:
    """Encode the runs of a mask. ``checkpoint`` is the period before which open runs are recorded."""
    series_count, period_count = is_member.shape
    is_event = is_member | is_break
    is_event[:, 1:] &= ~(is_break[:, 1:] & is_break[:, :-1])  # of consecutive breaks, the first suffices
    events = np.flatnonzero(is_event)
    event_index = np.flatnonzero(is_member.take(events))
    cells = events.take(event_index).astype(np.int32)

    row_offsets = np.arange(series_count + 1) * period_count
    first_events = np.searchsorted(events, row_offsets)
    is_first_event = np.zeros(len(events) + 1, bool)
    is_first_event[first_events] = True
    is_run_start = is_first_event.take(event_index)
    is_run_start[1:] |= np.diff(event_index) > 1
    is_run_start[:1] = True
    first = np.flatnonzero(is_run_start).astype(np.int32)
    length = np.diff(first, append=np.int32(len(cells)))
    next_events = event_index.take(first + length - 1) + 1
    is_trailing = is_first_event.take(next_events)

    latest_events = np.searchsorted(events, row_offsets[:-1] + checkpoint) - 1
    is_empty = latest_events < first_events[:-1]
    open_series = np.flatnonzero(~is_empty)
    open_series = open_series[is_member.take(events[latest_events[open_series]])]
    return Runs(
        shape=(series_count, period_count),
        cells=cells,
        run_index=np.cumsum(is_run_start, dtype=np.int32) - 1,
        first=first,
        length=length,
        series=cells.take(first) // period_count,
        ending_cells=events.take(next_events - is_trailing).astype(np.int32),
        is_leading=is_first_event.take(event_index.take(first)),
        is_trailing=is_trailing,
        cell_count=np.diff(np.searchsorted(event_index, first_events)),
        open_series=open_series,
        open_cells=np.searchsorted(event_index, latest_events[open_series]),
        is_empty_before_checkpoint=is_empty,
    )
