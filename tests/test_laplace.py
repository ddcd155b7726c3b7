"""The structured posterior against dense autodiff, and the grid against direct integration."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import jirt
from jirt.data.responses import parts_of
from jirt.inference import curvature, hyper, laplace, patterns, seeding, variational
from jirt.inference.plan import make_plan
from jirt.inference.tiling import tiles
from jirt.inference.tiling.table import Table
from jirt.models.registry import resolve


def dense_objective(plan, scores, centre):
    """Minus the variational objective, written out in full, and the centre as one vector.

    The vector holds the columns' means, the hyperparameters, the rows' means and their covariances.
    """
    model, (rows, columns) = plan.model, plan.orient(centre.units)
    row_free, column_free = plan.orient(model._free)
    size = row_free.stop - row_free.start
    lower = np.tril_indices(size)
    parts = [columns.mean[:, column_free].T, centre.hyper, rows.mean[:, row_free]]
    start, unravel = jax.flatten_util.ravel_pytree(
        [*parts, rows.cov[:, row_free, row_free][:, *lower]]
    )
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
        sides = plan.orient(
            (
                rows._replace(
                    mean=rows.mean.at[:, row_free].set(row_means),
                    cov=rows.cov.at[:, row_free, row_free].set(cov),
                ),
                columns._replace(mean=columns.mean.at[:, column_free].set(column_means.T)),
            )
        )
        mean = sides[0].mean @ sides[1].mean.T
        square = jnp.einsum("iab,jab->ij", *(side.second_moment() for side in sides))
        logit = mean[None] + jnp.sqrt(square - mean**2)[None] * nodes[:, None, None]
        sign = np.nan_to_num(2 * scores - 1)[None]
        total = (np.abs(sign) * jax.nn.softplus(-sign * logit)).sum((1, 2)) @ masses / masses.sum()
        values, log_prior = hyper.constrain(model, hypers)
        for side, prior, free in zip(sides, model._populations(values), model._free, strict=True):
            own, prior = side.restrict(free), prior.restrict(free)
            gap, precision = own.mean - prior.mean[None], jnp.linalg.inv(prior.cov)
            total += (
                jnp.einsum("na,ab,nb", gap, precision, gap)
                + jnp.einsum("nab,ab->", own.cov, precision)
            ) / 2
            total += (jnp.linalg.slogdet(prior.cov)[1] - jnp.linalg.slogdet(own.cov)[1]).sum() / 2
        return total - log_prior

    return objective, start


@pytest.mark.parametrize(
    ("name", "subjects", "items", "strips", "draws"),
    [("2pl", 12, 35, 4, 40_000), ("2pl", 35, 8, 3, 40_001), ("1pl", 12, 35, 1, 40_000)],
)
@pytest.mark.slow_for("2pl-35-8-3-40001")
def test_structured_posterior_matches_a_dense_one(
    name, subjects, items, strips, draws, monkeypatch
):
    monkeypatch.setattr(tiles, "tile_cells", lambda: 1)  # several tiles, the last one padded
    monkeypatch.setattr(laplace, "_THINNEST_STRIP", 1)
    monkeypatch.setattr(laplace, "_STRIPS", strips)
    data, _ = jirt.simulate(name, subjects=subjects, items=items, missing=0.15)
    model, cells = resolve(name), parts_of(data).cells
    plan = make_plan(model, table := Table(cells))
    seed = seeding.coordinates(model, table, seeding.plain_values(model, table))
    table = plan.arrange(table)
    centre = variational.solve(plan, table, seed, 500).centre

    objective, start = dense_objective(plan, data.to_wide().to_numpy(), centre)
    with jax.default_matmul_precision("highest"):
        hessian, gradient = (
            np.asarray(jax.jit(d(objective))(start), float) for d in (jax.hessian, jax.grad)
        )
    assert gradient @ np.linalg.solve(hessian, gradient) < 0.01  # the centre is stationary

    sums = curvature.moments(model, centre.units, table.real, centre.expansion)
    priors = curvature.prior_blocks(model, sums, centre.expansion)
    reduced = np.asarray(
        laplace.reduce(plan, table.tiles, table.real, centre.units, *priors, np.float32(1))
    )
    kept, cov = len(reduced), np.linalg.inv(hessian)
    np.testing.assert_allclose(
        reduced[:, :-1], np.linalg.inv(cov[:kept, :kept]), atol=0.02, rtol=2e-3
    )

    # The draws have the dense covariance, given the mean of the columns' first coordinate.
    drawn = laplace.sample(plan, table, centre, jax.random.key(0), draws).draws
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
    row_covs = plan.orient(centre.units)[0].restrict(plan.orient(model._free)[0]).cov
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
    model, ability = jirt.models.TwoPL(), np.array([-1.0, 0.2, 0.8])
    signs = np.array([[1, 1, 1], [-1, 1, 1], [1, -1, 0], [-1, -1, -1]])
    free = jnp.array([0.0, 0.5, np.log(intercept_scale), -1.0, 0.6])
    mean, cov = model._populations(hyper.constrain(model, free)[0])[1]
    edges = patterns._intercept_edges(0.5, min(intercept_scale, 6.0))
    log_joint = patterns._log_joint(
        model, signs, jnp.asarray(edges), jnp.concatenate([ability, free])
    )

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


def spoil(monkeypatch, when):
    """Make the reduced Hessian negative definite."""
    reduce = laplace.reduce
    monkeypatch.setattr(
        laplace, "reduce", lambda *args: reduce(*args) * (-1 if when(args[-1]) else 1)
    )


def test_an_indefinite_hessian_falls_back_and_warns(data, post, monkeypatch):
    spoil(monkeypatch, lambda exact: exact == 1)
    with pytest.warns(jirt.FitWarning, match="simpler curvature"):
        fallback = jirt.fit(data)
    assert not fallback.diagnostics["converged"]
    assert 0.8 < (fallback.summary()["sd"] / post.summary()["sd"]).median() < 1.05


def test_no_usable_hessian_is_an_error(data, monkeypatch):
    spoil(monkeypatch, lambda exact: True)
    with pytest.raises(jirt.DataError, match="not positive definite"):
        jirt.fit(data)
