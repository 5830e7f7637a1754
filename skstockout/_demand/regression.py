"""The effects of prices, promotions and other covariates: a hierarchical ridge regression."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._config.demand import DemandConfig
from .._data.observations import PerSeries, State, append_default
from .._parallel import Blocks
from .._stats.sums import EPSILON, sum_by_group
from .distribution import DemandBlock


@dataclass(frozen=True)
class RegressionParameters:
    """The slopes on the log scale, and the earlier ones that are in the multiplier and that they replace."""

    slopes: PerSeries
    previous_slopes: PerSeries | None
    max_log_effect: float

    def has_converged(self, tolerance: float) -> bool:
        """Return whether the root mean square of the last change in the slopes is under ``tolerance``."""
        previous = 0 if self.previous_slopes is None else self.previous_slopes
        return bool(np.mean((self.slopes - previous) ** 2) < tolerance**2)


def fit_regression(
    blocks: Blocks[DemandBlock], config: DemandConfig, previous: RegressionParameters | None
) -> RegressionParameters:
    """Take one Newton step. A slope is the panel's plus its groups' plus its own, each shrunk towards 0."""
    information, score = blocks.collect(lambda block: _compute_normal_equations(block, config))
    if previous:
        score += np.vecdot(information, previous.slopes[:-1, None])
    slopes, terms = np.zeros_like(score), []
    for codes in *map(blocks.get_group_codes, range(max(blocks.grouping_count, 1))), np.arange(len(score)):
        remainder = score - np.vecdot(information, slopes[:, None])
        terms.append(_solve_ridge(sum_by_group(information, codes), sum_by_group(remainder, codes)))
        slopes += terms[-1][codes]
    previous_slopes = previous.slopes if previous else None
    return RegressionParameters(
        append_default(slopes, terms[0], np.float32), previous_slopes, config.max_log_effect
    )


def compute_regression(
    parameters: RegressionParameters, block: DemandBlock, state: State
) -> tuple[DemandBlock, State]:
    """Multiply the demand by exp(design x slopes), and divide it by the effect that this replaces."""
    effect = compute_covariate_effect(parameters.slopes, block, parameters.max_log_effect)
    if parameters.previous_slopes is not None:
        effect /= compute_covariate_effect(parameters.previous_slopes, block, parameters.max_log_effect)
    return block.replace_demand(multiplier=block.demand.multiplier * effect), {}


def compute_covariate_effect(slopes: PerSeries, block: DemandBlock, max_log_effect: float) -> NDArray:
    """Return the factor of each cell."""
    assert block.design is not None
    log_effect = np.einsum("sc,sct->st", slopes[block.parameter_index], block.design)
    return np.exp(log_effect.clip(-max_log_effect, max_log_effect))


def _compute_normal_equations(block: DemandBlock, config: DemandConfig) -> tuple[NDArray, NDArray]:
    """Return the Fisher information and the score of each series, with its level profiled out."""
    assert block.design is not None
    observed, expected = block.compute_sufficient_statistics()
    total = expected.sum(axis=1, keepdims=True) + EPSILON
    design = block.design - (np.vecdot(block.design, expected[:, None]) / total)[..., None]
    observed *= (total + 1) / (observed.sum(axis=1, keepdims=True) + 1)
    residual = np.minimum(observed - expected, config.max_relative_residual * (expected + 1))
    information = np.vecdot((design * expected[:, None])[:, None], design[:, :, None])
    return information.astype(float), np.vecdot(design, residual[:, None]).astype(float)


def _solve_ridge(information: NDArray, score: NDArray) -> NDArray:
    """Solve for the slopes of each group, with the prior variance estimated by the method of moments."""
    diagonal = np.diagonal(information, axis1=1, axis2=2)
    excess = ((score**2 / (diagonal + EPSILON) - 1) * (diagonal > 1e-4)).sum(axis=0)
    variance = np.clip(excess / (diagonal.sum(axis=0) + EPSILON), EPSILON, 1)
    return np.linalg.solve(information + np.diag(1 / variance), score[..., None])[..., 0]
