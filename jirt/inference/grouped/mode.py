"""A grouped model's joint mode, under the priors and the noise of its variational centre."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jirt.inference import backtracking
from jirt.inference.backtracking import Point
from jirt.inference.forces import Force
from jirt.inference.grouped import tile
from jirt.inference.grouped.centre import Centre, repeat_correlation
from jirt.models.gaussians import Gaussian, apply, inverse
from jirt.models.grouped.design import Design, Panel, logits


def _certain(means: Array) -> Gaussian:
    return Gaussian(means, jnp.zeros((*means.shape, means.shape[-1])))


def _penalise(prior: Gaussian, units: Array, force: Force) -> tuple[Array, Array, Array]:
    """Each unit's penalty, its gradient and its inverse curvature."""
    precision, offset = inverse(prior.cov), units - prior.mean[None]
    push = apply(precision, offset)
    return (push * offset).sum(1) / 2, push - force.pull, inverse(force.curvature + precision[None])


@jax.jit
def survey(design: Design, centre: Centre, point: Point) -> tuple[Array, Point, Point]:
    """The loss, as a term for each unit; its gradient; and each unit's inverse curvature."""
    structure, priors = design.structure, centre.priors
    correlation = repeat_correlation(design, centre.step.hyper)

    def visit(
        panel: Panel, arrays: tuple[Array, ...], group: Array, means: Array
    ) -> tuple[Any, Any]:
        family, cells = panel.family, panel.decode(arrays, priors.noise[group], correlation)
        traits = tile.by_layer(structure, _certain(point.subjects), group)
        linear = tile.linearise(structure, _certain(means))
        pressure = tile.press(family, cells, traits, linear.items, 1)
        force = tile.on_items(family, cells, pressure, traits, _certain(means), linear)
        penalty, *rest = _penalise(tile.of_group(priors.items, group), means, force)
        density = family.log_density(cells, logits(traits.mean, linear.items.mean)).sum((0, 2))
        return tile.on_subjects(structure, pressure, traits, linear.items), (
            penalty - density,
            *rest,
        )

    force, items = tile.walk(design, visit, point.items)
    subjects = _penalise(priors.subjects, point.subjects, tile.whole(structure, force))
    return (
        jnp.append(subjects[0], items[0]),
        Point(subjects[1], items[1], point.shared),
        Point(subjects[2], items[2], point.shared[..., None]),
    )


def solve(
    design: Design, centre: Centre, tol: float, max_sweeps: int
) -> tuple[Point, np.ndarray, bool]:
    """Return the point, the loss at each sweep, and whether it converged."""
    subjects, items = (np.asarray(side.mean) for side in centre.units)
    first = Point(subjects, items, np.zeros((0, 1)))
    return backtracking.descend(lambda x: survey(design, centre, x), first, tol, max_sweeps)
