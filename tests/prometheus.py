"""Series from simulated traffic, put before promtool and a real Prometheus."""

import json
import subprocess
import urllib.parse
from collections import defaultdict
from contextlib import contextmanager

import numpy as np
import yaml
from prometheus_client.utils import floatToGoString

from streammetrics.analysis.monitor import Monitor
from streammetrics.integrations import series
from streammetrics.integrations.prometheus import alert_rules, families
from streammetrics.snapshots.fleet import Fleet
from streammetrics.snapshots.reader import FolderReader
from tests.servers import get, running
from tests.support import eventually, free_port, program
from tests.traffic import START, Service

RULES = {
    rule["alert"]: rule
    for group in yaml.safe_load(alert_rules())["groups"]
    for rule in group["rules"]
}


class History:
    """What Prometheus would have scraped: by series, the value at each minute after `START`."""

    def __init__(self):
        self.series, self.minute, self.monitors = defaultdict(dict), 0, {}

    def scrape(self, source, now, reference=None):
        """Of a folder, a `Fleet` or a dict of them. Emptying `monitors` is a restart."""
        self.minute, samples = round((now - START) / 60), {}
        for name, each in (source if isinstance(source, dict) else {"": source}).items():
            fleet = each if isinstance(each, Fleet) else FolderReader(each).read()
            look = self.monitors.setdefault(name, Monitor(reference)).look(fleet)
            samples[name] = [*series.of_look(look), *series.of_status(look.status)]
        for family in families(samples):
            for name, labels, value, *_ in family.samples:
                self.add(name, value, **labels)

    def add(self, name, value, **labels):
        pairs = (f'{k}="{v}"' for k, v in ({"job": "m", "instance": "i"} | labels).items())
        self.series[f"{name}{{{','.join(pairs)}}}"][self.minute] = floatToGoString(value)

    def follow(self, service, model, minutes, every=1, **options):
        for _ in range(minutes // every):
            service.run(model, every)
            self.scrape(service.fleet(), service.now, **options)
        return self

    def of_rules(self):
        """Only the series that some rule reads."""
        text = alert_rules()
        return {k: v for k, v in self.series.items() if k.partition("{")[0] in text}


def assert_fires(history, folder, *expected):
    """At the last minute these alerts fire and no other. One in a segment is "Alert/segment"."""
    minutes = range(history.minute + 1)
    given = [
        {"series": name, "values": " ".join(values.get(m, "_").lstrip("+") for m in minutes)}
        for name, values in history.of_rules().items()
    ]
    firing = [
        {
            "labels": f'{{alertname="{name}", segment="{segment}"}}'.replace(', segment=""', ""),
            "value": 1,
        }
        for name, _, segment in (each.partition("/") for each in expected)
    ]
    query = 'count by (alertname, segment) (ALERTS{alertstate="firing"})'
    check = {"expr": query, "eval_time": f"{history.minute}m", "exp_samples": firing}
    test = {"interval": "1m", "input_series": given, "promql_expr_test": [check]}
    (folder / "alerts.yml").write_text(alert_rules())
    (folder / "test.yml").write_text(json.dumps({"rule_files": ["alerts.yml"], "tests": [test]}))
    command = [program("promtool"), "test", "rules", folder / "test.yml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def prometheus(folder, config=None):
    """Yield a function that calls its HTTP API."""
    (folder / "config.yml").write_text(json.dumps(config or {}))
    address = f"127.0.0.1:{free_port()}"
    flags = [
        "--config.file=config.yml",
        "--storage.tsdb.path=db",
        "--storage.tsdb.retention.time=100y",
    ]

    def ask(route, **parameters):
        query = urllib.parse.urlencode(parameters)
        return json.loads(get(f"http://{address}/api/v1/{route}?{query}"))["data"]

    command = [
        program("prometheus"),
        *flags,
        f"--web.listen-address={address}",
        "--log.level=error",
    ]
    with running(*command, cwd=folder):
        eventually(lambda: get(f"http://{address}/-/ready"))
        yield ask


def backfill(scraped, folder):
    """Write the series into the database that `prometheus` will open."""
    lines = [
        f"{name} {value} {START + 60 * minute}\n"
        for name, values in scraped.items()
        for minute, value in values.items()
    ]
    (folder / "series.txt").write_text("".join(lines) + "# EOF\n")
    command = [program("promtool"), "tsdb", "create-blocks-from", "--max-block-duration=1000h"]
    command += ["--quiet", "openmetrics", "series.txt", "db"]
    subprocess.run(command, cwd=folder, check=True)


def false_alarms(model, hours, with_reference, folder, seed=0):
    """By hour of healthy traffic, the rules whose condition held at some look.

    No rule on noisy figures fires in under five minutes, so a look every five misses no alert.
    """
    rng = np.random.default_rng(seed)
    reference = model.reference(rng, 300 * model.rows) if with_reference else None
    history = History().follow(Service(rng, lag=10), model, 60 * hours, 5, reference=reference)
    backfill(history.of_rules(), folder)
    found = defaultdict(set)
    with prometheus(folder) as ask:
        span = {"start": START + 300, "end": START + 3600 * hours, "step": 300}
        (rows,) = ask("query_range", query="streammetrics_rows", **span)["result"]
        assert len(rows["values"]) == 12 * hours
        for name, rule in RULES.items():
            for result in ask("query_range", query=rule["expr"], **span)["result"]:
                for time, _ in result["values"]:
                    found[(time - START - 1) // 3600].add(name)
    return dict(found)
