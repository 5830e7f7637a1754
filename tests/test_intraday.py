"""Sell-outs within a restock cycle, and verified labels."""

from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import f1_score

from skstockout import HMMStockoutDetector, StockoutCorrector
from skstockout._config import make_config
from skstockout._data.panel import Panel
from skstockout._detection import states
from skstockout._detection.posterior import DetectionBlock, StatePosterior, find_candidate_runs
from skstockout._detection.transitions import make_cycle_transitions
from skstockout._drivers.blocks import split_panel
from skstockout.datasets import make_sales

COLUMNS = ["unique_id", "ds", "y"]


def make_hourly_sales(series_count=20, day_count=60, **parameters):
    defaults = {"level": (10, 60), "stock_cover": 1.0, "stockout_rate": 0, "promo_rate": 0}
    return make_sales(series_count, 24 * day_count, freq="h", **defaults | parameters)


def assert_sell_outs_found(table, min_f1, min_recovered_share, **parameters):
    """Score the zeros only: nothing tells how much more a period with sales could have sold."""
    corrector, is_zero = StockoutCorrector(**parameters), table.y == 0
    added = corrector.fit_transform(table[COLUMNS]).y - table.y
    assert f1_score(table.out_of_stock[is_zero], corrector.predict(table[COLUMNS])[is_zero]) > min_f1
    assert min_recovered_share < added.sum() / table.demand[is_zero].sum() < 1.1


def enumerate_stock_paths(likelihood, onset, recovery, initial):
    """Return all paths of 0 (in stock) and 1 (out), and their probabilities."""
    paths = np.array(list(product([0, 1], repeat=len(likelihood) + 1)))
    weights = np.array(initial)[paths[:, 0]]
    for index, (start, end) in enumerate(zip(onset, recovery, strict=True)):
        matrix = np.array([[1 - start, start], [end, 1 - end]])
        weights *= matrix[paths[:, index], paths[:, index + 1]] * likelihood[index, paths[:, index + 1]]
    return paths[:, 1:], weights / weights.sum()


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_time_varying_posterior_equals_path_enumeration(monkeypatch, seed, is_causal):
    rng, period_count, onset_rate = np.random.default_rng(seed), 14, 0.1
    sales = rng.choice([0, 1, np.nan], period_count, p=[0.65, 0.25, 0.1])
    is_closed = rng.random(period_count) < 0.2
    labels = np.where(
        (sales == 0) & (rng.random(period_count) < 0.15), rng.integers(0, 2, period_count), np.nan
    )
    zero_probability, onset = rng.uniform(0.05, 0.9, (2, period_count))
    restock_probability = rng.uniform(0.01, 0.9, (2, 3))

    config = make_config(24 * 365.25, (3,), has_yearly_seasonality=False, is_causal=is_causal)
    panel = Panel(
        sales[None], np.arange(1), np.arange(period_count), closed=is_closed[None], stock_label=labels[None]
    )
    observations = split_panel(panel, config, map, 0).items[0]
    candidates = find_candidate_runs(observations, period_count)
    block = observations.convert(
        DetectionBlock,
        **dict.fromkeys(["counts", "demand", "was_in_stock"]),
        exposure=np.ones((1, period_count)),
        posterior=StatePosterior(candidates, None),
        onset_odds=(onset / (1 - onset) * (1 / onset_rate - 1))[None],
    )
    terms = -np.log(zero_probability[candidates.runs.cells]) * candidates.is_zero
    monkeypatch.setattr(states, "compute_subdaily_emissions", lambda *_: (terms, {}))
    transitions = make_cycle_transitions(onset_rate, restock_probability)
    parameters = states.StateParameters(
        SimpleNamespace(config=replace(config.detection, max_sell_out_odds=np.inf)),
        transitions,
        onset_rate,
        False,
    )
    posterior = states.compute_states(parameters, block, {"probabilities": np.array([[0.6, 0.3, 0.1]])})[
        0
    ].posterior

    periods = np.flatnonzero(~is_closed)
    likelihood = np.column_stack(
        [np.where(sales == 0, zero_probability, 1) * (labels != 1), (sales != 1) & (labels != 0)]
    )
    survival, age = np.ones(period_count), 0
    for period in range(period_count):
        survival[period:] *= 1 - restock_probability[int(age >= 3), period % 3]
        if not is_closed[period] or age:
            age = 0 if sales[period] == 1 and not is_closed[period] else age + 1
    survival = survival[periods]
    arguments = likelihood[periods], onset[periods], 1 - survival / np.append(1, survival[:-1])
    expected = np.zeros(period_count)
    for index, period in enumerate(periods):
        stop = index + 1 if is_causal else None
        paths, weights = enumerate_stock_paths(*(values[:stop] for values in arguments), [0.6, 0.4])
        expected[period] = weights @ paths[:, index] * (sales[period] == 0)
    assert_allclose(candidates.runs.make_grid(posterior.stockout_probability)[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"delivery_hours": [14]},
        {"opening_hours": (0, 24), "delivery_hours": [3]},
        {"opening_hours": (6, 19), "delivery_hours": [6, 13], "level": (20, 100)},
        {"stockout_rate": 0.05},
        {"stockout_rate": 0.05, "delivery_hours": [7, 14]},
        {"stockout_rate": 0.05, "delivery_hours": [7, 12, 17], "level": (30, 150)},
        {"series_count": 1, "day_count": 120, "level": 40},
    ],
    ids=str,
)
def test_sell_outs_are_found_at_any_delivery_time(parameters):
    # Days that sell out are busier than their expected demand, so less than all of it is recovered.
    assert_sell_outs_found(make_hourly_sales(**parameters), 0.8, 0.6)


def test_sell_outs_before_a_second_delivery_are_found_despite_missed_deliveries():
    table = make_hourly_sales(30, stockout_rate=0.05, stock_cover=1.1, delivery_hours=[7, 14])
    probability = HMMStockoutDetector().fit(table[COLUMNS]).predict_proba(table[COLUMNS])
    is_sold_out = table.out_of_stock & (table.y == 0) & (table.ds.dt.hour == 13)
    assert probability[is_sold_out].mean() > 0.7


def test_sell_outs_are_found_in_quarter_hours():
    hourly, rng = make_hourly_sales(10, stock_cover=np.inf), np.random.default_rng(0)
    demand = rng.multinomial(hourly.demand.astype(int), np.full(4, 0.25)).reshape(10, 60, 96)
    stock = np.ceil(demand.sum(axis=2).mean(axis=1))[:, None, None]
    remaining = (stock - demand.cumsum(axis=2) + demand).clip(0)
    table = pd.DataFrame(
        {
            "unique_id": np.arange(10).repeat(60 * 96),
            "ds": np.tile(pd.date_range("2024-01-01", periods=60 * 96, freq="15min"), 10),
            "y": np.minimum(demand, remaining).ravel(),
            "demand": demand.ravel(),
            "out_of_stock": ((remaining == 0) & demand.any(axis=(0, 1))).ravel(),
        }
    )
    assert_sell_outs_found(table, 0.8, 0.7)


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "UTC"])
def test_sell_outs_are_found_across_daylight_saving(zone):
    table = make_hourly_sales(day_count=120)
    dates = table.ds.dt.tz_localize("America/Los_Angeles", nonexistent="NaT").dt.tz_convert(zone)
    assert_sell_outs_found(table.assign(ds=dates).dropna(ignore_index=True), 0.75, 0.65)


def test_weekly_deliveries_are_found_in_daily_sales():
    table = make_sales(50, 364, level=(3, 30), stockout_rate=0, sell_out_rate=0, promo_rate=0)
    demand = table.demand.to_numpy().reshape(50, 52, 7)
    cover = np.random.default_rng(0).uniform(0.6, 1.3, (50, 52, 1))
    remaining = (
        np.ceil(7 * demand.mean(axis=(1, 2), keepdims=True) * cover) - demand.cumsum(axis=2) + demand
    ).clip(0)
    table = table.assign(y=np.minimum(demand, remaining).ravel(), out_of_stock=remaining.ravel() == 0)
    # Constant transitions give an F1 of about 0.9.
    assert_sell_outs_found(table, 0.95, 0.6)


@pytest.mark.parametrize("is_weighed", [False, True])
@pytest.mark.parametrize(
    "parameters",
    [{"level": (0.3, 3)}, {"level": (5, 60)}, {"level": (50, 500)}, {"size": 3}, {"series_count": 1}],
    ids=["slow", "medium", "fast", "volatile", "one series"],
)
def test_little_is_added_without_stockouts(parameters, is_weighed):
    table = make_hourly_sales(stock_cover=np.inf, **parameters)[COLUMNS]
    if is_weighed:
        table["y"] = np.random.default_rng(0).gamma(4 * table.y, 0.1)
    assert StockoutCorrector().fit_transform(table).y.sum() < 1.02 * table.y.sum()


def test_series_without_sell_outs_gain_little_among_series_with_them():
    stocked = make_hourly_sales(10, stock_cover=np.inf, random_state=1)
    is_morning_item = (stocked.unique_id < "item_5") & (stocked.ds.dt.hour >= 13)
    sales = np.random.default_rng(0).binomial(stocked.y.astype(int), np.where(is_morning_item, 0.15, 1))
    stocked = stocked.assign(unique_id="stocked_" + stocked.unique_id, y=sales)
    table = pd.concat([stocked, make_hourly_sales(30)], ignore_index=True)[COLUMNS]
    assert StockoutCorrector().fit_transform(table).y[: len(stocked)].sum() < 1.02 * sales.sum()


def test_past_direction_ignores_later_periods():
    table = make_hourly_sales(10)[COLUMNS]
    detector, is_early = HMMStockoutDetector(direction="past").fit(table), table.ds < "2024-02-10 20:00"
    probability = detector.predict_proba(table)
    assert (probability > 0.5).mean() > 0.02
    changed = detector.predict_proba(table.assign(y=table.y.where(is_early, 3)))
    assert_allclose(changed[is_early], probability[is_early], atol=1e-5)


def test_consecutive_batches_equal_one_batch():
    table = make_hourly_sales(10, stockout_rate=0.1)[COLUMNS]
    history, later = table[table.ds < "2024-02-15"], table[table.ds >= "2024-02-15"]
    detector = HMMStockoutDetector(direction="past").fit(history)
    expected = pd.Series(detector.predict_proba(table), table.index)
    # Batches of 29 hours end by day and by night.
    for _, batch in later.groupby((later.ds - later.ds.min()) // pd.Timedelta(29, "h")):
        assert_allclose(detector.predict_proba(batch), expected[batch.index], atol=1e-3)
        detector.partial_fit(batch)


@pytest.mark.parametrize("direction", ["both", "past"])
@pytest.mark.parametrize("freq", ["D", "h"])
def test_labels_fix_the_states(freq, direction):
    table = make_sales(10, 720, freq=freq, level=(1, 40), opening_hours=(0, 24))
    is_labelled = (np.random.default_rng(0).random(len(table)) < 0.1) & (table.ds > "2024-01-10")
    labels = np.random.default_rng(1).random(len(table)) < 0.3
    table = table[COLUMNS].assign(audit=np.where(is_labelled, labels, np.nan))
    detector = HMMStockoutDetector(label_col="audit", direction=direction).fit(table)
    assert_allclose(detector.predict_proba(table)[is_labelled], labels[is_labelled], atol=1e-6)
    assert_array_equal(detector.predict(table)[is_labelled], labels[is_labelled])


def test_labels_of_some_series_inform_the_others():
    table = make_hourly_sales(40, level=(1, 4), stock_cover=0.8)
    is_labelled = table.unique_id.str[-1].isin(["0", "5"])
    is_scored = ~is_labelled & (table.y == 0)
    audited = table[COLUMNS].assign(audit=table.out_of_stock.astype(float).where(is_labelled))
    unlabelled_f1, labelled_f1 = (
        f1_score(
            table.out_of_stock[is_scored],
            HMMStockoutDetector(label_col=name).fit(audited).predict(audited)[is_scored],
        )
        for name in (None, "audit")
    )
    assert labelled_f1 > max(unlabelled_f1 + 0.1, 0.6)
