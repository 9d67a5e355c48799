import pytest

from streamf1 import score_files
from streamf1._files.readers import text

collect_ignore = ["fuzz_files.py"]


@pytest.fixture
def write(tmp_path):
    def write(content, name="rows.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def cells():
    """An accumulator's counts as {(true, predicted): count}."""

    def cells(accumulator):
        true, pred, counts = (list(part.tolist()) for part in accumulator.confusion_pairs())
        return dict(zip(zip(true, pred, strict=True), counts, strict=True))

    return cells


@pytest.fixture
def score_split(monkeypatch):
    """Scores with many block sizes, so that each row falls on and across a boundary.

    All must give the same counts, or raise the same message.
    """

    def score_split(*paths, **options):
        outcomes = []
        for size in (2**20, 1, 2, 3, 5, 7, 8, 9, 11, 13, 16, 21, 34, 55):
            monkeypatch.setattr(text, "BLOCK_BYTES", size)
            try:
                outcomes.append(score_files(paths, **options))
            except ValueError as error:
                outcomes.append(str(error))
            assert outcomes[-1] == outcomes[0], f"blocks of {size} bytes"
        if isinstance(outcomes[0], str):
            raise ValueError(outcomes[0])
        return outcomes[0]

    return score_split
