"""Simulated sales with known parameters, and helpers that reshape and compare them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from skstockout._config import make_config

WEEKLY_PROFILE = np.exp([-0.2, -0.25, -0.2, -0.1, 0.15, 0.45, 0.2])
STRATEGIES = ["model", "mean", "median", "window_mean", "weighted_mean", "exponential"]


def make_wide_table(values, freq="D", start="2022-01-03"):
    """Return a wide table that starts on a Monday."""
    frame = pd.DataFrame(values, pd.date_range(start, periods=len(values), freq=freq, name="ds"), dtype=float)
    return frame.rename(columns="s{:03}".format)


def sample_counts(mean, seed=0, size=np.inf):
    """Return negative binomial counts, which are Poisson if ``size`` is infinite."""
    rng = np.random.default_rng(seed)
    return rng.poisson(mean) if size == np.inf else rng.negative_binomial(size, size / (size + mean))


def make_poisson_sales(level, period_count, series_count=1, seed=0):
    return make_wide_table(sample_counts(np.full((period_count, series_count), level), seed))


def make_drifting_sales(levels, period_count=365, seed=0):
    """Return demand with a weekly cycle, a drifting level and a negative-binomial size of 3."""
    drift = np.random.default_rng(seed + 1000).normal(0, 0.02, (period_count, len(levels))).cumsum(axis=0)
    return make_wide_table(
        sample_counts(levels * np.exp(drift) * np.resize(WEEKLY_PROFILE, period_count)[:, None], seed, size=3)
    )


def sample_stockouts(shape, seed=0, onset=0.015, recovery=0.2):
    """Return a Markov chain of stockouts for each series. ``onset`` may vary by period and series."""
    rng, is_stockout, onset = (
        np.random.default_rng(seed),
        np.zeros(shape, bool),
        np.broadcast_to(onset, shape),
    )
    for period in range(1, shape[0]):
        is_stockout[period] = rng.random(shape[1]) < np.where(
            is_stockout[period - 1], 1 - recovery, onset[period]
        )
    return is_stockout


def to_long_table(sales, **columns):
    """Return a long table, with a column for each array that broadcasts to the wide one's shape."""
    table = sales.melt(ignore_index=False, var_name="unique_id", value_name="y").reset_index()
    return table.assign(**{name: np.broadcast_to(v, sales.shape).T.ravel() for name, v in columns.items()})


def to_wide_array(values, sales):
    return np.asarray(values).reshape(sales.shape[::-1]).T


def compute_relative_error(estimate, expected, mask):
    return np.sqrt(np.mean((np.asarray(estimate) / np.asarray(expected) - 1)[mask] ** 2))


def override_config(monkeypatch, section=None, **values):
    """Make later fits use other values for some constants of ``ModelConfig``, or of one of its sections."""

    def make_overridden_config(*arguments, **options):
        config = make_config(*arguments, **options)
        return replace(
            config, **({section: replace(getattr(config, section), **values)} if section else values)
        )

    monkeypatch.setattr("skstockout._estimator.make_config", make_overridden_config)
