"""Every refusal and warning about what the files hold, as a named rule on the counts.

A rule's docstring states it. It yields a message for each finding, and the tables at the end say whether that
refuses the files or warns. No rule changes a count. Merged states use this module too, so it imports no pyarrow.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from streamf1._files import printed
from streamf1._files.columns import OTHER_NAMES, is_usual_name, listing, name_key
from streamf1._files.labels import BOOLEANS, NO_ANSWER, VERDICTS, as_float, as_integer, is_fraction, negative_label
from streamf1._files.roles import PRED, SCORE, TRUE, Role
from streamf1._files.sources import FileError, Source, log
from streamf1._files.unwrapping import innermost
from streamf1._text import and_more, quote
from streamf1._wording import flag
from streamf1._wrappers.grouped import GroupedAccumulator

if TYPE_CHECKING:
    from streamf1._files.count import Counts, LoneRow

_FEW_LABELS = 50  # Fewer make a short report, which shows by itself what is wrong.
_MANY_LABELS = 10_000  # So many are judged without waiting for the end of the file.
_MOST_STRAYS = 3  # More labels that occur once are a long tail.
_SEPARATORS = (*"|,;+/&#^~\t", "::", " ")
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


class Labels(NamedTuple):
    """The labels of the truth, or of one model."""

    title: str
    rows: dict[str, int]  # By spelling.


Rule: TypeAlias = Callable[["Counts", Labels, list[Labels]], Iterator[str]]  # From the counts, truth and models.


class Monitor:
    """What is said while the files are still being read."""

    def __init__(self, counts: "Counts") -> None:
        self._counts = counts
        self._stated: set[str] = set()
        self._next_check = _FEW_LABELS

    def state_columns(self, source: Source, titles: Mapping[Role, str]) -> None:
        """Say which columns are read, and again for each file that has others."""
        if source in self._counts.starts or self._counts.options.is_aligned:
            return
        by_word = defaultdict(list)
        for role, title in titles.items():
            by_word[{"true": "Truth", "pred": "prediction"}.get(role.option, role.option.removesuffix("_by"))].append(
                title
            )
        shown = {
            word: " and ".join(own) if len(own) < 3 else and_more(own[:1], len(own)) for word, own in by_word.items()
        }
        if (choice := ", ".join(f"{word}: {columns}" for word, columns in shown.items())) not in self._stated:
            log.info("%s%s.", choice, f" (from {source.name})" if self._stated else "")
            self._stated.add(choice)

    def refuse_early(self) -> None:
        """Refuse a wrong column without reading the rest of the file."""
        counts, labels = self._counts, len(self._counts.labels.texts)
        if labels >= self._next_check and counts.layout and counts.totals.rows:
            self._next_check = labels * (2 if labels < _MANY_LABELS else 10)
            early = (more_than_two_labels, scores_as_labels, *([ids_as_labels] if labels >= _MANY_LABELS else []))
            _apply(counts, [rule for rule in REFUSALS[counts.layout.name] if rule in early], ())


def review(counts: "Counts") -> None:
    """At the end, refuse what cannot have been meant, and warn of what may not have been."""
    name = _layout(counts).name
    _apply(counts, (copy_of_the_truth, *REFUSALS[name]), (*WARNINGS[name], *ALWAYS))


def _apply(counts: "Counts", refusals: Iterable[Rule], warnings: Iterable[Rule]) -> None:
    texts, no_labels = counts.labels.texts, {*VERDICTS, counts.labels.ignored}
    true, *models = (
        Labels(title, {texts[number]: rows for number, rows in seen.items() if number not in no_labels})
        for title, seen in zip(counts.titles, counts.totals.labels, strict=True)
    )
    for rule in refusals:
        for cause in rule(counts, true, models):
            raise FileError(f"{counts.reading.name}: {cause}")
    for rule in warnings:
        for message in rule(counts, true, models):
            log.warning("%s", message)


def _layout(counts: "Counts") -> Any:
    return counts.layout


def _predicted(models: list[Labels]) -> set[str]:
    return set().union(*(model.rows for model in models))


def _classes(counts: "Counts", true: Labels, models: list[Labels]) -> set[str]:
    """The labels that are scored. If the classes are given, any other answer is simply a miss."""
    return set(true.rows) if counts.options.has_closed_labels else true.rows.keys() | _predicted(models)


# Is it the right column?


def copy_of_the_truth(counts: "Counts", true: Labels, models: list[Labels]) -> Iterator[str]:
    """Refuse a column that was taken only for being named like the truth, if it is right in every row."""
    for model, table, name in _named_like_the_truth(counts):
        if innermost(counts.totals.accumulators[model]).score("roc_auc" if counts.options.scale else "f1_micro") == 1:
            option = "score" if counts.options.wants_scores else "pred"
            cause = f"column {quote(name)} of {table.name} is named like the truth, and agrees with it in every row"
            others = listing(table.sources[0].unread)
            yield f"{cause}, so it seems to be a copy. Name the predictions with {flag(option)}, such as {others}."


def named_like_the_truth(counts: "Counts", true: Labels, models: list[Labels]) -> Iterator[str]:
    """Warn of such a column if it is not always right."""
    for _, table, name in _named_like_the_truth(counts):
        fix = f"Confirm with {flag('score' if counts.options.wants_scores else 'pred', name)}."
        yield f"{table.name}: column {quote(name)} is taken as the prediction, though it is named like the truth. {fix}"


def _named_like_the_truth(counts: "Counts") -> Iterator[tuple[int, Any, str]]:
    """Each joined table whose predictions were chosen by the name of the truth, from among several columns."""
    options = counts.options
    if options.id is not None and options.true_file is not None and options.pred is None and options.score is None:
        first, *tables = counts.reading.parts
        for model, table in enumerate(tables):
            name = table.chosen.get(PRED) or table.chosen[SCORE]
            if name_key(name) == name_key(first.chosen.get(TRUE, "")) and any(map(str.strip, table.sources[0].unread)):
                yield model, table, name


def another_column_fits(counts: "Counts", true: Labels, models: list[Labels]) -> Iterator[str]:
    """Warn if a column was found by its name, and one that is not read has a usual name for that role too."""
    options = counts.options
    sides = (TRUE, true, "truth", options.true), (PRED, models[0], "prediction", options.pred or options.score)
    for role, side, word, given in sides:
        keys = set(map(name_key, OTHER_NAMES[role]))
        if given is None and (others := [name for name in _unread(counts) if name_key(name) in keys]):
            cause = f"{side.title} is taken as the {word}, but it could be column {quote(others[0])}"
            yield f"{cause}. Choose with {flag(role.option)}."


def unread_counts(counts: "Counts", true: Labels, models: list[Labels]) -> Iterator[str]:
    """Warn of a column named like a count, if the rows have no id and no pair of labels repeats, as after GROUP BY."""
    unread = _unread(counts) if counts.options.weight is None and counts.options.count is None else []
    names = [name for name in unread if _SQL_COUNT.fullmatch(name_key(name))]  # No feature has such a name.
    likely = [name for name in unread if _COUNT.fullmatch(name_key(name))]
    if likely and not any(re.search(r"(^|[ _.])id$", name, re.IGNORECASE) for name in unread):
        first = counts.totals.accumulators[0]
        groups = first.values() if isinstance(first, GroupedAccumulator) else [first]
        if counts.totals.rows == sum(len(innermost(group).confusion_pairs()[0]) for group in groups):
            names += likely
    if names:
        fix = f"If it says how many samples a row stands for, give {flag('count', names[0])}."
        yield f"Column {quote(names[0])} is not read, so each row is one sample. {fix}"


def _unread(counts: "Counts") -> list[str]:
    """The columns that were passed over, unless tables are read side by side."""
    sources = () if counts.reading.parts else counts.starts
    return list(dict.fromkeys(name.strip() for source in sources for name in source.unread))


def count_in_thousands(counts: "Counts", true: Labels, models: list[Labels]) -> Iterator[str]:
    """Warn of a count such as 1.000, whose point may mark thousands."""
    if counts.thousand:
        yield f"{counts.thousand}, which is read with a decimal point. If the point marks a thousand, remove it."


def scores_as_labels(counts: "Counts", true: Labels, models: list[Labels]) -> Iterator[str]:
    """Refuse predictions that are mostly fractions, if no true label is one.

    In a column that the caller named, that is most of the rows; otherwise, most of the labels that are never true.
    """
    options = counts.options
    for pred in () if any(map(is_fraction, true.rows)) else models:
        strangers = pred.rows.keys() - true.rows.keys()
        fractions = list(filter(is_fraction, strangers))
        are_most = 2 * len(fractions) >= len(strangers)
        if options.pred is not None:
            are_most = 2 * sum(map(pred.rows.__getitem__, fractions)) > sum(pred.rows.values())
        if fractions and are_most and not (options.has_closed_labels and len(strangers) < len(pred.rows)):
            fix = f"{flag('score')} and {flag('threshold', 0.5)}, or name the labels with {flag('pred')}"
            fix = flag("threshold", 0.5) if options.is_aligned else fix
            fix = f"{flag('multi_hot', True)} and {fix}" if _layout(counts).name == "sets" else fix
            yield f"{pred.title} holds scores, such as {quote(min(fractions))}, not labels. Give them with {fix}."


def ids_as_labels(counts: "Counts", true: Labels, models: list[Labels]) -> Iterator[str]:
    """Refuse a column that the caller did not name, if it has many values and the other side few or none of them."""
    options = counts.options
    for pred in models:
        shared = true.rows.keys() & pred.rows.keys()
        for side, other, option in ((true, pred, "true"), (pred, true, "pred")):
            count = len(side.rows)
            is_named = bool(shared) if options.is_aligned else getattr(options, option) is not None
            if is_named or count < _FEW_LABELS or not 0 < len(other.rows) <= count:
                continue
            is_unique = _layout(counts).name != "sets" and count >= max(0.9 * counts.totals.rows, 10 * len(other.rows))
            is_numbered = all(map(str.isdecimal, side.rows))  # Row numbers overlap with small labels by chance.
            is_serial = is_numbered and count >= max(_MANY_LABELS, 1000 * len(other.rows))
            # A bad model gives one answer to classes that recur, or only a few of the classes' names.
            is_bad_model = (len(pred.rows) == 1 and not is_unique) or (shared == pred.rows.keys() and not is_numbered)
            is_excused = is_bad_model if side is true else options.has_closed_labels or options.score is not None
            if (is_unique or is_serial or not shared) and not is_excused:
                advice = _advice_on_cells(side.rows.keys())
                if option == "pred" and not advice:
                    advice = f"To count answers that are no label as misses, give {flag('labels_from_truth', True)}."
                yield (
                    f"{side.title} looks like IDs, scores or free text, not labels. It has {count:,} values, such as "
                    f"{quote(min(side.rows))}, and {len(shared):,} of them occur on the other side. Name the labels "
                    f"with {flag(f'{option}_file' if options.is_aligned else option)}. {advice}"
                ).strip()


def lists_as_answers(counts: "Counts", true: Labels, models: list[Labels]) -> Iterator[str]:
    """Refuse answers that are all lists or objects, beside true labels that are not."""
    for pred in models if counts.options.has_closed_labels and not any(text[0] in "[{" for text in true.rows) else ():
        if (answers := pred.rows.keys() - {NO_ANSWER}) and all(text[0] + text[-1] in ("[]", "{}") for text in answers):
            fix = f"Give {flag('pred')} a path to a value inside it, as in answer.label or answer.0."
            yield f"{pred.title} holds only lists or objects, such as {quote(min(answers))}. {fix}"


def no_shared_label(counts: "Counts", true: Labels, models: list[Labels]) -> Iterator[str]:
    """Warn if no prediction is a true label of any row."""
    for pred in models:
        if pred.rows and true.rows.keys().isdisjoint(pred.rows):
            sides = (f"{side.title} has {listing(sorted(side.rows), 3)}" for side in (true, pred))
            yield f"No prediction is ever a true label: {', and '.join(sides)}."


def scores_as_truth(counts: "Counts", true: Labels, models: list[Labels]) -> Iterator[str]:
    """Warn of true fractions, beside predictions that are all 0 or 1."""
    predicted = _predicted(models)
    if predicted <= {"0", "1"} and predicted & true.rows.keys() and (found := list(filter(is_fraction, true.rows))):
        yield f"{true.title} holds fractions, such as {quote(min(found))}, and each is counted as a class."


# Is it the right layout?


def vectors_as_sets(counts: "Counts", true: Labels, models: list[Labels]) -> Iterator[str]:
    """Refuse lists of one length that hold 0 and 1, and lists that repeat labels and are as long on both sides."""
    layout = _layout(counts)
    narrowest = 2 if layout.has_equal_lengths else 3  # A model may always predict both of the labels 0 and 1.
    has_vectors = any(
        len(widths) == 1 and min(widths) >= narrowest and set(map(as_integer, labels)) == {0, 1}
        for widths, labels in zip(layout.widths, (true.rows, _predicted(models)), strict=True)
    )
    if has_vectors or (layout.has_equal_lengths and layout.has_repeats):
        yield (
            "the lists look like 0/1 vectors or tag sequences, not sets, so their order would be lost. Give "
            f"{flag('multi_hot', True)} for vectors or {flag('spans', True)} for entity tags, or list each label that "
            "applies once."
        )


def sequences_as_sets(counts: "Counts", true: Labels, models: list[Labels]) -> Iterator[str]:
    """Warn of lists of entity tags, of lists that repeat a label, and of one pair of lists as the whole file."""
    layout = _layout(counts)
    if layout.has_equal_lengths and _are_entity_tags(true.rows.keys()):
        yield f"Each list of tags is counted as a set. For entity F1, give {flag('spans', True)}."
    elif counts.options.split is None and (
        layout.has_repeats or (counts.totals.rows == 1 and layout.has_equal_lengths)
    ):
        yield "Each list is counted as the set of labels of one sample, without its order or repeats."


def several_labels_as_one(counts: "Counts", true: Labels, models: list[Labels]) -> Iterator[str]:
    """Warn if whole cells are counted as labels, but are printed lists, other labels joined, or entity tags."""
    layout = _layout(counts)
    if layout.name == "sets" and (counts.options.split is None or max(map(max, layout.widths)) > 1):
        return
    if advice := _advice_on_cells(labels := _classes(counts, true, models)):
        yield advice
    elif _are_entity_tags(labels):
        fix = f"For entity F1, give {flag('spans', True)}, with CoNLL text or a list of tags a row."
        yield f"The labels are entity tags, but each is scored as one token. {fix}"


def tokens_as_sentences(counts: "Counts", true: Labels, models: list[Labels]) -> Iterator[str]:
    """Warn if every sentence has one tag."""
    if _layout(counts).most_tags == 1 and counts.totals.rows > 1:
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
    elif any(printed.labels_in(text, separator) is None for text in cells[:_FEW_LABELS]):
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


def stray_rows(counts: "Counts", true: Labels, models: list[Labels]) -> Iterator[str]:
    """Warn of a row that may be a header, a rule or a total: its label occurs nowhere else, while others recur."""
    for label, row in _strays(counts, true, models[0]).items():
        fix = "If this row is a header, a rule or a total, remove it."
        if counts.options.is_aligned and row.start == 0:
            fix = f"If it is a header, give {flag('header', True)}, or else {flag('header', False)}."
        cause = f"{quote(label)} occurs only here, while the other true labels recur. It is counted as a class."
        yield f"{row.place()}: {cause} {fix}"


def is_no_class(text: str) -> bool:
    """Whether a label looks like the cell of a rule, a total, a header or a row of types."""
    return len(text) < 30 and (_NO_CLASS.fullmatch(text) is not None or is_usual_name(text, TRUE))


def _strays(counts: "Counts", true: Labels, pred: Labels) -> dict[str, "LoneRow"]:
    options, texts = counts.options, counts.labels.texts
    once = {text for text, rows in true.rows.items() if rows == 1 or (rows <= len(counts.starts) and is_no_class(text))}
    others = {text: rows for text, rows in true.rows.items() if text not in once}
    if len(once) > _MOST_STRAYS or not others or options.labels is not None:
        return {}
    edges = {*counts.starts.values(), counts.rows_read} if options.id is None else set()  # Joined rows have no order.
    are_common = min(others.values()) >= min(30, max(5, max(others.values()) / 10))
    are_integers = None not in map(as_integer, others)

    def is_stray(label: str, row: "LoneRow") -> bool:
        answer = texts[row.pred] if row.pred >= 0 else label
        is_at_edge, is_word = not edges.isdisjoint((row.start, row.stop)), as_integer(label) is None
        if label not in once or pred.rows.get(label, 0) > true.rows[label] * (answer == label):
            return False  # A label that is predicted elsewhere is a class.
        if options.is_aligned and row.start == 0:  # Where no column has a name, any line may be a header.
            is_rare = 100 * (len(once) - 1) <= counts.totals.rows
            return options.header is None and row.pred >= 0 and answer not in others and is_rare
        if is_no_class(label) and answer not in others:
            return is_at_edge or answer != label or _RULE.fullmatch(label) is not None
        if not is_at_edge or len(others) < 2 or _layout(counts).name == "sets":
            return False
        is_odd_pair = answer not in true.rows and pred.rows.get(answer) == 1
        return is_odd_pair or (is_word and (are_integers or (are_common and answer == label)))

    return {texts[number]: row for number, row in counts.lone_rows.items() if is_stray(texts[number], row)}


# Is each label spelled in one way?


def differing_case(counts: "Counts", true: Labels, models: list[Labels]) -> Iterator[str]:
    """Refuse labels that differ only by case, unless each occurs on both sides."""
    shared = true.rows.keys() & _predicted(models)
    for twins in _alike(_classes(counts, true, models), str.casefold) if counts.options.ignore_case is None else ():
        if not shared.issuperset(twins):
            fix = f"Give {flag('ignore_case', True)} if they are one label, or {flag('ignore_case', False)} if they are"
            yield f"the labels {listing(twins)} differ only by case. {fix} not."


def lookalikes(counts: "Counts", true: Labels, models: list[Labels]) -> Iterator[str]:
    """Warn of labels that a reader would take for one, unless they are numbers that one file has as true labels."""
    options, labels = counts.options, true.rows.keys() | _predicted(models)
    codes = true.rows.keys() if len(counts.starts) == 1 else set()
    return _lookalikes(labels, options.ignore_case is False, codes, _classes(counts, true, models))


def words_among_integers(counts: "Counts", true: Labels, models: list[Labels]) -> Iterator[str]:
    """Warn of a few words among integers, unless they are classes: true in several rows, and predicted too."""
    if not counts.options.has_closed_labels:
        predicted, strays = _predicted(models), _strays(counts, true, models[0])
        known = {text for text, rows in true.rows.items() if rows > 1 and text in predicted and text[0] != "#"}
        known |= {*strays, *(counts.labels.texts[row.pred] for row in strays.values())}  # They have their warning.
        yield from _words(true.rows.keys() | predicted, true.rows, known)


def review_merged(labels: set[str]) -> None:
    """Warn of what no shard could see alone: that its NA or its Spam is out of place among the others' labels."""
    for message in (*_lookalikes(labels, False, (), labels), *_words(labels, labels, ())):
        log.warning("%s", message)


def _words(labels: set[str], true: Iterable[str], known: Collection[str]) -> Iterator[str]:
    def is_number(text: str) -> bool:
        return is_fraction(text) or text.isdecimal()

    others = {text for text in labels if as_integer(text) is None}
    has_numbers = any(is_number(text) for text in true if text in others)  # Such as 1.5 and 02139.
    words = sorted(text for text in others if text not in known and not (has_numbers and is_number(text)))
    if words and 2 * len(others) < len(labels) and NO_ANSWER not in others:
        yield f"Most labels are integers, but not {listing(words)}, so all are taken as text."


def _lookalikes(labels: set[str], keep_case: bool, codes: Collection[str], classes: set[str]) -> Iterator[str]:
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


def more_than_two_labels(counts: "Counts", true: Labels, models: list[Labels]) -> Iterator[str]:
    """Refuse a threshold between more than two true labels."""
    if len(true.rows) > 2:
        yield (
            f"a threshold chooses between two labels, but {true.title} has {listing(sorted(true.rows))}. Give "
            f"{flag('pred')} a column of predicted labels, or {flag('score')} a column for each class. If these "
            f"differ only by case, give {flag('ignore_case', True)}."
        )


def no_positive_label(counts: "Counts", true: Labels, models: list[Labels]) -> Iterator[str]:
    """Refuse unless the positive label is 1, beside 0 or -1, or the caller has named one that the truth has."""
    shown, integers, positive = listing(sorted(true.rows)), set(map(as_integer, true.rows)), _layout(counts).positive
    if counts.options.pos_label is None and not (integers <= {0, 1} or integers <= {-1, 1}):
        yield f"which of {shown} does a high score mean? Name it with {flag('pos_label')}."
    elif positive < 0 or positive == counts.labels.ignored:
        yield f"the positive label is empty or ignored. Name another with {flag('pos_label')}."
    elif positive not in counts.totals.labels[0] and len(true.rows) > 1:
        cause = f"{flag('pos_label')} is {quote(counts.labels.texts[positive])}, but {true.title} has {shown}"
        yield f"{cause}. Name one of those."


def no_single_negative_label(counts: "Counts", true: Labels, models: list[Labels]) -> Iterator[str]:
    """Warn if the truth has only one label, or several beside the positive one."""
    texts, positive, shown = counts.labels.texts, _layout(counts).positive, listing(list(true.rows))
    others = sorted(texts[number] for number in counts.totals.labels[0] if number != positive)
    if len(others) > 1:
        yield f"{quote(texts[positive])} is the positive label, and all of {listing(others)} are counted as negative."
    elif counts.options.scale and len(true.rows) == 1:
        yield f"Every true label is {shown}, so the scores cannot be ranked."
    elif not others:
        negative = quote(negative_label((), texts[positive]))
        yield f"Every true label is {shown}, so a score below the threshold is counted as {negative}."


# The rules of each layout, in order.

_ON_LABELS = (lookalikes, no_shared_label, scores_as_truth, several_labels_as_one, stray_rows, words_among_integers)
REFUSALS: dict[str, tuple[Rule, ...]] = {
    "labels": (scores_as_labels, lists_as_answers, ids_as_labels, differing_case),
    "sets": (vectors_as_sets, scores_as_labels, ids_as_labels, differing_case),
    "thresholded": (more_than_two_labels, no_positive_label),
    "binary scores": (no_positive_label, differing_case),
    "class scores": (),
    "indicators": (),
    "entities": (),
}
WARNINGS: dict[str, tuple[Rule, ...]] = {
    "labels": (*_ON_LABELS, unread_counts),
    "sets": (sequences_as_sets, *_ON_LABELS),
    "thresholded": (no_single_negative_label, stray_rows, unread_counts),
    "binary scores": (no_single_negative_label,),
    "class scores": (),
    "indicators": (),
    "entities": (tokens_as_sentences,),
}
ALWAYS = (named_like_the_truth, another_column_fits, count_in_thousands)
