"""Integer encoding of ids, stores, groups and categories."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .frames import Frame

NO_ROWS = np.empty(0, np.intp)
_PADDING = " \t\r\n\0\u200b\ufeff"  # with NUL, the zero-width space and the byte order mark


def format_label(label: object) -> str:
    """Format a label, date or cell for an error message."""
    if isinstance(label, tuple):
        return f"({', '.join(map(format_label, label))})"
    if isinstance(label, pd.Timestamp) and label.time() == pd.Timestamp(0).time():
        return str(label.date())
    return repr(str(label)) if isinstance(label, str) else str(label)


def factorize_column(column: pd.Series | pd.Index) -> tuple[NDArray, pd.Index]:
    """Return each row's code (-1 if missing) and the distinct labels, converted from any extension type."""
    if isinstance(dates := column.array, pd.arrays.DatetimeArray):
        # A small initial hash table halves the time.
        codes, values = pd.factorize(dates.to_numpy(f"M8[{dates.unit}]"), size_hint=1024)
        return codes, pd.DatetimeIndex(values, tz=dates.tz and "UTC").astype(dates.dtype)
    codes, labels = column.factorize()
    is_numpy = isinstance(labels.dtype, np.dtype) and labels.dtype != object
    if is_numpy or isinstance(labels, pd.DatetimeIndex) or labels.dtype == "str":
        return codes, labels
    return codes, pd.Index(labels.tolist(), tupleize_cols=False)


def argsort_labels(labels: pd.Index) -> NDArray:
    """Return the indices that sort distinct labels. Numeric text sorts by value: "2" precedes "10"."""
    if isinstance(labels, pd.MultiIndex):
        levels = zip(labels.levels, labels.codes, strict=True)
        return np.lexsort([np.argsort(argsort_labels(level))[codes] for level, codes in levels][::-1])
    text, numbers = np.array(list(map(str, labels.tolist())), str), np.full(len(labels), np.nan)
    may_be_number = np.isin(text.astype("U1"), list(" +-.0123456789"))  # to_numeric is slow to fail
    numbers[may_be_number] = pd.to_numeric(text[may_be_number], errors="coerce")
    return np.lexsort((text, numbers))


def read_key(
    frame: Frame, names: Sequence[Hashable], blank_rows: NDArray = NO_ROWS
) -> tuple[NDArray, pd.Index]:
    """Return each row's code and the sorted labels of a key of one or more columns.

    Sorting makes the results independent of the row order. ``blank_rows`` get the code of another row.
    """
    parts = [_read_key_column(frame, name, blank_rows) for name in names]
    codes, labels = parts[0]
    for part_codes, part_labels in parts[1:]:
        codes, labels = pd.factorize(codes * len(part_labels) + part_codes)
    if len(parts) > 1:
        rows = find_first_rows(codes, len(labels))
        labels = pd.MultiIndex.from_arrays([level[level_codes[rows]] for level_codes, level in parts])
    order = argsort_labels(labels)
    return np.argsort(order).take(codes), labels[order].set_names(list(names))


def _read_key_column(frame: Frame, name: Hashable, blank_rows: NDArray) -> tuple[NDArray, pd.Index]:
    column = frame.get_column(name)
    if len(blank_rows):
        rows = np.arange(len(column))
        rows[blank_rows] = np.delete(rows, blank_rows)[0]
        column = column.take(rows)
    codes, labels = factorize_column(column)
    if codes.min(initial=0) < 0:
        raise ValueError(
            f"Column {name!r} is empty in row {codes.argmin()}. Fill in the label, or drop such rows with "
            f"table.dropna(subset=[{name!r}])."
        )
    normalized = (
        labels.str.normalize("NFKC").str.strip(_PADDING) if labels.inferred_type == "string" else labels
    )
    if not normalized.equals(labels) and normalized.has_duplicates:  # which would silently split a series
        code = (normalized.duplicated(keep=False) & (normalized != labels)).argmax()
        raise ValueError(
            f"Column {name!r} has {format_label(labels[code])} in row {(codes == code).argmax()}, and the "
            "same label with other whitespace or another Unicode form. Merge them with "
            f"table[{name!r}].str.normalize('NFKC').str.strip({_PADDING!r}), or rename one."
        )
    return codes, labels


def check_id_types(labels: pd.Index, reference: pd.Index, source: str) -> None:
    """Raise if ids are numbers in one index and text in the other: 7 and "7" would be two series."""
    for level, name in enumerate(labels.names):
        actual, expected = (index.get_level_values(level)[:1].tolist() for index in (labels, reference))
        if actual and expected and isinstance(actual[0], int | float) != isinstance(expected[0], int | float):
            raise ValueError(
                f"Column {name!r} has ids like {actual[0]!r}, and {source} ids like {expected[0]!r}. Give "
                f"them one type, as with table[{name!r}].astype({type(expected[0]).__name__}), or with "
                f"pd.read_csv(path, dtype={{{name!r}: str}}) to keep leading zeros."
            )


def find_first_rows(codes: NDArray, code_count: int) -> NDArray:
    """Return the first row that has each code, or -1 if no row has it. Rows with the code -1 are ignored."""
    rows = np.full(code_count + 1, len(codes))
    np.minimum.at(rows, codes, np.arange(len(codes)))
    return np.where(rows == len(codes), -1, rows)[:-1]


def find_duplicate_row(codes: NDArray, first_rows: NDArray) -> int | None:
    """Return the first row whose code an earlier row has, given the result of ``find_first_rows``."""
    is_duplicate = (codes >= 0) & (first_rows[codes] != np.arange(len(codes)))
    return int(is_duplicate.argmax()) if is_duplicate.any() else None


def find_labels(labels: pd.Index, reference: pd.Index) -> NDArray:
    """Return the index of each label in ``reference``, or -1."""
    return reference.get_indexer(labels) if labels.nlevels == reference.nlevels else np.full(len(labels), -1)
