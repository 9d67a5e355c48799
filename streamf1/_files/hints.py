"""Signs that a file has another layout than the one it is read in, and the options to give then."""

import re
from collections import Counter
from collections.abc import Callable, Iterable

from streamf1._files.columns import name_key
from streamf1._files.labels import as_float
from streamf1._files.options import flag
from streamf1._files.sources import log
from streamf1._text import quote

_MOST_CELLS = 10_000  # So many show what cells look like.
_SEPARATORS = (*"|,;+/&#^~\t", "::", " ")
_COUNTS = re.compile(
    r"counts?|cnt|freq(uency)?|count(star)?\(.*\)|countof.+|(n|num)(rows|samples)|(row|sample)count|occurrences"
)
_MAYBE_COUNTS = re.compile(r"(n|num)(obs|cases|examples|records)?|number|size|len|rows|samples|support|total|0")
_TAG = re.compile(r"[BIESLU]-.+")


def advice_on_cells(labels: set[str]) -> str | None:
    """What to say if the labels seem to be vectors, sentences of tags, or several labels each."""
    printed = [text for text in labels if text[0] + text[-1] in ("[]", "{}") and ("," in text or " " in text)]
    separator = None if printed else next((mark for mark in _SEPARATORS if _joins_labels(mark, labels)), None)
    cells = printed or [text for text in labels if separator and separator in text]
    if not cells:
        cells = [text for text in labels if " " in text and len(labels) > 1]
        separator = None
    rows = [re.findall(r"[^\s,;|'\"\[\]{}]+", text) for text in cells[:_MOST_CELLS]]
    items = {item for row in rows for item in row}
    if len(cells) == len(labels) and len(set(map(len, rows))) == 1 and set(map(as_float, items)) == {0, 1}:
        fix = f"If it is a 0/1 vector, give {flag('multi_hot', True)}."
    elif are_entity_tags(items):
        fix = f"If it is a sentence's tags, give {flag('spans', True)}."
    elif printed or separator:
        separator = separator or ("," if any("," in text for text in printed) else " ")
        fix = f"If cells hold several labels, give {flag('split', separator)}."
    else:
        return None
    return f"{quote(min(cells))} is counted as one label. {fix}"


def _joins_labels(mark: str, labels: set[str]) -> bool:
    """Whether most of the labels that have this mark seem to be other labels, joined by it."""
    joined = [[part.strip() for part in text.split(mark)] for text in labels if mark in text]
    joined = [parts for parts in joined if all(parts)]
    if not joined:
        return False
    uses = Counter(part for parts in joined for part in set(parts))
    orders = Counter(map(frozenset, joined))
    # Names such as "very good" and "very bad" share parts too, so those count only where the mark is no prose.
    may_share = mark in "|;," and (len(joined) < len(labels) or len(set(map(len, joined))) > 1)

    def is_joined(parts: list[str]) -> bool:
        if may_share and any(part in labels or uses[part] > 1 for part in parts[1:]):
            return parts[0] in labels or uses[parts[0]] > 1
        return labels.issuperset(parts) or (mark in "|;," and orders[frozenset(parts)] > 1)

    return 2 * sum(map(is_joined, joined)) >= len(joined)


def are_entity_tags(labels: set[str]) -> bool:
    tags = labels - {"O"}
    return "O" in labels and bool(tags) and all(map(_TAG.fullmatch, tags))


def warn_of_counts(unread: Iterable[str], has_equal_rows: Callable[[], bool]) -> None:
    """Warn of a column that seems to say how many samples each row stands for. Grouped rows are all different."""
    for name in unread:
        key = name_key(name)
        if _COUNTS.fullmatch(key) or (_MAYBE_COUNTS.fullmatch(key) and not has_equal_rows()):
            fix = f"If it says how many samples a row stands for, give {flag('count', name.strip())}."
            log.warning("Column %s is not read, so each row is one sample. %s", quote(name.strip()), fix)
            return
