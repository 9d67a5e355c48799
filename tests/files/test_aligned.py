"""Two files of one value a row, paired by position."""

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

from streamf1 import score_files
from streamf1._files.readers import npy

TRUE, PRED = np.random.default_rng(0).integers(0, 5, (2, 3000))


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(npy, "CHUNK_ROWS", 700)


@pytest.fixture
def pair(tmp_path, write):
    def side(content, name, suffix):
        if isinstance(content, str):
            return write(content, f"{name}.{suffix}")
        np.save(tmp_path / f"{name}.npy", content)
        return tmp_path / f"{name}.npy"

    return lambda true, pred, suffix="txt": {
        "true_file": side(true, "true", suffix),
        "pred_file": side(pred, "pred", suffix),
    }


@pytest.mark.parametrize(
    "pred",
    [
        PRED.astype(">i2"),
        PRED[:, None].astype(np.float16),
        PRED.astype(str),
        np.asfortranarray(np.eye(5, dtype=np.float16)[PRED]),
        "".join(f"{label:.18e}\r\n" for label in PRED),
        "y_pred\n" + "\n".join(map(str, PRED)) + "\n\n \n",
    ],
    ids=["big-endian", "column", "strings", "matrix", "savetxt", "header"],
)
def test_aligned_files(pred, pair):
    assert np.array_equal(score_files(**pair(TRUE, pred)).confusion_matrix(), confusion_matrix(TRUE, PRED))


def test_aligned_lines(pair, score_split, cells):
    files = pair('New York, NY\n\n"b\n\n\n', "\ufeffNew York, NY \r\n\r\nc")
    assert cells(score_split(**files)) == {("New York, NY", "New York, NY"): 1, ('"b', "c"): 1}
    assert score_split(**pair("1\n\n0\n", "0.9\n\n0.2\n"), threshold=0.5).f1("binary") == 1


@pytest.mark.parametrize(
    ("true", "pred", "message"),
    [
        ("a\nb\n", "a\nb\nc\n", r"true.txt ends after 2 rows, but .*pred.txt has more"),
        ("a\n", "", r"pred.txt ends after 0 rows"),
        (np.arange(3), np.arange(2), r"pred.npy ends after 2 rows"),
        ("a\n\nb\nc\n", "a\n\n\nc\n", r"pred.txt, line 3: the prediction has no value"),
        (np.arange(2), np.array([[0, 1.0], [np.nan, 2]]), r"pred.npy, row 2: the score has no value"),
        (np.array([1, 2, 3]), np.eye(3), "true.npy, row 3"),
        (np.arange(2), np.array([0.2, 0.9]), "threshold="),
        (np.eye(2), np.eye(2), r"true.npy: its shape is \(2, 2\)"),
        (np.array([1, None]), np.arange(2), "true.npy: .*numbers or strings"),
    ],
)
def test_bad_aligned_files(true, pred, message, pair, score_split):
    with pytest.raises(ValueError, match=message):
        score_split(**pair(true, pred))


def lines(text):
    return text.replace(" ", "\n")


@pytest.mark.parametrize(
    ("true", "pred", "header", "rows", "warning"),
    [
        ("true_label a", "predictions a", None, 1, None),
        ("label a", "label a", None, 1, None),
        ("true a", "true a", None, 2, None),
        ("label a a", "label a a", False, 3, None),
        ("label 1 1 0 0", "0 0 0 0", None, 4, None),
        ("label 1 1 0 0", "0 1 0 0 0", None, 4, "'0' is taken as a header"),
        ("label a a b", "mood a b b", None, 3, "'mood' is taken as a header"),
        ("sick 1 1 0 0", "0 1 0 0 0", None, 4, "'sick' is taken as a header"),
        ("sick 1 1 0 0", "1 0 0 0", None, 4, "'sick' is taken as a header"),
        ("mood neg neg pos pos", "mood neg pos pos pos", None, 5, "header=True"),
        ("species a b b", "guess a a b", None, 4, "header=True"),
        ("mood neg neg pos pos", "mood neg pos pos pos", True, 4, None),
        ("mood neg neg pos pos", "mood neg pos pos pos", False, 5, None),
        ("1 1 1 0 0", "unsure 1 0 0 0", None, 5, None),
        ("a b c d", "a b c d", None, 4, None),
        ("0 1 1 0", "0 1 0 0", None, 4, None),
        ("gold silver gold", "gold gold gold", None, 3, None),
        ("gold silver silver", "silver gold silver", None, 3, None),
        ("gold silver silver", "silver silver silver", None, 3, None),
        ("target other target", "target target other", None, 3, None),
        ("gold gold silver", "pred gold gold", None, 2, None),
        ("target a b", "prediction a a", None, 2, None),
        ("gold silver bronze", "gold silver silver", None, 2, "'gold' is taken as a header"),
        ("gold gold silver", "gold gold", None, 2, "'gold' is taken as a header"),
    ],
)
def test_whether_line_1_is_a_header(true, pred, header, rows, warning, pair, score_split, caplog):
    assert score_split(**pair(lines(true), lines(pred)), header=header).n_samples == rows
    assert warning in caplog.text if warning else "header" not in " ".join(caplog.messages).replace("_header", "")


def test_a_header_in_one_of_two_files_of_one_length(pair):
    with pytest.raises(ValueError, match=r"line 1: 'y_true' looks like a header.*header=True.*header=False"):
        score_files(**pair(lines("y_true a b"), lines("a a b")))


@pytest.mark.parametrize("first", ["X", "label"])
@pytest.mark.parametrize("others", ["1\n2\n", "a\nb\n"])
def test_a_first_label_that_recurs_late_is_no_header(first, others, pair, caplog):
    text = f"{first}\n" + others * 600 + f"{first}\n" * 2
    assert score_files(**pair(text, text)).n_samples == 1203
    assert "a header" not in caplog.text


TOKENS = "Ada B-PER\nsaw O\nBob B-PER\n\nin O\nRome B-LOC\n"


@pytest.mark.parametrize(
    ("true", "pred", "rows", "f1"),
    [
        (TOKENS, TOKENS.replace("B-PER", "O", 1), 5, 0.8),
        (lines("O B-PER O O B-LOC O"), lines("O O B-PER O B-LOC O"), 6, 4 / 6),
        (", O\n" + TOKENS, ", B-PER\n" + TOKENS, 6, 5 / 6),
    ],
)
def test_without_tabs_a_conll_line_is_one_label(true, pred, rows, f1, pair, score_split):
    found = score_split(**pair(true, pred, "conll"))
    assert (found.n_samples, found.f1("micro")) == (rows, pytest.approx(f1))


@pytest.mark.parametrize("start", ["", "-DOCSTART-\n\n"])
@pytest.mark.parametrize(("mark", "options"), [("\t", {}), (" ", {"format": "conll"})])
def test_conll_columns_give_a_tag_for_each_token(start, mark, options, pair, cells):
    true = start + TOKENS.replace(" ", mark)
    found = score_files(**pair(true, true.replace("B-PER", "O", 1), "conll"), **options)
    assert cells(found) == {("B-PER", "O"): 1, ("B-PER", "B-PER"): 1, ("O", "O"): 2, ("B-LOC", "B-LOC"): 1}


@pytest.mark.parametrize(("first", "rows"), [("Target\tB-ORG", 3), ("gold\tNN", 3), ("token\tlabel", 2)])
def test_a_first_token_may_be_named_like_a_column(first, rows, pair):
    text = f"{first}\nprice\tNN\nfell\tVB\n"
    assert score_files(**pair(text, text, "conll")).n_samples == rows


@pytest.mark.parametrize(
    ("text", "suffix", "line"),
    [
        ("1,cat\n", "csv", 1),
        ("1\tcat\n", "txt", 1),
        ('{"a": 1}\n', "txt", 1),
        ("Results\nid,label\n1,cat\n2,dog\n", "csv", 2),
        ("# sent_id = 1\n# text = Hi\n1\tHi\tINTJ\n", "conllu", 3),
        ("# comment\n" * 1500 + "1\tHi\tINTJ\n", "conllu", 1501),
        ("# sent_id = 1\n1\tHi\thi\tINTJ\n", "conll", 2),
        ("1\tHi\thi\tINTJ\t_\t_\t0\troot\t_\t_\n", "conll", 1),
    ],
    ids=["comma", "tab", "JSON", "title", "CoNLL-U", "late", "comment", "ten columns"],
)
def test_lines_of_several_columns_are_refused(text, suffix, line, pair):
    with pytest.raises(ValueError, match=f"line {line}: .*several columns"):
        score_files(**pair(text, text, suffix))


@pytest.mark.parametrize("header", ["", "label\n", '"label"\n'])
def test_one_column_of_csv_may_quote_its_delimiters(header, pair, score_split, cells, caplog):
    true = header + '"Salem, OR"\n"a;b"\n"5"" disk"\nSalem\n' * 2
    expected = {(label, label): 2 for label in ("Salem, OR", "a;b", '5" disk', "Salem")}
    assert cells(score_split(**pair(true, true, "csv"))) == expected
    assert not caplog.records


def test_commas_below_a_header_may_be_in_numbers_or_prose(pair):
    assert score_files(**pair(lines("label 1 0"), lines("score 0,9 0,2"), "csv"), threshold=0.5).f1("binary") == 1
    text = "label\nSalem, OR\nAustin, TX\n"
    assert score_files(**pair(text, text, "csv")).labels == ("Austin, TX", "Salem, OR")


def test_an_answer_may_hold_a_tab(pair):
    assert score_files(**pair("a\nb\n", "a\nWell,\tno\n"), labels="a,b").accuracy() == 0.5


def test_empty_columns_may_end_each_line(pair, cells, caplog):
    found = score_files(**pair('label,,\na,,\n"b,",,\n,,\n', "pred;\na;\na;\n;\n", "csv"))
    assert cells(found) == {("a", "a"): 1, ("b,", "a"): 1}
    assert not caplog.records


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("# Exported\n# by a script\nlabel\na\nb\na\n", "line 3: 'label' looks like a header"),
        ('a\n"b\nc"\na\n', "line 2: this opens a quote"),
    ],
)
def test_lines_that_may_be_no_values(text, warning, pair, caplog):
    score_files(**pair(text, text, "csv"))
    assert warning in caplog.text


def test_punctuation_may_be_a_label(pair):
    text = 'label\n;\n","\n.\n;\n","\n.\n'
    assert score_files(**pair(text, text, "csv")).labels == (",", ".", ";")


def test_a_very_long_line_is_refused_by_its_limit(pair):
    text = "a\n" + "7" * 10**6 + "\n"
    with pytest.raises(ValueError, match=r"line 2: .*10,000 characters"):
        score_files(**pair(text, text))
