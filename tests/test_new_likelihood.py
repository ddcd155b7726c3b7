"""A likelihood that jirt lacks. docs/architecture.md points to this file."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jirt
from jirt.likelihoods.base import Likelihood
from jirt.models import TwoPL


@dataclass(frozen=True)
class Poisson(Likelihood):
    def log_density(self, cells, logit):
        return cells.totals * logit - cells.trials * jnp.exp(logit)

    def log_constant(self, cells):
        rate = jax.scipy.special.xlogy(cells.totals, cells.trials)
        return rate - jax.scipy.special.gammaln(cells.totals + 1)

    def mean(self, logit):
        return jnp.exp(logit)

    def variance(self, cells, logit):
        return cells.trials * jnp.exp(logit)

    def sample(self, key, trials, logit, parameter=None):
        return jax.random.poisson(key, trials * jnp.exp(logit))


class Counts(TwoPL):
    name = "poisson"
    likelihood = Poisson()


def test_counts_are_fitted_ranked_predicted_and_cross_validated():
    rng, covered = np.random.default_rng(0), []
    for _ in range(5):
        ability, slope = stats.zscore(rng.normal(size=30)), rng.normal(0.5, 0.15, 100)
        rate = np.exp(np.outer(ability, slope) + rng.normal(0.7, 0.6, (1, 100)))
        data = jirt.Responses.from_array(counts := rng.poisson(rate))
        post = jirt.fit(data, Counts())
        pairs = (post.summary("ability"), ability), (post.summary("discrimination"), slope)
        covered.append([np.mean((x["lower"] < true) & (true < x["upper"])) for x, true in pairs])
    assert np.mean(covered, axis=0).min() >= 0.9
    ranks = jirt.rank(post).table["rank"][data.subjects]
    assert stats.spearmanr(ranks, ability)[0] < -0.95
    assert np.abs(np.log(post.predict() / rate)).mean(axis=None) < 0.15

    models = {"poisson": Counts(), "one slope": Counts(slope_spread=0.01)}
    table = jirt.cross_validate(data, models).table
    best = -stats.poisson.logpmf(counts, rate).mean()
    assert table.index[0] == "poisson"
    assert table["log_loss"].iloc[0] == pytest.approx(best + 0.03, abs=0.025)
