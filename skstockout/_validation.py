"""Validation of the parameters of public classes and functions."""

from numbers import Integral, Real
from typing import Any

import numpy as np


def require(name: str, value: Any, is_valid: Any, allowed: str) -> None:
    """Raise a ValueError that names the parameter, its allowed values and its value, unless ``is_valid``."""
    if not is_valid:
        raise ValueError(f"{name} must be {allowed}; got {value!r}.")


def require_one_of(name: str, value: Any, options: tuple) -> None:
    """Raise a ValueError unless ``value`` is one of ``options``."""
    is_valid = np.isscalar(value) and value in options
    require(name, value, is_valid, f"one of {', '.join(map(repr, options))}")


def is_count(value: Any) -> bool:
    """Return whether ``value`` is an integer of 1 or more."""
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1


def is_share(value: Any) -> bool:
    """Return whether ``value`` is a number from 0 to 1."""
    return isinstance(value, Real) and 0 <= float(value) <= 1
