"""The reading options. Each is declared once, as a field of `Options`.

The keywords and docstring of `score_files`, and the flags and help of the commands, are made from these fields.
"""

import math
import os
import string
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from io import IOBase
from typing import Annotated, Any, NamedTuple, TypeAlias, get_args

from streamf1._spans.schemes import SCHEMES
from streamf1._text import quote
from streamf1._types import Label
from streamf1._wording import flag as flag

PathLike: TypeAlias = str | os.PathLike[str]
Rows: TypeAlias = Any  # A path, a URL or a frame. The frames of different libraries share no type.
Names: TypeAlias = str | Sequence[str]  # As text, several names have commas between them.

# The sections of --help.
COLUMNS = "Columns"
LAYOUTS = "Other layouts"
GROUPS = "Groups"
LABELS = "Labels"
FILES = "Files"


class Flag(NamedTuple):
    """How an option looks on the command line. Its flag is its name with hyphens."""

    section: str
    metavar: str | None  # None for a switch.
    help: str
    off: str | None = None  # The flag that sets a switch to False.
    type: Callable[[str], object] = str


@dataclass(frozen=True)
class Options:
    """What the caller asked for, checked before any file is opened."""

    paths: Rows = ()  # One or several. They are kept as a list.
    _: KW_ONLY

    true: Annotated[str | None, Flag(COLUMNS, "COLUMN", "True labels. By default y_true, label, gold, ...")] = None
    pred: Annotated[Names | None, Flag(COLUMNS, "COLUMN", "Predicted labels. By default y_pred, pred, ...")] = None
    score: Annotated[Names | None, Flag(COLUMNS, "COLUMN", "Scores, or one for each class: A,B,C or 'prob_*'.")] = None
    threshold: Annotated[float | None, Flag(COLUMNS, "T", "A score at or above it is positive.", type=float)] = None
    scale: Annotated[str | None, Flag(COLUMNS, "SCALE", "probability or logit: try every threshold.")] = None
    extract: Annotated[
        str | None,
        Flag(COLUMNS, "REGEX", "The prediction is the first match in its text, or that match's first group."),
    ] = None
    weight: Annotated[str | None, Flag(COLUMNS, "COLUMN", "Sample weights.")] = None
    count: Annotated[str | None, Flag(COLUMNS, "COLUMN", "How many samples each row stands for.")] = None

    split: Annotated[str | None, Flag(LAYOUTS, "SEP", "Multilabel: a cell holds labels joined by SEP.")] = None
    multi_hot: Annotated[bool, Flag(LAYOUTS, None, "Multilabel: a cell is a vector of 0 and 1, or of scores.")] = False
    matrix: Annotated[bool, Flag(LAYOUTS, None, "The file is a confusion matrix, with true labels as rows.")] = False
    transposed: Annotated[bool, Flag(LAYOUTS, None, "The matrix has predictions as rows, as R's caret prints.")] = False
    spans: Annotated[bool, Flag(LAYOUTS, None, "Entity F1, from lists of tags or spans, or CoNLL text.")] = False
    scheme: Annotated[str | None, Flag(LAYOUTS, "NAME", "IOB1, IOB2 (the default), IOE1, IOE2, IOBES or BILOU.")] = None
    strict: Annotated[bool, Flag(LAYOUTS, None, "Drop the entities that break the scheme's rules.")] = False

    group_by: Annotated[Names | None, Flag(GROUPS, "COLUMN", "Also score each group. A,B names several keys.")] = None
    time: Annotated[str | None, Flag(GROUPS, "COLUMN", "Group by these dates or times, in UTC.")] = None
    every: Annotated[str | None, Flag(GROUPS, "PERIOD", "The length of a time group: hour, day, week or month.")] = None
    cluster_by: Annotated[str | None, Flag(GROUPS, "COLUMN", "Rows that belong together, for intervals.")] = None

    pos_label: Annotated[Label | None, Flag(LABELS, "LABEL", "The positive label, which a high score predicts.")] = None
    ignore_label: Annotated[Label | None, Flag(LABELS, "LABEL", "Drop the rows with this true label.")] = None
    skip_missing: Annotated[bool, Flag(LABELS, None, "Skip and count the rows that lack a value.")] = False
    ignore_case: Annotated[
        bool | None, Flag(LABELS, None, "Take Spam and spam as one label, or as two.", off="--keep-case")
    ] = None
    labels: Annotated[
        str | Sequence[Label] | None,
        Flag(LABELS, "A,B,C", "The classes to average over. Any other prediction, or none, is a miss."),
    ] = None
    labels_from_truth: Annotated[bool, Flag(LABELS, None, "Likewise, with the true labels as the classes.")] = False
    names: Annotated[PathLike | None, Flag(LABELS, "FILE", "Display names: JSON like id2label, or one a line.")] = None

    sql: Annotated[str | None, Flag(FILES, "QUERY", "In place of files, the rows that this DuckDB query gives.")] = None
    true_file: Annotated[Rows | None, Flag(FILES, "FILE", "True labels: .npy, one a line, or a table.")] = None
    pred_file: Annotated[Rows | None, Flag(FILES, "FILE", "Predictions, likewise, or a matrix of scores.")] = None
    id: Annotated[str | None, Flag(FILES, "COLUMN", "Join the files by this column, in any order.")] = None
    by_position: Annotated[
        bool, Flag(FILES, None, "Pair by order: files' rows whatever their ids, or a matrix's rows and columns.")
    ] = False
    format: Annotated[
        str | None, Flag(FILES, "FORMAT", "csv, tsv, jsonl, json, parquet, arrow, xlsx, npy or conll, if not by name.")
    ] = None
    header: Annotated[
        bool | None, Flag(FILES, None, "Whether line 1 is a header. If not, columns are 1, 2, ...", off="--no-header")
    ] = None
    delimiter: Annotated[str | None, Flag(FILES, "CHAR", "By default, the , ; | or tab that the header uses.")] = None
    quotes: Annotated[bool, Flag(FILES, None, 'Whether " quotes a cell in CSV and TSV.', off="--no-quotes")] = True
    escape: Annotated[str | None, Flag(FILES, "CHAR", 'What escapes a " in a cell: a backslash, from Spark.')] = None
    encoding: Annotated[str, Flag(FILES, "NAME", "The encoding of text files, if not UTF-8.")] = "utf-8"

    progress: Callable[[int, float | None], object] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "paths", as_sources(self.paths))  # An iterator can be read only once.
        for name, declared in FLAGS.items():  # Columns may be named by numbers: without a header, or in pandas.
            if declared.metavar == "COLUMN" and not isinstance(given := getattr(self, name), str | None):
                object.__setattr__(self, name, split_names(given) if isinstance(given, Iterable) else str(given))
        for name in ("delimiter", "split"):
            if getattr(self, name) in ("\\t", "tab"):
                object.__setattr__(self, name, "\t")
        if not isinstance(self.pred, str | None) and len(self.pred) < 2:
            object.__setattr__(self, "pred", next(iter(self.pred), None))
        if self.extract is not None and self.labels is None:  # No match is a wrong answer, and no class.
            object.__setattr__(self, "labels_from_truth", True)
        self._check_files()
        self._check_scores()
        self._check_layout()
        self._check_choices()
        self._check_text()

    @property
    def models(self) -> list[str]:
        """The column of each model, as far as `pred` names them. Several are scores if a threshold or scale is set."""
        return [self.pred] if isinstance(self.pred, str) else list(self.pred or ())

    @property
    def has_closed_labels(self) -> bool:
        """Whether the classes are given, so that any other prediction, or none, is a miss."""
        return self.labels is not None or self.labels_from_truth

    @property
    def wants_scores(self) -> bool:
        """Whether a column of predictions holds scores, even if `score` does not name it."""
        return self.threshold is not None or self.scale is not None

    @property
    def is_aligned(self) -> bool:
        """Whether the truth is in a file of its own, whose rows pair with the predictions by position."""
        return self.true_file is not None and self.id is None

    def _has(self, name: str) -> bool:
        value = getattr(self, name)
        return value is not None and value is not False

    def _check_files(self) -> None:
        pair = f"{flag('true_file')} and {flag('pred_file')}"
        named = [name for name, declared in FLAGS.items() if declared.metavar == "COLUMN" and getattr(self, name)]
        has_files = bool(self.paths) or self.true_file is not None or self.pred_file is not None
        if has_files and self.sql is not None:
            raise ValueError(f"Give files or {flag('sql')}, not both. A query names its files: FROM 'a.csv'.")
        if not has_files and self.sql is None:
            raise ValueError(f"Give a file to score, - for standard input, or {pair}.")
        if self.pred_file is not None and (self.true_file is None or self.paths):
            raise ValueError(f"Give either files of rows, or both {pair}.")
        if self.matrix and (named or self.true_file is not None):
            raise ValueError(
                f"{flag('matrix', True)} reads a whole file, so {flag([*named, 'true_file'][0])} does not apply."
            )
        has_frame = any(map(is_frame, (self.true_file, self.pred_file, *self.paths)))
        if self.true_file is not None and named and not (self.id or self.spans or self.format == "conll" or has_frame):
            raise ValueError(
                f"{pair} have no columns, so {flag(named[0])} does not apply, unless they are tables to join with "
                f"{flag('id')}. If {flag('pred_file')} holds scores, {flag('threshold')} is enough."
            )

    def _check_scores(self) -> None:
        if self.threshold is not None and math.isnan(self.threshold):
            raise ValueError(f"{flag('threshold')} is NaN. Give a number.")
        for name in ("threshold", "scale"):
            if self._has(name) and self.score is None and self.true_file is None and len(self.models) < 2:
                raise ValueError(f"{flag(name)} needs {flag('score')}, to name the column of scores.")

    def _check_layout(self) -> None:
        for name, needed in _NEEDS.items():
            if self._has(name) and not self._has(needed):
                raise ValueError(f"{self._spelled(name)} needs {self._spelled(needed)}.")
        for name, others in _EXCLUDES.items():
            for other in filter(self._has, others if self._has(name) else ()):
                raise ValueError(f"Give {self._spelled(name)} or {self._spelled(other)}, not both.")

    def _check_choices(self) -> None:
        for name, choices in _CHOICES.items():
            value = getattr(self, name)
            if value is not None and (value.upper() if name == "scheme" else value) not in choices:
                raise ValueError(f"{flag(name, value)} is unknown. Give one of {', '.join(choices)}.")
        if self.split == "":
            raise ValueError(f"{flag('split')} is empty. Give the text between labels, such as '|'.")
        if self.extract == "":
            raise ValueError(f"{flag('extract')} is empty. Give a regular expression, such as 'yes|no'.")
        if not isinstance(self.extract, str | None):
            kind = type(self.extract).__name__
            raise TypeError(f"{flag('extract')} is a {kind}. Give the pattern as one string, such as 'yes|no'.")
        if self.extract and "\b" in self.extract:
            raise ValueError(rf"{flag('extract')} holds a backspace. For a word boundary, write a raw string: r'\b'.")
        if self.labels is not None and not all(split_names(self.labels) or [""]):
            raise ValueError(f"{flag('labels')} has an empty label. Give the classes, as in A,B,C.")

    @staticmethod
    def _spelled(name: str) -> str:
        return flag(name, True if FLAGS[name].metavar is None else None)

    def _check_text(self) -> None:
        if self.escape is not None and (len(self.escape) != 1 or self.escape not in string.punctuation):
            raise ValueError(f"{flag('escape')} is {quote(self.escape)}. Give one character, such as a backslash.")
        mark = self.delimiter
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise ValueError(f"{flag('delimiter')} is {quote(mark)}. Give one ASCII character, such as ';', or tab.")
        try:
            "a".encode(self.encoding)
        except LookupError:
            raise ValueError(
                f"{flag('encoding', self.encoding)} is unknown. Common ones are cp1252, latin-1 and utf-16."
            ) from None


_CHOICES = {"scale": ("probability", "logit"), "every": ("hour", "day", "week", "month"), "scheme": tuple(SCHEMES)}
_NEEDS = {"scheme": "spans", "strict": "spans", "time": "every", "every": "time", "transposed": "matrix"}
_EXCLUDES = {
    "extract": ("score", "threshold", "scale", "multi_hot", "spans", "matrix"),
    "score": ("pred",),
    "scale": ("threshold", "matrix", "labels", "labels_from_truth"),
    "spans": ("multi_hot", "score", "threshold", "scale", "count", "matrix"),
    "count": ("weight", "split", "multi_hot"),
    "matrix": ("split", "multi_hot", "threshold"),
    "labels": ("labels_from_truth",),
    "by_position": ("id",),
}

FLAGS: dict[str, Flag] = {
    field.name: part for field in fields(Options) for part in get_args(field.type) if isinstance(part, Flag)
}


def is_frame(value: object) -> bool:
    """Whether this is a library's table: a frame, a lazy frame, a dataset, a relation or an Arrow stream."""
    return any(
        hasattr(type(value), name) for name in ("__arrow_c_stream__", "iloc", "collect_schema", "scanner", "to_reader")
    )


def as_sources(given: Any) -> list[Any]:
    """A list of paths, URLs, frames or accumulators, from one of them or from several."""
    is_one = isinstance(given, str | os.PathLike | Mapping | IOBase) or is_frame(given)
    return [given] if is_one or not isinstance(given, Iterable) else list(given)


def split_names(names: str | Iterable[object]) -> list[str]:
    """The names in A,B,C, or in a list."""
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else list(map(str, names))


def advice_on_missing() -> str:
    """What to do about a row that lacks a value."""
    return f"Fill it in, or give {flag('skip_missing', True)} to leave such rows out."
