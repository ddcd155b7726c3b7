"""Votes and rewards as data."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import jirt
from jirt import Comparisons, DataError, Responses


def battles(winners, a="x", b="y", **more):
    return pd.DataFrame({"model_a": a, "model_b": b, "winner": winners, **more})


@pytest.mark.parametrize(
    "labels",
    [
        ["model_a", "model_b", "tie", "tie (bothbad)"],
        ["model_a", "model_b", "tie", "both_bad"],
        ["leftvote", "rightvote", "tievote", "bothbad_vote"],
        [" Left", "RIGHT", "Draw", "Both bad"],
        ["x", "y", "tie", "both_bad"],
    ],
)
def test_every_spelling_gives_the_same_votes(labels):
    frame = Comparisons.from_frame(battles(labels)).to_frame()
    assert frame["winner"].tolist() == ["model_a", "model_b", "tie", "both_bad"]
    assert frame["target"].tolist() == [1, 0, 0.5, 0.5]


def test_subjects_named_like_seats_are_read_as_subjects():
    frame = battles(["A", "A", "B"], ["A", "B", "B"], ["B", "A", "A"])
    assert Comparisons.from_frame(frame).to_frame()["target"].tolist() == [1, 0, 1]


def test_soft_targets_round_trip():
    votes = Comparisons.from_frame(
        battles([0.9, 0.25, 1.0], prompt=["007", "7", "NA"]), item="prompt"
    )
    assert votes.items.tolist() == ["007", "7", "NA"]
    assert "2 soft targets" in repr(votes)
    again = Comparisons.from_frame(votes.to_frame(), item="item", target="target")
    assert again.to_frame().equals(votes.to_frame())
    assert again.to_frame()["target"].tolist() == pytest.approx([0.9, 0.25, 1])


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (battles(["model_a", "model_c"]), "row 2: the winner 'model_c' is unknown"),
        (battles(["tie", None]), "row 2: the winner .* is unknown"),
        (battles(["x", "x", "z"]), "row 3: the winner 'z' is unknown"),
        (battles([1, 2]), "row 2: 2 in the column 'winner' is no probability"),
        (battles(["tie", "tie"], b=["y", None]), "row 2 has no subject id"),
        (battles(["tie"], b="x"), "one subject in both seats \\('x'\\)"),
        (battles(["tie"]).rename(columns={"model_b": "right"}), "no column 'model_b'.*`b=`"),
        (battles([]), "empty"),
    ],
)
def test_bad_votes_are_named(frame, message):
    with pytest.raises(DataError, match=message):
        Comparisons.from_frame(frame)


def test_a_self_battle_is_named_and_left_out():
    with pytest.warns(jirt.FitWarning, match="1 self-battle left out, of 'z', the first at row 1"):
        votes = Comparisons.from_frame(battles(["tie", "model_a"], ["z", "x"], ["z", "y"]))
    assert (len(votes), votes.subjects.tolist()) == (1, ["x", "y"])
    assert "self-battle" in repr(votes)


def test_votes_join_and_select_by_id():
    one = Comparisons.from_frame(battles(["model_a"], q="p"), item="q")
    two = Comparisons.from_frame(
        battles(["tie", "model_a"], ["z", "y"], "x", q=["r", "p"]), item="q"
    )
    both = Comparisons.concat([one, two.annotate(subjects=pd.Series({"z": 7}, name="size"))])
    assert both.to_frame().equals(pd.concat([one.to_frame(), two.to_frame()], ignore_index=True))
    assert both.subject_metadata.loc["z", "size"] == 7
    assert both.select(subjects=["x", "z"]).to_frame()["item"].tolist() == ["r"]
    assert both.select(items=["p"]).subjects.tolist() == ["x", "y"]
    with pytest.raises(DataError, match="some votes have prompt ids"):
        Comparisons.concat([one, Comparisons.from_frame(battles(["tie"]))])


@given(st.integers(0, 999), st.integers(2, 8), st.sampled_from([0, 0.15, 0.4]), st.booleans())
def test_pairs_from_rewards_follow_the_papers_rules(seed, subjects, share, ratings):
    rng = np.random.default_rng(seed)
    table = (
        rng.integers(2, 11, (subjects, 12)) + 0.0 if ratings else rng.normal(3, 2, (subjects, 12))
    )
    table[2:][rng.random((subjects - 2, 12)) < 0.2] = np.nan
    z = (table - np.nanmean(table)) / np.nanstd(table)
    a, b = np.transpose([x for column in z.T for x in combinations(column[column == column], 2)])
    gap, best = np.abs(a - b).round(9), np.maximum(a, b)
    tie = (gap < np.quantile(gap, share)) | ((gap == 0) & (share > 0))
    bad = ~tie & (best < np.quantile(best, share))

    pairs = Comparisons.from_rewards(Responses.from_array(table), tie=share, both_bad=share)
    frame = pairs.to_frame()
    assert len(pairs) == len(frame) == len(a)
    assert ((frame["winner"] == "both_bad") == bad).all()
    assert np.allclose(frame["target"], np.where(tie | bad, 0.5, expit(a - b)))


def test_rewards_hold_the_table_and_never_the_pairs():
    table = np.random.default_rng(0).normal(size=(3000, 20))
    pairs = Comparisons.from_rewards(Responses.from_array(table))
    rewards = pairs._contents.evidence
    assert len(pairs) == 20 * 3000 * 2999 // 2
    assert rewards.values.nbytes == table.nbytes
    assert rewards.tie_gap == pytest.approx(0.1891 * np.sqrt(2), rel=0.02)  # the normal's 57.5%
    with pytest.raises(DataError, match="no prompt has two rewards that differ"):
        Comparisons.from_rewards(Responses.from_array(np.ones((3, 4))))
