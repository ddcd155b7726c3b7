"""One item's density, given its subjects' abilities and the scalar sites.

Its log discrimination and intercept, and its interactions, are written as standard normal noise
around their priors times a Gaussian message. Quadrature, Laplace's draws and NUTS share this.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jirt.arrays import Array, Float, xp
from jirt.arrays.backend import jax, to_device
from jirt.arrays.functions import at, dot, log_sigmoid, one_hot
from jirt.inference.pairwise.blocks import Block
from jirt.likelihoods import comparisons
from jirt.likelihoods.base import hermite_points
from jirt.likelihoods.binomial import REPEAT_SITE, Binomial
from jirt.models.curves import linear_predictor
from jirt.models.gaussians import apply, cholesky, inverse
from jirt.models.pairwise.hyperpriors import SITES, cohort_shift, constrain


class Message(NamedTuple):
    """A Gaussian stand-in for an item's likelihood: ``exp(shift x - x' precision x / 2)``."""

    precision: Float[Array, "2 2"]
    shift: Float[Array, "2"]
    variance: Float[Array, "subject"]  # each ability's posterior variance, over its prior's
    vote_precision: Any = None  # in each vote's gap; these four are only for interactions
    vote_shift: Any = None
    eigenvectors: Any = None  # of the interactions' precision
    eigenvalues: Any = None


class NodeWeights(NamedTuple):
    """An item's posterior, in terms of its noise."""

    weights: Float[Array, "item node"]
    gain: Float[Array, "item 2 local"]  # how its mean follows the local coordinates


class ItemState(NamedTuple):
    """An item at one value of its parameters, before any interaction."""

    hyper: comparisons.Hyper
    parameters: Float[Array, "2"]
    log_density: Array  # of the prior and the tables, against the noise's
    gap: Any
    log_both_fail: Any
    utility: Array
    logit: Any


def flat_message(block: Block) -> Message:
    """One that says nothing. Any interactions are still to be diagonalised."""
    count = len(block.items)
    zeros: Any = map(np.zeros, ((count, 2, 2), (count, 2), block.subjects.shape))
    message = Message(*zeros)
    if block.spec.repeated:
        weight = np.asarray(block.outcomes).sum(1) / 6
        message = message._replace(vote_precision=weight, vote_shift=0 * weight)
    return to_device(message)


def hermite_grid(block: Block) -> tuple[Float[Array, "node 2"], Float[Array, "node"]]:
    """The product Gauss-Hermite rule for the item's noise: its nodes and log weights."""
    (first, left), (second, right) = map(hermite_points, block.spec.nodes)
    nodes = xp.stack(xp.meshgrid(first, second), -1).reshape(-1, 2)
    return nodes, xp.log(xp.outer(right, left)).ravel()


def addresses(block: Block) -> Array:
    """Where an item's local coordinates stand in the vector of scalar sites and then subjects."""
    scalars = np.array([SITES.index(x) for x in block.spec.sites])
    return xp.concatenate([scalars, len(SITES) + block.subjects])


def unpack(block: Block, local: Array) -> tuple[dict[str, Array], Array]:
    sites = block.spec.sites
    return {x: constrain(x, local[..., k]) for k, x in enumerate(sites)}, local[..., len(sites) :]


def prior(block: Block, hyper: comparisons.Hyper) -> tuple[Array, Array]:
    """The means and the SDs of the item's log discrimination and intercept."""
    mean, sd = comparisons.item_prior(hyper, block.spec.prefix or "")
    return at(mean)[1].add(cohort_shift(hyper, block.covariates)), sd


def gaussian(block: Block, message: Message, hyper: comparisons.Hyper) -> tuple[Array, Array]:
    """The mean and the Cholesky factor of the message times the prior."""
    mean, sd = prior(block, hyper)
    cov = inverse(message.precision + xp.diag(sd**-2))
    return apply(cov, message.shift + mean / sd**2), cholesky(cov)


def incidence(block: Block, subjects: int) -> Float[Array, "2 vote subject"]:
    return one_hot(block.pairs.T, subjects)


def evaluate(block: Block, message: Message, local: Array, noise: Array) -> ItemState:
    hyper, ability = unpack(block, local)
    parameters, density, logit, gap, fail = noise, xp.zeros(()), None, None, None
    if block.spec.prefix is not None:
        location, root = gaussian(block, message, hyper)
        parameters = location + apply(root, noise)
        mean, sd = prior(block, hyper)
        standardised = (parameters - mean) / sd
        density = (xp.log(xp.diag(root) / sd) + (noise**2 - standardised**2) / 2).sum()
        curve = {"discrimination": xp.exp(parameters[0]), "intercept": parameters[1]}
        logit = linear_predictor(curve | {"ability": ability})
    utility = comparisons.utility(hyper, ability, logit)
    if block.static is not None:
        cells = Binomial().decode(block.static)._replace(correlation=hyper.get(REPEAT_SITE))
        density += Binomial().log_density(cells, logit).sum()
    if block.rewards is not None:
        density += comparisons.reward_log_density(hyper, block.rewards, utility)
    if block.pairs is not None:
        first, second = incidence(block, len(ability))
        gap = comparisons.vote_gap(hyper, apply(first - second, utility))
        if "both_bad_weight" in hyper:
            fail = apply(first + second, log_sigmoid(-logit))  # type: ignore[operator]
    return ItemState(hyper, parameters, density, gap, fail, utility, logit)


def vote_log_density(block: Block, state: ItemState, gap: Array) -> Array:
    return comparisons.vote_log_density(state.hyper, block.outcomes, gap, state.log_both_fail)


def interaction_design(block: Block) -> Float[Array, "vote subject"]:
    """How each interaction enters each vote's gap."""
    first, second = incidence(block, block.spec.repeated)
    return (first - second) * (block.answers >= 0)[None]


def interactions(block: Block, message: Message, state: ItemState) -> tuple[Array, Array, Array]:
    """Along the eigenvectors: how they enter the gaps, their means and their variances."""
    entry = dot(interaction_design(block), message.eigenvectors)
    variance = 1 / (message.eigenvalues + state.hyper["interaction_scale"] ** -2)
    shift = apply(entry.T, message.vote_shift - message.vote_precision * state.gap)
    return entry, variance * shift, variance


def _against_prior(hyper: comparisons.Hyper, square: Array, variance: Array, noise: Any) -> Array:
    prior = hyper["interaction_scale"] ** 2
    return (xp.log(variance / prior) + noise - square / prior).sum() / 2


def gaps_at_nodes(block: Block, message: Message, state: ItemState) -> tuple[list, Array]:
    """The votes' gaps at weighted nodes of the interactions; and minus their KL divergence."""
    if not block.spec.repeated:
        return [(1.0, state.gap)], xp.zeros(())
    entry, mean, variance = interactions(block, message, state)
    middle, sd = state.gap + apply(entry, mean), xp.sqrt(apply(entry**2, variance) + 1e-6)
    nodes = [(w, middle + x * sd) for x, w in zip(*hermite_points(3), strict=True)]
    return nodes, _against_prior(state.hyper, mean**2 + variance, variance, 1)


def information(block: Block, state: ItemState) -> Float[Array, "subject"]:
    """Fisher's, about each subject's ability, at these parameters of the item."""
    slope, logit, ones = xp.exp(state.parameters[0]), state.logit, xp.ones_like(state.utility)
    hyper, total = state.hyper, 0 * ones
    moves = (ones, logit), (ones, None if logit is None else slope * ones)
    derivative = jax().jvp(partial(comparisons.utility, hyper), *moves)[1]
    if block.static is not None:
        cells = Binomial().decode(block.static)
        inflation = 1 + xp.maximum(cells.trials - 1, 0) * hyper.get(REPEAT_SITE, 0.0)
        total += slope**2 * Binomial().derivatives(cells, logit)[1] / inflation
    if block.rewards is not None:
        seen = xp.isfinite(block.rewards)
        unpooled = 1 - comparisons.reward_pooling(hyper, seen.sum())
        total += seen * unpooled * (derivative / hyper["reward_noise"]) ** 2
    if block.pairs is not None:
        weights = block.outcomes.sum(0) * comparisons.vote_information(hyper, state.gap)
        weights = apply(incidence(block, len(ones)).sum(0).T, weights)
        if block.spec.repeated:
            own = xp.pad(block.answers >= 0, (0, len(ones) - block.spec.repeated))
            weights /= 1 + own * hyper["interaction_scale"] ** 2 * weights
        total += weights * (hyper["vote_weight"] * derivative) ** 2
    return total


def variance_penalty(hyper: comparisons.Hyper, variance: Array, fisher: Array) -> Array:
    return hyper["ability_scale"] ** 2 * variance * fisher / 2


def bound(block: Block, message: Message, local: Array, noise: Array) -> Array:
    """A variational bound on the log density at `noise`::

        E log p(data | item, interactions) - KL(interactions) - sum(variance * information) / 2

    The last term is the abilities' uncertainty, to second order. Without it they would shrink
    while the slopes grew.
    """
    state = evaluate(block, message, local, noise)
    penalty = variance_penalty(state.hyper, message.variance, information(block, state)).sum()
    density = state.log_density - penalty
    if block.pairs is None:
        return density
    nodes, total = gaps_at_nodes(block, message, state)
    votes = sum(weight * vote_log_density(block, state, gap) for weight, gap in nodes)
    return density + total + xp.sum(votes)


def noise_to_parameters(block: Block, message: Message, local: Array, noise: Array) -> tuple:
    """The parameters and then the interactions at `noise`; and their exact density against its."""
    state = evaluate(block, message, local, noise[:2])
    values, density, gap = state.parameters, state.log_density, state.gap
    if block.spec.repeated:
        entry, mean, variance = interactions(block, message, state)
        along = mean + xp.sqrt(variance) * noise[2:]
        density += _against_prior(state.hyper, along**2, variance, noise[2:] ** 2)
        values = xp.append(values, apply(message.eigenvectors, along))
        gap += apply(entry, along)
    if block.pairs is not None:
        density += vote_log_density(block, state, gap).sum()
    return values, density
