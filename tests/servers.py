"""Programs that tests start on the loopback address."""

import subprocess
import sys
import urllib.request
from contextlib import contextmanager

from tests.support import eventually, free_port


def get(url):
    with urllib.request.urlopen(url, timeout=60) as response:
        return response.read().decode()


@contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def serving(*arguments, port=None, **process_options):
    port = port or free_port()
    command = [sys.executable, "-m", "streammetrics", "serve", *arguments, "--port", port]
    with running(*command, **process_options):
        eventually(lambda: get(f"http://127.0.0.1:{port}/metrics"))
        yield f"http://127.0.0.1:{port}"
