"""The way from files to accumulators: encode each chunk, count it, and finalize the counts."""

from collections.abc import Mapping, Sequence
from contextlib import closing

from streamf1._files import diagnostics
from streamf1._files.count import ByRow, Counts
from streamf1._files.encode import Encoder
from streamf1._files.finalize import finalize
from streamf1._files.model import Model
from streamf1._files.options import Options, PathLike
from streamf1._files.readers import Reading
from streamf1._files.sources import source_name
from streamf1._wording import flag


def count_files(
    options: Options, *, intervals: bool = False, by_row: bool = False, names: Mapping[str, str] | None = None
) -> Model:
    """The counts of one model.

    With `intervals`, rows that are not plain labels are clustered by row, unless the options name clusters. With
    `by_row`, plain labels are too. `names` gives new names to the labels with these spellings.
    """
    if len(options.models) > 1:
        raise ValueError(f"{flag('pred')} names {len(options.models)} models. Score one at a time, or compare them.")
    when = ByRow.WHERE_NEEDED if intervals else ByRow.NEVER
    return _run(options, (), [""], ByRow.ALWAYS if by_row else when, names or {})[0]


def compare_files(options: Options, *, by_row: bool = False) -> list[Model]:
    """Each model's counts, in one pass. The models are the columns of `options.pred`, or else the files.

    With `by_row`, even plain labels are clustered, for scores that a `PairedAccumulator` cannot compare.
    """
    files = [] if len(options.models) > 1 else options.files
    models = [source_name(name) for name in files or options.models]
    if len(models) < 2:
        raise ValueError(f"Give two models or more: {flag('pred')} for each one's column, or a file for each.")
    return _run(options, files, models, ByRow.ALWAYS if by_row else ByRow.WHERE_NEEDED, {})


def _run(
    options: Options, files: Sequence[PathLike], models: list[str], by_row: ByRow, names: Mapping[str, str]
) -> list[Model]:
    if options.count is not None and options.cluster_by is None:  # A counted row cannot be a cluster of its own.
        if by_row is ByRow.ALWAYS:
            raise ValueError(f"With {flag('count')}, models are compared only by accuracy, F1, precision or recall.")
        if options.scale and by_row is ByRow.WHERE_NEEDED:
            raise ValueError(f"With {flag('count')}, scores have intervals only by cluster. Give {flag('cluster_by')}.")
    encoder = Encoder(options, may_merge=by_row is not ByRow.ALWAYS)
    counts = Counts(options, Reading(options, files), by_row, names, diagnostics.is_no_class)
    monitor = diagnostics.Monitor(counts)
    with closing(counts.reading.map(encoder.encode)) as results:
        for source, (layout, rows) in results:
            monitor.state_columns(source, rows.chunk.titles)
            counts.add(source, layout, rows)
            monitor.refuse_early()
    accumulators = finalize(counts)
    pairs = dict(enumerate(accumulators[len(models) :], 1))
    classes = counts.layout.class_names if counts.layout and options.scale else ()
    return [
        Model(
            name,
            accumulators[at],
            pairs.get(at),
            names=dict(enumerate(classes)) or None,
            n_unmatched=None if options.extract is None else counts.totals.unmatched[at],
        )
        for at, name in enumerate(models)
    ]
