"""Draws of the subjects' population: its scales, and the offsets' scales and correlations.

The data fix only the covariance of the total abilities. How much of it is general ability lies
along a curved ridge, which no Gaussian follows. But with the subjects' sites in place of the
data this is a small problem, so it is sampled.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jirt.inference import nuts
from jirt.inference.grouped import hyper as hypers
from jirt.inference.grouped.centre import Centre, all_of
from jirt.inference.hyper import Evidence
from jirt.inference.sites import Sites
from jirt.inference.tiling.placement import host_generator
from jirt.inference.tiling.tiles import dot
from jirt.models.gaussians import Gaussian, apply, inverse_root
from jirt.models.grouped.structure import SUBJECT_SITES, Structure, subject_covariance

CHAINS, _WARMUP = 2, 50
MANY_TRAITS = 16  # Each step costs their cube.
_MANY = 150  # subjects on every trait; their evidence is then quadratic in the covariance
_ORIGIN_PRECISION = 1 / 9


class Subjects(NamedTuple):
    """The subjects at the centre, about which their sites are written so that float32 will do."""

    mean: Float[Array, "subject trait"]
    tension: Float[Array, "subject trait"]  # each site's gradient at `mean`
    precision: Float[Array, "subject trait trait"]

    @classmethod
    def of(cls, centre: Centre) -> "Subjects":
        mean, prior = centre.units[0].mean, centre.priors.subjects
        tension = jnp.linalg.solve(prior.cov, mean.T).T
        return cls(mean, tension, centre.sides[0].sites.precision)


class Collapsed(NamedTuple):
    """The sites under one covariance, with the population's mean left open."""

    log_evidence: Array
    precision: Float[Array, "trait trait"]  # of the population
    roots: Float[Array, "subject trait trait"]  # `inverse_root` of each subject's precision
    origin: Float[Array, " trait"]  # the mean of the population's mean
    origin_root: Float[Array, "trait trait"]


def collapse(subjects: Subjects, cov: Array) -> Collapsed:
    count, traits = subjects.mean.shape
    whiten = inverse_root(cov)
    precision = dot(whiten.T, whiten)
    roots = inverse_root(subjects.precision + precision[None])
    surprise = apply(roots, subjects.tension - dot(subjects.mean, precision))
    flat = roots.reshape(-1, traits)
    total = subjects.mean.sum(0) + dot(surprise.ravel(), flat)
    information = count * precision - dot(dot(precision, dot(flat.T, flat)), precision)
    origin_root = inverse_root(information + _ORIGIN_PRECISION * jnp.eye(traits))
    lead = dot(origin_root, dot(precision, total))
    squares = (surprise**2).sum() - (dot(subjects.mean, whiten.T) ** 2).sum() + (lead**2).sum()
    diagonals = (jnp.diagonal(x, axis1=-2, axis2=-1) for x in (roots, origin_root, whiten))
    volumes = [jnp.log(x).sum() for x in diagonals]
    evidence = squares / 2 + volumes[0] + volumes[1] + count * volumes[2]
    return Collapsed(evidence, precision, roots, dot(origin_root.T, lead), origin_root)


class _Frame(NamedTuple):
    structure: Structure
    data: Subjects | Evidence
    cov: Array  # at the centre
    mean: Array
    root: Array

    def size(self) -> int:
        return len(self.mean)


def _decode(frame: _Frame, position: Array, _: Array | None = None) -> Array:
    return frame.mean + dot(frame.root, position)


def _potential(frame: _Frame, position: Array) -> Array:
    values, log_prior = hypers.constrain(frame.structure, _decode(frame, position))
    cov = subject_covariance(values)
    if isinstance(frame.data, Subjects):
        return -log_prior - collapse(frame.data, cov).log_evidence
    change = (cov - frame.cov).ravel()
    bend = dot(frame.data.cov_information.reshape(len(change), -1), change)
    return -log_prior - dot(change, frame.data.cov_gradient.ravel() - bend / 2)


@jax.jit
def _evidence(sites: Sites, prior: Gaussian) -> Evidence:
    return sites.evidence(prior, all_of(prior))


def sample(
    structure: Structure, centre: Centre, key: Array, draws: int
) -> Float[np.ndarray, "draw hyper"]:
    """Draw all the hyperparameters. Those of the items and the noise are Gaussian."""
    hyper, information = jax.device_get((centre.step.hyper, centre.step.information))
    cov = np.linalg.inv(information[: len(hyper), : len(hyper)].astype(float))
    rng = host_generator(key)
    found = rng.multivariate_normal(
        hyper, (cov + cov.T) / 2, draws, method="eigh", check_valid="ignore"
    )
    if structure.traits == 1:
        return found
    size, sites = hypers.count(structure, SUBJECT_SITES), centre.sides[0].sites
    takers = (np.einsum("saa->sa", np.asarray(sites.precision)) > 1e-3).sum(0)
    prior = centre.priors.subjects
    data = _evidence(sites, prior) if takers.min() >= _MANY else Subjects.of(centre)
    sizes, axes = np.linalg.eigh(information[:size, :size].astype(float))
    root = axes / np.sqrt(np.maximum(sizes, 0.1))
    frame = jax.device_put(_Frame(structure, data, prior.cov, hyper[:size], root))
    target = nuts.Target(
        _potential,
        _decode,
        "Sampling the correlations",
        adapts=False,
        depth=7 if structure.traits <= MANY_TRAITS else 5,
    )
    settings = nuts.Settings(CHAINS, _WARMUP, -(-draws // CHAINS), 0.85, 1)
    found[:, :size] = nuts.sample(target, frame, settings, key)[0].reshape(-1, size)[:draws]
    return found
