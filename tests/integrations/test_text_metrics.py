"""Entities and answers where torch is involved."""

import numpy as np
import pytest
import torch
from torchmetrics.functional.text import squad

from streamf1 import SetAccumulator, SpanAccumulator

# Articles next to punctuation that is not ASCII, and spaces that are not, are where shortcuts go wrong.
PIECES = [
    "a",
    "An",
    "THE",
    "cat",
    "cat",
    "Dog",
    "İ",
    "the\u2013cat",
    "\u201ca\u201d",
    "t.he",
    "a_b",
    "-",
    "\u00a0",
    "\n",
]


def test_each_answer_scores_as_in_torchmetrics():
    rng = np.random.default_rng(0)

    def text():
        return str(rng.choice(["", " ", " ", " "])).join(rng.choice(PIECES, rng.integers(0, 6)))

    for _ in range(300):
        references, answer = [text() for _ in range(rng.integers(1, 4))], text()
        theirs = squad({"prediction_text": answer, "id": "1"}, {"answers": {"text": references}, "id": "1"})
        ours = SetAccumulator(repeats=True).update_answers([references], [answer])
        assert 100 * ours.f1("samples", zero_division=1) == pytest.approx(theirs["f1"].item(), abs=1e-4)


def test_tensors_are_rows_but_not_items():
    assert SetAccumulator().update(torch.tensor([[1, 2]]), [torch.tensor([2, 1])]).accuracy() == 1
    with pytest.raises(TypeError, match=r"y_true\[0\] holds a tensor"):
        SetAccumulator().update([list(torch.tensor([1, 2]))], [[1, 2]])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_logits_count_as_the_tags_that_torch_picks(dtype):
    generator, empty = torch.Generator().manual_seed(0), SpanAccumulator(tags=["O", "B-A", "I-A"], ignore_index=-100)
    logits = torch.randn(20, 9, 3, generator=generator).to(dtype).requires_grad_()
    true = torch.randint(-1, 3, (20, 9), generator=generator)
    true[true < 0] = -100
    pairs = list(zip(true, logits.argmax(-1), strict=True))
    expected = empty.copy().update(*([row[side][row[0] >= 0].tolist() for row in pairs] for side in (0, 1)))
    assert 0 < expected.f1("micro") < 1
    assert empty.copy().update_scores(true, logits) == expected
    assert empty.copy().update_scores(list(true), list(logits)) == expected
    assert empty.copy().update(true.clamp(min=0), logits.argmax(-1), mask=true >= 0) == expected
