"""Every kind of accumulator, with made-up rows for it. A line in KINDS puts a new one under the contract."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamf1 import (
    ClusteredAccumulator,
    ConfusionAccumulator,
    DiceAccumulator,
    GroupedAccumulator,
    MultilabelAccumulator,
    PairedAccumulator,
    SetAccumulator,
    SlidingWindow,
    SpanAccumulator,
    ThresholdAccumulator,
)

WORDS = np.array(["ant", "bee", "çà", "", "dog"])
TAGS = ["O", "B-PER", "I-PER", "B-çà"]
HUGE = np.array([-(2**63), -7, 0, 2**40, 2**63 - 1])


def labels_from(values, names=("y_true", "y_pred")):
    return lambda rng, n: {name: rng.choice(values, n) for name in names}


def indicators(rng, n):
    return {"y_true": rng.integers(-1, 2, (n, 4)), "y_pred": rng.integers(0, 2, (n, 4))}


def sets(rng, n):
    rows = np.empty((2, n), object)
    for index in np.ndindex(rows.shape):
        rows[index] = rng.choice(WORDS, rng.integers(0, 4)).tolist()
    return {"y_true": rows[0], "y_pred": rows[1]}


def sentences(rng, n):
    rows = np.empty((2, n), object)
    for row in range(n):
        rows[0, row], rows[1, row] = rng.choice(TAGS, (2, rng.integers(0, 6))).tolist()
    return {"y_true": rows[0], "y_pred": rows[1]}


def tag_ids(rng, n):
    return {"y_true": rng.choice([-100, 0, 1, 2, 3], (n, 3)), "y_pred": rng.integers(0, 4, (n, 3))}


def answers(rng, n):
    rows = sets(rng, n)
    return {**rows, "y_pred": np.array([" ".join(words) for words in rows["y_pred"]], object)}


def scores(*shape):
    return lambda rng, n: {"y_true": rng.integers(0, 2, (n, *shape)), "y_score": rng.random((n, *shape), np.float32)}


def logits(rng, n):
    return {"y_true": rng.integers(0, 4, n), "y_score": rng.standard_normal((n, 4))}


def masks(rng, n):
    true, pred = rng.choice([0, 1, 2, 255], (2, n, 2, 2), p=[0.5, 0.25, 0.15, 0.1])
    return {"y_true": true, "y_pred": pred}


def grouped(rows, groups=WORDS):
    return lambda rng, n: {**rows(rng, n), "groups": rng.choice(groups, n)}


def clustered(rows, ids=range(500)):
    return lambda rng, n: {**rows(rng, n), "clusters": rng.choice(ids, n)}


@dataclass
class Kind:
    make: Callable
    rows: Callable
    call: str = "update"
    weighs: bool = True  # Whether it takes sample_weight. If not, a weighted sample is a plain one.

    def feed(self, acc, rows, chosen=slice(None)):
        columns = {name: column[chosen] for name, column in rows.items()}
        positional = [columns.pop(name) for name in list(columns) if name.startswith("y_")]
        return getattr(acc, self.call)(*positional, **columns)

    def sample(self, n=40, seed=0, weighted=False):
        rng = np.random.default_rng(seed)
        rows = self.rows(rng, n)
        # Eighths add up exactly in any order, so weighted counts can be compared with ==.
        return {**rows, "sample_weight": rng.integers(0, 20, n) / 8} if weighted and self.weighs else rows

    def filled(self, **options):
        return self.feed(self.make(), self.sample(**options))


SMALL, TRIPLE = labels_from(np.arange(5)), ("y_true", "y_pred_a", "y_pred_b")
KINDS = {
    "declared": Kind(lambda: ConfusionAccumulator(5), SMALL),
    "discovered": Kind(ConfusionAccumulator, labels_from(np.arange(-3, 40))),
    "strings": Kind(ConfusionAccumulator, labels_from(WORDS)),
    "declared-strings": Kind(lambda: ConfusionAccumulator(labels=WORDS, ignore_index="bee"), labels_from(WORDS)),
    "huge-labels": Kind(ConfusionAccumulator, labels_from(HUGE)),
    "ignoring": Kind(lambda: ConfusionAccumulator(5, ignore_index=-100), labels_from([-100, 0, 1, 2, 3, 4])),
    "sparse": Kind(lambda: ConfusionAccumulator(50_000), labels_from([0, 7, 300, 20_000, 49_999])),
    "totals-only": Kind(lambda: ConfusionAccumulator(ignore_index=2, matrix=False), SMALL),
    "logits": Kind(ConfusionAccumulator, logits, "update_scores"),
    "multilabel": Kind(lambda: MultilabelAccumulator(ignore_index=-1), indicators),
    "label-sets": Kind(MultilabelAccumulator, sets, "update_sets"),
    "threshold": Kind(lambda: ThresholdAccumulator(scale="probability"), scores()),
    "thresholds": Kind(lambda: ThresholdAccumulator(3, scale="logit", thresholds=[0.2, 0.7]), scores(3)),
    "paired": Kind(PairedAccumulator, labels_from(WORDS, TRIPLE)),
    "spans": Kind(SpanAccumulator, sentences),
    "span-ids": Kind(lambda: SpanAccumulator(strict=True, tags=TAGS, ignore_index=-100), tag_ids),
    "grouped-spans": Kind(
        lambda: GroupedAccumulator(ClusteredAccumulator(SpanAccumulator())), grouped(clustered(sentences))
    ),
    "sets": Kind(SetAccumulator, sets),
    "grouped-answers": Kind(
        lambda: GroupedAccumulator(SetAccumulator(repeats=True)), grouped(answers), "update_answers"
    ),
    "grouped": Kind(lambda: GroupedAccumulator(ConfusionAccumulator()), grouped(SMALL)),
    "grouped-totals": Kind(lambda: GroupedAccumulator(ConfusionAccumulator(matrix=False)), grouped(SMALL, [1, 2])),
    "grouped-labels": Kind(lambda: GroupedAccumulator(MultilabelAccumulator(4, ignore_index=-1)), grouped(indicators)),
    "grouped-scores": Kind(lambda: GroupedAccumulator(ThresholdAccumulator(scale="logit")), grouped(scores(), HUGE)),
    "grouped-paired": Kind(lambda: GroupedAccumulator(PairedAccumulator(5)), grouped(labels_from(5, TRIPLE))),
    "clustered": Kind(lambda: ClusteredAccumulator(ConfusionAccumulator()), clustered(SMALL)),
    "clustered-scores": Kind(
        lambda: ClusteredAccumulator(ThresholdAccumulator(scale="logit")), clustered(scores(), [*WORDS, "7"])
    ),
    "grouped-clusters": Kind(
        lambda: GroupedAccumulator(ClusteredAccumulator(MultilabelAccumulator(ignore_index=-1))),
        grouped(clustered(indicators), [3, 9]),
    ),
    "dice": Kind(lambda: DiceAccumulator(3, ignore_index=255), masks, weighs=False),
    "window": Kind(lambda: SlidingWindow(ConfusionAccumulator(), batches=3), labels_from(WORDS)),
    "window-groups": Kind(lambda: SlidingWindow(GroupedAccumulator(ConfusionAccumulator()), batches=9), grouped(SMALL)),
}
MERGEABLE = [name for name in KINDS if not name.startswith("window")]
