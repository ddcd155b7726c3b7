"""The covariates' effects as they are reported: in their own units, and as shares of variance."""

from collections.abc import Mapping

import numpy as np

from jirt.models.covariates import ROLES, Covariates


def in_own_units(covariates: Covariates, effects: np.ndarray) -> np.ndarray:
    """By draw. A category's are measured from the mean of the levels that have scores."""
    found = effects / covariates.unit[None]
    for columns, has_scores in covariates.levels:
        found[:, columns] -= found[:, columns][:, has_scores].mean(1, keepdims=True)
    return found[:, covariates.term_of < covariates.asked]


def covariances(covariates: Covariates, effects: np.ndarray) -> np.ndarray:
    """By draw, each term's covariance with the fitted values. They add up to the variance."""
    gram = covariates.columns.gram
    products = (effects * (effects.astype(gram.dtype) @ gram)).astype(float)
    firsts = np.unique(covariates.term_of, return_index=True)[1]
    return np.add.reduceat(products, firsts, axis=1)


def shares(covariates: Covariates, effects: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """Of the variance, given the `rest` of it: for all the terms, and for each (Pratt, 1987)."""
    parts = covariances(covariates, effects)
    found = parts[:, : covariates.asked] / (parts.sum(1) + rest)[:, None]
    return np.c_[found.sum(1), found]


def without_scales(values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The sites of the regressions' priors are in no unit that an analyst could use."""
    hidden = "_cohort_effect", "_fitted_effect", "_effect_scale", "_effect_term_scale"
    names = tuple(role + x for role in ROLES for x in hidden)
    return {name: x for name, x in values.items() if not name.startswith(names)}
