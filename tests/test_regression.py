"""Pin the model's outputs, so that a refactoring cannot change them unnoticed.

After an intended change to the model, regenerate the expected values: ``python tests/test_regression.py``.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skstockout import HMMStockoutDetector, StockoutCorrector, StockoutImputer

EXPECTED_PATH = Path(__file__).parent / "data" / "regression.json"
SERIES_COUNT, LATER_PERIOD_COUNT = 12, 9
GROUPS = {"store_col": "store", "group_cols": ["product"]}
COVARIATES = {"covariates": ["price", "promo"]}

# name: (frequency, period count, season length, whether there is a record, parameters)
CASES = {
    "daily": ("D", 200, 7, False, {}),
    "daily past": ("D", 200, 7, False, {"direction": "past"}),
    "daily window": ("D", 200, 7, False, {"window": 4}),
    "daily record": ("D", 200, 7, True, {}),
    "daily groups": ("D", 200, 7, False, GROUPS),
    "daily covariates": ("D", 200, 7, False, COVARIATES),
    "years past": ("D", 800, 7, True, GROUPS | COVARIATES | {"direction": "past"}),
    "years": ("D", 800, 7, False, {"closed_col": "closed"}),
    "hourly": ("h", 600, 24, False, GROUPS),
    "hourly past": ("h", 600, 24, True, {"direction": "past"}),
    "weekly": ("W", 130, 52, True, {}),
    "monthly": ("MS", 60, 12, False, {}),
}


def make_table(frequency, period_count, season_length, has_record):
    """Return sales with stockouts, launches, a delisting, closures, missing values and fractional units."""
    rng, shape = np.random.RandomState(0), (SERIES_COUNT, period_count)
    price, promo = rng.choice([2.0, 2.5, 3.0], shape), rng.rand(*shape) < 0.1
    season = 1 + 0.5 * np.sin(2 * np.pi * np.arange(period_count) / season_length)
    drift = np.exp(rng.normal(0, 0.02, shape).cumsum(axis=1))
    mean = np.geomspace(0.5, 40, SERIES_COUNT)[:, None] * season * drift * (1 + promo) * 2.5 / price
    sales = rng.negative_binomial(5, 5 / (5 + mean)).astype(float)
    for series, start in np.argwhere(rng.rand(*shape) < 0.015):
        sales[series, start : start + rng.geometric(0.25)] = 0
    sales[3, : period_count // 4] = sales[5, period_count // 2 :] = sales[:, 40] = 0
    sales[6, 1::season_length] = 0
    sales[8] *= 0.37
    sales[rng.rand(*shape) < 0.02] = np.nan
    index = np.arange(SERIES_COUNT)[:, None]
    columns = {"unique_id": index, "y": sales, "price": price, "promo": promo}
    columns |= {"store": index // 4, "product": index % 4, "closed": np.arange(period_count) % 90 == 50}
    if has_record:
        columns["stockout"] = rng.choice([0, 0.4, 1], shape, p=[0.92, 0.04, 0.04])
    table = pd.DataFrame({name: np.broadcast_to(values, shape).ravel() for name, values in columns.items()})
    return table.assign(
        ds=np.tile(pd.date_range("2021-01-04", periods=period_count, freq=frequency), SERIES_COUNT)
    )


def compute_outputs(name):
    *arguments, parameters = CASES[name]
    table = make_table(*arguments)
    is_later = table.ds >= table.ds.unique()[-LATER_PERIOD_COUNT]
    detector, imputer, baseline, corrector = (
        estimator.set_params(**parameters).fit(table[~is_later])
        for estimator in (
            HMMStockoutDetector(),
            StockoutImputer(),
            StockoutImputer("weighted_mean"),
            StockoutCorrector(),
        )
    )
    methods = {
        "probability": detector.predict_proba,
        "demand": imputer.predict,
        "upper bound": lambda rows: imputer.predict_interval(rows)[1],
        "baseline": baseline.predict,
        "corrected": lambda rows: corrector.transform(rows).y.to_numpy(),
    }
    batches = {"training": table[~is_later], "later": table[is_later]}
    return {
        f"{name}, {key}, {part}": method(rows)
        for key, method in methods.items()
        for part, rows in batches.items()
    }


def summarize_output(values):
    """Return three weighted means: the plain one would miss a value that moves to another period."""
    weights = np.cos(np.arange(len(values)) * np.array([[0], [0.7], [0.011]])) ** 2
    return (weights @ np.log1p(np.nan_to_num(values)) / weights.sum(axis=1)).round(7).tolist()


@pytest.mark.parametrize("name", CASES)
def test_outputs_equal_the_recorded_ones(name):
    expected = json.loads(EXPECTED_PATH.read_text())
    for key, values in compute_outputs(name).items():
        assert_allclose(summarize_output(values), expected[key], rtol=1e-4, atol=2e-6, err_msg=key)


if __name__ == "__main__":
    outputs = {key: values for name in CASES for key, values in compute_outputs(name).items()}
    lines = [f'"{key}": {summarize_output(values)}' for key, values in outputs.items()]
    EXPECTED_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")
