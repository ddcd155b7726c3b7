"""The short chains within a default fit."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jirt.inference.sampling import nuts


class Normal(NamedTuple):
    sd: np.ndarray

    def size(self):
        return len(self.sd)


def potential(normal, position):
    return jnp.square(position / normal.sd).sum() / 2


TARGET = nuts.Target(potential, lambda normal, position, key: position, langevin_steps=6)


def sampled(sd, draws):
    return nuts.sample_briefly(TARGET, Normal(sd), draws, jax.random.key(0), 100, lambda x: x)


def test_langevin_dynamics_draw_from_a_gaussian():
    sd = np.array([0.4, 1, 3])
    draws, warnings = sampled(sd, 6000)
    assert not warnings
    np.testing.assert_allclose(draws.std(0), sd, rtol=0.07)
    np.testing.assert_allclose(draws.mean(0) / sd, 0, atol=0.1)


@pytest.mark.parametrize("draws", [20, 400])
def test_chains_that_never_move_are_reported(draws):
    (warning,) = sampled(np.full(3, np.nan), draws)[1]
    assert "100% divergent" in warning
