import json
import pickle
from html.parser import HTMLParser

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score, precision_recall_fscore_support

from streamf1 import ConfusionAccumulator, GroupedAccumulator, MultilabelAccumulator, ThresholdAccumulator


def realtors():
    return ConfusionAccumulator().update(["Realtor"] * 90 + ["People"] * 10, ["Realtor"] * 100)


def test_the_first_lines_say_what_is_wrong():
    lines = str(realtors().report()).splitlines()
    assert lines[:3] == [
        "100 samples, 2 classes",
        "! Accuracy 0.900 is no better than the majority baseline: always predicting Realtor scores 0.900.",
        "! People is never found: 0 of 10.",
    ]
    assert ["People", "0.000", "0.000", "0.000", "10"] in map(str.split, lines)
    assert "People is never found" in realtors().report()._repr_html_()


def test_a_good_model_gets_no_warning():
    assert "!" not in str(ConfusionAccumulator().update([0, 0, 1], [0, 0, 1]).report())


def test_the_dict():
    report = realtors().report(pos_label="Realtor").to_dict()
    assert (report["n_samples"], report["accuracy"]) == (100, 0.9)
    assert report["f1"] == pytest.approx(
        {"micro": 0.9, "macro": 9 / 19, "weighted": 81 / 95, "macro_harmonic": 9 / 19, "binary": 18 / 19}
    )
    assert report["classes"][0] == {"label": "People", "precision": 0, "recall": 0, "f1": 0, "support": 10}
    assert report["confusions"] == [{"true": "People", "predicted": "Realtor", "count": 10}]
    assert "binary" not in realtors().report().to_dict()["f1"]
    assert ConfusionAccumulator().update([0, 1], [1, 1]).report().to_dict()["f1"]["binary"] == 2 / 3


def test_the_baseline_is_what_that_model_would_score():
    true, weights = [0, 1, 1, 2, 2, 2], [1, 3, 3, 1, 1, 1]
    acc = ConfusionAccumulator().update(true, [9, 1, 0, 2, 2, 0], sample_weight=weights)
    baseline = acc.report().to_dict()["majority_baseline"]
    assert baseline["label"] == 1
    assert baseline["accuracy"] == pytest.approx(accuracy_score(true, [1] * 6, sample_weight=weights))
    for average in ("micro", "macro", "weighted"):
        right = f1_score(true, [1] * 6, average=average, sample_weight=weights)
        assert baseline[f"f1_{average}"] == pytest.approx(right)
    matrix = np.array([[1, 1, 0], [0, 1, 0], [0, 0, 0]])
    baseline = MultilabelAccumulator().update(matrix, matrix).report().to_dict()["majority_baseline"]
    assert baseline["f1_macro"] == pytest.approx(f1_score(matrix, [[0, 1, 0]] * 3, average="macro", zero_division=0))


@pytest.mark.parametrize(
    "make",
    [
        ConfusionAccumulator,
        lambda: ConfusionAccumulator(3, ignore_index=0).update([1], [0]),
        lambda: ConfusionAccumulator(matrix=False).update([1], [1], sample_weight=[0.5]),
        MultilabelAccumulator,
        lambda: MultilabelAccumulator().update_sets([[]], [[]]),
        lambda: MultilabelAccumulator(2).update([[0, 0]], [[0, 1]]),
        lambda: GroupedAccumulator(ConfusionAccumulator()),
        lambda: GroupedAccumulator(MultilabelAccumulator()).update_sets([[1]] * 30, [[]] * 30, groups=range(30)),
    ],
)
def test_any_report_is_strict_json_text_and_html(make):
    report = make().report()
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False)) == report.to_dict()
    assert "sample" in str(report)
    assert "nan" not in str(report) + report._repr_html_()


def test_many_classes_show_the_worst_and_say_how_many_are_left_out():
    true = np.arange(1000)
    report = ConfusionAccumulator(1005).update(true, np.where(true == 777, 0, true)).report()
    lines = str(report).splitlines()
    assert len(lines) < 50
    assert lines[lines.index("The 20 classes with the worst F1") + 2].split()[0] == "777"
    assert "980 more are left out" in str(report)
    assert "never seen, and so in no average: 5 classes" in str(report)
    assert len(report.to_dict()["classes"]) == 1000


def test_labels_stay_text():
    labels = ["<script>alert(1)</script>", "$x$", "\x1b[2J", "a\nb", "\u202eab"]
    report = ConfusionAccumulator().update(labels, labels[::-1]).report()
    assert all(shown in str(report) for shown in ("\\x1b[2J", "a\\nb", "\\u202eab"))
    assert "\x1b" not in str(report)
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(report._repr_html_())
    assert "script" not in tags
    assert labels[0] in texts
    assert "$x$" in "".join(texts)
    assert sorted(row["label"] for row in report.to_dict()["classes"]) == sorted(labels)


def test_wide_characters_keep_the_columns_straight():
    lines = str(ConfusionAccumulator().update(["猫猫猫猫", "abcdefgh"], ["猫猫猫猫", "abcdefgh"]).report()).splitlines()
    latin, wide = (line for line in lines if line.startswith(("  猫", "  abc")))
    assert wide.replace("猫猫猫猫", "abcdefgh") == latin


def test_display_names_show_everywhere_and_change_no_label():
    report = ConfusionAccumulator().update([0, 0, 1], [0, 0, 0]).report(names={0: "cat", "1": "dog"})
    assert "dog is never found" in str(report)
    assert ["dog", "cat", "1"] in map(str.split, str(report).splitlines())
    assert [(row["label"], row["name"]) for row in report.to_dict()["classes"]] == [(0, "cat"), (1, "dog")]
    assert "cat" in str(ThresholdAccumulator(2, scale="logit").update([[0, 1]], [[0, 1]]).report(names={0: "cat"}))


def test_weights_are_declared_and_amounts_are_readable():
    report = ConfusionAccumulator().update([0, 1], [0, 1], sample_weight=[12_345_678.9, 0.25]).report()
    assert str(report).startswith("2 samples, 2 classes, weighted")
    assert {"12,345,679", "0.25"} < set(str(report).split())


def countries():
    true, pred = [1, 1, 0, 0, 0, 1, 0, 0], [1, 0, 0, 0, 0, 1, 1, 0]
    return GroupedAccumulator(ConfusionAccumulator()).update(true, pred, groups=[*"aabbbccd"[:5], "c", "d", "d"])


def test_groups_come_worst_first_and_undefined_ones_are_not_ranked():
    report = countries().report(level=0.9)
    table = report.sections()[-1]
    assert table.header == ("group", "rows", "positives", "precision", "recall", "F1", "90% interval")
    assert [row[0] for row in table.rows] == ["d", "a", "c", "b"]
    assert table.rows[-1] == ("b", "3", "0", "-", "-", "-", "-")
    assert table.rows[1][-1] == "{:.3f} to {:.3f}".format(*countries()["a"].f1_interval("binary", level=0.9)[1:])
    result = report.to_dict()
    assert (result["segments"][-1]["f1"], result["groups"]["b"]["f1"]["binary"]) == (None, 0)
    assert pickle.loads(pickle.dumps(report)).to_dict() == result


@pytest.mark.parametrize("labels", [None, [1, 3, 9]])
@pytest.mark.parametrize("multilabel", [False, True])
def test_all_groups_are_scored_as_scikit_learn_scores_each(labels, multilabel):
    rng = np.random.default_rng(0)
    (true, pred), groups, weights = rng.integers(0, 10, (2, 300)), rng.integers(0, 25, 300), rng.random(300)
    true, pred = (np.eye(10, dtype=int)[side] for side in (true, pred)) if multilabel else (true, pred)
    acc = GroupedAccumulator(MultilabelAccumulator() if multilabel else ConfusionAccumulator())
    for row in acc.update(true, pred, groups=groups, sample_weight=weights).report(labels=labels).to_dict()["segments"]:
        own = groups == row["group"]
        options = {"labels": labels, "average": "macro", "sample_weight": weights[own], "zero_division": 0}
        right = precision_recall_fscore_support(true[own], pred[own], **options)[:3]
        assert [row[name] or 0 for name in ("precision", "recall", "f1")] == pytest.approx(right)


def test_times_are_in_order():
    days = [f"2024-01-{day:02}" for day in range(1, 32)]
    acc = GroupedAccumulator(ConfusionAccumulator()).update([1] * 31, np.arange(31) % 2, groups=days[::-1])
    assert [row[0] for row in acc.report().sections()[-1].rows] == days


def test_a_notebook_shows_an_accumulators_report():
    assert realtors()._repr_html_() == realtors().report()._repr_html_()
