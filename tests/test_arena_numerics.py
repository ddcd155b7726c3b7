"""The likelihoods of comparisons, the paper's loss and the sampler's density, against oracles."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpyro import distributions as dist
from numpyro.infer.util import log_density
from scipy import stats
from scipy.special import expit, log_expit

import jirt
from jirt.data.sources import sources_of
from jirt.inference.lbfgs import Point
from jirt.inference.pairwise import draws, item, paper
from jirt.inference.pairwise.marginal import SCALARS, Marginal
from jirt.inference.pairwise.mode import Laplace
from jirt.likelihoods import comparisons
from jirt.models import DualEval
from jirt.models.pairwise.hyperpriors import COHORT_SITES, SITES, constrain
from jirt.models.registry import model_for


@given(st.floats(-8, 8), st.floats(0.01, 5), st.floats(-5, 0))
def test_the_outcomes_of_a_vote_are_davidsons(gap, tie, fail):
    hyper = {"tie_weight": tie, "both_bad_weight": 0.7}
    chances = np.exp(comparisons.vote_log_density(hyper, np.eye(4), np.full(4, gap), fail))
    odds = np.array([np.exp(gap / 2), np.exp(-gap / 2), tie, 0.7 * np.exp(fail)])
    assert chances == pytest.approx(odds / odds.sum(), rel=1e-4)
    plain, score = odds[:3] / odds[:3].sum(), np.array([0.5, -0.5, 0])
    variance = plain @ score**2 - (plain @ score) ** 2
    assert comparisons.vote_information(hyper, gap) == pytest.approx(variance, rel=1e-4)


@given(st.integers(0, 99), st.floats(0.2, 2), st.floats(0.05, 2))
def test_a_prompts_rewards_are_jointly_normal(seed, noise, level):
    rewards, worths = np.random.default_rng(seed).normal(size=(2, 5))
    rewards[3] = np.nan
    hyper = {"reward_mean": -0.4, "reward_noise": noise, "reward_level_scale": level}
    joint = stats.multivariate_normal(np.delete(worths, 3) - 0.4, noise**2 * np.eye(4) + level**2)
    found = comparisons.reward_log_density(hyper, rewards, worths)
    assert found == pytest.approx(joint.logpdf(np.delete(rewards, 3)), rel=1e-4)


@pytest.fixture(scope="module")
def tangle():
    """All three sources, with subjects and items in every combination of them."""
    rng = np.random.default_rng(0)
    static = jirt.Responses.from_array(rng.random((4, 4)) < 0.6, subjects="abcd", items="pqrs")
    table = rng.normal(size=(4, 4))
    table[0, 1] = np.nan
    rewards = jirt.Responses.from_array(table, subjects="edcb", items="rstu")
    seats = np.array([rng.choice(list("abcf"), 2, replace=False) for _ in range(20)])
    winners = rng.choice(["model_a", "model_b", "tie", "both_bad"], 20)
    frame = pd.DataFrame({"model_a": seats[:, 0], "model_b": seats[:, 1], "winner": winners})
    votes = jirt.Comparisons.from_frame(frame.assign(q=rng.choice(list("qsuvw"), 20)), item="q")
    return sources_of([static, jirt.Comparisons.from_rewards(rewards), votes])


def test_the_papers_loss_is_that_of_the_listed_pairs(tangle):
    rng, model = (
        np.random.default_rng(1),
        DualEval(static_weight=0.7, both_bad_weight=0.4, penalty=0.1),
    )
    point = Point(*(rng.normal(size=x.shape) for x in paper.origin(tangle)))
    ability = pd.Series(point.subjects[:, 0] - point.subjects.mean(), tangle.subjects)
    k, b = (pd.Series(x, tangle.items) for x in point.items.T)

    def logit(subjects, items):
        return np.exp(k[items].values) * (ability[subjects].values - b[items].values)

    def cross_entropy(target, logit):
        return -np.mean(target * log_expit(logit) + (1 - target) * log_expit(-logit))

    cells, pairs = tangle[0].to_long(), pd.concat([x.to_frame() for x in tangle[1:]])
    hard, bad = pairs[pairs["winner"].str.startswith("model")], pairs.query("winner == 'both_bad'")
    lead = expit(logit(hard["model_a"], hard["item"])) - expit(logit(hard["model_b"], hard["item"]))
    expected = (
        0.7 * cross_entropy(cells["score"], logit(cells["subject"], cells["item"]))
        + cross_entropy(hard["target"], 4 * np.exp(point.shared.item()) * lead)
        - 0.4 * sum(log_expit(-logit(bad[x], bad["item"])).mean() for x in ("model_a", "model_b"))
        + 0.1 * sum(np.mean(np.square(x)) for x in (ability, k, b, point.shared))
    )
    assert paper.loss(paper.make_problem(model, tangle), point).sum() == pytest.approx(
        expected, 1e-5
    )


def test_the_samplers_density_is_the_programs(tangle):
    priors = {"gamma": dist.Uniform(1.0, 9.0), "reward_mean": dist.Normal(0.0, 1.0)}
    model, rng = model_for(tangle, DualEval(priors=priors)), np.random.default_rng(2)
    marginal = Marginal(model, tangle)
    messages, posteriors = [], []
    for block, flat in zip(marginal.blocks, marginal.flat_messages(), strict=True):
        count, local = len(block.items), len(block.spec.sites) + block.subjects.shape[1]
        real = (np.asarray(block.items) >= 0)[:, None, None]
        messages.append(flat._replace(precision=real * (np.eye(2) + 0.3)))
        posteriors.append(item.NodeWeights(None, real * rng.normal(0, 0.1, (count, 2, local))))
    root = rng.normal(0, 0.05, (marginal.size,) * 2) + 0.3 * np.eye(marginal.size)
    position = np.append(np.zeros(SCALARS), rng.normal(size=6))
    reference = marginal.point(marginal.raw(position)[0])
    laplace = Laplace(position, root @ root.T, messages, posteriors, reference, True, None)
    fit = draws.FitState(tangle, marginal, laplace)
    frame = draws.make_coordinates(fit)
    learnt, program = marginal.spec.learnt, jirt.numpyro_model(tangle, model)
    assert set(learnt) == set(SITES) - {"repeat_correlation", *COHORT_SITES}

    def every_value(noise):
        raw, groups = draws.decode(marginal.spec, frame, noise, None)
        scalars = [constrain(x, raw[SITES.index(x)]) for x in learnt]
        return jnp.concatenate([jnp.array(scalars), raw[SCALARS:], *map(jnp.ravel, groups)])

    @jax.jit
    def ours(noise):
        volume = jnp.linalg.slogdet(jax.jacfwd(every_value)(noise))[1]
        decoded = draws.decode(marginal.spec, frame, noise, None)
        return -draws.potential(marginal.spec, frame, noise) - volume, decoded

    with jax.numpy_rank_promotion("allow"):
        theirs = jax.jit(lambda sites: log_density(program, (), {}, sites)[0])
        gaps = []
        for noise in rng.normal(size=(4, frame.size())):
            density, decoded = jax.device_get(ours(noise))
            named = draws.name_draws(fit, frame, jax.tree.map(lambda x: x[None], decoded))
            sites = {name: x[0] for name, x in named.items()}
            expected = theirs(sites) + np.log(sites["discrimination"]).sum()
            # The padding is sampled too, from its prior.
            for (block, *_), values in zip(frame.groups, decoded[1], strict=True):
                prior = dist.Normal(*comparisons.item_prior(sites, block.spec.prefix))
                expected += prior.log_prob(values[block.items < 0, :2]).sum()
                if block.spec.repeated:
                    unused = values[:, 2:][block.answers < 0]
                    expected += dist.Normal(0, sites["interaction_scale"]).log_prob(unused).sum()
            gaps.append(density - expected)
    assert np.ptp(gaps) < 0.05
