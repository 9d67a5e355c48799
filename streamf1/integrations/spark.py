"""Spark: its own groupBy does the counting, so the workers need no streamf1."""

# ruff: noqa: E402  (require comes before the imports, to name the extra that a missing one is in)

from typing import Any, NamedTuple, TypeVar, overload

import numpy as np

from streamf1 import Accumulator, ConfusionAccumulator, ThresholdAccumulator, _kernels
from streamf1._extras import require
from streamf1._inputs.floats import rounded_values
from streamf1._limits import MAX_WEIGHT
from streamf1._text import quote
from streamf1._types import Array
from streamf1.integrations import _spark_sql as sql
from streamf1.integrations._into import checked_into
from streamf1.integrations._predictions import base_prototype

require("pyspark", "spark")

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, functions, types

__all__ = ["accumulate"]

_Into = TypeVar("_Into", bound=Accumulator)
_Given = str | Column

# A bad value is grouped as null or as this, so that a column of them comes to one group and not to one a row.
_INVALID = 0.5
_NOT_WHOLE = "not a whole number", "Turn scores into labels first: (col(...) >= 0.5), or bin them with into=."
_NOT_AN_ID = "not a whole number", "Pass integers, strings or dates."
_NOT_A_WEIGHT = "negative or infinite", "Correct them, or filter them out."
_NOT_A_PROBABILITY = "outside 0 to 1", 'For logits, use scale="logit".'


class _Grouping(NamedTuple):
    """The SQL of one column to group by, and what its `_INVALID` means and what to do then."""

    sql: str
    invalid: tuple[str, str]


@overload
def accumulate(
    frame: DataFrame,
    *,
    true: _Given,
    pred: _Given,
    into: None = None,
    weight: _Given | None = None,
    group: None = None,
    cluster: None = None,
) -> ConfusionAccumulator: ...
@overload
def accumulate(frame: DataFrame, *, true: _Given, pred: _Given, into: _Into, **columns: _Given | None) -> _Into: ...
@overload
def accumulate(frame: DataFrame, *, true: _Given, pred: _Given, into: None = None, **columns: _Given | None) -> Any: ...
def accumulate(  # type: ignore[misc]
    frame: DataFrame,
    *,
    true: _Given,
    pred: _Given,
    into: Any = None,
    weight: _Given | None = None,
    group: _Given | None = None,
    cluster: _Given | None = None,
) -> Any:
    """Count columns of a Spark DataFrame. The driver receives one row for each cell of the state.

    Parameters
    ----------
    frame : pyspark.sql.DataFrame
    true, pred : str or Column
        Integers, booleans, whole floats or strings. A null raises. If `into` bins thresholds, `pred` is a score.
    into : ConfusionAccumulator, ThresholdAccumulator of one label, or a wrapper of either, optional
        Gives the settings, gets the counts added, and is returned. If the call raises, it is unchanged.
    weight, group, cluster : str or Column, optional
        As `sample_weight`, `groups` and `clusters` in `update`.

    Returns
    -------
    accumulator
        `into`, or else a new `ConfusionAccumulator`, grouped and clustered if such columns are given.
    """
    inner: Any = ConfusionAccumulator() if into is None else base_prototype(into)
    bins_scores = isinstance(inner, ThresholdAccumulator) and inner.settings["num_labels"] is None
    if not (bins_scores or isinstance(inner, ConfusionAccumulator)):
        raise TypeError(
            f"into is a {type(inner).__name__}. Pass a ConfusionAccumulator, a ThresholdAccumulator of one label, "
            "or a wrapper of either."
        )
    into = checked_into(into, {"cluster": cluster, "group": group})
    if not hasattr(type(frame), "isStreaming"):  # Spark Connect's frames have no common base before Spark 4.
        raise TypeError(f"frame is a {type(frame).__name__}. Pass a pyspark.sql.DataFrame.")
    if frame.isStreaming:
        raise ValueError("frame is a stream. Call accumulate on each of its batches, with writeStream.foreachBatch.")
    optional = {"weight": weight, "group": group, "cluster": cluster}
    given = {"true": true, "pred": pred} | {name: column for name, column in optional.items() if column is not None}

    edges = inner.curve().thresholds if bins_scores else None
    cells = _collect(frame, given, edges, inner.settings)
    if edges is not None:  # The lowest score of each bin stands for it.
        lowest = 0.0 if inner.settings["scale"] == "probability" else -np.inf
        cells["pred"] = np.append(lowest, edges)[np.array(cells["pred"], int)]
    extras = {
        keyword: cells[name] for name, keyword in (("group", "groups"), ("total", "sample_weight")) if name in cells
    }
    if cluster is not None:  # And the lowest id of each bucket.
        lowest_ids = np.unique(_kernels.hashing.buckets(np.arange(1000)), return_index=True)[1]
        extras["clusters"] = lowest_ids[np.array(cells["cluster"], int)]
    try:
        return into.add_counts(cells["true"], cells["pred"], cells["rows"], **extras)
    except (TypeError, ValueError) as error:
        error.add_note(f"y_true and y_pred list the distinct pairs of true={true!r} and pred={pred!r}.")
        raise


def _collect(
    frame: DataFrame, given: dict[str, _Given], edges: Array | None, settings: dict[str, Any]
) -> dict[str, Any]:
    """Group and count, and return the result by column: each key, "rows", and with weights their "total"."""
    found = {name: _find(frame, name, column) for name, column in given.items()}
    # Under names of our own, no column clashes with another, and no literal is taken for a position.
    rows = frame.select(*(column.alias(f"{name}_in") for name, (column, _) in found.items()))
    keys = {}
    for name, (_, kind) in found.items():
        argument = f"{name}={given[name]!r}"
        if name == "weight":
            keys[name] = _Grouping(_within(_number("weight_in", kind, argument), 0, MAX_WEIGHT, "1"), _NOT_A_WEIGHT)
            rows = rows.where("weight_in IS NULL OR CAST(weight_in AS DOUBLE) != 0")
        elif name == "pred" and edges is not None:
            score = _number("pred_in", kind, argument)
            binned = sql.bin_of(score, rounded_values(edges, "float32") if kind == types.FloatType() else edges)
            low, high = (0, 1) if settings["scale"] == "probability" else (-np.inf, np.inf)
            keys[name] = _Grouping(_within(score, low, high, binned), _NOT_A_PROBABILITY)
        elif name in ("true", "pred"):
            keys[name] = _Grouping(_label(f"{name}_in", kind, argument), _NOT_WHOLE)
        else:
            keys[name] = _Grouping(_id(f"{name}_in", kind, argument), _NOT_AN_ID)
    rows = rows.selectExpr("*", *(f"{key.sql} AS `{name}`" for name, key in keys.items()))
    if "cluster" in keys:
        rows = _with_buckets(rows)

    sums = {"rows": "count(1)"} | ({"total": "sum(CAST(weight_in AS DOUBLE))"} if "weight" in keys else {})
    cells = rows.groupBy(*(f"`{name}`" for name in keys)).agg(*map(functions.expr, sums.values())).collect()
    ignored = settings.get("ignore_index")
    cells = [cell for cell in cells if ignored is None or cell[0] != ignored]
    columns = {name: [cell[at] for cell in cells] for at, name in enumerate([*keys, *sums])}
    for name, key in keys.items():
        for marker, (what, advice) in (
            (None, ("null or NaN", "Fill them in, or filter them out.")),
            (_INVALID, key.invalid),
        ):
            if marker in columns[name]:
                bad = sum(n for value, n in zip(columns[name], columns["rows"], strict=True) if value == marker)
                raise ValueError(f"{name}={given[name]!r} is {what} in {bad:,} of the rows. {advice}")
    return columns


def _find(frame: DataFrame, name: str, given: _Given) -> tuple[Column, types.DataType]:
    """The column that an argument names, and its type."""
    if not isinstance(given, str) and type(given).__name__ != "Column":
        raise TypeError(f"{name} is {quote(given)}. Pass a column's name, or a Column.")
    if isinstance(given, str) and frame.columns.count(given) == 1:
        # The quotes keep Spark from reading a dot as a field of a struct.
        return functions.col(f"`{given.replace('`', '``')}`"), frame.schema[given].dataType
    column = functions.col(given) if isinstance(given, str) else given
    try:
        (field,) = frame.select(column).schema
    except (AnalysisException, ValueError) as error:
        raise ValueError(f"{name}={given!r} is not one column of frame, which has {quote(frame.columns)}.") from error
    return column, field.dataType


def _label(column: str, kind: types.DataType, argument: str) -> str:
    if isinstance(kind, types.IntegralType | types.BooleanType | types.NullType):
        return column
    if isinstance(kind, types.StringType | types.CharType | types.VarcharType):
        # Under another collation, "Spam" and "spam" may be one group. Spark 3 has no others.
        is_exact = getattr(kind, "collation", None) in (None, "UTF8_BINARY")
        return column if is_exact else f"CAST(CAST({column} AS BINARY) AS STRING)"
    if isinstance(kind, types.DecimalType) and not kind.scale:
        return column
    if isinstance(kind, types.FractionalType):
        invalid = f"CAST({_INVALID} AS {kind.simpleString()})"
        return f"CASE WHEN {_is_missing(column)} THEN NULL WHEN {column} % 1 = 0 THEN {column} ELSE {invalid} END"
    raise TypeError(f"{argument} is of type {kind.simpleString()}, but must hold integers or strings.")


def _id(column: str, kind: types.DataType, argument: str) -> str:
    """A group or cluster is a label, or a date or time as text."""
    if isinstance(kind, types.DateType):
        return f"CAST({column} AS STRING)"
    if isinstance(kind, types.TimestampType | types.TimestampNTZType):
        return sql.time_as_text(column, has_zone=isinstance(kind, types.TimestampType))
    return _label(column, kind, argument)


def _number(column: str, kind: types.DataType, argument: str) -> str:
    if not isinstance(kind, types.NumericType | types.BooleanType | types.NullType):
        raise TypeError(f"{argument} is of type {kind.simpleString()}, but must hold one number a row.")
    return f"CAST({column} AS DOUBLE)"


def _within(number: str, low: float, high: float, key: str) -> str:
    """The key where the number is from `low` to `high`, and otherwise a marker."""
    is_within = f"{number} BETWEEN DOUBLE('{low}') AND DOUBLE('{high}')"
    return f"CASE WHEN {_is_missing(number)} THEN NULL WHEN {is_within} THEN DOUBLE({key}) ELSE {_INVALID}D END"


def _is_missing(number: str) -> str:
    return f"{number} IS NULL OR isnan({number})"


def _with_buckets(rows: DataFrame) -> DataFrame:
    """Replace each cluster's id by its bucket, so that there are 64 groups at most. The markers stay."""
    kind = rows.schema["cluster"].dataType
    if isinstance(kind, types.DecimalType) and not kind.scale:  # It may be beyond int64, as an unsigned hash is.
        return _with_buckets(rows.withColumn("cluster", functions.col("cluster").cast("string")))
    if isinstance(kind, types.StringType | types.CharType | types.VarcharType):
        integer, bucket = sql.integer_in("cluster"), f"coalesce(hashed, {sql.bucket_of_text('cluster')})"
    else:
        integer = "try_cast(cluster AS BIGINT)"
        bucket = f"IF(CAST(cluster AS DOUBLE) = {_INVALID}D, {_INVALID}D, hashed)"
    for step in (integer, *sql.steps_to_bucket("hashed")):
        rows = rows.withColumn("hashed", functions.expr(step))
    return rows.withColumn("cluster", functions.expr(bucket))
