"""Tiles of votes without prompts, where a row sees only one subject's lead over another.

These are the passes of `passes` with the row as the last axis, which is twenty times quicker.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jirt.inference.pairwise import item
from jirt.inference.pairwise.blocks import Block
from jirt.likelihoods import comparisons


def holds(block: Block) -> bool:
    return block.kind.prefix is None and block.pairs is not None


def _split(block: Block, point: Array) -> tuple[Array, Array, Array, Array]:
    """The addresses of the scalar sites and of the two seats, and each row's lead."""
    at = jax.vmap(item.addresses)(block)
    return at[0, :-2], at[:, -2], at[:, -1], point[at[:, -2]] - point[at[:, -1]]


def _terms(block: Block, scalars: Array, lead: Array) -> tuple[Array, Array]:
    """Each row's log density, and its information about either ability."""
    hyper, outcomes = item.unpack(block, scalars)[0], block.outcomes[..., 0].T
    gap = comparisons.vote_gap(hyper, comparisons.worth(hyper, lead, None))
    rise = hyper["vote_weight"] * comparisons.worth(hyper, jnp.ones(()), None)
    known = outcomes.sum(0) * comparisons.vote_information(hyper, gap) * rise**2
    return comparisons.vote_log_density(hyper, outcomes, gap, None), known


def _slopes(block: Block, blur: Array, scalars: Array, lead: Array) -> tuple[tuple, Array]:
    def bound(scalars: Array, lead: Array) -> tuple[Array, Array]:
        density, known = _terms(block, scalars, lead)
        rows = density - item.charge(item.unpack(block, scalars)[0], blur.sum(1), known)
        return rows.sum(), rows

    return jax.grad(bound, (0, 1), has_aux=True)(scalars, lead)


def survey(block: Block, blur: Array, point: Array) -> tuple[Array, Array]:
    sites, first, second, lead = _split(block, point)
    (by_site, by_lead), values = _slopes(block, blur, point[sites], lead)
    gradient = jnp.zeros_like(point).at[sites].add(by_site)
    return values, gradient.at[first].add(by_lead).at[second].add(-by_lead)


def information(block: Block, point: Array) -> Array:
    sites, first, second, lead = _split(block, point)
    known = _terms(block, point[sites], lead)[1]
    return jnp.zeros_like(point).at[first].add(known).at[second].add(known)


def hessian(block: Block, blur: Array, point: Array) -> Array:
    sites, first, second, lead = _split(block, point)
    linear = jax.linearize(lambda *x: _slopes(block, blur, *x)[0], point[sites], lead)[1]
    bend = linear(jnp.zeros(len(sites)), jnp.ones_like(lead))[1]
    among, mixed = jax.lax.map(lambda x: linear(x, jnp.zeros_like(lead)), jnp.eye(len(sites)))
    across = jnp.zeros((len(point), len(sites))).at[first].add(mixed.T).at[second].add(-mixed.T)
    total = jnp.zeros((len(point),) * 2).at[first, second].add(-bend)
    total += total.T
    total -= jnp.diag(total.sum(1))
    return (
        total.at[:, sites]
        .add(across)
        .at[sites]
        .add(across.T)
        .at[sites[:, None], sites[None]]
        .add(among)
    )
