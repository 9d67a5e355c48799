"""renamed(), and the law that no program of public calls makes a state that will not load."""

import contextlib
import datetime
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamf1 import (
    ConfusionAccumulator,
    GroupedAccumulator,
    InputWarning,
    MultilabelAccumulator,
    PairedAccumulator,
    from_bytes,
)
from tests.core.kinds import KINDS, MERGEABLE, WORDS

TRUE, PRED = [0, 1, 2, 2], [0, 1, 2, 1]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ({2: 1.5}, r"labels\[2\] is 1.5"),
        ({2: None}, r"labels\[2\] is None"),
        ({2: 2**63}, "fits in int64"),
        ({2: "1"}, "mix strings and numbers"),
        ({0: "a"}, "mix strings and numbers"),
        ({2: -100}, "both a true label and ignore_index"),
        ({-100: 2}, "both a true label and ignore_index"),
        ({-100: 0.5}, "is 0.5"),
    ],
)
@pytest.mark.parametrize(
    "acc",
    [
        lambda: ConfusionAccumulator(ignore_index=-100).update(TRUE, PRED),
        lambda: ConfusionAccumulator(ignore_index=-100, matrix=False).update(TRUE, PRED),
        lambda: PairedAccumulator(ignore_index=-100).update(TRUE, PRED, TRUE),
        lambda: GroupedAccumulator(ConfusionAccumulator(ignore_index=-100)).update(TRUE, PRED, groups=PRED),
    ],
)
def test_names_that_would_change_a_score_unasked_are_refused(acc, names, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        acc().renamed(names)


def test_new_names_are_read_as_labels_and_groups_are():
    acc = GroupedAccumulator(ConfusionAccumulator(ignore_index=9)).update(TRUE, PRED, groups=[1, 1, 2, 2])
    days = {1: datetime.date(2024, 1, 1), 2: np.datetime64("2024-01-02")}
    renamed = acc.renamed({0: 5.0, 1: np.int8(6), 9: np.int8(-1), 77: None}, days)
    counted = GroupedAccumulator(ConfusionAccumulator(ignore_index=-1))
    counted.update([5, 6, 2, 2], [5, 6, 2, 6], groups=["2024-01-01"] * 2 + ["2024-01-02"] * 2)
    assert from_bytes(renamed.to_bytes()) == counted


def test_a_label_that_is_only_predicted_may_become_ignore_index():
    renamed = ConfusionAccumulator(ignore_index="?").update(["a", "b"], ["a", "n/a"]).renamed({"n/a": "?"})
    assert renamed == ConfusionAccumulator(ignore_index="?").update(["a", "b"], ["a", "?"])


def test_multilabel_names_keep_the_number_of_labels():
    acc = MultilabelAccumulator().update([[1, 0], [1, 1]], [[1, 0], [1, 0]])
    assert acc.renamed({0: 1, 1: 0}).f1("classwise") == {0: 0.0, 1: 1.0}
    with pytest.raises(ValueError, match="can only change places"):
        acc.renamed({1: 7})
    with pytest.raises(ValueError, match="ignore_index"):
        MultilabelAccumulator(ignore_index=-1).update_sets([[3]], [[3]]).renamed({3: -1})


OLD = [-100, -3, -1, 0, 1, 2, 3, 4, 9, "PER", *WORDS.tolist()]
NEW = st.sampled_from([*OLD, 1.5, 2.0, True, None, "1", "O", "-", b"x", 2**63, np.int8(7), (1,), "\ud800"])
SOME_NAMES = st.dictionaries(st.sampled_from(OLD), NEW, max_size=3)
ALL_NAMES = st.sampled_from([{old: str(old) for old in [*range(-3, 40), *OLD]}, dict(map(reversed, enumerate(OLD)))])
NAMES = st.builds(dict.__or__, ALL_NAMES, SOME_NAMES) | SOME_NAMES
STEPS = st.tuples(st.sampled_from(["update", "weigh", "merge", "rename", "rename"]), st.integers(0, 9), NAMES, NAMES)


@pytest.mark.parametrize("name", MERGEABLE)
@settings(max_examples=settings().max_examples // 4)
@given(steps=st.lists(STEPS, min_size=1, max_size=4))
def test_every_state_that_a_program_can_make_loads_as_it_was(name, steps):
    kind = KINDS[name]
    acc = earlier = kind.filled(n=6)
    for call, rows, labels, groups in steps:
        with contextlib.suppress(TypeError, ValueError), warnings.catch_warnings():
            warnings.simplefilter("ignore", InputWarning)
            if call == "rename":
                acc, earlier = acc.renamed(labels, groups), acc
            elif call == "merge":
                acc.merge(earlier)
            else:
                kind.feed(acc, kind.sample(rows, seed=rows, weighted=call == "weigh"))
        loaded = from_bytes(acc.to_bytes())
        assert loaded == acc
        np.testing.assert_equal(loaded.compute(), acc.compute())


@pytest.mark.parametrize(
    "rename", [lambda old: -old, lambda old: old - 2**31, lambda old: old << 31, "class {}".format]
)
def test_a_full_matrix_equals_its_rows_under_the_new_names(rename):
    true, pred = np.random.default_rng(0).integers(0, 50, (2, 20_000)).tolist()
    renamed = ConfusionAccumulator().update(true, pred).renamed({old: rename(old) for old in range(50)})
    assert renamed == ConfusionAccumulator().update(list(map(rename, true)), list(map(rename, pred)))
