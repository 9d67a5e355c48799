import importlib
import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.servers import bucket, plain_website, website  # noqa: F401

# Seeded, and with no deadline, because the first example compiles kernels.
settings.register_profile(
    "quick", derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", parent=settings.get_profile("quick"), derandomize=False, max_examples=2000)
settings.load_profile("quick")

# Without keys, a stray s3:// URL fails before it connects, and botocore must not ask the network for any.
for _name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[_name]
os.environ.update(AWS_EC2_METADATA_DISABLED="true", AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull)

os.environ.setdefault("KERAS_BACKEND", "torch")  # Tests load torch anyway, and TensorFlow is slow to import.

ROOT = Path(__file__).parent.parent
SERVICES = ("ranks", "spark", "client")  # Fixtures that are slow to start: torch's ranks, Spark and Dask.


@pytest.fixture(scope="session", autouse=True)
def _subprocesses():
    """They import the code under test, with the kernels that it has compiled, and take none of this run's options."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
        patch.delenv("PYTEST_ADDOPTS", raising=False)
        yield


@pytest.fixture(scope="session")
def kernels():
    """Until a process has loaded numba, numpy counts its batches and nothing is buffered."""
    importlib.import_module("numba")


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


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.path.is_relative_to(ROOT / "tests/integrations"):
            item.add_marker("slow")
        if config.pluginmanager.hasplugin("xdist") and (group := _group(item)):
            item.add_marker(pytest.mark.xdist_group(group))


def _group(item):
    """Tests of one group go to one worker under `--dist loadgroup`.

    So each service starts once. The quick tests of a file stay together, or two workers would compile the same
    kernels side by side. Other slow tests go to whichever worker is free, so that both end together.
    """
    for service in SERVICES:
        if service in item.fixturenames:
            return service
    return None if item.get_closest_marker("slow") else item.path.stem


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
