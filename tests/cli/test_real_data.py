"""Public prediction files give scikit-learn's scores through the command."""

import json

import pytest

MLNET = "mlnet_breast_cancer.tsv"
COMMANDS = [
    ("imagenet", "--true-file imagenet_true.npy --pred-file imagenet_pred.npy"),
    ("cifar10", "--true-file cifar10_true.npy --pred-file cifar10_probs.npy"),
    ("audioset_multilabel", "audioset_multilabel.jsonl"),
    ("hpc_cv", "hpc_cv.csv --group-by Resample"),
    ("two_class_example", "two_class_example.csv --pos-label Class1"),
    ("two_class_example", "two_class_example.csv --pos-label Class1 --score Class1 --threshold 0.5"),
    ("bbbp_float_labels", "bbbp_float_labels.csv --pos-label 1.0"),
    ("bbbp_float_labels", "bbbp_float_labels.csv --score y_prob --threshold 0.5"),
    ("mlnet_breast_cancer", f"{MLNET} --score Probability --threshold 0.5 --skip-missing"),
    ("mlnet_breast_cancer", f"{MLNET} --score Score --threshold 0 --skip-missing"),
    ("news_topics", "news_topics.jsonl --group-by arm"),
]


def check(report, wanted):
    assert (report["n_samples"], len(report["classes"])) == (wanted["n_samples"], wanted["n_classes"])
    scores = report | report["f1"]
    for name in wanted.keys() & {"micro", "macro", "weighted", "binary", "samples", "accuracy"}:
        assert scores[name] == pytest.approx(wanted[name], abs=1e-12), name
    groups = {group: part["f1"]["macro"] for group, part in report.get("groups", {}).items()}
    assert groups == pytest.approx(wanted.get("macro_by_group", {}), abs=1e-12)


@pytest.mark.parametrize(("name", "arguments"), COMMANDS)
def test_expected_scores(name, arguments, run, data, expected, monkeypatch):
    monkeypatch.chdir(data.resolve())
    check(json.loads(run("score", *arguments.split(), "--json").stdout), expected[name])


def test_rows_without_a_score(run, data, expected):
    wanted = expected["mlnet_breast_cancer"]
    scored = ["score", data / MLNET, "--score", "Probability", "--threshold", "0.5"]
    assert f"{MLNET}, line 25" in run(*scored, status=2).stderr
    assert f"Skipped {wanted['n_skipped']} of {wanted['n_rows']}" in run(*scored, "--skip-missing").stderr
    report = json.loads(run("score", data / MLNET, "--pred", "Assigned", "--json").stdout)
    check(report, wanted["all_rows_using_assigned"])


def test_thresholds(ask, data, expected, monkeypatch):
    monkeypatch.chdir(data.resolve())
    answer = ask("thresholds two_class_example.csv --score Class1 --scale probability --pos-label Class1")
    assert answer["best"]["f1"] == pytest.approx(expected["two_class_example"]["best_threshold"]["f1"])
    for name, exact in {"roc_auc": 0.93931386, "average_precision": 0.94655702}.items():
        assert answer[name]["low"] <= exact <= answer[name]["high"] < answer[name]["low"] + 0.01


def test_two_entity_taggers(ask, data, monkeypatch):
    monkeypatch.chdir(data.resolve())
    board = ask("compare wnut17_tags.conll --spans --true 1 --pred 2 --pred 3 --fail-if-worse")
    assert [round(model["score"], 4) for model in board["models"]] == [0.4186, 0.4078]  # As published.
    assert (board["metric"], board["models"][1]["verdict"]) == ("f1_micro", "no clear difference")
