"""Which of an lm-eval task's scores to record, found out before the model is asked anything."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from jirt.harness.lm_eval_tasks import LoadedTask, Row
from jirt.harness.plans import RIGHT_OR_WRONG, Plan
from jirt.io.logs.runs import UNSCORED, Tally
from jirt.io.logs.tools.lm_eval import HEADLINE, grade, scores_of
from jirt.support.errors import DataError, warn
from jirt.support.text import listed, quoted

_BINARY = ("acc", "acc_norm", "acc_bytes", "acc_mutual_info", "exact_match")
# What the readers note of the logs that they read. It names up to three tasks.
_FILTER_NOTE = re.compile(r"filter ('.*?') for ('.*?)( and [\d,]+ more)?")


class AnswerKey:
    """Stands in for the model, and answers rightly, so that the task shows how it scores."""

    def __init__(self, lm: Any, tasks: Mapping[str, LoadedTask]) -> None:
        self._lm, self._tasks = lm, {x.task.config.task: x.task for x in tasks.values()}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._lm, name)

    def _key(self, request: Any) -> str:
        target = self._tasks[request.task_name].doc_to_target(request.doc)
        return str(target[0] if isinstance(target, list) and target else target).strip()

    def generate_until(self, requests: list[Any]) -> list[str]:
        return list(map(self._key, requests))

    def loglikelihood(self, requests: list[Any]) -> list[tuple[float, bool]]:
        right = (self._key(x) in (str(x.idx), x.args[1].strip()) for x in requests)
        return [(-1.0 if x else -1000.0, x) for x in right]

    def loglikelihood_rolling(self, requests: list[Any]) -> list[float]:
        return [-1.0] * len(requests)


class Scoring(NamedTuple):
    filter: str
    metrics: list[str]

    def tallies(self, item: str, rows: list[Row]) -> list[Tally]:
        """From one document's rows."""
        scores = scores_of(next(x for x in rows if x["filter"] == self.filter))
        found = []
        for name in self.metrics:
            if (tally := grade(scores[name]) if name in scores else UNSCORED) is None:
                raise DataError(
                    f"item {quoted(item)}: {quoted(scores[name])} under the metric {quoted(name)} "
                    "is no score; name a metric that has a number for each document with `metric=`."
                )
            found.append(tally)
        return found


def scoring_of(
    plan: Plan, item: str, loaded: LoadedTask, rows: list[Row], filters: list[str]
) -> Scoring:
    """From the `rows` of one item, answered by the `AnswerKey`."""
    name = plan.places[item][0]
    offered = list(dict.fromkeys(x["filter"] for x in rows))
    filter = _filter(name, offered, filters, plan)
    given = scores_of(rows[offered.index(filter)])
    # A task's own scoring may give some of its metrics for other documents only.
    is_custom = loaded.task.config.process_results is not None
    declared = loaded.task.higher_is_better() if is_custom else ()
    scoring = Scoring(filter, plan.metrics(name, dict.fromkeys([*given, *declared]), HEADLINE))
    for metric, tally in zip(scoring.metrics, scoring.tallies(item, rows), strict=True):
        if metric in _BINARY and (tally == (1, 1) or not is_custom):
            plan.check_scale(name, metric, RIGHT_OR_WRONG)
    return scoring


def _filter(task: str, offered: list[str], asked: list[str], plan: Plan) -> str:
    """Filters rescore one answer, so exactly one is kept: by default, that of the bank's logs."""
    notes = list(filter(None, map(_FILTER_NOTE.fullmatch, plan.reference.parts.notes)))
    certain = [x[1] for x in notes if quoted(task) in x[2].split(", ")]
    likely = certain or [x[1] for x in notes if x[3]]
    whose = plan.reference.name
    if named := [x for x in asked if x in offered]:
        if certain and quoted(named[0]) not in certain:
            warn(
                f"{whose.capitalize()} has {quoted(task)} under the filter {certain[0]}, and this "
                f"run under {quoted(named[0])}, so their scores may not be comparable."
            )
        return named[0]
    if len(same := [x for x in offered if quoted(x) in likely]) == 1:
        return same[0]
    if len(offered) == 1 and not certain:
        return offered[0]
    known = f"has {certain[0]}" if certain else "does not tell which it has"
    raise DataError(
        f"the task {quoted(task)} scores its answers under {listed(offered, 12)}, and {whose} "
        f"{known}; name the filter that means the same with `filter=`."
    )
