"""The scales of a fit's scores, and the form in which its likelihoods take them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from jirt.data.cells import Cells
from jirt.data.direction import complemented_items
from jirt.data.responses import Responses, parts_of
from jirt.data.scales import LOG, Scale, describe
from jirt.data.sources import Sources
from jirt.likelihoods import censored_normal, ordinal
from jirt.likelihoods.base import Likelihood
from jirt.likelihoods.binomial import REPEAT_SITE, Binomial
from jirt.likelihoods.censored_normal import ContinuousScore
from jirt.models.base import Model
from jirt.models.graded import Graded
from jirt.models.grouped.base import Grouped
from jirt.models.item_curves import Encoded
from jirt.posterior.observations import Bins, Draws
from jirt.support.errors import DataError
from jirt.support.text import listed, quoted

_SHARES = Scale((0.0, 1.0), False, 1.0)  # on which a score is its own merit
_ROUNDING = 1e-6


class ScoreEncoding(NamedTuple):
    """The lists have an entry for each metric or benchmark with its own ability, or just one.

    Scores are by metric and item, and NaN is no score.
    """

    ids: pd.Index
    trait: np.ndarray  # by metric and item
    ranges: list[Scale]  # from a score to its merit
    latent: list[Scale | None]  # where the scores are continuous
    likelihood: Likelihood  # of the others
    correlation: float  # between repeated trials
    complemented: np.ndarray  # by item: whether the fit holds 1 - score

    def scale_of(self, items: Any) -> Scale:
        """That of a mean over some items, as recorded: the common one, or else merit itself."""
        ranges = [self.ranges[k] for k in np.unique(self.trait[:, items])]
        if self.complemented[items].all():
            return _SHARES._replace(lower_is_better=True)
        return ranges[0] if len({x[:2] for x in ranges}) == 1 else _SHARES

    def as_fitted(self, items: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """From recorded scores, and back."""
        return np.where(self.complemented[items], 1 - scores, scores)

    @property
    def overall(self) -> Scale:
        return self.scale_of(slice(None))

    @property
    def likelihoods(self) -> tuple[Likelihood, ...]:
        kinds = {x is not None for x in self.latent}
        return tuple(ContinuousScore() if x else self.likelihood for x in sorted(kinds))

    @property
    def counted(self) -> bool:
        """Whether every score is a share of right answers."""
        return isinstance(self.likelihood, Binomial) and not any(self.latent)

    @property
    def bounded(self) -> bool:
        is_known = isinstance(self.likelihood, Binomial | ordinal.Ordinal)
        return is_known and not any(x and isinstance(x.bounds, str) for x in self.latent)

    def is_continuous(self, trait: np.ndarray) -> np.ndarray:
        return np.array([x is not None for x in self.latent])[trait]

    def merit(self, items: np.ndarray, scores: np.ndarray, way: Any = Scale.upwards) -> np.ndarray:
        """Of scores as fitted, which may have further axes."""
        merit, trait = np.empty(scores.shape), self.trait[:, items]
        for number, scale in enumerate(self.ranges):
            own = trait == number if len(self.ranges) > 1 else ...
            merit[own] = way(scale, scores[own])
        return merit

    def recorded(self, items: np.ndarray, merit: np.ndarray) -> np.ndarray:
        return self.as_fitted(items, self.merit(items, merit, Scale.restore))

    def effective_trials(self, trait: np.ndarray, trials: np.ndarray) -> np.ndarray:
        """How many independent trials a cell is worth. A continuous mean counts as one."""
        worth = trials / (1 + np.maximum(trials - 1.0, 0) * self.correlation)
        return np.where(self.is_continuous(trait), 1, worth)

    def encode(
        self,
        items: np.ndarray,
        scores: np.ndarray,
        trials: np.ndarray,
        bins: Bins | None = None,
        effective: bool = True,
    ) -> Encoded:
        """Scores as fitted, for `ItemCurves`. With `effective` trials, it is a quasi-likelihood."""
        merit, trait = self.merit(items, scores), self.trait[:, items]

        def refuse(faulty: np.ndarray, fault: str) -> None:
            if faulty.any():
                at = np.unravel_index(faulty.argmax(), faulty.shape)
                raise DataError(
                    f"item {quoted(self.ids[items[at[1]]])}: the score {scores[at]:g} {fault}"
                )

        if isinstance(self.likelihood, ordinal.Ordinal):
            levels = np.array(self.likelihood.levels)
            category = np.searchsorted((levels[1:] + levels[:-1]) / 2, merit)
            known = listed(f"{x:g}" for x in self.ranges[0].restore(levels))
            faulty = np.abs(merit - levels[category]) > 1e-3
            refuse(faulty, f"is none of the fit's categories ({known}); correct it.")
            return [(ordinal.encode(np.where(np.isnan(merit), -1, category)[0], len(levels)),)]
        encoded, outside = [], np.abs(merit - 0.5) > 0.5 + _ROUNDING
        if not all(self.latent):
            tried = np.where(self.is_continuous(trait) | np.isnan(merit), 0, trials)
            totals = np.nan_to_num(merit) * tried
            is_whole = np.abs(totals - totals.round()) <= 0.006 * tried
            if isinstance(self.likelihood, Binomial):
                refuse(
                    (tried > 0) & (outside | ~is_whole),
                    "is neither right (1) nor wrong (0), as in the fit; for a mean over attempts, "
                    "give their number as `trials`.",
                )
                tried = self.effective_trials(trait, tried) * (tried > 0) if effective else tried
                totals = np.nan_to_num(merit) * tried
            encoded.append(self.likelihood.encode(Cells(totals, tried)))
        if not any(self.latent):
            return encoded
        found = np.zeros((4, *scores.shape)) + np.array([np.nan, 0, 0, 0])[:, None, None]
        for number, scale in enumerate(self.latent):
            if scale is None:
                continue
            own = (trait == number) & ~np.isnan(scores)
            if not isinstance(scale.bounds, str) or scale.bounds == LOG:
                fault = f"is outside the fit's scale, {describe(scale.bounds, False)}; correct it."
                refuse(own & (scores < 0 if scale.bounds == LOG else outside), fault)
            found[:, own] = _readings(scale, scores[own], bins and (bins[0][own], bins[1][own]))
        more = found[2 : 4 if bins else 3]
        return [*encoded, (*censored_normal.encode(found[0], found[1]), *more)]

    def bins(self, items: np.ndarray, scores: np.ndarray, trials: np.ndarray) -> np.ndarray:
        """The recorded scores that each stands for. The two ends meet where it has a density."""
        half = 0.5 / np.maximum(trials, 1)
        if isinstance(self.likelihood, ordinal.Ordinal):
            values = np.sort(self.ranges[0].restore(np.array(self.likelihood.levels)))
            edges = np.r_[-np.inf, (values[1:] + values[:-1]) / 2, np.inf]
            above = np.searchsorted(edges, scores)
            return edges[[above - 1, above]]
        if isinstance(self.likelihood, Binomial):
            ends = np.where(scores > 0, scores - half, -np.inf)
            found = np.array([ends, np.where(scores < 1, scores + half, np.inf)])
        else:  # Another likelihood is taken for a mass function where all its totals are whole.
            half *= np.allclose(scores * trials, (scores * trials).round(), 0)
            found = np.array([scores - half, scores + half])
        for number, scale in enumerate(self.latent):
            if scale is None:
                continue
            own = self.trait[:, items] == number
            value, side = scale.latent(scores[own])
            side = -side if scale.lower_is_better else side
            edge = scale.recorded(value) if isinstance(scale.bounds, str) else None
            edge = np.where(
                side, scale.restore(expit(value)) if edge is None else edge, scores[own]
            )
            found[:, own] = np.where(side < 0, -np.inf, edge), np.where(side > 0, np.inf, edge)
        return found


def _readings(scale: Scale, scores: np.ndarray, bins: Bins | None) -> list[np.ndarray]:
    """For `ContinuousScore`: each value, its side, its log Jacobian and its bin's half-width."""
    (value, side), half = scale.latent(scores), np.zeros(len(scores))
    if scale.bounds == LOG:
        jacobian = -scale.upwards(value)
    elif isinstance(scale.bounds, str):
        jacobian = half
    else:
        jacobian = np.logaddexp(0, value) + np.logaddexp(0, -value) - np.log(np.ptp(scale.bounds))
    if bins is not None:
        with np.errstate(divide="ignore", invalid="ignore"):
            ends = scale.upwards(
                np.log(np.maximum(bins, 0)) if scale.bounds == LOG else np.array(bins)
            )
            low, high = np.sort(
                ends if isinstance(scale.bounds, str) else logit(ends.clip(0, 1)), 0
            )
            side = np.isinf(high).astype(np.int8) - np.isinf(low)
            value = np.where(side > 0, low, np.where(side < 0, high, (low + high) / 2))
            half = np.where(side, 0, (high - low) / 2)
    return [value, side, np.where((side == 0) & (half == 0), jacobian, 0), half]


def common_bins(
    encodings: Sequence[ScoreEncoding], items: Sequence[np.ndarray], scores: Any, trials: Any
) -> Bins | None:
    """Bins in which every model gives each score a mass, or every model a density.

    A density cannot be set against a mass. Where one model has categories or counts, the others
    integrate over the scores that round to each; where one censors, so do all. None means that the
    models already agree. `items` are the positions in each encoding.
    """
    if not any(any(x.latent) for x in encodings):
        return None
    pairs = list(zip(encodings, items, strict=True))
    lower, upper = np.stack([x.bins(at, scores, trials) for x, at in pairs], 1)
    if (
        not ((lower != lower[0]) & (trials > 0)).any()
        and not ((upper != upper[0]) & (trials > 0)).any()
    ):
        return None
    is_fixed = np.array([~x.is_continuous(x.trait[:, at]) for x, at in pairs])
    has_mass = is_fixed & (lower < upper)
    found = (
        np.where(has_mass.any(0), np.where(has_mass, lower, -np.inf).max(0), lower.min(0)),
        np.where(has_mass.any(0), np.where(has_mass, upper, np.inf).min(0), upper.max(0)),
    )
    if (clash := (is_fixed & ~has_mass).any(0) & (found[0] < found[1])).any():
        raise DataError(
            f"the score {scores[clash][0]:g} has a density under one model and a probability under "
            "another, which cannot be compared; use scale='unbounded' for the continuous models."
        )
    return found


def make_encoding(model: Model, data: Responses | Sources, draws: Draws) -> ScoreEncoding:
    # Repeats whose correlation the fit could not learn count as one trial.
    has_repeats = isinstance(model, Grouped) or isinstance(model.likelihood, Binomial)
    is_correlated = has_repeats and model.repeats == "correlated"
    correlation, ids = float(np.mean(draws.get(REPEAT_SITE, is_correlated))), data.items
    static = data._members.get("static") if isinstance(data, Sources) else data
    flipped = np.zeros(len(ids), bool)
    if static is not None:
        flipped = ids.isin(static.items[complemented_items(parts_of(static))])
    if not isinstance(model, Grouped):
        trait = np.zeros((1, len(ids)), np.int32)
        return ScoreEncoding(ids, trait, [_SHARES], [None], model.likelihood, correlation, flipped)
    parts, ranges, latent = parts_of(data), [], []
    trait = np.zeros((max(len(parts.metrics), 1), len(ids)), np.int32)
    likelihood: Likelihood = Binomial()
    for number, own in enumerate(model._traits(parts)):
        trait[number if parts.metrics else 0, own.items] = number
        latent.append(model._scale(own.name))
        scale = latent[-1] or _SHARES._replace(lower_is_better=model._reverses(own.name))
        if isinstance(model, Graded):
            values = model._worst_first(own.name)
            scale = scale._replace(bounds=(values.min(), values.max()))
            likelihood = ordinal.Ordinal(tuple(scale.upwards(values).tolist()))
        elif isinstance(scale.bounds, str):
            _, _, totals, trials = own.cells.entries()
            scale = scale._replace(bounds=((totals / trials).min(), (totals / trials).max()))
        ranges.append(scale)
    return ScoreEncoding(ids, trait, ranges, latent, likelihood, correlation, flipped)
