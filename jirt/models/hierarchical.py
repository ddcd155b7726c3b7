"""Models of scores whose subjects and items are drawn from populations with learnt parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from jirt.arrays import Float
from jirt.data.cells import Cells
from jirt.data.parts import Parts
from jirt.data.sparse import SparseCells
from jirt.data.terms import terms_of
from jirt.likelihoods.base import Likelihood
from jirt.likelihoods.binomial import Binomial
from jirt.models.base import Model
from jirt.models.cohorts import Total
from jirt.models.covariates import ROLES, labels_of
from jirt.models.skew import SKEW_SITE
from jirt.models.spec import Spec
from jirt.support.errors import DataError, check_choice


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


def _as_terms(option: str, given: Any) -> tuple[str, ...] | None:
    if isinstance(given, str):
        return (given,)
    is_list = isinstance(given, list | tuple | pd.Index | np.ndarray)
    if given is not None and not (is_list and all(isinstance(x, str) for x in given)):
        raise DataError(
            f"{option} got a {type(given).__name__} that is no list of names; attach the values "
            "with `data.annotate`, and list their columns."
        )
    return None if given is None else tuple(dict.fromkeys(map(str, given))) or None


@dataclass(frozen=True, kw_only=True, repr=False)
class Hierarchical(Model):
    abilities: str | None = None
    item_covariates: Sequence[str] | None = None
    subject_covariates: Sequence[str] | None = None
    # A fit fills in the ids of its effects, so that opening it reads no term.
    _labels: Mapping[str, Sequence[str]] | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        check_choice("abilities", self.abilities, (None, "normal", "skewed"))
        super().__post_init__()
        for role, site in zip(ROLES, ("ability", "intercept"), strict=True):
            option = f"{role}_covariates"
            object.__setattr__(self, option, terms := _as_terms(option, getattr(self, option)))
            if terms and site in self._given:
                raise DataError(f"`{option}` and `priors` both set the prior of {site}; keep one.")

    @property
    def _covariates(self) -> tuple[Sequence[str] | None, ...]:
        return self.subject_covariates, self.item_covariates

    def _labelled(self, parts: Parts) -> Self:
        """Refuse covariates that the data cannot give, and name the effects of the others."""
        labels = {}
        for role, asked in zip(ROLES, self._covariates, strict=True):
            if asked:
                found = labels_of(terms_of(getattr(parts, f"{role}s"), asked))
                labels[f"{role}_term"], labels[f"{role}_covariate"] = found
        return replace(self, _labels=labels or None) if labels or self._labels else self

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
