"""How much less clustered items say of an ability than independent ones would.

A subject's design effect is the variance of its estimating equation with the items summed by
cluster, over that with each item alone: two sandwich estimates, with the CR2 correction. Those of
all subjects are shrunk towards what one testlet variance implies. If a subject's logits within a
cluster share a random effect of variance ``tau**2``, and item j has slope ``a`` and information
``h``, the design effect is ``1 + tau**2 * overlap``, where

    overlap = (sum over pairs j != k in one cluster of a_j h_j a_k h_k) / (sum of a_j**2 h_j).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from jirt.data.responses import parts_of
from jirt.data.sampling import Sampling
from jirt.data.sources import Sources
from jirt.posterior.comparison_observations import comparisons_of
from jirt.posterior.observations import thinned
from jirt.posterior.record import Record, answers_of
from jirt.posterior.residuals import ScoreResiduals, all_residuals
from jirt.posterior.score_observations import ScorePredictor

_DRAWS = 64


class Sandwich(NamedTuple):
    """By subject."""

    clustered: np.ndarray
    independent: np.ndarray
    information: np.ndarray
    overlap: np.ndarray
    share: np.ndarray  # of the information, in clusters of several items
    df: np.ndarray


class DesignEffects(NamedTuple):
    """By subject and trait."""

    effect: np.ndarray
    share: np.ndarray  # of the information, in clusters of several items
    df: np.ndarray  # of that share's effect
    testlet_variance: np.ndarray  # by trait alone


def _sums(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each entry's group's total."""
    return np.bincount(groups, values)[groups]


def _over(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.zeros(np.shape(above)), where=below > 1e-12)


def influences(found: ScoreResiduals, sampling: Sampling) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's term in its subject's estimating equation: for clusters, and for items alone.

    What all subjects share on an item, or one subject on a whole stratum, is taken out first.
    """
    subject, item, _, gradient, information, slope = found
    gradient = gradient - information * _over(_sums(item, gradient), _sums(item, information))
    term, weight = slope * gradient, slope**2 * information
    strata = subject * (sampling.stratum.max() + 1) + sampling.stratum[item]
    shares = _over(weight, _sums(strata, weight))
    term = term - shares * _sums(strata, term)
    clusters = pd.factorize(strata * len(sampling.sizes) + sampling.cluster[item])[0]
    first, second = (
        _over(term, np.sqrt(np.where(x < 1 - 1e-6, 1 - x, 0)))
        for x in (_sums(clusters, shares), shares)
    )
    return first, second


def sandwich(found: ScoreResiduals, sampling: Sampling, subjects: int) -> Sandwich:
    subject, (clustered, alone) = found.subject, influences(found, sampling)
    cluster, keys = pd.factorize(subject * len(sampling.sizes) + sampling.cluster[found.item])
    owner, pull = keys // len(sampling.sizes), found.slope * found.information
    weight, several = found.slope * pull, np.bincount(cluster) > 1
    pairs = several * (np.bincount(cluster, pull) ** 2 - np.bincount(cluster, pull**2))
    pairs, information = np.maximum(pairs, 0), np.bincount(subject, weight, subjects)
    total, square = (np.bincount(owner, x, subjects) for x in (pairs, pairs**2))
    share = _over(np.bincount(subject, weight * several[cluster], subjects), information)
    return Sandwich(
        np.bincount(owner, np.bincount(cluster, clustered) ** 2, subjects),
        np.bincount(subject, alone**2, subjects),
        information,
        _over(total, information),
        share,
        np.maximum(_over(total**2, square) - share, 0),
    )


def shrunk(found: Sandwich) -> DesignEffects:
    """Each subject's own effect, under a scaled inverse chi-square prior that is fitted to all."""
    own = _over(found.clustered, found.independent)
    df = np.where((found.overlap > 0) & (found.independent > 0), found.df, 0)
    if not df.any():
        return DesignEffects(np.ones(len(df)), df, np.ones(len(df)), np.zeros(()))
    testlet = max(df @ (own - 1) / (df @ found.overlap), 0)
    usual = 1 + testlet * found.overlap
    spread = (df @ (own / usual - 1) ** 2 - 2 * np.count_nonzero(df)) / df.sum()
    # The residuals of an item sum to 0, which costs one subject's worth.
    others = np.maximum(df.sum() - df - df.sum() / np.count_nonzero(df), 0)
    prior = 2 / max(spread, 1e-6)
    effect = (prior * usual + df * own) / (prior + df)
    return DesignEffects(
        effect, found.share, np.maximum(df + np.minimum(prior, others), 1), np.array(testlet)
    )


def design_effects(record: Record) -> DesignEffects | None:
    """None where no cluster has two items. Of several sources, each subject has its largest."""
    data = record.data
    if "cluster" not in data.item_metadata:
        return None
    found = [_of_answers(record), *(_of_comparisons(record) if isinstance(data, Sources) else ())]
    if not (kept := [x for x in found if x is not None]):
        return None
    largest = np.argmax([x.effect for x in kept], 0)
    by_subject = (np.choose(largest, x) for x in zip(*(x[:3] for x in kept), strict=True))
    return DesignEffects(*by_subject, kept[0].testlet_variance)  # type: ignore[call-arg]


def _of_answers(record: Record) -> DesignEffects | None:
    if (answers := answers_of(record)) is None:
        return None
    parts, sampling = parts_of(answers.data), Sampling.of(answers.data.item_metadata)
    if not sampling.is_clustered:
        return None
    expected, subjects = ScorePredictor.rough(answers, parts.cells.count), len(parts.subjects)
    totals = np.zeros((len(expected.encoding.ranges), len(Sandwich._fields), subjects))
    for found in all_residuals(expected, parts.cells, "Allowing for clusters"):
        for trait in np.unique(found.trait):
            totals[trait] += sandwich(found.take(found.trait == trait), sampling, subjects)
    by_trait = zip(*(shrunk(Sandwich(*x)) for x in totals), strict=True)
    return DesignEffects(*(np.stack(x, -1) for x in by_trait))


def _of_comparisons(record: Record) -> Iterator[DesignEffects]:
    data, draws = record.data, record.pooled()
    assert isinstance(data, Sources)
    if not (sampling := Sampling.of(data.item_metadata)).is_clustered:
        return
    at = thinned(len(draws["ability"]), min(len(draws["ability"]), _DRAWS))
    for name in ("rewards", "votes"):
        if name not in data._members:
            continue
        own = comparisons_of(record, data._members[name]).with_draws(at)
        subject, item, count, observed, expected, variance = own.outcomes()
        ones = np.ones(len(item))
        cells = ScoreResiduals(
            subject, item, 0 * item, count * (observed - expected), count**2 * variance, ones
        )
        found = sandwich(cells.take(item >= 0), sampling, data.shape[0])
        if "intercept" not in draws:  # The model takes even the votes on one prompt as independent.
            found = found._replace(independent=np.minimum(found.independent, found.information))
        yield DesignEffects(*(x[..., None] for x in shrunk(found)))
