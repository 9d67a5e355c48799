"""--fail-under, and the names of scores as they are typed."""

import difflib
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import click

from streamf1._cli.view import View
from streamf1._scores.table import SCORES, SIGNED, UNLIMITED
from streamf1._text import quote
from streamf1._thresholds.histograms import RANKING_SCORES

_TABLE = SCORES | RANKING_SCORES


def score_name(typed: str) -> str:
    """The name of the score that is meant: macro is f1_macro."""
    start, slash, rest = typed.strip().partition("/")  # As in f1/spam, or difference/f1_macro.
    name = start.lower() + slash + rest
    return f"f1_{name}" if f"f1_{name}" in _TABLE else name


def check_names(names: Iterable[str], *, are_binned: bool) -> None:
    """Refuse a misspelled score, or one of another command, before any file is read."""
    for name in names:
        if are_binned and name not in RANKING_SCORES:
            raise ValueError(
                f"With --scale there is no score named {quote(name)}. Try roc_auc, average_precision or best_f1. "
                "For the scores at one threshold, run score with --threshold."
            )
        if name in RANKING_SCORES and not are_binned:
            raise ValueError(f"{name} needs the model's scores. Give --score and --scale, as thresholds takes them.")
        if name not in _TABLE and not name.startswith("f1/"):
            similar = difflib.get_close_matches(name, _TABLE, 3, 0.7) or ["f1_macro", "recall_binary", "accuracy"]
            raise ValueError(f"No score is named {quote(name)}. Try {', '.join(similar)} or f1/LABEL.")


def is_unlimited(name: str) -> bool:
    """Whether it is a threshold, which may be any number and is no better for being higher."""
    return name in _TABLE and _TABLE[name].limits == UNLIMITED


def number_or_nan(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


class Gate(NamedTuple):
    """The least value that a score may have."""

    typed: str
    name: str
    least: float

    @classmethod
    def parse(cls, text: str) -> "Gate":
        typed, _, value = text.rpartition("=")
        least = number_or_nan(value)
        low, high = UNLIMITED if is_unlimited(typed.strip().lower()) else SIGNED
        if not typed or not low <= least <= high:
            raise click.BadParameter(f"{quote(text)}. Give a score's name and a value up to 1, as in macro=0.8.")
        return cls(typed.strip(), score_name(typed), least)


def low_scores(gates: Iterable[Gate], view: View, accumulator: Any) -> Iterator[str]:
    """Why the counts do not pass, for each gate that they fail."""
    for typed, name, least in gates:
        try:
            value = view.score(accumulator, name)
        except ValueError as error:
            raise ValueError(f"--fail-under: {error}") from None
        if math.isnan(value):
            yield f"{typed} is undefined ({why_undefined(name, accumulator)}), so it does not reach {least}."
        elif value < least:
            yield f"{typed} is {rounded_below(value, least)}, which is under {least}."


def rounded_below(value: float, limit: float) -> float:
    """A value with four decimals, or with all if four would hide that it is below the limit."""
    return round(value, 4) if round(value, 4) < limit else value


def why_undefined(name: str, accumulator: Any) -> str:
    if not accumulator.n_samples:
        return "no rows are counted"
    if name.startswith("f1/"):
        return "no row has that label"
    if name in RANKING_SCORES:
        return "it needs both positive and negative rows"
    causes = {
        "f1": "nothing positive is true or predicted",
        "precision": "nothing positive is predicted",
        "recall": "nothing positive is true",
    }
    is_pooled = name.endswith(("_binary", "_micro"))
    return (is_pooled and causes.get(name.partition("_")[0])) or "these counts do not give it"
