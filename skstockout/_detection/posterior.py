"""The runs of zeros that may be stockouts, and their posterior probabilities."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .._data.observations import Observations
from .._demand.distribution import DemandBlock
from .._stats.run_length import Runs, find_runs
from .._stats.sums import count_by_series


@dataclass(frozen=True)
class CandidateRuns:
    """The runs of zero and missing periods between sales. Periods that are not on sale are skipped.

    A sale pins the state, so these are the only cells that need inference. ``is_zero`` has a value per cell.
    """

    runs: Runs
    is_zero: NDArray


def find_candidate_runs(block: Observations, max_missing_length: int) -> CandidateRuns:
    """Find the runs, keeping only the first ``max_missing_length`` of consecutive missing periods."""
    is_missing = block.is_missing
    rows = np.flatnonzero(count_by_series(is_missing) > max_missing_length)
    if len(rows):
        missing_count = np.cumsum(is_missing[rows], axis=1, dtype=np.int32)
        missing_count -= np.maximum.accumulate(missing_count * block.is_observed[rows], axis=1)
        is_missing[rows] &= missing_count <= max_missing_length
    # A recorded stockout is known, and ends a run. The model is for the stockouts that the record missed.
    runs = find_runs(block.is_zero | is_missing, block.is_pinned, block.checkpoint)
    return CandidateRuns(runs, runs.gather_cells(block.is_zero))


@dataclass(frozen=True)
class StatePosterior:
    """The posterior at each cell of ``candidates``. It is 0 at missing periods.

    Attributes
    ----------
    stockout_probability, onset_probability : float32 arrays of shape (cells,)
        The probability of being out of stock, and of a stockout starting in the period.
    viterbi_path : bool array of shape (cells,) or None
        Whether the most likely path is out of stock, if it was requested.
    """

    candidates: CandidateRuns
    stockout_probability: NDArray
    onset_probability: NDArray | None = None
    viterbi_path: NDArray | None = None

    def make_onset_grid(self) -> NDArray:
        """Return the probability of an onset in each period. Only the initial posterior has none."""
        assert self.onset_probability is not None
        return self.candidates.runs.make_grid(self.onset_probability)


@dataclass(frozen=True, kw_only=True)
class DetectionBlock(DemandBlock):
    """A demand block with the current posterior, and the grid that multiplies the odds of an onset."""

    posterior: StatePosterior | None = None
    onset_odds: NDArray

    def update_posterior(self, posterior: StatePosterior) -> Self:
        """Return the block with the probability of being in stock as the exposure of each zero."""
        candidates, exposure = posterior.candidates, self.exposure.copy()
        weights = candidates.is_zero - posterior.stockout_probability
        exposure.reshape(-1)[candidates.runs.cells.astype(np.intp)] = weights
        return replace(self, posterior=posterior, exposure=exposure)

    def get_posterior(self) -> StatePosterior:
        """Return the posterior. Only the samples that the transitions are fitted on have none."""
        assert self.posterior is not None
        return self.posterior
