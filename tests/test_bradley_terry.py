"""Ratings from votes."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpyro import distributions as dist
from numpyro.infer import MCMC, NUTS, init_to_value
from scipy.special import expit

import jirt
from jirt import Comparisons, DataError, FitWarning
from jirt.cli.app import main
from jirt.inference.pairwise import marginal, mode
from jirt.inference.status import Status
from jirt.models import BradleyTerry


@pytest.fixture(scope="module")
def arena():
    votes, truth = jirt.simulate("bradley-terry", subjects=12, votes=1500)
    return votes, truth, jirt.fit(votes)


def with_rows(votes, rows):
    extra = pd.DataFrame(rows, columns=["model_a", "model_b", "winner"])
    return Comparisons.from_frame(pd.concat([votes.to_frame(), extra]))


def test_intervals_cover_the_truth():
    inside = {name: [] for name in ("ability", "position", "tie_weight")}
    for seed in range(60):
        votes, truth = jirt.simulate("bradley-terry", subjects=12, votes=1500, seed=seed)
        post = jirt.fit(votes)
        for name, found in inside.items():
            true = truth[name].to_series() if name == "ability" else float(truth[name])
            summary = post.summary(name).sort_index()
            found += list((summary["lower"] <= true) & (true <= summary["upper"]))
    assert 0.93 <= np.mean(inside.pop("ability")) <= 0.97
    assert min(map(np.mean, inside.values())) >= 0.88


@pytest.mark.filterwarnings("ignore:The chains disagree", "ignore:Low effective")
def test_laplace_and_the_estimate_agree_with_numpyro_on_the_plain_program(arena):
    votes, _, post = arena
    point = jirt.estimate(votes)
    assert point.converged
    kernel = NUTS(
        jirt.numpyro_model(votes), init_strategy=init_to_value(values=point.init_values())
    )
    mcmc = MCMC(kernel, num_warmup=300, num_samples=2000, progress_bar=False)
    with jax.numpy_rank_promotion("allow"):
        mcmc.run(jax.random.key(0))
    exact = jirt.Posterior.from_numpyro(mcmc, votes)
    for name in post.draws:
        one, other = post.summary(name), exact.summary(name)
        assert ((one["mean"] - other["mean"]) / other["sd"]).abs().max() < 0.35, name
        assert (one["sd"] / other["sd"]).between(0.85, 1.15).all(), name
    assert np.allclose(point.subjects["ability"], post.summary()["mean"], atol=0.02)
    assert np.allclose(point.predict(votes), post.predict(votes), atol=0.01)


@pytest.mark.parametrize("fault", [{"concave": False}, {"status": Status("oscillating", 9)}])
def test_a_doubtful_mode_is_sampled_instead(arena, monkeypatch, fault):
    def astray(*arguments, solve=mode.solve):
        found = solve(*arguments)
        off = 2 * np.sqrt(np.diag(found.cov)) * (-1) ** np.arange(len(found.cov))
        return found._replace(position=found.position + off, cov=found.cov / 2, **fault)

    monkeypatch.setattr(mode, "solve", astray)
    post = jirt.fit(arena[0], draws=4000)  # Of 1,000, an SD has an error of 5%.
    assert post.diagnostics["converged"] and post.diagnostics["curvature"] == "nuts"
    ours, sound = post.summary(), arena[2].summary()
    assert ((ours["mean"] - sound["mean"]) / sound["sd"]).abs().max() < 0.25
    assert (ours["sd"] / sound["sd"]).between(0.85, 1.15).all()


def test_a_failed_line_search_is_reported(arena, monkeypatch):
    def uphill(*arguments, value_and_grad=marginal.Marginal.value_and_grad):
        value, gradient = value_and_grad(*arguments)
        return value, -gradient

    monkeypatch.setattr(marginal.Marginal, "value_and_grad", uphill)
    with pytest.warns(FitWarning) as caught:
        assert not jirt.estimate(arena[0]).converged
    assert any("no step lowered the loss" in str(x.message) for x in caught)


def test_a_prediction_is_the_mean_chance_of_a_decisive_win(arena):
    votes, _, post = arena
    frame, ability = votes.to_frame().head(20), post.draws["ability"][0].to_pandas()
    gap = ability[frame["model_a"]].values - ability[frame["model_b"]].values
    expected = expit(gap + post.draws["position"].values.T).mean(0)
    assert np.allclose(post.predict(Comparisons.from_frame(frame)), expected, atol=1e-5)
    with pytest.raises(DataError, match="unknown subject 'stranger'"):
        post.predict(with_rows(votes, [("stranger", "subject_00", "tie")]))
    with pytest.raises(DataError, match="has no items"):
        post.predict()


def test_swapping_seats_and_labels_changes_only_the_sign_of_the_position_effect(arena):
    votes, _, post = arena
    frame = votes.to_frame().replace({"winner": {"model_a": "model_b", "model_b": "model_a"}})
    swapped = jirt.fit(Comparisons.from_frame(frame, a="model_b", b="model_a"))
    for name in ("ability", "tie_weight"):
        one, other = (x.summary(name).sort_index() for x in (post, swapped))
        assert np.allclose(one, other, atol=2e-3)
    mine, theirs = (x.summary("position")["mean"].item() for x in (post, swapped))
    assert mine > 0.1
    assert theirs == pytest.approx(-mine, abs=1e-3)


def test_winless_and_unbeaten_subjects_are_finite_and_uncertain(arena):
    rivals = [f"subject_0{k}" for k in range(6)]
    rows = [("hero", x, "model_a") for x in rivals] + [("zero", x, "model_b") for x in rivals]
    summary = jirt.fit(with_rows(arena[0], rows)).summary()
    assert 0.8 < summary.loc["hero", "mean"] < 4
    assert -4 < summary.loc["zero", "mean"] < -0.8
    assert summary.loc[["hero", "zero"], "sd"].min() > 3 * summary["sd"].median()


def test_groups_that_never_met_are_named(arena):
    with pytest.warns(FitWarning, match="2 groups that never met .*'lone', 'other'"):
        post = jirt.fit(with_rows(arena[0], [("lone", "other", "model_a")]))
    assert post.diagnostics["groups"] == 2
    assert post.summary().loc["lone", "sd"] > 0.5


def test_ties_are_evidence(arena):
    def gap(rows):
        votes = with_rows(arena[0], [("new", "subject_00", "model_a"), *rows])
        return jirt.rank(jirt.fit(votes)).difference("new", "subject_00")

    without, tied = gap([]), gap([("new", "subject_00", "tie")] * 40)
    assert tied["sd"] < without["sd"] / 2
    assert abs(tied["mean"] + 0.2) < 0.3  # equal once the first seat's advantage is counted


def test_a_table_that_lists_the_winner_first_has_no_position_effect(arena):
    frame = arena[0].to_frame().query("winner != 'tie'")
    lost = frame["winner"] == "model_b"
    frame.loc[lost, ["model_a", "model_b"]] = frame.loc[lost, ["model_b", "model_a"]].values
    post = jirt.fit(Comparisons.from_frame(frame.assign(winner="model_a")))
    assert post.model == BradleyTerry(position=False)
    assert post.summary()["mean"].corr(arena[2].summary()["mean"]) > 0.99


def test_a_prior_on_ability_takes_the_place_of_its_scale(arena):
    post = jirt.fit(arena[0], BradleyTerry(priors={"ability": dist.Normal(0, 0.05)}))
    assert "ability_scale" not in post.draws
    assert post.summary()["mean"].std() < 0.15 * arena[2].summary()["mean"].std()


def test_elo_is_400_points_for_odds_of_ten(arena, post):
    ranking = jirt.rank(arena[2], elo=True)
    table = ranking.table
    assert table["elo"].mean() == pytest.approx(1000, abs=0.01)
    assert 10 ** (np.ptp(table["elo"]) / 400) == pytest.approx(np.exp(np.ptp(table["ability"])))
    assert table["score"].corr(table["ability"]) > 0.98
    assert f"{table['elo'].iloc[0]:.0f}" in repr(ranking)
    with pytest.raises(DataError, match="needs abilities in logits"):
        jirt.rank(post, elo=True)


def test_data_that_a_model_cannot_take_are_refused(arena, data, post):
    for given, model, message in [
        (arena[0], "2pl", "takes no Comparisons"),
        ([data, arena[0]], "bradley-terry", "takes only Comparisons"),
        (arena[0], "dualeval", "needs prompt ids"),
        ([], None, "list of data is empty"),
    ]:
        with pytest.raises(DataError, match=message):
            jirt.fit(given, model)
    with pytest.raises(DataError, match="does not predict comparisons"):
        post.predict(arena[0])


def test_the_command_line_fits_saves_and_ranks_votes(arena, tmp_path, capsys):
    arena[0].to_frame().drop(columns="target").to_csv(tmp_path / "votes.csv", index=False)
    saved = str(tmp_path / "fit.nc")
    for arguments in (["fit", str(tmp_path / "votes.csv"), "-o", saved], ["rank", saved, "--elo"]):
        with pytest.raises(SystemExit, match="0"):
            main(arguments)
    assert " elo " in capsys.readouterr().out
    assert np.allclose(jirt.load(saved).predict(arena[0]), arena[2].predict(arena[0]), atol=2e-3)


def test_votes_with_prompts_take_the_audits_of_subjects_but_not_of_items(arena):
    frame = arena[0].to_frame().assign(prompt=lambda x: np.arange(len(x)) % 40)
    post = jirt.fit(Comparisons.from_frame(frame, item="prompt"), "bradley-terry")
    assert not jirt.anomalies(post).table["leaked"].any()
    assert len(jirt.lineage(post).table) == 12
    with pytest.raises(DataError, match="has no items; fit one that has"):
        jirt.audit(post)
