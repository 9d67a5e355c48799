"""Tables that are read side by side must describe the same rows, and a value means the same through a join."""

import datetime
import tempfile
import unicodedata
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamf1 import compare, score_files
from streamf1._files import limits
from streamf1._files.readers import text

NOON = datetime.datetime(2024, 3, 10, 12)


def model(ids, name="id"):
    """Rows that are sorted by label. The model is right on the first half of each label's ids."""
    return f"{name},label,pred\n" + "".join(f"{key},{key // 20},{key // 20 ^ (key % 20 > 9)}\n" for key in ids)


@pytest.mark.parametrize("name", ["id", "sample_id", "ImageId", "qid", "filename"])
def test_models_whose_ids_disagree_are_not_paired_by_position(name, write, caplog, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 64)
    old, new = write(model(range(40), name), "old.csv"), write(model([*range(20), *range(39, 19, -1)], name), "new.csv")
    message = (
        rf"new.csv, line 22: column '{name}' is '39', but in .*old.csv, line 22 it is '20'.*id='{name}'.*by_position"
    )
    with pytest.raises(ValueError, match=message):
        compare(old, new)
    assert compare(old, new, id=name).to_dict() != compare(old, new, by_position=True).to_dict()
    assert not caplog.text


def test_ids_made_for_each_run_are_paired_with_a_warning(write, caplog):
    old, new = (write(model(range(40)).replace("\n", f"\n{run}")[:-3], f"{run}.csv") for run in ("old", "new"))
    confirmed = compare(old, new, by_position=True).to_dict()["models"]
    assert not caplog.text
    assert compare(old, new).to_dict()["models"] == confirmed
    assert "no value of 'id' in common" in caplog.text


def test_ids_that_agree_or_name_no_row_are_quiet(write, caplog):
    old = write("id,run_id,label,pred\n1,7,a,a\n2,7,b,a\n", "old.csv")
    compare(old, write("id,run_id,label,pred\n1.0,8,a,a\n2.0,8,b,b\n", "new.csv"))
    compare(old, write("run_id,label,pred\n8,a,a\n8,b,b\n", "other.csv"))
    assert not caplog.text


def at(unit, zone=None):
    return pa.array([NOON, NOON + datetime.timedelta(milliseconds=500)], pa.timestamp(unit, zone))


SAME_IDS = {
    "decimal places": (["1.00", "20.0"], [1, 20]),
    "decimals": ([Decimal("1.00"), Decimal("20.00")], ["1", "20"]),
    "fractions": ([1.5, 2.0], ["1.5", "2"]),
    "R's exponents": (["1e+05", "7"], [100_000, 7]),
    "large integers": (pa.array([2**64 - 1, 2**64 - 2], pa.uint64()), [str(2**64 - 1), str(2**64 - 2)]),
    "large floats": ([2.0**60, 3.0], [2**60, 3]),
    "accents": (["café.jpg", "b"], [unicodedata.normalize("NFD", "café.jpg"), "b"]),
    "bytes": ([b"a", b"b"], ["a", "b"]),
    "units of time": (at("us"), at("ns")),
    "zones": (at("ms", "Asia/Tokyo"), at("ns", "UTC")),
    "times and text": (at("ns"), ["2024-03-10T12:00:00", "2024-03-10 12:00:00.500"]),
    "zoned times and text": (at("us", "Asia/Tokyo"), ["2024-03-10 21:00:00+09:00", "2024-03-10 21:00:00.500000+09:00"]),
    "dates": ([NOON.date(), datetime.date(2024, 3, 11)], [NOON.replace(hour=0), datetime.datetime(2024, 3, 11)]),
    "durations": (pa.array([1, 2], pa.duration("s")), pa.array([10**9, 2 * 10**9], pa.duration("ns"))),
}


@pytest.mark.parametrize(("ours", "theirs"), SAME_IDS.values(), ids=SAME_IDS)
def test_ids_that_mean_the_same_match(ours, theirs, caplog):
    true, pred = pa.table({"id": ours, "label": ["a", "b"]}), pa.table({"id": theirs, "pred": ["a", "b"]})
    assert score_files(true_file=true, pred_file=pred.take([1, 0]), id="id").f1("micro") == 1
    assert score_files(true_file=true, pred_file=pred).f1("micro") == 1
    assert not caplog.text


@pytest.mark.parametrize("ids", [["1.1", "1.10"], ["007", "7"], ["a", "A"], ["1e5", "100000"], [2**60, 2**60 + 1]])
def test_ids_that_differ_stay_apart(ids):
    true, pred = pa.table({"id": ids, "label": ["a", "b"]}), pa.table({"id": ids[::-1], "pred": ["b", "a"]})
    assert score_files(true_file=true, pred_file=pred, id="id").f1("micro") == 1


VALUES = {
    "float16": pa.array(np.array([0.9, 0.1], np.float16)),
    "float32": pa.array([0.9, 0.1], pa.float32()),
    "decimals": pa.array([Decimal("0.90"), Decimal("0.10")]),
    "long decimals": pa.array([Decimal(10**45 + 1), Decimal(10**45 + 2)], pa.decimal256(50)),
    "zoned times": at("us", "Asia/Tokyo"),
    "nanoseconds": pa.array([10**18 + 1, 10**18 + 2], pa.timestamp("ns")),
    "durations": pa.array([90_000, 1], pa.duration("s")),
    "times of day": pa.array([datetime.time(1), datetime.time(2)]),
    "dates": pa.array([0, 86_400_000], pa.date64()),
    "bytes": pa.array([b"\xff", b"a"]),
    "large integers": pa.array([2**64 - 1, 2**64 - 2], pa.uint64()),
    "booleans": pa.array([True, False]),
}
USES = {
    "group": {"group_by": "value"},
    "cluster": {"cluster_by": "value"},
    "time": {"time": "value", "every": "hour"},
    "weight": {"weight": "value"},
    "score": {"score": "value", "threshold": 0.9},
    "label": {"pred": "value", "labels": [0, 1]},
}


def outcome(*paths, **options):
    try:
        return score_files(*paths, **options).to_bytes()
    except ValueError:
        return "refused"


@pytest.mark.parametrize("values", VALUES.values(), ids=VALUES)
def test_a_value_means_the_same_through_a_join(values, tmp_path):
    table = pa.table({"id": [1, 2], "label": [1, 0], "pred": [1, 1], "value": values})
    pq.write_table(table, whole := tmp_path / "whole.parquet")
    pq.write_table(table.drop_columns("label").take([1, 0]), pred := tmp_path / "pred.parquet")
    joined = {"true_file": table.select(["id", "label"]), "pred_file": pred, "id": "id"}
    assert outcome(whole, group_by="value") != "refused"
    assert [use for use, options in USES.items() if outcome(**joined, **options) != outcome(whole, **options)] == []


def test_float16_keeps_its_side_of_a_threshold():
    true, pred = pa.table({"id": [1, 2], "label": [1, 0]}), pa.table({"id": [1, 2], "p": VALUES["float16"]})
    assert score_files(true_file=true, pred_file=pred, id="id", score="p", threshold=0.9).f1("micro") == 1


@pytest.mark.parametrize("name", ["matched=0", "id=3", "row0=1", "run[1]*", "it's ?"])
def test_the_name_of_the_temporary_folder_does_not_matter(name, tmp_path, write, monkeypatch):
    (tmp_path / name).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / name))
    true, pred = write("id,label\n1,a\n2,b\n", "true.csv"), write("id,pred\n2,b\n1,b\n", "pred.csv")
    assert score_files(true_file=true, pred_file=pred, id="id").f1("micro") == 0.5


@pytest.mark.parametrize(
    ("options", "same", "other"),
    [
        ({"time": "key", "every": "day"}, "2024-03-01T09:00:00Z", "2024-03-05"),
        ({"group_by": "key"}, "2024-03-01 ", "other"),
        ({"cluster_by": "key"}, " 2024-03-01", "other"),
    ],
)
def test_a_key_that_both_tables_have_is_the_true_tables(options, same, other, write, caplog):
    true = write("id,label,key\n1,a,2024-03-01\n2,b,2024-03-02\n", "true.csv")

    def joined(pred):
        return score_files(true_file=true, pred_file=write(pred, "pred.csv"), id="id", **options)

    expected = joined("id,pred\n1,a\n2,a\n")
    assert joined(f"id,pred,key\n2,a,2024-03-02\n1,a,{same}\n") == expected
    assert not caplog.text
    assert joined(f"id,pred,key\n2,a,2024-03-02\n1,a,{other}\n") == expected
    assert f"both have the column 'key', with other values. That of {true} is taken" in caplog.text


@pytest.mark.slow
def test_two_hundred_models_are_joined(monkeypatch):
    rng, size = np.random.default_rng(0), 3000
    true = rng.integers(0, 3, size)
    preds = np.where(rng.random((200, size)) < 0.8, true, 0)
    tables = [pa.table({"id": np.arange(size), "label": true, "pred": pred}) for pred in preds]
    tables = [table.take(rng.permutation(size)) for table in tables]
    found = {
        entry["name"]: entry["score"] for entry in compare(*tables, id="id", metric="accuracy").to_dict()["models"]
    }
    assert sorted(found.values()) == pytest.approx(sorted((preds == true).mean(axis=1)))
    with pytest.raises(ValueError, match=r"1 id of .* model 1 is missing from .* model 10: .*skip_missing"):
        compare(*tables[:9], tables[9][1:], id="id")
    kept = np.delete(np.arange(size), [tables[at]["id"][0].as_py() for at in (1, 9)])
    fewer = compare(
        tables[0], tables[1][1:], *tables[2:9], tables[9][1:], id="id", metric="accuracy", skip_missing=True
    )
    scores = sorted(entry["score"] for entry in fewer.to_dict()["models"])
    assert scores == pytest.approx(sorted((preds[:10] == true)[:, kept].mean(axis=1)))
    monkeypatch.setattr(limits, "JOINED_MODELS", 199)
    with pytest.raises(ValueError, match="limit of 199 models"):
        compare(*tables, id="id")
