"""From a report's numbers to its sections of text. It arranges numbers, and computes none."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from streamf1._report.section import (
    MAX_ROWS,
    Section,
    amount_text,
    counted,
    interval_text,
    left_out,
    score_text,
    threshold_text,
)
from streamf1._report.segments import Segments
from streamf1._text import and_more, label_text

if TYPE_CHECKING:
    from streamf1._report.report import Report

SHOWN_CONFUSIONS = 5
MAX_TIMES = 100  # A series in time is read whole, so it may be longer than other tables.


def by_name(scores: Mapping[str, Any]) -> dict[str, float]:
    """A report's scores under their names: `["f1"]["macro"]` is `f1_macro`."""
    f1 = {f"f1_{average}": score for average, score in scores.get("f1", {}).items()}
    return {name: score for name, score in scores.items() if name != "f1"} | f1


def title_of(report: "Report", name: str) -> str:
    """What to call a score."""
    if name == "f1_binary":
        return f"F1 binary ({report._shown(report.pos_label)})"
    return (report.titles or {}).get(name, name)


def sections(report: "Report") -> list[Section]:
    if not report.n_samples:
        return [heading(report)]
    parts = class_table(report), score_table(report), *report.tables, confusion_table(report), group_table(report)
    return [heading(report), *filter(None, parts)]


def heading(report: "Report") -> Section:
    if not report.n_samples:
        return Section("No samples have been counted.", (), [], [])
    facts = [counted(report.n_samples, "sample", "samples")]
    facts += [counted(len(report.classes.label), *report.nouns)] if report.nouns else []
    facts += ["weighted"] if report.weighted else []
    return Section(", ".join(facts), (), [], [*report.warnings, *_warnings(report)])


def _warnings(report: "Report") -> Iterator[str]:
    if report.baseline and (ours := report.scores["accuracy"]) <= (theirs := report.baseline[1]["accuracy"]):
        yield (
            f"Accuracy {ours:.3f} is no better than the majority baseline: "
            f"always predicting {report._shown(report.baseline[0])} scores {theirs:.3f}."
        )
    if report.n_invalid:
        amount = f"{amount_text(report.n_invalid)}{' by weight' * report.weighted}"
        yield f"{report.invalid_share:.1%} of the predictions ({amount}) are missing or not among the labels chosen."
    classes = report.classes
    missed = np.flatnonzero((classes.recall == 0) & (classes.support > 0))
    missed = missed[np.argsort(-classes.support[missed], kind="stable")]
    names = and_more(map(report._shown, classes.label[missed[:3]].tolist()), len(missed))
    if len(missed) == 1:
        yield f"{names} is never found: 0 of {amount_text(classes.support[missed[0]].item())}."
    elif len(missed) and report.nouns:
        yield f"{len(missed):,} {report.nouns[1]} are never found: {names}."


def class_table(report: "Report", limit: int = MAX_ROWS) -> Section | None:
    """A few classes are in their own order, and many worst first. Those that are never true come last."""
    if report.class_table or not report.nouns:
        return report.class_table
    (singular, plural), classes = report.nouns, report.classes
    count, never_true = len(classes.label), classes.support == 0
    title, notes, shown = f"By {singular}", [], np.argsort(never_true, kind="stable")
    if count > MAX_ROWS:
        title, shown = f"{title}, worst F1 first", np.lexsort((-classes.support, classes.f1, never_true))[:limit]
    if count > limit:
        title = f"The {limit:,} {plural} with the worst F1"
        notes.append(left_out(count - limit))
    if report.unseen:
        notes.append(f"Declared but never seen, and so in no average: {counted(report.unseen, singular, plural)}.")
    if report.weighted:
        notes.append("Support and counts are sums of weights.")
    rows = [
        (report._shown(label), *map(score_text, scores), amount_text(support))
        for label, *scores, support in zip(*(column[shown].tolist() for column in classes), strict=True)
    ]
    return Section(title, (singular, "precision", "recall", "F1", "support"), rows, notes)


def score_table(report: "Report") -> Section:
    scores = by_name(report.scores)
    names = sorted(scores, key=lambda name: not name.startswith("f1_"))
    columns = [("score", [title_of(report, name) for name in names])]
    columns.append(("model", [score_text(scores[name]) for name in names]))
    if report.intervals is not None:
        columns.append((_interval_title(report), [interval_text(report.intervals.get(name)) for name in names]))
    if report.baseline:
        label, baseline = report.baseline[0], by_name(report.baseline[1])
        columns.append((f"always {report._shown(label)}", [score_text(baseline[name]) for name in names]))
    return _from_columns("Overall", columns, [])


def confusion_table(report: "Report") -> Section | None:
    rows: list[tuple[str, ...]] = [
        (report._shown(true), report._shown(pred), amount_text(count))
        for true, pred, count in report.confusions[:SHOWN_CONFUSIONS]
    ]
    return Section("Commonest confusions", ("true", "predicted", "count"), rows, [], 2) if rows else None


def group_table(report: "Report", limit: int = MAX_ROWS) -> Section | None:
    segments = report.segments
    if segments is None or report.groups is None or not len(segments.groups):
        return None
    main, count = segments.titles[segments.main], len(segments.groups)
    if segments.are_times:
        title, shown = "By time", segments.order[-max(limit, MAX_TIMES) :]
        title = title if len(shown) == count else f"The last {len(shown):,} times"
    else:
        title, shown = f"By group, worst {main} first", segments.order[:limit]
        title = title if len(shown) == count else f"The {limit:,} groups with the worst {main}"
    groups = segments.groups[shown].tolist()
    columns = [("group", list(map(label_text, groups)))]
    for name, values in segments.columns.items():
        columns.append((segments.titles[name], [_cell(name, value) for value in values[shown].tolist()]))
        if name == segments.main and report.level is not None:
            ends = [(report.groups[group].intervals or {}).get(report.headline) for group in groups]
            is_defined = ~np.isnan(values[shown])
            texts = [interval_text(own) if defined else "-" for own, defined in zip(ends, is_defined, strict=True)]
            columns.append((_interval_title(report), texts))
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


def _interval_title(report: "Report") -> str:
    return f"{100 * (report.level or 0):g}% interval"


def _from_columns(title: str, columns: list[tuple[str, list[str]]], notes: list[str]) -> Section:
    header, cells = zip(*columns, strict=True)
    return Section(title, header, list(zip(*cells, strict=True)), notes)
