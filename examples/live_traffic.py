"""Run `service.py` under gunicorn, send it traffic with late labels, and break the model halfway.

Meanwhile or afterwards, watch the drop:  streammetrics serve build/live
"""

import argparse
import collections
import itertools
import json
import os
import random
import socket
import subprocess
import sys
import time
import urllib.request
import uuid
from pathlib import Path

LABEL_DELAY = 1.0


def post(url, rows):
    urllib.request.urlopen(url, json.dumps(rows).encode(), timeout=60).close()


def send_traffic(url, seconds):
    post(f"{url}/predict", [])  # Waits until a worker is up.
    rng, unlabelled, sent = random.Random(0), collections.deque(), 0
    start = time.time()
    for tick in itertools.count():
        elapsed = time.time() - start
        if elapsed < seconds:
            signal = 2.0 if elapsed < seconds / 2 else 0.4  # An upstream feature goes stale.
            labels = [{"id": uuid.uuid4().hex, "outcome": rng.random() < 0.3} for _ in range(40)]
            rows = [
                {
                    "id": row["id"],
                    "feature": rng.gauss(signal * row["outcome"] - 1.5, 1),
                    "region": ("north", "south")[tick % 2],
                }
                for row in labels
            ]
            post(f"{url}/predict", rows)
            unlabelled.append((time.time() + LABEL_DELAY, labels))
            sent += len(rows)
        elif not unlabelled:
            return sent
        while unlabelled and unlabelled[0][0] < time.time():
            post(f"{url}/label", unlabelled.popleft()[1])
        time.sleep(0.02)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default="build/live")
    parser.add_argument("--seconds", type=float, default=40)
    options = parser.parse_args()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "gunicorn", "--preload", "--workers", "2"]
        command += ["--bind", f"fd://{listener.fileno()}", "--chdir", Path(__file__).parent]
        environment = os.environ | {"MONITOR_FOLDER": str(options.folder.resolve())}
        server = subprocess.Popen(
            [*command, "service:app"], env=environment, pass_fds=[listener.fileno()]
        )
        try:
            sent = send_traffic(f"http://127.0.0.1:{listener.getsockname()[1]}", options.seconds)
        finally:
            server.terminate()
            server.wait()
    print(f"{sent} rows sent. Now run: streammetrics serve {options.folder}")


if __name__ == "__main__":
    main()
