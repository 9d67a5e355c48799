"""The options that act on a report and not on the counts: which classes to average over, and their names."""

import json
import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from streamf1._files.columns import listing
from streamf1._files.labels import NO_ANSWER, find_label, spelling, strip
from streamf1._files.options import PathLike, flag, split_names
from streamf1._files.sources import FileError, log
from streamf1._files.unwrapping import innermost, labels_of
from streamf1._labels.paired import PairedAccumulator
from streamf1._text import printable
from streamf1._types import Label
from streamf1._urls import located, shown

_NAMES_BYTES = 256 * 2**20


def chosen_labels(
    accumulator: Any, labels: str | Sequence[Label] | None, from_truth: bool, ignore_case: bool = False
) -> list[Label] | None:
    """The `labels=` for a report, in the type that the accumulator's labels have. None means all."""
    if labels is None and not from_truth:
        return None
    accumulator = innermost(accumulator)
    known = set(labels_of(accumulator))
    if isinstance(accumulator, PairedAccumulator):
        accumulator = accumulator.a
    if not hasattr(accumulator, "labels"):
        raise ValueError(f"A {type(accumulator).__name__} has no classes for {flag('labels')} to choose from.")
    true = [label for label, rows in true_rows(accumulator).items() if rows]
    if labels is None:
        return true
    texts = [labels] if isinstance(labels, str) and labels in known else split_names(labels)
    chosen = list(dict.fromkeys(find_label(text, known, ignore_case) for text in texts))
    if len(set(map(type, [*chosen, *known]))) > 1:
        words = [label for label in chosen if isinstance(label, str)]
        raise ValueError(f"{flag('labels')} has {listing(words)}, but the labels here are all integers.")
    if unseen := [label for label in chosen if label not in known]:
        log.warning(
            "%s has %s, which no row has, so it scores 0. The true labels are %s.",
            flag("labels"),
            listing(unseen),
            listing(true, 10),
        )
    return chosen


def true_rows(plain: Any) -> dict[Label, float]:
    """Each class's number of true rows, or their weight. It is empty for a kind that has no classes."""
    classes = plain.report().classes
    return dict(zip(classes.label.tolist(), classes.support.tolist(), strict=True))


def read_names(
    path: PathLike | Mapping[Any, str] | None, labels: Collection[Label], classes: Mapping[Any, str] | None = None
) -> dict[Label, str]:
    """The `names=` for a report: the display name of each label that the file names.

    Where labels are only the positions of `classes`, the file may name those classes instead.
    """
    names = names_in(path)
    if classes and (by_class := display_names(names, classes.values())):
        return {position: by_class.get(own, own) for position, own in classes.items()}
    used, source = display_names(names, labels), flag("names") if isinstance(path, Mapping) else shown(path)
    if names and labels and not used and not set(names.values()) & {f"B-{label}" for label in labels}:
        found, wanted = listing(list(names), 3), listing(list(labels), 3)
        log.warning("%s names %s, but the labels are %s, so it is not used.", source, found, wanted)
    elif "0" in names and set(map(spelling, labels)) == {str(at + 1) for at in range(len(names))}:
        message = "%s names the labels from 0, but these run from 1 to %d, so each name may be one off. Give JSON: %s."
        log.warning(message, source, len(names), '{"1": "cat", "2": "dog"}')
    return used


def display_names(names: Mapping[str, str], labels: Collection[Label]) -> dict[Label, str]:
    """The name of each label that has one. Labels that would share a name are told apart: crane (134)."""
    used = {label: names[text] for label in labels if (text := spelling(label)) in names and label != NO_ANSWER}
    uses = Counter(used.get(label, str(label)) for label in labels)
    return {label: name if uses[name] == 1 else f"{name} ({label})" for label, name in used.items()}


def names_in(path: PathLike | Mapping[Any, str] | None) -> dict[str, str]:
    """The name for each spelling, from a mapping, JSON, or lines that name the labels 0, 1, 2 and so on."""
    if path is None:
        return {}
    if isinstance(path, Mapping):
        return {spelling(label): str(name) for label, name in path.items()}
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"{flag('names')} takes a file, or a mapping from labels to names: dict(enumerate(names)).")
    with (location := located(path)).open("rb") as file:
        data = file.read(_NAMES_BYTES + 1)
    try:
        if len(data) > _NAMES_BYTES:
            raise ValueError(f"it is larger than the limit of {_NAMES_BYTES >> 20} MiB")
        text = data.decode("utf-8-sig")
        is_json = location.name.lower().endswith(".json") or text.lstrip().startswith(("{", '["', "[\n"))
        found = json.loads(text) if is_json else text.rstrip().splitlines()
        if isinstance(found, dict):
            found = found.get("id2label", found)  # A model's config.json has it among other things.
        pairs = dict(enumerate(found)) if isinstance(found, list) else found
        if not pairs or not isinstance(pairs, dict) or not all(isinstance(name, str) for name in pairs.values()):
            raise ValueError("it does not map labels to text")
    except (ValueError, RecursionError) as error:
        fix = 'Give UTF-8 text with one name a line, or JSON such as {"0": "cat", "1": "dog"}.'
        raise FileError(f"{shown(path)}: this is no file of names ({printable(error)}). {fix}") from error
    return {spelling(label): strip(name) for label, name in pairs.items() if strip(name)}
