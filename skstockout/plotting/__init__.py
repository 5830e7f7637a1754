"""Plots of sales, stockouts and estimated demand. They need matplotlib, which the ``plot`` extra installs."""

from ._heatmap import plot_heatmap
from ._histogram import plot_histogram
from ._series import plot_series

__all__ = ["plot_heatmap", "plot_histogram", "plot_series"]
