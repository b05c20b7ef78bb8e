"""Arrow reads the blocks that it can, and they give what Python's decoder would."""

import json

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import streammetrics as sm
from streammetrics.tables.formats import json_lines, typed_json
from streammetrics.tables.formats.columns import Wanted
from streammetrics.tables.formats.typed_json import TypedJson
from tests.support import draw

Y, S = draw(rows=600)
LINES = [
    json.dumps({"y": y, "out": {"p": s}, "k": f"2024-01-0{at % 3 + 1}", "t": 1.7e9 + at / 2})
    for at, (y, s) in enumerate(zip(Y.tolist(), S.tolist(), strict=True))
]
GOOD = '{"y": 1, "out": {"p": 0.5}, "k": "a", "t": 1700000000}'
ODD = {
    "another spelling": GOOD.replace('"k"', '"K"'),
    "another spelling within": GOOD.replace('"p"', '"P"'),
    "both spellings": GOOD.replace('"k"', '"K": "b", "k"'),
    "a key twice": GOOD.replace('"k"', '"k": "b", "k"'),
    "a new key": GOOD.replace('"k"', '"other": [1, {}], "k"'),
    "no segment": GOOD.replace('"k": "a", ', ""),
    "a number as a segment": GOOD.replace('"a"', "1.10"),
    "half a surrogate pair": GOOD.replace('"a"', r'"\udc00"'),
    "a score as text": GOOD.replace("0.5", '"0.5"'),
    "a huge score": GOOD.replace("0.5", "1" + "0" * 30),
    "a score past float64": GOOD.replace("0.5", "1e999"),
    "NaN": GOOD.replace("0.5", "NaN"),
    "no score": GOOD.replace("0.5", "null"),
    "true": GOOD.replace('"y": 1', '"y": true'),
    "a bad label": GOOD.replace('"y": 1', '"y": 2'),
    "a blank line": f"\n{GOOD}",
    "spaces": f" {GOOD} ",
    "a carriage return": f"{GOOD}\r",
    "one within": GOOD.replace(' "k"', '\r"k"'),
    "two on a line, and a blank one": f"{GOOD}{GOOD}\n",
    "one on two lines, and two on one": GOOD.replace('{"p', '\n{"p') + GOOD,
    "null": "null",
    "a torn line": GOOD[:20],
    "a long line": GOOD.replace('"k"', f'"x": "{"." * 2500}", "k"'),
    "deep nesting": GOOD.replace('"k"', f'"x": {"[" * 200}{"]" * 200}, "k"'),
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(json_lines, "_BLOCK_BYTES", 4000)
    monkeypatch.setattr(typed_json, "_BYTES_IN_CACHE", 500)


def evaluated(path, **more):
    return sm.evaluate(path, label="y", score="out.p", by="k", time="t", **more)


def test_arrow_reads_every_block_once_it_has_seen_the_first_lines(tmp_path, monkeypatch):
    (path := tmp_path / "rows").write_text("\n".join(LINES))
    decoded, original = [], json_lines.JsonLines.decoded

    def watched(self, lines, done):
        decoded.append(done)
        return original(self, lines, done)

    monkeypatch.setattr(json_lines.JsonLines, "decoded", watched)
    found = evaluated(path).to_dict()
    assert (decoded, found["roc_auc"]) == ([0], pytest.approx(roc_auc_score(Y, S), abs=1e-12))
    assert [each["name"] for each in found["segments"]] == [f"2024-01-0{d}" for d in (1, 2, 3)]


@pytest.mark.parametrize("odd", ODD)
def test_an_odd_line_gives_what_it_does_without_arrow(tmp_path, monkeypatch, odd):
    (path := tmp_path / "rows").write_text("\n".join([*LINES[:400], ODD[odd], *LINES[400:], ""]))

    def outcome():
        try:
            return evaluated(path).to_frame(), ""
        except ValueError as error:
            return evaluated(path, skip_invalid=True).to_frame(), str(error).partition(" is ")[0]

    frame, fault = outcome()
    monkeypatch.setattr(TypedJson, "columns", lambda *_: None)
    expected, its_fault = outcome()
    pd.testing.assert_frame_equal(frame, expected)
    assert fault == its_fault
    assert not fault or "row 401" in fault


def test_a_log_of_scores_and_of_labels_in_turn():
    reader = json_lines.JsonLines(Wanted(["id", "p", "y"], numbers={"p"}), is_log=True)
    scored, labelled = '{"id": 9007199254740993, "p": 0.5}', '{"id": 1, "y": 1}'
    reader.decoded([scored], 0)
    assert reader.typed(f"{labelled}\n") is None
    reader.decoded([labelled], 1)
    found = {k: v.to_pylist() for k, v in reader.typed(f"{scored}\n{labelled}\n").items()}
    assert found == {"id": [2**53 + 1, 1], "p": [0.5, None], "y": [None, 1]}
    assert reader.typed('{"id": 1, "Y": 1}\n') is None


@pytest.mark.parametrize("nest", [dict, lambda inner: {"out": inner}])
def test_the_exact_spelling_wins_though_it_comes_late(tmp_path, nest):
    rows = (
        {"y": int(y)} | nest({"P": 0.5} | ({"p": s} if at > 400 else {}))
        for at, (y, s) in enumerate(zip(Y, S, strict=True))
    )
    (path := tmp_path / "rows").write_text("\n".join(map(json.dumps, rows)))
    found = sm.evaluate(path, label="y", score="p" if nest is dict else "out.p").to_dict()
    assert found["roc_auc"] == pytest.approx(roc_auc_score(Y, [0.5] * 401 + [*S[401:]]))


def test_the_order_of_day_and_month_is_settled_on_a_whole_block(tmp_path, monkeypatch):
    monkeypatch.setattr(json_lines, "_BLOCK_BYTES", 1 << 22)
    rows = ({"y": n % 2, "p": 0.5, "t": f"{n // 300 + 1:02}/03/2024"} for n in range(6000))
    (path := tmp_path / "rows").write_text("\n".join(map(json.dumps, rows)))
    assert len(sm.evaluate(path, label="y", score="p", time="t").to_dict()["periods"]) == 20
