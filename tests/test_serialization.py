"""The model file.

Every release must read tests/data/model_v1.skstockout with the recorded results. A change to a stored type
therefore needs a new format version and a conversion of older files. ``python tests/test_serialization.py``
writes the file and its results, which is right only while format version 1 is unreleased.
"""

import datetime
import io
import json
import os
import pickle
import uuid
import zipfile
from dataclasses import fields, is_dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from simulate import STRATEGIES, make_drifting_sales, sample_stockouts, to_long_table
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from test_regression import CASES, make_table, summarize_output

from skstockout import HMMStockoutDetector, StockoutCorrector, StockoutImputer, load_model, save_model
from skstockout._encoding import find_model_types

VERSION_1_PATH = Path(__file__).parent / "data" / "model_v1.skstockout"
EXPECTED_PATH = VERSION_1_PATH.with_suffix(".json")
SALES = make_drifting_sales(np.geomspace(2, 30, 3), 80).mask(sample_stockouts((80, 3), onset=0.05), 0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.skstockout"


@pytest.fixture
def saved_path(path):
    save_model(StockoutImputer("mean").fit(SALES), path)
    return path


def reload_model(estimator, path):
    save_model(estimator, path)
    return load_model(path)


def replace_member(path, name, edit):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, edit(content) if member == name else content)


@pytest.mark.parametrize(
    "estimator",
    [StockoutCorrector(), HMMStockoutDetector(decoder="viterbi"), *map(StockoutImputer, STRATEGIES)],
    ids=repr,
)
@pytest.mark.parametrize(
    "convert", [lambda wide: wide, np.array, to_long_table], ids=["wide", "array", "long"]
)
def test_loaded_estimator_equals_saved_one(estimator, convert, path):
    fitted = clone(estimator).fit(convert(SALES[:70]))
    loaded = reload_model(fitted, path)
    assert repr(loaded) == repr(fitted)
    assert vars(loaded).keys() - {"_output"} == vars(fitted).keys()
    assert_frame_equal(loaded.series_, fitted.series_, check_exact=True)
    for table in convert(SALES), convert(SALES[70:]):
        assert_frame_equal(*(pd.DataFrame(e.transform(table)) for e in (loaded, fitted)), check_exact=True)


@pytest.mark.parametrize("name", ["years past", "hourly", "monthly"])
def test_pipeline_with_every_kind_of_component_is_restored(name, path):
    *arguments, parameters = CASES[name]
    table, steps = make_table(*arguments), (HMMStockoutDetector(**parameters), StockoutImputer(**parameters))
    pipeline = make_pipeline("passthrough", *steps).fit(table)
    loaded = reload_model(pipeline, path)
    assert list(loaded.named_steps) == list(pipeline.named_steps)
    assert_frame_equal(loaded.transform(table), pipeline.transform(table), check_exact=True)


def test_parameters_and_output_setting_are_restored(path):
    imputer = StockoutImputer("weighted_mean", np.array([3, 1]), season_length=(7, np.int32(14)))
    loaded = reload_model(imputer.set_output(transform="polars").fit(SALES), path)
    assert repr(loaded) == repr(imputer)
    assert isinstance(loaded.transform(SALES), pl.DataFrame)


IDS = {
    "integers": [3, -1, 2**62],
    "unsigned": np.array([0, 1, 2**64 - 1], np.uint64),
    "huge integers": [10**30, 10**31, 1],
    "floats": [0.1, 0.25, np.inf],
    "text": ["007", "é 寿司", "a\ud7ff"],
    "mixed": ["a", 1, 2.5],
    "nullable": pd.array([1, 2, 3], "Int32"),
    "categorical": pd.Categorical(["b", "a", "c"], ["c", "b", "a", "unused"]),
    "tuples": pd.Series([("a", 1), ("a", 2), ("b", 1)]),
    "bytes": [b"a", b"\x01", b"c"],
    "decimals": [Decimal("1.10"), Decimal(2), Decimal(3)],
    "uuids": [uuid.UUID(int=k) for k in range(3)],
    "dates": [datetime.date(2020, 1, day) for day in (1, 2, 3)],
    "times": [datetime.time(hour) for hour in (1, 2, 3)],
    "timestamps": pd.date_range("2020-01-01", periods=3, tz="Asia/Tokyo"),
    "durations": pd.to_timedelta([1, 2, 3], "D"),
    "periods": pd.period_range("2020-01", periods=3, freq="M"),
    "intervals": pd.interval_range(0, 3),
}


@pytest.mark.parametrize("kind", IDS)
@pytest.mark.parametrize("id_col", ["unique_id", ["store", "unique_id"]], ids=["simple", "compound"])
def test_ids_of_any_type_are_restored(kind, id_col, path):
    table = to_long_table(SALES.mask(SALES == 0), store="north")
    table["unique_id"] = pd.Series(IDS[kind]).repeat(len(SALES)).array
    fitted = StockoutImputer("mean", id_col=id_col).fit(table)
    loaded, batch = reload_model(fitted, path), table[table.ds == table.ds.max()].assign(y=np.nan)
    assert_frame_equal(loaded.series_, fitted.series_)
    assert_array_equal(loaded.transform(batch).y, fitted.transform(batch).y)


@pytest.mark.parametrize(
    "dates",
    [
        pd.date_range("2024-03-29", periods=80, freq="h", tz="Europe/London"),
        pd.date_range("2024-03-01", periods=80, tz="America/New_York"),
        pd.date_range("2024-03-01", periods=80, tz=datetime.timezone(datetime.timedelta(hours=5.5))),
        pd.date_range("2024-03-01", periods=80, freq="15min", tz="UTC"),
        pd.date_range("2010-01-31", periods=80, freq="ME"),
        pd.date_range("2010-01-01", periods=80, freq="QS-FEB"),
        pd.period_range("2020-01", periods=80, freq="W"),
        pd.RangeIndex(100, 180, name="ds"),
    ],
    ids=["hourly zone", "daily zone", "offset", "utc", "month end", "quarter", "periods", "numbers"],
)
def test_calendars_are_restored(dates, path):
    sales = SALES.mask(SALES == 0).set_axis(dates)
    sales.iloc[75] = np.nan
    fitted = StockoutImputer("window_mean").fit(sales[:70])
    loaded = reload_model(fitted, path)
    assert_frame_equal(loaded.transform(sales[75:]), fitted.transform(sales[75:]))
    assert loaded.series_.first_sale.tolist() == fitted.series_.first_sale.tolist()


def test_equal_arrays_are_stored_once(path):
    save_model(StockoutCorrector().fit(SALES), path)
    with zipfile.ZipFile(path) as archive:
        contents = [archive.read(name) for name in archive.namelist()]
        assert archive.read("model.json").count(b'"array"') > len(contents)
    assert len(set(contents)) == len(contents)


@pytest.mark.parametrize("function", ["zipfile.ZipFile.writestr", "os.fsync", "pathlib.Path.replace"])
def test_interrupted_save_leaves_previous_file(function, saved_path, monkeypatch):
    previous = saved_path.read_bytes()

    def interrupt(*_):
        assert saved_path.read_bytes() == previous  # a killed process runs no cleanup
        raise KeyboardInterrupt

    monkeypatch.setattr(function, interrupt)
    with pytest.raises(KeyboardInterrupt):
        save_model(StockoutImputer("median").fit(SALES), saved_path)
    assert saved_path.read_bytes() == previous
    assert os.listdir(saved_path.parent) == [saved_path.name]


def test_save_keeps_symbolic_link_and_permissions(saved_path):
    (link := saved_path.with_name("current")).symlink_to(saved_path)
    saved_path.chmod(0o640)
    save_model(StockoutImputer("median").fit(SALES), str(link))
    assert load_model(saved_path).strategy == "median"
    assert saved_path.stat().st_mode & 0o777 == 0o640


def test_unsupported_estimators_are_rejected(path):
    with pytest.raises(NotFittedError):
        save_model(StockoutCorrector(), path)
    with pytest.raises(TypeError, match="cannot store a FunctionTransformer"):
        save_model(make_pipeline(FunctionTransformer(), StockoutImputer("mean")).fit(SALES), path)
    with pytest.raises(TypeError, match="estimator must be"):
        save_model(str(path), StockoutCorrector())
    assert not os.listdir(path.parent)


def test_absent_file_raises_file_not_found(path):
    with pytest.raises(FileNotFoundError):
        load_model(path)


def test_truncated_file_is_rejected(saved_path):
    content = saved_path.read_bytes()
    for length in [*range(0, len(content), 199), len(content) - 1]:
        saved_path.write_bytes(content[:length])
        with pytest.raises(ValueError, match="is damaged"):
            load_model(saved_path)


def test_changed_byte_is_rejected_or_harmless(saved_path):
    content, table = saved_path.read_bytes(), SALES.mask(SALES == 0)
    expected, messages = load_model(saved_path).transform(table), []
    for index in range(0, len(content), 101):
        saved_path.write_bytes(content[:index] + bytes([content[index] ^ 0x10]) + content[index + 1 :])
        try:
            loaded = load_model(saved_path)
        except ValueError as error:
            messages.append(str(error))
        else:
            assert_frame_equal(loaded.transform(table), expected)
    assert messages
    assert all("is damaged" in message for message in messages)


@pytest.mark.parametrize(
    "write",
    [lambda file: pickle.dump(StockoutImputer(), file), lambda file: np.savez(file, [1]), SALES.to_csv],
    ids=["pickle", "npz", "csv"],
)
def test_foreign_file_is_rejected(write, path):
    with path.open("wb") as file:
        write(file)
    with pytest.raises(ValueError, match="save_model did not write it"):
        load_model(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 2', "format_version 2.*Upgrade skstockout"),
        ('"skstockout-model"', '"other"', "its format is 'other'"),
        ('"FilterState"', '"collections.Counter"', "'collections.Counter' is not a type"),
        ('"block_cell_count"', '"block_size"', r"\['block_cell_count', 'block_size'\] of ModelConfig"),
        ('"is_series": false, ', "", r"\['is_series'\] of Schema"),
    ],
)
def test_document_outside_the_format_is_rejected(old, new, message, saved_path):
    replace_member(saved_path, "model.json", lambda content: content.replace(old.encode(), new.encode()))
    with pytest.raises(ValueError, match=message):
        load_model(saved_path)


def test_pickled_array_is_rejected(saved_path):
    np.save(buffer := io.BytesIO(), np.array([{}], object))
    replace_member(saved_path, "0.npy", lambda _: buffer.getvalue())
    with pytest.raises(ValueError, match="allow_pickle"):
        load_model(saved_path)


def make_version_1_batches():
    """Return the training rows and the later rows of each step of the pipeline in the version-1 file."""
    tables = {
        "daily": make_table("D", 800, 7, True).query("3 <= unique_id < 9"),
        "hourly": make_table("h", 600, 24, False).query("unique_id >= 9"),
    }
    batches = {}
    for name in "daily", "hourly", "detector", "baseline":
        table = tables.get(name, tables["daily"])
        is_later = table.ds >= table.ds.unique()[-9]
        batches[name] = table[~is_later], table[is_later]
    return batches


def compute_version_1_results(pipeline):
    results = {}
    for name, (_, later) in make_version_1_batches().items():
        step = pipeline[name]
        later = later.assign(y=later.y.mask(np.arange(len(later)) % 9 > 5, 0))
        if hasattr(step, "predict_proba"):
            results[f"{name}, probability"] = summarize_output(step.predict_proba(later))
        results[f"{name}, sales"] = summarize_output(step.transform(later.assign(y=later.y.shift())).y.array)
    return results


def list_stored_fields():
    return {
        name: sorted(field.name for field in fields(cls)) if is_dataclass(cls) else sorted(cls.__members__)
        for name, cls in sorted(find_model_types().items())
    }


def test_version_1_file_gives_recorded_results():
    expected = json.loads(EXPECTED_PATH.read_text())
    # This covers the types that the file happens not to contain.
    assert {name: list_stored_fields().get(name) for name in expected["fields"]} == expected["fields"]
    results = compute_version_1_results(load_model(VERSION_1_PATH))
    assert results.keys() == expected["results"].keys()
    for key, values in results.items():
        assert_allclose(values, expected["results"][key], rtol=1e-4, atol=2e-6, err_msg=key)


if __name__ == "__main__":
    from sklearn.pipeline import Pipeline

    columns = {"store_col": "store", "group_cols": ["product"], "covariates": ["price", "promo"]}
    estimators = {
        "daily": StockoutCorrector(direction="past", **columns),
        "hourly": StockoutCorrector(),
        "detector": HMMStockoutDetector(),
        "baseline": StockoutImputer("weighted_mean"),
    }
    # The pipeline only holds the steps: each is fitted on its own table.
    steps = [(name, estimators[name].fit(rows)) for name, (rows, _) in make_version_1_batches().items()]
    save_model(Pipeline(steps), VERSION_1_PATH)
    sections = {"results": compute_version_1_results(Pipeline(steps)), "fields": list_stored_fields()}
    lines = (
        f'"{name}": {{\n' + ",\n".join(f'"{key}": {json.dumps(value)}' for key, value in section.items())
        for name, section in sections.items()
    )
    EXPECTED_PATH.write_text("{\n" + "\n},\n".join(lines) + "\n}\n}\n")
