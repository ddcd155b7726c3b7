"""Tiles of votes without prompts, where a row sees only one subject's lead over another.

These are the passes of `quadrature` with the row as the last axis, which is twenty times quicker.
"""

from functools import partial

import numpy as np

from jirt.arrays import Array, kernel, xp
from jirt.arrays.derivatives import expand, jacobian, jvp, two_derivatives, vjp
from jirt.arrays.functions import at, segment_sum
from jirt.inference.pairwise import item
from jirt.inference.pairwise.blocks import Block
from jirt.inference.pairwise.item import Message, NodeWeights
from jirt.likelihoods import comparisons
from jirt.models.pairwise.hyperpriors import SITES

_WIDER = 100.0  # Differences of differences need longer steps.


def applies(block: Block) -> bool:
    return block.spec.prefix is None and block.pairs is not None


def _split(block: Block, point: Array) -> tuple[Array, Array, Array, Array]:
    """The addresses of the scalar sites and of the two subjects, and each row's lead."""
    first, second = len(SITES) + block.subjects.T
    return (
        np.array([SITES.index(x) for x in block.spec.sites]),
        first,
        second,
        point[first] - point[second],
    )


def _terms(block: Block, scalars: Array, lead: Array) -> tuple[comparisons.Hyper, Array, Array]:
    """The sites, each row's log density, and its information about either ability."""
    hyper = {site: x[..., None] for site, x in item.unpack(block, scalars)[0].items()}
    outcomes = block.outcomes[..., 0].T
    gap = comparisons.vote_gap(hyper, comparisons.utility(hyper, lead, None))
    derivative = hyper["vote_weight"] * comparisons.utility(hyper, 1.0, None)
    fisher = outcomes.sum(0) * comparisons.vote_information(hyper, gap) * derivative**2
    return hyper, comparisons.vote_log_density(hyper, outcomes, gap, None), fisher


def _bound(block: Block, message: Message, scalars: Array, lead: Array) -> Array:
    hyper, density, fisher = _terms(block, scalars, lead)
    return density - item.variance_penalty(hyper, message.variance.sum(1), fisher)


def _by_subject(values: Array, first: Array, second: Array, size: int, sign: int = -1) -> Array:
    return segment_sum(values, first, size) + sign * segment_sum(values, second, size)


@kernel
def value_and_grad(block: Block, message: Message, point: Array) -> tuple[Array, Array]:
    (sites, first, second, lead), bound = _split(block, point), partial(_bound, block, message)
    values, by_lead = jvp(partial(bound, point[sites]), lead)
    by_site = vjp(lambda x: bound(x, lead).sum(-1), point[sites][None])[1](xp.ones(1))[0]
    return values, at(_by_subject(by_lead, first, second, len(point)))[sites].add(by_site)


@kernel
def update(block: Block, message: Message, point: Array) -> tuple[Message, Array]:
    sites, first, second, lead = _split(block, point)
    return message, _by_subject(_terms(block, point[sites], lead)[2], first, second, len(point), 1)


@kernel
def add_hessian(block: Block, message: Message, point: Array, total: Array) -> tuple:
    (sites, first, second, lead), bound = _split(block, point), partial(_bound, block, message)
    scalars, size = point[sites], len(point)
    by_lead = two_derivatives(partial(bound, scalars), lead)[1]
    among = expand(lambda x: (bound(x, lead).sum(-1), None), scalars).hessian
    mixed = jacobian(lambda x: jvp(partial(bound, x), lead, scale=_WIDER)[1], scalars)[1]
    across = _by_subject(mixed, first, second, size)
    own = -segment_sum(by_lead, first * size + second, size**2).reshape(size, size)
    own = own + own.T - xp.diag(own.sum(0) + own.sum(1))
    own = at(at(at(own)[:, sites].add(across))[sites].add(across.T))[
        sites[:, None], sites[None]
    ].add(among)
    return total + own, NodeWeights(
        xp.ones((len(lead), 1)), xp.zeros((len(lead), 2, len(sites) + 2))
    )
