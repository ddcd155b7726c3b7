"""Tiles of votes without prompts, where a row sees only one subject's lead over another.

These are the passes of `quadrature` with the row as the last axis, which is twenty times quicker.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jirt.inference.pairwise import item
from jirt.inference.pairwise.blocks import Block
from jirt.likelihoods import comparisons


def applies(block: Block) -> bool:
    return block.spec.prefix is None and block.pairs is not None


def _split(block: Block, point: Array) -> tuple[Array, Array, Array, Array]:
    """The addresses of the scalar sites and of the two subjects, and each row's lead."""
    at = jax.vmap(item.addresses)(block)
    return at[0, :-2], at[:, -2], at[:, -1], point[at[:, -2]] - point[at[:, -1]]


def _terms(block: Block, scalars: Array, lead: Array) -> tuple[Array, Array]:
    """Each row's log density, and its information about either ability."""
    hyper, outcomes = item.unpack(block, scalars)[0], block.outcomes[..., 0].T
    gap = comparisons.vote_gap(hyper, comparisons.utility(hyper, lead, None))
    derivative = hyper["vote_weight"] * comparisons.utility(hyper, jnp.ones(()), None)
    fisher = outcomes.sum(0) * comparisons.vote_information(hyper, gap) * derivative**2
    return comparisons.vote_log_density(hyper, outcomes, gap, None), fisher


def _gradients(block: Block, variance: Array, scalars: Array, lead: Array) -> tuple[tuple, Array]:
    def bound(scalars: Array, lead: Array) -> tuple[Array, Array]:
        density, fisher = _terms(block, scalars, lead)
        rows = density - item.variance_penalty(
            item.unpack(block, scalars)[0], variance.sum(1), fisher
        )
        return rows.sum(), rows

    return jax.grad(bound, (0, 1), has_aux=True)(scalars, lead)


def value_and_grad(block: Block, variance: Array, point: Array) -> tuple[Array, Array]:
    sites, first, second, lead = _split(block, point)
    (by_site, by_lead), values = _gradients(block, variance, point[sites], lead)
    gradient = jnp.zeros_like(point).at[sites].add(by_site)
    return values, gradient.at[first].add(by_lead).at[second].add(-by_lead)


def information(block: Block, point: Array) -> Array:
    sites, first, second, lead = _split(block, point)
    fisher = _terms(block, point[sites], lead)[1]
    return jnp.zeros_like(point).at[first].add(fisher).at[second].add(fisher)


def hessian(block: Block, variance: Array, point: Array) -> Array:
    sites, first, second, lead = _split(block, point)
    linear = jax.linearize(lambda *x: _gradients(block, variance, *x)[0], point[sites], lead)[1]
    by_lead = linear(jnp.zeros(len(sites)), jnp.ones_like(lead))[1]
    among, mixed = jax.lax.map(lambda x: linear(x, jnp.zeros_like(lead)), jnp.eye(len(sites)))
    across = jnp.zeros((len(point), len(sites))).at[first].add(mixed.T).at[second].add(-mixed.T)
    total = jnp.zeros((len(point),) * 2).at[first, second].add(-by_lead)
    total += total.T
    total -= jnp.diag(total.sum(1))
    total = total.at[:, sites].add(across).at[sites].add(across.T)
    return total.at[sites[:, None], sites[None]].add(among)
