"""The odds that a sale empties the shelf, which rise with the sales since the last restock."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._config.detection import DetectionConfig
from .._data.observations import State
from .._stats.smoothing import shift_periods
from .posterior import DetectionBlock
from .restocks import RECENT

type Depletion = tuple[NDArray, NDArray, NDArray]

_LOG_ODDS_BOUNDS = (-30, 5)


@dataclass(frozen=True)
class RestockCycle:
    """The time-varying transitions, pooled over the series. The first four arrays have a value per slot.

    The odds of an onset are ``base_odds`` plus, after a period with a sale,
    (1 - restock_probability) * exp(coefficients @ [1, log(depletion)]). The depletion is the sales since the
    last restock over the expected demand between two restocks.

    Attributes
    ----------
    restock_probability
        The probability that a stockout ends in the slot, with the rows ``RECENT`` and ``OVERDUE``.
    is_restock
        Whether the depletion restarts from 0 in the slot.
    elapsed_share
        The expected depletion at the end of the slot.
    stockout_share
        The share of the zeros that are stockouts, from which EM on the whole panel starts.
    onset_rate : float
        The mean probability of an onset, to which ``DetectionBlock.onset_odds`` is relative.
    """

    restock_probability: NDArray
    is_restock: NDArray
    elapsed_share: NDArray
    stockout_share: NDArray
    coefficients: NDArray
    base_odds: float
    onset_rate: float


def compute_sell_out_odds(
    cycle: RestockCycle, block: DetectionBlock, state: State, depletion: Depletion | None = None
) -> tuple[DetectionBlock, State]:
    """Set the onset odds. A ``depletion`` that a fit already has is reused."""
    cells, log_depletion, sums = depletion or compute_log_depletion(cycle, block, state.get("sums"))
    (intercept, slope), scale = cycle.coefficients.tolist(), 1 / cycle.onset_rate - 1
    odds = np.zeros(block.shape, np.float32)
    odds.reshape(-1)[cells] = np.exp((intercept + slope * log_depletion).clip(*_LOG_ODDS_BOUNDS))
    odds, previous = shift_periods(odds, state.get("previous"), block.checkpoint)
    odds = odds * _get_period_values(scale * (1 - cycle.restock_probability[RECENT]), block).astype(
        np.float32
    )
    odds += scale * cycle.base_odds
    return replace(block, onset_odds=odds), {"sums": sums, "previous": previous}


def compute_elapsed_shares(demand: NDArray, is_restock: NDArray) -> NDArray:
    """Return the share of the ``demand`` between two restocks that has occurred by the end of each slot."""
    first = is_restock.argmax()
    intervals = np.split(np.roll(demand, -first), np.flatnonzero(is_restock)[1:] - first)
    return np.roll(np.concatenate([values.cumsum() / values.sum() for values in intervals]), first)


def update_onset_odds(
    cycle: RestockCycle, block: DetectionBlock, depletion: Depletion, config: DetectionConfig
) -> tuple[NDArray, float, bool]:
    """Return the next coefficients and base odds, and whether the data identifies the coefficients."""
    posterior, is_known = block.get_posterior(), block.is_observed & ~block.is_censored
    onsets, is_known[:, 0] = posterior.make_onset_grid(), False
    cells, log_depletion, _ = depletion
    is_used = is_known.take(cells + 1, mode="wrap")
    cells, features = cells[is_used] + 1, np.stack([np.ones(is_used.sum()), log_depletion[is_used]])
    odds = np.exp((cycle.coefficients @ features).clip(*_LOG_ODDS_BOUNDS))
    odds *= _get_period_values(1 - cycle.restock_probability[RECENT], block).take(cells % block.shape[1])
    is_capped, odds = odds > config.max_sell_out_odds, np.minimum(odds, config.max_sell_out_odds)
    expected = odds / (1 + odds + cycle.base_odds)
    scores = features * ~is_capped * (onsets.take(cells) * odds / (odds + cycle.base_odds) - expected)
    # Newton's method with the outer product of the scores (BHHH) allows for the onsets being hidden. Plain EM
    # would take hundreds of rounds to lower the hazard of slow movers.
    information, precision = scores @ scores.T, np.eye(2) / config.sell_out_prior_deviation**2
    gradient = scores.sum(axis=1) - precision @ (cycle.coefficients - config.sell_out_prior_means)
    step = np.linalg.solve(information + precision, gradient)
    min_information = config.min_sell_out_information + config.min_sell_out_information_share * (
        expected @ ~is_capped
    )

    is_known.put(cells, False)
    exposure = np.vecdot(block.exposure[:, :-1], is_known[:, 1:]).sum() + 1 / config.onset_prior
    base_odds = float(((onsets * is_known).sum() + 1) / exposure)
    return (
        cycle.coefficients + step / max(abs(step).max(), 1),
        base_odds,
        information[0, 0] >= min_information,
    )


def compute_log_depletion(cycle: RestockCycle, block: DetectionBlock, initial: NDArray | None) -> Depletion:
    """Return the flat indices of the sales, the log of the depletion after each, and the state.

    The state, like ``initial``, is the observed and the expected count of each series since its last restock.
    Their ratio, unlike the observed count alone, is unbiased where periods are missing.
    """
    (series_count, period_count), cells = block.shape, np.flatnonzero(block.counts > 0)
    series = cells // period_count
    periods, offsets = cells - series * period_count, series * (period_count + 2)
    # Column 0 of the sums is the last restock before the block, and column p + 1 the start of period p.
    restock_columns = _get_period_values(cycle.is_restock, block) * np.arange(1, period_count + 1)
    starts = np.maximum.accumulate(np.append(0, restock_columns))
    # As complex numbers, both sums take one pass.
    sums = np.zeros((series_count, period_count + 2), complex)
    sums.real[:, 2:], sums.imag[:, 2:] = block.counts, block.demand.compute_mean() * block.is_observed
    sums[:, 1] = 0 if initial is None else initial @ [1, 1j]
    sums.cumsum(axis=1, out=sums)
    totals = sums.take(offsets + periods + 2) - sums.take(offsets + starts[1:].take(periods))
    depletion = (
        totals.real / totals.imag.clip(1e-9) * _get_period_values(cycle.elapsed_share, block).take(periods)
    )
    final = sums[:, block.checkpoint + 1] - sums[:, starts[block.checkpoint]]
    return cells, np.log(depletion.clip(1e-6), dtype=np.float32), np.column_stack([final.real, final.imag])


def _get_period_values(slot_values: NDArray, block: DetectionBlock) -> NDArray:
    return slot_values[block.panel.clock % len(slot_values)]
