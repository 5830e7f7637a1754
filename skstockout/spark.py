"""Stockout correction on a Spark cluster. It needs pyspark, which the extra ``spark`` installs."""

# inspect.signature would otherwise evaluate the annotations, which name the optional pyspark.
from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sklearn.base import BaseEstimator, clone

from ._estimator import StockoutEstimator
from ._io.columns import to_list
from ._pipelines import get_steps

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

__all__ = ["clean"]


def clean(spark_frame: DataFrame, pipeline: BaseEstimator, by: str | Sequence[str] = "store") -> DataFrame:
    """Run ``fit_transform`` of a clone of the pipeline on each group of a long table.

    Nothing is collected on the driver, and nothing runs until the result is used. The workers' Python,
    which the environment variable ``PYSPARK_PYTHON`` chooses, must have skstockout installed.

    Parameters
    ----------
    spark_frame : pyspark.sql.DataFrame
        A long table. In its sales, null and NaN both mean missing.
    pipeline : StockoutCorrector, HMMStockoutDetector, StockoutImputer or a Pipeline with them
        It receives a pandas frame and must keep the rows and their order. Only the sales and
        ``indicator_col`` are taken from its result.
    by : str or list of str, default="store"
        The columns that make a group. A group must hold whole series and fit in a worker's memory. Series
        learn from each other only within their group, so prefer a store to a single series.

    Returns
    -------
    pyspark.sql.DataFrame
        The same rows, in any order. Sales are doubles, null where still missing, and ``indicator_col`` is
        added if it is set. Other columns keep their types and values.
    """
    from pyspark.sql import functions, types
    from pyspark.sql.pandas.types import to_arrow_schema

    names, keys = spark_frame.columns, to_list(by)
    target, added = _get_output_columns(pipeline, names, keys)
    # Positional names are safe in Spark expressions, unlike names that contain a dot or a space.
    aliases: dict[Any, str] = {name: f"c{index}" for index, name in enumerate([*names, *added])}
    frame = spark_frame.toDF(*(aliases[name] for name in names))
    frame = frame.withColumn(aliases[target], functions.col(aliases[target]).cast("double"))
    added_fields = [types.StructField(aliases[name], types.BooleanType()) for name in added]
    schema = types.StructType([*frame.schema, *added_fields]).toNullable()
    arrow_schema, template = to_arrow_schema(schema, timezone="UTC"), clone(pipeline)

    def clean_group(group: Any) -> Any:
        import pyarrow as pa

        table = group.rename_columns(names)
        result = clone(template).fit_transform(table.to_pandas())
        # The other columns stay in Arrow, because a round trip through pandas changes some values.
        columns = dict(zip(names, table.columns, strict=True))
        columns |= {name: pa.array(result[name].to_numpy(), from_pandas=True) for name in (target, *added)}
        return pa.table(list(columns.values()), arrow_schema.names).cast(arrow_schema)

    return frame.groupBy(*(aliases[key] for key in keys)).applyInArrow(clean_group, schema).toDF(*aliases)


def _get_output_columns(pipeline: BaseEstimator, names: list[str], keys: list) -> tuple[str, list[str]]:
    """Return the sales column and the columns to add. Invalid arguments raise here, not in a worker."""
    steps = [step.get_params() for step in get_steps(pipeline) if isinstance(step, StockoutEstimator)]
    if not steps:
        raise TypeError(
            f"pipeline must hold a skstockout estimator, such as StockoutCorrector; got {pipeline!r}."
        )
    if not keys:
        raise ValueError("by names no column. Name one that splits the table, such as the store.")
    required = [("by", key) for key in keys] + [(name, steps[0][name]) for name in ("time_col", "target_col")]
    for parameter, name in required:
        if name not in names:
            raise ValueError(
                f"{parameter} names the column {name!r}, which the table lacks: it has {names}. "
                f"Add the column or change {parameter}."
            )
    added = [step["indicator_col"] for step in steps if step.get("indicator_col") is not None]
    if conflicts := set(added) & set(names):
        raise ValueError(
            f"The table already has a column {conflicts.pop()!r}. Drop it or change indicator_col."
        )
    return steps[0]["target_col"], added
