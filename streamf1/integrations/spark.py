"""Spark: its own groupBy does the counting, so the workers need no streamf1."""

# ruff: noqa: E402  (require comes before the imports, to name the extra that a missing one is in)

from typing import Any

from streamf1 import ConfusionAccumulator
from streamf1._extras import require
from streamf1._text import quote

require("pyspark", "spark")

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, functions, types

__all__ = ["accumulate"]

_FRACTION = 0.5  # Stands for every number that is not whole.


def accumulate(
    frame: DataFrame, *, true: str | Column, pred: str | Column, into: ConfusionAccumulator | None = None
) -> ConfusionAccumulator:
    """Count two columns of a Spark DataFrame. The driver receives one row for each pair of labels.

    Parameters
    ----------
    frame : pyspark.sql.DataFrame
    true, pred : str or Column
        Integers, booleans, whole floats or strings. A null label raises.
    into : ConfusionAccumulator, optional
        Gives the settings, gets the counts added, and is returned. If the call raises, it is unchanged.

    Returns
    -------
    ConfusionAccumulator
        `into`, or else a new one.
    """
    into = ConfusionAccumulator() if into is None else into
    if not isinstance(into, ConfusionAccumulator):
        raise TypeError(f"into is a {type(into).__name__}. Pass a ConfusionAccumulator.")
    if not hasattr(type(frame), "isStreaming"):  # Spark Connect's frames have no common base before Spark 4.
        raise TypeError(f"frame is a {type(frame).__name__}. Pass a pyspark.sql.DataFrame.")
    if frame.isStreaming:
        raise ValueError("frame is a stream. Call accumulate on each of its batches, with writeStream.foreachBatch.")
    groups = frame.groupBy(_labels(frame, "true", true), _labels(frame, "pred", pred)).count().collect()
    ignored = into.settings["ignore_index"]
    groups = [group for group in groups if ignored is None or group[0] != ignored]
    y_true, y_pred, counts = zip(*groups, strict=True) if groups else ((), (), ())
    for name, column, labels in (("true", true, y_true), ("pred", pred, y_pred)):
        for marker, what, advice in (
            (None, "null or NaN", "Fill them in, or filter them out."),
            (_FRACTION, "not a whole number", "Turn scores into labels first: (col(...) >= 0.5)."),
        ):
            if marker in labels:
                rows = sum(n for label, n in zip(labels, counts, strict=True) if label == marker)
                raise ValueError(f"{name}={column!r} is {what} in {rows:,} of the rows. {advice}")
    try:
        return into.add_counts(y_true, y_pred, counts)
    except (TypeError, ValueError) as error:
        error.add_note(f"y_true and y_pred list the distinct pairs of true={true!r} and pred={pred!r}.")
        raise


def _labels(frame: DataFrame, name: str, given: str | Column) -> Any:
    """The column to group by. A column of scores comes to one group, rather than to one for each row."""
    if not isinstance(given, str) and type(given).__name__ != "Column":
        raise TypeError(f"{name} is {quote(given)}. Pass a column's name, or a Column.")
    column: Any = given
    if isinstance(given, str) and frame.columns.count(given) == 1:
        # This asks the JVM nothing. The quotes keep Spark from reading a dot as a field of a struct.
        column, kind = f"`{given.replace('`', '``')}`", frame.schema[given].dataType
    else:
        try:
            (kind,) = (field.dataType for field in frame.select(column).schema)
        except (AnalysisException, ValueError) as error:
            raise ValueError(
                f"{name}={given!r} is not one column of frame, which has {quote(frame.columns)}."
            ) from error
    if isinstance(kind, types.DecimalType) and not kind.scale:
        return column
    if isinstance(kind, types.FractionalType):
        column = functions.col(column) if isinstance(column, str) else column
        missing, fraction = column.isNull() | functions.isnan(column), functions.lit(_FRACTION).cast(kind)
        return functions.when(missing, None).when(column % 1 == 0, column).otherwise(fraction)
    if not isinstance(kind, types.IntegralType | types.BooleanType | types.StringType | types.NullType):
        raise TypeError(f"{name}={given!r} is of type {kind.simpleString()}, but labels are integers or strings.")
    return column
