"""The reporting scale: mean ability 0 and, where slopes are free, SD 1."""

from collections.abc import Mapping
from functools import partial

import jax
import numpy as np
from jax import Array

from jirt.models.base import Model
from jirt.models.gaussians import Gaussian, gauge_maps

# The dimensions of each variable that is not a scalar.
DIMS = {
    "ability": ("subject",),
    "factor": ("subject", "dim"),
    "discrimination": ("item",),
    "loading": ("item", "dim"),
    "intercept": ("item",),
    "difficulty": ("item",),
    "guessing": ("item",),
    "ceiling": ("item",),
    "loading_scale": ("dim",),
}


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
    """Move each draw to the reporting scale, leaving every logit as it was. Units come last."""
    ability = values["ability"]
    shift = -ability.mean(-1, np.float64, keepdims=True).astype(ability.dtype)
    ability = ability + shift
    stretch = np.ones_like(shift)
    if model._rescales(ability.shape[-1]):
        spread = np.sqrt(np.square(ability).mean(-1, np.float64, keepdims=True))
        # Subjects that all score alike leave only rounding to magnify.
        np.divide(1, spread, out=stretch, where=spread > 1e-4, casting="same_kind")
        ability *= stretch

    scaled = {"ability": ability}
    if model._free_slopes:
        scaled["discrimination"] = values["discrimination"] / stretch
    scaled["intercept"] = values["intercept"] - slopes(values) * shift
    scaled |= {site: values[site] for site in ("guessing", "ceiling") if site in values}
    if hyper := {site: value.ravel() for site, value in values.items() if site not in DIMS}:
        described = _standardise_priors(model, hyper, shift.ravel(), stretch.ravel())
        scaled |= {
            site: np.reshape(x, shift.shape[:-1]) for site, x in jax.device_get(described).items()
        }
    return scaled


@partial(jax.jit, static_argnames="model")
def _standardise_priors(
    model: Model, hyper: dict[str, Array], shift: Array, stretch: Array
) -> dict[str, Array]:
    populations = jax.vmap(model._populations)(hyper)
    return model._describe(*map(Gaussian.mapped, populations, gauge_maps(shift, stretch)))
