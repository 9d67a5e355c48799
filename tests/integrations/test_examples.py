"""Each script prints what scikit-learn gives on the same rows. Those that start no processes run in this one."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.metrics import f1_score

import streamf1
from streamf1 import ConfusionAccumulator
from tests.integrations.engines import predictions, require_java

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"

pytestmark = pytest.mark.filterwarnings("ignore:::lightning", "ignore::FutureWarning")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def launch(script, *arguments, status=0):
    command = [sys.executable, EXAMPLES / script, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400, check=False)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def load(script, **options):
    return runpy.run_path(str(EXAMPLES / script), **options)


def macro(true, pred, **options):
    return f"macro F1 {f1_score(true, pred, average='macro', **options):.4f}"


def test_processes_on_made_up_rows(tmp_path):
    true, pred = map(np.load, load("processes.py")["make_up"](tmp_path))
    assert launch("processes.py") == f"Made-up predictions:\n{ConfusionAccumulator().update(true, pred).report()}\n"


@pytest.mark.parametrize("scores", [False, True])
def test_processes_on_files(scores):
    true, logits = predictions(20_000, 5)
    np.save("true.npy", true)
    np.save("pred.npy", logits if scores else logits.argmax(1))
    report = ConfusionAccumulator().update_scores(true, logits).report()
    assert launch("processes.py", "true.npy", "pred.npy") == f"{report}\n"
    assert report.to_dict()["f1"]["macro"] == pytest.approx(f1_score(true, logits.argmax(1), average="macro"))


def test_processes_on_files_of_different_lengths():
    np.save("true.npy", np.zeros(4096, int))
    np.save("pred.npy", np.zeros(4097, int))
    assert "4,096 rows, but pred.npy has 4,097" in launch("processes.py", "true.npy", "pred.npy", status=1)


def test_joblib(capsys):
    script = load("joblib_shards.py", run_name="__main__")
    pred = script["model"].predict(script["images"][1000:])
    assert capsys.readouterr().out == f"{macro(script['digits'][1000:], pred)} on 797 rows\n"


def test_partial_fit(capsys):
    script = load("partial_fit.py")
    images, digits, model, pred = script["images"], script["digits"], clone(script["model"]), []
    for start in range(0, 1700, 100):
        model.partial_fit(images[start : start + 100], digits[start : start + 100], classes=range(10))
        pred += model.predict(images[start + 100 : start + 200]).tolist()
    lately = macro(digits[1300:], pred[1200:]).split()[-1]
    assert capsys.readouterr().out.endswith(f"{macro(digits[100:], pred)} on 1697 rows, lately {lately}\n")


def test_sql(capsys):
    load("sql_group_by.py")
    assert capsys.readouterr().out == f"{macro([0, 0, 1, 1], [0, 1, 0, 1], sample_weight=[88, 2, 7, 3])} on 100 rows\n"


def test_the_sql_recipe_on_duckdb():
    import duckdb

    query = "SELECT i % 3, {}, COUNT(*) FROM range(1000) AS t(i) GROUP BY ALL"
    with duckdb.connect() as database:
        groups, with_null = (database.sql(query.format(pred)).fetchall() for pred in ("i % 4", "nullif(i % 4, 1)"))
    acc = ConfusionAccumulator().add_counts(*zip(*groups, strict=True))
    assert acc.f1(None) == pytest.approx(f1_score(np.arange(1000) % 3, np.arange(1000) % 4, average=None), abs=1e-12)
    with pytest.raises(ValueError, match="missing"):
        acc.add_counts(*zip(*with_null, strict=True))


def test_each_line_of_the_table_of_training_loops():
    """Each line makes a metric that gives 1 to made-up logits which are all right."""
    from streamf1.integrations.lightning import F1Metric, scores
    from streamf1.integrations.torch import Deferred
    from streamf1.integrations.transformers import ComputeF1

    tags, true, hot = ["O", "B-A", "I-A"], torch.tensor([0, 1, 2, 1]), torch.eye(3)[[0, 1, 2, 1]]
    names = {"F1Metric": F1Metric, "scores": scores, "Deferred": Deferred, "ComputeF1": ComputeF1, "K": 3, "tags": tags}
    batches = {
        "one logit a row": (hot[:, 1] - 0.5, hot[:, 1].long()),
        "several labels a row": (hot - 0.5, hot.long()),
        "entities": (hot[None], true[None]),
        "Dice of each image": (hot.T.reshape(1, 3, 2, 2), true.reshape(1, 2, 2)),
    }
    table, results = (EXAMPLES.parent / "training.md").read_text().split("\n\n")[2], []
    for row in table.splitlines()[2:]:
        logits, labels = batches.get(row.split("|")[1].strip(), (hot, true))
        for line in re.findall("`(.*?)`", row):
            metric = eval(line, vars(streamf1) | names | {"id2label": dict(enumerate(tags))})
            if isinstance(metric, ComputeF1):
                results.append(metric((logits, labels))["f1_macro"])
            elif callable(metric):
                score = metric(logits, labels)
                results.append(float(min(score.values()) if isinstance(score, dict) else score))
    assert results == [1] * 13


def test_torch(capsys):
    script = load("torch_digits.py")
    x, y = script["test"].dataset.tensors
    epochs = [line for line in capsys.readouterr().out.splitlines() if line.startswith("epoch")]
    assert len(epochs) == 10
    assert epochs[-1].endswith(macro(y, script["model"](x).argmax(1)))


def test_torch_ranks():
    logits, true = load("torch_ranks.py")["dataset"].tensors
    assert f"{macro(true, logits.argmax(1))} on 101 rows\n" in launch("torch_ranks.py")


def test_lightning(capsys):
    script = load("lightning_digits.py")
    x, y = script["test"].dataset.tensors
    assert capsys.readouterr().out.endswith(macro(y, script["model"].net(x).argmax(1)) + "\n")


def test_transformers(capsys):
    script = load("transformers_tokens.py")
    with torch.no_grad():
        true, pred = script["tags"][150:], script["model"].eval()(script["tokens"][150:]).logits.argmax(-1)
    assert capsys.readouterr().out.endswith(f"{macro(true[true >= 0], pred[true >= 0])} on {(true >= 0).sum()} rows\n")


@pytest.mark.parametrize("script", ["dask_cluster.py", "spark_frame.py"])
def test_clusters(script):
    if "spark" in script:
        require_java()
    row = np.arange(70)  # The made-up rows repeat from here on.
    score = macro(row % 10, np.where(row % 7 == 0, 0, row % 10), sample_weight=(10**7 + 69 - row) // 70)
    assert launch(script).endswith(f"{score} on 10000000 rows\n")
