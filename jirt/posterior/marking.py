"""How a fit's scores are marked: their scales, and their form in the likelihood."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jirt.data.direction import complemented_items
from jirt.data.parts import Parts
from jirt.data.scales import LOG, Scale, describe
from jirt.likelihoods import censored_normal, ordinal
from jirt.likelihoods.binomial import REPEAT_SITE
from jirt.models.base import Model
from jirt.models.graded import Graded
from jirt.models.grouped.base import Grouped
from jirt.models.item_curves import Curves
from jirt.support.errors import DataError
from jirt.support.text import listed, quoted

_RIGHT_OR_WRONG = Scale((0.0, 1.0), False, 1.0)
_ROUNDING = 1e-6


class Marking(NamedTuple):
    """The lists have an entry for each metric or benchmark with its own ability, or just one."""

    ids: pd.Index
    trait: np.ndarray  # by metric and item
    ranges: list[Scale]  # from a score to its merit
    latent: list[Scale | None]  # where the scores are continuous
    categories: np.ndarray | None  # the merit of each
    correlation: float  # between repeated trials
    complemented: np.ndarray  # by item: whether the fit holds 1 - score

    def scale_of(self, items: Any) -> Scale:
        """That of a mean over some items, as recorded: the common one, or else merit itself."""
        ranges = [self.ranges[k] for k in np.unique(self.trait[:, items])]
        if self.complemented[items].all():
            return _RIGHT_OR_WRONG._replace(lower_is_better=True)
        return ranges[0] if len({x[:2] for x in ranges}) == 1 else _RIGHT_OR_WRONG

    def as_fitted(self, items: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """From recorded scores, by metric and item."""
        return np.where(self.complemented[items], 1 - scores, scores)

    @property
    def overall(self) -> Scale:
        return self.scale_of(slice(None))

    @property
    def bounded(self) -> bool:
        return not any(x and isinstance(x.bounds, str) for x in self.latent)

    def merit(self, items: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """`scores` are by metric and item, and then by anything else."""
        merit = np.empty(scores.shape)
        for number, scale in enumerate(self.ranges):
            own = self.trait[:, items] == number
            merit[own] = scale.upwards(scores[own])
        return merit

    def effective_trials(self, trait: np.ndarray, trials: np.ndarray) -> np.ndarray:
        """How many independent trials a cell is worth. A continuous mean counts as one."""
        counted = np.array([x is None for x in self.latent])[trait]
        return np.where(counted, trials / (1 + np.maximum(trials - 1.0, 0) * self.correlation), 1)

    def encode(self, items: np.ndarray, scores: np.ndarray, trials: np.ndarray) -> dict[str, Any]:
        """One subject's answers for `Curves.log_likelihood`. NaN is no answer."""
        merit, trait = self.merit(items, scores), self.trait[:, items]

        def refuse(faulty: np.ndarray, fault: str) -> None:
            if faulty.any():
                at = np.unravel_index(faulty.argmax(), faulty.shape)
                raise DataError(
                    f"item {quoted(self.ids[items[at[1]]])}: the score {scores[at]:g} {fault}"
                )

        if self.categories is not None:
            misses = np.abs(merit[..., None] - self.categories)
            known = listed(f"{x:g}" for x in self.ranges[0].restore(self.categories))
            refuse(misses.min(2) > 1e-3, f"is none of the fit's categories ({known}); correct it.")
            category = np.where(np.isnan(merit), -1, misses.argmin(2))[0]
            return {"sign": ordinal.encode(category, len(self.categories))}
        counted = np.array([x is None for x in self.latent])[trait] & ~np.isnan(merit)
        whole = np.abs(merit * trials - (merit * trials).round()) <= 0.006 * trials
        refuse(
            counted & ~(whole & (merit >= 0) & (merit <= 1)),
            "is neither right (1) nor wrong (0), as in the fit; for a mean over attempts, give "
            "their number as `trials`.",
        )
        worth = counted * self.effective_trials(trait, trials)
        answers = {"successes": worth * np.nan_to_num(merit), "trials": worth}
        value, side = np.full(scores.shape, np.nan), np.zeros(scores.shape, np.int8)
        for number, scale in enumerate(self.latent):
            if scale is not None:
                own = trait == number
                outside = (np.abs(merit - 0.5) > 0.5 + _ROUNDING) & (
                    not isinstance(scale.bounds, str)
                )
                refuse(
                    own & outside,
                    f"is outside the fit's scale, {describe(scale.bounds, False)}; correct it.",
                )
                value[own], side[own] = scale.latent(scores[own])
        if any(self.latent):
            answers["value"], answers["code"] = censored_normal.encode(value, side)
        return answers


def make_marking(model: Model, ids: pd.Index, parts: Parts | None, draws: dict) -> Marking:
    # Repeats whose correlation the fit could not learn count as one trial.
    correlation = float(np.mean(draws.get(REPEAT_SITE, model.repeats == "correlated")))
    trait = np.zeros((max(len(parts.metrics) if parts else 0, 1), len(ids)), np.int32)
    flipped = np.zeros(len(ids), bool)
    if parts is None or not isinstance(model, Grouped):
        flipped = flipped if parts is None else complemented_items(parts)
        return Marking(ids, trait, [_RIGHT_OR_WRONG], [None], None, correlation, flipped)
    ranges, latent, categories = [], [], None
    for number, own in enumerate(model._traits(parts)):
        trait[number if parts.metrics else 0, own.items] = number
        latent.append(model._scale(own.name))
        scale = latent[-1] or _RIGHT_OR_WRONG._replace(lower_is_better=model._reverses(own.name))
        if isinstance(model, Graded):
            values = model._worst_first(own.name)
            scale = scale._replace(bounds=(values.min(), values.max()))
            categories = scale.upwards(values)
        elif isinstance(scale.bounds, str):
            scale = scale._replace(
                bounds=(np.nanmin(own.cells.scores()), np.nanmax(own.cells.scores()))
            )
        ranges.append(scale)
    return Marking(ids, trait, ranges, latent, categories, correlation, flipped)


def traits_of(draws: dict[str, np.ndarray]) -> np.ndarray:
    """What the items read, as draws by subjects by dimensions."""
    for name in ("benchmark_ability", "metric_ability"):
        if name in draws:
            return draws[name]
    further = [draws["factor"]] if "factor" in draws else []
    return np.concatenate([draws["ability"][..., None], *further], axis=-1)


def make_curves(marking: Marking, draws: dict[str, np.ndarray]) -> Curves:
    def layered(values: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(values.reshape(*values.shape[:2], -1).T)

    intercept = draws.get("threshold", draws["intercept"])
    items = {"slope": draws.get("discrimination", np.ones_like(intercept)), "intercept": intercept}
    items |= {name: draws[name] for name in ("loading", "guessing", "ceiling") if name in draws}
    items = {name: layered(x) for name, x in items.items()}
    if len(marking.ranges) > 1:
        items["trait"] = marking.trait[..., None]
    if not any(marking.latent):
        return Curves(items, marking.categories, None, marking.categories is None)
    ends = np.array([x.upwards(np.array([0, 1 - 2 * x.lower_is_better])) for x in marking.ranges])
    by_trait = {
        "noise": draws["noise"].mean(0).reshape(-1),
        "margin": np.array([x.margin if x else 0.0 for x in marking.latent]),
        "origin": ends[:, 0],
        "span": ends[:, 1] - ends[:, 0],
    }
    if any(logs := [x is not None and x.bounds == LOG for x in marking.latent]):
        by_trait["power"] = np.array([1 - 2 * x.lower_is_better for x in marking.ranges]) * logs
    items |= {
        name: x[marking.trait][..., None].astype(intercept.dtype) for name, x in by_trait.items()
    }
    between = draws.get("residual_correlation", np.ones((1, 1, 1))).mean(0)
    return Curves(items, None, between, not all(marking.latent))
