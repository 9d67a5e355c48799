"""Dask and Spark on loopback, and made-up predictions, for the tests and the benchmarks."""

import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC", "B-ORG", "I-ORG"]


def predictions(rows, classes, seed=0):
    """Imbalanced true labels, and logits that find about two in three."""
    rng = np.random.default_rng(seed)
    true = np.minimum(rng.geometric(0.35, rows) - 1, classes - 1)
    logits = rng.normal(size=(rows, classes)).astype(np.float32)
    logits[np.arange(rows), true] += 1.5
    return true, logits


@contextmanager
def dask_cluster(workers):
    """Starting one sets OMP_NUM_THREADS=1 in this process too, which would hold all later work to one thread."""
    from distributed import LocalCluster

    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "protocol": "tcp", "scheduler_kwargs": scheduler}
    with patch.dict(os.environ), LocalCluster(n_workers=workers, **options) as cluster:
        yield cluster


def require_java():
    """Skips the test unless the Java that Spark would start is there, and is new enough."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which(Path(home, "bin", "java") if home else "java")
    if not java:
        pytest.skip(f"Spark needs Java 17 or later, and there is none {'in JAVA_HOME' if home else 'on the PATH'}")
    said = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    version = re.search(r'version "(\d+)', said)
    if not version or int(version[1]) < 17:
        pytest.skip(f"Spark needs Java 17 or later, and `{java} -version` says: {said.strip()}")


def spark_session(folder, java_options=""):
    from pyspark.sql import SparkSession

    require_java()
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": java_options,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(folder),
    }
    return SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
