"""`SequentialVersus`: run a candidate only until `versus` has a verdict."""

import hashlib
import json
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd

from jirt.analysis.sequential_test import Answer, SequentialTest
from jirt.analysis.verdicts.monitoring import Monitor, Schedule
from jirt.analysis.verdicts.pairing import UNDECIDED, Pair
from jirt.analysis.verdicts.scores import PlainScores, answers_of, item_scales
from jirt.analysis.verdicts.versus import Versus, by_group, check_size, groups_of
from jirt.analysis.verdicts.wording import Wording
from jirt.data.cells import Cells
from jirt.data.parts import Parts
from jirt.data.questions import differ
from jirt.data.responses import Responses, parts_of
from jirt.data.sampling import Sampling, check_clusters
from jirt.data.scales import Range, describe
from jirt.support.errors import DataError, check_count, located, warn
from jirt.support.text import counted, listed, quoted

_ENDINGS = {
    "decision": "stopped at a verdict",
    "precision": "stopped at its precision",
    "budget": "stopped at its budget",
    "bank": "ran out of items",
    None: "is not done",
}


class SequentialVersus(SequentialTest[Versus]):
    """Ask a candidate the baseline's items, in random order, until there is a verdict.

    Nothing is fitted. The chance of a wrong verdict on items like these stays under ``1 - prob``,
    however early the test stops. Clusters are asked whole, and scores count in the order drawn.

    Parameters
    ----------
    baseline
        One subject's scores, on a scale with two ends.
    subject
        The candidate's name in the result.
    budget
        Ask at most so many items.
    precision
        Stop when the interval reaches no further than this on either side, on average.
    exclude
        Items never to ask.
    margin, by, metric, lower_is_better, scale
        As in `jirt.versus`.

    Examples
    --------
    >>> import jirt
    >>> data = jirt.Responses.from_array([[1, 0, 0, 1] * 100, [1, 1, 0, 1] * 100], subjects="ab")
    >>> test = SequentialVersus(data.select(subjects=["a"]))
    >>> test.replay(data, subject="b").table["verdict"].item(), len(test.items) < 100
    ('better', True)
    """

    _KIND = "sequential comparison"
    _MISMATCH = "the test began with other items or scores; pass the baseline that it began with."

    def __init__(
        self,
        baseline: Responses,
        *,
        subject: str = "new",
        margin: float = 0.0,
        budget: int | None = None,
        precision: float | None = None,
        seed: int = 0,
        prob: float = 0.95,
        exclude: Iterable[object] = (),
        by: str | None = None,
        metric: str | None = None,
        lower_is_better: bool | None = None,
        scale: Range | None = None,
    ) -> None:
        with located("baseline"):
            self._baseline = parts = _only_subject(baseline, metric)
            self._scales = scales = item_scales(baseline, parts, metric, scale, lower_is_better)
        if any(isinstance(x.bounds, str) for x in scales.scales):
            raise DataError(
                "the baseline's scores have no known bounds, and stopping early takes them; give "
                "the least and the greatest possible score, as in scale=(0, 100), or run every "
                "item and use jirt.versus."
            )
        check_size("margin", margin, scales.common.bounds)
        if budget is not None:
            check_count("budget", budget, 2)
        ids = parts.items.index
        shared: dict[str, Any] = {"seed": seed, "subject": subject, "precision": precision}
        super().__init__(ids, (), np.ones(len(ids)), exclude=exclude, prob=prob, **shared)
        self._options |= {
            "margin": float(margin),
            "budget": budget and int(budget),
            "by": by,
            "metric": metric,
            "lower_is_better": None if lower_is_better is None else bool(lower_is_better),
            "scale": None if scale is None else list(scales.of(0).bounds),
        }
        self._groups = None if by is None else groups_of(parts.items, by)
        self._sampling, self._span = Sampling.of(parts.items), float(np.ptp(scales.common.bounds))
        self._merits = scales.merits(parts.cells.scores()[:, 0])
        about = np.c_[self._merits.round(6), self._sampling.sizes[self._sampling.cluster]]
        content = sorted(zip(ids, about.tolist(), strict=True))
        self._digest = hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
        self._plan()
        for text in scales.warnings:
            warn(text)

    def _plan(self) -> None:
        options, self._allowed = self._options, self._eligible & ~np.isnan(self._merits)
        if self._allowed.sum() < 2:
            raise DataError(
                f"{counted(int(self._allowed.sum()), 'item')} of the baseline can be asked, and a "
                "comparison takes at least two; run both on the same items, under the same ids."
            )
        check_clusters(self._baseline.items[self._allowed], "items of the baseline")
        schedule = Schedule.random(self._ids, self._sampling, self._allowed, options["seed"])
        self._monitor = Monitor(
            schedule.within(options["budget"], self._costs),
            options["margin"] / self._span,
            options["prob"],
            options["precision"] and options["precision"] / self._span,
        )
        for place, answer in self._recorded.items():
            self._store(place, answer)

    def _choose(self) -> int | None:
        return self._monitor.upcoming(self._unused) if self._left >= 1 else None

    def _check(self, answers: dict[int, Answer]) -> None:
        for place, ((score,), _) in answers.items():
            if abs((scale := self._scales.of(place)).upwards(np.array(score)) - 0.5) > 0.5 + 1e-6:
                raise DataError(
                    f"item {quoted(self._ids[place])}: the score {score:g} is outside the "
                    f"baseline's scale, {describe(scale.bounds, False)}; correct it, or give "
                    "`scale`."
                )

    def _store(self, place: int, answer: Answer) -> None:
        super()._store(place, answer)
        merit = self._scales.of(place).upwards(np.array(answer[0][0]))
        self._monitor.add(place, float(merit - self._merits[place]))

    def _rule_met(self, skipped: Collection[int] = ()) -> str | None:
        if (monitor := self._monitor.skipping(skipped)).verdict != UNDECIDED:
            return "decision"
        return "precision" if monitor.is_precise else None

    def _exhausted(self) -> str | None:
        if self._choose() is not None:
            return None
        return "budget" if (self._allowed & self._unused).any() else "bank"

    def _answers_in(self, responses: Responses) -> dict[int, Answer]:
        ours = self._baseline
        new = _only_subject(responses, ours.metric if parts_of(responses).metrics else None)
        places = self._ids.get_indexer(new.items.index)
        own = np.flatnonzero((places >= 0) & new.cells.observed[:, 0])
        if ours.questions is not None and new.questions is not None:
            changed = new.items.index[own[differ(ours.questions[places[own]], new.questions[own])]]
            if len(changed):
                raise DataError(
                    f"{counted(len(changed), 'item')} ({listed(changed, 3)}) had another question "
                    "in the baseline; run the same version of the data set in the same order."
                )
        scores, trials = new.cells.scores(), new.cells.trials
        answers = {int(places[k]): (scores[k].tolist(), int(trials[k, 0])) for k in own}
        self._check(answers)
        return answers

    def _both(self) -> PlainScores:
        """The baseline's scores and the candidate's, as one table."""
        parts, new = self._baseline, np.zeros((2, len(self._ids)))
        for place, ((score,), trials) in self._recorded.items():
            if not np.isnan(score):
                new[:, place] = round(score * trials, 9), trials
        cells = Cells.from_totals(
            np.column_stack([parts.cells.totals, new[0]]),
            np.column_stack([parts.cells.trials, new[1]]),
        )
        base, name = parts.subjects.index[0], self._options["subject"]
        names = pd.Index([f"{base} (baseline)" if base == name else base, name], name="subject")
        return self._scales.applied(Parts(cells, pd.DataFrame(index=names), parts.items))

    def _row(self, pair: Pair, plain: PlainScores, monitor: Monitor) -> dict[str, Any]:
        sign = 1 - 2 * plain.lower_is_better
        lower, upper = sorted(sign * self._span * x for x in monitor.interval())
        valid = {"lower": lower, "upper": upper, "verdict": monitor.verdict}
        return pair.judged(plain, self._options["margin"], self._options["prob"]) | valid

    def _group_table(self, pairs: dict[str, Pair], plain: PlainScores) -> tuple[Any, int]:
        """With the number of comparisons allowed for, which the scores do not change."""
        if self._groups is None:
            return None, 0
        codes, names = self._groups
        tests = len(np.unique(codes[self._allowed]))
        level, rows = 1 - (1 - self._options["prob"]) / tests, {}
        for key, pair in by_group(pairs, codes, names).items():
            monitor = self._monitor.within_group(names[codes] == key[1], level)
            rows[key] = self._row(pair, plain, monitor)
        table = pd.DataFrame(list(rows.values()), pd.Index(list(rows)))
        return table.rename_axis(["candidate", "group"]), tests

    def _notes(self, shared: int) -> list[str]:
        notes = [
            f"The test {_ENDINGS[self.reason]}, with scores on {shared:,} of "
            f"{counted(int(self._allowed.sum()), 'item')}."
        ]
        if self.reason == "decision" and self._choose() is not None:
            notes += ["A difference tends to look larger at an early stop; go by its interval."]
        return notes

    def _annotated(self, plain: PlainScores, shared: int) -> PlainScores:
        notes, warnings = self._notes(shared), []
        if skipped := int(sum(np.isnan(x[0][0]) for x in self._recorded.values())):
            text = f"{counted(skipped, 'item')} left out, on which the candidate has no score; "
            remedy = "if those runs failed, score them as wrong."
            if skipped > max(len(self._recorded) / 10, 1):
                warnings = [f"{text}so many can decide the verdict, and {remedy}"]
                warn(warnings[0])
            else:
                notes += [text + remedy]
        return plain._replace(notes=plain.notes + notes, warnings=plain.warnings + warnings)

    def result(self) -> Versus:
        """Return the comparison so far, as `jirt.versus` does, with intervals for any stop.

        Scores that come after the verdict change the means and the counts, but not the interval.
        """
        plain, options = self._both(), self._options
        if (pair := Pair.of(plain, self._monitor.schedule.sampling, [0, 1])) is None:
            raise DataError("no score has been recorded yet; call `next` and `record` first.")
        base, name = plain.parts.subjects.index
        row = self._row(pair, plain, self._monitor)
        groups, tests = self._group_table({name: pair}, plain)
        wording = Wording(
            pd.DataFrame([row], pd.Index([name], name="candidate")),
            groups,
            self._annotated(plain, len(pair.items)),
            base,
            options["by"],
            options["margin"],
            options["prob"],
            tests,
            len(pair.sampling.sizes) * pair.sampling.is_clustered,
            is_sequential=True,
        )
        return Versus(wording, {name: pair})


def _only_subject(data: Responses, metric: str | None) -> Parts:
    if len(subjects := parts_of(data).subjects.index) != 1:
        raise DataError(
            f"there are {counted(len(subjects), 'subject')} ({listed(subjects, 3)}); keep one, "
            "with `select(subjects=)`."
        )
    return answers_of(data, metric)
