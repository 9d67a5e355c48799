import math
from pathlib import Path

import pandas as pd
import pytest
from sklearn import metrics

import streamf1
from streamf1._intervals.differences import holm

MODELS, CLASSES = ["old", "new", "llm"], ["bill", "bug", "login"]
ALL = "compare tickets.csv --pred old --pred new --pred llm --labels-from-truth"


@pytest.fixture
def tickets(ask):
    return pd.read_csv("tickets.csv").fillna("(missing)")


def numbers(board):
    return [value for model in board["models"] for key, value in model.items() if key not in ("name", "verdict")]


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.6, math.nan, 0.7, 0.01]) == pytest.approx([1, math.nan, 1, 0.03], nan_ok=True)


def test_columns_and_only_p_values_are_corrected(ask, tickets):
    board = ask(ALL)
    scores = [metrics.f1_score(tickets.label, tickets[name], labels=CLASSES, average="macro") for name in MODELS]
    assert (board["metric"], [model["name"] for model in board["models"]]) == ("f1_macro", MODELS)
    assert [model["score"] for model in board["models"]] == pytest.approx(scores)
    assert [model["n_invalid"] for model in board["models"]] == [0, 0, 6]
    assert "difference" not in board["models"][0]
    for model, factor in zip(board["models"][1:], (1, 2), strict=True):
        pair = streamf1.PairedAccumulator().update(tickets.label, tickets.old, tickets[model["name"]])
        *wanted, p_value = pair.compare("macro", labels=CLASSES)
        assert [model[key] for key in ("difference", "low", "high")] == pytest.approx(wanted)
        assert model["p_value"] == pytest.approx(factor * p_value)


def test_the_text_is_ranked_and_says_what_is_real(run, ask):
    text = run(*ALL.split()).stdout
    assert text.index("\n  llm ") < text.index("\n  old ") < text.index("\n  new ")
    assert "llm is better than old, and the difference is real." in text
    assert "new is not clearly different from old" in text


def test_a_tiny_real_difference_has_enough_digits(run):
    Path("a.csv").write_text("label,a,b,n\n0,0,0,5000000\n1,1,1,4999000\n1,0,1,1000\n")
    line = "compare a.csv --pred a --pred b --count n --metric accuracy"
    assert "+0.000100 " in run(*line.split()).stdout


def test_refusals_are_warned_of_without_labels(run, ask):
    text = run(*ALL.split()[:-1], "--skip-missing").stdout
    assert "! llm: 5 classes" in text
    assert "--labels-from-truth" in text


def test_files_joined_by_id_or_paired_by_position(run, ask, tickets):
    tickets[["id", "label"]].to_csv("gold.csv", index=False)
    for seed, name in enumerate(MODELS):
        own = tickets[["id", "label", name]].rename(columns={name: "pred"})
        own.to_csv(f"{name}.csv", index=False)
        own.sample(frac=1, random_state=seed).to_json(f"{name}.jsonl", orient="records", lines=True)
    wanted = pytest.approx(numbers(ask(ALL)))
    assert numbers(ask("compare old.csv new.csv llm.csv --labels bill,bug,login")) == wanted
    assert (
        numbers(ask("compare old.jsonl new.jsonl llm.jsonl --true-file gold.csv --id id --labels-from-truth")) == wanted
    )
    assert "--id" in run("compare", "old.csv", "new.jsonl", status=2).stderr


@pytest.mark.parametrize("flags", ["", "--group-by label"])
def test_states_give_what_their_files_give(flags, ask):
    for name in MODELS:
        ask(f"score tickets.csv --pred {name} --labels-from-truth --cluster-by id --save {name}.f1 {flags}")
    wanted = numbers(ask(f"{ALL} --cluster-by id {flags}"))
    assert numbers(ask("compare old.f1 new.f1 llm.f1 --labels-from-truth")) == pytest.approx(wanted)


def test_states_of_integers_beside_states_with_refusals(ask):
    Path("a.csv").write_text(
        "id,label,a,b\n" + "".join(f"{i},{i % 2},{i % 2},{i % 2 if i else ''}\n" for i in range(60))
    )
    for name in "ab":
        ask(f"score a.csv --pred {name} --labels 0,1 --cluster-by id --save {name}.f1")
    board = ask("compare a.f1 b.f1 --labels 0,1 --metric recall_macro")
    assert [model["score"] for model in board["models"]] == pytest.approx([1, 59 / 60])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("plain.f1", "--cluster-by"),
        ("truth.f1", "same true labels"),
        ("ids.f1", "same rows"),
        ("tickets.csv", "tickets.csv"),
        ("old.f1 --true label", "--true does not apply"),
        ("", "two models"),
    ],
)
def test_states_that_do_not_pair(other, message, run, ask):
    ask("score tickets.csv --pred old --cluster-by id --save old.f1")
    ask("score tickets.csv --pred new --save plain.f1")
    ask("score tickets.csv --pred new --true old --cluster-by id --save truth.f1")
    ask("score tickets.csv --pred new --cluster-by label --save ids.f1")
    assert message in run("compare", "old.f1", *other.split(), status=2).stderr


@pytest.mark.parametrize(
    ("metric", "oracle"),
    [
        ("mcc", metrics.matthews_corrcoef),
        ("micro", metrics.accuracy_score),
        ("f1/bug", lambda true, pred: metrics.f1_score(true == "bug", pred == "bug")),
        ("recall_binary --pos-label bug", lambda true, pred: metrics.recall_score(true == "bug", pred == "bug")),
    ],
)
def test_any_metric(metric, oracle, ask, tickets):
    old, new = ask(f"compare tickets.csv --pred old --pred new --metric {metric}")["models"]
    assert (old["score"], new["score"]) == pytest.approx([oracle(tickets.label, tickets[name]) for name in MODELS[:2]])
    assert new["low"] < new["difference"] == pytest.approx(new["score"] - old["score"])


def test_multilabel(ask):
    Path("a.csv").write_text("label,a,b\n" + "x|y,x|y,x\ny,y,y\n" * 50)
    a, b = ask("compare a.csv --split | --pred a --pred b --metric samples --fail-if-worse", status=1)["models"]
    assert (a["score"], b["score"], b["verdict"]) == (1, pytest.approx(5 / 6), "worse")


def test_scores_at_every_threshold(ask):
    payments = pd.read_csv("payments.csv")
    payments.assign(risk=1 - payments.risk).to_csv("backwards.csv")
    board = ask("compare payments.csv backwards.csv --score risk --scale probability")
    assert (board["metric"], board["models"][1]["verdict"]) == ("average_precision", "worse")


def test_columns_of_scores(run, ask):
    payments = pd.read_csv("payments.csv")
    payments.assign(backwards=1 - payments.risk).to_csv("a.csv")
    line, area = "compare a.csv --score risk --score backwards", metrics.roc_auc_score(payments.label, payments.risk)
    board = ask(f"{line} --scale probability --metric roc_auc")
    assert [model["score"] for model in board["models"]] == pytest.approx([area, 1 - area], abs=1e-3)
    board = ask(f"{line} --threshold 0.5 --metric binary")
    assert board["models"][0]["score"] == pytest.approx(metrics.f1_score(payments.label, payments.risk >= 0.5))
    assert "need --threshold" in run(*line.split(), status=2).stderr


def test_groups(run, ask):
    Path("a.csv").write_text("g,label,a,b\n" + "calm,0,0,0\nfine,1,0,1\nlost,1,1,0\n" * 9)
    line = "compare a.csv --pred a --pred b --group-by g --metric binary"
    changes = {name: group["models"][1]["difference"] for name, group in ask(line)["groups"].items()}
    assert changes == {"calm": None, "fine": 1, "lost": -1}
    text = run(*line.split()).stdout
    assert text.index("lost") < text.index("fine") < text.index("calm")


def test_fail_if_worse(run, ask):
    ask(f"{ALL} --fail-if-worse")
    line = "compare tickets.csv --pred llm --pred new --labels-from-truth"
    high = ask(line)["models"][1]["high"]
    assert "Failed: new is worse than llm" in run(*line.split(), "--fail-if-worse", status=1).stderr
    ask(f"{line} --fail-if-worse --margin {-high - 1e-6}", status=1)
    ask(f"{line} --fail-if-worse --margin {-high}")


def test_fail_under_spares_the_baseline(run, ask):
    stderr = run(*ALL.split(), "--fail-under", "macro=0.9", status=1).stderr
    assert [line[:21] for line in stderr.splitlines()[1:]] == ["Failed: new: macro is"]


@pytest.mark.parametrize("metric", ["binary", "precision_binary", "f1/7"])
def test_an_undefined_comparison_fails_the_gate(metric, run, ask):
    Path("a.csv").write_text("label,a,b\n" + "0,0,0\n" * 30)
    line = f"compare a.csv --pred a --pred b --pos-label 1 --metric {metric}"
    assert [ask(line)["models"][1][key] for key in ("score", "high", "p_value")] == [None] * 3
    assert "undefined" in run(*line.split(), "--fail-if-worse", status=1).stderr


def test_few_clusters_are_one_warning(run, ask):
    stderr = run(*ALL.split(), "--cluster-by", "label").stderr
    assert [line[:14] for line in stderr.splitlines()[1:]] == ["Warning: There"]


@pytest.mark.parametrize("prototype", [streamf1.DiceAccumulator(3), streamf1.SetAccumulator()])
def test_states_saved_in_python(prototype, ask):
    for name, pred in {"a": [1, 2], "b": [1, 0]}.items():
        clustered = streamf1.ClusteredAccumulator(prototype)
        clustered.update([[1, 2]] * 99, [pred] * 99, clusters=range(99)).save(f"{name}.f1")
    a, b = ask("compare a.f1 b.f1 --fail-if-worse", status=1)["models"]
    assert (a["score"], b["score"]) == (1, 0.5)
