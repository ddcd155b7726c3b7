"""For NUTS on many subjects with few answers each: integrate every ability out on one grid.

The likelihood is then two matrix products, and the sampler moves only the items.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jirt.inference.plan import Plan
from jirt.inference.tiling.tiles import dot
from jirt.inference.variational import Centre
from jirt.likelihoods.binomial import Counts
from jirt.models.curves import log_odds
from jirt.models.gaussians import Gaussian
from jirt.models.hierarchical import SUBJECTS, Hierarchical

_REACH = 6.0  # SDs of the prior
_NODES_PER_SD = 2.5  # of the narrowest posterior


def size(plan: Plan, centre: Centre) -> int:
    """The number of nodes that resolves every subject, or 0 where a grid would be slower."""
    if not plan.by_subject or plan.model._dims > 1 or len(centre.repeat.mean):
        return 0
    subjects, prior = jax.device_get((centre.units[0], centre.expansion.value.subjects))
    needed = 2 * _REACH * _NODES_PER_SD * np.sqrt(prior.cov[0, 0] / subjects.cov[:, 0, 0].min())
    return next((count for count in (64, 128, 256) if count >= needed), 0)


def _nodes(prior: Gaussian, standard: Array | np.ndarray) -> Array:
    return prior.mean[0] + jnp.sqrt(prior.cov[0, 0]) * standard


def log_joint(
    model: Hierarchical, cells: Counts, items: dict[str, Array], prior: Gaussian, count: int
) -> Float[Array, "subject node"]:
    """The log probability of each subject's answers together with each node."""
    standard = np.linspace(-_REACH, _REACH, count)
    odds = log_odds(model._decode(SUBJECTS, [_nodes(prior, standard)]) | items).T
    right, wrong = (
        model.likelihood.log_density(Counts(y, jnp.ones(())), odds) for y in jnp.array([1.0, 0.0])
    )
    joint = dot(cells.successes, right) + dot(cells.trials - cells.successes, wrong)
    return joint + jax.nn.log_softmax(-(standard**2) / 2)[None]


def draw(joint: Float[Array, "subject node"], prior: Gaussian, key: Array) -> Array:
    """Draw each subject's coordinate, by inverting its distribution over the cells of the grid."""
    count = joint.shape[1]
    masses = jax.nn.softmax(joint, axis=1)
    starts = dot(masses, jnp.triu(jnp.ones((count, count)), 1))
    uniform = jax.random.uniform(key, (len(joint), 1), minval=1e-6, maxval=1 - 1e-5)
    cells_passed = jnp.clip((uniform - starts) / (masses + 1e-30), 0, 1).sum(1)
    return _nodes(prior, _REACH * (2 * (cells_passed - 0.5) / (count - 1) - 1))
