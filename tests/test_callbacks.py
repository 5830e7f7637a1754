"""Callbacks of scikit-learn reach the estimators, directly and through a meta-estimator."""

import pytest
from sklearn.base import clone
from sklearn.callback import FitCallback
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from skstockout import HMMStockoutDetector, StockoutCorrector, StockoutImputer
from skstockout.datasets import make_sales
from skstockout.forecasting import LagForecaster

try:
    from sklearn.callback import AutoPropagatedCallbackMixin as AutoPropagatedCallback
except ImportError:  # scikit-learn 1.9, where propagation is a protocol
    AutoPropagatedCallback = type("AutoPropagatedCallback", (), {})

ESTIMATORS = [LagForecaster(Ridge()), HMMStockoutDetector(), StockoutImputer(), StockoutCorrector()]
SALES = make_sales(3, 60, level=9)

pytestmark = [pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr), pytest.mark.filterwarnings("error")]


class RecordingCallback(AutoPropagatedCallback, FitCallback):
    max_propagation_depth = None

    def __init__(self):
        self.calls = []

    def setup(self, estimator, context):
        self.calls.append((estimator, "setup"))

    def on_fit_task_begin(self, estimator, context):
        self.calls.append((estimator, "begin"))

    def on_fit_task_end(self, estimator, context):
        self.calls.append((estimator, "end"))

    def teardown(self, estimator, context):
        self.calls.append((estimator, "teardown"))

    def get_hook_names(self, estimator):
        return [name for caller, name in self.calls if caller is estimator]


def test_fit_calls_each_hook_once(estimator):
    callback = RecordingCallback()
    estimator = clone(estimator).set_callbacks(callback).fit(SALES)
    assert callback.get_hook_names(estimator) == ["setup", "begin", "end", "teardown"]


def test_failed_fit_calls_teardown(estimator):
    callback = RecordingCallback()
    estimator = clone(estimator).set_callbacks(callback)
    with pytest.raises(ValueError, match="no rows"):
        estimator.fit(SALES[:0])
    assert callback.get_hook_names(estimator) == ["setup", "begin", "teardown"]


def test_pipeline_propagates_callbacks(estimator):
    callback = RecordingCallback()
    pipeline = make_pipeline(clone(estimator)).set_callbacks(callback).fit(SALES)
    assert callback.get_hook_names(pipeline[0]) == ["begin", "end"]
