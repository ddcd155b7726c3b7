"""A fit as the analyses see it, whatever its model."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from jirt.data.comparisons import Comparisons
from jirt.data.direction import as_recorded
from jirt.data.responses import Responses, parts_of
from jirt.data.sources import Sources, inside, sources_of
from jirt.models.standardise import difficulty
from jirt.models.variables import DIMS
from jirt.posterior.comparison_observations import comparisons_of
from jirt.posterior.corrections import widened
from jirt.posterior.design_effects import DesignEffects, design_effects
from jirt.posterior.observations import Draws, Observations
from jirt.posterior.record import Record, end_to_end
from jirt.posterior.score_observations import ScoreObservations
from jirt.support.errors import DataError, check_choice
from jirt.support.text import counted

T = TypeVar("T")


def recorded_sources(data: Any) -> dict[str, Any]:
    """The static data, the rewards and the votes that there are, in that order and as recorded."""
    members = dict(sources_of(data)._members)
    if "static" in members and (parts := parts_of(members["static"])).meaning.complemented:
        members["static"] = Responses(as_recorded(parts))
    return {x: members[x] for x in ("static", "rewards", "votes") if x in members}


class FitView:
    """Get one with `view_of`. Positions are among all the subjects and items of `record.data`."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self._cache: dict[str, Any] = {}

    def cached(self, key: str, make: Callable[[], T]) -> T:
        """Keep what an analysis derives from the fit, and would again."""
        if key not in self._cache:
            self._cache[key] = make()
        return self._cache[key]

    @property
    def names(self) -> list[str]:
        """Those of the variables."""
        stored = [*self.record.values, *(["difficulty"] if self.has_items else [])]
        return [name for name in DIMS if name in stored] + sorted(set(stored) - set(DIMS))

    @property
    def has_items(self) -> bool:
        return "intercept" in self.record.values

    @property
    def count(self) -> int:
        """The number of draws."""
        return int(np.prod(self.record.values["ability"].shape[:2]))

    @property
    def in_logits(self) -> bool:
        """Whether every slope is 1."""
        return not self.record.model._free_slopes

    @property
    def in_sds(self) -> bool:
        """Whether the unit of ability is its SD among the subjects that set the scale."""
        return self.record.model._rescales(len(self.record.reference))

    @property
    def unit(self) -> str:
        """That of ability, in words."""
        if self.record.history is None:
            return "SDs of these subjects" if self.in_sds else "logits"
        first = f"the first fit's {counted(len(self.record.reference), 'subject')}"
        return f"SDs of {first}" if self.in_sds else f"logits among {first}"

    @cached_property
    def design_effects(self) -> DesignEffects | None:
        return design_effects(self.record)

    @cached_property
    def widened(self) -> Draws:
        """The abilities that allow for clusters. Predictions and checks take the model's own."""
        return {} if self.design_effects is None else widened(self.record, self.design_effects)

    def variable(self, name: str) -> np.ndarray:
        """As it is reported, by chain and draw, and read-only."""
        if name == "difficulty":
            found = self.cached(name, lambda: difficulty(self.record.values))
        else:
            found = self.widened.get(name, self.record.values[name])
        found.setflags(write=False)
        return found

    def pooled(self, name: str) -> np.ndarray:
        """The same with the chains end to end, so that its first axis is the draw."""
        return end_to_end(self.variable(name))

    def ids_of(self, dim: str) -> pd.Index:
        """Those along one of the model's own dimensions, such as ``metric``."""
        return self.record.model._coords(inside(self.record.data))[dim]

    def mean_scores(self, trait: str | None) -> tuple[np.ndarray, bool]:
        """Each subject's plain score, on one trait or overall, and whether lower is better."""
        return self.record.model._mean_scores(inside(self.record.data), trait)

    @property
    def answered(self) -> np.ndarray:
        """Each subject's number of items and votes."""
        if isinstance(data := self.record.data, Sources):
            return np.sum([subjects for subjects, _ in data._counts.values()], 0).astype(int)
        parts = parts_of(data)
        return parts.observed.sum(0) if parts.metrics else parts.cells.answers[1]

    @cached_property
    def sources(self) -> dict[str, Any]:
        return recorded_sources(self.record.data)

    @cached_property
    def data(self) -> Any:
        """As recorded: the only source, or a sequence of them in the order given."""
        if len(self.sources) == 1:
            return next(iter(self.sources.values()))
        return Sources({name: self.sources[name] for name in sources_of(self.record.data)._members})

    def source(self, name: str | None) -> str:
        """Check a source's name. By default it is the first."""
        check_choice("source", name := name or next(iter(self.sources)), list(self.sources))
        return name

    def source_of(self, new: object) -> str:
        """The source that later data add to."""
        if not isinstance(new, Responses | Comparisons):
            raise DataError(f"new is a {type(new).__name__}; pass Responses or Comparisons.")
        (kind,) = sources_of(new)._members
        if kind not in self.sources:
            raise DataError(
                f"new is {kind} data, and the fit has {' and '.join(self.sources)}; pass that "
                "kind. Rewards come from jirt.Comparisons.from_rewards."
            )
        return kind

    def source_notes(self, source: str) -> list[str]:
        """Say which source this is, if there are others."""
        others = " or ".join(x for x in self.sources if x != source)
        return [f"This is the {source} source; `source` picks {others}."] if others else []

    def observations(self, source: str, data: Any = None, held_out: bool = False) -> Observations:
        """Of one source: its own data, or `data` of that kind, which are matched by id."""
        data = self.sources[source] if data is None else data
        if source == "static":
            return ScoreObservations.of(self.record, data)
        return comparisons_of(self.record, data, held_out)
