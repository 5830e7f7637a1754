"""The order statistics of the positive values of each series."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .sums import count_by_series


@dataclass(frozen=True)
class PositiveValues:
    """Rows sorted in ascending order, each of zeros and then ``count`` positive values."""

    ordered: NDArray
    count: NDArray

    def get_quantiles(self, levels: NDArray) -> NDArray:
        """Return the quantiles of the positive values, of shape (series, levels)."""
        ranks = (levels * self.count[:, None]).astype(int) - self.count[:, None]
        return np.take_along_axis(self.ordered, ranks, axis=1)

    def count_up_to(self, limit: NDArray) -> NDArray:
        """Count the positive values of each series that do not exceed its ``limit``."""
        return self.count - count_by_series(self.ordered > limit[:, None])
