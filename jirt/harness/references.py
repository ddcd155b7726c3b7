"""What a run's samples are chosen by: a fit, or the scores of one earlier run."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from jirt.analysis.scoring.adaptive import AdaptiveTest
from jirt.analysis.scoring.bank import bank_of
from jirt.analysis.verdicts.scores import SHARES, item_scales
from jirt.analysis.verdicts.sequential import SequentialVersus
from jirt.data.parts import Parts
from jirt.data.questions import digest_of
from jirt.data.responses import Responses, parts_of
from jirt.data.scales import Range, describe
from jirt.io import reading
from jirt.posterior.result import Posterior
from jirt.support.errors import DataError, located
from jirt.support.text import counted, listed


class Fit:
    name = "the fit"

    def __init__(self, post: Any) -> None:
        if not isinstance(post, Posterior):
            raise DataError(
                f"got a {type(post).__name__} where a fit belongs; pass the result of jirt.fit or "
                "of jirt.load, or give an earlier run as `baseline=`."
            )
        self._post, self.bank = post, bank_of(post)
        self.parts = parts_of(self.bank.view.record.data)
        self._others = self.bank.items[:0]

    def keep(self, items: pd.Index, barred: pd.Index) -> list[str]:
        """Ask only these items. Returns any warning."""
        self._others = self.bank.items.difference(items, sort=False)
        if "benchmark" in self.parts.items or not len(rest := self._others.difference(barred)):
            return []
        return [
            f"{counted(len(rest), 'item')} of the fit ({listed(rest, 3)}) are of other tasks, and "
            "the score on them rests on the model. For each task's own score, fit with the item "
            "column 'benchmark'."
        ]

    def start(self, subject: str, options: Mapping[str, Any]) -> AdaptiveTest:
        return AdaptiveTest(self._post, subject=subject, exclude=self._others, **options)

    def metrics(self, items: list[str]) -> list[str]:
        return _metrics(self.parts, items)

    def scale_fault(self, item: str, metric: str, possible: tuple[float, ...], scale: Any) -> str:
        encoding, place = self.bank.encoding, self.bank.items.get_indexer([item])
        layer = self.parts.metrics.index(metric) if self.parts.metrics else 0
        if fault := _unless_shares(encoding.ranges[encoding.trait[layer, place[0]]].bounds):
            return fault
        scores = np.full((len(encoding.trait), len(possible)), np.nan)
        scores[layer] = possible
        try:
            encoding.encode(place.repeat(len(possible)), scores, np.ones(scores.shape))
        except DataError:
            return "only right and wrong answers" if encoding.counted else "other categories"
        return ""

    @property
    def digest(self) -> int:
        return digest_of(self.bank.calibrated.round(3).tolist())


class Baseline:
    name = "the baseline"

    def __init__(self, given: Any, metric: str | None, options: Mapping[str, Any]) -> None:
        with located("baseline"):
            if not isinstance(given, Responses):
                given = _read(
                    given if isinstance(given, list | tuple) else [given], metric, options
                )
            self.parts = parts_of(given)
            if self.parts.metrics:
                self.parts.layer(metric)  # which asks for one
                self.parts = parts_of(given := given.select(metrics=metric))
        self.data: Responses = given

    def keep(self, items: pd.Index, barred: pd.Index) -> list[str]:
        """Ask only these items. Returns any warning."""
        with located("baseline"):
            data = self.data.select(items=self.data.items[self.data.items.isin(items)])
        if len(subjects := data.subjects[parts_of(data).answered[1]]) > 1:
            raise DataError(
                f"the baseline has {counted(len(subjects), 'subject')} ({listed(subjects, 3)}); "
                "give the log of one, or pass `jirt.read(...).select(subjects=[name])`."
            )
        self.data = data.select(subjects=subjects)
        return []

    def start(self, subject: str, options: Mapping[str, Any]) -> SequentialVersus:
        return SequentialVersus(self.data, subject=subject, **options)

    def metrics(self, items: list[str]) -> list[str]:
        return _metrics(self.parts, items)

    def scale_fault(self, item: str, metric: str, possible: tuple[float, ...], scale: Any) -> str:
        parts = parts_of(self.data)
        own = item_scales(self.data, parts, None, scale, None).of(parts.items.index.get_loc(item))
        return _unless_shares(own.bounds)

    @property
    def digest(self) -> int:
        return digest_of(self.data.to_long()["score"].round(6).tolist())


def _unless_shares(bounds: Range) -> str:
    return "" if bounds == SHARES else f"scores on another scale ({describe(bounds, False)})"


def _metrics(parts: Parts, items: list[str]) -> list[str]:
    if parts.metrics or parts.metric is not None or "metric" not in parts.items:
        return list(parts.metrics or filter(None, [parts.metric]))
    return list(map(str, parts.items.loc[items, "metric"].dropna().unique()[:1]))


def _read(logs: Iterable[Any], metric: str | None, options: Mapping[str, Any]) -> Any:
    paths = list(map(_path_of, logs))
    if metric is not None:
        with suppress(DataError):  # It is the task's name for a score that these call otherwise.
            return reading.read(paths, metric=metric, **options)
    return reading.read(paths, **options)


def _path_of(log: Any) -> Any:
    """Of Inspect's `EvalLog`, the file that it was written to. Anything else stays as it is."""
    if not hasattr(log, "location"):
        return log
    if not log.location:
        raise DataError("this log has no file; write it with `write_eval_log`, and name that file.")
    return log.location
