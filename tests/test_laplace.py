"""The structured posterior against dense autodiff, and the grid against direct integration."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import jirt
from jirt.arrays import random
from jirt.arrays.backend import NUMPY, using
from jirt.inference import hierarchical
from jirt.inference.jobs import make_job
from jirt.inference.laplace import few_subjects, hessian_blocks, low_rank, schur
from jirt.inference.tiling import tiles
from jirt.inference.tiling.placement import Placement
from jirt.models.gaussians import Gaussian
from jirt.models.spec import constrain, log_hyperprior, priors_at


def find_centre(data, name):
    return hierarchical.find_centre(make_job(data, name, Placement()), None, 500, 0.002)


def dense_objective(scores, centre):
    """Minus the variational objective, written out in full, and the centre as one vector.

    The vector holds the columns' means, the hyperparameters, the rows' means and their covariances.
    """
    design, plan, table, _, state = centre
    spec, (rows, columns) = design.spec, plan.orient(list(map(table.get, range(2), state.units)))
    size = rows.mean.shape[1]
    lower = np.tril_indices(size)
    parts = [columns.mean.T, state.step.hyper, rows.mean, rows.cov[:, *lower]]
    start, unravel = jax.flatten_util.ravel_pytree(parts)
    nodes, masses = np.polynomial.hermite_e.hermegauss(40)

    def objective(vector):
        column_means, hypers, row_means, entries = unravel(vector)
        cov = (
            jnp.zeros((len(entries), size, size))
            .at[:, *lower]
            .set(entries)
            .at[:, *lower[::-1]]
            .set(entries)
        )
        sides = plan.orient((Gaussian(row_means, cov), Gaussian(column_means.T, columns.cov)))
        subjects, items = (
            Gaussian(
                jnp.pad(x.mean, [(0, 0), y], constant_values=1), jnp.pad(x.cov, [(0, 0), y, y])
            )
            for x, y in zip(sides, [(0, 1), (2 - spec.predictor.sizes[1], 0)], strict=True)
        )
        mean = subjects.mean @ items.mean.T
        variance = jnp.einsum("iab,ja,jb->ij", subjects.cov, items.mean, items.mean)
        variance += jnp.einsum("jab,ia,ib->ij", items.cov, subjects.mean, subjects.mean)
        logit = mean[None] + jnp.sqrt(variance)[None] * nodes[:, None, None]
        sign = np.nan_to_num(2 * scores - 1)[None]
        total = (np.abs(sign) * jax.nn.softplus(-sign * logit)).sum((1, 2)) @ masses / masses.sum()
        values = constrain(spec.hyperpriors(), hypers)
        for own, (coefficients, cov), units in zip(
            sides, spec.priors(values), design.units, strict=False
        ):
            gap, precision = own.mean - units.covariates @ coefficients[0], jnp.linalg.inv(cov[0])
            total += (
                jnp.einsum("na,ab,nb", gap, precision, gap)
                + jnp.einsum("nab,ab->", own.cov, precision)
            ) / 2
            total += (jnp.linalg.slogdet(cov[0])[1] - jnp.linalg.slogdet(own.cov)[1]).sum() / 2
        return total - log_hyperprior(spec.hyperpriors(), hypers).sum()

    return objective, start


@pytest.mark.parametrize(
    ("name", "subjects", "items", "strips", "draws"),
    [("2pl", 12, 35, 4, 40_000), ("2pl", 35, 8, 3, 40_001), ("1pl", 12, 36, 1, 40_000)],
)
@pytest.mark.slow_for("2pl-35-8-3-40001", "1pl-12-36-1-40000")
def test_structured_posterior_matches_a_dense_one(
    name, subjects, items, strips, draws, monkeypatch
):
    monkeypatch.setattr(tiles, "tile_cells", lambda: 1)  # several tiles, the last one padded
    monkeypatch.setattr(schur, "_THINNEST_STRIP", 1)
    monkeypatch.setattr(schur, "_STRIPS", strips)
    data, _ = jirt.simulate(name, subjects=subjects, items=items, missing=0.15)
    if name == "1pl":  # In two cohorts.
        scores = data.to_wide()
        scores.iloc[:6, 20:] = scores.iloc[6:, :16] = np.nan
        data = jirt.Responses.from_wide(scores)
    centre = find_centre(data, name)
    design, plan, table, problem, state = centre
    assert design.has_cohorts == (name == "1pl")
    objective, start = dense_objective(data.to_wide().to_numpy(), centre)
    with jax.default_matmul_precision("highest"):
        hessian, gradient = (
            np.asarray(jax.jit(d(objective))(start), float) for d in (jax.hessian, jax.grad)
        )
    assert gradient @ np.linalg.solve(hessian, gradient) < 0.01  # the centre is stationary

    sums = hessian_blocks.moments(state.units, problem.units, state.priors)
    priors, hyper_block = hessian_blocks.prior_blocks(design.spec, state.step, sums)
    at = schur.Expansion(state.units, problem.units, priors, None)
    real = np.r_[
        np.tile(plan.orient(table.host_real())[1], plan.sizes[1]), np.full(len(hyper_block), True)
    ]
    reduced = np.asarray(schur.reduce(plan, table.tiles, at, hyper_block)[0])[real][
        :, np.r_[real, True]
    ]
    kept, cov = len(reduced), np.linalg.inv(hessian)
    np.testing.assert_allclose(
        reduced[:, :-1], np.linalg.inv(cov[:kept, :kept]), atol=0.02, rtol=2e-3
    )

    # The draws have the dense covariance, given the mean of the columns' first coordinate.
    drawn = schur.sample(centre, random.key(0), draws).draws
    rows, columns = plan.orient(drawn)
    flat = np.vstack([*columns.swapaxes(0, 1), drawn.hyper, *rows])
    pinned = cov[:, : len(columns)].sum(1)
    cov -= np.outer(pinned, pinned) / pinned[: len(columns)].sum()
    expected = cov[: len(flat), : len(flat)].copy()
    # A row's spread is itself uncertain, which adds to its variance at second order.
    size = rows.shape[1]
    basis = np.array(
        [
            np.eye(size)[[i]].T @ np.eye(size)[[j]]
            for i, j in zip(*np.tril_indices(size), strict=True)
        ]
    )
    basis = np.maximum(basis, basis.mT)
    row_covs = table.get(plan.sides[0], plan.orient(state.units)[0].cov)
    for row, own in enumerate(np.asarray(row_covs)):
        means = kept + size * row + np.arange(size)
        entries = len(flat) + len(basis) * row + np.arange(len(basis))
        local = np.linalg.inv(hessian[np.ix_(*[np.r_[means, entries]] * 2)])
        rates, spread = (
            basis @ np.linalg.inv(own) / 2,
            cov[np.ix_(entries, entries)] - local[size:, size:],
        )
        expected[np.ix_(means, means)] += np.einsum(
            "ef,eab,bc,fdc", spread, rates, local[:size, :size], rates
        )
    sd = np.sqrt(np.diag(expected))
    assert np.abs((flat.mean(1) - start[: len(flat)]) / sd).max() < 0.05
    assert np.abs((np.cov(flat) - expected) / np.outer(sd, sd)).max() < 0.04


@pytest.mark.parametrize("intercept_scale", [0.4, 2.0, 25.0])
def test_the_grid_matches_direct_integration(intercept_scale):
    spec, ability = jirt.models.TwoPL()._build(), np.array([-1.0, 0.2, 0.8])
    signs = np.array([[1, 1, 1], [-1, 1, 1], [1, -1, 0], [-1, -1, -1]])
    free = jnp.array([0.0, -1.0, 0.5, np.log(intercept_scale), 0.6])
    ((mean,),), (cov,) = priors_at(spec, free).items
    edges = few_subjects._intercept_edges(0.5, min(intercept_scale, 6.0))
    with using(NUMPY):
        grid = few_subjects._grid(spec, edges, np.asarray(free)[None])
        terms = few_subjects._terms(spec, edges, ability[None], grid)
    log_joint = np.c_[signs > 0, signs < 0, np.ones(4)] @ np.asarray(terms[0])

    axes = np.linspace(-2.5, 4.5, 141), 0.5 + intercept_scale * np.linspace(-7, 7, 3001)
    slope, intercept = np.meshgrid(*axes)
    mass = stats.multivariate_normal.pdf(np.dstack([slope, intercept]), mean, cov)
    logit = ability[:, None, None] * slope + intercept
    expected = [
        (mass * np.prod([expit(y * x) for y, x in zip(row, logit, strict=True) if y], axis=0)).sum()
        / mass.sum()
        for row in signs
    ]
    np.testing.assert_allclose(np.exp(log_joint).sum(1), expected, rtol=0.005)


def test_the_low_rank_draws_have_the_dense_gauss_newton_covariance():
    """With subjects and items in two cohorts, whose gap only the joint curvature shows."""
    data, _ = jirt.simulate(jirt.models.LegoCM(scale="unbounded"), subjects=12, items=36)
    scores = data.to_wide()
    scores.iloc[:6, 19:] = scores.iloc[6:, :17] = np.nan
    centre = find_centre(jirt.Responses.from_wide(scores), jirt.models.LegoCM(scale="unbounded"))
    design, _, table, _, state = centre
    means = [table.get(k, x.mean) for k, x in enumerate(state.units)]
    priors = jax.device_get(state.priors)
    # The mean intercept, and the cohorts' effects on ability and on the intercepts.
    start, unravel = jax.flatten_util.ravel_pytree([*means, jnp.zeros(3)])

    def residuals(vector):
        subjects, items, moves = unravel(vector)
        logit = subjects * items[None, :, 0] + items[None, :, 1]
        found = [(logit * scores.notna().to_numpy() / priors.parameter[0] ** 0.5).ravel()]
        subjects -= moves[1] * design.units[0].covariates[:, 1:]
        items = items.at[:, 1].add(-design.units[1].covariates @ moves[::2])
        for own, prior in zip((subjects, items), priors, strict=False):
            found.append((own @ np.linalg.cholesky(np.linalg.inv(prior.cov[0]))).ravel())
        return jnp.concatenate([*found, moves / 2])

    jacobian = np.asarray(jax.jit(jax.jacfwd(residuals))(start), float)
    expected = np.linalg.inv(jacobian.T @ jacobian)[:-3, :-3]
    # That is given the scales, so they are held.
    held = state._replace(step=state.step._replace(information=1e6 * state.step.information))
    drawn = low_rank.sample(centre._replace(state=held), random.key(0), 20_000).draws
    found, sd = np.cov(np.vstack([*drawn.subjects, *drawn.items])), np.sqrt(np.diag(expected))
    assert np.abs((found - expected) / np.outer(sd, sd)).max() < 0.06


def test_where_the_hessian_is_indefinite_gauss_newton_stands_in(data, post, monkeypatch):
    reduce = schur.reduce
    monkeypatch.setattr(schur, "reduce", lambda *arguments: (-reduce(*arguments)[0], None))
    fallback = jirt.fit(data)
    assert (fallback.diagnostics["curvature"], fallback.diagnostics["converged"]) == (
        "linked",
        True,
    )
    assert 0.95 < (fallback.summary()["sd"] / post.summary()["sd"]).median() < 1.05
