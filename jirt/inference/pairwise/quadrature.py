"""A tile's items integrated out by adaptive Gauss-Hermite quadrature (Naylor and Smith, 1982)."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jirt.arrays import Float
from jirt.arrays.derivatives import two_derivatives
from jirt.arrays.functions import dot
from jirt.inference.pairwise import item
from jirt.inference.pairwise.blocks import Block
from jirt.inference.pairwise.item import Message, NodeWeights
from jirt.likelihoods import comparisons
from jirt.models.blocking import tile_cells
from jirt.models.gaussians import apply, inverse, outer, product

_LEAST_VARIANCE = 0.2  # of the nodes' variance: what one update can narrow them to
_VOTE_STEP = 0.8


@jax.jit
def mean_log_slopes(block: Block, message: Message, point: Array) -> Float[Array, "item"]:
    hyper = item.unpack(block, point[jax.vmap(item.addresses)(block)[0]])[0]
    return jax.vmap(item.gaussian, (0, 0, None))(block, message, hyper)[0][:, 0]


def _states(block: Block, message: Message, local: Array) -> item.ItemState:
    return jax.vmap(partial(item.evaluate, block, message, local))(item.hermite_grid(block)[0])


def _marginal(block: Block, message: Message, local: Array) -> tuple[Array, Array]:
    """The item's marginal log-likelihood, and the posterior weight of each node."""
    nodes, log_weights = item.hermite_grid(block)
    terms = jax.vmap(partial(item.bound, block, message, local))(nodes) + log_weights
    return jax.nn.logsumexp(terms), jax.nn.softmax(terms)


def _positive_part(matrix: Float[Array, "2 2"]) -> Array:
    """Put 0 for any negative eigenvalue, by the closed form of a 2 by 2 square root."""
    square, size = product(matrix, matrix), jnp.abs(matrix[0, 0] * matrix[1, 1] - matrix[0, 1] ** 2)
    absolute = (square + size * jnp.eye(2)) / jnp.sqrt(jnp.trace(square) + 2 * size + 1e-12)
    return (matrix + absolute) / 2


def _update_message(block: Block, message: Message, local: Array, weights: Array) -> Message:
    """Match the posterior's moments, and the votes' expected derivatives."""
    if block.spec.prefix is None:
        return message
    hyper, nodes = item.unpack(block, local)[0], item.hermite_grid(block)[0]
    moved = (weights[:, None] * nodes).sum(0)
    cov = (weights[:, None, None] * outer(nodes - moved[None])).sum(0)
    # Weight that piles on one node at the edge calls for a move, and not for narrower nodes.
    least = _LEAST_VARIANCE * jnp.eye(2)
    cov = least + _positive_part(cov + outer(moved) / 3 - least)
    location, root = item.gaussian(block, message, hyper)
    mean, sd = item.prior(block, hyper)
    scaled = root / sd[:, None]
    precision = _positive_part(inverse(product(product(scaled, cov), scaled.T)) - jnp.eye(2))
    precision, location = precision / outer(sd), location + apply(root, moved)
    better = message._replace(
        precision=precision, shift=apply(precision, location) + (location - mean) / sd**2
    )
    if not block.spec.repeated:
        return better

    def expected(state: item.ItemState) -> Float[Array, "3 vote"]:
        density = partial(item.vote_log_density, block, state)
        gaps = item.gaps_at_nodes(block, message, state)[0]
        return jnp.array([w * jnp.stack([x, *two_derivatives(density, x)]) for w, x in gaps]).sum(0)

    by_node = jax.vmap(expected)(_states(block, message, local))
    gap, first, second = (weights[:, None, None] * by_node).sum(0)
    return better._replace(
        vote_precision=(1 - _VOTE_STEP) * message.vote_precision - _VOTE_STEP * second,
        vote_shift=(1 - _VOTE_STEP) * message.vote_shift + _VOTE_STEP * (first - second * gap),
    )


@jax.jit
def diagonalise(block: Block, message: Message) -> Message:
    """Diagonalise the interactions' precision, so that it can follow their scale cheaply."""

    def eigen(one: tuple[Block, Array]) -> tuple[Array, Array]:
        entry = item.interaction_design(one[0])
        return tuple(jnp.linalg.eigh(dot(entry.T * one[1][None], entry)))

    eigenvalues, vectors = lax.map(eigen, (block, message.vote_precision))
    return message._replace(eigenvectors=vectors, eigenvalues=jnp.maximum(eigenvalues, 0))


@jax.jit
def value_and_grad(block: Block, message: Message, point: Array) -> tuple[Array, Array]:
    """Each item's marginal log-likelihood, and the gradient of their sum."""
    at = jax.vmap(item.addresses)(block)
    each = jax.vmap(jax.value_and_grad(_marginal, 2, has_aux=True))
    (values, _), gradients = each(block, message, point[at])
    return values, jnp.zeros_like(point).at[at].add(gradients)


@jax.jit
def update(block: Block, message: Message, point: Array) -> tuple[Message, Array]:
    """Better messages, not yet diagonalised; and the information about each subject."""
    at = jax.vmap(item.addresses)(block)

    def one(block: Block, message: Message, local: Array) -> tuple[Message, Array]:
        weights = _marginal(block, message, local)[1]
        fisher = jax.vmap(partial(item.information, block))(_states(block, message, local))
        return _update_message(block, message, local, weights), (weights[:, None] * fisher).sum(0)

    better, fisher = jax.vmap(one)(block, message, point[at])
    return better, jnp.zeros_like(point).at[at[:, len(block.spec.sites) :]].add(fisher)


@partial(jax.jit, donate_argnames="total")
def add_hessian(block: Block, message: Message, point: Array, total: Array) -> tuple:
    """Add the Hessian of the tile's marginal log-likelihood to `total`; also give `NodeWeights`."""
    at = jax.vmap(item.addresses)(block)
    if block.pairs is None:
        hessian, posterior = _table_hessian(block, message, point[at[0]])
        return total.at[at[0][:, None], at[0][None]].add(hessian), posterior
    hessians, posterior = _vote_hessians(block, message, point[at])
    return total.at[at[:, :, None], at[:, None]].add(hessians), posterior


def _vote_hessians(block: Block, message: Message, local: Array) -> tuple[Array, NodeWeights]:
    """An item with votes has few subjects, so its own Hessian is taken whole."""
    nodes, size = item.hermite_grid(block)[0], local.shape[1]

    def gradients(block: Block, message: Message, local: Array) -> tuple[Array, Array]:
        return jax.grad(partial(_marginal, block, message), has_aux=True)(local)

    (_, weights), linear = jax.linearize(partial(jax.vmap(gradients), block, message), local)

    def column(direction: Array) -> tuple[Array, Array]:
        second, shift = linear(jnp.broadcast_to(direction[None], local.shape))
        return second, dot(shift, nodes)

    work = len(local) * len(nodes) * (size + block.pairs.shape[1])
    batch = size if work * size <= 2 * tile_cells() else None
    hessians, gain = lax.map(column, jnp.eye(size), batch_size=batch)
    return hessians.swapaxes(0, 1), NodeWeights(weights, jnp.moveaxis(gain, 0, -1))


def _table_hessian(block: Block, message: Message, local: Array) -> tuple[Array, NodeWeights]:
    """Louis's (1982) identity over the nodes: ``Hessian = Var(gradient) + E(Hessian)``.

    Among the subjects a node's Hessian is diagonal, apart from one outer product that a prompt's
    level adds. So a few directional derivatives give all of it.
    """
    (nodes, log_weights), scalars = item.hermite_grid(block), len(block.spec.sites)

    def each(function: Callable) -> Callable:
        return jax.vmap(jax.vmap(function, (None, None, None, 0)), (0, 0, None, None))

    terms, scores = each(jax.value_and_grad(item.bound, 2))(block, message, local, nodes)
    weights = jax.nn.softmax(terms + log_weights[None])
    scores -= (weights[..., None] * scores).sum(1, keepdims=True)

    def gram(vectors: Array) -> Array:
        flat = (jnp.sqrt(weights)[..., None] * vectors).reshape(-1, len(local))
        return dot(flat.T, flat)

    def mean_density(local: Array) -> Array:
        return (weights * each(item.bound)(block, message, local, nodes)).sum()

    of_subjects = np.arange(len(local)) >= scalars
    directions = jnp.asarray(np.vstack([np.eye(scalars, len(local)), of_subjects]))
    products = lax.map(jax.linearize(jax.grad(mean_density), local)[1], directions)
    shared = jnp.zeros((len(local), len(local)))
    if block.rewards is not None:
        pooled = each(jax.grad(_pooled, 2))(block, message, local, nodes)
        shared = gram(pooled * of_subjects[None, None])
    hessian = shared + jnp.diag(products[-1] - shared.sum(1))
    hessian = hessian.at[:scalars].set(products[:-1]).at[:, :scalars].set(products[:-1].T)
    gain = jnp.einsum("qg,ga,qgl->qal", weights, nodes, scores, precision="highest")
    return hessian + gram(scores), NodeWeights(weights, gain)


def _pooled(block: Block, message: Message, local: Array, noise: Array) -> Array:
    """Half its square is what integrating the level out adds to the rewards' log density."""
    hyper, *_, utility, _ = item.evaluate(block, message, local, noise)
    pooling = comparisons.reward_pooling(hyper, jnp.isfinite(block.rewards).sum())
    residuals = comparisons.reward_residuals(hyper, block.rewards, utility)
    return jnp.sqrt(pooling) / hyper["reward_noise"] * residuals.sum()
