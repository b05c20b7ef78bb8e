"""Damage shards in seeded ways, under a memory cap. Anything but a ValueError is a failure."""

import io
import json
import random
import resource
from pathlib import Path

import numpy as np

import streammetrics as sm

ODD_VALUES = [
    None,
    -1,
    0,
    2**63,
    10**30,
    1e308,
    -0.5,
    "x",
    "",
    [],
    [[]],
    {},
    {"a": 1},
    True,
    400_000,
]


def damaged_bytes(data, rng):
    at = rng.randrange(len(data))
    flipped = bytes([data[at] ^ 1 << rng.randrange(8)])
    size = rng.choice([b"\xff\xff\xff\x7f", b"\xff" * 4, b"\0" * 4])
    return rng.choice(
        [data[:at], data[:at] + flipped + data[at + 1 :], data[:at] + size + data[at + 4 :]]
    )


def lying_content(data, rng):
    """A sound container, so that the checksum does not save the reader."""
    arrays = dict(np.load(io.BytesIO(data)))
    name = rng.choice(["header", *(name for name, array in arrays.items() if len(array))])
    if name == "header":
        node = header = json.loads(arrays[name].tobytes())
        while True:
            key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if not (isinstance(node[key], dict | list) and node[key] and rng.random() < 0.9):
                break
            node = node[key]
        node[key] = rng.choice(ODD_VALUES)
        arrays[name] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    else:
        arrays[name] = arrays[name].astype(np.result_type(arrays[name], np.int64))
        arrays[name][rng.randrange(len(arrays[name]))] = rng.choice([-1, 0, 3, 2**31, 2**63 - 1])
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def run(rounds):
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**29,) * 2)
    rng, refused = random.Random(0), 0
    for path in sorted(Path(__file__).parent.glob("format_*/*.npz")):
        data = path.read_bytes()
        intact = sm.from_bytes(data).to_bytes()
        for damage in [damaged_bytes, lying_content] * rounds:
            try:
                loaded = sm.from_bytes(damage(data, rng))
            except ValueError:
                refused += 1
            else:
                stored = loaded.to_bytes()
                assert stored == (
                    intact if damage is damaged_bytes else sm.from_bytes(stored).to_bytes()
                )
    print(refused)
