"""A block of a panel, with each cell classified: the input of every model component."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .panel import Panel

# What a component carries from one batch to the next: arrays with a row per series. An absent key or a row
# of zeros means that the series has no history.
type State = Mapping[str, NDArray]

# A parameter with a row for each series of fit, and a last row for new series, whose parameter_index is -1.
type PerSeries = NDArray


class Availability(IntEnum):
    """Whether an item was on sale in a period and, if it was not, the reason."""

    ON_SALE, NOT_LAUNCHED, CLOSED, OFF_SEASON, DELISTED = range(5)


@dataclass(frozen=True, kw_only=True)
class Observations:
    """Some series of a panel. Grids have shape (series, periods), and columns (series, 1).

    ``has_sale``, ``is_zero`` and ``is_censored`` are false wherever the item is not on sale or its sales are
    unknown (a missing value, an absent row or a return).

    Attributes
    ----------
    panel : Panel
        The block's series and periods alone. ``panel.start`` is never None.
    series, periods : index of the block in the whole panel
    parameter_index : int array of shape (series,)
        The row of each series in a ``PerSeries`` parameter.
    checkpoint : int
        The period at whose start components record their state.
    is_causal : bool
        Whether the result for a period must not depend on later periods.
    has_sale, is_zero : bool grids
        Positive sales, and zero sales with no recorded stockout.
    is_censored : bool grid
        Recorded stockouts, with or without sales.
    availability : uint8 grid of ``Availability``
    is_new : bool array of shape (series,)
        Whether ``fit`` saw no sale of the series.
    """

    panel: Panel
    series: slice | NDArray
    periods: slice
    parameter_index: NDArray
    checkpoint: int
    is_causal: bool
    has_sale: NDArray
    is_zero: NDArray
    is_censored: NDArray
    availability: NDArray
    is_new: NDArray

    @property
    def shape(self) -> tuple[int, int]:
        """The number of series and of periods."""
        return self.panel.sales.shape

    @property
    def start(self) -> int:
        """The number of periods from the first one of ``fit`` to the first one of the block."""
        return self.panel.start or 0

    @property
    def is_on_sale(self) -> NDArray:
        """The mask of the cells in which the item was on sale."""
        return self.availability == np.uint8(Availability.ON_SALE)

    @property
    def is_pinned(self) -> NDArray:
        """The mask of the cells whose stock state is known: a sale or a recorded stockout."""
        return self.has_sale if self.panel.stockout is None else self.has_sale | self.is_censored

    @property
    def is_observed(self) -> NDArray:
        """The mask of the cells that are on sale and whose sales are known."""
        return self.is_pinned | self.is_zero

    @property
    def is_missing(self) -> NDArray:
        """The mask of the cells that are on sale and whose sales are unknown."""
        return self.is_on_sale & ~self.is_observed

    def get_sales(self) -> NDArray:
        """Return a contiguous copy of the sales, with 0 for missing values and returns."""
        return np.fmax(self.panel.sales, 0, order="C")

    def mark_unavailable(self, mask: NDArray, reason: Availability) -> Self:
        """Return the block with ``reason`` at the cells of ``mask`` that are on sale and have no sale."""
        mask = mask & self.is_on_sale & ~self.has_sale
        return replace(
            self,
            is_zero=self.is_zero & ~mask,
            is_censored=self.is_censored if self.panel.stockout is None else self.is_censored & ~mask,
            availability=self.availability + mask * np.uint8(reason),
        )

    def convert[B: Observations](self, block_type: type[B], **values: Any) -> B:
        """Return a block of another type, from ``values`` and the fields that the two types share."""
        names = (field.name for field in fields(block_type) if hasattr(self, field.name))
        return block_type(**{name: getattr(self, name) for name in names} | values)


def classify_cells(panel: Panel) -> dict[str, NDArray]:
    """Return the grids of ``Observations`` from the sales, the stock record and the declared closures."""
    has_sale, is_zero = np.greater(panel.sales, 0, order="C"), np.equal(panel.sales, 0, order="C")
    is_censored, availability = np.broadcast_to(False, has_sale.shape), np.zeros(has_sale.shape, np.uint8)
    if panel.closed is not None:
        has_sale &= ~panel.closed
        is_zero &= ~panel.closed
        availability += panel.closed * np.uint8(Availability.CLOSED)
    if panel.stockout is not None:
        is_censored = np.logical_and(has_sale | is_zero, panel.stockout > 0, order="C")
        # A detector writes NaN in place of a recorded zero.
        is_censored |= np.isnan(panel.sales) & (panel.stockout == 1) & (availability == 0)
        is_zero &= ~is_censored
    return {
        "has_sale": has_sale,
        "is_zero": is_zero,
        "is_censored": is_censored,
        "availability": availability,
    }


def append_default(values: NDArray, default: Any, dtype: Any = None) -> PerSeries:
    """Append the row for new series to a parameter with a row per fitted series."""
    last_row = np.broadcast_to(default, (1, *values.shape[1:]))
    return np.concatenate([values, last_row], dtype=dtype or values.dtype, casting="unsafe")
