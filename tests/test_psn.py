"""PSN-IRT and its last-layer posterior."""

import json
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
import pytest
from numpyro import distributions as dist
from numpyro.infer import MCMC, NUTS
from scipy.special import expit, logit

import jirt
from jirt.data.cells import Cells
from jirt.data.features import feature_matrix
from jirt.inference.psn import last_layer
from jirt.inference.psn.gauss_newton import sum_derivatives
from jirt.inference.psn.network import Outputs
from jirt.inference.psn.validation_split import split_cells
from jirt.inference.tiling.tiles import make_tiles
from jirt.likelihoods.binomial import Binomial
from jirt.models import PSN


@pytest.fixture(scope="module")
def scoped(data):
    return jirt.fit(data, PSN(posterior="scoped"), draws=200)


@pytest.fixture(scope="module")
def joint(data):
    return jirt.fit(data, "psn", draws=200)


def coverage(post, name, truth):
    table = post.summary(name)
    return np.mean((table["lower"] <= truth) & (truth <= table["upper"]))


@pytest.mark.parametrize("kind", ["scoped", "joint"])
def test_intervals_cover_the_truth_with_more_items_than_hidden_units(kind, leaderboard, request):
    post, truth = request.getfixturevalue(kind), leaderboard[1]
    assert np.corrcoef(post.summary()["mean"], truth["ability"])[0, 1] > 0.93
    for name in ("ability", "intercept"):
        assert coverage(post, name, truth[name].values) >= 0.85
    assert post.summary()["sd"].mean() < 0.35
    # Weights on the hidden units alone would leave these draws with a rank of 65.
    assert np.linalg.svd(post.draws["intercept"][0], compute_uv=False)[-1] > 0.5


def test_default_intervals_cover_every_parameter():
    found = []
    for seed in range(8):
        data, truth = jirt.simulate("4pl", subjects=30, items=100, missing=0.1, seed=seed)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Ability strayed")
            post = jirt.fit(data, "psn", seed=seed)
        found.append({name: coverage(post, name, x.values) for name, x in truth.items()})
    shares = pd.DataFrame(found).mean()
    assert len(shares) == 6 and (shares >= 0.9).all(), shares


def four_pl(scores):
    """PSN's last layers without features, as docs/methods.md states them."""

    def effects(name, scales, count):
        variance = numpyro.sample(f"{name}_variance", dist.InverseGamma(2, 2 * scales**2))
        return variance**0.5 * numpyro.sample(name, dist.Normal().expand((count, len(scales))))

    ability = effects("subjects", np.ones(1), len(scores))
    means = numpyro.sample("means", dist.Normal(np.array([0, -3, 3]), np.array([2.5, 1.5, 1.5])))
    items = effects("items", np.array([2, 1, 1, 0.5]), scores.shape[1]) + jnp.append(means, 1)
    intercept, guessing, slope = items[:, 0], jax.nn.sigmoid(items[:, 1]), items[:, 3]
    ceiling = guessing + (1 - guessing) * jax.nn.sigmoid(items[:, 2])
    chance = guessing + (ceiling - guessing) * jax.nn.sigmoid(slope * ability + intercept)
    numpyro.sample("y", dist.Bernoulli(chance).mask(scores >= 0), obs=scores > 0)
    origin, unit = ability.mean(), ability.std()
    values = {"ability": (ability[:, 0] - origin) / unit, "discrimination": slope * unit}
    values |= {"intercept": intercept + slope * origin, "guessing": guessing, "ceiling": ceiling}
    for name, x in values.items():
        numpyro.deterministic(name, x)


def test_the_joint_posterior_agrees_with_nuts(data):
    mcmc = MCMC(NUTS(four_pl), num_warmup=200, num_samples=1000, progress_bar=False)
    with jax.numpy_rank_promotion("allow"):
        mcmc.run(jax.random.key(0), data.to_wide().fillna(-1).to_numpy())
    post = jirt.fit(data, "psn", draws=4000)
    for name in ("ability", "intercept", "discrimination", "guessing", "ceiling"):
        ours, exact = post.draws[name].values[0], np.asarray(mcmc.get_samples()[name])
        if name in ("guessing", "ceiling"):
            ours, exact = (logit(x.clip(1e-6, 1 - 1e-6)) for x in (ours, exact))
        gap, ratio = np.abs(ours.mean(0) - exact.mean(0)) / exact.std(0), ours.std(0) / exact.std(0)
        assert np.quantile(gap, 0.9) < 0.2 and 0.9 < np.median(ratio) < 1.1, name


def test_a_held_parameter_has_no_interval(scoped, joint, tmp_path):
    scoped.save(tmp_path / "fit.nc")
    loaded = jirt.load(tmp_path / "fit.nc")
    assert loaded.model.posterior == "scoped" and joint.diagnostics["held"] == []
    for name in ("discrimination", "guessing", "ceiling"):
        table = loaded.summary(name)
        assert table[["sd", "lower", "upper"]].isna().all(axis=None) and table["mean"].notna().all()
    assert loaded.summary("difficulty").notna().all(axis=None)
    for name in ("guessing", "ceiling"):
        assert np.ptp(scoped.draws[name].values, axis=1).max() == 0
        assert joint.summary(name)["sd"].min() > 1e-3
    assert (joint.draws["guessing"] < joint.draws["ceiling"]).all()
    assert scoped.diagnostics["held"] == ["ceiling", "discrimination", "guessing"]


def test_the_checks_score_cells_that_were_not_trained_on(scoped, data):
    checks = json.loads(json.dumps(scoped.diagnostics, allow_nan=False))
    assert 0 < checks["calibration_error"] < 0.12
    assert 0.4 < checks["validation_log_loss"] < 0.6
    # Flip the cells set aside: only a fit that never saw them is wrong about them all.
    scores = data.to_wide().to_numpy().copy()
    aside = split_cells(Cells.from_scores(scores.T), 0.1, np.random.default_rng(0))[1]
    assert checks["validation_cells"] == len(aside.items) == np.isfinite(scores).sum() // 10
    with pytest.warns(jirt.FitWarning, match="After 1 epoch .*; raise `max_epochs`"):
        before = jirt.fit(data, PSN(max_epochs=1), draws=200)
        scores[aside.subjects, aside.items] = 1 - aside.successes
        after = jirt.fit(jirt.Responses.from_array(scores), PSN(max_epochs=1), draws=200)
    assert not before.diagnostics["converged"]
    assert after.diagnostics["validation_log_loss"] > 1
    assert after.diagnostics["calibration_error"] > 0.3
    # The result does use them.
    moved = (after.predict().to_numpy() - before.predict().to_numpy())[aside.subjects, aside.items]
    assert np.mean(moved * (1 - 2 * aside.successes)) > 0.02


def test_the_seed_fixes_the_result(joint, data):
    assert jirt.fit(data, "psn", draws=200).draws.equals(joint.draws)
    assert not jirt.fit(data, "psn", draws=200, seed=1).draws.equals(joint.draws)


def test_the_estimate_is_near_the_posterior(scoped, data):
    point = jirt.estimate(data, "psn")
    assert point.converged and point.loss[-1] < point.loss[0]
    assert np.abs(point.predict() - scoped.predict()).to_numpy().mean() < 0.04


def test_gradient_and_information_match_autodiff(data):
    rng, scores = np.random.default_rng(0), data.to_wide().to_numpy().T
    subjects, items = rng.normal(size=(30, 1)), rng.normal((0, 1, -2, 2), 0.5, (100, 4))
    seen, right = np.isfinite(scores), np.nan_to_num(scores)

    def chance(subjects, items):
        intercept, slope, lower, upper = jnp.split(items, 4, axis=1)
        curve = jax.nn.sigmoid(upper) * jax.nn.sigmoid(slope * subjects.T + intercept)
        return jax.nn.sigmoid(lower) + jax.nn.sigmoid(-lower) * curve

    def log_likelihood(subjects, items, scores):
        p = chance(subjects, items)
        return (seen * (scores * jnp.log(p) + (1 - scores) * jnp.log1p(-p))).sum()

    @jax.jit
    def reference(*point):
        # Fisher's information is the Hessian where each score equals its expectation.
        hessians = [jax.hessian(log_likelihood, side)(*point, chance(*point)) for side in (0, 1)]
        blocks = [-jnp.einsum("iaib->iab", x) for x in hessians]
        return jax.grad(log_likelihood, (0, 1))(*point, right), blocks

    point = jax.device_put(Outputs(subjects, items, None))
    found = sum_derivatives(Binomial(), 4, make_tiles(Cells.from_scores(scores)), point)
    for side, (gradient, information) in enumerate(zip(*reference(*point[:2]), strict=True)):
        np.testing.assert_allclose(found.gradient[side], gradient, atol=1e-3)
        np.testing.assert_allclose(found.information[side], information, atol=1e-3)


def test_the_elimination_matches_a_dense_gaussian():
    rng, units, scale = np.random.default_rng(0), 5, 0.7
    expected, shift = rng.normal(size=(2, units))
    basis, scales = rng.normal(size=(units, 3)), rng.uniform(0.5, 2, (1, 3))
    precision, design = rng.uniform(0.1, 3, units), basis * scales
    prior = np.linalg.inv(design @ design.T + scale**2 * np.eye(units))
    cov = np.linalg.inv(prior + np.diag(precision))
    layer = last_layer.Layer(expected[:, None], basis, scales, None)
    mean, factors, variance, _ = last_layer.condition(layer, scale, shift, precision)
    np.testing.assert_allclose(mean, cov @ (prior @ expected + shift))
    np.testing.assert_allclose(factors @ factors.T + np.diag(variance), cov)


def test_features_predict_the_unanswered_and_survive_saving(tmp_path):
    rng = np.random.default_rng(0)
    embedding, size = rng.normal(size=(100, 6)), rng.normal(size=30)
    intercept = embedding[:, :3].sum(axis=1) + rng.normal(0, 0.4, 100)
    chance = expit((size + rng.normal(0, 0.2, 30))[:, None] + intercept)
    scores = rng.binomial(1, chance).astype(float)
    scores[:, :20] = scores[:5] = np.nan
    data = jirt.Responses.from_array(scores)
    data = data.annotate(
        subjects=pd.DataFrame({"size": 1e9 * size}, data.subjects),
        items=pd.DataFrame({"text": list(embedding[:-1])}, data.items[:-1]),
    )
    model = PSN(item_features=["text"], subject_features="size")
    with pytest.warns(jirt.FitWarning, match="No scores for"):
        post = jirt.fit(data, model, draws=200)
    # The baselines know the true mean of what has no scores, but cannot tell them apart.
    for block, axis in ((np.s_[5:, :20], 1), (np.s_[:5, 20:], 0)):
        error = (post.predict().to_numpy() - chance)[block]
        assert np.mean(error**2) < 0.4 * chance[block].var(axis=axis).mean()

    post.save(tmp_path / "fit.nc")
    loaded = jirt.load(tmp_path / "fit.nc")
    assert loaded.model == model and hash(loaded.model) == hash(model)
    with pytest.warns(jirt.FitWarning, match="No scores for"):
        assert jirt.fit(loaded.data, loaded.model, draws=200).draws.equals(post.draws)


@pytest.mark.parametrize("posterior", ["joint", "scoped"])
@pytest.mark.slow_for("joint")
def test_correlated_repeats_are_not_counted_as_new_evidence(posterior):
    rng = np.random.default_rng(0)
    chance = expit(rng.normal(size=(30, 1)) + rng.normal(size=100))
    successes = rng.binomial(8, rng.beta(1.5 * chance, 1.5 * (1 - chance)))  # correlation 0.4
    frame = pd.DataFrame(successes / 8).rename_axis(index="subject", columns="item").stack()
    frame = frame.rename("score").reset_index().assign(trials=8)
    post = jirt.fit(
        jirt.Responses.from_long(frame, trials="trials"), PSN(posterior=posterior), draws=200
    )
    correlation = post.summary("repeat_correlation").iloc[0]
    assert correlation["mean"] == pytest.approx(0.4, abs=0.06) and 0.003 < correlation["sd"] < 0.03


@pytest.mark.parametrize("scores", [[[1, 1, 0], [0, 1, 0]], [[1, 1, 1], [1, 1, 1]]])
def test_a_tiny_table_stays_uncertain(scores):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "No item has both")
        post = jirt.fit(jirt.Responses.from_array(np.array(scores)), "psn", draws=200)
    assert not jirt.rank(post).distinguishable.to_numpy().any()
    assert post.summary()["mean"].diff().iloc[1] < 0.15
    assert post.diagnostics["calibration_error"] is None


def test_too_large_a_learning_rate_is_reported(data):
    with pytest.warns(jirt.FitWarning) as caught:
        jirt.estimate(data, PSN(learning_rate=3))
    assert any("lower `learning_rate` from 3" in str(x.message) for x in caught)
    with pytest.raises(jirt.DataError, match="learning_rate"):
        jirt.fit(data, PSN(learning_rate=1e30))


def test_features_are_standardised_and_gaps_marked():
    frame = pd.DataFrame({"n": [1e200, 3e200, None], "flat": [2, 2, 2]}).rename_axis("item")
    matrix = feature_matrix(frame, ["n", "flat"])
    expected = np.array([[-1, -(0.5**0.5)], [1, -(0.5**0.5)], [0, 2**0.5]])
    np.testing.assert_allclose(matrix, expected / np.sqrt(5 / 3), atol=1e-12)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["easy", "hard"], "item '.*0' has 'easy'"),
        ([1.0, np.inf], "item '.*1' has 'inf'"),
        ([[1, 2], [1, 2, 3]], "length 3 where those before have 2"),
        ([[[1], [2]], [[1], [2]]], "nor a vector"),
        ([None, None], "every value is missing"),
    ],
)
def test_a_bad_feature_is_named(data, values, message):
    annotated = data.annotate(items=pd.DataFrame({"x": values}, data.items[:2]))
    with pytest.raises(jirt.DataError, match=f"item feature 'x'.*{message}"):
        jirt.fit(annotated, PSN(item_features="x"))


def test_an_absent_feature_is_named(data):
    with pytest.raises(jirt.DataError, match=r"subject feature 'size'.*annotate\(subjects="):
        jirt.fit(data, PSN(subject_features="size"))


@pytest.mark.parametrize(
    "option",
    [{"hidden": 0}, {"posterior": "full"}, {"validation": 1}, {"item_features": np.ones((2, 2))}],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(jirt.DataError, match=next(iter(option))):
        PSN(**option)
