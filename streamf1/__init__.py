"""Exact, mergeable F1 scores on streams."""

from streamf1 import _startup  # noqa: F401, I001  It must come first.
from streamf1 import _moved  # noqa: F401
from streamf1._answers.comparison import compare
from streamf1._answers.evaluation import evaluate
from streamf1._answers.leaderboard import Leaderboard
from streamf1._base.accumulator import Accumulator, from_bytes, load
from streamf1._dice.accumulator import DiceAccumulator
from streamf1._files import score_files
from streamf1._intervals.differences import Comparison
from streamf1._intervals.formulas import Interval
from streamf1._labels.accumulator import ConfusionAccumulator
from streamf1._labels.paired import PairedAccumulator
from streamf1._multilabel.accumulator import MultilabelAccumulator
from streamf1._report import Report
from streamf1._sets.accumulator import SetAccumulator
from streamf1._spans.accumulator import SpanAccumulator
from streamf1._thresholds.accumulator import BestThreshold, ThresholdAccumulator
from streamf1._thresholds.curves import Curve, OperatingPoint, ThresholdCounts
from streamf1._thresholds.ranking import Bounded
from streamf1._version import __version__
from streamf1._warnings import InputWarning
from streamf1._wrappers.clustered import ClusteredAccumulator
from streamf1._wrappers.grouped import GroupedAccumulator
from streamf1._wrappers.window import SlidingWindow

__all__ = [
    "Accumulator",
    "BestThreshold",
    "Bounded",
    "ClusteredAccumulator",
    "Comparison",
    "ConfusionAccumulator",
    "Curve",
    "DiceAccumulator",
    "GroupedAccumulator",
    "InputWarning",
    "Interval",
    "Leaderboard",
    "MultilabelAccumulator",
    "OperatingPoint",
    "PairedAccumulator",
    "Report",
    "SetAccumulator",
    "SlidingWindow",
    "SpanAccumulator",
    "ThresholdAccumulator",
    "ThresholdCounts",
    "__version__",
    "compare",
    "evaluate",
    "from_bytes",
    "load",
    "score_files",
]

for _name in __all__:
    if callable(_public := globals()[_name]):
        _public.__module__ = __name__  # Pickles then name the public path, which outlives any move of a file.
