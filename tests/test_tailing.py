"""Each whole line of a log comes once, whatever happens to its files."""

import gzip
import os
import random
import shutil
from collections import Counter

import pytest

from streammetrics.tables.logs import tailing
from streammetrics.tables.logs.tailing import Tail
from tests.support import eventually


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    monkeypatch.setattr(tailing, "_LONGEST_PAUSE", 0)


def append(path, text):
    with open(path, "ab") as file:
        file.write(text if isinstance(text, bytes) else text.encode())


def numbered(first, stop):
    return "".join(f"line {number}\n" for number in range(first, stop))


def drained(pieces):
    return "".join(piece.text for piece in iter(pieces.__next__, None))


def test_rotation_and_truncation(tmp_path):
    log, tail = tmp_path / "log", Tail([str(tmp_path / "log")], "utf-8")
    pieces = tail.pieces()
    assert (drained(pieces), tail.troubles) == ("", [f"{log} does not exist yet"])
    append(log, "a\nhalf é".encode()[:-1])
    assert (drained(pieces), tail.troubles) == ("a\n", [])
    append(log, "é\n".encode()[1:])
    assert drained(pieces) == "half é\n"
    append(log, "b\n")
    log.rename(tmp_path / "log.1")
    assert (drained(pieces), tail.troubles) == ("b\n", [f"{log} does not exist"])
    append(log, "new\n")
    append(tmp_path / "log.1", "straggler\n")
    assert drained(pieces) == "straggler\nnew\n"
    log.write_text("truncated, and longer than before\n")
    assert drained(pieces) == "truncated, and longer than before\n"
    log.write_bytes(b"\0" * 500 + b"after a hole\n")
    assert drained(pieces) == "after a hole\n"
    append(log, "x\n")
    assert (drained(pieces), tail.losses) == ("x\n", {})


def test_a_named_pipe_with_one_writer_after_another(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    pieces, got = Tail([str(tmp_path / "pipe")], "utf-8").pieces(), []
    next(pieces), next(pieces)
    for text in ("a\nb", "c\n"):
        append(tmp_path / "pipe", text)
        eventually(lambda text=text: got.append(drained(pieces)) or text[-1] in got[-1])
    assert "".join(got) == "a\nb\nc\n"


def test_a_longer_copy_takes_its_place_twice_while_the_reader_is_behind(tmp_path):
    append(log := tmp_path / "log", numbered(0, 600_000))
    pieces = Tail([str(log)], "utf-8").pieces()
    got = ""
    for stop in (600_005, 600_010):
        got += next(pieces).text
        append(tmp_path / ".copy", numbered(0, stop))
        (tmp_path / ".copy").rename(log)
    assert got + drained(pieces) + drained(pieces) == numbered(0, 600_010)


@pytest.mark.parametrize("pattern", ["log*", "log"])
def test_two_rotations_between_two_looks(tmp_path, pattern):
    append(log := tmp_path / "log", numbered(0, 100))
    pieces = (tail := Tail([str(tmp_path / pattern)], "utf-8")).pieces()
    got = drained(pieces)
    for turn in (1, 2):
        log.rename(tmp_path / f"log.{3 - turn}")
        append(log, numbered(100 * turn, 100 * turn + 100))
    append(tmp_path / "log.3.gz", gzip.compress(b"older\n"))
    lines = (got + drained(pieces)).splitlines()
    assert len(lines) == len(set(lines)) == (300 if pattern == "log*" else 200)
    assert ["log.1 was not read" in loss for loss in tail.losses] == [True] * (pattern == "log")


def test_pods_whose_logs_begin_alike_are_each_read(tmp_path):
    pieces, banner = Tail([str(tmp_path / "*")], "utf-8").pieces(), "starting\nready\n"
    for pod in "ab":
        append(tmp_path / pod, banner)
    got = drained(pieces)
    for pod in "abab":
        append(tmp_path / pod, f"from {pod}\n")
        got += drained(pieces)
    assert [got.count(f"from {pod}") for pod in "ab"] == [2, 2]


def test_more_old_files_than_may_be_open(tmp_path):
    for number in range(300):
        append(path := tmp_path / f"log.{number}", numbered(number, number + 1))
        os.utime(path, (number, number))
    before, pieces = len(os.listdir("/dev/fd")), Tail([str(tmp_path / "*")], "utf-8").pieces()
    assert drained(pieces) == numbered(0, 300)
    assert len(os.listdir("/dev/fd")) < before + 10
    append(tmp_path / "log.7", "more\n")
    assert drained(pieces) == "more\n"


@pytest.mark.parametrize("seed", range(30))
def test_any_order_of_writes_rotations_copies_and_looks(tmp_path, seed):
    rng, log, written, got = random.Random(seed), tmp_path / "log", 0, ""
    pieces = Tail([f"{log}*"], "utf-8").pieces()
    log.write_text("header\n")
    for step in range(60):
        match rng.choice(["write", "write", "look", "rename", "copytruncate", "rsync"]):
            case "write":
                append(log, numbered(written, written := written + rng.choice([1, 3000])))
            case "look":
                got += drained(pieces)
            case "rename" | "copytruncate" as how:
                (os.rename if how == "rename" else shutil.copy)(log, f"{log}.{step}")
                got += drained(pieces) if rng.random() < 0.3 else ""
                log.write_text("header\n")
            case "rsync":
                os.rename(shutil.copy(log, tmp_path / ".copy"), log)
    lines = Counter((got + drained(pieces) + drained(pieces)).splitlines())
    del lines["header"]
    assert lines == Counter(numbered(0, written).splitlines())


@pytest.mark.parametrize("lines", [5, 5000])
def test_a_torn_line_is_cut_off_after_a_crash(tmp_path, lines):
    append(log := tmp_path / "log", numbered(0, lines) + "tor")
    pieces = Tail([str(log)], "utf-8").pieces()
    got = drained(pieces)
    os.truncate(log, log.stat().st_size - 3)
    for line in (lines, lines + 1):
        got += drained(pieces)
        append(log, numbered(line, line + 1))
    assert got + drained(pieces) == numbered(0, lines + 2)


@pytest.mark.parametrize("in_place", [False, True])
def test_a_log_is_trimmed_to_its_last_lines(tmp_path, in_place):
    append(log := tmp_path / "log", numbered(0, 5000))
    pieces = Tail([str(log)], "utf-8").pieces()
    got = drained(pieces)
    append(log, numbered(5000, 5002))
    (trimmed := log if in_place else tmp_path / "trimmed").write_text(numbered(4000, 5005))
    trimmed.rename(log)
    assert got + drained(pieces) + drained(pieces) == numbered(0, 5005)
