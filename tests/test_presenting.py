"""The answer comes first: in the terminal, in Markdown, and in a pull request."""

# ruff: noqa: F811
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from markdown_it import MarkdownIt

import streammetrics as sm
from tests.browser import HOSTILE
from tests.command_line import (
    parsed,
    refusal,
    run,  # noqa: F401
    write,
)
from tests.logs import LOG
from tests.support import ROOT

GATE = ["eval", "rows.csv", "--label=y", "--score=old,new", "--by=country"]
MARKUP = [
    *HOSTILE,
    "a|b",
    "`a` ``b``",
    "@octocat #1 :tada:",
    "[x](http://a.b)",
    "www.a.org",
    "*a* _b_ ~~c~~",
    "- a",
    "1. a",
    "a\\",
    "a\\|b",
    "&lt;",
]


def test_the_terminal_opens_with_the_verdict_and_what_needs_a_look(run):
    write(LOG.assign(new=LOG.new.mask(LOG.country == "fr", 1 - LOG.new)).to_csv())
    lines = run(*GATE, "--require=new:segments.roc_auc>0.7", "--require=count>5").out.splitlines()
    assert lines[0] == "FAILED: 1 of 2 requirements missed."
    assert lines[1].startswith("  missed new:segments.roc_auc>0.7 for new in segment 'fr'")
    assert lines[2].startswith("new is worse than old in ROC AUC")
    assert lines[6] == "Needs a look"
    assert lines[7].startswith("  Segment 'fr': new is worse than old in ROC AUC: -0.")
    write(LOG.to_csv())
    lines = run(*GATE, "--require=count>5").out.splitlines()
    assert (lines[0], lines[4]) == (
        "PASSED: 1 of 1 requirement met.",
        "No segment is shown to be worse than the rest.",
    )


def test_names_stay_text_in_markdown():
    for name in MARKUP:
        rows = LOG.assign(g=np.where(LOG.id % 2, name, "plain"))[:200]
        models = {"old": "old", name: "new"}
        found = sm.evaluate(rows, label="y", score=models, by="g", require="segments.count>999")
        blocks = MarkdownIt("gfm-like", {"linkify": False}).parse(found.to_markdown())
        inline = [block.children for block in blocks if block.type == "inline"]
        kinds = {token.type for tokens in inline for token in tokens}
        assert kinds <= {"text", "code_inline", "strong_open", "strong_close"}
        texts = ["".join(token.content for token in tokens) for tokens in inline]
        assert name in texts  # As a cell.
        assert any(text.startswith(f"{name}: ROC AUC") for text in texts)
        assert f"{name} is better than old in ROC AUC and average precision." in texts
        prose = " ".join(
            token.content for tokens in inline for token in tokens if token.type == "text"
        )
        assert not re.search(r"[@#]|www\.|http|:\w+:", prose)


def test_markdown_is_appended_stays_short_and_is_not_written_on_bad_input(run):
    write(LOG.to_csv())
    Path("summary.md").write_text("Before")
    command = *GATE[:-1], "--by=age", "--markdown=summary.md"
    assert "no column" in refusal(run(*command, "--weight=absent", "--report=page.html"))
    assert (Path("summary.md").read_text(), Path("page.html").exists()) == ("Before", False)
    assert run(*command, "--require=segments.count>99").code == 3
    before, blank, verdict, *rest = Path("summary.md").read_text().splitlines()
    assert (before, blank, verdict) == ("Before", "", "**FAILED: 1 of 1 requirement missed.**")
    assert "- And 80 more." in rest
    assert "one of the inputs" in refusal(run(*GATE, "--markdown=rows.csv"))


def test_a_config_file(run):
    write(LOG.to_csv())
    settings = 'label = "y"\nscore = ["old", "new"]\nmin-rows = 2000\njson = true\nsave = "s"\n'
    settings += 'require = "segments.count>0"\nbands = {age = [30]}\n[threshold]\nnew = "top=20%"\n'
    write(settings.replace("\n", "\r\n").encode("utf-8-sig"), "gate.toml")
    assert run("eval", "rows.csv", "--config=gate.toml").code == 3
    found = parsed(run("eval", "rows.csv", "--config=gate.toml", "--min-rows=0"))
    assert [own["threshold"] == 0.5 for own in found["models"].values()] == [True, False]
    assert sm.evaluate(LOG, config="gate.toml", min_rows=0).to_dict() == found
    assert parsed(run("show", "s", "--config=gate.toml", "--min-rows=0")) == found
    replaced = run("eval", "rows.csv", "--config=gate.toml", "--require=count>0")
    assert (replaced.code, "replaces the requirements of gate.toml" in replaced.err) == (0, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('requires = ["count>0"]', "'requires' is no option (is it require?)"),
        ('exact = "false"', "exact must be true or false"),
        ('min_rows = "many"', "min_rows must be a whole number"),
        ('resolution = "fine"', "resolution must be a whole number"),
        ("best = 1", "best must be text"),
        ("min_recall = [1]", "min_recall must be a number"),
        ("save = 3", "save must be text"),
        ("threshold = true", "threshold must be"),
        ("by = {a = 1}", "by must be"),
        ("[gate]\nby = 'g'", "'gate' is no option"),
        ("by = country", "is no TOML"),
    ],
)
def test_a_bad_config_file(run, text, message):
    write(LOG.to_csv())
    assert message in refusal(run(*GATE[:-1], "--config", write(text, "gate.toml")))


@pytest.mark.parametrize(("broken", "code", "verdict"), [("", 0, "PASSED"), ("Spain", 3, "FAILED")])
def test_the_example_of_a_gate_in_a_pull_request(tmp_path, broken, code, verdict):
    folder = shutil.copytree(ROOT / "examples/gate", tmp_path / "gate")
    steps = yaml.safe_load((folder / "workflow.yml").read_text())["jobs"]["gate"]["steps"]
    script = "\n".join(step["run"] for step in steps if "run" in step and step["name"] != "Install")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "BROKEN": broken, "GITHUB_STEP_SUMMARY": "summary"}
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=environment, capture_output=True)
    summary = (folder / "summary").read_text()
    assert (done.returncode, summary.strip()[2:8]) == (code, verdict)
    assert ("Segment 'Spain': candidate is worse than current" in summary) == bool(broken)
    assert verdict in (folder / steps[-1]["with"]["path"]).read_text()
