"""From a seed to the centre of a hierarchical model's posterior, and Gaussian draws around it."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jirt.data.cells import Cells
from jirt.inference import blockwise, dimensions, laplace, patterns, repeats, seeding, variational
from jirt.inference.axis import hold_to_scores
from jirt.inference.hyper import constrain
from jirt.inference.plan import Plan, make_plan, parameter_counts
from jirt.inference.tiles import Tiles, make_tiles
from jirt.models.base import REPEAT_SITE
from jirt.models.hierarchical import ITEMS, SUBJECTS, Hierarchical
from jirt.models.scale import slopes, standardise
from jirt.support.errors import DataError
from jirt.support.progress import stage
from jirt.support.text import counted

_LARGEST_KEPT = 20_000  # parameters on the smaller side: a 1.6 GB matrix, held a few times over
_FEWEST_FOR_ASYMPTOTES = 25  # answers a unit


class Approximation(NamedTuple):
    plan: Plan
    search: variational.Search
    sample: laplace.Sample | None

    def doubts(self) -> list[str]:
        assert self.sample is not None
        after = (
            f"After {counted(self.search.sweeps, 'sweep')} the centre of the posterior was still"
        )
        remedy = "raise `max_sweeps`, or use method='nuts'."
        if self.sample.curvature == "gauss-newton":
            return [
                "The posterior is far from Gaussian, so a simpler curvature stood in and the "
                "priors were held fixed. Intervals may be too narrow; use method='nuts'."
            ]
        model = self.plan.model
        if not (self.search.settled or (model._bilinear and model._dims == 1)):
            return [f"{after} moving; {remedy}"]
        return [f"{after} {self.sample.step:.1f} SD away; {remedy}"] * (self.sample.step >= 0.5)


def narrowness(model: Hierarchical, cells: Cells) -> list[str]:
    """Where a Gaussian is too sure. benchmarks/coverage_study.py measures what lies behind this."""
    answers = np.count_nonzero(cells.arrays[-1]) / max(cells.values.shape)
    if not model._learnt_asymptotes or answers >= _FEWEST_FOR_ASYMPTOTES:
        return []
    side = "an item" if len(cells.values) > cells.values.shape[1] else "a subject"
    return [
        f"With {answers:.0f} scores {side}, the data say little about "
        f"{' and '.join(model._learnt_asymptotes)}, and the Laplace intervals of item "
        "parameters may be too narrow. For those, use method='nuts', or ThreePL(guessing=...) "
        "with a known rate."
    ]


def approximate(
    model: Hierarchical,
    cells: Cells,
    seed: seeding.Values | None,
    max_sweeps: int,
    key: Array,
    draws: int,
) -> tuple[Approximation, list[str]]:
    """Fit `model`, or a stricter version of it. Without `draws`, stop at the centre."""
    if draws and model._dims == 1 and min(parameter_counts(model, cells)) > _LARGEST_KEPT:
        items, subjects = cells.values.shape
        raise DataError(
            f"{subjects:,} subjects by {items:,} items is too large on both sides for "
            f"a posterior, which takes up to {_LARGEST_KEPT:,} parameters on the smaller one; "
            "fit a selection, or use jirt.estimate."
        )
    by_item = make_tiles(cells)
    model, seed = dimensions.settle(model, cells, by_item, seed)
    shape = make_plan(model, cells)
    tiles = by_item if model._bilinear and not shape.by_subject else shape.tile(cells)

    def attempt(model: Hierarchical) -> tuple[Approximation, np.ndarray, np.ndarray]:
        plan = shape._replace(model=model)
        with stage("Finding the centre of the posterior"):
            start = seeding.coordinates(
                model, cells, seed or seeding.plain_values(model, cells, by_item)
            )
            search = variational.solve(plan, tiles, start, model._correlates(cells), max_sweeps)
        sample = None
        if draws:
            with stage("Drawing from the Laplace posterior"):
                sample = _draw(plan, cells, tiles, search.centre, key, draws)
            means = [side.mean(-1) for side in sample.draws[:2]]
        else:
            units = jax.device_get(search.centre.units)
            means = [side.mean[:, free] for side, free in zip(units, model._free, strict=True)]
        values = model._decode(SUBJECTS, means[0].T) | model._decode(ITEMS, means[1].T)
        values = jax.device_get(values)
        return Approximation(plan, search, sample), values["ability"], slopes(values)

    return hold_to_scores(cells, by_item, model, attempt)[1:]


def _draw(
    plan: Plan, cells: Cells, tiles: Tiles, centre: variational.Centre, key: Array, draws: int
) -> laplace.Sample:
    tiles = repeats.attach(plan.model, tiles, centre.repeat.mean)
    few = patterns.find_patterns(plan, cells)
    engine = laplace if plan.model._dims == 1 else blockwise
    sample = few and patterns.sample(plan.model, few, centre, key, draws)
    sample = sample or engine.sample(plan, tiles, centre, key, draws)
    if not len(centre.repeat.mean):
        return sample
    noise = laplace.mirrored_noise(jax.random.fold_in(key, 2), (1,), draws)
    shared = np.vstack([sample.draws.hyper, centre.repeat.mean[0] + centre.repeat.sd[0] * noise])
    return sample._replace(draws=sample.draws._replace(hyper=shared))


@partial(jax.jit, static_argnames="model")
def _shared_sites(model: Hierarchical, shared: Array) -> dict[str, Array]:
    size = sum(int(np.prod(prior.batch_shape)) for prior in model._hyperpriors().values())

    def name(draw: Array) -> dict[str, Array]:
        hyper, repeat = jnp.split(draw, [size])
        correlation = repeats.constrain(model, repeat)[0]
        return constrain(model, hyper)[0] | (
            {} if correlation is None else {REPEAT_SITE: correlation}
        )

    return jax.vmap(jax.vmap(name))(shared)


def named_draws(model: Hierarchical, sampled: laplace.Draws) -> dict[str, np.ndarray]:
    """Name and standardise draws with a leading chain axis, as arrays by chain, draw and unit."""
    values = _shared_sites(model, sampled.hyper.mT)
    for side in (SUBJECTS, ITEMS):
        values |= model._decode(side, sampled[side].transpose(2, 0, 3, 1))
    return standardise(model, jax.device_get(values))
