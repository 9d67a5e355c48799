import time
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, Event, secede
from sklearn.metrics import f1_score

from streamf1 import (
    ClusteredAccumulator,
    ConfusionAccumulator,
    DiceAccumulator,
    GroupedAccumulator,
    InputWarning,
    MultilabelAccumulator,
    PairedAccumulator,
    SlidingWindow,
    SpanAccumulator,
    ThresholdAccumulator,
)
from streamf1.integrations.dask import accumulate
from tests.integrations.engines import TAGS, dask_cluster, predictions

TRUE, LOGITS = predictions(6000, 7)
PRED, NAMES = LOGITS.argmax(1), np.array(list("gfedcbé"))
ONE_PASS = ConfusionAccumulator().update(TRUE, PRED)


@pytest.fixture(scope="module", autouse=True)
def client():
    with dask_cluster(2) as cluster, Client(cluster) as client:
        yield client


def frame_of(true=TRUE, pred=PRED, partitions=5):
    return dd.from_pandas(pd.DataFrame({"true": true, "pred": pred}), npartitions=partitions)


@pytest.mark.parametrize(
    ("true", "pred"),
    [
        (da.from_array(TRUE, -1), da.from_array(PRED, -1)),
        (da.from_array(TRUE, 77), da.from_array(PRED, 1000)),
        (da.from_array(TRUE, ((0, 5999, 0, 1),)), da.from_array(PRED[:, None], 2000)),
        (da.from_array(TRUE.reshape(60, 100), (25, 40)), da.from_array(PRED.reshape(60, 100), (60, 10))),
        (da.from_array(TRUE, 500), da.from_array(LOGITS, (700, 3)).argmax(1)),
        (frame_of()["true"].values, frame_of()["pred"].values),
        (frame_of()["true"], da.from_array(PRED, 700)),
        (frame_of()["true"], frame_of(partitions=3)["pred"]),
    ],
    ids=["one block", "deep tree", "empty blocks", "grid", "argmax", "unknown chunks", "mixed", "other divisions"],
)
def test_layouts(true, pred):
    acc = accumulate(true, pred)
    assert acc == ONE_PASS
    assert acc.f1("macro") == pytest.approx(f1_score(TRUE, PRED, average="macro"), abs=1e-12)


@pytest.mark.parametrize("dtype", [str, "category"])
def test_partitions_that_see_different_strings_or_nothing(dtype):
    order = np.argsort(TRUE)
    frame = frame_of(NAMES[TRUE[order]], NAMES[PRED[order]], 12).astype(dtype)
    frame = frame[frame["true"] != "f"]
    expected = f1_score(NAMES[TRUE[TRUE != 1]], NAMES[PRED[TRUE != 1]], average=None)
    assert accumulate(frame["true"], frame["pred"]).f1(None) == pytest.approx(expected, abs=1e-12)


def test_rows_stay_paired_through_a_shuffle():
    frame = frame_of().assign(key=lambda f: f["true"] + f["pred"]).shuffle("key", ignore_index=True)
    assert accumulate(frame["true"], frame["pred"]) == ONE_PASS


def test_no_rows():
    frame = frame_of(TRUE[:0], PRED[:0])
    assert accumulate(frame["true"], frame["pred"]) == accumulate(da.zeros(0), da.zeros(0)) == ConfusionAccumulator()


def test_without_a_cluster():
    with dask.config.set(scheduler="threads"):
        assert accumulate(da.from_array(TRUE, 77), da.from_array(PRED, 77)) == ONE_PASS


def test_into_gives_settings_and_is_added_to():
    into = ConfusionAccumulator(7, ignore_index=0).update(TRUE[:100], PRED[:100])
    assert accumulate(da.from_array(TRUE[100:], 999), da.from_array(PRED[100:], 999), into=into) is into
    assert into == ConfusionAccumulator(7, ignore_index=0).update(TRUE, PRED)


@pytest.mark.parametrize(
    ("into", "pred"), [(MultilabelAccumulator(), LOGITS > 1), (ThresholdAccumulator(7, scale="logit"), LOGITS)]
)
def test_into_other_accumulators(into, pred):
    hot = np.eye(7, dtype=bool)[TRUE]
    acc = accumulate(da.from_array(hot, (2000, 3)), da.from_array(pred, (900, 2)), into=into.copy())
    assert acc == into.copy().update(hot, pred)


@pytest.mark.parametrize("column", ["true", "pred"])
@pytest.mark.parametrize("dtype", ["float64", "Int64", "int64[pyarrow]", "string", "category"])
def test_a_null_label_raises_and_changes_nothing(column, dtype):
    table = pd.DataFrame({"true": TRUE, "pred": PRED}).astype(dtype)
    table.loc[5999, column] = None
    frame, into = dd.from_pandas(table, npartitions=3), ConfusionAccumulator()
    with pytest.raises(ValueError, match=f"y_{column}.*missing"):
        accumulate(frame["true"], frame["pred"], into=into)
    assert into == ConfusionAccumulator()


@pytest.mark.parametrize(
    ("true", "pred", "into", "message"),
    [
        (TRUE, da.from_array(PRED), None, "y_true is a ndarray"),
        (frame_of()["true"], frame_of(), None, "y_pred is a DataFrame"),
        (da.from_array(TRUE), da.from_array(PRED[1:]), None, r"\(6000,\).*\(5999,\)"),
        (da.from_array(TRUE), da.from_array(PRED[:1]), None, "shape"),
        (da.from_array(TRUE), da.from_array(LOGITS), None, "shape"),
        (frame_of()["true"].values, frame_of(partitions=1)["pred"].values, None, "compute_chunk_sizes"),
        (frame_of()["true"], frame_of(TRUE[1:], PRED[1:])["pred"], None, "indexes"),
        (frame_of()["true"], frame_of()["pred"].map_partitions(lambda part: part[::-1]), None, "indexes"),
        (frame_of()["true"], frame_of(partitions=1)["pred"].clear_divisions(), None, "partitions"),
        (da.from_array(TRUE), da.from_array(PRED), ConfusionAccumulator(3), "num_classes=3"),
        (da.from_array(TRUE), da.from_array(PRED), PairedAccumulator(), "into is a PairedAccumulator"),
    ],
)
def test_bad_input(true, pred, into, message):
    with pytest.raises((TypeError, ValueError), match=message):
        accumulate(true, pred, into=into)


@pytest.mark.parametrize("kind", ["arrays", "series"])
def test_only_counts_cross_the_network(client, kind):
    def received(dask_worker):
        return sum(transfer["total"] for transfer in dask_worker.transfer_incoming_log)

    if kind == "arrays":
        true = da.random.default_rng(0).integers(0, 10, 8_000_000, chunks=200_000)
        pred = true // 2
    else:
        frame = dd.from_map(lambda seed: pd.DataFrame({"true": predictions(200_000, 2, seed)[0]}), range(40))
        true, pred = frame["true"], frame["true"] // 2
    before = sum(client.run(received).values())
    assert accumulate(true, pred).n_samples == 8_000_000
    assert 0 < sum(client.run(received).values()) - before < 200_000  # One block of labels is 1.6 MB.


def test_exact_when_a_worker_dies_with_counts(client):
    """The last block waits, so the worker dies mid-run, while it holds counts that are not yet merged."""

    def gated(block, block_id):
        if block_id == (19,):
            secede()  # Frees the thread for the tasks queued behind this one.
            assert Event("go on").wait(200)
        return block

    pred = da.from_array(PRED, 300).map_blocks(gated, meta=PRED[:0])
    with ThreadPoolExecutor(1) as thread:
        result = thread.submit(accumulate, da.from_array(TRUE, 300), pred)
        try:
            holders = []
            while not holders and not result.done():
                time.sleep(0.05)
                holders = [worker for worker, keys in client.has_what().items() if any("merge" in str(k) for k in keys)]
            (nanny,) = (nanny for nanny in client.cluster.workers.values() if nanny.worker_address == holders[0])
            client.sync(nanny.process.process.kill)
            while holders[0] in client.nthreads():
                time.sleep(0.05)
            assert not result.done()
        finally:
            Event("go on").set()
        assert result.result() == ONE_PASS
    client.wait_for_workers(2)


def joined():
    """Perfect predictions, which a merge pairs with their labels."""
    table = pd.DataFrame({"id": np.arange(600), "true": TRUE[:600], "pred": TRUE[:600], "weight": 1.0})
    labels, preds = table[["id", "true", "weight"]], table[["id", "pred"]].sample(frac=1, random_state=0)
    return dd.from_pandas(labels, npartitions=3).merge(dd.from_pandas(preds, npartitions=3, sort=False), on="id")


def array_of(series):
    return series.to_dask_array(lengths=True)


@pytest.mark.parametrize("method", ["p2p", "disk"])
@pytest.mark.parametrize(
    "inputs_of",
    [
        lambda df: {"y_true": array_of(df["true"]), "y_pred": array_of(df["pred"])},
        lambda df: {"y_true": df["true"].values, "y_pred": df["pred"].values},
        lambda df: {"y_true": df["true"], "y_pred": df["pred"].values},
        lambda df: {"y_true": df["true"], "y_pred": df.shuffle("id", ignore_index=True)["pred"]},
        lambda df: {"y_true": (y := df["true"].values), "y_pred": y, "sample_weight": df["weight"].values},
    ],
    ids=["arrays", "values", "mixed", "series", "weights"],
)
def test_columns_that_are_shuffled_apart_are_refused(method, inputs_of):
    with shuffling_by(method), pytest.raises(ValueError, match=r"shuffled apart.*persist"):
        accumulate(**inputs_of(joined()))


def shuffling_by(method):
    return dask.config.set({"dataframe.shuffle.method": method} | ({"scheduler": "threads"} if method != "p2p" else {}))


@pytest.mark.filterwarnings("error::streamf1.InputWarning")
@pytest.mark.parametrize("method", ["p2p", "disk"])
@pytest.mark.parametrize(
    "inputs_of",
    [
        lambda df: (df["true"], df["pred"]),
        lambda df: (df["true"].astype("int8"), df.assign(copy=df["pred"] * 1)["copy"]),
        lambda df: (df[df["id"] >= 0]["true"], df[df["id"] >= 0]["pred"]),
        lambda df: (df[["true", "id"]]["true"], df.rename(columns={"pred": "p"})["p"]),
        lambda df: (array_of((held := df.persist())["true"]), array_of(held["pred"])),
        lambda df: ((both := df[["true", "pred"]].to_dask_array(lengths=True))[:, 0], both[:, 1]),
    ],
    ids=["series", "derived", "filtered", "renamed", "persisted", "one array"],
)
def test_columns_that_are_shuffled_together_pair_up(method, inputs_of):
    with shuffling_by(method):
        assert accumulate(*inputs_of(joined())) == ConfusionAccumulator().update(TRUE[:600], TRUE[:600])


@pytest.mark.parametrize(("method", "frame_of"), [("tasks", joined), ("disk", lambda: joined().sort_values("id"))])
def test_shuffles_that_may_well_agree_are_warned_of(method, frame_of):
    with shuffling_by(method), pytest.warns(InputWarning, match="persist"):
        assert accumulate(*(array_of(frame_of()[name]) for name in ("true", "pred"))).accuracy() == 1


@pytest.mark.parametrize("scheduler", [{}, {"scheduler": "threads"}], ids=["cluster", "threads"])
def test_a_warning_from_the_workers_comes_once(scheduler):
    hot = da.from_array(np.eye(7, dtype=int)[TRUE], (300, 7))
    with dask.config.set(scheduler), pytest.warns(InputWarning, match="one-hot") as caught:
        assert accumulate(hot, hot).n_samples == 42_000
    assert [warning.filename for warning in caught if warning.category is InputWarning] == [__file__]


def test_one_hot_rows_that_are_cut_into_blocks_are_warned_of():
    hot = da.from_array(np.eye(7, dtype=int)[TRUE], (3000, 2))
    with dask.config.set(scheduler="sync"), pytest.warns(InputWarning, match="one-hot"):
        assert accumulate(hot, hot).n_samples == 42_000


@pytest.mark.filterwarnings("error::streamf1.InputWarning")
def test_an_index_pairs_series_that_are_shuffled_apart_only_if_it_has_no_repeats():
    with shuffling_by("disk"):
        by_id = joined().set_index("id", divisions=[0, 300, 599])
        by_day = joined().assign(day=lambda f: f["id"] % 5).set_index("day", divisions=[0, 2, 4])
        assert accumulate(by_id["true"], by_id["pred"].persist()).accuracy() == 1
        assert accumulate(by_day["true"], by_day["pred"]).accuracy() == 1
        with pytest.warns(InputWarning, match="shuffled apart"):
            accumulate(by_day["true"], by_day["pred"].persist())


def test_an_index_serves_as_ids():
    days = pd.date_range("2024-01-01", periods=60).repeat(100)
    frame = dd.from_pandas(pd.DataFrame({"true": TRUE, "pred": PRED}, days), npartitions=3)
    with dask.config.set(scheduler="sync"):
        acc = accumulate(frame["true"], frame["pred"], groups=frame.index)
    assert acc == GroupedAccumulator(ConfusionAccumulator()).update(TRUE, PRED, groups=days)


EXTRAS = {"sample_weight": TRUE % 3 / 4, "groups": NAMES[PRED], "clusters": np.arange(6000) // 7}


@pytest.mark.parametrize("form", ["arrays", "series"])
@pytest.mark.parametrize("scores", [False, True])
def test_weights_groups_and_clusters_equal_one_pass(form, scores):
    columns = {"true": TRUE > 0, "pred": LOGITS[:, 0] if scores else PRED > 0, **EXTRAS}
    frame = dd.from_pandas(pd.DataFrame(columns), npartitions=5)
    lazy = [
        da.from_array(columns[name], 900 + at) if form == "arrays" else frame[name] for at, name in enumerate(columns)
    ]
    into = GroupedAccumulator(
        ClusteredAccumulator(ThresholdAccumulator(scale="logit") if scores else ConfusionAccumulator())
    )
    acc = accumulate(*lazy[:2], **dict(zip(EXTRAS, lazy[2:], strict=True)), into=into.copy() if scores else None)
    assert acc == into.update(columns["true"], columns["pred"], **EXTRAS)


@pytest.mark.parametrize("prototype", [ConfusionAccumulator(), DiceAccumulator(7), SpanAccumulator(tags=TAGS)])
def test_one_id_serves_a_whole_image_or_sentence(prototype):
    true, pred, ids = TRUE.reshape(60, 100), PRED.reshape(60, 100), np.arange(60) // 2
    into = ClusteredAccumulator(prototype)
    lazy = da.from_array(true, (25, 40)), da.from_array(pred, (60, 10))
    assert accumulate(*lazy, clusters=da.from_array(ids, 7), into=into.copy()) == into.update(true, pred, clusters=ids)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_weight": TRUE}, "sample_weight is a ndarray"),
        ({"sample_weight": da.ones(5999)}, r"sample_weight \(5999,\)"),
        ({"sample_weight": -da.ones(6000)}, r"sample_weight\[0\]"),
        ({"sample_weight": da.ones(6000), "into": DiceAccumulator(7)}, "takes none"),
        ({"groups": frame_of()["true"].map_partitions(lambda part: part[::-1])}, "groups have different indexes"),
        ({"groups": da.ones(6000), "into": ConfusionAccumulator()}, r"GroupedAccumulator\(into\)"),
        ({"into": ClusteredAccumulator(ConfusionAccumulator())}, "Pass clusters="),
        ({"into": SlidingWindow(ConfusionAccumulator(), batches=2)}, "into is a SlidingWindow"),
    ],
)
def test_bad_weights_and_ids(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        accumulate(frame_of()["true"], frame_of()["pred"], **options)
