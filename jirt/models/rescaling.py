"""Move standardised draws to another origin and unit of ability. No logit changes."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from jirt.arrays import Float
from jirt.models.base import Model
from jirt.models.gaussians import outer
from jirt.models.irt import Logistic
from jirt.models.pairwise.base import PairwiseModel
from jirt.models.standardise import Values

BY_TRAIT = ("benchmark_ability", "metric_ability")
# What follows general ability: its levels, its differences, and the rates of change with it.
_LEVELS = ("source_ability",)
_DIFFERENCES = ("subject_effect",)
_RATES = ("discrimination_median", "prompt_discrimination_median")


class Rescaling(NamedTuple):
    """The new abilities are ``linear @ (abilities - origin)``, in each draw or in all alike.

    The axes are as in `abilities_of`. The items of a metric or a benchmark read its group.
    """

    origin: Float[np.ndarray, "#draw group dim"]
    linear: Float[np.ndarray, "#draw group dim dim"]

    @classmethod
    def of(cls, origin: np.ndarray, unit: np.ndarray) -> Self:
        """With a unit for each dimension."""
        return cls(origin, np.eye(origin.shape[2])[None, None] / unit[..., None])

    def __call__(self, abilities: Float[np.ndarray, "draw subject group dim"]) -> np.ndarray:
        origin, linear = (x[:, None].astype(abilities.dtype) for x in self)
        if origin.shape[3] == 1:
            return (abilities - origin) * linear[..., 0]
        return ((abilities - origin)[:, :, 0] @ linear[:, 0, 0].mT)[:, :, None]

    def then(self, other: "Rescaling") -> "Rescaling":
        back = np.linalg.inv(self.linear) @ other.origin[..., None]
        return Rescaling(self.origin + back[..., 0], other.linear @ self.linear)


def abilities_of(draws: Mapping[str, np.ndarray]) -> Float[np.ndarray, "draw subject group dim"]:
    """The groups are any metrics or benchmarks, and last general ability. Factors are its dims."""
    general = draws["ability"][..., None]
    if "factor" in draws:
        return np.concatenate([general, draws["factor"]], -1)[:, :, None]
    by_trait = [draws[x] for x in BY_TRAIT if x in draws]
    return (np.concatenate([*by_trait, general], -1) if by_trait else general)[..., None]


def general_weights(draws: Mapping[str, np.ndarray]) -> np.ndarray:
    """How general ability rises with that on each metric or benchmark, by least squares."""
    traits = next(draws[x] for x in BY_TRAIT if x in draws)
    centred = traits - traits.mean(1, keepdims=True)
    return np.linalg.lstsq(centred.reshape(-1, traits.shape[2]), draws["ability"].ravel())[0]


def rescaled(model: Model, draws: Values, change: Rescaling, trait: np.ndarray) -> Values:
    """`trait` is the group that each item reads, by metric and item. Other variables stay."""
    dtype, abilities = draws["ability"].dtype, change(abilities_of(draws))
    moved = {"ability": abilities[:, :, -1, 0]}
    moved |= {x: abilities[:, :, :-1, 0] for x in BY_TRAIT if x in draws}
    moved |= {"factor": abilities[:, :, 0, 1:]} if "factor" in draws else {}

    def along(by_draw: np.ndarray, name: str) -> np.ndarray:
        return by_draw.reshape(-1, *[1] * (draws[name].ndim - 1))

    origin, stretch = change.origin[:, -1, 0], change.linear[:, -1, 0, 0]
    for name, x in draws.items():
        if name in _LEVELS:
            moved[name] = (x - along(origin, name)) * along(stretch, name)
        elif name in _DIFFERENCES:
            moved[name] = x * along(stretch, name)
        elif name in _RATES:
            moved[name] = x / stretch
    if "intercept" in draws:
        moved |= _items(draws, change, trait)
    if isinstance(model, PairwiseModel):
        moved |= _log_normal_populations(draws, origin, stretch)
    elif not isinstance(model, Logistic) or model._predictor.is_affine:  # as in `standardise`
        moved |= _populations(draws, change)
    return draws | {name: np.ascontiguousarray(x, dtype) for name, x in moved.items()}


def _items(draws: Values, change: Rescaling, trait: np.ndarray) -> Values:
    intercept = draws["intercept"]
    origin, back = (
        x.astype(intercept.dtype) for x in (change.origin, np.linalg.inv(change.linear))
    )
    if "loading" in draws:
        slopes = np.concatenate([draws["discrimination"][..., None], draws["loading"]], -1)
        rise, slopes = (slopes @ origin.mT)[..., 0], slopes @ back[:, 0]
        return {
            "intercept": intercept + rise,
            "discrimination": slopes[..., 0],
            "loading": slopes[..., 1:],
        }
    group = trait[:, :1].T if intercept.ndim > 2 else trait[0] if trait.any() else [0]
    rise = origin[:, group, 0] * draws.get("discrimination", 1)
    moved = {"intercept": intercept + rise}
    if "discrimination" in draws:
        moved["discrimination"] = draws["discrimination"] * back[:, group, 0, 0]
    if "threshold" in draws:
        moved["threshold"] = draws["threshold"] + rise[..., None]
    return moved


def _populations(draws: Values, change: Rescaling) -> Values:
    """The normal populations' moments. A correlation that a fit does not report counts as 0."""
    if "intercept_mean" not in draws:
        return {}
    count, dims = len(draws["ability"]), change.origin.shape[2]
    groups = draws["intercept_mean"].size // count
    origin, linear = (x[:, :groups] for x in change)

    def site(name: str, default: float = 0.0) -> np.ndarray:
        value = draws.get(name, np.full(count, default)).reshape(count, -1)
        return np.broadcast_to(value, (count, groups))

    # By draw and group, the moments of an item's slopes and intercept, and then their map.
    mean, sd = np.zeros((2, count, groups, dims + 1))
    mean[..., 0], mean[..., -1] = site("discrimination_mean", 1), site("intercept_mean")
    sd[..., 0], sd[..., -1] = site("discrimination_scale"), site("intercept_scale")
    if dims > 1:
        sd[:, 0, 1:-1] = draws["loading_scale"]
    cov = np.eye(dims + 1)[None, None] * sd[..., None] ** 2
    between = site("item_correlation") * sd[..., 0] * sd[..., -1]
    cov[..., 0, -1] = cov[..., -1, 0] = between
    to_new = np.zeros_like(cov)
    to_new[..., :-1, :-1], to_new[..., -1, :-1] = np.linalg.inv(linear).mT, origin
    to_new[..., -1, -1] = 1
    mean, cov = (to_new @ mean[..., None])[..., 0], to_new @ cov @ to_new.mT
    new_sd = np.einsum("dgaa->dga", cov) ** 0.5
    found = {
        "ability_scale": site("ability_scale") * np.linalg.norm(linear[:, :, 0], axis=-1),
        "discrimination_mean": mean[..., 0],
        "discrimination_scale": new_sd[..., 0],
        "loading_scale": new_sd[:, 0, 1:-1],
        "intercept_mean": mean[..., -1],
        "intercept_scale": new_sd[..., -1],
        "item_correlation": cov[..., 0, -1] / (new_sd[..., 0] * new_sd[..., -1] + 1e-30),
    }
    if "intercept_correlation" in draws:  # The metrics share a slope, up to their units.
        old, shared = sd[..., -1], origin[..., 0] * sd[..., 0]
        joint = draws["intercept_correlation"] * outer(old) + outer(shared)
        found["intercept_correlation"] = joint / outer(new_sd[..., -1])
    return {name: x.reshape(draws[name].shape) for name, x in found.items() if name in draws}


def _log_normal_populations(draws: Values, origin: np.ndarray, stretch: np.ndarray) -> Values:
    """A model of comparisons has log-normal slopes, which are independent of the intercepts."""
    moved = {"ability_scale": draws["ability_scale"] * stretch} if "ability_scale" in draws else {}
    for prefix in ("", "prompt_"):
        sites = [f"{prefix}{x}" for x in ("intercept_mean", "intercept_scale")]
        slopes = [f"{prefix}discrimination_{x}" for x in ("median", "scale")]
        if all(x in draws for x in sites + slopes):
            mean, sd, median, spread = (draws[x] for x in sites + slopes)
            rise = origin * median * np.exp(spread**2 / 2)
            moved[sites[0]] = mean + rise
            moved[sites[1]] = np.hypot(sd, rise * np.sqrt(np.expm1(spread**2)))
    return moved
