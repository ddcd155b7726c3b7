"""Sheets as people keep them, every format of table, and `jirt convert`."""

import csv
import io
import json
import sys

import harness_logs as logs
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from harness_logs import write
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import jirt
from jirt import DataError, Responses
from jirt.cli.app import main
from jirt.io import delimited, json_stream
from jirt.io.writing import as_table, write_table

WIDE = pd.DataFrame(
    [[1, 0, 1, 1], [0, 0, np.nan, 1], [1, 1, 1, 1], [0, 0, 0, 0]],
    pd.Index(["café", "NA", "007", "z"], name="model"),
    ["q1", "q2", "q3", "q4"],
)
EXPECTED = Responses.from_wide(WIDE)
LONG = EXPECTED.to_long().drop(columns="trials")


@pytest.fixture
def read(tmp_path):
    return lambda content, name="t.csv", **options: jirt.read(
        write(tmp_path / name, content), **options
    )


def assert_expected(data):
    assert_frame_equal(data.to_wide(), EXPECTED.to_wide())


def workbook(**sheets):
    with pd.ExcelWriter(buffer := io.BytesIO()) as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, startrow=2, startcol=1)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "words",
    [
        "TRUE FALSE NA",
        "yes no -",
        "Pass Fail n/a",
        "correct incorrect ?",
        "100% 0% #N/A",
        "✓ ✗ —",
        "1,0 0,0 .",
    ],
)
def test_spellings_of_scores(read, words):
    right, wrong, missing = words.split()
    assert_expected(read(WIDE.map({1: right, 0: wrong}.get).to_csv(sep=";", na_rep=missing)))


def test_decimal_marks_are_told_from_the_numbers_or_asked_for(read):
    def scores(*values, **options):
        text = "model;x\n" + "".join(f"m{k};{x}\n" for k, x in enumerate(values))
        return read(text, **options).to_wide()["x"].tolist()

    assert scores("1,234", "0,5", "12,5") == [1.234, 0.5, 12.5]
    assert scores("1,234", "0.5") == [1234, 0.5]
    assert scores("12,5 %", "1") == [0.125, 1]
    assert scores("1,234", "7", decimal=",") == [1.234, 7]
    assert scores("1,234", "7", decimal=".") == [1234, 7]
    for values, message in [
        (("7", "1,234"), "line 3.*--decimal"),
        (("50%", "60"), "line 3.*% sign"),
        (("0,5", "0.5"), "not a finite"),
    ]:
        with pytest.raises(DataError, match=message):
            scores(*values)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Total", WIDE.sum(axis=1)),
        ("Average (%)", (100 * WIDE.mean(axis=1)).round(1)),
        ("Gesamt", WIDE.sum(axis=1)),
        ("Schnitt", WIDE.mean(axis=1).round(2)),
        ("org", ["Acme", "None", "Meta", "Meta"]),
        ("Size", ["7B", "13B", "70", "1B"]),
        ("params_b", [7, 13, 70, 1.5]),
        ("open_weights", [True, False, True, True]),
    ],
)
@pytest.mark.parametrize("position", [0, 4])
def test_totals_and_metadata_are_no_items(read, name, values, position):
    frame = WIDE.copy()
    frame.insert(position, name, values)
    data = read(frame.to_csv())
    assert_expected(data)
    assert data.subject_metadata[name].tolist() == list(values)
    assert f"metadata, not as items: '{name}'" in repr(data)


def test_a_sum_among_ratings_and_a_row_of_means(read):
    ratings = pd.DataFrame(
        np.random.default_rng(0).integers(1, 6, (6, 4)), list("abcdeg"), WIDE.columns
    )
    sheet = ratings.assign(points=ratings.sum(axis=1)).astype(float)
    sheet.loc["Mean"] = sheet.mean()
    data = read(sheet.to_csv())
    np.testing.assert_array_equal(data.to_wide(), ratings)
    assert "rows of totals left out: 'Mean'" in repr(data)


def test_an_item_may_have_the_name_of_a_total(read):
    assert read(WIDE.rename(columns={"q1": "sum"}).to_csv()).shape == (4, 4)
    assert read(WIDE.assign(total=WIDE.sum(axis=1)).to_csv(), metadata=[]).shape == (4, 5)


def test_an_unknown_column_of_other_numbers_is_pointed_out(read):
    text = WIDE.assign(window=[4096, 8192, 4096, 32768]).to_csv()
    with pytest.warns(UserWarning, match="far outside.*'window'.*--metadata"):
        read(text)
    assert_expected(read(text, metadata="window"))


def test_a_transposed_table_keeps_its_items_metadata(read):
    text = (
        WIDE.T.rename_axis("Question ID").assign(Benchmark=list("xxww"), mean=WIDE.mean()).to_csv()
    )
    with pytest.raises(DataError, match="--transpose"):
        read(text)
    data = read(text, transpose=True)
    assert_expected(data)
    assert data.item_metadata["benchmark"].tolist() == list("xxww")


def test_titles_remarks_and_repeated_headers(read):
    first, second = (x.to_csv(index=False) for x in (LONG[:5], LONG[5:]))
    data = read(f"Nightly run,,\n\n{first}{second}\nSource: our own runs,,\n")
    assert_expected(data)
    assert repr(data).count("skipped") == 3


def test_a_file_for_each_subject(tmp_path):
    for name, rows in LONG.groupby("subject"):
        write(tmp_path / name / "results.csv", rows[["item", "score"]].to_csv(index=False))
    write(tmp_path / "z/config.json", {"seed": 1})
    write(tmp_path / "z/models.csv", "model,mmlu\nz,0.3\n")
    data = jirt.read(tmp_path)
    assert_expected(data.select(subjects=WIDE.index, items=WIDE.columns))
    assert "2 files skipped" in repr(data)
    with pytest.raises(DataError, match="no subject column"):
        jirt.read(write(tmp_path / "a.csv", LONG.rename(columns={"subject": "who"}).to_csv()))


def test_ids_that_differ_by_a_space_are_pointed_out(read):
    assert "only by spaces: 'a', 'a '" in repr(read("model,item,score\na,x,1\na ,y,0\n"))


def test_workbooks(read):
    remarks = pd.DataFrame(index=["Run on Monday"])
    assert_expected(read(workbook(About=remarks, Scores=WIDE), "t.xlsx"))
    both = workbook(March=WIDE[:2], April=LONG)
    with pytest.raises(DataError, match=r"'March', 'April' with `sheet=`"):
        read(both, "t.xlsx")
    assert_expected(read(both, "unnamed", sheet="April"))
    with pytest.raises(DataError, match=r"t\.xlsx: row 5, subject 'NA'.*'#DIV/0!'"):
        read(workbook(Scores=WIDE.astype(object).fillna("#DIV/0!")), "t.xlsx")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        *((LONG.to_json(orient=x), {}) for x in ("records", "columns", "split", "table")),
        (WIDE.to_json(orient="split"), {}),
        (WIDE.to_json(orient="index"), {"layout": "wide"}),
        (WIDE.to_json(orient="columns"), {"transpose": True}),
        (WIDE.reset_index().to_json(orient="records", lines=True), {}),
        (json.dumps(LONG.to_dict("list")).encode("utf-16"), {}),
        (json.dumps({"run": 3, "results": LONG.to_dict("records")}), {}),
        (json.dumps([list(LONG), *LONG.values.tolist()]), {}),
        (
            logs.lines({"model": a, "id": b, "m": {"ok": c}} for a, b, c in LONG.values),
            {"score": "m.ok"},
        ),
    ],
    ids=range(12),
)
def test_shapes_of_json(read, text, options):
    assert_expected(read(text, "t.json", **options))


def test_json_that_could_be_either_way_round_is_not_guessed(read):
    with pytest.raises(DataError, match=r"could be subjects or items.*--transpose"):
        read(WIDE.to_json(), "t.json")


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=50),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=8,
)


@given(st.lists(JSON_VALUES, max_size=5), st.integers(1, 40), st.sampled_from([None, 1]))
def test_json_reads_alike_wherever_its_blocks_end(values, block, indent):
    texts = [json.dumps(x, indent=indent, ensure_ascii=False) for x in values]
    starts = np.cumsum([1, *(x.count("\n") + 1 for x in texts)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_stream, "BLOCK", block)
        stream = json_stream.JsonStream(io.BytesIO(("[" + ",\n".join(texts) + "]").encode()))
        assert list(stream.rows()) == list(zip(starts, values, strict=False))


@given(
    st.lists(
        st.lists(
            st.sampled_from(["a", "'=1", "", " ", "1", '"x,y"', '"p\nq"', '"open', "model"]),
            min_size=2,
            max_size=4,
        )
        | st.lists(st.sampled_from(["b", "", "'-1", '"x,""y"']), min_size=3, max_size=3),
        min_size=1,
        max_size=3,
    )
)
@settings(max_examples=100)
def test_the_quick_csv_reader_agrees_with_the_careful_one(tmp_path_factory, rows):
    ordinary = "".join(f"m,q,0.{k}\n" for k in range(200))
    text = f"Title\n\nmodel,item,score\n{ordinary}" + "".join(",".join(x) + "\r\n" for x in rows)
    path, outcomes = write(tmp_path_factory.getbasetemp() / "both.csv", text + "b,c,1\n"), []
    for least in (0, 10**9):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(delimited, "_LEAST_QUICK_BYTES", least)
            try:
                grid = delimited.read_delimited(path)
                places = [grid.row(k) for k in range(199, len(grid.columns[0]))]
                outcomes.append((grid.header, list(map(list, grid.columns)), places, grid.notes))
            except DataError as error:
                outcomes.append(str(error))
    assert outcomes[0] == outcomes[1]


def test_a_large_file_keeps_its_ids_and_names_its_faults(read):
    rows = [f"{k % 7:03},q{k // 7},{['1', '0', 'NA', '0.5'][k % 4]}\n" for k in range(28_000)]
    text = "model,item,score\n" + "".join(rows)
    scores = read(text).to_wide()
    assert scores.index[-1] == "006"
    np.testing.assert_array_equal(scores.to_numpy().T.ravel(), [1, 0, np.nan, 0.5] * 7000)
    with pytest.raises(DataError, match="line 28003, subject 'a', item 'x': the score 'oops'"):
        read(text + "\na,x,oops\n")


@pytest.mark.parametrize("make", [pl.from_pandas, pa.Table.from_pandas])
def test_polars_and_arrow(make):
    assert_expected(Responses.from_wide(make(WIDE.rename_axis("checkpoint").reset_index())))
    assert_expected(Responses.from_long(make(LONG.astype({"item": "category", "score": bool}))))


def test_metadata_files(read, tmp_path):
    models = write(
        tmp_path / "m.csv", "Size;Model;Open;Code\n1,5;007;TRUE;01\n7;NA;false;02\n;café;;\n"
    )
    items = write(
        tmp_path / "i.xlsx", workbook(Items=pd.DataFrame({"Benchmark": [1, 1, 2, 2]}, WIDE.columns))
    )
    data = read(WIDE.to_csv(), subjects=models, items=items)
    assert data.subject_metadata.loc["007"].tolist() == [1.5, True, "01"]
    assert data.item_metadata["benchmark"].tolist() == list("1122")
    assert "no metadata for 1 subject: 'z'" in repr(data)
    with pytest.raises(DataError, match="none of its ids"):
        read(WIDE.to_csv(), subjects=items)


NAMES = st.lists(
    (
        st.text(
            st.characters(codec="utf-8", exclude_categories=["Cc", "Cn"]), min_size=1, max_size=5
        )
        | st.text("=+-@', ;\"\n\t1|", min_size=1, max_size=4)
        | st.sampled_from(["007", "7", "NA", "=1+1", "'=1+1", "1e3", "TRUE"])
    ).filter(str.strip),
    min_size=2,
    max_size=4,
    unique=True,
)


@pytest.mark.parametrize(
    "suffix", [".csv", ".tsv", ".csv.gz", ".json", ".jsonl", ".parquet", ".xlsx"]
)
@given(NAMES, NAMES, st.integers(0, 99), st.sampled_from(["binary", "counts", "continuous"]))
@settings(max_examples=20)
def test_what_is_written_reads_back(tmp_path_factory, suffix, subjects, items, seed, kind):
    random, shape = np.random.default_rng(seed), (len(subjects), len(items))
    trials = random.integers(1, 4, shape) if kind == "counts" else np.ones(shape, int)
    scores = (
        random.random(shape).round(9)
        if kind == "continuous"
        else random.binomial(trials, 0.5) / trials
    )
    scores[-1, -1] = np.nan
    frame = pd.MultiIndex.from_product([subjects, items], names=["subject", "item"]).to_frame()
    data = Responses.from_long(frame.assign(score=scores.ravel(), trials=trials.ravel()))
    path = tmp_path_factory.getbasetemp() / f"round{suffix}"
    for wide in [False] + [True] * (kind != "counts"):
        write_table(as_table(data, wide), path)
        assert_frame_equal(jirt.read(path).to_long(), data.to_long(), atol=1e-12, rtol=0)


def test_a_wide_table_that_looks_long_says_how_to_read_it(tmp_path):
    data = Responses.from_wide(pd.DataFrame({"x": [0, 1], "QID": [1, 1]}, ["a", "b"]))
    with pytest.warns(UserWarning, match="'QID' makes this table look long"):
        write_table(as_table(data, wide=True), tmp_path / "t.csv")
    assert_frame_equal(jirt.read(tmp_path / "t.csv", layout="wide").to_wide(), data.to_wide())


@pytest.fixture
def run(capsysbinary, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, piped=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped)))
        with pytest.raises(SystemExit) as stopped:
            main(line.split())
        return stopped.value.code, *(x.decode() for x in capsysbinary.readouterr())

    return run


def test_converted_logs_keep_everything(run, tmp_path):
    logs.lm_eval(
        tmp_path / "logs", [logs.ranked_row(0, [-1.0, -2.0]), logs.ranked_row(1, [-2.0, -1.0])]
    )
    write(tmp_path / "m.csv", "model,size\norg/a,7\n")
    code, out, err = run("convert logs --text --subjects m.csv -o all.csv")
    assert (code, out, err.splitlines()[-1]) == (0, "", "Saved all.csv")
    before, after = (jirt.read(x, text=True) for x in ("logs", "all.csv"))
    assert_frame_equal(after.to_long(), before.to_long())
    assert_frame_equal(after.choices, before.choices)
    assert_frame_equal(after.item_metadata, before.item_metadata, check_like=True)
    assert pd.read_csv("all.csv")["size"].tolist() == [7, 7]


def test_formulas_stay_text_from_a_pipe_to_a_spreadsheet(run):
    text = b"model,@x,y\n=1+1,1,-0.5\nb,0,1\n"
    code, out, err = run("convert - --to wide", text)
    assert list(csv.reader(io.StringIO(out)))[:2] == [
        ["subject", "'@x", "y"],
        ["'=1+1", "1", "-0.5"],
    ]
    assert (code, err.startswith("Responses: 2 subjects x 2 items")) == (0, True)
    assert run("convert - -o t.xlsx", out.encode())[0] == 0
    cell = openpyxl.load_workbook("t.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("convert in.csv -o in.csv", "also an input"),
        ("convert . -o in.csv", "also an input"),
        ("convert - --items in.csv -o in.csv", "also an input"),
        ("convert in.csv -o out.txt", "use one of '.csv'"),
        ("convert in.csv -o out.xlsx", "cannot hold"),
        ("convert in.csv --input-format yaml", "format='yaml' is unknown"),
        ("convert -", "standard input: line 1: the file is empty"),
        ("convert", "no input"),
    ],
)
def test_convert_refuses_and_loses_nothing(run, tmp_path, line, message):
    path = write(tmp_path / "in.csv", text := "model,x\na\x01,1\n")
    code, out, err = run(line)
    assert (code, out, message in err.splitlines()[-1]) == (2, "", True)
    assert {x: x.read_text() for x in tmp_path.iterdir()} == {path: text}
