"""Keras chooses its back end once, when it is imported. So each back end runs keras_cases.py in its own process."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("backend", ["tensorflow", "jax", "torch"])
def test_back_end(backend):
    cases = Path(__file__).with_name("keras_cases.py")
    command = [sys.executable, "-m", "pytest", "-q", "--no-skips", "--tb=short", "-p", "no:cacheprovider", cases]
    done = subprocess.run(command, env=os.environ | {"KERAS_BACKEND": backend}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-10_000:]
    assert int(re.findall(r"(\d+) passed", done.stdout)[-1]) > 30


def test_a_missing_back_end_is_named():
    code = "import sys; sys.modules['jax'] = None; import streamf1.integrations.keras"
    environment = os.environ | {"KERAS_BACKEND": "jax"}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert "Keras is set to run on jax, which is not installed" in done.stderr.splitlines()[-1]
