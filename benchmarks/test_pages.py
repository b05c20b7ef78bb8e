"""How long a large report takes to write and to open, and how large it is."""

import time
from statistics import median

import numpy as np
import pytest
from selenium.webdriver import Keys

import streammetrics as sm
from streammetrics.report import write_report
from tests.browser import DESKTOP, Reader, launch
from tests.servers import serving

# From the start of loading until the page is drawn, with the charts in view, and has been painted.
READY = """
const done = arguments[0], inView = plot => plot.getBoundingClientRect().top < innerHeight;
(function check() {
  const plots = [...document.querySelectorAll(".plot")];
  const drawn = plots.length && plots.filter(inView).every(plot => plot.ariaBusy === "false");
  requestAnimationFrame(drawn ? () => setTimeout(() => done(performance.now())) : check);
})();
"""
# From a step of the slider until its counts have been painted.
STEPS = """
window.steps = [];
addEventListener("input", ({timeStamp}) => requestAnimationFrame(() =>
  setTimeout(() => steps.push(performance.now() - timeStamp))));
"""


def segments(template, rows, count, **when):
    rng = np.random.default_rng(0)
    y, state = rng.random(rows) < 0.2, sm.Segments(template)
    scores = 1 / (1 + np.exp(-rng.normal(2 * y - 1.5)))
    state.update(y, scores, key=rng.integers(count, size=rows), **when)
    return state


def classes(rows=50_000, count=1000):
    rng, state = np.random.default_rng(0), sm.MulticlassMetrics(count, from_logits=True)
    skill = rng.uniform(2, 7, count)
    for y in np.split(rng.integers(count, size=rows), 10):
        logits = rng.standard_normal((len(y), count), np.float32)
        logits[np.arange(len(y)), y] += skill[y]
        state.update(y, logits)
    return state


STATES = {
    "1,000 segments, 1,000,000 rows": lambda: segments(sm.BinaryMetrics(), 1_000_000, 1000),
    "1,000 classes, 50,000 rows": classes,
}


@pytest.mark.parametrize("name", STATES)
def test_a_large_report(name, figure, tmp_path):
    path, times = tmp_path / "report.html", []
    for _ in range(3):  # The first also compiles. Each state is new, so that none has been read.
        state, start = STATES[name](), time.perf_counter()
        write_report(state, path)
        times.append(time.perf_counter() - start)
    seconds, size = min(times), path.stat().st_size
    figure(f"Report of {name}: written", f"{seconds:.2f} s, {size / 1e6:.1f} MB")
    opening = []
    for browser in ("chromium", "firefox"):
        with launch(browser) as driver:
            reader, times = Reader(driver), []
            reader.resize(DESKTOP)
            for _ in range(3):
                driver.get("about:blank")
                driver.get(path.as_uri())
                times.append(driver.execute_async_script(READY) / 1e3)
            reader.plot("roc")
            reader.run(STEPS)
            for _ in range(7):
                driver.find_element("id", "slider").send_keys(Keys.ARROW_LEFT)
                time.sleep(0.3)
            step = median(reader.run("return steps"))
        opening.append(median(times))
        figure(
            f"Report of {name}: in {browser.title()}",
            f"opens in {opening[-1]:.2f} s; counts follow the slider in {step:.0f} ms",
        )
    assert seconds < 5
    assert size < 10e6
    assert max(opening) < 2


def test_a_report_of_segments_over_time(figure, tmp_path):
    days, path = np.random.default_rng(1).integers(30, size=1_000_000), tmp_path / "report.html"
    window = sm.Window(sm.BinaryMetrics(), span=30 * 86400, step=86400)
    state, start = segments(window, 1_000_000, 1000, time=86400 * days), time.perf_counter()
    write_report(state, path)
    figure(
        "Report of 1,000 segments by 30 days, 1,000,000 rows: written",
        f"{time.perf_counter() - start:.2f} s, {path.stat().st_size / 1e6:.1f} MB",
    )


@pytest.mark.parametrize("count", [50, 300])
def test_opening_the_live_page(figure, tmp_path, count):
    when, times = time.time() - np.random.default_rng(1).random(600_000) * 3500, []
    live = segments(sm.Window(sm.BinaryMetrics()), 600_000, count, time=when)
    sm.Snapshots(live, tmp_path).close()
    with serving(tmp_path) as site, launch("chromium") as driver:
        driver.set_window_size(*DESKTOP)
        driver.set_script_timeout(120)
        for _ in range(4):
            time.sleep(6)  # So that each opening finds a new reading, with no data made yet.
            driver.get("about:blank")
            driver.get(site)
            times.append(driver.execute_async_script(READY) / 1000)
    name = f"Live page of {count} segments and 60 steps, 600,000 rows: opens in Chromium"
    figure(name, f"{median(times[1:]):.2f} s")
