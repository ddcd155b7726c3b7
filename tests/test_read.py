import csv
import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import jirt
from jirt import DataError

WIDE = "model,007,7,NA\ncafé,1,0,\nNA,0,1,1\n"
LONG = "model,item,score\ncafé,007,1\ncafé,7,0\nNA,007,0\nNA,7,1\nNA,NA,1\n"
EXPECTED = jirt.Responses.from_array(
    [[1, 0, np.nan], [0, 1, 1]], subjects=["café", "NA"], items=["007", "7", "NA"]
)


def read(folder, content, name="results.csv", **options):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return jirt.read(path, **options)


SAVED_AS = {
    "plain": lambda text: text,
    "tabs": lambda text: text.replace(",", "\t"),
    "semicolons": lambda text: text.replace(",", ";"),
    "spaced": lambda text: text.replace(",", ", "),
    "excel hint": lambda text: "sep=;\r\n" + text.replace(",", ";"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "utf-16": lambda text: text.encode("utf-16"),
    "cp1252": lambda text: text.encode("cp1252"),
    "no last newline": lambda text: text.strip(),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n,,\n\n"),
    "title": lambda text: "Nightly run\n\n" + text,
    "trailing delimiter": lambda text: text.replace("\n", ",\n"),
    "capitals": lambda text: text.replace("model", "Model").replace(
        "item,score", "Item ID,Correct"
    ),
    "saved index": lambda text: "".join(
        f"{n - 1 if n else ''},{line}\n" for n, line in enumerate(text.splitlines())
    ),
}


@pytest.mark.parametrize("text", [WIDE, LONG], ids=["wide", "long"])
@pytest.mark.parametrize("variant", SAVED_AS)
def test_files_as_people_save_them(tmp_path, text, variant):
    assert_frame_equal(read(tmp_path, SAVED_AS[variant](text)).to_wide(), EXPECTED.to_wide())


@pytest.mark.parametrize("header", [",007,7,NA", "007,7,NA", "checkpoint,007,7,NA"])
def test_the_id_column_needs_no_name(tmp_path, header):
    text = WIDE.replace("model,007,7,NA", header)
    assert_frame_equal(read(tmp_path, text).to_wide(), EXPECTED.to_wide())


def test_a_table_without_ids_keeps_its_first_item(tmp_path):
    data = read(tmp_path, "q1,q2\n1,0\n0,0\n1,1\n")
    assert data.to_wide().to_dict("list") == {"q1": [1, 0, 1], "q2": [0, 0, 1]}
    assert "no column of ids" in repr(data)


@pytest.mark.parametrize(
    "frame",
    [
        EXPECTED.to_wide(),
        EXPECTED.to_wide().rename_axis(None),
        EXPECTED.to_wide().astype("boolean").reset_index(),
        EXPECTED.to_wide().map({1: "pass", 0: "fail"}.get).astype("category"),
        EXPECTED.to_long(),
        EXPECTED.to_long().set_index(["subject", "item"]),
        EXPECTED.to_long().astype({"subject": "category", "score": bool}),
    ],
)
def test_parquet(tmp_path, frame):
    assert_frame_equal(read(tmp_path, frame.to_parquet(), "results").to_wide(), EXPECTED.to_wide())


def test_parquet_keeps_evenly_spaced_ids(tmp_path):
    frame = pd.DataFrame({"x": [1, 0]}, pd.RangeIndex(1000, 3000, 1000, name="step"))
    assert read(tmp_path, frame.to_parquet()).subjects.tolist() == ["1000", "2000"]


IDS = st.lists(
    st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=6).filter(
        str.strip
    ),
    min_size=2,
    max_size=4,
    unique=True,
)


@given(IDS, IDS, st.randoms(), st.sampled_from([",", "\t"]))
def test_any_ids_survive_a_file(tmp_path_factory, subjects, items, random, sep):
    scores = [[random.randint(0, 1) for _ in items] for _ in subjects]
    data = jirt.Responses.from_array(scores, subjects=subjects, items=items)
    folder = tmp_path_factory.mktemp("ids")
    for frame, layout in ((data.to_wide().reset_index(), "wide"), (data.to_long(), "long")):
        text = frame.to_csv(sep=sep, index=False, quoting=csv.QUOTE_NONNUMERIC)
        for content in (text, frame.to_parquet()):
            assert_frame_equal(read(folder, content, layout=layout).to_long(), data.to_long())


@given(st.sampled_from([WIDE, LONG]), st.integers(0, 30), st.binary(max_size=4), st.integers(0, 9))
def test_a_mangled_file_is_read_or_named(tmp_path_factory, text, start, noise, cut):
    raw = text.encode()
    try:
        data = read(tmp_path_factory.mktemp("fuzz"), raw[:start] + noise + raw[start + cut :])
    except DataError as error:
        assert "results.csv" in str(error)
    else:
        assert data.to_wide().notna().any(axis=None)


def test_options_name_the_columns_and_the_metric(tmp_path):
    text = "llm,task,metric,value,n\na,x,em,0.5,2\na,x,f1,0.9,2\nb,x,em,1,1\n"
    options = {"subject": "llm", "item": "task", "score": "value", "trials": "n"}
    assert read(tmp_path, text, **options).metrics.tolist() == ["em", "f1"]
    assert read(tmp_path, text, metric="em", **options).to_long().values.tolist() == [
        ["a", "x", 0.5, 2, "em"],
        ["b", "x", 1.0, 1, "em"],
    ]


def test_a_topic_column_is_not_ranked(tmp_path):
    data = read(tmp_path, "Model,Subject,question_id,correct\na,law,1,True\nb,law,1,False\n")
    assert data.to_wide().to_dict() == {"1": {"a": 1, "b": 0}}
    assert data.item_metadata["topic"].tolist() == ["law"]


def test_a_long_answer_in_another_column_is_no_obstacle(tmp_path):
    answer = "word,\t" * 40_000
    data = read(tmp_path, f'model,item,score,answer\na,x,1,"{answer}\n"\nb,x,0,no\n')
    assert data.shape == (2, 1)
    assert "columns not used: 'answer'" in repr(data)


@pytest.mark.parametrize("answer", ["int x = 1;\n" * 12, "\tpass\n" * 12, "|x|\n" * 12])
def test_code_in_a_quoted_answer_does_not_change_the_delimiter(tmp_path, answer):
    text = EXPECTED.to_long().assign(answer=answer).to_csv(index=False)
    assert_frame_equal(read(tmp_path, text).to_wide(), EXPECTED.to_wide())


@pytest.mark.parametrize("last", ["end", 'end"'])
def test_a_bare_quote_in_a_tsv_swallows_no_rows(tmp_path, last):
    text = f'model\titem\tscore\tanswer\na\tx\t1\t"It is\nb\tx\t0\tno\nc\tx\t1\t{last}\n'
    assert read(tmp_path, text).subjects.tolist() == ["a", "b", "c"]


@pytest.mark.parametrize("group", ["benchmark", "subject"])
@pytest.mark.parametrize("options", [{}, {"subject": "model"}])
def test_ids_that_restart_in_each_group_line_up_across_files(tmp_path, group, options):
    (tmp_path / "a.csv").write_text(f"model,{group},item,score\na,law,0,1\na,art,0,0\n")
    (tmp_path / "b.csv").write_text(f"model,{group},item,score\nb,art,0,1\n")
    with pytest.warns(UserWarning, match="'0' is used in more than one"):
        data = jirt.read(tmp_path, **options)
    assert data.to_long().iloc[:, :3].values.tolist() == [
        ["a", "law/0", 1],
        ["a", "art/0", 0],
        ["b", "art/0", 1],
    ]


def test_repeats_that_an_unused_column_may_explain_are_not_merged_quietly(tmp_path):
    text = "model,item,score,{}\na,x,1,1\na,x,0,2\n"
    assert read(tmp_path, text.format("epoch")).to_long()["trials"].tolist() == [2]
    with pytest.warns(UserWarning, match="If 'filter' tells different"):
        read(tmp_path, text.format("filter"))


def test_lists_and_folders_are_joined(tmp_path):
    (tmp_path / "a.csv").write_text("model,x\na,1\n")
    (tmp_path / "b.tsv").write_text("model\tx\ty\nb\t0\t1\n")
    for source in (tmp_path, [tmp_path / "a.csv", str(tmp_path / "b.tsv")]):
        np.testing.assert_array_equal(jirt.read(source).to_wide(), [[1, np.nan], [0, 1]])
    with pytest.raises(DataError, match=r"a\.csv.*part 2 repeats 1 cell"):
        jirt.read([tmp_path / "a.csv"] * 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("model,x,y\n", "empty"),
        ("model,item,score\n", "empty"),
        ("model\na\nb\n", "empty"),
        ("model,x\na,1\n\nb,maybe\n", "line 4, subject 'b', item 'x': the score 'maybe'"),
        ("model,item,score\na,x,1\nb,x,inf\n", "line 3, subject 'b', item 'x': the score 'inf'"),
        ("model,x\na,1\na,0\n", "'a' appears twice, at line 2 and line 3"),
        ("model,x,x\na,1,0\n", "'x' appears twice, at column 2 and column 3"),
        ("model,x,y\na,1,0\nb,1", "line 3 has 2 fields and the header has 3"),
        ('model,x\n"a,1\nb,0\n', "line 2 has a stray or unclosed quote"),
        ("model,x\n,1\n", "line 2 has no subject id"),
        ("model,item,grade\na,x,1\n", "no score column.*'grade'.*--score"),
        ("model,task,score\na,x,1\na,y,0\n", "no item column.*--item"),
        ("item,a,b\nx,1,0\n", "transpose it"),
        (gzip.compress(WIDE.encode())[:-9], "truncated"),
        (EXPECTED.to_wide().to_parquet()[:-20], "truncated"),
        (b"PK\x03\x04\x00\x00", "neither text nor Parquet"),
    ],
    ids=range(17),
)
def test_bad_files_are_named(tmp_path, content, message):
    with pytest.raises(DataError, match=rf"results\.csv: .*{message}"):
        read(tmp_path, content)


def test_bad_paths_are_named(tmp_path):
    for source, message in [
        (tmp_path / "absent.csv", "absent.csv: No such file"),
        (tmp_path / "log.jsonl", "log.jsonl: No such file"),
        (tmp_path, "holds no CSV"),
        ([], "list of paths is empty"),
        (EXPECTED.to_wide(), "from_wide"),
    ]:
        with pytest.raises(DataError, match=message):
            jirt.read(source)
