"""A Deferred gives what its prototype gives, and reads nothing on the host until it must."""

import copy
import inspect
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
import torch

from streamf1 import (
    ClusteredAccumulator,
    ConfusionAccumulator,
    DiceAccumulator,
    GroupedAccumulator,
    InputWarning,
    MultilabelAccumulator,
    PairedAccumulator,
    SetAccumulator,
    SlidingWindow,
    SpanAccumulator,
    ThresholdAccumulator,
)
from streamf1._inputs import device as transfers
from streamf1.integrations.lightning import F1Metric, scores
from streamf1.integrations.torch import Deferred
from tests.core import test_contract as contract
from tests.core.kinds import KINDS, MERGEABLE, Kind
from tests.integrations.devices import FLOATS, needs_cuda, never_waiting, on
from tests.integrations.ranks import refusal
from tests.test_device import Remote

pytestmark = pytest.mark.filterwarnings("error::streamf1.InputWarning")

TAGS = ["O", "B-A", "I-A"]


def as_tensors(rows, device):
    return {name: torch.tensor(c, device=device) if c.dtype.kind in "bif" else c for name, c in rows.items()}


@pytest.mark.parametrize("name", MERGEABLE)
def test_the_contract(name, device, monkeypatch):
    """The laws compare a kind with itself, so each batch is also compared with the prototype fed directly."""
    kind, directly = KINDS[name], Kind.feed

    def deferred(self, acc, rows, chosen=slice(None)):
        batch = directly(self, Deferred(acc), as_tensors(rows, device), chosen).read()
        assert batch == directly(self, self.make(), rows, chosen)
        return acc.merge(batch)

    monkeypatch.setattr(Kind, "feed", deferred)
    contract.test_batching_and_merge_order_never_matter.hypothesis.inner_test(kind, 5, [0, 7, 7, 40], True)
    contract.test_a_failed_update_changes_nothing(kind)
    contract.test_a_bad_batch_in_a_stream_raises_in_its_own_call(kind)
    contract.test_reset_keeps_only_the_settings(kind)
    if kind.weighs:
        contract.test_a_row_of_weight_zero_is_absent(name)
    if kind.call != "update_sets":
        contract.test_a_masked_row_is_absent_and_unchecked(name)


@pytest.mark.parametrize("name", KINDS)
def test_a_stream_with_bad_batches_whose_arguments_are_overwritten(name, device):
    kind = KINDS[name]
    host, deferred = kind.make(), Deferred(kind.filled())
    for step in range(1, 9):
        rows = kind.sample(9, step, weighted=step > 5)
        if step in (3, 7):
            rows["y_true"] = rows["y_true"][1:]
        else:
            kind.feed(host, copy.deepcopy(rows))
        given = as_tensors(rows, device)
        assert kind.feed(deferred, given) is deferred
        for column in given.values():
            column[:] = copy.copy(column[:1])
        if step == 4:
            deferred.read(check=False).reset()
    for each in (pickle.loads(pickle.dumps(deferred)), copy.deepcopy(deferred), deferred):
        with pytest.raises(ValueError, match=r"update 3 \(counting from 1\).*1 more.*(y_true|references)"):
            each.read()
        assert each.read(check=False) == host
    assert kind.feed(deferred.reset(), kind.sample()).read() == kind.filled()


def updates(side, dtype=torch.float32, seed=0):
    """Made-up batches full of ties, as (prototype, method, arguments, options). Images are `side` pixels wide."""
    generator = torch.Generator().manual_seed(seed)

    def pick(values, *shape):
        return torch.tensor(values)[torch.randint(len(values), shape, generator=generator)]

    def tied(*shape):
        return pick([-np.inf, -1, -0.0, 0.0, 0.7, 0.701, np.inf], *shape).to(dtype)

    pixels, logits = (3, side, side), tied(3, 3, side, side).requires_grad_()
    true, padded, pred = pick([0, 1, 2], *pixels), pick([0, 1, 2, -1], *pixels), pick([0, 1, 2, -1], *pixels)
    keep, weights, ids = pick([True, True, False], *pixels), pick([0, 0.1, 3], *pixels).to(dtype), pick([4, 9], 3)
    hot, row_scores, first = pick([0, 1], side, 3), tied(side, 3), {"class_axis": 1}
    plain, ignoring, dice = ConfusionAccumulator(3), ConfusionAccumulator(3, ignore_index=-1), DiceAccumulator(3)
    both = GroupedAccumulator(ClusteredAccumulator(ignoring))
    ragged = [true[0], true[1, 1:], true[2, :, 1:]], [logits[0], logits[1, :, 1:], logits[2, :, :, 1:]]
    by_class = ThresholdAccumulator(3, scale="probability")
    return [
        (ignoring, "update", (padded, pred), {"mask": keep.int()}),
        (ConfusionAccumulator(3, ignore_index=1, matrix=False), "update", (true.to(dtype), true.flip(0).byte()), {}),
        (ignoring, "update_scores", (padded, logits), {**first, "mask": keep}),
        (ConfusionAccumulator(), "update_scores", (true[:, None], logits), {**first, "top_k": 2}),
        (plain, "update_scores", (), {"y_true": true, "y_score": logits.movedim(1, -1), "class_axis": -1}),
        (ConfusionAccumulator(2), "update_scores", (true > 0, logits[:, 0]), {"threshold": 0.7}),
        (both, "update_scores", (padded, logits), {**first, "groups": ["b", "a", "b"], "clusters": ids}),
        (SlidingWindow(plain, batches=2), "update_scores", (true, logits), first),
        (DiceAccumulator(3, ignore_index=-1), "update", (padded[:, None], pred), {"mask": keep}),
        (dice, "update_scores", (true, logits), {**first, "mask": torch.tensor([True, False, True])}),
        (dice, "update_scores", ragged, first),
        (DiceAccumulator(2), "update_scores", (true > 0, logits[:, :1]), {"threshold": 0.7}),
        (GroupedAccumulator(dice), "update_scores", (true, logits), {**first, "groups": ids}),
        (SlidingWindow(dice, batches=2), "update", (true, true.flip(1)), {}),
        # Up to here, large images become counts.
        (ignoring, "update_scores", (padded, logits), {**first, "sample_weight": weights}),
        (GroupedAccumulator(plain), "update_scores", (true, logits), {**first, "groups": pred}),
        (ConfusionAccumulator(labels=[7, 5, 6]), "update_scores", (true + 5, logits), {**first, "top_k": 2}),
        (ConfusionAccumulator(labels=list("cab")), "update_scores", (["a"] * side, row_scores), {}),
        (plain, "update_scores", (true, pick([-3, 0, 5], *logits.shape)), first),
        (plain, "add_counts", (true[0, 0], true[1, 0], true[2, 0]), {}),
        (PairedAccumulator(), "update", (true, pred, padded), {"sample_weight": weights}),
        (MultilabelAccumulator(3), "update_scores", (hot, row_scores), {"threshold": torch.tensor([0, 0.7, 0.701])}),
        (MultilabelAccumulator(), "update_sets", (list(hot + 5), list(true[0] + 5)), {}),
        (ThresholdAccumulator(3, scale="logit"), "update", (hot, row_scores), {"mask": keep[0, 0]}),
        (by_class, "update_classes", (true[0, 0], row_scores), {"softmax": True, "sample_weight": weights[0, 0]}),
        (SpanAccumulator(tags=TAGS, ignore_index=-1), "update_scores", (padded[0], tied(side, side, 3)), {}),
        (SpanAccumulator(), "update_spans", ([[(0, 1, "A")]], [[{"start": 0, "end": 1, "label": "A"}]]), {}),
        (SetAccumulator(), "update", (true[0], true[1]), {}),
    ]


COUNTED = 14  # How many of `updates` come before its comment.


def send(acc, method, arguments, options, device="cpu"):
    return getattr(acc, method)(*on(device, arguments), **on(device, options))


@pytest.mark.parametrize(("side", "dtype"), list(product([4, 40], FLOATS)))
def test_every_update_equals_the_prototypes(device, side, dtype):
    for number, (prototype, *update) in enumerate(updates(side, dtype)):
        deferred, host = Deferred(prototype), prototype.copy()
        for _ in range(3):
            send(deferred, *update, device)
            send(host, *update)
        assert deferred.read() == host, number
        assert host.n_samples


@pytest.mark.parametrize("side", [4, 40])
@pytest.mark.parametrize("fault", [torch.nan, -1, 2, 0.5, 99])
@pytest.mark.filterwarnings("ignore::streamf1.InputWarning")
def test_a_batch_is_bad_where_the_host_refuses_it(device, side, fault):
    """One item of each tensor in turn is replaced. It may lie in a row that is masked, ignored or weighs nothing."""
    refused = 0
    for number, (prototype, method, arguments, options) in enumerate(updates(side, seed=int(fault == 2) + side)):
        given = dict(enumerate(arguments)) | options
        for name in (name for name, value in given.items() if torch.is_tensor(value)):
            spoiled = given | {name: given[name].detach().float().contiguous().clone()}
            spoiled[name].view(-1)[-1] = fault
            update = method, [spoiled.pop(at) for at in range(len(arguments))], spoiled
            host, deferred = prototype.copy(), send(Deferred(prototype), *update, device)
            error = refusal(lambda host=host, update=update: send(host, *update))
            assert (refusal(deferred.read) is None) == (error is None), (number, name)
            assert deferred.read(check=False) == host, (number, name)
            refused += error is not None
    assert refused > 5


@pytest.mark.parametrize("prototype", [ConfusionAccumulator(3), DiceAccumulator(3)])
@pytest.mark.parametrize("options", [{}, {"class_axis": 2}, {"class_axis": 7}, {"threshold": 0}, {"axis": 1}])
def test_wrong_arguments_get_the_hosts_own_message(prototype, options):
    update = "update_scores", (torch.zeros(2, 64, 64).long(), torch.zeros(2, 3, 64, 64)), options
    assert str(refusal(lambda: send(prototype.copy(), *update))) in str(
        refusal(send(Deferred(prototype), *update).read)
    )


@pytest.mark.parametrize("side", [6, 64])
@pytest.mark.parametrize("prototype", [ConfusionAccumulator(3), DiceAccumulator(3)])
def test_one_hot_input_is_warned_of_once(prototype, side):
    hot = torch.eye(3).long()[torch.arange(2 * side * side).reshape(2, side, side) % 3].movedim(-1, 1)
    deferred = Deferred(prototype).update(hot, hot)
    with pytest.warns(InputWarning, match="one-hot"):
        deferred.read()
    assert deferred.reset().update(hot, hot).read().n_samples


@pytest.mark.parametrize("shape", [(5000,), (9, 30, 30)])
@pytest.mark.parametrize("is_grouped", [False, True])
def test_many_rows_of_two_discovered_classes_get_no_warning(shape, is_grouped):
    true, logits = torch.randint(2, shape), torch.randn(shape)
    prototype = GroupedAccumulator(ConfusionAccumulator()) if is_grouped else ConfusionAccumulator()
    options = {"threshold": 0} | ({"groups": torch.arange(len(true)) % 2} if is_grouped else {})
    deferred = Deferred(prototype).update_scores(true, logits, **options)
    assert deferred.read() == prototype.update_scores(true, logits, **options)


@pytest.mark.parametrize("side", [4, 40])
def test_an_update_reads_no_value(side):
    """A meta tensor has no values, so `item`, `nonzero`, indexing by a mask and any transfer all raise."""
    for prototype, *update in updates(side, torch.bfloat16):
        deferred = Deferred(prototype)
        for _ in range(3):
            send(deferred, *update, "meta")
        if update[0] != "update_spans":
            with pytest.raises(NotImplementedError, match="meta"):
                deferred.read()
        assert deferred.reset().read() == prototype


def metric_updates(device):
    true, logits, hot = on(device, (torch.zeros(2, 64, 64).long(), torch.zeros(2, 3, 64, 64), torch.eye(3)))
    options = {"average": "macro", "on_device": True}
    metrics = (
        F1Metric(prototype=DiceAccumulator(3), class_axis=1, **options),
        F1Metric(prototype=MultilabelAccumulator(3), threshold=[0.1, 0.2, 0.3], **options),
        F1Metric(3, **options),
        scores(ThresholdAccumulator(3, scale="probability"), ["roc_auc"], softmax=True, on_device=True),
    )
    dice, multilabel, weighted, ranking = (metric.to(device) for metric in metrics)
    return lambda: (
        dice.update(logits, true),
        multilabel.update(hot, hot),
        weighted.update(hot, true[0, 0, :3], sample_weight=hot[0]),
        ranking.update(hot, true[0, 0, :3]),
    )


def test_a_metric_reads_no_value():
    assert metric_updates("meta")() == (None,) * 4


@pytest.mark.gpu
@needs_cuda
@pytest.mark.parametrize("side", [4, 40, 512])
def test_an_update_never_waits(side):
    for prototype, method, arguments, options in updates(side, torch.float16)[: COUNTED if side > 40 else None]:
        deferred, given, named = Deferred(prototype), on("cuda", arguments), on("cuda", options)
        with never_waiting():
            getattr(deferred.reset(), method)(*given, **named)
        assert deferred.read() == send(prototype.copy(), method, arguments, options)
    update_metrics = metric_updates("cuda")
    with never_waiting():
        update_metrics()


@pytest.mark.gpu
@needs_cuda
def test_pixels_that_are_nearly_all_background_and_a_cuda_graph():
    true = (torch.rand(8, 512, 1024, device="cuda") > 0.999).long()
    deferred = Deferred(DiceAccumulator(19))
    with never_waiting():
        deferred.update(true, true.roll(1))
    assert deferred.read() == DiceAccumulator(19).update(true.cpu(), true.roll(1).cpu())
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(RuntimeError, match="DeviceCounter"):
        deferred.update(true[:1, :1], true[:1, :1])


@pytest.fixture
def transferred(monkeypatch):
    """The bytes of tensors in each transfer to the host."""
    sizes, to_host = [], transfers.to_host

    def spy(*values):
        if inspect.currentframe().f_back.f_globals["__name__"].endswith("_deferred"):
            sizes.append(sum(value.nbytes for value in values if torch.is_tensor(value)))
        return to_host(*values)

    monkeypatch.setattr(transfers, "to_host", spy)
    return sizes


def test_all_that_is_held_moves_in_one_transfer(monkeypatch):
    def remote(value):
        if isinstance(value, list | tuple):
            return type(value)(map(remote, value))
        return value.as_subclass(Remote) if torch.is_tensor(value) else value

    sent = []
    monkeypatch.setattr(transfers, "fetch", lambda tensor: sent.append(tensor) or tensor.cpu())
    for prototype, method, arguments, options in updates(4, torch.bfloat16) + updates(40, torch.float16):
        deferred, host = Deferred(prototype), prototype.copy()
        for _ in range(3):
            getattr(deferred, method)(*remote(arguments), **{name: remote(value) for name, value in options.items()})
            send(host, method, arguments, options)
        assert not sent
        assert (deferred.read(), len(sent)) == (host, method != "update_spans")
        sent.clear()


def test_in_a_compiled_step_with_gradients_or_in_inference_mode():
    deferred, true = Deferred(ConfusionAccumulator(3)), torch.arange(3)
    step = torch.compile(lambda logits: deferred.update_scores(true, logits * 2) and logits.sum(), backend="eager")
    for _ in range(3):
        step(torch.eye(3, requires_grad=True)).backward()
    with torch.inference_mode():
        deferred.update_scores(true, torch.eye(3))
    assert deferred.read().confusion_matrix().tolist() == (4 * np.eye(3)).tolist()


def test_only_counts_and_best_classes_are_held(transferred):
    for prototype, *update in updates(200)[:COUNTED]:
        send(Deferred(prototype), *update).read()
    assert len(transferred) == COUNTED
    assert max(transferred) < 400  # Of 120,000 pixels.
    Deferred(ConfusionAccumulator(1000)).update_scores(torch.arange(256), torch.zeros(256, 1000)).read()
    Deferred(SpanAccumulator(tags=TAGS)).update_scores(torch.zeros(8, 32).long(), torch.zeros(8, 32, 3)).read()
    assert transferred[COUNTED:] == [256 * (8 + 4), 256 * (8 + 1)]


@pytest.mark.parametrize(("rows", "held"), [(2, 1024), (2**20, 4)])
def test_the_host_counts_at_the_stated_bound_and_not_before(transferred, rows, held):
    deferred, true = Deferred(ConfusionAccumulator()), torch.arange(rows) % 2
    for step in range(1, 2 * held + 2):
        deferred.update(true, true[:-1] if step == held + 2 else true)
        assert len(transferred) <= step // held
    assert len(transferred) >= 1
    assert max(transferred) <= 2**26 + 16 * rows
    with pytest.raises(ValueError, match=f"update {held + 2:,} "):
        deferred.read()
    assert deferred.read(check=False).n_samples == 2 * held * rows


def test_threads_lose_no_batch():
    deferred, true = Deferred(ConfusionAccumulator(3)), torch.arange(3)

    def work(_):
        for step in range(60):
            deferred.update(true, true)
            assert step % 7 or deferred.read().n_samples > 3 * step

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert deferred.read().n_samples == 4 * 60 * 3


def test_an_interrupted_read_loses_nothing_and_a_subclass_gets_its_own_arguments():
    interruptions = [KeyboardInterrupt]

    class Negated(ConfusionAccumulator):
        def update_scores(self, y_true, y_score):
            if self.n_samples and interruptions:
                raise interruptions.pop()
            return super().update_scores(y_true, -y_score)

    deferred = Deferred(Negated(2))
    for _ in range(3):
        deferred.update_scores(torch.tensor([1, 0]), torch.eye(2))
    with pytest.raises(KeyboardInterrupt):
        deferred.read()
    assert deferred.read().confusion_matrix().tolist() == [[3, 0], [0, 3]]


def test_any_error_of_a_batch_spoils_no_other():
    class Named(ConfusionAccumulator):
        def update(self, y_true, y_pred):
            return super().update([{"a": 0, "b": 1}[name] for name in y_true], y_pred)

    hot, one = torch.eye(3).long().repeat(4, 1), torch.ones(1).long()
    for prototype, good, bad, why in (
        (Named(2), (["b"], one), (["c"], one), "'c'"),
        (ConfusionAccumulator(3), (one, one), (hot, hot), "one-hot"),  # In this file, a warning is an error.
    ):
        deferred = Deferred(prototype).update(*good).update(*bad).update(*good)
        assert deferred.read(check=False) == prototype.update(*good).update(*good)
        with pytest.raises(ValueError, match=f"update 2 .*{why}"):
            deferred.read()


@pytest.mark.parametrize("prototype", [ConfusionAccumulator(3), DiceAccumulator(3)])
@pytest.mark.parametrize(("more", "options"), [(1, {}), (0, {"top_k": 2}), (0, {"weights": torch.ones(2)})])
def test_large_labels_take_no_argument_that_the_host_refuses(prototype, more, options):
    update = "update", [torch.zeros(2, 64, 64).long()] * (2 + more), options
    assert str(refusal(lambda: send(prototype.copy(), *update))) in str(
        refusal(send(Deferred(prototype), *update).read)
    )


def test_the_keys_of_a_dict_are_copied():
    items = {"a": 1, "b": 2}
    deferred = Deferred(SetAccumulator()).update([items.keys()], [["a"]])
    items.clear()
    assert deferred.read() == SetAccumulator().update([["a", "b"]], [["a"]])


def test_a_metric_on_a_device_counts_as_its_subclassed_prototype_does():
    class Shifted(ConfusionAccumulator):
        def update(self, y_true, y_pred):
            return super().update(y_true, y_pred - 1)

    metric = F1Metric(prototype=Shifted(3), average="micro", on_device=True)
    metric.update(torch.tensor([1, 2]), torch.tensor([0, 1]))
    assert metric.compute() == 1


def test_misuse():
    with pytest.raises(TypeError, match="prototype is"):
        Deferred(ConfusionAccumulator)
    for name in ("f1", "update_sets"):
        with pytest.raises(AttributeError, match=r"call read\(\)"):
            getattr(Deferred(ConfusionAccumulator()), name)
    with pytest.raises(TypeError, match=r"generator.*Pass a list"):
        Deferred(SetAccumulator()).update((row for row in [[1]]), [[1]])
    with pytest.raises(TypeError, match="Sparse"):
        Deferred(ConfusionAccumulator()).update_scores(torch.arange(2), torch.eye(2).to_sparse())
    with pytest.raises(TypeError, match="Sparse"):
        Deferred(MultilabelAccumulator()).update(torch.eye(2).to_sparse(), torch.eye(2))
