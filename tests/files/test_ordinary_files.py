"""Ordinary files score as scikit-learn scores their rows, with no warning. All the data is made up."""

import csv
import gzip
import json
from itertools import cycle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, f1_score

from streamf1 import score_files


def table(classes, rows=120, *, rare=(), right=0.8, names=("label", "pred"), is_sorted=False, **features):
    """Rows of these classes. Each of `rare` is (position, truth, prediction), and a feature is a function of a row."""
    rng = np.random.default_rng(rows + len(classes))
    true = rng.permutation(np.arange(rows) % len(classes))
    true = np.sort(true) if is_sorted else true
    pred = np.where(rng.random(rows) < right, true, rng.permutation(true))
    pairs = [(classes[ours], classes[theirs]) for ours, theirs in zip(true, pred, strict=True)]
    for position, *pair in rare:
        pairs.insert(position, pair)
    frame = pd.DataFrame(pairs, columns=list(names))
    return frame.assign(**{name: list(map(make, range(len(frame)))) for name, make in features.items()})


def small(row):
    return row * 7 % 11


def share(row):
    return row * 37 % 100 / 100


def remark(row):
    return ['He said "no", twice', "two\nlines", "café; 5 €", "Total", "a|b"][row % 5]


TABLES = {
    "one fraud, caught": table(["ok"], 499, rare=[(250, "fraud", "fraud")], amount=share),
    "one fraud, missed": table(["ok"], 499, rare=[(250, "fraud", "ok")]),
    "one fraud, in the last row": table(["ok"], 499, rare=[(499, "fraud", "fraud")]),
    "one failure among 0": table([0], 300, rare=[(0, 1, 0)], names=("y_true", "y_pred")),
    "rare birds": table(["crow", "gull", "wren"], rare=[(40, "ibis", "ibis"), (70, "kite", "hawk")]),
    "a rare tumor, sorted": table(["benign", "cyst"], is_sorted=True, rare=[(120, "sarcoma", "cyst")]),
    "a rare digit, sorted": table(range(5), is_sorted=True, rare=[(120, 9, 9)]),
    "a rare grade named average": table(["good", "poor"], rare=[(50, "average", "average")]),
    "leukemias": table(["ALL", "AML", "CLL"], names=("actual", "predicted")),
    "word counts": table(["spam", "ham"], count=small, text=remark),
    "radio bands": table(["AM", "FM", "DAB"], frequency=share, n=small),
    "shoe sizes": table(["keep", "return"], size=small, total=small, number=small),
    "features named like options": table([0, 1], weight=share, score=share, time=small, group=small, id=int),
    "labels beside their names": table([0, 1], names=("y_true", "y_pred"), true_label=small, predicted_label=small),
    "half stars": table([1.0, 1.5, 2.0]),
    "stars in halves": table([1.0, 1.5, 2.0, 2.5, 3.0, 3.5, 4.0, 4.5, 5.0]),
    "floats for classes": table([0.0, 1.0, 2.0], names=("label", "prediction"), probability=share),
    "postcodes": table(["02139", "10001", "94103", "60601", "73301"], names=("truth", "prediction")),
    "one rare postcode": table(["10001", "94103", "60601"], rare=[(0, "02139", "10001")]),
    "chromosomes": table([*map(str, range(1, 23)), "X", "Y"], 240),
    "bedrooms": table(["1", "2", "3", "4", "5+"]),
    "an open class that is never predicted": table(["1", "2", "3"], rare=[(at, "4+", "3") for at in range(9, 99, 9)]),
    "signs": table([-1, 1], names=("target", "y_pred")),
    "truth values": table([True, False], names=("obs", "pred")),
    "diagnosis codes": table(["250.01", "401.9", "V58.69", "E11.9"]),
    "versions": table(["3.1", "3.10", "3.11", "3.9"]),
    "http statuses": table([200, 301, 404, 500], rare=[(77, 418, 404)]),
    "blood groups": table(["A+", "A-", "B+", "B-", "AB+", "AB-", "O+", "O-"]),
    "letter grades": table(["A", "B", "C", "O", "I"], names=("Gold Label", "Predicted Label")),
    "agreement": table(["strongly agree", "agree", "neutral", "disagree", "strongly disagree"]),
    "towns": table(["Salem, OR", "Portland, OR", "Portland, ME", "Austin, TX", "Washington"]),
    "regions": table(["NA", "EU", "APAC", "LATAM"]),
    "severities": table(["None", "Mild", "Severe"]),
    "ages, cut by pandas": table(["(0, 18]", "(18, 65]", "(65, 120]"]),
    "ages, cut by R": table(["[0,18)", "[18,65)", "[65,120]"]),
    "income": table(["<=50K", ">50K"], capital=small),
    "topics": table(["Sci/Tech", "World", "Sports", "Arts & Culture", "R&D"], text=remark),
    "languages": table(["C", "C++", "C#", "F#", "Objective-C", "Go"]),
    "cell types": table(["CD4+ T", "CD8+ T", "B", "NK", "CD14+ Mono"]),
    "paths in a taxonomy": table(["home/garden", "home/kitchen", "toys/garden", "toys"]),
    "moods": table(["喜び", "Überraschung", "гнев", "😀"]),
    "special tokens": table(["[PAD]", "[UNK]", "noun", "verb"]),
    "compounds": table(["Ca(OH)2", "Fe(III)", "(none)", "H2O"]),
    "many intents": table([f"intent_{at}" for at in range(150)], 300, right=0.5),
    "a face a row": table([f"person {at}" for at in range(200)], 200, right=0.9),
    "a thousand numbered classes": table(range(1000), 1000),
    "one row": table(["cat"], 1),
    "two rows": table(["cat", "dog"], 2),
    "three rows with features": table([0, 1, 2], 3, id=int, size=small),
    "five rows": table(["yes", "no"], 4, rare=[(4, "maybe", "no")]),
    "always right": table(["a", "b"], right=1),
}


def as_r(frame, path):
    """R quotes text, writes TRUE, and numbers the rows in a column without a name."""
    frame = frame.map(lambda cell: str(cell).upper() if isinstance(cell, bool) else cell)
    frame.set_axis(list(map(str, range(1, len(frame) + 1)))).to_csv(path, quoting=csv.QUOTE_NONNUMERIC)


def as_spark(frame, path):
    path.mkdir()
    (path / "_SUCCESS").touch()
    for part, rows in enumerate((frame[: len(frame) // 2], frame[len(frame) // 2 :])):
        if path.suffix == ".csv":
            rows.to_csv(path / f"part-0000{part}.csv", index=False)
        else:
            rows.to_parquet(path / f"part-0000{part}.snappy.parquet", index=False)


def as_spreadsheet(frame, path):
    rows = frame.to_csv(sep=";", index=False, lineterminator="\r\n")
    empty = ";" * (len(frame.columns) - 1) + "\r\n"
    path.write_bytes(f"Model results{empty}{empty}{rows}{empty}".encode("utf-8-sig"))


def as_log(frame, path):
    events = (
        {"level": "info", "step": at, **row, "meta": {"ms": 3}} for at, row in enumerate(frame.to_dict("records"))
    )
    path.write_bytes(gzip.compress("".join(f"{json.dumps(event)}\n" for event in events).encode()))


SAVERS = {
    "pandas.csv": lambda frame, path: frame.to_csv(path),
    "spark.parquet": as_spark,
    "log.jsonl.gz": as_log,
    "r.csv": as_r,
    "pandas.parquet": lambda frame, path: frame.astype(dict.fromkeys(frame.columns[:2], "category")).to_parquet(path),
    "spreadsheet.csv": as_spreadsheet,
    "pandas.json": lambda frame, path: frame.to_json(path, orient="records", indent=2),
    "readr.tsv": lambda frame, path: frame.to_csv(path, sep="\t", index=False),
    "spark.csv": as_spark,
    "pandas.feather": lambda frame, path: frame.to_feather(path),
}
_savers = cycle(SAVERS)
FILES = [(name, next(_savers)) for name in TABLES for _ in range(3)]


@pytest.mark.parametrize(("name", "saver"), FILES)
def test_one_label_a_row(name, saver, tmp_path, caplog):
    frame = TABLES[name]
    SAVERS[saver](frame, tmp_path / saver)
    accumulator = score_files(tmp_path / saver)
    true, pred = (frame[column].map(str) for column in frame.columns[:2])
    assert (accumulator.n_samples, caplog.messages) == (len(frame), [])
    assert accumulator.accuracy() == pytest.approx(accuracy_score(true, pred))
    assert accumulator.f1("macro") == pytest.approx(f1_score(true, pred, average="macro"))


# The lines of a file, its options, and its micro F1 as counted by hand.
LAYOUTS = {
    "tags": ("label,pred / a|b,a / ,b / b,b", {"split": "|"}, 4 / 6),
    "one tag a row": ("label,pred / a,a / b,a / b,b", {"split": "|"}, 2 / 3),
    "numbered tags": ("label,pred / 0 1,0 / 2,2 1 / 1,1", {"split": " "}, 6 / 8),
    "two tags in every row": ("label,pred / a;b,a;c / b;c,b;c", {"split": ";"}, 6 / 8),
    "pandas lists": ("label,pred / \"['a', 'b']\",['a'] / [],['b']", {"split": ","}, 2 / 4),
    "vectors": ('label,pred / "[1, 0, 1]","[1, 0, 0]" / "[0, 1, 0]","[0, 1, 0]"', {"multi_hot": True}, 4 / 5),
    "a column a label": ("a_true,a_pred,b_true,b_pred / 1,1,0,1 / 0,0,1,1", {"true": "*_true", "pred": "*_pred"}, 0.8),
    "a probability": ("label,p,count / 1,0.9,4 / 0,0.6,2 / 1,0.7,1", {"score": "p", "threshold": 0.5}, 2 / 3),
    "a named positive": (
        "label,p / ok,.1 / fraud,.9 / ok,.7",
        {"score": "p", "threshold": 0.5, "pos_label": "fraud"},
        2 / 3,
    ),
    "tidymodels": ("truth,.pred_a,.pred_b / a,.9,.1 / b,.6,.4", {"score": ".pred_*"}, 1 / 2),
    "a GROUP BY": ("label,pred,count(*) / a,a,90 / a,b,10", {"count": "count(*)"}, 0.9),
    "counts as floats": ("label,pred,n / a,a,90.0 / a,b,10.0", {"count": "n"}, 0.9),
    "survey weights": ("label;pred;w / a;a;1,5 / b;a;0,5", {"weight": "w"}, 0.75),
    "padding": ("label,pred / 0,0 / -100,1 / 1,0 / 1,1", {"ignore_label": -100}, 2 / 3),
    "sentences": ("label,pred / B-PER I-PER O,B-PER I-PER O / B-LOC,O", {"spans": True}, 2 / 3),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_other_layouts(name, write, caplog):
    lines, options, expected = LAYOUTS[name]
    assert score_files(write(lines.replace(" / ", "\n")), **options).f1("micro") == pytest.approx(expected)
    assert caplog.messages == []
