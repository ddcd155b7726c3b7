"""Models of scores whose subjects and items are drawn from populations with learnt parameters."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from jirt.arrays import Float
from jirt.data.cells import Cells
from jirt.data.parts import Parts
from jirt.data.sparse import SparseCells
from jirt.likelihoods.base import Likelihood
from jirt.likelihoods.binomial import Binomial
from jirt.models.base import Model
from jirt.models.cohorts import Total
from jirt.models.skew import SKEW_SITE
from jirt.models.spec import Spec
from jirt.support.errors import check_choice


class Encoded(NamedTuple):
    """The scores as a likelihood reads them."""

    likelihood: Likelihood
    cells: Cells  # Items by subjects. With several layers, only which are observed counts.
    arrays: tuple[np.ndarray, ...]  # by any layer, and then laid out as `stored(cells)`
    group: np.ndarray  # of each item
    names: tuple[str, ...] = ()  # of the traits
    origin: Float[Any, " trait"] = np.zeros(1)  # A latent score is origin + unit * what is held.
    unit: Float[Any, " trait"] = np.ones(1)
    counts: Any = None  # of a graded model: each item's scores in each inner category
    middle: int = 0  # and the split that divides all the scores most evenly


def stored(cells: Cells) -> Cells:
    """The cells that are held: all of them, or one row of those observed."""
    return cells.listed if isinstance(cells, SparseCells) else cells


@dataclass(frozen=True, kw_only=True, repr=False)
class Hierarchical(Model):
    abilities: str | None = None

    def __post_init__(self) -> None:
        check_choice("abilities", self.abilities, (None, "normal", "skewed"))
        super().__post_init__()

    def _encode(self, parts: Parts, total: Total) -> Encoded:
        likelihood = self.likelihood
        if isinstance(likelihood, Binomial):
            likelihood = replace(likelihood, correlated=self._correlates(parts.cells))
        arrays = likelihood.encode(stored(parts.cells))
        return Encoded(likelihood, parts.cells, arrays, np.zeros(len(parts.items), np.int32))

    def _build(self, scores: Encoded) -> Spec:
        raise NotImplementedError

    def _constants(self) -> dict[str, float]:
        """Item parameters that are held."""
        return {}

    def _held(self) -> list[str]:
        return list(self._constants())

    def _skew_sites(self) -> list[str]:
        return [SKEW_SITE] if self.abilities == "skewed" else []
