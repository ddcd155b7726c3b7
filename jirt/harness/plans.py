"""From a run's options and a harness's questions to the test that chooses among them."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from jirt.analysis.scoring.adaptive import AdaptiveTest
from jirt.analysis.verdicts.sequential import SequentialVersus
from jirt.data.ids import locate
from jirt.data.questions import are_from
from jirt.data.scales import Range
from jirt.harness.matching import Known, Questions, match
from jirt.harness.references import Baseline, Fit
from jirt.io.logs.runs import Tally
from jirt.support.errors import DataError, FitWarning, located, warn
from jirt.support.text import listed, quoted

Test = AdaptiveTest | SequentialVersus

# The scores that a scorer can give, where that is known beforehand. Each is a share of full marks.
RIGHT_OR_WRONG, PARTIAL_CREDIT, ANY_SHARE = (0.0, 1.0), (0.0, 0.5, 1.0), (0.0, 0.37, 1.0)


class Plan:
    """The checked options of a run. It holds no scores, so any number of runs may share it.

    `harness` is the reader's name for it. `read` has further options of `jirt.read` for a baseline.
    A task that `is_named` by no one yet may go by any name among the ids.
    """

    def __init__(
        self,
        harness: str,
        questions: Questions,
        post: Any = None,
        *,
        baseline: Any = None,
        precision: float | None = None,
        budget: int | None = None,
        rival: str | None = None,
        margin: float = 0.0,
        scale: Range | None = None,
        metric: str | None = None,
        exclude: Iterable[object] = (),
        seed: int = 0,
        prob: float = 0.95,
        read: Mapping[str, Any] | None = None,
        is_named: bool = True,
    ) -> None:
        _check_combination(post, baseline, rival, scale)
        rules: dict[str, Any] = {"precision": precision, "budget": budget, "margin": margin}
        rules |= {"rival": rival} if baseline is None else {"scale": scale}
        self.may_stop_early = not (precision is None and rival is None and baseline is None)
        self._metric = metric
        self.reference = Fit(post) if baseline is None else Baseline(baseline, metric, read or {})
        parts = self.reference.parts
        digests = np.zeros(len(parts.items), int) if parts.questions is None else parts.questions
        # Only this harness's own logs must name a score as its tasks do.
        self._is_logged = bool(are_from(harness, digests).any())
        with located("exclude"):
            barred = parts.items.index[locate(exclude, parts.items.index)]
        known = Known(self.reference.name, parts.items, digests)
        self.places, self.warnings = match(harness, questions, known, barred, is_named)
        """By item: the task and the sample's id."""
        self.warnings += self.reference.keep(pd.Index(list(self.places)), barred)
        rules |= {"seed": seed, "prob": prob}
        checked = self.reference.start("new", rules).state()["options"]
        self.options = {name: checked[name] for name in rules}
        for text in self.warnings:
            warn(text)

    def start(self, subject: str, limit: int | None = None) -> Test:
        """A test that has asked nothing yet. Its warnings came when the plan was made.

        The harness's own `limit` is a budget too, since a comparison's last test comes at its end.
        """
        options = dict(self.options)
        if limit is not None:
            options["budget"] = min(limit, options["budget"] or limit)
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            return self.reference.start(subject, options)

    def wanted(self, task: str) -> list[str]:
        """The names of a task's scores in the fit or the baseline, if they have any."""
        return self.reference.metrics([k for k, x in self.places.items() if x[0] == task])

    def metrics(self, task: str, offered: Iterable[str], usual: Iterable[str] = ()) -> list[str]:
        """Which of the scores that a task gives to record. `usual` are its likeliest, in order."""
        offered, wanted, name = list(offered), self.wanted(task), self.reference.name
        if self._metric is not None and len(wanted) > 1:
            raise DataError(
                f"{name} has the metrics {listed(wanted)}, and takes all; drop `metric`."
            )
        names = wanted if self._metric is None else [self._metric]
        gives = f"the task {quoted(task)} gives the scores {listed(offered, 12) or 'of no metric'}"
        if names and set(names) <= set(offered):
            return names
        if self._metric is not None or len(wanted) > 1 or (wanted and self._is_logged):
            whose = "`metric` names" if self._metric else f"{name} has"
            remedy = ", or name the score that means the same with `metric=`" * (len(names) == 1)
            raise DataError(
                f"{gives}, and {whose} {listed(names)}; score the task in the same way{remedy}."
            )
        if found := offered if len(offered) == 1 else [x for x in usual if x in offered]:
            return found[:1]
        raise DataError(f"{gives}; name the one that {name} has with `metric=`.")

    def check_scale(self, task: str, metric: str, possible: tuple[float, ...]) -> None:
        """Before any sample runs, for a scorer that is known to give these shares of full marks."""
        item = next(k for k, x in self.places.items() if x[0] == task)
        if fault := self.reference.scale_fault(item, metric, possible, self.options.get("scale")):
            gives = "1 or 0" if possible == RIGHT_OR_WRONG else "scores anywhere from 0 to 1"
            gives = "1, 0.5 or 0" if possible == PARTIAL_CREDIT else gives
            raise DataError(
                f"{quoted(metric)} of the task {quoted(task)} gives {gives}, and "
                f"{self.reference.name} has {fault}; score the task on the same scale."
            )

    def record(self, test: Test, item: str, tallies: list[Tally]) -> None:
        """A sum of scores and their number, for each of `metrics`. Without any it is skipped."""
        scores = [total / trials if trials else np.nan for total, trials in tallies] or [np.nan]
        trials = max([1, *(x for _, x in tallies)])
        names = self.reference.metrics([item])
        score = dict(zip(names, scores, strict=True)) if len(scores) > 1 else scores[0]
        with located(f"the task's scores are not on the scale of {self.reference.name}"):
            test.record(item, score, trials=trials)


def _check_combination(post: Any, baseline: Any, rival: Any, scale: Any) -> None:
    if post is None and baseline is None:
        raise DataError(
            "there is nothing to choose the samples by; pass a fit, or an earlier run as "
            "`baseline=`."
        )
    if post is not None and baseline is not None:
        raise DataError(
            "`baseline` is for a comparison without a fit; drop one of the two. With a fit, "
            "`rival=` names a fitted subject to compare with."
        )
    if baseline is not None and rival is not None:
        raise DataError("`rival` names a subject of a fit; with `baseline`, drop it.")
    if post is not None and scale is not None:
        raise DataError("`scale` is for a `baseline`, and a fit knows its own; drop it.")
