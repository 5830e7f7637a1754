"""The base class of the detector and the corrector, with the methods that report stockouts."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from ._demand.counts import CountParameters
from ._demand.dispersion import DispersionParameters
from ._detection.events import (
    LABELS,
    compute_event_codes,
    compute_label_codes,
    compute_lost_units,
    find_events,
    get_recorded_mask,
)
from ._detection.hmmlearn_backend import compute_stationary_distribution
from ._detection.onsets import OnsetParameters
from ._detection.sensitivity import find_shortest_flagged_runs
from ._detection.states import StateParameters
from ._detection.zero_negbin_hmm import ZeroNegBinHMM, warn_not_converged
from ._drivers.result import Result, ResultBlock
from ._estimator import StockoutEstimator
from ._io import Table


class DetectingEstimator(StockoutEstimator):
    """Base of the estimators whose model includes the hidden Markov model."""

    threshold: float

    def predict_proba(self, X: Any, *, stockout: Any = None) -> NDArray:
        """Return each period's probability of a stockout, which is 1 where one is recorded.

        A record counts only while the item is on sale: see ``explain``.

        Parameters
        ----------
        X, stockout
            As in ``transform``.

        Returns
        -------
        ndarray of float
            Of shape (periods, series) for a wide table, and (rows,) for a long one or a Series.
        """
        return self._predict_cells(X, stockout, self._compute_probabilities)

    def predict(self, X: Any, *, stockout: Any = None) -> NDArray:
        """Return whether each period is a stockout, found or recorded.

        Parameters
        ----------
        X, stockout
            As in ``transform``.

        Returns
        -------
        ndarray of bool
            Shaped as in ``predict_proba``.
        """
        return self._predict_cells(X, stockout, self._compute_flags, bool)

    def explain(self, X: Any, *, stockout: Any = None) -> NDArray:
        """Return a label for each period, which gives the reason that a zero was or was not flagged.

        Parameters
        ----------
        X, stockout
            As in ``transform``.

        Returns
        -------
        ndarray of str
            Shaped as in ``predict_proba``: "in stock", "stockout", "closed", "not launched", "off-season",
            "delisted", or "unknown" for a missing value or a return.
        """

        def compute_codes(block: ResultBlock) -> NDArray:
            return compute_label_codes(block, self._compute_flags(block))

        table, result = self._infer(X, stockout)
        return table.from_grid(LABELS[result.make_grid(compute_codes, np.uint8)])

    def events(self, X: Any, *, stockout: Any = None) -> pd.DataFrame:
        """Return a row for each stockout, found or recorded.

        Parameters
        ----------
        X, stockout
            As in ``transform``.

        Returns
        -------
        pandas.DataFrame
            ``series``, the ``start`` and ``end`` dates (both included), the number of ``periods`` out of
            stock, their mean ``probability``, whether it is still ``running`` on the table's last date, the
            ``lost_units``, and the ``source``: "recorded", "detected", or "phantom" if it was detected
            while ``on_hand_col`` showed stock. A closed or unknown period does not split a stockout.

        Notes
        -----
        For a corrector, ``lost_units`` is the result of ``transform`` minus the sales. For a detector, it is
        what a ``StockoutImputer`` with the same columns adds when it is fitted on the detector's output.
        The detector stores no such imputer. It fits one on ``X`` and the kept history, so on a later batch
        the total can differ by a few percent from that of a pipeline's imputer.

        The source is that of most periods or, for a running stockout, that of the last one.
        """
        table, result = self._infer(X, stockout)
        codes = result.make_grid(self._compute_event_codes, np.uint8)
        events = find_events(codes)
        runs, lost = (
            events.runs,
            compute_lost_units(table.panel.sales, self._estimate_demand(table, result), codes),
        )
        probability = result.make_grid(self._compute_probabilities, np.float32)
        columns = {
            "series": table.series[runs.series].to_flat_index(),
            "start": table.dates[runs.get_periods(runs.first)],
            "end": table.dates[runs.get_periods(runs.last)],
            "periods": runs.length,
            "probability": events.sum_cells(probability) / runs.length,
            "running": events.is_running,
            "lost_units": events.sum_cells(lost),
            "source": events.source,
        }
        return pd.DataFrame(columns)

    @property
    def hmm_(self) -> ZeroNegBinHMM:
        """The model of the transitions, with the mean, size and unit of a typical series."""
        check_is_fitted(self, "_parameters")
        config, summary = self._parameters.config.detection, pd.DataFrame(self._parameters.summary)
        hmm = ZeroNegBinHMM(
            onset_prior=config.onset_prior, recovery_prior=config.recovery_prior, onset_state=True
        )
        hmm.transmat_ = self._parameters.get_last(StateParameters).transitions.matrix.copy()
        hmm.startprob_ = compute_stationary_distribution(hmm.transmat_)
        counts = self._parameters.get_last(CountParameters)
        hmm.mean_ = float(summary[["mean"]].median().fillna(1).item())
        hmm.unit_ = float(np.median((counts.unit * counts.purchase_size)[:-1]))
        hmm.size_ = float(1 / np.median(self._parameters.get_last(DispersionParameters).dispersion[:-1]))
        return hmm

    def _fit(self, X: Any, stockout: Any) -> tuple[Table, Result]:
        table, result = super()._fit(X, stockout)
        transitions = self._parameters.get_last(StateParameters).transitions
        if not transitions.has_converged:
            warn_not_converged(transitions.iteration_count)
        return table, result

    def _get_series_columns(self) -> dict[str, NDArray]:
        parameters, config = self._parameters, self._parameters.config
        states, odds = (
            parameters.get_last(StateParameters),
            parameters.get_last(OnsetParameters).series_factors[:-1, 0],
        )
        lengths = find_shortest_flagged_runs(
            states,
            parameters.get_last(CountParameters).purchase_size[:-1, 0],
            parameters.get_last(DispersionParameters).dispersion[:-1, 0],
            odds,
            max_length=int(
                min(config.availability.max_stockout_length, max(parameters.alignment.period_count, 12))
            ),
            threshold=self.threshold,
            is_causal=config.is_causal,
        )
        columns = {
            "onset_rate": states.onset_rate * odds / (1 + states.onset_rate * (odds - 1)),
            "shortest_flagged_run": lengths,
        }
        has_sold = parameters.summary["first_sale"] >= 0
        return {
            name: np.where(has_sold, values[parameters.parameter_rows], np.nan)
            for name, values in columns.items()
        }

    def _estimate_demand(self, table: Table, result: Result) -> NDArray:
        """Return the grid of the sales plus the lost demand."""
        raise NotImplementedError

    def _mask_flagged_zeros(self, result: Result) -> NDArray:
        return result.replace_sales(lambda block: (self._find_flagged_zeros(block), np.nan))

    def _find_flagged_zeros(self, block: ResultBlock) -> NDArray:
        """Return the flat indices of the zeros that are flagged."""
        posterior = block.posterior
        assert posterior is not None
        is_flagged = posterior.viterbi_path
        if is_flagged is None:
            is_flagged = posterior.stockout_probability > np.float64(self.threshold)
        return posterior.candidates.runs.cells[is_flagged]

    def _compute_flags(self, block: ResultBlock) -> NDArray:
        flags = get_recorded_mask(block)
        flags.put(self._find_flagged_zeros(block), True)
        return flags

    def _compute_event_codes(self, block: ResultBlock) -> NDArray:
        return compute_event_codes(block, self._compute_flags(block))

    def _compute_backdated_codes(self, block: ResultBlock) -> NDArray:
        """Return the event codes with hindsight: a causal model flags a stockout after a delay."""
        assert block.posterior is not None
        flags, candidates = self._compute_flags(block), block.posterior.candidates
        runs = candidates.runs
        ends_flagged = runs.expand_runs(flags.take(runs.cells[runs.last]))
        flags.put(runs.cells[ends_flagged & candidates.is_zero], True)
        return compute_event_codes(block, flags)

    def _compute_probabilities(self, block: ResultBlock) -> NDArray:
        assert block.posterior is not None
        detected = block.posterior.candidates.runs.make_grid(block.posterior.stockout_probability)
        return np.maximum(detected, get_recorded_mask(block))
