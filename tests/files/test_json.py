"""JSON Lines and JSON arrays. Each test runs with the json module alone, and with DuckDB finding the values."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamf1 import score_files
from streamf1._files.labels import spelling
from streamf1._files.readers import json_rows, json_values, text
from streamf1._files.roles import PRED


@pytest.fixture(autouse=True, params=["json", "DuckDB"])
def _engine(request, monkeypatch):
    monkeypatch.setattr(json_rows, "_FEW_BYTES", 0 if request.param == "DuckDB" else 2**30)


def jsonl(*pairs):
    return "".join(json.dumps({"y_true": true, "y_pred": pred}) + "\n" for true, pred in pairs)


def test_json_scores_may_change_type_between_rows(write, score_split, cells):
    path = write(jsonl((1, True), (0, "0.2"), (1, 1e30), (0, 1)), "a.jsonl")
    assert cells(score_split(path, score="y_pred", threshold=0.5)) == {(1, 1): 2, (0, 0): 1, (0, 1): 1}


def test_json_types_may_change_between_rows(write, score_split, cells):
    rows = jsonl((1, 1.0), ("1", True), (1.0, 1), (2**53 + 1, "2"))
    content = "\ufeff" + rows.replace("\n", "\r\n \n", 1) + '{"y_pred": 2, "y_true": 2}' * 2
    assert cells(score_split(write(content, "a.jsonl"))) == {(1, 1): 3, (2**53 + 1, 2): 1, (2, 2): 2}
    assert cells(score_split(write(jsonl((1.0, 1), (2**53 + 1, 1)), "a.jsonl"))) == {
        (1, 1): 1,
        (2**53 + 1, 1): 1,
    }


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('{"y_true": "a"}', "line 2: column 'y_pred' has no value"),
        ('{"y_true": "a", "y_pred": NaN}', "line 2: column 'y_pred' has no value"),
        ('{"y_true": "a", "y_pred": "a"', "line 2: this is not JSON"),
        ('{"y_true": "a", "y_pred": "a"},', "line 2: this is not JSON"),
        ('{"y_true": "a", "y_pred": {"label": "a"}}', "line 2: column 'y_pred' holds"),
        ('{"y_true": "a", "y_pred": "a",}', "line 2: this is not JSON"),
        ('{"y_true": "a", "y_pred": "a", "x": [1, ]}', "line 2: this is not JSON"),
        ('{"y_true": "a", "y_pred": "a", "x": tru}', "line 2: this is not JSON"),
        ("null", "line 2: None is not an object"),
    ],
)
def test_bad_json_lines(row, message, write, score_split):
    with pytest.raises(ValueError, match=message):
        score_split(write(jsonl(("a", "a")) + row + "\n" + jsonl(("a", "a")), "a.jsonl"))


@pytest.mark.parametrize("end", ["", ",", ",]", "] [", "} ]"])
def test_a_json_array_must_be_whole(end, write):
    with pytest.raises(ValueError, match=r"a\.json, line \d"):
        score_files(write("[" + jsonl(("a", "a")) + end, "a.json"))


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("key", ["rows", "test set", "data.rows"])
def test_an_object_that_holds_the_rows_under_a_key(key, indent, write):
    value = [{"label": "a", "pred": "a"}, {"label": "a", "pred": "b"}]
    for step in reversed(key.split(".")):
        value = {"model": "m", step: value}
    with pytest.raises(ValueError, match=f"one JSON object, with a list of rows under the key '{key}'") as refusal:
        score_files(write(json.dumps(value, indent=indent), "a.json"))
    query = str(refusal.value).partition("this query: ")[2]
    assert score_files(sql=query).accuracy() == 0.5


@pytest.mark.parametrize("form", ["lines", "array"])
@pytest.mark.parametrize(("name", "answer"), [("pred", {"pred": "a"}), ("r.é", {"r": {"é": "a"}})])
def test_a_named_key_may_first_appear_late(form, name, answer, write, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 500)
    rows = [{"label": "a"}] * 150 + [{"label": "a"} | answer] * 50
    path = write(json.dumps(rows) if form == "array" else "\n".join(map(json.dumps, rows)), "a.json")
    assert score_files(path, pred=name, labels_from_truth=True).accuracy() == 0.25
    with pytest.raises(ValueError, match="no column is named 'other'"):
        score_files(path, pred="other")


@pytest.mark.parametrize("odd", [["yes"], [], {"label": "yes"}, [{"a": 1}]])
@pytest.mark.parametrize("at", [0, 2])
def test_an_answer_that_is_a_list_or_an_object_is_one_miss(odd, at, write, score_split):
    answers = ["yes"] * 3
    answers.insert(at, odd)
    path = write("\n".join(json.dumps({"label": "yes", "r": {"label": each}}) for each in answers), "a.jsonl")
    found = score_split(path, pred="r.label", labels="yes,no")
    assert (found.n_samples, found.accuracy()) == (4, 0.75)


def test_the_last_of_a_repeated_key_counts(write, cells):
    rows = ['{"label": "a", "pred": "x", "pred": "b"}', '{"label": "a", "pred": "b", "meta": {"pred": "x"}}']
    assert cells(score_files(write("\n".join(rows), "a.jsonl"))) == {("a", "b"): 2}


def test_escapes_and_odd_keys(write, cells):
    key = 'it\'s "a\\b" *'
    path = write(json.dumps({"label": "é\n1", key: 'a"b'}) + "\n" + json.dumps({"label": "x", key: "x"}), "a.jsonl")
    assert cells(score_files(path, pred=key)) == {("é\n1", 'a"b'): 1, ("x", "x"): 1}


LABELS = st.text('a,"\\[]{é n', max_size=3) | st.integers(-(2**70), 2**70) | st.floats() | st.booleans() | st.none()


@given(st.lists(LABELS, min_size=1) | st.lists(st.none() | st.lists(LABELS, max_size=3), min_size=1), st.booleans())
def test_duckdb_finds_what_the_json_module_decodes(values, is_spaced):
    def spelled(value):
        return list(map(spelled, value)) if isinstance(value, list) else spelling(value)

    form = "\n {}\n" if is_spaced else "{}\n"
    data = "".join(form.format(json.dumps({"other": value, "r": [{"a": value}]})) for value in values).encode()
    lines, found = json_values.extract(data, {PRED: ("r", -1, "a")}, ())
    assert spelled(found[PRED].to_pylist()) == spelled(values)
    assert len(lines) == len(values)
