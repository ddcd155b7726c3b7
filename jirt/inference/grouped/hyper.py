"""A grouped model's hyperparameters on the real line, and the scoring step that learns them."""

from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from jirt.inference.hyper import Evidence, Hyper, constrain_site, pace
from jirt.inference.tiling.tiles import dot
from jirt.likelihoods.binomial import REPEAT_SITE
from jirt.models.grouped.structure import SUBJECT_SITES, Populations, Structure

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

_LONGEST_STEP = 0.5
_LEAST_CURVATURE = 0.25  # of a hyperprior, whose tails may be straight


def layout(structure: Structure) -> Iterator[tuple[str, "Distribution", slice]]:
    """Each site, with its prior and its place."""
    taken = 0
    for site, prior in structure.hyperpriors().items():
        side = prior.event_shape[0] if prior.event_shape else 0
        size = side * (side - 1) // 2 or int(np.prod(prior.batch_shape))
        yield site, prior, slice(taken, taken + size)
        taken += size


def count(structure: Structure, sites: Collection[str] | None = None) -> int:
    """How many coordinates all the sites have, or some leading ones."""
    return max(at.stop for site, _, at in layout(structure) if sites is None or site in sites)


def constrain(structure: Structure, hyper: Hyper) -> tuple[dict[str, Array], Array]:
    """The sites that `hyper` is long enough for, and their log prior density on the real line."""
    from numpyro.distributions import LKJCholesky

    values, log_density = {}, jnp.zeros(())
    for site, prior, at in layout(structure):
        if at.stop > len(hyper):
            break
        if prior.event_shape:  # By its factor, which never has to be found again.
            factor = LKJCholesky(prior.dimension, prior.concentration, validate_args=False)
            root, term = constrain_site(factor, hyper[at])
            values[site] = dot(root, root.T)
        else:
            values[site], term = constrain_site(prior, hyper[at].reshape(prior.batch_shape))
        log_density += term
    return values, log_density


@jax.jit
def named(structure: Structure, draws: Float[Array, "draw hyper"]) -> dict[str, Array]:
    return jax.vmap(lambda hyper: constrain(structure, hyper)[0])(draws)


@jax.jit
def populations(structure: Structure, hyper: Hyper) -> Populations:
    return structure.populations(constrain(structure, hyper)[0])


class Step(NamedTuple):
    """Where a scoring step leads, and what the next one needs to know of it."""

    hyper: Hyper
    maps: tuple[Array, Array]  # take subjects and items out of the new gauge
    share: Array  # of the full step
    full: Array
    information: Array  # about the hyperparameters and the gauge


@jax.jit
def start(structure: Structure) -> Step:
    from numpyro.distributions import biject_to

    parts = []
    for site, prior, at in layout(structure):
        free = -1.0 if site in ("discrimination_scale", "gap_scale") else 0.0
        if site in structure.given:
            free = biject_to(prior.support).inv(structure.given.link(site)(0.0))
        parts.append(jnp.full(at.stop - at.start, free, float))
    hyper, gauge = jnp.concatenate(parts), jnp.zeros(structure.traits + structure.groups)
    size = len(hyper) + len(gauge)
    return Step(hyper, structure.maps_back(gauge), jnp.ones(()), jnp.zeros(size), jnp.eye(size))


class Testimony(NamedTuple):
    """The gradient and the information of the evidence, in what the hyperparameters set."""

    subjects: Evidence
    items: Evidence  # by group
    noise: tuple[Array, Array] | None  # in each group's covariance of residuals
    repeat: tuple[Array, Array]  # in the last hyperparameter


def _blocks(structure: Structure, size: int) -> list[np.ndarray]:
    """The coordinates that move the subjects' prior, the items', the noise and the repeats."""
    block = np.full(size, -1)  # The gauge moves the first two.
    known = dict.fromkeys(SUBJECT_SITES, 0) | {
        "noise": 2,
        "residual_correlation": 2,
        REPEAT_SITE: 3,
    }
    for site, _, at in layout(structure):
        block[at] = known.get(site, 1)
    return [np.flatnonzero((block == k) | ((block < 0) & (k < 2))) for k in range(4)]


def _bend(features: Callable[[Array], list[Array]], gradients: list[Array], at: Array) -> Array:
    """What the features' second derivatives add to the curvature, as if it were always positive."""
    hessian = jax.hessian(lambda x: sum(map(jnp.vdot, gradients, features(x))))(at)
    sizes, axes = jnp.linalg.eigh(hessian)
    return dot(axes * jnp.abs(sizes)[None], axes.T)


def _trusted_step(curvature: Array, ascent: Array) -> Array:
    """Stiffen a long step until it is short, which slows only the directions that are in doubt."""

    def stiffen(state: tuple[Array, Array]) -> tuple[Array, Array]:
        stiff = curvature + state[0] * jnp.eye(len(ascent))
        return 4 * state[0] + 1, jnp.linalg.solve(stiff, ascent)

    first = jnp.zeros(()), jnp.ones_like(ascent)
    return lax.while_loop(lambda x: jnp.abs(x[1]).max() > _LONGEST_STEP, stiffen, first)[1]


@jax.jit
def improve(structure: Structure, last: Step, testimony: Testimony) -> Step:
    """Take one scoring step on the hyperparameters, and on each trait's origin and unit."""
    size = len(last.hyper)
    here = jnp.pad(last.hyper, (0, len(last.full) - size))

    def features(position: Array) -> list[list[Array]]:
        own = structure.populations(constrain(structure, position[:size])[0])
        subjects, items, noise = structure.seen_from(own, position[size:])
        return [[x[None] for x in subjects], list(items), [noise], [position[None, size - 1]]]

    def slope(position: Array) -> Array:
        return jax.grad(lambda x: constrain(structure, x[:size])[1])(position)

    # The hyperpriors are independent on the real line, so one product gives their Hessian.
    ascent, bend = jax.jvp(slope, (here,), (jnp.ones_like(here),))
    curvature = jnp.diag(jnp.maximum(-bend, _LEAST_CURVATURE))
    subjects, items, noise, repeat = testimony
    terms: list[list[Any]] = [
        [subjects[::2], subjects[1::2]],
        [items[::2], items[1::2]],
        [noise],
        [repeat],
    ]
    for block, own in enumerate(_blocks(structure, len(here))):
        if not len(own):
            continue

        def moved(x: Array, own: np.ndarray = own, block: int = block) -> list[Array]:
            return features(here.at[own].set(x))[block]

        if structure.reads > 1 and block:
            # A metric that follows from others, as F1 does, drives correlations to their bound.
            # The gradient stays large there, so the coordinates' own bend counts.
            bend = _bend(moved, [gradient for gradient, _ in terms[block]], here[own])
            curvature = curvature.at[own[:, None], own[None]].add(bend)
        part = jax.jacfwd(moved)(here[own])
        for rates, (gradient, information) in zip(part, terms[block], strict=True):
            rates = rates.reshape(len(rates), -1, len(own))
            weighted = dot(information.reshape(*rates.shape[:2], -1), rates).reshape(-1, len(own))
            rates = rates.reshape(weighted.shape)
            ascent = ascent.at[own].add(dot(gradient.ravel(), rates))
            curvature = curvature.at[own[:, None], own[None]].add(dot(rates.T, weighted))
    curvature += jnp.diag(1e-5 * jnp.diag(curvature))
    full = _trusted_step(curvature, ascent)

    previous = dot(curvature, last.full)
    share = pace(last.share, dot(full, previous), dot(last.full, previous))
    step = share * full
    return Step(last.hyper + step[:size], structure.maps_back(step[size:]), share, full, curvature)
