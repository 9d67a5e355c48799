"""Every block of code in the manual runs, and prints what the page shows."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import streamf1

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SEPARATOR = "\x1e"

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language):
    chosen = [page for page in PAGES if language in dict(blocks(page))]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


@pytest.fixture
def run(tmp_path):
    folder = shutil.copytree(ROOT / "docs/examples", tmp_path / "examples")
    settings = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "MPLBACKEND": "Agg"}

    def output_of(*command, cwd=folder):
        done = subprocess.run(command, cwd=cwd, env=os.environ | settings, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return output_of


@pytest.fixture
def payments_in_a_bucket(bucket):
    """The manual's s3://bucket is on a server on loopback."""
    bucket.relay.reset()
    payments, folder = pl.read_csv(ROOT / "docs/examples/payments.csv"), bucket.folder / "payments"
    payments.write_parquet(folder, partition_by="day")


def stripped(code):
    return "\n".join(line.strip() for line in code.splitlines())


@pytest.mark.slow
@pages_with("python")
def test_python_blocks(page, run):
    found, programs, shown = [*blocks(page), ("", "")], [], []
    for index, (language, code) in enumerate(found):
        if language == "python" and code.startswith("# docs/examples/"):
            first, _, excerpt = code.partition("\n")  # The whole script is run by the tests of its framework.
            assert stripped(excerpt) in stripped((ROOT / first[2:]).read_text())
        elif language == "python":
            programs.append(code)
            shown.append(found[index + 1][1] if found[index + 1][0] == "text" else None)
    printed = run(sys.executable, "-c", "".join(f"{code}\nprint(end={SEPARATOR!r})\n" for code in programs))
    for real, claimed in zip(printed.split(SEPARATOR)[:-1], shown, strict=True):
        assert claimed is None or real == claimed


@pytest.mark.slow
@pages_with("console")
def test_console_blocks(page, run, request):
    sessions = "".join(code for language, code in blocks(page) if language == "console")
    if "s3://" in sessions:
        request.getfixturevalue("payments_in_a_bucket")
    for step in re.split(r"^\$ ", sessions, flags=re.MULTILINE)[1:]:
        command, _, claimed = step.partition("\n")
        assert run("bash", "-c", command) == claimed


@pytest.mark.slow
def test_the_readme_commands_are_those_that_ci_runs(run):
    main, tests = (code.strip() for language, code in blocks(PAGES[0]) if language == "sh")
    assert tests in stripped((ROOT / ".ci/run").read_text()).splitlines()
    assert "majority baseline" in run("bash", "-c", main.split(" && ")[1], cwd=ROOT)


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_examples_in_public_docstrings():
    """pytest's own search passes over these, because their module is given as `streamf1`."""
    finder, runner = doctest.DocTestFinder(), doctest.DocTestRunner()
    for public in filter(callable, (getattr(streamf1, name) for name in streamf1.__all__)):
        for test in finder.find(public, module=False, globs=dict(vars(streamf1))):
            runner.run(test)
    assert runner.tries > 20
    assert runner.failures == 0


def test_every_public_name_is_in_the_manual():
    reference, manual = (ROOT / "docs/reference.md").read_text(), "".join(page.read_text() for page in PAGES)
    assert [name for name in streamf1.__all__ if f"`{name}" not in reference] == []
    classes = [value for value in vars(streamf1).values() if isinstance(value, type) and not issubclass(value, tuple)]
    own = [base for kind in classes for base in kind.__mro__ if base.__module__.startswith("streamf1")]
    names = {name for base in own for name in vars(base) if not name.startswith("_")}
    names -= {
        *streamf1.Report.__dataclass_fields__,
        *streamf1.Leaderboard.__dataclass_fields__,
        "histograms",
        "multilabel",
    }
    assert [name for name in names if not re.search(rf"[`.]{name}\b", manual)] == []
