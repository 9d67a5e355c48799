"""What `groups=` and `clusters=` take besides integers and strings."""

import uuid

import numpy as np
import pytest

from streamf1 import ClusteredAccumulator, ConfusionAccumulator, GroupedAccumulator

pandas, polars, pyarrow = map(pytest.importorskip, ["pandas", "polars", "pyarrow"])

TRUE, PRED = np.arange(100) % 3, np.arange(100) % 2
HASHES = np.random.default_rng(0).integers(0, 2**64, 100, np.uint64)


def clustered(ids, rows=slice(None)):
    return ClusteredAccumulator(ConfusionAccumulator()).update(TRUE[rows], PRED[rows], clusters=ids)


@pytest.mark.parametrize(
    "container",
    [np.array, np.ndarray.tolist, list, pandas.Series, pandas.array, pandas.Categorical, polars.Series, pyarrow.array],
)
def test_unsigned_hashes_are_the_clusters_that_their_text_is(container):
    one_by_one = [clustered(container(HASHES[row : row + 1]), slice(row, row + 1)) for row in range(100)]
    assert clustered(container(HASHES)) == sum(one_by_one) == clustered(HASHES.astype(str))


@pytest.mark.parametrize("container", [list, pandas.Series, pyarrow.array])
def test_uuids_are_the_ids_that_their_text_is(container):
    ids = [uuid.UUID(int=value) for value in HASHES.tolist()]
    assert clustered(container(ids)) == clustered(list(map(str, ids)))
    acc = GroupedAccumulator(ConfusionAccumulator()).update(TRUE, PRED, groups=container(ids))
    assert acc[ids[0]].n_samples == acc[str(ids[0])].n_samples == 1


def test_groups_may_be_the_bins_of_pandas_cut():
    bins = pandas.cut(pandas.Series(range(1, 101)), [0, 18, 100])
    for groups in bins, bins.array, list(bins):
        acc = GroupedAccumulator(ConfusionAccumulator()).update(TRUE, PRED, groups=groups)
        assert (acc["(0, 18]"].n_samples, acc[bins[99]].n_samples) == (18, 82)
