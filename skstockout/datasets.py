"""Simulated sales with known true demand."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._validation import is_count, is_share, require, require_one_of

__all__ = ["make_sales"]

START_DATE = "2024-01-01"  # a Monday
WEEKDAY_LOG_EFFECTS = np.array([-0.2, -0.25, -0.2, -0.1, 0.15, 0.45, 0.15])  # Monday first
PROMO_LENGTH = 7
HOURS = np.arange(24)
# Relative demand by hour: a constant rate, plus peaks at noon and in the early evening.
HOURLY_PROFILE = 1 + np.exp(-((HOURS - 12) ** 2) / 4) + 1.5 * np.exp(-((HOURS - 18) ** 2) / 4)


def make_sales(
    n_series: int = 50,
    n_periods: int = 365,
    *,
    level: float | tuple[float, float] = (0.5, 30.0),
    size: float = 10.0,
    drift: float = 0.3,
    season: float = 1.0,
    promo_rate: float = 0.05,
    promo_lift: float = 1.8,
    stockout_rate: float = 0.05,
    stockout_length: float = 6.0,
    sell_out_rate: float = 0.01,
    freq: str = "D",
    opening_hours: tuple[int, int] = (7, 22),
    delivery_hours: Sequence[int] = (7,),
    stock_cover: float = 1.1,
    random_state: int | np.random.Generator | None = 0,
) -> pd.DataFrame:
    """Simulate daily or hourly sales with stockouts, and return them with the true demand.

    Daily demand is negative binomial. Its mean is the product of a drifting level, a weekly cycle and a
    promotion effect. In a full stockout, nothing is sold for a run of days. In a sell-out, the stock runs out
    during the day. For a given seed, the stock parameters and ``freq`` do not change the daily demand.

    With ``freq="h"``, each day's demand is distributed over the opening hours, with peaks at noon and in the
    early evening. Each delivery replaces the stock, and sales stop when the cumulative demand since the
    delivery reaches it. The deliveries on the days of a full stockout do not arrive.

    Parameters
    ----------
    n_series : int, default=50
    n_periods : int, default=365
        The number of days, or of hours with ``freq="h"``, from Monday 1 January 2024.
    level : float or (float, float), default=(0.5, 30.0)
        The mean demand per day. With a pair, levels rise geometrically from the first series to the last.
    size : float, default=10.0
        The size of the negative binomial: the variance of daily demand is ``mean + mean**2 / size``.
    drift : float, default=0.3
        The standard deviation of a year's change in the log of the level, which is a random walk.
    season : float, default=1.0
        The strength of the weekly cycle. At 1 a Saturday sells twice as much as a Tuesday; 0 is no cycle.
    promo_rate : float, default=0.05
        The share of weeks on promotion.
    promo_lift : float, default=1.8
        The factor by which a promotion multiplies demand.
    stockout_rate : float, default=0.05
        The share of days in a full stockout, at most ``stockout_length / (stockout_length + 1)``.
    stockout_length : float, default=6.0
        The mean length of a full stockout, in days.
    sell_out_rate : float, default=0.01
        The share of days that sell out, with ``freq="D"``. With twice this probability, a day's stock is
        only the series' level, which demand reaches on about half of those days.
    freq : {"D", "h"}, default="D"
        Whether a period is a day or an hour.
    opening_hours : (int, int), default=(7, 22)
        The hours at which the store opens and closes, with ``freq="h"``. Demand is 0 outside them.
    delivery_hours : list of int, default=(7,)
        The hours at whose start stock is delivered, with ``freq="h"``.
    stock_cover : float, default=1.1
        The size of a delivery relative to the expected demand until the next one, with ``freq="h"``. Lower
        values give earlier and more frequent sell-outs, and ``numpy.inf`` gives none.
    random_state : int, numpy.random.Generator or None, default=0

    Returns
    -------
    pandas.DataFrame
        A long table sorted by series and date, with the columns ``unique_id``, ``ds``, ``y`` (the sales),
        ``promo``, ``demand`` and ``out_of_stock``. The last is true for an open period that ends with no
        stock. The estimators ignore ``demand`` and ``out_of_stock``. Rename ``out_of_stock`` to ``stockout``
        to use it as a stock record.

    Examples
    --------
    >>> sales = make_sales(n_series=3, n_periods=100)
    >>> sales.columns.tolist()
    ['unique_id', 'ds', 'y', 'promo', 'demand', 'out_of_stock']
    >>> bool((sales.y == sales.demand)[~sales.out_of_stock].all())
    True
    >>> bakery = make_sales(3, 28 * 24, level=60, freq="h", opening_hours=(6, 19), delivery_hours=[6, 13])
    >>> int(bakery.ds[bakery.y > 0].dt.hour.max())
    18
    """
    for name, count in {"n_series": n_series, "n_periods": n_periods}.items():
        require(name, count, is_count(count), "an integer of 1 or more")
    is_valid: bool | np.bool = np.shape(level) in ((), (2,)) and np.all(np.greater(level, 0))
    require("level", level, is_valid, "a positive number or a pair of them")
    for name, value in {"size": size, "promo_lift": promo_lift}.items():
        require(name, value, 0 < value < np.inf, "a positive number")
    require("drift", drift, drift >= 0, "0 or more")
    require("stockout_length", stockout_length, stockout_length >= 1, "1 or more")
    for name, rate, max_rate in [
        ("promo_rate", promo_rate, 1),
        ("stockout_rate", stockout_rate, stockout_length / (stockout_length + 1)),
        ("sell_out_rate", sell_out_rate, 0.5),
    ]:
        require(name, rate, is_share(rate) and rate <= max_rate, f"a number from 0 to {max_rate:.3g}")
    require_one_of("freq", freq, ("D", "h"))
    is_pair = np.shape(opening_hours) == (2,) and np.isin(opening_hours, range(25)).all()
    is_valid = is_pair and opening_hours[0] < opening_hours[1]
    require("opening_hours", opening_hours, is_valid, "an increasing pair of integers from 0 to 24")
    is_valid = np.size(delivery_hours) > 0 and np.isin(delivery_hours, HOURS).all()
    require("delivery_hours", delivery_hours, is_valid, "a non-empty list of integers from 0 to 23")
    require("stock_cover", stock_cover, stock_cover > 0, "a positive number")

    rng = np.random.default_rng(random_state)
    day_count = n_periods if freq == "D" else -(-n_periods // 24)
    shape, days = (n_series, day_count), np.arange(day_count)
    log_drift = rng.normal(0, drift / np.sqrt(365), shape).cumsum(axis=1)
    level_range: NDArray = np.broadcast_to(level, 2)
    levels = np.geomspace(level_range[0], level_range[1], n_series)[:, None]
    levels = levels * np.exp(log_drift - log_drift.mean(axis=1)[:, None])
    weekday_effects = np.exp(season * WEEKDAY_LOG_EFFECTS)
    promo = (rng.random((n_series, day_count // PROMO_LENGTH + 1)) < promo_rate)[:, days // PROMO_LENGTH]
    mean = levels * (weekday_effects / weekday_effects.mean())[days % 7] * np.where(promo, promo_lift, 1)
    demand = rng.negative_binomial(size, size / (size + mean))
    stock = np.where(rng.random(shape) < 2 * sell_out_rate, np.ceil(levels), np.inf)
    is_full_stockout = _sample_markov_runs(rng, shape, stockout_rate, stockout_length)
    stock[is_full_stockout] = 0
    is_open: NDArray = np.ones(day_count, bool)

    if freq == "h":
        profile = HOURLY_PROFILE * np.isin(HOURS, np.arange(*opening_hours))
        profile /= profile.sum()
        demand = rng.multinomial(demand, profile).reshape(n_series, -1)
        is_delivery = np.tile(np.isin(HOURS, delivery_hours), day_count)
        is_missed = is_full_stockout.repeat(24, axis=1)
        stock = _compute_hourly_stock(demand, np.kron(mean, profile), is_delivery, is_missed, stock_cover)
        promo, is_open = promo.repeat(24, axis=1), np.tile(profile > 0, day_count)

    columns = {
        "y": np.minimum(demand, stock),
        "promo": promo,
        "demand": demand.astype(float),
        "out_of_stock": (demand >= stock) & is_open,
    }
    names = np.char.add("item_", np.char.zfill(np.arange(n_series).astype(str), len(str(n_series - 1))))
    return pd.DataFrame(
        {
            "unique_id": pd.Index(names).repeat(n_periods),
            "ds": np.tile(pd.date_range(START_DATE, periods=n_periods, freq=freq), n_series),
            **{name: grid[:, :n_periods].ravel() for name, grid in columns.items()},
        }
    )


def _sample_markov_runs(
    rng: np.random.Generator, shape: tuple[int, int], share: float, mean_length: float
) -> NDArray:
    """Return a two-state Markov chain for each series, which starts in stock (false)."""
    onset, persistence = share / (1 - share) / mean_length, 1 - 1 / mean_length
    draws, is_stockout = rng.random(shape[::-1]), np.zeros(shape[::-1], bool)
    for day in range(1, len(is_stockout)):
        is_stockout[day] = draws[day] < np.where(is_stockout[day - 1], persistence, onset)
    return is_stockout.T


def _compute_hourly_stock(
    demand: NDArray, mean: NDArray, is_delivery: NDArray, is_missed: NDArray, stock_cover: float
) -> NDArray:
    """Return the stock at the start of each hour. The first hour starts a delivery cycle too."""
    cycle_starts = np.union1d(0, np.flatnonzero(is_delivery))
    cycle = np.searchsorted(cycle_starts, np.arange(len(is_delivery)), side="right") - 1
    # The lower bound avoids inf * 0 in a cycle that has no opening hour.
    delivered = np.ceil(stock_cover * np.add.reduceat(mean, cycle_starts, axis=1).clip(1e-9))
    delivered[is_missed[:, cycle_starts]] = 0
    earlier_demand = demand.cumsum(axis=1) - demand
    return np.maximum((delivered + earlier_demand[:, cycle_starts])[:, cycle] - earlier_demand, 0)
