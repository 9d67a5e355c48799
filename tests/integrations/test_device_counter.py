"""A DeviceCounter counts as the host does, and reads nothing there. Each test runs on the CPU, and on CUDA if any."""

import copy
import pickle
import warnings

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score
from torch.nn.parallel import DistributedDataParallel

from streamf1 import ConfusionAccumulator, InputWarning
from streamf1._inputs import device as transfers
from streamf1.integrations.lightning import F1Metric
from streamf1.integrations.torch import DeviceCounter, all_reduce
from tests.integrations.devices import FLOATS, needs_cuda, never_waiting, on
from tests.integrations.engines import predictions
from tests.integrations.ranks import refusal

TRUE, LOGITS = map(torch.tensor, predictions(120, 5))
PRED, KEEP = LOGITS.argmax(1), torch.arange(120) % 7 > 0


def check(device, classes, settings, call, *arguments, **options):
    """The counter has what the host has, and finds a batch bad where the host refuses it."""
    host, counter = ConfusionAccumulator(classes, **settings), DeviceCounter(classes, **settings).to(device)
    getattr(counter, call)(*on(device, arguments), **on(device, options))
    error = refusal(lambda: getattr(host, call)(*arguments, **options))
    assert (refusal(counter.read) is None) == (error is None)
    assert counter.read(check=False) == host
    return host.n_samples


SETTINGS = st.fixed_dictionaries(
    {"ignore_index": st.sampled_from([None, -100, -2, -1, 0, 3, 4]), "matrix": st.booleans()}
)
LABELS = st.sampled_from([0, 1, 2, 3] * 12 + [-100, -2, -1, 4])
FLAGS = st.sampled_from([0, 1] * 12 + [2])
SCORES = st.sampled_from([-np.inf, -1, -0.0, 0.0, 0.7, 0.701, np.inf] * 12 + [np.nan])


@given(SETTINGS, st.lists(st.tuples(LABELS, LABELS, FLAGS), max_size=12), st.sampled_from([None, bool, int, float]))
def test_labels(device, settings, rows, mask):
    true, pred, keep = torch.tensor(rows, dtype=torch.int64).reshape(-1, 3).T
    check(device, 4, settings, "update", true, pred, mask=mask and keep.to(mask))


@given(
    st.sampled_from(FLOATS),
    SETTINGS,
    st.lists(st.tuples(LABELS, st.booleans(), *[SCORES] * 4), min_size=1, max_size=6),
    st.integers(1, 4),
)
def test_scores(device, dtype, settings, rows, top_k):
    table = torch.tensor(rows, dtype=torch.float64)
    true, keep, scores = table[:, 0].long(), table[:, 1].bool(), table[:, 2:].to(dtype)
    check(device, 4, settings, "update_scores", true, scores, top_k=top_k, mask=keep)
    check(device, 2, settings, "update_scores", true.clamp(max=1), scores[:, 0], threshold=0.7, mask=keep)


@pytest.mark.parametrize("threshold", [0, 1e-9, 0.1, 1 + 2**-11 + 2**-30, 1e5, 1e300, -np.inf])
@pytest.mark.parametrize("dtype", [*FLOATS, torch.int32])
def test_a_threshold_is_rounded_as_on_the_host(device, dtype, threshold):
    scores = torch.tensor([0, 1e-9, 0.1, 1, 1 + 2**-10, 65504, 1e5], dtype=torch.float64).to(dtype)
    assert check(device, 2, {}, "update_scores", torch.arange(7) % 2, scores[:, None], threshold=threshold) == 7


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int8, torch.uint64, *FLOATS])
def test_dtypes_of_labels_and_masks(device, dtype):
    true, pred = (TRUE % 2).to(dtype), (PRED % 2).to(dtype)
    assert check(device, 2, {"ignore_index": -100}, "update", true, pred[:, None], mask=KEEP.int()) == KEEP.sum()


@pytest.mark.parametrize("matrix", [True, False])
def test_values_that_only_look_like_labels(device, matrix):
    settings, fine = {"ignore_index": -100, "matrix": matrix}, torch.tensor([1, 1])
    assert check(device, 200, settings, "update", torch.tensor([156, 1], dtype=torch.uint8), fine) == 2
    for odd in (0.5, np.nan, np.inf, -100.5, 1e30):
        assert check(device, 200, settings, "update", torch.tensor([odd, 1]), fine) == 0
        assert check(device, 200, settings, "update", fine, torch.tensor([odd, 1])) == 0
    assert check(device, 200, settings, "update", torch.tensor([2**64 - 100, 1], dtype=torch.uint64), fine) == 0
    assert check(device, 200, settings, "update", fine, fine, mask=torch.tensor([2, 1])) == 0
    assert check(device, 200, settings, "update", torch.tensor([-100, 1]), fine, mask=torch.tensor([2, 1])) == 0


@pytest.mark.parametrize(("low", "rows"), [(2**53 - 2, 1), (2**53 - 1, 0), (2**60, 0), (-(2**63), 0)])
@pytest.mark.parametrize("true", [[1, 1], [-1, 1]])
def test_integer_scores_that_float64_cannot_tell_apart(device, low, rows, true):
    true, scores = torch.tensor(true), torch.tensor([[low, low + 1], [0, 1]])
    rows *= int((true == 1).sum())
    assert check(device, 2, {"ignore_index": -1}, "update_scores", true, scores) == rows
    assert check(device, 2, {"ignore_index": -1}, "update_scores", true, scores[:, 1], threshold=0) == rows


@pytest.mark.parametrize("top_k", [1, 2])
def test_layouts(device, top_k):
    true, logits = TRUE.reshape(4, 5, 6), LOGITS.reshape(4, 5, 6, 5).clone().requires_grad_()
    for labels, axis in ((true, -1), (true[..., None], 3), (true, 1), (true[:, None], 1)):
        scores = logits.movedim(-1, axis)
        assert check(device, 5, {}, "update_scores", labels, scores, class_axis=axis, top_k=top_k) == 120
    assert check(device, 5, {}, "update_scores", TRUE[0], LOGITS[0], top_k=top_k) == 1
    assert check(device, 5, {}, "update_scores", TRUE[:0], LOGITS[:0], top_k=top_k) == 0


def test_a_vocabulary(device):
    rng = np.random.default_rng(0)
    true, pred = np.minimum(rng.zipf(1.1, (2, 50_000)) - 1, 127_999)
    assert check(device, 128_000, {"matrix": False}, "update", torch.tensor(true), torch.tensor(pred)) == 50_000
    counter = DeviceCounter(128_000, matrix=False).update(true, pred)
    assert counter.read().f1("macro") == pytest.approx(f1_score(true, pred, average="macro"), abs=1e-12)
    with pytest.raises(ValueError, match="matrix=False"):
        DeviceCounter(128_000)


def test_read_names_the_first_bad_update_until_reset(device, monkeypatch):
    counter, true, logits = DeviceCounter(5).to(device), TRUE.to(device), LOGITS.to(device)
    for factor in (1, 1, torch.nan, 1, torch.nan):
        counter.update_scores(true, logits * factor)
    for _ in range(2):
        with pytest.raises(ValueError, match=r"update 3 \(counting from 1\).*1 more"):
            counter.read()
    sent = []
    monkeypatch.setattr(transfers, "fetch", lambda tensor: sent.append(tensor) or tensor.cpu())
    assert (counter.read(check=False).n_samples, len(sent)) == (360, 1)
    assert counter.reset().update(true, true).read() == ConfusionAccumulator(5).update(TRUE, TRUE)


@pytest.mark.parametrize(
    ("call", "arguments", "options", "message"),
    [
        ("update", (TRUE, PRED[1:]), {}, "shape"),
        ("update", (TRUE, PRED), {"mask": KEEP[:1]}, "mask has shape"),
        ("update", (TRUE, PRED.to("meta")), {}, r"\.to\('meta'\)"),
        ("update", (np.ma.array([1]), [1]), {}, "MaskedArray"),
        ("update_scores", (TRUE, LOGITS[:, :4]), {}, "the 5 of num_classes"),
        ("update_scores", (TRUE, LOGITS[:, 0]), {}, "threshold"),
        ("update_scores", (TRUE, LOGITS[:, 0]), {"threshold": 0}, "declares 5"),
        ("update_scores", (TRUE, LOGITS), {"threshold": 0}, "threshold is given"),
        ("update_scores", (TRUE, LOGITS), {"top_k": 6}, "top_k"),
        ("update_scores", (TRUE, LOGITS), {"class_axis": 0}, "does not fit"),
        ("update_scores", (TRUE[None], LOGITS[None]), {}, "class_axis"),
    ],
)
def test_what_shapes_show_raises_at_once(call, arguments, options, message):
    counter = DeviceCounter(5)
    with pytest.raises((TypeError, ValueError), match=message):
        getattr(counter, call)(*arguments, **options)
    assert counter.read() == ConfusionAccumulator(5)


def every_update(counter, binary, true, logits, keep):
    counter.update(true, logits.argmax(1))
    counter.update(true.float(), true, mask=keep.int())
    counter.update_scores(true, logits.half(), mask=keep)
    counter.update_scores(true, logits, class_axis=-1, top_k=2)
    binary.update_scores(true % 2, logits[:, 0].bfloat16(), threshold=0.1)


def pair_of(make, **settings):
    return make(5, **settings), make(2, **settings)


each_setting = pytest.mark.parametrize("settings", [{}, {"ignore_index": -100, "matrix": False}])


@each_setting
def test_an_update_reads_no_value(settings):
    """A meta tensor has no values, so `item`, `nonzero` and indexing by a mask all raise."""
    counters = [counter.to("meta") for counter in pair_of(DeviceCounter, **settings)]
    inputs = [tensor.to("meta") for tensor in (TRUE, LOGITS, KEEP)]
    every_update(*counters, *inputs)
    F1Metric(5, average="macro", on_device=True).to("meta").update(inputs[1], inputs[0], mask=inputs[2])
    with pytest.raises(NotImplementedError, match="meta"):
        counters[0].read()
    assert counters[0].to_empty(device="cpu").read() == ConfusionAccumulator(5, **settings)


@each_setting
def test_an_update_compiles_whole_and_once(settings):
    counters, hosts, graphs = pair_of(DeviceCounter, **settings), pair_of(ConfusionAccumulator, **settings), []
    torch.compiler.reset()
    step = torch.compile(every_update, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph)
    for logits in (LOGITS, -LOGITS, LOGITS.roll(1)):
        step(*counters, TRUE, logits, KEEP)
        every_update(*hosts, TRUE, logits, KEEP)
    assert ([counter.read() for counter in counters], len(graphs)) == (list(hosts), 1)


def test_the_metric_compiles_whole():
    metric = F1Metric(5, average="macro", on_device=True)
    step = torch.compile(lambda logits: metric.update(logits * 2, TRUE), fullgraph=True, backend="aot_eager")
    for steps in range(1, 11):  # More than Dynamo would compile again.
        step(LOGITS)
        assert metric.compute().item() == pytest.approx(f1_score(TRUE, PRED, average="macro"), abs=1e-12)
        assert metric.accumulator.n_samples == 120 * steps


@pytest.mark.gpu
@needs_cuda
@each_setting
def test_an_update_never_waits_and_replays_in_a_cuda_graph(settings):
    counters, hosts = (
        [each.cuda() for each in pair_of(DeviceCounter, **settings)],
        pair_of(ConfusionAccumulator, **settings),
    )
    true, logits, keep = TRUE.cuda(), LOGITS.cuda(), KEEP.cuda()
    metric = F1Metric(5, average="macro", on_device=True).cuda()
    with never_waiting():
        every_update(*counters, true, logits, keep)
        metric.update(logits, true)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        every_update(*counters, true, logits, keep)
    for counter in counters:
        counter.reset()
    for scores in (LOGITS, -LOGITS):
        logits.copy_(scores)
        graph.replay()
        every_update(*hosts, TRUE, scores, KEEP)
    assert [counter.read() for counter in counters] == list(hosts)


def test_as_a_module():
    with torch.inference_mode():
        model = torch.nn.ModuleDict({"counter": DeviceCounter(5)})
    expected = model.counter.update(TRUE.repeat(1001), PRED.repeat(1001)).read()
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model)), model.half().type(torch.bfloat16)):
        assert twin.counter.read() == expected
    fresh = torch.nn.ModuleDict({"counter": DeviceCounter(5)})
    fresh.load_state_dict(model.state_dict())
    assert fresh.counter.read() == expected
    with pytest.raises(ValueError, match="ignore_index=0"):
        DeviceCounter(5, ignore_index=0).load_state_dict(model.counter.state_dict())


def test_each_rank_keeps_its_own_counts_under_ddp(ranks):
    def work(rank):
        model = torch.nn.Linear(5, 5)
        model.counter = DeviceCounter(5)
        parallel = DistributedDataParallel(model)
        for rows in torch.arange(120)[rank::2].split(20):
            parallel(LOGITS[rows]).sum().backward()
            model.counter.update(TRUE[rows], PRED[rows])
        return all_reduce(model.counter.read())

    assert ranks(2, work) == [ConfusionAccumulator(5).update(TRUE, PRED)] * 2


def test_the_metric_counts_as_on_the_host(device):
    def metric_for(on_device):
        return F1Metric(average="macro", prototype=ConfusionAccumulator(5, matrix=False), on_device=on_device).to(
            device
        )

    host, metric, loaded = metric_for(False), metric_for(True), metric_for(True)
    true, logits = TRUE.to(device), LOGITS.to(device)
    for each in (host, metric):
        each.update(logits, true, mask=KEEP.to(device))
        each.update(logits, true, sample_weight=true)
    assert metric(-logits, true) == host(-logits, true)
    assert metric.state_dict().keys() == host.state_dict().keys()
    loaded.update(true, true)
    loaded.load_state_dict(metric.state_dict())
    assert metric.accumulator == metric.clone().accumulator == loaded.accumulator == host.accumulator


@pytest.mark.parametrize("prototype", [ConfusionAccumulator(5), ConfusionAccumulator(labels=[4, 3, 2, 1, 0])])
def test_a_bad_batch_on_one_rank_raises_on_all(ranks, prototype):
    def work(rank):
        metric = F1Metric(average="macro", prototype=prototype, on_device=True)
        metric.update(PRED, TRUE)
        metric.compute()
        metric.update(PRED + rank, TRUE)
        error = refusal(metric.compute)
        metric.reset()
        metric.update(PRED[rank::2], TRUE[rank::2])
        return str(error), metric.compute().item(), metric.accumulator.n_samples

    for error, score, rows in ranks(2, work):
        assert "update 2 " in error
        assert (score, rows) == (pytest.approx(f1_score(TRUE, PRED, average="macro"), abs=1e-12), 60)


@pytest.mark.parametrize(
    ("classes", "true", "is_warned_of"),
    [
        (10, torch.eye(10), True),
        (2, torch.eye(2)[TRUE % 2], True),
        (5, LOGITS > 0, True),
        (3, LOGITS > 0, True),
        (2, LOGITS > 0, False),
        (5, TRUE.reshape(24, 5), False),
        (5, TRUE > 0, False),
    ],
)
@pytest.mark.filterwarnings("always")
def test_indicator_rows_are_warned_of_once_as_on_the_host(classes, true, is_warned_of):
    for on_device in (False, True):
        with warnings.catch_warnings(record=True) as caught:
            metric = F1Metric(classes, average="micro", on_device=on_device)
            metric.update(true.long().roll(1, -1), true.long())
            assert metric.compute().item() == metric.clone().accumulator.accuracy()
        assert [warning.category for warning in caught] == [InputWarning] * is_warned_of
