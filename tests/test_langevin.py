"""The short chains within a default fit."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats

from jirt.arrays import random, xp
from jirt.arrays.backend import JAX, NUMPY, using
from jirt.inference.sampling import langevin
from jirt.inference.sampling.brief import sample_briefly


class Normal(NamedTuple):
    sd: np.ndarray

    def size(self):
        return len(self.sd)


NORMAL = langevin.Target(
    lambda normal, x: ((x / normal.sd[None]) ** 2).sum(1) / 2,
    lambda normal, x: x / normal.sd[None] ** 2,
    steps=6,
)
LOG_OF_EXPONENTIAL = langevin.Target(
    lambda _, x: (xp.exp(x) - x).sum(1), lambda _, x: xp.exp(x) - 1, steps=8, is_adjusted=True
)


def sampled(target, sd, draws, backend=NUMPY):
    run = partial(langevin.sample, target, Normal(sd), random.key(0), 1)
    with using(backend):
        return sample_briefly(run, draws, 2, 100, lambda x: x)


@pytest.mark.parametrize("backend", [NUMPY, JAX], ids=["numpy", "jax"])
def test_langevin_dynamics_draw_from_a_gaussian(backend):
    sd = np.array([0.4, 1, 3])
    draws, warnings = sampled(NORMAL, sd, 6000, backend)
    assert not warnings
    np.testing.assert_allclose(draws.std(0), sd, rtol=0.07)
    np.testing.assert_allclose(draws.mean(0) / sd, 0, atol=0.1)


def test_adjusted_chains_draw_from_a_skewed_density():
    draws, warnings = sampled(LOG_OF_EXPONENTIAL, np.ones(5), 6000)
    assert not warnings
    assert stats.kstest(np.exp(draws).ravel(), "expon").statistic < 0.02


@pytest.mark.parametrize("draws", [20, 400])
def test_chains_that_never_move_are_reported(draws):
    (warning,) = sampled(NORMAL, np.full(3, np.nan), draws)[1]
    assert "100% divergent" in warning
