"""Each layout gives the scores of scikit-learn or of the library's own call, however the file is saved or cut."""

import json
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import f1_score

import streamf1
from streamf1 import score_files
from streamf1._files.display import chosen_labels, read_names
from streamf1._files.options import Options
from streamf1._files.pipeline import compare_files, count_files
from streamf1._files.readers import text
from streamf1._files.states import merge_states

ROWS = 60
NAMES = np.array(["cat", "dog", "red fox"])
rng = np.random.default_rng(0)
TRUE, PRED, OTHER = rng.integers(0, 3, (3, ROWS))
SCORES = rng.random((ROWS, 3)).round(3)
HOT, HOT_PRED = rng.random((ROWS, 3)) < 0.4, SCORES >= 0.5
USERS = rng.integers(0, 25, ROWS)
SAVERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path, index=False, row_group_size=7),
}


def each(pattern, matrix):
    return {pattern.replace("*", name): matrix[:, at] for at, name in enumerate(NAMES)}


def joined(matrix, mark="|"):
    return [mark.join(NAMES[row]) for row in matrix]


def sentences(numbers):
    tags = np.array(["O", "B-A", "I-A"])
    return [tags[np.roll(numbers, at)[: 1 + at % 5]].tolist() for at in range(ROWS)]


@pytest.fixture(params=SAVERS)
def save(request, tmp_path):
    def save(columns, name="rows"):
        path = tmp_path / f"{name}.{request.param}"
        SAVERS[request.param](pd.DataFrame(columns), path)
        return path

    return save


@pytest.fixture
def score(save, tmp_path, monkeypatch):
    """Scores columns in one pass, and checks that small blocks and merged shards give the same counts."""

    def score(columns, **options):
        frame = pd.DataFrame(columns)
        whole = score_files(save(frame), **options)
        monkeypatch.setattr(text, "BLOCK_BYTES", 200)
        assert score_files(save(frame), **options) == whole
        states = [tmp_path / "a.f1", tmp_path / "b.f1"]
        half = len(frame) // 2
        for state, part in zip(states, (frame[:half], frame[half:][frame.columns[::-1]]), strict=True):
            score_files(save(part, "shard"), **options).save(state)
        assert merge_states(states) == whole
        return whole

    return score


MULTILABEL = {
    "joined": ({"label": joined(HOT), "pred": joined(HOT_PRED, " | ")}, {"split": "|"}),
    "printed": ({"label": [str(NAMES[row].tolist()) for row in HOT], "pred": joined(HOT_PRED, ",")}, {"split": ","}),
    "vectors": ({"label": HOT.astype(int).tolist(), "pred": list(HOT_PRED * 1.0)}, {"multi_hot": True}),
    "score vectors": (
        {"label": HOT.tolist(), "p": SCORES.tolist()},
        {"multi_hot": True, "score": "p", "threshold": 0.5},
    ),
    "pairs": (each("*_true", HOT * 1) | each("*_pred", HOT_PRED), {"true": "*_true", "pred": "*_pred"}),
    "score pairs": (each("*", HOT) | each("p_*", SCORES), {"true": "*", "score": "p_*", "threshold": 0.5}),
    "listed columns": (
        each("*", HOT) | each("p *", HOT_PRED),
        {"true": "red fox,cat,dog", "pred": "p red fox, p cat, p dog"},
    ),
    "joined and scores": (
        {"label": joined(HOT)} | each("p_*", SCORES),
        {"split": "|", "score": "p_*", "threshold": 0.5},
    ),
}


@pytest.mark.parametrize("case", MULTILABEL)
def test_multilabel(case, score, caplog):
    columns, options = MULTILABEL[case]
    accumulator = score(columns, **options)
    assert accumulator.f1(None) == pytest.approx(f1_score(HOT, HOT_PRED, average=None))
    assert accumulator.f1("samples") == pytest.approx(f1_score(HOT, HOT_PRED, average="samples", zero_division=0))
    assert (accumulator.n_samples, caplog.messages) == (ROWS, [])


def test_matrices_in_npy_files(tmp_path, write):
    true, scores = np.c_[HOT, np.zeros(ROWS)], np.c_[SCORES, np.zeros(ROWS)]
    np.save(tmp_path / "a.npy", true)
    np.save(tmp_path / "b.npy", scores)
    files = {"true_file": tmp_path / "a.npy", "pred_file": tmp_path / "b.npy"}
    accumulator = score_files(**files, multi_hot=True, threshold=0.5, names=write("w\nx\ny\nz\n", "names.txt"))
    assert accumulator.f1("macro") == pytest.approx(f1_score(true, scores >= 0.5, average="macro", zero_division=0))
    assert accumulator.labels == tuple("wxyz")


@pytest.mark.parametrize(
    ("columns", "given", "labels"),
    [
        (each("prob_*", SCORES), "prob_*", NAMES),
        (each("*", SCORES), "cat,dog,red fox", NAMES),
        (each("*", SCORES), list(NAMES), NAMES),
        (each("*", SCORES), "*", NAMES),
        ({"p": SCORES.tolist()}, "p", np.arange(3)),
    ],
)
def test_a_score_for_each_class(columns, given, labels, score):
    expected = streamf1.ConfusionAccumulator().update(labels[TRUE], labels[SCORES.argmax(1)])
    assert score({"label": labels[TRUE]} | columns, score=given) == expected


def test_an_exact_name_wins_over_a_star_or_a_list(write):
    path = write('label,"a,b",a,b,p*,p1,p2\n1,x,y,z,0.9,0,0\n0,x,y,z,0.1,1,1\n')
    assert score_files(path, score="p*", threshold=0.5, group_by="a,b").f1("micro") == {"x": 1}


def test_counts(score):
    counts = rng.integers(0, 10**12, ROWS) * (TRUE > 0)
    expected = streamf1.ConfusionAccumulator().add_counts(TRUE, PRED, counts)
    assert score({"label": TRUE, "pred": PRED, "n": counts}, count="n") == expected


@pytest.mark.parametrize("strict", [False, True])
def test_spans(strict, score):
    true, pred = sentences(TRUE), sentences(PRED)
    expected = streamf1.SpanAccumulator(strict=strict).update(true, pred)
    assert score({"label": true, "pred": list(map(" ".join, pred))}, spans=True, strict=strict) == expected


def test_numbered_and_padded_tags(save, write):
    path = save({"label": [[1, -100, 2, 0], [1, 0]], "pred": [[1, 0, 2, 0], [0, 0]]})
    spans = score_files(path, spans=True, ignore_label=-100, names=write('["O", "B-A", "I-A"]', "tags.json"))
    assert spans.f1("micro") == pytest.approx(2 / 3)


@pytest.mark.parametrize(("column", "published"), [("2", 0.4186), ("3", 0.4078)])
def test_published_entity_scores(column, published, data, caplog):
    spans = score_files(data / "wnut17_tags.conll", spans=True, true="1", pred=column)
    assert (round(spans.f1("micro"), 4), caplog.messages) == (published, [])


def test_several_group_keys(score):
    columns = {"label": [1] * 4, "pred": [1, 0, 1, 0], "a": ["x/y", "x", "x\\", "x"], "b": ["z", "y/z", "1.0", "1"]}
    assert score(columns, group_by="a,b").f1("micro") == {r"x\/y/z": 1, r"x/y\/z": 0, r"x\\/1": 1, "x/1": 0}


@pytest.mark.parametrize(
    ("every", "groups"),
    [
        ("hour", ["1969-12-31T23:00", "2023-12-31T23:00", "2024-01-01T00:00", "2024-01-07T22:00"]),
        ("day", ["1969-12-31", "2023-12-31", "2024-01-01", "2024-01-07"]),
        ("week", ["1969-12-29", "2023-12-25", "2024-01-01"]),
        ("month", ["1969-12", "2023-12", "2024-01"]),
    ],
)
def test_time(every, groups, score, tmp_path):
    times = ["2024-01-08T00:30:00+02:00", "2024-01-01", "2023-12-31 23:59:59.999999999Z", "1969-12-31T23:30:00"]
    columns, options = {"label": [1] * 4, "pred": [1, 0, 1, 0]}, {"time": "t", "every": every}
    grouped = score(columns | {"t": times}, **options)
    assert list(grouped) == groups
    stamps = pa.array(pd.to_datetime(times, format="ISO8601", utc=True).tz_convert("Asia/Tokyo"))
    pq.write_table(pa.table(columns | {"t": stamps}), tmp_path / "typed.parquet")
    assert score_files(tmp_path / "typed.parquet", **options) == grouped


@pytest.mark.parametrize("day", [date(2024, 2, 29), datetime(2024, 2, 29, 5, tzinfo=UTC), "2024-02-29 05:00:00 UTC"])
def test_time_beside_a_group(day, tmp_path):
    pq.write_table(pa.table({"label": [1, 1], "pred": [1, 1], "g": ["a"] * 2, "t": [day, None]}), tmp_path / "a.pq")
    grouped = score_files(tmp_path / "a.pq", group_by="g", time="t", every="week", skip_missing=True)
    assert (list(grouped), grouped.n_samples) == (["a/2024-02-26"], 1)


@pytest.mark.parametrize("users", [USERS, USERS * 1.0, [f" {user}" for user in USERS]])
def test_clusters(users, score):
    expected = streamf1.GroupedAccumulator(streamf1.ClusteredAccumulator(streamf1.ConfusionAccumulator()))
    expected.update(NAMES[TRUE], NAMES[PRED], clusters=USERS, groups=OTHER)
    columns = {"label": NAMES[TRUE], "pred": NAMES[PRED], "user": users, "g": OTHER}
    assert score(columns, cluster_by="user", group_by="g") == expected


def test_every_threshold(score):
    expected = streamf1.GroupedAccumulator(streamf1.ThresholdAccumulator(scale="probability"))
    expected.update(HOT[:, 0], SCORES[:, 0], groups=OTHER, sample_weight=PRED / 2)
    columns = {"label": np.where(HOT[:, 0], "fraud", "ok"), "p": SCORES[:, 0], "g": OTHER, "w": PRED / 2}
    assert score(columns, score="p", scale="probability", pos_label="fraud", group_by="g", weight="w") == expected


def test_every_threshold_of_several_labels(score):
    expected = streamf1.ThresholdAccumulator(3, scale="logit").update(HOT, SCORES)
    assert score(each("y_*", HOT) | each("p_*", SCORES), true="y_*", score="p_*", scale="logit") == expected


@pytest.mark.parametrize("classes", [NAMES, np.array(["0", "1", "2"])])
def test_a_closed_set_of_labels(classes, score):
    answers = [[classes[label], f"Sorry, {at}", None][at % 3] for at, label in enumerate(PRED)]
    answers[1] = "no " * 10**4
    accumulator = score({"label": classes[TRUE], "pred": answers}, labels_from_truth=True)
    labels = chosen_labels(accumulator, None, True)
    assert labels == chosen_labels(accumulator, ",".join(classes), False) == list(classes)
    expected = f1_score(classes[TRUE], list(map(str, answers)), labels=classes, average="macro")
    assert accumulator.f1("macro", labels=labels) == pytest.approx(expected)
    assert accumulator.confusion_matrix()[:, accumulator.labels.index("(missing)")].sum() == ROWS // 3


def test_na_and_absent_lists_are_missing_answers(write, cells, caplog):
    assert cells(score_files(write("label,pred\n0,NA\n1,\n1,1\n"), labels="0,1")) == {
        ("0", "(missing)"): 1,
        ("1", "(missing)"): 1,
        ("1", "1"): 1,
    }
    lists = score_files(write('{"label": ["a"]}\n{"label": ["a"], "pred": ["a"]}', "a.jsonl"), labels_from_truth=True)
    assert lists.f1("classwise") == {"(missing)": 0, "a": pytest.approx(2 / 3)}
    assert all("streamf1.evaluate" in message for message in caplog.messages)


def test_chosen_labels_take_the_type_of_the_counts(caplog):
    accumulator = streamf1.ConfusionAccumulator().update([0, 1], [0, 1])
    assert chosen_labels(accumulator, "1.0, 7", False) == [1, 7]
    assert "has 7, which no row has" in caplog.text
    with pytest.raises(ValueError, match="all integers"):
        chosen_labels(accumulator, "cat", False)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffcat\r\ncrane\r\ncrane\r\n",
        json.dumps(["cat", "crane", "crane"]),
        json.dumps({"2": "crane", "1": "crane", "0": "cat"}),
        json.dumps({"model_type": "bert", "id2label": {"0": "cat", "1": "crane", "2": "crane"}}),
    ],
)
def test_names(content, write):
    names = write(content, "names")
    assert read_names(names, [0, 1, 2, 3]) == {0: "cat", 1: "crane (1)", 2: "crane (2)"}
    named = score_files(write("label,pred\n0,0\n1,2\n3,3\n"), names=names)
    assert named.f1("classwise") == {"3": 1, "cat": 1, "crane (1)": 0, "crane (2)": 0}


def test_names_that_do_not_fit(write, caplog):
    with pytest.raises(TypeError, match="takes a file"):
        score_files(write("label,pred\n0,0\n"), names=["cat"])
    with pytest.raises(ValueError, match=r"names\.json: this is no file of names"):
        read_names(write('{"cat": 0}', "names.json"), [0])
    assert read_names(write("cat\n", "names.txt"), ["a"]) == {}
    assert "is not used" in caplog.text


def test_models_on_independent_rows(save):
    columns = {"label": NAMES[TRUE], "a": NAMES[PRED], "b": NAMES[OTHER]}
    expected = streamf1.PairedAccumulator().update(*columns.values())
    files = [save({"label": columns["label"], "pred": columns[name]}, name) for name in "ab"]
    for options in (Options(save(columns), pred=["a", "b"]), Options(files)):
        first, second = compare_files(options)
        assert (first.counts, first.paired, second.counts, second.paired) == (expected.a, None, expected.b, expected)


def test_models_that_give_scores(save):
    path = save({"label": HOT[:, 0], "a": SCORES[:, 0], "b": SCORES[:, 1]})
    expected = streamf1.PairedAccumulator().update(HOT[:, 0], *HOT_PRED.T[:2])
    assert compare_files(Options(path, pred=["a", "b"], threshold=0.5))[1].paired == expected
    binned = streamf1.ThresholdAccumulator(scale="logit").update(HOT[:, 0], SCORES[:, 1])
    assert compare_files(Options(path, pred=["a", "b"], scale="logit"))[1].counts.total() == binned


def test_plain_labels_can_be_clustered_by_row(save):
    models = compare_files(Options(save({"label": TRUE, "a": PRED, "b": OTHER}), pred=["a", "b"]), by_row=True)
    expected = streamf1.ClusteredAccumulator(streamf1.ConfusionAccumulator())
    assert models[1].counts == expected.update(TRUE, OTHER, clusters=range(ROWS))


def test_aligned_files_of_joined_labels(write):
    files = {"true_file": write("a b\n\nb\n", "true.txt"), "pred_file": write("a\n\nb\n", "pred.txt")}
    assert score_files(**files, split=" ").accuracy() == 2 / 3


def test_other_rows_are_clustered_by_row(save, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 200)
    path = save({"label": joined(HOT), "a": joined(HOT_PRED), "b": joined(HOT)})
    expected = streamf1.ClusteredAccumulator(streamf1.MultilabelAccumulator())
    expected.update_sets(*([NAMES[row].tolist() for row in side] for side in (HOT, HOT_PRED)), clusters=range(ROWS))
    first, second = compare_files(Options(path, pred=["a", "b"], split="|"))
    assert first.counts == expected == count_files(Options(path, pred="a", split="|"), intervals=True).counts
    assert (second.name, second.counts.total().accuracy(), second.paired) == ("b", 1, None)


PAIRS = {"true": "t_*", "pred": "p_*"}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("label,a,b / a,1,0 / c,1,0", {"score": "a,b"}, "line 3: column 'label' is 'c', which the scores cannot"),
        ("label,a,b / a,1,0 / b,1,", {"score": "a,b"}, "line 3: column 'b' has no value"),
        ("label,a,b / a,1,0", {"score": "a,b", "threshold": 0.5}, "the highest score wins"),
        ("label,a,b / a,1,0", {"score": "a,c"}, "no column is named 'c'"),
        ("label,pred / 0 1,0 1 / 0 1,0 1 1", {"multi_hot": True}, "line 3: column 'pred' has 3 values, where 2"),
        ("label,pred / 0 1,0 1 / 0 1,0 0.7", {"multi_hot": True}, "line 3: column 'pred' has 0.7 .*threshold="),
        ("label,pred / 0 1,0 1 / 0 x,0 1", {"multi_hot": True}, "line 3: column 'label' holds 'x'"),
        ("label,pred / 0 1,0 1 / 0 1,", {"multi_hot": True}, "line 3: column 'pred' has no value"),
        ("label,pred / 01,01", {"multi_hot": True}, "line 2: column 'label' holds one value"),
        ("t_a,t_b,p_a,p_c / 1,0,1,0", PAIRS, "do not pair up: 'b', 'c'"),
        ("t_a,t_b,p_a,p_b / 1,0,1,0 / 1,2,1,0", PAIRS, "line 3: .*has 2 among"),
        ("label,pred / O O,O O / O O,O", {"spans": True}, "line 3: column 'pred' has 1 tags, but the truth has 2"),
        ("label,pred / O O,O O / O O,O S-A", {"spans": True}, "line 3: column 'pred' has 'S-A'.*scheme="),
        ("label,pred,n / a,a,1 / a,b,0.5", {"count": "n"}, "line 3: column 'n' is 0.5.*weight="),
        ("label,pred,n / a,a,1 / a,b,-1", {"count": "n"}, "line 3: column 'n' is -1"),
        ("label,pred,n / a,a,1 / a,b,", {"count": "n"}, "line 3: column 'n' has no value"),
        ("label,pred,a,b / a,a,1,1 / a,a,1,", {"group_by": "a,b"}, "line 3: column 'b' has no value"),
        ("label,pred,u / a,a,1 / a,a, ", {"cluster_by": "u"}, "line 3: column 'u' has no value"),
        ("label,pred,t / a,a,2024-01-01 / a,a,1/2/2024", {"time": "t", "every": "day"}, "line 3: .*not an ISO"),
        ("label,pred,t / a,a,1704101212012", {"time": "t", "every": "day"}, "line 2: .*not an ISO"),
        ("label,p / 1,0.5 / 0,2", {"score": "p", "scale": "probability"}, "line 3: column 'p' has 2.*scale='logit'"),
        ("label,p / a,0.5 / b,0.1", {"score": "p", "scale": "probability"}, "pos_label="),
        ("label,pred / a,a / ,a", {"labels": "a"}, "line 3: column 'label' has no value"),
    ],
)
def test_faults_name_their_place(content, options, message, write, score_split):
    with pytest.raises(ValueError, match=message):
        score_split(write(content.replace(" / ", "\n") + "\n"), **options)


@pytest.mark.parametrize("keys", [{}, {"group_by": "g", "cluster_by": "g"}])
def test_counted_scores_are_binned_like_their_rows(keys, write):
    counted = write("label,p,g,k\n1,0.9,x,2\n0,0.4,y,1\n1,0.2,y,0\n", "a.csv")
    rows = write("label,p,g\n1,0.9,x\n1,0.9,x\n0,0.4,y\n", "b.csv")
    options = {"score": "p", "scale": "probability"}
    assert score_files(counted, count="k", **options, **keys) == score_files(rows, **options, **keys)
    with pytest.raises(ValueError, match="only by cluster"):
        count_files(Options(counted, count="k", **options), intervals=True)


def test_names_beside_labels_that_start_at_one(write, caplog):
    names = write("cat\ndog\n", "names.txt")
    assert read_names(names, [1]) == {1: "dog"}
    assert not caplog.messages
    read_names(names, [1, 2])
    assert "one off" in caplog.text


def test_a_table_that_is_named_conll_keeps_its_header(write):
    table = "token\ty_true\ty_pred\nx\ta\ta\ny\tb\ta\n"
    assert score_files(write(table, "a.conll")) == score_files(write(table, "a.tsv"))


def test_columns_without_a_header_may_be_given_as_integers(write):
    assert score_files(write("x,a,a\ny,b,a\n"), header=False, true=2, pred=3).accuracy() == 0.5
