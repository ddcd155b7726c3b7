"""Expected scores, averaged over draws without ever holding draws by subjects by items."""

from collections.abc import Mapping
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from jirt.models.blocking import tile_cells
from jirt.models.families import Binomial
from jirt.models.scale import slopes
from jirt.support.progress import stage


@partial(jax.jit, static_argnames="family")
def _block_mean(
    family: Binomial,
    ability: Float[Array, "draw subject"],
    slope: Float[Array, "draw item"],
    intercept: Float[Array, "draw item"],
) -> Float[Array, "subject item"]:
    def add(total: Array, draw: tuple[Array, Array, Array]) -> tuple[Array, None]:
        return total + family.mean(draw[0][:, None] * draw[1][None] + draw[2][None]), None

    zeros = jnp.zeros((ability.shape[1], slope.shape[1]), ability.dtype)
    return lax.scan(add, zeros, (ability, slope, intercept), unroll=4)[0] / len(ability)


def mean_scores(family: Binomial, draws: Mapping[str, np.ndarray]) -> np.ndarray:
    """The posterior mean score of each subject on each item, from arrays of draws by units."""
    ability = draws["ability"]
    subjects, items = ability.shape[1], draws["intercept"].shape[1]
    slope, intercept = jax.device_put((slopes(draws), draws["intercept"]))
    height = min(subjects, max(1, tile_cells() // items))
    scores = np.empty((subjects, items))
    starts = range(0, subjects, height)
    with stage("Predicting", len(starts)) as advance:
        for start in starts:
            # The last block overlaps the one before, so that one shape is compiled.
            rows = slice(min(start, subjects - height), start + height)
            scores[rows] = _block_mean(family, ability[:, rows], slope, intercept)
            advance()
    return scores
