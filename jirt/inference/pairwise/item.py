"""One item's density, given the abilities that it seats and the scalar sites.

Its log discrimination and intercept, and its interactions, are written as standard normal noise
around a Gaussian guess that follows the priors. Quadrature, Laplace's draws and NUTS share this.
"""

from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jirt.inference.pairwise.blocks import Block
from jirt.likelihoods import comparisons
from jirt.likelihoods.binomial import REPEAT_SITE, Binomial
from jirt.models.gaussians import apply, cholesky, inverse
from jirt.models.pairwise.hyperpriors import SITES, from_line


class Guess(NamedTuple):
    """Gaussian stand-ins for an item's likelihood. The last four serve the interactions."""

    precision: Float[Array, "2 2"]
    shift: Float[Array, "2"]
    blur: Float[Array, "seat"]  # each ability's posterior variance, over its prior's
    weight: Any = None  # in each vote's gap
    pull: Any = None
    axes: Any = None  # of the interactions' precision
    stiffness: Any = None  # along each axis


class Placed(NamedTuple):
    """An item at one value of its parameters, before any interaction."""

    parameters: Float[Array, "2"]
    log_density: Array  # of the prior and the tables, against the noise's
    gap: Any
    log_both_fail: Any
    worth: Array
    logit: Any


@cache
def rule(*counts: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Hermite nodes for a standard normal, with so many on each axis; and their weights."""
    axes = [np.polynomial.hermite_e.hermegauss(count) for count in counts]
    nodes, weights = (
        np.array(np.meshgrid(*x)).reshape(len(axes), -1) for x in zip(*axes, strict=True)
    )
    return nodes.T, weights.prod(0) / weights.prod(0).sum()


def addresses(block: Block) -> Array:
    """Where an item's local coordinates stand in the vector of scalar sites and then subjects."""
    scalars = np.array([SITES.index(x) for x in block.kind.sites])
    return jnp.concatenate([scalars, len(SITES) + block.seats])


def unpack(block: Block, local: Array) -> tuple[dict[str, Array], Array]:
    sites = block.kind.sites
    return {x: from_line(x, local[k]) for k, x in enumerate(sites)}, local[len(sites) :]


def gaussian(block: Block, guess: Guess, hyper: comparisons.Hyper) -> tuple[Array, Array]:
    """The mean and the Cholesky factor of the guess times the prior."""
    mean, sd = comparisons.item_prior(hyper, block.kind.prefix or "")
    cov = inverse(guess.precision + jnp.diag(sd**-2))
    return apply(cov, guess.shift + mean / sd**2), cholesky(cov)


def incidence(block: Block, seats: int) -> Float[Array, "2 vote seat"]:
    return jax.nn.one_hot(block.pairs.T, seats, dtype=float)


def place(block: Block, guess: Guess, local: Array, noise: Array) -> Placed:
    hyper, ability = unpack(block, local)
    parameters, density, logit, gap, fail = noise, jnp.zeros(()), None, None, None
    if block.kind.prefix is not None:
        centre, root = gaussian(block, guess, hyper)
        parameters = centre + apply(root, noise)
        mean, sd = comparisons.item_prior(hyper, block.kind.prefix)
        surprise = (parameters - mean) / sd
        density = (jnp.log(jnp.diag(root) / sd) + (noise**2 - surprise**2) / 2).sum()
        logit = jnp.exp(parameters[0]) * ability + parameters[1]
    worth = comparisons.worth(hyper, ability, logit)
    if block.static is not None:
        cells = Binomial().decode(block.static)._replace(correlation=hyper.get(REPEAT_SITE))
        density += Binomial().log_density(cells, logit).sum()  # type: ignore[arg-type]
    if block.rewards is not None:
        density += comparisons.reward_log_density(hyper, block.rewards, worth)
    if block.pairs is not None:
        first, second = incidence(block, len(ability))
        gap = comparisons.vote_gap(hyper, apply(first - second, worth))
        if "both_bad_weight" in hyper:
            fail = apply(first + second, jax.nn.log_sigmoid(-logit))  # type: ignore[operator]
    return Placed(parameters, density, gap, fail, worth, logit)


def repeated_seats(block: Block) -> Float[Array, "vote seat"]:
    """How each interaction enters each vote's gap."""
    first, second = incidence(block, block.kind.repeated)
    return (first - second) * (block.answers >= 0)[None]


def interactions(
    block: Block, guess: Guess, hyper: comparisons.Hyper, gap: Array
) -> tuple[Float[Array, "vote axis"], Array, Array]:
    """Along the guess's axes: how they enter the gaps, their means and their variances."""
    entry = jnp.matmul(repeated_seats(block), guess.axes, precision="highest")
    variance = 1 / (guess.stiffness + hyper["interaction_scale"] ** -2)
    return entry, variance * apply(entry.T, guess.pull - guess.weight * gap), variance


def _against_prior(hyper: comparisons.Hyper, square: Array, variance: Array, noise: Any) -> Array:
    prior = hyper["interaction_scale"] ** 2
    return (jnp.log(variance / prior) + noise - square / prior).sum() / 2


def spread_gaps(
    block: Block, guess: Guess, hyper: comparisons.Hyper, gap: Array
) -> tuple[list[tuple[float, Array]], Array]:
    """The votes' gaps at weighted nodes of the interactions; and minus their KL divergence."""
    if not block.kind.repeated:
        return [(1.0, gap)], jnp.zeros(())
    entry, mean, variance = interactions(block, guess, hyper, gap)
    middle, sd = gap + apply(entry, mean), jnp.sqrt(apply(entry**2, variance) + 1e-6)
    nodes = [(float(w), middle + float(x[0]) * sd) for x, w in zip(*rule(3), strict=True)]
    return nodes, _against_prior(hyper, mean**2 + variance, variance, 1)


def information(block: Block, hyper: comparisons.Hyper, placed: Placed) -> Float[Array, "seat"]:
    """Fisher's, about each seated ability, at these parameters of the item."""
    slope, logit, ones = jnp.exp(placed.parameters[0]), placed.logit, jnp.ones_like(placed.worth)
    if logit is None:
        rise = comparisons.worth(hyper, ones, None)
    else:
        rise = jax.jvp(partial(comparisons.worth, hyper, ones), (logit,), (slope * ones,))[1]
    total = 0 * ones
    if block.static is not None:
        cells = Binomial().decode(block.static)
        inflation = 1 + jnp.maximum(cells.trials - 1, 0) * hyper.get(REPEAT_SITE, 0.0)
        total += slope**2 * Binomial().derivatives(cells, logit)[1] / inflation
    if block.rewards is not None:
        seen = jnp.isfinite(block.rewards)
        total += (
            seen
            * (1 - comparisons.reward_pooling(hyper, seen.sum()))
            * (rise / hyper["reward_noise"]) ** 2
        )
    if block.pairs is not None:
        weights = block.outcomes.sum(0) * comparisons.vote_information(hyper, placed.gap)
        weights = apply(incidence(block, len(ones)).sum(0).T, weights)
        if block.kind.repeated:
            own = jnp.pad(block.answers >= 0, (0, len(ones) - block.kind.repeated))
            weights /= 1 + own * hyper["interaction_scale"] ** 2 * weights
        total += weights * (hyper["vote_weight"] * rise) ** 2
    return total


def charge(hyper: comparisons.Hyper, blur: Array, known: Array) -> Array:
    return hyper["ability_scale"] ** 2 * blur * known / 2


def bound(block: Block, guess: Guess, local: Array, noise: Array) -> Array:
    """The log density at `noise`, less a variational charge for what is not known exactly.

    That is the interactions, and to second order the abilities. Taken as known, abilities would
    shrink while the slopes grew.
    """
    placed, (hyper, _) = place(block, guess, local, noise), unpack(block, local)
    density = (
        placed.log_density - charge(hyper, guess.blur, information(block, hyper, placed)).sum()
    )
    if block.pairs is None:
        return density
    nodes, total = spread_gaps(block, guess, hyper, placed.gap)
    votes = sum(
        weight * comparisons.vote_log_density(hyper, block.outcomes, gap, placed.log_both_fail)
        for weight, gap in nodes
    )
    return density + total + jnp.sum(votes)


def realise(block: Block, guess: Guess, local: Array, noise: Array) -> tuple[Array, Array]:
    """The parameters and then the interactions at `noise`; and their exact density against its."""
    placed, (hyper, _) = place(block, guess, local, noise[:2]), unpack(block, local)
    values, density, gap = placed.parameters, placed.log_density, placed.gap
    if block.kind.repeated:
        entry, mean, variance = interactions(block, guess, hyper, gap)
        along = mean + jnp.sqrt(variance) * noise[2:]
        density += _against_prior(hyper, along**2, variance, noise[2:] ** 2)
        values, gap = jnp.append(values, apply(guess.axes, along)), gap + apply(entry, along)
    if block.pairs is not None:
        density += comparisons.vote_log_density(
            hyper, block.outcomes, gap, placed.log_both_fail
        ).sum()
    return values, density


@jax.jit
def means(block: Block, guess: Guess, point: Array) -> Float[Array, "item 2"]:
    """Where the guesses put a tile's items."""

    def one(block: Block, guess: Guess) -> Array:
        return gaussian(block, guess, unpack(block, point[addresses(block)])[0])[0]

    return jax.vmap(one)(block, guess)
