"""Whole processes, with their time and peak memory."""

import os
import subprocess
import sys
import textwrap

# The kernel's own high-water mark: getrusage would report the parent's.
PEAK = """
import atexit, sys
peak = lambda: [line for line in open("/proc/self/status") if "VmHWM" in line]
atexit.register(lambda: sys.stderr.writelines(peak()))
"""
COMMAND_LINE = "from streammetrics.cli import main; main()"


def process(code, *arguments, **environment):
    """Run a new interpreter, and return its peak MB and its output."""
    done = subprocess.run(
        [sys.executable, "-c", PEAK + textwrap.dedent(code), *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | environment,
    )
    assert done.returncode == 0, done.stderr
    return int(done.stderr.split()[-2]) * 1024 / 1e6, done.stdout


def job(code, *arguments, check=bool, **environment):
    """A run that is a whole process, whose output must pass the check."""

    def run():
        memory, printed = process(code, *arguments, **environment)
        assert check(printed), printed[:2000]
        return f"{memory:,.0f} MB"

    return run
