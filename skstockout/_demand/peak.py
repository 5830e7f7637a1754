"""The upper limit on the mean. Factors that were estimated apart can multiply to far more than ever sold."""

from dataclasses import dataclass

import numpy as np

from .._config.demand import DemandConfig
from .._data.observations import PerSeries, State, append_default
from .._parallel import Blocks
from .._stats.sums import EPSILON, count_by_series
from .distribution import DemandBlock
from .regression import RegressionParameters, compute_covariate_effect


@dataclass(frozen=True)
class PeakParameters:
    """The largest count of each series in ``fit``, and the multiple of the peak that the mean may reach."""

    peak: PerSeries
    max_ratio: PerSeries
    regression: RegressionParameters | None


def fit_peak(
    blocks: Blocks[DemandBlock], config: DemandConfig, regression: RegressionParameters | None
) -> PeakParameters:
    """Find the largest counts."""
    peak, sale_count = blocks.collect(
        lambda block: [block.counts.max(axis=1), count_by_series(block.has_sale)]
    )
    # The largest of a few sales says little, and those of a new series say nothing.
    ratio = config.max_peak_ratio * (1 + config.min_sale_count / (sale_count + EPSILON))
    return PeakParameters(append_default(peak, 0), append_default(ratio, np.inf, np.float32), regression)


def compute_peak(parameters: PeakParameters, block: DemandBlock, state: State) -> tuple[DemandBlock, State]:
    """Lower the multiplier where the mean exceeds the limit. The peak includes the counts since ``fit``."""
    initial = np.maximum(parameters.peak[block.parameter_index], state.get("peak", 0))
    peak = (
        np.maximum.accumulate(block.counts, axis=1) if block.is_causal else block.counts.max(axis=1)[:, None]
    )
    limit = parameters.max_ratio[block.parameter_index, None] * np.maximum(
        peak, np.maximum(initial[:, None], block.demand.purchase_size)
    )
    if regression := parameters.regression:  # a deep promotion may well sell more than any before
        limit = limit * compute_covariate_effect(regression.slopes, block, regression.max_log_effect).clip(1)
    multiplier = np.minimum(block.demand.multiplier, limit / block.demand.level)
    final = np.maximum(block.counts[:, : block.checkpoint].max(axis=1, initial=0), initial)
    return block.replace_demand(multiplier=multiplier), {"peak": final}
