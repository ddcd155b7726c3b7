"""From data to a grouped model's named, standardised draws or point estimate."""

from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from jax import Array

from jirt.data.parts import Parts
from jirt.inference import nuts
from jirt.inference.grouped import centre as centres
from jirt.inference.grouped import coordinates, hyper, laplace, mode, population, ridge
from jirt.inference.tiling.placement import host_generator
from jirt.models.grouped.base import Grouped, Trait
from jirt.models.grouped.design import Design, make_design
from jirt.models.grouped.reporting import Values, name_sites, report
from jirt.posterior.mixing import mixing
from jirt.support.errors import DataError, warn
from jirt.support.progress import stage
from jirt.support.text import counted

_MOST_RHAT = 1.2  # over many pairs, in short chains
_ROUGH = 0.05  # the tolerance on the priors of a point estimate
_MOST_WIDENING = 4.0  # of the variational SDs; more means that the draws ran away


class Found(NamedTuple):
    model: Grouped
    design: Design
    search: centres.Search

    def unsettled(self, tolerance: float = centres.TOLERANCE) -> list[str]:
        text = (
            f"After {counted(self.search.sweeps, 'sweep')} the centre of the posterior was still "
            "moving; raise `max_sweeps`, or use method='nuts'."
        )
        return [text] * (self.search.distance > 3 * tolerance)


def _lead(model: Grouped, trait: Trait) -> np.ndarray:
    """How far each subject's scores lie above their items' means, in SDs; NaN without scores."""
    seen, scores = trait.cells.observed, np.nan_to_num(trait.cells.scores())
    level = scores.sum(1, keepdims=True) / np.maximum(seen.sum(1, keepdims=True), 1)
    with np.errstate(invalid="ignore"):
        lead = (seen * (scores - level)).sum(0) / seen.sum(0)
    return lead / max(np.nanstd(lead), 1e-30) * (-1 if model._reverses(trait.name) else 1)


def find_centre(
    model: Grouped, parts: Parts, seed: np.ndarray | None, tolerance: float, max_sweeps: int
) -> Found:
    """Search from the `seed` abilities, or else from the mean scores."""
    design, traits = make_design(model, parts), model._traits(parts)
    if design.structure.reads > population.MANY_TRAITS:
        warn(
            f"{len(traits)} metrics take many minutes, since the time grows as their cube; keep "
            "those that matter, with `data.select(metrics=[...])` or --metric.",
            UserWarning,
        )
    if seed is None:
        seed = pd.DataFrame([_lead(model, x) for x in traits]).mean().fillna(0).to_numpy()
    seed = np.clip((seed - seed.mean()) / max(seed.std(), 1e-6), -3, 3)
    with stage("Finding the centre of the posterior"):
        search = centres.solve(design, seed, tolerance, max_sweeps)
    if not np.isfinite(np.asarray(search.centre.step.hyper)).all():
        raise DataError(
            "the search for the posterior's centre overflowed; check the scores for wild "
            "values and for copies of one metric, or enable float64 with JAX_ENABLE_X64=1."
        )
    return Found(model, design, search)


def _report(found: Found, draws: laplace.Draws, key: Array, mirrored: bool) -> Values:
    """Add general ability to the draws, name them and standardise them."""
    structure, (ridge_key, noise_key) = found.design.structure, jax.random.split(key)
    values = ridge.slide(structure, jax.device_get(hyper.named(structure, draws.hyper)), ridge_key)
    rng = host_generator(noise_key)
    surprise = rng.normal(size=draws.subjects.shape[:2])
    if mirrored:
        surprise[(len(surprise) + 1) // 2 :] = -surprise[: len(surprise) // 2]
    sites = name_sites(found.model, structure, values, draws.subjects, draws.items, surprise)
    return report(found.model, found.design, sites)


def _unmixed(correlations: np.ndarray) -> list[str]:
    """The first half of Laplace's correlations is the chains of `population`, end to end."""
    length = len(correlations) // 2 // population.CHAINS
    pairs = correlations[: length * population.CHAINS, *np.triu_indices(correlations.shape[-1], 1)]
    rhat = mixing({"pairs": pairs.reshape(population.CHAINS, length, -1)})["pairs"]["rhat"]
    text = (
        f"The draws of the correlations have not mixed (R-hat {rhat:.2f}), so they and general "
        "ability depend on the seed; raise `draws`, or fit fewer metrics or benchmarks."
    )
    return [text] * (rhat > _MOST_RHAT)


def by_laplace(found: Found, key: Array, draws: int) -> tuple[Values, list[str]]:
    """Draws with a leading chain axis, and any doubts about them."""
    centre, keys = found.search.centre, jax.random.split(key)
    drawn = laplace.sample(found.design, centre, keys[0], draws)
    if not all(np.isfinite(part.sum()) for part in drawn):
        raise DataError(
            "a subject's or an item's curvature is not positive definite; leave out metrics that "
            "copy one another, or enable float64 with JAX_ENABLE_X64=1."
        )
    doubts = found.unsettled()
    spread = (drawn.subjects - drawn.subjects.mean(1, keepdims=True)).std(0)
    widening = spread / np.sqrt(np.einsum("saa->sa", np.asarray(centre.units[0].cov)))
    if np.median(widening) > _MOST_WIDENING:
        doubts.append(
            "The posterior is far from Gaussian, so intervals may be off; use method='nuts'."
        )
    values = _report(found, drawn, keys[1], mirrored=True)
    if across := found.model._across:
        doubts += _unmixed(values[f"{across}_correlation"])
    return {name: x[None] for name, x in values.items()}, doubts


def by_nuts(found: Found, key: Array, settings: nuts.Settings) -> tuple[Values, Values]:
    """Draws by chain, and the sampler's statistics."""
    with stage("Preparing the sampler"):
        frame = coordinates.make_frame(found.design, found.search.centre)
    target, keys = nuts.Target(coordinates.potential, coordinates.decode), jax.random.split(key)
    point, stats = nuts.sample(target, frame, settings, keys[0])
    drawn = laplace.Draws(*(x.reshape(-1, *x.shape[2:]) for x in point))
    values = _report(found, drawn, keys[1], mirrored=False)
    return {name: x.reshape(settings.chains, -1, *x.shape[1:]) for name, x in values.items()}, stats


class Point(NamedTuple):
    sites: Values
    values: Values
    loss: np.ndarray
    converged: bool
    doubts: list[str]


def by_mode(model: Grouped, parts: Parts, tol: float, max_sweeps: int) -> Point:
    found = find_centre(model, parts, None, _ROUGH, max_sweeps)
    design, centre = found.design, found.search.centre
    with stage("Estimating"):
        point, loss, converged = mode.solve(design, centre, tol, max_sweeps)
    items = jax.device_get(design).by_item(point.items)
    values = jax.device_get(hyper.named(design.structure, centre.step.hyper[None]))
    units = point.subjects[None], items[None]
    sites = name_sites(found.model, design.structure, values, *units, np.zeros((1, 1)))
    both = sites, report(found.model, design, sites)
    first, second = ({name: np.asarray(x[0], float) for name, x in part.items()} for part in both)
    return Point(first, second, loss, converged, found.unsettled(_ROUGH))
