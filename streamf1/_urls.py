"""Files and folders at a URL, reached through fsspec, and how to name them without their secrets."""

import errno
import io
import os
import re
import shutil
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp
from typing import IO, Any
from urllib.parse import unquote, urlsplit

from streamf1._extras import require
from streamf1._text import printable, shorten

_SCHEME = re.compile(r"([A-Za-z]\w+::)*[A-Za-z][\w+.-]+://")  # fsspec chains protocols with ::
# A user and a password, which may hold a slash; a query; and values after a #.
_SECRETS = re.compile(r"(?<=://)([^/?]*|[^/:@]*:(?!\d+/)[^@]*)@|\?.*|#.*=.*")
_BLOCK_BYTES = 2**22
_SILENT_SECONDS = 300


def is_url(path: object) -> bool:
    return isinstance(path, str | os.PathLike) and _SCHEME.match(os.fsdecode(path)) is not None


def shown(path: object) -> str:
    """A path, or a URL less its password and its query, as messages and reports show it."""
    return printable(_SECRETS.sub("", str(path)) if is_url(path) else path)


def without_secrets(error: BaseException, given: str = "") -> str:
    """The first paragraph of a library's error, less the secrets of the URLs in it and in the text it was `given`."""
    text = " ".join(str(error).strip().partition("\n\n")[0].split()) or type(error).__name__
    for url in re.findall(r"://[^\s'\"]+", f"{given} {text}"):
        for secret in _SECRETS.finditer(url):
            text = text.replace(secret[0], "")
            for part in re.findall(r"[^/:@?#&=]{4,}", f"{secret[0]}&{unquote(secret[0])}"):
                text = text.replace(part, "...")
    return shorten(printable(text), 300)


@contextmanager
def _blaming(url: str) -> Iterator[None]:
    """Turn whatever a store's library raises into an OSError that names the URL, and none of its secrets."""
    try:
        yield
    except Exception as raised:
        # fsspec reports every failure to reach a web page as a missing file.
        is_masked = isinstance(raised, FileNotFoundError) and url.startswith("http")
        error = (is_masked and raised.__cause__) or raised
        status, detail = getattr(error, "status", None), without_secrets(error, url)
        if isinstance(error, ImportError):
            advice = 'S3 and HTTP come with the extra streamf1[remote]: pip install ".[remote]"'
            raise ModuleNotFoundError(f"{shown(url)}: {detail}. {advice}") from None
        if isinstance(error, FileNotFoundError) or status == 404:
            raise OSError(errno.ENOENT, "No such file or folder", shown(url)) from None
        if isinstance(error, PermissionError) or status in (401, 403):
            raise OSError(errno.EACCES, f"Access was refused ({detail}). Check the keys", shown(url)) from None
        raise ConnectionError(errno.EIO, f"The transfer failed ({detail})", shown(url)) from None


class Url:
    """A file or folder at a URL, with those methods of `pathlib.Path` that reading needs."""

    def __init__(self, text: str, found: tuple[Any, str] | None = None, details: dict[str, Any] | None = None) -> None:
        self.text, self._details = text, details
        self._fs, self._key = found or filesystem(text)
        self._is_web = self._key.startswith(("http://", "https://"))
        self.parts = PurePosixPath(unquote(urlsplit(self._key).path) if self._is_web else self._key).parts
        self.name = self.parts[-1] if self.parts else ""

    def __str__(self) -> str:
        return shown(self.text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Url) and self._fs is other._fs and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def parent(self) -> "Url":
        return self._at(self._key.partition("?")[0].rstrip("/").rpartition("/")[0]) if len(self.parts) > 1 else self

    @property
    def size(self) -> int | None:
        """Its bytes, unless a web server does not say."""
        return self._info().get("size")

    def is_dir(self) -> bool:
        details = self._details or self._info()
        # A web server shows a folder as a page of links, at a URL that ends in a slash.
        is_index = details.get("mimetype") == "text/html" and details.get("url", "").endswith("/")
        return bool(details["type"] == "directory" or is_index)

    def iterdir(self) -> list["Url"]:
        with _blaming(self.text):
            listed = [self._at(details["name"], details) for details in self._fs.ls(self._key, detail=True)]
        # A store may list a folder's own marker, and a page may link to anything, or twice to one file.
        inside = [entry for entry in listed if entry.parts[:-1] == self.parts and entry.name != ".."]
        return list({entry.name: entry for entry in sorted(inside, key=lambda entry: -len(entry.text))}.values())

    def matches(self) -> list["Url"]:
        """Itself if it exists, and otherwise what it matches as a glob."""
        if not re.search(r"[*?\[]", "/".join(self.parts)):
            return [self]
        with _blaming(self.text):
            if self._fs.exists(self._key):
                return [self]
            found = sorted(self._fs.glob(self._key, detail=True).items())  # Of a web page, also links that sort it.
            if not (entries := [self._at(key, own) for key, own in found if "/?" not in key]):
                raise FileNotFoundError
        # ** matches a folder and also the files in it.
        return [entry for entry in entries if "**" not in self._key or not entry.is_dir()]

    def open(self, mode: str = "rb") -> IO[bytes]:
        """Its bytes, to be read from front to back."""
        options = {}
        if self._is_web:  # One request, which every server can answer, with no limit on the time that it takes.
            timeout = require("aiohttp", "remote").ClientTimeout(None, sock_read=_SILENT_SECONDS)
            options = {"block_size": 0, "timeout": timeout, "size": 1}  # Any size keeps fsspec from asking for it.
        return io.BufferedReader(self.open_unbuffered(**options), _BLOCK_BYTES)

    def open_unbuffered(self, **options: object) -> io.RawIOBase:
        if self.is_dir():
            raise OSError(errno.EISDIR, "Is a folder", str(self))
        sized = {"size": self.size} if self._is_web else {}  # Or fsspec would ask again.
        with _blaming(self.text):
            return _Download(self, self._fs.open(self._key, "rb", cache_type="none", **sized | options))

    def open_seekable(self) -> IO[bytes] | io.RawIOBase:
        """A file that fetches just the bytes that are read, unless a web server can only send all of them."""
        return self.local_copy.open("rb") if self._is_web and not self._serves_ranges else self.open_unbuffered()

    @cached_property
    def local_copy(self) -> Path:
        """A temporary copy, which is removed with this object."""
        path = Path(mkdtemp(prefix="streamf1-"), "copy")
        weakref.finalize(self, shutil.rmtree, path.parent, ignore_errors=True)
        with self.open() as file, path.open("wb") as copy:
            shutil.copyfileobj(file, copy)
        return path

    @cached_property
    def _serves_ranges(self) -> bool:
        with _blaming(self.text), suppress(ValueError):
            return bool(self.size and self._fs.read_block(self._key, self.size - 1, 1))
        return False

    def _at(self, key: str, details: dict[str, Any] | None = None) -> "Url":
        start, found, _ = self.text.rpartition(self._key)  # The start may hold a host and a password.
        return Url(start + key if found else self._fs.unstrip_protocol(key), (self._fs, key), details)

    def _info(self) -> dict[str, Any]:
        if self._details is None or (self._is_web and "url" not in self._details):  # A page of links has no sizes.
            with _blaming(self.text):
                self._details = self._fs.info(self._key)
        return self._details


class _Download(io.RawIOBase):
    """An fsspec file whose errors hide secrets. A web server can end a file early with no error, so this raises one."""

    def __init__(self, url: Url, file: Any) -> None:
        self._url, self._file = url, file
        self._end = -1  # Where a read last gave nothing. aiohttp logs a stack trace if it is often read there.

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return int(self._file.tell())

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return int(self._file.seek(offset, whence))

    def readinto(self, buffer: Any) -> int:
        size = self._url.size or 0
        with _blaming(self._url.text):
            data = b"" if self.tell() == self._end else self._file.read(len(buffer))
            if len(buffer) and not data:
                if self.tell() < size:
                    raise EOFError(f"it ended after {self.tell():,} of {size:,} bytes")
                self._end = self.tell()
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._file.close()
        super().close()


def filesystem(url: str, **options: object) -> tuple[Any, str]:
    """fsspec's filesystem for a URL, and the path in it."""
    fsspec = require("fsspec", "remote")
    with _blaming(url):
        found, key = fsspec.core.url_to_fs(url, **options)
    found.invalidate_cache()  # fsspec keeps listings, which would hide the files written since.
    return found, key


def upload(url: str, data: bytes) -> None:
    """Replace an object whole or not at all. Some S3 servers lose the old one if a plain PUT is cut short."""
    store, key = filesystem(url, skip_instance_cache=True)  # Threads must not share a transaction.
    with _blaming(url), store.transaction:
        if url.startswith("http"):  # fsspec cannot open these for writing.
            store.pipe_file(key, data)
        else:
            with store.open(key, "wb") as file:
                file.write(data)


def located(path: "str | os.PathLike[str] | Url") -> Path | Url:
    """A URL or a local path, as an object with the same methods."""
    if isinstance(path, Url):
        return path
    return Url(os.fspath(path)) if is_url(path) else Path(path)


def first_bytes(path: Any, size: int) -> bytes | None:
    """How a plain file starts. There is no answer for a folder, a pipe, a frame, or what is not there."""
    if is_url(path):
        unread = FileNotFoundError, IsADirectoryError, PermissionError  # A bucket may take writes and refuse reads.
        with suppress(*unread), Url(os.fspath(path)).open_unbuffered() as download:
            return download.read(size)
    elif isinstance(path, str | os.PathLike) and path != "-" and Path(path).is_file():
        with Path(path).open("rb") as file:
            return file.read(size)
    return None


def expanded(paths: list[Any]) -> list[Any]:
    """The paths, with each URL that is a glob replaced by its matches, as a shell does for local files."""
    found = []
    for path in paths:
        found += [url.text for url in Url(os.fspath(path)).matches()] if is_url(path) else [path]
    return found
