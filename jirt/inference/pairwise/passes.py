"""A tile's items integrated out by adaptive quadrature, with the derivatives of what is left."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from jirt.inference.pairwise import duels, item
from jirt.inference.pairwise.blocks import Block
from jirt.inference.pairwise.item import Guess
from jirt.inference.tiling.tiles import dot
from jirt.likelihoods import comparisons
from jirt.models.blocking import tile_cells
from jirt.models.gaussians import apply, inverse, outer, product

_LEAST_SPREAD = 0.2  # of the nodes' variance: what one update can narrow them to
_VOTE_STEP = 0.8


class Posture(NamedTuple):
    """An item's posterior, in terms of its noise."""

    weights: Float[Array, "item node"]
    response: Float[Array, "item 2 local"]  # how its mean follows the local coordinates


def blank_guess(block: Block) -> Guess:
    count, repeated = len(block.items), block.kind.repeated
    guess = Guess(np.zeros((count, 2, 2)), np.zeros((count, 2)), np.zeros(block.seats.shape))  # type: ignore[arg-type]
    if repeated:
        weight = np.asarray(block.outcomes).sum(1) / 6
        guess = align(block, guess._replace(weight=weight, pull=0 * weight))
    return jax.device_put(guess)


def _at_nodes(block: Block, guess: Guess, local: Array) -> Float[Array, "node"]:
    nodes, weights = item.rule(*block.kind.nodes)
    return jax.vmap(partial(item.bound, block, guess, local))(jnp.asarray(nodes)) + np.log(weights)


def _marginal(block: Block, guess: Guess, local: Array) -> tuple[Array, Array]:
    """The item's marginal log-likelihood, and the posterior weight of each node."""
    terms = _at_nodes(block, guess, local)
    return jax.nn.logsumexp(terms), jax.nn.softmax(terms)


def _positive_part(matrix: Float[Array, "2 2"]) -> Array:
    """Put 0 for any negative eigenvalue, by the closed form of a 2 by 2 square root."""
    square, size = product(matrix, matrix), jnp.abs(matrix[0, 0] * matrix[1, 1] - matrix[0, 1] ** 2)
    absolute = (square + size * jnp.eye(2)) / jnp.sqrt(jnp.trace(square) + 2 * size + 1e-12)
    return (matrix + absolute) / 2


def _better_guess(block: Block, guess: Guess, local: Array, weights: Array) -> Guess:
    """Match the posterior's moments, and the votes' expected derivatives."""
    if block.kind.prefix is None:
        return guess
    hyper, nodes = item.unpack(block, local)[0], jnp.asarray(item.rule(*block.kind.nodes)[0])
    moved = (weights[:, None] * nodes).sum(0)
    spread = (weights[:, None, None] * outer(nodes - moved[None])).sum(0)
    # Weight that piles on one node at the edge calls for a move, and not for narrower nodes.
    least = _LEAST_SPREAD * jnp.eye(2)
    spread = least + _positive_part(spread + outer(moved) / 3 - least)
    centre, root = item.gaussian(block, guess, hyper)
    mean, sd = comparisons.item_prior(hyper, block.kind.prefix)
    scaled = root / sd[:, None]
    precision = _positive_part(inverse(product(product(scaled, spread), scaled.T)) - jnp.eye(2))
    precision, centre = precision / outer(sd), centre + apply(root, moved)
    better = guess._replace(
        precision=precision, shift=apply(precision, centre) + (centre - mean) / sd**2
    )
    if not block.kind.repeated:
        return better

    def expected(noise: Array) -> Float[Array, "3 vote"]:
        placed = item.place(block, guess, local, noise)

        def density(gap: Array) -> Array:
            return comparisons.vote_log_density(
                hyper, block.outcomes, gap, placed.log_both_fail
            ).sum()

        gaps = item.spread_gaps(block, guess, hyper, placed.gap)[0]
        return sum(  # type: ignore[return-value]
            w * jnp.stack([x, *jax.jvp(jax.grad(density), (x,), (jnp.ones_like(x),))])
            for w, x in gaps
        )

    gap, slope, bend = (weights[:, None, None] * jax.vmap(expected)(nodes)).sum(0)
    return better._replace(
        weight=guess.weight + _VOTE_STEP * (-bend - guess.weight),
        pull=guess.pull + _VOTE_STEP * (slope - bend * gap - guess.pull),
    )


@jax.jit
def align(block: Block, guess: Guess) -> Guess:
    """Diagonalise the interactions' precision, so that it can follow their scale cheaply."""

    def axes(one: tuple[Block, Array]) -> tuple[Array, Array]:
        entry = item.repeated_seats(one[0])
        return tuple(jnp.linalg.eigh(dot(entry.T * one[1][None], entry)))

    stiffness, vectors = lax.map(axes, (block, guess.weight))
    return guess._replace(axes=vectors, stiffness=jnp.maximum(stiffness, 0))


@jax.jit
def survey(block: Block, guess: Guess, point: Array) -> tuple[Array, Array]:
    """Each item's marginal log-likelihood, and the gradient of their sum."""
    if duels.holds(block):
        return duels.survey(block, guess.blur, point)
    at = jax.vmap(item.addresses)(block)
    (values, _), slopes = jax.vmap(jax.value_and_grad(_marginal, 2, True))(block, guess, point[at])
    return values, jnp.zeros_like(point).at[at].add(slopes)


@jax.jit
def update(block: Block, guess: Guess, point: Array) -> tuple[Guess, Array]:
    """Better guesses, not yet aligned; and the information about each subject."""
    if duels.holds(block):
        return guess, duels.information(block, point)
    nodes, at = jnp.asarray(item.rule(*block.kind.nodes)[0]), jax.vmap(item.addresses)(block)

    def one(block: Block, guess: Guess, local: Array) -> tuple[Guess, Array]:
        hyper, weights = item.unpack(block, local)[0], _marginal(block, guess, local)[1]
        known = jax.vmap(
            lambda x: item.information(block, hyper, item.place(block, guess, local, x))
        )
        return _better_guess(block, guess, local, weights), (weights[:, None] * known(nodes)).sum(0)

    better, known = jax.vmap(one)(block, guess, point[at])
    return better, jnp.zeros_like(point).at[at[:, len(block.kind.sites) :]].add(known)


@partial(jax.jit, donate_argnames="total")
def add_hessian(block: Block, guess: Guess, point: Array, total: Array) -> tuple[Array, Posture]:
    """Add the Hessian of the tile's marginal log-likelihood to `total`."""
    if duels.holds(block):
        count, local = len(block.items), len(block.kind.sites) + 2
        still = Posture(jnp.ones((count, 1)), jnp.zeros((count, 2, local)))
        return total + duels.hessian(block, guess.blur, point), still
    at = jax.vmap(item.addresses)(block)
    if block.pairs is None:
        hessian, posture = _of_table(block, guess, point[at[0]])
        return total.at[at[0][:, None], at[0][None]].add(hessian), posture
    hessians, posture = _of_ballots(block, guess, point[at])
    return total.at[at[:, :, None], at[:, None]].add(hessians), posture


def _of_ballots(block: Block, guess: Guess, local: Array) -> tuple[Array, Posture]:
    """An item with votes seats few subjects, so its own Hessian is taken whole."""
    nodes, size = jnp.asarray(item.rule(*block.kind.nodes)[0]), local.shape[1]

    def slopes(block: Block, guess: Guess, local: Array) -> tuple[Array, Array]:
        return jax.grad(partial(_marginal, block, guess), has_aux=True)(local)

    (_, weights), linear = jax.linearize(partial(jax.vmap(slopes), block, guess), local)

    def column(direction: Array) -> tuple[Array, Array]:
        bend, shift = linear(jnp.broadcast_to(direction[None], local.shape))
        return bend, dot(shift, nodes)

    work = len(local) * len(nodes) * (size + block.pairs.shape[1])
    batch = size if work * size <= 2 * tile_cells() else None
    hessians, response = lax.map(column, jnp.eye(size), batch_size=batch)
    return hessians.swapaxes(0, 1), Posture(weights, jnp.moveaxis(response, 0, -1))


def _of_table(block: Block, guess: Guess, local: Array) -> tuple[Array, Posture]:
    """Louis's identity: the variance of the gradient over the nodes, plus their mean Hessian.

    Among the subjects a node's Hessian is diagonal, apart from one outer product that a prompt's
    level adds. So a few directional derivatives give all of it.
    """
    grid, prior = item.rule(*block.kind.nodes)
    nodes, scalars = jnp.asarray(grid), len(block.kind.sites)

    def each(function: Callable) -> Callable:
        return jax.vmap(jax.vmap(function, (None, None, None, 0)), (0, 0, None, None))

    terms, scores = each(jax.value_and_grad(item.bound, 2))(block, guess, local, nodes)
    weights = jax.nn.softmax(terms + np.log(prior)[None])
    scores -= (weights[..., None] * scores).sum(1, keepdims=True)

    def gram(vectors: Array) -> Array:
        flat = (jnp.sqrt(weights)[..., None] * vectors).reshape(-1, len(local))
        return dot(flat.T, flat)

    def mean_density(local: Array) -> Array:
        return (weights * each(item.bound)(block, guess, local, nodes)).sum()

    of_subjects = np.arange(len(local)) >= scalars
    directions = jnp.asarray(np.vstack([np.eye(scalars, len(local)), of_subjects]))
    bends = lax.map(jax.linearize(jax.grad(mean_density), local)[1], directions)
    shared = jnp.zeros((len(local), len(local)))
    if block.rewards is not None:
        shared = gram(
            each(jax.grad(_pooled, 2))(block, guess, local, nodes) * of_subjects[None, None]
        )
    hessian = shared + jnp.diag(bends[-1] - shared.sum(1))
    hessian = hessian.at[:scalars].set(bends[:-1]).at[:, :scalars].set(bends[:-1].T)
    response = jnp.einsum("qg,ga,qgl->qal", weights, nodes, scores, precision="highest")
    return hessian + gram(scores), Posture(weights, response)


def _pooled(block: Block, guess: Guess, local: Array, noise: Array) -> Array:
    """Half its square is what integrating the level out adds to the rewards' log density."""
    hyper, worth = item.unpack(block, local)[0], item.place(block, guess, local, noise).worth
    pooling = comparisons.reward_pooling(hyper, jnp.isfinite(block.rewards).sum())
    residuals = comparisons.reward_residuals(hyper, block.rewards, worth)
    return jnp.sqrt(pooling) / hyper["reward_noise"] * residuals.sum()
