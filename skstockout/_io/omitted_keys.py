"""Detection of a key column that ``id_col`` omits, so that ``complete_calendar`` would merge series."""

import re
from collections.abc import Hashable

import pandas as pd
from numpy.typing import NDArray

from .aggregation import Groups, is_constant
from .dates import DateColumn
from .frames import Frame
from .labels import factorize_column
from .layout import Layout

_KEY_NAME = re.compile(
    r"(item|product|sku|article|store|shop|branch|outlet|site|location|warehouse)"
    r"[\W_]?(id|no|nr|nbr|num|number|code|key)?",
    re.IGNORECASE,
)
_MIN_EXPECTED_COLLISIONS = 6  # a column that is no key has none with a probability under 0.25%


def check_omitted_key(
    frame: Frame,
    ids: list[Hashable],
    names: list[Hashable],
    layout: Layout,
    dates: DateColumn,
    groups: Groups,
    *,
    is_resampled: bool,
) -> None:
    """Raise if one of ``names``, the columns that vary within a series, looks like a part of its key."""
    for name in names:
        column, has_key_name = frame.get_column(name), _KEY_NAME.fullmatch(str(name))
        if not ids and (has_key_name or str(name).lower() == "id"):
            raise ValueError(
                f"Column {name!r} looks like an id. Set id_col={name!r}, or id_col=None for one series."
            )
        is_label = is_resampled and pd.api.types.infer_dtype(column) in ("integer", "string", "categorical")
        if (has_key_name and not is_constant(column, groups.codes, groups.first_rows)) or (
            is_label and _separates_duplicates(factorize_column(column)[0], layout.row_series, dates.codes)
        ):
            raise ValueError(
                f"Column {name!r} looks like a part of the series' key, and differs between rows that would "
                f"be summed. Set id_col={[*ids, name]} to keep them apart, or drop the column to sum them."
            )


def _separates_duplicates(labels: NDArray, series: NDArray, dates: NDArray) -> bool:
    """Return whether labels recur within a series, but never on one timestamp, beyond chance."""
    rows = pd.DataFrame({"label": labels, "series": series, "date": dates})[series >= 0]

    def count_pairs(*keys: str) -> float:
        counts = rows.value_counts(["series", *keys], sort=False).to_numpy(float)
        return float(counts @ (counts - 1) / 2)

    if not (duplicate_count := count_pairs("date")):
        return False
    expected_count = duplicate_count * count_pairs("label") / count_pairs()
    return expected_count >= _MIN_EXPECTED_COLLISIONS and not count_pairs("date", "label")
