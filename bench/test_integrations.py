import itertools
import statistics
import time

import dask.array as da
import numpy as np
import pytest
import torch
from distributed import Client, wait
from torcheval.metrics import MulticlassF1Score as TorchEvalF1
from torchmetrics import MetricCollection, classification
from torchmetrics.classification import MulticlassF1Score as TorchMetricsF1

import streamf1
from bench.inputs import labels, macro_of, seconds
from streamf1 import ConfusionAccumulator
from streamf1.integrations import dask as on_dask
from streamf1.integrations import spark as on_spark
from streamf1.integrations.lightning import F1Metric, scores
from tests.integrations.engines import dask_cluster, predictions, spark_session


@pytest.mark.parametrize(("call", "given"), [("update", "labels"), ("update", "logits"), ("forward", "logits")])
def test_metric(race, call, given):
    true, logits = map(torch.from_numpy, predictions(256, 10))
    preds = logits if given == "logits" else logits.argmax(1)
    metrics = {"streamf1": F1Metric(10, average="macro"), "TorchMetrics": TorchMetricsF1(10, average="macro")}

    def step(metric):
        method = getattr(metric, call)

        def work():
            method(preds, true)

        return work

    race(
        f"F1Metric.{call}, 256 rows of {given}, K=10",
        {name: step(metric) for name, metric in metrics.items()},
        {"TorchMetrics": 5 if call == "update" else 3},
        rounds=21,
        answers={name: lambda metric=metric: metric.compute().item() for name, metric in metrics.items()},
    )


@pytest.mark.parametrize("classes", [10, 1000])
def test_update_and_compute(race, classes):
    """A score at each step, after a million rows."""
    true, pred = map(torch.from_numpy, labels(1_000_000, classes, np.int64))
    metrics = {"streamf1": F1Metric(classes, average="macro"), "TorchMetrics": TorchMetricsF1(classes, average="macro")}

    def stepper(metric):
        metric.update(pred, true)
        batches = itertools.cycle(zip(pred[:256_000].split(256), true[:256_000].split(256), strict=True))

        def step():
            metric.update(*next(batches))
            return metric.compute()

        return step

    contenders = {name: stepper(metric) for name, metric in metrics.items()}
    race(f"F1Metric's update and compute, 256 rows, K={classes:,}", contenders, {"TorchMetrics": 3}, rounds=15)


def test_five_scores(race):
    true, logits = map(torch.from_numpy, predictions(256, 10))
    peers = {
        "f1_macro": TorchMetricsF1(10, average="macro"),
        "precision_macro": classification.MulticlassPrecision(10, average="macro"),
        "recall_macro": classification.MulticlassRecall(10, average="macro"),
        "accuracy": classification.MulticlassAccuracy(10, average="micro"),
        "mcc": classification.MulticlassMatthewsCorrCoef(10),
    }
    collections = {"streamf1": scores(ConfusionAccumulator(10), list(peers)), "TorchMetrics": MetricCollection(peers)}
    metrics = collections | {"one F1Metric": F1Metric(10, average="macro")}
    race(
        "scores() with five names, an update of 256 rows of logits, K=10",
        {name: lambda metric=metric: metric.update(logits, true) for name, metric in metrics.items()},
        {"TorchMetrics": 5, "one F1Metric": 1 / 1.3},
        rounds=21,
        answers={name: collection.compute for name, collection in collections.items()},
    )


def test_share_of_a_training_step(figure):
    """Each update is timed inside a real step, where the caches are as cold as the step leaves them."""
    torch.manual_seed(0)
    x, y = torch.randn(256, 784), torch.randint(10, (256,))
    model = torch.nn.Sequential(torch.nn.Linear(784, 256), torch.nn.ReLU(), torch.nn.Linear(256, 10))
    optimizer, acc = torch.optim.Adam(model.parameters()), ConfusionAccumulator(10)
    updates = {
        "ConfusionAccumulator": lambda logits, y: acc.update_scores(y, logits),
        "F1Metric": F1Metric(10, average="macro").update,
        "TorchMetrics": TorchMetricsF1(10, average="macro").update,
        "TorchEval": TorchEvalF1(num_classes=10, average="macro").update,
    }
    steps, spent = [], {name: [] for name in updates}
    for _ in range(300):
        for name, update in updates.items():
            start = time.perf_counter()
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(logits := model(x), y).backward()
            optimizer.step()
            trained = time.perf_counter()
            update(logits.detach(), y)
            spent[name].append(time.perf_counter() - trained)
            steps.append(trained - start)
    assert acc.n_samples == 300 * 256
    step, medians = statistics.median(steps), {name: statistics.median(times) for name, times in spent.items()}
    shares = "; ".join(f"{name} {own / (step + own):.1%} ({own * 1e6:.0f} µs)" for name, own in medians.items())
    figure(f"share of a {step * 1e3:.2f} ms CPU training step (784-256-10 network, 256 rows)", shares)


def _made_up_block(block_id):
    """Labels and the work of predicting them, as a worker would have to load or compute them."""
    return np.stack(labels(5_000_000, 10, np.int8, seed=block_id[1]))


def test_dask(figure):
    both = da.map_blocks(_made_up_block, chunks=((2,), (5_000_000,) * 40), meta=np.empty((0, 0), np.int8))
    results, times = [], {}
    for workers in (1, 2):
        with dask_cluster(workers) as cluster, Client(cluster):
            results.append(on_dask.accumulate(both[0], both[1]))
            times["made on the fly", workers] = seconds(lambda: on_dask.accumulate(both[0], both[1]), 3)
            wait(held := both.persist())
            times["in memory", workers] = seconds(lambda held=held: on_dask.accumulate(held[0], held[1]), 5)
            del held
    assert results[0] == results[1]
    assert results[0].n_samples == 200_000_000
    for where in ("made on the fly", "in memory"):
        one, two = times[where, 1], times[where, 2]
        measured = f"one worker {one:.2f} s; two {two:.2f} s ({one / two:.2f}x)"
        figure(f"Dask, 200M int8 rows in 40 blocks, {where}", measured)


def test_spark(race, tmp_path):
    with spark_session(tmp_path) as spark:
        columns = "pmod(hash(id), 10) AS y", "pmod(hash(IF(id % 5 = 0, -id, id)), 10) AS p"
        spark.range(50_000_000).selectExpr(*columns).write.parquet(str(tmp_path / "rows"))
        frame = spark.read.parquet(str(tmp_path / "rows"))

        def bare():
            matrix = np.zeros((10, 10), np.int64)
            for true, pred, count in frame.groupBy("y", "p").count().collect():
                matrix[true, pred] = count
            return macro_of(matrix, 10)

        contenders = {"streamf1": lambda: on_spark.accumulate(frame, true="y", pred="p").f1("macro"), "groupBy": bare}
        race("Spark, 50M rows of Parquet, K=10", contenders, {"groupBy": 1 / 1.2}, rounds=11)


@pytest.mark.parametrize(("classes", "matrix"), [(10, True), (1000, True), (100_000, False)])
def test_state_size_and_merge_time(figure, classes, matrix):
    """The state of 10^8 rows, a worker's share of 10^12 on 10,000. Mistakes are uniform, which fills most cells."""
    acc = ConfusionAccumulator(classes, matrix=matrix)
    for seed in range(10):
        acc.update(*labels(10_000_000, classes, np.int32, seed=seed))
    state = acc.to_bytes()

    def merge_eight():
        return sum(streamf1.from_bytes(state) for _ in range(8)).to_bytes()

    assert streamf1.from_bytes(merge_eight()).n_samples == 8 * 10**8
    took = seconds(merge_eight, 5)
    work = f"state of 10^8 rows, K={classes:,}{'' if matrix else ', matrix=False'}"
    figure(work, f"{len(state):,} bytes; {took * 1e3:.3g} ms to read eight, merge them and write the sum")
