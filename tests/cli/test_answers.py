"""Thresholds, gates, intervals, saved states of every kind, and reports in files."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import streamf1
from tests.core.kinds import KINDS

RISK = "thresholds payments.csv --score risk --scale probability"


def test_thresholds(ask):
    answer, rows = ask(f"{RISK} --precision 0.97"), pd.read_csv("payments.csv")
    assert answer["roc_auc"]["estimate"] == pytest.approx(metrics.roc_auc_score(rows.label, rows.risk))
    area = answer["average_precision"]
    assert area["low"] - 1e-12 <= metrics.average_precision_score(rows.label, rows.risk) <= area["high"]
    precision, recall, _ = metrics.precision_recall_curve(rows.label, rows.risk)
    assert answer["best"]["f1"] == pytest.approx((2 * precision * recall / (precision + recall)).max())
    assert answer["chosen"]["recall"] == pytest.approx(recall[precision >= 0.97].max())
    scored = ask(f"score payments.csv --score risk --threshold {answer['chosen']['threshold']}")
    assert scored["f1"]["binary"] == pytest.approx(answer["chosen"]["f1"])
    assert "chosen" not in ask(RISK)


def test_costs_are_of_a_false_alarm_and_then_of_a_miss(ask):
    assert ask(f"{RISK} --costs 1,100")["chosen"]["recall"] == ask(f"{RISK} --costs 100,1")["chosen"]["precision"] == 1


@pytest.mark.parametrize("flags", ["", "--interval"])
def test_saved_thresholds_answer_other_goals(flags, ask):
    wanted = ask(f"{RISK} --group-by country --recall 0.8 --save a.f1 {flags}")
    assert ask(f"report a.f1 --recall 0.8 {flags}") == wanted
    assert wanted["groups"]["IS"]["roc_auc"]["estimate"] is None
    assert ("intervals" in wanted) == bool(flags)


def test_only_small_groups_are_warned_of(run, ask):
    stderr = run(*RISK.split(), "--group-by", "country", "--interval", "--output", "a.md").stderr
    assert [line[:29] for line in stderr.splitlines()[1:]] == ["Warning: In one group or more"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("report scores.f1 --interval", "Save them again with --interval"),
        ("score labels.f1", "streamf1 report"),
        ("report scores.f1 --pos-label 1", "Leave --pos-label out"),
        ("report scores.f1 --labels 0,1", "--labels"),
        ("report labels.f1 --precision 0.9", "--precision chooses a threshold"),
        ("report labels.f1 --interval --pos-label nothing", "--pos-label is 'nothing'"),
    ],
)
def test_flags_that_a_state_cannot_take(line, message, run, ask):
    ask(f"{RISK} --save scores.f1")
    ask("score adverts.csv --save labels.f1")
    assert message in run(*line.split(), status=2).stderr


def test_gates_take_any_score(run, ask):
    ask(f"{RISK} --fail-under roc_auc=0.9 --fail-under best_threshold=-3")
    ask(f"{RISK} --fail-under average_precision=0.99", status=1)
    ask("score adverts.csv --fail-under f1/Realtor=0.94 --fail-under Recall_Macro=0.5 --fail-under f1/People=0")
    gates = ["--fail-under", "recall_binary=0.1", "--fail-under", "kappa=0.1"]
    stderr = run("score", "adverts.csv", "--pos-label", "People", *gates, status=1).stderr
    assert stderr.endswith("recall_binary is 0.0, which is under 0.1.\nFailed: kappa is 0.0, which is under 0.1.\n")


def test_gates_follow_labels(ask):
    ask("score tickets.csv --pred llm --skip-missing --fail-under macro=0.9", status=1)
    ask("score tickets.csv --pred llm --labels-from-truth --fail-under macro=0.9")


@pytest.mark.parametrize(
    ("rows", "flags"),
    [
        ("label,pred\n0,0\n", "--pos-label 1 --fail-under binary=0"),
        ("label,pred\n0,0\n", "--fail-under f1_binary=0 --group-by label"),
        ("label,pred\n1,0\n", "--fail-under precision_binary=0"),
        ("label,pred\n0,1\n", "--fail-under recall_binary=0"),
        ("label,pred\na,a\n", "--fail-under f1/b=0"),
        ("label,p\n0,0.1\n", "--score p --scale probability --fail-under roc_auc=0"),
    ],
)
def test_an_undefined_score_passes_no_gate(rows, flags, run):
    assert "is undefined (" in run("score", "-", *flags.split(), stdin=rows, status=1).stderr.splitlines()[-1]


def test_intervals(ask):
    plain = ask("score tickets.csv --pred old --interval")["intervals"]["f1_macro"]
    assert plain == list(streamf1.score_files("tickets.csv", pred="old").interval("f1_macro")[1:])
    for flags in ("--weight id", "--split |", "--cluster-by id"):
        answer = ask(f"score tickets.csv --pred old --interval {flags}")
        low, high = answer["intervals"]["f1_macro"]
        assert 0.6 < low < answer["f1"]["macro"] < high < 0.9


def test_names_and_labels_act_on_the_report_and_not_on_the_state(run, ask):
    Path("a.csv").write_text("label,pred\n0,0\n1,1\n1,\n")
    Path("names.txt").write_text("cat\ndog\n")
    flags = "--labels 0,1 --names names.txt"
    answer = ask(f"score a.csv {flags} --save a.f1")
    assert ([own["name"] for own in answer["classes"]], answer["n_invalid"]) == (["cat", "dog"], 1)
    assert ask(f"report a.f1 {flags}") == answer
    assert len(ask("report a.f1")["classes"]) == 3


@pytest.mark.parametrize("name", KINDS)
def test_report_and_merge_take_every_kind(name, run, ask):
    first, second = KINDS[name].filled(seed=1), KINDS[name].filled(seed=2)
    first.save("a.f1")
    second.save("b.f1")
    assert run("report", "a.f1").stdout == f"{first.report()}\n"
    run("merge", "a.f1", "b.f1", "--output", "sum.f1")
    if isinstance(first, streamf1.SlidingWindow):
        first, second = first.total(), second.total()
    assert streamf1.load("sum.f1") == first + second
    assert ask("report a.f1 b.f1") == json.loads(json.dumps((first + second).report().to_dict()))


def test_a_gate_on_a_saved_pair(ask):
    true = np.arange(40) % 2
    streamf1.PairedAccumulator().update(true, true, 1 - true).save("a.f1")
    ask("report a.f1 --fail-under a/f1_macro=1")
    ask("report a.f1 --fail-under difference/f1_macro=0", status=1)


@pytest.mark.parametrize("suffix", ["html", "md", "json"])
@pytest.mark.parametrize("command", ["score a.csv --pred <b>x", "compare a.csv --pred y --pred <b>x"])
def test_a_written_report_opens_with_failures_and_warnings(command, suffix, run, monkeypatch):
    monkeypatch.setattr("streamf1._report.figures.as_svgs", lambda *_: ())  # They are slow, and tested apart.
    Path("a.csv").write_text("label,y,<b>x\n<b>,<b>,<b>\nc,c,<b>\n,c,c\n")
    for _ in range(2):  # An earlier report is replaced.
        result = run(*command.split(), "--skip-missing", "--fail-under", "macro=1", "-o", f"a.{suffix}", status=1)
    text = Path(f"a.{suffix}").read_text()
    assert "2 samples" in result.stdout
    assert text.index("which is under 1.0") < text.index("Skipped 1 of 3") < text.rindex("0.333")
    assert suffix == "json" or "<b>" not in text


def test_a_json_file_is_what_json_prints(ask):
    assert ask(f"{RISK} --output a.json") == json.loads(Path("a.json").read_text())


@pytest.mark.parametrize(
    ("name", "text"),
    [("mine.json", '[{"label": 1, "pred": 1}]'), ("mine.md", "### Notes\n"), ("mine.html", "<!doctype html>\n<p>")],
)
def test_output_replaces_no_other_file(name, text, run):
    Path(name).write_text(text)
    assert "would replace this file" in run("score", "--output", name, "adverts.csv", status=2).stderr
    assert Path(name).read_text() == text


def test_a_bad_question_still_saves_the_counts(run):
    run("score", "adverts.csv", "--save", "a.f1", "--pos-label", "nothing", status=2)
    assert streamf1.load("a.f1").n_samples == 100


def test_gates_on_entities_cases_and_sets(run):
    streamf1.SpanAccumulator().update([["O"]], [["O"]]).save("spans.f1")
    assert "undefined" in run("report", "spans.f1", "--fail-under", "micro=0", status=1).stderr
    streamf1.DiceAccumulator(2).update([[1, 0]], [[0, 1]]).save("dice.f1")
    run("report", "dice.f1", "--fail-under", "macro=0", "--fail-under", "f1_pooled=0", "--labels", "1")
    streamf1.SetAccumulator().update([["a"]], [["b"]]).save("sets.f1")
    assert "is 0.0" in run("report", "sets.f1", "--fail-under", "samples=0.1", status=1).stderr


@pytest.mark.parametrize("labels", ["--labels 0,1", "--labels-from-truth"])
@pytest.mark.parametrize("invalid", ["no idea", "", "7"])
def test_an_invalid_answer_leaves_1_the_positive_label(labels, invalid, ask):
    Path("a.csv").write_text(f"label,pred\n0,0\n1,1\n1,{invalid}\n")
    assert ask(f"score a.csv {labels} --fail-under binary=0.6")["f1"]["binary"] == pytest.approx(2 / 3)
