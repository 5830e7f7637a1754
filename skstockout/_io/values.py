"""Conversion of cells to numbers: sales, covariates, shares and flags."""

import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike, NDArray

from .labels import format_label

# Takes a flat index into the cells and returns its location, as Layout.describe_cell does.
DescribeCell = Callable[[Any], str]

_BOOLEAN_WORDS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1"], 1.0),
    **dict.fromkeys(["false", "f", "no", "n", "0"], 0.0),
    "": np.nan,
}
_PLAIN_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*", re.IGNORECASE)
_SEPARATED_NUMBER = re.compile(r"\s*[-+]?\d+([,.'\s])\d[\d,.'\s]*")


def is_number(value: object) -> bool:
    """Return whether a cell holds a number or a boolean."""
    return isinstance(value, Real | Decimal | np.bool_)


def read_numbers(cells: NDArray, describe_cell: DescribeCell, source: str, hint: str = "") -> NDArray:
    """Return cells as float64, NaN where missing. Text and infinity are errors."""
    numbers = _to_floats(cells, np.float64, {})
    if not (is_invalid := np.isinf(numbers)).any():
        return numbers
    # One bad cell makes a CSV reader return the whole column as text, so report that cell.
    distinct = pd.unique(cells[is_invalid])
    cell = next((cell for cell in distinct if not _PLAIN_NUMBER.fullmatch(str(cell))), distinct[0])
    if is_number(cell):
        conversion_hint = "Replace infinity with .replace([np.inf, -np.inf], np.nan)."
    elif _PLAIN_NUMBER.fullmatch(str(cell)):
        conversion_hint = "It is text: convert it with pd.to_numeric(column)."
    elif match := _SEPARATED_NUMBER.fullmatch(str(cell)):
        conversion_hint = (
            f"If {match[1]!r} separates thousands, read the file with thousands={match[1]!r}. If the decimal "
            "mark is a comma, read it with decimal=','."
        )
    else:
        conversion_hint = (
            f"If it means a missing value, read the file with na_values=[{str(cell)!r}]. Otherwise correct "
            f"it, or remove its unit or symbol, and apply pd.to_numeric(column).{hint}"
        )
    index = np.flatnonzero(is_invalid)[(cells[is_invalid] == cell).argmax()]
    raise ValueError(
        f"Found {format_label(cell)} in {source}, for {describe_cell(index)}. Only finite numbers and NaN "
        f"are allowed. {conversion_hint}"
    )


def read_shares(cells: NDArray, describe_cell: DescribeCell, source: str) -> NDArray:
    """Return a stock record as float32 from 0 to 1, and 0 where it is missing."""
    shares = _to_floats(cells, np.float32, _BOOLEAN_WORDS)
    hint = (
        "A stock record holds booleans, yes/no, or shares from 0 to 1. Convert marks with column == 'x', "
        "stock levels with column == 0 and percentages with column / 100."
    )
    _check_cells((shares < 0) | (shares > 1), cells, describe_cell, source, hint)
    is_missing = np.isnan(shares)
    return np.where(is_missing, np.float32(0), shares) if is_missing.any() else shares


def read_flags(cells: NDArray, describe_cell: DescribeCell, source: str) -> NDArray:
    """Return flags as float32 0 or 1, and NaN where they are missing."""
    flags = _to_floats(cells, np.float32, _BOOLEAN_WORDS)
    hint = (
        "Use booleans, 0/1 or yes/no. Convert marks with column.map({'x': True, '-': False}), and the "
        "averages that complete_calendar makes with column == 1."
    )
    _check_cells((flags != 0) & (flags != 1) & ~np.isnan(flags), cells, describe_cell, source, hint)
    return flags


def _to_floats(cells: NDArray, dtype: DTypeLike, words: Mapping[str, float]) -> NDArray:
    """Convert cells to floats. Invalid cells become infinity, so that one test finds every error."""
    if cells.dtype.kind in "biuf":
        with np.errstate(over="ignore"):
            return cells.astype(dtype, copy=False)
    codes, distinct = pd.factorize(cells.astype(object, copy=False).ravel())
    numbers = [float(c) if is_number(c) else words.get(str(c).strip().lower(), np.inf) for c in distinct]
    return np.array([*numbers, np.nan], dtype)[codes].reshape(cells.shape)  # a missing cell's code is -1


def _check_cells(
    is_invalid: NDArray, cells: NDArray, describe_cell: DescribeCell, source: str, hint: str
) -> None:
    if is_invalid.any():
        index = is_invalid.argmax()
        raise ValueError(
            f"Found {format_label(cells.flat[index])} in {source}, for {describe_cell(index)}. {hint}"
        )
