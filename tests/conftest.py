import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support import program

os.environ.setdefault("KERAS_BACKEND", "jax")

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


@pytest.fixture
def page():
    """A phone-sized page in headless Chromium. Script errors fail the test."""
    from playwright.sync_api import sync_playwright

    chromium, errors = program("chromium"), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 360, "height": 740})
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        browser.close()
    assert not errors
