"""Files and folders at a URL, reached through fsspec, and how to name them without their secrets."""

import errno
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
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
    """The first line of a library's error, less the secrets of the URLs in it and in the text that it was `given`."""
    text = str(error).strip().partition("\n")[0] or type(error).__name__
    for url in re.findall(r"://[^\s'\"]+", f"{given} {text}"):
        for secret in _SECRETS.finditer(url):
            text = text.replace(secret[0], "")
            for part in re.findall(r"[^/:@?#&=]{4,}", f"{secret[0]}&{unquote(secret[0])}"):
                text = text.replace(part, "...")
    return shorten(printable(text), 300)


class Url:
    """A file or folder at a URL, with those methods of `pathlib.Path` that reading needs."""

    def __init__(self, text: str, found: tuple[Any, str] | None = None, details: dict[str, Any] | None = None) -> None:
        self.text, self._details = text, details
        if found is None:
            fsspec = require("fsspec", "remote")
            with self._blaming():
                found = fsspec.core.url_to_fs(text)
            found[0].invalidate_cache()  # fsspec keeps listings, which would hide the files written since.
        self._fs, self._key = found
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
        folder = self._key.partition("?")[0].rstrip("/").rpartition("/")[0]
        return self._at(folder) if len(self.parts) > 1 else self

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
        with self._blaming():
            listed = self._fs.ls(self._key, detail=True)
        entries = [self._at(details["name"], details) for details in listed]
        entries.sort(key=lambda entry: entry.text, reverse=True)  # Of several links to a file, keep the plainest.
        # A store may list a folder's own marker, and a page may link to anything.
        inside = [entry for entry in entries if entry.parts[:-1] == self.parts and entry.name != ".."]
        return list({entry.name: entry for entry in inside}.values())

    def matches(self) -> list["Url"]:
        """Itself if it exists, and otherwise what it matches as a glob."""
        try:
            self._info()
        except FileNotFoundError:
            with self._blaming():
                found = self._fs.glob(self._key, detail=True) if re.search(r"[*?\[]", "/".join(self.parts)) else {}
            if not found:
                raise
            entries = [self._at(key, details) for key, details in sorted(found.items())]
            # ** matches a folder and also the files in it.
            return [entry for entry in entries if "**" not in self._key or not entry.is_dir()]
        return [self]

    def open(self, mode: str = "rb") -> IO[bytes]:
        """Its bytes, to be read from front to back."""
        options: dict[str, Any] = {"cache_type": "none"}
        if self._is_web:  # One request, which every server can answer, with no limit on the time that it takes.
            timeout = require("aiohttp", "remote").ClientTimeout(None, sock_read=_SILENT_SECONDS)
            options = {"block_size": 0, "timeout": timeout}
        with self._blaming():
            return io.BufferedReader(_Download(self, self._fs.open(self._key, mode, **options)), _BLOCK_BYTES)

    def open_ranges(self) -> io.RawIOBase | None:
        """A file that fetches just the bytes that are read, unless a web server can only send all of them."""
        with self._blaming():
            file = self._fs.open(self._key, "rb", cache_type="none", **({"size": self.size} if self._is_web else {}))
            if self._is_web:
                try:
                    file.seek(-1, io.SEEK_END)
                    file.read(1)
                except ValueError:
                    return None
        return _Download(self, file)

    def write_bytes(self, data: bytes) -> None:
        """Replace it whole or not at all."""
        with self._blaming():
            if self._fs.async_impl:  # An object store shows an object only once all of it has come.
                self._fs.pipe_file(self._key, data)
                return
            draft = f"{self._key}.streamf1-{os.urandom(8).hex()}.tmp"
            try:
                self._fs.pipe_file(draft, data)
                self._fs.mv(draft, self._key)
            finally:
                with suppress(OSError):
                    self._fs.rm_file(draft)

    def _at(self, key: str, details: dict[str, Any] | None = None) -> "Url":
        return Url(key if self._is_web else self._fs.unstrip_protocol(key), (self._fs, key), details)

    def _info(self) -> dict[str, Any]:
        if self._details is None or (self._is_web and "url" not in self._details):  # A page of links has no sizes.
            with self._blaming():
                self._details = self._fs.info(self._key)
        return self._details

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        """Turn whatever a store's library raises into an OSError that names this URL, and none of its secrets."""
        try:
            yield
        except Exception as raised:
            # fsspec reports every failure to reach a web page as a missing file.
            error = raised.__cause__ if isinstance(raised, FileNotFoundError) and self._is_web else None
            error = error or raised
            status, detail = getattr(error, "status", None), without_secrets(error, self.text)
            if isinstance(error, ImportError):
                raise ModuleNotFoundError(f"{self}: {detail}. S3 and HTTP come with streamf1[remote].") from None
            if isinstance(error, FileNotFoundError) or status == 404:
                raise OSError(errno.ENOENT, "No such file or folder", str(self)) from None
            if isinstance(error, PermissionError) or status in (401, 403):
                raise OSError(errno.EACCES, f"Access was refused ({detail}). Check the keys", str(self)) from None
            raise ConnectionError(errno.EIO, f"The transfer failed ({detail})", str(self)) from None


class _Download(io.RawIOBase):
    """An fsspec file that raises, rather than end early, if the connection drops."""

    def __init__(self, url: Url, file: Any) -> None:
        self._url, self._file = url, file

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
        with self._url._blaming():
            data = self._file.read(len(buffer))
            if len(buffer) and not data and self.tell() < size:
                raise EOFError(f"it ended after {self.tell():,} of {size:,} bytes")
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._file.close()
        super().close()


def located(path: "str | os.PathLike[str] | Url") -> Path | Url:
    """A URL or a local path, as an object with the same methods."""
    if isinstance(path, Url):
        return path
    return Url(os.fspath(path)) if is_url(path) else Path(path)


def read_bytes(path: str | os.PathLike[str], size: int = -1) -> bytes:
    """The first `size` bytes at a path or URL, or all of them."""
    with located(path).open("rb") as file:
        return file.read(size)


def first_bytes(path: Any, size: int) -> bytes | None:
    """How a plain file starts. There is no answer for a folder, a pipe, a frame, or what is not there."""
    if is_url(path):
        with suppress(FileNotFoundError, PermissionError):  # A bucket may take writes and refuse reads.
            return None if Url(os.fspath(path)).is_dir() else read_bytes(path, size)
    elif isinstance(path, str | os.PathLike) and path != "-" and Path(path).is_file():
        return read_bytes(path, size)
    return None


def expanded(paths: list[Any]) -> list[Any]:
    """The paths, with each URL that is a glob replaced by its matches, as a shell does for local files."""
    found = []
    for path in paths:
        found += [url.text for url in Url(os.fspath(path)).matches()] if is_url(path) else [path]
    return found
