"""Exact, mergeable F1 scores on streams."""

from streamf1 import _startup  # noqa: F401
from streamf1._accumulators.clustered import ClusteredAccumulator
from streamf1._accumulators.confusion import ConfusionAccumulator
from streamf1._accumulators.dice import DiceAccumulator
from streamf1._accumulators.grouped import GroupedAccumulator
from streamf1._accumulators.multilabel import MultilabelAccumulator
from streamf1._accumulators.paired import Comparison, PairedAccumulator
from streamf1._accumulators.sets import SetAccumulator
from streamf1._accumulators.spans import SpanAccumulator
from streamf1._accumulators.threshold import BestThreshold, ThresholdAccumulator
from streamf1._accumulators.window import SlidingWindow
from streamf1._core.accumulator import Accumulator, from_bytes, load
from streamf1._files import score_files
from streamf1._report import Report
from streamf1._scores.intervals import Interval
from streamf1._scores.ranking import Bounded
from streamf1._scores.thresholds import Curve, OperatingPoint, ThresholdCounts
from streamf1._version import __version__
from streamf1._warnings import InputWarning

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
    "from_bytes",
    "load",
    "score_files",
]
