"""The regression of one side's prior means on an analyst's covariates.

A unit's prior mean moves by its *fitted* value ``columns[u] @ effects``, which is the last of its
`Units.covariates`. The effects of a term are ``Normal(0, scale)``, and only the scales are
hyperparameters.
"""

from collections.abc import Collection, Container, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jirt.arrays import Array, Float, trees, xp
from jirt.arrays.backend import float_type
from jirt.arrays.trees import STATIC
from jirt.data.sampling import CLUSTER, Sampling
from jirt.data.terms import Term, terms_of
from jirt.likelihoods.hyperpriors import Hyperpriors, LogNormal
from jirt.support.errors import DataError
from jirt.support.text import listed, quoted

ROLES = ("subject", "item")
TOTAL = "all"  # the row for the covariates together
_MOST_OWN_SCALES = 32  # Any more terms of one number each share a scale, as a vector's entries do.
_MOST_CLUSTERS = 2048
_FARTHEST = 100  # SDs
_BLOCK = 2**18  # numbers


class Columns(NamedTuple):
    """What a kernel reads."""

    values: Float[Any, "unit column"]  # centred, among the units with scores
    scale_of: Any  # each column's place among the scales of both sides
    gram: Float[Any, "column column"]  # the mean product, among those units


class Levels(NamedTuple):
    """Of one category."""

    columns: slice
    has_scores: np.ndarray


class Covariates(NamedTuple):
    columns: Columns
    answered: np.ndarray  # which units have scores
    unit: Float[np.ndarray, " column"]  # of each column, in its term's own units
    term_of: np.ndarray
    levels: list[Levels]
    scales: int
    asked: int  # how many of the terms; any other is for clusters
    # The cohorts' own effects are hardly penalised, and take what a covariate shares with them.
    # This regression of their axes on the columns gives it back.
    of_cohorts: Float[np.ndarray, "column axis"]

    def beyond(self, cohorts: Float[np.ndarray, "unit axis"]) -> np.ndarray:
        """What the columns leave unexplained of the cohorts' axes."""
        return cohorts - self.columns.values @ self.of_cohorts.astype(self.columns.values.dtype)


def labels_of(terms: list[Term]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those of the effects, and of the shares of variance."""
    names = [x.name if x.name != TOTAL else f"`{TOTAL}`" for x in terms]
    return tuple(x for term in terms for x in term.labels), (TOTAL, *names)


def _clusters(metadata: pd.DataFrame, terms: list[Term]) -> list[Term]:
    """Items of one cluster are alike, and so count for less towards an effect.

    That takes one more category, unless the analyst has one for them.
    """
    if metadata.index.name != "item" or not (sampling := Sampling.of(metadata)).is_clustered:
        return []
    cluster, sizes = sampling.cluster, sampling.sizes
    for level in (x.values.argmax(1) for x in terms if x.kind == "category"):
        if len({*zip(level, cluster, strict=True)}) == len(sizes) == len(set(level)):
            return []
    kept = np.argsort(-sizes, kind="stable")[: min((sizes > 1).sum(), _MOST_CLUSTERS)]
    members = (cluster[:, None] == kept[None]).astype(np.float32)
    return [Term(CLUSTER, "category", list(map(str, kept)), members)] if len(sizes) > 1 else []


def _standardise(term: Term, answered: np.ndarray, out: np.ndarray) -> float:
    """Centre a term, and scale any but a category to a total variance of 1. Return its unit."""
    rows = slice(None) if answered.all() else answered
    mean = (answered / answered.sum()).astype(term.values.dtype) @ term.values
    varies = (term.values[rows] != term.values[answered.argmax()][None]).any()
    # Dividing by the range first keeps the squares finite.
    reach = np.ptp(term.values[rows] if varies else term.values) or 1.0
    height = max(_BLOCK // len(mean), 1)
    for start in range(0, len(out), height):
        out[start : start + height] = (term.values[start : start + height] - mean[None]) / reach
    if term.kind == "category" or not varies:  # The latter's effect stays at its prior.
        return float(reach)
    sd = np.sqrt(np.einsum("uk,uk->u", out, out)[rows].mean(dtype=float))
    out /= sd
    return float(reach * sd)


def _check_range(term: Term, standard: np.ndarray, answered: np.ndarray, ids: pd.Index) -> None:
    far = ~(np.abs(standard[~answered]) <= _FARTHEST).all(1)
    if far.any():
        raise DataError(
            f"{ids.name} covariate {quoted(term.name)}: {listed(ids[~answered][far], 3)}, without "
            f"scores, lies over {_FARTHEST} SDs from the {ids.name}s that have them, which is too "
            "far to predict; correct the value, or take its logarithm."
        )


def _ridge(columns: Columns, answered: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Regress each of the `targets` on the columns, with the penalty of greatest evidence."""
    if not targets.shape[1]:
        return np.zeros((len(columns.gram), 0))
    count, targets = answered.sum(), targets * answered[:, None]
    sizes, axes = np.linalg.eigh(count * columns.gram.astype(float))
    along, total = axes.T @ (columns.values.T @ targets), (targets**2).sum(0)[None]
    ratios, sizes = np.logspace(-6, 3, 37)[:, None], np.maximum(sizes, 0)[None]
    gains = ratios / (1 + ratios * sizes)
    left = np.maximum(total - gains @ along**2, 1e-3 * total)
    best = (count * np.log(left) + np.log1p(ratios * sizes).sum(1, keepdims=True)).argmin(0)
    return axes @ (gains[best].T * along)


def make_covariates(
    metadata: pd.DataFrame,
    asked: Collection[str],
    known: Container[str],
    answered: np.ndarray,
    cohorts: Float[np.ndarray, "unit axis"],
    first_scale: int,
) -> Covariates:
    named = terms_of(metadata, asked, known)
    terms = named + _clusters(metadata, named)
    widths = [len(x.labels) for x in terms]
    values, units = np.empty((len(metadata), sum(widths)), float_type()), np.ones(len(terms))
    term_of, levels = np.repeat(np.arange(len(terms)), widths), []
    shares_scale = np.equal(widths, 1) & (widths.count(1) > _MOST_OWN_SCALES)
    for number, (term, end) in enumerate(zip(terms, np.cumsum(widths), strict=True)):
        own = slice(end - widths[number], end)
        units[number] = _standardise(term, answered, values[:, own])
        _check_range(term, values[:, own], answered, metadata.index)
        if term.kind == "category":
            levels.append(Levels(own, answered.astype(np.float32) @ term.values > 0))
        if shares_scale[number]:
            values[:, own] /= shares_scale.sum() ** 0.5
            units[number] *= shares_scale.sum() ** 0.5
    scale_of = pd.factorize(np.where(shares_scale, -1, np.arange(len(terms))))[0]
    used = values if answered.all() else values[answered]
    columns = Columns(values, first_scale + scale_of[term_of], used.T @ used / len(used))
    return Covariates(
        columns=columns,
        answered=answered,
        unit=units[term_of],
        term_of=term_of,
        levels=levels,
        scales=int(scale_of.max()) + 1,
        asked=len(named),
        of_cohorts=_ridge(columns, answered, cohorts),
    )


@trees.node
@dataclass(frozen=True)
class EffectScales:
    """A term's scale is its side's times its own, so that many useless terms shrink together."""

    counts: tuple[int, int] = field(default=(0, 0), metadata=STATIC)  # by side

    def hyperpriors(self) -> Hyperpriors:
        priors: Hyperpriors = {}
        for role, count in zip(ROLES, self.counts, strict=True):
            if count:  # More terms are not expected to explain more.
                priors[f"{role}_effect_scale"] = LogNormal(float(np.log(0.2 / count**0.5)), 1.5)
            if count > 1:
                priors[f"{role}_effect_term_scale"] = LogNormal(0.0, 0.7, shape=(count,))
        return priors

    def logs(self, hyper: Mapping[str, Any]) -> Float[Array, "1 scale"] | None:
        found = [
            hyper[f"{role}_effect_scale"][..., None] * hyper.get(f"{role}_effect_term_scale", 1.0)
            for role, count in zip(ROLES, self.counts, strict=True)
            if count
        ]
        return xp.log(xp.concatenate(found, -1))[..., None, :] if found else None
