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


def drops_counts(epoch: int, *, is_sync: bool) -> bool:
    """Whether a Trainer is running under which counts that were saved in this epoch must go, at a sync or an update.

    Lightning writes a checkpoint before it resets the metrics, and loads it on every rank. Kept, those counts would
    leak into the next epoch or test run, once for each rank. So they go on only within their own training epoch.
    """
    trainer = _running_trainer()
    if trainer is None or (is_sync and trainer.world_size == 1):
        return False
    is_resumed = trainer.state.fn == "fit" and trainer.ckpt_path is not None and trainer.current_epoch == epoch
    is_within_epoch = is_sync or (trainer.training and trainer.fit_loop.batch_idx > 0)
    return not (is_resumed and is_within_epoch and trainer.is_global_zero)


def saving_trainer() -> tuple[Any, bool]:
    """The Trainer that is making a checkpoint, or None; and whether it is itself asking for the model's state.

    It asks on all ranks, and before it calls any hook. A hook that asks again may run on one rank alone.
    """
    callee = None
    for frame in _lightning_frames():
        if frame.f_code.co_name == "dump_checkpoint":
            return frame.f_locals["self"].trainer, callee == "_get_lightning_module_state_dict"
        callee = frame.f_code.co_name
    return None, False


def _running_trainer() -> Any:
    """The Trainer whose `fit`, `validate`, `test` or `predict` has led to this call, or None."""
    types = tuple(sys.modules[package].Trainer for package in _PACKAGES if package in sys.modules)
    for frame in _lightning_frames():
        trainer = frame.f_locals.get("trainer", frame.f_locals.get("self"))
        if isinstance(trainer, types) and trainer.state.status == "running":
            return trainer
    return None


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
