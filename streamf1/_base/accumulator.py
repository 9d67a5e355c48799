"""The base of all public classes, with saving and loading. An accumulator is a kind and a store."""

import base64
import copy
import os
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, Self

from streamf1._atomic import write_atomically
from streamf1._core import saved as saved_format
from streamf1._core.kind import Kind, description
from streamf1._core.loading import restored
from streamf1._state.tally import Tally
from streamf1._text import quote
from streamf1._urls import located, shown

_CLASSES: dict[str, type["Accumulator"]] = {}  # By the name in saved states.


class _AnyStore(Protocol):
    """What a `Store` and a window's store have in common."""

    def rows(self) -> int: ...
    def tallies(self) -> list[Tally]: ...
    def replace(self, tallies: Sequence[Tally]) -> None: ...
    def copy(self) -> Self: ...


class Accumulator:
    """The base of all accumulators: copying, comparing, saving and loading."""

    _kind: Kind
    _store: _AnyStore

    def __init_subclass__(cls, kind: type[Kind] | None = None) -> None:
        super().__init_subclass__()
        if kind:
            kind.name, _CLASSES[cls.__name__] = cls.__name__, cls

    @property
    def n_samples(self) -> int:
        """The number of rows counted."""
        return self._store.rows()

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, as plain values."""
        return self._kind.settings()

    def copy(self) -> Self:
        """An independent accumulator with the same settings and counts."""
        return self._with_store(self._store.copy())

    def reset(self) -> Self:
        """Forget the counts and the discovered labels, and keep the settings."""
        self._store.replace([])
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state to a file or URL, atomically: an interruption leaves an earlier file whole."""
        write_atomically(path, self.to_bytes())

    def to_bytes(self) -> bytes:
        """The state in the saved format, for `streamf1.from_bytes`."""
        tallies = [saved_format.SavedTally(tally.tables, tally.rows, tally.width) for tally in self._store.tallies()]
        return saved_format.encode(saved_format.Saved(self._kind.name, self._kind.settings(), tallies))

    def state_dict(self) -> dict[str, Any]:
        """The state as plain values, which survive `json` and `torch.load(weights_only=True)`."""
        return {"version": saved_format.VERSION, "state": base64.b64encode(self.to_bytes()).decode()}

    def load_state_dict(self, state: Mapping[str, Any]) -> Self:
        """Replace the counts with those of a `state_dict()` from an accumulator with the same settings."""
        if not isinstance(state, Mapping) or not isinstance(state.get("state"), str):
            raise ValueError(f"state is {quote(state)}, which is not what state_dict() returns.")
        saved_format.check_version(state.get("version"))
        try:
            data = base64.b64decode(state["state"], validate=True)
        except ValueError:
            raise saved_format.damaged("it is not base64") from None
        other = from_bytes(data)
        self._check_alike(other, "load the state of")
        self._store.replace(other._store.tallies())
        return self

    def _with_store(self, store: object) -> Self:
        """An accumulator like this one, on another store."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, _store=store)
        return twin

    def _restore(self, saved: list[saved_format.SavedTally]) -> None:
        if len(saved) != 1:
            raise saved_format.damaged("it has the wrong number of tables")
        self._store.replace([restored(self._kind, saved[0])])

    def _check_alike(self, other: object, verb: str) -> None:
        name = self._kind.name
        if not isinstance(other, Accumulator) or other._kind.name != name:
            raise TypeError(f"A {name} cannot {verb} a {type(other).__name__}: the types must be the same.")
        if other._kind is not self._kind and (differences := _differences(self.settings, other.settings)):
            raise ValueError(
                f"A {name} cannot {verb} one with other settings: {'; '.join(differences)}. "
                "Construct both with the same arguments."
            )

    def _subclass_attributes(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name not in ("_kind", "_store")}

    def _has_no_subclass(self) -> bool:
        """Whether the saved bytes say all about it: it is of no subclass, and wraps none."""
        prototype = self.__dict__.get("_prototype")
        return type(self) is _CLASSES[self._kind.name] and (prototype is None or prototype._has_no_subclass())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Accumulator):
            return NotImplemented
        if description(self._kind) != description(other._kind):
            return False
        ours, theirs = self._store.tallies(), other._store.tallies()
        return len(ours) == len(theirs) and all(map(Tally.same_counts, ours, theirs))

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return f"<{_call(type(self).__name__, self.settings)}, n_samples={self.n_samples}>"

    def _repr_html_(self) -> str | None:
        """In a notebook, an accumulator shows its report."""
        report = getattr(self, "report", None)
        return report()._repr_html_() if report else None

    def __reduce__(self) -> tuple[Any, ...]:
        if self._has_no_subclass():
            return from_bytes, (self.to_bytes(),)
        return object.__new__, (type(self),), (self.to_bytes(), self._subclass_attributes())

    def __setstate__(self, state: tuple[bytes, dict[str, Any]]) -> None:
        self.__dict__.update(vars(from_bytes(state[0])) | state[1])

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = self.copy()
        twin.__dict__.update(copy.deepcopy(self._subclass_attributes(), memo))
        return twin


def _call(name: str, settings: dict[str, Any]) -> str:
    """The constructor's call, without the arguments that are None, and `matrix=True`."""
    arguments = [
        _call(value["kind"], value["settings"]) if key == "prototype" else f"{key}={quote(value)}"
        for key, value in settings.items()
        if value is not None and (value is not True or key != "matrix")
    ]
    return f"{name}({', '.join(arguments)})"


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
    return _CLASSES[kind](**settings)


def from_bytes(data: bytes | bytearray | memoryview) -> Any:
    """The accumulator that `to_bytes` gave these bytes for. It is read without `pickle` or `eval`.

    Raises
    ------
    ValueError
        If the bytes are damaged, cut short, or of a newer format.
    """
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"data is a {type(data).__name__}. Pass bytes, or for a path use streamf1.load.")
    saved = saved_format.decode(memoryview(bytes(data)))
    if saved.kind not in _CLASSES:
        raise ValueError(f"The saved state is of a {quote(saved.kind)}, which is unknown here. Upgrade streamf1.")
    try:
        accumulator = _construct(saved.kind, saved.settings)
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise saved_format.damaged("its settings are not valid") from error
    if accumulator.settings != saved.settings:
        raise saved_format.damaged("its settings are not complete")
    try:
        accumulator._restore(saved.tallies)
    except TypeError:
        raise saved_format.damaged("it mixes strings and numbers") from None
    return accumulator


def load(path: str | os.PathLike[str]) -> Any:
    """The accumulator that `save` wrote to this file or URL.

    Raises
    ------
    ValueError
        If the file is damaged, cut short, or of a newer format.
    """
    try:
        with located(path).open("rb") as file:
            saved_format.check_prefix(start := file.read(saved_format.PREFIX.size))
            return from_bytes(start + file.read())
    except ValueError as error:
        raise ValueError(f"{shown(path)}: {error}") from None
