"""What the user is told of the columns that are read, and of those that are not."""

from streamf1._files import hints
from streamf1._files.columns import OTHER_NAMES, name_key
from streamf1._files.encode import Samples
from streamf1._files.finalize import Counts
from streamf1._files.options import Options, flag
from streamf1._files.roles import Role
from streamf1._files.sources import Source, log
from streamf1._text import and_more, quote

_ROLE_WORDS = {"true": "Truth", "pred": "prediction"}


class ColumnNotes:
    """Says which columns are read, and at the end warns of those that perhaps should have been."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self.titles: list[str] = []  # Of the truth, and of each model.
        self.header: str | None = None  # The first row of aligned files, which their reader judges.
        self.files = 0
        self._source: Source | None = None
        self._stated: set[str] = set()
        self._unread: dict[str, None] = {}

    def see(self, source: Source, samples: Samples) -> None:
        if source is self._source:
            return
        chunk, is_aligned = samples.chunk, self._options.is_aligned
        self._source, self.files = source, self.files + 1
        self._unread |= dict.fromkeys(source.unread if self._options.true_file is None else ())
        self.titles = self.titles or [chunk.titles[role] for role in samples.sides]
        if is_aligned and chunk.length:
            self.header = chunk.place(0, next(iter(samples.sides)))
        by_family: dict[str, list[str]] = {}
        for role, title in chunk.titles.items():
            by_family.setdefault(role.option.removesuffix("_by"), []).append(title)
        choice = ", ".join(f"{_ROLE_WORDS.get(name, name)}: {_several(titles)}" for name, titles in by_family.items())
        if not is_aligned and choice not in self._stated:
            log.info("%s%s.", choice, f" (from {source.name})" if self._stated else "")
            self._stated.add(choice)

    def review(self, has_single_labels: bool, counts: Counts) -> None:
        options = self._options
        for role, title, what in (("true", self.titles[0], "the truth"), ("pred", self.titles[1], "the prediction")):
            is_named = getattr(options, role) is not None or (role == "pred" and options.score is not None)
            if not is_named and (
                others := [n for n in self._unread if name_key(n) in map(name_key, OTHER_NAMES[Role(role)])]
            ):
                other = quote(others[0].strip())
                log.warning(
                    "%s is taken as %s, but it could be column %s. Choose with %s.", title, what, other, flag(role)
                )
        if has_single_labels and options.weight is None and options.count is None:
            hints.warn_of_counts(self._unread, counts.has_equal_rows)


def _several(titles: list[str]) -> str:
    return " and ".join(titles) if len(titles) < 3 else and_more(titles[:1], len(titles))
