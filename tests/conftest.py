import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

MAY_BE_ABSENT = ("no GPU", "no ../shared")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Continuous integration installs every program, so a skip for a missing one is a failure."""
    report = yield
    strict = os.environ.get("STREAMMETRICS_NO_SKIPS")
    if strict and report.skipped and not any(why in str(report.longrepr) for why in MAY_BE_ABSENT):
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr}"
    return report
