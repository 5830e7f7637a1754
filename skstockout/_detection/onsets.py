"""The odds of a stockout starting: after a spike, in some series, and on some dates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._config import ModelConfig
from .._config.detection import DetectionConfig
from .._data.observations import PerSeries, State, append_default
from .._parallel import Blocks, compute_leave_one_out_sums
from .._stats.shrinkage import (
    Statistics,
    compute_prediction_errors,
    compute_shrunk_ratio,
    compute_split_half_ratio,
)
from .._stats.smoothing import compute_decayed_sums, compute_final_sums, shift_periods
from .._stats.sums import EPSILON, sum_by_slot
from .posterior import DetectionBlock


@dataclass(frozen=True)
class OnsetParameters:
    """The factors on the odds of an onset. Each is shrunk to 1 where the data shows no effect.

    With ``is_relative`` they multiply the odds from a restock cycle. Otherwise they replace the odds.
    """

    feature_factors: NDArray
    series_factors: PerSeries
    spike_deviations: tuple[float, ...]
    is_relative: bool


def fit_onsets(
    blocks: Blocks[DetectionBlock],
    onset_rate: float,
    config: ModelConfig,
    *,
    is_relative: bool,
    step_size: float,
) -> OnsetParameters:
    """Compare the onsets found with those expected at ``onset_rate``, by feature and by series."""
    detection = config.detection
    halves = np.arange(blocks.period_count) // detection.onset_sample_length % 2
    codes = np.arange(len(detection.prior_onset_counts), dtype=np.uint8)

    def sum_statistics(block: DetectionBlock) -> list[NDArray]:
        statistics = _count_onsets(block, onset_rate, block.onset_odds if is_relative else 1)
        features = _compute_features(block, detection.spike_deviations, {})[0]
        indicators = (features[:, None] == codes[:, None]).astype(np.float32)
        by_feature = [np.vecdot(indicators, grid[:, None]) for grid in statistics]
        return by_feature + [sum_by_slot(grid, halves[block.periods], 2) for grid in statistics]

    observed, expected, series_observed, series_expected = blocks.collect(sum_statistics)
    feature_factors = (observed.sum(axis=0) + detection.prior_onset_counts) / (
        expected.sum(axis=0) + detection.prior_expected_onset_counts
    )
    series_factors = np.ones((1, 1))
    if blocks.series_count > 1:
        series_expected *= (series_observed.sum() + EPSILON) / (series_expected.sum() + EPSILON)
        statistics = series_observed.T[:, None], series_expected.T[:, None]
        series_factors = compute_split_half_ratio(*statistics, config.demand.prior_strength_multiplier).T
    return OnsetParameters(
        feature_factors.astype(np.float32),
        append_default(series_factors**step_size, 1, np.float32),
        detection.spike_deviations,
        is_relative,
    )


def compute_onsets(
    parameters: OnsetParameters, block: DetectionBlock, state: State
) -> tuple[DetectionBlock, State]:
    """Set the onset odds to the product of the feature's and the series' factors."""
    features, state = _compute_features(block, parameters.spike_deviations, state)
    odds = (
        parameters.feature_factors.take(features, mode="wrap")
        * parameters.series_factors[block.parameter_index]
    )
    odds = odds * block.onset_odds if parameters.is_relative else odds
    # Another round follows, so the probabilities are released to make room for the odds.
    posterior = block.get_posterior()
    released = np.broadcast_to(np.float32(np.nan), posterior.stockout_probability.shape)
    return replace(block, onset_odds=odds, posterior=replace(posterior, stockout_probability=released)), state


@dataclass(frozen=True)
class GroupOnsetParameters:
    """How the onsets of the other series in a group raise the odds. Without ``half_life``, on that date."""

    grouping: int
    onset_rate: float
    half_life: float | None
    prior_strength: float = np.inf


def fit_group_onsets(
    blocks: Blocks[DetectionBlock], grouping: int, onset_rate: float, config: ModelConfig
) -> tuple[GroupOnsetParameters | None, NDArray]:
    """Choose the prior strength by cross-validation. Also return the totals of the groups."""
    detection: DetectionConfig = config.detection
    parameters = GroupOnsetParameters(
        grouping, onset_rate, detection.group_onset_half_life if grouping else None
    )
    totals = aggregate_group_onsets(parameters, blocks, [{}] * len(blocks.items))
    # Onsets are too rare to separate finer candidates.
    candidates = config.demand.prior_strength_candidates[::2]

    def compute_errors(block: DetectionBlock) -> tuple[NDArray, NDArray]:
        own = _count_group_onsets(parameters, block)
        others = compute_leave_one_out_sums(
            totals, block, grouping, _smooth_onsets(parameters, block, own, {})
        )
        return compute_prediction_errors(others, own, candidates)

    errors = blocks.collect(compute_errors)[0].sum(axis=0)
    strength = np.array(candidates)[errors <= errors.min() + detection.negligible_error].max()
    return replace(parameters, prior_strength=float(strength)) if strength < candidates[-1] else None, totals


def aggregate_group_onsets(
    parameters: GroupOnsetParameters, blocks: Blocks[DetectionBlock], states: Sequence[State]
) -> NDArray:
    """Return the onsets found and expected in each group around each date."""

    def smooth_block(block: DetectionBlock, state: State) -> Statistics:
        return _smooth_onsets(parameters, block, _count_group_onsets(parameters, block), state)

    return blocks.sum_by_group(parameters.grouping, smooth_block, states)


def compute_group_onsets(
    parameters: GroupOnsetParameters, block: DetectionBlock, state: State, totals: NDArray
) -> tuple[DetectionBlock, State]:
    """Multiply the onset odds by the ratio of onsets found to expected in the other series of the group."""
    own = _count_group_onsets(parameters, block)
    others = compute_leave_one_out_sums(
        totals, block, parameters.grouping, _smooth_onsets(parameters, block, own, state)
    )
    if parameters.half_life:
        state = {
            "sums": compute_final_sums(own, parameters.half_life, block.checkpoint, initial=state.get("sums"))
        }
    return replace(
        block, onset_odds=block.onset_odds * compute_shrunk_ratio(others, parameters.prior_strength)
    ), state


def _count_onsets(block: DetectionBlock, onset_rate: float, odds: NDArray | float) -> tuple[NDArray, NDArray]:
    """Return the onsets found, and those expected of the periods that began in stock."""
    observed = block.get_posterior().make_onset_grid()
    return observed, (block.exposure + observed) * (odds / (odds + np.float32(1 / onset_rate - 1)))


def _count_group_onsets(parameters: GroupOnsetParameters, block: DetectionBlock) -> tuple[NDArray, NDArray]:
    return _count_onsets(block, parameters.onset_rate, block.onset_odds)


def _smooth_onsets(
    parameters: GroupOnsetParameters, block: DetectionBlock, own: Statistics, state: State
) -> Statistics:
    if parameters.half_life is None:
        return own
    return (
        compute_decayed_sums(own, parameters.half_life, after=not block.is_causal, initial=state.get("sums"))
        + own
    )


def _compute_features(
    block: DetectionBlock, spike_deviations: tuple[float, ...], state: State
) -> tuple[NDArray, State]:
    """Return the code of each period's feature: 0 for none, then the spikes, then an adjacent record."""
    mean = block.demand.compute_mean()
    deviations = block.counts - mean
    mean *= block.demand.compute_variance_ratio(mean)
    deviations /= np.sqrt(mean, out=mean)
    recorded = block.is_censored * np.uint8(len(spike_deviations) + 1)
    codes = np.maximum(sum((deviations > limit).view(np.uint8) for limit in spike_deviations), recorded)
    features, previous = shift_periods(codes, state.get("previous"), block.checkpoint)
    if not block.is_causal:
        np.maximum(features[:, :-1], recorded[:, 1:], out=features[:, :-1])
    return features, {"previous": previous}
