"""pandas, Polars, Arrow and torch inputs."""

import datetime
import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch

from streamf1 import (
    ConfusionAccumulator,
    DiceAccumulator,
    GroupedAccumulator,
    InputWarning,
    MultilabelAccumulator,
    ThresholdAccumulator,
)
from tests.core.kinds import KINDS
from tests.core.test_inputs import cells, peak_bytes


def chunked_dictionaries(values):
    kind = pa.array(values).type
    return pa.chunked_array([pa.array(part, kind).dictionary_encode("encode") for part in (values[:1], values[1:])])


def with_unused_categories(values):
    names = [0.5, *dict.fromkeys(v for v in values[::-1] if v is not None), *range(-99, -50)]
    return pd.Categorical(pd.array(values, object), pd.Index(names, dtype=object))


ANY = {
    "pandas object": lambda v: pd.Series(v, dtype=object, index=range(len(v), 0, -1)),
    "pandas nullable": lambda v: pd.Series(pd.array(v)),
    "pandas index": lambda v: pd.Index(pd.array(v)),
    "pandas category": lambda v: pd.Series(pd.array(v)).astype("category"),
    "pandas unused categories": with_unused_categories,
    "pandas arrow": lambda v: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(v))),
    "pandas arrow dictionary": lambda v: pd.Series(pd.arrays.ArrowExtensionArray(chunked_dictionaries(v))),
    "pandas frame": lambda v: pd.DataFrame({"y": pd.Series(v, dtype=object)}),
    "pandas nullable frame": lambda v: pd.DataFrame({"y": pd.array(v)}),
    "polars": pl.Series,
    "polars frame": lambda v: pl.DataFrame({"y": v}),
    "arrow table": lambda v: pa.table({"y": v}),
    "arrow": pa.array,
    "arrow slice": lambda v: pa.array([v[0], *v])[1:],
    "arrow chunks": lambda v: pa.chunked_array([pa.array(v)[:1], pa.array(v)[1:]]),
    "arrow dictionary": lambda v: pa.array(v).dictionary_encode(null_encoding="encode"),
    "arrow dictionaries": chunked_dictionaries,
}
TEXT = {
    "pandas str": pd.Series,
    "polars categorical": lambda v: pl.Series(v, dtype=pl.Categorical),
    "polars enum": lambda v: pl.Series(v, dtype=pl.Enum(["z", "b", "a", "NA"])),
    "pandas arrow views": lambda v: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(v, pa.string_view()))),
    "arrow views": lambda v: pa.array(v, pa.string_view()),
    "arrow repeated names": lambda v: pa.DictionaryArray.from_arrays(pa.array(range(len(v)), pa.uint64()), v),
}
if hasattr(np.dtypes, "StringDType"):  # New in numpy 2.
    TEXT["numpy StringDType"] = lambda v: np.array(v, np.dtypes.StringDType(na_object=None))
CASES = [pytest.param(form, ["b", "a", "NA"], id=f"{name} text") for name, form in (ANY | TEXT).items()]
CASES += [pytest.param(form, [2**62 + 1, -3, 7], id=f"{name} integers") for name, form in ANY.items()]


@pytest.mark.parametrize(("form", "labels"), CASES)
def test_columns_count_as_lists_do(form, labels):
    a, b, c = labels
    true, pred = [a, b, c, a, c], [b, b, a, a, c]
    for settings in ({}, {"ignore_index": c}, {"labels": labels}):
        assert ConfusionAccumulator(**settings).update(form(true), form(pred)) == (
            ConfusionAccumulator(**settings).update(true, pred)
        )
    with pytest.raises(ValueError, match=r"y_pred\[2(, 0)?\] is .*a missing value"):
        ConfusionAccumulator().update([a, a, a], form([a, b, None]))
    assert cells(ConfusionAccumulator().update([a, a, a], form([a, b, None]), mask=[1, 1, 0])) == {(a, a): 1, (a, b): 1}
    empty = form(true)[:0]
    assert ConfusionAccumulator().update(empty, empty).n_samples == 0


@pytest.mark.parametrize("form", [pd.Series, pd.array, pl.Series, pa.array, torch.tensor])
def test_weights_masks_and_scores_as_columns(form):
    options = {"sample_weight": form([0.5, 2.0, 1.0]), "mask": form([True, True, False])}
    acc = ConfusionAccumulator().update_scores(
        form([True, False, True]), form([0.9, 0.6, 0.1]), threshold=0.5, **options
    )
    assert cells(acc) == {(1, 1): 0.5, (0, 1): 2}


@pytest.mark.parametrize("form", [pd.array, pl.Series, pa.array])
def test_a_null_among_numbers_raises(form):
    with pytest.raises(ValueError, match="NaN"):
        ConfusionAccumulator().update_scores([0, 1], form([0.5, None]), threshold=0.5)
    with pytest.raises(ValueError, match=r"mask\[1\]"):
        ConfusionAccumulator().update([0, 1], [0, 1], mask=form([True, None]))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_table_of_scores(frame):
    acc = ConfusionAccumulator(labels=["a", "b"]).update_scores(["a", "a"], frame({"a": [1.0, 0.0], "b": [0.0, 1.0]}))
    assert cells(acc) == {("a", "a"): 1, ("a", "b"): 1}


@pytest.mark.parametrize("form", [pd.Series, pl.Series, pa.array, lambda rows: pa.chunked_array([[["x"]], rows])[1:]])
def test_columns_of_lists(form):
    true, pred = [["a", "b"], [], ["c"]], [["a"], ["c"], []]
    assert MultilabelAccumulator().update_sets(form(true), form(pred)) == MultilabelAccumulator().update_sets(
        true, pred
    )
    with pytest.raises(TypeError, match=r"y_true\[1\] is None"):
        MultilabelAccumulator().update_sets(form([["a"], None, ["b"]]), form(pred))


def test_categories_are_counted_by_their_codes():
    column = pd.Series(pd.Categorical.from_codes(np.arange(4_000_000) % 3, ["a", "b", "c"]))
    assert peak_bytes(lambda: ConfusionAccumulator().update(column, column)) < 500_000


@pytest.mark.parametrize("dtype", [torch.int64, torch.uint8, torch.bool, torch.float16, torch.bfloat16, torch.float32])
def test_tensors(dtype):
    true = torch.tensor([[0, 1], [1, 1]]).to(dtype).requires_grad_(dtype.is_floating_point)
    acc = ConfusionAccumulator()
    for _ in range(2):
        acc.update(true.T[0], torch.tensor([0, 0])).update(true, true.T)
    assert cells(acc) == {(0, 0): 4, (1, 0): 2, (1, 1): 6}


def test_a_list_of_scalar_tensors():
    assert cells(ConfusionAccumulator().update(list(torch.tensor([1, 2])), list(torch.tensor([1.0, 1.0])))) == {
        (1, 1): 1,
        (2, 1): 1,
    }


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_half_precision_score_compares_as_torch_does(dtype):
    scores = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype)
    scores = scores[~scores.isnan()][torch.randperm(60_000, generator=torch.Generator().manual_seed(0))]
    for threshold in (0, 0.7, -3.14159, 0.001, 1000):
        reached = scores >= torch.tensor(threshold, dtype=dtype)
        assert ConfusionAccumulator().update_scores(reached, scores, threshold=threshold).accuracy() == 1
    binned = ThresholdAccumulator(scale="logit").update(scores >= torch.tensor(0.7, dtype=dtype), scores)
    assert binned.at(0.7).accuracy() == 1
    for classes in (2, 10, 100):
        logits = scores.reshape(-1, classes).requires_grad_()
        assert ConfusionAccumulator().update_scores(logits.argmax(1), logits).accuracy() == 1


def test_bfloat16_logits_near_zero():
    logits = torch.tensor([0.004, 0.006, -3, 2], dtype=torch.bfloat16)
    assert ConfusionAccumulator().update_scores([1, 1, 0, 1], logits, threshold=0).f1("binary") == 1


def test_bfloat16_logits_are_not_copied_even_when_sliced():
    logits, true = torch.zeros(4, 129, 32_000, dtype=torch.bfloat16)[:, :-1], torch.zeros(4, 128, dtype=torch.int64)
    assert peak_bytes(lambda: ConfusionAccumulator().update_scores(true, logits, class_axis=-1)) < logits.nbytes / 10


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_a_state_dict_loads_with_weights_only(kind):
    file = io.BytesIO()
    torch.save(kind.filled().state_dict(), file)
    assert kind.make().load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True)) == kind.filled()


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]"])
def test_a_table_of_scores_keeps_its_precision(dtype):
    scores = pd.DataFrame({"a": [0.7], "b": [0.7]}, dtype=dtype)
    assert MultilabelAccumulator().update_scores([[1, 1]], scores, threshold=0.7).accuracy() == 1


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_in_another_order_than_their_labels_raise(frame):
    right, swapped = frame({"a": [1], "b": [0]}), frame({"b": [0], "a": [1]})
    for call in (
        lambda: ConfusionAccumulator(labels=["a", "b"]).update_scores(["a"], swapped),
        lambda: MultilabelAccumulator(labels=["a", "b"]).update(swapped, [[0, 1]]),
        lambda: MultilabelAccumulator().update(right, swapped),
        lambda: MultilabelAccumulator().update_scores(right, swapped, threshold=0.5),
        lambda: ThresholdAccumulator(2, scale="logit").update(right, swapped),
    ):
        with pytest.raises(ValueError, match="another order"):
            call()
    with pytest.raises(TypeError, match="is a table"):
        MultilabelAccumulator().update_sets(right, right)


def test_a_crosstab_brings_its_labels():
    true, pred = np.array([*"aab"]), np.array([*"abb"])
    assert cells(ConfusionAccumulator.from_matrix(pd.crosstab(true, pred))) == cells(
        ConfusionAccumulator().update(true, pred)
    )
    with pytest.raises(ValueError, match="Reindex"):
        ConfusionAccumulator.from_matrix(pd.crosstab(true, np.array([*"acc"])))


def test_rare_types_of_column():
    for column in (pl.Series([1, 0], dtype=pl.Int128), pa.array([1, 0], pa.int8()).cast(pa.bool8())):
        assert cells(ConfusionAccumulator().update(column, [1, 1])) == {(1, 1): 1, (0, 1): 1}
    assert ConfusionAccumulator().update_scores([0, 1], list(torch.eye(2, requires_grad=True))).accuracy() == 1


@pytest.mark.parametrize(
    "form",
    [
        lambda rows: pd.Series(list(rows)),
        lambda rows: pd.DataFrame({"scores": rows.tolist()}),
        lambda rows: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(list(rows)))),
        lambda rows: pl.Series(rows.tolist()),
        pl.Series,
        lambda rows: pa.array(list(rows)),
        lambda rows: pa.chunked_array([pa.FixedSizeListArray.from_arrays(rows.ravel(), 3)]),
    ],
)
def test_a_column_of_vectors_is_a_matrix(form):
    scores = np.random.default_rng(0).random((6, 3))
    true = (scores > 0.4).astype(int)
    for count in (
        lambda f: ConfusionAccumulator().update_scores(true[:, 0], f(scores)),
        lambda f: MultilabelAccumulator().update_scores(f(true), f(scores), threshold=0.5),
        lambda f: MultilabelAccumulator().update(f(true), f(true[::-1].copy())),
    ):
        assert count(form) == count(np.asarray)


def test_a_missing_vector_is_named():
    with pytest.raises(ValueError, match=r"y_score\[1\] is None"):
        ConfusionAccumulator().update_scores([0, 1], pa.array([[0.1, 0.9], None]))


@pytest.mark.parametrize("names", [[1, 0], ["1", "0"], [1, 2]])
def test_score_columns_named_for_other_classes_warn(names):
    with pytest.warns(InputWarning, match="pair by position"):
        ConfusionAccumulator().update_scores([0, 1], pd.DataFrame(np.eye(2), columns=names))


def test_columns_that_move_between_batches_warn():
    first, second = pd.DataFrame({"a": [1, 0], "b": [0, 0]}), pl.DataFrame({"b": [0, 0], "a": [1, 0]})
    acc = MultilabelAccumulator().update(first, first).update(first, first)
    with pytest.warns(InputWarning, match=r"\['b', 'a'\], but earlier ones were \['a', 'b'\]"):
        acc.update(second, second)


def test_a_crosstab_with_margins_warns():
    with pytest.warns(InputWarning, match="totals"):
        ConfusionAccumulator.from_matrix(pd.crosstab(pd.Series([*"aabb"]), pd.Series([*"abbb"]), margins=True))


@pytest.mark.parametrize(
    "form",
    [
        pl.Series,
        pa.array,
        pd.Series,
        pd.to_datetime,
        lambda days: pd.Series(pd.to_datetime(days, utc=True)),
        lambda days: pl.Series(days).cast(pl.Datetime("ns", "UTC")),
        lambda days: pd.Series(days, dtype="date32[pyarrow]"),
    ],
)
def test_columns_of_dates_are_groups(form):
    days = form([datetime.date(2024, 1, 5), datetime.date(2024, 1, 6)])
    acc = GroupedAccumulator(ConfusionAccumulator()).update([0, 1], [0, 0], groups=days)
    assert acc.accuracy() == {"2024-01-05": 1, "2024-01-06": 0}


@pytest.mark.filterwarnings("ignore:.*MaskedTensor")
def test_a_masked_tensor_hides_its_rows():
    true = torch.masked.masked_tensor(torch.tensor([0, 1, 7]), torch.tensor([True, True, False]))
    assert ConfusionAccumulator(2).update(true, [0, 1, 0]) == ConfusionAccumulator(2).update([0, 1], [0, 1])


@pytest.mark.parametrize("convert", [pl.Series, pa.array, lambda a: pa.chunked_array([a[:9], a[9:]])])
@pytest.mark.parametrize("settings", [{}, {"num_classes": 3}, {"ignore_index": 0}, {"matrix": False}], ids=str)
def test_packed_booleans_count_as_plain_ones(convert, settings):
    true, pred = np.random.default_rng(0).random((2, 100)) < [[0.3], [0.6]]
    for pair in ((true, pred), (true & False, pred & False)):
        packed = ConfusionAccumulator(**settings).update(*(convert(column)[3:] for column in pair))
        plain = ConfusionAccumulator(**settings).update(*(column[3:] for column in pair))
        assert (packed, packed.labels) == (plain, plain.labels)
    with pytest.raises(ValueError, match="y_true"):
        ConfusionAccumulator(1).update(convert(true), convert(pred))
    with pytest.raises(ValueError, match="shape"):
        ConfusionAccumulator().update(convert(true), convert(pred)[:1])


@pytest.mark.parametrize("wrap", [lambda cases: cases, list], ids=["stacked", "listed"])
def test_cases_as_tensors(wrap):
    logits = torch.randn(3, 4, 5, 6, generator=torch.manual_seed(0)).bfloat16().requires_grad_()
    true, pred = torch.arange(90.0).reshape(3, 1, 5, 6) % 4, logits.argmax(1)
    expected = DiceAccumulator(4).update(true[1:, 0].int().tolist(), pred[1:].tolist())
    mask = torch.tensor([False, True, True])
    assert DiceAccumulator(4).update(wrap(true), wrap(pred), mask=mask) == expected
    assert DiceAccumulator(4).update_scores(wrap(true), wrap(logits), class_axis=1, mask=mask) == expected
