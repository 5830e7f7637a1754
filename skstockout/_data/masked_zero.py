"""The NaN that a detector writes in place of a zero, which an imputer can tell from a missing value.

The two steps of a pipeline infer availability separately, from different data and parameters. Where only the
imputer finds an item unavailable, it must restore the detector's zero but keep the user's NaN. The mark is
the payload of a quiet NaN, as in R's NA, so all other code sees an ordinary NaN.
"""

import numpy as np
from numpy.typing import NDArray

_BITS = np.uint64(0x7FFC_0000_0000_0000)  # a high payload bit survives a cast to float32
MASKED_ZERO = _BITS.view(np.float64)


def is_masked_zero(sales: NDArray) -> NDArray:
    """Return where float64 ``sales`` are ``MASKED_ZERO``."""
    return sales.view(np.uint64) == _BITS
