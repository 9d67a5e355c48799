"""Prediction files, scored a block at a time.

    readers -> Chunk -> encode -> Rows -> count -> Counts -> finalize -> an accumulator

`pipeline` runs the three steps. Readers give the columns that `columns` chooses. A layout says what their cells are,
and which accumulator counts them. `diagnostics` has every rule by which the counts are refused or warned of.

Importing this package does not import pyarrow.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, get_type_hints

from streamf1._extras import require
from streamf1._files.options import FLAGS, Options

__all__ = ["score_files"]

P = ParamSpec("P")


def _with_arguments_of(declared: Callable[P, Options]) -> Callable[[Callable[[Options], Any]], Callable[P, Any]]:
    """Give a function of `Options` the signature of that class, and a line of docstring for each option."""
    types = get_type_hints(declared)
    parameters = [each.replace(annotation=types[name]) for name, each in inspect.signature(declared).parameters.items()]
    signature = inspect.Signature(parameters, return_annotation=Any)
    entries = "\n".join(f"{name}\n    {option.help}" for name, option in FLAGS.items())

    def decorate(function: Callable[[Options], Any]) -> Callable[P, Any]:
        @functools.wraps(function)
        def public(*arguments: P.args, **keywords: P.kwargs) -> Any:
            signature.bind(*arguments, **keywords)  # So that a TypeError does not name a private class.
            return function(declared(*arguments, **keywords))

        vars(public)["__signature__"] = signature
        public.__doc__ = inspect.cleandoc(function.__doc__ or "").replace("{options}", entries)
        return public

    return decorate


@_with_arguments_of(Options)
def score_files(options: Options) -> Any:
    """Count the predictions in files of any size. Needs the extra ``streamf1[files]``.

    The columns chosen, the rows skipped and any warnings go to the logger ``streamf1``.

    Parameters
    ----------
    paths
        Files or folders of shards; ``"-"`` is standard input.
    {options}
    progress
        Called after each block with the rows read and the share of the work done (None for a pipe).

    Returns
    -------
    Accumulator
        A `ConfusionAccumulator`, or the kind that the layout needs: multilabel, spans or, with `scale`, thresholds.
        It is clustered with `cluster_by`, and grouped with `group_by` or `time`. With `names`, its labels are the
        display names. It does not keep `labels` or `pos_label`: pass them to each score, or use `evaluate`.

    Raises
    ------
    ValueError
        For bad input, with its file, line, cause and fix.
    OSError
        If a file cannot be opened.
    """
    require("pyarrow", "files")
    from streamf1._files.pipeline import count_files

    return count_files(options, is_bare=True).counts
