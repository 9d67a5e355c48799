"""Entity F1 of 200,000 made-up tokens. seqeval joins the race if it is installed: `pip install --group seqeval`."""

from functools import cache
from importlib.util import find_spec
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from seqscore.encoding import get_encoding

from streamf1 import SpanAccumulator

TAGS = ["O", *(f"{prefix}-{kind}" for kind in ("PER", "LOC", "ORG", "MISC") for prefix in "BI")]


@cache
def corpus(tokens=200_000):
    """Both sides' ids, and where sentences start. As in CoNLL-2003, a sixth of the tokens are in entities."""
    rng = np.random.default_rng(0)
    true = np.where(rng.random(tokens) < 0.12, 1 + 2 * rng.integers(0, 4, tokens), 0)
    longer = np.flatnonzero((true[:-1] > 0) & (rng.random(tokens - 1) < 0.5))
    true[longer + 1] = true[longer] + 1
    pred = np.where(rng.random(tokens) < 0.03, rng.integers(0, len(TAGS), tokens), true)
    starts = np.append(0, rng.integers(8, 33, tokens // 8).cumsum())
    return true, pred, np.append(starts[starts < tokens], tokens)


def as_strings(ids, starts):
    tags = np.array(TAGS)[ids].tolist()  # Each is a string of its own, as after reading a file.
    return [tags[start:stop] for start, stop in pairwise(starts)]


def as_padded(ids, starts):
    padded = np.full((len(starts) - 1, 32), -100)
    padded[np.arange(32) < np.diff(starts)[:, None]] = ids
    return padded


def as_arrow(ids, starts):
    return pa.ListArray.from_arrays(starts, pa.DictionaryArray.from_arrays(ids.astype(np.int32), TAGS))


def with_seqscore(true, pred):
    bio = get_encoding("BIO")
    ours, theirs = (
        {
            (at, found)
            for at, tags in enumerate(side)
            for found in bio.decode_labels(bio.repair_labels(tags, "conlleval"))
        }
        for side in (true, pred)
    )
    return 2 * len(ours & theirs) / (len(ours) + len(theirs))


@pytest.mark.parametrize(
    ("form", "convert", "target"),
    [("padded ids", as_padded, 100), ("lists of strings", as_strings, 10), ("Arrow lists", as_arrow, None)],
)
def test_entities(race, form, convert, target):
    *sides, starts = corpus()
    given, strings = [convert(side, starts) for side in sides], [as_strings(side, starts) for side in sides]
    contenders = {
        "streamf1": lambda: SpanAccumulator(tags=TAGS, ignore_index=-100).update(*given).f1("micro"),
        "seqscore": lambda: with_seqscore(*strings),
    }
    if find_spec("seqeval"):
        from seqeval.metrics import f1_score

        contenders["seqeval"] = lambda: f1_score(*strings)
    race(f"entity F1 of {starts[-1]:,} tokens, as {form}", contenders, {"seqeval": target}, rounds=3)
