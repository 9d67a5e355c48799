"""What a cell holds: printed lists, spans, counts, free text, and a score for each class."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score

from streamf1 import SpanAccumulator, ThresholdAccumulator, score_files
from streamf1._files.options import Options
from streamf1._files.pipeline import compare_files, count_files


@pytest.fixture
def save(tmp_path):
    def save(suffix="csv", **columns):
        frame, path = pd.DataFrame(columns), tmp_path / f"rows.{suffix}"
        if suffix == "jsonl":
            frame.to_json(path, orient="records", lines=True)
        else:
            getattr(frame, f"to_{suffix}")(path, index=False)
        return path

    return save


@pytest.mark.parametrize(
    ("cell", "labels"),
    [
        *((cell, ["a", "b"]) for cell in ("('a', 'b')", "{'a', 'b'}", '["a","b"]', "['a' 'b']", "[a, b]", "{a,b}")),
        *((cell, ["a", "b"]) for cell in ('c("a", "b")', "frozenset({'a', 'b'})", "[b'a', b'b']", "['a'\n 'b']")),
        *((cell, []) for cell in ("()", "set()", "[]", "{}", "frozenset()", "character(0)", "")),
        ("('b',)", ["b"]),
        ("[np.str_('a')]", ["a"]),
        ("array(['a', 'b'], dtype='<U1')", ["a", "b"]),
        ("[np.int64(3), np.int64(4)]", ["3", "4"]),
        ("(3,)", ["3"]),
        ("[3. 4.]", ["3", "4"]),
        ("['a, b', \"it's\"]", ["a, b", "it's"]),
        (r"['caf\xe9', 'c(x)']", ["c(x)", "café"]),
        ("Ca(OH)2,Fe(III)", ["Ca(OH)2", "Fe(III)"]),
        ("K4[Fe(CN)6],f(g(x))", ["K4[Fe(CN)6]", "f(g(x))"]),
        ("sin(x", ["sin(x"]),
        ("(none),a (b)", ["(none)", "a (b)"]),
        ("[UNK],[PAD]", ["[PAD]", "[UNK]"]),
    ],
)
def test_a_printed_list_is_parsed_whole(cell, labels, save):
    accumulator = score_files(save(label=[cell, "z"], pred=["z", "z"]), split=",")
    assert list(accumulator.labels) == [*labels, "z"]


@pytest.mark.parametrize(
    "cell",
    [
        "[(0, 7, 'DRUG'), (8, 13, 'DOSE')]",
        "[[0, 7]]",
        "{'a': 1}",
        "[{'a': 1}]",
        "['a', 'b'",
        "['a', b]",
        "[1 ... 9]",
        "(0, 5]",
        "[a (x, y), b]",
        "dict_keys(['a'])",
    ],
)
def test_what_is_no_list_of_labels_is_refused(cell, save):
    with pytest.raises(ValueError, match=r"line 3: column 'label' .* not a whole list of labels"):
        score_files(save(label=["z", cell], pred=["z", "z"]), split=",")


TRUE_SPANS = [[(0, 7, "DRUG"), (8, 13, "DOSE")], [], [(2, 5, "DRUG")]]
PRED_SPANS = [[(0, 7, "DRUG"), (8, 12, "DOSE")], [(1, 2, "DOSE")], []]
FORMS = {
    "tuples": lambda *span: span,
    "lists": lambda *span: list(span),
    "label": lambda start, end, kind: {"text": "it's", "label": kind, "end": end, "start": start},
    "type": lambda start, end, kind: {"start": start, "end": end, "type": kind},
    "numpy": lambda start, end, kind: (np.int64(start), np.int64(end), np.str_(kind)),
}


@pytest.mark.parametrize(
    ("suffix", "form"),
    [*(("csv", form) for form in FORMS), ("jsonl", "lists"), ("jsonl", "label"), ("parquet", "type")],
)
def test_lists_of_spans(suffix, form, save, score_split, caplog):
    true, pred = ([[FORMS[form](*span) for span in row] for row in side] for side in (TRUE_SPANS, PRED_SPANS))
    accumulator = score_split(save(suffix, label=true, pred=pred), spans=True)
    assert accumulator == SpanAccumulator().update_spans(TRUE_SPANS, PRED_SPANS)
    assert (accumulator.f1("micro"), caplog.messages) == (pytest.approx(1 / 3), [])


def test_spans_of_two_models_by_group(save):
    path = save("jsonl", label=TRUE_SPANS, a=PRED_SPANS, b=TRUE_SPANS, g=list("xxy"))
    models = compare_files(Options(path, pred=["a", "b"], spans=True, group_by="g"))
    assert [model.counts.f1("micro") for model in models] == [{"x": 0.4, "y": 0}, {"x": 1, "y": 1}]


@pytest.mark.parametrize(
    "cell", ["[(0, 7)]", "[(7, 0, 'A')]", "[(0.5, 7, 'A')]", "[(0, 7, None)]", "[{'start': 0}]", "[(0, 7, 'A')", "O"]
)
def test_what_is_no_span_is_refused(cell, save):
    with pytest.raises(ValueError, match=r"line 3: column 'pred' holds .*span"):
        score_files(save(label=["[(0, 7, 'A')]"] * 2, pred=["[(0, 7, 'A')]", cell]), spans=True)


@pytest.mark.parametrize("options", [{}, {"split": ","}])
def test_the_advice_on_spans_names_spans(options, save, caplog):
    try:
        score_files(save(label=TRUE_SPANS, pred=PRED_SPANS), **options)
    except ValueError as error:
        said = str(error)
    else:
        said = caplog.text
    assert "spans=True" in said
    assert "split=" not in said


@pytest.mark.parametrize(("count", "samples", "warns"), [("1.000", 4, True), ("12.000", 15, True), ("1.0", 4, False)])
def test_a_count_whose_point_may_mark_thousands(count, samples, warns, write, caplog):
    assert score_files(write(f"label;pred;n\na;b;3\na;a;{count}\n"), count="n").n_samples == samples
    assert (f"line 3: column 'n' is {count}" in caplog.text and "thousand" in caplog.text) == warns


ANSWERS = ["Answer: yes.", "I think\nthe answer: NO, not yes", "Answer: maybe", "Sorry.", None]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    ("options", "predictions"),
    [
        ({"extract": "yes|no"}, ["yes", "no", None, None, None]),  # The first match is in "not".
        ({"extract": r"Answer: (\w+)"}, ["yes", None, "maybe", None, None]),
        ({"extract": r"answer: (?P<word>\w+)(.)?", "ignore_case": True}, ["yes", "no", "maybe", None, None]),
        ({"extract": r"(?:\W)(yes)$"}, [None, "yes", None, None, None]),
        ({"extract": r"^\w+\.$"}, [None, None, None, "Sorry.", None]),
    ],
)
def test_extract(suffix, options, predictions, save, cells):
    true = ["yes", "no", "no", "yes", "no"]
    model = count_files(Options(save(suffix, label=true * 2, pred=ANSWERS * 2), **options))
    pairs = list(zip(true, [text or "(missing)" for text in predictions], strict=True))
    assert cells(model.counts) == {pair: 2 * pairs.count(pair) for pair in pairs}
    assert model.n_unmatched == 2 * predictions.count(None)


def test_extract_counts_each_models_own_misses(save):
    path = save(label=[1, 2, -1], a=["It is 1.", "?", "?"], b=["1", "two: 2.0", "?"], n=[3, 4, 5])
    models = compare_files(Options(path, pred=["a", "b"], extract=r"\d", count="n", ignore_label=-1))
    assert [(model.n_unmatched, model.counts.accuracy()) for model in models] == [(4, 3 / 7), (0, 1)]


@pytest.mark.parametrize("pattern", ["(yes", "a)(b", "(?<=: )yes", r"(a)\1", "*"])
def test_a_bad_pattern_is_refused_before_any_file_is_opened(pattern):
    with pytest.raises(ValueError, match=r"extract=.* is not a valid pattern"):
        score_files("absent.csv", extract=pattern)


def test_a_pattern_that_would_backtrack_for_ever(save):
    assert count_files(Options(save(label=["a"], pred=["a" * 10**5 + "!"]), extract="^(a+)+$")).n_unmatched == 1


@pytest.mark.parametrize("odd", [["yes"], {"label": "yes"}])
@pytest.mark.parametrize("position", [0, 2])
def test_an_answer_that_is_a_list_or_an_object_is_one_miss(odd, position, write, score_split):
    answers = ["yes", "yes"]
    answers.insert(position, odd)
    path = write("".join(json.dumps({"gold": "yes", "r": {"label": each}}) + "\n" for each in answers), "a.jsonl")
    assert score_split(path, pred="r.label", labels="yes,no").accuracy() == 2 / 3


def test_answers_that_are_all_objects_need_a_path(write):
    path = write('{"gold": "yes", "r": {"label": "yes"}}\n', "a.jsonl")
    with pytest.raises(ValueError, match="a path"):
        score_files(path, pred="r", labels="yes,no")


def test_a_named_key_that_first_appears_late(write):
    path = write('{"gold": "a"}\n' * 100 + '{"gold": "a", "pred": "a"}\n', "a.jsonl")
    assert score_files(path, pred="pred", labels_from_truth=True).accuracy() == 1 / 101


TRUTH = np.array([[1, 0], [-1, -1], [0, 1], [0, 0], [1, 1]])
SCORES = np.array([[0.8, 0.1], [0.9, 0.9], [0.2, 0.7], [0.6, 0.1], [0.4, 0.9]])
BINNED = {"scale": "probability", "ignore_label": -1}


def test_ignored_rows_of_several_scored_labels(save, write):
    true = save(id=range(5), rude=TRUTH[:, 0], threat=TRUTH[:, 1])
    pred = write(pd.DataFrame(SCORES, columns=["rude", "threat"]).to_csv(index_label="id"), "pred.csv")
    joined = score_files(true_file=true, pred_file=pred, id="id", true="rude,threat", score="rude,threat", **BINNED)
    vectors = save("jsonl", label=TRUTH.tolist(), p=SCORES.tolist(), q=SCORES.tolist())
    assert score_files(vectors, multi_hot=True, score="p", **BINNED) == joined
    assert compare_files(Options(vectors, multi_hot=True, pred=["p", "q"], **BINNED))[1].counts.total() == joined
    assert joined.roc_auc("macro").estimate == 0.875


def test_a_row_with_only_some_labels_ignored_is_refused(save):
    path = save(y_a=[1, 0, 1], y_b=[0, 1, -1], p_a=[0.9, 0.1, 0.2], p_b=[0.2, 0.6, 0.9])
    with pytest.raises(ValueError, match=r"line 4: column .y_b. .*Score each label alone"):
        score_files(path, true="y_*", score="p_*", **BINNED)
    assert score_files(path, true="y_b", score="p_b", **BINNED).roc_auc().estimate == 1


@pytest.mark.parametrize("classes", [["cat", "dog", "fox"], [2, 10, 30]])
def test_a_class_a_row_at_every_threshold(classes, save, caplog):
    rng = np.random.default_rng(0)
    true, scores = rng.integers(0, 3, 90), rng.multinomial(16, [1 / 3] * 3, 90) / 16
    columns = {f"p_{classes[at]}": scores[:, at] for at in (2, 0, 1)}
    model = count_files(Options(save(label=np.array(classes)[true], **columns), score="p_*", scale="probability"))
    assert model.counts == ThresholdAccumulator(3, scale="probability").update_classes(true, scores)
    assert model.counts.roc_auc("macro").estimate == pytest.approx(roc_auc_score(true, scores, multi_class="ovr"))
    assert (list(model.names.values()), caplog.messages) == (list(map(str, classes)), [])
    vectors = save("parquet", label=true, p=scores.tolist())
    assert score_files(vectors, score="p", scale="probability") == model.counts


def test_a_true_class_without_a_score_is_refused(save):
    path = save(label=["cat", "bird"], p_cat=[0.9, 0.5], p_dog=[0.1, 0.5])
    with pytest.raises(ValueError, match="line 3: column 'label' is 'bird', which the scores cannot predict"):
        score_files(path, score="p_*", scale="probability")


@pytest.mark.parametrize("word", ["NA", "None"])
@pytest.mark.parametrize("scale", [None, "probability"])
def test_a_true_word_that_may_mean_missing_needs_no_score(word, scale, save, caplog):
    path = save(label=["cat", word, "dog"], p_cat=[0.9, 0.5, 0.2], p_dog=[0.1, 0.5, 0.8])
    assert score_files(path, score="p_*", scale=scale).n_samples == 3
    assert f"ignore_label={word!r}" in caplog.messages.pop()
    caplog.clear()
    assert score_files(path, score="p_*", scale=scale, ignore_label=word).n_samples == 2
    assert score_files(save(label=[word], p_cat=[0.1], **{f"p_{word}": [0.9]}), score="p_*").accuracy() == 1
    assert caplog.messages == []


@pytest.mark.parametrize("rows", [[[1, -2], [], [30]], [["a b", "[c]"], [], ["é"]], [["a, b"], ["it's"], [1, "a"]]])
@pytest.mark.parametrize("split", [",", " "])
def test_printed_lists_score_as_the_lists_do(rows, split, save):
    columns = {"label": rows * 2, "pred": rows + rows[::-1]}
    assert score_files(save(**columns), split=split) == score_files(save("jsonl", **columns))


@pytest.mark.parametrize(("split", "cell"), [("|", "a| b|"), (",", "a,b"), (",", "('a', 'b')")])
def test_json_may_mix_lists_and_text_to_split(split, cell, save, score_split):
    lists = score_files(save("jsonl", label=[["a", "b"], ["a"], [], ["3"]], pred=[["a", "b"], [], ["b"], ["3"]]))
    mixed = save("jsonl", label=[["a", "b"], "a", "", 3], pred=[cell, [], "b", [3]])
    assert score_split(mixed, split=split) == lists


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_a_pattern_sees_truth_values_in_lower_case(suffix, save):
    path = save(suffix, label=[True, False], pred=[True, False])
    assert score_files(path, extract="true|false").accuracy() == 1


def test_the_case_of_a_spans_type_is_as_that_of_a_label(save):
    path = save("jsonl", label=[[(0, 7, "DRUG")]], pred=[[(0, 7, "drug")]])
    with pytest.raises(ValueError, match="differ only by case"):
        score_files(path, spans=True)
    assert [score_files(path, spans=True, ignore_case=case).f1("micro") for case in (True, False)] == [1, 0]


def test_the_path_that_is_named_for_mllib_vectors_works(tmp_path):
    vectors = [{"type": 1, "size": None, "indices": None, "values": [1 - p, p]} for p in (0.9, 0.2, 0.6)]
    pq.write_table(pa.table({"label": [1.0, 0.0, 0.0], "probability": vectors}), path := tmp_path / "a.parquet")
    for options, cure in (({}, "probability.values"), ({"threshold": 0.5}, "probability.values.1")):
        with pytest.raises(ValueError, match=f"score='{cure}'"):
            score_files(path, score="probability", **options)
        assert score_files(path, score=cure, **options).accuracy() == 2 / 3


def test_classes_in_another_case_name_the_flag_that_joins_them(save):
    path = save(label=["cat", "dog"], P_CAT=[0.9, 0.6], P_DOG=[0.1, 0.4])
    with pytest.raises(ValueError, match="Give ignore_case=True"):
        score_files(path, score="p_*")
    assert score_files(path, score="p_*", ignore_case=True).accuracy() == 0.5


def test_a_null_among_lists_of_spans_is_missing(save, score_split):
    path = save("jsonl", label=TRUE_SPANS, pred=[PRED_SPANS[0], [], None])
    with pytest.raises(ValueError, match="line 3: column 'pred' has no value"):
        score_split(path, spans=True)
    assert score_split(path, spans=True, skip_missing=True).f1("micro") == 0.5


def test_several_labels_from_one_match(save):
    path = save(label=["a,b", "b"], pred=["Topics: a, b.", "None apply."])
    model = count_files(Options(path, extract=r"Topics: (.*)\.", split=","))
    assert (model.n_unmatched, model.counts.f1("micro", labels=["a", "b"])) == (1, 0.8)
