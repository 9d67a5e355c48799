"""The way from files to accumulators: encode each chunk, count it, and finalize the counts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing

from streamf1._files import diagnostics
from streamf1._files.count import ByRow, Counts
from streamf1._files.display import names_in
from streamf1._files.encode import Encoder
from streamf1._files.finalize import finalize
from streamf1._files.model import Model
from streamf1._files.options import Options, PathLike
from streamf1._files.readers import Reading
from streamf1._files.roles import Role
from streamf1._files.sources import log, source_name
from streamf1._text import and_more
from streamf1._wording import flag


def count_files(options: Options, *, intervals: bool = False, by_row: bool = False, is_bare: bool = False) -> Model:
    """The counts of one model.

    With `intervals`, rows that are not plain labels are clustered by row, unless the options name clusters. With
    `by_row`, plain labels are too. `is_bare` says that no report follows, so the labels take their display names.
    """
    if len(options.models) > 1:
        raise ValueError(f"{flag('pred')} names {len(options.models)} models. Score one at a time, or compare them.")
    when = ByRow.WHERE_NEEDED if intervals else ByRow.NEVER
    return _run(options, (), [""], ByRow.ALWAYS if by_row else when, is_bare)[0]


def compare_files(options: Options, *, by_row: bool = False) -> list[Model]:
    """Each model's counts, in one pass. The models are the columns of `options.pred`, or else the files.

    With `by_row`, even plain labels are clustered, for scores that a `PairedAccumulator` cannot compare.
    """
    files = [] if len(options.models) > 1 else options.paths
    models = [source_name(name) for name in files or options.models]
    if len(models) < 2:
        raise ValueError(f"Give two models or more: {flag('pred')} for each one's column, or a file for each.")
    return _run(options, files, models, ByRow.ALWAYS if by_row else ByRow.WHERE_NEEDED)


def _run(
    options: Options, files: Sequence[PathLike], models: list[str], by_row: ByRow, is_bare: bool = False
) -> list[Model]:
    if options.count is not None and options.cluster_by is None:  # A counted row cannot be a cluster of its own.
        if by_row is ByRow.ALWAYS:
            raise ValueError(f"With {flag('count')}, models are compared only by accuracy, F1, precision or recall.")
        if options.scale and by_row is ByRow.WHERE_NEEDED:
            raise ValueError(f"With {flag('count')}, scores have intervals only by cluster. Give {flag('cluster_by')}.")
    encoder = Encoder(options, may_merge=by_row is not ByRow.ALWAYS)
    names = names_in(options.names) if is_bare else {}
    counts = Counts(options, Reading(options, files), by_row, names, diagnostics.is_no_class)
    stated, next_review = set[str](), diagnostics.FEW_LABELS
    with closing(counts.reading.map(encoder.encode)) as results:
        for source, (layout, rows) in results:
            is_new = source not in counts.starts and not options.is_aligned
            if is_new and (choice := _columns_in_words(rows.chunk.titles)) not in stated:
                log.info("%s%s.", choice, f" (from {source.name})" if stated else "")
                stated.add(choice)
            counts.add(source, layout, rows)
            if counts.totals.rows and len(counts.labels.texts) >= next_review:
                next_review = diagnostics.review_early(counts)
    accumulators = finalize(counts, is_bare)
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


def _columns_in_words(titles: Mapping[Role, str]) -> str:
    """Such as: Truth: column 'a', prediction: column 'b'."""
    by_word = defaultdict(list)
    for role, title in titles.items():
        word = {"true": "Truth", "pred": "prediction"}.get(role.option, role.option.removesuffix("_by"))
        by_word[word].append(title)
    shown = {word: " and ".join(own) if len(own) < 3 else and_more(own[:1], len(own)) for word, own in by_word.items()}
    return ", ".join(f"{word}: {columns}" for word, columns in shown.items())
