"""What the regimes of Laplace share: the centre that they take, their result and their noise."""

from typing import Literal, NamedTuple

import numpy as np

from jirt.arrays import Array, Float, random, xp
from jirt.arrays.backend import float_type
from jirt.arrays.random import Key
from jirt.arrays.threads import in_threads
from jirt.inference.plan import Plan
from jirt.inference.tiling.table import Table
from jirt.inference.variational.loop import Problem, VariationalState
from jirt.models.design import Design

_BLOCK = 512  # units that take their noise from one stream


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
    effects: Float[np.ndarray, "column draw"] | None = None  # of the subjects, then of the items


class Sample(NamedTuple):
    draws: Draws
    curvature: Literal["variational", "quadrature", "blockwise", "linked", "sampled"]
    step: float | None = None  # how far a last Newton step moved the centre, in SDs
    warnings: tuple[str, ...] = ()


def mirrored(half: Array, draws: int) -> Array:
    """Antithetic pairs along the last axis, so that posterior means hardly depend on the seed."""
    join = np.concatenate if isinstance(half, np.ndarray) else xp.concatenate
    return join([half, -half], axis=-1)[..., :draws]


def noise_by_unit(
    key: Key, units: range, size: int, draws: int
) -> Float[np.ndarray, "unit size half"]:
    """Standard normals to be `mirrored`. They follow from a unit's number, whatever the tiling."""
    blocks = range(units.start // _BLOCK, -(-units.stop // _BLOCK))
    noise = np.empty((len(blocks) * _BLOCK, size, (draws + 1) // 2), float_type())

    def fill(block: int) -> None:
        own = noise[(block - blocks.start) * _BLOCK :][: min(_BLOCK, units.stop - block * _BLOCK)]
        random.generator(random.fold_in(key, block)).standard_normal(dtype=own.dtype, out=own)

    list(in_threads(fill, blocks))
    return noise[units.start % _BLOCK :][: len(units)]
