"""Score ten million made-up rows on local Spark, which needs Java 17."""

import os

from pyspark.sql import SparkSession

from streamf1.integrations.spark import accumulate

os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
local = {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1", "spark.ui.enabled": "false"}
with SparkSession.builder.master("local[2]").config(map=local).getOrCreate() as spark:
    frame = spark.range(10_000_000).selectExpr("id % 10 AS label", "IF(id % 7 = 0, 0, id % 10) AS prediction")
    acc = accumulate(frame, true="label", pred="prediction")
print(f"macro F1 {acc.f1('macro'):.4f} on {acc.n_samples} rows")
