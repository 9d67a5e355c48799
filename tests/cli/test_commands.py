import json
from pathlib import Path

import pytest
from matplotlib import pyplot

import streamf1


def test_report_on_stdout_and_notes_on_stderr(run):
    result = run("score", "adverts.csv")
    assert result.stdout == f"{streamf1.score_files('adverts.csv').report()}\n"
    assert result.stderr == "Truth: column 'y_true', prediction: column 'y_pred'.\n"


def test_json(run):
    report = json.loads(run("score", "adverts.csv", "--json", "--pos-label", "People").stdout)
    assert (report["accuracy"], report["f1"]["binary"]) == (0.9, 0)
    assert report["f1"]["macro"] == pytest.approx(9 / 19)


@pytest.mark.parametrize("stdin", ["label;pred\na;b\n", '{"label": "a", "pred": "b"}', '[{"label": 1, "pred": 2}]'])
def test_standard_input(stdin, run):
    assert json.loads(run("score", "-", "--json", stdin=stdin).stdout)["n_samples"] == 1


def test_save_merge_report(run):
    Path("more.csv").write_text("label,pred\nPeople,People\nAgency,People\n")
    run("score", "adverts.csv", "--save", "a.f1")
    run("score", "more.csv", "--save", "b.f1")
    together = run("score", "adverts.csv", "more.csv", "--json").stdout
    assert run("report", "a.f1", "b.f1", "--json").stdout == together
    assert run("merge", "a.f1", "b.f1", "--output", "a.f1").stdout == ""
    assert run("report", "a.f1", "--json").stdout == together


def test_states_that_do_not_merge(run):
    run("score", "adverts.csv", "--save", "a.f1")
    run("score", "adverts.csv", "--save", "b.f1", "--ignore-label", "People")
    message = run("merge", "a.f1", "b.f1", "-o", "c.f1", status=2).stderr
    assert "b.f1" in message
    assert "ignore_index" in message
    assert not Path("c.f1").exists()


def test_pos_label_takes_the_type_of_the_labels(run):
    streamf1.ConfusionAccumulator().update(["1.0", "x"], ["1.0", "x"]).save("text.f1")
    streamf1.ConfusionAccumulator().update([2, 3], [2, 2]).save("numbers.f1")
    assert json.loads(run("report", "text.f1", "--pos-label", "1.0", "--json").stdout)["f1"]["binary"] == 1
    assert json.loads(run("report", "numbers.f1", "--pos-label", "3", "--json").stdout)["f1"]["binary"] == 0


def test_fail_under(run):
    run("score", "adverts.csv", "--fail-under", "accuracy=0.9", "--fail-under", "macro=0.4")
    result = run("score", "adverts.csv", "--json", "--fail-under", "micro=0.5", "--fail-under", "macro=0.8", status=1)
    assert json.loads(result.stdout)["n_samples"] == 100
    assert result.stderr.endswith("Failed: macro is 0.4737, which is under 0.8.\n")


def test_no_rows_pass_no_gate(run):
    streamf1.ConfusionAccumulator().save("empty.f1")
    assert "undefined" in run("report", "empty.f1", "--fail-under", "macro=0", status=1).stderr


@pytest.mark.parametrize(("name", "start"), [("a.png", b"\x89PNG"), ("a.SVG", b"<?xml")])
@pytest.mark.parametrize("rows", ['{"label": "$x$", "pred": "$x$"}', '{"label": ["a"], "pred": ["a", "b"]}'])
def test_plot(name, start, rows, run):
    run("score", "-", "--plot", name, stdin=rows)
    assert Path(name).read_bytes().startswith(start)
    assert pyplot.get_fignums() == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("score", "Give a file"),
        ("score absent.csv", "absent.csv: No such file"),
        ("score adverts.csv --true nothing", "The columns are 'y_true', 'y_pred'"),
        ("score adverts.csv --pos-label Agency", "Agency"),
        ("score adverts.csv --fail-under macro=80", "macro=0.8"),
        ("score adverts.csv --fail-under 0.8", "macro=0.8"),
        ("score adverts.csv --fail-under binary=0.5", "--pos-label"),
        ("score adverts.csv --save ./adverts.csv", "Choose another name"),
        ("score adverts.csv --save absent/a.f1", "folder that exists"),
        ("score adverts.csv --plot a.doc", ".png"),
        ("score adverts.csv --output a.txt", ".html, .md, .json"),
        ("score absent.csv --fail-under f1_marco=0.5", "Try f1_macro"),
        ("score absent.csv --fail-under roc_auc=0.5", "--score and --scale"),
        ("score adverts.csv --fail-under samples=0.5", "samples"),
        ("thresholds absent.csv --scale logit --fail-under binary=0.5", "best_f1"),
        ("thresholds adverts.csv --score y_pred", "--scale probability"),
        ("thresholds adverts.csv --scale logit", "--score"),
        ("thresholds adverts.csv --precision 90", "90% is 0.9"),
        ("thresholds adverts.csv --costs 1", "1,20"),
        ("thresholds adverts.csv --costs 0,0", "1,20"),
        ("thresholds adverts.csv --scale logit --precision 0.9 --recall 0.9", "only one"),
        ("compare adverts.csv", "two models"),
        ("compare adverts.csv adverts.csv --margin 0.1", "--fail-if-worse"),
        ("compare adverts.csv adverts.csv --fail-if-worse --margin nan", "from 0 to 1"),
        ("compare adverts.csv adverts.csv --metric binary", "--pos-label"),
        ("compare adverts.csv adverts.csv --metric best_threshold", "best_f1"),
        ("compare absent.csv absent.csv --metric acuracy", "Try accuracy"),
        ("report adverts.csv", "adverts.csv"),
        ("report absent.f1", "absent.f1: No such file"),
    ],
)
def test_bad_usage(arguments, message, run):
    result = run(*arguments.split(), status=2)
    assert result.stdout == ""
    assert message in result.stderr


def test_a_bad_last_file_scores_and_saves_nothing(run):
    Path("a.f1").touch()
    Path("bad\x1b.csv").write_text("label,pred\na\x1b[2J\n")
    result = run("score", "adverts.csv", "bad\x1b.csv", "--save", "a.f1", status=2)
    assert (result.stdout, Path("a.f1").read_bytes()) == ("", b"")
    assert r"bad\x1b.csv, line 2" in result.stderr
    assert r"a\x1b[2J" in result.stderr


@pytest.mark.parametrize("command", [[], ["score"], ["thresholds"], ["compare"], ["merge"], ["report"]])
def test_help_has_examples(command, run):
    assert "Examples:\n    streamf1 " in run(*command, "--help").stdout


def test_a_font_without_the_labels_is_one_warning(run):
    result = run("score", "-", "--plot", "a.png", stdin="label,pred\n猫,猫\n犬,猫\n")
    assert result.stderr.count("Warning: --plot: Glyph") == 1


@pytest.mark.parametrize(
    "arguments",
    [
        "score --save mine.csv adverts.csv",
        "score . --save mine.csv",
        "merge --output mine.csv a.f1",
        "score adverts.csv --save link.png",
        "score adverts.csv --plot link.png",
        "report a.f1 --plot link.png",
    ],
)
def test_no_command_replaces_a_file_of_another_kind(arguments, run):
    run("score", "adverts.csv", "--save", "a.f1")
    Path("mine.csv").write_text("label,pred\na,a\n")
    Path("link.png").symlink_to("mine.csv")
    assert "would replace this file" in run(*arguments.split(), status=2).stderr
    assert Path("mine.csv").read_text() == "label,pred\na,a\n"


def test_an_empty_file_or_an_earlier_result_is_replaced(run):
    Path("a.f1").touch()
    for _ in range(2):
        run("score", "adverts.csv", "--save", "a.f1", "--plot", "a.svg")
    assert streamf1.load("a.f1").n_samples == 100


def test_a_sum_among_its_own_parts(run):
    streamf1.ConfusionAccumulator().update([0, 1], [0, 0]).save("a.f1")
    streamf1.ConfusionAccumulator().update([1], [1]).save("b.f1")
    streamf1.ConfusionAccumulator().update([0, 0, 0], [1, 1, 1]).save("c.f1")
    assert "Warning" not in run("merge", "a.f1", "b.f1", "-o", "all.f1").stderr
    assert "Warning" not in run("report", "a.f1", "b.f1", "c.f1").stderr
    assert "all.f1 has the same counts as all the other" in run("report", "a.f1", "all.f1", "b.f1").stderr
    assert "both an input and the output" in run("merge", "a.f1", "all.f1", "b.f1", "-o", "./all.f1").stderr


def test_a_flag_given_twice_keeps_its_last_value(run):
    result = run("score", "adverts.csv", "--pred", "nothing", "--pred=y_pred", "--json", "--json")
    assert result.stderr.count("Warning") == 1
    assert "--pred is given 2 times" in result.stderr
    assert "--ignore-case or --keep-case" in run("score", "adverts.csv", "--ignore-case", "--keep-case").stderr


def test_messages_name_flags_here_and_keywords_in_python(run):
    assert "--threshold needs --score" in run("score", "adverts.csv", "--threshold", "0", status=2).stderr
    with pytest.raises(ValueError, match="threshold= needs score="):
        streamf1.score_files("adverts.csv", threshold=0)
