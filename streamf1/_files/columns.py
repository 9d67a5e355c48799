"""Which column plays which role."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from streamf1._files.options import Options
from streamf1._files.sources import Source
from streamf1._text import quote

USUAL_NAMES = {
    "true": ("y_true", "label", "target", "gold", "actual", "truth", "obs"),
    "pred": ("y_pred", "pred", "predicted", "prediction"),
}
# These count only where no usual name does, so "labels" never makes "label" ambiguous.
_OTHER_NAMES = {
    "true": ("true", "labels", "true_label", "true_labels", "gold_label", "ground_truth"),
    "pred": ("preds", "predictions", "pred_label", "predicted_label", "predicted_labels"),
}
_FLAGS = {"true": "--true", "pred": "--pred", "score": "--score", "weight": "--weight", "group": "--group-by"}
_FILLER = re.compile(r'[\s_"\ufeff-]+')


def name_key(name: str) -> str:
    """What is left of a column's name without its case and spacing: "Y True" is y_true."""
    return _FILLER.sub("", unicodedata.normalize("NFC", name)).casefold()


def is_usual_name(name: str, role: str) -> bool:
    """Whether a first line is a header. Where one of these is also a label, the lengths come out unequal."""
    names = ("y_score", "score", "prob", "probability") if role == "score" else USUAL_NAMES[role] + _OTHER_NAMES[role]
    return name_key(name) in {*map(name_key, names), "label"} - {"true"}


def candidates(names: Sequence[str], options: Options) -> dict[str, list[int]]:
    """For each role that is needed, the positions of the columns that fit it."""
    asked = _asked(options)
    keys = [name_key(name) for name in names]

    def like(*wanted: str) -> list[int]:
        wanted_keys = set(map(name_key, wanted))
        return [at for at, key in enumerate(keys) if key in wanted_keys]

    found = {
        role: [at for at, name in enumerate(names) if name == given] or like(given)
        for role, given in asked.items()
        if given is not None
    }
    taken = {at for role in ("true", "pred", "score") for at in found.get(role, [])}
    for role in asked.keys() - found.keys():
        free = ([at for at in like(*table[role]) if at not in taken] for table in (USUAL_NAMES, _OTHER_NAMES))
        found[role] = next(filter(None, free), [])
    return {role: found[role] for role in asked}


def choose(names: Sequence[str], source: Source, options: Options) -> dict[str, int]:
    """The position of the one column that fits each role."""
    found = candidates(names, options)
    if unclear := [role for role, positions in found.items() if len(positions) != 1]:
        causes = " and ".join(_cause(role, [names[at] for at in found[role]], options) for role in unclear)
        flags = " and ".join(f"{_FLAGS[role]} COLUMN" for role in unclear)
        raise source.error(f"{causes}. The columns are {listing(names, 30)}. Choose with {flags}.")
    chosen = {role: positions[0] for role, positions in found.items()}
    if chosen["true"] == chosen.get("pred", chosen.get("score")):
        raise source.error(f"{quote(names[chosen['true']])} is both the truth and the prediction. Name two columns.")
    return chosen


def choose_names(names: Sequence[str], source: Source, options: Options) -> dict[str, str]:
    return {role: names[at] for role, at in choose(names, source, options).items()}


def titles(names: Mapping[str, str]) -> dict[str, str]:
    return {role: f"column {quote(name.strip())}" for role, name in names.items()}


def listing(values: Sequence[object], most: int = 5) -> str:
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(quote, values[:most])) + more or "none"


def _asked(options: Options) -> dict[str, str | None]:
    """The name given for each role that is needed; None where it is to be found."""
    given = {"score": options.score, "weight": options.weight, "group": options.group_by}
    labels = {"true": options.true} | ({"pred": options.pred} if options.score is None else {})
    return labels | {role: name for role, name in given.items() if name is not None}


def _cause(role: str, fitting: list[str], options: Options) -> str:
    given = _asked(options)[role]
    if given is not None:
        return f"{len(fitting)} columns are named {quote(given)}" if fitting else f"no column is named {quote(given)}"
    what = "true labels" if role == "true" else "predictions"
    if fitting:
        return f"the {what} could be any of {listing(fitting)}"
    return f"no column has a usual name for the {what} (such as {USUAL_NAMES[role][0]})"


def may_group(roles: Iterable[str], options: Options) -> bool:
    """Whether a reader may hand on equal rows as one, with their number. That suits only one label a row."""
    is_plain = not (options.split or options.multi_hot or options.spans)
    return is_plain and all(role in ("true", "pred", "score") or role.startswith("group") for role in roles)
