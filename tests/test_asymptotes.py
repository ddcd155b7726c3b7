import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpyro.infer.util import log_density
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit, logit

import jirt
from jirt.inference.variational.cubature import standard_nodes
from jirt.models import FourPL, ThreePL
from jirt.models.curves import with_asymptotes


@given(st.floats(-200, 200), st.floats(0, 0.6), st.floats(0.65, 1))
def test_the_curve_and_its_slope_match_the_formula(eta, floor, ceiling):
    def chance(eta):
        return jax.nn.sigmoid(with_asymptotes(eta, {"guessing": floor, "ceiling": ceiling}))

    value, slope = jax.value_and_grad(chance)(eta)
    assert value == pytest.approx(floor + (ceiling - floor) * expit(eta), abs=1e-6)
    assert slope == pytest.approx((ceiling - floor) * expit(eta) * expit(-eta), abs=1e-6)


def test_extreme_subjects_are_simulated_at_the_floor_and_at_1():
    from numpyro.distributions import Normal

    model = ThreePL(guessing=0.25, priors={"ability": Normal(0, 1000)})
    scores = jirt.simulate(model, subjects=10, items=4000)[0].to_wide().mean(axis=1)
    np.testing.assert_allclose([scores.min(), scores.max()], [0.25, 1], atol=0.02)


def test_the_program_is_the_documented_density():
    data, _ = jirt.simulate("4pl", subjects=3, items=4, missing=0.3)
    rng = np.random.default_rng(0)
    floor, slip = rng.uniform(0.1, 0.3, 4), rng.uniform(0.02, 0.1, 4)
    ceiling = 1 - (1 - floor) * slip
    shared = {"ability": rng.normal(size=3), "ability_scale": 1.2, "item_correlation": 0.3}
    shared |= {"discrimination": rng.normal(1, 0.5, 4), "discrimination_scale": 0.6}
    shared |= {"intercept": rng.normal(size=4), "intercept_mean": 0.4, "intercept_scale": 1.7}
    added = {"guessing": floor, "guessing_median": 0.2, "guessing_scale": 0.5}
    added |= {"ceiling": ceiling, "slip_median": 0.05, "slip_scale": 0.7}

    def likelihood(chance):
        return np.nansum(stats.bernoulli.logpmf(data.to_wide(), chance))

    def logit_normal(x, median, scale):
        return (stats.norm.logpdf(logit(x), logit(median), scale) - np.log(x * (1 - x))).sum()

    known = expit(np.outer(shared["ability"], shared["discrimination"]) + shared["intercept"])
    expected = (
        likelihood(floor + (ceiling - floor) * known)
        - likelihood(known)
        + stats.beta.logpdf([0.2, 0.05], 1.5, [7, 15]).sum()
        + stats.lognorm.logpdf([0.5, 0.7], 0.6, scale=np.exp(-1)).sum()
        + logit_normal(floor, 0.2, 0.5)
        + logit_normal(slip, 0.05, 0.7)
        - np.log1p(-floor).sum()
    )
    four, two = (
        log_density(jirt.numpyro_model(data, name), (), {}, jax.tree.map(jnp.asarray, sites))[0]
        for name, sites in (("4pl", shared | added), ("2pl", shared))
    )
    assert four - two == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("count", "size"), [(10, 5), (16, 3), (32, 5)])
def test_the_nodes_integrate_a_logistic_curve(count, size):
    nodes = standard_nodes(count, size)
    np.testing.assert_allclose(nodes.T @ nodes / count, np.eye(size), atol=1e-9)
    exact = stats.norm.expect(lambda z: expit(1 + z))
    np.testing.assert_allclose(expit(1 + nodes).mean(0), exact, atol=0.1 / count)


def test_the_estimate_reaches_the_optimum_that_scipy_finds(data):
    scores = data.to_wide().to_numpy()
    n, j = scores.shape

    def chances(x):
        return 0.2 + 0.8 * expit(np.outer(x[:n], x[n : n + j]) + x[n + j :])

    def objective(x):
        (ability, slope, intercept), p = np.split(x, [n, n + j]), chances(x)
        loss = -np.nansum(scores * np.log(p) + (1 - scores) * np.log1p(-p))
        loss += (ability @ ability + 4 * (slope - 1) @ (slope - 1) + intercept @ intercept / 9) / 2
        pull = np.nan_to_num(p - scores) * (p - 0.2) / (0.8 * p)
        by_slope = ability @ pull + 4 * (slope - 1)
        return loss, np.r_[pull @ slope + ability, by_slope, pull.sum(0) + intercept / 9]

    start = np.r_[np.nanmean(scores, 1) - 0.5, np.ones(j), np.zeros(j)]
    best = minimize(objective, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-14})
    point = jirt.estimate(data, ThreePL(guessing=0.2))
    assert point.loss[-1] == pytest.approx(best.fun, rel=1e-5)
    np.testing.assert_allclose(point.predict(), chances(best.x), atol=0.01)
    np.testing.assert_allclose(point.items["guessing"], 0.2)


@pytest.mark.slow
def test_a_held_floor_has_no_interval(data):
    summary = jirt.fit(data, ThreePL(guessing=0.2)).summary("guessing")
    assert np.allclose(summary["mean"], 0.2) and summary[["sd", "lower", "upper"]].isna().all(
        axis=None
    )


@pytest.mark.slow
def test_the_4pl_recovers_both_asymptotes_and_predicts_better():
    data, _ = jirt.simulate("4pl", subjects=400, items=400, guessing=0.25, ceiling=0.9, seed=5)
    frame = data.to_wide()
    hidden = np.random.default_rng(0).random(frame.shape) < 0.2
    training = jirt.Responses.from_wide(frame.mask(hidden))
    post, point = jirt.fit(training, "4pl"), jirt.estimate(training, "4pl")
    for name, true in {"guessing": 0.25, "ceiling": 0.9}.items():
        assert float(post.draws[name].mean()) == pytest.approx(true, abs=0.025)
        assert point.items[name].mean() == pytest.approx(true, abs=0.035)
    assert (post.draws["guessing"] < post.draws["ceiling"]).all()

    def loss(result):
        chances = result.predict().to_numpy()[hidden]
        return -stats.bernoulli.logpmf(frame.to_numpy()[hidden], chances).mean()

    assert loss(post) < loss(jirt.fit(training, "2pl"))


@pytest.mark.slow
def test_a_table_too_large_to_sample_says_which_intervals_are_narrow(data, monkeypatch):
    monkeypatch.setattr("jirt.inference.adequacy._MOST_SAMPLED", 100)
    post = jirt.fit(data, "3pl")
    assert post.diagnostics["curvature"] == "linked"
    assert len(post.summary()) == 30
    with pytest.warns(jirt.FitWarning, match="intervals of guessing are too narrow"):
        post.summary("guessing")


@pytest.mark.slow
def test_few_items_from_a_2pl_fitted_as_a_4pl_agree_between_seeds():
    data, _ = jirt.simulate("2pl", subjects=1700, items=20)
    first, other = (jirt.fit(data, FourPL(), seed=seed) for seed in range(2))
    assert first.diagnostics["converged"]
    assert first.summary("guessing")["median"].mean() < 0.1
    for name in ("ability", "discrimination", "guessing", "ceiling"):
        one = first.summary(name)
        assert ((other.summary(name)["mean"] - one["mean"]) / one["sd"]).abs().quantile(0.9) < 0.3
