"""Programs keep working: each line of public.txt stays true. `python -m tests.test_public` adds the new ones."""

import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import streamf1
from streamf1._cli.commands import cli

SNAPSHOT = Path(__file__).with_name("public.txt")
INTEGRATIONS = "torch", "lightning", "transformers", "dask", "spark", "boosting", "keras"
MODULES = ["plot", "metrics", *(f"integrations.{name}" for name in INTEGRATIONS)]
PROTOCOLS = {"__init__", "__call__", "__add__", "__radd__", "__eq__", "__getitem__", "__iter__", "__len__"}
ANSWERS = streamf1.Report, streamf1.Leaderboard  # Programs get these from calls, and never construct them.
# What a report keeps for its own layout. Programs read its `to_dict()`.
DRAWN_FROM = {*streamf1.Report.__dataclass_fields__, "pos_label", "multilabel", "histograms"} - {"groups"}


def is_ours(value):
    return getattr(value, "__module__", "").startswith("streamf1")


def parameters(name, function):
    """One line for each parameter, so that a new optional one breaks none, and one for those required."""
    found = [p for p in inspect.signature(function).parameters.values() if p.name not in ("self", "cls")]
    required = [p.name for p in found if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    yield f"{name} requires ({', '.join(required)})"
    for position, parameter in enumerate(found):
        where = "by keyword" if parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD) else f"at {position}"
        yield f"{name} takes {parameter.replace(annotation=parameter.empty)} {where}"


def describe(name, value):
    yield name
    if inspect.isroutine(value):
        yield from parameters(name, value)
    elif inspect.isclass(value) and issubclass(value, tuple):
        yield f"{name} is ({', '.join(value._fields)})"
    elif inspect.isclass(value):
        for member in {member for base in filter(is_ours, value.__mro__) for member in vars(base)}:
            if member in DRAWN_FROM and value in ANSWERS:
                continue
            if not member.startswith("_") or (member in PROTOCOLS and value not in ANSWERS):
                yield from describe(f"{name}.{member}", getattr(value, member))


def is_kept(line, offered):
    """Whether calls that relied on a line still work. An argument that was required may have gained a default."""
    if line in offered:
        return True
    if found := re.fullmatch(r"(\S+ requires )\((.*)\)", line):
        now = [re.findall(r"\w+", other.removeprefix(found[1])) for other in offered if other.startswith(found[1])]
        return bool(now) and set(now[0]) <= set(found[2].split(", "))
    found = re.fullmatch(r"(\S+ takes \w+)( at \d+| by keyword)", line)
    return bool(found) and any(other.startswith(f"{found[1]}=") and other.endswith(found[2]) for other in offered)


def interface():
    for name in streamf1.__all__:
        yield from describe(name, getattr(streamf1, name))
    for path in MODULES:
        module = importlib.import_module(f"streamf1.{path}")
        for name, value in vars(module).items():
            if not name.startswith("_") and getattr(value, "__module__", None) == module.__name__:
                yield from describe(f"{path}.{name}", value)
    for name, command in {"streamf1": cli, **cli.commands}.items():
        for option in command.params:
            kind = "a flag" if getattr(option, "is_flag", False) else "required" if option.required else "optional"
            yield from (f"$ {name} {flag} is {kind}" for flag in option.opts + option.secondary_opts)


@pytest.mark.slow
def test_nothing_that_was_offered_has_gone_or_changed():
    offered = set(interface())
    assert [line for line in SNAPSHOT.read_text().splitlines() if not is_kept(line, offered)] == []


def test_only_a_new_default_leaves_a_changed_line_true():
    offered = {"f requires (a)", "f takes a at 0", "f takes b=None at 1"}
    assert is_kept("f requires (a, b)", offered)
    assert is_kept("f takes b at 1", offered)
    assert not any(is_kept(line, offered) for line in ("f requires ()", "f takes b at 0", "f takes b=1 at 1", "g"))


@pytest.mark.slow
def test_all_that_is_offered_is_in_the_snapshot():
    assert set(interface()) - set(SNAPSHOT.read_text().splitlines()) == set()


TYPED = """
from typing import assert_type
import numpy as np
from numpy.typing import NDArray
from streamf1 import *

acc = ConfusionAccumulator().update([0], [0]) + ConfusionAccumulator()
assert_type(acc, ConfusionAccumulator)
assert_type(acc.f1("macro"), float)
assert_type(acc.f1("classwise"), dict[int | str, float])
assert_type(acc.f1(None), NDArray[np.float64])
assert_type(acc.fbeta(2, "binary", pos_label="a"), float)
assert_type(acc.fbeta(2, "classwise"), dict[int | str, float])
assert_type(MultilabelAccumulator().recall(None), NDArray[np.float64])
assert_type(acc.f1_interval("macro").low, float)
assert_type(GroupedAccumulator(acc)["a"], ConfusionAccumulator)
assert_type(GroupedAccumulator(acc).f1("macro"), dict[int | str, float])
assert_type(SlidingWindow(acc, batches=2).total(), ConfusionAccumulator)
assert_type(ThresholdAccumulator(scale="logit").best_threshold().score, float)
assert_type(ThresholdAccumulator(3, scale="logit").best_threshold().score, NDArray[np.float64])
assert_type(ThresholdAccumulator(3, scale="logit").at(0), MultilabelAccumulator)
"""


@pytest.mark.slow
def test_a_type_checker_sees_the_result_type_of_each_average(tmp_path):
    (tmp_path / "user.py").write_text(TYPED)
    command = [sys.executable, "-m", "mypy", "--strict", str(tmp_path / "user.py")]
    checked = subprocess.run(command, cwd=SNAPSHOT.parent.parent, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout


if __name__ == "__main__":
    SNAPSHOT.touch()
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted({*SNAPSHOT.read_text().splitlines(), *interface()})))
