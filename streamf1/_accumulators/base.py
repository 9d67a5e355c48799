"""What every accumulator offers: copying, comparing, saving and loading."""

import base64
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from streamf1 import _format
from streamf1._atomic import write_atomically
from streamf1._state.tally import Tally
from streamf1._text import quote

_KINDS: dict[str, type["Accumulator"]] = {}


class Accumulator(ABC):
    """The base of all accumulators. It is settings, which never change, and counts."""

    _kind: ClassVar[str]

    def __init_subclass__(cls, kind: str | None = None) -> None:
        super().__init_subclass__()
        if kind:
            cls._kind, _KINDS[kind] = kind, cls

    @abstractmethod
    def _settings(self) -> dict[str, Any]:
        """The constructor's arguments, as plain values."""

    @abstractmethod
    def _tallies(self) -> list[Tally]:
        """All counts, added up."""

    @abstractmethod
    def _hold(self, tallies: list[Tally]) -> None:
        """Replace all counts, in one step."""

    @abstractmethod
    def _verified(self, saved: list[_format.SavedTally]) -> list[Tally]:
        """Counts from a file, if this accumulator could have made them. Otherwise ValueError."""

    @property
    @abstractmethod
    def n_samples(self) -> int:
        """The number of rows counted."""

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, as plain values."""
        return self._settings()

    def _holding(self, tallies: list[Tally]) -> Self:
        """A new accumulator with these counts. Settings and tallies never change, so they are shared."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        twin._hold(tallies)
        return twin

    def copy(self) -> Self:
        """An independent accumulator with the same settings and counts."""
        return self._holding(self._tallies())

    def reset(self) -> Self:
        """Forget the counts and the discovered labels, and keep the settings."""
        self._hold([])
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state to a file, atomically: an interruption leaves an earlier file whole."""
        write_atomically(path, self.to_bytes())

    def to_bytes(self) -> bytes:
        """The state in the saved format, for `streamf1.from_bytes`."""
        tallies = [_format.SavedTally(tally.tables, tally.rows, tally.width) for tally in self._tallies()]
        return _format.encode(_format.Saved(self._kind, self._settings(), tallies))

    def state_dict(self) -> dict[str, Any]:
        """The state as plain values, which survive `json` and `torch.load(weights_only=True)`."""
        return {"version": _format.VERSION, "state": base64.b64encode(self.to_bytes()).decode()}

    def load_state_dict(self, state: Mapping[str, Any]) -> Self:
        """Replace the counts with those of a `state_dict()` from an accumulator with the same settings."""
        if not isinstance(state, Mapping) or not isinstance(state.get("state"), str):
            raise ValueError(f"state is {quote(state)}, which is not what state_dict() returns.")
        _format.check_version(state.get("version"))
        try:
            data = base64.b64decode(state["state"], validate=True)
        except ValueError:
            raise _format.damaged("it is not base64") from None
        other = from_bytes(data)
        self._check_alike(other, "load the state of")
        self._hold(other._tallies())
        return self

    def _check_alike(self, other: object, verb: str) -> None:
        if not isinstance(other, Accumulator) or other._kind != self._kind:
            raise TypeError(f"A {self._kind} cannot {verb} a {type(other).__name__}: the types must be the same.")
        if differences := _differences(self._settings(), other._settings()):
            raise ValueError(
                f"A {self._kind} cannot {verb} one with other settings: {'; '.join(differences)}. "
                "Construct both with the same arguments."
            )

    def _description(self) -> dict[str, Any]:
        """This accumulator as a setting of one that wraps it."""
        return {"kind": self._kind, "settings": self._settings()}

    def _arguments(self) -> list[str]:
        settings = self._settings().items()
        return [f"{name}={quote(value)}" for name, value in settings if value is not None and value is not True]

    def _call(self) -> str:
        return f"{type(self).__name__}({', '.join(self._arguments())})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Accumulator):
            return NotImplemented
        if self._description() != other._description():
            return False
        ours, theirs = self._tallies(), other._tallies()
        return len(ours) == len(theirs) and all(map(Tally.same_counts, ours, theirs))

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return f"<{self._call()}, n_samples={self.n_samples}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return from_bytes, (self.to_bytes(),)

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()


def _differences(ours: dict[str, Any], theirs: dict[str, Any]) -> list[str]:
    found = []
    for name, value in ours.items():
        if value == (other := theirs[name]):
            continue
        if name != "prototype":
            found.append(f"{name} is {quote(value)} here and {quote(other)} there")
        elif value["kind"] != other["kind"]:
            found.append(f"prototype is a {value['kind']} here and a {other['kind']} there")
        else:
            found += [f"the prototype's {text}" for text in _differences(value["settings"], other["settings"])]
    return found


def _construct(kind: str, settings: dict[str, Any]) -> Accumulator:
    if "prototype" in settings:
        settings = {**settings, "prototype": _construct(**settings["prototype"])}
    return _KINDS[kind](**settings)


def from_bytes(data: bytes | bytearray | memoryview) -> Any:
    """The accumulator that `to_bytes` gave these bytes for. It is read without `pickle` or `eval`.

    Raises
    ------
    ValueError
        If the bytes are damaged, cut short, or of a newer format.
    """
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"data is a {type(data).__name__}. Pass bytes, or for a path use streamf1.load.")
    saved = _format.decode(memoryview(bytes(data)))
    if saved.kind not in _KINDS:
        raise ValueError(f"The saved state is of a {quote(saved.kind)}, which is unknown here. Upgrade streamf1.")
    try:
        accumulator = _construct(saved.kind, saved.settings)
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise _format.damaged("its settings are not valid") from error
    if accumulator._settings() != saved.settings:
        raise _format.damaged("its settings are not complete")
    try:
        accumulator._hold(accumulator._verified(saved.tallies))
    except TypeError:
        raise _format.damaged("it mixes strings and numbers") from None
    return accumulator


from_bytes.__module__ = "streamf1"  # Pickles name this function, and must outlive any move of this file.


def load(path: str | os.PathLike[str]) -> Any:
    """The accumulator that `save` wrote to this file.

    Raises
    ------
    ValueError
        If the file is damaged, cut short, or of a newer format.
    """
    try:
        with Path(path).open("rb") as file:
            _format.check_prefix(start := file.read(_format.PREFIX.size))
            return from_bytes(start + file.read())
    except ValueError as error:
        raise ValueError(f"{os.fspath(path)}: {error}") from None
