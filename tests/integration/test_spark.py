import math
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import SparkSession, functions
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from test_docs import SPARK_PAGE, run_page

from skstockout import HMMStockoutDetector, StockoutCorrector, StockoutImputer
from skstockout.datasets import make_sales
from skstockout.spark import clean

KEYS = ["unique_id", "ds"]


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        session = (
            SparkSession.builder.master("local[1]")
            .config("spark.driver.host", "127.0.0.1")
            .config("spark.driver.bindAddress", "127.0.0.1")
            .config("spark.ui.enabled", "false")
            .config("spark.sql.shuffle.partitions", "2")
            .config("spark.sql.session.timeZone", "UTC")
            .config("spark.sql.warehouse.dir", str(tmp_path_factory.mktemp("warehouse")))
            .getOrCreate()
        )
        yield session
        session.stop()


@pytest.fixture(scope="module")
def sales():
    table = make_sales(12, 90, level=(4, 20))[[*KEYS, "y", "promo"]].astype({"y": int})
    number = table.unique_id.factorize()[0]
    return table.assign(store=number % 2, region=np.where(number < 6, "north", "south"))


@pytest.mark.parametrize("by", ["store", ["region", "store"]])
def test_equals_the_local_result_group_by_group(spark, sales, by):
    pipeline = make_pipeline(
        HMMStockoutDetector(covariates=["promo"]),
        StockoutImputer(covariates=["promo"], indicator_col="estimated"),
    )
    result = clean(spark.createDataFrame(sales.sample(frac=1, random_state=0)), pipeline, by=by)
    expected = pd.concat(clone(pipeline).fit_transform(group) for _, group in sales.groupby(by)).sort_index()
    actual = result.toPandas().sort_values(KEYS, ignore_index=True)
    assert expected.estimated.sum() > 20
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, check_exact=True)
    assert (dict(result.dtypes)["y"], result.dtypes[-1]) == ("double", ("estimated", "boolean"))
    assert not hasattr(pipeline[0], "hmm_")


def test_corrector_equals_the_local_result(spark, sales):
    corrector = StockoutCorrector(covariates=["promo"], indicator_col="estimated")
    actual = clean(spark.createDataFrame(sales), corrector).toPandas().sort_values(KEYS, ignore_index=True)
    expected = pd.concat(clone(corrector).fit_transform(group) for _, group in sales.groupby("store"))
    assert expected.y.sum() > sales.y.sum()
    pd.testing.assert_frame_equal(actual, expected.sort_index(), check_dtype=False, check_exact=True)


def test_other_columns_keep_their_types_and_values(spark):
    schema = (
        "store int, day date, sold decimal(6, 1), big long, small int, `price.eur` double, share float, "
        "cost decimal(6, 2), promo boolean, note string, tags array<string>"
    )
    extras = [
        (2**62 + 1, 7, 0.1 + 0.2, 0.1, Decimal("1.10"), True, "a", ["x", None]),
        (None, None, None, None, None, None, None, None),
        (-1, 0, math.nan, math.inf, Decimal("2.00"), False, "", []),
    ]
    days = pd.date_range("2024-01-01", periods=12).date
    rows = [(s, day, Decimal(5), *extras[i % 3]) for s in (None, 1) for i, day in enumerate(days)]
    frame = spark.createDataFrame(rows, schema)
    imputer = StockoutImputer(time_col="day", target_col="sold", covariates=["price.eur", "cost", "promo"])
    result = clean(frame, imputer)
    assert result.dtypes == [(name, "double" if name == "sold" else kind) for name, kind in frame.dtypes]
    before, after = (sorted(map(repr, table.drop("sold").collect())) for table in (frame, result))
    assert after == before


@pytest.fixture(params=["Europe/Paris", "+05:30"])
def session_zone(spark, request):
    spark.conf.set("spark.sql.session.timeZone", request.param)
    yield
    spark.conf.set("spark.sql.session.timeZone", "UTC")


@pytest.mark.usefixtures("session_zone")
def test_timestamps_are_unchanged_across_daylight_saving(spark):
    first_second, last_second = 1_729_972_800, 253_402_214_400  # 2024-10-26 20:00 and 9999-12-31, in UTC
    frame = spark.range(12).selectExpr(
        "1 as store",
        f"timestamp_seconds({first_second} + 3600 * id) as ds",
        "if(id = 5, null, 4) as y",
        f"timestamp_seconds({last_second}) as valid_until",
        f"array(timestamp_seconds({first_second} + 3600 * id)) as scans",
        "timestamp_ntz'2024-10-27 02:30:00' as local_time",
        "array(4611686018427387905, null) as codes",
    )
    expressions = ["bigint(ds)", "bigint(valid_until)", "bigint(scans[0])", "string(local_time)", "codes"]
    result = clean(frame, StockoutImputer("mean"))
    assert sorted(result.selectExpr(*expressions).collect()) == sorted(
        frame.selectExpr(*expressions).collect()
    )
    assert [row.y for row in result.select("y").collect()] == [4] * 12


@pytest.mark.usefixtures("session_zone")
def test_months_are_local_to_the_session(spark):
    frame = spark.range(12).selectExpr(
        "1 as store", "timestamp(add_months(date'2024-01-01', int(id))) as ds", "if(id = 5, null, 4) as y"
    )
    assert [row.y for row in clean(frame, StockoutImputer("mean")).select("y").collect()] == [4] * 12


def test_null_and_nan_are_both_missing(spark):
    values = [None, 4.0, 4.0, None, 4.0, math.nan, 4.0]
    frame = spark.createDataFrame(
        [("a", i, y) for i, y in enumerate(values)], "store string, ds int, y double"
    )
    result = clean(frame, StockoutImputer("mean")).orderBy("ds").collect()
    assert [row.y for row in result] == [None, 4, 4, 4, 4, 4, 4]


def test_runs_nothing_until_the_result_is_used(spark, sales):
    frame = spark.createDataFrame(sales).withColumn("y", functions.raise_error("was read").cast("double"))
    result = clean(frame, HMMStockoutDetector())
    with pytest.raises(Exception, match="was read"):
        result.collect()


@pytest.mark.parametrize(
    ("pipeline", "by", "error", "message"),
    [
        (StockoutImputer(), "shop", ValueError, "by names the column 'shop'"),
        (StockoutImputer(), [], ValueError, "by names no column"),
        (StockoutImputer(target_col="sold"), "store", ValueError, "target_col names the column 'sold'"),
        (StockoutImputer(indicator_col="promo"), "store", ValueError, "already has a column 'promo'"),
        (StandardScaler(), "store", TypeError, "pipeline must hold"),
    ],
)
def test_invalid_arguments_raise_on_the_driver(spark, sales, pipeline, by, error, message):
    with pytest.raises(error, match=message):
        clean(spark.createDataFrame(sales), pipeline, by=by)


def test_documentation_page_runs(spark, capsys):
    run_page(SPARK_PAGE, capsys)
