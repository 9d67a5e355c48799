"""Files that are scored as they stand, with a warning that they may have been meant otherwise."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamf1 import evaluate, score_files
from streamf1._files.readers import text

FEW = ["a,a", "a,b", "b,b", "b,a"]
MANY = ["a,a", "a,b", "b,b"] * 10


@pytest.fixture
def warnings(write, caplog):
    """The warnings about a file of these lines."""

    def warnings(*lines, header="y_true,y_pred", **options):
        caplog.clear()
        score_files(write("\n".join([header, *lines]) + "\n"), **options)
        return caplog.messages

    return warnings


@pytest.mark.parametrize("block", [2**20, 16])
@pytest.mark.parametrize(
    ("lines", "line"),
    [
        (["---,---", *FEW], 2),
        ([":---:,:---:", *FEW], 2),
        (["Wahr,Vorhersage", *FEW], 2),
        (["string,string", *FEW], 2),
        ([*FEW, "gold,guess", *FEW], 6),
        ([*FEW, "Total,4"], 6),
        (["0,0", "0,1", "1,1", "1,0", "Summe,1"], 6),
        ([*MANY, "END,END"], 32),
    ],
)
def test_a_row_that_is_no_sample(lines, line, block, warnings, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", block)
    (message,) = warnings(*lines)
    assert f"rows.csv, line {line}: " in message
    assert "occurs only here" in message


def test_a_rule_above_joined_labels(warnings):
    (message,) = warnings("---,---", "a|b,a", "b,b", "a|rare,a", split="|")
    assert "line 2: '---' occurs only here" in message


def test_a_separator_that_no_cell_has(warnings):
    (message,) = warnings("a|b,a", "b,b", "a,a", split=";")
    assert "split='|'" in message


def test_a_total_in_every_shard(write, caplog):
    score_files([write("\n".join(["label,pred", *FEW, "TOTAL,TOTAL"]), name) for name in ("a.csv", "b.csv")])
    assert "a.csv, line 6: 'TOTAL' occurs only here" in caplog.text


@pytest.mark.parametrize("seed", range(20))
def test_a_long_tail_is_no_surprise(seed, warnings):
    rng = np.random.default_rng(seed)
    true = np.minimum(rng.zipf(1.5 + seed / 10, 300), 5 + 10 * seed)
    pred = np.where(rng.random(300) < 0.8, true, rng.permutation(true))
    assert warnings(*(f"class {a},class {b}" for a, b in zip(true, pred, strict=True))) == []


@pytest.mark.parametrize(
    "lines",
    [
        [*FEW, "c,c"],
        [*MANY, "c,a", "a,c"],
        ["very good,good", "very bad,bad", "good,very good", "bad,bad"],
        ["sport|golf,sport|golf", "sport|judo,sport|golf", "sport,sport|judo"],
        ['"tench, Tinca tinca",goldfish', 'goldfish,"tench, Tinca tinca"'],
        ["Sci/Tech,World", "World,Sci/Tech", "C++,C", "C,C++"],
        ["1.1,1.10", "1.10,1.1"],
        ["1.0,1", "1.5,1", "2.0,1"],
    ],
)
def test_ordinary_labels_are_quiet(lines, warnings):
    assert warnings(*lines) == []


@pytest.mark.parametrize("mark", [*"|,; +/&#", "::"])
def test_cells_that_hold_several_labels(mark, warnings):
    (message,) = warnings(*(line.replace("|", mark) for line in ['"a|b",a', "b,b", '"a|c","c|a"', "c,c"]))
    assert f"split={mark!r}" in message


@pytest.mark.parametrize(
    ("lines", "option"),
    [
        (['"[0, 1]","[1, 1]"', '"[1, 1]","[1, 1]"'], "multi_hot=True"),
        (["0 1 0,0 1 0", "1 0 0,0 1 0"], "multi_hot=True"),
        (["B-A O,B-A O", "O O O,O B-A O"], "spans=True"),
        (["B-A,B-A", "O,I-A", "O,O"], "spans=True"),
        (["\"['a', 'b']\",['a']", "['a'],['a']"], "split=','"),
    ],
)
def test_other_layouts_are_named(lines, option, warnings):
    (message,) = warnings(*lines)
    assert option in message


@pytest.mark.parametrize(
    ("header", "advice"),
    [
        ("label,prob_a,prob_b", r"score='prob_\*'"),
        ("label,a,b", "score='A,B,C'"),
        ("a_true,a_pred,b_true,b_pred", r"true='\*_true' and pred='\*_pred'"),
    ],
)
def test_columns_of_another_layout_are_named(header, advice, warnings):
    with pytest.raises(ValueError, match=advice):
        warnings(header=header)


@pytest.mark.parametrize(
    "name", ["count", "N", "Freq", "count(*)", "count_star()", "size", "0", "n_obs", "Count of id"]
)
def test_a_column_of_counts(name, warnings):
    lines, header = ["1,1,200", "0,1,2", "0,0,240"], f"label,prediction,{name}"
    (message,) = warnings(*lines, header=header)
    assert f"count={name!r}" in message
    assert warnings(*lines, header=header, count=name) == warnings(*lines, header=header, weight=name) == []


@pytest.mark.parametrize("name", ["n", "word_count", "count", "frequency"])
def test_a_number_beside_ungrouped_rows_is_no_count(name, warnings):
    assert warnings(*(f"{line},7" for line in MANY), header=f"label,pred,{name}") == []


@pytest.mark.parametrize(
    ("header", "other", "option"),
    [
        ("Obs,true_label,pred", "true_label", "true"),
        ("true_label,label,pred", "true_label", "true"),
        ("label,prediction,Predicted Label", "Predicted Label", "pred"),
    ],
)
def test_another_column_that_fits(header, other, option, warnings):
    (message,) = warnings("1,1,1", header=header)
    assert f"could be column {other!r}. Choose with {option}=" in message
    assert warnings("1,1,1", header=header, **{option: other}) == []


@pytest.mark.parametrize("pred", ["0.10", ".1", "1e-1", '"0,1"', "0.10000000149011612"])
def test_one_number_in_two_spellings(pred, warnings):
    (message,) = warnings(f"0.1,{pred}", "0.7,0.7")
    assert "look alike" in message


@pytest.mark.parametrize("odd", ["error,1", "1,error", "#DIV/0!,#DIV/0!"])
def test_a_stray_word_among_integers(odd, warnings):
    (message,) = warnings("0,0", "1,2", odd, odd, "2,1", "0,1")
    assert "Most labels are integers" in message


@pytest.mark.parametrize(
    ("lines", "options", "warns"),
    [
        (["a,a", "b,sorry"], {"labels": "a,b"}, True),
        (["a,a", "b,sorry"], {"labels_from_truth": True}, True),
        (["a,a", "b,sorry"], {"extract": "a|b"}, True),
        (FEW, {"labels": ["a"]}, True),
        (FEW, {"pos_label": "a"}, True),
        (["0,0", "1,0"], {"pos_label": 0}, True),
        (["2,0.9", "1,0.6"], {"pos_label": 2, "score": "y_pred", "threshold": 0.5}, True),
        (FEW, {"labels": "b,A", "ignore_case": True}, False),
        (FEW, {"labels_from_truth": True}, False),
        (["TRUE,TRUE", "FALSE,TRUE"], {"pos_label": 1, "labels": [0, 1]}, False),
        (["a,0.9", "b,0.6"], {"pos_label": "a", "score": "y_pred", "threshold": 0.5}, False),
        (["0,0.9", "1,0.6"], {"pos_label": 0, "score": "y_pred", "scale": "probability"}, False),
    ],
)
def test_options_that_only_a_report_keeps(lines, options, warns, warnings, tmp_path, caplog):
    assert ["streamf1.evaluate" in message for message in warnings(*lines, **options)] == [True] * warns
    caplog.clear()
    evaluate(tmp_path / "rows.csv", **options)
    assert caplog.messages == []


NAMED = {"true": "y_true", "pred": "y_pred"}


@pytest.mark.parametrize("prefix", ["", "class "])
@pytest.mark.parametrize("answers", [1, 3])
def test_named_classes_of_one_row_each_are_scored(prefix, answers, write, caplog):
    path = write("y_true,y_pred\n" + "".join(f"{prefix}{at},{prefix}{at % answers}\n" for at in range(200)))
    assert (score_files(path, **NAMED).accuracy(), caplog.messages) == (answers / 200, [])


def test_named_free_text_is_scored_with_a_warning(warnings):
    (message,) = warnings("a,a", *(f"{'ab'[at % 2]},It may be {at}" for at in range(60)), **NAMED)
    assert "labels_from_truth=True" in message


def test_named_row_numbers_are_scored_with_a_warning(warnings):
    (message,) = warnings(*(f"{at},{at % 2}" for at in range(10_000)), **NAMED)
    assert "column 'y_true' looks like IDs" in message


def test_named_ratings_and_codes_are_scored(warnings):
    assert warnings("4,3.5", "5,4.5", "4,2.5", "5,5", **NAMED) == []
    (message,) = warnings("250,250.1", "401,401.9", "250,250.2", "401,401", **NAMED)
    assert "holds scores" in message


def test_only_answers_that_are_all_lists_or_objects_are_refused(write):
    options = {"pred": "pred", "labels": "yes,no"}
    assert score_files(write("label,pred\nyes,[ERROR]\nno,{}\n"), **options).accuracy() == 0
    for answer in ('{"label": "yes"}', '["yes"]', "[1]"):
        with pytest.raises(ValueError, match="only lists or objects"):
            score_files(write(f'{{"label": "yes", "pred": {answer}}}', "a.jsonl"), **options)


def test_named_fractions_are_refused_only_as_scores(warnings):
    assert "but not '1.5', '2.5'" in warnings("1,1.5", "2,2.5", "3,2.5", "1,1", "3,1.5", "2,1.5", **NAMED)[0]
    with pytest.raises(ValueError, match=r"holds scores.*threshold=0\.5"):
        warnings("1,0.9", "0,0.2", "1,0.7", "0,0.0", **NAMED)


@pytest.mark.parametrize(
    ("true", "pred", "options", "cure"),
    [
        ("id,gold 1,a 2,b", "id,gold,answer 1,a,b 2,b,b", {}, "pred"),
        ("id,gold 1,a 2,b", "answer,Gold,id b,b,2 b,a,1", {}, "pred"),
        ("id,label 1,0 2,1", "id,label,answer 1,0,0.8 2,1,0.9", {"threshold": 0.5}, "score"),
        ("id,label 1,0 2,1", "id,label,answer 1,0,0.8 2,1,0.8", {"scale": "probability"}, "score"),
        ("id,label 1,[0;1] 2,[1;0]", "id,label,answer 1,[0;1],[0;1] 2,[1;0],[0;1]", {"multi_hot": True}, "pred"),
        (
            "id,label 1,[0;1] 2,[1;0]",
            "id,label,answer 1,[0;1],[1;1] 2,[1;0],[1;1]",
            {"multi_hot": True, "scale": "logit"},
            "score",
        ),
    ],
)
def test_the_truth_is_not_scored_against_its_copy(true, pred, options, cure, write, caplog):
    true, pred = (text.replace(" ", "\n").replace(";", " ") for text in (true, pred))
    files = {"true_file": write(true, "a.csv"), "pred_file": write(pred, "b.csv"), "id": "id"}
    with pytest.raises(ValueError, match=f"a copy. Name the predictions with {cure}=, such as 'answer'"):
        score_files(**files, **options)
    cured = score_files(**files, **options, **{cure: "answer"})
    assert (cured.score("roc_auc" if "scale" in options else "accuracy"), caplog.messages) == (0.5, [])


@pytest.mark.parametrize(
    ("pred", "accuracy", "warns"), [("id,gold 1,a 2,b", 1, False), ("id,gold,p 1,b,0.6 2,b,0.9", 0.5, True)]
)
def test_a_submission_that_is_named_like_the_truth(pred, accuracy, warns, write, caplog):
    files = {"true_file": write("id,gold\n1,a\n2,b\n", "a.csv"), "pred_file": write(pred.replace(" ", "\n"), "b.csv")}
    assert score_files(**files, id="id").accuracy() == accuracy
    assert ["Confirm with pred='gold'" in message for message in caplog.messages] == [True] * warns


def test_float32_beside_float64(tmp_path, caplog):
    pq.write_table(pa.table({"label": [0.1, 0.5], "pred": np.float32([0.1, 0.5])}), tmp_path / "a.parquet")
    score_files(tmp_path / "a.parquet")
    assert "'0.1', '0.10000000149011612' look alike" in caplog.text


def test_decimal_zero(tmp_path, write):
    true = pa.array([Decimal(0), Decimal(1)], pa.decimal128(38, 20))
    pq.write_table(pa.table({"label": true, "pred": [0, 1]}), tmp_path / "a.parquet")
    both = score_files([tmp_path / "a.parquet", write("label,pred\n0E-20,0\n")])
    assert (both.labels, both.accuracy()) == ((0, 1), 1)


@pytest.mark.parametrize(
    "name", ["hpc_cv.csv", "two_class_example.csv", "bbbp_float_labels.csv", "audioset_multilabel.jsonl"]
)
def test_public_files_are_quiet(name, data, caplog):
    score_files(data / name)
    assert caplog.messages == []


@pytest.mark.parametrize(
    ("true", "pred", "options", "advice"),
    [
        ("id,label 1,a 2,b 3,a", "id,label 1,a 2,a 3,a", {}, "give id="),
        (",0 0,a 1,b 2,a", ",0 0,a 1,a 2,a", {}, "give id="),
        ("0 True False True", "0 True True True", {}, "header=True"),
        ("0 1 0 1 0", "0 0.9 0.1 0.7 0.6", {"threshold": 0.5}, "header=True"),
        ("0 1 1 0 0", "guess 1 0 0 0", {}, "header=True"),
        ("0 1 0 1 0", "0 0.9 0.1 0.7 0", {"threshold": 0.5}, None),
        ("x,a y,b x,a", "x,a y,b y,b", {}, None),
    ],
)
def test_aligned_files_that_may_be_more_than_labels(true, pred, options, advice, write, caplog):
    true_file, pred_file = write(true.replace(" ", "\n"), "a.txt"), write(pred.replace(" ", "\n"), "b.txt")
    score_files(true_file=true_file, pred_file=pred_file, **options)
    assert advice in caplog.text if advice else not caplog.messages
