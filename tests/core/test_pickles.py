"""What earlier releases pickled still loads, and works. pickles.py made the files, which are never rewritten."""

import pickle
import zipfile

import numpy as np
import pytest

import streamf1
from tests.core import pickles


def saved(sort):
    """Run a test on each pickle of one sort, from each release."""
    found = [entry for file in sorted(pickles.FOLDER.glob("*.zip")) for entry in zipfile.Path(file).iterdir()]
    chosen = [entry for entry in found if entry.name.startswith(f"{sort}-")]
    assert chosen
    return pytest.mark.parametrize("entry", chosen, ids=lambda entry: "/".join(str(entry).split("/")[-2:]))


def loaded(entry):
    return pickle.loads(entry.read_bytes())


@pytest.fixture(scope="module")
def today():
    return {f"accumulator-{name}": acc for name, acc in pickles.accumulators()} | dict(pickles.results())


@saved("accumulator")
def test_accumulators_keep_their_counts(entry, today):
    old, new = loaded(entry), today[entry.name]
    assert old.to_bytes() == new.to_bytes()
    if "bb87815" not in str(entry):  # That release pickled a subclass as its base.
        assert (type(old), vars(old).get("name")) == (type(new), vars(new).get("name"))


@saved("name")
def test_classes_and_functions_are_those_of_today_and_now_pickle_under_their_public_path(entry):
    name = entry.name.removeprefix("name-")
    assert loaded(entry) is getattr(streamf1, name)
    assert pickle.dumps(loaded(entry), 0).startswith(f"cstreamf1\n{name}\n".encode())


@saved("tuple")
def test_named_tuples(entry, today):
    old, new = loaded(entry), today[entry.name]()
    assert type(old) is type(new)
    assert len(old) == len(new)
    assert np.allclose(old[0], new[0])


@saved("value")
def test_scores_by_group_and_methods(entry, today):
    old, new = loaded(entry), today[entry.name]()
    arguments = {"value-method": ["macro"], "value-function": [today["accumulator-labels"], "macro"]}.get(entry.name)
    assert old(*arguments) == new(*arguments) if arguments else old == new


@saved("report")
def test_reports_say_what_they_said_in_every_form(entry):
    report, said = loaded(entry), loaded(entry.parent / f"dict-{entry.name}")
    assert said.items() <= report.to_dict().items()
    heading = f"{report.n_samples} sample"
    assert heading in str(report)
    assert heading in report.to_markdown()
    assert heading in report._repr_html_()
    assert pickle.loads(pickle.dumps(report)).to_dict() == report.to_dict()
    assert len(report.figures) == (3 if "roc_auc" in said else 0)


@saved("report")
def test_reports_become_frames(entry):
    assert len(loaded(entry).to_pandas())
