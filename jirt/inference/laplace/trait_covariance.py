"""Draws of the subjects' population: its scales, and the offsets' scales and correlations.

The data fix only the covariance of the total abilities. How much of it is general ability lies
along a curved ridge, which no Gaussian follows. But with the subjects' factors in place of the
data this is a small problem, so it is sampled.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jirt.inference import nuts
from jirt.inference.laplace.draws import Centre
from jirt.inference.variational.unit_update import Evidence, Factors
from jirt.models.gaussians import apply, dot, inverse_root
from jirt.models.predictors import SUBJECTS
from jirt.models.spec import Spec, constrain

_WARMUP = 50
MANY_TRAITS = 16  # Each step costs their cube.
_MANY = 150  # subjects on every trait; their evidence is then quadratic in the covariance
_ORIGIN_PRECISION = 1 / 9


class Subjects(NamedTuple):
    """The subjects' factors, written about their means so that float32 will do."""

    mean: Float[Array, "subject trait"]  # less the prior's
    gradient: Float[Any, "subject trait"]
    precision: Float[Array, "subject trait trait"]


def log_evidence(subjects: Subjects, cov: Array) -> Array:
    """The factors' log integral under a prior with this covariance, whose mean is left open."""
    count, traits = subjects.mean.shape
    whiten = inverse_root(cov)
    precision = dot(whiten.T, whiten)
    roots = inverse_root(subjects.precision + precision[None])
    innovation = apply(roots, subjects.gradient - dot(subjects.mean, precision))
    flat = roots.reshape(-1, traits)
    total = subjects.mean.sum(0) + dot(innovation.ravel(), flat)
    information = count * precision - dot(dot(precision, dot(flat.T, flat)), precision)
    origin_root = inverse_root(information + _ORIGIN_PRECISION * jnp.eye(traits))
    lead = dot(origin_root, dot(precision, total))
    squares = (innovation**2).sum() - (dot(subjects.mean, whiten.T) ** 2).sum() + (lead**2).sum()
    diagonals = (jnp.diagonal(x, axis1=-2, axis2=-1) for x in (roots, origin_root, whiten))
    volumes = [jnp.log(x).sum() for x in diagonals]
    return squares / 2 + volumes[0] + volumes[1] + count * volumes[2]


class _Whitening(NamedTuple):
    spec: Spec
    data: Subjects | Evidence
    cov: Array  # at the centre
    mean: Array
    root: Array

    def size(self) -> int:
        return len(self.mean)


def _at(whitening: _Whitening, position: Array) -> tuple[Array, Array, Array]:
    """The hyperparameters, their log prior density and the traits' covariance."""
    spec, hyper = whitening.spec, whitening.mean + dot(whitening.root, position)
    population, given = spec.subjects.residual, spec.hyperpriors()
    values, log_prior = constrain({site: given[site] for site in population.hyperpriors()}, hyper)
    return hyper, log_prior, population.prior(values).cov[0]


def _decode(whitening: _Whitening, position: Array, _: Array) -> tuple[Array, Array]:
    hyper, _, cov = _at(whitening, position)
    sd = jnp.sqrt(jnp.diag(cov))
    return hyper, (cov / jnp.outer(sd, sd))[np.triu_indices(len(sd), 1)]


def _potential(whitening: _Whitening, position: Array) -> Array:
    (_, log_prior, cov), data = _at(whitening, position), whitening.data
    if isinstance(data, Subjects):
        return -log_prior - log_evidence(data, cov)
    change = (cov - whitening.cov).ravel()
    return -log_prior - dot(change, data.gradient[0] - dot(data.information[0], change) / 2)


def _whitening(centre: Centre) -> _Whitening:
    design, _, table, _, state = centre
    units, prior = design.units[SUBJECTS], jax.device_get(state.priors.subjects)
    mean, factors = table.get(SUBJECTS, (state.units[SUBJECTS].mean, state.sides[SUBJECTS].factors))
    if (np.einsum("saa->sa", factors.precision) > 1e-3).sum(0).min() >= _MANY:
        data = jax.jit(Factors.evidence)(factors, prior, units)[1]
    else:
        offset = mean - units.covariates @ prior.coefficients[0]
        data = Subjects(offset, np.linalg.solve(prior.cov[0], offset.T).T, factors.precision)
    traits = mean.shape[1]
    size = 2 * traits + traits * (traits - 1) // 2
    hyper, information = jax.device_get((state.step.hyper, state.step.information))
    sizes, axes = np.linalg.eigh(information[:size, :size].astype(float))
    root = axes / np.sqrt(np.maximum(sizes, 0.1))
    return _Whitening(design.spec, data, prior.cov[0], hyper[:size], root)


def sample(
    centre: Centre, key: Array, draws: int
) -> tuple[Float[np.ndarray, "hyper draw"], list[str]]:
    """Draw the leading hyperparameters."""
    whitening, is_small = _whitening(centre), centre.plan.predictor.traits <= MANY_TRAITS
    depth = 7 if is_small else 5
    target = nuts.Target(
        _potential, _decode, "Sampling the correlations", adapts=False, depth=depth
    )
    (hyper, _), warnings = nuts.sample_briefly(
        target, whitening, draws, key, _WARMUP, lambda x: x[1]
    )
    return hyper.T, warnings
