import pytest
from pyspark.sql.functions import col, struct
from sklearn.metrics import f1_score

from streamf1 import ConfusionAccumulator, MultilabelAccumulator
from streamf1.integrations.spark import accumulate
from tests.integrations.engines import predictions, spark_session

TRUE, LOGITS = predictions(3000, 7)
PRED = LOGITS.argmax(1)


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    session = spark_session(tmp_path_factory.mktemp("warehouse"))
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
