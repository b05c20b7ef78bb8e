import gc
import math
import os

import pytest
from hypothesis import HealthCheck, settings

from streammetrics.kernels import loading

# Idle threads that spin, and Java's optimiser, would take cores from the other tests.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("SPARK_SUBMIT_OPTS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
# With several frameworks imported, each full collection has many objects to visit.
gc.set_threshold(20_000, 20, 50)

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


@pytest.fixture(scope="session", autouse=True)
def one_side_of_the_kernels():
    """Or it would be chance which tests reach the compiled loops, and which NumPy."""
    if os.environ.get("STREAMMETRICS_TEST_IN_NUMPY"):
        loading._PATIENCE = math.inf
    else:
        loading.wait_from_now_on()


@pytest.fixture(scope="session", params=["chromium", "firefox"])
def browser(request):
    from tests.browser import Reader, launch

    with launch(request.param) as driver:
        yield Reader(driver)


@pytest.fixture
def reader(browser):
    """A reader in each headless browser. A script error fails the test."""
    browser.errors.clear()
    yield browser
    browser.driver.get("about:blank")
    assert not browser.errors
