"""What the cells of one tile ask of its items, of the subjects and of the noise.

Indices are layers p and q, the tile's rows r, subjects s, and an item's coordinates a and b.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from jirt.inference.expectation import hermite_points
from jirt.inference.forces import Force
from jirt.likelihoods.censored_normal import CensoredNormal
from jirt.likelihoods.ordinal import Ordinal, gap_signs
from jirt.models.gaussians import Gaussian, apply, product
from jirt.models.grouped.design import Design, Family, Panel, logits
from jirt.models.grouped.structure import Structure

einsum = partial(jnp.einsum, precision="highest")


def walk(
    design: Design, visit: Callable[[Panel, tuple[Array, ...], Array, Any], tuple], by_tile: Any
) -> tuple[Any, Any]:
    """Call ``visit(panel, tile, group, its share of by_tile)`` on every tile.

    `visit` returns terms, which are summed by group, and results, which are stacked by tile.
    """
    sums, results = None, []
    for panel, share in design.split(by_tile):
        inputs = panel.arrays, panel.group, share
        # Traced once, for the shapes and for the loop.
        once = jax.jit(lambda tile, panel=panel: visit(panel, *tile))
        if sums is None:
            shapes = jax.eval_shape(once, jax.tree.map(lambda x: x[0], inputs))[0]
            sums = jax.tree.map(lambda x: jnp.zeros((design.structure.groups, *x.shape)), shapes)

        def step(sums: Any, tile: tuple, once: Any = once) -> tuple[Any, Any]:
            terms, found = once(tile)
            return jax.tree.map(lambda total, x: total.at[tile[1]].add(x), sums, terms), found

        sums, found = lax.scan(step, sums, inputs)
        results.append(found)
    return sums, jax.tree.map(lambda *parts: jnp.concatenate(parts), *results)


def of_group(tree: Any, group: Array) -> Any:
    return jax.tree.map(lambda x: x[group], tree)


def by_layer(structure: Structure, subjects: Gaussian, group: Array) -> Gaussian:
    """The ability that each layer reads, with the subject last."""
    trait = group * structure.reads + np.arange(structure.layers) % structure.reads
    return Gaussian(subjects.mean.T[trait], subjects.cov.T[trait][:, trait])


def whole(structure: Structure, force: Force) -> Force:
    """Join the groups' forces on the subjects. No cell reads the traits of two groups."""
    pull = force.pull.swapaxes(0, 1).reshape(-1, structure.traits)
    apart = np.eye(structure.groups)[None, :, None, :, None]
    curvature = force.curvature.swapaxes(0, 1)[:, :, :, None] * apart
    return Force(pull, curvature.reshape(*pull.shape, -1))


class Linear(NamedTuple):
    """Items as a discrimination and an intercept a layer, to first order in their coordinates."""

    items: Gaussian
    rates: Float[Array, "row linear coordinate"] | None


def linearise(structure: Structure, rows: Gaussian) -> Linear:
    if not structure.gaps:
        return Linear(rows, None)
    assert structure.middle is not None
    lifted = rows.mean.at[:, 2:].add(einsum("raa->ra", rows.cov)[:, 2:] / 2)  # the mean of a gap
    pattern = jax.scipy.linalg.block_diag(
        1.0, np.c_[np.ones(structure.layers), gap_signs(structure.layers, structure.middle)]
    )
    rates = pattern[None] * jnp.exp(lifted.at[:, :2].set(0))[:, None]
    return Linear(Gaussian(structure.linear(lifted), rows.mapped(rates).cov), rates)


def logit_covariance(traits: Gaussian, items: Gaussian) -> Float[Array, "p q r s"]:
    cov = items.cov.transpose(1, 2, 0)[..., None]
    square = items.mean[None, None, :, :1] ** 2 + cov[:1, :1]
    first, second = traits.mean[:, None, None], traits.mean[None, :, None]
    mixed = first * (cov[:1, :1] * second + cov[:1, 1:]) + cov[1:, :1] * second
    return square * traits.cov[:, :, None] + mixed + cov[1:, 1:]


class Pressure(NamedTuple):
    """Derivatives of the cells' expected log-likelihood."""

    residual: Float[Array, "p r s"]  # in the logits' means
    weight: Float[Array, "p q r s"]  # minus the second
    on_noise: Float[Array, "p q"]  # in the residuals' covariance


def press(family: Family, cells: Any, traits: Gaussian, items: Gaussian, nodes: int) -> Pressure:
    mean, cov = logits(traits.mean, items.mean), logit_covariance(traits, items)
    layers = len(mean)
    if isinstance(family, CensoredNormal) and layers > 1:  # Nearly quadratic, so no quadrature.
        _, residual, weight, *_ = family.condition(cells, mean)
        blur = einsum("pqrs,qtrs->ptrs", weight, cov)
        squares = einsum("prs,qrs->pq", residual, residual) + einsum("ptrs,tqrs->pq", blur, weight)
        return Pressure(residual, weight, (squares - weight.sum((2, 3))) / 2)
    sd = jnp.sqrt(jnp.maximum(einsum("pprs->prs", cov), 1e-12))

    def add(sums: list[Array], point: tuple[Array, Array]) -> tuple[list[Array], None]:
        residual, weight = family.derivatives(cells, mean + point[0] * sd)
        terms = residual, weight, (residual**2 - weight) / 2
        return [total + point[1] * term for total, term in zip(sums, terms, strict=True)], None

    noisy = isinstance(family, CensoredNormal)
    if isinstance(family, CensoredNormal) and not family.censored:
        nodes = min(nodes, 2)
    residual, weight, heat = lax.scan(add, [jnp.zeros_like(mean)] * 3, hermite_points(nodes))[0]
    on_noise = heat.sum().reshape(1, 1) if noisy else jnp.zeros((layers, layers))
    return Pressure(residual, weight[:, None] * np.eye(layers)[..., None, None], on_noise)


def on_items(
    family: Family, cells: Any, pressure: Pressure, traits: Gaussian, rows: Gaussian, linear: Linear
) -> Force:
    """In the items' own coordinates."""
    residual, weight, _ = pressure
    blur = einsum("pqrs,pqs->r", weight, traits.cov)
    lever = (weight * traits.mean[None, :, None]).sum(1)
    slope = einsum("prs,ps->r", residual, traits.mean) - rows.mean[:, 0] * blur
    pull = jnp.column_stack([slope, residual.sum(-1).T])
    edge = jnp.column_stack([einsum("prs,ps->r", lever, traits.mean) + blur, lever.sum(-1).T])
    curvature = jnp.pad(weight.sum(-1).transpose(2, 0, 1), [(0, 0), (1, 0), (1, 0)])
    curvature = curvature.at[:, 0].set(edge).at[:, :, 0].set(edge)
    if linear.rates is None:
        return Force(pull, curvature)
    assert isinstance(family, Ordinal)
    pull = apply(linear.rates.mT, pull)
    curvature = product(product(linear.rates.mT, curvature), linear.rates)
    return _with_gaps(family, cells, rows, Force(pull, curvature))


def _with_gaps(family: Ordinal, cells: Any, rows: Gaussian, force: Force) -> Force:
    """Add the gaps' own term, and what their being exponentials adds to the layers' force."""
    nodes, masses = hermite_points(7)
    sd = jnp.sqrt(einsum("raa->ra", rows.cov)[:, 2:])
    at = rows.mean[:, 2:, None] + sd[..., None] * nodes[None, None]
    slope = jax.grad(lambda x: family.log_gap_term(jnp.exp(x)).sum())
    first, second = (apply(x, masses) for x in jax.jvp(slope, (at,), (jnp.ones_like(at),)))
    counts = family.between(cells).sum(-1).T
    # A wider gap is also a less certain one.
    drag = einsum("rab,rba->ra", force.curvature, rows.cov)[:, 2:]
    bend = jnp.maximum(-force.pull[:, 2:] - counts * second, 0)
    index = np.arange(2, rows.mean.shape[1])
    return Force(
        force.pull.at[:, 2:].add(counts * first - drag),
        force.curvature.at[:, index, index].add(bend),
    )


def on_subjects(
    structure: Structure, pressure: Pressure, traits: Gaussian, items: Gaussian
) -> Force:
    """On the traits that the tile reads."""
    residual, weight, _ = pressure
    slope, cov = items.mean[:, 0], items.cov[:, 0]
    pull = einsum("prs,r->sp", residual, slope) - einsum("pqrs,rq->sp", weight, cov[:, 1:])
    blur, sharp = einsum("pqrs,rk->kspq", weight, jnp.column_stack([cov[:, 0], slope**2]))
    force = Force(pull - apply(blur, traits.mean.T), blur + sharp)
    if structure.reads == structure.layers:
        return force
    return Force(force.pull.sum(1, keepdims=True), force.curvature.sum((1, 2), keepdims=True))


def coupling(
    structure: Structure, pressure: Pressure, traits: Gaussian, linear: Linear
) -> Float[Array, "row coordinate read subject"]:
    """The block of the Hessian between the items and the subjects."""
    weighted = pressure.weight * linear.items.mean[None, None, :, :1]
    by_slope = (weighted * traits.mean[:, None, None]).sum(0) - pressure.residual
    block = jnp.concatenate([by_slope[None], weighted]).transpose(2, 0, 1, 3)
    if structure.reads == structure.layers:
        return block
    return einsum("rab,ras->rbs", linear.rates, block.sum(2))[:, :, None]


def repeat_derivatives(
    family: Family,
    cells_at: Callable[[Array], Any],
    free: Array,
    traits: Gaussian,
    items: Gaussian,
) -> tuple[Array, Array]:
    """The expected log-likelihood's derivative in the repeat correlation, and minus its second."""
    mean, sd = logits(traits.mean, items.mean), jnp.sqrt(logit_covariance(traits, items)[0])

    def expected(free: Array) -> Array:
        def at(point: tuple[Array, Array]) -> Array:
            return point[1] * family.log_density(cells_at(free), mean + point[0] * sd).sum()

        return lax.map(at, hermite_points(7)).sum()

    first, second = jax.jvp(jax.jacfwd(expected), (free,), (jnp.ones(()),))
    return first, -second
