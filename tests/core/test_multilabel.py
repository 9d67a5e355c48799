import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import metrics

from streamf1 import MultilabelAccumulator
from tests.core.test_inputs import peak_bytes
from tests.core.test_scores import close

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
Y, P = np.array([[1, 1, 0], [0, 0, 0], [0, 0, 1]]), np.array([[1, 0, 0], [0, 0, 0], [0, 0, 1]])


def as_sets(matrix):
    return [np.flatnonzero(row) for row in matrix]


@given(
    st.integers(0, 9999),
    st.integers(1, 12),
    st.sampled_from([2, 3, 70]),
    st.booleans(),
    st.sampled_from([0.0, 1.0, math.nan]),
)
def test_every_form_agrees_with_scikit_learn(seed, rows, labels, weighted, zero_division):
    rng = np.random.default_rng(seed)
    true, pred = (rng.random((2, rows, labels)) < rng.random()).astype(np.int8)
    weighting = {"sample_weight": rng.random(rows) + 0.1 if weighted else None}
    forms = [
        MultilabelAccumulator().update(true, pred, **weighting),
        MultilabelAccumulator().update(sparse.csr_matrix(true), sparse.coo_array(pred), **weighting),
        MultilabelAccumulator().update(true.tolist(), sparse.csc_array(pred), **weighting),
        MultilabelAccumulator(labels).update_sets(as_sets(true), as_sets(pred), **weighting),
        MultilabelAccumulator().update_scores(true, pred - 0.5, threshold=0, **weighting),
    ]
    for average in ("micro", "macro", "weighted", "samples", None):
        options = {"average": average, "zero_division": zero_division}
        precision, recall, f2, _ = metrics.precision_recall_fscore_support(true, pred, beta=2, **options, **weighting)
        f1 = metrics.f1_score(true, pred, **options, **weighting)
        for acc in forms:
            assert acc.f1(**options) == close(f1)
            assert acc.fbeta(2, **options) == close(f2)
            assert acc.precision(**options) == close(precision)
            assert acc.recall(**options) == close(recall)
    for acc in forms:
        assert acc.accuracy() == close(metrics.accuracy_score(true, pred, **weighting))
        assert acc.jaccard("samples") == close(
            metrics.jaccard_score(true, pred, average="samples", zero_division=0, **weighting)
        )
        assert acc.specificity("samples") == close(
            metrics.recall_score(1 - true, 1 - pred, average="samples", zero_division=0, **weighting)
        )
        assert acc.one_vs_rest() == pytest.approx(metrics.multilabel_confusion_matrix(true, pred, **weighting))
        assert acc.n_samples == rows
    if not weighted:
        assert forms[0].mcc() == close(metrics.matthews_corrcoef(true.ravel(), pred.ravel()))


@pytest.mark.parametrize(("zero_division", "value"), [(0, 5 / 9), (1, 8 / 9), (math.nan, 5 / 6)])
def test_samples_f1_of_an_empty_row(zero_division, value):
    assert MultilabelAccumulator().update(Y, P).f1("samples", zero_division=zero_division) == close(value)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_ignored_cells_are_dropped_and_so_is_a_row_of_them(form):
    true, pred = form([[1, -100, 0], [-100, -100, -100], [0, 1, -100]]), form([[1, 7, 0], [1, 1, 1], [1, 1, 0]])
    acc = MultilabelAccumulator(ignore_index=-100).update(true, pred)
    assert acc.one_vs_rest().tolist() == [[[0, 1], [0, 1]], [[0, 0], [0, 1]], [[1, 0], [0, 0]]]
    assert (acc.n_samples, acc.accuracy(), acc.f1("samples")) == close((2, 0.5, 5 / 6))


def test_a_uint8_156_is_not_minus_100():
    with pytest.raises(ValueError, match="is 156"):
        MultilabelAccumulator(ignore_index=-100).update(np.full((2, 99), 156, np.uint8), np.ones((2, 99), np.uint8))


def test_sets_discover_labels_count_repeats_once_and_skip_padding():
    acc = MultilabelAccumulator(ignore_index="pad").update_sets([["b", "b", "pad"], ()], [{"b"}, ["a", "pad"]])
    assert (acc.labels, acc.f1("classwise"), acc.n_samples) == (("a", "b"), {"a": 0, "b": 1}, 2)
    assert acc.f1("binary", pos_label="b") == 1
    assert MultilabelAccumulator().update_sets([[]], [[]]).accuracy() == 1
    assert MultilabelAccumulator().update(Y, P).update_sets([[7]], [[7]]).labels == (0, 1, 2, 7)


@pytest.mark.parametrize("labels", [6, 900], ids=["as matrices", "as positions"])
def test_sets_among_few_labels_or_many_agree_with_scikit_learn(labels):
    rng = np.random.default_rng(0)
    true, pred, weights = rng.integers(0, labels, (700, 3)), rng.integers(0, labels, (700, 2)), rng.integers(0, 3, 700)
    pred[::2, 0] = true[::2, 1]
    matrices = [(side[:, :, None] == np.arange(labels)).any(1) for side in (true, pred)]
    acc = MultilabelAccumulator(labels).update_sets(true.tolist(), pred.tolist(), sample_weight=weights)
    assert acc.one_vs_rest().tolist() == metrics.multilabel_confusion_matrix(*matrices, sample_weight=weights).tolist()
    assert acc.f1("samples") == pytest.approx(metrics.f1_score(*matrices, average="samples", sample_weight=weights))


def test_one_threshold_a_label():
    scores = np.float32([[0.7, 0.1, 0.89], [0.69, 0.09, 0.0], [0.0, 0.0, 0.9]])
    assert MultilabelAccumulator().update_scores(Y, scores, threshold=[0.7, 0.1, 0.9]).accuracy() == 1


def test_sparse_input_is_never_made_dense_or_changed():
    rows, cells = np.arange(2000), np.ones(2000)
    true = sparse.csr_array((cells, (rows, rows * 50)), shape=(2000, 100_000))
    acc = MultilabelAccumulator()
    assert peak_bytes(lambda: acc.update(true, true)) < 2_000_000
    assert (acc.f1("micro"), acc.f1("macro")) == close((1, 0.02))
    twice = sparse.csr_array(([1, 0, 1], [2, 0, 2], [0, 3]), shape=(1, 3))
    with pytest.raises(ValueError, match=r"y_true\[0, 2\] is 2"):
        MultilabelAccumulator().update(twice, P[:1])
    assert twice.indices.tolist() == [2, 0, 2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda acc: acc.update(Y * 2, P), r"y_true\[0, 0\] is 2"),
        (lambda acc: acc.update(Y, P / 2), r"y_pred\[0, 0\] is 0.5.*update_scores"),
        (lambda acc: acc.update(Y, P[:2]), "must be equal"),
        (lambda acc: acc.update(Y[:, :2], P[:, :2]), "2 columns.* have 3"),
        (lambda acc: acc.update(Y[0], P[0]), "ConfusionAccumulator"),
        (lambda acc: acc.update([[0], [1, 2]], [[0], [1]]), "update_sets"),
        (lambda acc: acc.update_scores(Y, np.where(P, np.nan, 0), threshold=0), r"y_score\[0, 0\] is NaN"),
        (lambda acc: acc.update_scores(Y, P, threshold=[0, 1]), "each of the 3 labels"),
        (lambda acc: acc.update_sets(["ab"], [["a"]]), r"y_true\[0\] is 'ab'"),
        (lambda acc: acc.update_sets([[0], None], [[0], [0]]), r"y_true\[1\] is None"),
        (lambda acc: acc.update_sets([[0, 1], [None]], [[0], [0]]), r"in y_true\[1\] is None"),
        (lambda acc: acc.update_sets([[0]], [["a"]]), "cannot be mixed"),
        (lambda acc: acc.update_sets([["a"]], [["a"]]), "cannot be mixed"),
        (lambda acc: acc.update_sets([[0]], []), "y_pred has 0 rows"),
        (lambda acc: acc.f1("samples", labels=[0]), "cannot take labels"),
        (lambda acc: acc.f1("binary"), "needs pos_label"),
        (lambda _: MultilabelAccumulator(4).update(Y, P), "declares 4"),
        (lambda _: MultilabelAccumulator(2).update_sets([[], [2]], [[], []]), r"y_true\[1\] holds 2.*num_labels=2"),
        (lambda _: MultilabelAccumulator(ignore_index=0), "ignore_index is 0"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, message):
    acc = MultilabelAccumulator().update(Y, P)
    with pytest.raises((ValueError, TypeError), match=message):
        call(acc)
    assert acc == MultilabelAccumulator().update(Y, P)


def test_a_declared_label_is_never_padding():
    acc = MultilabelAccumulator(3, ignore_index=2).update_sets([[1, 2]], [[1]])
    assert acc == MultilabelAccumulator(3, ignore_index=2).update([[0, 1, 1]], [[0, 1, 0]])


def test_an_empty_list_is_an_empty_batch():
    assert MultilabelAccumulator().update([], []).update_scores([], [], threshold=[0.1, 0.2]) == MultilabelAccumulator()
