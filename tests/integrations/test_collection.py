"""`lightning.scores`: several scores from one count of each batch."""

import pickle

import numpy as np
import pytest
import torch
import torch.distributed as dist
from lightning.pytorch.callbacks import ModelCheckpoint
from scipy.special import softmax
from sklearn import metrics
from torch.utils.data import DataLoader, Subset
from torchmetrics import MetricCollection
from torchmetrics.classification import MulticlassAccuracy

from streamf1 import (
    ConfusionAccumulator,
    DiceAccumulator,
    GroupedAccumulator,
    MultilabelAccumulator,
    ThresholdAccumulator,
)
from streamf1.integrations.lightning import scores
from tests.integrations.engines import predictions
from tests.integrations.fitting import BATCH, Collected, close, epoch_score, loader, rows_of, trainer

pytestmark = pytest.mark.filterwarnings("ignore:::lightning", "ignore::FutureWarning")

TRUE, LOGITS = map(torch.tensor, predictions(120, 5))
PRED, A, B, ALL = LOGITS.argmax(1), slice(40), slice(40, None), slice(None)
NAMES = ["f1_macro", "recall_weighted", "accuracy", "mcc", "f1/3"]


def right(rows, prefix="", **weights):
    sides = TRUE[rows], PRED[rows]
    values = (
        metrics.f1_score(*sides, average="macro", **weights),
        metrics.recall_score(*sides, average="weighted", **weights),
        metrics.accuracy_score(*sides, **weights),
        metrics.matthews_corrcoef(*sides, **weights),
        metrics.f1_score(*sides, average=None, **weights)[3],
    )
    return pytest.approx({prefix + name: value for name, value in zip(NAMES, values, strict=True)}, abs=1e-12)


def plain(result):
    return {name: score.item() for name, score in result.items()}


@pytest.mark.parametrize("on_device", [False, True])
def test_each_batch_is_counted_once(on_device):
    collection = scores(ConfusionAccumulator(5), NAMES, prefix="val_", on_device=on_device)
    assert isinstance(collection, MetricCollection)
    for _ in range(2):
        collection.update(LOGITS[A], TRUE[A])
        assert plain(collection.compute()) == right(A, "val_")
        with pytest.raises(ValueError, match="NaN"):
            collection(LOGITS * torch.nan, TRUE)
        assert plain(collection(preds=PRED[B], target=TRUE[B])) == right(B, "val_")
        assert plain(collection.compute()) == right(ALL, "val_")
        assert collection.accumulator == ConfusionAccumulator(5).update(TRUE, PRED)
        collection.reset()


@pytest.mark.parametrize("twin_of", [MetricCollection.clone, lambda given: pickle.loads(pickle.dumps(given))])
def test_a_copy_has_counts_of_its_own(twin_of):
    collection = scores(ConfusionAccumulator(), NAMES, on_device=True)
    collection.update(PRED[A], TRUE[A])
    twin = twin_of(collection)
    twin.update(PRED[B], TRUE[B])
    assert (plain(collection.compute()), plain(twin.compute())) == (right(A), right(ALL))


def test_a_batchs_own_scores_after_one_member_was_updated():
    collection = scores(ConfusionAccumulator(5), NAMES)
    collection["mcc"](PRED[A], TRUE[A])
    assert plain(collection(PRED[B], TRUE[B])) == right(B)
    assert plain(collection.compute()) == right(ALL)


@pytest.mark.parametrize("is_nested", [False, True])
def test_beside_other_metrics(is_nested):
    ours = whole = scores(ConfusionAccumulator(5), NAMES)
    peer = MulticlassAccuracy(5, average="micro")
    if is_nested:
        whole = MetricCollection([ours, peer])
    else:
        whole.add_metrics(peer)
    whole.update(PRED[:20], TRUE[:20])
    whole.update(PRED[20:40], TRUE[20:40])
    whole(PRED[B], TRUE[B])
    result = plain(whole.compute())
    assert result.pop("MulticlassAccuracy") == pytest.approx(result["accuracy"])
    assert (result, ours.accumulator.n_samples) == (right(ALL), 120)


def test_a_misspelt_keyword_is_not_dropped():
    collection = scores(ConfusionAccumulator(5), NAMES)
    for call in (collection, collection.update):
        with pytest.raises(TypeError, match="sample_weights"):
            call(PRED, TRUE, sample_weights=torch.arange(120.0))
    assert collection.accumulator.n_samples == 0


def test_every_member_says_that_higher_is_better():
    assert all(member.higher_is_better for member in scores(ConfusionAccumulator(5), NAMES).values())


def test_a_tensor_of_thresholds():
    hot, thresholds = torch.eye(5)[TRUE], torch.linspace(-1, 1, 5)
    collection = scores(MultilabelAccumulator(5), ["f1_macro"], threshold=thresholds)
    assert plain(collection(LOGITS, hot)) == {"f1_macro": close(hot, thresholds <= LOGITS)}


def test_softmax_beside_one_hot_rows_names_the_cure():
    collection = scores(ThresholdAccumulator(5, scale="logit"), ["roc_auc"], softmax=True)
    with pytest.raises(ValueError, match=r"softmax needs a class a row.*argmax"):
        collection.update(LOGITS, torch.eye(5)[TRUE])


def test_options_and_other_prototypes():
    def computed(prototype, names, *batch, keywords=None, **options):
        collection = scores(prototype, names, **options)
        collection.update(*batch, **(keywords or {}))
        return plain(collection.compute())

    keywords = {"sample_weight": torch.arange(120.0), "groups": TRUE % 2}
    grouped = computed(GroupedAccumulator(ConfusionAccumulator()), NAMES, LOGITS, TRUE, keywords=keywords)
    assert grouped == right(ALL, sample_weight=np.arange(120))
    options = {"labels": [1, 5], "pos_label": 2, "zero_division": 1}
    assert computed(ConfusionAccumulator(6), ["f1_macro", "f1_binary"], PRED, TRUE, **options) == {
        "f1_macro": close(TRUE, PRED, labels=[1, 5], zero_division=1),
        "f1_binary": close(TRUE, PRED, labels=[2]),
    }
    assert computed(ConfusionAccumulator(6), ["f1/3", "f1/5"], PRED, TRUE, zero_division=1) == {
        "f1/3": close(TRUE, PRED, labels=[3]),
        "f1/5": close(TRUE, PRED, labels=[5], zero_division=1),
    }
    masks = torch.tensor([[1, 0], [0, 0]]), torch.tensor([[1, 1], [0, 0]])
    dice = computed(DiceAccumulator(2), ["f1_macro", "jaccard_macro"], *masks, empty="one")
    assert dice == pytest.approx({"f1_macro": 5 / 6, "jaccard_macro": 3 / 4})
    ranked = computed(ThresholdAccumulator(5, scale="probability"), ["roc_auc"], LOGITS, TRUE, softmax=True)
    expected = metrics.roc_auc_score(TRUE, softmax(LOGITS.numpy(), 1), multi_class="ovr")
    assert ranked == {"roc_auc": pytest.approx(expected, abs=1e-3)}


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        ("mcc", {}, "list"),
        ([], {}, "list"),
        (["mcc", "roc_auc"], {}, "no score named 'roc_auc'"),
        (["mcc"], {"softmax": True}, "softmax"),
        (["mcc"], {"num_classes": 5}, "num_classes"),
    ],
)
def test_bad_arguments_raise_at_once(names, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        scores(ConfusionAccumulator(5), names, **options)


def test_the_counts_are_saved_only_if_asked_and_then_once():
    collection = scores(ConfusionAccumulator(5), NAMES)
    collection.update(PRED, TRUE)
    assert not collection.state_dict()
    collection.persistent(True)
    state = collection.state_dict()
    assert sum(key.endswith("counts") for key in state) == 1
    collection.reset()
    collection.load_state_dict(state)
    assert plain(collection.compute()) == right(ALL)
    with pytest.raises(TypeError, match="share"):
        collection["mcc"].merge_state(collection["accuracy"])


@pytest.mark.parametrize("on_device", [False, True])
def test_a_trainer_with_a_sanity_check_and_uneven_shards(on_each_rank, on_device):
    def work(rank):
        def shard(rows, seed, cut):
            own = [range(cut), range(cut, rows)][rank] if dist.is_initialized() else range(rows)
            return DataLoader(Subset(loader(rows, seed).dataset, own), BATCH)

        model, val = Collected(on_device=on_device), shard(45, 1, 33)
        trainer(max_epochs=2, num_sanity_val_steps=1, use_distributed_sampler=False).fit(model, shard(58, 0, 30), val)
        assert model.rows == [BATCH, *[len(val.dataset)] * 2]
        return model.history

    for history in on_each_rank(work):
        assert len(history) == 2
        for epoch, logged in enumerate(history):
            assert logged["train_f1_macro_epoch"] == epoch_score(58, 0, epoch)
            assert logged["f1_macro"] == epoch_score(45, 1, epoch)
            assert logged["f1_weighted"] == epoch_score(45, 1, epoch, "weighted")


@pytest.mark.parametrize("persistent", [True, False])
def test_a_resume_in_mid_epoch(ranks, tmp_path, persistent):
    def work(rank):
        before, after = Collected(persistent=persistent), Collected(persistent=persistent)
        trainer(max_steps=2, callbacks=[ModelCheckpoint(tmp_path, "saved", every_n_train_steps=2)]).fit(
            before, loader(100)
        )
        trainer(max_epochs=2).fit(after, loader(100), ckpt_path=tmp_path / "saved.ckpt")
        return before.seen * persistent + after.seen, after.history

    results = ranks(2, work)
    true, pred = rows_of([step for seen, _ in results for step in seen if step[0] == 0])
    assert len(true) == 60 + 40 * persistent
    for _, (resumed, following) in results:
        assert resumed["train_f1_macro_epoch"] == close(true, pred)
        assert following["train_f1_macro_epoch"] == epoch_score(100, 0, 1)
