"""Scores on which lower is better, and usage as a score."""

import numpy as np
import pandas as pd
import pytest

import jirt
from jirt import DataError, Responses
from jirt.cli.app import main
from jirt.data.meaning import is_loss
from jirt.models import LegoCM, TwoPL

pytestmark = pytest.mark.filterwarnings("ignore::jirt.FitWarning")


@pytest.fixture(scope="module")
def right():
    return jirt.simulate("2pl", subjects=12, items=80, missing=0.05, seed=3)[0]


def long(wide, name):
    frame = wide.rename_axis(index="model", columns="item").stack().dropna()
    return frame.rename(name).reset_index()


@pytest.fixture(scope="module")
def toxic(right):
    data = Responses.from_long(long(1 - right.to_wide(), "toxic"))
    return data.select(items=right.items)


@pytest.mark.parametrize("name", ["wer", "WordErrorRate", "val_loss", "bits_per_byte", "toxicity"])
def test_the_usual_losses_are_known_by_name(name):
    assert is_loss(name)


@pytest.mark.parametrize("name", ["answer", "error_detection", "non_toxic", "neg_mse", "win_loss"])
def test_names_that_only_look_like_losses(name):
    assert not is_loss(name)


def test_a_binary_model_fits_the_complement_and_reports_the_recorded_scale(right, toxic, tmp_path):
    plain, post = jirt.fit(right), jirt.fit(toxic)
    post.save(tmp_path / "fit.nc")
    expected = jirt.rank(plain).table
    for fit in (post, jirt.load(tmp_path / "fit.nc")):
        table = jirt.rank(fit).table
        assert table.index.equals(expected.index) and "lower is better for 'toxic'" in repr(fit)
        assert table["score_rank"].equals(expected["score_rank"])
        for ours, theirs in [
            ("score",) * 2,
            ("expected_score",) * 2,
            ("score_lower", "score_upper"),
        ]:
            np.testing.assert_allclose(table[ours], 1 - expected[theirs], atol=1e-6)

    np.testing.assert_allclose(post.predict(), 1 - plain.predict(), atol=1e-6)
    assert post.data.to_wide().equals(toxic.to_wide())
    worst, best = expected.index[[-1, 0]]
    for source in (toxic, post, post.data):
        row = jirt.versus(source, worst, [best]).table.iloc[0]
        assert row["verdict"] == "better" and row["difference"] < 0
    assert jirt.pass_at(post, 1).table["any"].equals(jirt.pass_at(toxic, 1).table["any"])

    scored = [
        jirt.score(x, y.select(subjects=[best])).table for x, y in [(post, toxic), (plain, right)]
    ]
    np.testing.assert_allclose(scored[0]["ability"], scored[1]["ability"])
    np.testing.assert_allclose(scored[0]["score"], 1 - scored[1]["score"])
    test = jirt.AdaptiveTest(post)
    test.record(toxic.to_wide().loc[best].dropna())
    assert test.result().table["ability"].item() == pytest.approx(scored[0]["ability"].item())
    assert jirt.calibration(post, toxic).error == jirt.calibration(plain, right).error
    assert Responses.concat([post.data, toxic], overlap="trials").to_wide().equals(toxic.to_wide())


@pytest.mark.slow
def test_the_direction_reaches_every_way_of_fitting(right, toxic):
    accuracy = right.to_wide().mean(axis=1)
    unnamed = Responses.from_wide(toxic.to_wide())
    fits = [jirt.cbmm(toxic), jirt.estimate(unnamed, TwoPL(lower_is_better=True))]
    fits += [jirt.estimate(toxic, name) for name in ("1pl", "graded", "dualeval")]
    for fit in fits:
        assert fit.subjects["ability"].corr(accuracy) > 0.9
    overruled = jirt.estimate(toxic, TwoPL(lower_is_better=False))
    assert overruled.subjects["ability"].corr(accuracy) < -0.9
    tables = [jirt.cross_validate(x, ["2pl"], folds=2).table for x in (toxic, right)]
    pd.testing.assert_frame_equal(*(x.drop(columns="calibration_error") for x in tables))
    pairs = jirt.Comparisons.from_rewards(toxic).to_frame()
    np.testing.assert_allclose(
        pairs["target"], jirt.Comparisons.from_rewards(right).to_frame()["target"], atol=1e-6
    )


def test_benchmarks_of_both_directions_share_one_ability(right):
    wide, halves = right.to_wide(), np.repeat(["acc", "harm"], 40)
    mixed = Responses.from_wide(wide.where(np.tile(halves == "acc", (12, 1)), 1 - wide))
    mixed = mixed.annotate(items=pd.DataFrame({"benchmark": halves}, wide.columns))
    found = jirt.estimate(mixed, TwoPL(lower_is_better=["harm"])).subjects["ability"]
    np.testing.assert_allclose(found, jirt.estimate(right).subjects["ability"], atol=1e-5)
    with pytest.raises(DataError, match=r"'harms', which is no metric or benchmark.*'harm'"):
        jirt.estimate(mixed, TwoPL(lower_is_better=["harms"]))


def test_a_direction_survives_conversion_and_must_agree_between_parts(right):
    data = Responses.from_wide(right.to_wide(), lower_is_better=True)
    assert "lower is better" in repr(Responses.from_long(data.to_long()))
    overruled = Responses.from_long(long(right.to_wide(), "wer"), lower_is_better=False)
    assert "lower is better" not in repr(Responses.from_long(overruled.to_long()))
    with pytest.raises(DataError, match="higher is better for 'score' in part 2"):
        Responses.concat([data, right], overlap="trials")


def test_the_command_line_turns_a_binary_model(right, tmp_path, capsys):
    (1 - right.to_wide()).to_csv(path := tmp_path / "t.csv")
    with pytest.raises(SystemExit, match="0"):
        main(["fit", str(path), "-m", "2pl", "--lower-is-better", "--format", "csv"])
    leader = capsys.readouterr().out.splitlines()[1].split(",")[0]
    assert leader == jirt.rank(jirt.fit(right)).table.index[0]


@pytest.mark.slow
def test_usage_as_the_score_is_lognormal_and_lower_is_better():
    random = np.random.default_rng(0)
    level = np.linspace(-1, 1, 10)[:, None] + random.normal(1, 1, 150)
    seconds = pd.DataFrame(np.exp(level + random.normal(0, 0.5, level.shape)))
    truth = np.exp(level + 0.5**2 / 2)
    seconds.iloc[0, 75:] = np.nan
    post, slow = (
        jirt.fit(Responses.from_long(long(seconds * x, "latency"), score="latency"))
        for x in (1, 1000)
    )
    assert post.model.scale == "log" and "log, lower is better" in repr(post)
    table = jirt.rank(post).table
    assert table.index[0] == "0" and table.index[-1] == "9"
    np.testing.assert_allclose(table["ability"], jirt.rank(slow).table["ability"], atol=0.02)
    predicted = post.predict().loc[:, list(map(str, range(150)))].to_numpy()
    assert np.log(predicted / truth).mean() == pytest.approx(0, abs=0.05)
    filled = np.where(seconds.isna(), predicted, seconds)[0].mean()
    assert table["expected_score"].iloc[0] == pytest.approx(filled, rel=0.02)
    assert filled == pytest.approx(truth[0].mean(), rel=0.15)


@pytest.mark.slow
def test_a_log_scale_takes_zeros_and_refuses_negative_scores():
    costs = pd.DataFrame(np.random.default_rng(0).lognormal(np.arange(6)[:, None], 0.3, (6, 30)))
    costs.iloc[0, :10] = 0
    model = LegoCM(scale="log", lower_is_better=True)
    assert (
        jirt.estimate(Responses.from_wide(costs), model).subjects["ability"].is_monotonic_decreasing
    )
    costs.iloc[1, 2] = -0.5
    with pytest.raises(DataError, match=r"subject '1', item '2': the score -0.5 is negative"):
        jirt.estimate(Responses.from_wide(costs), model)
