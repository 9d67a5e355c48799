"""Tensors on an accelerator. Each test runs on CPU tensors sent down the same path, and on CUDA if there is any."""

import numpy as np
import pytest
import torch

from streamf1 import (
    ConfusionAccumulator,
    GroupedAccumulator,
    MultilabelAccumulator,
    PairedAccumulator,
    SpanAccumulator,
    ThresholdAccumulator,
)
from streamf1._inputs import device

pytestmark = pytest.mark.slow

needs_cuda = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


class Remote(torch.Tensor):
    """A real tensor that, like one on a device, numpy cannot read."""

    is_cpu = False

    def numpy(self, **_):
        raise TypeError("this tensor is on a device")

    def cpu(self):
        return self.as_subclass(torch.Tensor)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_cuda)])
def move(request):
    def moved(value):
        if not isinstance(value, torch.Tensor):
            return value
        return value.cuda() if request.param == "cuda" else value.as_subclass(Remote)

    return moved


@pytest.fixture
def check(move, monkeypatch):
    """Assert that a call counts the same on the device as on the host, in one transfer; return its bytes."""

    def run(make, call, *arguments, **options):
        sent, fetch = [], device.fetch
        with monkeypatch.context() as patch:
            patch.setattr(device, "fetch", lambda tensor: sent.append(tensor.nbytes) or fetch(tensor))
            remote = getattr(make(), call)(*map(move, arguments), **{k: move(v) for k, v in options.items()})
        assert remote == getattr(make(), call)(*arguments, **options)
        assert len(sent) == 1
        return sent[0]

    return run


def integers(high, *shape):
    return torch.randint(high, shape, generator=torch.Generator().manual_seed(high + len(shape)))


def tied_scores(dtype, *shape):
    return torch.tensor([-np.inf, -1, -0.0, 0.0, 0.7, 0.701, np.inf])[integers(7, *shape)].to(dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("top_k", [1, 3])
@pytest.mark.parametrize(("shape", "axis"), [((64, 5), 1), ((64, 3000), 1), ((3, 19, 7, 7), 1), ((4, 9, 200), 2)])
def test_only_labels_leave_the_device(check, dtype, top_k, shape, axis):
    true = integers(shape[axis] + 1, *shape[:axis], *shape[axis + 1 :])
    true[true == shape[axis]] = -100
    logits = tied_scores(dtype, *shape).requires_grad_()
    sent = check(
        lambda: ConfusionAccumulator(ignore_index=-100), "update_scores", true, logits, class_axis=axis, top_k=top_k
    )
    assert sent <= 12 * true.numel()


@pytest.mark.parametrize("labels", [[30, 10, 20], [5, 6, 7], ["c", "a", "b"]])
def test_top_k_with_declared_labels(check, labels):
    true = [labels[i] for i in integers(3, 50)]
    true = true if isinstance(true[0], str) else torch.tensor(true)
    check(
        lambda: ConfusionAccumulator(labels=labels), "update_scores", true, tied_scores(torch.float32, 50, 3), top_k=2
    )


@pytest.mark.parametrize("dtype", FLOATS)
def test_thresholds(check, dtype):
    true, scores = integers(2, 50, 3), tied_scores(dtype, 50, 3)
    check(ConfusionAccumulator, "update_scores", true[:, 0], scores[:, :1], threshold=0.7)
    check(MultilabelAccumulator, "update_scores", true, scores, threshold=[0, 0.7, 0.701])
    check(lambda: ThresholdAccumulator(3, scale="logit"), "update", true, scores)
    check(lambda: ThresholdAccumulator(scale="probability"), "update", true, scores.clamp(0, 1))


def test_labels_weights_masks_and_groups_share_the_transfer(check):
    true, pred = integers(5, 7, 3).T, integers(4, 3, 7).to(torch.int16)
    extras = {"sample_weight": integers(3, 3, 7).bfloat16(), "mask": integers(2, 3, 7).bool()}
    check(ConfusionAccumulator, "update", true, pred, **extras)
    check(ConfusionAccumulator, "update", true[0, 0], pred[0, :1])
    check(ConfusionAccumulator, "update", true[0, :0], pred[0, :0])
    check(PairedAccumulator, "update", true, pred, true, **extras)
    check(MultilabelAccumulator, "update", true > 1, pred > 1)
    check(lambda: GroupedAccumulator(ConfusionAccumulator()), "update", true, pred, groups=pred % 2, **extras)
    check(ConfusionAccumulator, "update_scores", true, integers(9, 3, 7, 5), class_axis=-1, **extras)


def test_nan_raises_unless_its_row_is_dropped(check, move):
    true, logits = torch.tensor([0, 1]), torch.tensor([[1, 0], [np.inf, np.nan]])
    check(ConfusionAccumulator, "update_scores", true, logits, mask=torch.tensor([True, False]))
    for call in (
        lambda: ConfusionAccumulator().update_scores(move(true), move(logits), top_k=2),
        lambda: ConfusionAccumulator().update_scores(move(true), move(logits[:, 1]), threshold=0),
        lambda: MultilabelAccumulator().update_scores(move(torch.eye(2)), move(logits), threshold=0),
        lambda: ThresholdAccumulator(scale="logit").update(move(true), move(logits[:, 1])),
        lambda: ThresholdAccumulator(scale="probability").update(move(true), move(true * 1.5)),
    ):
        with pytest.raises(ValueError, match="NaN"):
            call()
    with pytest.raises(ValueError, match=r"y_true\[1\] is 9"):
        ConfusionAccumulator(2).update_scores(move(true * 9), move(torch.eye(2)), top_k=2)


@pytest.mark.parametrize("dtype", FLOATS)
def test_only_tags_leave_the_device(check, dtype):
    def make():
        return SpanAccumulator(tags=["O", "B-A", "I-A"], ignore_index=3)

    true, mask = integers(4, 16, 9), integers(5, 16, 9) > 0
    assert check(make, "update_scores", true, tied_scores(dtype, 16, 9, 3), mask=mask) == 16 * 9 * (8 + 1 + 1)
    check(make, "update", true, integers(3, 16, 9), mask=mask)
