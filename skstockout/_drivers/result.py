"""The blocks that a driver returns, and how to assemble grids from them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.observations import Observations
from .._demand.distribution import DemandBlock, DemandDistribution
from .._detection.posterior import StatePosterior
from .._parallel import Blocks, open_thread_pool


@dataclass(frozen=True, kw_only=True)
class ResultBlock(Observations):
    """A block without the grids that only the components need. An imputer's has no posterior."""

    demand: DemandDistribution
    posterior: StatePosterior | None = None


@dataclass(frozen=True)
class Result:
    """The final blocks. They may hold history too: ``extent`` selects the series and periods of the batch."""

    blocks: Blocks
    extent: tuple[slice, slice]
    n_jobs: int | None

    def collect(self, function: Callable[[Any], Iterable[NDArray]]) -> list[NDArray]:
        """Concatenate the arrays that ``function`` returns for each block."""
        with open_thread_pool(self.n_jobs) as mapper:
            return replace(self.blocks, mapper=mapper).collect(function)

    def make_grid(self, function: Callable[[Any], NDArray], dtype: type = float) -> NDArray:
        """Return the batch's grid, given a function that returns a block's. It is 0 outside the blocks."""
        grid: NDArray = np.zeros((self.blocks.series_count, self.blocks.period_count), dtype)

        def fill_block(block: Observations) -> tuple[()]:
            grid[block.series, block.periods] = function(block)
            return ()

        self.collect(fill_block)
        return np.ascontiguousarray(grid[self.extent])

    def pad_grid(self, grid: NDArray) -> NDArray:
        """Return a grid of the batch with zeros for the history, so that the blocks can index it."""
        padded = np.zeros((self.blocks.series_count, self.blocks.period_count), grid.dtype)
        padded[self.extent] = grid
        return padded

    def convert_cells(self, block: Observations, cells: NDArray) -> NDArray:
        """Convert flat indices in a block to flat indices in the batch, which must contain those cells."""
        rows, periods = np.divmod(cells, block.shape[1])
        series, batch = np.arange(self.blocks.series_count), range(self.blocks.period_count)[self.extent[1]]
        return series[block.series][rows] * len(batch) + periods + block.periods.start - batch.start

    def replace_sales(self, function: Callable[[Any], tuple[NDArray, NDArray | float]]) -> NDArray:
        """Return a copy of the sales, given a function from a block to flat indices and their new values."""

        def replace_block(block: Observations) -> NDArray:
            (cells, values), sales = function(block), np.array(block.panel.sales, order="C")
            sales.reshape(-1)[cells] = values
            return sales

        return self.make_grid(replace_block)


def make_result(blocks: Blocks, extent: tuple[slice, slice], n_jobs: int | None) -> Result:
    """Release the working grids, to free memory for the output."""
    items = [
        block.convert(ResultBlock) if isinstance(block, DemandBlock) else block for block in blocks.items
    ]
    return Result(replace(blocks, items=items, mapper=map), extent, n_jobs)
