"""Rows that a database has grouped give the state that the rows themselves do."""

import numpy as np
import pytest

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
