"""The regression of one side's prior means on an analyst's covariates.

A unit's prior mean moves by its *fitted* value ``columns[u] @ effects``, which is the last of its
`Units.covariates`. The effects of a term are ``Normal(0, scale)``, and only the scales are
hyperparameters.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jirt.arrays import Array, Float, trees, xp
from jirt.arrays.backend import float_type
from jirt.arrays.trees import STATIC
from jirt.data.terms import Term, terms_of
from jirt.likelihoods.hyperpriors import Hyperpriors, LogNormal

ROLES = ("subject", "item")
TOTAL = "all"  # the row for the covariates together
_MOST_OWN_SCALES = 32  # Any more terms of one number each share a scale, as a vector's entries do.
_BLOCK = 2**18  # numbers


class Columns(NamedTuple):
    """What a kernel reads."""

    values: Float[Any, "unit column"]  # centred, among the units with scores
    scale_of: Any  # each column's place among the scales of both sides
    gram: Float[Any, "column column"]  # the mean product, among those units


class Covariates(NamedTuple):
    columns: Columns
    unit: Float[np.ndarray, " column"]  # of each column, in its term's own units
    term_of: np.ndarray
    levels: list[np.ndarray]  # for each category: its columns, and those that have scores
    scales: int


def labels_of(terms: list[Term]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those of the effects, and of the shares of variance."""
    names = [x.name if x.name != TOTAL else f"`{TOTAL}`" for x in terms]
    return tuple(x for term in terms for x in term.labels), (TOTAL, *names)


def make_covariates(
    metadata: pd.DataFrame, asked: Iterable[str], answered: np.ndarray, first_scale: int
) -> Covariates:
    """Each term but a category is scaled to a total variance of 1, so that one prior suits all."""
    terms = terms_of(metadata, asked)
    widths = [len(x.labels) for x in terms]
    values, units = np.empty((len(metadata), sum(widths)), float_type()), np.ones(len(terms))
    term_of, levels = np.repeat(np.arange(len(terms)), widths), []
    is_pooled = np.equal(widths, 1) & (widths.count(1) > _MOST_OWN_SCALES)
    share = answered / answered.sum()
    for number, (term, end) in enumerate(zip(terms, np.cumsum(widths), strict=True)):
        own = values[:, end - widths[number] : end]
        mean, height = share @ term.values, max(_BLOCK // widths[number], 1)
        reach = 1 if term.kind == "category" else np.ptp(term.values)  # so that nothing overflows
        for start in range(0, len(own), height):
            own[start : start + height] = (term.values[start : start + height] - mean) / reach
        if term.kind == "category":
            levels.append(np.array([np.arange(end - widths[number], end), mean > 0]))
            continue
        squares = np.einsum("uk,uk->u", own, own)
        # Where it is constant among the units with scores, its effect stays at the prior.
        variance = share @ squares if share @ squares > 1e-12 else squares.mean()
        sd = np.sqrt(variance * (is_pooled.sum() if is_pooled[number] else 1))
        own /= sd
        units[number] = reach * sd
    scale_of = pd.factorize(np.where(is_pooled, -1, np.arange(len(terms))))[0]
    used = values if answered.all() else values[answered]
    columns = Columns(values, first_scale + scale_of[term_of], used.T @ used / len(used))
    return Covariates(columns, units[term_of], term_of, levels, int(scale_of.max()) + 1)


@trees.node
@dataclass(frozen=True)
class EffectScales:
    """A term's scale is its side's times its own, so that many useless terms shrink together."""

    counts: tuple[int, int] = field(default=(0, 0), metadata=STATIC)  # by side

    def hyperpriors(self) -> Hyperpriors:
        priors: Hyperpriors = {}
        for role, count in zip(ROLES, self.counts, strict=True):
            if count:
                priors[f"{role}_effect_scale"] = LogNormal(-1.0, 1.25)
            if count > 1:
                priors[f"{role}_effect_term_scale"] = LogNormal(0.0, 0.75, shape=(count,))
        return priors

    def logs(self, hyper: Mapping[str, Any]) -> Float[Array, "1 scale"] | None:
        found = [
            hyper[f"{role}_effect_scale"][..., None] * hyper.get(f"{role}_effect_term_scale", 1.0)
            for role, count in zip(ROLES, self.counts, strict=True)
            if count
        ]
        return xp.log(xp.concatenate(found, -1))[..., None, :] if found else None
