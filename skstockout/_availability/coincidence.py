"""Test whether the absences in an arc of a cycle are stockouts that happen to coincide."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln

from .._config.availability import AvailabilityConfig
from .._stats.run_length import Runs
from .._stats.sums import EPSILON


@dataclass(frozen=True)
class ArcCounts:
    """The actual and expected periods with sales in each arc, and outside all arcs of its series."""

    sales: NDArray
    expected: NDArray
    other_sales: NDArray
    other_expected: NDArray


def compute_stockout_evidence(
    runs: Runs,
    is_zero: NDArray,
    has_sale: NDArray,
    cell_arcs: NDArray,
    counts: ArcCounts,
    config: AvailabilityConfig,
    is_yearly: bool,
) -> NDArray:
    """Return each arc's evidence against stockouts, from the runs without sales that pass through it."""
    recorded_share = 1 - runs.sum_by_run(runs.gather_cells(is_zero)) / runs.length
    run_evidence = np.log1p(runs.length / config.periods_per_day / config.stockout_scale_days)
    run_evidence -= np.log(config.stockout_share) + recorded_share * np.log(config.recorded_odds)

    # An occurrence is one passage through an arc. It is described by the means over its cells' runs.
    passages = (np.diff(cell_arcs, prepend=-1) != 0).cumsum()
    sale_counts, passages = np.bincount(passages, has_sale.ravel()), runs.gather_cells(passages)
    is_start = np.diff(passages, prepend=-1) != 0
    occurrences, arcs = is_start.cumsum() - 1, cell_arcs.take(runs.cells[is_start])
    lengths = np.bincount(occurrences)
    evidence, run_length = (
        np.bincount(occurrences, runs.expand_runs(values)) / lengths for values in (run_evidence, runs.length)
    )
    # It counts for less if it has sales, or if its runs also cover other slots.
    weights, overhang = lengths / (lengths + sale_counts[passages[is_start]]), (run_length - lengths).clip(0)
    shares = weights * (lengths / run_length).clip(max=1)
    count, share_sum, loose_sum, evidence, overhang = (
        np.bincount(arcs, values, len(counts.sales))
        for values in (
            weights,
            shares,
            np.minimum(2 * shares, weights),
            shares * evidence,
            weights * overhang,
        )
    )
    evidence = evidence / (share_sum + EPSILON)
    # One occurrence defines the arc and is no evidence.
    max_share = np.zeros(len(count))
    np.maximum.at(max_share, arcs, shares)
    recurrence_count = share_sum - max_share
    # A year has few occurrences, and far more room than a short cycle for stockouts to miss each other. So
    # ends that agree are evidence too, and from the third occurrence on, half an overlap counts in full.
    if is_yearly:
        mismatch_days = (overhang / count.clip(1) + max(config.periods_per_day, 1)) / config.periods_per_day
        evidence += np.log(config.stockout_scale_days / mismatch_days).clip(0)
        recurrence_count = np.maximum(recurrence_count, np.minimum(loose_sum - 1, 2 * (loose_sum - 2)))

    # An occurrence with sales is evidence against, under a beta prior that is worth two occurrences.
    selling_count = loose_sum * counts.sales / (counts.expected - counts.sales).clip(EPSILON)
    prior = 2 * config.stockout_share, 2 * (1 - config.stockout_share)
    penalty = betaln(*prior) - betaln(prior[0] + selling_count, prior[1] + loose_sum)
    # The more stockouts a series has, the likelier is each coincidence, and the more arcs are tried.
    own_share = 1 - (counts.other_sales + overhang) / (counts.other_expected + EPSILON)
    penalty += (recurrence_count + 1) * np.log((own_share / config.stockout_share).clip(1))
    return recurrence_count * evidence - penalty
