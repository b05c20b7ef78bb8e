"""Group by the score in SQL, so that only the groups leave the warehouse.

Three significant digits leave 900 groups for each power of ten. Scores that round to one value
count as tied, and the bounds do not know of that, so add digits until the result stops moving.
"""

import duckdb
from sklearn.metrics import roc_auc_score

import streammetrics as sm

duckdb.sql("""
    CREATE TABLE log AS
    SELECT score, (random() < score)::INT AS clicked, country
    FROM (SELECT exp(-2 - 8 * random()) AS score, i % 3 AS country FROM range(500000) rows(i))
""")
groups = duckdb.sql("""
    SELECT country,
        round(score, 2 - floor(log10(greatest(abs(score), 1e-30)))::INT) AS p,
        sum(clicked) AS clicks,
        count(*) AS views
    FROM log GROUP BY 1, 2
""")
found = sm.evaluate(groups, score="p", positives="clicks", total="views", by="country").to_dict()

rows = duckdb.table("log").fetchnumpy()
assert found["count"] == 500_000
assert abs(found["roc_auc"] - roc_auc_score(rows["clicked"], rows["score"])) < 1e-4
