"""The sites of a model of comparisons, on the reporting scale."""

from collections.abc import Mapping

import numpy as np

from jirt.likelihoods import comparisons
from jirt.models.pairwise.base import PairwiseModel
from jirt.models.pairwise.hyperpriors import COHORT_SITES
from jirt.models.standardise import standard


def report(model: PairwiseModel, sites: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Standardise draws, which come first. No chance changes."""
    ability, _, unit = standard(model, sites["ability"])
    values = {x: sites[x] for x in sites if x not in COHORT_SITES} | {"ability": ability}
    if "ability_scale" in sites:
        values["ability_scale"] = sites["ability_scale"] / unit
    if model._has_items:
        values["discrimination"] = sites["discrimination"] * unit[:, None]
    if "intercept_mean" in sites:
        values["discrimination_median"] = unit
    if "gamma" in sites:
        median = comparisons.held(sites, "prompt_discrimination_median")
        values["prompt_discrimination_median"] = median * unit
    return values
