"""Entity F1, against published scores, seqscore and a grammar of each scheme."""

import json
import re
from collections import Counter, namedtuple
from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from seqscore.encoding import get_encoding

from streamf1 import (
    ClusteredAccumulator,
    GroupedAccumulator,
    InputWarning,
    SlidingWindow,
    SpanAccumulator,
    from_bytes,
)

pytestmark = pytest.mark.filterwarnings("error::streamf1.InputWarning")

PREFIXES = {"IOB1": "BI", "IOB2": "BI", "IOE1": "IE", "IOE2": "IE", "IOBES": "BIES", "BILOU": "BILU"}
TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
TRUE = [["B-PER", "I-PER", "O", "B-LOC"], ["O"], ["B-LOC", "I-LOC", "B-PER"]]
PRED = [["B-PER", "I-PER", "O", "O"], ["I-LOC"], ["B-LOC", "B-LOC", "B-PER"]]


def sentences(text):
    return [sentence.split() for sentence in text.split("/")]


def ids(rows, width=None, pad=-100):
    return [[TAGS.index(tag) for tag in row] + [pad] * ((width or len(row)) - len(row)) for row in rows]


def by_ids(**options):
    return SpanAccumulator(**{"tags": TAGS, "ignore_index": -100, **options})


def decode(tags, scheme):
    """Each entity, and whether writing it out in this scheme gives its tags back."""
    prefixes = "".join(tag[0] for tag in tags).translate(str.maketrans("LU", "ES"))
    types, start, found = [tag[2:] for tag in tags], 0, {}
    while start < len(tags):
        run = next((at for at in range(start, len(tags)) if types[at] != types[start]), len(tags))
        end = start + re.match("[BI]I*E?|.", prefixes[start:run]).end()
        if kind := types[start]:
            inside, after, before = "I" * (end - start - 1), types[end : end + 1], types[start - 1 : start]
            written = {
                "IOB1": ("B" if before == [kind] else "I") + inside,
                "IOB2": "B" + inside,
                "IOE1": inside + ("E" if after == [kind] else "I"),
                "IOE2": inside + "E",
            }.get(scheme, f"B{inside[1:]}E" if inside else "S")
            found[start, end, kind] = written == prefixes[start:end]
        start = end
    return found


def every_sequence(scheme, longest):
    tags = ["O", *(f"{prefix}-{kind}" for prefix in PREFIXES[scheme] for kind in "AB")]
    return [list(map(list, product(tags, repeat=length))) for length in range(1, longest + 1)]


def pairs_of(scheme):
    """Every short sequence against itself, a near miss and a stranger; and every pair of the shortest."""
    rng, pairs = np.random.default_rng(0), []
    for rows in every_sequence(scheme, 5 if len(PREFIXES[scheme]) == 2 else 4):
        for others in rows, rows[1:] + rows[:1], [rows[at] for at in rng.permutation(len(rows))]:
            pairs += zip(rows, others, strict=True)
        pairs += product(rows, rows) if len(rows) < 100 else []
    return pairs


def assert_counts(scheme, strict, pairs, entities):
    """Each pair of sentences is a group of its own, so no two faults can cancel."""
    acc = GroupedAccumulator(SpanAccumulator(scheme=scheme, strict=strict))
    acc.update(*zip(*pairs, strict=True), groups=np.arange(len(pairs)))
    cells, expected = acc._store.read().tables[0].cells(), Counter()
    known = {tags: entities(list(tags)) for tags in {tuple(true) for true, _ in pairs}}
    for row, pair in enumerate(pairs):
        true, pred = (known[tuple(tags)] for tags in pair)
        for outcome, spans in enumerate([true & pred, pred - true, true - pred]):
            expected.update((row, kind, outcome) for _, _, kind in spans)
    keys = zip(*(column.values().tolist() for column in cells.columns), strict=True)
    assert dict(zip(keys, cells.counts.tolist(), strict=True)) == expected
    return acc.total()


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("scheme", PREFIXES)
def test_every_short_sequence_agrees_with_the_grammar(scheme, strict):
    pairs = pairs_of(scheme)
    known = {tags: decode(tags, scheme) for tags in {tuple(true) for true, _ in pairs}}

    def entities(tags):
        return {span for span, is_sound in known[tuple(tags)].items() if is_sound or not strict}

    ill_formed = assert_counts(scheme, strict, pairs, entities).report().to_dict()["ill_formed"]
    for name, side in zip(("true", "predicted"), zip(*pairs, strict=True), strict=True):
        assert ill_formed[name] == sum(list(known[tuple(tags)].values()).count(False) for tags in side)


@pytest.mark.parametrize(
    ("scheme", "strict", "name", "repair"),
    [("IOB2", False, "BIO", "conlleval"), ("IOB2", True, "BIO", "discard"), ("IOB1", False, "IOB", "conlleval")],
)
def test_every_short_sequence_agrees_with_seqscore(scheme, strict, name, repair):
    encoding = get_encoding(name)

    def entities(tags):
        return {
            (m.span.start, m.span.end, m.type) for m in encoding.decode_labels(encoding.repair_labels(tags, repair))
        }

    assert_counts(scheme, strict, pairs_of(scheme), entities)


@pytest.mark.parametrize(
    ("scheme", "true", "pred", "default", "strict"),
    [
        ("IOB2", "B-A I-A O B-B", "I-A I-A O B-B", 1, 2 / 3),
        ("IOB2", "B-A O", "B-A I-B", 2 / 3, 1),
        ("IOB2", "B-A B-A", "B-A I-A", 0, 0),
        ("IOB2", "B-A / B-A", "B-A / I-A", 1, 2 / 3),
        ("IOB2", "B-A O B-B", "B-A B-C O", 1 / 2, 1 / 2),
        ("IOB2", "B I O B", "B I O O", 2 / 3, 2 / 3),
        ("IOB1", "I-A I-A O", "B-A I-A O", 1, 0),
        ("IOE1", "E-A I-A O I-B", "E-A I-A O O", 4 / 5, 4 / 5),
        ("IOBES", "B-A E-A S-A", "B-A I-A S-A", 1, 2 / 3),
        ("BILOU", "U-A U-A O U-B", "U-A U-A O O", 4 / 5, 4 / 5),
    ],
)
def test_cases_worked_by_hand(scheme, true, pred, default, strict):
    for is_strict, expected in (False, default), (True, strict):
        acc = SpanAccumulator(scheme=scheme, strict=is_strict).update(sentences(true), sentences(pred))
        assert acc.f1("micro") == pytest.approx(expected)


@pytest.mark.parametrize(("column", "published"), [(1, 41.86), (2, 40.78)])
def test_the_published_wnut17_scores(data, column, published):
    blocks = (data / "wnut17_tags.conll").read_text().strip().split("\n\n")
    true, pred = ([[line.split()[at] for line in block.splitlines()] for block in blocks] for at in (0, column))
    expected = json.loads((data / "expected.json").read_text())["spans"]
    expected, acc = expected[f"column {column + 1}"], SpanAccumulator().update(true, pred)
    assert (round(100 * acc.f1("micro"), 2), acc.n_samples) == (published, 1287)
    for average in "micro", "macro", "weighted":
        assert acc.f1(average) == pytest.approx(expected[average], abs=1e-12)
    assert acc.report().to_dict()["entities"] == {key: expected[key] for key in ("true", "predicted", "matched")}
    assert SpanAccumulator(strict=True).update(true, pred).f1("micro") == pytest.approx(expected["strict_micro"])


def dictionary_lists(rows):
    plain = pa.array(rows)
    return pa.ListArray.from_arrays(plain.offsets, plain.values.dictionary_encode())


CONTAINERS = {
    "tuples": lambda rows: tuple(map(tuple, rows)),
    "arrays": lambda rows: list(map(np.array, rows)),
    "arrow": pa.array,
    "arrow-slice": lambda rows: pa.array([rows[0], *rows, rows[0]])[1:-1],
    "arrow-large": lambda rows: pl.Series(rows).to_arrow(),
    "arrow-dictionary-chunks": lambda rows: pa.chunked_array([dictionary_lists(rows[:1]), dictionary_lists(rows[1:])]),
    "polars": pl.Series,
    "pandas": lambda rows: pd.Series(rows, index=[7, 3, 5]),
    "pandas-from-parquet": lambda rows: pa.array(rows).to_pandas(),
    "pandas-arrow": lambda rows: pa.array(rows).to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.parametrize("wrap", CONTAINERS.values(), ids=CONTAINERS)
def test_every_container_gives_the_same_counts(wrap):
    expected = by_ids().update(TRUE, PRED)
    assert expected.f1("classwise") == {"LOC": 0, "PER": 1}
    assert by_ids().update(wrap(TRUE), wrap(PRED)) == expected
    assert by_ids().update(wrap(ids(TRUE)), wrap(PRED)) == expected
    assert by_ids().update(wrap(ids(TRUE, 5)), wrap(ids(PRED, 5, 0))) == expected


@pytest.mark.parametrize("wrap", [list, pa.array, pl.Series, pd.Series])
def test_an_empty_sentence_counts_and_a_missing_one_is_named(wrap):
    assert SpanAccumulator().update(wrap([[], ["B-A"]]), wrap([[], ["B-A"]])).n_samples == 2
    with pytest.raises(TypeError, match=r"y_pred\[1\] is None"):
        SpanAccumulator().update([["O"], ["O"]], wrap([["O"], None]))
    with pytest.raises(ValueError, match=r"y_pred\[1\]\[1\] is None"):
        SpanAccumulator().update([["O"], ["O", "O"]], wrap([["O"], ["O", None]]))
    masked = SpanAccumulator().update([["O"], ["B-A"]], wrap([None, ["B-A"]]), mask=[False, True])
    assert (masked.n_samples, masked.f1("micro")) == (1, 1)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.float32])
def test_removed_tokens_neither_split_an_entity_nor_are_checked(dtype):
    true, pred = np.array([[-100, 1, -100, 2, 0], [-100] * 5], dtype), np.array([[3, 1, 99, 2, 0], [3] * 5], dtype)
    expected, mask = by_ids().update([[1, 2, 0]], [[1, 2, 0]]), true != -100
    assert by_ids().update(true, pred) == expected
    assert by_ids().update(np.where(mask, true, 77), pred, mask=mask.astype(int)) == expected
    assert by_ids().update(np.where(mask, true, 77).tolist(), pred.tolist(), mask=mask.tolist()) == expected
    assert by_ids().update(np.ma.array(np.where(mask, true, 77), mask=~mask), pred) == expected


@pytest.mark.parametrize("ignore", [0, "[PAD]"])
def test_padding_may_be_one_of_the_tags_and_predicting_it_is_a_miss(ignore):
    acc = SpanAccumulator(tags=["[PAD]", "O", "B-A"], ignore_index=ignore)
    acc.update([[2, 2, 0]], [[2, 0, 2]]).update([["B-A", "[PAD]"]], [["B-A", "B-A"]])
    assert (acc.precision("micro"), acc.recall("micro")) == (1, 2 / 3)


def test_ignoring_the_tag_o_warns_once():
    with pytest.warns(InputWarning, match="is the tag O") as caught:
        by_ids(ignore_index=0).update([[1, 0]], [[1, 1]]).update([[1]], [[1]])
    assert len(caught) == 1


def test_tags_may_be_a_models_id2label():
    for tags in dict(reversed(list(enumerate(TAGS)))), json.loads(json.dumps(dict(enumerate(TAGS)))), np.array(TAGS):
        assert by_ids(tags=tags) == by_ids()


def test_logits_count_as_their_best_tags():
    true, logits = np.array(ids(TRUE, 4)), np.eye(5)[ids(PRED, 4, 0)]
    logits[1, 3] = np.nan
    expected = by_ids().update(TRUE, PRED)
    for form in logits, logits.astype(np.float16), logits.tolist(), np.asfortranarray(logits):
        assert by_ids().update_scores(true, form) == expected
    assert by_ids().update_scores(TRUE, [np.eye(5)[row] for row in ids(PRED)]) == expected
    logits[2, 1, 4] = np.nan
    with pytest.raises(ValueError, match=r"y_score\[2\]\[1\] holds NaN"):
        by_ids(ignore_index=-1).update_scores(np.maximum(true, -1), logits)
    for wrong in logits[..., :4], logits[..., 0]:
        with pytest.raises(ValueError, match=r"must be \(sentences, tokens, 5\)"):
            by_ids().update_scores(true, wrong)
    with pytest.raises(ValueError, match="tags="):
        SpanAccumulator().update_scores(true, logits)


def test_spans_may_nest_and_add_to_tags():
    true = [[(0, 3, "ORG"), (2, 3, "LOC"), (2, 3, "LOC")], [], {(1, 1, "LOC")}]
    acc = SpanAccumulator().update_spans(true, [[[np.int64(0), 3, "ORG"], (2, 3, "ORG")], [(2, 3, "LOC")], []])
    assert (acc.n_samples, acc.f1("classwise")) == (3, {"LOC": 0, "ORG": 2 / 3})
    assert acc.update([["B-LOC"]], [["B-LOC"]]).recall("classwise")["LOC"] == 1 / 3
    numbered = SpanAccumulator().update_spans(np.array([[[0, 1, 7], [1, 2, 9]]]), [[(0, 1, 7)]])
    assert from_bytes(numbered.to_bytes()).f1("classwise") == {7: 1, 9: 0}


@pytest.mark.parametrize(
    ("call", "true", "pred", "message"),
    [
        ("update", ["B-A", "O"], ["B-A", "O"], r"y_true\[0\] is 'B-A'.*\[tags\]"),
        ("update", ["O", "O"], ["O", "O"], r"y_true\[0\] is 'O'"),
        ("update", np.array([1, 0]), np.array([1, 0]), r"y_true\[0\] is 1"),
        ("update", "OO", "OO", "y_true is a str"),
        ("update", [{"O"}], [{"O"}], r"y_true\[0\]"),
        ("update", [["O"], ["O"]], [["O"]], "y_pred has 1 sentences, but y_true has 2"),
        ("update", [["O"], ["O", "O"]], [["O", "O"], ["O"]], r"1 tokens in y_true\[0\], but 2 in y_pred\[0\]"),
        ("update", [["O"], ["O", "PER"]], [["O"], ["O", "O"]], r"y_true\[1\]\[1\] is 'PER'.*B-TYPE"),
        ("update", [["O"]], [["S-A"]], r"y_pred\[0\]\[0\] is 'S-A'.*scheme='IOBES'"),
        ("update", [["B-A"]], [["B-A\n"]], r"y_pred\[0\]\[0\]"),
        ("update", [["B-"]], [["O"]], r"y_true\[0\]\[0\]"),
        ("update", [[0], [0]], [[0], [5]], r"y_pred\[1\]\[0\] is 5.*0 to 4"),
        ("update", [[-1]], [[0]], r"y_true\[0\]\[0\] is -1"),
        ("update", [[0]], np.array([[0.5]]), r"y_pred\[0\]\[0\] is 0.5"),
        ("update", [[0]], np.zeros((1, 1, 5)), "update_scores"),
        ("update", [[(0, 1, "A")]], [[(0, 1, "A")]], r"y_true\[0\]\[0\]"),
        ("update_spans", [[], [(3, 2, "A")]], [[], []], r"y_true\[1\].*ends before it starts"),
        ("update_spans", [[]], [[("A", 0, 1)]], r"y_pred\[0\].*\(start, end, type\)"),
        ("update_spans", [(0, 1, "A")], [(0, 1, "A")], r"y_true\[0\]"),
        ("update_spans", [[(0, 1, "A")]], [[(0, 1, 2)]], "cannot be mixed"),
        ("update_spans", [[]], [], "y_pred has 0 sentences"),
    ],
)
def test_an_error_names_the_sentence_and_changes_nothing(call, true, pred, message):
    acc = by_ids().update(TRUE, PRED)
    with pytest.raises((ValueError, TypeError), match=message):
        getattr(acc, call)(true, pred)
    assert acc == by_ids().update(TRUE, PRED)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scheme": "BIO"}, "BIO is IOB2"),
        ({"strict": "no"}, "True or False"),
        ({"tags": ["O", "LABEL_1"]}, r"tags\[1\] is 'LABEL_1'"),
        ({"tags": {"O": 0}}, "id2label"),
        ({"tags": {"O", "B-A"}}, "tags is a set"),
        ({"tags": []}, "empty"),
        ({"tags": range(10**9)}, "limit"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        SpanAccumulator(**options)


def test_ids_and_masks_that_cannot_be_read_say_what_to_do():
    with pytest.raises(ValueError, match="tags="):
        SpanAccumulator().update([[0]], [[0]])
    with pytest.raises(ValueError, match="ignore_index=-100"):
        SpanAccumulator(tags=TAGS).update([[-100]], [[0]])
    with pytest.raises(ValueError, match=r"mask\[0\]\[1\] is 2"):
        by_ids().update([[0, 0]], [[0, 0]], mask=[[1, 2]])
    with pytest.raises(ValueError, match=r"1 in mask\[0\]"):
        by_ids().update([[0, 0]], [[0, 0]], mask=[[1]])


def test_without_entities_the_score_is_zero_division():
    acc = SpanAccumulator().update([["O"]], [["O"]])
    assert (acc.f1("micro"), acc.f1("macro", zero_division=1), acc.f1("classwise")) == (0, 1, {})
    assert np.isnan(SpanAccumulator().update([], []).f1("micro"))
    assert "1 s" in str(acc.report())


def test_a_weight_repeats_its_sentence():
    weighted = SpanAccumulator().update(TRUE, PRED, sample_weight=[2, 0, 1])
    repeated = SpanAccumulator().update([TRUE[0], TRUE[0], TRUE[2]], [PRED[0], PRED[0], PRED[2]])
    assert weighted.compute() == repeated.compute()


def test_groups_clusters_and_windows_take_whole_sentences():
    true, pred = np.array(ids(TRUE, 4)), np.array(ids(PRED, 4, 0))
    groups = GroupedAccumulator(by_ids()).update(true, pred, groups=["a", "b", "a"])
    assert groups["a"] == by_ids().update(TRUE[::2], PRED[::2])
    assert GroupedAccumulator(by_ids()).update_scores(true, np.eye(5)[pred], groups=["a", "b", "a"]) == groups
    clusters = ClusteredAccumulator(by_ids()).update(TRUE * 40, PRED * 40, clusters=range(120))
    estimate, low, high = clusters.interval("f1_micro")
    assert low < estimate == groups.total().f1("micro") < high
    window = SlidingWindow(by_ids(), batches=1).update(TRUE, PRED).update_spans([[(0, 1, "A")]], [[(0, 1, "A")]])
    assert window.f1("classwise") == {"A": 1}


def test_types_can_be_renamed_but_not_joined_and_later_ids_follow():
    acc = by_ids().update(TRUE, PRED)
    renamed = acc.renamed({"PER": "WHO", "LOC": "WHERE"})
    assert renamed.f1("classwise")["WHO"] == acc.f1("classwise")["PER"]
    assert from_bytes(renamed.to_bytes()).update([[3]], [[3]]).labels == ("WHERE", "WHO")
    assert renamed.report().to_dict()["ill_formed"] == acc.report().to_dict()["ill_formed"]
    with pytest.raises(ValueError, match="two labels one name"):
        acc.renamed({"PER": "NAME", "LOC": "NAME"})


@pytest.mark.parametrize(("strict", "fate", "predicted"), [(False, "mended", 5), (True, "dropped", 4)])
def test_the_report_counts_ill_formed_entities_and_has_nothing_that_needs_negatives(strict, fate, predicted):
    acc = SpanAccumulator(strict=strict).update(TRUE, PRED)
    found, text = acc.report().to_dict(), str(acc.report())
    assert found["ill_formed"] == {"true": 0, "predicted": 1, "treatment": fate}
    assert found["entities"] == {"true": 4, "predicted": predicted, "matched": 2}
    assert re.search(f"ill-formed, {fate} +0 +1", text)
    assert acc.report(labels=["PER"]).to_dict()["ill_formed"]["predicted"] == 0
    for word in "accuracy", "mcc", "baseline", "kappa":
        assert word not in f"{text} {found} {acc.compute()}".lower()
        assert not hasattr(acc, word)


def test_the_report_doubts_a_scheme_that_the_truth_does_not_follow():
    iob1 = sentences("I-A I-A O I-B")
    assert "another scheme" in str(SpanAccumulator(strict=True).update(iob1, iob1).report())
    assert "another scheme" not in str(SpanAccumulator(scheme="IOB1").update(iob1, iob1).report())


def test_spans_may_be_lists_dicts_or_objects():
    Entity = namedtuple("Entity", "label start end")
    forms = [
        [0, 7, "DRUG"],
        {"start": 0, "end": 7, "label": "DRUG", "text": "aspirin"},
        {"start": 0, "end": 7, "type": "DRUG", "label": None},
        SimpleNamespace(start=0, end=7, type="DRUG"),
        Entity("DRUG", 0, 7),
    ]
    acc = SpanAccumulator().update_spans([[form] for form in forms], [[(0, 7, "DRUG"), (8, 9, "DRUG")]] * 5)
    assert (acc.recall("classwise"), acc.precision("micro")) == ({"DRUG": 1}, 0.5)
    with pytest.raises(TypeError, match=r"y_pred\[0\] holds.*label or type"):
        acc.update_spans([[]], [[{"start": 0, "end": 7, "text": "aspirin"}]])
