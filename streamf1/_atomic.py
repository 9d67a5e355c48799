"""Writing a file so that a reader finds the old one or the new one, never a part."""

import os
import shutil
from pathlib import Path

from streamf1._urls import filesystem, is_url, upload


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Write beside `path`, flush to disk, then rename. A link is followed and a file's mode is kept."""
    if os.fsdecode(path).startswith("file://"):
        path = filesystem(os.fspath(path))[1]
    if is_url(path):
        upload(os.fspath(path), data)
        return
    if Path(path).exists() and not Path(path).is_file():
        Path(path).write_bytes(data)  # A pipe or a device must not be renamed over.
        return
    target = Path(path).resolve()
    draft = target.with_name(f".streamf1-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)
