"""What the regimes of Laplace share: the centre that they take, their result and their noise."""

from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jirt.inference.plan import Plan
from jirt.inference.tiling.table import Table
from jirt.inference.variational.loop import Problem, VariationalState
from jirt.models.design import Design


class Centre(NamedTuple):
    """A finished search, with what it was a search of."""

    design: Design
    plan: Plan
    table: Table
    problem: Problem
    state: VariationalState


class Draws(NamedTuple):
    """Of the coordinates, on the model's own scale."""

    subjects: Float[np.ndarray, "subject coordinate draw"]
    items: Float[np.ndarray, "item coordinate draw"]
    hyper: Float[np.ndarray, "hyper draw"]


class Sample(NamedTuple):
    draws: Draws
    curvature: Literal["variational", "quadrature", "blockwise", "linked", "sampled"]
    step: float | None = None  # how far a last Newton step moved the centre, in SDs
    warnings: tuple[str, ...] = ()


def mirrored(half: np.ndarray, draws: int) -> np.ndarray:
    """Antithetic pairs along the last axis, so that posterior means hardly depend on the seed."""
    return np.concatenate([half, -half], axis=-1)[..., :draws]


def noise_by_unit(
    key: Array, numbers: Array, size: int, draws: int
) -> Float[Array, "unit size draw"]:
    """Mirrored standard normals that depend on each unit's number alone, and so on no tiling."""
    shape = size, (draws + 1) // 2
    half = jax.vmap(lambda x: jax.random.normal(jax.random.fold_in(key, x), shape))(numbers)
    return jnp.concatenate([half, -half], axis=-1)[..., :draws]
