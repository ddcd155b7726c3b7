"""Where a normal population or a Gaussian posterior would give wrong intervals.

benchmarks/coverage_study.py measures the coverage that results.
"""

import numpy as np

from jirt.inference.laplace.draws import Centre
from jirt.inference.laplace.few_subjects import find_patterns
from jirt.inference.sampling import ability_grid
from jirt.models.predictors import ITEMS, SUBJECTS

_MOST_SAMPLED = 10**6  # cells, observed or not: a few minutes on two cores
# On a grid of abilities the work is matrix products; a node's exponential costs so many items.
_PRODUCTS_A_CELL, _ITEMS_A_NODE = 1000, 50
_LEAST_Z, _LEAST_BIAS = 2.5, 1.0
_FEWEST_ITEMS, _MANY_SUBJECTS = 10, 50
# An item's answers times a subject's: in a sparse table, and in cohorts with several dimensions.
_FEWEST_ANSWERS, _FEWEST_FOR_DIMS = 1500, 10_000
_SPARSE_BELOW = 0.4  # of the cells


def can_sample(centre: Centre) -> bool:
    subjects, items = centre.table.shape
    cells = subjects * items * centre.plan.predictor.layers
    if centre.table.placement.shared:
        return False
    if cells <= _MOST_SAMPLED:
        return True
    on_grid = ability_grid.size(centre) * subjects * (items + _ITEMS_A_NODE)
    return 0 < on_grid <= _PRODUCTS_A_CELL * _MOST_SAMPLED


def shows_skew(centre: Centre) -> bool:
    """Whether abilities are skewed, and uncertain enough for a normal prior to bias the items.

    The test is of the posterior mean of the third Hermite polynomial, which is the score for
    skewness. The bias grows with that, and with how far the prior shrinks each ability.
    """
    design, plan, table, _, state = centre
    if plan.predictor.traits > 1 or not design.pools_subjects or "ability" in plan.predictor.given:
        return False
    if design.model.abilities is not None:  # The user chose.
        return False
    mean, cov = table.get(SUBJECTS, state.units[SUBJECTS])
    scale, answered = (
        float(state.priors.subjects.cov[0, 0, 0]),
        table.placement.total(design.cells.answers[1]) > 0,
    )
    mean, variance = mean[answered, 0] / scale**0.5, cov[answered, 0, 0] / scale
    scores = mean**3 - 3 * mean * (1 - variance)
    # Under a normal population, each has variance 6 times the cube of its reliability.
    z = abs(scores.sum()) / np.sqrt(6 * ((1 - variance).clip(0) ** 3).sum() + 1e-12)
    return bool(z > _LEAST_Z and z * np.sqrt(variance.mean()) > _LEAST_BIAS)


def too_narrow(centre: Centre) -> list[str]:
    """The variables whose posterior is too far from Gaussian.

    A higher floor goes with a steeper slope, along a curve, and a skew biases all the items. One
    cohort's dimensions can turn against another's. With a handful of items, or few answers on both
    sides of a sparse table, each slope's posterior has a long tail, and their spread is ill known.
    Under a bounded prior, a posterior can pile up at a bound. A handful of subjects need the
    quadrature of `few_subjects`, which covariates rule out.
    """
    predictor, (subjects, items) = centre.plan.predictor, centre.table.shape
    if predictor.learns_asymptotes or shows_skew(centre):
        return [*predictor.layouts[ITEMS], "difficulty"]
    if bounded := list(filter(predictor.given.is_bounded, ("discrimination", "intercept"))):
        return bounded
    if any(centre.design.covariates) and find_patterns(centre.design):
        return ["ability"]
    share = centre.table.count / (subjects * items)
    answers = share * centre.table.count
    if predictor.dims > 1 and centre.design.has_cohorts and answers < _FEWEST_FOR_DIMS:
        return ["discrimination", "loading", "factor"]
    is_short = items < _FEWEST_ITEMS and subjects >= _MANY_SUBJECTS and predictor.traits == 1
    is_thin = share < _SPARSE_BELOW and answers < _FEWEST_ANSWERS
    return ["discrimination"] if predictor.slopes and (is_short or is_thin) else []
