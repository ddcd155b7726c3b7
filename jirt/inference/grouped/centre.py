"""The centre of a grouped model's posterior: a Gaussian for each subject and item.

This is the method of `variational`, with a prior for each group of items and a noise to learn.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jirt.inference.acceleration import Aitken
from jirt.inference.grouped import hyper as hypers
from jirt.inference.grouped import tile
from jirt.inference.grouped.hyper import Step, Testimony
from jirt.inference.sites import Sites
from jirt.inference.variational import Side, update
from jirt.likelihoods.binomial import REPEAT_SITE, Binomial
from jirt.models.gaussians import Gaussian
from jirt.models.grouped.design import Design, Panel, logits
from jirt.models.grouped.structure import Populations

TOLERANCE = 0.01

_HELD_SWEEPS = 3  # before the priors start to learn
_START_PRECISION = 25.0
_THIN_BELOW = 60  # scores a unit


class Centre(NamedTuple):
    """Pairs are (subjects, items), and items are by tile and row."""

    units: tuple[Gaussian, Gaussian]
    sides: tuple[Side, Side]
    step: Step
    priors: Populations


def all_of(prior: Gaussian) -> slice:
    return slice(0, prior.mean.shape[-1])


def node_count(design: Design) -> int:
    """A thin unit's logits are wide, and need a finer quadrature."""
    return 15 if min(design.subjects, len(design.row_of)) < _THIN_BELOW else 7


@jax.jit
def _settle(
    design: Design, sides: Any, step: Step, priors: Populations, means: Any, moves: bool
) -> Centre:
    """Carry the sites to the step's gauge, and apply the priors. If it `moves`, go to `means`."""

    def settle(side: Side, back: Array, prior: Gaussian, mean: Array) -> tuple[Gaussian, Side]:
        sites = side.sites.remap(back, all_of(prior))
        unit = sites.combine(prior, all_of(prior))
        unit = unit._replace(mean=jnp.where(moves, mean, unit.mean))
        return unit, side._replace(sites=Sites.at(unit.mean, sites.precision, prior))

    by_group = tile.of_group((step.maps[1], priors.items), design.tile_groups())
    subjects = settle(sides[0], step.maps[0], priors.subjects, means[0])
    items = lax.map(lambda x: settle(*x), (sides[1], *by_group, means[1]))
    return Centre((subjects[0], items[0]), (subjects[1], items[1]), step, priors)


def repeat_correlation(design: Design, hyper: Array) -> Array | None:
    structure = design.structure
    return hypers.constrain(structure, hyper)[0][REPEAT_SITE] if structure.correlated else None


@jax.jit
def _sweep(design: Design, centre: Centre) -> tuple[tuple[Side, Side], Testimony]:
    """Update the items and then the subjects, in one visit to each tile."""
    structure, priors, hyper = design.structure, centre.priors, centre.step.hyper

    def visit(
        panel: Panel, arrays: tuple[Array, ...], group: Array, share: Any
    ) -> tuple[Any, Side]:
        def cells_at(last: Array) -> Any:
            correlation = repeat_correlation(design, hyper.at[-1].set(last))
            return panel.decode(arrays, priors.noise[group], correlation)

        (rows, side), family, cells = share, panel.family, cells_at(hyper[-1])
        prior = tile.of_group(priors.items, group)
        traits = tile.by_layer(structure, centre.units[0], group)
        before = tile.linearise(structure, rows)
        pressure = tile.press(family, cells, traits, before.items, node_count(design))
        force = tile.on_items(family, cells, pressure, traits, rows, before)
        side = update(side, rows, prior, all_of(prior), force)

        after = tile.linearise(structure, side.sites.combine(prior, all_of(prior))).items
        moved = logits(traits.mean, after.mean - before.items.mean)
        relieved = pressure._replace(
            residual=pressure.residual - (pressure.weight * moved[None]).sum(1)
        )
        noise = None
        if any(structure.noisy):
            squares = tile.einsum("pqrs,tvrs->ptqv", pressure.weight, pressure.weight)
            noise = pressure.on_noise, squares / 2
        repeat = jnp.zeros(()), jnp.zeros(())
        if structure.correlated and isinstance(family, Binomial):
            repeat = tile.repeat_derivatives(family, cells_at, hyper[-1], traits, before.items)
        on_subjects = tile.on_subjects(structure, relieved, traits, after)
        return (on_subjects, side.sites.evidence(prior, all_of(prior)), noise, repeat), side

    sums, items = tile.walk(design, visit, (centre.units[1], centre.sides[1]))
    force, of_items, noise, repeat = sums
    free = all_of(priors.subjects)
    force = tile.whole(structure, force)
    subjects = update(centre.sides[0], centre.units[0], priors.subjects, free, force)
    repeat = repeat[0].sum(), jnp.abs(repeat[1].sum())
    testimony = Testimony(subjects.sites.evidence(priors.subjects, free), of_items, noise, repeat)
    return (subjects, items), testimony


def _side(means: np.ndarray) -> Side:
    precision = np.tile(_START_PRECISION * np.eye(means.shape[-1]), (*means.shape[:-1], 1, 1))
    sites = Sites(_START_PRECISION * means, precision)  # type: ignore[arg-type]
    return jax.device_put(Side(sites, np.ones(means.shape[:-1]), np.tile(0 * means, 2)))  # type: ignore[arg-type]


def _summary(centre: Centre) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The means and the SDs of the subjects, the items and the hyperparameters."""
    units, step = jax.device_get((centre.units, centre.step))
    variances = [np.einsum("...aa->...a", side.cov) for side in units]
    variances.append(1 / np.diag(step.information)[: len(step.hyper)])
    means = [units[0].mean, units[1].mean, step.hyper]
    return [np.asarray(x, float) for x in means], [np.sqrt(x) for x in variances]


class Search(NamedTuple):
    centre: Centre
    sweeps: int
    distance: float  # how far the last sweep moved anything, in SDs


def solve(design: Design, ability: np.ndarray, tolerance: float, max_sweeps: int) -> Search:
    """Sweep from a first guess at each subject's ability, until little moves."""
    structure = design.structure
    step = hypers.start(structure)
    same = step.maps
    priors = hypers.populations(structure, step.hyper)
    typical = np.asarray(priors.items.mean)[np.asarray(design.tile_groups()), None]
    means = (
        np.tile(ability[:, None], structure.traits),
        np.tile(typical, (1, design.item_at.shape[1], 1)),
    )
    settle = partial(_settle, design, means=jax.device_put(means), moves=False)
    centre = settle(tuple(map(_side, means)), step, priors)
    extrapolate, sweeps, distance = Aitken(), 0, np.inf
    while distance > tolerance and sweeps < max_sweeps:
        before, _ = _summary(centre)
        sides, testimony = _sweep(design, centre)
        sweeps += 1
        if sweeps <= _HELD_SWEEPS:
            centre = settle(sides, step, priors)
            continue
        step = hypers.improve(structure, step, testimony)
        centre = settle(sides, step, hypers.populations(structure, step.hyper))
        after, sd = _summary(centre)
        moves = [np.abs(new - old) / x for old, new, x in zip(before, after, sd, strict=True)]
        distance = float(np.max([moves[0].max(), np.quantile(moves[1], 0.999), moves[2].max()]))
        position, scale = (np.concatenate([x.ravel() for x in part]) for part in (after, sd))
        if distance > tolerance and (ahead := extrapolate(position, 1 / scale)) is not None:
            parts = np.split(ahead, np.cumsum([x.size for x in after[:2]]))
            *units, hyper = jax.device_put(list(map(np.reshape, parts, (x.shape for x in after))))
            step, priors = (
                step._replace(hyper=hyper, maps=same),
                hypers.populations(structure, hyper),
            )
            centre = settle(centre.sides, step, priors, means=tuple(units), moves=True)
    return Search(centre, sweeps, distance)
