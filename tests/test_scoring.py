"""New subjects on a calibrated bank, for every kind of model; information; planning."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from exact_fits import CASES, KNOWN, exact_fit
from scipy import stats
from scipy.special import expit, logit

import jirt
from jirt import DataError, FitWarning, Responses
from jirt.likelihoods.binomial import Binomial
from jirt.likelihoods.censored_normal import ContinuousScore
from jirt.likelihoods.ordinal import Ordinal
from jirt.models.item_curves import ItemCurves

pytestmark = pytest.mark.filterwarnings("ignore:Beyond the range")


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow_for("graded", "metrics", "two dimensions")
def test_every_model_scores_new_subjects_with_honest_intervals(case):
    post, new, truth = exact_fit(CASES[case][0], **CASES[case][1])
    subset = jirt.select(post, size=40)
    found = jirt.score(post, new.select(items=subset.items), subset=subset)
    table, true, whole = found.table, truth["ability"].to_series(), jirt.score(post, new).table
    assert 0.88 <= true.between(table["lower"], table["upper"]).mean() <= 1
    assert 0.7 < ((table["ability"] - true) / (table["upper"] - table["lower"]) * 3.92).std() < 1.3
    assert whole["score"].between(table["score_lower"], table["score_upper"]).mean() >= 0.9
    assert (whole["score_lower"] == whole["score_upper"]).all()
    assert abs(table["score"].corr(whole["score"])) > 0.8
    if case != "benchmarks":
        assert np.allclose(whole["score"], new.to_long().groupby("subject")["score"].mean())
    if case in ("metrics", "benchmarks"):
        parts = getattr(found, f"by_{case[:-1]}")
        means = new.to_long().groupby(["subject", case[:-1]])["score"].mean()[parts.index]
        assert means.between(parts["score_lower"], parts["score_upper"]).mean() >= 0.9

    first = new.select(subjects=new.subjects[:1])
    test = jirt.AdaptiveTest(post, budget=15).replay(first, batch=4).table.iloc[0]
    assert test["items"] == 15
    assert abs(test["ability"] - true.iloc[0]) < test["upper"] - test["lower"]
    # Information is what the whole bank's answers leave open, where there is one trait.
    if case not in ("two dimensions", "metrics", "benchmarks"):
        curve = jirt.information(post).test["sd"]
        expected = np.interp(whole["ability"], curve.index, curve)
        assert np.median((whole["upper"] - whole["lower"]) / 3.92 / expected) == pytest.approx(
            1, abs=0.06
        )


@pytest.mark.parametrize("count", [1, 20, 100])
def test_ability_is_the_integral_over_the_items_draws(post, data, count):
    new = data.select(
        subjects=data.subjects[:1], items=data.to_wide().iloc[0].dropna().index[:count]
    )
    own = post.draws.sel(item=new.items.to_numpy())
    grid = np.linspace(-12, 12, 1201)
    chance = expit(
        grid[:, None, None] * own["discrimination"].values + own["intercept"].values
    ).mean(1)
    density = stats.bernoulli.pmf(new.to_wide().values, chance).prod(1) * stats.t.pdf(grid, 8)
    ends = np.interp([0.025, 0.975], density.cumsum() / density.sum(), grid + 0.01)
    row = jirt.score(post, new).table.iloc[0]
    assert row["ability"] == pytest.approx(grid @ density / density.sum(), abs=0.02 * np.ptp(ends))
    assert [row["lower"], row["upper"]] == pytest.approx(ends, abs=0.04 * np.ptp(ends))
    assert row["rank_lower"] <= row["rank"] <= row["rank_upper"]


@pytest.mark.slow
def test_forty_thousand_answers_stay_accurate():
    post, new, truth = exact_fit("2pl", subjects=KNOWN + 2, items=40_000)
    table = jirt.score(post, new).table
    assert np.allclose(table["ability"], truth["ability"], atol=0.04)
    assert (table["upper"] - table["lower"]).between(0.03, 0.08).all()


def test_a_result_depends_on_neither_the_company_nor_the_order(post, data):
    items = data.items[:30]
    together = jirt.score(post, data.select(items=items))
    alone = jirt.score(post, data.select(subjects=["subject_07"], items=items[::-1])).table
    assert alone.equals(together.table.loc[["subject_07"]])
    assert "would rank" in repr(together)
    assert together.plot().get_yticklabels()
    plt.close("all")


def test_a_subject_beyond_the_range_is_named_and_finite(post, data):
    perfect = Responses.from_array(np.ones((1, 60)), subjects=["oracle"], items=data.items[:60])
    with pytest.warns(FitWarning, match="Beyond the range of the 30 fitted subjects: 'oracle'"):
        row = jirt.score(post, perfect).table.iloc[0]
    assert row["beyond"]
    assert 2 < row["ability"] < row["upper"] < 15
    assert 0.9 < row["score"] <= row["score_upper"] <= 1


def test_bad_answers_get_a_clear_message(post, data):
    def new(rows, items=data.items[:2]):
        return Responses.from_array(rows, subjects=["x", "y"], items=items)

    for given, message in [
        (new([[1, 0], [0, 1]], ["item_00", "mystery"]), "new: unknown item 'mystery'"),
        (new([[1, 0], [None, None]]), "the subject 'y' has no scores"),
        (new([[1, 0], [0.4, 1]]), "subject 'y': item 'item_00': the score 0.4 is neither right"),
        (data.to_wide(), "where Responses belong"),
    ]:
        with pytest.raises(DataError, match=message):
            jirt.score(post, given)


def test_information_is_the_formula_at_the_mean_and_over_the_draws(post):
    a, d, ability = (post.draws[x].values[0] for x in ("discrimination", "intercept", "ability"))

    def formula(a, d, at):
        return a**2 * expit(a * at + d) * expit(-a * at - d)

    point, expected = jirt.information(post, kind="point"), jirt.information(post)
    assert np.allclose(
        point.table["information"],
        formula(a.mean(0), d.mean(0), ability.mean(0)[:, None]).mean(0),
        1e-3,
    )
    assert np.allclose(
        expected.table["information"], formula(a, d, ability.T[..., None]).mean((0, 1)), 1e-3
    )
    assert np.allclose(
        jirt.information(post, ability=2).table["information"], formula(a, d, 2).mean(0), 1e-3
    )
    assert np.allclose(expected.test["information"], expected.curves.sum(axis=1))
    assert (d.mean(0)[expected.table["saturated"]] > 1.5).all()
    assert "saturated" in repr(expected)
    assert expected.plot().lines
    plt.close("all")


@pytest.mark.parametrize("kind", ["graded", "asymptotes", "censored"])
def test_information_is_the_variance_of_the_numerical_score(kind):
    def item(**values):
        return {name: np.reshape(x, (-1, 1, 1)).astype("f4") for name, x in values.items()}

    def chances(at):
        if kind == "graded":
            return -np.diff([1, *expit(2 * at + np.array([1.0, 0.2, -1.5])), 0])
        if kind == "asymptotes":
            return np.diff([0, 0.25 + 0.65 * expit(2 * at + 0.3), 1])
        return np.diff(
            [0, *stats.norm.cdf(np.linspace(*logit([0.1, 0.9]), 400), 2 * at + 0.3, 1.2), 1]
        )

    line = item(discrimination=2, intercept=0.3)
    scale = item(noise=1.2, margin=0.1) | {"correlation": np.ones((1, 1, 1, 1))}
    curves = {
        "graded": ItemCurves(line | item(intercept=[1, 0.2, -1.5]), (Ordinal(),)),
        "asymptotes": ItemCurves(line | item(guessing=0.25, ceiling=0.9), (Binomial(),)),
        "censored": ItemCurves(line | scale, (ContinuousScore(),)),
    }[kind]
    for at in (-1.5, 0.0, 0.8):
        slope = (chances(at + 1e-4) - chances(at - 1e-4)) / 2e-4
        found = curves.information(np.full((1, 1), at), np.ones(1))
        assert found.item() == pytest.approx((slope**2 / chances(at)).sum(), rel=1e-3)


def test_the_planned_number_of_items_gives_the_planned_power():
    post, _, _ = exact_fit("2pl")
    plan = jirt.items_needed(post, gap=[1.0, 0.1], ability=0.5)
    count, rng, apart = plan.table.loc[1.0, "random"], np.random.default_rng(0), []
    assert plan.table.loc[1.0, "best"] < count
    assert plan.table.loc[0.1, "best"] is pd.NA
    a, d = (post.draws[x].values[0, 0] for x in ("discrimination", "intercept"))
    for _ in range(150):
        items = rng.choice(300, count, replace=False)
        answers = rng.random((2, count)) < expit(np.outer([0.5, -0.5], a[items]) + d[items])
        table = jirt.score(post, Responses.from_array(answers, items=post.data.items[items])).table
        sd = np.hypot(*(table["upper"] - table["lower"])) / 3.92
        apart.append(-table["ability"].diff().iloc[1] > 1.96 * sd)
    assert 0.68 < np.mean(apart) < 0.88
    points = jirt.items_needed(
        post, gap=plan.table.loc[1.0, "score_gap"], unit="score", ability=0.5
    )
    assert points.table["random"].item() == pytest.approx(count, abs=1)
