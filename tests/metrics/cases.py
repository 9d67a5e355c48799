"""Seeded random calls of the thirteen functions, and what a call gives: its value, warnings and error."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy import sparse

from tests.metrics.names import AVERAGED, OF_ANY_ROWS

LABELS = {
    "integers": np.arange(12),
    "bytes": np.arange(12, dtype=np.uint8) * 23,
    "signed": np.array([-1, 1, -128, 127, 0, 5], np.int8),
    "far apart": np.array([10**15, 1, -7, 10**9]),
    "booleans": np.array([False, True]),
    "floats": np.arange(12.0),
    "float32": np.array([0, 1, -3, 2**24], np.float32),
    "strings": np.array(["spam", "ham", "Ünï", "", "1", "accuracy", "a name that is longer than the rest"]),
}
COLUMNS = {
    "list": np.ndarray.tolist,
    "tuple": tuple,
    "numpy": np.copy,
    "strided": lambda values: np.repeat(values, 2)[::2],
    "column vector": lambda values: values[:, None],
    "big-endian": lambda values: values.astype(values.dtype.newbyteorder(">")),
    "pandas": lambda values: pd.Series(values, index=np.arange(len(values))[::-1]),
    "pandas table": lambda values: pd.DataFrame({"y": values}),
    "pandas category": lambda values: pd.Series(values, dtype="category"),
    "pandas nullable": lambda values: pd.Series(values).convert_dtypes(),
    "pandas nullable table": lambda values: pd.DataFrame({"y": values}).convert_dtypes(),
    "pandas arrow": lambda values: pd.Series(values).convert_dtypes(dtype_backend="pyarrow"),
    "polars": lambda values: pl.Series(values),
    "polars category": lambda values: pl.Series(values, dtype=pl.Categorical if values.dtype.kind == "U" else None),
    "arrow": pa.array,
}
MATRICES = {
    "list": np.ndarray.tolist,
    "numpy": np.copy,
    "by columns": np.asfortranarray,
    "pandas": pd.DataFrame,
    "polars": lambda values: pl.from_numpy(values, orient="row"),
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
    "coo": sparse.coo_array,
    "lil": sparse.lil_matrix,
}
WEIGHTS = {
    "floats": lambda rng, rows: rng.random(rows) + 0.01,
    "float32": lambda rng, rows: rng.random(rows, np.float32) + np.float32(0.01),
    "tenths": lambda rng, rows: np.full(rows, 0.1),
    "integers": lambda rng, rows: rng.integers(1, 4, rows),
    "list": lambda rng, rows: rng.integers(1, 4, rows).tolist(),
    "pandas": lambda rng, rows: pd.Series(rng.random(rows) + 0.01),
    "polars": lambda rng, rows: pl.Series(rng.random(rows) + 0.01),
    "with zeros": lambda rng, rows: rng.integers(0, 3, rows) / 2,
}
ODD_ROWS = [
    lambda values: values[:0],
    lambda values: values[1:],
    lambda values: values[None],
    lambda values: values.astype(object),
    lambda values: values.astype(str),
    lambda values: np.char.encode(values.astype(str)),
    lambda values: [*values.tolist()[1:], None],
    lambda values: [*values.tolist()[1:], "x"],
    lambda values: [*values.tolist()[1:], np.nan],
    lambda values: [f"{value}" + "\0" * (row % 2) for row, value in enumerate(values)],
    lambda values: pd.Series([*values.tolist()[1:], None]).convert_dtypes(),
    lambda values: pl.Series([*values.tolist()[1:], None]),
    lambda values: np.ma.masked_array(values, values == values.flat[0]),
    lambda values: values * 0.5,
    lambda values: values * -1.0,
    lambda values: values * 2,
    lambda values: values.astype(np.uint64) + np.uint64(2**63),
    lambda values: values.astype(np.int64) + 2**53,
    lambda values: values.astype(np.float16),
    lambda values: values.astype(np.float64),
    lambda values: values.astype(bool),
    lambda values: values.astype("datetime64[D]"),
    lambda values: sparse.csr_array(values.reshape(len(values), -1)),
    lambda values: sparse.csr_array(values + 1) - sparse.csr_array(np.ones_like(values)) * 2,
    lambda values: sparse.dok_array(values),
    lambda values: pd.DataFrame(values).convert_dtypes(),
    lambda values: pd.DataFrame(values).astype(pd.SparseDtype(values.dtype)),
    lambda values: set(values.ravel().tolist()),
    lambda values: None,
]
ODD_VALUES = [None, True, 0, 1, 2, -1, 0.5, np.nan, np.inf, np.int64(1), np.float32(0), "1", "macro", "warn", "samples"]
ODD_VALUES += [[], [0, 0], [1.0, 0.0], [True], [[0, 1]], ["a", "b"], {0, 1}, range(3), np.array([2, -1]), {"a": 1}]


def pick(rng, choices):
    choices = list(choices.values() if isinstance(choices, dict) else choices)
    return choices[rng.integers(len(choices))]


def guesses(rng, truth, others):
    return np.where(rng.random(truth.shape) < pick(rng, [0, 0.5, 0.9, 1]), truth, others)


def random_call(rng, name):
    """Arrays for y_true and y_pred, the containers that suit them, and keywords that are nearly always valid."""
    rows = pick(rng, [1, 2, 5, 8, 16, 40, 200, 1200])
    if name in OF_ANY_ROWS and rng.random() < 0.35:
        labels, containers, averages = np.arange(pick(rng, [2, 3, 10])), MATRICES, ["samples"]
        true, others = rng.random((2, rows, len(labels))) < pick(rng, [0.02, 0.3, 0.8])
        dtype = pick(rng, [bool, np.uint8, np.int64, np.float32])
        true, pred = true.astype(dtype), guesses(rng, true, others).astype(dtype)
    else:
        labels, containers = pick(rng, LABELS), COLUMNS
        seen = labels[: pick(rng, [1, 2, 2, 3, 12])]
        true, others = rng.choice(seen, (2, rows), p=rng.dirichlet(np.ones(len(seen))))
        pred, averages = guesses(rng, true, others), ["binary"] * 3 * (len(seen) < 3)

    chosen = rng.permutation(labels)[: rng.integers(1, len(labels) + 1)]
    options = {"sample_weight": pick(rng, WEIGHTS)(rng, rows)}
    if name not in ("accuracy_score", "balanced_accuracy_score", "matthews_corrcoef"):
        options["labels"] = pick(rng, [np.ndarray.tolist, np.copy, pd.Index])(chosen)
    if name in (*AVERAGED, "classification_report"):
        options["zero_division"] = pick(rng, ["warn", 0, 1.0, np.nan])
    options |= {
        "classification_report": {
            "digits": pick(rng, [0, 1, 3, 16]),
            "output_dict": True,
            "target_names": [f"class {label}" for label in chosen],
        },
        "precision_recall_fscore_support": {"beta": 0.5, "warn_for": ["recall", "f-score"]},
        "confusion_matrix": {"normalize": pick(rng, ["true", "pred", "all"])},
        "multilabel_confusion_matrix": {"samplewise": containers is MATRICES},
        "accuracy_score": {"normalize": False},
        "balanced_accuracy_score": {"adjusted": True},
        "cohen_kappa_score": {"weights": pick(rng, ["linear", "quadratic"]), "replace_undefined_by": -1},
    }.get(name, {})
    options = {key: value for key, value in options.items() if rng.random() < 0.4}
    if name in AVERAGED:
        options["average"] = pick(rng, [*averages, "micro", "macro", "weighted", None])
        if options["average"] == "binary" or rng.random() < 0.1:
            options["pos_label"] = pick(rng, [labels[0], labels[1].item()])
    if name == "fbeta_score":
        options["beta"] = pick(rng, [0, 0.3, 1, 2, np.inf])
    return true, pred, containers, options


def outcome(function, *args, **options):
    """The result or the error of a call, and its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*args, **options)
        except Exception as error:
            result = error
    return result, [(warning.category, str(warning.message)) for warning in caught]


def assert_same(ours, theirs):
    assert type(ours) is type(theirs), (ours, theirs)
    if isinstance(ours, dict):
        assert_same(list(ours.items()), list(theirs.items()))
    elif isinstance(ours, list | tuple):
        for own, other in zip(ours, theirs, strict=True):
            assert_same(own, other)
    elif isinstance(ours, float) or (isinstance(ours, np.ndarray) and ours.dtype != object):
        assert (np.shape(ours), np.result_type(ours)) == (np.shape(theirs), np.result_type(theirs))
        np.testing.assert_allclose(ours, theirs, rtol=1e-12, atol=1e-12)
    else:
        assert str(ours) == str(theirs)
