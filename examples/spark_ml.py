"""Evaluate a Spark ML model from its `probability` vector, per region."""

from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import SparkSession

import streammetrics as sm
from streammetrics.integrations.spark import accumulate

spark = SparkSession.builder.master("local[2]").getOrCreate()
rows = spark.range(50_000).selectExpr("id % 3 as region", "randn(0) as x", "randn(7) as noise")
rows = rows.selectExpr("*", "double(x + noise * (1 + region) > 0) as label")
rows = VectorAssembler(inputCols=["x"], outputCol="features").transform(rows)
predictions = LogisticRegression(maxIter=5).fit(rows).transform(rows)

regions = accumulate(
    predictions, sm.BinaryMetrics(), label="label", score="probability", by="region"
)
for region, metrics in regions.items():
    print(f"region {region}: AUC {metrics.roc_auc():.3f} over {metrics.count:,} rows")
