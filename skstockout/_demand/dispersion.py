"""The variance of demand: linear_coefficient * mean + dispersion * mean**2."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._config.demand import DemandConfig
from .._data.observations import PerSeries, State, append_default
from .._parallel import Blocks
from .._stats.negative_binomial import compute_tail_squared_error
from .._stats.sums import EPSILON, count_by_series, sum_by_series
from .censoring import find_sell_outs
from .distribution import DemandBlock


@dataclass(frozen=True)
class DispersionParameters:
    """Both coefficients, as columns. The linear one exceeds 1 where a purchase is several units."""

    linear_coefficient: PerSeries
    dispersion: PerSeries


def fit_dispersion(
    blocks: Blocks[DemandBlock], config: DemandConfig, *, fits_linear_coefficient: bool
) -> DispersionParameters:
    """Regress the squared residuals by weighted least squares, shrinking each series towards the median."""
    sums = blocks.collect(lambda block: _compute_normal_equations(block, config))
    period_count, s11, s12, s22, b1, b2 = np.array(sums, float) + EPSILON
    has_data = period_count > 1 if (period_count > 1).any() else period_count > 0
    linear, pooled_linear = blocks.gather(lambda block: block.demand.purchase_size[:, 0]), 1.0
    if fits_linear_coefficient:
        score, information = b1 - s12 * b2 / s22, np.maximum(s11 - s12**2 / s22, 0) + 1e-6 * s11
        pooled_linear = max(np.median((score / information)[has_data]), 1)
        strength = config.linear_coefficient_prior_share * np.median(information[has_data]) + 1
        linear = np.clip(
            (score + strength * pooled_linear) / (information + strength), 1, np.maximum(b1 / s11, 1)
        )
    excess = b2 - linear * s12
    pooled = np.median((excess / s22)[has_data])
    strength = config.dispersion_prior_period_count * np.median((s22 / period_count)[has_data])
    dispersion = (excess + strength * pooled) / (s22 + strength)
    if blocks.items[0].panel.stockout is not None:
        (share,) = blocks.collect(lambda block: [_compute_identified_share(block, config)])
        linear, dispersion = 1 + share * (linear - 1), share * dispersion
    return DispersionParameters(
        append_default(linear, pooled_linear, np.float32)[:, None],
        append_default(dispersion, pooled, np.float32).clip(*config.dispersion_bounds)[:, None],
    )


def compute_dispersion[B: DemandBlock](
    parameters: DispersionParameters, block: B, state: State
) -> tuple[B, State]:
    """Set both coefficients."""
    linear, dispersion = (
        values[block.parameter_index] for values in (parameters.linear_coefficient, parameters.dispersion)
    )
    return block.replace_demand(linear_coefficient=linear, dispersion=dispersion), {}


def _compute_identified_share(block: DemandBlock, config: DemandConfig) -> NDArray:
    """Return the share of its overdispersion that each series keeps: 0 if every sale is a sell-out.

    Only complete sales bound the upper tail. Without them, each round of EM would add noise to the variance.
    """
    sell_outs = np.bincount(find_sell_outs(block)[0] // block.shape[1], minlength=block.shape[0])
    complete = count_by_series(block.has_sale) - sell_outs + EPSILON
    return complete / (complete + config.min_sale_count * sell_outs / (complete + sell_outs))


def _compute_normal_equations(block: DemandBlock, config: DemandConfig) -> list[NDArray]:
    """Return the exposure, and the normal equations of squared residual / mean on 1 and the mean."""
    mean = block.demand.compute_mean()
    ratio, squares = block.demand.compute_variance_ratio(mean), (block.counts - mean) ** 2
    cells, lower_bound = find_sell_outs(block)
    if len(cells):
        # Without the tail, sell-outs would make demand look steadier than it is.
        squares.put(
            cells, compute_tail_squared_error(lower_bound, *block.demand.compute_mean_and_size(cells))
        )
    response = (
        np.minimum(
            squares,
            (config.max_residual_deviations * np.sqrt(ratio * mean) + 0.5 * block.demand.purchase_size) ** 2,
        )
        / mean
    )
    weight = block.exposure / ratio**2
    weighted_mean = weight * mean
    pairs = (weighted_mean, mean), (weight, response), (weighted_mean, response)
    return [
        *map(sum_by_series, (block.exposure, weight, weighted_mean)),
        *(np.vecdot(*pair) for pair in pairs),
    ]
