"""The likelihood of an in-stock zero in periods shorter than a day.

Runs of zeros last hours there, and the level rests on days. What is uncertain is how busy the day itself is.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .._data.observations import State
from .._demand.distribution import DemandBlock
from .._stats.shrinkage import compute_shrunk_ratio
from .._stats.smoothing import compute_decayed_sums, compute_final_sums
from .emissions import EmissionParameters, ZeroParameters, compute_zero_negative_log_likelihood
from .posterior import CandidateRuns


def pool_volatility(zeros: ZeroParameters) -> ZeroParameters:
    """Give every series the panel's volatility. In early rounds its own includes undetected sell-outs."""
    return replace(zeros, volatility=np.full_like(zeros.volatility, zeros.volatility[-1]))


def compute_subdaily_emissions(
    parameters: EmissionParameters, block: DemandBlock, candidates: CandidateRuns, state: State
) -> tuple[NDArray, State]:
    """Return the negative log-likelihood of each candidate cell, given the sales of the preceding hours.

    Earlier zeros count in full, as they would if in stock. Each one makes the next more likely, so the
    product over a run is its likelihood under a gamma-distributed demand factor.
    """
    demand, runs, half_life = block.demand, candidates.runs, parameters.config.volatility_half_life
    mean, index = demand.compute_mean(), block.parameter_index
    precision = block.is_observed / demand.compute_variance_ratio(mean)
    own = precision * block.counts, precision * mean
    recent = compute_decayed_sums(own, half_life, after=False, initial=state.get("sums"))
    mean *= compute_shrunk_ratio(recent, 1 / np.maximum(parameters.zeros.volatility[index, None], 1e-4))
    mean /= demand.purchase_size if block.running_purchase_size is None else block.running_purchase_size
    terms = compute_zero_negative_log_likelihood(
        mean, demand.dispersion, parameters.zeros.odds_ratio[index, None]
    )
    sums = compute_final_sums(own, half_life, block.checkpoint, initial=state.get("sums"))
    return runs.gather_cells(terms) * candidates.is_zero, {"sums": sums}
