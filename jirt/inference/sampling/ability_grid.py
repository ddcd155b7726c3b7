"""For a sampler on many subjects with few answers each: integrate every ability out on one grid.

The likelihood is then two matrix products, and the sampler moves only the items.
"""

import numpy as np

from jirt.arrays import Array, Float, as_float, xp
from jirt.arrays.functions import dot, log_softmax, softmax
from jirt.inference.laplace.draws import Centre
from jirt.likelihoods.binomial import Binomial, Counts
from jirt.models import skew
from jirt.models.predictors import SUBJECTS

_REACH = 6.0  # SDs of the prior
_NODES_PER_SD = 2.5  # of the narrowest posterior


def size(centre: Centre) -> int:
    """The number of nodes that resolves every subject, or 0 where a grid would not serve."""
    design, plan, table, _, state = centre
    is_shared = plan.predictor.traits == 1 and design.pools_subjects
    if not (plan.by_subject and is_shared and plan.likelihood == Binomial()):
        return 0
    narrowest = table.get(SUBJECTS, state.units[SUBJECTS].cov).min()
    needed = (
        2 * _REACH * _NODES_PER_SD * np.sqrt(float(state.priors.subjects.cov.max()) / narrowest)
    )
    return next((count for count in (64, 128, 256) if count >= needed), 0)


def standard_nodes(count: int) -> np.ndarray:
    return np.linspace(-_REACH, _REACH, count)


def log_masses(skewness: Float[Array, " chain"], count: int) -> Float[Array, "chain node"]:
    return log_softmax(skew.log_density(standard_nodes(count)[None], skewness[:, None]))


def log_joint(
    cells: Counts, odds: Float[Array, "chain node item"], masses: Float[Array, "chain node"]
) -> Float[Array, "chain node subject"]:
    """The log probability of each subject's answers together with each node."""
    right, wrong = (Binomial().log_density(Counts(y, 1.0), odds) for y in (1.0, 0.0))
    answers = xp.concatenate([cells.successes, cells.trials - cells.successes], 1)
    both = xp.concatenate([right, wrong], -1)
    joint = dot(both.reshape(-1, both.shape[2]), answers.T).reshape(*odds.shape[:2], -1)
    return joint + as_float(masses)[..., None]


def draw(
    joint: Float[Array, "chain node subject"], uniform: Float[Array, "chain subject"]
) -> Array:
    """Each subject in SDs of the prior, by inverting its distribution over the grid's cells."""
    count, masses = joint.shape[1], softmax(joint, 1)
    starts = dot(np.tri(count, k=-1, dtype=np.float32), masses)
    uniform = xp.clip(uniform, 1e-6, 1 - 1e-5)[:, None]
    cells_passed = xp.clip((uniform - starts) / (masses + 1e-30), 0, 1).sum(1)
    return _REACH * (2 * (cells_passed - 0.5) / (count - 1) - 1)
