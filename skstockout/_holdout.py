"""Mask known sales, to measure how well an imputer recovers them."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from ._data.panel import Panel
from ._io import Table

# A run of 1 to MAX_RUN_LENGTH periods starts in one period of MEAN_RUN_INTERVAL.
MAX_RUN_LENGTH, MEAN_RUN_INTERVAL = 5, 20


def mask_random_runs(table: Table, random_state: Any) -> tuple[Panel, NDArray]:
    """Return the panel with NaN in random runs of in-stock periods, and the mask of those periods.

    The draws are hashes of the series, the date and a seed, so they do not depend on the table's extent.
    """
    panel, generator = table.panel, check_random_state(random_state)
    seed = int(random_state if isinstance(random_state, Integral) else generator.randint(2**31))
    series, dates = (
        pd.util.hash_array(labels.to_flat_index().map(str).to_numpy(object))
        for labels in (table.series, table.dates)
    )
    hashes = pd.util.hash_array((series[:, None] ^ pd.util.hash_array(dates + np.uint64(seed))).ravel())
    draws = (hashes % np.uint64(MAX_RUN_LENGTH * MEAN_RUN_INTERVAL)).astype(np.uint8).reshape(len(series), -1)
    is_masked = draws < MAX_RUN_LENGTH
    for lag in range(1, MAX_RUN_LENGTH):
        is_masked[:, lag:] |= draws[:, :-lag] < MAX_RUN_LENGTH - lag
    is_eligible = panel.sales >= 0
    for excluded in panel.stockout, panel.closed:
        if excluded is not None:
            is_eligible &= excluded == 0
    is_eligible[:, 0] = False
    is_eligible[:, 1:] &= np.logical_or.accumulate(panel.sales > 0, axis=1)[:, :-1]  # never the first sale
    is_masked &= is_eligible
    if not is_masked.any():
        is_masked = is_eligible & (draws == draws.min(where=is_eligible, initial=255))
    return replace(panel, sales=np.where(is_masked, np.nan, panel.sales)), is_masked


def compute_recovery_error(sales: NDArray, recovered: NDArray, is_masked: NDArray) -> float:
    """Return the root mean squared error at the masked cells, in standard deviations of each series."""
    is_scored = is_masked.any(axis=1)
    if not is_scored.any():
        raise ValueError("There is nothing to score: no series has a period in stock after its first sale.")
    # A cell that stays NaN was classified as not on sale, which is an estimate of no demand.
    sales, recovered, is_masked = sales[is_scored], np.nan_to_num(recovered[is_scored]), is_masked[is_scored]
    scale = np.nanstd(sales, axis=1, keepdims=True)
    errors = (recovered - sales) / np.where(scale > 0, scale, np.nanmax(sales, axis=1, keepdims=True))
    return float(np.sqrt(np.mean(errors[is_masked] ** 2)))
