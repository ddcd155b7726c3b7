import json

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import jirt
from jirt import DataError
from jirt.cli.inputs import Reading

BATTLES = pd.DataFrame(
    {
        "question_id": ["007", "7", "7", "NA"],
        "model_a": ["x", "y", "z", "x"],
        "model_b": ["y", "z", "x", "z"],
        "winner": ["model_a", "model_b", "tie", "tie (bothbad)"],
    }
)
EXPECTED = jirt.Comparisons.from_frame(BATTLES, item="question_id").to_frame()
CHAT = [[{"role": "user", "content": "hi"}]] * 4


def read(folder, content, name="votes.json", **options):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return jirt.read(folder / name, **options)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("votes.json", BATTLES.assign(conversation_a=CHAT).to_json(orient="records", indent=2)),
        ("votes.jsonl", BATTLES.assign(conversation_a=CHAT).to_json(orient="records", lines=True)),
        ("votes.parquet", BATTLES.assign(conversation_a=CHAT).to_parquet()),
        ("votes.csv", BATTLES.rename(columns=str.title).to_csv()),
        ("votes.csv", EXPECTED.to_csv(index=False)),
    ],
    ids=range(5),
)
def test_battles_in_every_format(tmp_path, name, content):
    assert_frame_equal(read(tmp_path, content, name).to_frame(), EXPECTED)


def test_raw_votes(tmp_path):
    kinds = ["leftvote", "rightvote", "tievote", "bothbad_vote"]
    rows = [
        {"type": kind, "models": [x.model_a, x.model_b], "states": CHAT}
        for kind, x in zip(kinds, BATTLES.itertuples(), strict=True)
    ]
    votes = read(tmp_path, "\n".join(map(json.dumps, rows)))
    assert_frame_equal(votes.to_frame(), EXPECTED.drop(columns="item"))


def test_indicator_columns(tmp_path):
    text = "id,model_a,model_b,winner_model_a,winner_model_b,winner_tie\n1,x,y,0,1,0\n2,x,y,0,0,1\n"
    assert read(tmp_path, text, "v.csv").to_frame()["winner"].tolist() == ["model_b", "tie"]
    with pytest.raises(DataError, match="line 4 marks no single winner"):
        read(tmp_path, text + "3,x,y,1,1,0\n", "v.csv")


def test_options_name_the_columns(tmp_path):
    text = BATTLES.set_axis(["q", "one", "two", "best"], axis=1).to_csv(index=False)
    votes = read(tmp_path, text, "v.csv", a="one", b="two", winner="best", item="q")
    assert_frame_equal(votes.to_frame(), EXPECTED)
    with pytest.raises(DataError, match=r"no column 'model_b'.*--b"):
        read(tmp_path, text, "v.csv", a="one", winner="best")


def test_an_unknown_winner_is_no_tie(tmp_path):
    with pytest.raises(DataError, match=r"v\.csv: line 4: the winner 'skip' is unknown"):
        read(tmp_path, BATTLES.replace("tie", "skip").to_csv(index=False), "v.csv")


def test_votes_join_and_stay_apart_from_scores(tmp_path):
    BATTLES[:2].to_csv(tmp_path / "a.csv")
    BATTLES[2:].to_json(tmp_path / "b.json", orient="records")
    assert_frame_equal(jirt.read(tmp_path).to_frame(), EXPECTED)
    (tmp_path / "scores.csv").write_text("model,p,q\nx,1,0\ny,0,1\n")
    with pytest.raises(DataError, match="read the two kinds apart"):
        jirt.read(tmp_path)
    scores, votes, rewards = Reading().sources([tmp_path], [tmp_path / "scores.csv"])
    assert (scores.shape, len(votes), len(rewards)) == ((2, 2), 4, 2)


def test_public_votes(shared):
    crowd = jirt.read(shared / "data/llmfao/crowd-comparisons.csv.gz")
    assert crowd.shape == (59, 13)
    counts = crowd.to_frame()["winner"].value_counts().to_dict()
    assert counts == {"tie": 3471, "model_a": 2911, "model_b": 2549}
    assert len(jirt.read(shared / "data/raw_samples/arena")) == 60
