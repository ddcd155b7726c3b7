"""A model joined to its data: the spec, the encoded scores, and what is known of each unit."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jirt.data.cells import Cells
from jirt.data.parts import Parts
from jirt.data.sparse import SparseCells
from jirt.models.cohorts import MOST_AXES, Total, cohort_covariates
from jirt.models.covariates import ROLES, Covariates, EffectScales, make_covariates
from jirt.models.hierarchical import Encoded, Hierarchical
from jirt.models.populations import Regression, Units
from jirt.models.predictors import SUBJECTS
from jirt.models.spec import Spec
from jirt.support.errors import DataError
from jirt.support.memory import check_memory

_MOST_EFFECTS = 64


class Design(NamedTuple):
    model: Hierarchical
    spec: Spec
    scores: Encoded
    units: tuple[Units, Units]  # the subjects and the items
    covariates: tuple[Covariates | None, ...] = (None, None)  # an analyst's, likewise

    @property
    def cells(self) -> Cells:
        return self.scores.cells

    @property
    def has_cohorts(self) -> bool:
        sides = zip(self.units, self.covariates, strict=True)
        return any(units.covariates.shape[1] > 1 + bool(own) for units, own in sides)

    @property
    def is_pooled(self) -> bool:
        """Whether the subjects share one prior mean, and the items of each group another."""
        return not (self.has_cohorts or any(self.covariates))

    @property
    def pools_subjects(self) -> bool:
        return not (self.has_cohorts or self.covariates[SUBJECTS])

    def by_side(self, effects: Any) -> list[Any]:
        """Split an array whose first axis has the subjects' effects and then the items'."""
        own = self.covariates[SUBJECTS]
        return np.split(effects, [len(own.unit) if own else 0])

    def dense(self) -> tuple[np.ndarray, ...]:
        """The arrays of the scores, by layer, subject and item."""
        cells, arrays = self.cells, self.scores.arrays
        if not isinstance(cells, SparseCells):
            return tuple(x.reshape(-1, *cells.shape).mT for x in arrays)
        shape = self.spec.predictor.layers, *cells.shape[::-1]
        remedy = "sampling needs that; select fewer subjects or items"
        check_memory(16 * np.prod(shape, dtype=float), "laying out every cell", remedy)
        tables = tuple(np.zeros(shape, x.dtype) for x in arrays)
        for table, listed in zip(tables, arrays, strict=True):
            table[:, cells.subject, cells.item] = listed.reshape(shape[0], -1)
        return tables


def make_design(model: Hierarchical, parts: Parts, total: Total = np.asarray) -> Design:
    """The model must be settled."""
    scores = model._encode(parts, total)
    spec = model._build(scores)
    predictor = spec.predictor
    if model.abilities == "skewed":
        if predictor.traits > 1 or "ability" in predictor.given:
            raise DataError(
                "abilities='skewed' needs one ability a subject, without a prior of your own; "
                "leave it out."
            )
        spec = replace(spec, subjects=replace(spec.subjects, is_skewed=True))  # type: ignore[type-var]
    most = min(MOST_AXES, max(_MOST_EFFECTS // (predictor.groups * predictor.intercepts), 2))
    subjects, items = cohort_covariates(scores.cells, most, total)
    if (count := subjects.shape[1]) and "ability" not in predictor.given:
        shape = 1, count, predictor.traits // predictor.dims
        spec = replace(spec, subjects=Regression(spec.subjects, "subject_cohort", shape, 0, 0.5))
    else:
        subjects = subjects[:, :0]
    if count and "intercept" not in predictor.given:
        shape, first = (predictor.groups, count, predictor.intercepts), predictor.first_intercept
        spec = replace(spec, items=Regression(spec.items, "item_cohort", shape, first, 2.0))
    else:
        items = items[:, :0]
    units = (
        Units(np.zeros(len(subjects), np.int32), np.c_[np.ones(len(subjects)), subjects]),
        Units(scores.group, np.c_[np.ones(len(items)), items], scores.counts),
    )
    return _with_covariates(Design(model, spec, scores, units), parts)


def _with_covariates(design: Design, parts: Parts) -> Design:
    """Each side with covariates gains a column for the fitted values, which start at 0."""
    if not any(design.model._covariates):
        return design
    spec, predictor, units = design.spec, design.spec.predictor, list(design.units)
    found, counts = list[Covariates | None](), [0, 0]
    # A positive effect makes a subject abler, and an item harder.
    runs = (
        ((1, 1, predictor.traits // predictor.dims), 0, 1.0),
        ((predictor.groups, 1, predictor.intercepts), predictor.first_intercept, -1.0),
    )
    for side, (role, asked) in enumerate(zip(ROLES, design.model._covariates, strict=True)):
        if not asked:
            found.append(None)
            continue
        metadata, answered = getattr(parts, f"{role}s"), parts.answered[1 - side]
        found.append(own := make_covariates(metadata, asked, answered, sum(counts)))
        (shape, first, sign), counts[side] = runs[side], own.scales
        wrapped = Regression(getattr(spec, f"{role}s"), f"{role}_fitted", shape, first, 0.5, sign)
        spec = replace(spec, **{f"{role}s": wrapped})  # type: ignore[arg-type]
        columns = np.pad(units[side].covariates, [(0, 0), (0, 1)])
        units[side] = units[side]._replace(covariates=columns)
    spec = replace(spec, effects=EffectScales((counts[0], counts[1])))
    return design._replace(spec=spec, units=(units[0], units[1]), covariates=tuple(found))
