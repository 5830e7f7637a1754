"""Conversion between a fitted estimator and JSON values that refer to arrays.

Strings, booleans, integers, finite floats, None and lists stand for themselves. Any other value is an object
with a "type". Decoding calls only the constructors in this module's tables, never one that a file names.
"""

import datetime
import math
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from decimal import Decimal
from enum import Enum
from functools import cache
from typing import Any, TypeAliasType, get_args, get_type_hints
from uuid import UUID

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ._corrector import StockoutCorrector
from ._detector import HMMStockoutDetector
from ._drivers.components import COMPUTE_FUNCTIONS
from ._drivers.model import FilterState, ModelParameters
from ._imputer import StockoutImputer
from ._io import Schema
from ._io.frames import get_zone_name

_ESTIMATOR_TYPES = {cls.__name__: cls for cls in (HMMStockoutDetector, StockoutCorrector, StockoutImputer)}
_FITTED_ATTRIBUTES = ("_parameters", "_state", "_dates", "_schema", "_output")


def _make_index(values: Any, name: Any, is_object: bool) -> pd.Index:
    index = pd.Index(values, object if is_object else None, name=name, tupleize_cols=False)
    return index.copy(deep=True)  # equal arrays are stored once


def _get_index_arguments(index: pd.Index) -> list:
    is_native = isinstance(index.dtype, np.dtype) and index.dtype != object
    return [index.to_numpy() if is_native else index.tolist(), index.name, index.dtype == object]


def _split_zone(dates: Any) -> list:
    """Return a Timestamp or DatetimeIndex in UTC, or as it is if it has no zone, and the zone's name."""
    naive = dates.tz_convert(None) if dates.tz else dates
    return [naive.to_numpy(), dates.tz and get_zone_name(dates.tz)]


def _attach_zone(dates: Any, zone: str | None) -> Any:
    return dates.tz_localize("UTC").tz_convert(zone) if zone else dates


# name: (type, function that returns the constructor's arguments, constructor). A subclass precedes its base.
_VALUE_TYPES: dict[str, tuple[Any, Callable[[Any], list], Callable]] = {
    "scalar": (np.generic, lambda value: [np.asarray(value)], lambda array: array[()]),
    "float": (float, lambda value: [repr(value)], float),
    "tuple": (tuple, list, lambda *items: items),
    "range": (range, lambda value: [value.start, value.stop, value.step], range),
    "dict": (Mapping, lambda value: [list(item) for item in value.items()], lambda *items: dict(items)),
    "object_array": (np.ndarray, lambda array: array.tolist(), lambda *items: np.fromiter(items, object)),
    "multi_index": (
        pd.MultiIndex,
        lambda index: [list(index.levels), [*map(np.array, index.codes)], list(index.names)],
        lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    ),
    "datetime_index": (
        pd.DatetimeIndex,
        lambda index: [*_split_zone(index), index.name],
        lambda values, zone, name: _attach_zone(pd.DatetimeIndex(values, name=name), zone),
    ),
    "index": (pd.Index, _get_index_arguments, _make_index),
    "series": (pd.Series, lambda series: [series.to_numpy(), series.index], pd.Series),
    # The remaining types occur as ids and as column names.
    "timestamp": (
        datetime.datetime,
        lambda value: _split_zone(pd.Timestamp(value)),
        lambda value, zone: _attach_zone(pd.Timestamp(value), zone),
    ),
    "timedelta": (datetime.timedelta, lambda value: [pd.Timedelta(value).to_numpy()], pd.Timedelta),
    "date": (datetime.date, lambda value: [value.isoformat()], datetime.date.fromisoformat),
    "time": (datetime.time, lambda value: [value.isoformat()], datetime.time.fromisoformat),
    "period": (
        pd.Period,
        lambda value: [value.ordinal, value.freqstr],
        lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    ),
    "interval": (pd.Interval, lambda value: [value.left, value.right, value.closed], pd.Interval),
    "decimal": (Decimal, lambda value: [str(value)], Decimal),
    "uuid": (UUID, lambda value: [str(value)], UUID),
    "bytes": (bytes, lambda value: [value.hex()], bytes.fromhex),
}


@cache
def find_model_types() -> dict[str, Any]:
    """Return, by name, the dataclasses and enumerations that the annotations of a fitted model lead to."""
    types: dict[str, Any] = {}

    def visit(hint: Any) -> None:
        if isinstance(hint, TypeAliasType):
            visit(hint.__value__)
        elif isinstance(hint, type) and (is_dataclass(hint) or issubclass(hint, Enum)):
            if types.get(hint.__name__) is not hint:
                assert hint.__name__ not in types, f"Two stored types have the name {hint.__name__}."
                types[hint.__name__] = hint
                for field_hint in get_type_hints(hint).values() if is_dataclass(hint) else ():
                    visit(field_hint)
        else:
            for argument in get_args(hint):
                visit(argument)

    for root in ModelParameters, FilterState, Schema, *COMPUTE_FUNCTIONS:
        visit(root)
    return types


def encode_value(value: Any, store_array: Callable[[NDArray], str]) -> Any:
    """Return the JSON form of a value. ``store_array`` returns the name under which it keeps an array."""

    def encode_fields(**values: Any) -> dict[str, Any]:
        return {name: encode_value(item, store_array) for name, item in values.items()}

    cls, name = type(value), type(value).__name__
    if value is None or cls in (str, bool, int) or (cls is float and math.isfinite(value)):
        return value
    if isinstance(value, list):
        return [encode_value(item, store_array) for item in value]
    if isinstance(value, np.ndarray) and value.dtype != object:
        return {"type": "array", "name": store_array(value)}
    if cls is Pipeline:
        return {"type": name, "parameters": encode_fields(**value.get_params(deep=False))}
    if _ESTIMATOR_TYPES.get(name) is cls:
        check_is_fitted(value, "_parameters")
        fitted = encode_fields(**{key.lstrip("_"): getattr(value, key) for key in _FITTED_ATTRIBUTES})
        return {"type": name, "parameters": encode_fields(**value.get_params()), "fitted": fitted}
    if find_model_types().get(name) is cls:
        if isinstance(value, Enum):
            return {"type": name, "name": value.name}
        return {
            "type": name,
            "fields": encode_fields(**{f.name: getattr(value, f.name) for f in fields(cls)}),
        }
    for type_name, (value_type, get_arguments, _) in _VALUE_TYPES.items():
        if isinstance(value, value_type):
            return {"type": type_name, "arguments": encode_value(get_arguments(value), store_array)}
    if isinstance(value, Enum) and isinstance(value, str | int):  # an id that equals its value
        return value.value
    raise TypeError(
        f"save_model cannot store a {name}. It stores a StockoutCorrector, an HMMStockoutDetector, a "
        "StockoutImputer or a Pipeline of them, whose ids and column names are text, numbers or dates."
    )


def decode_value(node: Any, load_array: Callable[[str], NDArray]) -> Any:
    """Invert ``encode_value``."""

    def decode_fields(key: str) -> dict[str, Any]:
        return {name: decode_value(item, load_array) for name, item in node[key].items()}

    if isinstance(node, list):
        return [decode_value(item, load_array) for item in node]
    if not isinstance(node, dict):
        return node
    if (name := node["type"]) == "array":
        return load_array(node["name"])
    if name in _VALUE_TYPES:
        return _VALUE_TYPES[name][2](*decode_value(node["arguments"], load_array))
    if name == "Pipeline":
        return Pipeline(**decode_fields("parameters"))
    if name in _ESTIMATOR_TYPES:
        estimator, fitted = _ESTIMATOR_TYPES[name](**decode_fields("parameters")), decode_fields("fitted")
        for key in _FITTED_ATTRIBUTES:
            setattr(estimator, key, fitted[key.lstrip("_")])
        estimator._set_schema(estimator._schema)
        return estimator
    if (cls := find_model_types().get(name)) is None:
        raise ValueError(f"{name!r} is not a type of the format")
    if issubclass(cls, Enum):
        return cls[node["name"]]
    # A default must not stand in for a stored value, as the results would change unnoticed.
    if difference := node["fields"].keys() ^ {field.name for field in fields(cls)}:
        raise ValueError(f"the fields {sorted(difference)} of {name} do not match the format")
    return cls(**decode_fields("fields"))
