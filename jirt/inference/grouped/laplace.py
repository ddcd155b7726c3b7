"""Gaussian draws of a grouped model's subjects and items, around its variational centre.

Each draw has its own prior on the subjects, so no one factor of the Hessian serves them all.
Instead the two sides are drawn in turn, each given the other, which takes only matrix products.
That is slow only along the origin and unit of ability, which standardising removes.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from jirt.inference.grouped import hyper as hypers
from jirt.inference.grouped import population, tile
from jirt.inference.grouped.centre import Centre, node_count, repeat_correlation
from jirt.inference.laplace import mirrored_noise
from jirt.inference.sites import Sites
from jirt.inference.tiling.tiles import dot
from jirt.models.gaussians import apply, cholesky, inverse, product
from jirt.models.grouped.design import Design, Panel
from jirt.models.grouped.structure import SUBJECT_SITES, Structure, subject_covariance

_TURNS, _FEWEST_ITEMS = 10, 5
_BATCH = 50  # draws of the hyperparameters; each serves a mirrored pair


class Draws(NamedTuple):
    """On the model's own scale."""

    subjects: Float[np.ndarray, "draw subject trait"]
    items: Float[np.ndarray, "draw item coordinate"]
    hyper: Float[np.ndarray, "draw hyper"]


class Coupling(NamedTuple):
    """Blocks R for which R' R is what the items explain of the subjects' curvature."""

    blocks: Float[Array, "block row read*subject"]
    group: Array


@jax.jit
def _couple(design: Design, centre: Centre) -> tuple[Array, Coupling, Coupling]:
    """The items' Cholesky factors; the coupling by tile; and the same in as few rows as will do."""
    structure, correlation = design.structure, repeat_correlation(design, centre.step.hyper)

    # An item or two cannot hold a benchmark's scale: drawn in turn with it, they would run away.
    sizes = jnp.bincount(design.item_groups(), length=structure.groups)
    is_coupled = (sizes >= _FEWEST_ITEMS) | (structure.groups == 1)

    def visit(panel: Panel, arrays: tuple[Array, ...], group: Array, rows: Any) -> tuple:
        cells = panel.decode(arrays, centre.priors.noise[group], correlation)
        traits = tile.by_layer(structure, centre.units[0], group)
        linear = tile.linearise(structure, rows)
        pressure = tile.press(panel.family, cells, traits, linear.items, node_count(design))
        root = cholesky(rows.cov)
        block = tile.einsum(
            "rab,raps->rbps", root, tile.coupling(structure, pressure, traits, linear)
        )
        block = block.reshape(rows.mean.size, -1) * is_coupled[group]
        return (dot(block.T, block) if compress else None), (root, block)

    width = structure.reads * design.subjects
    compress = centre.units[1].mean.size > structure.groups * width
    grams, (roots, blocks) = tile.walk(design, visit, centre.units[1])
    by_tile = Coupling(blocks, design.tile_groups())
    if not compress:
        return roots, by_tile, by_tile

    def factor(gram: Array) -> Array:
        return jnp.linalg.cholesky(gram + jnp.diag(1e-4 * jnp.diag(gram) + 1e-8)).T

    return roots, by_tile, Coupling(lax.map(factor, grams), jnp.arange(structure.groups))


def _by_group(design: Design, moves: Float[Array, "draw subject trait"]) -> Array:
    return moves.T.reshape(design.structure.groups, -1, len(moves))


def _mirrored(key: Array, shape: tuple[int, ...]) -> Array:
    half = jax.random.normal(key, shape)
    return jnp.stack([half, -half])


@jax.jit
def _draw_subjects(
    design: Design, subjects: population.Subjects, coupling: Coupling, hyper: Array, key: Array
) -> Float[Array, "mirror draw subject trait"]:
    """Moves from the centre: a mirrored pair for each draw of the hyperparameters."""

    def collapse(hyper: Array) -> population.Collapsed:
        values, _ = hypers.constrain(design.structure, hyper)
        return population.collapse(subjects, subject_covariance(values))

    _, precision, roots, origin, origin_root = jax.vmap(collapse)(hyper)
    keys = jax.random.split(key, 1 + 2 * _TURNS)
    origin = origin[None] + apply(origin_root.mT, _mirrored(keys[0], origin.shape))
    steady = subjects.tension[None, None] + dot(
        origin[:, :, None] - subjects.mean[None, None], precision[None]
    )

    def turn(moves: Array, keys: Array) -> tuple[Array, None]:
        grouped = _by_group(design, moves.reshape(-1, *moves.shape[2:]))
        items = dot(coupling.blocks, grouped[coupling.group])
        items += mirrored_noise(keys[0], items.shape[:2], items.shape[2])
        push = jnp.zeros_like(grouped).at[coupling.group].add(dot(coupling.blocks.mT, items))
        push = push.reshape(moves.shape[3], moves.shape[2], -1).T.reshape(moves.shape)
        whitened = tile.einsum("dsab,mdsb->mdsa", roots, steady + push)
        whitened += _mirrored(keys[1], moves.shape[1:])
        return tile.einsum("dsab,mdsa->mdsb", roots, whitened), None

    return lax.scan(turn, jnp.zeros_like(steady), keys[1:].reshape(-1, 2))[0]


@jax.jit
def _prior_moves(structure: Structure, hyper: Array, draws: Array) -> Sites:
    """How each draw of the hyperparameters moves the items' priors, by group and to first order."""

    def natural(hyper: Array) -> Sites:
        mean, cov = hypers.populations(structure, hyper).items
        return Sites(apply(inverse(cov), mean), inverse(cov))

    return jax.vmap(lambda x: jax.jvp(natural, (hyper,), (x - hyper,))[1], out_axes=1)(draws)


@jax.jit
def _draw_tile(
    by_tile: tuple[Array, Array, Coupling], by_group: tuple[Array, Sites], number: Array, key: Array
) -> Float[Array, "coordinate draw row"]:
    """Given the moves of the subjects and of the prior."""
    mean, root, (block, group) = tile.of_group(by_tile, number)
    moves, prior = tile.of_group(by_group, group)
    noise = mirrored_noise(jax.random.fold_in(key, number), block.shape[:1], moves.shape[1])
    whitened = (dot(block, moves) + noise).reshape(*mean.shape, -1)
    pull = prior.shift.T[None] - tile.einsum("dab,rb->rad", prior.precision, mean)
    whitened -= product(root.mT, pull)
    return (mean[..., None] - product(root, whitened)).transpose(1, 2, 0)


def sample(design: Design, centre: Centre, key: Array, draws: int) -> Draws:
    """The second half of the draws mirrors the first."""
    hyper_key, subject_key, item_key = jax.random.split(key, 3)
    half = (draws + 1) // 2
    hyper = population.sample(design.structure, centre, hyper_key, half)
    roots, by_tile, coupling = _couple(design, centre)
    subjects = population.Subjects.of(centre)
    batches = [
        _draw_subjects(
            design,
            subjects,
            coupling,
            hyper.take(start + np.arange(_BATCH), 0, mode="wrap"),
            jax.random.fold_in(subject_key, start),
        )
        for start in range(0, half, _BATCH)
    ]
    moves = np.concatenate(np.concatenate(batches, axis=1)[:, :half])[:draws]

    rows = centre.units[1].mean, roots, by_tile
    own, middle = hypers.count(design.structure, SUBJECT_SITES), np.asarray(centre.step.hyper)
    hyper = np.r_[hyper, np.c_[hyper[:, :own], (2 * middle[None] - hyper)[:, own:]]][:draws]
    grouped = (
        _by_group(design, jnp.asarray(moves)),
        _prior_moves(design.structure, middle, hyper),
    )
    items = np.empty((roots.shape[-1], draws, len(design.row_of)), moves.dtype)
    for number, places in enumerate(np.asarray(design.item_at)):
        drawn = np.asarray(_draw_tile(rows, grouped, number, item_key))
        items[..., places[places >= 0]] = drawn[..., : (places >= 0).sum()]
    traits = np.asarray(subjects.mean)[None] + moves
    return Draws(traits, np.moveaxis(items, 0, -1), hyper)
