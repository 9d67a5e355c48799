"""Which columns are read, and what their values mean."""

import logging

import numpy as np
import pytest
from sklearn.metrics import f1_score

from streamf1 import ConfusionAccumulator, score_files
from streamf1._files.states import merge_states


@pytest.fixture
def table(write):
    return lambda *rows, name="rows.csv": write("\n".join(["y_true,y_pred", *rows]) + "\n", name)


@pytest.mark.parametrize(
    ("rows", "labels", "right"),
    [
        (["1,1.0", "0.00,0", "+2,2.000000000000000000e+00", "-0.0,0E-01"], (0, 1, 2), 4),
        (["TRUE,true", "False,FALSE"], (0, 1), 2),
        (["TRUE,1", "0,false"], (0, 1), 2),
        (["TRUE,true", "half-true,half-true"], ("half-true", "true"), 2),
        (["true,1", "1,true", "x,x"], ("1", "x"), 3),
        (["007,7", "7,7"], ("007", "7"), 1),
        (["1.1,1.10", "1.1,1.1"], ("1.1", "1.10"), 1),
        (["1,1.0", "1,1", "other,other"], ("1", "other"), 3),
        (["NA,NA", "None,EU", "nan,EU"], ("EU", "NA", "None", "nan"), 1),
        (["1,1", "NA,1", "1,1", "x,x"], ("1", "NA", "x"), 3),
        (["caf\u00e9,cafe\u0301"], ("café",), 1),
        (["1e3,1000", "1e3,1e3"], ("1000", "1e3"), 1),
        (["9007199254740993,9007199254740993.0", "9007199254740992,0"], (0, 2**53, 2**53 + 1), 1),
        (["9223372036854775808,1", "1,1"], ("1", "9223372036854775808"), 1),
        (["a,a", "A,A", "a,A"], ("A", "a"), 2),
    ],
)
def test_spellings(rows, labels, right, table, score_split):
    accumulator = score_split(table(*rows))
    assert (accumulator.labels, accumulator.confusion_matrix().trace()) == (labels, right)


@pytest.mark.parametrize("word", ["NA", "nan", "None", "?"])
def test_na_among_numbers_is_missing(word, table, score_split, cells, caplog):
    path = table("1,1", f"7,{word}", "0,1", f"{word},0")
    with pytest.raises(ValueError, match=r"line 3: column 'y_pred' is .*skip_missing="):
        score_split(path)
    assert cells(score_split(path, skip_missing=True)) == {(1, 1): 1, (0, 1): 1}
    assert "Skipped 2 of 4 rows" in caplog.text


def test_labels_that_differ_by_case(table, score_split, cells):
    path = table("Spam,spam", "ham,ham")
    with pytest.raises(ValueError, match=r"'Spam', 'spam' differ only by case.*ignore_case="):
        score_split(path)
    assert cells(score_split(path, ignore_case=True)) == {("spam", "spam"): 1, ("ham", "ham"): 1}
    assert cells(score_split(path, ignore_case=False)) == {("Spam", "spam"): 1, ("ham", "ham"): 1}


@pytest.mark.parametrize(
    ("rows", "warning"),
    [
        (["spam,spam.", "spam,spam"], "look alike"),
        (["a,a", "A,A"], "ignore_case="),
        (["0,0", "1,#DIV/0!"], "integers, but not '#DIV/0!'"),
        (["cat,0", "dog,1"], "No prediction is ever a true label"),
        (['"[1, 2]","[1, 2]"'], "counted as one label"),
        (["[1 2],[1 2]"], "counted as one label"),
        (["0.3,0", "0.8,1", "1.0,1", "0.0,0"], "holds fractions"),
    ],
)
def test_warnings_are_logged(rows, warning, table, caplog):
    assert score_files(table(*rows)).n_samples == len(rows)
    assert warning in caplog.text


@pytest.mark.parametrize("ignored", [-100, "-100", "-100.0"])
def test_ignore_label(ignored, table, score_split):
    accumulator = score_split(table("0,0", "1,1", "-100.0,", "-100,5", "1,0"), ignore_label=ignored)
    assert (accumulator.n_samples, accumulator.labels) == (3, (0, 1))
    assert accumulator.f1("macro") == pytest.approx(2 / 3)


def test_predicting_the_ignored_label_is_a_miss(table):
    assert score_files(table("O,a", "a,a", "a,O"), ignore_label="O").f1("macro") == pytest.approx(2 / 3)


@pytest.mark.parametrize("rows", [3, 5000])
def test_probabilities_as_predictions(rows, table):
    scores = np.random.default_rng(0).random(rows)
    with pytest.raises(ValueError, match=r"holds scores.*score="):
        score_files(table(*(f"{at % 2},{score}" for at, score in enumerate(scores))))


@pytest.mark.parametrize(("row", "flag"), [("{0},{1}", "true="), ("{1},id-{0}", "pred="), ("a{0},b{0}", "true=")])
def test_ids_as_labels(row, flag, table):
    with pytest.raises(ValueError, match=f"looks like IDs.*{flag}"):
        score_files(table(*(row.format(at, at % 3) for at in range(300))))


def test_many_real_classes_are_no_ids(table):
    assert len(score_files(table(*(f"c{at},c{at - at % 2}" for at in range(30_000)))).labels) == 30_000
    assert score_files(table(*(f"c{at % 500},c0" for at in range(5000)))).accuracy() == 1 / 500


@pytest.mark.parametrize(
    ("true", "answer"),
    [
        ([f"c{at}" for at in range(60)], "c0"),
        ([f"c{at % 77}" for at in range(770)], "unknown"),
        ([at % 12_000 for at in range(36_000)], 13),
    ],
)
def test_a_model_with_one_answer_is_scored(true, answer, table):
    expected = f1_score(true, [answer] * len(true), average="macro")
    assert score_files(table(*(f"{label},{answer}" for label in true))).f1("macro") == pytest.approx(expected)


@pytest.mark.parametrize(
    "rows", [[([0, 1], [1, 0]), ([1, 0], [1, 0])], [([0, 1, 0], [1]), ([1, 0, 0], [0])], [([2], [0, 0, 1])]]
)
def test_one_hot_vectors_are_no_sets(rows, write):
    lines = "".join(f'{{"label": {true}, "pred": {pred}}}\n' for true, pred in rows)
    with pytest.raises(ValueError, match="0/1 vectors"):
        score_files(write(lines, "a.jsonl"))


@pytest.mark.parametrize(
    ("rows", "warns"),
    [
        ([([5, 5, 6], [6, 5]), ([5], [5])], True),
        ([([0, 1, 2], [2, 0, 1])], True),
        ([([0], [0, 1]), ([1], [0, 1])], False),
    ],
)
def test_lists_whose_order_may_matter(rows, warns, write, caplog):
    score_files(write("".join(f'{{"label": {true}, "pred": {pred}}}\n' for true, pred in rows), "a.jsonl"))
    assert ("without its order" in caplog.text) == warns


@pytest.mark.parametrize(
    ("first", "second", "warning"),
    [("NA,NA", "0,1", "integers, but not 'NA'"), ("Spam,Spam", "spam,spam", "look alike"), ("true,x", "1,x", "alike")],
)
def test_merging_states_what_no_shard_could_see(first, second, warning, table, tmp_path, caplog):
    score_files(table(first)).save(tmp_path / "a.f1")
    score_files(table(second)).save(tmp_path / "b.f1")
    assert warning not in caplog.text
    merge_states([tmp_path / "a.f1", tmp_path / "b.f1"])
    assert warning in caplog.text


def test_the_choice_of_columns_is_stated(write, caplog):
    with caplog.at_level(logging.INFO, "streamf1"):
        score_files(write("labels,Gold,Prediction\nx,a,a\n"))
    assert "Truth: column 'Gold', prediction: column 'Prediction'" in caplog.text


@pytest.mark.parametrize(
    ("header", "options", "message"),
    [
        ("label,target,pred", {}, "could be any of 'label', 'target'.*true="),
        ("a,b,c", {}, "The columns are 'a', 'b', 'c'. Choose with true= and pred="),
        ("label,pred,pred", {"pred": "pred"}, "2 columns are named 'pred'"),
        ("label,pred,c", {"group_by": "fold"}, "no column is named 'fold'.*group_by="),
        ("a,b,c", {"true": "a", "pred": "A"}, "both the truth and the prediction"),
    ],
)
def test_unclear_columns(header, options, message, write):
    with pytest.raises(ValueError, match=message):
        score_files(write(f"Title\n{header}\nx,y,z\n"), **options)


def test_a_named_column_is_not_also_found(write, cells):
    assert cells(score_files(write("gold,label\na,a\na,b\n"), pred="label")) == {("a", "a"): 1, ("a", "b"): 1}


SCORED = {"score": "y_pred", "threshold": 0.5}


@pytest.mark.parametrize(
    ("rows", "options", "counts"),
    [
        (["1,0.5", "0, 0.49", "0,inf", "1,1e-3"], {}, {(1, 1): 1, (0, 0): 1, (0, 1): 1, (1, 0): 1}),
        (["1,0.1", "-1,0.1"], {}, {(1, -1): 1, (-1, -1): 1}),
        (["TRUE,0.9", "FALSE,0.1"], {}, {(1, 1): 1, (0, 0): 1}),
        (["a,0.9", "b,0.1", "a,0"], {"pos_label": "a"}, {("a", "a"): 1, ("b", "b"): 1, ("a", "b"): 1}),
        (["0,0.9"], {}, {(0, 1): 1}),
        (["1,0.1"], {}, {(1, 0): 1}),
        (['1,"0,75"', "y_true,y_pred", ",", '0,"0,125"'], {}, {(1, 1): 1, (0, 0): 1}),
        (["1,?", "0,NaN", "NA,1", "1,1", "0,0"], {"skip_missing": True}, {(1, 1): 1, (0, 0): 1}),
        (["1,1", "0,0", "-100,1"], {"ignore_label": -100}, {(1, 1): 1, (0, 0): 1}),
    ],
)
def test_scores(rows, options, counts, table, score_split, cells):
    assert cells(score_split(table(*rows), **SCORED, **options)) == counts


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (["1,0.5", "0,?"], {}, "line 3: column 'y_pred' has no value.*skip_missing="),
        (["1,0.5", "0,high"], {"skip_missing": True}, "line 3: .*'high', which is not a number"),
        (['1,"1,234"'], {}, "line 2: .*not a number"),
        (["1,1", "0,0"], {"threshold": None}, "score= needs threshold="),
        (["a,1", "b,0"], {}, "pos_label="),
        (["a,1", "b,0"], {"pos_label": "c"}, "pos_label= is 'c'"),
        (["a,1", "b,0", "c,0"], {"pos_label": "a"}, "between two labels"),
    ],
)
def test_bad_scores(rows, options, message, table, score_split):
    with pytest.raises(ValueError, match=message):
        score_split(table(*rows), **SCORED | options)


def test_weights_and_groups_agree_with_scikit_learn(write):
    rng = np.random.default_rng(1)
    true, pred, group = rng.integers(0, 4, (3, 500))
    weight = rng.random(500) + 0.1
    rows = "".join(f"{t},{p},{g}.0,{w}\n" for t, p, g, w in zip(true, pred, group, weight, strict=True))
    grouped = score_files(write("y_true,y_pred,fold,w\n" + rows), weight="w", group_by="fold")
    expected = {
        g: f1_score(true[group == g], pred[group == g], average="macro", sample_weight=weight[group == g])
        for g in range(4)
    }
    assert grouped.f1("macro") == pytest.approx(expected, abs=1e-12)
    assert grouped.n_samples == 500


@pytest.mark.parametrize(("weight", "cause"), [("-1", "is -1.0"), ("inf", "is inf"), ("", "has no value")])
def test_bad_weights(weight, cause, write, score_split):
    with pytest.raises(ValueError, match=f"line 3: column 'w' {cause}"):
        score_split(write(f"y_true,y_pred,w\na,a,1\na,a,{weight}\n"), weight="w")


@pytest.mark.parametrize("options", [{}, {"ignore_label": -100}, {"group_by": "y_true"}])
@pytest.mark.parametrize("order", [1, -1])
def test_shards_of_numbers_and_of_text_merge_as_one_pass(options, order, table, tmp_path):
    shards = [table("1,1", "2,1.0", name="a.csv"), table("1,other", "other,2", name="b.csv")][::order]
    for shard in shards:
        score_files(shard, **options).save(shard.with_suffix(".f1"))
    assert merge_states(shard.with_suffix(".f1") for shard in shards) == score_files(shards, **options)


def test_shards_of_truth_values_merge_with_text(table, tmp_path):
    score_files(table("TRUE,false")).save(tmp_path / "a.f1")
    score_files(table("true,true", "maybe,false")).save(tmp_path / "b.f1")
    assert merge_states([tmp_path / "a.f1", tmp_path / "b.f1"]).labels == ("false", "maybe", "true")


def test_declared_labels_are_never_retyped(tmp_path):
    ConfusionAccumulator(2).update([1], [1]).save(tmp_path / "a.f1")
    ConfusionAccumulator(3).update([1], [1]).save(tmp_path / "b.f1")
    with pytest.raises(ValueError, match=r"b\.f1: .*num_classes"):
        merge_states([tmp_path / "a.f1", tmp_path / "b.f1"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "y_pred"}, "not a number"),
        ({"time": "t"}, "time= needs every="),
        ({"strict": True}, "strict=True needs spans=True"),
        ({"time": "t", "every": "year"}, "one of hour, day"),
        ({"count": "n", "weight": "w"}, "count= or weight=, not both"),
        ({"labels": "a,,b"}, "empty label"),
        ({"pred": ["a", "b"]}, "2 models"),
        ({"threshold": 0.5}, "needs score="),
        ({"score": "p", "pred": "q", "threshold": 0.5}, "not both"),
        ({"score": "p", "threshold": float("nan")}, "NaN"),
        ({"true_file": "a"}, "both true_file= and pred_file="),
        ({"delimiter": ";;"}, "one ASCII character"),
        ({"encoding": "hex"}, "encoding='hex'"),
        ({"format": "xml"}, "format='xml'"),
        ({"ignore_label": " "}, "skip_missing="),
    ],
)
def test_options_that_cannot_be_meant(options, message, table):
    with pytest.raises(ValueError, match=message):
        score_files(table("a,a"), **options)
