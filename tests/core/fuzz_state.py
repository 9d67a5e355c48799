"""Fuzzes the state reader: `python -m tests.core.fuzz_state -max_total_time=300`. It needs atheris."""

import struct
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["streamf1"], exclude=["streamf1._kernels"]):
    import streamf1

from tests.core.test_format import SAVED, sealed, use

BETWEEN = b"\0body\0"


def try_one(data):
    """The input is a header and a body. The lengths and the checksum are made right, to get past them."""
    header, _, body = data.partition(BETWEEN)
    prefix = struct.pack("<8sIQQ", b"\x89STRMF1\n", 1, len(header), len(body))
    try:
        acc = streamf1.from_bytes(sealed(prefix + header + body))
    except ValueError:
        return
    use(acc)


if __name__ == "__main__":
    corpus = Path(tempfile.mkdtemp())
    for file in SAVED.glob("*/*.sf1"):
        state = file.read_bytes()
        end = 28 + struct.unpack_from("<Q", state, 12)[0]
        (corpus / file.name).write_bytes(state[28:end] + BETWEEN + state[end:-32])
    atheris.Setup([*sys.argv, f"-artifact_prefix={corpus}/", str(corpus)], try_one)
    atheris.Fuzz()
