"""scikit-learn's classification report, as text or as a dict."""

from typing import Any, NamedTuple

import numpy as np

from streamf1._types import ArrayLike
from streamf1.metrics._counts import Indicators, Pairs
from streamf1.metrics._inputs import read_target
from streamf1.metrics._scores import PRF, Averaged
from streamf1.metrics._sklearn import expect

HEADERS = "precision", "recall", "f1-score", "support"


class Line(NamedTuple):
    name: str
    scores: list[float]
    support: float


def report(
    rows: Pairs | Indicators, labels: ArrayLike, names: ArrayLike, digits: int, as_dict: bool, zero_division: Any
) -> str | dict[str, Any]:
    counts = rows.by_class(labels)
    if names is None:
        names = [str(label) for label in (_spelled(rows) if labels is None else np.asarray(labels))]
    expect(read_target(names).strings is not None and np.ndim(names) == 1 and len(names) == len(counts.tp))

    classwise = Averaged(rows, counts, None, zero_division)
    averages = {f"{name} avg": Averaged(rows, counts, name, zero_division) for name in ("micro", "macro", "weighted")}
    if isinstance(rows, Indicators):
        averages["samples avg"] = Averaged(rows, rows.by_row(labels), "samples", zero_division)
    elif labels is None or np.count_nonzero(rows.find(labels) >= 0) == len(rows.classes.codes):
        averages = {"accuracy": averages.pop("micro avg"), **averages}

    scores = np.column_stack([classwise.score(name) for name in PRF])
    means = np.array([[average.score(name) for name in PRF] for average in averages.values()])
    classes = list(map(Line, names, scores.tolist(), counts.support.tolist()))
    totals = list(map(Line, averages, means.tolist(), [counts.support.sum().item()] * len(means)))
    if not as_dict and _is_near_a_tie(np.concatenate([scores, means]), digits):
        # The last bit decides how such a score is printed, and only whole counts give the same bits as scikit-learn.
        expect((rows.weights is None or not (rows.weights % 1).any()) and not np.isnan(scores).any())
    for average in (classwise, *averages.values()):
        average.warn(PRF)
    return _as_dict(classes + totals) if as_dict else _as_text(classes, totals, digits)


def _spelled(rows: Pairs | Indicators) -> ArrayLike:
    """The classes in the type of the input, which decides whether 1 is shown as 1, 1.0 or True."""
    classes = rows.classes.values()
    if isinstance(rows, Indicators) or rows.classes.names is not None:
        return classes
    true, pred = (target.numbers for target in rows.targets)
    for side in (true, pred):
        expect(side.dtype.kind != "f" or not (np.signbit(side) & (side == 0)).any())  # Either of 0.0 and -0.0 is shown.
    are_all_true = len(np.unique(rows.true)) == len(classes)
    return classes.astype(true.dtype if are_all_true else np.result_type(true, pred))


def _is_near_a_tie(scores: Any, digits: int) -> bool:
    return bool((abs(scores * 10.0**digits % 1 - 0.5) < 1e-14 * 10.0**digits).any())


def _as_dict(lines: list[Line]) -> dict[str, Any]:
    table = {name: dict(zip(HEADERS, (*scores, float(support)), strict=True)) for name, scores, support in lines}
    return {name: row["precision"] if name == "accuracy" else row for name, row in table.items()}


def _as_text(classes: list[Line], totals: list[Line], digits: int) -> str:
    width = max(digits, *(len(line.name) for line in classes + totals))

    def row(name: str, *cells: Any) -> str:
        return f"{name:>{width}} " + "".join([f" {cell:>9}" for cell in cells]) + "\n"

    def shown(line: Line, blanks: int = 0) -> str:
        return row(line.name, *[""] * blanks, *(f"{score:.{digits}f}" for score in line.scores[blanks:]), line.support)

    averages = [shown(line, 2 if line.name == "accuracy" else 0) for line in totals]
    return "\n".join([row("", *HEADERS), "".join(map(shown, classes)), "".join(averages)])
