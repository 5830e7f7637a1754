"""The blocks of a panel, and the threads that process them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from ._data.observations import Observations
from ._data.selection import concatenate_series, get_group_codes, select_series
from ._stats.sums import sum_by_group

type Mapper = Callable[..., Iterator]
# Runs the compute function of some fitted parameters on every block, and records them in the model.
type Apply = Callable[..., None]


@dataclass(frozen=True)
class Blocks[B: Observations]:
    """A panel split by series into blocks that fit in the CPU cache. Results are always in block order.

    Attributes
    ----------
    items : list of blocks
        The driver replaces its elements. Components only read them.
    period_count : int
        The length of the whole panel, of which each block covers ``block.periods``.
    mapper : callable
        Like the built-in ``map``, possibly on several threads.
    order : int array or None
        The index of each series of the panel among the concatenated blocks, if they are reordered.
    """

    items: list[B]
    period_count: int
    mapper: Mapper = map
    order: NDArray | None = None

    @property
    def series_count(self) -> int:
        """The number of series in all blocks."""
        return sum(block.shape[0] for block in self.items)

    @property
    def grouping_count(self) -> int:
        """The number of groupings in which series can inform each other."""
        return len(get_group_codes(self.items[0].panel)) if self.series_count > 1 else 0

    @property
    def store_grouping_count(self) -> int:
        """The number of leading groupings that open and close together: the whole panel, and its stores."""
        return min(self.grouping_count, 1 + (self.items[0].panel.store is not None))

    def map[T](self, function: Callable[..., T], *arguments: Iterable) -> Iterator[T]:
        """Call ``function`` on each block and the matching elements of ``arguments``."""
        return (self.mapper if len(self.items) > 1 else map)(function, self.items, *arguments)

    def collect(self, function: Callable[..., Iterable[NDArray]], *arguments: Iterable) -> list[NDArray]:
        """Call a function that returns arrays with a row per series, and concatenate each over the blocks."""
        return [np.concatenate(parts) for parts in zip(*self.map(function, *arguments), strict=True)]

    def gather(self, get_rows: Callable[[B], NDArray]) -> NDArray:
        """Concatenate an attribute with a row per series over the blocks."""
        return np.concatenate([get_rows(block) for block in self.items])

    def select(self, mask: NDArray) -> Blocks[B]:
        """Select series by a mask over the parameter rows. If they are few, join their blocks."""
        rows = [np.flatnonzero(mask[block.parameter_index]) for block in self.items]
        parts = [
            select_series(block, index) for block, index in zip(self.items, rows, strict=True) if len(index)
        ]
        if mask.sum() <= self.items[0].shape[0]:
            parts = [
                concatenate_series(list(group)) for _, group in groupby(parts, lambda block: block.periods)
            ]
        return Blocks(parts, self.period_count, self.mapper)

    def restore_order(self, values: NDArray) -> NDArray:
        """Reorder values with a row per series from the order of the blocks to that of the panel."""
        return values if self.order is None else values[self.order]

    def get_group_codes(self, grouping: int) -> NDArray:
        """Return the code of each series in a grouping: 0 is the whole panel, then stores and groups."""
        return self.gather(lambda block: get_group_codes(block.panel)[grouping])

    def sum_by_group(
        self, grouping: int, function: Callable[..., Sequence[NDArray] | NDArray], *arguments: Iterable
    ) -> NDArray:
        """Sum the grids that ``function`` returns over each group, to shape (grids, groups, periods)."""

        def sum_block(block: B, *values: Any) -> tuple[NDArray, slice, list[NDArray]]:
            groups, codes = np.unique(get_group_codes(block.panel)[grouping], return_inverse=True)
            return groups, block.periods, [sum_by_group(grid, codes) for grid in function(block, *values)]

        totals, group_count = np.empty(0), self.get_group_codes(grouping).max() + 1
        for groups, periods, sums in self.map(sum_block, *arguments):
            if not totals.size:
                totals = np.zeros((len(sums), group_count, self.period_count), np.float32)
            totals[:, groups, periods] += sums
        return totals


def compute_leave_one_out_sums(
    totals: NDArray, block: Observations, grouping: int, own: Sequence[NDArray] | NDArray
) -> list[NDArray]:
    """Return the ``totals`` of each series' group, from ``Blocks.sum_by_group``, minus its ``own`` grids."""
    groups = get_group_codes(block.panel)[grouping] if totals.shape[1] > 1 else slice(None)
    # Rounding can make a difference slightly negative.
    return [abs(total - grid) for total, grid in zip(totals[:, groups, block.periods], own, strict=True)]


@contextmanager
def open_thread_pool(n_jobs: int | None) -> Iterator[Mapper]:
    """Yield a ``map`` on ``n_jobs`` threads, with BLAS limited to one so that results do not depend on it."""
    thread_count = effective_n_jobs(n_jobs)
    with ThreadPoolExecutor(thread_count) as pool, _get_controller().limit(limits=1, user_api="blas"):
        yield pool.map if thread_count > 1 else map


@cache
def _get_controller() -> ThreadpoolController:
    return ThreadpoolController()
