"""What the LEGO models and the graded model share: their options, settled against the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from jirt.data.cells import Cells
from jirt.data.direction import directed, named_items
from jirt.data.parts import Parts
from jirt.data.scales import LOG, Range, Scale, as_range, describe, find_resolution, recognise
from jirt.models.cohorts import Total
from jirt.models.grouped.encoding import encode_traits
from jirt.models.grouped.options import ByName, as_positive, each, pick
from jirt.models.hierarchical import Encoded, Hierarchical
from jirt.models.slope_prior import FREE, sampled, slope_spread_for
from jirt.support.errors import DataError
from jirt.support.text import listed, quoted

_FEW_ITEMS = 10
_BY_TRAIT = (
    *("ability_scale", "offset_scale", "noise", "intercept_mean", "intercept_scale"),
    *("discrimination_mean", "discrimination_scale", "item_correlation"),
)
_BY_PAIR = ("offset_correlation", "intercept_correlation", "residual_correlation")


class Trait(NamedTuple):
    """The scores that measure one ability: a metric's, a benchmark's, or all of them."""

    name: str
    items: np.ndarray  # their positions
    cells: Cells


@dataclass(frozen=True, kw_only=True, repr=False)
class Grouped(Hierarchical):
    slope_spread: float | Mapping[str, float] | None = None

    _across: ClassVar[str | None] = None  # what has an ability of its own
    _free_slopes = True

    def __post_init__(self) -> None:
        self._set(slope_spread=each("slope_spread", self.slope_spread, as_positive))
        super().__post_init__()

    def _set(self, **options: Any) -> None:
        for option, value in options.items():
            object.__setattr__(self, option, value)

    def _sites(self) -> list[str]:
        of_items = ["discrimination_scale", "intercept_mean", "intercept_scale"]
        return ["ability_scale", *self._skew_sites(), *of_items]

    @property
    def _counts_only(self) -> bool:
        return False

    def _traits(self, parts: Parts) -> list[Trait]:
        self._check_one_metric(parts)
        return [Trait(parts.metric or "score", np.arange(len(parts.items)), parts.cells)]

    def _names(self, parts: Parts) -> list[str]:
        """Those of the traits."""
        return [parts.metric or "score"]

    def _reverses(self, name: str) -> bool:
        given = self.lower_is_better
        return given if isinstance(given, bool) else name in (given or ())

    def _settled(self, parts: Parts) -> Self:
        traits, role = self._traits(parts), self._across or "metric"
        names = [trait.name for trait in traits]
        for option, given in self._options().items():
            if isinstance(given, ByName) and (unknown := [x for x in given if x not in names]):
                raise DataError(
                    f"`{option}` names {listed(unknown)}, which is no {role} of these data; "
                    f"use {listed(names, 12)}."
                )
        for trait in traits:
            scores = trait.cells.observed_scores()
            found = None if len(scores) else "has no scores"
            if trait.cells.answers[0].max() > 1 and not trait.cells.varied_items.any():
                found = "gives all subjects the same score on each item"
            if len(scores) and np.ptp(scores) <= 1e-12 * np.abs(scores[0]):
                found = f"is {scores[0]:g} in every cell"
            # A topic of a few items is unanimous by chance, and its ability is then the prior's.
            is_slight = role == "benchmark" and len(trait.items) < _FEW_ITEMS and len(scores)
            if found and not is_slight:
                raise DataError(
                    f"the {role} {quoted(trait.name)} {found}, and so says nothing about "
                    "ability; leave it out with `data.select`."
                )
        parts = directed(parts, self.lower_is_better)
        lower = _traits_named(parts, traits, parts.meaning.lower_is_better, "lower is better")
        direction = True if lower == names else lower or (self.lower_is_better and None)
        settled = replace(self, lower_is_better=direction)
        return settled._fill(parts, traits)._with_slope_prior(parts, traits)

    def _with_slope_prior(self, parts: Parts, traits: list[Trait]) -> Self:
        if isinstance(self.slope_spread, float) or "discrimination_scale" in self._given:
            return self

        def latent(trait: Trait, like: Cells) -> np.ndarray:
            scores, scale = sampled(trait.cells, like), self._scale(trait.name)
            return scores if scale is None else np.add(*scale.latent(scores))

        if self._across == "benchmark":
            found = {x.name: slope_spread_for(latent(x, x.cells), x.cells) for x in traits}
            bounds = {name: x for name, x in found.items() if x} | dict(self.slope_spread or {})
            return replace(self, slope_spread=bounds or None)
        # The metrics of an item share its slope.
        layers = (latent(x, traits[0].cells) for x in traits)
        standard = [(x - np.nanmean(x)) / max(np.nanstd(x), 1e-30) for x in layers]
        mean = np.ma.masked_invalid(standard).mean(0).filled(np.nan)
        bound = slope_spread_for(mean, traits[0].cells)
        return replace(self, slope_spread=pick(self.slope_spread, traits[0].name) or bound)

    def _slope_bounds(self, names: Sequence[str]) -> np.ndarray:
        return np.array([pick(self.slope_spread, name) or FREE for name in names])

    def _fill(self, parts: Parts, traits: list[Trait]) -> Self:
        """Fill in the options that were left to the data."""
        raise NotImplementedError

    def _scale(self, name: str) -> Scale | None:
        """None for successes in trials, or for categories. The model must be settled."""
        return None

    def _mean_scores(self, parts: Parts, trait: str | None) -> tuple[np.ndarray, bool]:
        """Across different scales, each score counts as its share of the way from worst to best."""
        traits = [x for x in self._traits(parts) if trait in (None, x.name)]
        scales = [
            self._scale(x.name) or Scale((0.0, 1.0), self._reverses(x.name), 1) for x in traits
        ]
        is_common, sums = len({scale[:2] for scale in scales}) == 1, np.zeros(len(parts.subjects))
        for own, scale in zip(traits, scales, strict=True):
            _, subject, totals, trials = own.cells.entries()
            scores = totals / trials
            if isinstance(scale.bounds, str):
                scale = scale._replace(bounds=(scores.min(), scores.max()))
            sums += np.bincount(subject, scores if is_common else scale.upwards(scores), len(sums))
        with np.errstate(invalid="ignore"):
            means = sums / sum(x.cells.answers[1] for x in traits)
        return means, is_common and scales[0].lower_is_better

    def _dims_of(self, name: str) -> tuple[str, ...] | None:
        across = self._across
        if across is None:
            return super()._dims_of(name)
        if name in (*_BY_PAIR, f"{across}_correlation"):
            return across, f"other_{across}"
        return (across,) if name in _BY_TRAIT else super()._dims_of(name)

    def _coords(self, parts: Parts) -> dict[str, pd.Index]:
        dims = (self._across, f"other_{self._across}") if self._across else ()
        return {dim: pd.Index(self._names(parts), name=dim) for dim in dims}


@dataclass(frozen=True, kw_only=True, repr=False)
class Continuous(Grouped):
    """A model that takes scores from a range, or from the whole real line."""

    scale: Range | Mapping[str, Range] | None = None
    resolution: float | Mapping[str, float] | None = None

    def __post_init__(self) -> None:
        self._set(
            scale=each("scale", self.scale, as_range),
            resolution=each("resolution", self.resolution, as_positive),
        )
        super().__post_init__()

    def _sites(self) -> list[str]:
        return [*super()._sites(), "noise"]

    def _encode(self, parts: Parts, total: Total) -> Encoded:
        return encode_traits(self, parts, total)

    def _is_counted(self, trait: Trait) -> bool:
        """Whether a trait's scores are taken as successes in trials."""
        return False

    def _fill(self, parts: Parts, traits: list[Trait]) -> Self:
        ranges, resolutions = {}, {}
        usage = _traits_named(parts, traits, parts.meaning.logarithmic, "the scale is logarithmic")
        for trait in traits:
            if self._is_counted(trait):
                continue
            scores = trait.cells.observed_scores()
            usual = LOG if trait.name in usage and scores.min() >= 0 else recognise(scores)
            bounds = ranges[trait.name] = pick(self.scale, trait.name) or usual
            if bounds == LOG:
                negative = "is negative, and so has no logarithm; correct it, or change `scale`."
                refuse_cells(parts, trait, scores < 0, negative)
                least = float(scores[scores > 0].min(initial=np.inf))
                resolutions[trait.name] = pick(self.resolution, trait.name) or least
            if isinstance(bounds, str):
                continue
            slack = 1e-6 * (bounds[1] - bounds[0])
            refuse_cells(
                parts,
                trait,
                (scores < bounds[0] - slack) | (scores > bounds[1] + slack),
                f"is outside the scale of {quoted(trait.name)}, {describe(bounds, False)}; "
                "correct it, or widen `scale`.",
            )
            given = pick(self.resolution, trait.name)
            if given and given > bounds[1] - bounds[0]:
                raise DataError(
                    f"resolution={given:g} is wider than the scale of {quoted(trait.name)}, "
                    f"{describe(bounds, False)}; give the step between two scores."
                )
            resolutions[trait.name] = given or find_resolution(scores, *bounds)
        if self.scale and not ranges:
            raise DataError(
                f"scale={self.scale!r}, but every benchmark is right or wrong; drop it, or give "
                "it for benchmarks by name."
            )
        if self._across is None:
            (name,) = ranges
            return replace(self, scale=ranges[name], resolution=resolutions.get(name))
        return replace(self, scale=ranges or None, resolution=resolutions or None)

    def _scale(self, name: str) -> Scale | None:
        if (bounds := pick(self.scale, name)) is None:
            return None
        return Scale(bounds, self._reverses(name), pick(self.resolution, name) or 0.0)

    def _reading(self, parts: Parts) -> list[str]:
        alike: dict[str, list[str]] = {}
        for name in self._names(parts):
            scale = self._scale(name)
            text = describe(scale.bounds if scale else "right or wrong", self._reverses(name))
            alike.setdefault(text, []).append(name)
        if len(alike) == 1:
            return [f"scale: {text}" for text in alike if text != "right or wrong"]
        return [f"scale of {listed(names)}: {text}" for text, names in alike.items()]


def _traits_named(parts: Parts, traits: list[Trait], names: frozenset[str], what: str) -> list[str]:
    """Those whose items are all of a metric or a benchmark in `names`."""
    found = []
    for trait in traits if names else ():
        own = named_items(parts, names, trait.name if parts.metrics else None)[trait.items]
        if own.all():
            found.append(trait.name)
        elif own.any():
            raise DataError(
                f"{what} for only some items of {quoted(trait.name)}; use 'lego-mb', which gives "
                "each benchmark its own scale, or keep one kind with `data.select`."
            )
    return found


def refuse_cells(parts: Parts, trait: Trait, faulty: np.ndarray, fault: str) -> None:
    """Name the first faulty one among the observed cells, if there is one."""
    if faulty.any():
        item, subject, totals, trials = (x[faulty] for x in trait.cells.entries())
        at = subject.argmin()
        raise DataError(
            f"{parts.cell_name(subject[at], trait.items[item[at]])}: the score "
            f"{totals[at] / trials[at]:g} {fault}"
        )
