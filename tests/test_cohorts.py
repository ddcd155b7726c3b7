"""Subjects that took different items, and abilities that are not normal."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpyro import distributions as dist
from numpyro.infer.util import log_density
from scipy import integrate, stats

import jirt
from jirt.data import sparse
from jirt.data.cells import Cells
from jirt.inference.jobs import make_job
from jirt.inference.pairwise import draws
from jirt.inference.pairwise.engine import find_mode
from jirt.inference.tiling.placement import Placement
from jirt.likelihoods.comparisons import item_prior
from jirt.models import Graded, TwoPL, skew
from jirt.models.cohorts import cohort_covariates
from jirt.models.pairwise.hyperpriors import SITES, constrain


def in_cohorts(scores, shared):
    """The first half of the subjects lacks the last items, and the second half the first."""
    own, half = (scores.shape[1] - shared) // 2, len(scores) // 2
    scores[:half, -own:] = scores[half:, :own] = np.nan
    return jirt.Responses.from_array(scores)


def strong_on_hard(shared, seed):
    rng = np.random.default_rng(seed)
    ability = rng.normal(0, 0.5, 30) + np.repeat([1, -1], 15)
    own = (100 - shared) // 2
    difficulty = rng.normal(0, 0.7, 100) + np.repeat([1.5, 0, -1.5], [own, shared, own])
    logit = rng.lognormal(0, 0.25, (1, 100)) * np.subtract.outer(ability, difficulty)
    return logit + rng.logistic(size=logit.shape), stats.zscore(ability)


@pytest.mark.parametrize(("model", "shared"), [("2pl", 2), ("2pl", 10), ("2pl", 40), ("graded", 4)])
@pytest.mark.slow_for("graded-4")
def test_strong_subjects_on_hard_items_still_lead(model, shared):
    covered, leaders = [], []
    for seed in range(20):
        latent, ability = strong_on_hard(shared, seed)
        scores = np.digitize(latent, [0] if model == "2pl" else [-2, -0.7, 0.7, 2])
        data = in_cohorts(scores.astype(float), shared)
        summary = jirt.fit(data, model if model == "2pl" else Graded(categories=range(5))).summary()
        covered += list((summary["lower"] < ability) & (ability < summary["upper"]))
        leaders.append(summary["mean"].argmax())
    assert np.mean(covered) >= 0.9
    assert np.mean(np.array(leaders) < 15) >= 0.9


@pytest.mark.parametrize("model", ["psn", "dualeval"])
def test_the_other_engines_place_cohorts_too(model):
    covered = []
    for seed in range(6):
        latent, ability = strong_on_hard(10, seed)
        summary = jirt.fit(data := in_cohorts(1.0 * (latent > 0), 10), model).summary()
        covered += list((summary["lower"] < ability) & (ability < summary["upper"]))
        assert summary["mean"].argmax() < 15
    assert np.mean(covered) >= 0.9
    with pytest.warns(jirt.FitWarning, match="can misplace one against another"):
        jirt.estimate(data, model)


@pytest.mark.slow
def test_dualeval_samples_its_program_in_cohorts():
    data = in_cohorts(1.0 * (strong_on_hard(10, 0)[0] > 0), 10)
    job = make_job(data, "dualeval", Placement())
    fit = find_mode(job.model, job.data, None, 500)
    coords, program = draws.make_coordinates(fit), jirt.numpyro_model(data, "dualeval")
    padding = np.concatenate([block.items < 0 for block, *_ in coords.groups])
    assert not padding.all() and "item_cohort_effect_1" in fit.marginal.spec.learnt

    def every_value(noise):
        raw, (items,) = draws.decode(fit.marginal.spec, coords, noise, None)
        scalars = [constrain(x, raw[SITES.index(x)]) for x in fit.marginal.spec.learnt]
        return jnp.concatenate([jnp.array(scalars), raw[len(SITES) :], items.ravel()]), (raw, items)

    @jax.jit
    def ours(noise):
        jacobian, decoded = jax.jacfwd(every_value, has_aux=True)(noise)
        volume = jnp.linalg.slogdet(jacobian)[1]
        return -draws.potential(fit.marginal.spec, coords, noise) - volume, decoded

    gaps = []
    for noise in np.random.default_rng(0).normal(size=(4, coords.size())):
        density, (raw, items) = jax.device_get(ours(noise))
        named = draws.name_draws(fit, coords, (raw[None], [items[None]]))
        sites = {name: x[0] for name, x in named.items()}
        with jax.numpy_rank_promotion("allow"):
            expected = log_density(program, (), {}, sites)[0] + items[~padding, 0].sum()
            expected += dist.Normal(*item_prior(sites, "")).log_prob(items[padding]).sum()
        gaps.append(density - expected)
    assert np.ptp(gaps) < 0.05


def test_a_skew_too_large_to_sample_is_not_passed_over(monkeypatch):
    monkeypatch.setattr("jirt.inference.adequacy._MOST_SAMPLED", 1)
    post = jirt.fit(jirt.simulate(TwoPL(abilities="skewed"), subjects=1000, items=30)[0])
    with pytest.warns(jirt.FitWarning, match="intervals of intercept are too narrow"):
        post.summary("intercept")


def test_the_estimate_orders_the_cohorts_too():
    latent, ability = strong_on_hard(10, 0)
    point = jirt.estimate(in_cohorts(1.0 * (latent > 0), 10))
    assert point.converged
    assert np.corrcoef(point.subjects["ability"], ability)[0, 1] > 0.85


@pytest.mark.parametrize("missing", [0.1, 0.5, 0.85, 0.97])
def test_random_holes_make_no_cohorts(missing):
    for seed, shape in enumerate([(500, 40), (100, 100), (60, 800), (2000, 300)]):
        seen = np.random.default_rng(seed).random(shape) > missing
        assert cohort_covariates(Cells(seen.view(np.int8)), 8, np.asarray)[0].shape[1] == 0


def test_the_covariates_are_those_of_a_dense_correspondence_analysis(monkeypatch):
    cohort, era = (
        np.repeat([0, 1, 2], [10, 20, 15]),
        np.repeat([0, 0.5, 1, 1.5, 2], [30, 5, 40, 3, 50]),
    )
    seen = np.abs(np.subtract.outer(era, cohort)) < 0.7
    scaled = seen / np.sqrt(np.outer(seen.sum(1), seen.sum(0)))
    left, _, right = np.linalg.svd(scaled)
    axes = (
        right[1:3].T / np.sqrt(seen.sum(0))[:, None],
        left[:, 1:3] / np.sqrt(seen.sum(1))[:, None],
    )
    monkeypatch.setattr(sparse, "_FEWEST_CELLS", 0)
    monkeypatch.setattr(sparse, "_GREATEST_SHARE", 99)
    for cells in (dense := Cells(seen.view(np.int8)), sparse.compact(dense)):
        for found, expected in zip(cohort_covariates(cells, 8, np.asarray), axes, strict=True):
            np.testing.assert_allclose(np.cov(found.T, bias=True), np.eye(2), atol=1e-4)
            design = np.c_[np.ones(len(found)), found]
            np.testing.assert_allclose(
                design @ np.linalg.lstsq(design, expected)[0], expected, atol=1e-4
            )


@given(st.floats(-0.8, 0.8))
def test_the_skewed_density_is_scipys_yeo_johnson(skewness):
    grid = np.linspace(-40, 40, 16001)
    density = np.exp(np.asarray(skew.log_density(grid, skewness), float))
    moments = [integrate.trapezoid(density * grid**k, grid) for k in range(3)]
    np.testing.assert_allclose(moments, [1, 0, 1], atol=0.01)
    z = np.linspace(-2, 2, 9)
    quantiles = np.asarray(skew.from_normal(z, skewness), float)
    below = np.interp(quantiles, grid, integrate.cumulative_trapezoid(density, grid, initial=0))
    np.testing.assert_allclose(below, stats.norm.cdf(z), atol=1e-3)
    raw = np.asarray(skew._inverse(z, skewness), float)
    np.testing.assert_allclose(stats.yeojohnson(raw, 1 - skewness), z, atol=1e-4)


def test_skewed_abilities_do_not_bias_the_items():
    tail = dist.transforms.AffineTransform(2**0.5, -(0.5**0.5), dist.constraints.positive)
    source = TwoPL(priors={"ability": dist.TransformedDistribution(dist.Gamma(2.0, 1.0), tail)})
    errors = {None: [], "normal": []}
    for seed in range(3):
        data, truth = jirt.simulate(source, subjects=1000, items=30, seed=seed)
        for abilities, found in errors.items():
            post = jirt.fit(data, TwoPL(abilities=abilities), draws=400)
            assert post.model.abilities == (abilities or "skewed")
            summary = post.summary("discrimination")
            found += list((summary["mean"] - truth["discrimination"].values) / summary["sd"])
    assert np.mean(np.square(errors[None])) < 1.3 < np.mean(np.square(errors["normal"]))
    normal = jirt.simulate("2pl", subjects=1000, items=30)[0]
    assert jirt.fit(normal).model.abilities is None
