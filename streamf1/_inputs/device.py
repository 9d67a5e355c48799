"""Tensors on an accelerator: scores become labels there, and all that is left moves in one transfer."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from streamf1._state.vocabulary import Vocabulary
from streamf1._types import Array


class BestClasses:
    """Stands for scores that a device has already reduced with `argmax`. It has their shape, and slices as they do."""

    is_cpu = False

    def __init__(self, repeated: Array) -> None:
        """`repeated` is a view that has each row's best class in the place of each of the row's scores."""
        self.repeated, self.shape, self.ndim = repeated, repeated.shape, repeated.ndim

    def __len__(self) -> int:
        return len(self.repeated)

    def __getitem__(self, cases: int | slice) -> "BestClasses":
        return BestClasses(self.repeated[cases])


def is_tensor(value: object) -> bool:
    """Whoever has a tensor has imported torch, so this package never needs to."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def on_device(value: Any) -> bool:
    return not getattr(value, "is_cpu", True) and (is_tensor(value) or isinstance(value, BestClasses))


def any_on_device(values: Iterable[Any]) -> bool:
    return "torch" in sys.modules and any(map(on_device, values))


def to_host(*values: Any) -> tuple[Any, ...]:
    """The same values, with those on a device copied to the host as one run of bytes."""
    remote = [i for i, value in enumerate(values) if on_device(value)]
    if not remote:
        return values
    torch = sys.modules["torch"]
    remote.sort(key=lambda i: -values[i].element_size())  # Widest first, so that each is aligned.
    device = values[remote[0]].device
    flat = [values[i].detach().to(device).contiguous().view(-1) for i in remote]
    # A lone item counts as contiguous whatever its stride, but a view as bytes insists on a stride of one.
    raw = [tensor.as_strided(tensor.shape, (1,)).view(torch.uint8) for tensor in flat]
    moved = dict(zip(remote, fetch(torch.cat(raw)).split([len(part) for part in raw]), strict=True))
    return tuple(
        moved[i].view(value.dtype).reshape(value.shape) if i in moved else value for i, value in enumerate(values)
    )


def fetch(tensor: Any) -> Any:
    """The one place where anything leaves a device."""
    return tensor.cpu()


def positions(labels: Any, vocabulary: Vocabulary) -> Any:
    """Each label's position among the classes. Any will do for other labels: the host refuses them."""
    torch = sys.modules["torch"]
    if vocabulary.span is not None or vocabulary.kind == "strings":
        return labels.long() - (vocabulary.span or range(0)).start
    known, order = torch.tensor(vocabulary.values, device=labels.device).sort()
    return order[torch.searchsorted(known, labels.long().contiguous()).clamp(max=len(known) - 1)]


def argmax(scores: Any, axis: int, true: Any, top_k: int) -> Any:
    """As the kernel of the same name: the predicted column, or -1 where a score is NaN."""
    if isinstance(scores, BestClasses):
        return np.moveaxis(scores.repeated, axis, -1)[..., 0]
    torch = sys.modules["torch"]
    scores = floating(scores).movedim(axis, -1)
    # Torch documents that `argmax` takes the first on ties, and that `aminmax` passes a NaN on.
    pred, best = scores.argmax(-1), scores.aminmax(dim=-1)[1]
    if true is not None:
        classes = scores.shape[-1]
        true = torch.as_tensor(true, device=scores.device).reshape(*pred.shape, 1).clamp(0, classes - 1)
        own, earlier = scores.gather(-1, true), torch.arange(classes, device=scores.device) < true
        ahead = torch.where(earlier, scores >= own, scores > own).sum(-1, dtype=torch.int32)
        pred = torch.where(ahead < top_k, true[..., 0], pred)
    return pred.to(torch.int8 if scores.shape[-1] <= 128 else torch.int32).masked_fill_(best.isnan(), -1)


def reach(scores: Any, thresholds: Array) -> Any:
    """As the kernel of the same name. The thresholds are already rounded to the scores' precision."""
    torch = sys.modules["torch"]
    scores = floating(scores)
    bar = thresholds.item() if thresholds.size == 1 else torch.tensor(thresholds).to(scores)
    return (scores >= bar).to(torch.int8).masked_fill_(scores.isnan(), -1)


def bins(scores: Any, edges: Array, low: float, high: float) -> Any:
    """How many edges each score reaches, or -1 where it is not within `low` to `high`."""
    torch = sys.modules["torch"]
    scores = floating(scores).contiguous()
    reached = torch.bucketize(scores, torch.tensor(edges).to(scores), right=True, out_int32=True)
    return reached.masked_fill_(~((scores >= low) & (scores <= high)), -1)


def floating(scores: Any) -> Any:
    """Floats as they are, and integers as float64. One that float64 cannot tell from the next becomes NaN."""
    if scores.is_floating_point():
        return scores.detach()
    wide = scores.double()
    return wide.masked_fill(wide.abs() >= 2**53, float("nan"))


def precision(scores: Any) -> str:
    return str(scores.dtype).removeprefix("torch.") if scores.is_floating_point() else np.dtype(float).name
