"""The reporting scale: mean ability 0 and, where slopes are free, SD 1. No logit changes."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from jirt.arrays import jit, loops
from jirt.likelihoods.censored_normal import shrunk
from jirt.likelihoods.ordinal import gap_signs
from jirt.models import effect_sizes
from jirt.models.base import Model
from jirt.models.covariates import ROLES, Covariates
from jirt.models.orientation import orienting_maps
from jirt.models.populations import Prior, Units
from jirt.models.predictors import Thresholds
from jirt.models.spec import Spec

if TYPE_CHECKING:
    from jirt.models.design import Design

Values = dict[str, np.ndarray]


def slopes(values: Mapping[str, np.ndarray]) -> np.ndarray:
    """The discriminations, which are 1 in a model that has none."""
    if "discrimination" in values:
        return values["discrimination"]
    return np.broadcast_to(np.float32(1), values["intercept"].shape)


def difficulty(values: Mapping[str, np.ndarray]) -> np.ndarray:
    """The ability at which each item's logit is 0; NaN where the slope is 0."""
    slope, intercept = slopes(values), values["intercept"]
    return np.divide(-intercept, slope, out=np.full_like(intercept, np.nan), where=slope != 0)


def standard(model: Model, traits: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Standardise over the subjects, which are the second axis. Also return the mean and unit."""
    mean = traits.mean(1, float).astype(traits.dtype)
    centred = traits - mean[:, None]
    unit = np.sqrt(np.square(centred).mean(1, float))
    # Subjects that all score alike leave only rounding to magnify.
    unit = np.where((unit > 1e-4) & model._rescales(traits.shape[1]), unit, 1).astype(traits.dtype)
    return centred / unit[:, None], mean, unit


def standardise(
    model: Model, sites: Mapping[str, np.ndarray], design: "Design | None" = None
) -> Values:
    """Move each draw to the reporting scale. Any axes of chains and draws come first.

    With the `design`, items are in the units of the latent scores, and the hyperparameters follow
    where they can: not where a link lies between them and a site.
    """
    batch = sites["ability"].shape[:-1]
    values = {name: x.reshape(-1, *x.shape[len(batch) :]) for name, x in sites.items()}
    if "factor" in values:
        moved, mean, linear = _orient(model, values)
    else:
        moved, mean, unit = _rescale(model, values, design)
        linear = np.eye(mean.shape[1])[None] / unit[:, None]
    if design is not None:
        hyper = {site: values.get(site) for site in design.spec.hyperpriors()}
        is_whole = all(x is not None for x in hyper.values())
        if is_whole and design.spec.predictor.is_affine:
            moved |= _describe(design, hyper, values, mean, linear)  # type: ignore[arg-type]
        if any(design.covariates):
            moved |= _effects(design, hyper, values, linear)  # type: ignore[arg-type]
        values = {k: x for k, x in effect_sizes.without_scales(values).items() if k != "gap"}
    return {name: x.reshape(batch + x.shape[1:]) for name, x in (values | moved).items()}


def _rescale(
    model: Model, values: Values, design: "Design | None"
) -> tuple[Values, np.ndarray, np.ndarray]:
    """Each trait by itself. Also return their means and their units."""
    predictor = design.spec.predictor if design else None
    site, slope = predictor.ability if predictor else "ability", slopes(values)
    traits, mean, unit = standard(model, values[site].reshape(*values["ability"].shape, -1))
    if "discrimination" in model._given:  # Such a prior need not rule out the mirror image.
        mirrored = slope.mean(1) < 0
        traits[mirrored], unit[mirrored] = -traits[mirrored], -unit[mirrored]
    moved = {site: traits.reshape(values[site].shape)}
    if site != "ability":
        moved["ability"] = standard(model, values["ability"])[0]
    by_metric = values["intercept"].ndim > 2

    def per_item(by_trait: np.ndarray) -> np.ndarray:
        by_trait = by_trait.astype(traits.dtype)
        if by_metric:
            return by_trait[:, None]
        return (
            by_trait if design is None or mean.shape[1] == 1 else by_trait[:, design.scores.group]
        )

    slope = slope[..., None] if by_metric else slope
    moved["intercept"] = intercept = per_item(mean) * slope
    intercept += values["intercept"]
    score_unit = np.ones((1, 1))
    if design is not None and "noise" in values:
        score_unit = design.scores.unit[None]
        intercept *= per_item(score_unit)
        intercept += per_item(design.scores.origin[None])
    if model._free_slopes:
        moved["discrimination"] = per_item(unit * score_unit) * slope
    if isinstance(predictor, Thresholds):
        gaps = values.get("gap", np.zeros((*intercept.shape, 0), intercept.dtype))
        signs = gap_signs(predictor.layers, predictor.middle).astype(gaps.dtype)
        moved["threshold"] = intercept[..., None] + gaps @ signs.T
    return moved, mean, unit


def _orient(model: Model, values: Values) -> tuple[Values, np.ndarray, np.ndarray]:
    """Several dimensions together. Also return their means, and the map of the centred traits."""
    traits = np.concatenate([values["ability"][..., None], values["factor"]], axis=-1)
    loadings = np.concatenate([values["discrimination"][..., None], values["loading"]], axis=-1)
    mean = traits.mean(1, np.float64).astype(traits.dtype)
    traits -= mean[:, None]
    intercept = values["intercept"] + (loadings @ mean[..., None])[..., 0]
    linear = orienting_maps(traits, loadings, intercept)
    if not model._rescales(traits.shape[1]):  # Logits on an item of average slope.
        slope = (loadings.mean(1, keepdims=True) @ np.linalg.pinv(linear, 0))[..., 0]
        linear[:, 0] *= np.abs(slope)
    traits = traits @ linear.mT.astype(traits.dtype)
    loadings = loadings @ np.linalg.pinv(linear, 0).astype(loadings.dtype)
    moved = {"ability": traits[..., 0], "factor": traits[..., 1:], "intercept": intercept}
    return moved | {"discrimination": loadings[..., 0], "loading": loadings[..., 1:]}, mean, linear


@jit
def _priors(spec: Spec, hyper: Values) -> tuple[Prior, Prior]:
    return loops.batched(lambda draw: spec.priors(draw)[:2], hyper)


def _marginal(
    prior: Prior, units: Units, own: Covariates | None, effects: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """By draw and group, the mean and the covariance of a unit with random covariates."""
    (coefficients, cov), covariates = (np.asarray(x, float) for x in prior), units.covariates
    stretch = np.ones((len(cov), 1, covariates.shape[1], 1))
    if own is not None and effects is not None:  # The mean fitted values, at each draw's spread.
        typical = effects.mean(0, keepdims=True)
        covariates = np.c_[covariates[:, :-1], own.columns.values @ typical[0]]
        drawn, usual = (effect_sizes.explained(own, x)[:, 0] for x in (effects, typical))
        stretch[:, 0, -1, 0] = np.sqrt(np.maximum(drawn, 0) / (usual + 1e-30))
    members = [covariates[units.group == k] for k in range(cov.shape[1])]
    means = np.array([x.mean(0) for x in members])[None, :, None]
    spread = np.array([np.atleast_2d(np.cov(x.T, bias=True)) for x in members])[None]
    rates = stretch * coefficients
    return (means @ coefficients)[:, :, 0], cov + rates.mT @ spread @ rates


@jit
def _general_rate(spec: Spec, hyper: Values, direction: np.ndarray) -> np.ndarray:
    general = spec.subjects.residual.general  # type: ignore[attr-defined]
    return loops.batched(lambda draw, x: general(draw, x, x)[0], hyper, direction)


def _effects(design: "Design", hyper: Values, values: Values, linear: np.ndarray) -> Values:
    """Those of the covariates, in units of ability and of the intercept; and what they explain."""
    spec, found = design.spec, {}
    sides = zip(ROLES, _priors(spec, hyper), design.units, design.covariates, strict=True)
    for role, prior, units, own in sides:
        if own is None:
            continue
        effects, direction = values[f"{role}_effect"], np.asarray(prior.coefficients[:, :, -1])
        if role == "item":
            units_of_score = design.scores.unit if "noise" in values else np.ones(1)
            by_trait = -direction[..., direction.any((0, 1))].reshape(len(effects), -1)
            rate = (by_trait * units_of_score[None]).mean(1)
        elif spec.predictor.ability == "ability":
            rate = (linear[:, 0] * direction[:, 0]).sum(1)
        else:
            rate = np.asarray(_general_rate(spec, hyper, direction))[:, 0]
            rate = rate / standard(design.model, values["ability"])[2]
        found[f"{role}_effect"] = effect_sizes.in_own_units(own, effects) * rate[:, None]
        rest = np.einsum("dgaa->dga", _marginal(prior, units, own, 0 * effects[:1])[1])
        rest = (rest * (direction != 0)).sum((1, 2)) / (direction**2).sum((1, 2))
        explained = effect_sizes.explained(own, effects)
        found[f"{role}_variance_explained"] = explained / (explained[:, 0] + rest)[:, None]
    return {name: x.astype(values["ability"].dtype) for name, x in found.items()}


def _describe(
    design: "Design", hyper: Values, values: Values, mean: np.ndarray, linear: np.ndarray
) -> Values:
    """The populations' moments, once the traits are ``linear @ (traits - mean)``."""
    predictor, scores = design.spec.predictor, design.scores
    if not (named := {x for x in hyper if not x.startswith(("guessing", "slip", "repeat"))}):
        return {}
    regressions = design.covariates, [values.get(f"{role}_effect") for role in ROLES]
    priors = _priors(design.spec, hyper)
    (_, traits), (centre, cov) = map(_marginal, priors, design.units, *regressions)
    traits, (draws, groups, _) = linear @ traits[:, 0] @ linear.mT, centre.shape
    if predictor.slopes is None:  # As an item whose slope is always 1.
        centre, cov = np.insert(centre, 0, 1, -1), np.pad(cov, [(0, 0), (0, 0), (1, 0), (1, 0)])
    # By draw, group and trait: the new slope and intercept as linear maps of the old coordinates.
    axes, count, dims = np.eye(centre.shape[2]), predictor.intercepts, predictor.dims
    old_slopes, back = axes[np.r_[0, 2 : 1 + dims]], np.linalg.pinv(linear, 0)
    if dims == 1:
        back = np.einsum("daa->da", back).reshape(draws, groups, count, 1)
    score_unit = np.resize(scores.unit, (1, groups, count, 1))
    slope = (back.mT[:, None] if dims > 1 else back) @ old_slopes * score_unit
    level = (
        mean.reshape(draws, groups, count, dims) @ old_slopes + axes[1 : 1 + count]
    ) * score_unit

    def covariance(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.einsum("dgaa->dga", left @ cov @ right.mT).reshape(draws, -1)

    slope_sd, level_sd = covariance(slope, slope) ** 0.5, covariance(level, level) ** 0.5
    found = {
        "ability_scale": np.einsum("daa->da", traits) ** 0.5,
        "intercept_mean": (level @ centre[..., None]).reshape(draws, -1) + scores.origin[None],
        "intercept_scale": level_sd,
    }
    if predictor.slopes is not None:
        found["discrimination_mean"] = (slope @ centre[..., None]).reshape(draws, -1)
        found["discrimination_scale"] = slope_sd
    if "item_correlation" in named:
        between = covariance(slope[:, :, :1], level)
        found["item_correlation"] = between / (slope_sd[:, :groups] * level_sd)
    if "noise" in named:
        is_continuous = np.array(getattr(scores.likelihood, "is_continuous", [True] * count))
        found["noise"] = np.zeros_like(level_sd)
        found["noise"][:, is_continuous] = hyper["noise"].reshape(draws, -1)
        found["noise"] *= scores.unit[None]
    if predictor.ability == "ability":
        found = {name: x[:, 0] for name, x in found.items()}
    else:
        found[predictor.ability.replace("ability", "correlation")] = _correlation(traits)
    if dims > 1:
        found["loading_scale"] = slope_sd[:, 1:]
    if count > 1:
        found["intercept_correlation"] = _correlation((level @ cov @ level.mT)[:, 0])
        found["residual_correlation"] = shrunk(hyper["residual_correlation"])
    return {name: x.astype(mean.dtype) for name, x in found.items()}


def _correlation(cov: np.ndarray) -> np.ndarray:
    sd = np.einsum("daa->da", cov) ** 0.5
    return cov / sd[:, None] / sd[..., None]
