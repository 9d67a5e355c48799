"""F1 of open-ended items, against exact fractions and scikit-learn. SQuAD's is in the integrations' tests."""

from collections import Counter
from fractions import Fraction
from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

from streamf1 import ClusteredAccumulator, GroupedAccumulator, InputWarning, SetAccumulator, SlidingWindow

pytestmark = pytest.mark.filterwarnings("error::streamf1.InputWarning")

TRUE, PRED = [["a", "b"], [], ["c", "c"]], [["a"], ["d"], ["c"]]
ROWS = st.lists(st.sampled_from([("a", 1), ("a", 2), ("b", "c", "d"), ()]), max_size=6)


def answers(references, said):
    return SetAccumulator(repeats=True).update_answers(references, said)


@given(st.lists(st.tuples(ROWS, ROWS), min_size=1, max_size=6), st.booleans())
def test_scores_equal_exact_fractions(rows, repeats):
    acc = SetAccumulator(repeats=repeats).update(*zip(*rows, strict=True))
    bags = [[Counter(side if repeats else set(side)) for side in row] for row in rows]
    counts = [(2 * (true & pred).total(), true.total() + pred.total()) for true, pred in bags]
    hits, size = map(sum, zip(*counts, strict=True))
    assert acc.f1("micro", zero_division=1) == pytest.approx(Fraction(hits, size) if size else 1)
    assert acc.f1("samples") == pytest.approx(sum(Fraction(a, b or 1) for a, b in counts) / len(rows))
    assert acc.accuracy() == sum(true == pred for true, pred in bags) / len(rows)


@pytest.mark.parametrize("average", ["micro", "samples"])
def test_weighted_scores_equal_scikit_learns(average):
    rng = np.random.default_rng(0)
    rows, weights = [rng.choice(6, rng.integers(0, 4)) for _ in range(200)], rng.random(100)
    true, pred = np.split(MultiLabelBinarizer().fit_transform(rows), 2)
    acc = SetAccumulator().update(rows[:100], rows[100:], sample_weight=weights)
    options = {"average": average, "zero_division": 1}
    expected = metrics.precision_recall_fscore_support(true, pred, beta=2, sample_weight=weights, **options)[:3]
    assert (acc.precision(**options), acc.recall(**options), acc.fbeta(2, **options)) == pytest.approx(expected)
    assert acc.accuracy() == pytest.approx(metrics.accuracy_score(true, pred, sample_weight=weights))


@pytest.mark.parametrize("wrap", [pa.array, pl.Series, pd.Series, lambda rows: pa.array(rows).to_pandas()])
def test_columns_count_as_lists(wrap):
    assert SetAccumulator().update(wrap(TRUE), wrap(PRED)) == SetAccumulator().update(TRUE, list(map(set, PRED)))
    assert answers(wrap(TRUE), wrap(["b", "", "c d"])) == answers(TRUE, ["b", "", "c d"])
    assert answers(wrap([{"text": row} for row in TRUE]), ["b", "", "c d"]) == answers(TRUE, ["b", "", "c d"])


def test_the_state_does_not_grow_with_the_distinct_items():
    def state(items):
        return SetAccumulator().update([[item, "x"] for item in items], [[item] for item in items]).to_bytes()

    assert state([("secret", str(n)) for n in range(5000)]) == state(["same"] * 5000)


@pytest.mark.parametrize(
    ("references", "answer", "f1"),
    [
        ("a cat", "The cat!", 1),
        (["cat dog dog"], "cat cat dog", 2 / 3),
        (["dog", "red cat sat"], "red cat", 4 / 5),
        (["new york"], "new-york", 0),
        (["", "cat"], "dog", 0),
        ([], "cat", 0),
    ],
)
def test_answers_worked_by_hand(references, answer, f1):
    for zero_division in 0, 1:
        assert answers([references], [answer]).f1("samples", zero_division=zero_division) == pytest.approx(f1)


@pytest.mark.parametrize("references", ["", [], [""], ["cat", "an"], ["an", "cat"]])
def test_an_empty_answer_to_an_empty_reference_scores_zero_division(references):
    acc = answers([references], ["the"])
    assert (acc.f1("samples"), acc.f1("samples", zero_division=1), acc.accuracy()) == (0, 1, 1)
    assert "With zero_division=1, as in SQuAD 2, it is 1.000" in str(acc.report())


@pytest.mark.parametrize("tied", [["x", "x y p q"], ["p", "p q", "p q r"]])
def test_the_order_of_tied_references_never_matters(tied):
    assert len({answers([order], ["x y"]).to_bytes() for order in permutations(tied)}) == 1


@pytest.mark.parametrize(
    ("call", "true", "pred", "message"),
    [
        ("update", [["a"], "ab"], [["a"], ["ab"]], r"y_true\[1\] is 'ab'.*\[item\]"),
        ("update", [["a"], []], [["a"], None], r"y_pred\[1\] is None"),
        ("update", [[], [["a", "b"]]], [[], []], r"y_true\[1\].*as a tuple"),
        ("update", [[("a",)]], [[("a", ["b"])]], r"y_pred\[0\].*not hashable"),
        ("update", [[1.0]], [[np.nan]], r"y_pred\[0\] holds NaN"),
        ("update", [["a"]], [], "y_pred has 0 rows, but y_true has 1"),
        ("update", {("a",)}, {("a",)}, "y_true is a set"),
        ("update_answers", "cat", "cat", "references is a str"),
        ("update_answers", ["a", ["b", None]], ["a", "b"], r"references\[1\]"),
        ("update_answers", ["a"], [["a", "b"]], r"answers\[0\]"),
    ],
)
def test_an_error_names_the_row_and_changes_nothing(call, true, pred, message):
    acc = SetAccumulator(repeats=True).update(TRUE, PRED)
    with pytest.raises((ValueError, TypeError), match=message):
        getattr(acc, call)(true, pred)
    assert acc == SetAccumulator(repeats=True).update(TRUE, PRED)


def test_what_does_not_exist_for_sets_says_so():
    acc = SetAccumulator().update(TRUE, PRED)
    with pytest.raises(ValueError, match="repeats=True"):
        acc.update_answers(["a"], ["a"])
    with pytest.raises(ValueError, match="MultilabelAccumulator"):
        acc.f1("macro")
    with pytest.raises(ValueError, match="Leave labels"):
        acc.f1("micro", labels=["a"])


def test_sides_that_can_never_match_warn_once():
    with pytest.warns(InputWarning, match="y_true holds numbers, but y_pred holds strings") as caught:
        SetAccumulator().update([[1]], [["1"]]).update([[1]], [["1"]])
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("rows", "advice"), [([["B-PER", "I-PER", "O"]], "SpanAccumulator"), (np.eye(3), "MultilabelAccumulator")]
)
def test_rows_whose_order_matters_warn(rows, advice):
    with pytest.warns(InputWarning, match=advice):
        SetAccumulator().update(rows, rows)


def test_the_report_and_the_wrappers():
    acc = SetAccumulator().update(TRUE, PRED)
    found = acc.report().to_dict()
    assert found["f1"] == pytest.approx({"micro": 2 / 3, "samples": 5 / 9})
    assert (found["accuracy"], found["items"]) == (1 / 3, {"true": 3, "predicted": 3, "matched": 2})
    assert not {"classes", "mcc", "majority_baseline"} & found.keys()
    groups = GroupedAccumulator(acc).update(TRUE, PRED, groups=["x", "y", "y"])
    assert (groups.total(), groups["y"]) == (acc, SetAccumulator().update(TRUE[1:], PRED[1:]))
    assert "By group, worst F1 micro first" in str(groups.report())
    assert SlidingWindow(acc, batches=1).update(PRED, PRED).update(TRUE, PRED).total() == acc
    estimate, low, high = (
        ClusteredAccumulator(acc).update(TRUE * 40, PRED * 40, clusters=range(120)).interval("accuracy")
    )
    assert low < estimate == 1 / 3 < high


@pytest.mark.slow
def test_a_tensor_inside_a_tuple_is_refused():
    """Tensors hash by identity, so such tuples would never match."""
    start = pytest.importorskip("torch").tensor(1)
    with pytest.raises(TypeError, match=r"y_pred\[1\] holds a tensor"):
        SetAccumulator().update([[], [(1, "a")]], [[], [(start, "a")]])


@pytest.mark.slow
@pytest.mark.parametrize("row", [0, 1, 500])
def test_a_tensor_inside_an_item_is_refused_in_any_row(row):
    tensors = tuple(pytest.importorskip("torch").tensor([3, 4]))
    for item in tensors, (1, tensors), frozenset(tensors):
        with pytest.raises(TypeError, match=rf"y_pred\[{row}\] holds a tensor"):
            SetAccumulator().update([[(1, 2)]] * (row + 1), [[(1, 2)]] * row + [["a", item]])
