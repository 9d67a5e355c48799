import subprocess
import sys

import pytest

FRAMEWORKS = {
    "torch": "torch",
    "lightning": "torchmetrics",
    "transformers": "transformers",
    "dask": "dask",
    "spark": "pyspark",
    "keras": "keras",
}


def run(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)


def test_the_packages_import_no_framework():
    loaded = run("import sys, streamf1, streamf1.integrations; print(*sys.modules)").stdout.split()
    assert "streamf1.integrations" in loaded
    assert not {*FRAMEWORKS.values(), "lightning", "distributed"} & set(loaded)


@pytest.mark.parametrize(("extra", "module"), FRAMEWORKS.items())
def test_a_missing_framework_names_its_extra(extra, module):
    error = run(f"import sys; sys.modules[{module!r}] = None; import streamf1.integrations.{extra}").stderr
    assert f"streamf1[{extra}]" in error.splitlines()[-1]


@pytest.mark.parametrize("extra", ["xgboost", "lightgbm"])
def test_a_missing_booster_names_its_extra(extra):
    call = f"from streamf1.integrations import boosting; boosting.{extra}_metric('mcc')"
    assert f"streamf1[{extra}]" in run(f"import sys; sys.modules[{extra!r}] = None; {call}").stderr.splitlines()[-1]
