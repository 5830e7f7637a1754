import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import Pipeline, make_pipeline

from skstockout import HMMStockoutDetector, StockoutCorrector, StockoutImputer
from skstockout._holdout import compute_recovery_error
from skstockout.datasets import make_sales
from skstockout.forecasting import LagForecaster
from skstockout.model_selection import PanelTimeSeriesSplit, in_stock_scorer

SALES = make_sales(n_series=4, n_periods=160, level=(5, 40), stockout_rate=0.15)
LONG = SALES[["unique_id", "ds", "y"]]
ACTUALS = LONG.assign(y=SALES.y.mask(SALES.out_of_stock))
PERMUTATION = np.random.default_rng(0).permutation(len(SALES))
COLUMN_NAMES = {"id_col": ["shop", "item"], "time_col": "day", "target_col": "sold"}


def to_wide(table):
    return table.pivot(index="ds", columns="unique_id", values="y")


def rename_columns(table):
    return table.set_axis(["item", "day", "sold"], axis=1).assign(shop=7)


def fit_search(sales, actuals, regressor=None, n_jobs=None, **names):
    pipe = Pipeline(
        [
            ("detect", HMMStockoutDetector(**names)),
            ("impute", StockoutImputer(**names)),
            ("forecast", LagForecaster(regressor or Ridge(), lags=14, **names)),
        ]
    )
    return GridSearchCV(
        pipe,
        {"impute__window": [3, 7, 14]},
        cv=PanelTimeSeriesSplit(3, test_size=28, **names),
        scoring=in_stock_scorer("rmse", **names),
        n_jobs=n_jobs,
        error_score="raise",
    ).fit(sales, actuals)


def compute_scores(*args, **kwargs):
    return fit_search(*args, **kwargs).cv_results_["mean_test_score"]


@pytest.fixture(scope="module")
def long_scores():
    return compute_scores(LONG, ACTUALS)


def test_scores_depend_on_window_and_not_on_n_jobs():
    regressor = HistGradientBoostingRegressor(max_iter=10)
    serial = compute_scores(to_wide(LONG), to_wide(ACTUALS), regressor)
    assert len(set(serial.round(6))) == 3
    assert_allclose(compute_scores(to_wide(LONG), to_wide(ACTUALS), regressor, n_jobs=2), serial, rtol=1e-12)


@pytest.mark.parametrize(
    ("sales", "actuals", "names"),
    [
        pytest.param(to_wide(LONG), to_wide(ACTUALS), {}, id="wide"),
        pytest.param(LONG.iloc[PERMUTATION], ACTUALS.y.iloc[PERMUTATION], {}, id="shuffled"),
        pytest.param(pl.from_pandas(LONG), pl.from_pandas(ACTUALS.y), {}, id="polars"),
        pytest.param(rename_columns(LONG), rename_columns(ACTUALS), COLUMN_NAMES, id="renamed"),
    ],
)
def test_all_table_formats_get_the_same_scores(long_scores, sales, actuals, names):
    assert_allclose(compute_scores(sales, actuals, **names), long_scores, rtol=1e-5)


def test_search_tunes_a_corrector():
    pipeline, grid = make_pipeline(StockoutCorrector(), LagForecaster(Ridge())), [3, 28]
    options = {"cv": PanelTimeSeriesSplit(2, test_size=14), "scoring": in_stock_scorer("wape")}
    search = GridSearchCV(pipeline, {"stockoutcorrector__window": grid}, error_score="raise", **options)
    first, second = search.fit(LONG, ACTUALS).cv_results_["mean_test_score"]
    assert first != second
    assert -0.5 < search.best_score_ < 0


def test_search_on_arrays_can_be_pickled_and_forecasts():
    sales = to_wide(LONG).to_numpy()
    fitted = pickle.loads(pickle.dumps(fit_search(sales, to_wide(ACTUALS).to_numpy())))
    assert len(set(fitted.cv_results_["mean_test_score"].round(6))) == 3
    assert_allclose(fitted.predict(np.full((7, 4), np.nan)).mean(axis=0), to_wide(ACTUALS).mean(), rtol=0.4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("routing", [False, True])
def test_stock_record_is_routed_to_every_fold(long_scores, routing):
    record = {"stockout": SALES.out_of_stock}
    with config_context(enable_metadata_routing=routing):
        recorded = compute_scores(LONG.assign(**record), ACTUALS.assign(**record))
    assert np.abs(recorded - long_scores).min() > 1e-4


@pytest.mark.parametrize("options", [{}, {"test_size": 9}, {"test_size": 5, "gap": 3, "max_train_size": 20}])
def test_folds_match_time_series_split_on_the_dates(options):
    dates, ragged = LONG.ds.unique(), LONG.drop(range(150)).sample(frac=1, random_state=0)
    folds = PanelTimeSeriesSplit(4, **options).split(ragged)
    for fold, expected in zip(folds, TimeSeriesSplit(4, **options).split(dates), strict=True):
        for rows, periods in zip(fold, expected, strict=True):
            assert_array_equal(rows, np.flatnonzero(ragged.ds.isin(dates[periods])))


def test_sizes_count_periods_that_have_no_row():
    weekdays = pd.Series(1.0, pd.bdate_range("2024-01-01", periods=20))
    ((train, test),) = PanelTimeSeriesSplit(1, test_size=7).split(weekdays)
    assert (train.tolist(), test.tolist()) == (list(range(15)), list(range(15, 20)))
    with pytest.raises(ValueError, match="no row from 2024-01-21 to 2024-01-21"):
        list(PanelTimeSeriesSplit(6, test_size=1).split(weekdays))


@pytest.mark.parametrize(
    ("options", "table", "message"),
    [
        ({"n_splits": 4, "test_size": 40}, LONG, "160 periods, so 4 test sets of 40"),
        ({"n_splits": 0}, LONG, "n_splits must be"),
        ({"test_size": 0.2}, LONG, "test_size must be"),
        ({"max_train_size": 0}, LONG, "max_train_size must be"),
        ({"gap": -1}, LONG, "gap must be"),
        ({"gap": 2}, np.ones((50, 2)), "gap=2 needs dates"),
        ({}, rename_columns(LONG), "name the columns"),
    ],
)
def test_invalid_splits_raise(options, table, message):
    with pytest.raises(ValueError, match=message):
        list(PanelTimeSeriesSplit(**options).split(table))


class FixedForecaster:
    def predict(self, X):
        return np.array([13.0, 500, 26, 40])


TEST = pd.DataFrame({"unique_id": list("aabb"), "ds": [1, 2, 1, 2], "y": 0, "stockout": [0, 1, 0, 0]})
TEST_ACTUALS = TEST.assign(y=[10, np.nan, 30, 40])


@pytest.mark.parametrize(
    ("metric", "error"),
    [
        ("rmse", np.sqrt(25 / 3)),
        ("mae", 7 / 3),
        ("bias", 1 / 3),
        ("wape", 7 / 80),
        (lambda actual, forecast: forecast.sum() / actual.sum(), 79 / 80),
    ],
)
@pytest.mark.parametrize(
    "actuals",
    [
        TEST_ACTUALS,
        TEST_ACTUALS[::-1],
        TEST_ACTUALS.y[::-1],
        TEST_ACTUALS[["y"]],
        TEST_ACTUALS.y.to_numpy(),
        TEST_ACTUALS.y.astype("Int64"),
    ],
    ids=["frame", "reversed", "series", "column", "array", "nullable"],
)
def test_score_is_the_negative_error_on_known_actuals(metric, error, actuals):
    assert in_stock_scorer(metric)(FixedForecaster(), TEST, actuals) == pytest.approx(-error, rel=1e-12)


@pytest.mark.parametrize(
    ("actuals", "message"),
    [(None, "has no actuals"), (TEST_ACTUALS.y * np.nan, "all NaN from 1 to 2"), (np.ones(3), "shaped like")],
)
def test_invalid_actuals_raise(actuals, message):
    with pytest.raises(ValueError, match=message):
        in_stock_scorer()(FixedForecaster(), TEST, actuals)


def test_unknown_metric_raises():
    with pytest.raises(ValueError, match="metric must be one of 'rmse', 'mae', 'bias'"):
        in_stock_scorer("r2")


@pytest.mark.parametrize(
    ("quantile", "loss"), [(0.9, (0.1 * 3 + 0.9 * 4) / 3), (0.2, (0.8 * 3 + 0.2 * 4) / 3)]
)
def test_pinball_loss_weights_underforecasts_by_the_quantile(quantile, loss):
    scorer = pickle.loads(pickle.dumps(in_stock_scorer("pinball", quantile=quantile)))
    assert scorer(FixedForecaster(), TEST, TEST_ACTUALS) == pytest.approx(-loss, rel=1e-12)


@pytest.mark.parametrize(("metric", "quantile"), [("pinball", None), ("pinball", 90), ("mae", 0.9)])
def test_invalid_quantile_raises(metric, quantile):
    with pytest.raises(ValueError, match="quantile must be"):
        in_stock_scorer(metric, quantile=quantile)


def test_wape_of_zero_actuals_raises():
    with pytest.raises(ValueError, match="undefined when all actuals are 0"):
        in_stock_scorer("wape")(FixedForecaster(), TEST, np.zeros(4))


def test_imputer_score_accepts_any_random_state():
    imputer = StockoutImputer("mean").fit(LONG)
    first, second = (imputer.score(LONG, random_state=np.random.RandomState(1)) for _ in range(2))
    assert first == second != imputer.score(LONG, random_state=np.random.RandomState(2))
    assert -3 < imputer.score(LONG, random_state=None) < 0


@pytest.mark.parametrize(
    "estimator", [StockoutImputer("mean"), StockoutImputer(), StockoutCorrector()], ids=repr
)
@pytest.mark.parametrize("absence", ["closed weekday", "delisting"])
def test_score_is_finite_with_periods_not_on_sale(estimator, absence):
    sales = to_wide(make_sales(n_series=6, n_periods=400, level=(5, 40), stockout_rate=0))
    if absence == "closed weekday":
        sales[sales.index.day_of_week == 6] = 0
    else:
        sales.iloc[200:, :3] = 0
    assert -1.2 < estimator.fit(sales).score(sales) < -0.3


def test_score_counts_unfilled_periods_as_zero_demand():
    sales, is_masked = np.array([[2.0, 6, 2, 6]]), np.array([[False, True, False, False]])
    assert compute_recovery_error(sales, np.where(is_masked, np.nan, sales), is_masked) == 3
