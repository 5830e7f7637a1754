"""Learn the restock cycle by EM on a sample of the series.

The hourly profile and the sell-outs can each explain a quiet evening, so EM needs many rounds to separate
them. The whole panel then starts near the result, and needs only two or three.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._config import ModelConfig
from .._config.detection import DetectionConfig
from .._data.observations import Observations, classify_cells
from .._data.panel import Panel
from .._data.selection import GRID_FILL_VALUES
from .._demand.counts import compute_counts, compute_moments, fit_counts, fit_moments
from .._demand.dispersion import compute_dispersion, fit_dispersion
from .._demand.level import compute_level, fit_level
from .._demand.seasonality import SeasonalityParameters, compute_seasonality, fit_seasonality
from .._parallel import Blocks
from .._stats.sums import EPSILON
from .emissions import EmissionParameters, fit_zeros
from .initialization import InitialStateParameters, compute_initial_states
from .posterior import DetectionBlock
from .restocks import RECENT, find_restock_slots, update_restock_probability
from .sell_outs import (
    Depletion,
    RestockCycle,
    compute_elapsed_shares,
    compute_log_depletion,
    compute_sell_out_odds,
    update_onset_odds,
)
from .states import compute_states, fit_states, select_sample


def adapt_config_to_labels(blocks: Blocks, config: ModelConfig) -> ModelConfig:
    """Return ``config`` with the default limit on the odds of a sell-out if enough labels verify them."""
    labels = (block.panel.stock_label for block in blocks.items)
    count = sum(np.count_nonzero(grid == 1) for grid in labels if grid is not None)
    if count < config.detection.min_stockout_label_count:
        return config
    return replace(
        config, detection=replace(config.detection, max_sell_out_odds=DetectionConfig.max_sell_out_odds)
    )


def fit_restock_cycle(
    blocks: Blocks, config: ModelConfig, restock_counts: NDArray | None = None
) -> RestockCycle | None:
    """Return the cycle, or None if the sample does not identify any sell-outs.

    EM starts from restocks in proportion to ``restock_counts``, or else where the demand rises most steeply.
    """
    detection, slot_count = config.detection, config.season_lengths[0]
    sample = select_sample(blocks, detection.cycle_sample_cell_count, prefers_labels=detection.is_subdaily)
    block = _make_sample_block(blocks, sample, config)
    seasonalities: dict[int, SeasonalityParameters] = {}
    cycle, is_identified = None, False
    for _ in range(detection.cycle_round_count):
        # The longer cycles hardly depend on the sell-outs, so they are fitted once.
        for length in config.season_lengths[: 1 if cycle else None]:
            seasonalities[length] = fit_seasonality(
                _wrap(block), length, config.demand, previous=seasonalities.get(length)
            )
            block = compute_seasonality(seasonalities[length], block, {})[0]
        level = fit_level(_wrap(block), detection.half_life, config.demand)
        block = compute_level(level, block, {})[0]
        dispersion = fit_dispersion(_wrap(block), config.demand, fits_linear_coefficient=False)
        block = compute_dispersion(dispersion, block, {})[0]
        demand = _sum_slots(block.demand.multiplier * block.is_observed, block, slot_count) + EPSILON
        cycle = cycle or _initialize_cycle(demand, restock_counts, detection)
        emissions = EmissionParameters(fit_zeros(_wrap(block), detection), level, detection)
        depletion = compute_log_depletion(cycle, block, None)
        block = compute_sell_out_odds(cycle, block, {}, depletion)[0]
        block = compute_states(fit_states(_wrap(block), [], emissions, None, cycle), block, {})[0]
        cycle, is_identified = _update_cycle(cycle, block, depletion, demand, detection)
    return cycle if is_identified else None


def _initialize_cycle(
    demand: NDArray, restock_counts: NDArray | None, config: DetectionConfig
) -> RestockCycle:
    rise = (demand - np.roll(demand, 1)).clip(0) / (demand + 0.1 * demand.mean())
    weights = (rise if restock_counts is None else restock_counts) ** 2 + EPSILON
    shares = 0.8 * weights / weights.sum() + 0.2 / len(weights)
    is_restock = np.arange(len(weights)) == weights.argmax()
    return RestockCycle(
        restock_probability=np.tile(1 - np.exp(-config.initial_restock_count * shares), (2, 1)),
        is_restock=is_restock,
        elapsed_share=compute_elapsed_shares(demand, is_restock),
        stockout_share=np.zeros(len(weights)),
        coefficients=np.array(config.sell_out_prior_means),
        base_odds=config.onset_prior,
        onset_rate=config.onset_prior,
    )


def _update_cycle(
    cycle: RestockCycle, block: DetectionBlock, depletion: Depletion, demand: NDArray, config: DetectionConfig
) -> tuple[RestockCycle, bool]:
    """Return the result of the M step, and whether the data identifies the sell-outs."""
    coefficients, base_odds, is_identified = update_onset_odds(cycle, block, depletion, config)
    restock_probability, restock_counts = update_restock_probability(cycle.restock_probability, block, config)
    is_restock, posterior = (
        find_restock_slots(restock_probability[RECENT], restock_counts, config),
        block.get_posterior(),
    )
    stockouts = posterior.candidates.runs.make_grid(posterior.stockout_probability)
    stockout_counts, zero_counts = (
        _sum_slots(grid, block, len(demand)) for grid in (stockouts, block.is_zero)
    )
    onset_count = posterior.make_onset_grid().sum() + 1
    cycle = RestockCycle(
        restock_probability=restock_probability,
        is_restock=is_restock,
        elapsed_share=compute_elapsed_shares(demand, is_restock),
        stockout_share=stockout_counts / (zero_counts + 1),
        coefficients=coefficients,
        base_odds=base_odds,
        onset_rate=float(onset_count / (onset_count + block.exposure.sum() + 1 / config.onset_prior)),
    )
    return cycle, is_identified


def _sum_slots(grid: NDArray, block: Observations, slot_count: int) -> NDArray:
    return np.bincount(block.panel.clock % slot_count, grid.sum(axis=0, dtype=np.float32), slot_count)


def _make_sample_block(blocks: Blocks, sample: list[NDArray], config: ModelConfig) -> DetectionBlock:
    """Copy the sample into one block, in which every period that is not on sale counts as closed."""
    shape, first = (sum(map(len, sample)), blocks.period_count), blocks.items[0].panel
    names = [name for name in ("sales", "stockout", "stock_label") if getattr(first, name) is not None]
    grids: dict[str, Any] = {
        name: np.full(shape, GRID_FILL_VALUES[name], getattr(first, name).dtype) for name in names
    }
    is_closed, clock, stop = np.ones(shape, bool), np.arange(shape[1]), 0
    for source, rows in zip(blocks.items, sample, strict=True):
        target, stop = (slice(stop, stop + len(rows)), source.periods), stop + len(rows)
        is_closed[target], clock[source.periods] = source.availability[rows] > 0, source.panel.clock
        for name, grid in grids.items():
            grid[target] = getattr(source.panel, name)[rows]
    panel = Panel(fitted_index=np.arange(shape[0]), clock=clock, start=0, closed=is_closed, **grids)
    cells = classify_cells(panel)
    observations = Observations(
        panel=panel,
        series=slice(0, shape[0]),
        periods=slice(0, shape[1]),
        parameter_index=panel.fitted_index,
        checkpoint=0,
        is_causal=False,
        is_new=~cells["has_sale"].any(axis=1),
        **cells,
    )
    block = compute_counts(fit_counts(_wrap(observations), config), observations, {})[0]
    block = compute_moments(fit_moments(_wrap(block)), block, {})[0]
    return compute_initial_states(InitialStateParameters(config.detection), block, {})[0]


def _wrap[B: Observations](block: B) -> Blocks[B]:
    return Blocks([block], block.shape[1])
