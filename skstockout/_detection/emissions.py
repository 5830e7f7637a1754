"""The likelihood of a run of zeros in a series that is in stock."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from .._config.detection import DetectionConfig
from .._data.observations import PerSeries, State, append_default
from .._demand.distribution import DemandBlock
from .._demand.level import LevelParameters
from .._parallel import Blocks
from .._stats.smoothing import compute_decayed_sums
from .._stats.sums import EPSILON, sum_by_series
from .posterior import CandidateRuns
from .run_level import estimate_run_levels

# With x = 1 + y, log(x) / (x - 1) is log1p(y) / y with the rounding of x cancelled, and far faster.
_ABOVE_ONE = np.float32(1 + 1e-6)
_MAX_NEGATIVE_LOG_LIKELIHOOD = 60  # of one zero; keeps exp within float32


@dataclass(frozen=True)
class ZeroParameters:
    """How the zeros of each series depart from the negative binomial.

    Attributes
    ----------
    odds_ratio : the factor on the odds of a zero
    volatility : the relative variance of short swings of the level
    """

    odds_ratio: PerSeries
    volatility: PerSeries


@dataclass(frozen=True)
class EmissionParameters:
    """All that the likelihood of a run needs beside the block: ``level`` gives the level around the run."""

    zeros: ZeroParameters
    level: LevelParameters
    config: DetectionConfig


def fit_zeros(blocks: Blocks, config: DetectionConfig, volatility: PerSeries | None = None) -> ZeroParameters:
    """Compare the zeros of each series with their expected number. Fit ``volatility`` if it is None."""
    period_count, zero_count, expected_count = np.array(blocks.collect(_count_zeros), float)
    probability = np.clip(expected_count / (period_count + EPSILON), 1e-9, 1 - 1e-6)
    strength = 1 / (config.zero_log_odds_deviation**2 * probability * (1 - probability))
    zero_share = (zero_count + strength * probability) / (period_count + strength)
    log_odds_ratio = append_default((logit(zero_share) - logit(probability)).clip(max=1), 0, np.float32)
    return ZeroParameters(
        np.exp(log_odds_ratio), _fit_volatility(blocks, config) if volatility is None else volatility
    )


def compute_emissions(
    parameters: EmissionParameters, block: DemandBlock, candidates: CandidateRuns, state: State
) -> tuple[NDArray, State]:
    """Return the negative log-likelihood of each candidate cell given that it is in stock."""
    runs, config = candidates.runs, parameters.config
    reference_length = config.reference_run_length
    level, expected_count, level_state = estimate_run_levels(parameters.level, block, runs, state, config)
    index = block.parameter_index[runs.series]
    strength, volatility = parameters.level.prior_strength[index, 0], parameters.zeros.volatility[index]
    variance = compute_level_variance(expected_count, strength, volatility, config)
    mean = runs.expand_runs(level) * runs.gather_cells(block.demand.multiplier)
    dispersion = runs.expand_series(block.demand.dispersion[:, 0])
    odds_ratio = runs.expand_series(parameters.zeros.odds_ratio[block.parameter_index])
    cell_terms = compute_zero_negative_log_likelihood(mean, dispersion, odds_ratio) * candidates.is_zero
    total, open_total = runs.accumulate(cell_terms, state.get("run_total"), block.is_causal)
    length, open_length = runs.accumulate(candidates.is_zero, state.get("run_length"), block.is_causal)
    if not block.is_causal:
        # At the edge of a long run the question is whether that one zero was chance, so it is no more likely
        # than in a run of the reference length.
        edges = np.concatenate([index[runs.length > reference_length] for index in (runs.first, runs.last)])
        total[edges] *= reference_length / length[edges].clip(reference_length)
        length[edges] = length[edges].clip(max=reference_length)
    cell_terms = marginalize_level(cell_terms, total, length, runs.expand_runs(variance), config)
    return cell_terms, {**level_state, "run_total": open_total, "run_length": open_length}


def compute_zero_negative_log_likelihood(
    mean: NDArray, dispersion: NDArray, odds_ratio: NDArray | None = None
) -> NDArray:
    """Return -log P(0) under the negative binomial, with the odds of a zero multiplied by ``odds_ratio``."""
    ratio = dispersion * mean
    ratio += _ABOVE_ONE
    values = np.log(ratio)
    ratio -= 1
    values /= ratio
    values *= mean
    np.minimum(values, _MAX_NEGATIVE_LOG_LIKELIHOOD, out=values)
    return values if odds_ratio is None else np.log(1 + (np.exp(values) - 1) / odds_ratio)


def marginalize_level(
    cell_terms: NDArray, run_total: NDArray, run_length: NDArray, variance: NDArray, config: DetectionConfig
) -> NDArray:
    """Return each zero's share of the negative log-likelihood of its run, for an inverse Gaussian level.

    One low level would explain all zeros of a run, so its negative log-likelihood is not H, which is
    ``run_total``, but 2 H / (1 + sqrt(1 + 2 H v)), where v is the relative variance of the level. A gamma
    level could be so near 0 that it would also explain the stockouts of a fast mover.
    """
    lengths = np.arange(run_length.max(initial=0) + 1, dtype=np.float32).clip(1)
    growth = (lengths / config.reference_run_length) ** np.float32(config.run_length_exponent)
    spread = run_total * variance * growth.take(run_length.astype(np.intp), mode="wrap")
    return cell_terms / (0.5 + np.sqrt(0.25 + 0.5 * spread))


def compute_level_variance(
    expected_count: NDArray, prior_strength: NDArray, volatility: NDArray, config: DetectionConfig
) -> NDArray:
    """Return the relative variance of the level under a run: its sampling error plus its volatility."""
    precision = (
        config.count_precision_weight * expected_count + config.prior_precision_weight * prior_strength
    )
    excess_volatility = volatility + config.level_drift_share / prior_strength - config.stockout_volatility
    return 1 / precision + np.maximum(excess_volatility, 0)


def _count_zeros(block: DemandBlock) -> list[NDArray]:
    """Return the periods in stock, and the zeros observed and expected in them."""
    mean = block.demand.compute_mean() / block.demand.purchase_size
    probability = np.exp(-compute_zero_negative_log_likelihood(mean, block.demand.dispersion))
    grids = block.exposure, block.exposure * (block.counts == 0), block.exposure * probability
    return [sum_by_series(grid) for grid in grids]


def _fit_volatility(blocks: Blocks, config: DetectionConfig) -> PerSeries:
    """Estimate the autocovariance of the relative residuals, shrunk towards the panel's median."""

    def sum_products(block: DemandBlock) -> list[NDArray]:
        observed, expected = block.compute_sufficient_statistics()
        grids = np.minimum(observed - expected, 4 * np.sqrt(expected) + 1), expected
        lagged = compute_decayed_sums(grids, config.volatility_half_life, after=False)
        return [np.vecdot(*pair) for pair in zip(grids, lagged, strict=True)]

    covariance, weight = np.array(blocks.collect(sum_products), float)
    pooled, strength = np.median(covariance / (weight + EPSILON)), 0.3 * np.median(weight) + EPSILON
    return append_default((covariance + strength * pooled) / (weight + strength), pooled, np.float32).clip(0)
