"""Fit a model to a panel."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
from tqdm import tqdm

from .._availability.pipeline import fit_calendar
from .._config import ModelConfig
from .._data.panel import Panel
from .._parallel import Apply, Blocks, open_thread_pool
from .alignment import fit_alignment
from .blocks import split_panel
from .components import ComponentRunner
from .history import copy_history
from .model import FilterState, ModelParameters
from .result import Result, make_result
from .summary import summarize_series

# Fits and applies some components in order, such as ``fit_demand`` or ``fit_detection``.
type Stage = Callable[[Blocks, ModelConfig, Apply], object]


def fit_model(
    panel: Panel,
    config: ModelConfig,
    stages: list[Stage],
    *,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> tuple[ModelParameters, FilterState, Result]:
    """Fit launches and closures, then each of ``stages``. The result equals that of ``run_inference``."""
    panel = replace(panel, start=0)
    checkpoint = max(len(panel.clock) - config.history_length, 0)
    progress_bar = tqdm(desc="skstockout", unit="component") if verbose else nullcontext()
    with open_thread_pool(n_jobs) as mapper, progress_bar as progress:
        blocks = split_panel(panel, config, mapper, checkpoint)
        runner = ComponentRunner(blocks, progress)
        for fit_stage in fit_calendar, *stages:
            fit_stage(blocks, config, runner.apply)
        if progress is not None:
            progress.total = progress.n
        parameters = ModelParameters(
            config,
            fit_alignment(panel, config.season_lengths),
            tuple(runner.components),
            blocks.restore_order(np.arange(blocks.series_count)),
            summarize_series(blocks),
        )
    state = FilterState(copy_history(panel, checkpoint), tuple(runner.final_states))
    return parameters, state, make_result(blocks, (slice(None), slice(None)), n_jobs)
