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

from streamf1 import ConfusionAccumulator, MultilabelAccumulator, PairedAccumulator, ThresholdAccumulator
from streamf1.integrations.dask import accumulate
from tests.integrations.engines import dask_cluster, predictions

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
