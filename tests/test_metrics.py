"""Responses with several metrics, the scales of scores, and the choice of a model for them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import jirt
from jirt import DataError, Responses
from jirt.data.scales import Scale, find_resolution, recognise
from jirt.models import Graded, LegoCM, LegoMB, LegoMM
from jirt.models.registry import model_for
from jirt.posterior.review import review

TEXT = """model,item,seed,note,bleu,reward
a,x,1,fine,30.5,-2
a,y,1,fine,0,7.5
b,x,1,late,,1
b,y,1,fine,100,3
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "scores.csv").write_text(TEXT)
    return tmp_path / "scores.csv"


@pytest.fixture
def both(path):
    return jirt.read(path)


def test_a_column_a_metric_is_read_like_a_metric_column(both, path):
    assert both.metrics.tolist() == ["bleu", "reward"]
    np.testing.assert_array_equal(both.to_wide(metric="bleu"), [[30.5, 0], [np.nan, 100]])
    assert "2 metrics" in repr(both)
    assert "not used: 'seed', 'note'" in repr(both)
    frame = pd.read_csv(path)
    both.to_long().to_parquet(path.with_suffix(".parquet"))
    for same in (
        Responses.from_long(frame),
        Responses.from_wide(frame),
        Responses.from_long(frame, score=["bleu", "reward"]),
        Responses.from_long(both.to_long()),
        jirt.read(path.with_suffix(".parquet")),
        Responses.concat([jirt.read(path, metric="bleu"), both.select(metrics=["reward"])]),
        Responses.concat([both.select(items=["x"]), both.select(items=["y"])]),
    ):
        assert_frame_equal(same.to_long(), both.to_long())
    assert jirt.read(path, metric=["reward", "bleu"]).metrics.tolist() == ["reward", "bleu"]


def test_benchmarks_with_a_metric_each_make_one_table():
    rows = [
        ("a", "x", 0.67, 3, "pass", "code"),
        ("b", "x", 0.33, 3, "pass", "code"),
        ("a", "y", 41.5, 1, "rouge", "news"),
        ("b", "y", 12.25, 1, "rouge", "news"),
    ]
    data = Responses.from_long(
        pd.DataFrame(rows, columns=["subject", "item", "score", "trials", "metric", "benchmark"])
    )
    np.testing.assert_allclose(data.to_wide(), [[2 / 3, 41.5], [1 / 3, 12.25]])
    assert model_for(data, None) == LegoMB(scale={"news": (0, 100)}, resolution={"news": 41.5})
    halves = [data.select(items=[item]) for item in data.items]
    assert_frame_equal(Responses.concat(halves).to_long(), data.to_long())


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([0, 0.25, 0.9], (0, 1)),
        ([2, 3, 4], (1, 5)),
        ([0, 1, 3], (0, 3)),
        ([1.33333, 2.66667, 5], (1, 5)),
        ([2, 8, 9.5], (1, 10)),
        ([0, 3, 10], (0, 10)),
        ([0, 13.514, 52.632], (0, 100)),
        (np.log([40, 331, 970, 2500]), "unbounded"),
        ([-3.2, 0.5], "unbounded"),
        ([12, 950], "unbounded"),
    ],
)
def test_plain_scales_are_recognised(scores, expected):
    assert recognise(np.array(scores, float)) == expected


def test_the_ends_of_a_scale_are_censored_at_half_its_resolution():
    scores = np.array([1.0, 2, 9, 10])
    value, side = Scale((1, 10), False, find_resolution(scores, 1, 10)).latent(scores)
    assert side.tolist() == [-1, 0, 0, 1]
    np.testing.assert_allclose(value, np.log([1 / 17, 1 / 8, 8, 17]))


@given(st.floats(-50, 50), st.floats(0.1, 100), st.floats(0, 1), st.booleans())
def test_turning_scores_upwards_can_be_undone(low, width, share, reverse):
    scale, scores = Scale((low, low + width), reverse, 0), low + width * np.array([share, 0, 1])
    np.testing.assert_allclose(scale.restore(scale.upwards(scores)), scores, atol=1e-9)
    np.testing.assert_allclose(scale.upwards(scores)[1:], [1, 0] if reverse else [0, 1], atol=1e-9)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("2pl", {"trials": 3}),
        ("lego-cm", {}),
        ("lego-mm", {}),
        ("lego-mb", {"benchmarks": ["binary", "continuous"]}),
        ("graded", {}),
    ],
)
def test_the_data_choose_their_model(model, options):
    data, _ = jirt.simulate(model, subjects=6, items=12, **options)
    assert model_for(data, None).name == model
    assert not doubts(data)


def doubts(data, model=None):
    return review(data, model_for(data, model), model)["warnings"]


@pytest.mark.parametrize("benchmarks", [1, 2])
@pytest.mark.parametrize(("code", "every"), [(11, 3000), (0.5, 3000), (99, 20), (-99, 3)])
def test_odd_scores_among_right_and_wrong_are_not_passed_over(data, benchmarks, code, every):
    scores = data.to_wide().to_numpy().copy()
    scores.ravel()[5 :: every + 1] = code
    names = pd.DataFrame({"benchmark": np.arange(100) % benchmarks}, data.items)
    odd = Responses.from_array(scores, items=data.items).annotate(items=names)
    if code == 0.5:
        assert any("first 0.5 at subject '0', item 'item_05'" in x for x in doubts(odd))
    elif code == 11:
        with pytest.raises(DataError, match="subject '0', item 'item_05': the score 11 "):
            doubts(odd)
    else:
        np.testing.assert_array_equal(odd.to_wide(), np.where(scores == code, np.nan, scores))
        assert f"with the code {code} counted as missing" in repr(odd)
        odd = Responses.from_array(scores, items=data.items, missing=[]).annotate(items=names)
    assert not doubts(odd, LegoCM(scale="unbounded"))


@pytest.mark.parametrize("model", [None, "lego-mb"])
def test_likely_slips_are_refused_within_a_benchmark_too(data, model):
    def fit(frame):
        names = pd.DataFrame({"benchmark": np.arange(frame.shape[1]) % 2}, frame.columns)
        jirt.fit(Responses.from_wide(frame).annotate(items=names), model)

    frame = data.to_wide()
    with pytest.raises(DataError, match=r"item 'total'.*column holds totals"):
        fit(frame.assign(total=frame.sum(axis=1)))
    frame.iloc[3, 5] = -1
    with pytest.raises(DataError, match=r"subject_03', item 'item_05'.*every wrong answer as 0"):
        fit(frame)


def test_columns_that_record_a_run_are_no_metrics():
    names = ["sample_f1", "answer_relevance", "len_model", "run_time", "n_correct", "gold", "run"]
    frame = pd.DataFrame(1.5, range(2), names).assign(model=["a", "b"], item="x")
    data = Responses.from_long(frame)
    assert data.metrics.tolist() == names[:2]
    assert "not used: 'len_model', 'n_correct', 'gold', 'run'" in repr(data)
    assert data.usage["seconds"].tolist() == [1.5, 1.5]
    assert Responses.from_long(frame, score=frame.columns[1:3]).metrics.tolist() == names[1:3]


def test_a_metric_that_cannot_be_read_is_not_dropped(path):
    path.write_text("model;item;em;f1;judge\na;x;1;0,5;3\nb;x;0;0,25;4\n")
    assert jirt.read(path).to_wide(metric="f1")["x"].tolist() == [0.5, 0.25]
    path.write_text("model;item;em;f1;judge\na;x;1;0,5x;3\nb;x;0;0,25;4\n")
    with pytest.raises(DataError, match=r"line 2.*metric 'f1'.*'0,5x'"):
        jirt.read(path)


def test_one_score_near_an_end_does_not_set_the_resolution():
    scores = np.r_[0, 0, 1e-5, np.linspace(0.05, 0.9, 100)]
    assert find_resolution(scores, 0, 1) == 0.05


def test_a_category_may_be_written_to_several_lengths():
    data = Responses.from_array([[0, 1 / 3, 0.33333], [0.6666667, 2 / 3, 1]])
    assert model_for(data, "graded").categories == pytest.approx([0, 1 / 3, 2 / 3, 1], abs=1e-4)


def one(data):
    return data.select(metrics=["bleu"])


def flat(data):
    return Responses.from_long(
        data.to_long().assign(score=lambda x: x.score.where(x.metric == "bleu", 4))
    )


def grouped(data, names):
    return one(data).annotate(items=pd.DataFrame({"benchmark": names}, data.items))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda x: jirt.fit(x, LegoMM(scale=(0, 50))),
            "'a', item 'x'.*-2|'b', item 'y'.*100 is outside.*'bleu'",
        ),
        (lambda x: jirt.fit(flat(x)), "metric 'reward' is 4 in every cell"),
        (lambda x: jirt.fit(x, LegoMM(scale={"blue": (0, 100)})), "names 'blue'.*'bleu', 'reward'"),
        (lambda x: jirt.fit(x, LegoMM(lower_is_better=["price"])), "names 'price'"),
        (lambda x: jirt.fit(x, "lego-cm"), "takes one metric.*lego-mm"),
        (lambda x: jirt.cbmm(x), "takes one metric"),
        (lambda x: jirt.fit(one(x), "lego-mm"), "needs several metrics"),
        (lambda x: jirt.fit(one(x), "lego-mb"), "needs benchmarks"),
        (lambda x: jirt.fit(grouped(x, ["p", None]), "lego-mb"), r"1 item \('y'\)"),
        (lambda x: jirt.fit(grouped(x, ["p", "p"]), "lego-mb"), "every item is in 'p'"),
        (
            lambda x: Responses.concat([grouped(x, ["p", "p"]), grouped(x, ["p", "q"])]),
            "item 'y' is in the benchmarks",
        ),
        (
            lambda x: grouped(x, ["p", "p"]).annotate(
                items=pd.DataFrame({"benchmark": ["p", "q"]}, ["x", "x"])
            ),
            "'x' appears twice",
        ),
        (lambda x: jirt.fit(one(x), Graded(categories=[0, 100])), "30.5 is none of the categories"),
        (lambda x: jirt.fit(jirt.simulate("lego-cm")[0], "graded"), "up to 21; use 'lego-cm'"),
        (lambda x: jirt.fit(jirt.simulate(trials=3)[0], "graded"), "mean over trials"),
        (
            lambda x: jirt.fit(Responses.from_array([[1.5, 7], [1.5, 7]]), "lego-cm"),
            "same score on each",
        ),
        (lambda x: jirt.fit(one(x), LegoCM(resolution=500)), "resolution=500 is wider"),
        (lambda x: x.select(metrics=[]), "empty"),
        (lambda x: x.to_wide(metric="rouge"), "no metric 'rouge'"),
        (lambda x: LegoCM(scale=(10, 1)), "no range"),
        (lambda x: LegoCM(scale="percent"), "no range"),
        (lambda x: LegoCM(resolution=0), "resolution=0"),
        (lambda x: LegoMB(lower_is_better=2), "lower_is_better=2"),
        (lambda x: Graded(categories=[3, 2, 1]), "rising order"),
        (lambda x: jirt.simulate("lego-mb", benchmarks=["ordinal", "binary"]), "'ordinal'"),
        (lambda x: jirt.simulate("lego-mm", residual_correlation=1), "residual_correlation=1"),
    ],
)
def test_what_cannot_be_fitted_is_named(both, call, message):
    with pytest.raises(DataError, match=message):
        call(both)
