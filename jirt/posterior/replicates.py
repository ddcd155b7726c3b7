"""Tables that the fitted model might have produced, one at a time."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from jirt.data.cells import Cells
from jirt.likelihoods.binomial import Binomial
from jirt.likelihoods.ordinal import Ordinal
from jirt.models.curves import log_odds
from jirt.posterior.marking import Marking, traits_of
from jirt.support.progress import stage


def thinned(available: int, wanted: int) -> np.ndarray:
    """Positions spread over all the draws, with no mirrored pair where there are enough.

    The second half of Laplace's draws mirrors the first, so an even stride would pick pairs.
    """
    steps, pairs = np.arange(wanted), available // 2
    if wanted > pairs:
        return steps * available // wanted
    return steps * pairs // wanted + steps % 2 * (available - pairs)


def each_draw(
    draws: Mapping[str, np.ndarray], positions: np.ndarray, seed: int, label: str
) -> Iterator[tuple[Array, dict[str, np.ndarray]]]:
    """Yield a key and one draw's parameters for each position."""
    keys = jax.random.split(jax.random.key(seed), len(positions))
    with stage(label, len(positions)) as advance:
        for key, position in zip(keys, positions, strict=True):
            yield key, {name: x[position] for name, x in draws.items()}
            advance()


def stored(cells: Cells) -> tuple[Array, ...]:
    """The arrays of `cells` as subjects by items, for `Binomial.decode`."""
    return jax.device_put(tuple(x.T for x in cells.arrays))


@partial(jax.jit, static_argnames="family")
def replicate(
    family: Binomial, arrays: tuple[Array, ...], key: Array, draw: Mapping[str, Array]
) -> Array:
    """New successes in the same trials, as subjects by items."""
    trials, logit = family.decode(arrays).trials, log_odds(draw)
    if len(arrays) == 1:  # A single trial is much quicker to draw than a binomial count.
        return family.sample(key, 1, logit) * trials
    return family.sample(key, trials, logit, draw.get("repeat_correlation")).astype(trials.dtype)


def replicate_merits(
    marking: Marking, trials: np.ndarray, key: Array, draw: dict[str, Any]
) -> np.ndarray:
    """New scores of a LEGO or graded model, as merit. Arrays are by metric, item and subject."""

    def layered(name: str) -> np.ndarray:
        return draw[name].reshape(len(draw[name]), -1).T[..., None]

    level = layered("discrimination") * traits_of(draw).T[marking.trait]
    if marking.categories is not None:
        return marking.categories[np.asarray(Ordinal.sample(key, level + layered("threshold")))]
    logit, merits = level + layered("intercept"), np.empty(level.shape)
    root = np.linalg.cholesky(draw.get("residual_correlation", np.eye(len(logit))))
    errors = np.tensordot(root, jax.random.normal(key, logit.shape), 1)
    for number, (scale, latent) in enumerate(zip(marking.ranges, marking.latent, strict=True)):
        own, own_key = marking.trait == number, jax.random.fold_in(key, number)
        if latent is None:
            tries, sticky = np.maximum(trials[own], 1), draw.get("repeat_correlation")
            count = 1 if tries.max() == 1 else tries.astype(logit.dtype)
            merits[own] = Binomial().sample(own_key, count, logit[own], sticky) / tries
        else:
            noisy = logit[own] + draw["noise"].ravel()[number] * errors[own]
            merits[own] = scale.upwards(latent.recorded(noisy))
    return merits
