"""The coordinates that NUTS moves in for a grouped model. `inference.coordinates` has the idea.

Each unit is whitened by its site and the current prior, in a gauge that an added density pins
down. General ability is integrated out, and drawn afterwards.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jirt.inference.grouped import hyper as hypers
from jirt.inference.grouped.centre import Centre, repeat_correlation
from jirt.inference.sites import Sites
from jirt.inference.tiling.tiles import dot
from jirt.models.base import FEWEST_SUBJECTS_TO_SCALE
from jirt.models.gaussians import Gaussian, apply, inverse_root, product
from jirt.models.grouped.design import Design, log_likelihood
from jirt.models.grouped.structure import Populations


class Frame(NamedTuple):
    design: Design
    sites: tuple[Sites, Sites]
    shared: Array  # the hyperparameters and the gauge, at the centre
    root: Array
    weights: Array  # of each subject on each trait, in the pinned statistics
    pin: tuple[Array, Array]  # their means and variances
    baseline: Array  # each item's log-likelihood at the centre

    def shapes(self) -> list[tuple[int, ...]]:
        return [self.sites[0].shift.shape, self.sites[1].shift.shape, self.shared.shape]

    def size(self) -> int:
        return sum(int(np.prod(shape)) for shape in self.shapes())


def _statistics(design: Design, weights: Array, subjects: Array) -> Array:
    """Where the subjects lie in the gauge: each trait's mean, then perhaps each group's log SD."""
    mean = (weights * subjects).sum(0)
    if len(subjects) < FEWEST_SUBJECTS_TO_SCALE:
        return mean
    variance = (weights * (subjects - mean[None]) ** 2).sum(0)
    return jnp.append(mean, jnp.log(variance).reshape(design.structure.groups, -1).mean(1) / 2)


@jax.jit
def make_frame(design: Design, centre: Centre) -> Frame:
    subjects, items = centre.units[0], design.by_item(centre.units[1].mean)
    weights = 1 / jnp.einsum("saa->sa", subjects.cov)
    weights /= weights.sum(0, keepdims=True)
    rates = jax.jacrev(_statistics, 2)(design, weights, subjects.mean)
    variance = jnp.einsum("tsa,sab,tsb->t", rates, subjects.cov, rates, precision="highest")
    shared = jnp.pad(centre.step.hyper, (0, len(variance)))
    information = centre.step.information[: len(shared), : len(shared)]
    correlation = repeat_correlation(design, centre.step.hyper)
    return Frame(
        design,
        (centre.sides[0].sites, design.by_item(centre.sides[1].sites)),
        shared,
        jnp.linalg.cholesky(jnp.linalg.inv(information)),
        weights,
        (_statistics(design, weights, subjects.mean), variance),
        log_likelihood(design, subjects.mean, items, centre.priors.noise, correlation),
    )


def _side(sites: Sites, prior: Gaussian, group: Array, position: Array) -> tuple[Array, Array]:
    """The units, and the log of their prior density in these coordinates."""
    whiten = inverse_root(prior.cov)
    precision = product(whiten.mT, whiten)
    root = inverse_root(sites.precision + precision[group])
    whitened = apply(root, sites.shift + apply(precision, prior.mean)[group]) + position
    units = apply(root.mT, whitened)
    surprise = apply(whiten[group], units - prior.mean[group])
    volume = jnp.log(jnp.einsum("uaa->ua", root) * jnp.einsum("gaa->ga", whiten)[group])
    return units, (volume - surprise**2 / 2).sum()


class _State(NamedTuple):
    subjects: Array
    items: Array
    hyper: Array
    gauge: Array
    priors: Populations
    log_prior: Array


def _state(frame: Frame, flat: Array) -> _State:
    structure, shapes = frame.design.structure, frame.shapes()
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])[:-1]
    of_subjects, of_items, shared = map(jnp.reshape, jnp.split(flat, ends), shapes)
    hyper, gauge = jnp.split(frame.shared + dot(frame.root, shared), [hypers.count(structure)])
    gauge = jnp.pad(gauge, (0, structure.traits + structure.groups - len(gauge)))
    values, log_prior = hypers.constrain(structure, hyper)
    priors = structure.seen_from(structure.populations(values), gauge)
    one_group = jax.tree.map(lambda x: x[None], priors.subjects), jnp.zeros(1, int)
    subjects, first = _side(frame.sites[0], *one_group, of_subjects)
    items, second = _side(frame.sites[1], priors.items, frame.design.item_groups(), of_items)
    return _State(subjects, items, hyper, gauge, priors, log_prior + first + second)


def potential(frame: Frame, flat: Array) -> Array:
    """Minus the log density at a position, up to a constant."""
    design, state = frame.design, _state(frame, flat)
    astray = _statistics(design, frame.weights, state.subjects) - frame.pin[0]
    shared = state.priors.noise, repeat_correlation(design, state.hyper)
    gain = log_likelihood(design, state.subjects, state.items, *shared) - frame.baseline
    return (astray**2 / frame.pin[1]).sum() / 2 - state.log_prior - gain.sum()


def decode(frame: Frame, flat: Array, _: Array) -> tuple[Array, Array, Array]:
    """The subjects, the items and the hyperparameters, on the model's own scale."""
    design, state = frame.design, _state(frame, flat)
    structure = design.structure
    shift, log_stretch = jnp.split(state.gauge, [structure.traits])
    stretch = jnp.repeat(jnp.exp(log_stretch), structure.reads)
    forth = structure.maps_back(jnp.append(-stretch * shift, -log_stretch))[1]
    items = apply(forth[design.item_groups()], state.items)
    return stretch[None] * (state.subjects + shift[None]), items, state.hyper
