import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpyro.infer import Predictive
from numpyro.infer.util import log_density
from scipy import stats
from scipy.special import expit, log_expit

import jirt
from jirt.likelihoods.binomial import Binomial, Counts
from jirt.models.standardise import standardise

FAMILY = Binomial()
LOGITS = st.floats(-60, 60, width=32, allow_subnormal=False)
CELLS = st.integers(0, 20).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


def counts(cell):
    return Counts(*jnp.array(cell, float))


@given(CELLS, LOGITS)
def test_log_density_matches_scipy(cell, logit):
    successes, trials = cell
    expected = successes * log_expit(logit) + (trials - successes) * log_expit(-logit)
    expected += stats.binom.logpmf(successes, trials, 0.5) + trials * np.log(2)
    found = FAMILY.log_density(counts(cell), logit) + FAMILY.log_constant(counts(cell))
    assert found == pytest.approx(expected, rel=1e-5, abs=1e-4)


@given(CELLS, LOGITS)
def test_derivatives_match_autodiff(cell, logit):
    first = jax.grad(FAMILY.log_density, argnums=1)
    expected = first(counts(cell), logit), -jax.grad(first, argnums=1)(counts(cell), logit)
    np.testing.assert_allclose(FAMILY.derivatives(counts(cell), logit), expected, atol=1e-5)


@given(CELLS, LOGITS)
def test_the_bound_majorises_the_loss(cell, logit):
    steps = jnp.linspace(-130, 130, 5201)
    residual, _ = FAMILY.derivatives(counts(cell), logit)
    bound = FAMILY.curvature_bound(counts(cell), logit)
    parabola = FAMILY.log_density(counts(cell), logit) + residual * steps - bound * steps**2 / 2
    assert (parabola <= FAMILY.log_density(counts(cell), logit + steps) + 2e-3).all()
    assert bound <= cell[1] / 4 + 1e-5


@pytest.mark.parametrize("name", ["1pl", "2pl"])
@pytest.mark.parametrize("trials", [1, 4])
def test_the_program_is_the_documented_density(name, trials):
    data, _ = jirt.simulate(name, subjects=3, items=4, missing=0.3, trials=trials)
    rng = np.random.default_rng(0)
    ability, slope, intercept = rng.normal(size=3), rng.normal(1, 0.5, 4), rng.normal(size=4)
    sites = {"ability_scale": 1.2, "intercept_mean": 0.4, "intercept_scale": 1.7}
    sites |= {"ability": ability, "intercept": intercept}
    expected = (
        stats.invgamma.logpdf(1.2, 2, scale=3)
        + stats.t.logpdf(0.4, 3, scale=2.5)
        + stats.lognorm.logpdf(1.7, 0.75, scale=np.exp(0.5))
        + stats.norm.logpdf(ability, scale=1.2).sum()
    )
    if name == "1pl":
        slope = np.ones(4)
        expected += stats.norm.logpdf(intercept, 0.4, 1.7).sum()
    else:
        sites |= {"discrimination": slope, "discrimination_scale": 0.6, "item_correlation": -0.3}
        cov = [[0.6**2, -0.3 * 0.6 * 1.7], [-0.3 * 0.6 * 1.7, 1.7**2]]
        expected += stats.beta.logpdf(0.6, 2, 5, scale=2) + stats.beta.logpdf(-0.3, 2, 2, -1, 2)
        expected += stats.multivariate_normal.logpdf(np.c_[slope, intercept], [1, 0.4], cov).sum()
    successes, chance = (
        (data.to_wide() * trials).round(),
        expit(np.outer(ability, slope) + intercept),
    )
    sites["repeat_correlation"] = 0.25
    expected += np.nansum(stats.betabinom.logpmf(successes, trials, 3 * chance, 3 * (1 - chance)))
    found, _ = log_density(jirt.numpyro_model(data, name), (), {}, jax.tree.map(jnp.asarray, sites))
    assert found == pytest.approx(expected, rel=1e-5)


def test_the_program_works_with_numpyro_predictive():
    from numpyro.handlers import uncondition

    data, _ = jirt.simulate("2pl", subjects=3, items=4, missing=0.3, trials=4)
    scores = Predictive(uncondition(jirt.numpyro_model(data)), num_samples=50)(jax.random.key(0))[
        "score"
    ]
    np.testing.assert_array_equal(scores.max(0), 4 * data.to_wide().notna())


@pytest.mark.parametrize("subjects", [2, 4, 5, 40])
@pytest.mark.parametrize("model", [jirt.models.Rasch(), jirt.models.TwoPL()])
def test_standardising_changes_no_logit(model, subjects):
    rng = np.random.default_rng(0)
    raw = {"ability": rng.normal(2, 3, (6, subjects)), "intercept": rng.normal(size=(6, 7))}
    if model.name == "2pl":
        raw["discrimination"] = rng.normal(size=(6, 7))

    def logits(values):
        slope = values.get("discrimination", np.ones((6, 7)))
        return values["ability"][:, :, None] * slope[:, None] + values["intercept"][:, None]

    scaled = standardise(model, raw)
    np.testing.assert_allclose(logits(scaled), logits(raw))
    np.testing.assert_allclose(scaled["ability"].mean(1), 0, atol=1e-12)
    spread = 1 if model.name == "2pl" and subjects >= 5 else raw["ability"].std(1)
    np.testing.assert_allclose(scaled["ability"].std(1), spread)


@pytest.mark.parametrize("name", ["1pl", "2pl"])
def test_simulated_scores_follow_the_truth(name):
    data, truth = jirt.simulate(name, subjects=40, items=50, missing=0.2, trials=400, seed=3)
    expected = expit(truth["ability"] * truth.get("discrimination", 1) + truth["intercept"]).values
    z = (data.to_wide().to_numpy() - expected) / np.sqrt(expected * (1 - expected) / 400)
    assert np.isnan(z).mean() == pytest.approx(0.2, abs=0.03)
    assert abs(np.nanmean(z)) < 0.1
    assert np.nanstd(z) == pytest.approx(1, abs=0.08)


def test_simulation_follows_its_seed():
    first, again, other = (jirt.simulate("2pl", seed=seed)[0].to_wide() for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


@pytest.mark.parametrize("engine", [jirt.fit, jirt.estimate, jirt.cbmm, jirt.numpyro_model])
@pytest.mark.parametrize(
    ("scores", "message"),
    [
        ([[0, 1], [1, 0.4], [1, 1]], "subject '1', item '1': the score 0.4 .*lego-cm"),
        ([[0, 1, 1], [1, 1, 2], [1, 1, 2]], "item '2'.*totals"),
        ([[1, 1], [1, 1], [2, 2]], "subject '2'.*row holds totals"),
        ([[0, 1], [-1, 1]], "the score -1 .*leave missing cells empty"),
        ([[0, 1]], r"only one subject has scores \('0'\)"),
        ([[np.nan, np.nan], [0, 1]], r"only one subject has scores \('1'\)"),
    ],
)
def test_data_that_no_binary_model_takes(engine, scores, message):
    with pytest.raises(jirt.DataError, match=message):
        engine(jirt.Responses.from_array(scores), *([] if engine is jirt.cbmm else ["2pl"]))


def test_a_count_given_as_a_score_is_explained():
    frame = pd.DataFrame({"subject": ["a", "b"], "item": "x", "score": [3, 1], "trials": 5})
    with pytest.raises(jirt.DataError, match="divide a count of successes"):
        jirt.fit(jirt.Responses.from_long(frame))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: jirt.fit(pd.DataFrame()), "from_wide"),
        (lambda data: jirt.fit(data, "9pl"), "model='9pl'.*'1pl', '2pl'"),
        (lambda data: jirt.fit(data, method="vi"), "method='vi'"),
        (lambda data: jirt.fit(data, draws=1), "draws=1"),
        (lambda data: jirt.fit(data, seed=-1), "seed=-1"),
        (lambda data: jirt.fit(data, seed=2**32), "too large"),
        (lambda data: jirt.fit(data, chains=0), "chains=0"),
        (lambda data: jirt.fit(data, target_accept=1), "target_accept=1"),
        (lambda data: jirt.fit(data, init={}), "init: got a dict"),
        (lambda data: jirt.estimate(data, tol=0), "tol=0"),
        (lambda data: jirt.cbmm(data, temperature=-1), "temperature=-1"),
        (lambda data: jirt.cbmm(data, dims=30), "dims=30"),
        (lambda data: jirt.models.TwoPL(slope_spread=0), "slope_spread=0"),
        (lambda data: jirt.rank(data), "jirt.fit"),
    ],
)
def test_bad_options_are_named(data, call, message):
    with pytest.raises(jirt.DataError, match=message):
        call(data)
