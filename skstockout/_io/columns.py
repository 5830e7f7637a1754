"""The parameters that name a table's columns."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields
from typing import Any

from pandas.api.types import is_list_like

from .._validation import require
from .frames import Frame

Names = Hashable | Sequence[Hashable]

_LIST_PARAMETERS = ("id_col", "covariates", "group_cols")
_REQUIRED_PARAMETERS = ("time_col", "target_col")


def to_list(names: Any) -> list[Hashable]:
    """Return None, a column name or several column names as a list."""
    if names is None:
        return []
    return list(names) if is_list_like(names) else [names]


@dataclass(frozen=True)
class Columns:
    """Column names by role. The fields are the estimators' parameters of the same names."""

    id_col: Names = "unique_id"
    time_col: Hashable = "ds"
    target_col: Hashable = "y"
    stockout_col: Hashable = "stockout"
    covariates: Names = None
    store_col: Hashable = None
    group_cols: Names = None
    closed_col: Hashable = None
    label_col: Hashable = None
    on_hand_col: Hashable = None

    def __post_init__(self) -> None:
        for parameter, value in ((field.name, getattr(self, field.name)) for field in fields(self)):
            is_list, is_optional = parameter in _LIST_PARAMETERS, parameter not in _REQUIRED_PARAMETERS
            names = to_list(value) if is_list or (is_optional and value is None) else [value]
            allowed = "a column name" + " or a list of different ones" * is_list + ", or None" * is_optional
            require(parameter, value, all(map(_is_name, names)) and len(set(names)) == len(names), allowed)
            if parameter != "target_col" and self.target_col in names:
                raise ValueError(f"{parameter} names {self.target_col!r}, the sales column (target_col).")

    def list_overrides(self) -> list[tuple[str, Hashable]]:
        """Return a (parameter, column name) pair for each name that is not the default."""
        pairs = ((field, name) for field in fields(self) for name in to_list(getattr(self, field.name)))
        return [(field.name, name) for field, name in pairs if name != field.default]

    def check_present(self, frame: Frame | None) -> None:
        """Raise if a named column is absent. A default name may be absent, but not misspelled."""
        for parameter, name in self.list_overrides():
            if frame is None or not frame.has_name(name):
                found = "it is an array" if frame is None else frame.describe_columns()
                hint = f"Add the column or change {parameter}."
                if frame is not None and (diagnosis := diagnose_misread_file(frame)):
                    found, hint = f"{found}, and {diagnosis[0]}", diagnosis[1]
                elif frame is not None and name in [str(n).strip().lower() for n in frame.names]:
                    hint = "A header differs only in case and spacing: rename it."
                raise ValueError(
                    f"{parameter} names the column {name!r}, which the table lacks: {found}. {hint}"
                )
        for parameter, pattern in (("id_col", r"unique[\W_]?id"), ("stockout_col", r"stock[\W_]?outs?")):
            name, matcher = getattr(Columns, parameter), re.compile(rf"\W*{pattern}\W*", re.IGNORECASE)
            if frame is None or frame.has_name(name) or to_list(getattr(self, parameter)) != [name]:
                continue
            for header in filter(matcher.fullmatch, map(str, frame.list_names())):
                raise ValueError(
                    f"The table has a column {header!r}, but {parameter}={name!r}. Set {parameter}="
                    f"{header!r} in every step, or rename the column."
                )

    def format_completion(self, arguments: str) -> str:
        """Return the source code of a ``complete_calendar`` call for these columns, for error messages."""
        for parameter in ("id_col", "time_col", "target_col", "stockout_col", "on_hand_col"):
            if to_list(value := getattr(self, parameter)) not in ([getattr(Columns, parameter)], []):
                arguments += f", {parameter}={value!r}"
        return f"skstockout.complete_calendar(table, {arguments})"


def diagnose_misread_file(frame: Frame) -> tuple[str, str] | None:
    """Return the symptom and the fix if the headers show that a file was read with the wrong options."""
    if len(frame.names) == 1 and (match := re.search("[;\t|]", str(frame.names[0]))):
        return "its one header holds a separator", f"Read the file with sep={match[0]!r}."
    if "Unnamed: 1" in frame.names:  # pandas' name for an empty header
        return "its second header is empty", "If the file has lines above its header, read it with skiprows=."
    return None


def _is_name(name: object) -> bool:
    return isinstance(name, Hashable) and not isinstance(name, bool | float | tuple | None)
