"""From a seed to the centre of a hierarchical model's posterior, and Gaussian draws around it."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jirt.data.cells import Cells
from jirt.inference import blockwise, dimensions, laplace, patterns, repeats, seeding, variational
from jirt.inference.hyper import constrain
from jirt.inference.plan import Plan, eliminates, is_plain, make_plan, parameter_counts
from jirt.inference.tiling.table import Table
from jirt.likelihoods.binomial import REPEAT_SITE
from jirt.models.hierarchical import ITEMS, SUBJECTS, Hierarchical
from jirt.models.scale import standardise
from jirt.support.errors import DataError
from jirt.support.progress import stage
from jirt.support.text import counted

_LARGEST_KEPT = 20_000  # parameters on the smaller side: a 1.6 GB matrix, held a few times over
_FEWEST_FOR_ASYMPTOTES = 25  # answers a unit


class Approximation(NamedTuple):
    plan: Plan
    table: Table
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
        if self.sample.curvature == "loose":
            return [
                "The subjects and items fall into more loosely linked groups than the posterior "
                "follows, so intervals across groups are too narrow; run some items in every group."
            ]
        steps = is_plain(self.plan.model) and self.sample.curvature != "linked"
        if not (self.search.settled or steps):
            return [f"{after} moving; {remedy}"]
        return [f"{after} {self.sample.step:.1f} SD away; {remedy}"] * (self.sample.step >= 0.5)


def narrowness(model: Hierarchical, cells: Cells) -> list[str]:
    """Where a Gaussian is too sure. benchmarks/coverage_study.py measures what lies behind this."""
    answers = cells.count / max(cells.shape)
    if not model._learnt_asymptotes or answers >= _FEWEST_FOR_ASYMPTOTES:
        return []
    side = "an item" if cells.shape[0] > cells.shape[1] else "a subject"
    return [
        f"With {answers:.0f} scores {side}, the data say little about "
        f"{' and '.join(model._learnt_asymptotes)}, and the Laplace intervals of item "
        "parameters may be too narrow. For those, use method='nuts', or ThreePL(guessing=...) "
        "with a known rate."
    ]


def approximate(
    model: Hierarchical,
    by_item: Table,
    seed: seeding.Values | None,
    max_sweeps: int,
    key: Array,
    draws: int,
    head: Approximation | None = None,
) -> Approximation:
    """Fit `model`. Without `draws`, stop at the centre.

    A batch gives the centre as a `head` start.
    """
    model, seed = dimensions.settle(model, by_item, seed)
    plan = make_plan(model, by_item)
    if draws and not model._bilinear and min(parameter_counts(model, by_item)) > _LARGEST_KEPT:
        raise DataError(
            f"{by_item.shape[0]:,} subjects by {by_item.shape[1]:,} items is too large "
            f"for a posterior of this model, which takes up to {_LARGEST_KEPT:,} parameters on the "
            "smaller one; fit a selection or a 2PL, or use jirt.estimate."
        )
    if head is not None:
        table, search = head.table, head.search
    else:
        table = plan.arrange(by_item)
        with stage("Finding the centre of the posterior"):
            plain = seed or seeding.plain_values(model, by_item)
            start = seeding.coordinates(model, by_item, plain)
            search = variational.solve(plan, table, start, max_sweeps)
    if not draws:
        return Approximation(plan, table, search, None)
    with stage("Drawing from the Laplace posterior"):
        return Approximation(plan, table, search, _draw(plan, table, search.centre, key, draws))


def _draw(
    plan: Plan, table: Table, centre: variational.Centre, key: Array, draws: int
) -> laplace.Sample:
    few = None if table.placement.shared else patterns.find_patterns(plan, table.cells)
    sample = few and patterns.sample(plan.model, few, centre.fetched(table), key, draws)
    engine = laplace if eliminates(plan, table) else blockwise
    sample = sample or engine.sample(plan, table, centre, key, draws)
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
