"""Real predictions, in one batch, in uneven batches, and in shards from other processes."""

import csv
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse

from streamf1 import ConfusionAccumulator, GroupedAccumulator, MultilabelAccumulator, ThresholdAccumulator


def close(value):
    return pytest.approx(value, abs=1e-12, rel=0)


def table(path):
    with path.open() as file:
        rows = list(csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file))
    return {name: [row[name] for row in rows] for name in rows[0]}


def count(true, pred, acc=None):
    acc = ConfusionAccumulator() if acc is None else acc
    return acc.update_scores(true, pred) if np.ndim(pred) == 2 else acc.update(true, pred)


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.mark.slow
@pytest.mark.parametrize("name", ["imagenet", "cifar10", "hpc_cv", "two_class_example"])
def test_single_label_scores(name, data, expected, pool):
    known = expected[name]
    if len(known["files"]) == 2:
        true, pred = (np.load(data / file) for file in known["files"])
    else:
        true, pred = map(table(data / known["files"][0]).get, (known["true"], known["pred"]))
    rng = np.random.default_rng(0)
    parts = [slice(*ends) for ends in pairwise([0, *sorted(rng.integers(0, len(true), 30)), len(true)])]
    streamed = ConfusionAccumulator()
    for part in parts:
        count(true[part], pred[part], streamed)
    rng.shuffle(parts)
    merged = sum(pool.map(count, [true[part] for part in parts], [pred[part] for part in parts]))

    assert count(true, pred) == streamed == merged
    assert (merged.n_samples, len(merged.labels)) == (known["n_samples"], known["n_classes"])
    for average in {"micro", "macro", "weighted", "binary"} & known.keys():
        assert merged.f1(average, pos_label=known.get("pos_label")) == close(known[average])
    assert (merged.accuracy(), merged.mcc(), merged.kappa()) == close((known["accuracy"], known["mcc"], known["kappa"]))


def test_multilabel_scores_from_every_form(data, expected):
    known, columns = expected["audioset_multilabel"], table(data / "audioset_multilabel.jsonl")
    dense = np.zeros((2, known["n_samples"], known["n_classes"]), np.uint8)
    for matrix, rows in zip(dense, columns.values(), strict=True):
        for row, labels in zip(matrix, rows, strict=True):
            row[labels] = 1
    for acc in (
        MultilabelAccumulator().update_sets(*columns.values()),
        MultilabelAccumulator().update(*dense),
        MultilabelAccumulator().update(*map(sparse.csr_array, dense)),
        MultilabelAccumulator().update_scores(dense[0], dense[1].astype(np.float32), threshold=0.5),
    ):
        for average in ("micro", "macro", "weighted", "samples"):
            assert acc.f1(average) == close(known[average])


@pytest.mark.parametrize("name", ["hpc_cv", "news_topics"])
def test_scores_by_group(name, data, expected):
    known = expected[name]
    columns = table(data / known["files"][0])
    acc = GroupedAccumulator(ConfusionAccumulator())
    acc.update(columns[known["true"]], columns[known["pred"]], groups=columns[known["group"]])
    assert acc.f1("macro") == close(known["macro_by_group"])
    assert acc.total().f1("macro") == close(known["macro"])


def test_the_best_threshold(data):
    columns = table(data / "two_class_example.csv")
    true, scores = np.array(columns["truth"]) == "Class1", np.array(columns["Class1"], float)
    threshold, score, bound = ThresholdAccumulator(scale="probability").update(true, scores).best_threshold()
    assert score <= 448 / 517 <= bound < score + 0.005
    assert score == ConfusionAccumulator().update_scores(true, scores, threshold=threshold).f1("binary")
