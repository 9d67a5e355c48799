"""Which column plays which role.

A role is a family, such as true, pred, score or group. With several models, the model's number follows: pred:1.
Where an option names several columns, each role ends with the name of its part: score:=cat.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from streamf1._files.labels import strip
from streamf1._files.options import Names, Options, flag, split_names
from streamf1._files.sources import Source
from streamf1._text import and_more, quote

USUAL_NAMES = {
    "true": ("y_true", "label", "target", "gold", "actual", "truth", "obs"),
    "pred": ("y_pred", "pred", "predicted", "prediction"),
}
# These count only where no usual name does, so "labels" never makes "label" ambiguous.
_OTHER_NAMES = {
    "true": ("true", "labels", "true_label", "true_labels", "gold_label", "ground_truth"),
    "pred": ("preds", "predictions", "pred_label", "predicted_label", "predicted_labels"),
}
_OPTIONS = {"group": "group_by", "cluster": "cluster_by"}  # The other families are named as their options are.
_MAY_BE_SEVERAL = ("true", "pred", "score", "group")
_PART = ":="
_FILLER = re.compile(r'[\s_"\ufeff-]+')


def name_key(name: str) -> str:
    """What is left of a column's name without its case and spacing: "Y True" is y_true."""
    return _FILLER.sub("", unicodedata.normalize("NFC", name)).casefold()


def is_usual_name(name: str, role: str) -> bool:
    """Whether a first line is a header. Where one of these is also a label, the lengths come out unequal."""
    names = ("y_score", "score", "prob", "probability") if role == "score" else USUAL_NAMES[role] + _OTHER_NAMES[role]
    return name_key(name) in {*map(name_key, names), "label"} - {"true"}


def family(role: str) -> str:
    return role.partition(":")[0]


def option_of(role: str) -> str:
    """The option that names a role's column."""
    return _OPTIONS.get(family(role), family(role))


def part_name(role: str) -> str | None:
    """The class or label that a column stands for, if it is one of several."""
    return role.partition(_PART)[2] if _PART in role else None


def by_side(roles: Iterable[str]) -> list[list[str]]:
    """The roles of the truth, and then those of each model."""
    sides: dict[str, list[str]] = {"true": []}
    for role in roles:
        if family(role) in ("true", "pred", "score"):
            sides.setdefault(role.partition(_PART)[0], []).append(role)
    return list(sides.values())


def may_group(roles: Iterable[str], options: Options) -> bool:
    """Whether a reader may hand on equal rows as one, with their number. That suits only one label a row."""
    is_plain = not (options.split or options.multi_hot or options.spans or options.scale)
    return is_plain and all(role in ("true", "pred", "score") or family(role) == "group" for role in roles)


def candidates(names: Sequence[str], options: Options) -> dict[str, list[int]]:
    """For each role that is needed, the positions of the columns that fit it.

    Columns that are named outright are placed first, then those with usual names, and then those that a star
    matches, longest pattern first. The last two take only columns that are still free.
    """
    asked, by_key = _asked(options), defaultdict(list)
    for at, name in enumerate(names):
        by_key[name_key(name)].append(at)

    def named(given: str) -> list[int]:
        alike = by_key.get(name_key(given), [])
        return [at for at in alike if names[at] == given] or alike

    found: dict[str, dict[str, list[int]]] = {}
    stars: dict[str, str] = {}
    for role, given in asked.items():
        if given is None:
            continue
        if isinstance(given, str) and (named(given) or family(role) not in _MAY_BE_SEVERAL):
            found[role] = {role: named(given)}
        elif isinstance(given, str) and given.count("*") == 1:
            stars[role] = given
        elif len(parts := split_names(given)) == 1:
            found[role] = {role: named(parts[0])}
        else:
            found[role] = {role + _PART + part: named(part) for part in parts}

    def taken(roles: Iterable[str]) -> set[int]:
        return {at for role in roles for positions in found[role].values() for at in positions}

    sides = taken(role for role in found if family(role) in ("true", "pred", "score"))
    for role in [role for role, given in asked.items() if given is None]:
        usual, other = (
            sorted({at for name in table[role] for at in by_key.get(name_key(name), [])} - sides)
            for table in (USUAL_NAMES, _OTHER_NAMES)
        )
        found[role] = {role: usual or other}
    for role, pattern in sorted(stars.items(), key=lambda item: -len(item[1])):
        used = taken(other for other in found if stars.get(other) != pattern)
        found[role] = _starred(role, pattern, {at: name for at, name in enumerate(names) if at not in used})
    return {role: positions for side in asked for role, positions in found[side].items()}


def _starred(role: str, pattern: str, names: Mapping[int, str]) -> dict[str, list[int]]:
    """A role for each column that fits the pattern. What the star matches is the name of its part."""
    shape = re.compile("(.+)".join(map(re.escape, pattern.split("*"))), re.IGNORECASE)
    found = defaultdict(list)
    for at, name in names.items():
        if match := shape.fullmatch(strip(name)):
            found[role + _PART + match[1]].append(at)
    return found or {role: []}


def choose(names: Sequence[str], source: Source, options: Options) -> dict[str, int]:
    """The position of the one column that fits each role."""
    found = candidates(names, options)
    if unclear := [role for role, positions in found.items() if len(positions) != 1][:3]:
        causes = " and ".join(_cause(role, [names[at] for at in found[role]], options) for role in unclear)
        flags = " and ".join(dict.fromkeys(flag(option_of(role)) for role in unclear))
        advice = f"Choose with {flags}.{_layout_advice(names, unclear, options)}"
        raise source.error(f"{causes}. The columns are {listing(names, 30)}. {advice}")
    chosen = {role: positions[0] for role, positions in found.items()}
    truth, *models = ({chosen[role] for role in side} for side in by_side(chosen))
    if both := truth & set().union(*models):
        raise source.error(f"{quote(names[min(both)])} is both the truth and the prediction. Name two columns.")
    used = set(chosen.values())
    source.unread = [name for at, name in enumerate(names) if at not in used]
    return chosen


def rivals(unread: Iterable[str], role: str) -> list[str]:
    """The columns that were passed over for a role, although their names fit it too."""
    keys = set(map(name_key, _OTHER_NAMES[role]))
    return [name for name in unread if name_key(name) in keys]


def titles(names: Mapping[str, str]) -> dict[str, str]:
    return {role: f"column {quote(name.strip())}" for role, name in names.items()}


def listing(values: Sequence[object], most: int = 5) -> str:
    return and_more(map(quote, values[:most]), len(values)) or "none"


def _asked(options: Options) -> dict[str, Names | None]:
    """What was given for each role that is needed, or None where the column is to be found by its name."""
    asked: dict[str, Names | None] = {"true": options.true}
    if len(options.models) > 1:
        kind = "pred" if options.threshold is None and options.scale is None else "score"
        asked |= {f"{kind}:{at}": name for at, name in enumerate(options.models)}
    elif options.score is None:
        asked["pred"] = options.pred
    for role in ("score", "weight", "count", "group", "time", "cluster"):
        if (given := getattr(options, option_of(role))) is not None:
            asked[role] = given
    return asked


def _cause(role: str, fitting: list[str], options: Options) -> str:
    given = part_name(role) or _asked(options)[role]
    if given is not None:
        return f"{len(fitting)} columns are named {quote(given)}" if fitting else f"no column is named {quote(given)}"
    what = "true labels" if role == "true" else "predictions"
    if fitting:
        return f"the {what} could be any of {listing(fitting)}"
    return f"no column has a usual name for the {what} (such as {USUAL_NAMES[role][0]})"


def _layout_advice(names: Sequence[str], unclear: list[str], options: Options) -> str:
    """The options to give, if the predictions seem to be spread over several columns."""
    if "pred" not in unclear or options.pred is not None:
        return ""
    true = _pattern(names, "true|label|gold|actual|target")
    pred = _pattern(names, "pred|predicted|prediction")
    scores = _pattern(names, "p|prob|proba|probability|score|logit")
    if true and pred and "true" in unclear:
        return f" For a pair of columns a label, give {flag('true', true)} and {flag('pred', pred)}."
    if scores:
        return f" For a score for each class, give {flag('score', scores)}."
    if "true" not in unclear and len(names) > 2:
        return f" For a score for each class, give {flag('score', 'A,B,C')}."
    return ""


def _pattern(names: Sequence[str], words: str) -> str | None:
    """A pattern such as prob_* or *_prob, made with one of the words, that several columns fit."""
    affix = re.compile(rf"((?:{words})[ ._-]).+|.+([ ._-](?:{words}))", re.IGNORECASE)
    matches = filter(None, map(affix.fullmatch, names))
    patterns = Counter(f"{match[1]}*" if match[1] else f"*{match[2]}" for match in matches)
    return next((pattern for pattern, count in patterns.most_common(1) if count > 1), None)
