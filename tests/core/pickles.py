"""All that a user could pickle, with made-up counts. It uses only what the installed release offers.

To record a release, run `python -c "from tests.core.pickles import record; record('NAME')"` with it installed.
"""

import pickle
import zipfile
from pathlib import Path

import streamf1

FOLDER = Path(__file__).parent / "saved" / "pickles"
TRUE, PRED, SCORES = [0, 1, 2, 2, 1, 0], [0, 2, 2, 1, 1, 0], [0.1, 0.8, 0.4, 0.7, 0.6, 0.2]
IDS, BINARY = ["a", "a", "b", "b", "c", "c"], [0, 1, 1, 0, 1, 0]


class Named(streamf1.ConfusionAccumulator):
    def __init__(self, name):
        super().__init__(3)
        self.name = name


class NamedGroups(streamf1.GroupedAccumulator):
    pass


def accumulators():
    plain, scores = streamf1.ConfusionAccumulator, streamf1.ThresholdAccumulator
    yield "labels", plain().update(TRUE, PRED)
    yield "strings", plain().update(IDS, IDS[::-1], sample_weight=[1, 2, 3, 4, 5, 0.5])
    yield "totals", plain(3, matrix=False).update(TRUE, PRED)
    yield "multilabel", streamf1.MultilabelAccumulator().update_sets([["a", "b"], ["a"]], [["a"], []])
    yield "threshold", scores(scale="probability").update(BINARY, SCORES)
    yield "thresholds", scores(2, scale="logit", thresholds=[0.5]).update([[0, 1], [1, 0]], [[0, 1], [0.2, 0.4]])
    yield "paired", streamf1.PairedAccumulator().update(TRUE, PRED, TRUE)
    yield "grouped", streamf1.GroupedAccumulator(plain()).update(TRUE, PRED, groups=IDS)
    yield "window", streamf1.SlidingWindow(plain(), batches=2).update(TRUE, PRED).update(PRED, PRED)
    yield "subclass", Named("ours").update(TRUE, PRED)
    yield "wrapper-subclass", NamedGroups(plain()).update(TRUE, PRED, groups=IDS)
    if hasattr(streamf1, "DiceAccumulator"):
        yield "clustered", streamf1.ClusteredAccumulator(plain()).update(TRUE, PRED, clusters=IDS)
        yield "dice", streamf1.DiceAccumulator(3).update([TRUE, PRED], [PRED, PRED])
        yield "sets", streamf1.SetAccumulator().update([["a", "b"], []], [["a"], ["c"]])
        yield "spans", streamf1.SpanAccumulator().update([["B-X", "I-X", "B-Y"]], [["B-X", "I-X", "O"]])
        yield "grouped-scores", streamf1.GroupedAccumulator(scores(scale="logit")).update(BINARY, SCORES, groups=IDS)


def results():
    """The name of each result, and a call that gives it."""
    made = dict(accumulators())
    yield from ((f"report-{name}", lambda acc=acc: acc.report()) for name, acc in made.items())
    yield "report-intervals", lambda: made["grouped"].report(level=0.9, names={0: "zero"})
    yield "tuple-interval", lambda: made["labels"].f1_interval("macro")
    yield "tuple-comparison", lambda: made["paired"].compare("macro")
    yield "tuple-best", lambda: made["threshold"].best_threshold()
    yield "tuple-curve", lambda: made["thresholds"].curve()
    yield "tuple-counts", lambda: made["thresholds"].counts()
    yield "tuple-area", lambda: made["threshold"].roc_auc()
    yield "tuple-point", lambda: made["threshold"].threshold_for(recall=1)
    yield "value-groups", lambda: made["grouped"].f1("macro")
    yield "value-method", lambda: made["labels"].f1
    yield "value-function", lambda: streamf1.ConfusionAccumulator.f1


def record(release):
    """Write a pickle of each thing, and beside each report what it said."""
    values = {f"accumulator-{name}": acc for name, acc in accumulators()}
    values |= {f"name-{name}": getattr(streamf1, name) for name in streamf1.__all__ if name != "__version__"}
    for name, call in results():
        try:
            values[name] = call()
        except (AttributeError, TypeError):  # This release does not offer it.
            continue
        if name.startswith("report"):
            values[f"dict-{name}"] = values[name].to_dict()
    with zipfile.ZipFile(FOLDER / f"{release}.zip", "x", zipfile.ZIP_DEFLATED) as archive:
        for name, value in values.items():
            archive.writestr(name, pickle.dumps(value))
