"""The fitted parameters, and the state that is carried from one batch to the next."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._config import ModelConfig
from .._data.observations import State
from .._data.panel import Panel
from .alignment import AlignmentParameters


@dataclass(frozen=True)
class ModelParameters:
    """A fitted model.

    Attributes
    ----------
    components : tuple
        The parameters of each component, in the order in which they are applied. Each round of backfitting
        or EM has its own, so inference on the training data reproduces the fit exactly.
    parameter_rows : int array of shape (fitted series,)
        The row of each series of ``fit`` in the per-series parameters.
    summary : dict of arrays of shape (fitted series,)
        The columns of ``series_``.
    """

    config: ModelConfig
    alignment: AlignmentParameters
    components: tuple[Any, ...]
    parameter_rows: NDArray
    summary: dict[str, NDArray]

    def get_last[C](self, component_type: type[C]) -> C:
        """Return the last component of a type."""
        return next(
            component for component in reversed(self.components) if isinstance(component, component_type)
        )

    def get_parameter_index(self, fitted_index: NDArray) -> NDArray:
        """Return the parameter row of each series, or -1 for one that ``fit`` did not see."""
        return np.append(self.parameter_rows, -1)[np.minimum(fitted_index, len(self.parameter_rows))]


@dataclass(frozen=True)
class FilterState:
    """The filter state of each series. Its size does not depend on the length of the history.

    Attributes
    ----------
    history : Panel
        The last periods of every known series, as they came.
    component_states : tuple of State
        The state of each component at the start of ``history``, with a last row of zeros for new series.
    """

    history: Panel
    component_states: tuple[State, ...]
