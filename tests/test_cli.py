# ruff: noqa: F811
import gzip
import json
import subprocess
import sys
import zlib

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score

import streammetrics as sm
from streammetrics.tables.formats import delimited
from tests.command_line import (
    BINARY,
    BODY,
    CLEAN,
    HEADER,
    ROWS,
    Result,
    S,
    Y,
    assert_holds,
    parsed,
    run,  # noqa: F401
    write,
)
from tests.support import binary, blank, draw, filled, python, shared


def relabelled(no, yes):
    return ROWS.assign(label=np.where(Y, yes, no)).to_csv(index=False)


SAVED_AS = {
    "clean": lambda: CLEAN,
    "tabs": lambda: ROWS.to_csv(index=False, sep="\t"),
    "semicolons and decimal commas": lambda: ROWS.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": lambda: ROWS.to_csv(index=False, decimal=","),
    "byte order mark and CRLF": lambda: "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "carriage returns": lambda: CLEAN.replace("\n", "\r"),
    "other headers": lambda: " LABEL ,Model_Score,Region\n" + BODY,
    "spaces": lambda: CLEAN.replace(",", " , "),
    "all quoted": lambda: ROWS.to_csv(index=False, quoting=1),
    "spaces before quotes": lambda: ROWS.to_csv(index=False, quoting=1).replace(",", ", "),
    "true and false": lambda: relabelled("False", " TRUE"),
    "yes and no": lambda: relabelled("no", "Yes"),
    "float labels": lambda: relabelled("0.0", "1.0"),
    "empty rows": lambda: CLEAN.replace("\n", "\n\n,,\n  \n", 5) + "\n\n",
    "title": lambda: 'Scores, "final"; by label\n\n' + CLEAN,
    "spare separators": lambda: HEADER + "\n" + BODY.replace("\n", ",\n"),
    "one spare separator": lambda: HEADER + "\n" + BODY.replace("\n", ",\n", 1),
    "spare separator in the header": lambda: HEADER + ",\n" + BODY,
    "json keys in two cases": lambda: SAVED_AS["json lines"]().replace("region", "Region", 9),
    "no last line break": lambda: CLEAN.rstrip(),
    "notes": lambda: ROWS.assign(note='#1 "a",\nb')[["note", *ROWS]].to_csv(index=False),
    "inch marks": lambda: CLEAN.replace("\n", ',5" disk\n'),
    "percentages": lambda: ROWS.assign(**{"model score": [f"{100 * s:.2f}%" for s in S]}).to_csv(),
    "gzip": lambda: gzip.compress(CLEAN.encode()),
    "json lines": lambda: ROWS.assign(label=Y > 0).to_json(orient="records", lines=True),
    "parquet": lambda: ROWS.astype({"region": "category"}).to_parquet(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_people_save_them(run, form, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 301)
    found = parsed(run("eval", write(SAVED_AS[form]()), *BINARY, "--by", "region", "--json"))
    assert_holds(found, binary(Y, S))
    assert [segment["name"] for segment in found["segments"]] == ["007", "north"]
    assert_holds(found["segments"][1], binary(Y, S, mask=ROWS.region == "north"))


def test_no_type_is_inferred_from_early_rows(run):
    write("label,model score\n" + "0,0\n" * 50_000 + "1,0.4\n")
    assert parsed(run("eval", "rows.csv", *BINARY, "--json"))["roc_auc"] == 1


@pytest.mark.parametrize("form", ["title", "gzip", "json lines"])
def test_standard_input(form):
    data = SAVED_AS[form]()
    command = [sys.executable, "-m", "streammetrics", "eval", "-", *BINARY, "--json"]
    done = subprocess.run(
        command, input=data if form == "gzip" else data.encode(), capture_output=True
    )
    assert_holds(parsed(Result(done.returncode, done.stdout, done.stderr.decode())), binary(Y, S))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("Title\nlabel;p\n1;2", [], "no column 'model score'; the columns found are 'label', 'p'"),
        ("t\n\n" + CLEAN + "\n1,high,x", [], "rows.csv: row 305, column 'model score' is 'high'"),
        (CLEAN + "1,,x", [], "row 302, column 'model score' is empty"),
        (CLEAN + ",,north", [], "row 302, column 'label' is empty"),
        (CLEAN + "spam,0.5,x", [], "'spam': expected 0/1, true/false or yes/no; for other labels"),
        (CLEAN + "NA,0.5,x", ["--pos-label", "1"], "column 'label' is 'NA'"),
        (CLEAN + "1,0,5,x", [], "row 302 has 4 cells where 3 are expected"),
        (CLEAN + '1,0.5,"x\n0,0.1,y', [], "never closed"),
        (CLEAN + '1,"0,5",x', [], "both '.' and ','"),
        ('label,model score\n1,"1,234"', [], "--decimal"),
        (relabelled("ham", "spam"), ["--pos-label", "junk"], "the labels seen are 'ham', 'spam'"),
        (
            CLEAN,
            ["--by", "model score", "--max-segments", "5"],
            "raise the limit with --max-segments",
        ),
        (CLEAN, ["--weight", "region"], "column 'region' is 'north'"),
        (CLEAN, ["--require", "auc>0.5"], "knows count, roc_auc"),
        (CLEAN, ["--require", "roc_auc"], "in quotes"),
        (CLEAN, ["--best", "speed"], "one of accuracy"),
        (CLEAN, ["rows.csv"], "given twice"),
        (CLEAN, ["absent*.csv"], "absent*.csv: no such file"),
        (CLEAN, ["--report", "rows.csv"], "one of the inputs"),
        (CLEAN, ["--report", "no/report.html"], "folder is missing"),
        (CLEAN.encode("utf-16"), [], "--encoding utf-16"),
        (gzip.compress(CLEAN.encode())[:-20], [], "rows.csv: Compressed file ended"),
        (ROWS.to_parquet()[:-20], [], "rows.csv: Parquet"),
        (ROWS.assign(label=[[1]] * 300).to_parquet(), [], "column 'label' holds list"),
        (
            '{"label": 1, "model score": 0.5}\n\n{"label": 1}',
            [],
            "row 3, column 'model score' is empty",
        ),
        ('{"label": 1, "model score": 0.5}\n{"label', [], "row 2 is not one JSON object"),
        ("label,label,model score\n1,1,1", [], "columns 1 and 2 are both 'label'"),
        ("label,model score\n\x1b[2J,1", [], r"'\x1b[2J'"),
        ('[{"label": 1, "model score": 0.5}]', [], "one JSON array"),
        (CLEAN + '1,0.5,"a\n0,0.1,5" disk', [], "line 302 has a quote that is never closed"),
        (CLEAN, ["--encoding", "hex"], "is unknown"),
        (HEADER, [], "no rows"),
        ("", [], "it is empty"),
    ],
    ids=lambda value: value[-25:] if isinstance(value, str) else "",
)
def test_errors_are_one_line_and_write_nothing(run, tmp_path, content, options, message):
    result = run("eval", write(content), *BINARY, "--save", "out.npz", *options)
    assert (result.code, result.out, result.err.count("\n")) == (1, "", 1)
    assert message in result.err
    assert [path.name for path in tmp_path.iterdir()] == ["rows.csv"]


def test_stated_encoding_and_decimal_mark(run):
    write('label,model score\nschön,"1,234"\nböse,999\n'.encode("cp1252"))
    options = ["--encoding", "cp1252", "--decimal", ".", "--pos-label", "SCHÖN", "--json"]
    assert parsed(run("eval", "rows.csv", *BINARY, *options))["roc_auc"] == 1


@pytest.mark.parametrize("number", ["1,234.5", "1.234,5", "1\u00a0234,5", "1'234.5"])
def test_thousands_that_have_one_reading(run, number):
    write(f"label;model score;w\n1;1;{number}")
    assert (
        parsed(run("eval", "rows.csv", *BINARY, "--weight", "w", "--json"))["confusion"]["tp"]
        == 1234.5
    )


def test_serial_days_are_not_taken_for_seconds(run):
    options = [
        "eval",
        write("label,model score,t\n1,0.9,45356.5"),
        *BINARY,
        "--time",
        "t",
        "--json",
    ]
    assert "--time-format spreadsheet" in run(*options).err
    for unit, start in [("spreadsheet", "2024-03-05"), ("seconds", "1970-01-01")]:
        assert parsed(run(*options, "--time-format", unit))["periods"][0]["start"].startswith(start)


def test_skip_invalid_counts_what_it_leaves_out(run):
    write(CLEAN + "1,x,north\n7,0.5,north\n1\n")
    found = parsed(run("eval", "rows.csv", *BINARY, "--skip-invalid", "--by", "region", "--json"))
    assert_holds(found, binary(Y, S))
    assert found["skipped"] == 3
    assert "rows.csv: row 302, column 'model score' is 'x'" in found["notes"][-1]


def test_weights_threshold_search_and_requirements(run):
    w = np.arange(300) % 3
    write(ROWS.assign(w=w).to_csv())
    m = binary(Y, S, w, thresholds=[0.7])
    options = ["eval", "rows.csv", *BINARY, "--weight", "w", "--threshold", "0.7", "--json"]
    for search, best in [
        (["--best", "f1"], m.best_threshold()),
        (["--min-precision", "0.8"], m.best_threshold("recall", min_precision=0.8)),
        (["--min-recall", "0.9"], m.best_threshold("precision", min_recall=0.9)),
    ]:
        found = parsed(run(*options, *search, "--require", "roc_auc >= 0.5"))
        assert (found["best"]["threshold"], found["roc_auc_interval"]) == (best.threshold, None)
    assert_holds(found, m)
    assert run(*options, "--min-precision", "1", "--require", "best.recall>0.5").code == 3
    assert run(*options, "--min-precision", "0.5", "--require", "best.recall>0.5").code == 0
    missed = run(*options, "--require", "count>0", "--require", "roc_auc>=0.99")
    assert (missed.code, json.loads(missed.out)["count"]) == (3, 300)
    assert missed.err.startswith("missed roc_auc>=0.99: it is 0.8")


def test_undefined_values_are_null_and_meet_no_requirement(run):
    write("label,model score\n1,0.5")
    assert parsed(run("eval", "rows.csv", *BINARY, "--json"))["roc_auc"] is None
    assert run("eval", "rows.csv", *BINARY, "--require", "roc_auc<=1").code == 3


def test_models_side_by_side(run):
    worse = S + np.random.default_rng(1).normal(0, 0.3, 300)
    write(ROWS.assign(worse=worse, row=range(300)).to_csv())
    options = ["eval", "rows.csv", "--label", "label", "--score", "model score,worse"]
    found = parsed(run(*options, "--json"))
    assert_holds(found["models"]["worse"], binary(Y, worse))
    buckets = [zlib.crc32(b"%d" % row) % 100 for row in range(300)]
    a, b = (filled(sm.Segments(blank("binary")), Y, s, key=buckets) for s in (worse, S))
    by_row = parsed(run(*options, "--cluster", "row", "--json"))
    for result, tolerance in [(by_row, 1e-9), (found, 0.01)]:  # The last has other buckets.
        ends = [result["differences"][0][k] for k in ("difference", "low", "high")]
        assert ends == approx(sm.compare(a, b), abs=tolerance)
    assert "worse - model score" in run(*options).out


def test_multiclass_and_multilabel(run):
    y, s = draw("multiclass")
    write(
        pd.DataFrame(s, columns=["cat", "dog", "NA"])
        .assign(y=np.array([" Cat", "DOG", "NA"])[y])
        .to_csv()
    )
    found = parsed(
        run("eval", "rows.csv", "--label", "y", "--class-scores", "cat,dog,NA", "--json")
    )
    assert_holds(found, filled(blank("multiclass"), y, s))
    assert [row["name"] for row in found["classes"]] == ["cat", "dog", "NA"]
    y, s = draw("multilabel")
    write(pd.DataFrame(np.hstack([y, s]), columns=list("abcxyz")).to_csv())
    found = parsed(run("eval", "rows.csv", "--label", "a,b,c", "--class-scores", "x,y,z", "--json"))
    assert_holds(found, filled(blank("multilabel"), y, s))


def test_save_merge_and_show(run):
    for i in range(2):
        write(ROWS[i::2].to_csv(), f"part{i}.csv")
        assert run("eval", f"part{i}.csv", *BINARY, "--save", f"shard{i}.npz").code == 0
    assert run("merge", "shard*.npz", "-o", "all").code == 0
    assert sm.load("all") == binary(Y, S)
    from_tables = parsed(run("eval", "part*.csv", *BINARY, "--json"))
    assert parsed(run("show", "all", "--json")) == parsed(run("show", ".", "--json")) == from_tables
    at_first = parsed(run("show", "all", "--threshold", S[0], "--json"))["confusion"]
    assert at_first["tp"] + at_first["fp"] == np.sum(S[0] <= S)
    binary(Y, S, exact=False).save("binned")
    assert "rounded down" in run("show", "binned", "--threshold", S[0]).out
    blank("multiclass").save("other")
    for arguments, message in [
        (["show", "all", "./all"], "given twice"),
        (["show", ".", "shard0.npz"], "given twice"),
        (["merge", "all", "all", "-o", "x"], "given twice"),
        (["merge", "shard*.npz", "-o", "shard0.npz"], "one of the inputs"),
        (["merge", "all", "other", "-o", "x"], "all and other: cannot merge"),
        (["show", "part0.csv"], "part0.csv: it is damaged or not a streammetrics shard"),
    ]:
        assert message in run(*arguments).err


def test_show_and_report_every_stored_kind(run, request):
    for path in sorted((request.path.parent / "format_1").glob("*.npz")):
        assert parsed(run("show", path, "--json", "--report", "page.html"))["count"] > 0
        assert "Rows" in run("show", path).out


def test_names_stay_text_in_the_terminal(run):
    write('label,model score,g\n1,0.9,[bold]x[/bold]\n0,0.1,"\x1b[31m:smile:"\n')
    printed = run("eval", "rows.csv", *BINARY, "--by", "g").out
    assert "[bold]x[/bold]" in printed
    assert r"\x1b[31m:smile:" in printed


TIMES = pd.Series(pd.date_range("2024-03-01", periods=300, freq="2h"))
SPELLINGS = {
    **{
        spelling: lambda spelling=spelling: TIMES.dt.strftime(spelling)
        for spelling in [
            "%Y-%m-%d %H:%M:%S",
            "%Y-%m-%dT%H:%M:%S.%fZ",
            "%Y/%m/%d %H:%M",
            "%d/%m/%Y %H:%M",
            "%m/%d/%y %I:%M %p",
            "%d.%m.%Y",
            "%d-%b-%Y",
            "%B %d, %Y",
            "%a, %d %b %Y %H:%M:%S GMT",
            "%Y%m%d",
            "%Y%m%d%H%M",
            "%d %m %Y",
        ]
    },
    "offset": lambda: TIMES.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
    "javascript": lambda: SPELLINGS["offset"]().dt.strftime("%a %b %d %Y %H:%M:%S GMT%z (JST)"),
    "seconds": lambda: TIMES.astype("M8[s]").astype(int),
    "milliseconds": lambda: TIMES.astype("M8[ms]").astype(int),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("writer", ["to_csv", "to_parquet"])
def test_metrics_per_period(run, spelling, writer):
    write(getattr(ROWS.assign(t=SPELLINGS[spelling]()), writer)())
    periods = parsed(run("eval", "rows.csv", *BINARY, "--time", "t", "--every", "1d", "--json"))[
        "periods"
    ]
    assert [row["start"] for row in periods] == [
        f"2024-03-{day:02}T00:00:00Z" for day in range(1, 26)
    ]
    assert_holds(periods[3], binary(Y[36:48], S[36:48]))


def test_ambiguous_dates_ask_for_a_format(run):
    options = [
        "eval",
        write("label,model score,t\n1,0.9,01/02/2024"),
        *BINARY,
        "--time",
        "t",
        "--json",
    ]
    assert "row 2, column 't' is '01/02/2024'" in run(*options).err
    assert "--time-format" in run(*options).err
    for every, start in [("1d", "2024-02-01"), ("1w", "2024-01-29"), ("3mo", "2024-01-01")]:
        found = parsed(run(*options, "--time-format", "%d/%m/%Y", "--every", every))
        assert found["periods"][0]["start"].startswith(start)


@pytest.mark.parametrize(
    ("name", "options", "auc"),
    [
        (
            "employment_MA_reference.pq",
            "--label employed --score predicted_probability",
            0.903360969,
        ),
        (
            "yardstick_two_class.jsonl",
            "--label truth --pos-label Class1 --score Class1",
            0.939313857,
        ),
        ("yardstick_hpc_cv.tsv", "--label obs --class-scores VF,F,M,L --by Resample", 0.869263628),
        ("hanley_mcneil_1982.csv", "--label disease --score rating --weight count", 0.893171062),
    ],
)
def test_public_files(run, name, options, auc):
    found = parsed(run("eval", shared(f"data/{name}"), *options.split(), "--json"))
    assert found["roc_auc"] == approx(auc, abs=1e-4)


def test_help_and_merge_compile_nothing(tmp_path):
    binary(Y, S).save(tmp_path / "a")
    code = """
        import atexit, sys
        from streammetrics.cli import main
        atexit.register(lambda: print("numba" in sys.modules))
        main()
    """
    assert python(code, "eval", "--help").endswith("False\n")
    assert python(code, "merge", tmp_path / "a", "-o", tmp_path / "b") == "False\n"


def test_a_difference_that_binning_could_explain_is_flagged(run):
    write(ROWS.assign(shifted=1500 + 3 * S).to_csv())
    options = ["eval", "rows.csv", "--label", "label", "--score", "model score,shifted", "--json"]
    exact = parsed(run(*options))["differences"][0]
    assert (exact["difference"], exact["within_bounds"]) == (0, False)
    coarse = parsed(run(*options, "--resolution", "256"))["differences"][0]
    fine = parsed(run(*options, "--resolution", "8192"))["differences"][0]
    assert coarse["within_bounds"]
    assert abs(fine["difference"]) < 0.01 < abs(coarse["difference"])


def test_crossed_multilabel_columns_are_refused(run):
    write("a,b,p_a,p_b\n1,0,1,0")
    assert "order" in run("eval", "rows.csv", "--label", "a,b", "--class-scores", "p_b,p_a").err


def test_exact_while_it_fits_and_on_request(run):
    rng = np.random.default_rng(0)
    y = rng.random(240_000) < 0.5
    s = np.append(5000 + 1e-10 * rng.normal(y[:100_000]), 10 ** rng.uniform(-6, 6, 140_000))
    rows = pd.DataFrame({"label": y, "model score": s, "half": np.arange(240_000) % 2})
    for length, options, exact in [
        (60_000, [], True),
        (None, [], False),
        (None, ["--exact"], True),
    ]:
        file = write(rows[:length].to_parquet())
        found = parsed(run("eval", file, *BINARY, "--by", "half", "--json", *options))
        assert [found["exact"], found["segments"][0]["exact"]] == [exact] * 2
        assert (
            found["roc_auc"] == approx(roc_auc_score(y[:length], s[:length]), abs=1e-12)
        ) == exact
        notes = " ".join(found["notes"])
        assert ["--exact" in notes, "2 of the segments" in notes] == [not exact] * 2


def test_require_takes_any_read_out(run):
    found = parsed(run("eval", write(CLEAN), *BINARY, "--require", "ks>0.1", "--json"))
    assert found["ks"] == binary(Y, S).ks()
    assert run("eval", "rows.csv", *BINARY, "--require", "mcc>0.99").code == 3


def test_named_read_outs_in_every_part_of_the_output(run):
    write(ROWS.assign(other=S[::-1]).to_csv())
    names = ["fpr@tpr=0.95", "precision@top=10%", "f1@threshold=0.3003", "gini"]
    options = [
        "--metric",
        ",".join(names[:2]),
        "--metric",
        names[2],
        "--metric",
        "GINI",
        "--by",
        "region",
    ]
    found = parsed(run("eval", "rows.csv", *BINARY, "--score", "other", *options, "--json"))
    first, north = found["models"]["model score"], binary(Y, S, mask=ROWS.region == "north")
    assert {name: first[name] for name in names} == binary(Y, S).compute(metrics=names)
    assert {name: first["segments"][1][name] for name in names} == north.compute(metrics=names)
    assert [row["metric"] for row in found["differences"]][2:] == names
    assert first["roc_auc_score_interval"] == list(binary(Y, S).roc_auc_interval(method="score"))
    assert (
        run("eval", "rows.csv", *BINARY, *options).out.count("fpr@tpr=0.95") == 4
    )  # With its gap and a note.
    binned = parsed(run("eval", "rows.csv", *BINARY, *options, "--resolution", "1", "--json"))
    assert (binned[names[2]], binned["threshold"]) == (first[names[2]], 0.5)
    for test, code in [
        ("fpr@tpr=0.95<=0.99", 0),
        ("recall@precision=0.9>0.99", 3),
        ("roc_auc_score_low>0.7", 0),
    ]:
        assert run("eval", "rows.csv", *BINARY, "--require", test).code == code
    assert "is it gini" in run("eval", "rows.csv", *BINARY, "--metric", "ginni").err
