"""Expected scores, averaged over draws without ever holding draws by subjects by items."""

from collections.abc import Mapping
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from jirt.models.blocking import tile_cells
from jirt.models.curves import log_odds
from jirt.models.families import Binomial
from jirt.models.scale import DIMS
from jirt.support.progress import stage


@partial(jax.jit, static_argnames="family")
def _block_mean(family: Binomial, draws: dict[str, Array]) -> Float[Array, "subject item"]:
    def add(total: Array, draw: dict[str, Array]) -> tuple[Array, None]:
        return total + family.mean(log_odds(draw)), None

    (count, subjects), items = draws["ability"].shape, draws["intercept"].shape[1]
    zeros = jnp.zeros((subjects, items), draws["ability"].dtype)
    return lax.scan(add, zeros, draws, unroll=4)[0] / count


def mean_scores(family: Binomial, draws: Mapping[str, np.ndarray]) -> np.ndarray:
    """The posterior mean score of each subject on each item, from arrays with the draw first."""
    subjects, items = draws["ability"].shape[1], draws["intercept"].shape[1]
    of_subjects = {name: x for name, x in draws.items() if "subject" in DIMS.get(name, ())}
    of_items = jax.device_put(
        {name: x for name, x in draws.items() if "item" in DIMS.get(name, ())}
    )
    height = min(subjects, max(1, tile_cells() // items))
    scores = np.empty((subjects, items))
    starts = range(0, subjects, height)
    with stage("Predicting", len(starts)) as advance:
        for start in starts:
            # The last block overlaps the one before, so that one shape is compiled.
            rows = slice(min(start, subjects - height), start + height)
            block = {name: x[:, rows] for name, x in of_subjects.items()}
            scores[rows] = _block_mean(family, block | of_items)
            advance()
    return scores
