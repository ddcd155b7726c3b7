"""For NUTS on many subjects with few answers each: integrate every ability out on one grid.

The likelihood is then two matrix products, and the sampler moves only the items.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jirt.inference.laplace.draws import Centre
from jirt.likelihoods.binomial import Binomial, Counts
from jirt.models import skew
from jirt.models.gaussians import dot
from jirt.models.populations import Prior
from jirt.models.predictors import SUBJECTS
from jirt.models.spec import Spec

_REACH = 6.0  # SDs of the prior
_NODES_PER_SD = 2.5  # of the narrowest posterior


def size(centre: Centre) -> int:
    """The number of nodes that resolves every subject, or 0 where a grid would not serve."""
    design, plan, table, _, state = centre
    is_shared = plan.predictor.traits == 1 and not design.has_cohorts
    if not (plan.by_subject and is_shared and plan.likelihood == Binomial()):
        return 0
    narrowest = table.get(SUBJECTS, state.units[SUBJECTS].cov).min()
    needed = (
        2 * _REACH * _NODES_PER_SD * np.sqrt(float(state.priors.subjects.cov.max()) / narrowest)
    )
    return next((count for count in (64, 128, 256) if count >= needed), 0)


def _nodes(prior: Prior, standard: Array | np.ndarray) -> Array:
    return prior.coefficients[0, 0, 0] + jnp.sqrt(prior.cov[0, 0, 0]) * standard


def log_joint(
    spec: Spec, cells: Counts, items: dict[str, Array], prior: Prior, skewness: Array, count: int
) -> Float[Array, "subject node"]:
    """The log probability of each subject's answers together with each node."""
    standard = np.linspace(-_REACH, _REACH, count)
    values = spec.predictor.decode(SUBJECTS, _nodes(prior, standard)[None]) | items
    odds = spec.predictor.table(values, jnp.zeros((), int))[0].T
    right, wrong = (
        spec.likelihood.log_density(Counts(y, jnp.ones(())), odds) for y in jnp.array([1.0, 0.0])
    )
    joint = dot(cells.successes, right) + dot(cells.trials - cells.successes, wrong)
    return joint + jax.nn.log_softmax(skew.log_density(jnp.asarray(standard), skewness))[None]


def draw(joint: Float[Array, "subject node"], prior: Prior, key: Array) -> Array:
    """Draw each subject's coordinate, by inverting its distribution over the cells of the grid."""
    count = joint.shape[1]
    masses = jax.nn.softmax(joint, axis=1)
    starts = dot(masses, jnp.triu(jnp.ones((count, count)), 1))
    uniform = jax.random.uniform(key, (len(joint), 1), minval=1e-6, maxval=1 - 1e-5)
    cells_passed = jnp.clip((uniform - starts) / (masses + 1e-30), 0, 1).sum(1)
    return _nodes(prior, _REACH * (2 * (cells_passed - 0.5) / (count - 1) - 1))
