import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Seeded, and with no deadline, because the first example compiles kernels.
settings.register_profile(
    "quick", derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", parent=settings.get_profile("quick"), derandomize=False, max_examples=2000)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("STREAMF1_DATA"):
        pytest.skip("STREAMF1_DATA does not name the folder of real predictions")
    return Path(os.environ["STREAMF1_DATA"]).resolve()


@pytest.fixture(scope="session")
def expected(data):
    return json.loads((data / "expected.json").read_text())["datasets"]


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail any skip but that of a test that needs a GPU")


def _fail_skip(config, report):
    if config.getoption("--no-skips") and report.skipped and "gpu" not in getattr(report, "keywords", ()):
        report.outcome, report.longrepr = "failed", f"Skipped under --no-skips: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _fail_skip(item.config, (yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_skip(collector.config, (yield))
