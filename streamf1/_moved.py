"""Where the names in old pickles are now.

A pickle names a class or a function by its module. Public names are pickled as `streamf1.NAME`, which no move can
break. Earlier releases pickled them under private modules, and each of those that is gone has a stand-in here.
"""

import importlib
import sys
from types import ModuleType
from typing import Any

# Each module that is gone, and the one that now has the names which pickles took from it.
_MOVED = {
    "_accumulators": "streamf1",
    "_accumulators.base": "streamf1",
    "_accumulators.clustered": "streamf1",
    "_accumulators.confusion": "streamf1",
    "_accumulators.dice": "streamf1",
    "_accumulators.grouped": "streamf1",
    "_accumulators.multilabel": "streamf1",
    "_accumulators.paired": "streamf1",
    "_accumulators.sets": "streamf1",
    "_accumulators.spans": "streamf1",
    "_accumulators.threshold": "streamf1",
    "_accumulators.window": "streamf1",
    "_core.accumulator": "streamf1",
    "_core.methods": "streamf1._base.methods",
    "_inputs.doubts": "streamf1._inputs.warning_log",
    "_scores.differences": "streamf1",
    "_scores.histograms": "streamf1._thresholds.histograms",
    "_scores.intervals": "streamf1",
    "_scores.ranking": "streamf1",
    "_scores.thresholds": "streamf1",
}
_RENAMED = {"Doubts": "WarningLog"}


def _stand_in(old: str, new: str) -> ModuleType:
    def find(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(importlib.import_module(new), _RENAMED.get(name, name))

    module = ModuleType(old)
    vars(module)["__getattr__"] = find
    return module


for _old, _new in _MOVED.items():
    sys.modules[f"streamf1.{_old}"] = _stand_in(f"streamf1.{_old}", _new)
