"""Naive reference implementations of the package's calculations. They do not import the package."""

from itertools import pairwise, product

import numpy as np


def enumerate_paths(likelihood, start_probabilities, transitions):
    """Return the likelihood, each period's state probabilities and the Viterbi path, by brute force.

    ``transitions`` is one matrix, or a matrix for the step into each period.
    """
    period_count, state_count = likelihood.shape
    transitions = np.broadcast_to(transitions, (period_count, state_count, state_count))
    paths = list(product(range(state_count), repeat=period_count))
    weights = np.array(
        [start_probabilities[path[0]] * likelihood[range(period_count), path].prod() for path in paths]
    )
    weights *= [
        np.prod([transitions[t + 1][step] for t, step in enumerate(pairwise(path))]) for path in paths
    ]
    probabilities = np.einsum("p,pts->ts", weights, np.eye(state_count)[paths]) / weights.sum()
    return weights.sum(), probabilities, list(paths[weights.argmax()])


def compute_window_estimates(sales, lost_share, kernel, direction="both"):
    """Return each period's weighted mean of the nearest in-stock periods, or NaN if it has none."""
    launch_index = np.argmax(sales > 0)
    in_stock_indices = [
        t for t in range(launch_index, len(sales)) if lost_share[t] < 1 and not np.isnan(sales[t])
    ]
    estimates = np.full(len(sales), np.nan)
    for period in range(launch_index, len(sales)):
        sides = [[t for t in reversed(in_stock_indices) if t < period]]
        if direction == "both":
            sides.append([t for t in in_stock_indices if t > period])
        pairs = [pair for side in sides for pair in zip(kernel, side, strict=False)]
        if pairs:
            estimates[period] = sum(k * sales[t] for k, t in pairs) / sum(
                k * (1 - lost_share[t]) for k, t in pairs
            )
    return estimates


def compute_decayed_sums(values, half_life, lag, after):
    distance = np.arange(values.shape[-1]) - np.arange(values.shape[-1])[:, None]
    is_included = (distance % lag == 0) & ((distance > 0) | (after & (distance < 0)))
    return values @ (is_included * 0.5 ** (abs(distance) / lag / half_life))
