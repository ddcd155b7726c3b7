"""Published estimates and real leaderboards. Skipped where the data are absent."""

import json

import numpy as np
import pytest
from numpyro import distributions as dist
from scipy.optimize import minimize
from scipy.special import expit

import jirt


def test_lsat7_items_lie_inside_the_published_intervals(shared):
    published = json.loads((shared / "data/classic/published.json").read_text())["lsat7_2pl"]
    post = jirt.fit(jirt.read(shared / "data/classic/lsat7.csv"))
    for name, key in (("discrimination", "a_ci95"), ("intercept", "d_ci95")):
        assert post.summary(name)["mean"].between(*np.transpose(published[key])).all()


@pytest.mark.parametrize(
    ("priors", "outside"),
    [
        # The published fit pools nothing. Pooling draws in its steepest item, as NUTS agrees.
        (None, ["Item.6"]),
        (dict.fromkeys(["discrimination_scale", "intercept_scale"], dist.LogNormal(1.5, 0.01)), []),
    ],
    ids=["pooled", "unpooled"],
)
def test_sat12_with_a_fixed_floor_agrees_with_the_published_items(shared, priors, outside):
    published = json.loads((shared / "data/classic/published.json").read_text())
    data = jirt.read(shared / "data/classic/sat12.csv")
    post = jirt.fit(data, jirt.models.ThreePL(guessing=0.1, priors=priors))
    for name, key in (("discrimination", "a"), ("intercept", "d")):
        summary, values = post.summary(name), published["sat12_guess_fixed_0.1"][key]
        inside = (summary["lower"] <= values) & (values <= summary["upper"])
        assert summary.index[~inside].tolist() == outside, name


@pytest.mark.parametrize(("name", "best_peer"), [("math500", 0.3693), ("swebench", 0.2967)])
def test_held_out_loss_is_below_the_best_peer(yardstick, name, best_peer):
    frame = yardstick.load(name)
    train, hidden = yardstick.hold_out(frame)
    predicted = jirt.fit(jirt.Responses.from_wide(train)).predict()
    assert yardstick.log_loss(frame.to_numpy()[hidden], predicted.to_numpy()[hidden]) < best_peer


def test_near_equal_subjects_keep_their_order(shared):
    data = jirt.read(shared / "data/mmlu_redux/responses.csv.gz")
    table = jirt.rank(jirt.fit(data)).table
    assert table["ability"].corr(table["score"], method="spearman") > 0.9


def test_four_checkpoints_are_judged_as_a_paired_test_would(shared):
    names = [f"codellama-{x}" for x in ("7b", "13b", "34b", "34b+cot")]
    data = jirt.read(shared / "data/repeats/cruxeval_output.csv.gz").select(subjects=names)
    ranking = jirt.rank(post := jirt.fit(data))
    assert ranking.distinguishable.loc[names[1], names[0]]
    assert not jirt.rank(post, by="ability").distinguishable.loc[names[3], names[2]]
    assert (post.predict() - data.to_wide()).mean(axis=1).abs().max() < 0.01
    two = jirt.rank(jirt.fit(data.select(subjects=names[2:])), by="ability")
    assert not two.distinguishable.any(axis=None)


def graded_by_quadrature(category):
    """Marginal maximum likelihood, by brute force: slopes, thresholds and expected abilities."""
    nodes, items = np.linspace(-6, 6, 81), category.shape[1]

    def joint(x):
        slope, first, *gaps = x.reshape(4, items)
        thresholds = first - np.cumsum([0 * first, *np.exp(gaps)], axis=0)
        above = expit(np.outer(nodes, slope)[:, None] + thresholds)
        chance = -np.diff(above, axis=1, prepend=1, append=0)[:, category, np.arange(items)]
        return chance.prod(-1) * np.exp(-(nodes[:, None] ** 2) / 2), slope, thresholds

    start = np.repeat([1.0, 3, 0.7, 0.7], items)
    best = minimize(lambda x: -np.log(joint(x)[0].sum(0)).sum(), start, method="L-BFGS-B")
    mass, slope, thresholds = joint(best.x)
    return slope, thresholds.T.ravel(), nodes @ mass / mass.sum(0)


@pytest.mark.slow
def test_the_graded_model_agrees_with_brute_force_on_science(shared):
    data = jirt.read(shared / "data/classic/science.csv")
    slope, thresholds, ability = graded_by_quadrature(data.to_wide().to_numpy(int) - 1)
    assert np.corrcoef(jirt.fit(data).summary()["mean"], ability)[0, 1] > 0.99
    # That fit pools nothing, so neither does this one.
    wide = dict.fromkeys(["discrimination_scale", "gap_scale"], dist.LogNormal(1.0, 0.01))
    post = jirt.fit(data, jirt.models.Graded(priors=wide))
    for name, exact in (("discrimination", slope), ("threshold", thresholds)):
        summary = post.summary(name)
        assert ((summary["lower"] <= exact) & (exact <= summary["upper"])).all(), name


@pytest.mark.slow
def test_the_search_for_dimensions_ends_where_their_number_alone_does(yardstick):
    data = jirt.Responses.from_wide(yardstick.hold_out(yardstick.load("swebench"))[0])
    searched = jirt.fit(data, jirt.models.TwoPL(dims="auto"))
    direct = jirt.fit(data, searched.model)
    ours, theirs = (x.summary("intercept_scale")["mean"].item() for x in (searched, direct))
    assert ours == pytest.approx(theirs, rel=0.2)
