"""Apply a fitted model to a batch."""

from collections.abc import Sequence

import numpy as np
from tqdm import tqdm

from .._data.observations import State
from .._data.panel import Panel
from .._parallel import open_thread_pool
from .alignment import align_batch
from .blocks import split_panel
from .components import ComponentRunner
from .history import get_period_range, merge_history
from .model import FilterState, ModelParameters
from .result import Result, make_result


def run_inference(
    parameters: ModelParameters,
    panel: Panel,
    state: FilterState,
    *,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Result:
    """Apply each component in turn."""
    extent = slice(len(panel.sales)), slice(-len(panel.clock), None)
    panel, initial_states = prepend_history(parameters, panel, state)
    runner = apply_components(parameters, panel, initial_states, 0, n_jobs, verbose)
    return make_result(runner.blocks, extent, n_jobs)


def prepend_history(
    parameters: ModelParameters, panel: Panel, state: FilterState
) -> tuple[Panel, Sequence[State]]:
    """Return the panel that the components run on, and their states at its first period.

    A batch that starts within the history, or soon after it, continues from ``state``. Any other stands
    alone, and so does one that starts where ``fit`` did.
    """
    config, (history_start, history_end) = parameters.config, get_period_range(state.history)
    panel = align_batch(parameters.alignment, panel, history_end, config.is_causal)
    start, end = get_period_range(panel)
    if not max(history_start, 1) <= start <= history_end + config.max_gap_length:
        return panel, ()
    # The series that the batch lacks inform the common factors of the history. A batch of a minority of the
    # current series does without them, so that its cost does not depend on the size of the catalogue.
    absent_series = np.setdiff1d(state.history.fitted_index, panel.fitted_index)
    if np.count_nonzero(~np.isnan(state.history.sales[absent_series, -1])) >= len(panel.sales):
        absent_series = absent_series[:0]
    return merge_history(
        state.history, panel, parameters.alignment, absent_series, end
    ), state.component_states


def apply_components(
    parameters: ModelParameters,
    panel: Panel,
    initial_states: Sequence[State],
    checkpoint: int,
    n_jobs: int | None,
    verbose: bool,
) -> ComponentRunner:
    """Run the model on an aligned panel, from the states at its first period to those at ``checkpoint``."""
    with open_thread_pool(n_jobs) as mapper:
        parameter_index = parameters.get_parameter_index(panel.fitted_index)
        blocks = split_panel(
            panel, parameters.config, mapper, checkpoint, parameter_index, has_state=bool(initial_states)
        )
        runner = ComponentRunner(blocks, initial_states=initial_states)
        components = parameters.components
        for component in tqdm(components, desc="skstockout", unit="component") if verbose else components:
            runner.apply(component)
    return runner
