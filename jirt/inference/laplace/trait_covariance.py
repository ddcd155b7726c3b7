"""Draws of the subjects' population: its scales, and the offsets' scales and correlations.

The data fix only the covariance of the total abilities. How much of it is general ability lies
along a curved ridge, which no Gaussian follows. But with the subjects' factors in place of the
data this is a small problem, so it is sampled.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jirt.arrays import Array, Float, as_float, jit, loops, to_host, xp
from jirt.arrays.backend import JAX, NUMPY, in_jax, using
from jirt.arrays.derivatives import jvp
from jirt.arrays.functions import dot
from jirt.arrays.random import Key
from jirt.inference.laplace.draws import Centre
from jirt.inference.sampling import langevin
from jirt.inference.sampling.brief import sample_briefly
from jirt.inference.sampling.nuts import Settings
from jirt.inference.variational.unit_update import Evidence, Factors
from jirt.likelihoods.hyperpriors import Hyperpriors
from jirt.models.gaussians import apply, diagonal, flat, inverse_root, outer
from jirt.models.predictors import SUBJECTS
from jirt.models.spec import Spec, by_site, constrain, log_hyperprior
from jirt.posterior.record import end_to_end

_CHAINS, _WARMUP, _STEPS = 10, 20, 8
MANY_TRAITS = 16  # Each step costs their cube.
_MANY = 150  # subjects on every trait; their evidence is then quadratic in the covariance
_ORIGIN_PRECISION = 1 / 9


class Subjects(NamedTuple):
    """The subjects' factors, written about their means so that float32 will do."""

    mean: Float[Array, "subject trait"]  # less the prior's
    gradient: Float[Any, "subject trait"]
    precision: Float[Array, "subject trait trait"]


def _posteriors(subjects: Subjects, cov: Float[Array, "chain trait trait"]) -> tuple[Array, ...]:
    """Under a prior with this covariance, whose mean is left open.

    These are its inverse root, each subject's, and that of the mean; each subject's whitened
    gradient; the sum of their covariances; and the mean's whitened gradient.
    """
    (count, traits), whiten = subjects.mean.shape, inverse_root(cov)
    precision = dot(whiten.mT, whiten)
    roots = inverse_root(as_float(subjects.precision[None] + precision[:, None]))
    innovation = apply(
        roots, as_float(subjects.gradient[None] - dot(subjects.mean[None], precision))
    )
    rows = roots.reshape(len(cov), -1, traits)
    total = subjects.mean.sum(0)[None] + dot(innovation.reshape(len(cov), 1, -1), rows)[:, 0]
    spread = dot(rows.mT, rows)
    information = count * precision - dot(dot(precision, spread), precision)
    origin_root = inverse_root(information + _ORIGIN_PRECISION * np.eye(traits)[None])
    return (
        whiten,
        roots,
        origin_root,
        innovation,
        spread,
        apply(origin_root, apply(precision, total)),
    )


def log_evidence(subjects: Subjects, cov: Float[Array, "chain trait trait"]) -> Array:
    """The factors' log integral under that prior."""
    whiten, roots, origin_root, innovation, _, lead = _posteriors(subjects, cov)
    from_prior = (dot(subjects.mean[None], whiten.mT) ** 2).sum(2)
    squares = ((innovation**2).sum(2) - from_prior).sum(1) + (lead**2).sum(1)
    volumes = [
        xp.log(diagonal(x)).reshape(len(cov), -1).sum(1) for x in (roots, origin_root, whiten)
    ]
    return squares / 2 + volumes[0] + volumes[1] + len(subjects.mean) * volumes[2]


def evidence_gradient(subjects: Subjects, cov: Float[Array, "chain trait trait"]) -> Array:
    """In the covariance. For the mean's uncertainty, the subjects count as equally well known."""
    whiten, roots, origin_root, innovation, spread, lead = _posteriors(subjects, cov)
    count, precision = len(subjects.mean), dot(whiten.mT, whiten)
    origin = apply(origin_root.mT, lead)
    moved = innovation + apply(roots, as_float(apply(precision, origin))[:, None])
    scores = dot(subjects.mean[None] + apply(roots.mT, moved) - origin[:, None], precision)
    information = count * precision - dot(dot(precision, spread), precision)
    shared = dot(origin_root, information)
    return (dot(scores.mT, scores) - information + dot(shared.mT, shared) / count) / 2


class _Whitening(NamedTuple):
    spec: Spec
    data: Subjects | Evidence
    cov: Array  # at the centre
    mean: Array
    root: Array

    def size(self) -> int:
        return len(self.mean)

    @property
    def population(self) -> Any:
        return self.spec.subjects.residual

    @property
    def priors(self) -> Hyperpriors:
        given = self.spec.hyperpriors()
        return {site: given[site] for site in self.population.hyperpriors()}

    def at(self, position: Array) -> tuple[Array, dict[str, Array], Array]:
        """The hyperparameters, their sites and the traits' covariance."""
        hyper = self.mean[None] + dot(position, self.root.T)
        sites = constrain(self.priors, hyper)
        return hyper, sites, loops.batched(self.population.prior, sites).cov[:, 0]


@jit
def _decode(whitening: _Whitening, position: Array) -> tuple[Array, Array]:
    hyper, _, cov = whitening.at(position)
    sd = xp.sqrt(diagonal(cov))
    return hyper, (cov / outer(sd))[:, *np.triu_indices(sd.shape[1], 1)]


def _potential(whitening: _Whitening, position: Array) -> Array:
    (hyper, _, cov), data = whitening.at(position), whitening.data
    log_prior = log_hyperprior(whitening.priors, hyper).sum(1)
    if isinstance(data, Subjects):
        return -log_prior - log_evidence(data, cov)
    change = flat(cov - whitening.cov[None])
    return -log_prior - (change * (data.gradient - dot(change, data.information[0]) / 2)).sum(1)


def _gradient(whitening: _Whitening, position: Array) -> Array:
    (hyper, sites, cov), data, priors = whitening.at(position), whitening.data, whitening.priors
    if isinstance(data, Subjects):
        by_cov = evidence_gradient(data, cov)
    else:
        change = flat(cov - whitening.cov[None])
        by_cov = (data.gradient - dot(change, data.information[0])).reshape(cov.shape)
    by_value = loops.batched(whitening.population.pull_back, sites, by_cov)
    chained = [prior.pull_back(own, by_value[site]) for site, prior, own in by_site(priors, hyper)]
    by_hyper = xp.concatenate(chained, 1) + jvp(partial(log_hyperprior, priors), hyper)[1]
    return -dot(by_hyper, whitening.root)


def _whitening(centre: Centre) -> _Whitening:
    design, _, table, _, state = centre
    units, prior = design.units[SUBJECTS], to_host(state.priors.subjects)
    mean, factors = table.get(SUBJECTS, (state.units[SUBJECTS].mean, state.sides[SUBJECTS].factors))
    if (np.einsum("saa->sa", factors.precision) > 1e-3).sum(0).min() >= _MANY:
        data = jit(Factors.evidence)(factors, prior, units)[1]
    else:
        offset = mean - units.covariates @ prior.coefficients[0]
        data = Subjects(offset, np.linalg.solve(prior.cov[0], offset.T).T, factors.precision)
    traits = mean.shape[1]
    size = 2 * traits + traits * (traits - 1) // 2
    hyper, information = to_host((state.step.hyper, state.step.information))
    sizes, axes = np.linalg.eigh(information[:size, :size].astype(float))
    root = axes / np.sqrt(np.maximum(sizes, 0.1)) @ axes.T  # whatever signs the axes have
    return _Whitening(design.spec, data, prior.cov[0], hyper[:size], root)


def sample(
    centre: Centre, key: Key, draws: int
) -> tuple[Float[np.ndarray, "hyper draw"], list[str]]:
    """Draw the leading hyperparameters."""
    whitening = to_host(_whitening(centre))
    target = langevin.Target(_potential, _gradient, _STEPS, "Sampling the correlations", (), True)

    def run(settings: Settings) -> tuple[Any, dict[str, np.ndarray]]:
        positions, stats = langevin.sample(target, whitening, key, 1, settings)
        found = to_host(_decode(whitening, end_to_end(positions)))
        return [x.reshape(*positions.shape[:2], -1) for x in found], stats

    # It reads no cells, so it is compiled only if everything is.
    with using(JAX if in_jax() else NUMPY):
        (hyper, _), warnings = sample_briefly(run, draws, _CHAINS, _WARMUP, lambda x: x[1])
    return hyper.T, warnings
