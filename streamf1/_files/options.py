"""What the caller asked for, checked before any file is opened."""

import math
import os
from dataclasses import dataclass
from typing import TypeAlias

from streamf1._text import quote
from streamf1._types import Label

PathLike: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class Options:
    """The arguments of `score_files`. Messages spell them as the command's flags."""

    paths: list[PathLike]
    true: str | None
    pred: str | None
    score: str | None
    threshold: float | None
    weight: str | None
    group_by: str | None
    true_file: PathLike | None
    pred_file: PathLike | None
    pos_label: Label | None
    ignore_label: Label | None
    skip_missing: bool
    ignore_case: bool | None
    format: str | None
    delimiter: str | None
    quotes: bool
    encoding: str

    def __post_init__(self) -> None:
        if self.true_file is None and self.pred_file is None:
            self._check_tables()
        elif self.true_file is None or self.pred_file is None or self.paths:
            raise ValueError("Give either files of rows, or both --true-file and --pred-file.")
        elif {self.true, self.pred, self.score, self.weight, self.group_by} != {None}:
            raise ValueError(
                "--true-file and --pred-file have no columns, so --true, --pred, --score, --weight and "
                "--group-by do not apply. If --pred-file holds scores, --threshold is enough."
            )
        if self.threshold is not None and math.isnan(self.threshold):
            raise ValueError("--threshold is NaN. Give a number.")
        mark = self.delimiter
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise ValueError(f"--delimiter is {quote(mark)}. Give one ASCII character, such as ';', or tab.")
        try:
            "a".encode(self.encoding)
        except LookupError:
            raise ValueError(
                f"--encoding {quote(self.encoding)} is unknown. Common ones are cp1252, latin-1 and utf-16."
            ) from None

    def _check_tables(self) -> None:
        if not self.paths:
            raise ValueError("Give a file to score, - for standard input, or --true-file and --pred-file.")
        if self.score is not None and self.pred is not None:
            raise ValueError("Give --pred for a column of labels or --score for one of scores, not both.")
        if self.score is not None and self.threshold is None:
            raise ValueError("--score needs --threshold, such as 0.5 for probabilities or 0 for logits.")
        if self.score is None and self.threshold is not None:
            raise ValueError("--threshold needs --score, to name the column of scores.")
