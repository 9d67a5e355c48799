"""What only a real process shows: terminals, signals, pipes and full disks."""

import contextlib
import os
import pty
import re
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path
from subprocess import PIPE

import pytest

import streamf1

pytestmark = pytest.mark.slow

COMMAND = [sys.executable, "-m", "streamf1"]
EARLIER = streamf1.ConfusionAccumulator().to_bytes()


@pytest.fixture(autouse=True)
def _environment(run, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(streamf1.__file__).parents[1]))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    Path("earlier.f1").write_bytes(EARLIER)


def after(setup):
    return [sys.executable, "-c", f"import sys; {setup}; from streamf1._cli import main; main()"]


def on_terminal(command, stream):
    ours, theirs = pty.openpty()
    with subprocess.Popen(command, **{"stdout": subprocess.DEVNULL, "stderr": None, stream: theirs}) as child:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 2**16):
                shown += chunk
    os.close(ours)
    assert child.returncode == 0
    return shown.decode()


def test_labels_stay_text_on_a_terminal():
    Path("a.csv").write_text("label,pred\n[red]x[/red],\x1b]0;t\x07\n:smile:,:smile:\n<script>,$x$\n")
    shown = on_terminal([*COMMAND, "score", "a.csv"], "stdout")
    assert "\x1b[1" in shown
    assert "\x1b]" not in shown
    assert all(label in shown for label in ("[red]x[/red]", r"\x1b]0;t\x07", ":smile:", "<script>", "$x$"))


def test_a_wide_table_is_split_to_fit_the_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "38")
    lines = re.sub(r"\x1b\[[\d;]*m", "", on_terminal([*COMMAND, "score", "adverts.csv"], "stdout")).splitlines()
    assert max(map(len, lines)) <= 38
    realtor = [cell for line in lines if line.startswith(" Realtor ") for cell in line.split()[1:]]
    assert realtor == ["0.900", "1.000", "0.947", "90"]


def test_progress_only_on_a_terminal():
    command = [*after("import streamf1._cli.terminal as t; t._QUIET_SECONDS = 0"), "score", "adverts.csv"]
    assert "100 rows" in on_terminal(command, "stderr")
    assert b"100 rows" not in subprocess.run(command, capture_output=True).stderr


def test_an_ascii_locale():
    Path("é[1].csv").write_bytes("label,pred\ncafé,café\n".encode())
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [*COMMAND, "score", "é[1].csv", "--fail-under", "macro=1"]
    done = subprocess.run(command, capture_output=True, env=os.environ | locale)
    assert done.returncode == 0, done.stderr
    assert b"caf" in done.stdout


def test_ctrl_c():
    command = [*after("import signal; signal.signal(2, signal.default_int_handler)"), "score", "-"]
    with subprocess.Popen([*command, "--save", "earlier.f1"], stdin=PIPE, stdout=PIPE, stderr=PIPE) as child:
        child.stdin.write(b"label,pred\n" + b"a,a\n" * 10**6)  # Far more than a pipe holds: it is being read.
        child.stdin.flush()
        child.send_signal(signal.SIGINT)
        out, err = child.communicate(timeout=60)
    assert (child.returncode, out, Path("earlier.f1").read_bytes()) == (130, b"", EARLIER)
    assert err.endswith(b"Interrupted.\n")


@pytest.mark.parametrize("script", [False, True])
def test_ctrl_c_during_import(script):
    Path("bin").mkdir()
    Path("bin/streamf1").write_text("from streamf1._cli import main\nmain()\n")
    command = [sys.executable, "-X", "importtime", *(["bin/streamf1"] if script else COMMAND[1:]), "score", "-"]
    interruptible = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stdin=PIPE, stderr=PIPE, preexec_fn=interruptible) as child:
        next(line for line in child.stderr if b"numpy" in line)
        child.send_signal(signal.SIGINT)
        assert b"Traceback" not in child.stderr.read()
    assert child.returncode == 130


def test_a_closed_pipe():
    read_end, write_end = os.pipe()
    os.close(read_end)
    done = subprocess.run([*COMMAND, "score", "adverts.csv", "--save", "earlier.f1"], stdout=write_end, stderr=PIPE)
    os.close(write_end)
    assert (done.returncode, done.stderr.count(b"\n")) == (141, 1)
    assert streamf1.load("earlier.f1").n_samples == 100


def test_a_full_disk():
    full = after("import resource; sys.dont_write_bytecode = True; resource.setrlimit(resource.RLIMIT_FSIZE, (9, 9))")
    done = subprocess.run([*full, "score", "adverts.csv", "--save", "earlier.f1"], capture_output=True)
    assert (done.returncode, Path("earlier.f1").read_bytes()) == (2, EARLIER)
    assert done.stderr.endswith(b"Error: earlier.f1: File too large.\n")
    assert sorted(path.name for path in Path().iterdir()) == ["adverts.csv", "earlier.f1"]
    with Path("report.txt").open("wb") as report:
        done = subprocess.run([*full, "score", "adverts.csv"], stdout=report, stderr=PIPE)
    assert done.returncode == 2
    assert done.stderr.endswith(b"Error: standard output: File too large.\n")


@pytest.mark.parametrize("module", ["click", "pyarrow"])
def test_without_the_extra(module):
    done = subprocess.run([*after(f"sys.modules['{module}'] = None"), "score", "adverts.csv"], capture_output=True)
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)
    assert b"[files]" in done.stderr


@pytest.mark.parametrize(("flag", "text"), [("--help", "Examples"), ("--version", streamf1.__version__)])
def test_help_and_version_import_nothing_slow(flag, text):
    command = after("sys.modules.update(pyarrow=None, numba=None, rich=None)")
    assert text in subprocess.run([*command, flag], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(("rest", "status"), [("- <&-", 2), ("adverts.csv >&-", 0), ("adverts.csv 2>&-", 0)])
def test_a_closed_stream_does_not_look_like_a_failed_gate(rest, status):
    done = subprocess.run(["sh", "-c", f'"$@" score {rest}', "sh", *COMMAND], capture_output=True, timeout=60)
    assert done.returncode == status, done.stderr
