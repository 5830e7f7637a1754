"""Choose the prior strength of a factor for each series, by leave-one-out cross-validation."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from .._config.demand import DemandConfig
from .._data.observations import PerSeries
from .._data.selection import select_series
from .._parallel import Blocks
from .._stats.shrinkage import Statistics, compute_prediction_errors, select_prior_strengths
from .distribution import DemandBlock

# Returns the sufficient statistics of the neighbours of each cell, and those of the cell itself.
type SplitStatistics = Callable[[DemandBlock], tuple[Statistics, Statistics]]


def tune_prior_strengths(
    blocks: Blocks, split: SplitStatistics, config: DemandConfig, max_strength: float = np.inf
) -> PerSeries:
    """Return the column of strengths under which the neighbours best predict each cell."""
    candidates = [value for value in config.prior_strength_candidates if value <= max_strength]
    return _tune(blocks, split, candidates, config)[0]


def is_factor_negligible(blocks: Blocks, split: SplitStatistics, config: DemandConfig) -> bool:
    """Return whether a sample of a large panel shows that the factor would stay near 1 in every series."""
    step = sum(block.has_sale.size for block in blocks.items) // config.pilot_cell_count
    if step < 3:
        return False

    def split_sample(block: DemandBlock) -> tuple[Statistics, Statistics]:
        return split(select_series(block.convert(DemandBlock), np.arange(0, block.shape[0], step)))

    strength, counts = _tune(blocks, split_sample, config.prior_strength_candidates, config)
    return bool((counts / (counts + strength[:-1, 0])).max() < config.negligible_weight)


def _tune(
    blocks: Blocks, split: SplitStatistics, candidates: Sequence[float], config: DemandConfig
) -> tuple[PerSeries, NDArray]:
    errors, counts = blocks.collect(lambda block: compute_prediction_errors(*split(block), candidates))
    return select_prior_strengths(errors, counts, candidates, config.likelihood_temperature), counts
