"""An analyst's offset, through `Posterior.from_numpyro`."""

import jax
import numpy as np
import numpyro
import pytest
from numpyro import distributions as dist
from numpyro.infer import MCMC, NUTS, init_to_value
from scipy import special, stats

import jirt
from jirt.models import LegoCM
from jirt.posterior.offset import compress

pytestmark = pytest.mark.filterwarnings("ignore:The chains disagree", "ignore:Low effective")

SHAPE = 30, 100
EXPOSED = np.random.default_rng(0).random(SHAPE) < 0.3


def sampled(data, model):
    """The raw sites, and the posterior."""

    def offset():
        return numpyro.sample("effect", dist.Normal(0, 2)) * EXPOSED

    start = init_to_value(values=jirt.estimate(data, model).init_values())
    kernel = NUTS(jirt.numpyro_model(data, model, offset=offset), init_strategy=start)
    mcmc = MCMC(kernel, num_warmup=150, num_samples=400, progress_bar=False)
    with jax.numpy_rank_promotion("allow"):
        mcmc.run(jax.random.key(0))
    return jax.device_get(mcmc.get_samples()), jirt.Posterior.from_numpyro(mcmc, data, model)


@pytest.mark.filterwarnings("ignore:Pareto k")
def test_an_offset_reaches_predictions_checks_and_saved_files(leaderboard, tmp_path):
    truth = leaderboard[1]
    logit = (truth["ability"] * truth["discrimination"] + truth["intercept"]).values + 2 * EXPOSED
    right = np.random.default_rng(1).logistic(size=SHAPE) < logit
    data = jirt.Responses.from_array(right * 1)
    sites, post = sampled(data, "2pl")
    logits = sites["ability"][..., None] * sites["discrimination"][:, None]
    logits += sites["intercept"][:, None] + sites["effect"][:, None, None] * EXPOSED
    post.save(tmp_path / "fit.nc")
    for fit in (post, jirt.load(tmp_path / "fit.nc")):
        np.testing.assert_allclose(fit.predict(), special.expit(logits).mean(0), atol=1e-5)
    part = post.predict(subjects=["7", "2"], items=["9", "3", "4"])
    np.testing.assert_allclose(part, post.predict().loc[part.index, part.columns], atol=1e-6)
    np.testing.assert_allclose(
        post.to_arviz(log_likelihood="item").log_likelihood["score"][0],
        stats.bernoulli.logpmf(right, special.expit(logits)).sum(1),
        atol=1e-4,
    )
    table = jirt.compare({"plain": jirt.fit(data), "exposure": post}).table
    assert table.loc["plain", "elpd_diff"] < -5 * table.loc["plain", "elpd_diff_se"] < 0
    assert not jirt.posterior_predictive_check(post).table.loc["mean_score", "flagged"]
    residuals = jirt.residuals(post).to_wide().loc[data.subjects, data.items].to_numpy()
    assert abs(residuals[EXPOSED].mean()) < 0.1


@pytest.mark.slow
def test_an_offset_of_continuous_scores_keeps_its_unit():
    data, _ = jirt.simulate(model := LegoCM(scale="unbounded"), subjects=30, items=100)
    wide = 50 * (data.to_wide() + 2 * EXPOSED)
    errors = (sampled(jirt.Responses.from_wide(wide), model)[1].predict() - wide).to_numpy()
    assert max(abs(errors[EXPOSED].mean()), abs(errors[~EXPOSED].mean())) < 1


@pytest.mark.parametrize("kind", ["covariates", "testlets", "by item", "nothing"])
def test_an_offset_is_kept_exactly_and_small(kind):
    rng, draws = np.random.default_rng(0), 50
    tables = {
        "covariates": np.tensordot(rng.normal(size=(draws, 3)), rng.normal(size=(3, *SHAPE)), 1),
        "testlets": rng.normal(size=(draws, SHAPE[0], 5)).repeat(20, 2),
        "by item": rng.normal(size=(draws, 1, SHAPE[1])),
        "nothing": np.zeros((draws, 1, 1)),
    }[kind].astype(np.float32)
    offset = compress(tables.__getitem__, draws, np.ones((1, SHAPE[1]), np.float32))
    assert sum(x.size for x in offset) < draws * np.prod(SHAPE) / 10
    subjects, items = np.array([5, 2]), np.array([99, 0, 41])
    found = offset.take(subjects, items).at(*np.divmod(np.arange(6), 3))[0].T
    expected = np.broadcast_to(tables, (draws, *SHAPE))[:, subjects][..., items]
    np.testing.assert_allclose(found, expected.reshape(draws, -1), atol=1e-5)
