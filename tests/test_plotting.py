import runpy
import subprocess
import sys
from pathlib import Path
from unittest import mock

import matplotlib.dates as mdates
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skstockout import HMMStockoutDetector, StockoutCorrector, StockoutImputer, excess_zeros, to_long
from skstockout._drivers.inference import run_inference
from skstockout.plotting import plot_heatmap, plot_histogram, plot_series

# Invalid mathtext, so rendering fails unless it is drawn literally.
NAME = r"$5 off \x $20"
DAYS = pd.date_range("2024-01-01", periods=80)
STOCKOUT_ROWS = slice(30, 36)


@pytest.fixture(autouse=True)
def _use_agg_backend():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture
def wide():
    sales = np.random.default_rng(0).poisson(9, (80, 6)) + 1.0
    sales[STOCKOUT_ROWS, 1] = 0
    return pd.DataFrame(sales, DAYS, ["a", NAME, "c", "d", "e", "f"])


def make_cleaner(strategy="model"):
    return make_pipeline(HMMStockoutDetector(), StockoutImputer(strategy))


def render_artists(ax):
    ax.figure.canvas.draw()
    handles, labels = ax.get_legend_handles_labels()
    return dict(zip(labels, handles, strict=True))


def get_spans(bands):
    return [(path.vertices[:, 0].min(), path.vertices[:, 0].max()) for path in bands.get_paths()]


@pytest.mark.parametrize("convert", [lambda wide: wide, to_long, lambda wide: pl.from_pandas(to_long(wide))])
def test_series_shows_the_stockout_its_fill_and_its_interval(wide, convert):
    model, table, ax = make_cleaner(), convert(wide), plt.subplots()[1]
    assert plot_series(make_cleaner().fit(table), table, NAME, coverage=0.8, ax=ax) is ax
    artists, x = render_artists(ax), mdates.date2num(DAYS[STOCKOUT_ROWS])
    assert ax.get_title("left") == NAME
    assert get_spans(artists["stockout"]) == [(x[0] - 0.5, x[-1] + 0.5)]
    np.testing.assert_array_equal(artists["sales"].get_ydata(), wide[NAME])
    demand = model.fit_transform(wide)[NAME][STOCKOUT_ROWS]
    np.testing.assert_allclose(artists["estimated demand"].get_xydata(), np.c_[x, demand], rtol=1e-4)
    lower, upper = model[1].predict_interval(model[0].transform(wide), 0.8)
    bars = np.array(artists["80% interval"].get_segments())[:, :, 1]
    np.testing.assert_allclose(bars, np.c_[lower[STOCKOUT_ROWS, 1], upper[STOCKOUT_ROWS, 1]])


def test_series_draws_only_the_outputs_of_the_estimator(wide):
    assert set(render_artists(plot_series(HMMStockoutDetector().fit(wide), wide, NAME))) == {
        "sales",
        "stockout",
    }
    imputer = StockoutImputer("mean").fit(wide, stockout=wide == 0)
    artists = render_artists(plot_series(imputer, wide, NAME, stockout=wide == 0))
    assert set(artists) == {"sales", "stockout", "estimated demand"}


@pytest.mark.parametrize("estimator", [StockoutCorrector(), make_pipeline(StockoutCorrector())])
def test_plots_accept_a_corrector(wide, estimator):
    demand = estimator.fit_transform(wide)[NAME]
    artists, x = render_artists(plot_series(estimator, wide, NAME)), mdates.date2num(DAYS[STOCKOUT_ROWS])
    assert get_spans(artists["stockout"]) == [(x[0] - 0.5, x[-1] + 0.5)]
    np.testing.assert_allclose(artists["estimated demand"].get_xydata(), np.c_[x, demand[STOCKOUT_ROWS]])
    assert len(artists["90% interval"].get_segments()) == len(x)
    cells = plot_heatmap(estimator, wide).collections[0].get_array()
    np.testing.assert_allclose(cells[0], estimator.predict_proba(wide)[:, 1])


def test_series_runs_inference_once_per_step_and_leaves_the_estimator_unchanged(wide):
    model = make_cleaner().fit(wide)
    with mock.patch("skstockout._estimator.run_inference", wraps=run_inference) as spy:
        plot_series(model, wide, NAME)
    assert spy.call_count == 2
    assert model.transform(wide[:40]).shape == (40, 6)


def test_series_labels_unavailable_periods(wide):
    wide.iloc[:20, 0] = 0
    sales = wide.to_numpy()
    assert get_spans(render_artists(plot_series(make_cleaner().fit(sales), sales, 0))["not launched"]) == [
        (-0.5, 19.5)
    ]


@pytest.mark.parametrize(
    "index",
    [pd.period_range("2018-01", periods=80, freq="M"), pd.date_range("2018-03", periods=80, tz="Asia/Tokyo")],
)
def test_axis_shows_period_and_time_zone_indexes(wide, index):
    sales = wide[NAME].set_axis(index)
    ax = plot_series(make_cleaner("mean").fit(sales), sales)
    first = mdates.num2date(render_artists(ax)["sales"].get_xdata()[0], getattr(index, "tz", None))
    assert (first.year, first.month, first.day, first.hour) == (2018, index[0].month, 1, 0)
    assert isinstance(ax.xaxis.get_major_formatter(), mdates.ConciseDateFormatter)


@pytest.mark.parametrize("scale", [1, 0.01, 500])
def test_histogram_separates_excess_zeros_and_counts_all_periods(wide, scale):
    wide.iloc[-1, 1] = 60
    sales, ax = wide * scale, plt.subplots()[1]
    assert plot_histogram(sales, NAME, ax=ax) is ax
    artists, share = render_artists(ax), excess_zeros(sales).excess_share[NAME]
    (excess,) = artists[f"excess zeros ({share:.0%})"]
    assert excess.get_height() == pytest.approx(80 * share)
    assert excess.get_y() + excess.get_height() == pytest.approx(6)
    assert sum(artists["sales"].datavalues) == pytest.approx(80 * (1 - share))
    assert artists["fitted"].get_ydata().sum() == pytest.approx(80 * (1 - share))
    assert artists["fitted"].get_ydata()[0] == pytest.approx(excess.get_y(), abs=1e-4)
    assert len(artists["sales"]) <= 41


def test_heatmap_sorts_series_by_stockout_probability(wide):
    model, ax = make_cleaner().fit(wide), plt.subplots()[1]
    assert plot_heatmap(model, wide, ax=ax) is ax
    ax.figure.canvas.draw()
    assert ax.get_yticklabels()[0].get_text() == NAME
    assert ax.yaxis_inverted()
    np.testing.assert_allclose(ax.collections[0].get_array()[0], model[0].predict_proba(wide)[:, 1])


def test_heatmap_averages_thousands_of_series():
    rng = np.random.default_rng(0)
    sales = rng.poisson(9, (40, 2000)).astype(float)
    sales[10:15, ::10] = 0
    detector = HMMStockoutDetector().fit(sales)
    cells = plot_heatmap(detector, sales).collections[0].get_array()
    assert cells.shape == (200, 40)
    assert cells.mean() == pytest.approx(detector.predict_proba(sales).mean())
    assert cells[:20, 10:15].min() > 0.9


@pytest.mark.parametrize(
    ("start", "end", "rows"),
    [
        ("2024-02", "2024-02", slice(31, 60)),
        (DAYS[70], None, slice(70, 80)),
        (None, "2024-01-05", slice(0, 5)),
    ],
)
def test_date_range_crops_the_plots_without_changing_the_estimates(wide, start, end, rows):
    model, x = make_cleaner().fit(wide), mdates.date2num(DAYS[rows])
    ax = plot_series(model, wide, NAME, start=start, end=end)
    assert ax.get_xlim() == (x[0] - 0.5, x[-1] + 0.5)
    assert ax.get_ylim()[0] <= 0
    expected = model.transform(wide)[NAME].where(wide[NAME] == 0).iloc[rows].dropna()
    np.testing.assert_allclose(render_artists(ax)["estimated demand"].get_ydata(), expected)
    cells = plot_heatmap(model, wide, start=start, end=end).collections[0].get_array()
    np.testing.assert_allclose(cells.sum(axis=0), model[0].predict_proba(wide)[rows].sum(axis=1))


@pytest.mark.parametrize("dates", [{"start": "2030"}, {"end": "soon"}, {"start": DAYS[9], "end": DAYS[2]}])
def test_empty_date_range_raises(wide, dates):
    with pytest.raises(ValueError, match="within the table's periods, 2024-01-01"):
        plot_heatmap(HMMStockoutDetector().fit(wide), wide, **dates)


def test_partial_stockouts_are_shaded_by_their_share(wide):
    record = wide * 0
    record.iloc[[10, 20], 0] = 1, 0.25
    table = to_long(wide, stockout=record)
    model = make_cleaner().fit(table)
    full, partial = render_artists(plot_series(model, table, "a"))["stockout"].get_facecolor()[:, 3]
    assert partial == pytest.approx(0.25 * full)
    ax = plot_heatmap(model, table, max_series=2)
    assert [label.get_text() for label in ax.get_yticklabels()] == [NAME, "a"]
    np.testing.assert_allclose(ax.collections[0].get_array()[1, [10, 20]], [1, 0.25])


def test_zero_stock_on_hand_is_drawn_as_a_record(wide):
    stock = wide * 0 + 50
    stock.iloc[10, 0] = 0
    table, x = to_long(wide).assign(stock=to_long(stock).y), mdates.date2num(DAYS[10])
    imputer = StockoutImputer(on_hand_col="stock").fit(table)
    assert get_spans(render_artists(plot_series(imputer, table, "a"))["stockout"]) == [(x - 0.5, x + 0.5)]


def test_periods_without_rows_are_left_blank(wide):
    table = to_long(wide).query("unique_id != 'a' or ds >= @DAYS[50]")
    corrector = StockoutCorrector().fit(table)
    ax = plot_series(corrector, table, "a")
    assert ax.get_xlim()[0] == mdates.date2num(DAYS[50]) - 0.5
    assert not len(render_artists(ax)["estimated demand"].get_xdata())
    assert plot_heatmap(corrector, table).collections[0].get_array().mask.sum() == 50


def test_heatmap_labels_rows_of_a_large_panel_with_their_ids():
    sales = pd.DataFrame(np.random.default_rng(0).poisson(9, (80, 90)) + 1.0, DAYS).add_prefix("item_")
    sales.iloc[STOCKOUT_ROWS, 57] = 0
    labels = plot_heatmap(HMMStockoutDetector().fit(sales), sales).get_yticklabels()
    assert (len(labels), labels[0].get_text()) == (30, "item_57")


@pytest.mark.parametrize(
    "unavailable_rows",
    [slice(0, 100), slice(200, None), slice(6, None, 7)],
    ids=["launch", "delisted", "closed"],
)
def test_histogram_excludes_periods_not_on_sale(unavailable_rows):
    sales = np.random.default_rng(0).poisson(9, (500, 6)) + 1.0
    sales[unavailable_rows, : None if unavailable_rows.step else 1] = 0
    artists = render_artists(plot_histogram(pd.DataFrame(sales, pd.date_range("2024", periods=500)), 0))
    assert "excess zeros (0%)" in artists
    assert sum(artists["sales"].datavalues) == np.count_nonzero(sales[:, 0])


def test_invalid_arguments_raise_with_a_hint(wide):
    with pytest.raises(ValueError, match="one of the table's 6 series, such as 'a'; got None"):
        plot_series(make_cleaner().fit(wide), wide)
    with pytest.raises(ValueError, match="never sold"):
        plot_histogram([0, 0, 0])
    with pytest.raises(TypeError, match="got StockoutImputer, StandardScaler"):
        plot_series(make_pipeline(StockoutImputer(), StandardScaler()), wide, "a")
    with pytest.raises(TypeError, match="no probabilities"):
        plot_heatmap(StockoutImputer().fit(wide), wide)
    with pytest.raises(NotFittedError):
        plot_series(make_cleaner(), wide, "a")


def test_package_imports_no_optional_dependency():
    code = "import sys, skstockout; sys.exit('matplotlib' in sys.modules or 'pyspark' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_demo_prints_summary_and_saves_image(tmp_path, monkeypatch, capsys):
    image_path = tmp_path / "new" / "demo.png"
    monkeypatch.setattr(sys, "argv", ["demo.py", str(image_path)])
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / "demo.py"), run_name="__main__")
    assert "Recovered" in capsys.readouterr().out
    assert plt.imread(image_path).std() > 0
