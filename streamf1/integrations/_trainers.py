"""Tells an `F1Metric` which Lightning Trainer is running it, or saving it. Lightning itself tells a metric neither.

Every Trainer loads this module, through the entry points in pyproject.toml, so it imports no framework.
"""

import contextvars
import functools
import gc
import importlib.metadata
import sys
import weakref
from collections.abc import Callable
from typing import Any

_PACKAGES = ("lightning.pytorch", "pytorch_lightning")  # One library under two names, each with its own classes.

_latest: contextvars.ContextVar[Callable[[], Any]] = contextvars.ContextVar("latest", default=lambda: None)
_saving: contextvars.ContextVar[Any] = contextvars.ContextVar("saving", default=None)
_metric_types: list[type] = []  # Empty until `F1Metric` is imported.
_passed_over: set[str] = set()  # The packages that made a Trainer before then.


def running_trainer() -> Any:
    """The Trainer that is running in this thread, or None."""
    trainer = _latest.get()()
    return trainer if trainer is not None and trainer.state.status == "running" else None


def saving_trainer() -> Any:
    """The Trainer that is writing a checkpoint in this thread, or None."""
    return _saving.get()


def lacks_entry_point() -> bool:
    """Whether Lightning is imported but cannot find the callback, as when streamf1 is copied and not installed."""
    groups = [f"{package}.callbacks_factory" for package in _PACKAGES if package in sys.modules]
    return not all(importlib.metadata.entry_points(group=group, name="streamf1") for group in groups)


def serve(metric_type: type) -> None:
    """Give each Trainer the callback from now on, and also any that was made before."""
    _metric_types.append(metric_type)
    for package in _passed_over:
        # Lightning keeps no list of its Trainers, but the garbage collector has one of all objects.
        for trainer in gc.get_objects():
            if issubclass(type(trainer), sys.modules[package].Trainer) and hasattr(trainer, "callbacks"):
                trainer.callbacks.insert(0, _callback(package))


def _callbacks(package: str) -> list[Any]:
    """Lightning calls this for each new Trainer. A program that has not imported `F1Metric` gets nothing."""
    if not _metric_types:
        _passed_over.add(package)
        return []
    return [_callback(package)]


for_lightning = functools.partial(_callbacks, "lightning.pytorch")
for_pytorch_lightning = functools.partial(_callbacks, "pytorch_lightning")


def _callback(package: str) -> Any:
    class F1MetricCheckpoints(importlib.import_module(package).Callback):  # type: ignore[misc]
        def on_fit_start(self, trainer: Any, model: Any) -> None:
            _watch(trainer, model)

        on_validation_start = on_test_start = on_predict_start = on_fit_start

        def __reduce__(self) -> tuple[Any, ...]:
            """The spawning strategies pickle a Trainer's callbacks."""
            return _callback, (package,)

    F1MetricCheckpoints.__qualname__ = F1MetricCheckpoints.__name__
    return F1MetricCheckpoints()


def _watch(trainer: Any, model: Any) -> None:
    _latest.set(weakref.ref(trainer))
    # A callback's on_save_checkpoint would not do: Lightning skips it for a checkpoint of weights only.
    is_wrapped = getattr(trainer.save_checkpoint, "func", None) is _save
    if not is_wrapped and any(isinstance(module, tuple(_metric_types)) for module in model.modules()):
        trainer.save_checkpoint = functools.partial(_save, trainer, trainer.save_checkpoint)


def _save(trainer: Any, save_checkpoint: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
    token = _saving.set(trainer)
    try:
        save_checkpoint(*args, **kwargs)
    finally:
        _saving.reset(token)
