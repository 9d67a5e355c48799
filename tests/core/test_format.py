"""The saved format: files of earlier releases load, and a damaged one never does."""

import hashlib
import json
import os
import pickle
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import streamf1
from streamf1 import ConfusionAccumulator
from tests.core.kinds import KINDS

SAVED = Path(__file__).parent / "saved"


def sealed(data):
    return data + hashlib.sha256(data).digest()


def rewritten(data, change):
    """The state with its header changed, and its lengths and checksum made right again."""
    magic, version, size, body = struct.unpack_from("<8sIQQ", data)
    header = json.loads(data[28 : 28 + size])
    text = change(header) or json.dumps(header).encode()
    return sealed(struct.pack("<8sIQQ", magic, version, len(text), body) + text + data[28 + size : -32])


def use(acc):
    """Whatever loads must work."""
    assert streamf1.from_bytes(acc.to_bytes()) == acc
    acc = acc.total() if hasattr(acc, "total") else acc
    acc = acc.a if hasattr(acc, "a") else acc
    if hasattr(acc, "report"):
        json.dumps(acc.report().to_dict(), allow_nan=False)
        assert all(0 <= score <= 1 for score in acc.report().classes.f1)
    elif hasattr(acc, "best_threshold"):
        acc.best_threshold()


@pytest.mark.parametrize("file", sorted(SAVED.glob("*/*.sf1")), ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_saved_files_of_every_version_keep_their_counts(file):
    """Beside each file are the made-up rows that it counted. Neither is ever rewritten."""
    kind, rows = KINDS[file.stem.removesuffix("-weighted")], json.loads(file.with_suffix(".json").read_text())
    assert streamf1.load(file) == kind.feed(kind.make(), rows)


def test_every_kind_has_a_saved_file_in_the_current_version():
    saved = {file.stem for file in (SAVED / f"v{streamf1._core.saved.VERSION}").glob("*.sf1")}
    assert saved >= {*KINDS, *(f"{name}-weighted" for name, kind in KINDS.items() if kind.weighs)}


@pytest.mark.parametrize(("scale", "digest"), [("probability", "4932517856e58bb9"), ("logit", "152f5d09bb86363b")])
def test_the_default_grids_that_saved_bins_refer_to_never_change(scale, digest):
    edges = streamf1.ThresholdAccumulator(scale=scale).curve().thresholds
    assert hashlib.sha256(edges.astype("<f8").tobytes()).hexdigest()[:16] == digest


def test_a_pickle_names_only_a_public_function():
    assert pickle.dumps(ConfusionAccumulator(), 0).startswith(b"cstreamf1\nfrom_bytes\n")


@pytest.mark.parametrize("name", KINDS)
def test_every_cut_and_every_altered_byte_is_refused(name):
    data = KINDS[name].filled(n=6).to_bytes()
    altered = [data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :] for at in range(len(data))]
    for broken in [data[:size] for size in range(len(data))] + altered + [data + b"\0"]:
        with pytest.raises(ValueError, match=r"damaged|not a saved|newer"):
            streamf1.from_bytes(broken)


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("weighted", [False, True])
def test_altered_bytes_under_a_right_checksum_are_refused_or_make_sense(name, weighted):
    data, refused = KINDS[name].filled(n=4, weighted=weighted).to_bytes()[:-32], 0
    for at in range(len(data)):
        for flip in (0x01, 0xFF):
            try:
                acc = streamf1.from_bytes(sealed(data[:at] + bytes([data[at] ^ flip]) + data[at + 1 :]))
            except ValueError:
                refused += 1
            else:
                use(acc)
    assert refused > len(data)


# A sentence may hold any number of entities, so one more is no contradiction.
@pytest.mark.parametrize("name", [name for name in KINDS if not name.startswith("span")])
def test_an_altered_count_is_refused_under_a_right_checksum(name):
    data = KINDS[name].filled().to_bytes()[:-32]
    with pytest.raises(ValueError, match="do not add up"):
        streamf1.from_bytes(sealed(data[:-1] + bytes([data[-1] + 1])))


def first_table(header):
    return header["tallies"][0]["tables"][0]


@pytest.mark.parametrize(
    "change",
    [
        lambda header: first_table(header).update(cells=2**40),
        lambda header: first_table(header).update(cells=-1),
        lambda header: first_table(header).update(dtype="|O8"),
        lambda header: first_table(header).update(columns=first_table(header)["columns"] * 500),
        lambda header: first_table(header)["columns"][0].update(names=[]),
        lambda header: header["tallies"][0].update(rows=2**70),
        lambda header: header["tallies"][0].update(width=2**40),
        lambda header: header["settings"].update(num_classes=10**12),
        lambda header: header["settings"].update(num_classes=1),
        lambda header: header["settings"].update(prototype={"kind": "eval", "settings": {}}),
        lambda header: header["settings"].clear(),
        lambda header: header.update(kind="Future"),
        lambda header: header.update(tallies=[]),
        lambda _: b"[" * 100_000,
        lambda _: b"9" * 100_000,
    ],
)
def test_headers_that_lie_are_refused_in_little_memory(change):
    data = rewritten(KINDS["declared"].filled().to_bytes(), change)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="saved state"):
            streamf1.from_bytes(data)
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


def test_lengths_that_lie_and_newer_versions_are_named():
    data = ConfusionAccumulator().to_bytes()
    with pytest.raises(ValueError, match="cut short"):
        streamf1.from_bytes(sealed(data[:12] + struct.pack("<QQ", 2**63, 2**63) + data[28:-32]))
    with pytest.raises(ValueError, match=r"version 2.*Upgrade"):
        streamf1.from_bytes(sealed(data[:8] + struct.pack("<I", 2) + data[12:-32]))


@pytest.mark.parametrize(
    "change",
    [{"version": 2}, {"version": None}, {"state": "AAAA"}, {"state": "é"}, {"state": "?"}, {"state": None}],
)
def test_a_bad_state_dict_changes_nothing(change):
    acc = KINDS["declared"].filled()
    with pytest.raises(ValueError, match="state"):
        acc.load_state_dict({**KINDS["declared"].filled(seed=1).state_dict(), **change})
    assert acc == KINDS["declared"].filled()


def test_load_names_the_file(tmp_path):
    (tmp_path / "table.csv").write_text("y_true,y_pred\n")
    with pytest.raises(ValueError, match=r"table\.csv: This is not a saved"):
        streamf1.load(tmp_path / "table.csv")


def test_sparse_counts_are_compact():
    labels = np.arange(0, 1_000_000, 1000)
    assert len(ConfusionAccumulator(1_000_000).update(labels, labels).to_bytes()) < 10_000


def test_any_string_survives():
    labels = ["\ud83d\ude00", "\U0001f600", "\0", '"']
    assert streamf1.from_bytes(ConfusionAccumulator(labels=labels).to_bytes()).labels == tuple(labels)


def test_saving_follows_a_link_keeps_the_mode_and_leaves_nothing_behind(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    KINDS["declared"].filled().save(tmp_path / "link")
    assert streamf1.load(tmp_path / "real") == KINDS["declared"].filled()
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600
    with pytest.raises(FileNotFoundError, match="missing"):
        ConfusionAccumulator().save(tmp_path / "missing" / "state")
    assert sorted(os.listdir(tmp_path)) == ["link", "real"]  # noqa: PTH208
