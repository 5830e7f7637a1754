"""Advance the carried state over a batch, with the parameters unchanged."""

from dataclasses import replace

import numpy as np

from .._data.panel import Panel
from .._data.selection import select_panel
from .history import copy_history, get_period_range, merge_history
from .inference import apply_components
from .model import FilterState, ModelParameters


def advance_state(
    parameters: ModelParameters,
    panel: Panel,
    state: FilterState,
    *,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> FilterState:
    """Merge a batch into the history, and fold the periods that leave the history into the component states.

    ``panel.fitted_index`` numbers new series after the known ones. An undated batch follows the history.
    """
    config, history = parameters.config, state.history
    history_start, history_end = get_period_range(history)
    if panel.start is None:
        calendar = parameters.alignment.get_calendar(history_end + panel.clock)
        panel = replace(panel, start=history_end, clock=history.clock[-1] + 1 + panel.clock, **calendar)
    start, end = get_period_range(panel)
    if start > history_end + config.max_gap_length:
        raise ValueError(
            f"The batch starts {start - history_end} periods after the last one seen, and partial_fit "
            f"spans at most {config.max_gap_length}. Check its dates, or call fit on the whole history."
        )
    if end <= history_start:
        raise ValueError(
            f"The batch ends {history_end - end} periods before the last one seen, and partial_fit "
            f"revises only the last {config.history_length}. Call fit on the corrected history."
        )
    panel = select_panel(panel, periods=slice(max(history_start - start, 0), None))
    absent_series = np.setdiff1d(history.fitted_index, panel.fitted_index)
    panel = merge_history(history, panel, parameters.alignment, absent_series, max(end, history_end))
    panel = select_panel(panel, np.argsort(panel.fitted_index))
    checkpoint = max(len(panel.clock) - config.history_length, 0)
    if not checkpoint:  # no period leaves the history, as when a night is repeated
        return replace(state, history=copy_history(panel, 0))
    runner = apply_components(parameters, panel, state.component_states, checkpoint, n_jobs, verbose)
    return FilterState(copy_history(panel, checkpoint), tuple(runner.final_states))
