"""Scores on several scales, or in categories, as the arrays of their likelihood."""

from typing import TYPE_CHECKING

import numpy as np

from jirt.arrays.backend import float_type
from jirt.data.cells import Cells
from jirt.data.parts import Parts
from jirt.data.scales import Scale
from jirt.data.sparse import SparseCells
from jirt.likelihoods import censored_normal
from jirt.likelihoods.base import Likelihood
from jirt.likelihoods.binomial import Binomial
from jirt.likelihoods.censored_normal import CensoredNormal
from jirt.likelihoods.mixed import Mixed
from jirt.models.cohorts import Total
from jirt.models.hierarchical import Encoded, stored

if TYPE_CHECKING:
    from jirt.models.grouped.base import Continuous

# Continuous scores get about the spread of a binary item's logits, so that one prior suits both.
_LATENT_SD = 2.0


def _readings(scale: Scale, cells: Cells, total: Total) -> tuple[tuple, float, float]:
    """The arrays, with the origin and the unit that standardise them."""
    value, side = scale.latent(cells.scores())
    beyond = (value + side)[cells.observed]  # Scores of only 0 and 1 are all censored at one point.
    count, origin = total([len(beyond), beyond.sum()])
    origin /= count
    unit = max(np.sqrt(total(np.square(beyond - origin).sum()) / count), 1e-30) / _LATENT_SD
    return censored_normal.encode((value - origin) / unit, side), origin, unit


def _answers(cells: Cells, reverse: bool, repeated: bool) -> tuple[np.ndarray, ...]:
    right = cells.trials - cells.totals if reverse else cells.totals
    return (right, cells.trials) if repeated else (2.0 * right - cells.trials,)


def _by_metric(cells: Cells, arrays: list[np.ndarray], items: int) -> tuple[Cells, list]:
    """Make each metric a layer, over the cells that any of them has."""
    if not isinstance(cells, SparseCells):
        arrays = [x.reshape(-1, items, x.shape[1]) for x in arrays]
        return Cells(np.asarray(arrays[1].any(0), np.int8)), arrays
    (layer, item), subjects = np.divmod(cells.item, items), cells.shape[1]
    places, at = np.unique(item * np.int64(subjects) + cells.subject, return_inverse=True)
    layered = [np.zeros((cells.shape[0] // items, 1, len(places)), x.dtype) for x in arrays]
    for table, listed in zip(layered, arrays, strict=True):
        table[layer, 0, at] = listed[0]
    item, subject = (x.astype(np.int32) for x in np.divmod(places, subjects))
    seen = Cells(np.ones((1, len(places)), np.int8))
    return SparseCells(item, subject, seen, (items, subjects)), layered


def encode_traits(model: "Continuous", parts: Parts, total: Total) -> Encoded:
    """Each metric or benchmark by its own scale."""
    cells, held, traits = parts.cells, stored(parts.cells), model._traits(parts)
    scales, items = [model._scale(trait.name) for trait in traits], len(parts.items)
    group = np.zeros(items, np.int32)
    for number, trait in enumerate([] if parts.metrics else traits):
        group[trait.items] = number
    of_row = np.arange(cells.shape[0]) // items if parts.metrics else group
    counted = [x.cells.kind for x, scale in zip(traits, scales, strict=True) if scale is None]
    repeated = bool(total(counted.count("counts")))
    answer_types = [held.trials.dtype] * 2 if repeated else [np.int8] if counted else []
    reading_types = [float_type(), np.int8] if any(scales) else []
    answers, readings = (
        [np.zeros(held.shape, x) for x in y] for y in (answer_types, reading_types)
    )
    origin, unit = np.zeros(len(traits)), np.ones(len(traits))
    for number, (trait, scale) in enumerate(zip(traits, scales, strict=True)):
        at = (
            (0, of_row[cells.item] == number)
            if isinstance(cells, SparseCells)
            else of_row == number
        )
        own = Cells(*(x[at] for x in held.arrays))
        if scale is None:
            found = _answers(own, model._reverses(trait.name), repeated)
        else:
            found, origin[number], unit[number] = _readings(scale, own, total)
        for array, part in zip(readings if scale else answers, found, strict=True):
            array[at] = part
    if parts.metrics:
        cells, readings = _by_metric(cells, readings, items)
    binomial = Binomial(repeated and model.repeats == "correlated") if counted else None
    likelihood: Likelihood = binomial or Binomial()
    if readings:
        layers = max(len(parts.metrics), 1)
        censored = np.flatnonzero(total((readings[1] % 2).reshape(layers, -1).sum(1)))
        likelihood = CensoredNormal(tuple(censored.tolist()), layers)
        if len(traits) > layers:
            likelihood = Mixed(binomial, likelihood, tuple(x is not None for x in scales))
    names = tuple(trait.name for trait in traits)
    return Encoded(likelihood, cells, (*answers, *readings), group, names, origin, unit)
