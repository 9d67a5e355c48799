"""Which Lightning Trainer is running an `F1Metric`, or saving it.

Lightning has no public way to tell a metric either, and a callback would not hear of a checkpoint of weights only.
So this looks for the Trainer among the callers, and changes nothing in it. It is all that we assume of Lightning's
insides, and tests/integrations/test_checkpoints.py fails if they change.
"""

import inspect
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

_PACKAGES = ("lightning.pytorch", "pytorch_lightning")  # One library under two names, each with its own classes.


def running_trainer() -> Any:
    """The Trainer whose `fit`, `validate`, `test` or `predict` has led to this call, or None."""
    for frame in _lightning_frames():
        trainer = frame.f_locals.get("trainer", frame.f_locals.get("self"))
        if isinstance(trainer, _trainer_types()) and trainer.state.status == "running":
            return trainer
    return None


def saving_trainer() -> Any:
    """The Trainer that is asking for the model's state, on all ranks, for a checkpoint; or None.

    A hook that asks for the state while a checkpoint is made does not count, as it may run on one rank alone.
    """
    callee = None
    for frame in _lightning_frames():
        if frame.f_code.co_name == "dump_checkpoint":
            return frame.f_locals["self"].trainer if callee == "_get_lightning_module_state_dict" else None
        callee = frame.f_code.co_name
    return None


def is_resuming(trainer: Any, epoch: int) -> bool:
    """Whether this Trainer goes on from a checkpoint that was saved in this epoch."""
    return trainer.state.fn == "fit" and trainer.ckpt_path is not None and trainer.current_epoch == epoch


def is_within_training_epoch(trainer: Any) -> bool:
    """Whether the current step is a training step, and not the first of its epoch."""
    return bool(trainer.training and trainer.fit_loop.batch_idx > 0)


def _trainer_types() -> tuple[Any, ...]:
    return tuple(sys.modules[package].Trainer for package in _PACKAGES if package in sys.modules)


def _lightning_frames() -> Iterator[FrameType]:
    """The callers that are Lightning's own code, nearest first."""
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_globals.get("__name__", "").startswith(_PACKAGES):
            yield frame
        frame = frame.f_back


# An editable install of an earlier release keeps entry points with these names, which every Trainer calls for a list
# of callbacks.
for_lightning = for_pytorch_lightning = list
