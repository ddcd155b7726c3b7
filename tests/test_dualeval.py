"""Joint fits of answers with rewards, and of answers with votes."""

from pathlib import Path

import jax
import matplotlib.pyplot as plt
import numpy as np
import optax
import pandas as pd
import pytest
from numpyro.infer.util import log_density
from scipy.special import expit

import jirt
from jirt import Comparisons, FitWarning, Responses
from jirt.data.sources import sources_of
from jirt.inference.pairwise import engine, paper

SIZE = {"subjects": 30, "items": 100, "prompts": 100}
KINDS = {"rewards": {}, "votes": {"votes": 2000}}


def simulated(kind, seed=0):
    return jirt.simulate("dualeval", **SIZE, **KINDS[kind], missing=0.1, seed=seed)


@pytest.fixture(scope="module", params=["rewards", pytest.param("votes", marks=pytest.mark.slow)])
def joint(request):
    data, truth = simulated(request.param)
    return request.param, data, truth, jirt.fit(data)


@pytest.mark.filterwarnings("ignore:The sources disagree")
@pytest.mark.parametrize("kind", ["rewards", "votes"])
@pytest.mark.slow
def test_intervals_cover_and_the_joint_fit_beats_either_source(kind):
    inside, errors = [], []
    for seed in range(1, 11):
        data, truth = simulated(kind, seed)
        post, true = jirt.fit(data, draws=1000), truth["ability"].to_series()
        inside.append(true.between(*(post.summary()[x] for x in ("lower", "upper"))))
        sides = jirt.agreement(post).table[["ability", "static", kind]]
        errors.append((sides.sub(true, axis=0) ** 2).mean())
    assert 0.92 <= np.mean(inside) <= 0.98
    together, *alone = np.mean(errors, 0)
    assert together < 0.9 * min(alone)


def test_the_curvature_is_the_gradients_slope(joint):
    sources = sources_of(joint[1])
    _, marginal, laplace = engine.find_mode(joint[3].model, sources, None, 500)
    matrix = marginal.curvature(laplace.position, laplace.messages)[0]
    sd = np.diag(matrix) ** -0.5
    for step in np.random.default_rng(0).normal(size=(3, marginal.size)) * sd / 10:
        ahead, behind = (
            marginal.value_and_grad(laplace.position + x, laplace.messages) for x in (step, -step)
        )
        assert np.allclose((behind[1] - ahead[1]) / 2 * sd, matrix @ step * sd, atol=0.01)


@pytest.mark.filterwarnings("ignore:The chains disagree", "ignore:Low effective")
@pytest.mark.slow
def test_laplace_agrees_with_nuts(joint):
    _, data, _, post = joint
    # With a few hundred draws, the reference's own SD of one parameter errs by up to 15%.
    exact = jirt.fit(data, method="nuts", chains=1, warmup=100, draws=2000)
    assert list(exact.draws) == list(post.draws)
    for name in {"ability", "intercept", "interaction", "position", "reward_noise"} & set(
        post.draws
    ):
        one, other = post.summary(name), exact.summary(name)
        assert ((one["mean"] - other["mean"]) / other["sd"]).abs().quantile(0.9) < 0.35, name
        assert 0.85 < (one["sd"] / other["sd"]).median() < 1.15, name


def by_adam(sources):
    """The loss after the paper's own 2,000 steps."""
    problem, adam = paper.make_problem(jirt.models.DualEval(), sources), optax.adam(0.02)

    def step(_, state):
        update, moments = adam.update(
            jax.grad(lambda x: paper.loss(problem, x).sum())(state[0]), state[1]
        )
        return optax.apply_updates(state[0], update), moments

    start = jax.device_put(paper.origin(sources))
    return paper.loss(problem, jax.lax.fori_loop(0, 2000, step, (start, adam.init(start)))[0]).sum()


def test_the_papers_estimate_descends_recovers_and_seeds(joint):
    _, data, truth, post = joint
    point = jirt.estimate(data)
    assert point.converged
    assert point.loss[-1] < by_adam(sources_of(data)) + 1e-4
    assert point.subjects["ability"].corr(truth["ability"].to_series()) > 0.9
    assert point.diagnostics["gamma"] != 4
    assert np.corrcoef(point.predict(data[1]), post.predict(data[1]))[0, 1] > 0.7
    with jax.numpy_rank_promotion("allow"):
        program, start = jirt.numpyro_model(data), point.init_values()
        density = jax.jit(lambda x: log_density(program, (), {}, x)[0])
        assert density(start) > density(start | {"ability": -start["ability"]}) + 100
    seeded, summary = jirt.fit(data, init=point).summary(), post.summary()
    assert ((seeded["mean"] - summary["mean"]) / summary["sd"]).abs().max() < 0.15


def test_predictions_are_calibrated_also_on_new_prompts(joint):
    _, (_, pairs), _, post = joint
    frame = pairs.to_frame()
    decisive, won = frame["winner"].str.startswith("model").values, (frame["target"] > 0.5).values
    known = post.predict(pairs)[decisive]
    fresh = post.predict(Comparisons.from_frame(frame.assign(item="new"), item="item"))[decisive]
    assert np.mean((known - won[decisive]) ** 2) < np.mean((fresh - won[decisive]) ** 2) < 0.22
    assert abs(fresh[fresh > 0.6].mean() - won[decisive][fresh > 0.6].mean()) < 0.07


def test_it_saves_loads_and_answers_questions(joint, tmp_path):
    kind, data, _, post = joint
    post.save(tmp_path / "fit.nc")
    back = jirt.load(tmp_path / "fit.nc")
    assert back.model == post.model
    assert back.draws.identical(post.draws)
    assert back.data[1].to_frame().equals(data[1].to_frame())
    assert np.array_equal(back.predict(data[1]), post.predict(data[1]))
    assert back.predict().shape == (30, 200)
    assert jirt.rank(back).table.equals(jirt.rank(post).table)
    assert jirt.reliability(back).marginal > 0.9
    assert len(jirt.item_fit(back).table) == 100
    assert back.to_arviz()["posterior"]["source_ability"]["source"].values.tolist() == [
        "static",
        kind,
    ]
    for result in (jirt.agreement(back), jirt.residuals(back)):
        assert kind in repr(result)
        assert result.plot().get_legend() is not None
    plt.close("all")
    residuals = jirt.residuals(back)
    assert residuals.to_wide(kind).shape == (30, 100)
    assert residuals.by_subject["rms"].groupby("source").mean().between(0.85, 1.1).all()


def test_a_biased_reward_model_is_noticed_and_its_favourite_named():
    (static, fair), truth = simulated("rewards")
    table = pd.DataFrame(fair._contents.evidence.values.T, fair.subjects, fair.items)
    weakest = truth["ability"].to_series().idxmin()
    table.loc[weakest] += 1.5
    table.loc["subject_03", "prompt_07"] = table["prompt_07"].max() + 4
    with pytest.warns(FitWarning, match=f"The sources disagree .* most on '{weakest}'"):
        post = jirt.fit([static, Comparisons.from_rewards(Responses.from_wide(table))])
    found = jirt.agreement(post).table
    assert found.loc[weakest, "disagrees"]
    assert found.loc[weakest, "rewards_rank"] < 15 < 27 < found.loc[weakest, "static_rank"]
    assert jirt.residuals(post).table.index[0] == ("rewards", "subject_03", "prompt_07")


def test_subjects_may_be_in_one_source_and_votes_may_lack_prompts(leaderboard):
    static, truth = leaderboard
    true, rng = truth["ability"].to_series(), np.random.default_rng(0)
    true = pd.concat([true.iloc[10:], pd.Series({"high": 2.5, "low": -2.5})])
    a, b = np.transpose([rng.choice(true.index, 2, replace=False) for _ in range(3000)])
    won = rng.random(3000) < expit(0.7 * (true[a].values - true[b].values))
    votes = Comparisons.from_frame(
        pd.DataFrame({"model_a": a, "model_b": b, "winner": np.where(won, a, b)})
    )
    post = jirt.fit([static, votes])
    table = jirt.agreement(post).table
    everyone = pd.concat([truth["ability"].to_series(), true[["high", "low"]]])
    standard, summary = (everyone - everyone.mean()) / everyone.std(ddof=0), post.summary()
    assert ((summary["mean"] - standard) / summary["sd"]).abs().max() < 3.5
    assert summary.loc[["high", "low"], "sd"].max() < 0.5
    assert table["static"].isna().sum() == 2
    assert table["votes"].isna().sum() == 10
    assert (
        np.abs(post.predict(votes) - expit(0.7 * (true[a].values - true[b].values))).mean() < 0.05
    )


def test_answers_alone_are_a_2pl(data, post):
    alone = jirt.fit(data, "dualeval")
    assert alone.summary()["mean"].corr(post.summary()["mean"]) > 0.995
    assert (alone.summary()["sd"] / post.summary()["sd"]).median() == pytest.approx(1, abs=0.1)
    with pytest.raises(jirt.DataError, match="no ranking from each source"):
        jirt.agreement(alone)


def test_a_saved_joint_fit_still_opens():
    post = jirt.load(Path(__file__).parent / "saved" / "format-1-sources.nc")
    static, rewards, votes = post.data
    assert (static.shape, len(rewards), len(votes)) == ((5, 6), 40, 30)
    expected = pd.read_csv(Path(__file__).parent / "saved" / "format-1-sources.csv")
    assert np.allclose(post.predict(votes), expected["chance"], atol=1e-5)
    assert post.summary("interaction").index.names == ["subject", "item"]


def test_the_audits_read_each_source(joint):
    kind, data, _, post = joint
    halves = dict(zip(post.data.subjects, np.arange(30) % 2, strict=True))
    assert "This is the static source" in repr(jirt.audit(post))
    items = jirt.audit(post, source=kind).table
    assert set(items.index) == set(data[1].items)
    assert (items["verdict"] == "likely miskeyed").mean() <= 0.01
    assert not jirt.anomalies(post, source=kind).table[["leaked", "erratic"]].any(axis=None)
    assert jirt.dif(post, halves, source=kind).table["flagged"].mean() <= 0.02
    assert jirt.lineage(post, source=kind).table["related"].mean() <= 0.1
    assert len(jirt.explain(post).movers) == 30


def test_raised_rewards_show_against_a_clean_fit():
    (_, rewards), _ = data = simulated("rewards")
    table = pd.DataFrame(rewards._contents.evidence.values.T, rewards.subjects, rewards.items)
    table.iloc[0, :25] += 3
    new = Comparisons.from_rewards(Responses.from_wide(table))
    found = jirt.anomalies(jirt.fit(data[0]), new=new)
    assert found.table.index[found.table["leaked"]].tolist() == [rewards.subjects[0]]
    assert found.table["leak_share"].iloc[0] == pytest.approx(25 / table.iloc[0].count(), abs=0.1)
    assert found.residuals.iloc[0, :25].min() > found.residuals.iloc[1:].stack().quantile(0.9)
