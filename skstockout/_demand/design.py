"""The design matrix: covariates, logged if positive, centred on each series and zero where missing."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._config.demand import DemandConfig
from .._data.observations import PerSeries, State, append_default
from .._parallel import Blocks
from .._stats.sums import EPSILON
from .distribution import DemandBlock


@dataclass(frozen=True)
class DesignParameters:
    """How to standardise the covariates. ``limit`` clips values far outside those of ``fit``."""

    is_logged: NDArray
    centre: PerSeries
    scale: NDArray
    limit: NDArray


def fit_design(blocks: Blocks[DemandBlock], config: DemandConfig) -> DesignParameters:
    """Estimate the centre of each series and the pooled scale."""

    def describe_signs(block: DemandBlock) -> list[NDArray]:
        sold = [grid[block.has_sale] for grid in block.panel.covariates]
        positive = [values[values > 0] for values in sold]
        rows = [
            (len(part), (values <= 0).sum(), part.min(initial=np.inf), part.max(initial=0))
            for values, part in zip(sold, positive, strict=True)
        ]
        return [np.array([rows])]

    positive_count, other_count, low, high = blocks.collect(describe_signs)[0].T
    # Like a price: positive but for rare errors, and not a mere indicator.
    is_positive = other_count.sum(axis=1) < config.max_nonpositive_share * positive_count.sum(axis=1)
    is_logged = is_positive & ((low.min(axis=1) != 1) | (high.max(axis=1) != 1))

    def compute_moments(block: DemandBlock) -> list[NDArray]:
        values = _stack_covariates(block, is_logged).astype(float)
        weight = block.exposure[:, None] * ~np.isnan(values)
        span = values.max(axis=2, where=weight > 0, initial=-np.inf) - values.min(
            axis=2, where=weight > 0, initial=np.inf
        )
        values, total = np.nan_to_num(values), weight.sum(axis=2)
        centre = (weight * values).sum(axis=2) / np.maximum(total, EPSILON)
        return [total, centre, (weight * (values - centre[..., None]) ** 2).sum(axis=2), span]

    total, centre, squares, span = blocks.collect(compute_moments)
    scale = np.sqrt(squares.sum(axis=0) / (total.sum(axis=0) + EPSILON))
    scale = np.where(scale > 1e-6 * abs(centre).mean(axis=0), scale, np.inf).astype(np.float32)
    # A price that barely moved says little about a real change.
    scale = np.maximum(scale, is_logged * np.float32(config.min_log_covariate_scale))
    limit = np.minimum(span.max(axis=0, initial=0) / scale, config.max_covariate_deviations).astype(
        np.float32
    )
    centre = append_default(np.where(total > 0, centre, np.nan), np.nan, np.float32)
    return DesignParameters(is_logged, centre, scale[:, None], limit[:, None])


def compute_design(
    parameters: DesignParameters, block: DemandBlock, state: State
) -> tuple[DemandBlock, State]:
    """Standardise the covariates. A new series is centred on its first value; its level does the rest."""
    values, centre = _stack_covariates(block, parameters.is_logged), parameters.centre[block.parameter_index]
    centre = np.where(state.get("has_centre", False), state.get("centre", 0), centre)
    has_centre = ~np.isnan(centre)
    if not has_centre.all():
        first_index = np.isnan(values).argmin(axis=2)
        centre = np.where(has_centre, centre, np.take_along_axis(values, first_index[..., None], 2)[..., 0])
        has_centre |= ~np.isnan(centre) & (first_index < block.checkpoint)
    values = (values - centre[..., None]) / parameters.scale
    values[np.isnan(values)] = 0
    design = values.clip(-parameters.limit, parameters.limit, out=values)
    return replace(block, design=design), {
        "centre": np.where(has_centre, centre, 0),
        "has_centre": has_centre,
    }


def _stack_covariates(block: DemandBlock, is_logged: NDArray) -> NDArray:
    values = np.stack([np.ascontiguousarray(grid) for grid in block.panel.covariates], axis=1)
    for column in np.flatnonzero(is_logged):  # a price of 0 is a missing value
        values[:, column] = np.log(np.where(values[:, column] > 0, values[:, column], np.nan))
    return values
