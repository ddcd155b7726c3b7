"""Each item's slope with its sign left free, whatever the model allowed."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from jirt.analysis.auditing.cell_expectations import CellExpectations
from jirt.analysis.auditing.regression import Problems, solve
from jirt.posterior.free_slopes import partially_pooled

_VAGUE = 5.0  # times the typical scale


class Slopes(NamedTuple):
    mean: np.ndarray
    sd: np.ndarray
    negative: np.ndarray  # the probability


def own_slopes(expectations: CellExpectations) -> tuple[np.ndarray, np.ndarray]:
    """From each item's scores alone: the rise of `link` for one SD of ability, and its error."""
    level = expectations.standard_ability
    scale = max(float(np.abs(expectations.trend).mean()), 1e-6)
    observed = np.nan_to_num(expectations.observed).T
    offset = np.broadcast_to(expectations.link.mean(0)[:, None], observed.shape)
    design = np.stack([np.ones_like(level), level], 1)
    problems = Problems(
        observed,
        (expectations.prior_weight / expectations.dispersion[None]).T,
        offset,
        expectations.bounded,
    )
    found = solve(problems, design, _VAGUE * np.array([max(scale, expectations.link.std()), scale]))
    return found.coefficients[:, 1], np.linalg.inv(found.curvature)[:, 1, 1] ** 0.5


def signed_slopes(expectations: CellExpectations, draws: np.ndarray | None) -> Slopes:
    """`draws` are the fit's, if it left the sign free; else the items' own slopes are pooled."""
    if draws is not None:
        return Slopes(draws.mean(0, float), draws.std(0, float), (draws < 0).mean(0))
    mean, sd = partially_pooled(*own_slopes(expectations))
    return Slopes(mean, sd, ndtr(-mean / sd))
