import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pandas.testing import assert_frame_equal

import jirt
from jirt import DataError, Responses
from jirt.data.responses import parts_of

nan = np.nan
SCORES = np.array([[1, 0, nan], [nan, 1, 1]])


def long(rows, columns=("subject", "item", "score")):
    return pd.DataFrame(rows, columns=list(columns))


@pytest.mark.parametrize(
    "values",
    [
        SCORES,
        [[1, -1, None], [None, 1, 1]],
        [[True, False, None], [nan, True, True]],
        [["1", "0", ""], ["NA", "true", " PASS "]],
        np.ma.masked_equal([[1, 0, 9], [9, 1, 1]], 9),
    ],
)
def test_every_coding_gives_the_same_data(values):
    np.testing.assert_array_equal(Responses.from_array(values).to_wide(), SCORES)


@pytest.mark.parametrize("dtype", ["boolean", "Int8", "Float64", "float32", object])
def test_missing_never_becomes_wrong(dtype):
    frame = pd.DataFrame(SCORES, ["a", "b"], ["x", "y", "z"]).astype(dtype)
    melted = frame.rename_axis("subject").melt(
        var_name="item", value_name="score", ignore_index=False
    )
    np.testing.assert_array_equal(Responses.from_wide(frame).to_wide(), SCORES)
    np.testing.assert_array_equal(Responses.from_long(melted.reset_index()).to_wide(), SCORES)


def test_a_binary_cell_takes_one_byte(data):
    assert data.nbytes == 30 * 100
    assert Responses.from_long(data.to_long()).nbytes == 30 * 100
    assert Responses.concat([data, data], overlap="first").nbytes == 30 * 100


def test_mean_scores_count_past_a_byte():
    scores = np.where(np.random.default_rng(0).random((3, 1000)) < [[0], [0.5], [0.9]], nan, 1)
    scores[1, ::3] = 0
    found = parts_of(Responses.from_array(scores)).cells.subject_scores()
    np.testing.assert_allclose(found, np.nanmean(scores, axis=1))


def test_ids_are_exact_strings_in_order_of_appearance():
    data = Responses.from_long(long([(2, "007", 1), (1, 7, 0), (2, "NA", 1), (1, " 7", 1)]))
    assert data.subjects.tolist() == ["2", "1"]
    assert data.items.tolist() == ["007", "7", "NA", " 7"]


def test_a_first_column_named_model_holds_the_ids():
    data = Responses.from_wide(pd.DataFrame({"model": ["a", "b"], "x": [1, 0]}))
    assert data.to_wide().to_dict() == {"x": {"a": 1, "b": 0}}


@pytest.mark.parametrize("scores", [(1, 1, 0), (1, 0, 1), (0, 1, 1), (1, -1, 1)])
def test_repeated_rows_are_trials(scores):
    data = Responses.from_long(long([("a", "x", score) for score in scores]))
    assert data.to_long().values.tolist() == [["a", "x", 2 / 3, 3]]
    assert "2 repeated rows merged" in repr(data)


@pytest.mark.parametrize(
    ("score", "kind"), [(0.67, "counts"), (0.667, "counts"), (0.6, "continuous")]
)
def test_a_rounded_mean_is_a_count(score, kind):
    frame = long([("a", "x", score, 3)], ["subject", "item", "score", "n"])
    assert kind in repr(Responses.from_long(frame, trials="n"))


@given(arrays(int, (3, 4), elements=st.integers(1, 400)), st.randoms())
def test_counts_survive_the_long_form_in_any_order(trials, random):
    rows = [(f"s{i}", f"q{j}", random.randint(0, n) / n, n) for (i, j), n in np.ndenumerate(trials)]
    frame = long(rows, ["subject", "item", "score", "trials"])
    random.shuffle(rows)
    back = Responses.from_long(long(rows, frame.columns)).to_long()
    assert_frame_equal(back.sort_values(["subject", "item"], ignore_index=True), frame)


def test_subject_beside_model_is_a_topic():
    rows = [(m, t, f"{t}.1", 1) for m in ("small", "large") for t in ("law", "algebra")]
    data = Responses.from_long(long(rows, ["model", "subject", "item", "score"]))
    assert data.subjects.tolist() == ["small", "large"]
    assert data.item_metadata["topic"].tolist() == ["law", "algebra"]
    assert "ranking the 'model' column" in repr(data)


def test_agents_built_on_one_model_stay_apart():
    rows = [(m, agent, item, 1) for m, agent in ("pa", "pb", "qc") for item in "xy"]
    data = Responses.from_long(long(rows, ["model", "subject", "item", "score"]))
    assert data.subjects.tolist() == ["a", "b", "c"]


def test_naming_the_subject_column_settles_it():
    frame = long(
        [(m, t, t + "1", 1) for m in "pq" for t in "ab"], ["model", "subject", "item", "score"]
    )
    assert Responses.from_long(frame, subject="subject").subjects.tolist() == ["a", "b"]
    assert Responses.from_long(frame, subject="model").item_metadata["topic"].tolist() == ["a", "b"]


def test_items_without_a_benchmark_survive_the_long_form():
    data = Responses.from_array(SCORES).annotate(items=pd.DataFrame({"benchmark": {"1": "arc"}}))
    assert_frame_equal(Responses.from_long(data.to_long()).to_long(), data.to_long())


def test_one_id_in_two_benchmarks_is_two_items():
    frame = long([("a", 0, 1, "arc"), ("a", 0, 0, "gsm")], ["subject", "item", "score", "suite"])
    with pytest.warns(UserWarning, match="'0' is used in more than one benchmark"):
        data = Responses.from_long(frame, benchmark="suite")
    assert data.to_wide().loc["a"].to_dict() == {"arc/0": 1, "gsm/0": 0}
    assert data.to_long()["benchmark"].tolist() == ["arc", "gsm"]


def test_metadata_follow_ids_through_select_and_concat():
    data = Responses.from_array(SCORES, subjects=["a", "b"], items=["x", "y", "z"])
    sizes = pd.DataFrame({"model": ["b", "other", "a"], "size": [70, 1, 7]})
    noted = data.annotate(subjects=sizes, items=pd.DataFrame({"benchmark": {"z": "arc"}}))
    assert data.subject_metadata.empty
    picked = noted.select(subjects=["b", "a"], items=["z", "x"])
    np.testing.assert_array_equal(picked.to_wide(), [[1, nan], [nan, 1]])
    assert picked.subject_metadata["size"].tolist() == [70, 7]
    joined = Responses.concat([data.select(items="y"), picked])
    assert joined.subject_metadata["size"].to_dict() == {"a": 7, "b": 70}
    assert joined.item_metadata["benchmark"].dropna().to_dict() == {"z": "arc"}
    assert_frame_equal(joined.to_wide()[["x", "y", "z"]], data.to_wide())


@pytest.mark.parametrize(
    ("overlap", "score", "trials"), [("trials", 0.5, 2), ("first", 1, 1), ("last", 0, 1)]
)
def test_overlapping_cells_need_a_rule(overlap, score, trials):
    march = Responses.from_long(long([("a", "x", 1), ("a", "y", 1)]))
    april = Responses.from_long(long([("b", "x", 0), ("a", "x", 0), ("a", "y", nan)]))
    with pytest.raises(DataError, match="subject 'a', item 'x'; set `overlap`"):
        Responses.concat([march, april])
    assert Responses.concat([march, april], overlap=overlap).to_long().values.tolist() == [
        ["a", "x", score, trials],
        ["a", "y", 1, 1],
        ["b", "x", 0, 1],
    ]


def test_pooled_trials_do_not_overflow_a_byte():
    part = Responses.from_long(long([("a", "x", 1, 200)], ["subject", "item", "score", "trials"]))
    assert Responses.concat([part, part], overlap="trials").to_long().values.tolist() == [
        ["a", "x", 1, 400]
    ]


def test_nothing_outside_changes_the_data():
    values = np.array([[1, -1], [-1, 1]], np.int8)
    data = Responses.from_array(values)
    values[:] = 1
    wide = data.to_wide()
    wide.iloc[:] = 5
    data.subjects.name = "other"
    assert data.to_wide().values.tolist() == [[1, 0], [0, 1]]
    assert data.subjects.name == "subject"


ONE = Responses.from_array([[1, 0]], subjects=["a"], items=["x", "y"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Responses.from_wide(pd.DataFrame()), "empty"),
        (lambda: Responses.from_long(long([])), "empty"),
        (lambda: Responses.from_array([[nan, nan]]), "every score is missing"),
        (lambda: Responses.from_array([[1, "oops"]]), "subject '0', item '1': the score 'oops'"),
        (lambda: Responses.from_array([[1, [2]], [1]]), "differ in length"),
        (lambda: Responses.from_array([[1], [-np.inf]]), "row 2.*-inf"),
        (lambda: Responses.from_array([1, 0]), r"shape \(2,\)"),
        (
            lambda: Responses.from_array(SCORES, subjects=[1, "1"]),
            "'1' appears twice, at row 1 and row 2",
        ),
        (
            lambda: Responses.from_array(SCORES, items="xyx"),
            "'x' appears twice, at column 1 and column 3",
        ),
        (lambda: Responses.from_array(SCORES, items="xy"), "2 item ids do not match"),
        (lambda: Responses.from_array(SCORES, subjects=["a", None]), "row 2 has no subject id"),
        (lambda: Responses.from_array(SCORES, subjects=["a", "a\0b"]), "NUL"),
        (lambda: Responses.from_wide("scores.csv"), "jirt.read"),
        (lambda: Responses.from_long(long([("a", "x", [1])])), r"row 1.*\[1\]"),
        (lambda: Responses.from_long(long([("a", "x", 1)]), score="acc"), "no score column 'acc'"),
        (lambda: Responses.from_long(long([("a", "x", 1)]), item="subject"), "is both"),
        (
            lambda: Responses.from_long(long([("a", "x", 1)]).assign(trials=1.5)),
            "1.5 is not a number of trials",
        ),
        (
            lambda: Responses.from_long(
                long([("a", "x", 1)] * 2).assign(metric=["em", "f1"])
            ).to_wide(),
            "'em', 'f1'",
        ),
        (lambda: ONE.select(items=["x", "w"]), "unknown item 'w'"),
        (lambda: Responses.from_long(long([("a", "x", 0.5)] * 2)), "row 1.*0.5 is neither"),
        (lambda: ONE.select(items=0), "unknown item '0'"),
        (lambda: ONE.select(items=[]), "empty"),
        (
            lambda: ONE.annotate(items=pd.DataFrame({"level": [1, 2]})),
            "item metadata: none of its ids",
        ),
        (lambda: Responses.concat([]), "nothing to join"),
        (lambda: Responses.concat([ONE, ONE], overlap="mean"), "overlap='mean'"),
        (
            lambda: Responses.concat(
                [ONE.annotate(items=pd.DataFrame({"benchmark": {"x": b}})) for b in "pq"]
            ),
            "'x' is in the benchmarks 'p', 'q'",
        ),
        (lambda: jirt.simulate("2pl", missing=1), "missing=1"),
        (lambda: jirt.simulate("2pl", subjects=0), "subjects=0"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(DataError, match=message):
        call()
