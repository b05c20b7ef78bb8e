"""Logs as they are: a file gives the clean file's result, or one line that names the cause."""

# ruff: noqa: F811
import bz2
import datetime
import json
import lzma
import os
import uuid
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from pytest import approx
from sklearn.metrics import roc_auc_score

from streammetrics.tables.formats import delimited, json_lines
from tests.command_line import (
    BINARY,
    BODY,
    CLEAN,
    HEADER,
    ROWS,
    S,
    Y,
    assert_holds,
    parsed,
    refusal,
    run,  # noqa: F401
    write,
)
from tests.support import binary, blank, draw, filled

TRIPLES = list(zip(Y.tolist(), S.tolist(), ROWS.region, strict=True))


@pytest.fixture(autouse=True, params=[301, 1 << 22], ids=["small blocks", "one block"])
def blocks(request, monkeypatch):
    for module in (delimited, json_lines):
        monkeypatch.setattr(module, "_BLOCK_BYTES", request.param)


def lines(header, row):
    return header + "".join(
        row.format(y=y, s=s, g=g, n=n + 1, q=1 - s) + "\n" for n, (y, s, g) in enumerate(TRIPLES)
    )


def as_parquet(columns, **options):
    sink = pa.BufferOutputStream()
    parquet.write_table(pa.table(columns), sink, **options)
    return sink.getvalue().to_pybytes()


def vectors(rows):
    """As Spark writes them, sparse where that is shorter."""
    return [
        {
            "type": 0,
            "size": len(row),
            "indices": list(np.flatnonzero(row)),
            "values": [v for v in row if v],
        }
        if 0 in row
        else {"type": 1, "size": None, "indices": None, "values": row}
        for row in rows
    ]


def nested(y, s, g):
    return {"truth": {"label": y}, "out": {"probs": [0 if y else 1 - s, s]}, "ctx": [{"region": g}]}


NESTED = "--label truth.label --score out.probs[1] --by ctx[0].region"
NAMED = "--label label --score model_score --by region"
NUMBERED = "--no-header --label 2 --score 3 --by 4"
FORMS = {
    "zstd": (lambda: pa.compress(CLEAN.encode(), "zstd", asbytes=True), NAMED),
    "bz2": (lambda: bz2.compress(CLEAN.encode()), NAMED),
    "xz": (lambda: lzma.compress(CLEAN.encode()), NAMED),
    "runs of spaces": (lambda: lines("", "  u{n}   {y}  {s} {g} "), NUMBERED),
    "single spaces": (lambda: lines("", "u{n} {y} {s} {g}"), NUMBERED),
    "no header, commas": (lambda: lines("", "u {n},{y},{s},{g}"), NUMBERED),
    "no header, tabs": (lambda: lines("", "a,b {n}\t{y}\t{s}\t{g}"), NUMBERED),
    "no header, semicolons": (lambda: lines("", "{n};{y};{s};{g}").replace(".", ","), NUMBERED),
    "spaces and a header": (lambda: lines("label  model_score region\n", "{y} {s}   {g}"), NAMED),
    "settings above the header": (lambda: "threshold,0.5,\n" + CLEAN, NAMED),
    "a title with the names": (lambda: "label and model_score by region\n" + CLEAN, NAMED),
    "write.table": (
        lambda: lines('"label" "model score" "region"\n', '"{n}" {y} {s} "{g}"'),
        NAMED,
    ),
    "write.table, tabs": (
        lambda: lines('"label"\t"model score"\t"region"\n', '"r{n}"\t{y}\t{s}\t"{g}"'),
        NAMED,
    ),
    "write.table, unquoted": (
        lambda: lines("label\tmodel_score\tregion\n", "{n}\t{y}\t{s}\t{g}"),
        NAMED,
    ),
    "write.table, text": (
        lambda: lines('"t" "label" "model score" "region"\n', r'"{n}" "a  \"b\" c" {y} {s} "{g}"'),
        NAMED,
    ),
    "a line break in the header": (lambda: 'label,"model\nscore",region\n' + BODY, NAMED),
    "JSON in a cell": (
        lambda: lines("j," + HEADER + "\n", '"\n{{\n""a"": {n}\n}}",{y},{s},{g}'),
        NAMED,
    ),
    "escaped quotes": (
        lambda: lines("t," + HEADER + "\n", r'"say \"a\", \\ and \"{n}\"",{y},{s},{g}'),
        NAMED,
    ),
    "escapes over lines": (
        lambda: lines("t," + HEADER + "\n", '"\\"a\\",\nb \\"",{y},{s},{g}'),
        NAMED,
    ),
    "a path that ends in a backslash": (
        lambda: lines("t," + HEADER + "\n", r'"C:\{n}\",{y},{s},{g}'),
        NAMED,
    ),
    "literal quotes": (
        lambda: lines("t\tlabel\tmodel score\tregion\n", '"a\t{y}\t{s}\t{g}'),
        NAMED + " --no-quotes",
    ),
    "labels from a database": (
        lambda: (
            lines(HEADER + "\n", "L{y},{s},{g}")
            .replace("L0", "0E-10")
            .replace("L1", "1.0000000000")
        ),
        NAMED,
    ),
    "labels from savetxt": (lambda: lines(HEADER + "\n", "{y:.18e},{s:.18e},{g}"), NAMED),
    "nested JSON": (lambda: "".join(json.dumps(nested(*row)) + "\n" for row in TRIPLES), NESTED),
    "nested Parquet": (
        lambda: as_parquet(pa.Table.from_pylist([nested(*row) for row in TRIPLES])),
        NESTED,
    ),
    "dots in the names": (
        lambda: "truth.label,out.probs[1],ctx[0].region,out\n" + BODY.replace("\n", ",x\n"),
        NESTED,
    ),
    "JSON text in CSV": (
        lambda: pd.DataFrame(
            [{k: json.dumps(v) for k, v in nested(*row).items()} for row in TRIPLES]
        ).to_csv(),
        NESTED,
    ),
    "NumPy's arrays in CSV": (
        lambda: lines("label,p,region\n", "{y},[{q}  {s} ],{g}"),
        NAMED.replace("model_score", "p[1]"),
    ),
    "Spark's vectors": (
        lambda: as_parquet(
            {
                "label": Y,
                "p": vectors([[0 if y else 1.0, s] for y, s, _ in TRIPLES]),
                "region": ROWS.region,
            }
        ),
        NAMED.replace("model_score", "p[1]"),
    ),
    "Spark's vectors in JSON": (
        lambda: pd.DataFrame(
            {
                "label": Y,
                "p": vectors([[0 if y else 1.0, s] for y, s, _ in TRIPLES]),
                "region": ROWS.region,
            }
        ).to_json(orient="records", lines=True),
        NAMED.replace("model_score", "p[1]"),
    ),
    "decimals": (
        lambda: as_parquet(
            {
                "label": pa.array(map(Decimal, Y.tolist()), pa.decimal128(20, 10)),
                "model_score": pa.array([Decimal(str(s)) for s in S], pa.decimal128(38, 6)),
                "region": ROWS.region,
            }
        ),
        NAMED,
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_files_result(run, form):
    content, options = FORMS[form]
    clean = parsed(run("eval", write(CLEAN, "clean.csv"), *NAMED.split(), "--json"))
    assert clean["roc_auc"] == pytest.approx(roc_auc_score(Y, S), abs=1e-12)
    assert parsed(run("eval", write(content()), *options.split(), "--json")) == clean


STRAY = 'text\tlabel\tmodel score\n"so it\t1\t.9\nfine\t0\t.2\nends"\t1\t.8\nok\t0\t.1\n'


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (
            STRAY.replace(".9", "True").replace(".2", "False").replace(".8", "80%"),
            BINARY,
            "like rows",
        ),
        ("y,p\n1,[0.1 ... 0.9]\n", ["--label", "y", "--score", "p[2]"], "is empty"),
        (STRAY, BINARY, "line 2 has a quote that makes one cell of 3 lines"),
        ('label,model score,t\n1,.9,"so\n0,.2,end"\n', BINARY, "give --no-quotes"),
        (CLEAN, ["--label", "label", "--score=-model score"], "with --lower-is-better"),
        (CLEAN, ["--label", "label", "--score", "1-model score"], "with --lower-is-better"),
        (
            "u1  spoof -3.2\nu2 bonafide  1.5\n",
            ["--label", "2", "--score", "3"],
            "give --no-header",
        ),
        ("u1,spoof,-3.2\n", BINARY, "give --no-header"),
        ("1,2,0.5\n0,1,0.2\n", ["--label", "1", "--score", "2"], "holds data"),
        ("0,1\n1,2\n0,1\n1,3\n", ["--label", "1", "--score", "2"], "below rows of data"),
        ("0,0.1,x\n" + CLEAN, BINARY, "below rows of data"),
        ("label,model score\n1,0,5\n0,0,25\n", BINARY, "has 3 cells where 2"),
        ("1,2\n", ["--no-header", "--label", "1", "--score", "3"], "no column '3'"),
        (
            "y,p0,p1,p2\n0,1,0,0\n1,0,1,0\n2,0,0,1\n",
            ["--label", "y", "--class-scores", "p0,p1,p2"],
            "0=p0,1=p1,2=p2",
        ),
        (
            "y,.pred_a,.pred_b\nb,0,1\na,1,0\n",
            ["--label", "y", "--class-scores", ".pred_a,.pred_b"],
            "a=.pred_a,b=.pred_b",
        ),
        ("y,A,B\nA,1,0\nB,0,1\nA-,1,0\n", ["--label", "y", "--class-scores", "A,B"], "is 'A-'"),
        (CLEAN + "-1,0.5,x\n", BINARY, "--ignore-label"),
        (CLEAN + "1,TRUE,x\n", BINARY, "is 'TRUE'"),
        ('{"label": 1, "model score": [0.1, 0.9]}', BINARY, "--score 'model score[1]'"),
        ('{"label": 1, "out": {"p": 1}}', ["--label", "label", "--score", "out.q"], "'out.p'"),
        (
            as_parquet({"y": [1], "out": [{"p": 1}]}),
            ["--label", "y", "--score", "out.q"],
            "fields found there are 'p'",
        ),
        (
            as_parquet({"y": [1, 0], "p": [[1, 2], [1]]}),
            ["--label", "y", "--score", "p[1]"],
            "row 2, column 'p[1]' is empty",
        ),
        (
            as_parquet({"y": [1, 0, 1], "p": [[1, 2], [1], [0, 1]]}),
            ["--label", "y", "--class-scores", "p"],
            "a list of 2",
        ),
        (
            as_parquet({"y": [1, 0], "p": [[1, 2], [0, 1]]}),
            ["--label", "y", "--class-scores", "p", "--threshold", "0.9"],
            "--threshold does not apply to multiclass",
        ),
        (CLEAN, ["--label", "label", "--class-scores", "model score"], "use --score"),
        (CLEAN, [*BINARY, "--by", "region.code"], "no column 'region.code'"),
        (CLEAN, [*BINARY, "--bands", "region=1,2"], "is 'north': expected a number"),
        (CLEAN, [*BINARY, "--bands", "region=2,1"], "rising numbers"),
        (
            CLEAN,
            [*BINARY, "--ignore-label", "0", "--ignore-label", "1"],
            "300 have an ignored label",
        ),
        (
            "p,k,n\n.5,3,2\n",
            ["--score", "p", "--positives", "k", "--total", "n"],
            "no more than the column 'n'",
        ),
        (
            "p,k,n\n.5,0.3,2\n",
            ["--score", "p", "--positives", "k", "--total", "n"],
            "a whole number",
        ),
        (pa.compress(CLEAN.encode(), "zstd", asbytes=True)[:-20], BINARY, "rows.csv: Truncated"),
        (bz2.compress(CLEAN.encode())[:-20], BINARY, "rows.csv: Compressed file ended"),
        (
            as_parquet(
                {"label": [1], "model score": [1], "t": [datetime.datetime(9999, 1, 1)]},
                use_deprecated_int96_timestamps=True,
            ),
            [*BINARY, "--time", "t"],
            "column 't' is '9999-01-01",
        ),
    ],
    ids=lambda value: value[-25:] if isinstance(value, str) else "",
)
def test_each_refusal_names_the_cause_and_writes_nothing(run, content, options, message):
    assert message in refusal(run("eval", write(content), *options, "--save", "out.npz"))
    assert os.listdir() == ["rows.csv"]


def test_the_remedies_for_a_stray_quote(run):
    counts = [
        parsed(run("eval", write(STRAY), *BINARY, flag, "--json"))["count"]
        for flag in ("--no-quotes", "--quotes")
    ]
    assert counts == [4, 2]


def test_an_option_given_twice_is_crossed_or_refused(run):
    write(ROWS.assign(half=np.arange(300) % 2, **{"a, b": "c"}).to_csv())
    for by in (["region,half"], ["region", "--by", "half"]):
        found = parsed(run("eval", "rows.csv", *BINARY, "--by", *by, "--json"))["segments"]
        assert [row["name"] for row in found] == ["007, 0", "007, 1", "north, 0", "north, 1"]
        assert_holds(found[3], binary(Y, S, mask=(ROWS.region == "north") & (ROWS.index % 2 == 1)))
    assert (
        parsed(run("eval", "rows.csv", *BINARY, "--by", '"a, b"', "--json"))["segments"][0]["name"]
        == "c"
    )
    for command in (["eval", "rows.csv", *BINARY], ["show", "x"]):
        twice = run(*command, "--threshold", "0.1", "--threshold=0.2")
        assert (twice.code, "--threshold is given twice" in twice.err) == (2, True)


def test_hard_predictions_and_low_scores(run):
    write(ROWS.assign(**{"model score": S > 0.5, "distance": -S}).to_csv())
    assert_holds(parsed(run("eval", "rows.csv", *BINARY, "--json")), binary(Y, S > 0.5))
    found = parsed(
        run(
            "eval",
            "rows.csv",
            "--label",
            "label",
            "--score",
            "distance",
            "--lower-is-better",
            "--json",
        )
    )
    assert found["roc_auc"] == pytest.approx(roc_auc_score(Y, S))


def test_a_decimal_at_the_threshold_is_flagged(run):
    scores = pa.array([Decimal("0.8")], pa.decimal128(38, 6))
    write(as_parquet({"label": [1], "model score": scores}))
    assert parsed(run("eval", "rows.csv", *BINARY, "--threshold", "0.8", "--json"))["recall"] == 1


def test_keys_of_other_types_are_readable_and_distinct(run):
    ids = [uuid.UUID(int=7), uuid.UUID(int=2**127)]
    for keys, names in [
        (pa.array([i.bytes for i in ids], pa.uuid()), list(map(str, ids))),
        (pa.array([b"\xff\x00", b"de"]), ["de", "ff00"]),
        (
            pa.array([Decimal(10**17 + i) for i in (1, 2)], pa.decimal128(38, 0)),
            [str(10**17 + i) for i in (1, 2)],
        ),
        (pa.array([1e15, np.nan]), [str(10**15), "(missing)"]),
    ]:
        write(as_parquet({"label": [0, 1], "model score": [0, 1], "g": keys}))
        assert [
            row["name"]
            for row in parsed(run("eval", "rows.csv", *BINARY, "--by", "g", "--json"))["segments"]
        ] == names


def test_segments_that_differ_only_in_spelling(run):
    write("label,model score,g\n1,1,Köln\n0,0,Ko\u0308ln\n1,1,köln.\n")
    found = parsed(run("eval", "rows.csv", *BINARY, "--by", "g", "--json"))
    assert [row["count"] for row in found["segments"]] == [2, 1]
    assert "split by their spelling, such as 'Köln' and 'köln.'" in found["notes"][-1]


def test_classes_by_other_names_and_from_one_list(run):
    y, s = draw("multiclass")
    expected, pets = filled(blank("multiclass"), y, s), np.array(["cat", "dog", "<=50K"])
    write(
        as_parquet(
            {
                "y": y,
                "pet": pets[y],
                "probs": s.tolist(),
                **dict(zip(["p0", "p1", "<=50K"], s.T, strict=True)),
            }
        )
    )
    for options in ["y probs", "y 0=p0,1=p1,2=<=50K", "pet cat=probs[0],dog=p1,<=50K=probs[2]"]:
        label, scores = options.split()
        assert_holds(
            parsed(run("eval", "rows.csv", "--label", label, "--class-scores", scores, "--json")),
            expected,
        )
    y, s = draw("multilabel")
    write(
        pd.DataFrame({"tags": y.tolist(), "p": s.tolist()}).to_json(
            orient="records", lines=True, double_precision=15
        )
    )
    found = parsed(
        run(
            "eval",
            "rows.csv",
            "--label",
            "tags",
            "--class-scores",
            "p",
            "--threshold",
            "0.4",
            "--json",
        )
    )
    assert_holds(found, filled(blank("multilabel", thresholds=[0.4]), y, s))


@pytest.mark.parametrize("writer", ["to_csv", "to_parquet", "to_json"])
@pytest.mark.parametrize("names", [["a=1", "b=2", "c=3"], ["a=1", "b=1", "c=1"]])
def test_columns_named_like_pairs_are_the_classes(run, writer, names):
    y, s = draw("multiclass")
    rows = pd.DataFrame(s, columns=names).assign(y=np.array(names)[y], **{"1": 0.5, "2": 0, "3": 1})
    lines = {"orient": "records", "lines": True, "double_precision": 15}
    write(getattr(rows, writer)(**lines if writer == "to_json" else {}))
    options = ["--class-scores", ",".join(names), "--json"]
    found = parsed(run("eval", "rows.csv", "--label", "y", *options))
    assert [row["name"] for row in found["classes"]] == names
    assert found["accuracy"] == approx(np.mean(s.argmax(axis=1) == y))
    found = parsed(run("drift", "rows.csv", "rows.csv", *options))
    assert [row["name"] for row in found["classes"]] == names


def test_scores_named_like_pairs_are_not_read_from_the_labels(run):
    (y, s), labels = draw("multilabel"), ["red", "big", "old"]
    scores = ["colour=red", "size=big", "age=old"]
    rows = pd.DataFrame(np.hstack([y, s]), columns=labels + scores)
    options = ["--label", ",".join(labels), "--class-scores", ",".join(scores), "--json"]
    found = parsed(run("eval", write(rows.to_csv()), *options))
    assert found["roc_auc"] == approx(roc_auc_score(y, s))
    other = write(rows[labels].to_csv(), "other.csv")
    for files in (["rows.csv", other], [other, "rows.csv"]):
        assert "score columns are not those" in refusal(run("eval", *files, *options))


def test_ignored_labels_are_counted_and_left_out_unchecked(run):
    write(CLEAN + "-1,0.5,x\nUnknown,,y\n,0.3,z\n")
    ignored = ["--ignore-label=-1", "--ignore-label", "unknown", "--ignore-label", "NA"]
    found = parsed(run("eval", "rows.csv", *BINARY, *ignored, "--by", "region", "--json"))
    assert_holds(found, binary(Y, S))
    assert (
        found["ignored"],
        found["skipped"],
        [row["count"] > 0 for row in found["segments"]],
    ) == (3, 0, [True] * 2 + [False] * 3)
    y, s = draw("multilabel")
    y[::7, 1] = -1
    write(pd.DataFrame(np.hstack([y, s]), columns=list("abcxyz")).to_csv())
    found = parsed(
        run("eval", "rows.csv", "--label", "a,b,c", "--class-scores", "x,y,z", ignored[0], "--json")
    )
    assert_holds(found, filled(blank("multilabel", ignore_label=-1), y, s))


@pytest.mark.parametrize("writer", ["to_csv", "to_parquet"])
def test_a_jobs_output_folder(run, writer):
    days = np.array(["2024-01-01", "2024-01-02", "a%2Fb", "__HIVE_DEFAULT_PARTITION__"])[
        np.arange(300) % 4
    ]
    for day, rows in ROWS.groupby(days):
        Path(f"out/day={day}").mkdir(parents=True)
        write(getattr(rows, writer)(), f"out/day={day}/part-0")
        for name in ("part-1", "_SUCCESS", ".part-0.crc"):
            write("" if name != ".part-0.crc" else "crc", f"out/day={day}/{name}")
    write("", "out/_SUCCESS")
    for source in ("out", "out/", "out/*", "out/*/*"):
        found = parsed(run("eval", source, *BINARY, "--by", "day", "--json"))
        assert_holds(found, binary(Y, S))
        assert [row["name"] for row in found["segments"]] == [
            "2024-01-01",
            "2024-01-02",
            "a/b",
            "(missing)",
        ]
    assert len(parsed(run("eval", "out", *BINARY, "--by", "day,region", "--json"))["segments"]) == 8
    assert (
        len(parsed(run("eval", "out/day=2*", *BINARY, "--time", "day", "--json"))["periods"]) == 2
    )
    assert "given twice" in refusal(run("eval", "out", "out/day=2024-01-01", *BINARY))
    write(CLEAN, "out/_old.csv")
    assert "such as out/_old.csv" in parsed(run("eval", "out", *BINARY, "--json"))["notes"][0]
    Path("out/_delta_log").mkdir()
    write("{}", "out/_delta_log/0.json")
    for source in ("out", "out/*"):
        assert "Delta table" in refusal(run("eval", source, *BINARY))


def test_a_header_of_50000_columns(run):
    spare = ",".join(f"feature_{i}" for i in range(50_000))
    write(f"{spare},label,model score\n" + "".join(f"{'0,' * 50_000}{y},{y}\n" for y in (0, 1, 1)))
    found = parsed(run("eval", "rows.csv", *BINARY, "--json"))
    assert (found["count"], found["roc_auc"]) == (3, 1)


def test_numbers_in_a_time_column_have_one_reading(run):
    def starts(times, *options):
        write("label,model score,t\n" + "".join(f"1,1,{t}\n" for t in times))
        result = run(
            "eval", "rows.csv", *BINARY, "--time", "t", "--every", "1y", "--json", *options
        )
        return result.err or [row["start"][:4] for row in parsed(result)["periods"]]

    assert starts([2001011200, 2001019999, 2001025555]) == ["2033"]
    assert starts([2001019999] * 500 + [2001011200] * 500) == ["2033"]
    assert starts([2001011200, 2002011200]) == ["2001", "2002"]
    assert "--time-format" in starts([2001011200, 2002011200, 2001019999], "--skip-invalid")
    assert "is '20240231'" in starts([20240131, 20240231])


def test_grouped_rows_give_what_the_rows_would(run):
    rows = ROWS.assign(old=S.round(1), new=(S + 0.2 * Y).round(1))
    groups = rows.groupby(["region", "old", "new"]).label.agg(["sum", "count"])
    common = ["--score", "old,new", "--by", "region", "--metric", "mcc", "--json"]
    raw = parsed(run("eval", write(rows.to_csv()), "--label", "label", *common))
    grouped = parsed(
        run("eval", write(groups.to_csv()), "--positives", "sum", "--total", "count", *common)
    )
    assert grouped["models"] == raw["models"]
    for ours, theirs in zip(grouped["differences"], raw["differences"], strict=True):
        assert ours["difference"] == pytest.approx(theirs["difference"])
        assert ours["high"] - ours["low"] == pytest.approx(theirs["high"] - theirs["low"], rel=0.3)


def test_bands_hold_their_lower_edge_and_sort_as_numbers(run):
    ages = np.array([5, 9.5, 18, 99, 100, np.nan])[np.arange(300) % 6]
    write(ROWS.assign(age=ages).to_csv())
    found = parsed(
        run("eval", "rows.csv", *BINARY, "--by", "age", "--bands", "age=9.5,18,100", "--json")
    )
    assert [(row["name"], row["count"]) for row in found["segments"]] == [
        ("<9.5", 50),
        ("9.5 to <18", 50),
        ("18 to <100", 100),
        (">=100", 50),
        ("(missing)", 50),
    ]
    assert_holds(found["segments"][2], binary(Y, S, mask=(ages >= 18) & (ages < 100)))


def test_entries_with_spaces_in_lists_of_text(run):
    cells = ['["New York", "x"]', "['New Delhi' 'x']", '["a,b"]']
    write(pd.DataFrame({"label": 1, "model score": 1, "tags": cells}).to_csv())
    found = parsed(run("eval", "rows.csv", *BINARY, "--by", "tags[0]", "--json"))
    assert [row["name"] for row in found["segments"]] == ["New Delhi", "New York", "a,b"]


def test_a_glob_does_not_reach_round_a_folders_guards(run):
    for name in ("out/part-0.csv", "out/_temporary/0/part-0.csv", "out/_delta_log/0.json"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        write(CLEAN, name)
    found = parsed(run("eval", "out/**/*.csv", *BINARY, "--json"))
    assert (found["count"], "Delta" in found["notes"][0], "hidden" in found["notes"][1]) == (
        300,
        True,
        True,
    )
