"""Every refusal and warning about what the files hold, as a named rule on the counts.

A rule's docstring states it. It yields a message for each finding, and the tables at the end say which layouts
it serves. No rule changes a count. Merged states use this module too, so it imports no pyarrow.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from streamf1._files import printed
from streamf1._files.columns import OTHER_NAMES, is_usual_name, listing, name_key
from streamf1._files.labels import BOOLEANS, NO_ANSWER, VERDICTS, as_float, as_integer, is_fraction, negative_label
from streamf1._files.options import split_names
from streamf1._files.roles import PRED, SCORE, TRUE
from streamf1._files.sources import FileError, Frame, log
from streamf1._files.unwrapping import innermost
from streamf1._text import quote
from streamf1._wording import flag
from streamf1._wrappers.grouped import GroupedAccumulator

if TYPE_CHECKING:
    from streamf1._files.count import Counts, LoneRow

FEW_LABELS = 50  # Fewer make a short report, which shows by itself what is wrong.
_MANY_LABELS = 10_000  # So many are judged without waiting for the end of the file.
_MOST_STRAYS = 3  # More labels that occur once are a long tail.
_SEPARATORS = (*"|,;+/&#^~\t", "::", " ")
_NESTED = re.compile(r"""[\[{]["'\[{\d]""")  # Not an answer such as [ERROR].
_TAG = re.compile(r"[BIESLU]-.+")
_SQL_COUNT = re.compile(r"count(star)?\(.*\)|countof.+")
_COUNT = re.compile(
    r"counts?|cnt|freq(uency)?|(n|num)(rows|samples|obs|cases|examples|records)?|(row|sample)count|occurrences"
    r"|number|size|len|rows|samples|support|total|0"
)
_RULE = re.compile(r"[-=_:|+*~ ]{3,}")
_NO_CLASS = re.compile(
    rf"{_RULE.pattern}|:?-+:?|(grand |sub)?totals?:?|sum|all|overall|mean|average|\(?\d+ rows?\)?"
    r"|<?(str|string|text|varchar|bigint|chr|fct|object|category|int|integer|int64|i64)>?",
    re.IGNORECASE,
)

Messages: TypeAlias = Iterator[str]
Rule: TypeAlias = Callable[["Summary"], Messages]


class Labels(NamedTuple):
    """The labels of the truth, or of one model."""

    title: str
    rows: dict[str, int]  # By spelling.


class Summary:
    """What the rules look at: the counts so far, with each label under its spelling."""

    def __init__(self, counts: "Counts") -> None:
        self.counts, self.options, self.rows = counts, counts.options, counts.totals.rows
        self.layout: Any = counts.layout
        texts, no_labels = counts.labels.texts, {*VERDICTS, counts.labels.ignored}
        self.true, *self.models = (
            Labels(title, {texts[number]: rows for number, rows in seen.items() if number not in no_labels})
            for title, seen in zip(counts.titles, counts.totals.labels, strict=True)
        )

    @cached_property
    def predicted(self) -> set[str]:
        return set().union(*(model.rows for model in self.models))

    @cached_property
    def classes(self) -> set[str]:
        """The labels that are scored. If the classes are given, any other answer is simply a miss."""
        return set(self.true.rows) if self.options.has_closed_labels else self.true.rows.keys() | self.predicted

    @cached_property
    def unread(self) -> list[str]:
        """The columns that were passed over, unless tables are read side by side."""
        sources = () if self.counts.reading.parts else self.counts.starts
        return list(dict.fromkeys(name.strip() for source in sources for name in source.unread))

    def check(self, refusals: Iterable[Rule] = (), warnings: Iterable[Rule] = ()) -> None:
        for rule in refusals:
            for cause in rule(self):
                raise FileError(f"{self.counts.reading.name}: {cause}")
        for rule in warnings:
            for message in rule(self):
                log.warning("%s", message)


def review(counts: "Counts") -> None:
    """At the end, refuse what cannot have been meant, and warn of what may not have been."""
    seen = Summary(counts)
    seen.check(REFUSALS.get(seen.layout.name, ()), (*WARNINGS.get(seen.layout.name, ()), *_ON_COLUMNS))


def review_scores(counts: "Counts", is_bare: bool) -> None:
    """Apply the rules that need the finished accumulators. With `is_bare`, no report will be made of them."""
    warnings = (named_like_the_truth, options_of_the_report) if is_bare else (named_like_the_truth,)
    Summary(counts).check([copy_of_the_truth], warnings)


def review_early(counts: "Counts") -> int:
    """Refuse a wrong column without reading the rest of the file. Returns the number of labels to look again at."""
    seen, labels = Summary(counts), len(counts.labels.texts)
    early = [more_than_two_labels, scores_as_labels, *([ids_as_labels] if labels >= _MANY_LABELS else [])]
    seen.check(rule for rule in REFUSALS.get(seen.layout.name, ()) if rule in early)
    return labels * (2 if labels < _MANY_LABELS else 10)


def review_merged(labels: set[str]) -> None:
    """Warn of what no shard could see alone: that its NA or its Spam is out of place among the others' labels."""
    for message in (*_lookalikes(labels, False, (), labels), *_words(labels, labels, ())):
        log.warning("%s", message)


# Is it the right column?


def copy_of_the_truth(seen: Summary) -> Messages:
    """Refuse a column that was taken only for being named like the truth, if it is right in every row."""
    for counts, table, name, option in _named_like_the_truth(seen):
        if innermost(counts).score("roc_auc" if seen.options.scale else "f1_micro") == 1:
            cause = f"column {quote(name)} of {table.name} is named like the truth, and agrees with it in every row"
            others = listing(table.sources[0].unread)
            yield f"{cause}, so it seems to be a copy. Name the predictions with {flag(option)}, such as {others}."


def named_like_the_truth(seen: Summary) -> Messages:
    """Warn of such a column if it is not always right."""
    for _, table, name, option in _named_like_the_truth(seen):
        cause = f"column {quote(name)} is taken as the prediction, though it is named like the truth"
        yield f"{table.name}: {cause}. Confirm with {flag(option, name)}."


def _named_like_the_truth(seen: Summary) -> Iterator[tuple[Any, Any, str, str]]:
    """The counts, table, column and option of each joined table or frame that has other columns to choose from."""
    options, parts = seen.options, seen.counts.reading.parts
    if options.true_file is not None and options.pred is None and options.score is None:
        for counts, table in zip(seen.counts.totals.accumulators, parts[1:], strict=False):
            if options.id is not None or isinstance(table.sources[0], Frame):  # CoNLL's columns have no names.
                name, true = table.chosen.get(PRED) or table.chosen[SCORE], parts[0].chosen.get(TRUE)
                if true and name_key(name) == name_key(true) and any(map(str.strip, table.sources[0].unread)):
                    yield counts, table, name, "score" if options.wants_scores else "pred"


def another_column(seen: Summary) -> Messages:
    """Warn if a column was found by a name less plain than y_true or y_pred, and an unread one fits its role too."""
    options = seen.options
    sides = (
        (TRUE, seen.true, "truth", options.true),
        (PRED, seen.models[0], "prediction", options.pred or options.score),
    )
    for role, side, word, given in sides:
        others = [name for name in seen.unread if name_key(name) in map(name_key, OTHER_NAMES[role])]
        if others and given is None and f"'y{role.option}'" not in name_key(side.title):
            cause = f"{side.title} is taken as the {word}, but it could be column {quote(others[0])}"
            yield f"{cause}. Choose with {flag(role.option)}."


def unread_counts(seen: Summary) -> Messages:
    """Warn of a column named like a count, if the rows have no id and no pair of labels repeats, as after GROUP BY."""
    unread = seen.unread if seen.options.weight is None and seen.options.count is None else []
    names = [name for name in unread if _SQL_COUNT.fullmatch(name_key(name))]  # No feature has such a name.
    likely = [name for name in unread if _COUNT.fullmatch(name_key(name))]
    if likely and not any(re.search(r"(^|[ _.])id$", name, re.IGNORECASE) for name in unread):
        first = seen.counts.totals.accumulators[0]
        groups = first.values() if isinstance(first, GroupedAccumulator) else [first]
        if seen.rows == sum(len(innermost(group).confusion_pairs()[0]) for group in groups):
            names += likely
    if names:
        fix = f"If it says how many samples a row stands for, give {flag('count', names[0])}."
        yield f"Column {quote(names[0])} is not read, so each row is one sample. {fix}"


def count_in_thousands(seen: Summary) -> Messages:
    """Warn of a count such as 1.000, whose point may mark thousands."""
    if seen.counts.thousand:
        yield f"{seen.counts.thousand}, which is read with a decimal point. If the point marks a thousand, remove it."


def scores_as_labels(seen: Summary) -> Messages:
    """Refuse what `fractions_as_labels` finds, unless a named column may hold ratings or codes, as the truth does."""
    are_numbers = None not in (values := set(map(as_float, seen.true.rows))) and not values <= {-1, 0, 1}
    return iter(()) if seen.options.pred is not None and are_numbers else fractions_as_labels(seen)


def fractions_as_labels(seen: Summary) -> Messages:
    """Warn of predicted labels that are mostly fractions, if no true label is one.

    A named column must have fractions in most rows, more of them than there are true labels, and not only halves.
    """
    options, true = seen.options, seen.true.rows
    for pred in () if any(map(is_fraction, true)) else seen.models:
        strangers = pred.rows.keys() - true.keys()
        fractions = list(filter(is_fraction, strangers))
        are_most = 2 * len(fractions) >= len(strangers) > 0
        if options.pred is not None:
            are_most = len(fractions) > len(true) and 2 * sum(pred.rows[text] for text in fractions) > seen.rows
            are_most &= not all(text[-2:] in (".5", ",5") for text in fractions)
        if are_most and not (options.has_closed_labels and len(strangers) < len(pred.rows)):
            fix = f"{flag('score')} and {flag('threshold', 0.5)}, or name the labels with {flag('pred')}"
            fix = flag("threshold", 0.5) if options.is_aligned else fix
            fix = f"{flag('multi_hot', True)} and {fix}" if seen.layout.name == "sets" else fix
            yield f"{pred.title} holds scores, such as {quote(min(fractions))}, not labels. Give them with {fix}."


def ids_as_labels(seen: Summary) -> Messages:
    """Refuse a column that the caller did not name, if it has many values and the other side few or none of them."""
    return (message for _, is_named, message in _like_ids(seen) if not is_named)


def named_ids_as_labels(seen: Summary) -> Messages:
    """Warn of such a column that the caller named. True classes may have one row each, up to 10,000 of them."""
    has_many = len(seen.true.rows) >= _MANY_LABELS
    return (message for option, _, message in _like_ids(seen) if option == "pred" or has_many)


def _like_ids(seen: Summary) -> Iterator[tuple[str, bool, str]]:
    """For each column that looks like ids: its option, whether the caller named it, and the message."""
    options, true = seen.options, seen.true
    for pred in seen.models:
        shared = true.rows.keys() & pred.rows.keys()
        for side, other, option in ((true, pred, "true"), (pred, true, "pred")):
            count = len(side.rows)
            if count < FEW_LABELS or not 0 < len(other.rows) <= count:
                continue
            is_unique = seen.layout.name != "sets" and count >= max(0.9 * seen.rows, 10 * len(other.rows))
            is_numbered = all(map(str.isdecimal, side.rows))  # Row numbers overlap with small labels by chance.
            is_serial = is_numbered and count >= max(_MANY_LABELS, 1000 * len(other.rows))
            # A bad model gives one answer to classes that recur, or only a few of the classes' names.
            is_bad_model = (len(pred.rows) == 1 and not is_unique) or (shared == pred.rows.keys() and not is_numbered)
            is_excused = is_bad_model if side is true else options.has_closed_labels or options.score is not None
            if (is_unique or is_serial or not shared) and not is_excused:
                advice = _advice_on_cells(side.rows.keys())
                if option == "pred" and not advice:
                    advice = f"To count answers that are no label as misses, give {flag('labels_from_truth', True)}."
                message = (
                    f"{side.title} looks like IDs, scores or free text, not labels. It has {count:,} values, such as "
                    f"{quote(min(side.rows))}, and {len(shared):,} of them occur on the other side. Name the labels "
                    f"with {flag(f'{option}_file' if options.is_aligned else option)}. {advice}"
                )
                is_named = bool(shared) if options.is_aligned else getattr(options, option) is not None
                yield option, is_named, message.strip()


def lists_as_answers(seen: Summary) -> Messages:
    """Refuse answers that are all lists or objects, beside true labels that are not."""
    if seen.options.has_closed_labels and not any(text[0] in "[{" for text in seen.true.rows):
        for pred in seen.models:
            answers = pred.rows.keys() - {NO_ANSWER}
            if answers and all(map(_NESTED.match, answers)):
                fix = f"Give {flag('pred')} a path to a value inside it, as in answer.label or answer.0."
                yield f"{pred.title} holds only lists or objects, such as {quote(min(answers))}. {fix}"


def no_shared_label(seen: Summary) -> Messages:
    """Warn if no prediction is a true label of any row."""
    for pred in seen.models:
        if seen.options.extract and pred.rows.keys() == {NO_ANSWER}:
            advice = "" if seen.options.ignore_case else f" If only the case differs, add {flag('ignore_case', True)}."
            yield f"{flag('extract', seen.options.extract)} matches nothing in {pred.title}.{advice}"
        elif pred.rows and seen.true.rows.keys().isdisjoint(pred.rows):
            sides = (f"{side.title} has {listing(sorted(side.rows), 3)}" for side in (seen.true, pred))
            yield f"No prediction is ever a true label: {', and '.join(sides)}."


def scores_as_truth(seen: Summary) -> Messages:
    """Warn of true fractions below 1, beside predictions that are all 0 or 1."""
    truth = seen.true.rows if seen.predicted <= {"0", "1"} and seen.predicted & seen.true.rows.keys() else ()
    if fractions := [text for text in truth if is_fraction(text) and (as_float(text) or 0) < 1]:
        yield f"{seen.true.title} holds fractions, such as {quote(min(fractions))}, and each is counted as a class."


def missing_word_as_class(seen: Summary) -> Messages:
    """Warn of a true word such as NA among text, if each class but that has a score."""
    for text in sorted(seen.layout.unscored & seen.true.rows.keys()):
        fix = f"If it means a missing value, give {flag('ignore_label', text)}."
        yield f"The true label {quote(text)} has no score, so it is never predicted. {fix}"


# Is it the right layout?


def vectors_as_sets(seen: Summary) -> Messages:
    """Refuse lists of one length that hold 0 and 1, and lists that repeat labels and are as long on both sides."""
    layout = seen.layout
    narrowest = 2 if layout.has_equal_lengths else 3  # A model may always predict both of the labels 0 and 1.
    has_vectors = any(
        len(widths) == 1 and min(widths) >= narrowest and set(map(as_integer, labels)) == {0, 1}
        for widths, labels in zip(layout.widths, (seen.true.rows, seen.predicted), strict=True)
    )
    if has_vectors or (layout.has_equal_lengths and layout.has_repeats):
        yield (
            "the lists look like 0/1 vectors or tag sequences, not sets, so their order would be lost. Give "
            f"{flag('multi_hot', True)} for vectors or {flag('spans', True)} for entity tags, or list each label that "
            "applies once."
        )


def sequences_as_sets(seen: Summary) -> Messages:
    """Warn of lists of entity tags, of lists that repeat a label, and of one pair of lists as the whole file."""
    layout = seen.layout
    if layout.has_equal_lengths and _are_entity_tags(seen.true.rows.keys()):
        yield f"Each list of tags is counted as a set. For entity F1, give {flag('spans', True)}."
    elif seen.options.split is None and (layout.has_repeats or (seen.rows == 1 and layout.has_equal_lengths)):
        yield "Each list is counted as the set of labels of one sample, without its order or repeats."


def several_labels_as_one(seen: Summary) -> Messages:
    """Warn if whole cells are counted as labels, but are printed lists, other labels joined, or entity tags."""
    if seen.layout.name == "sets" and (seen.options.split is None or max(map(max, seen.layout.widths)) > 1):
        return
    if advice := _advice_on_cells(seen.classes):
        yield advice
    elif _are_entity_tags(seen.classes):
        fix = f"For entity F1, give {flag('spans', True)}, with CoNLL text or a list of tags a row."
        yield f"The labels are entity tags, but each is scored as one token. {fix}"


def tokens_as_sentences(seen: Summary) -> Messages:
    """Warn if every sentence has one tag."""
    if seen.layout.most_tags == 1 and seen.rows > 1:
        fix = f"Give a list of tags a row or, for a token a line, {flag('format', 'conll')}."
        yield f"Every row has one tag, and is counted as a sentence, so no entity spans two tokens. {fix}"


def _advice_on_cells(labels: Collection[str]) -> str:
    """What to say if the labels seem to be vectors, sentences of tags or of spans, or several labels each."""
    lists = [text for text in labels if text[0] + text[-1] in ("[]", "{}", "()") or text == "set()"]
    if 2 * len(lists) >= len(labels) and not any(text[0] + text[-1] in ("(]", "[)") for text in labels):
        cells = [text for text in lists if "," in text or " " in text]  # Intervals such as (0, 5] are labels.
        separator = "," if any("," in text for text in cells) else " "
    else:
        separator = next((mark for mark in _SEPARATORS if _joins_labels(mark, labels)), "")
        cells = [text for text in labels if (separator or " ") in text and len(labels) > 1]
    rows = [re.findall(r"[^\s,;|'\"\[\]{}()]+", text) for text in cells[:_MANY_LABELS]]
    items = {item for row in rows for item in row}
    if len(cells) == len(labels) and len(set(map(len, rows))) == 1 and set(map(as_float, items)) == {0, 1}:
        fix = f"If it is a 0/1 vector, give {flag('multi_hot', True)}."
    elif _are_entity_tags(items):
        fix = f"If it is a sentence's tags, give {flag('spans', True)}."
    elif not (cells and separator):
        return ""
    elif any(printed.labels_in(text, separator) is None for text in cells[:FEW_LABELS]):
        fix = f"If it is a list of spans, give {flag('spans', True)}."
    else:
        fix = f"If cells hold several labels, give {flag('split', separator)}."
    return f"{quote(min(cells))} is counted as one label. {fix}"


def _joins_labels(mark: str, labels: Collection[str]) -> bool:
    """Whether most of the labels that have this mark are other labels, joined by it."""
    joined = [[part.strip() for part in text.split(mark)] for text in labels if mark in text]
    joined = [parts for parts in joined if all(parts)]
    if all(mark == "," and parts[0].isdecimal() and parts[1:] == ["5"] for parts in joined):
        return False  # There are none, or they are halves with a decimal comma.
    uses = Counter(part for parts in joined for part in set(parts))
    orders = Counter(map(frozenset, joined))
    # Names such as "very good" and "very bad" share parts too, so those count only where the mark is no prose.
    may_share = mark in "|;," and (len(joined) < len(labels) or len(set(map(len, joined))) > 1)

    def is_joined(parts: list[str]) -> bool:
        if may_share and any(part in labels or uses[part] > 1 for part in parts[1:]):
            return parts[0] in labels or uses[parts[0]] > 1
        return all(part in labels for part in parts) or (mark in "|;," and orders[frozenset(parts)] > 1)

    return 2 * sum(map(is_joined, joined)) >= len(joined)


def _are_entity_tags(labels: Collection[str]) -> bool:
    return "O" in labels and len(labels) > 1 and all(_TAG.fullmatch(text) for text in labels if text != "O")


# Is each row a sample?


def stray_rows(seen: Summary) -> Messages:
    """Warn of a row that may be a header, a rule or a total.

    Its true label occurs nowhere else while the others recur, and it stands first or last, or reads like no sample.
    """
    for label, row in _strays(seen).items():
        fix = "If this row is a header, a rule or a total, remove it."
        if seen.options.is_aligned and row.start == 0:
            fix = f"If it is a header, give {flag('header', True)}, or else {flag('header', False)}."
        cause = f"{quote(label)} occurs only here, while the other true labels recur. It is counted as a class."
        yield f"{row.place()}: {cause} {fix}"


def is_no_class(text: str) -> bool:
    """Whether a label looks like the cell of a rule, a total, a header or a row of types."""
    return len(text) < 30 and (_NO_CLASS.fullmatch(text) is not None or is_usual_name(text, TRUE))


def _strays(seen: Summary) -> dict[str, "LoneRow"]:
    counts, options, true, pred = seen.counts, seen.options, seen.true.rows, seen.models[0].rows
    once = {text for text, rows in true.items() if rows == 1 or (rows <= len(counts.starts) and is_no_class(text))}
    others = {text: rows for text, rows in true.items() if text not in once}
    if len(once) > _MOST_STRAYS or not others or options.labels is not None:
        return {}
    edges = {*counts.starts.values(), counts.rows_read} if options.id is None else set()  # Joined rows have no order.
    are_common = min(others.values()) >= min(30, max(5, max(others.values()) / 10))
    are_integers = None not in map(as_integer, others)

    def is_stray(label: str, row: "LoneRow") -> bool:
        answer = counts.labels.texts[row.pred] if row.pred >= 0 else label
        is_at_edge, is_word = not edges.isdisjoint((row.start, row.stop)), as_float(label) is None
        if label not in once or pred.get(label, 0) > true[label] * (answer == label):
            return False  # A label that is predicted elsewhere is a class.
        if options.is_aligned and row.start == 0:  # Where no column has a name, any line may be a header.
            is_rare = 100 * (len(once) - 1) <= seen.rows or answer not in true
            return options.header is None and row.pred >= 0 and answer not in others and is_rare
        if is_no_class(label) and answer not in others:
            return is_at_edge or answer != label or _RULE.fullmatch(label) is not None
        if not is_at_edge or len(others) < 2 or seen.layout.name == "sets":
            return False
        is_odd_pair = answer not in true and pred.get(answer) == 1
        return is_odd_pair or (is_word and (are_integers or (are_common and answer == label)))

    rows = {counts.labels.texts[number]: row for number, row in counts.lone_rows.items()}
    return {label: row for label, row in rows.items() if is_stray(label, row)}


# Is each label spelled in one way?


def differing_case(seen: Summary) -> Messages:
    """Refuse labels that differ only by case, unless each occurs on both sides."""
    are_tags = seen.layout.name == "entities" and not seen.layout.has_spans  # The case of a tag is never ignored.
    for twins in _alike(seen.classes, str.casefold) if seen.options.ignore_case is None and not are_tags else ():
        if not all(text in seen.true.rows and text in seen.predicted for text in twins):
            fix = f"Give {flag('ignore_case', True)} if they are one label, or {flag('ignore_case', False)} if they are"
            yield f"the labels {listing(twins)} differ only by case. {fix} not."


def lookalikes(seen: Summary) -> Messages:
    """Warn of labels that a reader would take for one, unless they are numbers that one file has as true labels."""
    codes = seen.true.rows.keys() if len(seen.counts.starts) == 1 else ()
    return _lookalikes(seen.true.rows.keys() | seen.predicted, seen.options.ignore_case is False, codes, seen.classes)


def words_among_integers(seen: Summary) -> Messages:
    """Warn of a few words among integers, unless they are true in several rows, and predicted or like 5+ or 2a."""
    if not seen.options.has_closed_labels:
        recurring = [text for text, rows in seen.true.rows.items() if rows > 1 and text[0] != "#"]  # Not #DIV/0!
        known = {text for text in recurring if text in seen.predicted or any(map(str.isdecimal, text))}
        for label, row in _strays(seen).items():  # These have their own warning.
            known |= {label, seen.counts.labels.texts[row.pred] if row.pred >= 0 else label}
        yield from _words(seen.classes, seen.true.rows, known)


def _words(labels: set[str], true: Iterable[str], known: Collection[str]) -> Messages:
    def is_number(text: str) -> bool:
        return is_fraction(text) or text.isdecimal()

    others = {text for text in labels if as_integer(text) is None}
    has_numbers = any(is_number(text) for text in true if text in others)  # Such as 1.5 and 02139.
    words = sorted(text for text in others if text not in known and not (has_numbers and is_number(text)))
    if words and 2 * len(others) < len(labels) and NO_ANSWER not in others:
        yield f"Most labels are integers, but not {listing(words)}, so all are taken as text."


def _lookalikes(labels: set[str], keep_case: bool, codes: Collection[str], classes: set[str]) -> Messages:
    for twins in _alike(labels, lambda text: _looks(text, keep_case)):
        values = set(map(as_float, twins))
        are_codes = len(values) == 1 and None not in values and all(text in codes for text in twins)
        if not are_codes and not classes.isdisjoint(twins):
            fix = "Write them in one way if they are one label."
            if len({text.casefold() for text in twins}) == 1:
                fix = f"Score with {flag('ignore_case', True)} to join them."
            yield f"The labels {listing(twins)} look alike, but are counted apart. {fix}"
            return


def _looks(text: str, keep_case: bool) -> Hashable:
    """What is left of a label without the differences that a reader would overlook."""
    if text.isdecimal() and text.isascii():
        return text.lstrip("0") or "0"
    if is_fraction(text) and (value := as_float(text)) is not None:
        with np.errstate(over="ignore"):
            return float(np.float32(value))  # A float32 0.1 is written as 0.10000000149011612.
    plain = BOOLEANS.get(text) or " ".join(unicodedata.normalize("NFKC", text).split()).rstrip(".")
    return plain if keep_case else plain.casefold()


def _alike(labels: Iterable[str], key: Callable[[str], Hashable]) -> list[list[str]]:
    by_key = defaultdict(list)
    for label in labels:
        by_key[key(label)].append(label)
    return sorted(sorted(twins) for twins in by_key.values() if len(twins) > 1)


# What does one score a row predict?


def more_than_two_labels(seen: Summary) -> Messages:
    """Refuse a threshold between more than two true labels."""
    if len(seen.true.rows) > 2:
        yield (
            f"a threshold chooses between two labels, but {seen.true.title} has {listing(sorted(seen.true.rows))}. "
            f"Give {flag('pred')} a column of predicted labels, or {flag('score')} a column for each class. If these "
            f"differ only by case, give {flag('ignore_case', True)}."
        )


def no_positive_label(seen: Summary) -> Messages:
    """Refuse unless the positive label is 1, beside 0 or -1, or the caller has named one that the truth has."""
    true, labels, positive = seen.true, seen.counts.labels, seen.layout.positive
    shown, integers = listing(sorted(true.rows)), set(map(as_integer, true.rows))
    if seen.options.pos_label is None and not (integers <= {0, 1} or integers <= {-1, 1}):
        yield f"which of {shown} does a high score mean? Name it with {flag('pos_label')}."
    elif positive < 0 or positive == labels.ignored:
        yield f"the positive label is empty or ignored. Name another with {flag('pos_label')}."
    elif positive not in seen.counts.totals.labels[0] and len(true.rows) > 1:
        cause = f"{flag('pos_label')} is {quote(labels.texts[positive])}, but {true.title} has {shown}"
        yield f"{cause}. Name one of those."


def no_single_negative_label(seen: Summary) -> Messages:
    """Warn if the truth has only one label, or several beside the positive one."""
    texts, number, shown = seen.counts.labels.texts, seen.layout.positive, listing(list(seen.true.rows))
    positive, others = texts[number], sorted(texts[each] for each in seen.counts.totals.labels[0] if each != number)
    if len(others) > 1:
        yield f"{quote(positive)} is the positive label, and all of {listing(others)} are counted as negative."
    elif seen.options.scale and len(seen.true.rows) == 1:
        yield f"Every true label is {shown}, so the scores cannot be ranked."
    elif not others:
        negative = quote(negative_label((), positive))
        yield f"Every true label is {shown}, so a score below the threshold is counted as {negative}."


# Will a bare accumulator give the scores that were asked for?


def options_of_the_report(seen: Summary) -> Messages:
    """Warn if the options would change a score that is read from the accumulator, which does not keep them."""
    options, number, lost = seen.options, seen.counts.labels.number, []
    labels = set(map(number, (*seen.true.rows, *seen.predicted, *seen.layout.class_names)))
    if options.labels is not None and set(map(number, split_names(options.labels))) != labels:
        lost.append(flag("labels"))
    if options.labels_from_truth and seen.predicted - seen.classes:
        lost.append(flag("labels_from_truth", True) if options.extract is None else "the true labels as its classes")
    is_only_for_reading = options.scale or (options.threshold is not None and number(1) not in labels)
    if options.pos_label is not None and number(options.pos_label) != number(1) and not is_only_for_reading:
        lost.append(flag("pos_label"))
    if lost:
        yield (
            f"The accumulator does not keep {' or '.join(lost)}, so its scores may differ from the command's. Call "
            "streamf1.evaluate with the same arguments, or pass labels= or pos_label= to each score."
        )


# The rules of each layout, in order.

_ON_COLUMNS = (another_column, count_in_thousands, missing_word_as_class)  # In every layout.
_ON_LABELS = (lookalikes, no_shared_label, scores_as_truth, several_labels_as_one, stray_rows, words_among_integers)
REFUSALS: dict[str, tuple[Rule, ...]] = {
    "labels": (scores_as_labels, lists_as_answers, ids_as_labels, differing_case),
    "sets": (vectors_as_sets, scores_as_labels, ids_as_labels, differing_case),
    "thresholded": (more_than_two_labels, no_positive_label),
    "binary scores": (no_positive_label, differing_case),
    "entities": (differing_case,),
}
WARNINGS: dict[str, tuple[Rule, ...]] = {
    "labels": (*_ON_LABELS, fractions_as_labels, named_ids_as_labels, unread_counts),
    "sets": (sequences_as_sets, *_ON_LABELS, fractions_as_labels),
    "thresholded": (no_single_negative_label, stray_rows, unread_counts),
    "binary scores": (no_single_negative_label,),
    "entities": (tokens_as_sentences,),
}
