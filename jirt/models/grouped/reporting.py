"""From a grouped model's coordinates to its sites, and from those to the reporting scale.

Arrays here have the draw first.
"""

from collections.abc import Mapping

import jax
import numpy as np

from jirt.likelihoods.ordinal import gap_signs
from jirt.models.base import Model
from jirt.models.grouped.base import Grouped
from jirt.models.grouped.design import Design
from jirt.models.grouped.structure import Structure, general_loadings, offset_covariance, with_ridge

Values = dict[str, np.ndarray]


@jax.jit
@jax.vmap
def _offsets(hyper: Mapping[str, jax.Array]) -> tuple[jax.Array, jax.Array]:
    return general_loadings(hyper), offset_covariance(hyper)


def _subject_priors(sites: Values) -> list[np.ndarray]:
    needed = {x: sites[x] for x in ("ability_scale", "offset_scale", "offset_correlation")}
    return [np.asarray(x, float) for x in _offsets(needed)]


def name_sites(
    model: Grouped,
    structure: Structure,
    hyper: Values,
    subjects: np.ndarray,
    items: np.ndarray,
    surprise: np.ndarray,
) -> Values:
    """The engines integrate general ability out. Given the rest it is normal, at `surprise` SDs."""
    sites = hyper | {"discrimination": items[..., 0], "ability": subjects[..., 0]}
    sites["intercept"] = items[..., 1:] if structure.reads > 1 else items[..., 1]
    if structure.gaps:
        sites["gap"] = np.exp(items[..., 2:])
    if model._across:
        loadings, offsets = _subject_priors(hyper)
        weights = np.linalg.solve(offsets, np.ones_like(loadings)[..., None])
        precision = 1 + weights.sum(1)
        general = (subjects @ (weights / loadings[..., None]))[..., 0] / precision
        sites["ability"] = (general + surprise / np.sqrt(precision)).astype(subjects.dtype)
        sites[f"{model._across}_ability"] = subjects
    return sites


def standard(model: Model, traits: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Standardise over the subjects, which are the second axis. Also return the mean and unit."""
    mean, unit = traits.mean(1, float), traits.std(1, float)
    unit = np.where((unit > 1e-4) & model._rescales(traits.shape[1]), unit, 1)
    mean, unit = mean.astype(traits.dtype), unit.astype(traits.dtype)
    return (traits - mean[:, None]) / unit[:, None], mean, unit


def report(model: Grouped, design: Design, sites: Values) -> Values:
    """Standardise each trait, and give the items in the latent scores' own units."""
    structure, across = design.structure, model._across
    origin, unit = np.asarray(design.origin)[None], np.asarray(design.unit)[None]
    values = sites | {"ability": standard(model, sites["ability"])[0]}
    traits = sites[f"{across}_ability"] if across else sites["ability"][..., None]
    traits, mean, spread = standard(model, traits)

    def per_item(by_trait: np.ndarray) -> np.ndarray:
        if structure.reads > 1:
            return by_trait[:, None]
        return by_trait.take(np.asarray(design.item_groups()), 1) if across else by_trait

    slope = sites["discrimination"][..., None] if structure.reads > 1 else sites["discrimination"]

    def times_slope(by_trait: np.ndarray) -> np.ndarray:
        own = per_item(by_trait)  # By benchmark it is as large as the draws, and so is reused.
        return np.multiply(own, slope, out=own if structure.groups > 1 else None)

    values["intercept"] = intercept = times_slope(mean)
    intercept += sites["intercept"]
    intercept *= per_item(unit)
    intercept += per_item(origin)
    values["discrimination"] = times_slope(spread * unit)
    if structure.middle is not None:
        gaps = values.pop("gap", np.zeros((*intercept.shape, 0), intercept.dtype))
        signs = gap_signs(structure.layers, structure.middle).astype(gaps.dtype)
        values["threshold"] = intercept[..., None] + gaps @ signs.T

    by_trait = _describe(structure, sites, mean, spread, origin, unit)
    values |= {name: x if across else x[:, 0] for name, x in by_trait.items()}
    if across:
        totals = 1 + _subject_priors(sites)[1]
        sd = np.sqrt(np.einsum("daa->da", totals))
        values[f"{across}_correlation"] = (totals / sd[:, None] / sd[..., None]).astype(mean.dtype)
        values[f"{across}_ability"] = traits
    return values


def _describe(
    structure: Structure,
    sites: Values,
    mean: np.ndarray,
    spread: np.ndarray,
    origin: np.ndarray,
    unit: np.ndarray,
) -> Values:
    """The hyperparameters that move with the scale, by draw and trait."""

    def column(site: str) -> np.ndarray:
        return sites[site].reshape(len(mean), -1)

    slope, level = column("discrimination_scale"), column("intercept_scale")
    before = column("item_correlation") * level if structure.reads == 1 else 0
    along = before + mean * slope  # the intercepts' covariance with slopes of SD 1
    total = np.sqrt(level**2 - before**2 + along**2)
    found = {
        "ability_scale": column("ability_scale") / spread,
        "discrimination_mean": spread * unit,
        "discrimination_scale": slope * spread * unit,
        "intercept_mean": origin + unit * (column("intercept_mean") + mean),
        "intercept_scale": unit * total,
    }
    if structure.reads == 1:
        found["item_correlation"] = along / total
    else:
        cov = with_ridge(sites["intercept_correlation"]) * level[:, None] * level[..., None]
        cov = cov + along[:, None] * along[..., None]
        found["residual_correlation"] = with_ridge(sites["residual_correlation"])
        found["intercept_correlation"] = cov / total[:, None] / total[..., None]
    if any(structure.noisy):
        noisy = np.repeat(structure.noisy, structure.reads)
        found["noise"] = np.zeros_like(mean)
        found["noise"][:, noisy] = column("noise") * unit[:, noisy]
    return found
