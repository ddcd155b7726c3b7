"""PSN-IRT and its last-layer posterior."""

import json
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import jirt
from jirt.data.cells import Cells
from jirt.data.features import feature_matrix
from jirt.inference.psn import last_layer
from jirt.inference.psn.gauss_newton import gather
from jirt.inference.psn.network import Outputs
from jirt.inference.psn.validation_split import set_aside
from jirt.inference.tiling.tiles import make_tiles
from jirt.likelihoods.binomial import Binomial
from jirt.models import PSN


@pytest.fixture(scope="module")
def scoped(data):
    return jirt.fit(data, "psn", draws=200)


@pytest.fixture(scope="module")
def joint(data):
    return jirt.fit(data, PSN(posterior="joint"), draws=200)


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


def test_only_the_joint_posterior_draws_the_asymptotes(scoped, joint):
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
    aside = set_aside(Cells.from_scores(scores.T), 0.1, np.random.default_rng(0))[1]
    assert checks["validation_cells"] == len(aside.items) == np.isfinite(scores).sum() // 10
    with pytest.warns(jirt.FitWarning, match="after 1 epoch; raise `max_epochs`"):
        before = jirt.fit(data, PSN(max_epochs=1), draws=200)
        scores[aside.subjects, aside.items] = 1 - aside.successes
        after = jirt.fit(jirt.Responses.from_array(scores), PSN(max_epochs=1), draws=200)
    assert not before.diagnostics["converged"]
    assert after.diagnostics["validation_log_loss"] > 1
    assert after.diagnostics["calibration_error"] > 0.3
    # The result does use them.
    moved = (after.predict().to_numpy() - before.predict().to_numpy())[aside.subjects, aside.items]
    assert np.mean(moved * (1 - 2 * aside.successes)) > 0.02


def test_the_seed_fixes_the_result(scoped, data):
    assert jirt.fit(data, "psn", draws=200).draws.equals(scoped.draws)
    assert not jirt.fit(data, "psn", draws=200, seed=1).draws.equals(scoped.draws)


def test_the_estimate_is_near_the_posterior(scoped, data):
    point = jirt.estimate(data, "psn")
    assert point.converged and (np.diff(point.loss) <= 0).all() and point.loss[-1] < point.loss[0]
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
    found = gather(Binomial(), 4, make_tiles(Cells.from_scores(scores)), point)
    for side, (pull, information) in enumerate(zip(*reference(*point[:2]), strict=True)):
        np.testing.assert_allclose(found.pull[side], pull, atol=1e-3)
        np.testing.assert_allclose(found.information[side], information, atol=1e-3)


def test_the_elimination_matches_a_dense_gaussian():
    rng, units, width, size = np.random.default_rng(0), 5, 2, 3
    expected, outputs, pull = rng.normal(size=(3, units, width))
    basis, scales = rng.normal(size=(units, size)), rng.uniform(0.5, 2, (width, size))
    spreads, factor = np.array([0.7, 0.4]), rng.normal(size=(units, width, width))
    information = factor @ factor.mT
    design = np.einsum("us,ws,wv->uwvs", basis, scales, np.eye(width)).reshape(units * width, -1)
    prior = np.linalg.inv(design @ design.T + np.diag(np.tile(spreads**2, units)))
    curvature = np.einsum("uab,uv->uavb", information, np.eye(units)).reshape(prior.shape)
    cov = np.linalg.inv(prior + curvature)
    mean = cov @ (prior @ expected.ravel() + curvature @ outputs.ravel() + pull.ravel())

    @jax.jit
    def draw(layer, keys):
        gaussian = last_layer.condition(layer, spreads, outputs, pull, information)[0]
        root = jnp.linalg.cholesky(gaussian.cov)
        return gaussian.mean, jax.vmap(lambda k: last_layer.deviate(layer, gaussian, root, k))(keys)

    keys = jax.random.split(jax.random.key(0), 40_000)
    found, deviations = draw(last_layer.Layer(expected, basis, scales), keys)
    np.testing.assert_allclose(found.ravel(), mean, atol=1e-3)
    whitened = np.reshape(deviations, (len(keys), -1)) @ np.linalg.cholesky(prior + curvature)
    np.testing.assert_allclose(np.cov(whitened.T), np.eye(len(cov)), atol=0.03)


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


def test_correlated_repeats_are_not_counted_as_new_evidence():
    rng = np.random.default_rng(0)
    chance = expit(rng.normal(size=(30, 1)) + rng.normal(size=100))
    successes = rng.binomial(8, rng.beta(1.5 * chance, 1.5 * (1 - chance)))  # correlation 0.4
    frame = pd.DataFrame(successes / 8).rename_axis(index="subject", columns="item").stack()
    frame = frame.rename("score").reset_index().assign(trials=8)
    post = jirt.fit(jirt.Responses.from_long(frame, trials="trials"), "psn", draws=200)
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


@pytest.mark.parametrize(
    ("subjects", "error", "posterior", "warning"),
    [
        (30, 0.03, "joint", "Ability intervals"),
        (200, 0.5, "joint", "Item intervals"),
        (200, 0.2, "scoped", "Difficulty intervals"),
        (200, 0.2, "joint", None),
    ],
)
def test_narrow_intervals_are_named(subjects, error, posterior, warning):
    rng = np.random.default_rng(0)
    ability = rng.normal(rng.normal(size=subjects), error, (200, subjects))
    data = jirt.Responses.from_array(np.ones((subjects, 3)))
    doubts = last_layer.narrowness(PSN(posterior=posterior), data, ability)
    assert [doubt.split(" may")[0] for doubt in doubts] == ([warning] if warning else [])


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
