"""The description of the fitted table, against which later tables are read."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .calendar import Calendar
from .labels import check_id_types, find_labels


@dataclass(frozen=True, eq=False)
class Schema:
    """The format, series and calendar of the table given to ``fit``.

    Attributes
    ----------
    is_long, has_record, is_series : bool
        Whether it was long, had a stock record, and was a Series (whose name later tables need not match).
    series : Index
        The series labels, in any order: a MultiIndex for a compound key, positions for an array.
    names : Index or None
        All its columns. None for an array.
    calendar : Calendar or None
        None without dates.
    categories : mapping
        The labels of each covariate that is not numeric.
    zero_probability : float32 array or None
        For the leading entries of ``series`` in a long table, to detect a batch that omits its zeros.
    """

    is_long: bool
    series: pd.Index
    names: pd.Index | None
    calendar: Calendar | None
    has_record: bool
    is_series: bool = False
    categories: Mapping[Hashable, pd.Index] = field(default_factory=dict)
    zero_probability: NDArray | None = None

    def match_series(self, series: pd.Index, is_long: bool, has_headers: bool) -> NDArray:
        """Check a later table's series, and return the index of each in ``self.series``, or -1."""
        if is_long and self.is_long:
            if list(series.names) != list(self.series.names):
                actual, fitted = ([n for n in key.names if n is not None] for key in (series, self.series))
                raise ValueError(
                    f"fit identified series by the columns {fitted}, and this table by {actual}."
                )
            check_id_types(series, self.series, "fit saw")
            return np.asarray(find_labels(series, self.series))
        # Forecasting libraries change the format of a single series without an id.
        is_single = len(series) == len(self.series) == 1 and (series if is_long else self.series).names == [
            None
        ]
        if is_long != self.is_long and not is_single:
            raise ValueError(
                f"fit saw a {'long' if self.is_long else 'wide'} table, and this one is not. Give both the "
                "same format; skstockout.to_long(wide) makes a long table."
            )
        # scikit-learn's estimator checks require the wording of these two messages.
        is_labelled = (
            has_headers and self.names is not None and not (is_long or self.is_long or self.is_series)
        )
        if is_labelled and not series.equals(self.series):
            unseen = _format_difference("unseen at fit time", series, self.series)
            missing = _format_difference("seen at fit time, yet now missing", self.series, series)
            raise ValueError(
                "The feature names should match those that were passed during fit.\n"
                + (unseen + missing or "Feature names must be in the same order as they were in fit.\n")
                + "Select the columns that fit saw, or use skstockout.to_long: a long table may add series."
            )
        if len(series) != len(self.series):
            raise ValueError(
                f"X has {len(series)} features, but skstockout is expecting {len(self.series)} features as "
                "input: a wide table must have a column for each series that fit saw."
            )
        return np.arange(len(series))


def _format_difference(heading: str, labels: pd.Index, reference: pd.Index) -> str:
    names = sorted(map(str, labels[find_labels(labels, reference) < 0]))
    lines = "".join(f"- {name}\n" for name in names[:5]) + "- ...\n" * (len(names) > 5)
    return lines and f"Feature names {heading}:\n{lines}"
