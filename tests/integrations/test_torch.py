from unittest import mock

import numpy as np
import pytest
import torch
import torch.distributed as dist
from sklearn.metrics import f1_score
from torch.utils.data import DataLoader, DistributedSampler, SequentialSampler, TensorDataset

from streamf1 import (
    ClusteredAccumulator,
    ConfusionAccumulator,
    GroupedAccumulator,
    MultilabelAccumulator,
    PairedAccumulator,
    SlidingWindow,
    ThresholdAccumulator,
)
from streamf1.integrations.torch import all_reduce, padding_mask
from tests.integrations.engines import predictions
from tests.integrations.ranks import refusal

TRUE, LOGITS = predictions(600, 6)
ORDER = np.argsort(TRUE, kind="stable")  # So that the ranks discover different labels.
TRUE, LOGITS = TRUE[ORDER], LOGITS[ORDER]
PRED, NAMES = LOGITS.argmax(1), np.array(list("fedcbé"))
HOT = np.eye(6, dtype=bool)[TRUE]

COUNTERS = {
    "declared": lambda s: ConfusionAccumulator(6).update(TRUE[s], PRED[s]),
    "strings": lambda s: ConfusionAccumulator().update(NAMES[TRUE[s]], NAMES[PRED[s]]),
    "sparse": lambda s: ConfusionAccumulator(10**6).update(TRUE[s] * 199_999, PRED[s] * 199_999),
    "no matrix": lambda s: ConfusionAccumulator(matrix=False).update(TRUE[s], PRED[s]),
    "multilabel": lambda s: MultilabelAccumulator().update(HOT[s], LOGITS[s] > 1),
    "threshold": lambda s: ThresholdAccumulator(scale="logit").update(HOT[s, 0], LOGITS[s, 0]),
    "paired": lambda s: PairedAccumulator().update(TRUE[s], PRED[s], PRED[::-1][s]),
    "grouped": lambda s: GroupedAccumulator(ConfusionAccumulator()).update(TRUE[s], PRED[s], groups=TRUE[s] // 2),
    "clustered": lambda s: ClusteredAccumulator(ConfusionAccumulator()).update(TRUE[s], PRED[s], clusters=PRED[s]),
}


@pytest.mark.parametrize("edges", [(0, 3, 600), (0, 590, 590, 600)])
def test_every_accumulator_equals_one_pass(ranks, edges):
    def work(rank):
        shards = {name: count(slice(*edges[rank : rank + 2])) for name, count in COUNTERS.items()}
        return {name: (all_reduce(acc), all_reduce(acc, expected_n=600), acc) for name, acc in shards.items()}

    for rank, results in enumerate(ranks(len(edges) - 1, work)):
        for name, (first, again, own) in results.items():
            assert first == again == COUNTERS[name](slice(None)), name
            assert own == COUNTERS[name](slice(*edges[rank : rank + 2])), name
        for name in ("declared", "strings", "sparse", "no matrix"):
            assert results[name][0].f1("macro") == pytest.approx(f1_score(TRUE, PRED, average="macro"), abs=1e-12)


def test_weighted_counts_are_identical_on_all_ranks(ranks):
    weights = np.random.default_rng(0).random(600)

    def work(rank):
        return all_reduce(ConfusionAccumulator().update(TRUE[rank::3], PRED[rank::3], sample_weight=weights[rank::3]))

    totals = ranks(3, work)
    assert len({total.to_bytes() for total in totals}) == 1
    expected = f1_score(TRUE, PRED, average="macro", sample_weight=weights)
    assert totals[0].f1("macro") == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("odd", "kind", "message"),
    [
        (ConfusionAccumulator(ignore_index=0), ValueError, "Rank 1 .* ignore_index"),
        (ConfusionAccumulator(3), ValueError, "Rank 1 .* num_classes"),
        (ConfusionAccumulator().update(["a"], ["a"]), TypeError, "Rank 1 .*strings"),
        (MultilabelAccumulator(), TypeError, "Rank 1 .* MultilabelAccumulator"),
        (SlidingWindow(ConfusionAccumulator(), batches=2), TypeError, "rank 1 .* does not merge"),
        (None, TypeError, "rank 1 .* does not merge"),
    ],
)
def test_one_odd_rank_raises_on_all_and_the_group_lives_on(ranks, odd, kind, message):
    def work(rank):
        usual = ConfusionAccumulator().update([0], [1])
        return refusal(lambda: all_reduce(odd if rank == 1 else usual)), all_reduce(usual).n_samples

    for error, rows in ranks(3, work):
        with pytest.raises(kind, match=message):
            raise error
        assert rows == 3


def test_a_subgroup(ranks):
    def work(rank):
        group, acc = dist.new_group([0, 2]), ConfusionAccumulator().update([rank], [rank])
        return refusal(lambda: all_reduce(acc, group=group)) or all_reduce(acc, group=group).labels

    first, outsider, last = ranks(3, work)
    assert first == last == (0, 2)
    assert "not in group" in str(outsider)


def test_the_saved_format_is_what_travels(ranks):
    acc = COUNTERS["strings"](slice(None))

    def work(rank):
        with mock.patch.object(dist, "all_gather", wraps=dist.all_gather) as spy:
            all_reduce(acc)
        return [call.args[1].numpy().tobytes() for call in spy.call_args_list]

    assert ranks(2, work) == [[np.int64(len(acc.to_bytes())).tobytes(), acc.to_bytes()]] * 2


@pytest.mark.parametrize(("size", "rows", "shuffle"), [(2, 5, False), (2, 5, True), (3, 100, True), (3, 1, False)])
def test_padding_mask_makes_a_sampler_exact(ranks, size, rows, shuffle):
    true, logits = predictions(rows, 4)

    def work(rank):
        data = TensorDataset(torch.tensor(true), torch.tensor(logits))
        sampler = DistributedSampler(data, shuffle=shuffle)
        sampler.set_epoch(3)
        exact, padded = ConfusionAccumulator(), ConfusionAccumulator()
        for (y, scores), keep in zip(DataLoader(data, 2, sampler=sampler), padding_mask(sampler).split(2), strict=True):
            exact.update_scores(y, scores, mask=keep)
            padded.update_scores(y, scores)
        return all_reduce(exact, expected_n=rows), refusal(lambda: all_reduce(padded, expected_n=rows))

    for total, error in ranks(size, work):
        assert total == ConfusionAccumulator().update_scores(true, logits)
        assert total.f1("macro") == pytest.approx(f1_score(true, logits.argmax(1), average="macro"), abs=1e-12)
        assert f"expected_n is {rows}" in str(error)
        assert "padding_mask" in str(error)


@pytest.mark.parametrize("drop_last", [False, True])
def test_padding_mask_keeps_each_row_once(drop_last):
    for rows in range(12):
        for size in range(1, 8):
            samplers = [DistributedSampler(range(rows), size, rank, drop_last=drop_last) for rank in range(size)]
            kept = [row for s in samplers for row, keep in zip(s, padding_mask(s), strict=True) if keep]
            assert len(kept) == len(set(kept)) == (rows - rows % size if drop_last else rows)


def subclasses(name):
    """A function from the rank and the number of ranks to a sampler, and the rows that the ranks share."""
    if name == "elastic":
        from torch.distributed.elastic.utils.data import ElasticDistributedSampler

        return lambda size, rank: ElasticDistributedSampler(range(13), size, rank, start_index=3), range(3, 13)
    if name == "lightning":
        from lightning.fabric.utilities.distributed import DistributedSamplerWrapper

        rows = [0, 0, 1, 2, 2, 2, 5]  # Its own repeats are meant.
        return lambda size, rank: DistributedSamplerWrapper(rows, size, rank), rows
    if name == "blocks":
        return lambda size, rank: InBlocks(range(10), size, rank), range(10)
    from transformers.trainer_pt_utils import DistributedLengthGroupedSampler, DistributedSamplerWithLoop

    if name == "by length":
        return lambda size, rank: DistributedLengthGroupedSampler(2, None, size, rank, lengths=[*range(11)]), range(11)
    return lambda size, rank: DistributedSamplerWithLoop(range(23), 3, num_replicas=size, rank=rank), range(23)


class InBlocks(DistributedSampler):
    """Gives each rank a run of rows, and pads with the last."""

    def __iter__(self):
        return (min(self.rank * self.num_samples + step, len(self.dataset) - 1) for step in range(self.num_samples))


@pytest.mark.parametrize("name", ["elastic", "lightning", "blocks", "by length", "with loop"])
def test_padding_mask_of_a_subclass(name):
    make, rows = subclasses(name)
    for size in range(1, 6):
        samplers = [make(size, rank) for rank in range(size)]
        for sampler in samplers:
            sampler.set_epoch(size)
        kept = [row for s in samplers for row, keep in zip(s, padding_mask(s), strict=True) if keep]
        assert sorted(kept) == list(rows)


@pytest.mark.parametrize("rows_of", [lambda: iter([0, 1, 2]), lambda: iter(torch.randperm(50).tolist())])
def test_padding_mask_refuses_a_subclass_that_it_cannot_play(rows_of):
    unknowable = type("Unknowable", (DistributedSampler,), {"__iter__": lambda self: rows_of()})
    with pytest.raises(TypeError, match="Unknowable"):
        padding_mask(unknowable(range(100), 2, 1))


def test_padding_mask_refuses_other_samplers():
    with pytest.raises(TypeError, match="SequentialSampler"):
        padding_mask(SequentialSampler(range(3)))


def test_without_a_group(monkeypatch):
    acc = ConfusionAccumulator().update([0], [1])
    assert all_reduce(acc) == acc
    assert all_reduce(acc) is not acc
    with pytest.raises(ValueError, match="drop_last"):
        all_reduce(acc, expected_n=2)
    with pytest.raises(TypeError, match="expected_n"):
        all_reduce(acc, expected_n="1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(ValueError, match="init_process_group"):
        all_reduce(acc)


@pytest.mark.gpu
@pytest.mark.usefixtures("nccl")
def test_nccl():
    acc = ConfusionAccumulator().update_scores(torch.tensor(TRUE).cuda(), torch.tensor(LOGITS).cuda())
    total = all_reduce(acc, expected_n=600)
    assert total == acc
    assert total.f1("macro") == pytest.approx(f1_score(TRUE, PRED, average="macro"), abs=1e-12)
