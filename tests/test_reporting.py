"""The reports of lost sales and of current stockouts."""

from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from simulate import make_drifting_sales, make_poisson_sales, sample_stockouts, to_long_table
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skstockout import HMMStockoutDetector, StockoutCorrector, StockoutImputer
from skstockout.datasets import make_sales
from skstockout.reporting import list_ongoing_stockouts, summarize_lost_sales

TABLE = make_sales(12, 100).assign(store=np.repeat(["b", "a", "c"], 400), price=np.arange(1200) // 100 + 1.0)
MEASURES = ["sales", "lost_units", "lost_units_lower", "lost_units_upper", "lost_revenue", "fill_rate"]


def make_estimator(kind, **parameters):
    if kind == "corrector":
        return StockoutCorrector(**parameters)
    return make_pipeline(HMMStockoutDetector(**parameters), StockoutImputer(**parameters))


each_kind = pytest.mark.parametrize("kind", ["corrector", "pipeline"])


@pytest.fixture(scope="module")
def corrector():
    return StockoutCorrector().fit(TABLE)


@each_kind
@pytest.mark.parametrize(
    ("by", "freq"), [(None, None), ("store", None), (["store", "promo"], "MS"), (None, "W-MON")]
)
def test_totals_equal_transform_minus_sales(kind, by, freq):
    table = TABLE.assign(stockout=TABLE.out_of_stock & (TABLE.store == "a")).sample(frac=0.97, random_state=0)
    table.iloc[:20, 2] = [np.nan] * 10 + [-2] * 10
    table.loc[table.y.isna(), "stockout"] = False
    estimator = make_estimator(kind).fit(table)
    report = summarize_lost_sales(estimator, table, by=by, freq=freq, price_col="price")
    lost = estimator.transform(table).y - table.y
    keys = [by] if isinstance(by, str) else by or []
    period = [pd.Grouper(key="ds", freq=freq, closed="left", label="left")] if freq else []
    values = table.assign(sales=table.y, lost_units=lost, lost_revenue=lost * table.price)
    expected = values.groupby(keys + period or (lambda _: 0))[["sales", "lost_units", "lost_revenue"]].sum()
    expected = expected.reset_index(drop=not keys + period)
    assert list(report) == keys + ["ds"] * bool(freq) + MEASURES
    assert_frame_equal(report[list(expected)], expected, check_dtype=False)
    assert_allclose(report.fill_rate, expected.sales / (expected.sales + expected.lost_units))
    assert report.lost_units.between(report.lost_units_lower, report.lost_units_upper).all()


def make_weekly_table():
    """Sum daily sales into weeks, most of whose stockouts leave no zero."""
    days = make_sales(400, 728, stockout_length=14, sell_out_rate=0, random_state=3)
    weeks = days.groupby(["unique_id", pd.Grouper(key="ds", freq="W")])
    return weeks.agg({"y": "sum", "demand": "sum", "promo": "max", "out_of_stock": "mean"}).reset_index()


def make_markov_table():
    """Return erratic sales whose stockouts start within the day before their first zero."""
    demand = make_drifting_sales(np.geomspace(0.5, 30, 400), 200)
    is_stockout = sample_stockouts(demand.shape)
    sales = demand.mask(np.roll(is_stockout, -1, axis=0), np.ceil(demand / 2)).mask(is_stockout, 0)
    return to_long_table(sales, demand=demand.to_numpy(), promo=False)


SIMULATORS = {
    "daily": lambda: make_sales(400, 200, random_state=3),
    "markov": make_markov_table,
    "weekly": make_weekly_table,
    "hourly": lambda: make_sales(100, 28 * 24, freq="h", level=(2, 40), random_state=3),
    "hourly, whole days": lambda: make_sales(200, 28 * 24, freq="h", level=40, stock_cover=np.inf),
}


def measure_coverage(estimator, table, by):
    report = summarize_lost_sales(estimator, table, by=by)
    lost = (table.demand - table.y).groupby(table[by]).sum().reset_index(drop=True)
    return lost.between(report.lost_units_lower, report.lost_units_upper).mean()


@pytest.mark.parametrize(
    ("simulator", "kind", "has_record"),
    [
        *product(["daily"], ["corrector", "pipeline"], [False, True]),
        *product(["weekly", "hourly"], ["corrector"], [False, True]),
        ("markov", "corrector", False),
        ("hourly, whole days", "corrector", True),
    ],
)
def test_intervals_cover_true_losses(simulator, kind, has_record):
    table = SIMULATORS[simulator]().rename(columns={"out_of_stock": "stockout"} if has_record else {})
    table["store"] = pd.factorize(table.unique_id)[0] % 40
    estimator = make_estimator(kind, covariates=["promo"]).fit(table)
    # An interval covers more than 90% if the loss is well inside the range that the sales leave open.
    assert 0.85 <= measure_coverage(estimator, table, "unique_id") <= (0.95 if simulator == "daily" else 0.98)
    assert measure_coverage(estimator, table, "store") >= 0.85


def test_interval_includes_the_zeros_before_a_causal_flag():
    table = make_sales(400, 200, level=(1, 3), sell_out_rate=0, random_state=3)
    report = summarize_lost_sales(StockoutCorrector(direction="past").fit(table), table).iloc[0]
    assert 1.2 * report.lost_units < (table.demand - table.y).sum() < report.lost_units_upper


def test_interval_of_one_night_uses_the_kept_history():
    table = make_sales(400, 120, level=(5, 30), random_state=3)
    corrector, night = StockoutCorrector(direction="past").fit(table), table[table.ds == table.ds.max()]
    expected = summarize_lost_sales(corrector, table, freq="D").iloc[-1]
    report = summarize_lost_sales(corrector, night).iloc[0]
    assert_allclose(report[MEASURES[:4]], expected[MEASURES[:4]].astype(float), rtol=0.02)


def test_interval_of_recorded_stockouts_equals_quantiles_of_draws():
    table = make_sales(20, 200, level=(5, 50), sell_out_rate=0.05).rename(
        columns={"out_of_stock": "stockout"}
    )
    corrector = StockoutCorrector(season_length=None, label_col="label")
    table["label"] = table.stockout
    draws = corrector.fit(table).sample(table, 1000, 0) - table.y.to_numpy()
    expected = np.quantile(draws.reshape(1000, 20, -1).sum(axis=2), [0.05, 0.95], axis=0)
    report = summarize_lost_sales(corrector, table, by="unique_id")
    assert_allclose(report.lost_units_upper - report.lost_units_lower, expected[1] - expected[0], rtol=0.15)


def test_table_without_zeros_has_no_loss():
    sales = make_poisson_sales(50, 30, 3)
    assert not summarize_lost_sales(StockoutCorrector().fit(sales), sales)[MEASURES[1:4]].any(axis=None)


def test_wide_table_is_grouped_by_series(corrector):
    wide = TABLE.pivot(index="ds", columns="unique_id", values="y")
    report = summarize_lost_sales(clone(corrector).fit(wide), wide, by="unique_id", freq="MS")
    assert_frame_equal(report, summarize_lost_sales(corrector, TABLE, by="unique_id", freq="MS"), rtol=0.01)
    assert report.lost_revenue.isna().all()


def test_periods_without_sales_take_the_previous_price(corrector):
    expected = summarize_lost_sales(corrector, TABLE, by="store", price_col="price")
    for placeholder in np.nan, 0:
        table = TABLE.assign(price=TABLE.price.mask(TABLE.y == 0, placeholder))
        assert_frame_equal(summarize_lost_sales(corrector, table, by="store", price_col="price"), expected)
    table = TABLE.assign(price=TABLE.price.mask(TABLE.store == "c"))
    report = summarize_lost_sales(corrector, table, by="store", price_col="price")
    assert report.lost_revenue.isna().tolist() == [False, False, True]


def test_baseline_imputer_has_totals_without_intervals():
    table = TABLE.rename(columns={"out_of_stock": "stockout"})
    pipeline = make_pipeline(
        FunctionTransformer(lambda rows: rows.assign(y=2 * rows.y)), StockoutImputer("mean")
    )
    report = summarize_lost_sales(pipeline.fit(table), table)
    assert_allclose(report.lost_units, (pipeline.transform(table).y - 2 * table.y).sum())
    assert report[["lost_units_lower", "lost_units_upper"]].isna().all(axis=None)


def make_alert_table():
    """Return five open stockouts, one that has ended, and one whose feed has stopped."""
    sales, stock = make_poisson_sales(20, 100, 30), np.full((100, 30), 30.0)
    sales.iloc[-4:, :5] = sales.iloc[-6:, 0] = sales.iloc[-5:-1, 5] = sales.iloc[-8:, 6] = 0
    stock[-4:, 1], stock[:, 2] = 0, np.nan
    table = to_long_table(
        sales, stock=stock, store=np.arange(30) % 2, price=np.resize([1, 4, 2, np.nan, 8], 30)
    )
    return table.query("unique_id != 's006' or ds < @sales.index[-2]")


@each_kind
@pytest.mark.parametrize("direction", ["both", "past"])
@pytest.mark.parametrize("day_count", [1, 100])
def test_ongoing_stockouts_are_ranked_by_cost(kind, direction, day_count):
    table = make_alert_table()
    estimator = make_estimator(kind, store_col="store", on_hand_col="stock", direction=direction).fit(table)
    dates = table.ds.unique()
    alerts = list_ongoing_stockouts(estimator, table[table.ds >= dates[-day_count]], price_col="price")
    expected = {
        "unique_id": ["s004", "s001", "s002", "s000", "s003"],
        "store": [0, 1, 0, 0, 1],
        "start": dates[[-4, -4, -4, -6, -4]],
        "period_count": [4, 4, 4, 6, 4],
        "probability": 1.0,
        "source": ["phantom", "recorded", "detected", "phantom", "phantom"],
        "lost_units_per_period": 20.0,
        "lost_revenue_per_period": [160, 80, 40, 20, np.nan],
    }
    assert_frame_equal(alerts, pd.DataFrame(expected), rtol=0.15)


@each_kind
def test_export_that_omits_a_sold_out_item_is_rejected(kind):
    table = to_long_table(make_poisson_sales(20, 60, 30))
    is_last = table.ds == table.ds.max()
    with pytest.raises(ValueError, match="'s000' was selling, and has no row"):
        list_ongoing_stockouts(make_estimator(kind).fit(table[~is_last]), table[is_last][1:])


def test_ongoing_stockouts_are_the_running_events():
    table = make_alert_table()
    corrector = StockoutCorrector().fit(table)
    events = corrector.events(table).query("running").eval("rate = lost_units / periods")
    alerts = list_ongoing_stockouts(corrector, table)
    assert_array_equal(alerts.unique_id, events.sort_values("rate", ascending=False).series)
    assert_allclose(alerts.lost_units_per_period, events.rate.sort_values(ascending=False))


def test_causal_alert_starts_at_the_first_zero():
    sales = make_poisson_sales(2, 200, 10)
    sales.iloc[-10:, 0] = [2] + [0] * 9
    corrector = StockoutCorrector(direction="past").fit(sales[:-1])
    assert not corrector.predict(sales)[-9, 0]
    alerts = list_ongoing_stockouts(corrector, sales[-1:])
    assert alerts[["unique_id", "start", "period_count"]].values.tolist() == [["s000", sales.index[-9], 9]]


@pytest.mark.parametrize("stop", [50, 100], ids=["no stockouts", "stockouts"])
def test_polars_reports_equal_pandas_reports(stop):
    table = make_alert_table().groupby("unique_id").head(stop)
    frame = pl.from_pandas(table).cast({"ds": pl.Date, "store": pl.Int8, "unique_id": pl.Categorical})
    corrector = StockoutCorrector(store_col="store").fit(frame)
    for report, arguments, date_col in [
        (summarize_lost_sales, {"by": ["store", "unique_id"], "freq": "W-MON"}, "ds"),
        (list_ongoing_stockouts, {}, "start"),
    ]:
        actual, expected = (
            report(corrector, rows, price_col="price", **arguments) for rows in (frame, table)
        )
        assert actual.select(date_col, "store", "unique_id").dtypes == [pl.Date, pl.Int8, pl.Categorical]
        actual = actual.cast({"unique_id": pl.String}).to_pandas()
        assert_frame_equal(actual, expected, check_dtype=False)
    assert len(expected) == 5 * (stop == 100)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"by": "shop"}, "by names the column 'shop', which the table lacks"),
        ({"by": ["store", "store"]}, "by must be"),
        ({"by": "ds", "freq": "MS"}, "The report has its own column 'ds'"),
        ({"price_col": "cost"}, "price_col names the column 'cost'"),
        ({"freq": "fortnight"}, "freq must be a pandas frequency"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message, corrector):
    with pytest.raises(ValueError, match=message):
        summarize_lost_sales(corrector, TABLE, **arguments)


def test_array_allows_neither_columns_nor_periods():
    sales = make_poisson_sales(20, 30).to_numpy()
    corrector = StockoutCorrector().fit(sales)
    with pytest.raises(ValueError, match="needs a long table"):
        summarize_lost_sales(corrector, sales, by="store")
    with pytest.raises(ValueError, match="None for a table without dates"):
        summarize_lost_sales(corrector, sales, freq="MS")


def test_estimator_must_be_fitted_and_fill():
    with pytest.raises(NotFittedError):
        list_ongoing_stockouts(StockoutCorrector(), TABLE)
    with pytest.raises(TypeError, match="estimator must be a StockoutCorrector"):
        summarize_lost_sales(HMMStockoutDetector().fit(TABLE), TABLE)
