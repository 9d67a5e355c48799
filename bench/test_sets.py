"""Made-up answers, about as long as SQuAD's, and made-up triples."""

import numpy as np
from torchmetrics.functional.text import squad

from streamf1 import SetAccumulator


def questions(count):
    rng = np.random.default_rng(0)
    words = ["the", "a", "of", "in", "1,024", "U.S.", *(f"Word{n}" for n in range(20))]
    passages = rng.choice(words, (count, 8)).tolist()

    def excerpt(passage):
        return " ".join(passage[rng.integers(0, 3) : rng.integers(3, 7)])

    return [[excerpt(passage) for _ in range(3)] for passage in passages], list(map(excerpt, passages))


def test_answers(race):
    references, answers = questions(2_000)
    preds = [{"prediction_text": answer, "id": str(at)} for at, answer in enumerate(answers)]
    target = [{"answers": {"text": texts}, "id": str(at)} for at, texts in enumerate(references)]

    def ours():
        return SetAccumulator(repeats=True).update_answers(references, answers).f1("samples", zero_division=1)

    assert abs(ours() - squad(preds, target)["f1"].item() / 100) < 1e-4  # It adds up in float32.
    contenders = {"streamf1": ours, "TorchMetrics": lambda: squad(preds, target)}
    race(f"{len(answers):,} answers, 3 references each", contenders, {"TorchMetrics": 10}, rounds=5, answers={})


def test_triples(race):
    codes = np.random.default_rng(0).integers(0, 3, (2, 20_000, 5, 3)).astype(str).tolist()
    true, pred = ([list(map(tuple, row)) for row in side] for side in codes)

    def by_hand():
        hits = size = 0
        for ours, theirs in zip(map(set, true), map(set, pred), strict=True):
            hits, size = hits + len(ours & theirs), size + len(ours) + len(theirs)
        return 2 * hits / size

    contenders = {"streamf1": lambda: SetAccumulator().update(true, pred).f1("micro"), "a loop over sets": by_hand}
    race(f"{len(true):,} rows of 5 triples", contenders)
