"""evaluate and compare: whatever a command answers, Python does."""

import io
import json
import logging
import os
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.core import ParameterSource
from click.testing import CliRunner
from matplotlib.figure import Figure
from sklearn import metrics

import streamf1
from streamf1 import compare, evaluate, plot
from streamf1._cli.commands import cli
from tests.test_docs import ROOT, blocks, pages_with

# A stand-in for the command, which notes its arguments as the shell has expanded them, and any standard input.
RECORDER = r"""streamf1() { printf '%s\0' "$@" $'\1' >> .calls; [[ " $* " != *" - "* ]] || cat > .stdin; }; """
NOT_KEYWORDS = "as_json", "output", "plot", "save", "gates", "each_group", "fail_if_worse", "margin"


def in_python(name, arguments):
    """The answer to a command, and the sentences of its gates, from the keywords that are named like its flags."""
    context = cli.commands[name].make_context(name, list(arguments))
    flags = context.params
    sources = flags.pop("states" if name == "report" else "paths")
    typed = [key for key in flags if context.get_parameter_source(key) is ParameterSource.COMMANDLINE]
    keywords = {key: flags[key] for key in typed if key not in NOT_KEYWORDS}
    gates = {"under": dict(flags["gates"]), "each_group": flags["each_group"]}
    if name != "compare":
        return (report := evaluate(sources, **keywords)), report.failures(**gates)
    board = compare(*sources, **keywords)
    return board, board.failures((flags["margin"] or 0) if flags["fail_if_worse"] else None, **gates)


@pytest.mark.slow
@pages_with("console")
def test_every_command_in_the_manual_is_a_call(page, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "docs/examples", tmp_path / "examples"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    sessions, calls, stdin = [code for kind, code in blocks(page) if kind == "console"], Path(".calls"), Path(".stdin")
    checked = 0
    for step in re.findall(r"^\$ (.*)", "".join(sessions), re.MULTILINE):
        calls.write_text("")
        stdin.write_text("")
        subprocess.run(["bash", "-c", RECORDER + step], capture_output=True, stdin=subprocess.DEVNULL)
        for call in calls.read_text().split("\1\0")[:-1]:
            name, *arguments = call.split("\0")[:-1]
            is_answer = name in ("score", "thresholds", "compare", "report") and "--help" not in arguments
            result = CliRunner().invoke(cli, [name, *arguments, *["--json"] * is_answer], stdin.read_bytes())
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.read_bytes())))
            if is_answer and result.exit_code == 2:
                with pytest.raises((ValueError, OSError)):
                    in_python(name, arguments)
            elif is_answer:
                answer, failures = in_python(name, arguments)
                assert answer.to_dict() == json.loads(result.stdout), step
                assert failures == re.findall("^Failed: (.*)", result.stderr, re.MULTILINE)
            checked += 1
    assert checked >= sum(len(re.findall(r"^\$ streamf1 ", code, re.MULTILINE)) for code in sessions)


@pytest.fixture
def tickets(ask):
    return pd.read_csv("tickets.csv")


@pytest.fixture
def payments(ask):
    return pd.read_csv("payments.csv")


def test_frames_queries_and_urls_answer_as_files_do(ask, tickets):
    url, query = Path("tickets.csv").resolve().as_uri(), {"sql": "FROM 'tickets.csv'"}
    report, board = ask("score tickets.csv --pred new --interval"), ask("compare tickets.csv --pred old --pred new")
    for source in (tickets, pl.from_pandas(tickets).lazy(), url, Path("tickets.csv"), [tickets[:70], tickets[70:]]):
        assert evaluate(source, pred="new", interval=True).to_dict() == report
        assert compare(source, pred=["old", "new"]).to_dict() == board
    assert evaluate(**query, pred="new", interval=True).to_dict() == report
    assert compare(**query, pred=["old", "new"]).to_dict() == board


def test_a_frame_for_each_model(tickets):
    frames = [tickets[["label", name]].rename(columns={name: "pred"}) for name in ("old", "new")]
    table, wanted = compare(*frames).to_pandas(), compare(tickets, pred=["old", "new"]).to_pandas()
    assert list(table.index) == ["model 1", "model 2"]
    assert list(table.verdict) == ["baseline", "no clear difference"]
    assert table.loc["model 2", "score":"p_value"].tolist() == wanted.loc["new", "score":"p_value"].tolist()


def test_labels_reach_the_gates_but_not_the_counts():
    answers = pd.DataFrame({"label": list("aabb"), "pred": ["a", "a", "b", "no idea"]})
    report = evaluate(answers, labels=["a", "b"], names={"a": "Ant"})
    assert report.failures(under={"f1_macro": 0.83}) == []
    assert report.failures(under={"macro": 0.84, "f1/a": 1}) == ["macro is 0.8333, which is under 0.84."]
    assert report.accumulator.labels == ("a", "b", "no idea")
    assert "Ant" in str(report)


def test_accumulators_and_states_add_up_and_stay_as_they_were(tmp_path):
    first, second = (streamf1.ConfusionAccumulator().update([0, 1, 1], pred) for pred in ([0, 1, 0], [1, 1, 1]))
    evaluate(second, save=tmp_path / "b.f1")
    report = evaluate([first, tmp_path / "b.f1"], interval=True)
    assert (first.n_samples, report.accumulator) == (3, first + second)
    assert report.to_dict() == (first + second).report(level=0.95).to_dict()
    report.accumulator.reset()
    assert pickle.loads(pickle.dumps(report)).failures({"accuracy": 0.7}) == ["accuracy is 0.6667, which is under 0.7."]


@pytest.mark.slow
def test_counts_are_answered_without_any_extra():
    program = """
import sys
sys.modules.update(dict.fromkeys(["pyarrow", "click", "duckdb", "pandas", "fsspec", "matplotlib"]))
import streamf1
assert "numba" not in sys.modules
acc = streamf1.ConfusionAccumulator().update(["a", "b"], ["a", "a"])
print(streamf1.evaluate([acc, acc], labels="a").n_samples, streamf1.compare(acc, acc, unpaired=True).failures())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "4 []\n", done.stderr


ACC = streamf1.ConfusionAccumulator().update([0, 1], [0, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: evaluate("absent.csv", treshold=0.5), "Try threshold="),
        (lambda: evaluate("absent.csv", recall=0.5), "recall= chooses a threshold, so it needs score= and scale="),
        (lambda: evaluate("absent.csv", score="p", scale="logit", recall=50), "pass 0.9"),
        (lambda: evaluate("absent.csv", rows=0), "rows is 0"),
        (lambda: evaluate(ACC, group_by="g"), "group_by= does not apply"),
        (lambda: evaluate([ACC, pd.DataFrame()]), "source 2: A DataFrame"),
        (lambda: evaluate(ACC).failures(0.8), "under is 0.8"),
        (lambda: evaluate(ACC).failures({"macro": 80}), "80% is 0.8"),
        (lambda: evaluate(ACC).failures({"macro": float("nan")}), "is given nan"),
        (lambda: evaluate(ACC).failures({"macro": 0.5}, each_group=True), "each_group=True needs groups"),
        (lambda: compare("absent.csv", score=["a", "b"]), "Several score= columns need threshold="),
        (lambda: compare("absent.csv", pred=["a", "b"], metric="roc_auc"), "Give score= and scale="),
        (lambda: compare("absent.csv", pred=["a", "b"], unpaired=True), "two files or frames"),
        (lambda: compare(ACC), "call evaluate"),
        (lambda: compare(ACC, ACC), "give unpaired=True"),
        (lambda: compare(ACC, ACC, unpaired=True, metric="mcc"), "cluster_by="),
        (lambda: compare(ACC, streamf1.SetAccumulator(), unpaired=True), "model 2 a SetAccumulator"),
        (lambda: compare(ACC, ACC, unpaired=True).failures({"macro": 0.5}), "give under="),
    ],
)
def test_a_mistake_is_worded_with_keywords_before_any_file_is_read(call, message):
    with pytest.raises((ValueError, TypeError), match=re.escape(message)) as caught:
        call()
    assert "--" not in str(caught.value)


def test_rows_lifts_the_cut(run):
    Path("a.csv").write_text("label,a,b,g\n" + "".join(f"c{i},c{i},c0,g{i}\n" for i in range(30)))
    for line, start in {"score a.csv --pred a": "c", "compare a.csv --pred a --pred b --group-by g": "g"}.items():
        texts = [run(*line.split(), *rows).stdout for rows in ([], ["--rows", 3], ["--rows", 30])]
        assert [len(re.findall(rf"^  {start}\d", text, re.MULTILINE)) for text in texts] == [20, 3, 30]
    assert "left out" not in str(evaluate("a.csv", pred="a", group_by="g", rows=None))
    one = str(evaluate("a.csv", pred="a", group_by="g", rows=1))
    assert re.findall(r"The 1 \w+", one) == ["The 1 class", "The 1 group"]


FRAUD = "score payments.csv --score risk --threshold 0.5 --group-by country --each-group"


def test_each_group(run, payments):
    france = payments[payments.country == "FR"]
    score = metrics.f1_score(france.label, france.risk >= 0.5)
    stderr = run(*FRAUD.split(), "--fail-under", "binary=0.85", status=1).stderr
    assert stderr.splitlines()[1:] == [f"Failed: binary is {score:.4f} in the group FR, which is under 0.85."]
    run(*FRAUD.split(), "--fail-under", "binary=0.8")  # IS has no positives, and so no score to fail with.
    run(*FRAUD.split()[:-1], "--fail-under", "binary=0.85")


@pytest.mark.parametrize("metric", ["f1_binary", "recall_weighted", "f1/1"])
@pytest.mark.parametrize("clusters", [None, "row"])
def test_with_intervals_a_group_fails_only_if_its_whole_interval_is_lower(metric, clusters, payments):
    rows = pd.concat([payments[payments.country != "IS"]] * 4).assign(row=lambda own: range(len(own)))
    report = evaluate(rows, score="risk", threshold=0.5, group_by="country", cluster_by=clusters, interval=True)
    high = report.accumulator["FR"].interval(metric).high
    for least, fails in ((high, False), (high + 1e-9, True)):
        assert any("group FR" in text for text in report.failures({metric: least}, each_group=True)) == fails


def test_a_group_gate_that_could_check_nothing_is_refused(run, payments):
    assert "needs --fail-under" in run(*FRAUD.split(), status=2).stderr
    assert "--group-by" in run("score", "absent.csv", "--each-group", "--fail-under", "macro=0", status=2).stderr
    assert "--cluster-by" in run(*FRAUD.split(), "--interval", "--fail-under", "mcc=-1", status=2).stderr
    inside = streamf1.ClusteredAccumulator(streamf1.GroupedAccumulator(ACC))
    inside.update([0, 1] * 40, [0, 0] * 40, groups=["a", "b"] * 40, clusters=range(80))
    assert "group b" in inside.report().failures({"accuracy": 0.5}, each_group=True)[0]
    with pytest.raises(ValueError, match="no interval"):
        inside.report(level=0.95).failures({"accuracy": 0.5}, each_group=True)


def test_each_group_in_compare_and_of_saved_states(run, ask):
    Path("a.csv").write_text("g,label,a,b\n" + "x,1,0,1\n" * 9 + "y,1,1,0\n")
    gate = "--fail-under accuracy=0.8 --each-group"
    stderr = run(*f"compare a.csv --pred a --pred b --group-by g {gate}".split(), status=1).stderr
    assert stderr.splitlines()[1:] == ["Failed: b: accuracy is 0.0 in the group y, which is under 0.8."]
    ask("score a.csv --pred b --group-by g --save b.f1")
    assert "group y" in run("report", "b.f1", *gate.split(), status=1).stderr


def test_a_table_of_groups_has_their_intervals(payments):
    report = evaluate(payments, score="risk", threshold=0.5, group_by="country", interval=True)
    table = report.to_pandas()
    assert tuple(table.loc["FR", ["low", "high"]]) == report.accumulator["FR"].interval("f1_binary")[1:]
    assert table.loc["IS", ["low", "high"]].isna().all()


def test_unpaired(run, ask, tickets):
    days = {"monday": (tickets[:120], "llm"), "tuesday": (tickets[120:], "old")}
    counts = []
    for day, (rows, model) in days.items():
        rows.assign(pred=rows[model].fillna("none")).to_csv(f"{day}.csv", index=False)
        counts.append(streamf1.ConfusionAccumulator().update(rows.label, rows[model].fillna("none")))
        ask(f"score {day}.csv --save {day}.f1")
    wanted = counts[0].compare_unpaired(counts[1], "f1_macro", labels=["bill", "bug", "login"])
    for suffix in ("csv", "f1"):
        line = f"compare monday.{suffix} tuesday.{suffix} --labels-from-truth"
        assert "give --unpaired" in run(*line.split(), status=2).stderr
        board = ask(f"{line} --unpaired --fail-if-worse", status=1)
        assert [board["n_samples"], *(model["n_samples"] for model in board["models"])] == [200, 120, 80]
        assert [board["models"][1][key] for key in wanted._fields] == pytest.approx(wanted)
    starred = compare(f"{Path.cwd().as_uri()}/*day.csv", unpaired=True, labels_from_truth=True)
    assert starred.to_dict()["models"][1]["p_value"] == pytest.approx(wanted.p_value)
    assert "give --unpaired" in run("compare", "monday.csv", "tuesday.csv", "--id", "id", status=2).stderr
    assert ask("compare monday.csv tuesday.csv --id id --unpaired") == ask("compare monday.csv tuesday.csv --unpaired")
    tuesday = ask("compare monday.csv tuesday.csv --unpaired --metric mcc")["models"][1]
    assert tuesday["low"] < tuesday["difference"] == pytest.approx(counts[1].mcc() - counts[0].mcc())


def test_unpaired_sources_may_differ_in_their_labels_and_groups(caplog):
    first = pd.DataFrame({"label": [0, 1] * 20, "pred": [0, 1] * 20, "g": ["a"] * 40})
    second = pd.DataFrame({"label": ["0", "1", "2"] * 10, "pred": ["0", "what", "2"] * 10, "g": ["a", "b"] * 15})
    with caplog.at_level(logging.WARNING):
        board = compare(first, second, unpaired=True, labels_from_truth=True, group_by="g", metric="f1/0").to_dict()
    assert [model["score"] for model in board["models"]] == [1, 1]
    assert [model["score"] for model in board["groups"]["b"]["models"]] == [None, 1]
    assert [group["n_samples"] for group in board["groups"].values()] == [55, 15]
    assert caplog.messages == [
        "model 1 has no row of the true label '2', which scores 0 there. To leave it out, give labels=."
    ]


def test_answers_without_a_match_are_counted():
    answers = pd.DataFrame({"label": list("ABAB"), "a": ["is A", "is B", "is C", "pass"], "b": ["is A", "is B"] * 2})
    report = evaluate(answers, pred="a", extract=r"is (\w)")
    assert (report.to_dict()["n_unmatched"], report.n_invalid) == (1, 2)
    assert "no match in 1 answer." in str(report)
    assert list(compare(answers, pred=["a", "b"], extract=r"is (\w)").to_pandas().n_unmatched) == [1, 0]
    assert "n_unmatched" not in evaluate(answers, pred="a", labels_from_truth=True).to_dict()


@pytest.mark.parametrize(
    ("pattern", "error", "message"),
    [
        (["yes", "no"], TypeError, "is a list. Give the pattern as one string"),
        (re.compile("yes|no"), TypeError, "is a Pattern. Give the pattern as one string"),
        ("\b(yes|no)\b", ValueError, "write a raw string"),
    ],
)
def test_a_pattern_in_another_form_is_explained(pattern, error, message):
    with pytest.raises(error, match=message):
        evaluate(pd.DataFrame({"label": ["yes"], "pred": ["yes"]}), extract=pattern)


def test_a_pattern_that_matches_nothing_is_named(caplog):
    answers = pd.DataFrame({"label": ["yes", "no"], "pred": ["Yes.", "No."]})
    evaluate(answers, extract="yes|no")
    assert evaluate(answers, extract="yes|no", ignore_case=True).to_dict()["accuracy"] == 1
    assert caplog.messages == [
        "extract='yes|no' matches nothing in column 'pred'. If only the case differs, add ignore_case=True."
    ]


@pytest.mark.parametrize(
    ("names", "shown"), [(None, ["3", "1", "2"]), ({1: "cat", 2: "dog", 3: "eel"}, ["eel", "cat", "dog"])]
)
def test_thresholds_for_each_class_have_its_name(names, shown):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.random((60, 3)).round(2), columns=["p_3", "p_1", "p_2"])
    rows["label"] = random.integers(1, 4, 60)
    labels = evaluate(rows, score="p_*", scale="probability", names=names).to_dict()["labels"]
    areas = {
        name: metrics.roc_auc_score(rows.label == k, rows[f"p_{k}"]) for name, k in zip(shown, (3, 1, 2), strict=True)
    }
    assert {own["name"]: own["roc_auc"]["estimate"] for own in labels} == pytest.approx(areas)


def test_flagging_nothing_reads_sensibly_in_every_form():
    rows = pd.DataFrame({"label": [0, 0, 0, 1], "risk": [1.0] * 4, "g": "a"})
    report = evaluate(rows, score="risk", scale="probability", costs=(10, 1), group_by="g")
    answer = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert (answer["chosen"]["threshold"], answer["chosen"]["recall"]) == (None, 0)
    assert answer["segments"][0]["chosen_threshold"] is None
    assert all("inf (flag nothing)" in text for text in (str(report), report.to_markdown(), report._repr_html_()))
    ax = plot.roc(report, ax=Figure().add_subplot())
    assert ax.get_legend().get_texts()[-1].get_text() == "chosen\nflag nothing"
    assert ax.lines[2].get_xydata().tolist() == [[0, 0]]


def test_names_stay_text_in_every_form_of_a_leaderboard():
    odd = "<img src=x>|@you\x1b[2J"
    rows = pd.DataFrame({"label": [odd, "b"] * 30, "good": [odd, "b"] * 30, odd: "b", "g": odd})
    board = compare(rows, pred=["good", odd], group_by="g", metric=f"f1/{odd}")
    for text in (board.to_html(title=odd), board._repr_html_(), board.to_markdown()):
        assert "&lt;img src=x&gt;" in text
        assert "<img" not in text
        assert "\x1b" not in text
    assert "x&gt;\\|`@you`" in board.to_markdown()
    failures = board.failures(under={f"f1/{odd}": 0.5}, each_group=True)
    assert len(failures) == 3
    assert "\x1b" not in "".join([str(board), *failures])


def test_saving_replaces_only_an_earlier_state(tmp_path):
    (rows := tmp_path / "rows.csv").write_text(text := "y_true,y_pred\na,a\nb,a\n")
    with pytest.raises(ValueError, match="save= would replace this file, which is not a saved state"):
        evaluate(rows, save=rows)
    assert rows.read_text() == text
    with pytest.raises(ValueError, match="cannot write there"):
        evaluate(rows, save=tmp_path / "absent" / "a.f1")
    evaluate([rows, rows], save=(state := tmp_path / "a.f1"))
    evaluate(rows, save=state)
    assert evaluate(state).n_samples == 2
