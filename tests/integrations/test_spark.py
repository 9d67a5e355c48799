from datetime import UTC, datetime, timedelta
from decimal import Decimal
from unittest import mock

import numpy as np
import pyspark
import pytest
from pyspark.sql.functions import col, lit, struct
from sklearn.metrics import f1_score

from streamf1 import (
    ClusteredAccumulator,
    ConfusionAccumulator,
    GroupedAccumulator,
    MultilabelAccumulator,
    SlidingWindow,
    ThresholdAccumulator,
)
from streamf1.integrations.spark import accumulate
from tests.integrations.engines import predictions, spark_session

TRUE, LOGITS = predictions(3000, 7)
PRED = LOGITS.argmax(1)
QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"  # No query here runs long enough to repay more compiling.


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    session = spark_session(tmp_path_factory.mktemp("warehouse"), QUICK_START)
    yield session
    session.stop()


@pytest.fixture(scope="module")
def frame(spark):
    rows = list(zip(TRUE.tolist(), PRED.tolist(), strict=True))
    return spark.createDataFrame(rows, "y long, p long").repartition(3).cache()


@pytest.mark.parametrize("kind", ["long", "byte", "string", "float", "decimal(5,0)", "decimal(5,2)"])
def test_types(frame, kind):
    acc = accumulate(frame, true=col("y").cast(kind), pred=col("p").cast(kind))
    assert acc.labels == tuple(map(str if kind == "string" else int, range(7)))
    assert acc.f1(None) == pytest.approx(f1_score(TRUE, PRED, average=None), abs=1e-12)
    assert acc.n_samples == 3000


def test_booleans(frame):
    acc = accumulate(frame, true=col("y") > 0, pred=col("p") > 0)
    assert acc.f1("binary") == pytest.approx(f1_score(TRUE > 0, PRED > 0), abs=1e-12)


def test_names(frame):
    one_pass = ConfusionAccumulator().update(TRUE, PRED)
    assert accumulate(frame.toDF("count", "model.v2"), true="count", pred="model.v2") == one_pass
    assert accumulate(frame.select(struct("y", "p").alias("row")), true="row.y", pred="row.p") == one_pass
    assert accumulate(frame, true="y", pred="y") == ConfusionAccumulator().update(TRUE, TRUE)


def test_no_rows(frame):
    assert accumulate(frame.limit(0), true="y", pred="p") == ConfusionAccumulator()


def test_into_gives_settings_and_is_added_to(frame):
    into = ConfusionAccumulator(7, ignore_index=0).update([1], [2])
    frame = frame.selectExpr("y", "if(y = 0, null, p) as p")  # An ignored row is not validated.
    assert accumulate(frame, true="y", pred="p", into=into) is into
    assert into == ConfusionAccumulator(7, ignore_index=0).update(TRUE, PRED).update([1], [2])


@pytest.mark.parametrize(
    ("true", "pred", "message"),
    [
        ("nullif(y, 6)", "p", f"true='y' is null or NaN in {(TRUE == 6).sum()} of"),
        ("y", "string(nullif(p, 0))", "pred='p' is null"),
        ("y", "double('nan')", "pred='p' is null or NaN in 3,000 of"),
        ("y", "null", "pred='p' is null"),
        ("y", "rand(0)", "pred='p' is not a whole number in 3,000 of"),
        ("y", "p + 0.25", "pred='p' is not a whole number"),
        ("y", "p + 1", "num_classes=7"),
        ("y", "string(p)", "strings"),
        ("y", "array(p)", "array<bigint>"),
    ],
)
def test_bad_labels_raise_and_change_nothing(frame, true, pred, message):
    into = ConfusionAccumulator(7).update([1], [2])
    with pytest.raises((TypeError, ValueError), match=message):
        accumulate(frame.selectExpr(f"{true} as y", f"{pred} as p"), true="y", pred="p", into=into)
    assert into == ConfusionAccumulator(7).update([1], [2])


def test_bad_arguments(spark, frame):
    with pytest.raises(ValueError, match=r"true='label' is not one column.*'y', 'p'"):
        accumulate(frame, true="label", pred="p")
    with pytest.raises(TypeError, match="pred is 1"):
        accumulate(frame, true="y", pred=1)
    with pytest.raises(TypeError, match="frame is a list"):
        accumulate([], true="y", pred="p")
    with pytest.raises(TypeError, match="into is a MultilabelAccumulator"):
        accumulate(frame, true="y", pred="p", into=MultilabelAccumulator())
    with pytest.raises(ValueError, match="foreachBatch"):
        accumulate(spark.readStream.format("rate").load(), true="value", pred="value")


def test_workers_run_no_python(spark):
    """Without a Python that starts, they cannot be using streamf1."""
    context = spark.sparkContext
    python, context.pythonExec = context.pythonExec, "no-such-python"
    try:
        acc = accumulate(spark.range(1000), true=col("id") % 2, pred=col("id") % 4)
    finally:
        context.pythonExec = python
    assert acc.confusion_matrix()[:2].tolist() == [[250, 0, 250, 0], [0, 250, 0, 250]]


@pytest.mark.parametrize("value", [0, 1, 2, True, 1.0, "3"])
def test_a_literal_is_a_label_and_not_a_position(frame, value):
    true = TRUE.astype(str) if value == "3" else TRUE
    acc = accumulate(frame, true=col("y").cast("string") if value == "3" else "y", pred=lit(value), group=lit(1))
    assert dict(acc) == {1: ConfusionAccumulator().update(true, [value] * 3000)}


@pytest.mark.skipif(pyspark.__version__ < "4", reason="Spark 3 has no collations")
@pytest.mark.parametrize("collation", ["UTF8_LCASE", "UNICODE_CI_AI", "UTF8_BINARY_RTRIM"])
def test_text_is_exact_under_any_collation(spark, collation):
    true, pred = ["Spam", "spam", "spam", "ham", "spåm", "ham "], ["spam", "spam", "spam", "ham", "spam", "ham"]
    values = ", ".join(f"('{a}', '{b}')" for a, b in zip(true, pred, strict=True))
    rows = spark.sql(f"SELECT y COLLATE {collation} AS y, p COLLATE {collation} AS p FROM VALUES {values} AS t(y, p)")
    acc = accumulate(rows, true="y", pred="p", group="y", cluster="y")
    assert acc == grouped_and_clustered(ConfusionAccumulator()).update(true, pred, groups=true, clusters=true)


def grouped_and_clustered(prototype):
    return GroupedAccumulator(ClusteredAccumulator(prototype))


def test_weights_groups_and_clusters_equal_one_pass(frame):
    rows = frame.selectExpr("y", "p", "(y + p) % 4 / 4 AS w", "p % 2 = 0 AS g", "xxhash64(y, p) AS c").cache()
    true, pred, weights, groups, clusters = map(list, zip(*rows.collect(), strict=True))
    into = grouped_and_clustered(ConfusionAccumulator(7, ignore_index=3))
    one_pass = into.copy().update(true, pred, sample_weight=weights, groups=groups, clusters=clusters)
    assert accumulate(rows, true="y", pred="p", weight="w", group="g", cluster="c", into=into) is into
    assert into == one_pass
    assert into.n_samples == ((TRUE != 3) & ((TRUE + PRED) % 4 > 0)).sum()


TIMES = [datetime(2024, 3, 10, tzinfo=UTC) + timedelta(minutes=30 * n, microseconds=n % 3 // 2 * 10) for n in range(50)]
INTEGERS = [-(2**63), 2**63 - 1, *range(-70, 70), *np.random.default_rng(0).integers(-(2**62), 2**62, 200).tolist()]


@pytest.mark.parametrize(
    ("kind", "ids"),
    [
        ("long", INTEGERS),
        ("double", [float(n) for n in range(-50, 50)]),
        ("string", [*map(str, INTEGERS), str(2**63), "007", "-0", "+1", " 1", "1\n", "1.0", "", "é", "patient 7"]),
        ("date", [time.date() for time in TIMES]),
        ("timestamp", TIMES),
        ("timestamp_ntz", [time.replace(tzinfo=None) for time in TIMES]),
    ],
)
def test_each_id_has_the_group_and_the_bucket_that_it_has_here(spark, kind, ids):
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")  # Its clocks change within TIMES.
    rows = spark.createDataFrame([(each,) for each in ids], f"id {kind}")
    acc, zeros = accumulate(rows, true=lit(0), pred=lit(0), group="id", cluster="id"), [0] * len(ids)
    assert acc == grouped_and_clustered(ConfusionAccumulator()).update(zeros, zeros, groups=ids, clusters=ids)


def test_clusters_may_be_unsigned_hashes(spark):
    ids = [7, 2**63, 2**64 - 1]
    rows = spark.createDataFrame([(Decimal(each),) for each in ids], "id decimal(20, 0)")
    here = ClusteredAccumulator(ConfusionAccumulator()).update([0] * 3, [0] * 3, clusters=np.array(ids, np.uint64))
    assert accumulate(rows, true=lit(0), pred=lit(0), cluster="id") == here


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("double", {"scale": "logit"}),
        ("float", {"scale": "probability"}),
        ("float", {"scale": "probability", "thresholds": [0.1, 0.3, 0.7]}),
    ],
)
def test_scores_fall_in_the_bins_that_they_do_here(spark, kind, settings):
    into = ThresholdAccumulator(**settings)
    edges = into.curve().thresholds[:: 1 if "thresholds" in settings else 13]
    edges = edges.astype(np.float32 if kind == "float" else np.float64)
    ends = (0, 1) if settings["scale"] == "probability" else (-np.inf, np.inf)
    scores = np.concatenate([edges, np.nextafter(edges, -np.inf), np.array([*ends, -0.0], edges.dtype)]).clip(*ends)
    true, weights = np.arange(len(scores)) % 2 == 0, np.arange(len(scores)) % 3
    columns = zip(true.tolist(), scores.tolist(), weights.tolist(), strict=True)
    rows = spark.createDataFrame(list(columns), f"y boolean, s {kind}, w int")
    acc = accumulate(rows, true="y", pred="s", weight="w", into=into.copy())
    assert acc == into.update(true, scores, sample_weight=weights)


def test_the_driver_gets_no_row_for_each_score_or_cluster(spark):
    rows = spark.range(100_000).selectExpr("id % 2 AS y", "id / 100000 AS s", "id")
    into = ClusteredAccumulator(ThresholdAccumulator(scale="probability", thresholds=[0.5]))
    with mock.patch.object(into, "add_counts", wraps=into.add_counts) as spy:
        accumulate(rows, true="y", pred="s", cluster="id", into=into)
    ids = np.arange(100_000)
    assert (
        into.to_bytes() == ClusteredAccumulator(into.prototype).update(ids % 2, ids / 100_000, clusters=ids).to_bytes()
    )
    assert len(spy.call_args.args[0]) == 2 * 2 * 64


def test_a_window_takes_each_call_as_a_batch(frame):
    window = SlidingWindow(ConfusionAccumulator(), batches=1).update([0], [0])
    assert accumulate(frame, true="y", pred="p", into=window).total() == ConfusionAccumulator().update(TRUE, PRED)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight": "y - 1"}, f"weight='weight' is negative or infinite in {(TRUE == 0).sum():,} of"),
        ({"weight": "nullif(y, 6)"}, "weight='weight' is null"),
        ({"weight": "'1'"}, "one number a row"),
        ({"group": "nullif(y, 6)"}, "group='group' is null"),
        ({"cluster": "string(nullif(y, 6))"}, "cluster='cluster' is null"),
        ({"cluster": "rand(0)"}, "cluster='cluster' is not a whole number in 3,000 of"),
        ({"into": ThresholdAccumulator(scale="probability")}, "pred='p' is outside 0 to 1.*logit"),
        ({"into": ThresholdAccumulator(scale="logit")}, "0 or 1"),
        ({"into": ThresholdAccumulator(2, scale="logit")}, "of one label"),
        ({"into": GroupedAccumulator(ConfusionAccumulator())}, "Pass group="),
        ({"into": ConfusionAccumulator(), "cluster": "y"}, r"ClusteredAccumulator\(into\)"),
    ],
)
def test_bad_weights_ids_and_scores(frame, options, message):
    columns = {name: value for name, value in options.items() if name != "into"}
    rows = frame.selectExpr("y", "p", *(f"{value} AS `{name}`" for name, value in columns.items()))
    with pytest.raises((TypeError, ValueError), match=message):
        accumulate(rows, true="y", pred="p", into=options.get("into"), **{name: name for name in columns})
