from unittest import mock

import numpy as np
import pytest
import torch
import torch.distributed as dist
from sklearn.metrics import f1_score
from torch.utils.data import DataLoader, DistributedSampler, SequentialSampler, TensorDataset

from streamf1 import (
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
}


@pytest.mark.parametrize("edges", [(0, 3, 600), (0, 0, 600), (0, 590, 590, 600), (0, 7, 400, 600)])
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
