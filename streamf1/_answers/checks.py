"""What is settled before any row is read: the sources, the options and the names of scores."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from streamf1._base.accumulator import Accumulator
from streamf1._core.saved import MAGIC
from streamf1._files.options import FLAGS, Options
from streamf1._scores.table import SCORES, SIGNED
from streamf1._text import quote
from streamf1._thresholds.histograms import RANKING_SCORES
from streamf1._urls import expanded, first_bytes, is_url
from streamf1._wording import flag, on_command_line

STATE_OPTIONS = "pos_label", "labels", "labels_from_truth", "names", "ignore_case"  # Those that saved counts take.
_ALL_SCORES = SCORES | RANKING_SCORES


def first_state(sources: Sequence[Any]) -> Any:
    """The first source that is an accumulator or a saved state, or None. Only a first URL is fetched to find out."""
    for source in [*expanded(list(sources[:1]))[:1], *(own for own in sources[1:] if not is_url(own))]:
        if isinstance(source, Accumulator) or first_bytes(source, len(MAGIC)) == MAGIC:
            return source
    return None


def checked_options(sources: list[Any], keywords: Mapping[str, Any], *, are_states: bool) -> Options:
    """The options of `score_files`. Saved counts take only those that act on a report."""
    for name in (name for name in keywords if name != "progress"):
        if name not in FLAGS:
            similar = "".join(f" Try {own}=." for own in difflib.get_close_matches(name, FLAGS, 1))
            raise TypeError(f"There is no option {name}=.{similar} The options are those of score_files.")
        if are_states and name not in STATE_OPTIONS and keywords[name] != getattr(Options, name):
            raise ValueError(f"Saved states are counted already, so {flag(name)} does not apply. Leave it out.")
    return Options(sources, **keywords)


def check_names(names: Iterable[str], *, are_binned: bool) -> None:
    """Refuse a misspelled score, or one that these options cannot give."""
    for name in names:
        if are_binned and name not in RANKING_SCORES:
            advice = "run score with --threshold" if on_command_line.get() else "give threshold= in its place"
            raise ValueError(
                f"With {flag('scale')} there is no score named {quote(name)}. Try roc_auc, average_precision or "
                f"best_f1. For the scores at one threshold, {advice}."
            )
        if name in RANKING_SCORES and not are_binned:
            example = ", as thresholds takes them" if on_command_line.get() else ""
            raise ValueError(f"{name} needs the model's scores. Give {flag('score')} and {flag('scale')}{example}.")
        if name not in _ALL_SCORES and not name.startswith("f1/"):
            similar = difflib.get_close_matches(name, _ALL_SCORES, 3, 0.7) or ["f1_macro", "recall_binary", "accuracy"]
            raise ValueError(f"No score is named {quote(name)}. Try {', '.join(similar)} or f1/LABEL.")


def limits_of(name: str) -> tuple[float, float]:
    """The range of a score. Only a threshold, which is no better for being higher, is `UNLIMITED`."""
    return _ALL_SCORES[name].limits if name in _ALL_SCORES else SIGNED
