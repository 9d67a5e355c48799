"""A training step with our Keras metric, against one with Keras' own. Each back end needs its own process."""

import json
import os
import subprocess
import sys

import pytest

from bench.conftest import RACES


@pytest.mark.parametrize("backend", ["tensorflow", "jax", "torch"])
def test_a_step(backend):
    printed = subprocess.check_output(
        [sys.executable, "-m", "bench.keras_steps"], env=os.environ | {"KERAS_BACKEND": backend}
    )
    for task, times in json.loads(printed).items():
        ours = times.pop("streamf1")
        ratios = {name: seconds / ours for name, seconds in times.items()}
        RACES.append((f"a Keras step on {backend}, {task}", ours, ratios, dict.fromkeys(ratios, 1)))
