"""Rows that a database has grouped give the state that the rows themselves do."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamf1 import ClusteredAccumulator, ConfusionAccumulator, GroupedAccumulator, ThresholdAccumulator

TRUE, PRED, IDS = np.array([[0, 0, 1, 1, 1], [0, 1, 1, 0, 1], [5, 5, 6, 7, 8]])
COUNTS, WEIGHTS = np.array([3, 1, 2, 0, 4]), np.array([0.5, 2, 0.25, 1, 0])


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("is_wrapped", [False, True])
@pytest.mark.parametrize(
    "prototype",
    [
        ConfusionAccumulator(),
        ConfusionAccumulator(2, ignore_index=0, matrix=False),
        ThresholdAccumulator(scale="logit"),
    ],
)
def test_grouped_rows_equal_the_rows(prototype, is_wrapped, is_weighted):
    empty = GroupedAccumulator(ClusteredAccumulator(prototype)) if is_wrapped else prototype
    ids = {"groups": IDS, "clusters": IDS} if is_wrapped else {}
    each = {name: np.repeat(values, COUNTS) for name, values in ids.items()}
    if is_weighted:
        ids["sample_weight"], each["sample_weight"] = WEIGHTS * COUNTS, np.repeat(WEIGHTS, COUNTS)
    grouped = empty.copy().add_counts(TRUE, PRED, COUNTS, **ids)
    assert grouped == empty.copy().update(np.repeat(TRUE, COUNTS), np.repeat(PRED, COUNTS), **each)


EDGES = st.sampled_from([-(2**40), -(2**31) - 1, -(2**31), -1, 0, 2**31 - 2, 2**31 - 1, 2**31, 2**40])


@given(st.lists(st.tuples(st.integers(0, 1), EDGES, st.integers(1, 9)), min_size=1, max_size=8), st.booleans())
def test_labels_at_the_edges_of_int32_keep_their_values(rows, is_swapped):
    """One axis may span all of int32, which is more than an int32 offset holds."""
    true, pred, counts = zip(*rows, strict=True)
    if is_swapped:
        true, pred = pred, true
    expected = Counter()
    for *pair, count in zip(true, pred, counts, strict=True):
        expected[tuple(pair)] += count
    found = ConfusionAccumulator().add_counts(true, pred, counts).confusion_pairs()
    assert {(a, b): count for a, b, count in zip(*(part.tolist() for part in found), strict=True)} == expected
