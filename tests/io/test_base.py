import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import clone, config_context
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from sklearn_checks import NAME_AND_OUTPUT_CHECKS

from skstockout._base import TableTransformer

DAYS = pd.date_range("2024-01-01", periods=3, unit="us")
WIDE = pd.DataFrame({"a": [1.0, 0.0, 3.0], "b": [4.0, 5.0, 0.0]}, index=DAYS)
LONG = pd.DataFrame({"unique_id": "007", "ds": DAYS, "y": [1, 0, 3], "shelf": [7, 8, 9]})


class Doubler(TableTransformer):
    """Doubles the sales, and adds 100 at a recorded stockout."""

    def __init__(
        self,
        *,
        id_col="unique_id",
        time_col="ds",
        target_col="y",
        stockout_col="stockout",
        covariates=None,
        store_col=None,
        group_cols=None,
        closed_col=None,
        indicator_col=None,
    ):
        self.id_col = id_col
        self.time_col = time_col
        self.target_col = target_col
        self.stockout_col = stockout_col
        self.covariates = covariates
        self.store_col = store_col
        self.group_cols = group_cols
        self.closed_col = closed_col
        self.indicator_col = indicator_col

    def fit(self, X, y=None, *, stockout=None):
        self._set_schema(self._read(X, stockout, reset=True).schema)
        return self

    def transform(self, X, y=None, *, stockout=None):
        return self._double(self._read(X, stockout, reset=False))

    def fit_transform(self, X, y=None, *, stockout=None):
        return self.fit(X, stockout=stockout).transform(X, stockout=stockout)

    def predict(self, X, *, stockout=None):
        table = self._read(X, stockout, reset=False)
        return table.from_grid(table.panel.sales)

    def _double(self, table):
        sales, record = table.panel.sales, table.panel.stockout
        extra = dict.fromkeys(self._get_added_columns(), sales == 0)
        return table.write(2 * sales + (0 if record is None else 100 * record), extra)

    def _get_added_columns(self):
        return [self.indicator_col] if self.indicator_col else []


@estimator_checks.parametrize_with_checks([Doubler()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", NAME_AND_OUTPUT_CHECKS)
def test_feature_name_and_output_checks(name):
    getattr(estimator_checks, name)("Doubler", Doubler())


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
@pytest.mark.parametrize(
    ("table", "name"),
    [
        (WIDE.to_numpy(), "x0"),
        (WIDE, "a"),
        (WIDE["a"], "a"),
        (WIDE.reset_index(names="ds"), "a"),
        (pl.from_pandas(WIDE.reset_index(names="ds")), "a"),
        (pl.Series("a", [1, 0, 3]), "a"),
        (LONG, "y"),
        (LONG.set_index(["unique_id", "ds"]), "y"),
        (LONG.set_index(["unique_id", "ds"])["y"], "y"),
        (pl.from_pandas(LONG), "y"),
    ],
)
def test_set_output_through_a_cloned_pipeline(table, name, library):
    pipeline = clone(make_pipeline(Doubler(), Doubler()).set_output(transform=library.__name__))
    result = pipeline.fit_transform(table)
    assert isinstance(result, library.DataFrame)
    assert list(result[name]) == [4, 0, 12]


def test_set_output_keeps_a_long_tables_columns_and_types():
    fitted = Doubler().set_output(transform="pandas").fit(LONG)
    result = fitted.transform(pl.from_pandas(LONG[["shelf", "y", "ds", "unique_id"]]))
    expected = LONG[["shelf", "y", "ds", "unique_id"]].assign(y=[2.0, 0.0, 6.0])
    pd.testing.assert_frame_equal(result, expected)


def test_polars_output_keeps_the_dates_of_an_index():
    result = Doubler().set_output(transform="polars").fit_transform(WIDE.tz_localize("Asia/Tokyo"))
    assert result["ds"].to_list() == DAYS.tz_localize("Asia/Tokyo").tolist()


def test_unknown_output_raises():
    with pytest.raises(ValueError, match="'pandas', 'polars'"):
        Doubler().set_output(transform="arrow")


def test_added_column_is_written_and_named():
    estimator = Doubler(indicator_col="was_zero")
    result = estimator.fit_transform(LONG[::-1])
    assert result["was_zero"].tolist() == [False, True, False]
    assert list(estimator.get_feature_names_out()) == list(result) == [*LONG, "was_zero"]
    with pytest.raises(ValueError, match="already has a column 'was_zero'"):
        estimator.transform(result)
    with pytest.raises(ValueError, match="to_long"):
        estimator.fit_transform(WIDE)


def test_record_is_routed_through_a_pipeline_by_default():
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(Doubler(), Doubler()).fit(WIDE, stockout=WIDE == 0)
        assert pipeline.transform(WIDE, stockout=WIDE == 0)["a"].tolist() == [4, 300, 12]
        assert pipeline.predict(WIDE, stockout=WIDE == 0)[:, 0].tolist() == [2, 100, 6]


def test_warns_when_the_record_is_absent():
    with pytest.warns(UserWarning, match="fitted with a stock record"):
        Doubler().fit(WIDE, stockout=WIDE == 0).transform(WIDE)
    with pytest.warns(UserWarning, match="fitted with a stock record"):
        Doubler().fit(LONG.assign(stockout=False)).transform(LONG)


def test_refit_on_an_array_clears_the_feature_names():
    estimator = Doubler().fit(WIDE)
    assert list(estimator.feature_names_in_) == ["a", "b"]
    assert not hasattr(estimator.fit(np.ones((3, 1))), "feature_names_in_")


def test_pickled_estimator_holds_no_rows():
    def fitted(periods):
        dates = pd.date_range("2024-01-01", periods=periods, tz="Europe/Paris")
        return pickle.dumps(Doubler().fit(pd.DataFrame({"unique_id": "a", "ds": dates, "y": 1})))

    assert len(fitted(2_000)) == len(fitted(20))


def test_transform_needs_a_fit():
    with pytest.raises(NotFittedError):
        Doubler().transform(WIDE)


@pytest.mark.filterwarnings("error")
def test_future_dates_need_no_record():
    future = LONG.assign(y=np.nan)
    assert Doubler().fit(LONG.assign(stockout=False)).transform(future).y.isna().all()


def test_polars_output_of_a_pandas_table_has_nan_for_unknown_sales():
    result = Doubler().set_output(transform="polars").fit_transform(LONG.assign(y=[1, np.nan, 3]))
    assert result["y"].is_nan().to_list() == [False, True, False]
