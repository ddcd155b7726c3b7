"""The covariates' effects as they are reported: in their own units, and as shares of variance."""

from collections.abc import Mapping

import numpy as np

from jirt.models.covariates import Covariates


def in_own_units(covariates: Covariates, effects: np.ndarray) -> np.ndarray:
    """By draw. A category's are measured from the mean of the levels that have scores."""
    found = effects / covariates.unit[None]
    for columns, has_scores in covariates.levels:
        found[:, columns] -= found[:, columns[has_scores > 0]].mean(1, keepdims=True)
    return found


def explained(covariates: Covariates, effects: np.ndarray) -> np.ndarray:
    """By draw: the variance of the fitted values, and then each term's covariance with them.

    So the terms' parts add up to the whole (Pratt, 1987).
    """
    gram = covariates.columns.gram
    products = (effects * (effects.astype(gram.dtype) @ gram)).astype(float)
    firsts = np.unique(covariates.term_of, return_index=True)[1]
    by_term = np.add.reduceat(products, firsts, axis=1)
    return np.c_[by_term.sum(1), by_term]


def without_scales(values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The sites of the regressions' priors are in no unit that an analyst could use."""
    hidden = "_cohort_effect", "_fitted_effect", "_effect_scale", "_effect_term_scale"
    names = tuple(role + x for role in ("subject", "item") for x in hidden)
    return {name: x for name, x in values.items() if not name.startswith(names)}
