import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit

import jirt
from jirt.likelihoods.binomial import Binomial, Counts

FAMILY = Binomial()
CELLS = st.integers(0, 200).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))
CORRELATIONS = st.sampled_from([1e-6, 1e-3, 0.1, 0.7, 0.999])


@jax.jit
def log_prob(cells, logit):
    return FAMILY.log_density(cells, logit) + FAMILY.log_constant(cells)


@jax.jit
def both_derivatives(cells, logit):
    first = jax.grad(FAMILY.log_density, argnums=1)
    second = jnp.maximum(-jax.grad(first, argnums=1)(cells, logit), 0)
    return FAMILY.derivatives(cells, logit), (first(cells, logit), second)


@given(CELLS, st.floats(-12, 12, width=32, allow_subnormal=False), CORRELATIONS)
def test_the_beta_binomial_matches_scipy_and_autodiff(cell, logit, correlation):
    size, cells = 1 / correlation - 1, Counts(*jnp.array([*cell, correlation], float))
    expected = stats.betabinom.logpmf(*cell, size * expit(logit), size * expit(-logit))
    assert log_prob(cells, logit) == pytest.approx(expected, rel=1e-4, abs=2e-3)
    np.testing.assert_allclose(*both_derivatives(cells, logit), rtol=1e-3, atol=1e-3)


def test_sampled_counts_have_the_stated_variance():
    drawn = FAMILY.sample(jax.random.key(0), 6, jnp.full(40_000, 0.8), jnp.array(0.4))
    chance = expit(0.8)
    expected = stats.betabinom(6, 1.5 * chance, 1.5 * (1 - chance))
    np.testing.assert_allclose(np.bincount(drawn) / 40_000, expected.pmf(range(7)), atol=0.01)
    assert FAMILY.variance(Counts(0, 6, 0.4), 0.8) == pytest.approx(expected.var(), rel=1e-5)


def test_identical_reruns_are_not_passed_off_as_evidence(data, post):
    reruns = jirt.Responses.concat([data] * 5, overlap="trials")
    again = jirt.fit(reruns)
    assert again.summary("repeat_correlation")["lower"].item() > 0.99
    np.testing.assert_allclose(again.summary()["sd"], post.summary()["sd"], rtol=0.05)
    assert jirt.estimate(reruns).diagnostics["repeat_correlation"] > 0.99
    with pytest.warns(jirt.FitWarning, match="Repeated trials of a cell agree"):
        naive = jirt.fit(reruns, jirt.models.TwoPL(repeats="independent"))
    assert "repeat_correlation" not in naive.draws


def test_independent_trials_keep_their_evidence(post):
    data, _ = jirt.simulate("2pl", subjects=30, items=100, missing=0.1, trials=5, seed=1)
    repeated = jirt.fit(data)
    assert repeated.summary("repeat_correlation")["upper"].item() < 0.05
    assert (repeated.summary()["sd"] / post.summary()["sd"]).median() < 0.55
