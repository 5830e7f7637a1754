"""Find stockouts in sales and recover the lost demand."""

from ._corrector import StockoutCorrector
from ._detection.zero_negbin_hmm import ZeroNegBinHMM
from ._detector import HMMStockoutDetector
from ._excess_zeros import excess_zeros
from ._imputer import StockoutImputer
from ._io import complete_calendar, to_long
from ._serialization import load_model, save_model

__all__ = [
    "HMMStockoutDetector",
    "StockoutCorrector",
    "StockoutImputer",
    "ZeroNegBinHMM",
    "complete_calendar",
    "excess_zeros",
    "load_model",
    "save_model",
    "to_long",
]
