"""The families and the small solvers of the LEGO and graded models, against SciPy and autodiff."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpyro import distributions as dist
from numpyro import handlers
from numpyro.infer.util import log_density
from scipy import integrate, stats
from scipy.special import expit, logit

import jirt
from jirt.arrays import random
from jirt.data.responses import parts_of
from jirt.inference.laplace import general_split, trait_covariance
from jirt.likelihoods import censored_normal, ordinal
from jirt.likelihoods.censored_normal import CensoredNormal, Readings
from jirt.models import LegoMB, LegoMM
from jirt.models.design import make_design
from jirt.models.registry import model_for


def cell(layers, seed=0):
    rng = np.random.default_rng(seed)
    scale = rng.uniform(0.5, 2, layers)
    return (
        rng.normal(size=layers),
        rng.normal(size=layers),
        np.outer(scale, scale) * (0.7 + 0.3 * np.eye(layers)),
    )


def exact_log_density(value, side, mean, cov):
    read, cut = (np.flatnonzero(~np.isnan(value) & x) for x in (side == 0, side != 0))
    gain = cov[np.ix_(cut, read)] @ np.linalg.inv(cov[np.ix_(read, read)])
    centre = mean[cut] + gain @ (value - mean)[read]
    rest = (cov[np.ix_(cut, cut)] - gain @ cov[np.ix_(read, cut)]) * np.outer(side[cut], side[cut])
    tail = (
        stats.multivariate_normal.logcdf(side[cut] * (centre - value[cut]), cov=rest)
        if len(cut)
        else 0
    )
    return tail + stats.multivariate_normal.logpdf(value[read], mean[read], cov[np.ix_(read, read)])


@pytest.mark.parametrize(
    ("side", "tolerance"),
    [
        ([0, 0, 0], 1e-4),
        ([-1, 0, 0, 0], 1e-4),
        ([0, 0, 1, 0, 0, 0, 0, 0], 1e-4),
        ([1, 0, 1, 0], 0.1),  # With two censored readings the density is an approximation.
    ],
)
def test_correlated_readings_have_the_normal_density_and_its_derivatives(side, tolerance):
    side = np.array(side)
    value, mean, cov = cell(len(side))
    value[1] = np.nan
    family = CensoredNormal(tuple(np.flatnonzero(side).tolist()))
    cells = Readings(*map(jnp.asarray, (*censored_normal.encode(value, side), cov)))
    found = jax.jit(family.condition)(cells, mean)
    assert found.log_density == pytest.approx(
        exact_log_density(value, side, mean, cov), abs=tolerance
    )

    if np.count_nonzero(side) > 1:
        return

    def density(mean):
        return family.log_density(cells, mean).sum()

    np.testing.assert_allclose(found.residual, jax.jit(jax.grad(density))(mean), atol=3e-4)
    np.testing.assert_allclose(found.weight, -jax.jit(jax.hessian(density))(mean), atol=3e-4)


@given(st.floats(-12, 12), st.floats(0.5, 3), st.sampled_from([-1, 0, 1]))
def test_a_single_reading_is_a_censored_normal(gap, sd, side):
    cells = Readings(jnp.array([gap]), jnp.array([side + 2]), jnp.array([[sd**2]]))
    family, exact = (
        CensoredNormal((0,)),
        [stats.norm.logcdf, stats.norm.logpdf, stats.norm.logsf][side + 1],
    )
    below, here, above = exact(gap, [-0.01, 0, 0.01], sd)
    assert family.log_density(cells, jnp.zeros(1))[0] == pytest.approx(here, rel=1e-4, abs=1e-5)
    residual, weight = family.derivatives(cells, jnp.zeros(1))
    assert residual[0] == pytest.approx((above - below) / 0.02, rel=1e-3, abs=1e-3)
    assert weight[0] == pytest.approx((2 * here - above - below) / 1e-4, rel=0.03, abs=1e-3)


@pytest.mark.parametrize(
    ("mean", "sd", "margin"), [(1.5, 1, 0.125), (-3, 4, 1e-4), (0.3, 0.5, 0.5)]
)
def test_the_expected_share_matches_quadrature(mean, sd, margin):
    latent, edge = stats.norm(mean, sd), logit(1 - margin)
    exact = latent.sf(edge) + integrate.quad(lambda z: expit(z) * latent.pdf(z), -edge, edge)[0]
    shares = CensoredNormal.shares(mean, sd, margin, jnp.arange(0.5, 200) / 200, 8)
    assert np.mean(shares) == pytest.approx(exact, abs=1e-3)


@given(st.floats(-8, 8), st.lists(st.floats(0.01, 4), min_size=3, max_size=3))
def test_a_category_is_a_difference_of_cumulative_logits(first, gaps):
    logits, family = first - np.cumsum([0, *gaps]), ordinal.Ordinal()
    exact = -np.diff([1, *expit(logits), 0])
    cells = family.decode((jnp.asarray(ordinal.encode(np.arange(-1, 5), 5)),))
    found = family.log_density(cells, jnp.tile(logits[:, None], 6)).sum(0)
    np.testing.assert_allclose(found, [0, *np.log(exact)], atol=2e-3)
    values = np.array([0, 1, 2, 5, 9.0])
    mean = ordinal.Ordinal(tuple(values)).mean(jnp.asarray(logits))
    assert mean.item() == pytest.approx(exact @ values, abs=1e-4)


def test_the_program_of_mixed_benchmarks_has_the_density_that_its_docstring_gives():
    model = LegoMB(scale={"benchmark_1": "unbounded"})
    data, _ = jirt.simulate(model, subjects=4, items=6, benchmarks=["binary", "continuous"])
    program, scores = jirt.numpyro_model(data, model), data.to_wide().to_numpy()
    latent = 2 * (scores[:, 3:] - scores[:, 3:].mean()) / scores[:, 3:].std()

    @jax.jit
    def draw(seed):
        trace = handlers.trace(handlers.seed(program, seed)).get_trace()
        sites = {name: x["value"] for name, x in trace.items() if x["type"] == "sample"}
        return sites, log_density(program, (), {}, sites)[0]

    with jax.numpy_rank_promotion("allow"):
        x, density = jax.device_get(draw(0))
    group = np.repeat([0, 1], 3)
    eta = x["benchmark_ability"][:, group] * x["discrimination"] + x["intercept"]
    loading = x["ability_scale"] / np.sqrt(1 + x["offset_scale"] ** 2)
    offsets = x["benchmark_ability"] / loading - x["ability"][:, None]
    between = np.outer(x["offset_scale"], x["offset_scale"]) * x["offset_correlation"]
    slope = (x["discrimination"] - 1) / x["discrimination_scale"][group]
    rho, spread = x["item_correlation"][group], x["intercept_scale"][group]
    terms = [
        stats.lognorm.logpdf(x["ability_scale"], 1),
        stats.fisk.logpdf(x["offset_scale"], 2),
        stats.beta.logpdf(x["offset_correlation"][0, 1], 2, 2, -1, 2),
        stats.beta.logpdf(x["discrimination_scale"], 2, 5, scale=2),
        stats.t.logpdf(x["intercept_mean"], 3, scale=2.5),
        stats.lognorm.logpdf(x["intercept_scale"], 0.75, scale=np.exp(0.5)),
        stats.beta.logpdf(x["item_correlation"], 2, 2, -1, 2),
        stats.lognorm.logpdf(x["noise"], 1, scale=np.exp(0.3)),
        stats.norm.logpdf(x["ability"]),
        stats.multivariate_normal.logpdf(offsets, cov=between) - np.log(loading).sum(),
        stats.norm.logpdf(x["discrimination"], 1, x["discrimination_scale"][group]),
        stats.norm.logpdf(
            x["intercept"],
            x["intercept_mean"][group] + rho * spread * slope,
            spread * np.sqrt(1 - rho**2),
        ),
        stats.bernoulli.logpmf(scores[:, :3], expit(eta[:, :3].astype(float))),
        stats.norm.logpdf(latent, eta[:, 3:], x["noise"]),
    ]
    assert density == pytest.approx(sum(np.sum(term) for term in terms), abs=0.1)


def test_the_collapsed_evidence_is_that_of_one_large_normal():
    rng, (count, traits) = np.random.default_rng(0), (5, 3)
    mean, gradient = rng.normal(size=(2, count, traits))
    precision = np.array([np.linalg.inv(cell(traits, seed)[2]) for seed in range(count)])
    observed = mean + np.linalg.solve(precision, gradient[..., None])[..., 0]
    noise = jax.scipy.linalg.block_diag(*np.linalg.inv(precision))
    gaps = []
    for cov in (np.eye(traits), cell(traits, 9)[2], 4 * cell(traits, 8)[2]):
        whole = (
            noise
            + np.kron(np.eye(count), cov)
            + np.kron(np.ones((count, count)), 9 * np.eye(traits))
        )
        found = jax.jit(trait_covariance.log_evidence)(
            trait_covariance.Subjects(mean, gradient, precision), cov[None]
        )[0]
        gaps.append(found - stats.multivariate_normal.logpdf(observed.ravel(), cov=whole))
    assert np.ptp(gaps) < 1e-3


def test_redrawing_the_split_keeps_the_totals_and_the_prior():
    data, _ = jirt.simulate("lego-mm", subjects=4, items=6)
    spec = make_design(model_for(data, LegoMM(concentration=3)), parts_of(data)).spec
    with jax.numpy_rank_promotion("allow"):
        before = {
            "ability_scale": np.ones((4000, 3), np.float32),
            "offset_scale": stats.fisk.rvs(2, size=(4000, 3), random_state=0).astype(np.float32),
            "offset_correlation": np.asarray(dist.LKJ(3, 3.0).sample(jax.random.key(0), (4000,))),
        }
    after = general_split.redraw(spec, before, random.key(1))
    np.testing.assert_allclose(
        *map(jax.vmap(lambda x: spec.part(0, x).cov), (before, after)), atol=1e-3
    )
    assert stats.spearmanr(before["offset_scale"][:, 0], after["offset_scale"][:, 0])[0] < 0.6
    assert stats.kstest(after["offset_scale"][:, 0], "fisk", (2,)).pvalue > 0.01
    assert (
        stats.kstest(after["offset_correlation"][:, 0, 1], "beta", (3.5, 3.5, -1, 2)).pvalue > 0.01
    )
