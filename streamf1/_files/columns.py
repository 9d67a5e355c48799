"""Which column plays which role. Every column is chosen here, whatever the format."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from streamf1._files.labels import strip
from streamf1._files.options import Names, Options, split_names
from streamf1._files.roles import CLUSTER, COUNT, GROUP, ID, PRED, SCORE, SIDES, TIME, TRUE, WEIGHT, Role, by_side
from streamf1._text import and_more, quote
from streamf1._wording import flag

Candidates: TypeAlias = dict[Role, list[int]]  # For each role that is needed, the positions of the columns that fit.

_USUAL_NAMES = {
    TRUE: ("y_true", "label", "target", "gold", "actual", "truth", "obs"),
    PRED: ("y_pred", "pred", "predicted", "prediction"),
    SCORE: ("y_score", "score", "prob", "probability"),
}
# These count only where no usual name does, so "labels" never makes "label" ambiguous.
OTHER_NAMES = {
    TRUE: ("true", "labels", "true_label", "true_labels", "gold_label", "ground_truth"),
    PRED: ("preds", "predictions", "pred_label", "predicted_label", "predicted_labels"),
    SCORE: (),
}
_ID_NAME = re.compile(r"(?i:(?:^|[\W_])(?:q?id|idx|[gu]?uid|file_?name))$|[a-z]I[dD]$")  # As id, doc_id or ImageId.
_FILLER = re.compile(r'[\s_"\ufeff-]+')


def name_key(name: str) -> str:
    """What is left of a column's name without its case and spacing: "Y True" is y_true."""
    return _FILLER.sub("", unicodedata.normalize("NFC", name)).casefold()


def is_usual_name(name: str, role: Role) -> bool:
    """Whether a value is a usual name for this role's column, and so may be a header."""
    return name_key(name) in {*map(name_key, _USUAL_NAMES[role] + OTHER_NAMES[role]), "label"} - {"true"}


def may_group(roles: Iterable[Role], options: Options) -> bool:
    """Whether a reader may hand on equal rows as one, with their number. That suits only one label a row."""
    is_plain = not (options.split or options.multi_hot or options.spans or options.scale)
    return is_plain and all(role in SIDES or role.family == GROUP for role in roles)


def candidates(
    names: Sequence[str], options: Options, sides: Sequence[Role] | None, first: Mapping[Role, str] | None
) -> Candidates:
    """The columns that fit each role that a table must give.

    Where several tables are read side by side, `sides` are those that this one gives, and `first` has the columns
    of the first table if this is a later one.
    """
    asked = _asked(options)
    if sides is None:
        return _match(names, asked)
    found = {} if options.id is None else _match(names, {ID: options.id})
    # The id is no label, even to a star, but it may be a group or a cluster.
    others = ["" if at in found.get(ID, ()) else name for at, name in enumerate(names)]
    if first and TRUE in first and TRUE not in sides and options.score is not None:
        asked[TRUE] = first[TRUE]  # So that a star does not take a copy of the truth for a class's score.
    found |= {role: positions for role, positions in _match(others, asked).items() if role.family in sides}
    keys = {role: positions for role, positions in _match(names, asked).items() if role.family not in SIDES}
    for role, positions in keys.items():
        is_wanted = bool(positions) if first is None else role not in first
        if is_wanted:  # These come from the first table if it has them.
            found[role] = positions
    for role in (TRUE, PRED):
        if found.get(role) == [] and asked[role] is None and sides != SIDES:
            taken = {at for positions in found.values() for at in positions}
            found[role] = _unnamed_side(others, taken, options.pred if first is None else first.get(TRUE))
    # The rest are read only to check that the tables agree: their groups, times and weights, and their ids.
    free = set(range(len(names))).difference(*found.values())
    found |= {role: keys[role] for role in first or () if len(keys.get(role, ())) == 1 and keys[role][0] in free}
    if options.id is None and not options.by_position:
        labels = {at for role, positions in found.items() if role.family in SIDES for at in positions}
        ids = (at for at, name in enumerate(names) if _ID_NAME.search(strip(name)) and at not in labels)
        found |= {ID._replace(part=name_key(names[at])): [at] for at in ids}
    return found


def why_unclear(found: Candidates, names: Sequence[str], options: Options) -> str | None:
    """The error, unless each role has one column, and no column is on both sides."""
    if unclear := [role for role, positions in found.items() if len(positions) != 1][:3]:
        causes = " and ".join(_cause(role, [names[at] for at in found[role]], options) for role in unclear)
        flags = " and ".join(dict.fromkeys(flag(role.option) for role in unclear))
        advice = f"Choose with {flags}.{_layout_advice(names, unclear, options)}"
        return f"{causes}. The columns are {listing(names, 30)}. {advice}"
    truth, *models = ({found[role][0] for role in side} for side in by_side(found))
    if both := truth & set().union(*models):
        return f"{quote(names[min(both)])} is both the truth and the prediction. Name two columns."
    return None


def listing(values: Sequence[object], most: int = 5) -> str:
    """The first few values, for a message."""
    return and_more(map(quote, values[:most]), len(values)) or "none"


def _asked(options: Options) -> dict[Role, Names | None]:
    """What was given for each role that is needed, or None where the column is to be found by its name."""
    asked: dict[Role, Names | None] = {TRUE: options.true}
    if len(options.models) > 1:
        side = SCORE if options.wants_scores else PRED
        asked |= {side._replace(model=at): name for at, name in enumerate(options.models)}
    elif options.score is None:
        asked[PRED] = options.pred
    for role in (SCORE, WEIGHT, COUNT, GROUP, TIME, CLUSTER):
        if (given := getattr(options, role.option)) is not None:
            asked[role] = given
    return asked


def _match(names: Sequence[str], asked: Mapping[Role, Names | None]) -> Candidates:
    """Columns that are named outright are placed first, then those with usual names, and then those that a star
    matches, longest pattern first. The last two take only columns that are still free.
    """
    by_key = defaultdict(list)
    for at, name in enumerate(names):
        by_key[name_key(name)].append(at)

    def named(given: str) -> list[int]:
        alike = by_key.get(name_key(given), [])
        return [at for at in alike if names[at] == given] or alike

    found: dict[Role, Candidates] = {}
    stars: dict[Role, str] = {}
    for role, given in asked.items():
        if given is None:
            continue
        if isinstance(given, str) and (named(given) or role.family not in (*SIDES, GROUP)):
            found[role] = {role: named(given)}
        elif isinstance(given, str) and given.count("*") == 1:
            stars[role] = given
        elif len(parts := split_names(given)) == 1:
            found[role] = {role: named(parts[0])}
        else:
            found[role] = {role._replace(part=part): named(part) for part in parts}

    def taken(roles: Iterable[Role]) -> set[int]:
        return {at for role in roles for positions in found[role].values() for at in positions}

    sides = taken(role for role in found if role.family in SIDES)
    for role in [role for role, given in asked.items() if given is None]:
        usual, other = (
            sorted({at for name in table[role] for at in by_key.get(name_key(name), [])} - sides)
            for table in (_USUAL_NAMES, OTHER_NAMES)
        )
        found[role] = {role: usual or other}
    for role, pattern in sorted(stars.items(), key=lambda item: -len(item[1])):
        used = taken(other for other in found if stars.get(other) != pattern)
        found[role] = _starred(role, pattern, {at: name for at, name in enumerate(names) if at not in used})
    return {role: positions for side in asked for role, positions in found[side].items()}


def _starred(role: Role, pattern: str, names: Mapping[int, str]) -> Candidates:
    """A role for each column that fits the pattern. What the star matches is the name of its part."""
    shape = re.compile("(.+)".join(map(re.escape, pattern.split("*"))), re.IGNORECASE)
    found = defaultdict(list)
    for at, name in names.items():
        if match := shape.fullmatch(strip(name)):
            found[Role(role.option, role.model, match[1])].append(at)
    return found or {role: []}


def _unnamed_side(names: Sequence[str], taken: set[int], other_side: Names | None) -> list[int]:
    """A submission's one column beside the id, or else the one that is named like the other side's."""
    free = [at for at, name in enumerate(names) if name.strip() and at not in taken]
    if len(free) == 1:
        return free
    return _match(names, {ID: other_side})[ID] if isinstance(other_side, str) else []


def _cause(role: Role, fitting: list[str], options: Options) -> str:
    given = role.part or (options.id if role == ID else _asked(options)[role])
    if given is not None:
        return f"{len(fitting)} columns are named {quote(given)}" if fitting else f"no column is named {quote(given)}"
    what = "true labels" if role == TRUE else "predictions"
    if fitting:
        return f"the {what} could be any of {listing(fitting)}"
    return f"no column has a usual name for the {what} (such as {_USUAL_NAMES[role][0]})"


def _layout_advice(names: Sequence[str], unclear: list[Role], options: Options) -> str:
    """The options to give, if the labels or the predictions seem to be spread over several columns."""
    if unclear == [TRUE] and options.true is None and options.id is not None:
        return f" For a column for each label, give {flag('true', '*')}."
    if PRED not in unclear or options.pred is not None:
        return ""
    true = _pattern(names, "true|label|gold|actual|target")
    pred = _pattern(names, "pred|predicted|prediction")
    scores = _pattern(names, "p|prob|proba|probability|score|logit")
    if true and pred and TRUE in unclear:
        return f" For a pair of columns a label, give {flag('true', true)} and {flag('pred', pred)}."
    if scores or (TRUE not in unclear and len(names) > 2):
        return f" For a score for each class, give {flag('score', scores or ('*' if options.id else 'A,B,C'))}."
    return ""


def _pattern(names: Sequence[str], words: str) -> str | None:
    """A pattern such as prob_* or *_prob, made with one of the words, that several columns fit."""
    affix = re.compile(rf"((?:{words})[ ._-]).+|.+([ ._-](?:{words}))", re.IGNORECASE)
    matches = filter(None, map(affix.fullmatch, names))
    patterns = Counter(f"{match[1]}*" if match[1] else f"*{match[2]}" for match in matches)
    return next((pattern for pattern, count in patterns.most_common(1) if count > 1), None)
