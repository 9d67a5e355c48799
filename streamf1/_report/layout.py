"""From a report's numbers to its sections of text. It arranges numbers, and computes none."""

from collections.abc import Iterator

import numpy as np

from streamf1._inputs.settings import whole_number
from streamf1._report.contents import Contents, by_name, group_intervals, title_of
from streamf1._report.section import (
    Section,
    amount_text,
    counted,
    interval_text,
    left_out,
    score_text,
    threshold_text,
)
from streamf1._report.segments import Segments
from streamf1._scores.table import SHOWN_ROWS
from streamf1._text import and_more, label_text
from streamf1._types import INT64_MAX
from streamf1._wording import option_name

SHOWN_CONFUSIONS = 5
MAX_TIMES = 100  # A series in time is read whole, so it may be longer than other tables.


def rows_to_show(rows: int | None) -> int:
    """The argument `rows`, checked. None is no limit."""
    return INT64_MAX if rows is None else whole_number(option_name("rows"), rows, 1, INT64_MAX)


def sections(report: Contents) -> list[Section]:
    if not report.n_samples:
        return [heading(report)]
    rows, own = report.scope.rows, report.addition.tables
    parts = class_table(report, rows), score_table(report), *own, confusion_table(report), group_table(report, rows)
    return [heading(report), *filter(None, parts)]


def heading(report: Contents) -> Section:
    if not report.n_samples:
        return Section("No samples have been counted.", (), [], [])
    facts = [counted(report.n_samples, "sample", "samples")]
    facts += [counted(len(report.by_class.classes.label), *report.by_class.nouns)] if report.by_class.nouns else []
    facts += ["weighted"] if report.weighted else []
    return Section(", ".join(facts), (), [], [*report.warnings, *_warnings(report)])


def _warnings(report: Contents) -> Iterator[str]:
    own, show = report.by_class, report.scope.show
    if own.baseline and (ours := report.scores["accuracy"]) <= (theirs := own.baseline[1]["accuracy"]):
        yield (
            f"Accuracy {ours:.3f} is no better than the majority baseline: "
            f"always predicting {show(own.baseline[0])} scores {theirs:.3f}."
        )
    if own.n_unmatched:
        yield f"The pattern has no match in {counted(own.n_unmatched, 'answer', 'answers')}. Each counts as wrong."
    if own.n_invalid and own.n_invalid != own.n_unmatched:
        amount = f"{amount_text(own.n_invalid)}{' by weight' * report.weighted}"
        yield f"{own.invalid_share:.1%} of the predictions ({amount}) are missing or not among the labels chosen."
    classes = own.classes
    missed = np.flatnonzero((classes.recall == 0) & (classes.support > 0))
    missed = missed[np.argsort(-classes.support[missed], kind="stable")]
    names = and_more(map(show, classes.label[missed[:3]].tolist()), len(missed))
    if len(missed) == 1:
        yield f"{names} is never found: 0 of {amount_text(classes.support[missed[0]].item())}."
    elif len(missed) and own.nouns:
        yield f"{len(missed):,} {own.nouns[1]} are never found: {names}."


def class_table(report: Contents, limit: int) -> Section | None:
    """A few classes are in their own order, and many worst first. Those that are never true come last."""
    if report.addition.class_table or not report.by_class.nouns:
        return report.addition.class_table
    (singular, plural), classes = report.by_class.nouns, report.by_class.classes
    count, never_true = len(classes.label), classes.support == 0
    title, notes, shown = f"By {singular}", [], np.argsort(never_true, kind="stable")
    if count > min(limit, SHOWN_ROWS):
        title, shown = f"{title}, worst F1 first", np.lexsort((-classes.support, classes.f1, never_true))[:limit]
    if count > limit:
        title = f"The {counted(limit, singular, plural)} with the worst F1"
        notes.append(left_out(count - limit))
    if unseen := report.by_class.unseen:
        notes.append(f"Declared but never seen, and so in no average: {counted(unseen, singular, plural)}.")
    if report.weighted:
        notes.append("Support and counts are sums of weights.")
    rows = [
        (report.scope.show(label), *map(score_text, scores), amount_text(support))
        for label, *scores, support in zip(*(column[shown].tolist() for column in classes), strict=True)
    ]
    return Section(title, (singular, "precision", "recall", "F1", "support"), rows, notes)


def score_table(report: Contents) -> Section:
    scores = by_name(report.scores)
    names = sorted(scores, key=lambda name: not name.startswith("f1_"))
    columns = [("score", [title_of(report, name) for name in names])]
    columns.append(("model", [score_text(scores[name]) for name in names]))
    if report.intervals is not None:
        columns.append((_interval_title(report), [interval_text(report.intervals.get(name)) for name in names]))
    if majority := report.by_class.baseline:
        baseline = by_name(majority[1])
        columns.append((f"always {report.scope.show(majority[0])}", [score_text(baseline[name]) for name in names]))
    return _from_columns("Overall", columns, [])


def confusion_table(report: Contents) -> Section | None:
    rows: list[tuple[str, ...]] = [
        (report.scope.show(true), report.scope.show(pred), amount_text(count))
        for true, pred, count in report.by_class.confusions[:SHOWN_CONFUSIONS]
    ]
    return Section("Commonest confusions", ("true", "predicted", "count"), rows, [], 2) if rows else None


def group_table(report: Contents, limit: int) -> Section | None:
    segments = report.segments
    if segments is None or not len(segments.groups):
        return None
    main, count = segments.titles[segments.main], len(segments.groups)
    if segments.are_times:
        title, shown = "By time", segments.order[-max(limit, MAX_TIMES) :]
        title = title if len(shown) == count else f"The last {len(shown):,} times"
    else:
        title, shown = f"By group, worst {main} first", segments.order[:limit]
        title = title if len(shown) == count else f"The {counted(limit, 'group', 'groups')} with the worst {main}"
    columns = [("group", list(map(label_text, segments.groups[shown].tolist())))]
    for name, values in segments.columns.items():
        columns.append((segments.titles[name], [_cell(name, value) for value in values[shown].tolist()]))
        if name == segments.main and report.intervals is not None:
            ends = group_intervals(report, shown).T.tolist()
            columns.append((_interval_title(report), list(map(interval_text, ends))))
    return _from_columns(title, columns, list(_group_notes(segments, count - len(shown))))


def _cell(name: str, value: float) -> str:
    if name in ("rows", "positives"):
        return amount_text(value)
    return threshold_text(value) if name.endswith("threshold") else score_text(value)


def _group_notes(segments: Segments, hidden: int) -> Iterator[str]:
    if undefined := int(np.isnan(segments.columns[segments.main]).sum()):
        groups = counted(undefined, "group", "groups")
        yield f"In {groups}, {segments.titles[segments.main]} is undefined (-), and so not ranked."
    if hidden:
        yield left_out(hidden)


def _interval_title(report: Contents) -> str:
    return f"{100 * (report.scope.level or 0):g}% interval"


def _from_columns(title: str, columns: list[tuple[str, list[str]]], notes: list[str]) -> Section:
    header, cells = zip(*columns, strict=True)
    return Section(title, header, list(zip(*cells, strict=True)), notes)
