"""The distribution of demand in a block, and the block type that the demand components refine."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .._data.observations import Observations
from .._stats import negative_binomial


@dataclass(frozen=True, kw_only=True)
class DemandDistribution:
    """A negative binomial for each cell, in counts of ``unit``. Grids are float32.

    mean = level * multiplier, and variance = linear_coefficient * mean + dispersion * mean**2.

    Attributes
    ----------
    unit : column
        The sales that count as one.
    purchase_size : column
        The mean size of a purchase, on which the probability of a zero depends.
    base_level : column
        The mean level of the series in ``fit``.
    level, multiplier : grids
        The multiplier is the product of the seasonal, covariate and common factors.
    linear_coefficient, dispersion : columns
    """

    unit: NDArray
    purchase_size: NDArray
    base_level: NDArray
    level: NDArray
    multiplier: NDArray
    linear_coefficient: NDArray
    dispersion: NDArray

    def compute_mean(self) -> NDArray:
        """Return the grid of means, in counts."""
        return self.level * self.multiplier

    def compute_variance_ratio(self, mean: NDArray) -> NDArray:
        """Return the variance over the mean, given a grid or column of means."""
        ratio = self.dispersion * mean
        ratio += self.linear_coefficient
        return ratio

    def compute_mean_and_size(self, cells: NDArray) -> tuple[NDArray, NDArray]:
        """Return the parameters of the negative binomial, in counts, at flat indices."""
        series = cells // self.level.shape[1]
        mean = np.multiply(self.level.take(cells), self.multiplier.take(cells), dtype=float)
        return mean, mean / (self.linear_coefficient[series, 0] - 1 + self.dispersion[series, 0] * mean)

    def get_units(self, cells: NDArray) -> NDArray:
        """Return the unit at flat indices."""
        return self.unit[cells // self.level.shape[1], 0]

    def compute_tail_mean(self, cells: NDArray, min_demand: NDArray) -> NDArray:
        """Return E[demand | demand >= min_demand] at flat indices, in the unit of the sales."""
        unit, (mean, size) = self.get_units(cells), self.compute_mean_and_size(cells)
        index = np.flatnonzero(min_demand)
        mean[index] = negative_binomial.compute_tail_mean(
            min_demand[index] / unit[index], mean[index], size[index]
        )
        return mean * unit

    def compute_quantile(
        self,
        probability: NDArray | float,
        cells: NDArray,
        min_demand: NDArray,
        share: NDArray,
        variance_margin: float,
    ) -> NDArray:
        """Return a quantile of the demand in ``share`` of a period, given that it reaches ``min_demand``."""
        unit, (mean, size) = self.get_units(cells), self.compute_mean_and_size(cells)
        return unit * negative_binomial.compute_tail_quantile(
            probability,
            np.round(min_demand / unit, 6),
            np.maximum(share * mean, 1e-12),
            size / variance_margin,
        )


@dataclass(frozen=True, kw_only=True)
class DemandBlock(Observations):
    """Observations as counts, with the current estimate of their distribution.

    Attributes
    ----------
    counts, exposure : float32 grids
        The demand of a whole period, and the share of the period in which it was observed in stock.
    design : float32 array of shape (series, covariates, periods) or None
        The standardised covariates.
    was_in_stock : bool column
        False if all that ``fit`` saw of the series was stockouts.
    running_purchase_size : grid or None
        What replaces ``demand.purchase_size`` in a block that has new series.
    """

    counts: NDArray
    exposure: NDArray
    demand: DemandDistribution
    was_in_stock: NDArray
    design: NDArray | None = None
    running_purchase_size: NDArray | None = None

    def replace_demand(self, **values: NDArray) -> Self:
        """Return the block with other values for some fields of ``demand``."""
        return replace(self, demand=replace(self.demand, **values))

    def get_purchase_sizes(self, series: NDArray, periods: NDArray) -> NDArray:
        """Return the mean size of a purchase, in counts, at some cells."""
        if self.running_purchase_size is None:
            return self.demand.purchase_size[series, 0]
        return self.running_purchase_size[series, periods]

    def compute_sufficient_statistics(self, mean: NDArray | None = None) -> tuple[NDArray, NDArray]:
        """Return the observed and the expected counts, scaled so that they sum like Poisson counts.

        Over any set of cells, the ratio of their sums estimates the factor by which ``mean`` (by default the
        current one) is wrong, with a variance of one over the second sum.
        """
        mean = self.demand.compute_mean() if mean is None else mean
        # In place, as this is the most frequent computation of a fit.
        precision = self.demand.compute_variance_ratio(mean)
        np.divide(self.exposure, precision, out=precision)
        expected = precision * mean
        return np.multiply(precision, self.counts, out=precision), expected

    def compute_level_statistics(self) -> tuple[NDArray, NDArray]:
        """Return the sufficient statistics of the level relative to ``base_level``."""
        return self.compute_sufficient_statistics(self.demand.base_level * self.demand.multiplier)
