"""Each layout beside a plain file of the same size: labels, with an ID and a score that are not read."""

import contextlib
import io

import numpy as np
import polars as pl
import pytest

from bench.test_files import NAMES, folder, predictions, write  # noqa: F401
from streamf1 import score_files
from streamf1._cli.commands import cli

BYTES = 60_000_000
SAMPLE_ROWS = 20_000
TAGS = pl.Series(["O", "O", "O", "O", "B-PER", "I-PER", "B-LOC", "I-LOC"])
rng = np.random.default_rng(0)


def lists_of(values, width):
    return values.gather(rng.integers(0, len(values), SAMPLE_ROWS * width)).reshape((-1, width)).arr.to_list()


def both(make):
    return pl.DataFrame({"y_true": make(), "y_pred": make()})


def labels_with(**columns):
    return predictions(SAMPLE_ROWS).with_columns(**columns)


def numbers(high):
    return rng.integers(0, high, SAMPLE_ROWS)


def class_scores():
    scores = {f"p_{name}": rng.random(SAMPLE_ROWS).round(4) for name in NAMES}
    return labels_with(**scores).drop("y_pred")


def times():
    seconds = pl.Series(1_700_000_000 + numbers(10**7))
    return labels_with(t=pl.from_epoch(seconds).dt.strftime("%Y-%m-%dT%H:%M:%SZ"))


LAYOUTS = {
    "a score for each class": ("csv", class_scores, {"score": "p_*"}),
    "joined labels": ("csv", lambda: both(lambda: lists_of(NAMES, 2).list.unique().list.join("|")), {"split": "|"}),
    "0/1 vectors": ("jsonl", lambda: both(lambda: lists_of(pl.Series([0, 0, 1]), 20)), {"multi_hot": True}),
    "a pair of columns a label": (
        "csv",
        lambda: pl.DataFrame({f"{name}_{side}": numbers(2) for name in NAMES for side in ("true", "pred")}),
        {"true": "*_true", "pred": "*_pred"},
    ),
    "lists of tags": ("jsonl", lambda: both(lambda: lists_of(TAGS, 20)), {"spans": True}),
    "counts": ("csv", lambda: labels_with(n=numbers(1000)), {"count": "n"}),
    "closed labels": ("csv", lambda: predictions(SAMPLE_ROWS, with_ids=True), {"labels_from_truth": True}),
    "two group keys": ("csv", lambda: labels_with(a=numbers(10), b=numbers(10)), {"group_by": "a,b"}),
    "days": ("csv", times, {"time": "t", "every": "day"}),
    "clusters": ("csv", lambda: labels_with(user=numbers(10**6)), {"cluster_by": "user"}),
    "every threshold": (
        "csv",
        lambda: pl.DataFrame({"y_true": numbers(2), "p": rng.random(SAMPLE_ROWS)}),
        {"score": "p", "scale": "probability"},
    ),
}


def filled(frame, path):
    """The frame, repeated until the file has about BYTES."""
    return write(frame, path, times=max(1, round(BYTES / write(frame, path).stat().st_size)))


def scoring(path, **options):
    def run():
        score_files(path, **options)

    return run


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout(layout, folder, race):  # noqa: F811
    suffix, make, options = LAYOUTS[layout]
    ours = filled(make(), folder / f"layout.{suffix}")
    plain = filled(predictions(SAMPLE_ROWS, with_ids=True), folder / f"plain.{suffix}")
    contenders = {"streamf1": scoring(ours, **options), "a plain file": scoring(plain)}
    race(f"{BYTES // 10**6} MB of {layout}, as {suffix}", contenders, {"a plain file": 1 / 2}, 3)


def test_many_groups(folder, race):  # noqa: F811
    rows = BYTES // 12
    path = write(predictions(rows, with_ids=True).with_columns(g=rng.integers(0, 10_000, rows)), folder / "a.csv")

    def command(*flags):
        with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())):
            cli.main(["score", str(path), *flags], standalone_mode=False)

    contenders = {"streamf1": lambda: command("--group-by", "g"), "ungrouped": command}
    race(f"the command on {rows / 1e6:.0f}M rows in 10,000 groups", contenders, {"ungrouped": 1 / 1.5}, 3)
