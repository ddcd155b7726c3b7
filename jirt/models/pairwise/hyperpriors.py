"""The scalar sites of the models of comparisons."""

import math
from functools import cache
from typing import Any

from jirt.arrays import Array, xp
from jirt.arrays.functions import logit
from jirt.likelihoods.binomial import REPEAT_SITE
from jirt.likelihoods.comparisons import USUAL_GAMMA
from jirt.likelihoods.hyperpriors import Beta, Hyperprior, LogNormal, Normal
from jirt.models.cohorts import COHORT_SD
from jirt.models.links import Link

COHORT_SITES = tuple(f"item_cohort_effect_{k}" for k in range(1, 9))  # one for each covariate
# The mean and SD of a normal prior, on the site itself or on its logarithm.
_SIGNED = {
    "intercept_mean": (0.0, 2.5),
    "prompt_intercept_mean": (0.0, 1.5),
    "reward_mean": (-1.0, 3.0),
    "position": (0.0, 0.5),
} | dict.fromkeys(COHORT_SITES, (0.0, COHORT_SD))
_POSITIVE = {
    "ability_scale": (0.0, 0.75),
    "discrimination_scale": (-0.9, 0.5),
    "intercept_scale": (0.5, 0.75),
    "prompt_discrimination_median": (0.0, 0.5),
    "prompt_discrimination_scale": (-0.9, 0.4),
    "prompt_intercept_scale": (0.2, 0.4),
    "gamma": (math.log(USUAL_GAMMA), 0.6),
    "vote_weight": (0.0, 1.0),
    "reward_level_scale": (-1.0, 1.0),
    "reward_noise": (-0.5, 1.0),
    "tie_weight": (0.0, 2.0),
    "both_bad_weight": (0.0, 2.0),
    "interaction_scale": (-0.7, 0.75),
}
SITES = (*_POSITIVE, *_SIGNED, REPEAT_SITE)


def default_prior(site: str) -> Hyperprior:
    if site == REPEAT_SITE:
        return Beta(1.0, 1.0)
    return Normal(*_SIGNED[site]) if site in _SIGNED else LogNormal(*_POSITIVE[site])


@cache
def default_link(site: str) -> Link:
    return Link(default_prior(site))


def unconstrain(site: str, value: Any) -> Array:
    """The engines' coordinate for a site, which may lie anywhere on the real line."""
    return value if site in _SIGNED else logit(value) if site == REPEAT_SITE else xp.log(value)


def constrain(site: str, raw: Any, xp: Any = xp) -> Any:
    if site in _SIGNED:
        return raw
    return 1 / (1 + xp.exp(-raw)) if site == REPEAT_SITE else xp.exp(raw)


def cohort_shift(hyper: Any, covariates: Any) -> Any:
    """Of the prior mean of an intercept. The covariates are along the last axis."""
    return sum(hyper[x] * covariates[..., k] for k, x in enumerate(COHORT_SITES) if x in hyper)
