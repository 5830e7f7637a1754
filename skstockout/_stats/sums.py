"""Sums of a (series, periods) grid by series, by seasonal slot and by group of series."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

EPSILON = 1e-9  # keeps a ratio of sums finite where there is no data
_MAX_DENSE_GROUP_COUNT = 32  # up to this count, a dense matrix product is faster than a sparse one


def count_by_series(mask: NDArray) -> NDArray:
    """Count the true cells of each series, five times faster than ``sum``, which casts each to 64 bits."""
    return mask.view(np.uint8).sum(axis=1, dtype=np.min_scalar_type(mask.shape[1])).astype(int)


def sum_by_series(grid: NDArray) -> NDArray:
    """Sum the periods of each series, three times faster than ``sum``."""
    return grid @ np.ones(grid.shape[1], grid.dtype)


def sum_by_slot(grid: NDArray, slots: NDArray, slot_count: int) -> NDArray:
    """Sum the periods of each series by their slot, to shape (series, slot_count)."""
    return (grid.astype(np.float32, copy=False) @ _make_indicator_matrix(slots, slot_count).T).astype(float)


def sum_by_group(values: NDArray, codes: NDArray) -> NDArray:
    """Sum the rows of ``values`` by their code 0, 1, ..., to shape (groups, ...)."""
    sums = _make_indicator_matrix(codes, codes.max() + 1) @ values.reshape(len(codes), -1)
    return sums.reshape(len(sums), *values.shape[1:])


def make_prefix_mask(lengths: NDArray, period_count: int) -> NDArray:
    """Return the mask of the first ``lengths[i]`` periods of each series i."""
    dtype = np.min_scalar_type(period_count)  # three times faster to compare than int64
    return np.arange(period_count, dtype=dtype) < lengths.clip(0, period_count).astype(dtype)[:, None]


def find_last_index(mask: NDArray) -> NDArray:
    """Return the index of the last true cell of each series, or -1."""
    index = mask.shape[1] - 1 - mask[:, ::-1].argmax(axis=1)
    return np.where(mask[np.arange(len(mask)), index], index, -1)


def _make_indicator_matrix(codes: NDArray, group_count: int) -> NDArray | sparse.csc_array:
    if group_count <= _MAX_DENSE_GROUP_COUNT:
        return (np.arange(group_count)[:, None] == codes).astype(np.float32)
    ones, column_starts = np.ones(len(codes), np.float32), np.arange(len(codes) + 1)
    return sparse.csc_array((ones, codes, column_starts), (group_count, len(codes)))
