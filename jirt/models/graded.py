"""Samejima's graded response model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from jirt.data.cells import Cells
from jirt.data.parts import Parts
from jirt.data.scales import numbers
from jirt.likelihoods import ordinal
from jirt.models.cohorts import Total
from jirt.models.grouped.base import Grouped, Trait, refuse_cells
from jirt.models.hierarchical import Encoded, stored
from jirt.models.populations import Abilities, Independent, LogGaps, Population, SlopesAndIntercepts
from jirt.models.predictors import Thresholds
from jirt.models.spec import Spec
from jirt.support.errors import DataError
from jirt.support.text import listed

_MOST_CATEGORIES = 21
_ROUNDING = 1e-4  # of the range; a third may be written to several lengths


def distinct_values(scores: np.ndarray) -> np.ndarray:
    values = np.unique(scores)
    return values[np.diff(values, prepend=-np.inf) > _ROUNDING * np.ptp(values) / 2]


@dataclass(frozen=True, kw_only=True, repr=False)
class Graded(Grouped):
    """The graded model, ``"graded"``, for a rubric or for partial credit.

    ``P(category k or better) = sigmoid(discrimination * ability + threshold[k])``. It has the
    sites of `LegoCM`, ``noise`` aside, and pools a handful of items only loosely::

        discrimination_scale  ~ slope_spread * Beta(6, 9)
        gap_median            ~ LogNormal(0.3, 1)                      one an inner category
        gap_scale             ~ InverseGamma(10, 6)
        gap                   ~ LogNormal(log(gap_median), gap_scale)  by item and inner category

    An item's ``intercept`` is its threshold at the split that divides all the scores most evenly,
    and the others lie a ``gap`` apart. A posterior holds ``threshold``, by item and ``category``.

    Parameters
    ----------
    categories
        The possible scores, in rising order. By default, those that occur.
    lower_is_better, slope_spread, priors
        As in `LegoCM`.
    """

    categories: Sequence[float] | None = None

    name = "graded"

    def __post_init__(self) -> None:
        if self.categories is not None:
            values = numbers(self.categories)
            if not 2 <= len(values) <= _MOST_CATEGORIES or (np.diff(values) <= 0).any():
                raise DataError(
                    f"categories={self.categories!r} must list from 2 to {_MOST_CATEGORIES} "
                    "scores in rising order, such as range(1, 6)."
                )
            self._set(categories=values)
        super().__post_init__()

    def _sites(self) -> list[str]:
        return [*super()._sites(), "item_correlation", "gap_median", "gap_scale"]

    def _fill(self, parts: Parts, traits: list[Trait]) -> Self:
        (trait,) = traits
        repeated = "is a mean over trials, and so no category; use 'lego-cm', or keep one trial."
        refuse_cells(parts, trait, trait.cells.entries().trials > 1, repeated)
        values = self.categories or distinct_values(trait.cells.observed_scores()).tolist()
        if len(values) > _MOST_CATEGORIES:
            raise DataError(
                f"the scores take {len(values):,} values, and model 'graded' up to "
                f"{_MOST_CATEGORIES}; use 'lego-cm'."
            )
        settled, held = replace(self, categories=values), stored(trait.cells)
        foreign = (settled._category(trait.name, held) < 0)[held.observed]
        remedy = f"is none of the categories ({listed(values, 12)}); correct it, or add it to them."
        refuse_cells(parts, trait, foreign, remedy)
        return settled

    def _worst_first(self, name: str) -> np.ndarray:
        return np.array(self.categories)[:: -1 if self._reverses(name) else 1]

    def _category(self, name: str, cells: Cells) -> np.ndarray:
        """Each cell's category, from 0 for the worst; -1 where there is none."""
        scores = cells.scores()
        found = np.full(scores.shape, -1, np.int8)
        values = self._worst_first(name)
        for number, value in enumerate(values):
            found[np.abs(scores - value) <= _ROUNDING * np.ptp(values)] = number
        return found

    def _encode(self, parts: Parts, total: Total) -> Encoded:
        (name,), held = self._names(parts), stored(parts.cells)
        category, count = self._category(name, held), len(self._worst_first(name))
        places = parts.cells.entries().item * np.int64(count) + category[held.observed]
        counts = np.bincount(places, minlength=len(parts.items) * count).reshape(-1, count)
        signs, group = ordinal.encode(category, count), np.zeros(len(counts), np.int32)
        scores = Encoded(ordinal.Ordinal(), parts.cells, (signs if count > 2 else signs[0],), group)
        middle = ordinal.middle_split(
            np.repeat(np.arange(count), total(counts.sum(0)).astype(int)), count
        )
        return scores._replace(names=(name,), counts=counts[:, 1:-1].astype(float), middle=middle)

    def _build(self, scores: Encoded) -> Spec:
        gaps = scores.counts.shape[1]
        # A rubric often has a handful of items, too few to show that they are alike and pool them.
        slopes = SlopesAndIntercepts(self._slope_bounds(scores.names), beta=(6.0, 9.0))
        items: Population = Independent((slopes, LogGaps(gaps))) if gaps else slopes
        predictor = Thresholds(layers=gaps + 1, middle=scores.middle, given=self._given)
        return Spec(scores.likelihood, predictor, Abilities(in_logits=False), items)

    def _dims_of(self, name: str) -> tuple[str, ...] | None:
        return ("inner_category",) if name == "gap_median" else super()._dims_of(name)

    def _coords(self, parts: Parts) -> dict[str, pd.Index]:
        values = self._worst_first(*self._names(parts))
        ids = {"category": values[1:], "inner_category": values[1:-1]}
        return {dim: pd.Index(x, name=dim) for dim, x in ids.items()}

    def _reading(self, parts: Parts) -> list[str]:
        values = self._worst_first(*self._names(parts))
        return [f"categories, worst first: {', '.join(f'{x:g}' for x in values)}"]
