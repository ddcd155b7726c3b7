"""The MM solver for the other models: asymptotes, several dimensions, correlated repeats, priors.

With asymptotes no parabola bounds the loss. So each unit steps on Fisher's curvature, a
quasi-Newton correction takes up the slow directions, and a step uphill is halved.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logit

from jirt.inference import cubature, repeats, variational
from jirt.inference.expectation import flat
from jirt.inference.forces import Force
from jirt.inference.joint_mode import binary_mm
from jirt.inference.lbfgs import Point, minimise_by_blocks
from jirt.inference.plan import Plan, make_plan
from jirt.inference.tiling.table import Table
from jirt.inference.tiling.tiles import Tiles, dot, scan_tiles
from jirt.models.gaussians import inverse, outer
from jirt.models.hierarchical import ITEMS, Hierarchical

_MEMORY, _LONGEST_STEP, _MOST_HALVINGS = 10, 2.0, 12
_POOL_SD, _POOL_MEAN_SD = 0.4, 1.5
_FEWEST_TO_POOL, _POOL_SWEEPS = 100, 40
_POOL_MEANS = {"guessing": 0.15, "ceiling": 0.93}


class Penalty(NamedTuple):
    """A Gaussian on each of an item's coordinates. One that is pooled is centred on its mean."""

    centre: Array
    precision: Array
    pooled: Array
    on_subjects: Array  # their precision, about 0


def _marginal_pools(
    model: Hierarchical, table: Table, seed: tuple[np.ndarray, np.ndarray]
) -> np.ndarray | None:
    """The asymptotes' means with the units integrated out, where the joint mode cannot find them.

    With few answers a unit, the units fit the guesses themselves, and the floors fall to 0.
    """
    answers = table.count / max(table.shape)
    if not model._learnt_asymptotes or answers >= _FEWEST_TO_POOL:
        return None
    plan = make_plan(model, table)
    search = variational.solve(plan, plan.arrange(table), seed, _POOL_SWEEPS)
    return np.asarray(search.centre.expansion.value.items.mean)


def penalty_for(model: Hierarchical, table: Table, pools: np.ndarray | None) -> Penalty:
    """`pools` holds a centre for each of an item's coordinates; the asymptotes then keep theirs."""
    answers = table.count
    # Noise alone gives the residuals singular values of about this size, times their SD.
    noise = np.sqrt(answers / np.array(table.shape)).sum()
    signed = getattr(model, "slopes", None) == "signed"
    usual = {
        "discrimination": (float(signed), binary_mm.slope_precision(model, table), 0),
        "loading": (0, max((0.2 * noise) ** 2, 4), 0),
        "intercept": (0, binary_mm.INTERCEPT_PRECISION, 0),
    } | {site: (float(logit(x)), _POOL_SD**-2, 1) for site, x in _POOL_MEANS.items()}
    rows = []
    for site, at in model._layouts[ITEMS].items():
        width = at.stop - at.start if isinstance(at, slice) else 1
        rows += [(0, 1, 0) if site in model._given else usual[site]] * width
    # Asymptotes go with widely spread abilities, so a penalty on the spread would remove them.
    loose = model._learnt_asymptotes and "ability" not in model._given
    on_subjects = np.clip(20 * table.shape[0] / answers, 1 / 9, 1) if loose else 1.0
    centre, precision, pooled = np.array(rows, float).T
    if pools is not None:
        centre, pooled = np.where(pooled, pools, centre), 0 * pooled
    return Penalty(*jax.device_put((centre, precision, pooled, np.array(on_subjects))))


def _likelihood(
    plan: Plan, tile: Tiles, items: Array, subjects: Array
) -> tuple[Array, Force, Force]:
    """Each item's log-likelihood, and the forces on the items and on the subjects."""
    family = plan.model.likelihood
    if not plan.model._bilinear:
        size = plan.sizes[0]
        point = [*items.T[:, None, None, :], *subjects.T[:, None, :, None]]
        density = family.log_density(cubature.cells_of(plan, tile), cubature.log_odds(plan, point))
        linearised = cubature.linearise(plan, tile, point)
        scores, information = linearised.scores(), linearised.information()
        return (
            density[0].sum(0),
            Force(scores[:size].sum(1).T, information[:size, :size].sum(2).T),
            Force(scores[size:].sum(2).T, information[size:, size:].sum(3).T),
        )

    def force(residual: Array, weight: Array, others: Array) -> Force:
        curvature = dot(weight, flat(outer(others)))
        return Force(dot(residual, others), curvature.reshape(len(weight), *outer(others[0]).shape))

    subject_free, item_free = plan.model._free
    subjects = jnp.pad(subjects, [(0, 0), (0, 1)], constant_values=1)
    items = jnp.pad(items, [(0, 0), (item_free.start, 0)], constant_values=1)
    cells, odds = family.decode(tile), dot(items, subjects.T)
    residual, weight = family.derivatives(cells, odds)
    return (
        dot(family.log_density(cells, odds), jnp.ones(len(subjects))),
        force(residual, weight, subjects[:, item_free]),
        force(residual.T, weight.T, items[:, subject_free]),
    )


@partial(jax.jit, static_argnames="plan")
def survey(plan: Plan, tiles: Tiles, penalty: Penalty, point: Point) -> tuple[Array, Point, Point]:
    """The loss, as a term for each unit; its gradient; and each unit's inverse curvature."""
    model = plan.model

    def sweep(repeat: Array) -> tuple[Array, tuple[Force, Force]]:
        def visit(tile: Tiles, items: Array, _: Array) -> tuple[Force, tuple[Array, Force]]:
            density, on_items, on_subjects = _likelihood(plan, tile, items, point.subjects)
            return on_subjects, (density, on_items)

        on_subjects, (density, on_items) = scan_tiles(
            visit,
            repeats.attach(model, tiles, repeat),
            point.items,
            Force.none(*point.subjects.shape),
        )
        prior = repeats.constrain(model, repeat)[1]
        return -jnp.append(density, prior), (on_subjects, on_items)

    def penalties(subjects: Array, items: Array) -> Array:
        level = penalty.pooled * (items.mean(0) - penalty.centre)
        gap = items - (penalty.centre + level)[None]
        terms = (
            penalty.on_subjects * (subjects**2).sum(1),
            dot(gap**2, penalty.precision),
            (level / _POOL_MEAN_SD) ** 2,
        )
        return jnp.concatenate(terms) / 2

    loss, forces = sweep(point.shared[:, 0])
    pushes = jax.grad(lambda *x: penalties(*x).sum(), (0, 1))(*point[:2])
    stiffness = penalty.on_subjects * jnp.eye(point.subjects.shape[1]), jnp.diag(penalty.precision)
    gradient = [push - force.pull for push, force in zip(pushes, forces, strict=True)]
    spread = [
        inverse(force.curvature + x[None]) for x, force in zip(stiffness, forces, strict=True)
    ]

    first = second = jnp.zeros(0)
    if len(point.shared):

        def slope(repeat: Array) -> Array:
            return jax.jvp(lambda x: sweep(x)[0].sum(), (repeat,), (jnp.ones(1),))[1]

        first, second = jax.jvp(slope, (point.shared[:, 0],), (jnp.ones(1),))
    # The second bound keeps the correlation's step under 1.
    second = jnp.maximum(jnp.abs(second), jnp.abs(first) + 0.25)
    return (
        jnp.concatenate([loss, penalties(*point[:2])]),
        Point(gradient[0], gradient[1], first.reshape(-1, 1)),
        Point(spread[0], spread[1], 1 / second.reshape(-1, 1, 1)),
    )


def solve(
    model: Hierarchical,
    table: Table,
    seed: tuple[np.ndarray, np.ndarray],
    tol: float,
    max_sweeps: int,
) -> tuple[Point, np.ndarray, bool]:
    """Return the point, the loss at each sweep, and whether it converged."""
    plan = Plan(model, by_subject=False, thin=False, nodes=1)
    table = replace(table, padded=False)
    tiles = plan.arrange(table).tiles
    penalty = penalty_for(model, table, _marginal_pools(model, table, seed))
    first = Point(*seed, np.zeros((int(model._correlates(table.cells)), 1)))
    return descend(partial(survey, plan, tiles, penalty), first, tol, max_sweeps)


def descend(survey: Any, first: Point, tol: float, max_sweeps: int) -> tuple:
    found = minimise_by_blocks(survey, first, tol, max_sweeps)
    return found.position, found.losses, found.status.converged
