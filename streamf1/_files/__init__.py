"""Prediction files, scored a block at a time.

    sources -> readers (batches) -> coding (distinct rows) -> tally (counts) -> checks -> accumulator

Importing this package does not import pyarrow.
"""

import os
from collections.abc import Callable, Iterable
from typing import Any

from streamf1._extras import require
from streamf1._files.options import Options, PathLike
from streamf1._types import Label

__all__ = ["score_files"]


def score_files(
    paths: PathLike | Iterable[PathLike] = (),
    *,
    true: str | None = None,
    pred: str | None = None,
    score: str | None = None,
    threshold: float | None = None,
    weight: str | None = None,
    group_by: str | None = None,
    true_file: PathLike | None = None,
    pred_file: PathLike | None = None,
    pos_label: Label | None = None,
    ignore_label: Label | None = None,
    skip_missing: bool = False,
    ignore_case: bool | None = None,
    format: str | None = None,
    delimiter: str | None = None,
    quotes: bool = True,
    encoding: str = "utf-8",
    progress: Callable[[int, float | None], object] | None = None,
) -> Any:
    """Count the predictions in files of any size. Needs the extra ``streamf1[files]``.

    The columns chosen, the rows skipped and any doubts go to the logger ``streamf1``.

    Parameters
    ----------
    paths : path or iterable of paths
        Files or folders of shards; ``"-"`` is standard input.
    true, pred : str, optional
        The columns of true and predicted labels. By default they are found by their usual names.
    score : str, optional
        A column of scores, in place of `pred`.
    threshold : float, optional
        A score at or above it predicts `pos_label`.
    weight : str, optional
        A column of sample weights.
    group_by : str, optional
        A column of groups, each scored apart.
    true_file, pred_file : path, optional
        In place of `paths`, two aligned files: ``.npy``, or text with one label a line.
    pos_label : int or str, optional
        The label that a high score predicts. It is 1 if the labels are 0 and 1, or -1 and 1.
    ignore_label : int or str, optional
        Rows with this true label are dropped.
    skip_missing : bool
        Skip rows that lack a value, instead of raising.
    ignore_case : bool, optional
        Whether ``Spam`` and ``spam`` are one label. By default they are two, and raise unless both
        occur in both columns.
    format : {"csv", "tsv", "jsonl", "json", "parquet", "arrow", "npy"}, optional
        By default, what the file's name says.
    delimiter : str, optional
        By default, the comma, tab, semicolon or bar that the header uses.
    quotes : bool
        If false, a double quote in CSV or TSV is an ordinary character.
    encoding : str
        The encoding of text files.
    progress : callable, optional
        Called after each block with the rows read and the share of the work done (None for a pipe).

    Returns
    -------
    ConfusionAccumulator, MultilabelAccumulator or GroupedAccumulator
        Multilabel if the columns hold lists; grouped with `group_by`.

    Raises
    ------
    ValueError
        For bad input, with its file, line, cause and fix.
    OSError
        If a file cannot be opened.
    """
    options = Options(
        paths=[paths] if isinstance(paths, str | os.PathLike) else list(paths),
        true=true,
        pred=pred,
        score=score,
        threshold=threshold,
        weight=weight,
        group_by=group_by,
        true_file=true_file,
        pred_file=pred_file,
        pos_label=pos_label,
        ignore_label=ignore_label,
        skip_missing=skip_missing,
        ignore_case=ignore_case,
        format=format,
        delimiter="\t" if delimiter in ("\\t", "tab") else delimiter,
        quotes=quotes,
        encoding=encoding,
    )
    require("pyarrow", "files")
    from streamf1._files.pipeline import run

    return run(options, progress)
