"""Back orders: demand from a stockout that ships on restock, and so is in the sales already."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._config.demand import DemandConfig
from .._data.observations import State
from .._parallel import Blocks
from .._stats.run_length import Runs, find_runs
from .._stats.sums import EPSILON
from .distribution import DemandBlock


@dataclass(frozen=True)
class BackorderParameters:
    """The share of stockouts that end in back orders, and the share of all periods that have a spike."""

    backorder_rate: float
    spike_rate: float
    config: DemandConfig


def fit_backorders(blocks: Blocks[DemandBlock], config: DemandConfig) -> BackorderParameters | None:
    """Estimate the rate by EM. Return None unless spikes are more frequent on restock than elsewhere."""
    deviations = config.max_spike_deviations

    def describe_block(block: DemandBlock) -> list[NDArray]:
        mean = block.demand.compute_mean()
        limit = mean + deviations * np.sqrt(mean * block.demand.compute_variance_ratio(mean))
        spike_count = np.count_nonzero(block.panel.sales > limit * block.demand.unit.astype(np.float32))
        return [np.array([[spike_count, block.exposure.sum()]]), *_describe_restocks(block, deviations)[1:]]

    counts, excess, lost, limit = blocks.collect(describe_block)
    spike_rate = float((counts[:, 0].sum() + 1) / (counts[:, 1].sum() + 100))
    ratios, rate = _compute_likelihood_ratios(excess, lost * config.backorder_margin, limit, spike_rate), 0.1
    for _ in range(30):
        rate = float(_compute_posterior(ratios, rate).sum() / (len(ratios) + 1))
    return BackorderParameters(rate, spike_rate, config) if rate > 1e-6 else None


def compute_backorders(
    parameters: BackorderParameters, block: DemandBlock, state: State
) -> tuple[DemandBlock, State]:
    """Lower the level within each stockout by the expected share of its demand that shipped on restock."""
    runs, excess, lost, limit = _describe_restocks(block, parameters.config.max_spike_deviations)
    margin = parameters.config.backorder_margin
    ratios = _compute_likelihood_ratios(excess, lost * margin, limit, parameters.spike_rate)
    shipped = (
        _compute_posterior(ratios, parameters.backorder_rate)
        * (excess > limit)
        * np.minimum(margin * excess / lost, 0.999)
    )
    level = block.demand.level.copy()
    level.reshape(-1)[runs.cells] *= runs.expand_runs(1 - shipped)
    return block.replace_demand(level=level), {}


def _describe_restocks(block: DemandBlock, deviations: float) -> tuple[Runs, NDArray, NDArray, NDArray]:
    """Return the runs out of stock, the excess sales after each, its demand, and the limit of a spike."""
    is_out = (block.exposure < 0.5) & ~block.has_sale
    runs, demand = find_runs(is_out & block.is_on_sale, ~is_out), block.demand
    means = runs.gather_cells(demand.level) * runs.gather_cells(demand.multiplier)
    lost = runs.sum_by_run(means) + EPSILON
    cells = runs.ending_cells
    mean, size = demand.compute_mean_and_size(cells)
    sales = np.nan_to_num(block.panel.sales[np.divmod(cells, block.shape[1])]) / demand.get_units(cells)
    # A run that is still open has an infinite limit, so it is no evidence.
    limit = np.where(runs.is_trailing, np.inf, deviations * np.sqrt(mean + mean**2 / size))
    return runs, sales - mean, lost, limit


def _compute_likelihood_ratios(
    excess: NDArray, max_excess: NDArray, limit: NDArray, spike_rate: float
) -> NDArray:
    """Compare back orders, uniform up to ``max_excess``, with other spikes, whose tail is Pareto(2)."""
    is_spike, ratios = excess > limit, np.minimum(limit / max_excess, 1)
    excess, max_excess, limit = excess[is_spike], max_excess[is_spike], limit[is_spike]
    ratios[is_spike] = (excess < max_excess) / max_excess / (spike_rate * 2 * limit**2 / excess**3)
    return ratios


def _compute_posterior(ratios: NDArray, rate: float) -> NDArray:
    return rate * ratios / (rate * ratios + 1 - rate)
