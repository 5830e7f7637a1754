"""Exponentially weighted sums over time, and the values that a later batch continues from."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

# A recursive filter waits for each result in turn. Matrix products over chunks of periods, with the
# recursion only between chunks, are nine times faster than scipy.signal.lfilter.
_CHUNK_LENGTH = 32
_MIN_WEIGHT = 1e-12  # smaller weights produce subnormal floats, which are slow


def compute_decayed_sums(
    grids: Sequence[NDArray] | NDArray,
    half_life: float,
    *,
    before: bool = True,
    after: bool = True,
    lag: int = 1,
    initial: NDArray | None = None,
    cells: tuple[NDArray, NDArray] | None = None,
) -> NDArray:
    """Sum the neighbours of each cell, ``lag`` periods apart, halving their weight every ``half_life`` lags.

    The cell itself is excluded. The result has shape (grids, series, periods). ``initial`` is what
    ``compute_final_sums`` returned for the preceding periods. With ``cells``, a pair of series and period
    indices, the result has shape (grids, cells).
    """
    (series_count, period_count), span = grids[0].shape, _CHUNK_LENGTH * lag
    full_count, chunk_count = period_count // span, -(-period_count // span)
    # Each chunk is followed by two columns: the sums over all earlier chunks and over all later chunks.
    chunks = np.empty((len(grids), series_count, lag, chunk_count, _CHUNK_LENGTH + 2), np.float32)
    remainder = np.zeros((series_count, (chunk_count - full_count) * span), np.float32)
    for target, grid in zip(chunks[..., :_CHUNK_LENGTH].transpose(0, 1, 3, 4, 2), grids, strict=True):
        remainder[:, : period_count % span] = grid[:, full_count * span :]
        target[:, :full_count] = grid[:, : full_count * span].reshape(series_count, -1, _CHUNK_LENGTH, lag)
        target[:, full_count:] = remainder.reshape(series_count, -1, _CHUNK_LENGTH, lag)
    edge_weights, kernel = _make_chunk_weights(half_life, before, after)
    flat = chunks.reshape(-1, _CHUNK_LENGTH + 2)
    for side, is_included in enumerate([before, after]):
        outer_sums = np.zeros((chunk_count, len(flat) // chunk_count), np.float32)
        order = slice(None, None, -1 if side else 1)
        if is_included:
            edge_sums = flat[:, :_CHUNK_LENGTH] @ edge_weights[side]
            outer_sums[1:] = edge_sums.reshape(-1, chunk_count).T[order][:-1]
            outer_sums[0] = 0 if side or initial is None else initial.swapaxes(0, 1).ravel()
            _accumulate_rows(outer_sums, 0.5 ** (_CHUNK_LENGTH / half_life))
        flat[:, _CHUNK_LENGTH + side] = outer_sums[order].T.ravel()
    sums = (flat @ kernel).reshape(len(grids), series_count, lag, -1)
    sums = sums.swapaxes(2, 3).reshape(len(grids), series_count, -1)
    if cells is None:
        return sums[..., :period_count]
    # A flat index into the padded array is six times faster than a pair of indices.
    return sums.reshape(len(grids), -1).take(cells[0] * sums.shape[2] + cells[1], axis=1)


def compute_final_sums(
    grids: Sequence[NDArray] | NDArray,
    half_life: float,
    stop: int,
    *,
    lag: int = 1,
    initial: NDArray | None = None,
) -> NDArray:
    """Return the decayed sums of the periods before ``stop``, at the ``lag`` periods from ``stop`` on.

    The result, like ``initial``, has shape (series, grids, lag).
    """
    (step_count, offset), decay = divmod(stop, lag), 0.5 ** (1 / half_life)
    weights = (decay ** np.arange(step_count, 0, -1)).astype(np.float32)
    weights = weights[weights > _MIN_WEIGHT]
    sums = np.zeros((len(grids[0]), len(grids), lag), np.float32) if initial is None else initial.copy()
    sums[..., :offset] = decay * (sums[..., :offset] + np.stack([grid[:, :offset] for grid in grids], axis=1))
    sums = np.roll(sums, -offset, axis=2) * np.float32(decay**step_count)
    for index, grid in enumerate(grids):
        sums[:, index] += weights @ grid[:, stop - len(weights) * lag : stop].reshape(len(grid), -1, lag)
    return sums


def shift_periods(grid: NDArray, initial: NDArray | None, stop: int) -> tuple[NDArray, NDArray]:
    """Return the value of the previous period at each cell, and the one at period ``stop``."""
    shifted = np.column_stack([np.zeros(len(grid), grid.dtype) if initial is None else initial, grid])
    return shifted[:, :-1], shifted[:, stop].copy()


def _accumulate_rows(values: NDArray, decay: float) -> None:
    """Add the decayed sum of the earlier rows to each row, in place."""
    for start in range(0, max(len(values) - 1, 1), _CHUNK_LENGTH):
        rows = values[start : start + _CHUNK_LENGTH + 1]  # the first row is the last of the previous slice
        rows[:] = _make_decay_matrix(decay)[: len(rows), : len(rows)] @ rows


@lru_cache(maxsize=64)
def _make_decay_matrix(decay: float) -> NDArray:
    index = np.arange(_CHUNK_LENGTH + 1)
    weights = np.tril(decay ** abs(index - index[:, None]))
    return (weights * (weights > _MIN_WEIGHT)).astype(np.float32)


@lru_cache(maxsize=64)
def _make_chunk_weights(half_life: float, before: bool, after: bool) -> tuple[NDArray, NDArray]:
    """Return the weights from a chunk to its two neighbours, and from it and its outer sums to its cells."""
    decay, index = 0.5 ** (1 / half_life), np.arange(_CHUNK_LENGTH)
    lag = index - index[:, None]
    inner_weights = decay ** abs(lag) * (before * (lag > 0) + after * (lag < 0))
    kernel = np.vstack([inner_weights, before * decay**index, after * decay ** index[::-1]])
    edge_weights = np.array([decay ** (_CHUNK_LENGTH - index), decay ** (index + 1)])
    return edge_weights.astype(np.float32), kernel.astype(np.float32)
