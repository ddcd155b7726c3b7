"""The reporting scale: mean ability 0 and, where slopes are free, SD 1."""

from collections.abc import Mapping
from functools import partial

import jax
import numpy as np
from jax import Array

from jirt.models.base import Model
from jirt.models.gaussians import Gaussian, gauge_maps
from jirt.models.hierarchical import Hierarchical
from jirt.models.orientation import orienting_maps


def slopes(values: Mapping[str, np.ndarray]) -> np.ndarray:
    """The discriminations, which are 1 in a model that has none."""
    if "discrimination" in values:
        return values["discrimination"]
    return np.broadcast_to(np.float32(1), values["intercept"].shape)


def difficulty(values: Mapping[str, np.ndarray]) -> np.ndarray:
    """The ability at which each item's logit is 0; NaN where the slope is 0."""
    slope, intercept = slopes(values), values["intercept"]
    return np.divide(-intercept, slope, out=np.full_like(intercept, np.nan), where=slope != 0)


def standardise(model: Model, values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Move each draw to the reporting scale, leaving every logit as it was. Draws come first.

    The hyperparameters follow where they can: not where a link lies between them and a site.
    """
    batch = values["ability"].shape[:-1]
    flat = {name: x.reshape(-1, *x.shape[len(batch) :]) for name, x in values.items()}
    moved, shift, linear = (_orient if "factor" in values else _rescale)(model, flat)
    if isinstance(model, Hierarchical) and model._affine and "ability_scale" in values:
        hyper = {site: flat.get(site) for site in model._hyperpriors()}
        if all(x is not None for x in hyper.values()):
            moved |= jax.device_get(_standardise_priors(model, hyper, shift, linear))
    return {name: x.reshape(batch + x.shape[1:]) for name, x in (flat | moved).items()}


_Moved = tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]


def _rescale(model: Model, values: Mapping[str, np.ndarray]) -> _Moved:
    ability = values["ability"]
    shift = -ability.mean(-1, np.float64, keepdims=True).astype(ability.dtype)
    ability = ability + shift
    stretch = np.ones_like(shift)
    if model._rescales(ability.shape[-1]):
        spread = np.sqrt(np.square(ability).mean(-1, np.float64, keepdims=True))
        # Subjects that all score alike leave only rounding to magnify.
        np.divide(1, spread, out=stretch, where=spread > 1e-4, casting="same_kind")
    if "discrimination" in model._given:  # Such a prior need not rule out the mirror image.
        stretch[values["discrimination"].mean(-1) < 0] *= -1

    moved = {
        "ability": ability * stretch,
        "intercept": values["intercept"] - slopes(values) * shift,
    }
    if model._free_slopes:
        moved["discrimination"] = values["discrimination"] / stretch
    return moved, shift, stretch[..., None]


def _orient(model: Model, values: Mapping[str, np.ndarray]) -> _Moved:
    traits = np.concatenate([values["ability"][..., None], values["factor"]], axis=-1)
    loadings = np.concatenate([values["discrimination"][..., None], values["loading"]], axis=-1)
    shift = -traits.mean(1, np.float64).astype(traits.dtype)
    traits += shift[:, None]
    intercept = values["intercept"] - (loadings @ shift[..., None])[..., 0]
    linear = orienting_maps(traits, loadings, intercept)
    if not model._rescales(traits.shape[1]):  # Logits on an item of average slope.
        slope = (loadings.mean(1, keepdims=True) @ np.linalg.pinv(linear, 0))[..., 0]
        linear[:, 0] *= np.abs(slope)
    traits = traits @ linear.mT.astype(traits.dtype)
    loadings = loadings @ np.linalg.pinv(linear, 0).astype(loadings.dtype)
    moved = {"ability": traits[..., 0], "factor": traits[..., 1:], "intercept": intercept}
    return moved | {"discrimination": loadings[..., 0], "loading": loadings[..., 1:]}, shift, linear


@partial(jax.jit, static_argnames="model")
def _standardise_priors(
    model: Hierarchical, hyper: dict[str, Array], shift: Array, linear: Array
) -> dict[str, Array]:
    populations = jax.vmap(model._populations)(hyper)
    return model._describe(*map(Gaussian.mapped, populations, gauge_maps(shift, linear)))
