"""Draw a simulation's scores from their logits."""

from typing import Any

import jax
import numpy as np

from jirt.arrays import Float, jit
from jirt.arrays.backend import JAX, using
from jirt.likelihoods.base import Likelihood

_FEWEST = 2**15  # cells


@jit(static=("likelihood", "trials"))
def _sample(likelihood: Likelihood, key: Any, trials: int, logit: Any, parameter: Any) -> Any:
    return likelihood.sample(key, trials, logit, parameter)


@using(JAX)
def draw_scores(
    likelihood: Likelihood,
    seed: int,
    stream: int | None,
    logit: Float[np.ndarray, "layer *cell"],
    trials: int = 1,
    correlation: float = 0.0,
) -> Float[np.ndarray, "*cell"]:
    """The cells are padded to a power of 2, so that few shapes are compiled."""
    key, count = jax.random.key(seed), logit[0].size
    key = key if stream is None else jax.random.fold_in(key, stream)
    padding = max(2 ** (count - 1).bit_length(), _FEWEST) - count
    padded = np.pad(logit.reshape(len(logit), -1), [(0, 0), (0, padding)])
    drawn = _sample(likelihood, key, trials, padded, correlation or None)
    return np.asarray(drawn)[0, :count].reshape(logit.shape[1:])
